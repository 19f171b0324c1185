"""Brings what a GPU has recorded to the host, once the step has ended."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from zooparity.trace import Array, map_by_size

# Each thread has this much pinned memory at a time, and PyTorch keeps it for the next.
_PIECE_BYTES = 1 << 22


def fetch_flags(flags: Sequence[torch.Tensor]) -> list[bool]:
    """With one wait for the GPU, and not one each."""
    if len({flag.get_device() for flag in flags}) > 1:
        flags = [flag.to(flags[0].device) for flag in flags]
    return torch.stack(list(flags)).tolist() if flags else []


def fetch_bytes(tensors: Sequence[torch.Tensor], copies: Sequence[Array]) -> None:
    """Of flat tensors. The driver would fill fresh memory on one core, and a page at a time."""
    sources = [tensor.view(torch.uint8) for tensor in tensors]
    pieces = [
        (source[start : start + _PIECE_BYTES], copy[start : start + _PIECE_BYTES])
        for source, copy in zip(sources, copies, strict=True)
        for start in range(0, len(copy), _PIECE_BYTES)
    ]

    def fetch(index: int) -> None:
        source, copy = pieces[index]
        pinned = torch.empty(len(copy), dtype=torch.uint8, pin_memory=True)
        copy[:] = pinned.copy_(source).numpy()

    map_by_size(fetch, [len(copy) for _, copy in pieces])
