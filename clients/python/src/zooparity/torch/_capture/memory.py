"""Keeps a copy of each state of each storage, and sees any change that no operator made.

Everything here runs in stream order, and nothing waits for a device until the step has ended. No
tensor of the model is kept alive, so its memory is used again as it would be otherwise.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from zooparity.torch._capture.fetching import fetch_bytes, fetch_flags
from zooparity.torch._case import tensors_in
from zooparity.torch._rules.base import Recorded
from zooparity.trace import Array, Narrow

# As Writer.allot.
Allot = Callable[[list[int]], list[Array]]

# What each type becomes in a trace.
_WIDENED = {
    **dict.fromkeys([torch.float16, torch.bfloat16, torch.float32], torch.float32),
    **dict.fromkeys([torch.float8_e4m3fn, torch.float8_e4m3fnuz], torch.float32),
    **dict.fromkeys([torch.float8_e5m2, torch.float8_e5m2fnuz], torch.float32),
    **dict.fromkeys([torch.float64, torch.int64, torch.uint32, torch.uint64], torch.float64),
    **dict.fromkeys([torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32], torch.int32),
    torch.uint16: torch.int32,
    # Each number becomes its two parts.
    **dict.fromkeys([torch.complex32, torch.complex64], torch.float32),
    torch.complex128: torch.float64,
}
NARROW_NAMES: dict[torch.dtype, Narrow] = {torch.bfloat16: "bf16", torch.float16: "f16"}


@dataclass(eq=False)
class Version:
    """A storage between two writes."""

    # In words of any width. None if nothing has been written to it.
    copy: torch.Tensor | None
    # The layer and the name of one that no operator made.
    given_as: tuple[str, str] | None = None
    # If it was copied in case foreign code had written to it: the one before, and whether it had.
    previous: Version | None = None
    differs: Any = True
    # It was filled with a constant and has not been read, so foreign code may mean to write to it.
    is_blank: bool = False
    # The same for all versions of one storage.
    storage: StorageWeakRef | None = None
    _flat: dict[torch.dtype, Array] = field(default_factory=dict)
    _is_finite: dict[torch.dtype, bool] = field(default_factory=dict)

    def settled(self) -> Version:
        """The earliest version that has the same bits. Call it only after the step has ended."""
        unchanged, version = [], self
        while version.previous is not None and not version.differs:
            unchanged.append(version)
            version = version.previous
        for each in unchanged:
            each.previous, each.differs = version, False
        return version

    def flat(self, dtype: torch.dtype) -> Array:
        """Call it only after the step has ended."""
        if dtype not in self._flat:
            parts = self.elements(dtype).view(dtype.to_real())
            self._flat[dtype] = parts.to(_WIDENED[dtype]).numpy()
        return self._flat[dtype]

    def elements(self, dtype: torch.dtype) -> torch.Tensor:
        assert self.copy is not None
        size = self.copy.nbytes // dtype.itemsize * dtype.itemsize
        return self.copy.view(torch.uint8)[:size].view(dtype)

    def is_surely_finite(self, dtype: torch.dtype) -> bool:
        if dtype not in self._is_finite:
            self._is_finite[dtype] = bool(torch.from_numpy(self.flat(dtype)).sum().isfinite())
        return self._is_finite[dtype]


@dataclass(eq=False)
class Operand:
    """A tensor, as a view of a version."""

    version: Version
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    # Whether the storage was not as its version has it, when the operator read it.
    was_changed: Any = False
    # PyTorch has put off these two, and the storage has the values from before.
    is_conjugated: bool = False
    is_negated: bool = False

    def array(self) -> Array:
        """As stored. A complex number has a last axis for its parts. Call it after the step."""
        version = self.version.settled()
        if 0 in self.shape or version.copy is None:
            return np.zeros(self.shape, np.float32)
        flat = version.flat(self.dtype)
        shape, size = self.shape, flat.itemsize * (1 + self.dtype.is_complex)
        strides = [stride * size for stride in self.strides]
        if self.dtype.is_complex:
            shape, strides = (*shape, 2), [*strides, flat.itemsize]
        array = Recorded(shape, flat.dtype, flat.data, self.offset * size, strides)
        array.source = self
        return array

    def tensor(self) -> torch.Tensor:
        """On the CPU, and not to be written to. Call it only after the step has ended."""
        version = self.version.settled()
        if 0 in self.shape or version.copy is None:
            return torch.zeros(self.shape, dtype=self.dtype)
        tensor = version.elements(self.dtype).as_strided(self.shape, self.strides, self.offset)
        tensor = tensor.conj() if self.is_conjugated else tensor
        return tensor._neg_view() if self.is_negated else tensor

    def is_viewed_by(self, array: Array) -> bool:
        """False for an array that a rule has computed from this operand."""
        return np.may_share_memory(array, self.version.settled().flat(self.dtype))

    def has_finite_storage(self) -> bool:
        return self.version.settled().is_surely_finite(self.dtype)


@dataclass(frozen=True)
class Unrecorded:
    """In place of a tensor that a trace cannot hold, such as a sparse or a quantised one."""

    shape: tuple[int, ...]

    @staticmethod
    def of(tensor: torch.Tensor) -> Unrecorded:
        if tensor.is_meta or tensor._is_zerotensor():
            return Unrecorded((0,))
        if tensor.layout == torch.jagged:
            return Unrecorded(tuple(tensor._values.shape))
        if not tensor.is_nested:
            return Unrecorded(tuple(tensor.shape))
        # As if it were padded.
        shapes = [part.shape for part in tensor.unbind()]
        return Unrecorded((len(shapes), *map(max, zip(*shapes, strict=True))))


def is_recordable(tensor: torch.Tensor) -> bool:
    return (
        isinstance(tensor, torch.Tensor)
        # A subclass that only overrides functions has ordinary storage.
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.dtype in _WIDENED
        and tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor._is_zerotensor())
    )


def storage_of(tensor: torch.Tensor) -> StorageWeakRef:
    """While it is kept, no other storage can take this one's identity."""
    return StorageWeakRef(tensor.untyped_storage())


