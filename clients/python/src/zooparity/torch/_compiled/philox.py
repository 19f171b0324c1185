"""The random numbers of generated kernels, which follow from a seed and an element's position.

Triton's kernels and the C++ ones both use Philox 4x32 with ten rounds, from Salmon and others,
"Parallel random numbers: as easy as 1, 2, 3". NumPy has only its 64-bit form.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from zooparity.trace import Array

_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
# Just under 2^-31, so that no number rounds to 1.
_SCALE = np.float32(4.6566127342e-10)


def words(seed: int, offsets: Tensor, is_on_gpu: bool) -> tuple[Array, Array]:
    """The first two of each block, in 64-bit integers. A CPU's kernel has only 32 bits of seed."""
    key = [seed & 0xFFFFFFFF, (seed >> 32) & 0xFFFFFFFF if is_on_gpu else 0]
    a = np.atleast_1d(offsets.numpy()).astype(np.uint64) & _LOW
    b = c = d = np.zeros_like(a)
    for _ in range(10):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, c = (second >> _HALF) ^ b ^ np.uint64(key[0]), (first >> _HALF) ^ d ^ np.uint64(key[1])
        b, d = second & _LOW, first & _LOW
        key = [(part + step) & 0xFFFFFFFF for part, step in zip(key, _KEY_STEPS, strict=True)]
    return a.reshape(offsets.shape), b.reshape(offsets.shape)


def uniform(word: Array, is_on_gpu: bool) -> Tensor:
    """From 0 to 1, as the kernel has it in fp32."""
    signed = word.astype(np.uint32).view(np.int32)
    bits = np.where(signed < 0, ~signed, signed) if is_on_gpu else signed & 0x7FFFFFFF
    return torch.as_tensor(bits.astype(np.float32) * _SCALE).double()
