"""One comparison of one case: from the workers' traces to the report."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from zooparity._client import Client
from zooparity._flags import Flags
from zooparity.torch._case import Case
from zooparity.torch._devices import Device
from zooparity.torch._explaining import explain
from zooparity.torch._judging import Judge, judge_here, judge_there
from zooparity.torch._scratch import move, scratch_folder
from zooparity.torch._workers.reproducing import write_reproducers
from zooparity.torch._workers.series import Series
from zooparity.torch._workers.side import end_idle_workers, trace_name
from zooparity.v1.report_pb2 import VERDICT_PASS, Report


@dataclass(frozen=True)
class Comparison:
    """The fields are the keywords of `compare`, once they have been checked."""

    name: str
    sides: list[Device]
    steps: int
    repeat: int
    until_fail: bool
    explain: bool
    timeout: float
    setup: Callable[[], object] | None
    unchecked: list[str]
    server: Client | str | None
    labels: Mapping[str, str] | None
    suite: str | None
    record: Path | None
    dump: list[str]
    reproducers: Path | None

    def run(self, case: Case) -> Report:
        with scratch_folder() as scratch:
            folder = self.record or scratch
            traces = [folder / trace_name(index) for index in range(len(self.sides))]
            with self._judging(traces, case.seed) as judge:
                series = Series(case, scratch, self.name, self.setup)
                series.has_fault = _has_fault if self.until_fail else None
                series.streams = self._needs_no_trace()
                written = series.record(self.sides, self.steps, self.repeat, self.timeout)
                for source, trace in zip(written, traces, strict=True):
                    move(source, trace)
                report = judge()
            if case.stress:
                report.notes.append("The recorded steps ran under stress.")
            if self.reproducers and report.findings:
                end_idle_workers()
                has_setup = self.setup is not None
                write_reproducers(
                    report, self.sides, scratch, self.reproducers, self.timeout, has_setup
                )
            if self.explain:
                explain(report, series, self.sides, traces, self.timeout)
        if report.verdict != VERDICT_PASS:
            # Whatever went wrong may have left them in any state.
            end_idle_workers()
        return report

    def _needs_no_trace(self) -> bool:
        is_alone = len(self.sides) == self.repeat == 1
        return is_alone and self.server is None and not (self.record or self.dump or self.explain)

    def _judging(self, traces: list[Path], seed: int) -> AbstractContextManager[Judge]:
        if self.server is not None:
            case_name = self.suite and self.name
            naming = Flags(labels=self.labels, suite=self.suite, case_name=case_name, seed=seed)
            return judge_there(self.server, traces, naming | Flags(unchecked=self.unchecked))
        flags = [f"--label={label}={value}" for label, value in (self.labels or {}).items()]
        flags += [f"--unchecked={pattern}" for pattern in self.unchecked]
        flags += [f"--dump={pattern}" for pattern in self.dump]
        flags += [f"--dump-to={self.record}"] if self.record else []
        return judge_here(traces, flags + ["--explain"] * self.explain)


def _has_fault(traces: Sequence[Path]) -> bool:
    with judge_here(traces, []) as judge:
        return bool(judge().findings)
