"""From a recording to its report: judges it here, sends it to a server, and writes the files."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from zooparity._errors import Error, UnavailableError
from zooparity._flags import Flags
from zooparity._outputs import write_json
from zooparity._program import find_program
from zooparity.torch._judging import judge_here, judge_there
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
    """`options` have been prepared. With `deserves_files`, the recording may be judged twice."""
    recording.close(options.name, torch.initial_seed(), notes)
    if deserves_files is not None:
        bare = replace(options, json=None, html=None, record=None, reproducers=None)
        first = judge_locally(recording, bare) if _has_program() else send(recording, bare)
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
        report = judge_locally(recording, options)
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
    flags = [f"--label={label}={value}" for label, value in options.labels.items()]
    flags += [f"--unchecked={pattern}" for pattern in options.unchecked]
    flags += [f"--html={options.html}"] if options.html else []
    with judge_here([recording.trace], flags) as judge:
        return judge()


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
        write_json(report, options.json)


def _has_program() -> bool:
    try:
        return bool(find_program())
    except UnavailableError:
        return False
