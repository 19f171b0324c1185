"""The states of a storage, and the operands that are views of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch

from zooparity.torch._capture.storages import Storage
from zooparity.torch._rules.base import Recorded
from zooparity.trace import Array, Narrow

# What each type becomes in a trace.
WIDENED = {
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
# By their size.
WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Slice(NamedTuple):
    """Some elements of a storage. An axis that is broadcast has the length 1."""

    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(dtype: torch.dtype, shape: Any, strides: tuple[int, ...], offset: int) -> Slice:
        lengths = (length if stride else 1 for length, stride in zip(shape, strides, strict=True))
        return Slice(dtype.itemsize, tuple(lengths), strides, offset)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.itemsize

    def bits_in(self, whole: torch.Tensor) -> torch.Tensor:
        """A view of the storage that `whole` is in, which may be a copy."""
        words = torch.empty(0, dtype=WORDS[self.itemsize], device=whole.device)
        return words.set_(whole.untyped_storage(), self.offset, self.shape, self.strides)

    def packed_strides(self) -> list[int]:
        """Those of its elements in a copy that has no others."""
        axes = enumerate(self.strides)
        return [prod(self.shape[axis + 1 :]) if stride else 0 for axis, stride in axes]


@dataclass(eq=False)
class Version:
    """A storage between two writes. If the last write was to a slice, only that is copied."""

    # All of it, in words of any width. None if nothing has been written, or it has a `base`.
    copy: torch.Tensor | None
    # The layer and the name of one that no operator made.
    given_as: tuple[str, str] | None = None
    # If it was copied in case foreign code had written to it: the one before, and whether it had.
    previous: Version | None = None
    differs: Any = True
    # It was filled with a constant and has not been read, so foreign code may mean to write to it.
    is_blank: bool = False
    # The same for all versions of one storage.
    storage: Storage | None = None
    # It is like `base`, but for the first of these slices. The others are those that were read.
    base: Version | None = None
    slices: dict[Slice, Version] = field(default_factory=dict)
    nbytes: int = 0
    # Its copy has been freed, and nothing may ask for its values.
    is_released: bool = False
    _flat: dict[torch.dtype, Array] = field(default_factory=dict)
    _is_finite: dict[torch.dtype, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.nbytes = self.nbytes if self.copy is None else self.copy.nbytes

    @property
    def is_written(self) -> bool:
        return self.copy is not None or self.base is not None or self.is_released

    def settled(self) -> Version:
        """The earliest version that has the same bits. Call it only after `Memory.settle`."""
        if self.previous is None:
            return self
        unchanged, version = [], self
        while version.previous is not None and not version.differs:
            unchanged.append(version)
            version = version.previous
        for each in unchanged:
            each.previous, each.differs = version, False
            for where, values in each.slices.items() if version.copy is None else ():
                version.slices.setdefault(where, values)
        return version

    def earliest(self) -> Version:
        """As `settled` would be if foreign code had written nothing. It waits for no GPU."""
        version = self
        while version.previous is not None and version.differs is not True:
            version = version.previous
        return version

    def parts(self) -> Iterator[Version]:
        """The other versions that its values may be taken from."""
        yield from self.slices.values()
        if self.base is not None:
            yield self.base
        if self.previous is not None and not self.differs:
            yield self.previous

    def whole(self) -> torch.Tensor:
        """As `copy`. Call it only after the step has ended, and only if it is written."""
        writes, version = [], self
        while version.copy is None:
            if version.base is None or version.is_released:
                raise RuntimeError("a tensor is needed again after its copy was freed")
            writes.append(next(iter(version.slices.items())))
            version = version.base.settled()
        if not writes:
            return version.copy
        whole = version.copy.clone()
        for where, values in reversed(writes):
            bits = where.bits_in(whole)
            bits.copy_(values.elements(bits.dtype).view(bits.shape))
        return whole

    def flat(self, dtype: torch.dtype) -> Array:
        """Call it only after the step has ended."""
        if dtype not in self._flat:
            parts = self.elements(dtype).view(dtype.to_real())
            self._flat[dtype] = parts.to(WIDENED[dtype]).numpy()
        return self._flat[dtype]

    def elements(self, dtype: torch.dtype) -> torch.Tensor:
        whole = self.whole()
        if excess := self.nbytes % dtype.itemsize:
            whole = whole.view(torch.uint8)[:-excess]
        return whole.view(dtype)

    def release(self) -> None:
        self.copy, self.is_released = None, True
        self._flat.clear()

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

    @property
    def nbytes(self) -> int:
        return int(prod(self.shape) * self.dtype.itemsize)

    def packed(self) -> torch.Tensor:
        """A view of the recorder's copy, wherever that is. Its strides may be other ones."""
        holder, strides, offset = self._place()
        return holder.elements(self.dtype).as_strided(self.shape, strides, offset)

    def array(self) -> Array:
        """As stored. A complex number has a last axis for its parts. Call it after the step."""
        if 0 in self.shape or not self.version.settled().is_written:
            return np.zeros(self.shape, np.float32)
        holder, steps, offset = self._place()
        flat = holder.flat(self.dtype)
        shape, size = self.shape, flat.itemsize * (1 + self.dtype.is_complex)
        strides = [stride * size for stride in steps]
        if self.dtype.is_complex:
            shape, strides = (*shape, 2), [*strides, flat.itemsize]
        array = Recorded(shape, flat.dtype, flat.data, offset * size, strides)
        array.source = self
        return array

    def tensor(self) -> torch.Tensor:
        """On the CPU, and not to be written to. Call it only after the step has ended."""
        if 0 in self.shape or not self.version.settled().is_written:
            return torch.zeros(self.shape, dtype=self.dtype)
        holder, strides, offset = self._place()
        if holder is not self.version.settled():
            holder, strides, offset = self._with_gaps(holder), self.strides, 0
        tensor = holder.elements(self.dtype).as_strided(self.shape, strides, offset)
        tensor = tensor.conj() if self.is_conjugated else tensor
        return tensor._neg_view() if self.is_negated else tensor

    def flat(self) -> Array:
        """The memory that `array` is a view of."""
        return self._place()[0].flat(self.dtype)

    def is_viewed_by(self, array: Array) -> bool:
        """False for an array that a rule has computed from this operand."""
        return np.may_share_memory(array, self.flat())

    def has_finite_storage(self) -> bool:
        return self._place()[0].is_surely_finite(self.dtype)

    def _place(self) -> tuple[Version, Any, int]:
        """The copy that holds its elements, with their strides and their offset there."""
        version = self.version.settled()
        if version.copy is None and (where := self._slice()) in version.slices:
            return version.slices[where], where.packed_strides(), 0
        return version, self.strides, self.offset

    def _slice(self) -> Slice:
        return Slice.of(self.dtype, self.shape, self.strides, self.offset)

    def _with_gaps(self, packed: Version) -> Version:
        """A reproducer needs the true strides. NumPy's zeros take no memory until they are used."""
        where = self._slice()._replace(offset=0)
        span = 1 + sum((n - 1) * step for n, step in zip(where.shape, where.strides, strict=True))
        room = torch.from_numpy(np.zeros(span * where.itemsize, np.uint8))
        bits = where.bits_in(room)
        bits.copy_(packed.elements(bits.dtype).view(bits.shape))
        return Version(room)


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


def operand_of(tensor: torch.Tensor, version: Version) -> Operand:
    geometry = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    return Operand(version, tensor.dtype, *geometry, False, tensor.is_conj(), tensor.is_neg())
