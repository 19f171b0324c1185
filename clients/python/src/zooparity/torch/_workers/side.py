"""One side of a comparison, as its caller sees it: a worker, and the trace that it fills."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from zooparity.torch._capture.modules import ModuleCall
from zooparity.torch._capture.signatures import Signature, digests_by_layer
from zooparity.torch._devices import Device, Settings
from zooparity.torch._workers.process import Failure, Pool, Process
from zooparity.torch._workers.session import StepFacts
from zooparity.trace import Json, Writer

# A new worker takes seconds to start, so a side that has lost this many is left as it is. So is
# one that has hung, since each hang costs a whole timeout.
_MOST_WORKERS = 10
_LOADING_SECONDS = 60

_pool = Pool()
atexit.register(_pool.end_all)


def trace_name(side: int) -> str:
    return f"side-{side}.trace"


class Side:
    def __init__(
        self,
        index: int,
        device: Device,
        folder: Path,
        timeout: float,
        will_repeat: bool,
        streams: bool = False,
    ) -> None:
        """`folder` gets the trace, and will hold the files "setup" and "case"."""
        self.index = index
        self.name = f"torch:{device.text}"
        self.trace = folder / trace_name(index)
        self.hardware = device.hardware
        # What the model itself raised.
        self.error: Failure | None = None
        self.module_trials: list[Json] = []

        self._first_step: StepFacts | None = None
        self._environment: dict[str, str] = {}
        self._compiled: list[Json] = []
        self._unrecorded_trial: Json | None = None
        self._deaths: list[Json] = []
        self._gap = ""
        self._timeout = timeout
        self._device = device
        libraries = sorted(torch.ops.loaded_libraries)
        settings = Settings.of_caller(device)
        self._beginning = (
            libraries,
            folder / "setup",
            folder / "case",
            self.trace,
            device,
            settings,
            will_repeat,
            streams,
        )
        self._lost_workers = 0
        self._has_begun = False
        Writer(self.trace).leave_open()
        # Taken now, so that all sides import PyTorch at once.
        self._process: Process | None = _pool.take(device.text)

    @property
    def can_go_on(self) -> bool:
        return not self._gap and self._lost_workers < _MOST_WORKERS

    @property
    def signatures(self) -> dict[ModuleCall, Signature]:
        """Of its first step."""
        return self._first_step.signatures if self._first_step else {}

    @cached_property
    def writer(self) -> Writer:
        """Of its trace. Once this is used, the worker must write no more."""
        return Writer(self.trace, append=True)

    def start_to_begin(self) -> None:
        """Call it before `begin`, so that all sides load the model at once."""
        self.start("begin", *self._beginning)

    def begin(self) -> None:
        """Raises Failure if the worker cannot load the model."""
        if self._has_begun:
            return
        self._process = self._process or _pool.take(self._device.text)
        self._environment = self._process.call("begin", *self._beginning)
        self._has_begun = True

    def start(self, method: str, *arguments: Any) -> None:
        """Sends a request ahead of the call that awaits it, so that sides can work at once."""
        assert self._process is not None
        self._process.start(method, *arguments)

    def record(self, step: int) -> bool:
        """Returns whether there is a step for `write_step`."""
        try:
            self._call(self._timeout, "record", step)
        except Failure as failure:
            self._write_death(failure, step)
            return False
        return True

    def write_step(self, step: int) -> bool:
        """Returns whether the worker got through it."""
        try:
            facts: StepFacts = self._call(self._timeout, "write_step", step)
        except Failure as failure:
            self._write_death(failure, step)
            return False
        self._first_step = self._first_step or facts
        self._compiled = facts.compiled
        return True

    def run_without_recording(self) -> None:
        try:
            self._unrecorded_trial = self.ask("run_without_recording")
            if self._compiled and (trial := self.ask("run_as_captured")):
                runs = {x: trial[x] | {"side_index": self.index} for x in ("baseline", "side")}
                self.module_trials.append(trial | runs)
        except Failure as failure:
            self.give_up(failure)

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls the worker outside the recorded steps.

        Raises Failure if the model raises an exception, and returns None if the worker dies.
        """
        # These load the model and run it several times, and show no progress meanwhile.
        allowance = _LOADING_SECONDS + 20 * (self._first_step.seconds if self._first_step else 0)
        try:
            return self._call(self._timeout + allowance, method, *arguments)
        except Failure as failure:
            if failure.kind == "raised":
                raise
            if death := self._death_of(failure):
                self._deaths.append(death)
            return None

    def give_up(self, failure: Failure) -> None:
        self._gap = failure.first_line
        self.end()

    def finish(self, **summary: Any) -> None:
        """Completes the trace."""
        if self._process and self._has_begun:
            self._has_begun = False
            with suppress(Failure):
                if self._process.call("end"):
                    _pool.put_back(self._process)
                    self._process = None
        self.end()
        gap = self._gap
        if self._device.options.get("compile") == "on" and self._first_step and not self._compiled:
            gap = gap or "compile=on was asked for, but torch.compile ran all the code eagerly"
        side = {"backend": self.name, "environment": self._environment, "compiled": self._compiled}
        self.writer.summary = summary | {
            "side": side,
            "side_index": self.index,
            "signatures": digests_by_layer(self.signatures),
            "notes": list(self._notes_on(self._first_step)) if self._first_step else [],
            "gap": gap,
            "deaths": self._deaths,
            "unrecorded_trial": self._unrecorded_trial,
            "module_trials": self.module_trials,
        }
        self.writer.close()

    @contextmanager
    def trace_so_far(self) -> Iterator[Path]:
        """Between two runs: the trace is whole for the time being, so that it can be judged."""
        size = self.trace.stat().st_size
        Writer(self.trace, side=self.name, append=True, comparison_id="so far").close()
        try:
            yield self.trace
        finally:
            os.truncate(self.trace, size)

    def close(self) -> None:
        """Lets go of the worker and the trace, whether or not that is complete."""
        self.end()
        if "writer" in vars(self):
            with suppress(OSError):
                self.writer.leave_open()

    def end(self) -> None:
        if self._process:
            self._process.end()
        self._process, self._has_begun = None, False

    def _call(self, timeout: float, method: str, *arguments: Any) -> Any:
        self.begin()
        assert self._process is not None
        return self._process.call(method, *arguments, timeout=timeout)

    def _notes_on(self, step: StepFacts) -> Iterator[str]:
        if step.note:
            yield step.note
        for narrow in step.narrow_formats if self._device.kind == "cpu" else ():
            yield (
                f"PyTorch's settings let {self.name} round the factors of its products to "
                f'{narrow}, and they are judged so; torch.set_float32_matmul_precision("highest") '
                'and torch.backends.mkldnn.conv.fp32_precision = "ieee" turn that off.'
            )
        is_by_default = self._device.kind == "cuda" and "math" not in self._device.options
        if "tf32" in step.narrow_formats and is_by_default:
            yield (
                f"PyTorch's settings let {self.name} round to TF32, as they do for convolutions by "
                "default. It is judged so, and may be 1e-3 from fp32 after one layer; "
                'the device "cuda:math=fp32" turns that off.'
            )
        if step.random_layers and self._device.kind != "cpu":
            yield (
                f"{step.random_layers[0]} draws random numbers, which differ from a CPU's. From "
                "there on a divergence is not rounding; the audit is as sharp as elsewhere."
            )

    def _write_death(self, failure: Failure, step: int) -> None:
        if death := self._death_of(failure):
            writer = Writer(self.trace, append=True)
            writer.step(step).finish(died=death)
            writer.leave_open()

    def _death_of(self, failure: Failure) -> Json | None:
        """As the message Death. None if the failure is no fault of the side."""
        if failure.kind == "raised":
            self.error = failure
        if failure.kind in ("raised", "unavailable") or failure.place is None:
            self.give_up(failure)
            return None
        self.end()
        self._lost_workers += _MOST_WORKERS if failure.kind == "hung" else 1
        layer, phase, activity = failure.place
        death = {"layer": layer, "phase": f"PHASE_{phase or 'unspecified'}".upper()}
        if failure.kind == "hung":
            return {**death, "activity": activity, "silent_seconds": failure.silent_seconds}
        return {**death, "activity": activity, "error": failure.first_line}


def end_idle_workers() -> None:
    _pool.end_all()
