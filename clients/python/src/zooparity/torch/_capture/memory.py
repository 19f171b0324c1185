"""Keeps a copy of each state of each storage, and sees any change that no operator made.

Everything here runs in stream order, and nothing waits for a device until the step has ended. No
tensor of the model is kept alive, so its memory is used again as it would be otherwise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from zooparity.torch._capture.fetching import fetch_bytes, fetch_flags
from zooparity.torch._capture.versions import WIDENED, WORDS, Operand, Slice, Version, operand_of
from zooparity.torch._case import tensors_in
from zooparity.trace import Array

# As Writer.allot.
Allot = Callable[[list[int]], list[Array]]

# A tensor is a slice if its storage is so many times as large, and has at least so many bytes.
_SLICES_IN_STORAGE = 4
_FEWEST_BYTES_TO_SLICE = 1 << 14


def is_recordable(tensor: torch.Tensor) -> bool:
    return (
        isinstance(tensor, torch.Tensor)
        # A subclass that only overrides functions has ordinary storage.
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.dtype in WIDENED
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
        # For each storage whose version has no whole copy: one that every write brings up to date.
        self._mirrors: dict[StorageWeakRef, torch.Tensor] = {}
        self._with_copies: list[Version] = []
        # Those that still have a part on a GPU, for `copy_to_host`.
        self._device_copies: list[_DeviceCopy] = []
        self._device_operands: list[Operand] = []

    def find(self, tensor: torch.Tensor) -> Version | None:
        version = self._versions.get(storage_of(tensor))
        if version and version.is_written and version.nbytes != tensor.untyped_storage().nbytes():
            return self.allocate(tensor)
        return version

    def allocate(self, tensor: torch.Tensor) -> Version:
        return self._enter(tensor, Version(None))

    def copy(self, tensor: torch.Tensor, given_as: tuple[str, str] | None = None) -> Version:
        """Of its whole storage."""
        version = Version(None, given_as)
        return self._enter(tensor, self._keep(_words_of(tensor).clone(), tensor.dtype, version))

    def write(self, tensor: torch.Tensor) -> Version:
        """For an operator that has written the tensor, and must have left the rest alone."""
        where = _slice_of(tensor)
        before = where and self.find(tensor)
        if where is None or not before:
            return self.copy(tensor)
        if not before.is_written:
            version = self.copy(tensor)
            version.is_blank = True
            return version
        mirror = self._bits_of(before) if before.copy is None else before.copy.clone()
        where.bits_in(mirror).copy_(where.bits_in(tensor))
        version = Version(None, base=before, is_blank=before.is_blank, nbytes=before.nbytes)
        self._enter(tensor, version)
        self._mirrors[storage_of(tensor)] = mirror
        self._keep_slice(version, where, tensor.dtype)
        return version

    def operand(self, tensor: torch.Tensor, version: Version) -> Operand:
        """`version` is the storage's latest."""
        if version.copy is None and version.base is not None:
            if where := _slice_of(tensor):
                self._keep_slice(version, where, tensor.dtype)
            else:
                self.keep_whole(tensor)
        return operand_of(tensor, version)

    def keep_whole(self, tensor: torch.Tensor) -> None:
        """For an operator that may read other elements of the storage than the tensor's."""
        if (mirror := self._mirrors.pop(storage := storage_of(tensor), None)) is not None:
            self._keep(mirror, tensor.dtype, self._versions[storage])

    def read(self, tensor: torch.Tensor, version: Version) -> Operand:
        """The operand, with a note of whether its elements still have the bits of `version`."""
        operand = self.operand(tensor, version)
        then, where = self._bits_of(version), _slice_of(tensor)
        if where:
            operand.was_changed = _differs(where.bits_in(tensor), where.bits_in(then))
        else:
            operand.was_changed = _differs(_words_of(tensor), then)
        if isinstance(operand.was_changed, torch.Tensor):
            self._device_operands.append(operand)
        return operand

    def copy_if_changed(self, tensor: torch.Tensor) -> Version | None:
        """None if it has not changed. A GPU cannot say so without a wait, and always copies."""
        previous = self.find(tensor)
        if previous is None or not previous.is_written:
            return self.copy(tensor)
        previous.is_blank = False
        if (differs := _differs(_words_of(tensor), self._bits_of(previous))) is False:
            return None
        version = self.copy(tensor)
        version.previous, version.differs = previous, differs
        return version

    def forget(self, tensor: torch.Tensor) -> None:
        self._versions.pop(storage_of(tensor), None)
        self._mirrors.pop(storage_of(tensor), None)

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
        self._mirrors.clear()

    def release(self) -> None:
        """Frees the copies. They lie in reference cycles, and Python's collector ignores sizes."""
        for version in self._with_copies:
            version.release()
        self._mirrors, self._device_copies, self._with_copies = {}, [], []

    def _enter(self, tensor: torch.Tensor, version: Version) -> Version:
        version.storage = storage_of(tensor)
        self._versions[version.storage] = version
        self._mirrors.pop(version.storage, None)
        return version

    def _bits_of(self, latest: Version) -> torch.Tensor:
        return self._mirrors[latest.storage] if latest.copy is None else latest.copy

    def _keep(self, words: torch.Tensor, dtype: torch.dtype, version: Version) -> Version:
        version.copy, version.nbytes = words, words.nbytes
        self._with_copies.append(version)
        if not words.is_cpu:
            self._device_copies.append(_DeviceCopy(version, words, WIDENED[dtype] == dtype))
        return version

    def _keep_slice(self, latest: Version, where: Slice, dtype: torch.dtype) -> None:
        if where not in latest.slices:
            bits = where.bits_in(self._bits_of(latest))
            packed = bits.clone(memory_format=torch.contiguous_format).view(-1)
            latest.slices[where] = self._keep(packed, dtype, Version(None))


def _slice_of(tensor: torch.Tensor) -> Slice | None:
    """None if it is no waste to take the whole storage."""
    size = tensor.untyped_storage().nbytes()
    if size < _FEWEST_BYTES_TO_SLICE or size == tensor.nbytes or tensor.itemsize not in WORDS:
        return None
    where = Slice.of(tensor.dtype, tensor.shape, tensor.stride(), int(tensor.storage_offset()))
    return where if 0 < where.nbytes * _SLICES_IN_STORAGE <= size else None


def _differs(now: torch.Tensor, then: torch.Tensor) -> Any:
    """A bool; or on a GPU a tensor that will hold one."""
    return not torch.equal(now, then) if now.is_cpu else now.ne(then).any()


def _words_of(tensor: torch.Tensor) -> torch.Tensor:
    """Its whole storage, in the widest words that fit."""
    storage = tensor.untyped_storage()
    size = storage.nbytes()
    word = torch.int64 if size % 8 == 0 else torch.int32 if size % 4 == 0 else torch.uint8
    return torch.empty(0, dtype=word, device=tensor.device).set_(storage)
