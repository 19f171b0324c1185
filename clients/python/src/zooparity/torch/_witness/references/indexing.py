"""Gathers and scatters. Each is put as the flat positions that it reads or writes."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from zooparity.torch._rules.scatters import all_positions, positions_by_element
from zooparity.torch._witness.calls import Invocation, widened
from zooparity.torch._witness.references.base import (
    BY_NUMPY,
    REFERENCES,
    Reference,
    exact,
    insist,
    reference,
    tensor_of,
)
from zooparity.trace import Array

_REDUCTIONS = {
    **dict.fromkeys(["add", "sum", "mean"], np.add),
    **dict.fromkeys(["multiply", "prod"], np.multiply),
    "amax": np.maximum,
    "amin": np.minimum,
}


def _by_element(call: Invocation) -> Array:
    return positions_by_element(call.self.shape, call.dim, call.index.numpy())


def _by_slice(call: Invocation) -> Array:
    return np.asarray(all_positions(call.self.shape).take(call.index.numpy().ravel(), call.dim))


def _by_indices(call: Invocation) -> Array:
    def index(each: torch.Tensor | None) -> Any:
        if each is None:
            return slice(None)
        return each.numpy().astype(bool) if each.dtype == torch.uint8 else each.numpy()

    return np.asarray(all_positions(call.self.shape)[tuple(map(index, call.indices))])


def _by_flat_index(call: Invocation) -> Array:
    return np.asarray(all_positions(call.self.shape).ravel()[call.index.numpy()])


def _by_mask(call: Invocation) -> Array:
    positions, mask = np.broadcast_arrays(all_positions(call.self.shape), call.mask.numpy())
    return np.asarray(positions[mask.astype(bool)])


_GATHERS = {
    "gather": _by_element,
    "index_select": _by_slice,
    "index": _by_indices,
    "_unsafe_index": _by_indices,
    "take": _by_flat_index,
    "masked_select": _by_mask,
}
_SCATTERS = {
    **dict.fromkeys(["scatter", "scatter_add", "scatter_reduce"], _by_element),
    **dict.fromkeys(["index_add", "index_copy", "index_fill", "index_reduce"], _by_slice),
    **dict.fromkeys(["index_put", "_index_put_impl", "_unsafe_index_put"], _by_indices),
    **dict.fromkeys(["masked_scatter", "masked_fill"], _by_mask),
    "put": _by_flat_index,
}


@exact(*_GATHERS)
def _gather(call: Invocation) -> torch.Tensor:
    return tensor_of(call.self.numpy().ravel()[_GATHERS[call.name](call)])


def _sources(call: Invocation, positions: Array) -> Array:
    """The value that goes to each position."""
    name = next(each for each in ("src", "source", "values", "value") if each in call.arguments)
    values: Array = torch.as_tensor(call.arguments[name]).to(call.self.dtype).numpy()
    if name == "src":
        return np.atleast_1d(values)[tuple(map(slice, positions.shape))]
    if name == "source":
        values = values.ravel()[: positions.size].reshape(positions.shape)
        return values if call.get("alpha", 1) == 1 else values * values.dtype.type(call.alpha)
    values = values.reshape(values.shape[max(values.ndim - positions.ndim, 0) :])
    return np.broadcast_to(values, positions.shape)


def _reduction_of(call: Invocation) -> str | None:
    adds = call.name.endswith("_add") or call.get("accumulate")
    return "add" if adds else call.get("reduce")


def _scatter(call: Invocation) -> torch.Tensor:
    if "mask" in call.arguments:
        call = call.changed(self=torch.broadcast_tensors(call.self, call.mask)[0])
    positions = _SCATTERS[call.name](call)
    values: Array = _sources(call, positions).ravel()
    positions = positions.ravel()
    result = call.self.numpy().ravel().copy()
    if (reduction := _reduction_of(call)) is None:
        # Of several values for one position, any may stay.
        result[positions] = values
        stored = widened(tensor_of(values).to(call.result.dtype)).numpy()
        stayed = stored == widened(call.result).numpy().ravel()[positions]
        result[positions[stayed]] = values[stayed]
        return tensor_of(result)
    counts = np.bincount(positions, minlength=result.size) + call.get("include_self", True)
    if not call.get("include_self", True):
        _, firsts = np.unique(positions, return_index=True)
        result[positions[firsts]] = values[firsts]
        positions, values = np.delete(positions, firsts), np.delete(values, firsts)
    with np.errstate(all="ignore"):
        _REDUCTIONS[reduction].at(result, positions, values)
        if reduction == "mean":
            divide = np.divide if result.dtype.kind in "fc" else np.floor_divide
            result = divide(result, np.maximum(counts, 1))
    return tensor_of(result)


def writes_a_position_twice(call: Invocation) -> bool:
    """PyTorch then lets any one value stay, and by design gives the gradient to all of them."""
    if call.name.startswith("max_unpool"):
        planes = call.indices.flatten(-len(call.output_size)).sort().values
        return bool((planes.diff() == 0).any())
    if call.name not in _SCATTERS or "mask" in call.arguments or _reduction_of(call):
        return False
    positions = _SCATTERS[call.name](call)
    return len(np.unique(positions)) < positions.size


def _rounds(call: Invocation) -> bool:
    return _reduction_of(call) not in (None, "amax", "amin")


REFERENCES.update(
    dict.fromkeys(_SCATTERS, Reference(_scatter, BY_NUMPY, is_exact=True, unless=_rounds))
)


@exact("nonzero")
def _nonzero(call: Invocation) -> torch.Tensor:
    return tensor_of(np.argwhere(call.self.numpy()))


@exact("tril_indices", "triu_indices")
def _triangle(call: Invocation) -> torch.Tensor:
    return tensor_of(getattr(np, call.name)(call.row, call.offset, call.col))


@exact("repeat_interleave")
def _repeat_interleave(call: Invocation) -> torch.Tensor:
    insist("self" not in call.arguments)
    return tensor_of(np.repeat(np.arange(call.repeats.numel()), call.repeats.numpy()))


@reference("bincount", method=BY_NUMPY)
def _bincount(call: Invocation) -> torch.Tensor:
    weights = None if call.weights is None else call.weights.numpy()
    return tensor_of(np.bincount(call.self.numpy(), weights, call.minlength))


@reference("histc", method=BY_NUMPY, has_stages=True)
def _histc(call: Invocation) -> torch.Tensor:
    """A bin's edges are rounded, so an element that lies on one may count on either side."""
    x = call.self.double()
    low, high = (call.min, call.max) if call.min != call.max else (x.min(), x.max())
    low, high = (low - 1, high + 1) if low == high else (low, high)
    given = call.given["self"].double()
    inside = x[(given >= low) & (given <= high) | (call.min == call.max)]
    bins = ((inside - low) * call.bins / (high - low)).long().clamp(0, call.bins - 1)
    return tensor_of(np.bincount(bins.numpy(), minlength=call.bins))


