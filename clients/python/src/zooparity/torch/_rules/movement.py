"""Operators that only move or fill. NumPy says where each element should have gone."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from zooparity.torch._rules.base import (
    NARROW_TYPES,
    ArrayView,
    Call,
    Operation,
    along,
    as_stored,
    derived,
    is_array,
    may_be_finite,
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
    require(is_array(source))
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
    # Under autocast, a ViT joins its class token of fp32 to patches of 16 bits.
    widened = NARROW_TYPES if call.types[0] == "float32" else ()
    require(set(call.types) <= {call.types[0], *widened})
    parts = [part for part in call.tensors if part.size]
    if parts[0].ndim < call.result.ndim:
        parts = [np.expand_dims(part, call.dim) for part in parts]
    yield _joined(parts, call)


def _joined(parts: list[Array], call: Call) -> Operation:
    # Masks hold infinities, which only a formula takes.
    if not may_be_finite(call.result):
        recorded = next((part for part in parts if hasattr(part, "source")), parts[0])
        return copy(derived(np.concatenate(parts, call.dim), recorded), call.result)
    inputs = [along(part, call.dim) for part in parts]
    return Operation("concat", inputs, {"output": along(call.result, call.dim)})


def _moves(family: str, *operators: str) -> Callable[[Any], None]:
    """Enters a function that makes the expected result from the argument `self`."""

    def enter(move: Callable[[Array, Call], Array]) -> None:
        @rule(family, *operators, types="any")
        def lower(call: Call) -> Iterator[Operation]:
            x = call.self
            expected = np.asarray(move(np.atleast_1d(x), call)).reshape(call.result.shape)
            yield copy(derived(expected, x), call.result)

    return enter


def _among_zeros(dy: Array, start: int, call: Call) -> Operation:
    """The result has `dy` from `start` on, along the call's axis."""
    shape, axis = list(dy.shape), call.dim % dy.ndim

    def zeros(length: int) -> list[Array]:
        lengths = [*shape[:axis], length, *shape[axis + 1 :]]
        return [np.broadcast_to(np.zeros((), dy.dtype), lengths)] if length else []

    behind = call.result.shape[axis] - start - shape[axis]
    return _joined([*zeros(start), dy, *zeros(behind)], call)


@rule("slice", "slice_backward", types="any")
def _slice_backward(call: Call) -> Iterator[Operation]:
    dy, axis = call.grad_output, call.dim % call.result.ndim
    where = slice(call.start, call.end, call.step)
    if call.step == 1:
        yield _among_zeros(dy, where.indices(call.result.shape[axis])[0], call)
        return
    whole = np.zeros(call.result.shape, dy.dtype)
    whole[(slice(None),) * axis + (where,)] = dy
    yield copy(derived(whole, dy), call.result)


@rule("slice", "select_backward", types="any")
def _select_backward(call: Call) -> Iterator[Operation]:
    axis = call.dim % call.result.ndim
    dy = np.expand_dims(call.grad_output, axis)
    yield _among_zeros(dy, call.index % call.result.shape[axis], call)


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


@rule("embedding", types="any")
def _embedding(call: Call) -> Iterator[Operation]:
    indices, weight = _whole(call.indices), call.weight
    # A trace needs only the rows that were picked, but the judge of a window can reach them all.
    if isinstance(weight, ArrayView):
        outputs = {"output": call.result.reshape(indices.size, -1)}
        yield Operation("embedding", [indices.ravel().astype(np.int32), call.weight], outputs)
    else:
        yield copy(derived(np.take(weight, indices, 0), weight), call.result)
