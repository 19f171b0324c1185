"""Keeps a copy of each state of each storage, and sees any change that no operator made.

Everything here runs in stream order, and only `settle` and `copy_to_host` wait for a device. No
tensor of the model is kept alive, so its memory is used again as it would be otherwise.
"""

from __future__ import annotations

import ctypes
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from zooparity.torch._capture import origins
from zooparity.torch._capture.fetching import fetch_bytes, fetch_flags
from zooparity.torch._capture.storages import Storage, storage_of
from zooparity.torch._capture.versions import WIDENED, WORDS, Operand, Slice, Version, operand_of
from zooparity.trace import Array

# As Writer.allot.
Allot = Callable[[list[int]], list[Array]]

# A tensor is a slice if its storage is so many times as large, and has at least so many bytes.
_SLICES_IN_STORAGE = 4
_FEWEST_BYTES_TO_SLICE = 1 << 14
_FEWEST_BYTES_TO_TRIM = 1 << 25
_LIBC = ctypes.CDLL(None)


def is_recordable(tensor: torch.Tensor) -> bool:
    return (
        isinstance(tensor, torch.Tensor)
        # A subclass that only overrides functions has ordinary storage.
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.dtype in WIDENED
        and tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor._is_zerotensor())
    )


class Memory:
    def __init__(self) -> None:
        self.bytes_copied = Counter[torch.device]()
        # Of the copies that have not been freed, on all devices.
        self.bytes_held = 0
        self._versions: dict[Storage, Version] = {}
        # For each storage whose version has no whole copy: one that every write brings up to date.
        self._mirrors: dict[Storage, torch.Tensor] = {}
        # Those that have a copy, and whether a trace stores its bytes as they are.
        self._with_copies: dict[Version, bool] = {}
        # Those that `release_except` must leave.
        self._kept: set[Version] = set()
        # Those whose comparison with earlier bits is still on a GPU.
        self._unsettled_operands: list[Operand] = []
        self._unsettled_versions: list[Version] = []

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
        elif version.previous is not None and (where := _slice_of(tensor)):
            # It may turn out to be the same as a version that has no whole copy.
            self._keep_slice(version, where, tensor.dtype)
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
            self._unsettled_operands.append(operand)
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
        if differs is not True:
            self._unsettled_versions.append(version)
        return version

    def forget(self, tensor: torch.Tensor) -> None:
        self._versions.pop(storage_of(tensor), None)
        self._mirrors.pop(storage_of(tensor), None)

    def storages(self) -> list[Storage]:
        return list(self._versions)

    def adopt(self, values: torch.Tensor, given_as: tuple[str, str]) -> Operand:
        """For a new, contiguous tensor that the recorder has made itself."""
        origins.note([values])
        return operand_of(
            values, self._keep(values.view(-1), values.dtype, Version(None, given_as))
        )

    def settle(self) -> None:
        """Waits for the GPUs, and learns what each comparison on them has found."""
        operands, self._unsettled_operands = self._unsettled_operands, []
        # The replay of a compiled graph has asked some of them already.
        versions = [x for x in self._unsettled_versions if isinstance(x.differs, torch.Tensor)]
        self._unsettled_versions = []
        for device in self.bytes_copied:
            if device.type == "cuda":
                torch.cuda.synchronize(device)
        flags = fetch_flags([x.was_changed for x in operands] + [x.differs for x in versions])
        for operand, flag in zip(operands, flags, strict=False):
            operand.was_changed = flag
        for version, flag in zip(versions, flags[len(operands) :], strict=True):
            version.differs = flag

    def copy_to_host(self, allot: Allot) -> None:
        """After the step: replaces whatever is on a GPU by its value on the host."""
        self.settle()
        on_gpus = [
            (version, version.copy, is_plain)
            for version, is_plain in self._with_copies.items()
            if version.differs and version.copy is not None and not version.copy.is_cpu
        ]
        rooms = iter(allot([words.nbytes for _, words, is_plain in on_gpus if is_plain]))
        copies = [
            next(rooms) if is_plain else np.empty(words.nbytes, np.uint8)
            for _, words, is_plain in on_gpus
        ]
        fetch_bytes([words for _, words, _ in on_gpus], copies)
        for (version, _, _), copy in zip(on_gpus, copies, strict=True):
            version.copy = torch.from_numpy(copy)
        self._mirrors.clear()

    def keep(self, versions: Iterable[Version]) -> None:
        self._kept.update(versions)

    def live_versions(self) -> list[Version]:
        """The latest of each storage that still exists, which a later operator may read."""
        for storage in [each for each in self._versions if each.expired()]:
            del self._versions[storage]
            self._mirrors.pop(storage, None)
        return list(self._versions.values())

    def release_except(self, versions: Iterable[Version]) -> None:
        """Frees each copy that neither these nor the kept versions need. Call `settle` first."""
        needed: set[Version] = set()
        waiting = [*versions, *self._kept]
        while waiting:
            if (version := waiting.pop()) not in needed:
                needed.add(version)
                waiting += version.parts()
        self._free(self._with_copies.keys() - needed)

    def release(self) -> None:
        """Frees the copies. They lie in reference cycles, and Python's collector ignores sizes."""
        for each in (self._mirrors, self._versions, self._kept):
            each.clear()
        self._free(list(self._with_copies))

    def _free(self, versions: Iterable[Version]) -> None:
        on_host = 0
        for version in versions:
            on_host += version.nbytes if version.copy is not None and version.copy.is_cpu else 0
            self.bytes_held -= version.nbytes
            version.release()
            del self._with_copies[version]
        # glibc does not use a freed tensor's room for another aligned one of its size, so the heap
        # would grow by all that the step writes.
        if on_host >= _FEWEST_BYTES_TO_TRIM and (trim := getattr(_LIBC, "malloc_trim", None)):
            trim(0)

    def _enter(self, tensor: torch.Tensor, version: Version) -> Version:
        version.storage = storage_of(tensor)
        self._versions[version.storage] = version
        self._mirrors.pop(version.storage, None)
        return version

    def _bits_of(self, latest: Version) -> torch.Tensor:
        assert latest.storage is not None
        return self._mirrors[latest.storage] if latest.copy is None else latest.copy

    def _keep(self, words: torch.Tensor, dtype: torch.dtype, version: Version) -> Version:
        version.copy, version.nbytes = words, words.nbytes
        self._with_copies[version] = WIDENED[dtype] == dtype
        self.bytes_copied[words.device] += version.nbytes
        self.bytes_held += version.nbytes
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
