"""Scatters that add. Each element of the result is a sum of the values that were sent to it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from zooparity.torch._rules.base import Call, Operation, derived, require, rule
from zooparity.torch._rules.formulas import formula_sum
from zooparity.trace import Array

# All sums are padded to the longest. A call that would grow by more than this goes to a witness.
_MOST_PADDING = 16


def all_positions(shape: Sequence[int]) -> Array:
    return np.atleast_1d(np.arange(prod(shape)).reshape(shape))


def positions_by_element(shape: Sequence[int], axis: int, index: Array) -> Array:
    """As `gather` and `scatter` index: with one coordinate for each element."""
    index = np.atleast_1d(index)
    coordinates = list(np.indices(index.shape, sparse=True))
    coordinates[axis] = index
    return np.asarray(all_positions(shape)[tuple(coordinates)])


def _whole(index: Array | None) -> Any:
    return slice(None) if index is None else np.asarray(index).astype(np.int64)


def _sums(call: Call, positions: Array, values: Array) -> Iterator[Operation]:
    order = np.argsort(positions.ravel(), kind="stable")
    rows, size = positions.ravel()[order], call.result.size
    columns = 1 + np.arange(len(rows)) - np.searchsorted(rows, rows)
    longest = int(columns.max())
    require(size * longest <= _MOST_PADDING * (size + len(rows)))
    terms = np.zeros((size, 1 + longest), call.result.dtype)
    terms[:, 0], terms[rows, columns] = call.self.ravel(), values.ravel()[order]
    terms = derived(terms.reshape(*call.result.shape, -1), values)
    summed = formula_sum("x", call.result, {"x": terms}, [-1])
    # A GPU adds each term to the stored element.
    yield replace(summed, narrow_roundings=max(summed.narrow_roundings, longest))


@rule("scatter_add", has_formula=True)
def _scatter_add(call: Call) -> Iterator[Operation]:
    positions = positions_by_element(call.self.shape, call.dim, _whole(call.index))
    return _sums(call, positions, np.atleast_1d(call.src)[tuple(map(slice, positions.shape))])


@rule("index_add", has_formula=True)
def _index_add(call: Call) -> Iterator[Operation]:
    require(call.alpha == 1)
    positions = np.take(all_positions(call.self.shape), _whole(call.index).ravel(), call.dim)
    return _sums(call, positions, call.source)


@rule("index_put", "index_put", "_index_put_impl", "_unsafe_index_put", has_formula=True)
def _index_put(call: Call) -> Iterator[Operation]:
    # A trace holds a mask as it holds positions.
    require(call.accumulate and {"bool", "uint8"}.isdisjoint(call.types) and call.self.ndim)
    positions = np.asarray(all_positions(call.self.shape)[tuple(map(_whole, call.indices))])
    values = call.values.reshape(call.values.shape[max(call.values.ndim - positions.ndim, 0) :])
    return _sums(call, positions, np.broadcast_to(values, positions.shape, subok=True))
