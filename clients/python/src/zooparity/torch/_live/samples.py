"""The reports of a long run of which every Nth step is audited."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from zooparity._outputs import prepare_outputs, write_json
from zooparity.torch._live.options import Options
from zooparity.v1.report_pb2 import VERDICT_FAIL, VERDICT_PASS, Report

if TYPE_CHECKING:
    from zooparity.torch._live.recording import Recording


class Samples:
    """Each step is judged alone, so nothing grows with the length of the run.

    The files have the report that counts: one that fails, or else the first without a verdict, or
    else the latest.
    """

    def __init__(self, options: Options) -> None:
        self.judged = 0
        self.decisive: Report | None = None
        self._options = options

    @property
    def has_failed(self) -> bool:
        return self.decisive is not None and self.decisive.verdict == VERDICT_FAIL

    def judge(self, recording: Recording, notes: list[str]) -> Report:
        from zooparity.torch._live.verdicts import report_of

        def counts(report: Report) -> bool:
            is_open = self.decisive is None or self.decisive.verdict == VERDICT_PASS
            return is_open or report.verdict == VERDICT_FAIL

        # Standard output cannot be overwritten, and so gets its report only in `finish`.
        options = self._options
        options = replace(options, json=None) if options.json == "-" else options
        is_sure_to_count = counts(Report())
        report = report_of(recording, options, notes, None if is_sure_to_count else counts)
        self.judged += recording.steps
        self.decisive = report if counts(report) else self.decisive
        return report

    def withdraw_pass(self) -> None:
        """For a run whose next step could not be judged. An earlier pass must not stand for it."""
        if self.decisive is not None and self.decisive.verdict == VERDICT_PASS:
            prepare_outputs(self._options.json, self._options.html)

    def finish(self) -> None:
        if self._options.json == "-" and self.decisive is not None:
            write_json(self.decisive, "-")
