"""Where a worker is in its step, in memory that outlives it. That places a crash or a hang."""

from __future__ import annotations

import json
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch

from zooparity.trace import Array


class Place(NamedTuple):
    layer: str = ""
    phase: str = ""
    op: str = ""


# In place of an operator.
COMPILING = "torch.compile"

_SLOT_BYTES = 8192
_LONGEST_NAME = 300


class ProgressFile:
    """It has one slot for the host and one for its GPU, which runs behind the host."""

    def __init__(self, path: Path) -> None:
        with path.open("a+b") as file:
            # On a full disk this raises an error, where touching the mapping would be a signal.
            os.posix_fallocate(file.fileno(), 0, 2 * _SLOT_BYTES)
            self._memory = mmap.mmap(file.fileno(), 2 * _SLOT_BYTES)
        self._marks = 0

    def mark(self, place: Place | None, of_device: bool = False) -> None:
        """`place` is None outside the step. Marks are numbered, so each one shows progress."""
        self._marks += 1
        text = json.dumps([self._marks, place and [name[:_LONGEST_NAME] for name in place]])
        start = of_device * _SLOT_BYTES
        self._memory[start : start + len(text) + 1] = text.encode() + b"\n"

    @contextmanager
    def compiling(self) -> Iterator[None]:
        before = self.place()
        self.mark((before or Place())._replace(op=COMPILING))
        try:
            yield
        finally:
            self.mark(before)

    def place(self, of_device: bool = False) -> Place | None:
        try:
            place = json.loads(self._line(of_device))[1]
        except ValueError:
            return None
        return Place(*place) if place else None

    def marks(self) -> bytes:
        return self._line(False) + self._line(True)

    def _line(self, of_device: bool) -> bytes:
        start = of_device * _SLOT_BYTES
        return self._memory[start : start + _SLOT_BYTES].partition(b"\n")[0]


class StreamProgress:
    """Follows a GPU without waiting for it: in stream order, it copies a counter to the host."""

    _MOST_MARKS = 1 << 20

    def __init__(self, progress: ProgressFile, device: str) -> None:
        self._progress = progress
        self._places: list[Place | None] = [None]
        self._ticks, self._reached = _counters(device, self._MOST_MARKS)
        self._reached.zero_()
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, args=[self._reached.numpy()])
        self._watcher.start()

    def mark(self, place: Place) -> None:
        if len(self._places) < self._MOST_MARKS:
            self._places.append(place)
            self._reached.copy_(self._ticks[len(self._places) - 1], non_blocking=True)

    def close(self) -> None:
        self._ended.set()
        self._watcher.join()

    def _watch(self, reached: Array) -> None:
        shown, ended = -1, False
        while not ended:
            ended = self._ended.wait(0.05)
            if (now := int(reached)) != shown:
                self._progress.mark(self._places[shown := now], of_device=True)


@cache
def _counters(device: str, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """They are never freed, which could abort the process after an error of the GPU."""
    ticks = torch.arange(count, dtype=torch.int32, device=device)
    return ticks, torch.zeros((), dtype=torch.int32).pin_memory()
