"""Assertions for pytest or unittest. Neither is imported."""

from zooparity._text import printable
from zooparity.v1.report_pb2 import GATE_NO_VERDICT, GATE_OVER_BUDGET, VERDICT_PASS, Report
from zooparity.v1.service_pb2 import SuiteResult
from zooparity.v1.suite_pb2 import OUTCOME_PASS, OUTCOME_TOLERATED

__all__ = ["assert_parity"]

# Keeps this module's frames out of unittest's tracebacks, as __tracebackhide__ does for pytest.
__unittest = True

_MOST_FINDINGS = 3


def assert_parity(report: Report | SuiteResult, *, least_coverage: float = 0) -> None:
    """Raises AssertionError unless the verdict is a pass, and within its budgets.

    A run with no verdict is no pass, and nor is one whose findings are known faults. A suite
    passes if its gate does, which tolerates those.

    `least_coverage` is the share of each side's arithmetic that must have been audited.
    """
    __tracebackhide__ = True
    if isinstance(report, SuiteResult):
        if report.report.outcome not in (OUTCOME_PASS, OUTCOME_TOLERATED):
            raise AssertionError("\n".join(map(printable, report.text.splitlines())))
        sides = [side for case in report.report.cases for side in case.report.sides]
    elif report.verdict != VERDICT_PASS or report.gate in (GATE_OVER_BUDGET, GATE_NO_VERDICT):
        raise AssertionError("\n".join(map(printable, _describe(report))))
    else:
        sides = list(report.sides)
    for side in sides:
        if (share := side.coverage.arithmetic_share) < least_coverage:
            names = ", ".join(each.op for each in side.coverage.unchecked)
            raise AssertionError(
                printable(f"only {share:.2%} of {side.backend} was audited; unchecked: {names}")
            )


def _describe(report: Report) -> list[str]:
    # Only a report that never went through the service lacks a headline.
    headline = report.headline
    word = headline.word or ("fail" if report.findings else "no verdict")
    lines = [
        f"{word.upper()}: {headline.reason or report.reason}",
        f"run {report.run_id}: {report.comparison.model}, seed {report.seed}",
        *headline.caveats,
    ]
    worded = [finding.wording for finding in report.findings if finding.HasField("wording")]
    for wording in worded[:_MOST_FINDINGS]:
        details = [*wording.evidence, *(f"{fact.name}: {fact.text}" for fact in wording.facts)]
        lines += ["", wording.title, *(f"  {line}" for line in details)]
    if len(worded) > _MOST_FINDINGS:
        lines += ["", f"and {len(worded) - _MOST_FINDINGS} more in report.findings"]
    for index, side in enumerate(report.sides):
        names = [each.op for each in side.coverage.unchecked if not each.listed]
        names += [each.layer for each in side.reruns if not each.likeness and not each.listed]
        if names:
            lines.append(f"unchecked on side {index}: {', '.join(dict.fromkeys(names))}")
    return lines
