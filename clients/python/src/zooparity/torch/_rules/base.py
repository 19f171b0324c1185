"""A rule restates one call of an operator as operations of a trace. It judges nothing itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeGuard, TypeVar

import numpy as np
import torch

from zooparity.trace import Array, Phase


class NoRuleError(Exception):
    """The judge has no audit for this call, which then goes to a witness."""


def require(condition: object) -> None:
    if not condition:
        raise NoRuleError


class Recorded(np.ndarray):  # type: ignore[type-arg]
    """An array that knows which recorded memory it came from, through any reshape or slice."""

    source: Any

    def __array_finalize__(self, parent: object) -> None:
        self.source = getattr(parent, "source", None)


class ArrayView:
    """Behaves as a `Recorded` array, but reading its values may take long."""


def is_array(value: object) -> TypeGuard[Array]:
    return isinstance(value, np.ndarray | ArrayView)


def may_be_finite(array: Array) -> bool:
    """The values of an ArrayView are not read. The judge passes nothing that they rule out."""
    return isinstance(array, ArrayView) or bool(np.isfinite(array).all())


def derived(array: Array, parent: Array) -> Array:
    """For the NumPy functions that forget the source."""
    result = array.view(Recorded)
    result.source = getattr(parent, "source", None)
    return result


NARROW_TYPES = ("bfloat16", "float16")


def as_stored(value: Any, dtype: str) -> Array:
    """A number or an array, as PyTorch's type of that name holds it. 16-bit floats become fp32."""
    if dtype not in NARROW_TYPES:
        return np.asarray(value).astype(dtype)
    rounded: Array = (
        torch.tensor(np.asarray(value, np.float32)).to(getattr(torch, dtype)).float().numpy()
    )
    return rounded


def broadcast(array: Array, shape: Sequence[int]) -> Array:
    return np.broadcast_to(array, tuple(shape), subok=True)


def fitted(array: Array, axes: int = 4) -> Array:
    """With its leading axes merged, as far as a trace needs that."""
    return array.reshape(-1, *array.shape[1 - axes :]) if array.ndim > axes else array


def along(array: Array, axis: int) -> Array:
    """With `axis` as the channels."""
    array = np.atleast_1d(array)
    axis %= array.ndim
    if axis == 1 and array.ndim <= 4:
        return array
    return array.reshape(int(np.prod(array.shape[:axis])), array.shape[axis], -1)


class Call:
    """The arguments are attributes, named as in the operator's schema, with arrays for tensors.

    One that was changed in place has the values from before.
    """

    def __init__(self, arguments: dict[str, Any], results: list[Any], types: list[str]) -> None:
        self.arguments = arguments
        self.results = results
        self.result = results[0]
        # PyTorch's own, of each tensor: the results first.
        self.types = types

    def __getattr__(self, name: str) -> Any:
        # It belongs to an overload that the rule does not know.
        require(name in self.arguments)
        return self.arguments[name]


@dataclass
class Operation:
    opcode: str
    inputs: Sequence[Array]
    # By name.
    outputs: dict[str, Array]
    attributes: dict[str, Any] = field(default_factory=dict)
    # Where the call's place in the step does not settle it.
    phase: Phase | None = None
    # It multiplies matrices, whose factors PyTorch's settings may let it round.
    is_product: bool = False
    # As in the message Implementation. PyTorch promises no more of its 16-bit kernels.
    narrow_roundings: int = 16
    # It may do so with 16-bit operands even if its result is in fp32.
    sums_in_operands_type: bool = False
    # For the opcode "witnessed": the value and the spread.
    witness: tuple[Array, ...] = ()


Lower = Callable[[Call], Iterable[Operation]]
LowerT = TypeVar("LowerT", bound=Lower)
# "real": results that are floats. "whole": small int64 too. "any": it computes nothing.
Types = Literal["real", "whole", "any"]


@dataclass(frozen=True)
class Rule:
    family: str
    lower: Lower
    types: Types
    # Its gradient is a formula of several operators, which gets the adjoint test.
    has_formula: bool = False


# By the operator's name, without the "_" of its in-place form.
RULES: dict[str, Rule] = {}
# Likewise, for the calls that those decline or do not know.
EXACT_RULES: dict[str, Rule] = {}


def rule(
    family: str, *operators: str, types: Types = "real", has_formula: bool = False
) -> Callable[[LowerT], LowerT]:
    def enter(lower: LowerT) -> LowerT:
        RULES.update(dict.fromkeys(operators or [family], Rule(family, lower, types, has_formula)))
        return lower

    return enter
