"""From a case to its traces: records each side, and runs the trials that the judge needs."""

from __future__ import annotations

import sys
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import cloudpickle

from zooparity._errors import BadRequestError
from zooparity.torch import _pickling
from zooparity.torch._activity import activity
from zooparity.torch._case import Case
from zooparity.torch._devices import Device
from zooparity.torch._kernels.registry import REGISTERED
from zooparity.torch._workers.module_trials import run_modules_alone
from zooparity.torch._workers.process import Failure
from zooparity.torch._workers.side import Side


@dataclass
class Series:
    case: Case
    folder: Path
    name: str
    setup: Callable[[], object] | None
    # Tells whether these traces show a fault. The repeats then end.
    has_fault: Callable[[list[Path]], bool] | None = None
    # A side that runs alone and once may be judged while it runs.
    streams: bool = False
    _digest: str = field(default="", init=False)

    def record(self, devices: list[Device], steps: int, repeat: int, timeout: float) -> list[Path]:
        with ExitStack() as stack:
            progress = stack.enter_context(activity("loading the model", 0, repeat))
            sides = []
            for index, device in enumerate(devices):
                sides.append(Side(index, device, self.folder, timeout, repeat > 1, self.streams))
                stack.callback(sides[-1].close)
            self._save()
            self._load_case(sides, stack)

            progress.activity = "recording"
            self._run_first(sides, steps)
            for made in range(1, repeat):
                if not all(side.can_go_on for side in sides) or self._has_found_enough(sides, made):
                    break
                progress.activity, progress.done = f"recording run {made + 1} of {repeat}", made
                for group in _concurrent_groups(sides):
                    self._record_run(group, steps)
            progress.activity, progress.done = "running modules alone", repeat
            try:
                run_modules_alone(sides, self.folder)
            except Failure as failure:
                failure.summary = f"a module could not be run alone: {failure.summary}"
                sides[0].give_up(failure)

            common = {"model": self.name, "seed": self.case.seed, "inputs_digest": self._digest}
            comparison = str(uuid.uuid4())
            for side in sides:
                side.finish(**common, comparison_id=comparison)
        return [side.trace for side in sides]

    def _has_found_enough(self, sides: list[Side], runs: int) -> bool:
        """The judge reads all runs each time, so it is asked only when their number has doubled."""
        if self.has_fault is None or runs.bit_count() > 1:
            return False
        with ExitStack() as stack:
            return self.has_fault([stack.enter_context(side.trace_so_far()) for side in sides])

    def _save(self) -> None:
        _pickling.save((self.setup, REGISTERED), self.folder / "setup")
        self.case.save(self.folder / "case")

    def _load_case(self, sides: list[Side], stack: ExitStack) -> None:
        for side in sides:
            side.start_to_begin()
        unloaded: dict[Side, Failure] = {}
        for side in sides:
            try:
                side.begin()
            except Failure as failure:
                if failure.kind == "raised":
                    unloaded[side] = failure
                else:
                    side.give_up(failure)
        # The files can be written again only now that no worker is reading them.
        if unloaded:
            _send_by_value(next(iter(unloaded.values())), stack)
            self._save()
            self._load_case(list(unloaded), stack)

    def _run_first(self, sides: list[Side], steps: int) -> None:
        baseline = sides[0]
        for group in _concurrent_groups(sides):
            recorded = self._record_run(group, steps)
            if baseline.error:
                raise _refusal(baseline.error, f"the step fails on {baseline.name}")
            _run_without_recording(recorded)

    def _record_run(self, group: list[Side], steps: int) -> list[Side]:
        """Returns the sides that got through all steps."""
        for step in range(steps):
            group = self._record(group, step)
        return group

    def _record(self, group: list[Side], step: int) -> list[Side]:
        """Returns the sides that got through the step."""
        ran = []
        # The steps are timed, and take turns. That of a CPU needs every core, and so goes first.
        for side in sorted(group, key=lambda side: side.hardware):
            if side.can_go_on and side.record(step):
                side.start("write_step", step)
                ran.append(side)
        # This process has time for the digest while the workers write.
        self._digest = self._digest or self.case.digest()
        return [side for side in ran if side.write_step(step)]


def _run_without_recording(group: list[Side]) -> None:
    for side in group:
        side.start("run_without_recording")
    for side in group:
        side.run_without_recording()


def _send_by_value(failure: Failure, stack: ExitStack) -> None:
    """For a module that a worker could not import, as some tests' own."""
    package = f"{failure.missing_module}."
    names = {name for name in sys.modules if f"{name}.".startswith(package)}
    if not (names := names - cloudpickle.list_registry_pickle_by_value()):
        raise _refusal(failure, "a worker cannot load the model")
    for module in map(sys.modules.get, names):
        cloudpickle.register_pickle_by_value(module)
        stack.callback(cloudpickle.unregister_pickle_by_value, module)


def _concurrent_groups(sides: list[Side]) -> list[list[Side]]:
    """In order. The sides of a group share no hardware, and so can work at once."""
    groups: list[list[Side]] = [[]]
    for side in sides:
        if any(side.hardware == other.hardware for other in groups[-1]):
            groups.append([])
        groups[-1].append(side)
    return groups


def _refusal(failure: Failure, doing: str) -> BadRequestError:
    return BadRequestError(f"{doing}: {failure.summary}\n\n{failure.traceback}".strip())
