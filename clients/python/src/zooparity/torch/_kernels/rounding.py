"""The ways in which one run of a reference rounds its values."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor

# Kernels approximate functions and reorder sums, and so err by many units of a wide format.
_UNITS = {torch.float32: 32 * 2.0**-24, torch.float64: 2.0**-36}
_TF32_BITS = 11


@dataclass(frozen=True)
class Format:
    # Of the significand, with its leading one.
    bits: int
    least_normal: float
    largest: float

    @staticmethod
    @cache
    def of(dtype: torch.dtype) -> Format:
        facts = torch.finfo(dtype)
        return Format(1 - round(math.log2(facts.eps)), facts.smallest_normal, facts.max)

    def steps(self, x: Tensor) -> Tensor:
        """The distance between the format's values on either side of each element."""
        exponents = x.abs().clamp_(min=self.least_normal).view(torch.int64) & (0x7FF << 52)
        return exponents.view(torch.float64) * 2.0 ** (1 - self.bits)


TF32 = Format(_TF32_BITS, 2.0**-126, torch.finfo(torch.float32).max)


class Rounding:
    """Rounds nothing. Each method takes real numbers in fp64, and leaves them as they are."""

    is_random = False

    def stored(self, x: Tensor, to: Format, place: object) -> Tensor:
        """`place` is the same for the same value of each run."""
        return x

    def computed(self, x: Tensor, dtype: torch.dtype, terms: float = 0) -> Tensor:
        """With the error of arithmetic in fp32 or fp64, in which a sum may have so many terms."""
        return x

    def error(self, size: Tensor, to: Format) -> Tensor:
        """That of a value of this size which the run does not have, but a kernel stores."""
        return torch.zeros_like(size)


@dataclass
class Nearest(Rounding):
    """As the reference itself does, which includes errors that all lean the same way."""

    # Those whose values the format could not hold as they were.
    places: set[object] = field(default_factory=set)

    def stored(self, x: Tensor, to: Format, place: object) -> Tensor:
        steps = to.steps(x)
        # Tensor cores drop the low bits of fp32.
        whole = (x / steps).trunc_() if to is TF32 else (x / steps).round_()
        rounded = whole.mul_(steps).where(x.isfinite(), x)
        if ((rounded - x).abs() > 0).any():
            self.places.add(place)
        return rounded.where(rounded.abs() <= to.largest, x * math.inf)


class Random(Rounding):
    """One seeded series of errors. The series of the other sign makes the opposite ones."""

    is_random = True

    def __init__(self, seed: int, sign: int, places: set[object]) -> None:
        self._seed, self._sign, self._places = seed, sign, places
        self._generators: dict[torch.device, torch.Generator] = {}

    def stored(self, x: Tensor, to: Format, place: object) -> Tensor:
        if place not in self._places:
            return x
        steps = to.steps(x)
        units = x / steps
        moved = units + self._moves(x) / 2
        # No rounding passes a value of the format, so a probability stays one.
        return moved.clamp_(units.floor(), units.ceil()).mul_(steps).where(x.isfinite(), x)

    def computed(self, x: Tensor, dtype: torch.dtype, terms: float = 0) -> Tensor:
        unit = _UNITS.get(dtype, _UNITS[torch.float32]) * max(1, math.sqrt(terms) / 32)
        return self._moves(x).mul_(unit).add_(1).mul_(x)

    def error(self, size: Tensor, to: Format) -> Tensor:
        return self._moves(size).mul_(size).mul_(2.0**-to.bits)

    def _moves(self, like: Tensor) -> Tensor:
        """From a half to 1 either way, so that few runs show how far an error can go."""
        if like.device not in self._generators:
            self._generators[like.device] = torch.Generator(like.device).manual_seed(self._seed)
        draws = torch.empty(like.shape, dtype=torch.float32, device=like.device)
        draws.uniform_(-0.5, 0.5, generator=self._generators[like.device])
        return draws.add_(draws.sign(), alpha=0.5).double().mul_(self._sign)
