"""Finds where rounding does its harm, from samples of a run as it is and of one in fp64."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._capture.operators import Interceptor, operator_of
from zooparity.torch._capture.sources import Sources
from zooparity.torch._capture.versions import NARROW_NAMES
from zooparity.torch._case import tensors_in

LARGE_CHANGE = 0.1
_ELEMENTS = 256
# A result that fp64 shrinks this far is zero but for rounding, and has no relative error.
_NOISE = 1e-4


@dataclass(frozen=True)
class Sample:
    operator: str
    source: str
    dtype: torch.dtype
    is_finite: bool
    values: torch.Tensor = field(repr=False)

    @property
    def place(self) -> str:
        return f"{self.operator} at {self.source}" if self.source else self.operator


class Sampler(Interceptor):
    """Keeps some elements of each operator's first result."""

    def __init__(self) -> None:
        super().__init__()
        self.samples: list[Sample] = []
        self._sources = Sources()
        self._process = os.getpid()

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if os.getpid() != self._process:
            return function(*args, **(kwargs or {}))
        operator, source = operator_of(function), self._sources.now(in_function=False)
        results = function(*args, **(kwargs or {}))
        result: Any = next(iter(tensors_in(results)), None)
        if operator.is_view or operator.allocates or not is_recordable(result) or _is_asserting():
            return results
        # Other whole numbers are choices, which a near tie may tip.
        is_cast = operator.name == "_to_copy" and args[0].is_floating_point()
        if result.is_floating_point() or (is_cast and not result.is_complex()):
            with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
                flat = result.flatten()
                # An odd stride does not stay in one column.
                values = flat[:: len(flat) // _ELEMENTS | 1].to("cpu", torch.float64, copy=True)
                is_finite = bool((flat if flat.itemsize > 1 else flat.float()).isfinite().all())
            self.samples.append(Sample(operator.name, source, result.dtype, is_finite, values))
        return results


@dataclass(frozen=True)
class Drift:
    """The samples of the two runs."""

    rounded: list[Sample]
    exact: list[Sample]

    def first_non_finite(self) -> Sample | None:
        return next((a for a, b in self._pairs() if b.is_finite and not a.is_finite), None)

    def first_large_change(self) -> Sample | None:
        for rounded, exact in self._pairs():
            size = exact.values.norm()
            allowed = LARGE_CHANGE * size if rounded.dtype.is_floating_point else 0
            is_noise = size < _NOISE * rounded.values.norm()
            if (rounded.values - exact.values).norm() > allowed and not is_noise:
                return rounded
        return None

    def first_in_16_bits(self) -> Sample | None:
        return next((each for each in self.rounded if each.dtype in NARROW_NAMES), None)

    def _pairs(self) -> Iterator[tuple[Sample, Sample]]:
        """For as long as both runs do the same."""
        for a, b in zip(self.rounded, self.exact, strict=False):
            if (a.place, a.values.shape) != (b.place, b.values.shape):
                return
            yield a, b


def _is_asserting() -> bool:
    """torch.testing divides by zero as it words a failure."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "torch.testing._comparison":
        frame = frame.f_back
    return frame is not None
