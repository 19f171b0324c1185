"""Keeps a copy of each state of each storage, and sees any change that no operator made.

Everything here runs in stream order, and nothing waits for a device until the step has ended. No
tensor of the model is kept alive, so its memory is used again as it would be otherwise.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from zooparity.torch._case import tensors_in
from zooparity.torch._rules.base import Recorded
from zooparity.trace import Array

# What each type becomes in a trace.
_WIDENED = {
    **dict.fromkeys([torch.float16, torch.bfloat16, torch.float32], torch.float32),
    **dict.fromkeys([torch.float64, torch.int64], torch.float64),
    **dict.fromkeys([torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32], torch.int32),
}
# Bits are compared in the widest that fits.
_WORDS = (torch.int64, torch.int32, torch.uint8)


@dataclass(eq=False)
class Version:
    """A storage between two writes."""

    # None if nothing has been written to it.
    copy: torch.Tensor | None
    # The layer and the name of one that no operator made.
    given_as: tuple[str, str] | None = None
    # If it was copied in case foreign code had written to it: the one before, and whether it had.
    previous: Version | None = None
    differs: Any = True
    # It was filled with a constant and has not been read, so foreign code may mean to write to it.
    is_blank: bool = False
    _flat: dict[torch.dtype, Array] = field(default_factory=dict)

    def settled(self) -> Version:
        """After the step."""
        unchanged, version = [], self
        while version.previous is not None and not version.differs:
            unchanged.append(version)
            version = version.previous
        for each in unchanged:
            each.previous, each.differs = version, False
        return version

    def flat(self, dtype: torch.dtype) -> Array:
        """After the step."""
        if dtype not in self._flat:
            assert self.copy is not None
            whole = self.copy[: len(self.copy) // dtype.itemsize * dtype.itemsize]
            self._flat[dtype] = whole.cpu().view(dtype).to(_WIDENED[dtype]).numpy()
        return self._flat[dtype]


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

    def array(self) -> Array:
        """After the step."""
        version = self.version.settled()
        if 0 in self.shape or version.copy is None:
            return np.zeros(self.shape, np.float32)
        flat = version.flat(self.dtype)
        strides = [stride * flat.itemsize for stride in self.strides]
        array = Recorded(self.shape, flat.dtype, flat.data, self.offset * flat.itemsize, strides)
        array.source = self
        return array


def is_recordable(tensor: torch.Tensor) -> bool:
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.dtype in _WIDENED
        and tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor())
    )


def storage_of(tensor: torch.Tensor) -> StorageWeakRef:
    """While it is kept, no other storage can take this one's identity."""
    return StorageWeakRef(tensor.untyped_storage())


def overlaps(tensor: torch.Tensor, others: Any) -> bool:
    storages = {storage_of(each) for each in tensors_in(others) if is_recordable(each)}
    return bool(storages) and is_recordable(tensor) and storage_of(tensor) in storages


class Memory:
    def __init__(self) -> None:
        self._versions: dict[StorageWeakRef, Version] = {}

    def find(self, tensor: torch.Tensor) -> Version | None:
        version = self._versions.get(storage_of(tensor))
        if version and version.copy is not None:
            was_resized = len(version.copy) != tensor.untyped_storage().nbytes()
            return self.allocate(tensor) if was_resized else version
        return version

    def allocate(self, tensor: torch.Tensor) -> Version:
        return self._enter(tensor, Version(None))

    def copy(self, tensor: torch.Tensor, given_as: tuple[str, str] | None = None) -> Version:
        return self._enter(tensor, Version(_bytes_of(tensor).clone(), given_as))

    def copy_if_changed(self, tensor: torch.Tensor) -> Version | None:
        """On a GPU that is not known yet, so there is always a copy."""
        previous = self.find(tensor)
        if previous is None or previous.copy is None:
            return self.copy(tensor)
        previous.is_blank = False
        if (differs := self.differs(tensor, previous)) is False:
            return None
        version = self.copy(tensor)
        version.previous, version.differs = previous, differs
        return version

    def forget(self, tensor: torch.Tensor) -> None:
        self._versions.pop(storage_of(tensor), None)

    @staticmethod
    def differs(tensor: torch.Tensor, version: Version) -> Any:
        """A bool; or on a GPU a tensor that will hold one."""
        now, then = _bytes_of(tensor), version.copy
        assert then is not None
        word = next(each for each in _WORDS if len(now) % each.itemsize == 0)
        now, then = now.view(word), then.view(word)
        return not torch.equal(now, then) if now.is_cpu else now.ne(then).any()

    def _enter(self, tensor: torch.Tensor, version: Version) -> Version:
        self._versions[storage_of(tensor)] = version
        return version


def operand_of(tensor: torch.Tensor, version: Version) -> Operand:
    geometry = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    return Operand(version, tensor.dtype, *geometry)


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
