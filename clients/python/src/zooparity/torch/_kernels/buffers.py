"""Memory that shows a kernel's slips: NaN where it has not written, and where it must not."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._capture.operators import Interceptor, operator_of
from zooparity.torch._capture.storages import Storage, storage_of
from zooparity.torch._case import tensors_in

# These bytes are a NaN in each float format. As an index they are -1, which crashes no kernel.
_POISON = 0xFF
# In elements. It keeps the alignment of what follows.
_GUARD = 1024


@dataclass(frozen=True)
class Placement:
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(tensor: Tensor) -> Placement:
        """Of the offset, only the alignment matters."""
        return Placement(tensor.stride(), int(tensor.storage_offset()) % 64)


class _Placed(torch.autograd.Function):
    """Its result is no leaf, and so may be changed in place."""

    @staticmethod
    def forward(_: Any, leaf: Tensor, copies: list[Tensor]) -> Tensor:
        return copies[0].detach()

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


def attached(copy: Tensor) -> tuple[Tensor, Tensor]:
    """The copy with a gradient, and the leaf which that goes to."""
    leaf = torch.empty((), dtype=copy.dtype, device=copy.device).expand(copy.shape)
    with torch.enable_grad():
        return _Placed.apply(leaf.requires_grad_(), [copy]), leaf


class Buffers(Interceptor):
    """As a mode, it poisons each tensor that comes from `empty`, and puts a guard behind it."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        # By its storage: the shape, the strides and the offset of the one tensor that is in it.
        self._owned: dict[Storage, tuple[torch.dtype, Any, Any, int]] = {}

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """A compiled kernel would otherwise run eagerly."""
        return True

    def copy(self, values: Tensor, placement: Placement) -> Tensor:
        """With a guard on either side, and poison in any gaps."""
        copy = self._poisoned(values, placement.strides, _GUARD + placement.offset)
        distinct = tuple(slice(None if stride else 1) for stride in placement.strides)
        copy[distinct] = values.detach()[distinct]
        return copy

    def stray_elements(self, tensor: Tensor) -> int:
        """How many elements of its storage were written outside the tensor that it was made for."""
        if not is_recordable(tensor) or storage_of(tensor) not in self._owned:
            return 0
        dtype, *geometry = self._owned.pop(storage_of(tensor))
        raw = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
        is_written = (raw.view(-1, dtype.itemsize) != _POISON).any(1)
        is_written.as_strided(*geometry).fill_(False)
        return int(is_written.sum())

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if isinstance(function, torch._ops.HigherOrderOperator):
            return function(*args, **kwargs)
        operator, tensors = operator_of(function), list(tensors_in((args, kwargs)))
        if (
            "::" in operator.name
            and not operator.is_view
            and tensors
            and all(map(is_recordable, tensors))
        ):
            # The mode must also see what a custom operator allocates.
            key = "CUDA" if any(each.is_cuda for each in tensors) else "CPU"
            keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
            with self:
                return function.redispatch(keys, *args, **kwargs)
        result = function(*args, **kwargs)
        if operator.name in ("resize", "resize_as"):
            self._owned.pop(storage_of(result), None)
        is_fresh = operator.allocates and not kwargs.get("pin_memory")
        if is_fresh and is_recordable(result) and result.numel():
            return self._poisoned(result, result.stride(), 0)
        return result

    def _poisoned(self, like: Tensor, strides: tuple[int, ...], offset: int) -> Tensor:
        span = 1 + sum(
            max(n - 1, 0) * stride for n, stride in zip(like.shape, strides, strict=True)
        )
        size = (offset + span + _GUARD) * like.dtype.itemsize
        raw = torch.full((size,), _POISON, dtype=torch.uint8, device=like.device)
        tensor = torch.empty(0, dtype=like.dtype, device=like.device)
        tensor.set_(raw.untyped_storage(), offset, like.shape, strides)
        self._owned[storage_of(tensor)] = like.dtype, like.shape, strides, offset
        return tensor
