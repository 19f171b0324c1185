"""The witness of a kernel: its reference in fp64, and how far the reference's roundings move that.

This module measures, and the judge decides. docs/internals/kernels.md explains the method.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from zooparity.torch._compiled.private import dynamo
from zooparity.torch._kernels.rounding import TF32, Format, Nearest, Random, Rounding
from zooparity.torch._kernels.shadows import Shadows, in_plain_operators
from zooparity.torch._witness.calls import is_inexact, unit_of, wide_type
from zooparity.torch._witness.testimony import Testimony

METHOD = "the reference in fp64"

_PAIRS = 4
_COARSEST_UNIT = unit_of(torch.bfloat16)
# A result that is this much smaller than its spread is zero but for rounding.
_CANCELLED = 2.0**-10

Key = TypeVar("Key", bound=Hashable)
# Calls the reference on new copies of its inputs, inside `with shadows`. Returns its results.
Run = Callable[[Shadows], Mapping[Key, Tensor]]


@dataclass
class Expected:
    """One result. Its tensors are on the CPU."""

    # The reference's own.
    dtype: torch.dtype
    value: Tensor
    spread: Tensor
    # Where the reference's own formats make it NaN or infinite.
    overflows: Tensor


@dataclass
class Simulation(Generic[Key]):
    results: dict[Key, Expected]
    unit: float
    terms: float
    has_products: bool

    def testimony(self, key: Key, recorded: Tensor, **facts: object) -> Testimony:
        """`recorded` is the kernel's result, on the CPU."""
        expected = self.results[key]
        testimony = Testimony(None, expected.value, expected.spread, method=METHOD, facts=facts)
        if not is_inexact(expected.value):
            return testimony
        overflows = expected.overflows & ~recorded.to(expected.value.dtype).isfinite()
        testimony.spread = expected.spread.masked_fill(overflows, torch.inf)
        testimony.unit = min(max(self.unit, unit_of(recorded.dtype)), _COARSEST_UNIT)
        facts.update(simulates_rounding=True, terms=self.terms)
        if _rms(expected.value) < _CANCELLED * (spread := _rms(expected.spread)):
            facts["reach"] = spread / testimony.unit
        return testimony


def factors_for(inputs: Iterable[Tensor], tf32: bool) -> Format | None:
    """Tensor cores take 16-bit factors, even where the reference has widened its inputs."""
    narrow = [x.dtype for x in inputs if x.dtype in (torch.bfloat16, torch.float16)]
    if narrow:
        return Format.of(max(narrow, key=unit_of))
    return TF32 if tf32 else None


def settings_allow_tf32(device: torch.device) -> bool:
    return bool(device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32")


def in_fp64(run: Run[Key], device: torch.device) -> dict[Key, Tensor]:
    """On the CPU. Raises NoWitnessError, and whatever the reference does."""
    return {key: value.cpu() for key, (_, value) in _once(run, Shadows(Rounding()), device).items()}


def simulate(run: Run[Key], device: torch.device, factors: Format | None) -> Simulation[Key]:
    """Raises NoWitnessError, and whatever the reference does."""
    exact = _once(run, shadows := Shadows(Rounding(), factors), device)
    facts = shadows.unit, shadows.terms, shadows.has_products
    del shadows
    spreads = {key: _moves(value, value) for key, (_, value) in exact.items()}
    overflows = {key: torch.zeros_like(each, dtype=torch.bool) for key, each in spreads.items()}
    nearest = Nearest()
    randoms = [Random(seed, sign, nearest.places) for seed in range(_PAIRS) for sign in (1, -1)]
    for rounding in [nearest, *randoms]:
        for key, (_, moved) in _once(run, Shadows(rounding, factors), device).items():
            if key in exact and moved.shape == (value := exact[key][1]).shape:
                spreads[key] = spreads[key].maximum(_moves(moved, value))
                if rounding is nearest:
                    overflows[key] = value.isfinite() & ~moved.isfinite()
    results = {
        key: Expected(dtype, value.cpu(), spreads[key].cpu(), overflows[key].cpu())
        for key, (dtype, value) in exact.items()
    }
    return Simulation(results, *facts)


def _once(
    run: Run[Key], shadows: Shadows, device: torch.device
) -> dict[Key, tuple[torch.dtype, Tensor]]:
    with in_plain_operators(device), dynamo.eagerly():
        results = run(shadows)
    return {
        key: (each.dtype, shadows.of(each).resolve_conj().resolve_neg().contiguous())
        for key, each in results.items()
    }


def _moves(moved: Tensor, exact: Tensor) -> Tensor:
    wide = wide_type(exact.dtype) if is_inexact(exact) else torch.float64
    return (moved.to(wide) - exact.to(wide)).abs().nan_to_num_(0, 0)


def _rms(values: Tensor) -> float:
    return float(values.abs().nan_to_num_(0, 0).clamp_(max=1e150).square_().mean().sqrt())
