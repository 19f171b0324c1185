"""Decides from reruns what made a test fail."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from zooparity._display import render
from zooparity._errors import Error
from zooparity._outputs import write_text
from zooparity.torch._capture.modules import ROOT
from zooparity.torch._capture.versions import NARROW_NAMES
from zooparity.torch._compiled.private import dynamo
from zooparity.torch._live.options import Options
from zooparity.torch._live.recording import Recording
from zooparity.torch._live.verdicts import judge_locally, send, write_files
from zooparity.torch._scratch import scratch_folder
from zooparity.torch._triage.drift import LARGE_CHANGE, Drift, Sample, Sampler
from zooparity.torch._triage.exact import ExactArithmetic
from zooparity.torch._triage.failures import Failure
from zooparity.torch._triage.reruns import Reruns
from zooparity.torch._triage.verdict import Cause, Verdict
from zooparity.v1.report_pb2 import VERDICT_FAIL, VERDICT_PASS, Phase, Report

# Rounding is the verdict only if each round has so many passes in fp64, and then the failure again.
# A test that fails by pure chance gets through that less than once in a hundred times.
_ROUNDS = _EXACT_RUNS = 2
_MOST_FINDINGS = 3
_ALL_RIGHT = "every operation was right"
_LOOK_LONGER = "To look for a rare race, give --zooparity-runs a larger number."


class _DecidedError(Exception):
    def __init__(self, cause: Cause, reason: str, *details: str) -> None:
        self.verdict = Verdict(cause, reason, list(details))


@dataclass(frozen=True)
class _Repeat:
    failure: Failure
    fingerprints: tuple[int, ...]


@dataclass(frozen=True)
class _ExactRun:
    """The outcome, and what ExactArithmetic and a Sampler have noted."""

    failure: Failure | None
    inputs_digest: bytes
    still_rounding: set[str]
    has_removed_rounding: bool
    computes_in_fp64: bool
    samples: list[Sample]


class Diagnosis:
    """`folder` gets the files of a bug."""

    def __init__(self, reruns: Reruns, most_runs: int, options: Options, folder: Path) -> None:
        self._reruns = reruns
        self._most_runs = most_runs
        self._options = options
        self._folder = folder
        self._audits = self._passes = 0
        self._repeats: list[_Repeat] = []
        # The latest audit, and its files.
        self._latest: tuple[Recording, Report] | None = None
        self._scratch = ExitStack()

    def of(self, error: BaseException) -> Verdict:
        with self._scratch:
            try:
                verdict = self._decide(Failure.of(error))
            except _DecidedError as decided:
                verdict = decided.verdict
            if self._options.server is not None and self._latest and self._latest[0].operators:
                verdict.details.append(self._send(self._latest[0]))
            return verdict

    def _decide(self, first: Failure) -> Verdict:
        """A verdict that is reached on the way is raised."""
        if not self._repeat(first):
            return self._not_repeated()
        runs: list[_ExactRun] = []
        for _ in range(_ROUNDS):
            runs += [self._run_exactly() for _ in range(_EXACT_RUNS)]
            if len({each.failure is None for each in runs}) > 1:
                raise self._suspect_race("in fp64 it passes only in some runs")
            if not self._repeat(first):
                raise _undecided("it fails too seldom to show what fp64 changes")
            if runs[0].failure:
                break
        if len({each.inputs_digest for each in runs}) > 1:
            raise _undecided(
                "its inputs differ from run to run",
                "Seed all its generators, and have it change no fixture that outlives it.",
            )
        if deviation := first.deviation_from([each.failure for each in self._repeats]):
            raise self._suspect_race(f"the first failure was not the reruns': {deviation}")
        if self._passes and len({each.fingerprints for each in self._repeats}) == 1:
            raise _undecided("it passes in some runs although PyTorch repeats its bits")
        return self._elsewhere(first, runs[-1]) if runs[-1].failure else self._rounding(first, runs)

    def _not_repeated(self) -> Verdict:
        for _ in range(self._most_runs):
            if self._reruns.run(nullcontext) is not None:
                reason = "it fails again only while nothing is recorded"
                hint = "Recording changes the timing, and so may hide a race."
                return Verdict("no verdict", reason, [hint, *self._facts()])
        return Verdict(
            "not repeated",
            f"it did not fail again in {2 * self._audits} runs with the same seeds",
            [
                "Half of them were audited.",
                *self._facts(),
                _LOOK_LONGER,
                "The test may also depend on the time, on files, or on what ran before it.",
            ],
        )

    def _rounding(self, first: Failure, runs: list[_ExactRun]) -> Verdict:
        if not runs[0].has_removed_rounding:
            raise _undecided("it passed in a run that had no rounding to remove")
        sampler = Sampler()
        self._reruns.run(lambda: _as_operators(sampler))
        drift = Drift(sampler.samples, runs[0].samples)
        counts = (
            f"With the same seeds, it failed in {len(self._repeats)} of {self._audits} audited "
            f"runs, and in none of {len(runs)} runs in fp64."
        )
        if lost := drift.first_non_finite():
            return Verdict(
                "elsewhere",
                f"{_ALL_RIGHT}, but {lost.place} gives NaN or infinity, and in fp64 it does not",
                [
                    counts,
                    "The formula is unstable or its type too narrow. No tolerance mends that.",
                ],
            )
        reason = f"{_ALL_RIGHT}, and the test passes when PyTorch computes in fp64"
        advice = (
            "The test's tolerance is too tight for this arithmetic. "
            "zooparity.torch.assert_parity needs none."
        )
        if narrow := drift.first_in_16_bits():
            reason += f"; {NARROW_NAMES[narrow.dtype]} begins with {narrow.place}"
            advice = "If that type is not meant, mend the code. If it is, widen the tolerance."
        if changed := drift.first_large_change():
            is_real = changed.dtype.is_floating_point
            harm = f"a result by over {LARGE_CHANGE:.0%}" if is_real else "a whole number"
            reason += f"; rounding first changes {harm} in {changed.place}"
            advice = (
                "Training can amplify rounding that far, but so does an unstable formula or too "
                "narrow a type. Look at that line before you widen the tolerance."
            )
        details = [counts, *self._facts(), advice]
        if not first.shows_its_difference():
            details.append(
                "The failure shows neither tensors nor figures, so a fault that struck only in the "
                "first run is not ruled out. torch.testing.assert_close shows both."
            )
        return Verdict("rounding", reason, details)

    def _elsewhere(self, first: Failure, run: _ExactRun) -> Verdict:
        assert run.failure is not None
        assert self._latest is not None
        shown = ["In fp64 it fails with:", *(f"  {line}" for line in run.failure.lines)]
        if run.failure.place != first.place:
            raise _undecided("in fp64 it fails in another way", *shown)
        if names := ", ".join(sorted(run.still_rounding)):
            raise _undecided(f"rounding cannot be ruled out, as {names} cannot run in fp64", *shown)
        if run.computes_in_fp64 and not run.has_removed_rounding:
            raise _undecided("rounding cannot be ruled out, as the test computes in fp64 already")
        if run.failure.has_other_figures_than(first) or run.failure.compares_within_rounding():
            raise _undecided(
                "it fails in fp64 by what may still be rounding",
                *shown,
                "Expected values that were stored, or computed outside PyTorch, are rounded too.",
            )
        if self._latest[0].has_started_processes:
            raise _undecided("the test starts processes, whose work is not audited", *shown)
        drawing = [each for each in self._latest[0].random_layers if each != ROOT][:1]
        return Verdict(
            "elsewhere",
            f"{_ALL_RIGHT}, and the test fails in fp64 too, so the cause lies elsewhere",
            [
                *shown,
                *self._facts(),
                *(f"The layer {x} draws random numbers, which differ by call." for x in drawing),
                "Look at its inputs, weights, modes and expected values. What a cache or a fixture "
                "of a wider scope computed earlier was not audited, nor was work outside PyTorch.",
            ],
        )

    def _suspect_race(self, sign: str) -> _DecidedError:
        """For a fault that may have struck only in runs that were not audited."""
        while self._audits < self._most_runs:
            self._audit()
        reason = f"no audited run had a fault, but {sign}"
        return _DecidedError("no verdict", reason, _LOOK_LONGER)

    def _repeat(self, first: Failure) -> bool:
        """Audits the test until it fails as it did at first. Returns False if it always passed."""
        other = None
        for _ in range(self._most_runs):
            failure, report = self._audit()
            if failure and failure.place == first.place:
                if report.verdict != VERDICT_PASS:
                    raise _DecidedError("no verdict", _gap_of(report))
                self._repeats.append(_Repeat(failure, tuple(x.fingerprint for x in report.audits)))
                return True
            other = failure or other
        if other:
            raise _DecidedError("no verdict", f"its reruns fail in another way: {other.title}")
        return False

    def _audit(self) -> tuple[Failure | None, Report]:
        self._latest = None
        self._scratch.close()
        trace = self._scratch.enter_context(scratch_folder()) / "trace"
        # Whatever the runs in fp64 change must have been audited.
        recording = Recording(trace, keeps_tensors=True, streams=False, records_datasets=True)

        @contextmanager
        def recorded() -> Iterator[None]:
            with recording.intercepting_calls():
                recording.begin_step()
                try:
                    yield
                except BaseException:
                    recording.abandon_step()
                    raise
                recording.end_step()

        error = self._reruns.run(recorded)
        self._audits += 1
        self._passes += error is None
        recording.close(self._options.name, torch.initial_seed(), [])
        report = judge_locally(recording, self._options)
        self._latest = recording, report
        if report.verdict == VERDICT_FAIL:
            raise self._bug(recording, report, has_failed=error is not None)
        if not recording.operators:
            raise _DecidedError("no verdict", _gap_of(report))
        return (None if error is None else Failure.of(error)), report

    def _run_exactly(self) -> _ExactRun:
        exact, sampler = ExactArithmetic(), Sampler()

        def sampled() -> AbstractContextManager[None]:
            return _as_operators(exact, sampler)

        error = self._reruns.run(sampled)
        return _ExactRun(
            None if error is None else Failure.of(error),
            exact.inputs_digest,
            exact.still_rounding,
            exact.has_removed_rounding,
            exact.computes_in_fp64,
            sampler.samples,
        )

    def _bug(self, recording: Recording, report: Report, has_failed: bool) -> _DecidedError:
        findings = [each for each in report.findings if each.HasField("wording")][:_MOST_FINDINGS]
        page = self._folder / "report.html"
        try:
            options = replace(
                self._options, json=self._folder / "report.json", reproducers=self._folder
            )
            write_files(recording, report, options.prepared())
            write_text(render(report, as_html=True), page)
            closing = f"report: {page}"
        except (Error, OSError) as error:
            closing = f"The report could not be written: {error}"
        lines = []
        for finding in findings:
            side = recording.side_of(finding) or report.sides[0].backend.removeprefix("torch:")
            phase = Phase.Name(finding.phase).removeprefix("PHASE_").lower()
            is_in_layer = finding.layer != ROOT or not finding.source
            place = finding.layer if is_in_layer else f"{finding.op} at {finding.source}"
            lines.append(f"on {side}, {place}, {phase}: {finding.wording.kind}")
            details = [f"{finding.tensor}: {finding.wording.meaning}", *finding.wording.evidence]
            details += [f"called at {finding.source}"] if finding.source else []
            script = shlex.quote(str(self._folder / finding.reproducer))
            rerun = f"pytest --zooparity {shlex.quote(self._options.name)}"
            details.append(f"reproducer: {f'python {script}' if finding.reproducer else rerun}")
            lines += [f"  {line}" for line in details]
        outcome = "failed" if has_failed else "passed"
        found = f"Found in audited run {self._audits}, in which the test {outcome}."
        return _DecidedError("bug", *lines, found, closing)

    def _facts(self) -> Iterator[str]:
        assert self._latest is not None
        recording, report = self._latest
        if report.verdict != VERDICT_PASS:
            yield f"The audit was not complete: {_gap_of(report)}"
            return
        yield f"The audit of {report.sides[0].backend}: {report.headline.reason}."
        if narrow := " and ".join(sorted(recording.narrow_formats)):
            yield f"Some of its arithmetic rounds to {narrow}."

    def _send(self, recording: Recording) -> str:
        try:
            return f"The server has the last audit as run {send(recording, self._options).run_id}."
        except Error as error:
            return f"The audit did not reach the server: {error}"


@contextmanager
def _as_operators(*modes: AbstractContextManager[object]) -> Iterator[None]:
    """Generated kernels would pass these modes by, so compiled graphs run their programs."""
    with ExitStack() as stack:
        for each in (dynamo.without_backends(), *modes):
            stack.enter_context(each)
        yield


def _undecided(obstacle: str, *details: str) -> _DecidedError:
    return _DecidedError("no verdict", f"{_ALL_RIGHT}, but {obstacle}", *details)


def _gap_of(report: Report) -> str:
    """With the advice in the plugin's own terms."""
    reason = report.headline.reason.partition(", or in Python unchecked=")[0]
    return reason.replace("--unchecked ", "--zooparity-unchecked ")
