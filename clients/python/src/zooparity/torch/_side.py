"""One side of a comparison, as its caller sees it: a worker, and the trace that it fills."""

from __future__ import annotations

import atexit
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from zooparity.torch._devices import Device, Settings
from zooparity.torch._modules import Visit
from zooparity.torch._process import Failure, Pool, Process
from zooparity.torch._session import StepFacts
from zooparity.torch._signatures import Signature, digests_by_layer
from zooparity.torch._trail import Place
from zooparity.trace import Json, Writer, fault

# After so many the rate is known well enough. A hang ends a series at once.
_MOST_CRASHES = 10
_LOADING_SECONDS = 60

_pool = Pool()
atexit.register(_pool.end_all)


class Side:
    def __init__(
        self, device: Device, folder: Path, trace: Path, timeout: float, will_repeat: bool
    ) -> None:
        """`folder` will hold the files "setup" and "case"."""
        self.name = f"torch:{device.text}"
        self.trace = trace
        self.hardware = device.hardware
        self.first_step: StepFacts | None = None
        self.latest_signatures: dict[Visit, Signature] = {}
        # What it runs eagerly although the user compiled it.
        self.compiled: str | None = None
        # Parts of the trace's summary.
        self.facts: dict[str, Any] = {"backend": self.name}
        self.faults: list[Json] = []
        self.notes: list[str] = []
        self.gap = ""
        # What the model itself raised.
        self.error: Failure | None = None

        self._timeout = timeout
        self._device = device
        libraries = sorted(torch.ops.loaded_libraries)
        settings = Settings.of_caller(device)
        self._beginning = (
            libraries,
            folder / "setup",
            folder / "case",
            trace,
            device,
            settings,
            will_repeat,
        )
        self._crashes = 0
        self._has_begun = False
        Writer(trace).leave_open()
        # Now, so that all sides import PyTorch at once.
        self._process: Process | None = _pool.take(device.text)

    @property
    def can_go_on(self) -> bool:
        return not self.gap and self._crashes < _MOST_CRASHES

    def start_to_begin(self) -> None:
        """Ahead of `begin`, so that all sides load the model at once."""
        self.start("begin", *self._beginning)

    def begin(self) -> None:
        """Raises Failure if the worker cannot load the model."""
        if self._has_begun:
            return
        self._process = self._process or _pool.take(self._device.text)
        self.facts["environment"] = self._process.call("begin", *self._beginning)
        self._has_begun = True

    def start(self, method: str, *arguments: Any) -> None:
        """Ahead of the call that has its outcome, so that several sides work at once."""
        assert self._process is not None
        self._process.start(method, *arguments)

    def record(self) -> bool:
        """Returns whether there is a step for `write_down`."""
        try:
            self._call(self._timeout, "record")
        except Failure as failure:
            self._write_death(failure)
            return False
        return True

    def write_down(self) -> set[str] | None:
        """Returns the layers that ran other operations than in the first step; None if it died."""
        try:
            step: StepFacts = self._call(self._timeout, "write_down")
        except Failure as failure:
            self._write_death(failure)
            return None
        if self.first_step is None:
            self.first_step = step
            self.notes += self._remarks(step)
        if step.compiled_layer is not None:
            self.compiled = self.compiled or f"code in {step.compiled_layer}"
        self.latest_signatures = step.signatures
        then, now = self.first_step.signatures, step.signatures
        return {
            visit.layer for visit in then.keys() | now.keys() if then.get(visit) != now.get(visit)
        }

    def ask(self, method: str, *arguments: Any) -> Any:
        """Outside the recorded steps. Raises Failure for an exception, and is None after worse."""
        # These load the model and run it several times, and leave no marks meanwhile.
        allowance = _LOADING_SECONDS + 20 * (self.first_step.seconds if self.first_step else 0)
        try:
            return self._call(self._timeout + allowance, method, *arguments)
        except Failure as failure:
            if failure.kind == "raised":
                raise
            if death := self._death_of(failure):
                self.faults.append(death)
            return None

    def give_up(self, failure: Failure) -> None:
        self.gap = failure.summary.partition("\n")[0]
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
        gaps = [self.gap] if self.gap else []
        if self.compiled:
            gaps.append(
                f"{self.compiled} is compiled by torch.compile, but can be recorded only eagerly, "
                "so the compiled kernels did not run"
            )
        signatures = digests_by_layer(self.first_step.signatures) if self.first_step else {}
        with Writer(self.trace, append=True, signatures=signatures, **summary) as writer:
            writer.summary |= {"side": self.facts, "faults": self.faults, "gap": "; ".join(gaps)}
            writer.summary["notes"] = self.notes

    def end(self) -> None:
        if self._process:
            self._process.end()
        self._process, self._has_begun = None, False

    def _call(self, timeout: float, method: str, *arguments: Any) -> Any:
        self.begin()
        assert self._process is not None
        return self._process.call(method, *arguments, timeout=timeout)

    def _remarks(self, step: StepFacts) -> Iterator[str]:
        for narrow in step.narrow_formats if self._device.kind == "cpu" else ():
            outcome = "judged so" if narrow == "tf32" else "unchecked"
            yield (
                f"PyTorch's settings let {self.name} round the factors of its products to "
                f'{narrow}, and they are {outcome}; torch.set_float32_matmul_precision("highest") '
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

    def _write_death(self, failure: Failure) -> None:
        if death := self._death_of(failure):
            writer = Writer(self.trace, append=True)
            writer.step().finish(death=death)
            writer.leave_open()

    def _death_of(self, failure: Failure) -> Json | None:
        """None if it is no fault of the side."""
        if failure.kind == "raised":
            self.error = failure
        if failure.kind in ("raised", "unavailable") or failure.place is None:
            self.give_up(failure)
            return None
        self.end()
        self._crashes += _MOST_CRASHES if failure.kind == "hung" else 1
        place: Place = failure.place
        detail = failure.summary.partition("\n")[0] + (f"; during {place.op}" if place.op else "")
        kind = "hung" if failure.kind == "hung" else "crashed"
        return fault(kind, place.layer, place.phase, detail, op=place.op if place.phase else "")


def end_idle_workers() -> None:
    _pool.end_all()
