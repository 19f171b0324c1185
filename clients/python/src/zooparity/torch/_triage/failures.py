"""What a test saw when it failed, and whether two failures are the same one."""

from __future__ import annotations

import re
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, groupby, takewhile
from types import FrameType
from typing import Any

import numpy as np
import torch

from zooparity.torch._capture.memory import is_recordable

# Whole numbers are left out, since they are indices and counts.
_DECIMAL = re.compile(r"(?<![\w.])(?:\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+|nan|inf)(?!\w|\.\d)")
_MOST_ELEMENTS = 1 << 24
# Kernels that add in any order give other bits each time. Two failures may be this many times as
# far apart as the reruns are from each other, and differ in the last digits of fp32 besides.
_SPREAD = 10
_LAST_DIGITS = 2.0**-20
_SHRINKAGE = 1000
_SAME_FIGURE = 0.05
# What a long sum in fp32 may lose.
_FP32_ROUNDING = 2.0**-18
_MOST_LINES = 8


def first_line(error: BaseException) -> str:
    line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {line[:200]}".rstrip(": ")


@dataclass(frozen=True)
class Failure:
    # The exception's type, and the file and line of each frame.
    place: tuple[Any, ...]
    title: str
    lines: list[str]
    # Those in its message.
    numbers: list[float]
    # Copies of the tensors and arrays in its frames' variables, by the frame's depth and the name.
    values: dict[tuple[int, str], torch.Tensor]

    @staticmethod
    def of(error: BaseException) -> Failure:
        frames = list(traceback.walk_tb(error.__traceback__))
        # Above the test are pytest's hooks, and below a recorder is what it passed on to PyTorch.
        hooks = [index for index, each in enumerate(frames) if _package_of(each[0]) == "pluggy"]
        frames = frames[max(hooks, default=-1) + 1 :]
        frames = list(takewhile(lambda each: _package_of(each[0]) != "zooparity", frames))
        values, room = {}, _MOST_ELEMENTS
        # The innermost frames hold what was compared.
        for depth, (frame, _) in reversed(list(enumerate(frames))):
            for name, value in list(frame.f_locals.items()):
                if (copy := _copy_of(value, room)) is not None:
                    values[depth, name], room = copy, room - copy.numel()
        message = f"{type(error).__name__}: {str(error).strip()}".rstrip(": ")
        return Failure(
            (type(error), *((frame.f_code.co_filename, line) for frame, line in frames)),
            first_line(error),
            [line[:200] for line in message.splitlines() if line.strip()][:_MOST_LINES],
            [float(each) for each in _DECIMAL.findall(message)],
            values,
        )

    def deviation_from(self, reruns: Sequence[Failure]) -> str | None:
        """In words: what this one saw and the reruns, which failed at its place, did not."""
        for key, value in self.values.items():
            others = [each.values[key] for each in reruns if key in each.values]
            others = [each for each in others if each.shape == value.shape]
            if len(others) == len(reruns):
                spread = max(_distance(others[0], each) for each in others)
                last_digits = _LAST_DIGITS * float(value.nan_to_num(0, 0, 0).abs().max())
                if (distance := _distance(others[0], value)) > _SPREAD * spread + last_digits:
                    # pytest's rewritten assertions keep their operands under names of its own.
                    name = f"`{key[1]}`" if key[1].isidentifier() else "an operand of the assertion"
                    return f"{name} differed from theirs by up to {distance:.3g}"
        comparable = [each.numbers for each in reruns if len(each.numbers) == len(self.numbers)]
        for number, *others in zip(self.numbers, *comparable, strict=True) if comparable else ():
            if repr(number) not in map(repr, others) and not number <= _SPREAD * max(others):
                return f"its message had {number:.3g} where theirs have {max(others):.3g}"
        return None if comparable or not self.numbers else "its message was of another form"

    def compares_within_rounding(self) -> bool:
        return any((a - b).norm() < _FP32_ROUNDING * a.norm() for a, b in self._compared())

    def shows_its_difference(self) -> bool:
        return bool(self.numbers or self._compared())

    def _compared(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The unequal tensors of one shape, in the innermost frame that has any."""
        for _, keys in groupby(self.values, lambda key: key[0]):
            pairs = combinations([self.values[key] for key in keys], 2)
            unequal = [(a, b) for a, b in pairs if a.shape == b.shape and _distance(a, b)]
            if unequal:
                return unequal
        return []

    def has_other_figures_than(self, other: Failure) -> bool:
        """One alone may be a relative difference, which rounding moves at an element near zero."""
        pairs = list(zip(self.numbers, other.numbers, strict=False))
        changed = sum(abs(own - others) > _SAME_FIGURE * others for own, others in pairs)
        has_vanished = any(own * _SHRINKAGE < others for own, others in pairs)
        return has_vanished or changed >= (1 if len(pairs) <= 2 else 2)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _copy_of(value: Any, room: int) -> torch.Tensor | None:
    # `isinstance` would ask each object for its class, and some act on that.
    if issubclass(type(value), np.ndarray) and value.dtype.kind == "f" and 0 < value.size <= room:
        return torch.from_numpy(np.array(value, np.float64, order="C"))
    if issubclass(type(value), torch.Tensor):
        # After a sticky error a GPU gives nothing back.
        with suppress(RuntimeError, ValueError), torch._C.DisableTorchFunction():
            if is_recordable(value) and value.is_floating_point() and 0 < value.numel() <= room:
                return value.detach().to("cpu", torch.float64, copy=True)
    return None


def _distance(a: torch.Tensor, b: torch.Tensor) -> float:
    is_same = (a == b) | (a.isnan() & b.isnan())
    return float((a - b).abs().nan_to_num(torch.inf, torch.inf).masked_fill(is_same, 0).max())
