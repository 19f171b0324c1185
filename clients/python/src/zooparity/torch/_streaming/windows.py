"""Has the judge pass a step's operators while it runs, and frees the copies of those that passed.

An operator that does not pass keeps its tensors. It goes into the trace as in a step that is not
streamed, and only that audit can find a fault. If the judge cannot be had, all do.
"""

from __future__ import annotations

import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from zooparity._errors import UnavailableError
from zooparity.torch._capture.events import Event, operands_in
from zooparity.torch._capture.implementations import arithmetic_keywords
from zooparity.torch._capture.lowering import lower_without_values
from zooparity.torch._capture.modes import without_modes
from zooparity.torch._capture.versions import Version
from zooparity.torch._compiled.kernels import lower_launch_without_values
from zooparity.torch._precision import Precisions
from zooparity.torch._rules.base import RULES, Operation
from zooparity.torch._streaming.arrays import Unfetched
from zooparity.torch._streaming.judge import JudgeError
from zooparity.torch._streaming.lane import Lane
from zooparity.torch._streaming.retention import Retention
from zooparity.torch._streaming.staging import StagingError
from zooparity.torch._streaming.window import can_hold

if TYPE_CHECKING:
    from zooparity.torch._capture.recorder import Recorder

# A step that records less is not worth a judge of its own.
FEWEST_BYTES = 256 << 20
# What a window records. On the host each core takes one operation, and so needs some of its own.
GPU_WINDOW_BYTES = 512 << 20
WINDOW_BYTES_PER_CORE = 128 << 20

_CORES = min(os.cpu_count() or 1, 16)
_LACKS_A_JUDGE = JudgeError, StagingError, OSError, UnavailableError


class Windows:
    """For one step. `precisions_of` gives the settings that an operator ran under."""

    def __init__(self, recorder: Recorder, precisions_of: Callable[[Event], Precisions]) -> None:
        self.retention = Retention(recorder.memory)
        # For the report, if the step had to go on without its judge.
        self.note = ""
        self.seconds = 0.0
        self._recorder, self._precisions_of = recorder, precisions_of
        self._lanes: dict[torch.device, Lane] = {}
        self._has_begun = self._has_stopped = False
        # The events, and the bytes on each device, that earlier windows have taken.
        self._events = 0
        self._bytes: dict[torch.device, int] = {}
        # The borders move from step to step, so that no race always hides behind one.
        self._share = random.Random().uniform(0.75, 1)

    def after_operator(self) -> None:
        recorder = self._recorder
        is_full = self._is_window_full()
        ready = [lane for lane in self._lanes.values() if lane.can_advance()]
        # The check of a compiled graph replays all of it, and a custom function may be restated.
        is_needed_later = recorder.compiled.calls or recorder.stack.in_functions
        if not (is_full or ready) or self._has_stopped or is_needed_later or _is_capturing():
            return
        with self._working():
            for lane in ready:
                lane.advance()
            if is_full:
                self._judge_events()
                self.retention.release(self._waiting())

    def finish(self, has_graphs: bool) -> None:
        """Call it after the step's last event. It leaves only the copies that the trace needs."""
        copied = self._recorder.memory.bytes_copied
        has_graphs |= any(event.graph is not None for event in self._recorder.events)
        # With graphs, no copy can be freed. So the host would gain nothing from its own windows.
        devices = filter(_is_gpu, copied) if has_graphs else copied
        is_large = any(copied[device] >= FEWEST_BYTES for device in devices)
        with self._working():
            if is_large and not self._has_stopped:
                self._judge_events()
            for lane in self._lanes.values():
                lane.drain()
            for device in list(self._lanes):
                self._lanes[device].judge.put_back()
                del self._lanes[device]
            if self._has_begun and not (self._has_stopped or has_graphs):
                self.retention.release_all_others()

    def close(self) -> None:
        """Ends the judges that are still at work. What they had is kept."""
        self._has_stopped = True
        while self._lanes:
            self._lanes.popitem()[1].judge.end()

    @contextmanager
    def _working(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            with torch._C.DisableTorchFunction(), without_modes(), torch.no_grad():
                yield
        except _LACKS_A_JUDGE as error:
            self.note = f"The step could not be judged while it ran, and was kept whole: {error}."
            self.close()
        except BaseException:
            self.close()
            raise
        finally:
            self.seconds += time.perf_counter() - began

    def _is_window_full(self) -> bool:
        for device, copied in self._recorder.memory.bytes_copied.items():
            size = self._share * _window_bytes(device)
            if copied - self._bytes.get(device, 0) >= max(size, FEWEST_BYTES):
                return True
        return False

    def _judge_events(self) -> None:
        recorder = self._recorder
        events, self._events = recorder.events[self._events :], len(recorder.events)
        self._has_begun, self._bytes = True, dict(recorder.memory.bytes_copied)
        recorder.memory.settle()
        for event in events:
            self.retention.note_reader(event)
            if not self._add(event):
                self.retention.keep(event)
        for device, lane in self._lanes.items():
            lane.close_window()
            # The judge needs the cores that the step would go on with.
            if not _is_gpu(device):
                lane.drain()

    def _add(self, event: Event) -> bool:
        """Puts the event into a window, if it suits one."""
        if not (operations := self._lower(event)):
            return False
        results: list[Any] = [each for x in operations for each in x.outputs.values()]
        if not all(isinstance(each, Unfetched) for each in results):
            return False
        if event.launch is None and not all(each.tensor.is_floating_point() for each in results):
            return False
        device = results[0].tensor.device
        if device not in self._lanes:
            if self._bytes.get(device, 0) < FEWEST_BYTES // 2:
                return False
            self._lanes[device] = Lane(
                device, _window_bytes(device), self._recorder.memory, self.retention
            )
        lane, precisions = self._lanes[device], self._precisions_of(event)
        touched = operands_in([event.arguments, event.results])
        if lane.filling.size + sum(each.nbytes for each in touched) > lane.room:
            lane.close_window()
        keywords = [arithmetic_keywords(x, event, precisions) | x.attributes for x in operations]
        lane.filling.add(event, operations, keywords)
        self.retention.note_states(event, operations)
        return True

    def _lower(self, event: Event) -> list[Operation] | None:
        if not event.results or (event.name not in RULES and event.launch is None):
            return None
        # Whatever a rule stumbles over here, it meets again as the trace is written.
        with suppress(Exception):
            # A graph's replay takes its operators with the arguments that they really had.
            if event.graph is None:
                self._recorder.dropouts.restore(event, self._recorder.memory)
            if event.is_replayed or any(x.was_changed for x in operands_in(event.arguments)):
                return None
            if event.launch is None:
                return lower_without_values(event, Unfetched.of)
            region = lower_launch_without_values(event, partial(Unfetched.of, may_copy=True))
            return [region] if region and can_hold(region) else None
        return None

    def _waiting(self) -> Iterator[Version]:
        yield from self._recorder.dropouts.versions()
        for lane in self._lanes.values():
            for event in lane.unjudged():
                yield from (x.version for x in operands_in([event.arguments, event.results]))


def _is_gpu(device: torch.device) -> bool:
    return bool(device.type == "cuda")


def _window_bytes(device: torch.device) -> int:
    return GPU_WINDOW_BYTES if _is_gpu(device) else WINDOW_BYTES_PER_CORE * _CORES


def _is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
