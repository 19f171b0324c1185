"""Operators that only move or fill. NumPy says where each element should have gone."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from zooparity.torch._rules.base import (
    NARROW_TYPES,
    Call,
    Operation,
    along,
    as_stored,
    derived,
    require,
    rule,
)
from zooparity.torch._rules.formulas import copy, formula
from zooparity.trace import Array


def _typed(value: Any, call: Call) -> Array:
    """A number, as the result's type holds it."""
    return as_stored(value, call.types[0])


def _whole(indices: Array) -> Array:
    return np.asarray(indices).astype(np.int64)


@rule("copy", "copy", "clone", "_to_copy", types="any")
def _copy(call: Call) -> Iterator[Operation]:
    source = call.arguments.get("src", call.self)
    require(isinstance(source, np.ndarray))
    to, of = call.types[0], call.types[-1]
    if to == of or of == "bool" or (to, of in NARROW_TYPES) == ("float32", True):
        yield copy(source, call.result)
    else:
        require(to in ("float32", "float64", *NARROW_TYPES))
        yield formula("x * 1", call.result, {"x": source})


def _fill(value: float | str, call: Call) -> Iterator[Operation]:
    """`value` may be the name of an argument."""
    yield copy(_typed(getattr(call, value) if isinstance(value, str) else value, call), call.result)


rule("fill", "zero", "zeros", "zeros_like", "new_zeros", types="any")(partial(_fill, 0))
rule("fill", "ones", "ones_like", "new_ones", types="any")(partial(_fill, 1))
rule("fill", "full", "full_like", "new_full", types="any")(partial(_fill, "fill_value"))
rule("fill", "fill", types="any")(partial(_fill, "value"))
rule("fill", "scalar_tensor", types="any")(partial(_fill, "s"))


@rule("concat", "cat", "stack", types="any")
def _concat(call: Call) -> Iterator[Operation]:
    require(len(set(call.types)) == 1)
    parts = [part for part in call.tensors if part.size]
    if parts[0].ndim < call.result.ndim:
        parts = [np.expand_dims(part, call.dim) for part in parts]
    inputs = [along(part, call.dim) for part in parts]
    # Masks hold infinities, which only a formula takes.
    if not np.isfinite(call.result).all():
        yield copy(derived(np.concatenate(parts, call.dim), parts[0]), call.result)
        return
    yield Operation("concat", inputs, {"output": along(call.result, call.dim)})


def _moves(family: str, *operators: str, source: str = "self") -> Callable[[Any], None]:
    """Enters a function that makes the expected result from the argument `source`."""

    def enter(move: Callable[[Array, Call], Array]) -> None:
        @rule(family, *operators, types="any")
        def lower(call: Call) -> Iterator[Operation]:
            x = getattr(call, source)
            expected = np.asarray(move(np.atleast_1d(x), call)).reshape(call.result.shape)
            yield copy(derived(expected, x), call.result)

    return enter


def _scattered(x: Array, call: Call, where: Any) -> Array:
    whole = np.zeros(call.result.shape, x.dtype)
    whole[(slice(None),) * (call.dim % whole.ndim) + (where,)] = call.grad_output
    return whole


@_moves("slice", "slice_backward", source="grad_output")
def _slice_backward(x: Array, call: Call) -> Array:
    return _scattered(x, call, slice(call.start, call.end, call.step))


@_moves("slice", "select_backward", source="grad_output")
def _select_backward(x: Array, call: Call) -> Array:
    return _scattered(x, call, call.index)


@_moves("pad", "constant_pad_nd")
def _pad(x: Array, call: Call) -> Array:
    require(call.self.ndim > 0)
    pairs = np.reshape([*call.pad, *[0] * (2 * x.ndim - len(call.pad))], (-1, 2))[::-1]
    padded = np.pad(x, np.maximum(pairs, 0), constant_values=_typed(call.value, call))
    return padded[tuple(slice(max(-start, 0), end if end < 0 else None) for start, end in pairs)]


@_moves("flip")
def _flip(x: Array, call: Call) -> Array:
    return np.flip(x, tuple(call.dims))


@_moves("roll")
def _roll(x: Array, call: Call) -> Array:
    return np.roll(x, call.shifts, call.dims or None)


@_moves("repeat")
def _repeat(x: Array, call: Call) -> Array:
    return np.tile(x, call.repeats)


@_moves("tril")
def _tril(x: Array, call: Call) -> Array:
    return np.tril(x, call.diagonal)


@_moves("triu")
def _triu(x: Array, call: Call) -> Array:
    return np.triu(x, call.diagonal)


@_moves("index_select")
def _index_select(x: Array, call: Call) -> Array:
    return np.take(x, _whole(call.index).ravel(), call.dim)


@_moves("gather")
def _gather(x: Array, call: Call) -> Array:
    index = np.atleast_1d(_whole(call.index))
    corner = [slice(length) for length in index.shape]
    corner[call.dim] = slice(None)
    return np.take_along_axis(x[tuple(corner)], index, call.dim)


@_moves("embedding", source="weight")
def _embedding(x: Array, call: Call) -> Array:
    return np.take(x, _whole(call.indices), 0)
