"""Sorting, searching and picking. Among equal values, the index that the kernel chose is right."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from zooparity.torch._witness.calls import Invocation, unit_of, widened
from zooparity.torch._witness.references.base import exact, insist, reference, tensor_of
from zooparity.trace import Array


def _same(a: Array, b: Array) -> Array:
    return np.asarray((a == b) | ((a != a) & (b != b)))


def _along(tensor: torch.Tensor, call: Invocation) -> Array:
    """With the operator's axis last."""
    return np.moveaxis(np.atleast_1d(widened(tensor).numpy()), call.dim, -1)


def _picked(call: Invocation, x: Array, right: Array, is_free: Any = True) -> list[torch.Tensor]:
    """The values and the indices, from one right choice of indices along the last axis.

    A row keeps the kernel's indices if they pick the same values, and `is_free` holds for it.
    """
    values = np.take_along_axis(x, right, -1)
    chosen = _chosen(call, right.shape)
    inside = np.clip(chosen, 0, x.shape[-1] - 1)
    is_right = _same(np.take_along_axis(x, inside, -1), values) & (inside == chosen) & is_free
    indices = np.where(is_right, chosen, right)
    return [tensor_of(np.moveaxis(each, -1, call.dim)) for each in (values, indices)]


def _chosen(call: Invocation, shape: Sequence[int]) -> Array:
    own_order = np.moveaxis(np.empty(shape, bool), -1, call.dim).shape
    return np.moveaxis(call.results[1].numpy().reshape(own_order), call.dim, -1)


def _has_no_repeats(indices: Array) -> Array:
    return np.asarray(np.diff(np.sort(indices), axis=-1).all(-1, keepdims=True))


def _order(x: Array, descending: bool) -> Array:
    """Stable, and with NaN as the largest value."""
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


@exact("sort")
def _sort(call: Invocation) -> list[torch.Tensor]:
    x = _along(call.self, call)
    is_free = _has_no_repeats(_chosen(call, x.shape)) & (not call.get("stable"))
    return _picked(call, x, _order(x, call.descending), is_free)


@exact("topk")
def _topk(call: Invocation) -> list[torch.Tensor]:
    x = _along(call.self, call)
    right = _order(x, call.largest)[..., : call.k]
    if not call.sorted:
        ranks = np.argsort(_order(_along(call.result, call), call.largest))
        right = np.take_along_axis(right, ranks, -1)
    return _picked(call, x, right, _has_no_repeats(_chosen(call, right.shape)))


@exact("kthvalue")
def _kth_value(call: Invocation) -> list[torch.Tensor]:
    x = _along(call.self, call)
    return _picked(call, x, _order(x, False)[..., call.k - 1 : call.k])


@exact("median", "nanmedian")
def _median(call: Invocation) -> list[torch.Tensor]:
    x = _along(call.self, call) if "dim" in call.arguments else call.self.numpy().ravel()
    numbers = (x == x).sum(-1, keepdims=True)
    rank = np.maximum(numbers - 1, 0) // 2
    if call.name == "median":
        rank = np.where(numbers < x.shape[-1], x.shape[-1] - 1, rank)
    right = np.take_along_axis(_order(x, False), rank, -1)
    return _picked(call, x, right) if "dim" in call.arguments else [tensor_of(x[right])]


@exact("mode")
def _mode(call: Invocation) -> list[torch.Tensor]:
    """Any of the commonest values is right."""
    x = _along(call.self, call)
    rows, own = x.reshape(-1, x.shape[-1]), _along(call.result.reshape(-1), call.changed(dim=0))
    right = []
    for row, value in zip(rows, own, strict=True):
        values, firsts, counts = np.unique(row, return_index=True, return_counts=True)
        right.append(firsts[np.argmax(2 * counts + (values == value))])
    return _picked(call, x, np.reshape(right, (*x.shape[:-1], 1)))


@exact("cummax", "cummin")
def _running_extreme(call: Invocation) -> list[torch.Tensor]:
    x = _along(call.self, call)
    values = (np.maximum if call.name == "cummax" else np.minimum).accumulate(x, -1)
    places = np.arange(x.shape[-1])
    right = np.maximum.accumulate(np.where(_same(x, values), places, 0), -1)
    return _picked(call, x, right, _chosen(call, x.shape) <= places)


