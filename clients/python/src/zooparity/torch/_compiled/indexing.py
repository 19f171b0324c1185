"""The index arithmetic of a loop. It is on whole numbers, so there is nothing to judge in it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import torch
from torch import Tensor

from zooparity.torch._witness.calls import NoWitnessError


@dataclass(frozen=True)
class Affine:
    """An offset plus a stride for each axis of the loop. Most indices are, and need no array."""

    offset: int
    strides: tuple[int, ...]

    def shape_in(self, loop: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(n if stride else 1 for n, stride in zip(loop, self.strides, strict=True))

    def span(self, loop: tuple[int, ...]) -> tuple[int, int]:
        """Its least and its greatest value."""
        ends = [(n - 1) * stride for n, stride in zip(loop, self.strides, strict=True)]
        return self.offset + sum(min(x, 0) for x in ends), self.offset + sum(
            max(x, 0) for x in ends
        )

    def is_view_of(self, length: int, loop: tuple[int, ...]) -> bool:
        """Whether it is a tensor on a buffer of so many elements, as PyTorch has them."""
        least, greatest = self.span(loop)
        return least == self.offset >= 0 and greatest < length


# A tensor has the loop's axes, with length 1 along those that it does not depend on.
Index: TypeAlias = int | float | Affine | Tensor


def positions(index: Index, loop: tuple[int, ...]) -> Tensor:
    if isinstance(index, Tensor):
        return index
    if not isinstance(index, Affine):
        kind = torch.float64 if isinstance(index, float) else torch.int64
        return torch.full([1] * len(loop), index, dtype=kind)
    total = torch.full([1] * len(loop), index.offset, dtype=torch.int64)
    for axis, stride in enumerate(index.strides):
        if stride:
            total = (
                total + torch.arange(loop[axis]).view(-1, *[1] * (len(loop) - axis - 1)) * stride
            )
    return total


def shifted(index: Index, offset: int, axes: int) -> Affine | Tensor:
    if isinstance(index, Affine):
        return Affine(index.offset + offset, index.strides)
    return index + offset if isinstance(index, Tensor) else Affine(int(index) + offset, (0,) * axes)


def _folding(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: reduce(function, operands)


# By the names of SymPy's classes and PyTorch's.
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "Add": _folding(operator.add),
    "Mul": _folding(operator.mul),
    "Min": _folding(torch.minimum),
    "Max": _folding(torch.maximum),
    "And": _folding(torch.logical_and),
    "Or": _folding(torch.logical_or),
    "Abs": torch.abs,
    "Identity": lambda x: x,
    "Where": lambda condition, yes, no: torch.where(condition.bool(), yes, no),
    "ModularIndexing": lambda x, divisor, modulus: x // divisor % modulus,
    "CeilDiv": lambda x, y: -(-x // y),
    "ToFloat": torch.Tensor.double,
    "OpaqueUnaryFn_sqrt": lambda x: x.double().sqrt(),
    **dict.fromkeys(["FloorDiv", "CleanDiv"], operator.floordiv),
    **dict.fromkeys(["Mod", "PythonMod"], operator.mod),
    **dict.fromkeys(["FloatTrueDiv", "IntTrueDiv"], lambda x, y: x.double() / y),
    **dict.fromkeys(["Pow", "PowByNatural"], lambda x, y: (x if y.min() >= 0 else x.double()) ** y),
    "FloatPow": lambda x, y: x.double() ** y,
    **dict.fromkeys(["floor", "FloorToInt"], lambda x: x.floor().long()),
    **dict.fromkeys(["ceiling", "CeilToInt"], lambda x: x.ceil().long()),
    "TruncToInt": torch.Tensor.long,
    "RoundToInt": lambda x: x.round().long(),
    "Equality": torch.eq,
    "Unequality": torch.ne,
    "LessThan": torch.le,
    "StrictLessThan": torch.lt,
    "GreaterThan": torch.ge,
    "StrictGreaterThan": torch.gt,
}


def evaluate(function: str, operands: list[Index], loop: tuple[int, ...]) -> Index:
    affine = [each for each in operands if isinstance(each, Affine)]
    wholes = [each for each in operands if isinstance(each, int)]
    if affine and len(affine) + len(wholes) == len(operands):
        if function == "Add":
            strides = map(sum, zip(*(each.strides for each in affine), strict=True))
            return Affine(sum(wholes) + sum(each.offset for each in affine), tuple(strides))
        if function in ("Mul", "Identity") and len(affine) == 1:
            factor = reduce(operator.mul, wholes, 1)
            return Affine(affine[0].offset * factor, tuple(x * factor for x in affine[0].strides))
    if function not in _FUNCTIONS:
        raise NoWitnessError(f"its indices have the function {function}, which is unknown here")
    result = _FUNCTIONS[function](*(positions(each, loop) for each in operands))
    is_number = all(isinstance(each, int | float) for each in operands)
    return result.item() if is_number else result
