"""Assertions for pytest or unittest. Neither is imported."""

from zooparity._text import printable
from zooparity.v1.report_pb2 import (
    GATE_NO_VERDICT,
    GATE_OVER_BUDGET,
    VERDICT_FAIL,
    VERDICT_PASS,
    Finding,
    FindingKind,
    Phase,
    Report,
)

__all__ = ["assert_parity"]

# Keeps this module's frames out of unittest's tracebacks, as __tracebackhide__ does for pytest.
__unittest = True

_MOST_FINDINGS = 3


def assert_parity(report: Report, *, least_coverage: float = 0) -> None:
    """Raises AssertionError unless the verdict is a pass, and within its budgets.

    A run with no verdict is no pass, and nor is one whose findings are known faults.

    `least_coverage` is the share of each side's arithmetic that must have been audited.
    """
    __tracebackhide__ = True
    if report.verdict != VERDICT_PASS:
        raise AssertionError("\n".join(map(printable, _describe(report))))
    if report.gate in (GATE_OVER_BUDGET, GATE_NO_VERDICT):
        word = "OVER BUDGET" if report.gate == GATE_OVER_BUDGET else "NO VERDICT"
        raise AssertionError(printable(f"{word}: {report.gate_reason}"))
    for side in report.sides:
        if (share := side.coverage.arithmetic_share) < least_coverage:
            names = ", ".join(each.op for each in side.coverage.unchecked)
            raise AssertionError(
                printable(f"only {share:.2%} of {side.backend} was audited; unchecked: {names}")
            )


def _describe(report: Report) -> list[str]:
    verdict = "FAIL" if report.verdict == VERDICT_FAIL else "NO VERDICT"
    lines = [
        f"{verdict}: {report.reason}",
        f"run {report.run_id}: {report.comparison.model}, seed {report.seed}",
    ]
    for finding in report.findings[:_MOST_FINDINGS]:
        lines += ["", *_describe_finding(report, finding)]
    if len(report.findings) > _MOST_FINDINGS:
        lines += ["", f"and {len(report.findings) - _MOST_FINDINGS} more in report.findings"]
    for index, side in enumerate(report.sides):
        names = [each.op for each in side.coverage.unchecked if not each.listed]
        names += [each.layer for each in side.reruns if not each.likeness and not each.listed]
        if names:
            lines.append(f"unchecked on side {index}: {', '.join(dict.fromkeys(names))}")
    return lines


def _describe_finding(report: Report, finding: Finding) -> list[str]:
    kind = FindingKind.Name(finding.kind).removeprefix("FINDING_KIND_").lower()
    side = f"side {finding.side} ({report.sides[finding.side].backend})"
    if finding.HasField("other_side"):
        pair = sorted([finding.side, finding.other_side])
        kind = "different"
        side = " and ".join(f"side {each} ({report.sides[each].backend})" for each in pair)
    lines = [f"{kind}: {side}, step {finding.step}, {_place(finding)}"]
    runs, failures = finding.frequency.runs, finding.frequency.failures
    if runs > 1:
        lines.append(f"  in {failures} of {runs} runs, first with seed {finding.seed}")
    return lines + [f"  {remark}" for remark in finding.detail.split("; ")]


def _place(finding: Finding) -> str:
    if not finding.layer:
        return "outside any operation"
    phase = Phase.Name(finding.phase).removeprefix("PHASE_").lower()
    place = f"{finding.layer}, {phase} {finding.tensor}".rstrip()
    return f"{place} ({finding.op}, {finding.implementation})" if finding.implementation else place