@exact("aminmax")
def _both_extremes(call: Invocation) -> list[torch.Tensor]:
    x = np.atleast_1d(call.self.numpy())
    return [tensor_of(x.min(call.dim)), tensor_of(x.max(call.dim))]


@exact("searchsorted", "bucketize")
def _search(call: Invocation) -> torch.Tensor:
    edges = call.get("boundaries", call.get("sorted_sequence")).numpy()
    if call.get("sorter") is not None:
        edges = np.take_along_axis(edges, call.sorter.numpy(), -1)
    rows = edges.reshape(-1, edges.shape[-1])
    wanted = torch.as_tensor(call.self).numpy().reshape(len(rows), -1)
    side: Any = call.get("side", "right" if call.right else "left")
    found = np.array([np.searchsorted(a, b, side) for a, b in zip(rows, wanted, strict=True)])
    # In a row that is not sorted, the place depends on the order of the search.
    is_sorted = (rows[:, 1:] >= rows[:, :-1]).all(-1, keepdims=True)
    insist(is_sorted.all())
    return tensor_of(found)


@exact("isin")
def _is_in(call: Invocation) -> torch.Tensor:
    elements = torch.as_tensor(call.get("elements", call.get("element"))).numpy()
    among = torch.as_tensor(call.get("test_elements", call.get("test_element"))).numpy()
    return tensor_of(np.isin(elements, among, invert=call.invert))


@exact("_unique", "_unique2", "unique_dim")
def _unique(call: Invocation) -> list[torch.Tensor]:
    x, axis = call.self.numpy(), call.get("dim")
    insist((x == x).all())
    values, inverse, counts = np.unique(x, return_inverse=True, return_counts=True, axis=axis)
    own = widened(call.result).numpy()
    if not call.sorted and own.shape == values.shape:
        ranks = np.unique(own, return_inverse=True, axis=axis)[1].ravel()
        if ranks.max(initial=0) == len(ranks) - 1:
            values, counts = np.take(values, ranks, axis), counts[ranks]
            inverse = np.argsort(ranks)[inverse]
    return [tensor_of(each) for each in (values, inverse, counts)]


@exact("unique_consecutive", "unique_dim_consecutive")
def _unique_consecutive(call: Invocation) -> list[torch.Tensor]:
    axis = call.get("dim")
    x = call.self.numpy().ravel() if axis is None else np.moveaxis(call.self.numpy(), axis, 0)
    rows = x.reshape(len(x), -1)
    starts = np.concatenate([[True], (rows[1:] != rows[:-1]).any(1)])
    inverse = np.cumsum(starts) - 1
    values = np.moveaxis(x[starts], 0, axis or 0)
    return [tensor_of(each) for each in (values, inverse, np.bincount(inverse))]


def _spatial_axes(call: Invocation) -> int:
    return 3 if "3d" in call.name else 2


