"""Moves an operator's inputs, and the values inside its witness, as rounding could."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_map

from zooparity.torch._capture.operators import Interceptor, operator_of
from zooparity.torch._witness.calls import Invocation, is_inexact

# As the message Witness states.
NUDGE_UNITS = 4

# Operators that round. Noise after any other would break a copy or a comparison.
_ARITHMETIC = {
    *("add", "sub", "rsub", "mul", "div", "reciprocal", "pow", "sqrt", "rsqrt", "sum", "mean"),
    *("exp", "expm1", "log", "log1p", "sigmoid", "tanh", "erf", "sin", "cos", "_softmax"),
    *("mm", "bmm", "addmm", "sigmoid_backward", "tanh_backward", "_softmax_backward_data"),
}
_CONVERSIONS = {"_to_copy", "convert_element_type", "clone", "copy", "copy_to", "scalar_tensor"}


class Nudges:
    """One seeded series of random moves. The series of the other sign makes the opposite ones."""

    def __init__(self, seed: int, sign: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self._seed, self.sign = seed, sign

    def moves(self, like: torch.Tensor, unit: float) -> torch.Tensor:
        """From 2 to 4 units either way, so that a tie within one unit surely tips."""
        draws = torch.rand(like.shape, generator=self._generator, dtype=torch.float32).double()
        return draws.sub_(0.5).add_(draws.sign(), alpha=0.5).mul_(self.sign * NUDGE_UNITS * unit)

    def tensor(self, x: torch.Tensor, unit: float) -> torch.Tensor:
        if x.is_complex():
            parts = torch.view_as_real(x.resolve_conj())
            return torch.view_as_complex((parts * (1 + self.moves(parts, unit))).contiguous())
        return self.moves(x, unit).add_(1).mul_(x)

    def _grid(self, points: torch.Tensor, unit: float) -> torch.Tensor:
        """The bits of the seed give each axis its direction, so that no corner is left out."""
        signs = torch.tensor([(-1) ** (self._seed >> axis & 1) for axis in range(points.shape[-1])])
        # A kernel adds 1 to these coordinates, and so rounds them by a unit of 1.
        return points + self.moves(points, unit).abs() * (1 + points.abs()) * (self.sign * signs)

    def arguments(self, call: Invocation, unit: float) -> Invocation:
        def nudged(name: str, value: Any) -> Any:
            if name == "grid":
                return self._grid(value, unit)
            if is_inexact(value):
                moved = self.tensor(value, unit)
                # A probability or a cosine stays one.
                return (
                    moved if value.is_complex() else moved.where(value.abs() != 1, _inwards(moved))
                )
            # A kernel rounds its numbers too, but for those that decide a shape.
            if isinstance(value, float) and value % 0.5 and not name.startswith("scales"):
                return float(self.tensor(torch.tensor(value), unit))
            return value

        return call.changed(
            **{
                name: tree_map(lambda each, name=name: nudged(name, each), value)
                for name, value in call.arguments.items()
            }
        )


def _inwards(x: torch.Tensor) -> torch.Tensor:
    return x.clamp(-1, 1)


class InnerNoise(Interceptor):
    """Nudges the result of each arithmetic operator of a witness."""

    def __init__(self, nudges: Nudges, unit: float) -> None:
        super().__init__()
        self._nudges, self._unit = nudges, unit

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if _name_of(function) in _ARITHMETIC and is_inexact(result):
            result.copy_(self._nudges.tensor(result, self._unit))
        return result


class OperatorsUsed(Interceptor):
    """Tells whether a decomposition only leads back to the kernel that it should check."""

    def __init__(self) -> None:
        super().__init__()
        self._names: list[str] = []

    def leads_back_to(self, name: str) -> bool:
        return name.removeprefix("special_") in self._names or len(self._names) == 1

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        operator = operator_of(function)
        if not (operator.is_view or operator.allocates or _name_of(function) in _CONVERSIONS):
            self._names.append(_name_of(function))
        return function(*args, **(kwargs or {}))


def _name_of(function: Any) -> str:
    return operator_of(function).name.removeprefix("prims::").removeprefix("special_")
