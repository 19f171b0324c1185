"""Stands in for a rule's NumPy array, while the elements stay in the recorder's copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

from zooparity.torch._capture import origins
from zooparity.torch._capture.versions import WIDENED, Operand
from zooparity.torch._rules.base import ArrayView, Recorded, require
from zooparity.trace import Array

_NUMPY_TYPES = {
    dtype: np.dtype(str(wide).removeprefix("torch.")) for dtype, wide in WIDENED.items()
}


class Unfetched(ArrayView, NDArrayOperatorsMixin):
    """A view of it is another such array. Anything else fetches its values and goes on in NumPy.

    With `may_copy`, a reshape that no view can express is copied on the tensor's device. A rule for
    copies must not allow that, or it would check a kernel against itself.
    """

    def __init__(self, tensor: torch.Tensor, source: Operand, may_copy: bool) -> None:
        self.tensor, self.source, self._may_copy = tensor, source, may_copy
        self.shape: tuple[int, ...] = tuple(tensor.shape)
        self.ndim, self.size = len(self.shape), tensor.numel()
        self.dtype = _NUMPY_TYPES[tensor.dtype]

    @staticmethod
    def of(operand: Operand, may_copy: bool) -> Any:
        if 0 in operand.shape:
            return operand.array()
        require(operand.version.settled().is_written)
        return Unfetched(_own(operand.packed()), operand, may_copy)

    def reshape(self, *lengths: Any) -> Any:
        shape = tuple(lengths[0] if isinstance(lengths[0], tuple | list) else lengths)
        if shape == self.shape:
            return self
        if self._may_copy:
            return self._viewing(_own(self.tensor.reshape(shape)))
        try:
            return self._viewing(self.tensor.view(shape))
        except RuntimeError:
            return self.fetched().reshape(shape)

    def swapaxes(self, first: int, second: int) -> Unfetched:
        return self._viewing(self.tensor.transpose(first, second))

    def fetched(self) -> Array:
        array: Recorded = self.tensor.cpu().to(WIDENED[self.tensor.dtype]).numpy().view(Recorded)
        array.source = self.source
        return array

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        return (
            self._viewing(self.tensor[index])
            if all(map(_is_basic, parts))
            else self.fetched()[index]
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __float__(self) -> float:
        return float(self.tensor)

    def __getattr__(self, name: str) -> Any:
        # NumPy asks for several special names before it calls `__array__`.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.fetched(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.fetched(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*_fetched(args), **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _WITHOUT_FETCHING and args[0] is self:
            return _WITHOUT_FETCHING[function](*args, **kwargs)
        return function(*_fetched(args), **{key: _fetched(x) for key, x in kwargs.items()})

    def _viewing(self, tensor: torch.Tensor) -> Unfetched:
        return Unfetched(tensor, self.source, self._may_copy)


def _own(tensor: torch.Tensor) -> torch.Tensor:
    """Or the recorder might take it for the work of another thread."""
    origins.note_plain(tensor)
    return tensor


def _is_basic(index: Any) -> bool:
    if isinstance(index, slice):
        return (index.step or 1) > 0
    return index is None or index is Ellipsis or type(index) is int


def _fetched(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_fetched, value))
    return value.fetched() if isinstance(value, Unfetched) else value


def _broadcast(array: Unfetched, shape: tuple[int, ...], subok: bool = False) -> Unfetched:
    return array if shape == array.shape else array._viewing(array.tensor.expand(shape))


def _take_along_axis(array: Unfetched, indices: Array, axis: int) -> Array:
    """The check of the indices keeps a bad one from ending the GPU's context."""
    if indices.min() < 0 or indices.max() >= array.shape[axis] or not array._may_copy:
        return np.take_along_axis(array.fetched(), indices, axis)
    places = torch.from_numpy(np.array(indices)).to(array.tensor.device)
    return array._viewing(array.tensor.take_along_dim(places, axis)).fetched()


_WITHOUT_FETCHING: dict[Any, Callable[..., Any]] = {
    np.broadcast_to: _broadcast,
    np.atleast_1d: lambda array: array if array.ndim else array[None],
    np.expand_dims: lambda array, axis: array._viewing(array.tensor.unsqueeze(axis)),
    np.take_along_axis: _take_along_axis,
}
