"""From a recording to its report: judges it here, sends it to a server, and writes the files."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path

import torch

from zooparity._errors import Error, NoVerdictError, UnavailableError
from zooparity._flags import Flags
from zooparity._outputs import write_json
from zooparity._program import find_program
from zooparity.torch._judging import Judge, judge_here, judge_there
from zooparity.torch._live.options import Options
from zooparity.torch._live.recording import Recording
from zooparity.torch._scratch import move
from zooparity.torch._workers.side import trace_name
from zooparity.v1.report_pb2 import Report


class UnsentWarning(UserWarning):
    """The report is the local judge's, and the server does not have it."""


def report_of(
    recording: Recording,
    options: Options,
    notes: list[str],
    deserves_files: Callable[[Report], bool] | None = None,
) -> Report:
    """Ends a step that has stopped. `options` have been prepared.

    With `deserves_files`, the recording may be judged twice.
    """
    bare = replace(options, json=None, html=None, record=None, reproducers=None)
    report = _close(recording, options if deserves_files is None else bare, notes)
    if deserves_files is not None:
        first, report = report or send(recording, bare), None
        if not deserves_files(first):
            if options.server is None or not _has_program():
                recording.trace.unlink()
                recording.release()
                return first
            options = bare
    if options.record is not None:
        move(recording.trace, kept := Path(options.record, trace_name(0)))
        recording.trace = kept
    if options.server is not None and not _has_program():
        report = send(recording, options)
    else:
        report = report or judge_locally(recording, options)
        if options.server is not None:
            try:
                report = send(recording, options)
            except Error as error:
                message = f"the report did not reach the server: {error}"
                warnings.warn(message, UnsentWarning, stacklevel=3)
    write_files(recording, report, options)
    recording.release()
    if options.record is None:
        # A script may go on for days.
        recording.trace.unlink()
    return report


def judge_locally(recording: Recording, options: Options) -> Report:
    with _local_judge(recording, options) as judge:
        return judge()


def _close(recording: Recording, options: Options, notes: list[str]) -> Report | None:
    """Also judges the trace, if that can be done where it lies. The judge starts meanwhile."""
    with ExitStack() as stack:
        stack.callback(recording.abandon_step)
        can_judge = options.record is None and _has_program()
        judge = stack.enter_context(_local_judge(recording, options)) if can_judge else None
        recording.end_step()
        recording.close(options.name, torch.initial_seed(), notes)
        return judge() if judge else None


def _local_judge(recording: Recording, options: Options) -> AbstractContextManager[Judge]:
    flags = [f"--label={label}={value}" for label, value in options.labels.items()]
    flags += [f"--unchecked={pattern}" for pattern in options.unchecked]
    flags += [f"--html={options.html}"] if options.html else []
    return judge_here([recording.trace], flags)


def send(recording: Recording, options: Options) -> Report:
    """A server takes no verdict on trust, so it gets the trace and judges that too."""
    assert options.server is not None
    flags = Flags(
        labels=options.labels,
        suite=options.suite,
        case_name=options.suite and options.name,
        seed=torch.initial_seed() if options.suite else None,
        unchecked=list(options.unchecked),
    )
    with judge_there(options.server, [recording.trace], flags) as judge:
        return judge()


def write_files(recording: Recording, report: Report, options: Options) -> None:
    if options.reproducers is not None:
        recording.write_reproducers(report, Path(options.reproducers))
    if "+" in report.sides[0].backend:
        places = ((x.wording.place, recording.side_of(x)) for x in report.findings)
        notes = (
            f"The finding in {place} is on {side}." for place, side in places if place and side
        )
        report.notes.extend(dict.fromkeys(notes))
    if options.json is not None:
        try:
            write_json(report, options.json)
        except OSError as error:
            raise NoVerdictError(f"cannot write {options.json}: {error.strerror}") from error


def _has_program() -> bool:
    try:
        return bool(find_program())
    except UnavailableError:
        return False