def _window(call: Invocation, axis: int, place: int, length: int, count: int) -> Array:
    """The positions of the input along one spatial axis, for one position of the output."""
    if "adaptive" in call.name:
        return np.arange(place * length // count, -(-(place + 1) * length // count))
    lists = call.kernel_size, call.stride or call.kernel_size, call.padding, call.dilation
    size, stride, padding, dilation = (each[axis % len(each)] for each in lists)
    taps: Array = place * stride - padding + dilation * np.arange(size)
    return np.asarray(taps[(taps >= 0) & (taps < length)])


@exact("max_pool2d_with_indices", "max_pool3d_with_indices")
@exact("adaptive_max_pool2d", "adaptive_max_pool3d")
def _max_pool(call: Invocation) -> list[torch.Tensor]:
    """A maximum over a box is one along each axis in turn."""
    axes, x = _spatial_axes(call), call.self.numpy()
    values, chosen = x, call.results[1].numpy()
    planes = x.reshape(*x.shape[:-axes], -1)
    inside = np.clip(chosen, 0, planes.shape[-1] - 1)
    is_right = inside == chosen
    for axis, coordinates in enumerate(np.unravel_index(inside, x.shape[-axes:])):
        at = axis - axes
        length, count = x.shape[at], chosen.shape[at]
        windows = [_window(call, axis, place, length, count) for place in range(count)]
        values = np.stack([np.take(values, each, at).max(at) for each in windows], at)
        within = [np.isin(coordinates.take(place, at), each) for place, each in enumerate(windows)]
        is_right &= np.stack(within, at)
    pointed = np.take_along_axis(planes, inside.reshape(*planes.shape[:-1], -1), -1)
    is_right &= _same(pointed.reshape(values.shape), values)
    return [tensor_of(values), _unless_wrong(chosen, is_right)]


def _unless_wrong(indices: Array, is_right: Array) -> torch.Tensor:
    """-1 stands for any index that would be right."""
    return tensor_of(np.where(is_right, indices, np.where(indices == -1, -2, -1)))


def _fractional_starts(call: Invocation, axis: int) -> tuple[Array, Array]:
    """For each plane and each window along that axis: the first and the last place it may begin."""
    axes = _spatial_axes(call)
    last = call.self.shape[axis - axes] - call.kernel_size[axis]
    count = call.result.shape[axis - axes]
    # In two dimensions the width's draw comes first.
    draws = call.random_samples.numpy().reshape(-1, axes)[:, axis if axes == 3 else 1 - axis, None]
    step, slip = last / max(count - 1, 1), 4 * unit_of(call.result.dtype)
    starts = [
        np.trunc((np.arange(count) + draws) * step * first) - np.trunc(draws * step * second)
        for first, second in product((1 - slip, 1 + slip), repeat=2)
    ]
    low, high = np.min(starts, 0), np.max(starts, 0)
    low[:, -1] = high[:, -1] = last
    return low.clip(0, last).astype(int), high.clip(0, last).astype(int)


@exact("fractional_max_pool2d", "fractional_max_pool3d")
def _fractional_max_pool(call: Invocation) -> list[torch.Tensor]:
    """Rounding decides where a window begins, and the maximum of any such window is right."""
    axes = _spatial_axes(call)
    x = call.self.numpy().reshape(-1, *call.self.shape[-axes:])
    insist(call.random_samples.numel() == len(x) * axes)
    shape = len(x), *call.result.shape[-axes:]
    own, chosen = (widened(each).numpy().reshape(shape) for each in call.results)
    inside = np.clip(chosen, 0, x[0].size - 1)
    places, planes = np.unravel_index(inside, x.shape[1:]), np.indices(shape, sparse=True)[0]
    maxima, options = x, []
    for axis, size in enumerate(call.kernel_size):
        maxima = sliding_window_view(maxima, size, axis + 1).max(-1)
        others = [each + 1 for each in range(axes) if each != axis]
        low, high = (np.expand_dims(each, others) for each in _fractional_starts(call, axis))
        options.append([np.minimum(low + each, high) for each in range((high - low).max() + 1)])
    values, is_right = None, np.zeros(shape, bool)
    for starts in product(*options):
        found = maxima[(planes, *starts)]
        values = found if values is None else np.where(_same(found, own), found, values)
        windows = zip(starts, places, call.kernel_size, strict=True)
        has_index = np.all([(at <= place) & (place < at + size) for at, place, size in windows], 0)
        is_right |= has_index & _same(x[(planes, *places)], found)
    return [tensor_of(values), _unless_wrong(chosen, is_right & (inside == chosen))]


@reference("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward")
@reference("adaptive_max_pool2d_backward", "adaptive_max_pool3d_backward")
@reference("fractional_max_pool2d_backward", "fractional_max_pool3d_backward")
def _max_pool_backward(call: Invocation) -> torch.Tensor:
    planes = int(np.prod(call.self.shape[: -_spatial_axes(call)]))
    indices, dx = call.indices.numpy().reshape(planes, -1), np.zeros(call.self.shape)
    insist(indices.min() >= 0)
    places = np.arange(planes)[:, None], indices
    np.add.at(dx.reshape(planes, -1), places, call.grad_output.numpy().reshape(planes, -1))
    return tensor_of(dx)
