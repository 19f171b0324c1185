"""Operators that round nothing: counters, indices, masks and extremes. NumPy gives the result.

Where another module has a rule for the same operator, these take what that one declines.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from zooparity.torch._rules.base import EXACT_RULES, Call, Operation, Rule, derived, require
from zooparity.torch._rules.formulas import copy
from zooparity.trace import Array

# It gets whole numbers as int64 or bool, and returns the result, or a tuple of the results.
Compute = Callable[[Call], Any]

# A trace holds int64 as fp64.
_LARGEST_WHOLE = 2**53 - 1


def _with_other(function: Any) -> Compute:
    return lambda call: function(call.self, call.other)


def _of_self(function: Any) -> Compute:
    return lambda call: function(call.self)


def _reduction(function: Any) -> Compute:
    def reduce(call: Call) -> Any:
        axes = call.arguments.get("dim")
        # An empty list means all axes, but to `any` and `all` it means none.
        if axes == [] and function not in (np.any, np.all):
            axes = None
        return function(np.atleast_1d(call.self), tuple(axes) if isinstance(axes, list) else axes)

    return reduce


def _number(value: Any) -> Array:
    return np.asarray(value, np.int64)


def _quotient(call: Call) -> Any:
    require(np.all(call.other))
    if call.arguments.get("rounding_mode") == "trunc":
        return (call.self - np.fmod(call.self, call.other)) // call.other
    return call.self // call.other


def _remainder(function: Any, call: Call) -> Any:
    require(np.all(call.other))
    return function(call.self, call.other)


def _shift(function: Any, call: Call) -> Any:
    require(np.all((np.asarray(call.other) >= 0) & (np.asarray(call.other) < 8)))
    return function(call.self, call.other)


def _clamp(call: Call) -> Any:
    low, high = call.arguments.get("min"), call.arguments.get("max")
    x = call.self if low is None else np.maximum(call.self, low)
    return x if high is None else np.minimum(x, high)


def _index(call: Call) -> Any:
    # Bytes are a mask to PyTorch, and positions to NumPy.
    require("uint8" not in call.types[2:])
    return call.self[tuple(slice(None) if each is None else each for each in call.indices)]


def _position(function: Any, call: Call) -> Array:
    """Of an extreme. Among ties, the one that the kernel chose is as right as any."""
    axis = call.arguments.get("dim")
    x, axis = (call.self.ravel(), 0) if axis is None else (np.atleast_1d(call.self), axis)
    first: Array = function(x, axis, keepdims=True)
    chosen = np.clip(_number(call.results[-1]).reshape(first.shape), 0, x.shape[axis] - 1)
    a, b = (np.take_along_axis(x, each, axis) for each in (chosen, first))
    return np.where((a == b) | (a != a), chosen, first)


def _extreme(function: Any, position: Any, call: Call) -> Any:
    values = _reduction(function)(call)
    return values if len(call.results) == 1 else (values, _position(position, call))


def _convert(call: Call) -> Any:
    source = np.asarray(call.arguments.get("src", call.self))
    if call.types[0] != "bool":
        require(not call.types[0].startswith(("float", "bfloat")))
        # A real number beyond the type's range becomes whatever the hardware makes of it.
        limits = np.iinfo(call.types[0])
        fits = (source >= max(limits.min, -_LARGEST_WHOLE)) & (source <= limits.max)
        require(source.dtype.kind != "f" or fits.all())
    return np.broadcast_to(source, call.result.shape)


def _arange(call: Call) -> Any:
    start, step = call.arguments.get("start", 0), call.arguments.get("step", 1)
    require(float(start).is_integer() and float(step).is_integer())
    values = int(start) + int(step) * np.arange(max(-int((start - call.end) // step), 0))
    require(call.types[0] not in ("float16", "bfloat16") and values.size == call.result.size)
    require(call.types[0] != "float32" or np.abs(values).max() <= 2**23)
    return values


def _round(call: Call) -> Any:
    require(not call.arguments.get("decimals"))
    return np.rint(call.self) if call.self.dtype.kind == "f" else call.self


# Element by element, on whole numbers that all fit the narrowest type among them.
_ARITHMETIC: dict[str, Compute] = {
    "add": lambda call: _number(call.self) + call.alpha * _number(call.other),
    "sub": lambda call: _number(call.self) - call.alpha * _number(call.other),
    "rsub": lambda call: _number(call.other) - call.alpha * _number(call.self),
    "mul": _with_other(np.multiply),
    "div": _quotient,
    "floor_divide": _quotient,
    "remainder": partial(_remainder, np.remainder),
    "fmod": partial(_remainder, np.fmod),
    "neg": _of_self(np.negative),
    "abs": _of_self(np.abs),
    "eq": _with_other(np.equal),
    "ne": _with_other(np.not_equal),
    "lt": _with_other(np.less),
    "le": _with_other(np.less_equal),
    "gt": _with_other(np.greater),
    "ge": _with_other(np.greater_equal),
    "bitwise_not": _of_self(np.invert),
    **{
        f"bitwise_{name}": _with_other(getattr(np, f"bitwise_{name}"))
        for name in ("and", "or", "xor")
    },
    "__lshift__": partial(_shift, np.left_shift),
    "__rshift__": partial(_shift, np.right_shift),
    "maximum": _with_other(np.maximum),
    "minimum": _with_other(np.minimum),
    **dict.fromkeys(["clamp", "clamp_min", "clamp_max"], _clamp),
    "where": lambda call: np.where(call.condition, call.self, call.other),
    "masked_fill": lambda call: np.where(call.mask, call.value, call.self),
}
_OF_WHOLE_NUMBERS: dict[str, Compute] = {
    "sum": _reduction(np.sum),
    "cumsum": lambda call: np.cumsum(np.atleast_1d(call.self), call.dim),
}
_OF_ANY_NUMBERS: dict[str, Compute] = {
    "index": _index,
    **dict.fromkeys(["copy", "_to_copy"], _convert),
    "_local_scalar_dense": lambda call: call.self,
    "equal": _with_other(np.array_equal),
    "arange": _arange,
    "eye": lambda call: np.eye(call.n, call.arguments.get("m")),
    "logical_not": _of_self(np.logical_not),
    **{
        f"logical_{name}": _with_other(getattr(np, f"logical_{name}"))
        for name in ("and", "or", "xor")
    },
    **{name: _of_self(getattr(np, name)) for name in ("isnan", "floor", "ceil", "trunc")},
    "round": _round,
    **{name: _reduction(getattr(np, name)) for name in ("any", "all", "amax", "amin")},
    **{f"_is_{name}_true": _reduction(getattr(np, name)) for name in ("any", "all")},
    "argmax": partial(_position, np.argmax),
    "argmin": partial(_position, np.argmin),
    "max": partial(_extreme, np.max, np.argmax),
    "min": partial(_extreme, np.min, np.argmin),
}


def _unwidened(value: Any) -> Any:
    if isinstance(value, list):
        return [_unwidened(each) for each in value]
    if not isinstance(value, np.ndarray):
        return value
    dtype = value.source.dtype  # type: ignore[attr-defined]
    if dtype.is_floating_point:
        return np.asarray(value)
    require(np.abs(value).max() <= _LARGEST_WHOLE)
    return np.asarray(value, bool if dtype == torch.bool else np.int64)


def _require_whole(call: Call) -> None:
    require(not any("float" in name for name in call.types))
    require(not any(isinstance(each, float) for each in call.arguments.values()))


def _require_narrowest_type(call: Call) -> None:
    """Kernels differ on what becomes of an operand that does not fit it."""
    _require_whole(call)
    for limits in (np.iinfo(name) for name in set(call.types) - {"bool"}):
        for each in call.arguments.values():
            if isinstance(each, int | np.ndarray):
                require(limits.min <= np.min(each) and np.max(each) <= limits.max)


def _lower(
    compute: Compute, check: Callable[[Call], None] | None, call: Call
) -> Iterator[Operation]:
    if check:
        check(call)
    arguments = {name: _unwidened(value) for name, value in call.arguments.items()}
    values = compute(Call(arguments, call.results, call.types))
    source = next((each for each in call.arguments.values() if isinstance(each, np.ndarray)), None)
    for index, value in enumerate(values if isinstance(values, tuple) else [values]):
        result, dtype = call.results[index], call.types[index]
        require(np.size(value) == result.size)
        # The cast wraps round, as the kernel's arithmetic does.
        expected = np.asarray(value).astype(result.dtype if "float" in dtype else dtype)
        require("float" in dtype or np.abs(result).max() <= _LARGEST_WHOLE)
        expected = expected.reshape(result.shape)
        expected = expected if source is None else derived(expected, source)
        yield copy(expected, result, "indices" if index else "output")


for _table, _check in (
    (_ARITHMETIC, _require_narrowest_type),
    (_OF_WHOLE_NUMBERS, _require_whole),
    (_OF_ANY_NUMBERS, None),
):
    for _name, _compute in _table.items():
        EXACT_RULES[_name] = Rule(_name.strip("_"), partial(_lower, _compute, _check), "any")