def overlaps(tensor: torch.Tensor, others: Any) -> bool:
    storages = {storage_of(each) for each in tensors_in(others) if is_recordable(each)}
    return bool(storages) and is_recordable(tensor) and storage_of(tensor) in storages


class _DeviceCopy(NamedTuple):
    version: Version
    words: torch.Tensor
    is_stored_as_it_is: bool


class Memory:
    def __init__(self) -> None:
        self._versions: dict[StorageWeakRef, Version] = {}
        # Those that still have a part on a GPU, for `copy_to_host`.
        self._device_copies: list[_DeviceCopy] = []
        self._device_operands: list[Operand] = []

    def find(self, tensor: torch.Tensor) -> Version | None:
        version = self._versions.get(storage_of(tensor))
        if version and version.copy is not None:
            was_resized = version.copy.nbytes != tensor.untyped_storage().nbytes()
            return self.allocate(tensor) if was_resized else version
        return version

    def allocate(self, tensor: torch.Tensor) -> Version:
        return self._enter(tensor, Version(None))

    def copy(self, tensor: torch.Tensor, given_as: tuple[str, str] | None = None) -> Version:
        version = Version(copy := _words_of(tensor).clone(), given_as)
        if not tensor.is_cpu:
            self._device_copies.append(
                _DeviceCopy(version, copy, _WIDENED[tensor.dtype] == tensor.dtype)
            )
        return self._enter(tensor, version)

    def read(self, tensor: torch.Tensor, version: Version) -> Operand:
        """The operand, with a note of whether its storage still has the bits of `version`."""
        operand = operand_of(tensor, version)
        operand.was_changed = _differs(tensor, version)
        if isinstance(operand.was_changed, torch.Tensor):
            self._device_operands.append(operand)
        return operand

    def copy_if_changed(self, tensor: torch.Tensor) -> Version | None:
        """None if it has not changed. A GPU cannot say so without a wait, and always copies."""
        previous = self.find(tensor)
        if previous is None or previous.copy is None:
            return self.copy(tensor)
        previous.is_blank = False
        if (differs := _differs(tensor, previous)) is False:
            return None
        version = self.copy(tensor)
        version.previous, version.differs = previous, differs
        return version

    def forget(self, tensor: torch.Tensor) -> None:
        self._versions.pop(storage_of(tensor), None)

    def storages(self) -> list[StorageWeakRef]:
        return list(self._versions)

    def copy_to_host(self, allot: Allot) -> None:
        """After the step: replaces whatever is on a GPU by its value on the host."""
        flags = fetch_flags([operand.was_changed for operand in self._device_operands])
        for operand, flag in zip(self._device_operands, flags, strict=True):
            operand.was_changed = flag
        needed = [each for each in self._device_copies if each.version.differs]
        rooms = iter(allot([each.words.nbytes for each in needed if each.is_stored_as_it_is]))
        copies = [
            next(rooms) if each.is_stored_as_it_is else np.empty(each.words.nbytes, np.uint8)
            for each in needed
        ]
        fetch_bytes([each.words for each in needed], copies)
        for each, copy in zip(needed, copies, strict=True):
            each.version.copy = torch.from_numpy(copy)
        self._device_copies.clear()

    def _enter(self, tensor: torch.Tensor, version: Version) -> Version:
        version.storage = storage_of(tensor)
        self._versions[version.storage] = version
        return version


def operand_of(tensor: torch.Tensor, version: Version) -> Operand:
    geometry = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    return Operand(version, tensor.dtype, *geometry, False, tensor.is_conj(), tensor.is_neg())


def _differs(tensor: torch.Tensor, version: Version) -> Any:
    """A bool; or on a GPU a tensor that will hold one."""
    now, then = _words_of(tensor), version.copy
    assert then is not None
    return not torch.equal(now, then) if now.is_cpu else now.ne(then).any()


def _words_of(tensor: torch.Tensor) -> torch.Tensor:
    """Its whole storage, in the widest words that fit."""
    storage = tensor.untyped_storage()
    size = storage.nbytes()
    word = torch.int64 if size % 8 == 0 else torch.int32 if size % 4 == 0 else torch.uint8
    return torch.empty(0, dtype=word, device=tensor.device).set_(storage)