@reference("embedding_dense_backward")
def _embedding_backward(call: Invocation) -> torch.Tensor:
    rows = call.indices.numpy().ravel()
    return _rows_summed(call, rows, call.grad_output.reshape(len(rows), -1))


def _rows_summed(call: Invocation, rows: Array, terms: torch.Tensor) -> torch.Tensor:
    sums = np.zeros((call.num_weights, terms.shape[1]))
    np.add.at(sums, rows, terms.numpy())
    if call.scale_grad_by_freq:
        sums /= np.maximum(np.bincount(rows, minlength=call.num_weights), 1)[:, None]
    if call.padding_idx >= 0:
        sums[call.padding_idx] = 0
    return tensor_of(sums)


# PyTorch's numbers for the mode of a bag.
_MEAN, _MAX = 1, 2


def _bags(call: Invocation, count: int) -> tuple[Array, Array, Array]:
    """For each index: its row, its bag, and its weight there, which is 0 for padding."""
    rows, offsets = call.indices.numpy(), call.offsets.numpy()
    bags = np.searchsorted(offsets, np.arange(len(rows)), side="right") - 1
    insist(not len(rows) or bags.max() < count)
    weights = (rows != call.padding_idx).astype(np.float64)
    if call.mode == _MEAN:
        weights /= np.maximum(np.bincount(bags, weights, count), 1)[bags]
    if call.get("per_sample_weights") is not None:
        weights *= call.per_sample_weights.numpy()
    return rows, bags, weights


@reference("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(call: Invocation) -> list[torch.Tensor | None]:
    rows, bags, weights = _bags(call, len(call.result))
    table, result = call.weight.numpy(), np.zeros(call.result.shape)
    if call.mode != _MAX:
        np.add.at(result, bags, table[rows] * weights[:, None])
        return [tensor_of(result)]
    rows, bags = rows[weights != 0], bags[weights != 0]
    result[bags] = -np.inf
    np.maximum.at(result, bags, table[rows])
    return [tensor_of(result)]


@reference("_embedding_bag_backward", "_embedding_bag_dense_backward")
def _embedding_bag_backward(call: Invocation) -> torch.Tensor:
    rows, bags, weights = _bags(call, len(call.grad))
    if call.mode != _MAX:
        return _rows_summed(call, rows, call.grad[bags] * tensor_of(weights)[:, None])
    used = np.bincount(bags, weights, len(call.grad)) > 0
    sums, columns = np.zeros(call.result.shape), np.arange(call.grad.shape[1])
    np.add.at(sums, (call.maximum_indices.numpy()[used], columns), call.grad.numpy()[used])
    return tensor_of(sums)


@reference("_embedding_bag_per_sample_weights_backward")
def _embedding_bag_weights_backward(call: Invocation) -> torch.Tensor:
    rows, bags, weights = _bags(call, len(call.grad))
    return (call.grad[bags] * call.weight[rows]).sum(1) * tensor_of(weights)
