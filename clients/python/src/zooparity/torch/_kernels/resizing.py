"""Makes inputs of other lengths: from the user's own tensors, or by the user's function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, Protocol

import torch
from torch import Tensor

from zooparity.torch._generators import seeded
from zooparity.torch._kernels.subject import Arguments

Lengths = Mapping[Hashable, int]

# A whole number up to this may be an axis as well as a length.
_LARGEST_AXIS = 4
_INDICES = torch.int32, torch.int64
# Enough to tell what kind of values a tensor holds.
_SAMPLED_ROWS = 64


class Source(Protocol):
    given: Arguments
    # Those that may change, each under some key.
    lengths: Lengths

    def resized(self, lengths: Lengths, writes_by_index: bool) -> Arguments:
        """May raise anything, if there are no such inputs."""


class Maker:
    """The lengths are the function's parameters whose defaults are whole numbers."""

    def __init__(self, make: Callable[..., Any], seed: int) -> None:
        self._make, self._seed = make, seed
        self.lengths: Lengths = {}
        with suppress(ValueError):
            parameters = inspect.signature(make).parameters.values()
            self.lengths = {x.name: x.default for x in parameters if type(x.default) is int}
        self.given = self.resized({}, False)

    def resized(self, lengths: Lengths, writes_by_index: bool) -> Arguments:
        named = {str(name): length for name, length in lengths.items()}
        return Arguments.of(seeded(lambda: self._make(**named), self._seed))


class Resampler:
    """All axes of one length change together. Those of the lengths in `fixed` do not."""

    def __init__(self, given: Arguments, fixed: set[int], seed: int) -> None:
        self.given, self._seed = given, seed
        tensors = given.tensors()
        fixed = fixed | {x for x in given.leaves() if type(x) is int and x <= _LARGEST_AXIS}
        every = dict.fromkeys(length for each in tensors for length in each.shape)
        for each in tensors:
            fixed |= _structured_lengths(each, set(every))
        self.lengths: Lengths = {n: n for n in every if n > 1 and n not in fixed}

    def resized(self, lengths: Lengths, writes_by_index: bool) -> Arguments:
        # The user may have made a GPU the default.
        with torch.device("cpu"):
            return self._resized(lengths, writes_by_index)

    def _resized(self, lengths: Lengths, writes_by_index: bool) -> Arguments:
        generator = torch.Generator().manual_seed(self._seed)
        changed = {old: lengths[old] for old in self.lengths.values() if old in lengths}
        picks = {
            old: torch.cat([torch.arange(old), torch.randint(old, [new], generator=generator)])[
                :new
            ]
            for old, new in changed.items()
        }
        sizes = {
            x.numel(): torch.Size(changed.get(n, n) for n in x.shape).numel()
            for x in self.given.tensors()
        }

        def resize(value: Any) -> Any:
            if type(value) is int and value > _LARGEST_AXIS:
                return (sizes | changed).get(value, value)
            if not isinstance(value, Tensor) or (
                changed.keys().isdisjoint(value.shape) and value.dtype not in _INDICES
            ):
                return value
            old = new = value.detach().cpu()
            for axis, length in enumerate(old.shape):
                new = new.index_select(axis, picks[length]) if length in picks else new
            if old.dtype in _INDICES and old.numel():
                new = _as_indices(old, new, changed, generator, writes_by_index)
            elif old.dtype == torch.bool:
                new = _as_mask(old, new)
            elif old.is_floating_point() and old.numel():
                new = _as_reals(old, new, generator)
            return new.to(value.device, copy=True).requires_grad_(value.requires_grad)

        return self.given.mapped(resize)


def _structured_lengths(tensor: Tensor, lengths: set[int]) -> set[int]:
    """Those that its values depend on in a way that a kernel may assume, and no reference tests."""
    if not tensor.ndim or tensor.shape[-1] < 2 or not tensor.numel():
        return set()
    length = tensor.shape[-1]
    # The offsets of packed sequences.
    begins_at_zero = tensor.dtype in _INDICES and tensor.ndim == 1 and tensor[0] == 0
    if begins_at_zero and int(tensor[-1]) in lengths and (tensor.diff() >= 0).all():
        return {length - 1, length, int(tensor[-1])}
    # A table of rotary embeddings has each angle twice.
    if tensor.is_floating_point() and tensor.dtype.itemsize > 1 and length % 2 == 0:
        pairs = tensor.chunk(2, -1), (tensor[..., ::2], tensor[..., 1::2])
        if any(torch.equal(*each) for each in pairs) and (tensor != tensor[..., :1]).any():
            return {length}
    return set()


def _as_indices(
    old: Tensor, new: Tensor, changed: dict[int, int], generator: torch.Generator, is_written: bool
) -> Tensor:
    """They stay within each axis that they may index. A negative one may be a marker, and stays."""
    largest = int(old.max())
    if largest in changed:
        # They may be lengths.
        new = new.clamp(max=changed[largest])
    end = min([largest + 1, *(after for before, after in changed.items() if before > largest)])
    if largest >= 0:
        new = new.where(new < 0, new % end)
    if is_written and len(old.unique()) == old.numel() and len(new.unique()) < new.numel():
        # A position that is written twice could end with either value. With too few, this raises.
        return torch.randperm(end, generator=generator)[: new.numel()].view(new.shape).to(new.dtype)
    return new


def _as_mask(old: Tensor, new: Tensor) -> Tensor:
    """No row becomes all true or all false, unless one was so before."""
    new = new.clone()
    kept = [value for value in (True, False) if old.ndim and (old == value).any(-1).all()]
    if len(kept) > new.shape[-1]:
        raise ValueError("a mask is too short")
    for value in kept:
        new[..., 0 if value else -1][~(new == value).any(-1)] = value
    return new


def _as_reals(old: Tensor, new: Tensor, generator: torch.Generator) -> Tensor:
    before, after = old.reshape(-1, *old.shape[-1:])[:_SAMPLED_ROWS].double(), new.double()
    if not torch.equal(before, before.round()):
        # Repeated slices would tie, and would hide a read from the wrong place.
        moved = after.clone()
        for axis, length in enumerate(old.shape):
            added = moved.movedim(axis, -1)[..., length:]
            added *= 1 - torch.rand(added.shape[-1], generator=generator) / 4
        after = moved.where((moved >= after.min()) & (moved <= after.max()), after)
    if old.ndim and old.shape[-1] > 1:
        if (before >= 0).all() and ((before.sum(-1) - 1).abs() < 2.0**-6).all():
            after = after / after.sum(-1, keepdim=True)
        elif (before.logsumexp(-1).abs() < 2.0**-5).all():
            after = after.log_softmax(-1)
    return after.to(old.dtype)
