"""From a case to its traces: record each side, and check what the audit cannot see."""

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
from zooparity.torch._case import Case
from zooparity.torch._devices import Device
from zooparity.torch._process import Failure
from zooparity.torch._reruns import note_other_operations, rerun_modules
from zooparity.torch._side import Side


@dataclass
class Series:
    case: Case
    folder: Path
    name: str
    setup: Callable[[], object] | None
    _digest: str = field(default="", init=False)

    def record(self, devices: list[Device], repeat: int, timeout: float) -> list[Path]:
        with ExitStack() as stack:
            sides = []
            for index, device in enumerate(devices):
                trace = self.folder / trace_name(index)
                sides.append(Side(device, self.folder, trace, timeout, will_repeat=repeat > 1))
                stack.callback(sides[-1].end)
            compiled = self._save()
            for side in sides:
                side.compiled = next(iter(compiled), None)
            self._hand_over(sides, stack)

            self._run_first(sides)
            for run in range(1, repeat):
                if all(side.can_go_on for side in sides):
                    self._run_again(sides, run)
            common = {"model": self.name, "seed": self.case.seed, "inputs_digest": self._digest}
            comparison = str(uuid.uuid4())
            for index, side in enumerate(sides):
                side.finish(**common, comparison_id=comparison, side_index=index)
        return [side.trace for side in sides]

    def _save(self) -> list[str]:
        """Returns what `Case.save` does."""
        _pickling.save(self.setup, self.folder / "setup")
        return self.case.save(self.folder / "case")

    def _hand_over(self, sides: list[Side], stack: ExitStack) -> None:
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
        # Only now: the others were reading the files.
        if unloaded:
            _send_by_value(next(iter(unloaded.values())), stack)
            self._save()
            self._hand_over(list(unloaded), stack)

    def _run_first(self, sides: list[Side]) -> None:
        baseline = sides[0]
        for team in _teams(sides):
            recorded = self._record(team)
            if baseline.error:
                raise _refusal(baseline.error, f"the step fails on {baseline.name}")
            _check_without_recording(list(recorded))
        try:
            rerun_modules(sides, self.folder)
        except Failure as failure:
            failure.summary = f"a module could not be run alone: {failure.summary}"
            baseline.give_up(failure)

    def _run_again(self, sides: list[Side], run: int) -> None:
        """A module may keep state in Python. But then it does so on every side alike."""
        changes = [change for team in _teams(sides) for change in self._record(team).items()]
        for side, layers in changes:
            if alone := [
                layer for layer in layers if any(layer not in each for _, each in changes)
            ]:
                side.gap = f"in run {run}, {min(alone)} ran other operations on this side alone"
        if len(changes) == len(sides):
            note_other_operations(sides, {layer for _, each in changes for layer in each}, run)

    def _record(self, team: list[Side]) -> dict[Side, set[str]]:
        """Returns those that got through, each with what `Side.write_down` returned."""
        ran = []
        # The steps are timed, and take turns. That of a CPU needs every core, and so goes first.
        for side in sorted(team, key=lambda side: side.hardware):
            if side.can_go_on and side.record():
                side.start("write_down")
                ran.append(side)
        # Meanwhile.
        self._digest = self._digest or self.case.digest()
        return {side: layers for side in ran if (layers := side.write_down()) is not None}


def trace_name(side: int) -> str:
    return f"side-{side}.trace"


def _check_without_recording(team: list[Side]) -> None:
    for side in team:
        side.start("check_without_recording")
    for side in team:
        try:
            side.facts["unrecorded"] = side.ask("check_without_recording")
        except Failure as failure:
            side.give_up(failure)


def _send_by_value(failure: Failure, stack: ExitStack) -> None:
    """For a module that a worker could not import, as some tests' own."""
    package = f"{failure.missing_module}."
    names = {name for name in sys.modules if f"{name}.".startswith(package)}
    if not (names := names - cloudpickle.list_registry_pickle_by_value()):
        raise _refusal(failure, "a worker cannot load the model")
    for module in map(sys.modules.get, names):
        cloudpickle.register_pickle_by_value(module)
        stack.callback(cloudpickle.unregister_pickle_by_value, module)


def _teams(sides: list[Side]) -> list[list[Side]]:
    """In order. The sides of a team share no hardware, and so can work at once."""
    teams: list[list[Side]] = [[]]
    for side in sides:
        if any(side.hardware == other.hardware for other in teams[-1]):
            teams.append([])
        teams[-1].append(side)
    return teams


def _refusal(failure: Failure, doing: str) -> BadRequestError:
    return BadRequestError(f"{doing}: {failure.summary}\n\n{failure.traceback}".strip())
