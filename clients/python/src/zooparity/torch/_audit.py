"""Audits any block of code, in the caller's own process."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from zooparity._client import Client
from zooparity._errors import Error, NoVerdictError
from zooparity._flags import StrPath
from zooparity.torch._live.options import Options
from zooparity.torch._live.recording import Recording
from zooparity.torch._live.verdicts import report_of
from zooparity.torch._scratch import scratch_folder
from zooparity.v1.report_pb2 import Report


class Audit:
    """What `with audit()` gives."""

    def __init__(self) -> None:
        self._report: Report | None = None
        self._why_none = "there is no report until the audited block has ended"

    @property
    def report(self) -> Report:
        """It is there once the block has ended, whatever the verdict."""
        if self._report is None:
            raise NoVerdictError(self._why_none)
        return self._report


def audit(
    *,
    unchecked: str | Sequence[str] = (),
    server: Client | str | None = None,
    name: str | None = None,
    labels: Mapping[str, str] | None = None,
    suite: str | None = None,
    json: StrPath | None = None,
    html: StrPath | None = None,
    record: StrPath | None = None,
    reproducers: StrPath | None = None,
) -> AbstractContextManager[Audit]:
    """Records each operator that the block runs on this thread, and audits them when it ends.

    A finding raises nothing: pass the report to `zooparity.testing.assert_parity` for that.

    Args:
        unchecked: operators, paths of modules, or shell patterns of either, that may stay
            unchecked in a pass.
        server: also gets the recording, for its history and metrics.
        name, labels, suite: what it knows the run by. The name is by default the caller's.
        json, html: files for the report. Under torchrun, each rank's has its number in its name.
        record: a folder for the trace.
        reproducers: a folder for a Python script of each wrong operator, which needs only PyTorch.

    Raises:
        BadRequestError: an argument is bad, or another audit is under way.
        NoVerdictError: no judge could be had, or the disk is full.
    """
    caller = sys._getframe(1).f_code
    name = name or (Path(caller.co_filename).stem if caller.co_name[0] == "<" else caller.co_name)
    return _auditing(
        Options(name, unchecked, server, labels or {}, suite, json, html, record, reproducers)
    )


@contextmanager
def _auditing(options: Options) -> Iterator[Audit]:
    options, result, raised = options.prepared(), Audit(), None
    try:
        with scratch_folder() as scratch:
            recording = Recording(
                scratch / "trace", options.reproducers is not None, options.streams
            )
            with recording.intercepting_calls():
                recording.begin_step()
                try:
                    yield result
                except Exception as error:
                    raised = error
                    recording.gaps.append(f"the block ended early, with {type(error).__name__}")
                except BaseException as error:
                    result._why_none = f"the audit has no report: {type(error).__name__} ended it"
                    recording.abandon_step()
                    raise
                recording.stop_step()
            result._report = report_of(recording, options, [])
    except (Error, OSError) as error:
        result._why_none = f"the audit has no report: {error}"
        if raised is None:
            raise
        # The block's own exception matters more.
        warnings.warn(result._why_none, stacklevel=3)
    if raised is not None:
        raise raised
