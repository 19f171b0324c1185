"""The windows of one device, on their way from the recorder to the judge."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import torch

from zooparity.torch._capture.events import Event
from zooparity.torch._capture.memory import Memory
from zooparity.torch._streaming.judge import LiveJudge
from zooparity.torch._streaming.retention import Retention
from zooparity.torch._streaming.window import Entry, Window

# Some operators take long to record and others long to judge. So a GPU's step runs on while its
# windows queue up, until the recorder's copies reach this size or this share of the free memory.
MOST_BYTES_AHEAD, _SHARE_OF_FREE = 8 << 30, 0.25


class Lane:
    """One window is being filled, one is being judged, and those in between wait their turn."""

    def __init__(
        self, device: torch.device, window_bytes: int, memory: Memory, retention: Retention
    ) -> None:
        self.filling = Window()
        # A window also holds what its operators read.
        self.room = 2 * window_bytes
        self._queued = deque[Window]()
        self._judging: list[Entry] = []
        self._memory, self._retention = memory, retention
        self._most_bytes = _bytes_ahead_on(device)
        self.judge = LiveJudge.take(device)

    def close_window(self) -> None:
        if self.filling.entries:
            self._queued.append(self.filling)
            self.filling = Window()
        while self.can_advance() or (self._queued and self._memory.bytes_held > self._most_bytes):
            self.advance()

    def can_advance(self) -> bool:
        """Whether a window is waiting, and the judge is free for it."""
        return bool(self._queued) and (not self._judging or self.judge.has_answered())

    def advance(self) -> None:
        """Waits for the judge, and gives it the next window."""
        self._collect()
        self.judge.submit(window := self._queued.popleft(), self.room)
        self._judging = window.entries

    def drain(self) -> None:
        """Waits until all closed windows have been judged."""
        while self._queued:
            self.advance()
        self._collect()

    def unjudged(self) -> Iterator[Event]:
        """Of the closed windows."""
        for entries in (self._judging, *(each.entries for each in self._queued)):
            yield from (entry.event for entry in entries)

    def _collect(self) -> None:
        passes = {each["operation"]: each for each in self.judge.passes()} if self._judging else {}
        for entry in self._judging:
            own = [passes.get(entry.first + place) for place in range(len(entry.operations))]
            if all(own):
                self._retention.note_pass(entry.event, entry.operations, own)
            else:
                self._retention.keep(entry.event)
        self._judging = []


def _bytes_ahead_on(device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    return min(MOST_BYTES_AHEAD, int(_SHARE_OF_FREE * torch.cuda.mem_get_info(device)[0]))
