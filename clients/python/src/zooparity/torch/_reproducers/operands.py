"""The arguments of a call as source code, and smaller or seeded forms of them."""

from __future__ import annotations

import base64
import textwrap
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

# More values than this are written as compressed bytes.
_MOST_LITERALS = 256


@dataclass(frozen=True)
class Stated:
    """A tensor as a script makes it: a flat storage, and a view of that."""

    flat: torch.Tensor
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    # The seed, the mean and the deviation that `flat` was drawn with, if it was.
    drawn: tuple[int, float, float] | None = None

    @staticmethod
    def of(tensor: torch.Tensor) -> Stated:
        tensor = tensor.resolve_conj().resolve_neg()
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        span = 1 + sum((length - 1) * stride for length, stride in steps) if tensor.numel() else 0
        return Stated(tensor.as_strided([span], [1]).clone(), tuple(tensor.shape), tensor.stride())

    def tensor(self) -> torch.Tensor:
        return self.flat.as_strided(self.shape, self.strides)

    def seeded(self, seed: int) -> Stated:
        if not self.flat.is_floating_point() or len(self.flat) < 2:
            return self
        deviation, mean = (float(f"{x:.2g}") for x in torch.std_mean(self.flat.double()))
        if not abs(mean) + deviation < torch.inf:
            return self
        flat = torch.randn(
            len(self.flat), generator=torch.Generator().manual_seed(seed), dtype=torch.float32
        )
        flat = (flat * deviation + mean).to(self.flat.dtype)
        return replace(self, flat=flat, drawn=(seed, mean, deviation))

    def cut(self, length: int, shorter: int) -> Stated:
        """With each axis of that length cut short. Gaps and overlaps between elements stay."""
        whole = self.tensor()
        part = whole[tuple(slice(shorter if each == length else None) for each in self.shape)]
        return Stated.of(part.clone() if len(self.flat) == whole.numel() else part)

    def source(self) -> str:
        if self.drawn:
            seed, mean, deviation = self.drawn
            values = f"seeded({len(self.flat)}, seed={seed}, mean={mean}, std={deviation})"
        elif len(self.flat) <= _MOST_LITERALS:
            values = _wrapped("[", literal(self.flat.tolist())[1:-1], "]")
            values = f"torch.tensor({values}, dtype={self.flat.dtype})"
        else:
            packed = base64.b64encode(zlib.compress(self.flat.view(torch.uint8).numpy().tobytes()))
            lines = "\n".join(packed[at : at + 96].decode() for at in range(0, len(packed), 96))
            values = f'unpacked({self.flat.dtype}, """\n{lines}""")'
        return f"view({values}, {self.flat.dtype}, shape={self.shape}, strides={self.strides})"


def _wrapped(opening: str, text: str, closing: str) -> str:
    if len(text) < 40:
        return opening + text + closing
    indent = " " * 12
    lines = textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent)
    return f"{opening}\n{lines}{closing}"


def literal(value: Any) -> str:
    if isinstance(value, Stated):
        return value.source()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, complex):
        return f"complex({literal(value.real)},{literal(value.imag)})"
    if isinstance(value, float) and not abs(value) < torch.inf:
        return f'float("{value}")'
    if isinstance(value, torch.Generator):
        return "None"
    return "DEVICE" if isinstance(value, torch.device) else repr(value)


def stated(arguments: dict[str, Any]) -> dict[str, Any]:
    return dict(tree_map(lambda x: Stated.of(x) if isinstance(x, torch.Tensor) else x, arguments))


def tensors(arguments: dict[str, Any], device: str) -> dict[str, Any]:
    def make(value: Any) -> Any:
        if not isinstance(value, Stated):
            return value
        return replace(value, flat=value.flat.to(device, copy=True)).tensor()

    return dict(tree_map(make, arguments))


def seeded(arguments: dict[str, Any]) -> dict[str, Any]:
    seeds = iter(range(len(tree_leaves(arguments))))
    return dict(
        tree_map(lambda x: x.seeded(next(seeds)) if isinstance(x, Stated) else x, arguments)
    )


def smaller(arguments: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each has one length halved wherever it occurs, the longest first."""
    operands = [each for each in tree_leaves(arguments) if isinstance(each, Stated)]
    indices = [each.flat for each in operands if each.flat.dtype in (torch.int32, torch.int64)]
    # An index beyond its axis may crash a kernel.
    least = max((int(each.abs().max()) + 1 for each in indices if len(each)), default=1)
    for length in sorted({length for each in operands for length in each.shape}, reverse=True):
        if (shorter := max(length // 2, least)) < length:
            yield {name: _cut(name, each, length, shorter) for name, each in arguments.items()}


def _cut(name: str, value: Any, length: int, shorter: int) -> Any:
    def cut(leaf: Any) -> Any:
        if isinstance(leaf, Stated):
            return leaf.cut(length, shorter)
        is_a_length = name.endswith(("shape", "sizes", "input_size")) and leaf == length
        return shorter if is_a_length else leaf

    return tree_map(cut, value)
