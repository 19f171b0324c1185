"""Compares one model under many seeds. Each seed is a comparison of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from zooparity.torch._case import Case
from zooparity.torch._comparison import Comparison
from zooparity.v1.report_pb2 import VERDICT_FAIL, VERDICT_PASS, Report, SeedResult

# Reruns of a seed that failed, before its fault is taken to depend on the data.
_CONFIRMATIONS = 8
_MOST_NAMED = 8


def compare_seeds(comparison: Comparison, case_of: Callable[[int], Case], seeds: range) -> Report:
    """The report of the first seed that did not pass, or else that of the first."""
    chosen, results = Report(), []
    for seed in seeds:
        report = comparison.run(case := case_of(seed))
        ratios = [side.repeatability.worst_ratio for side in report.sides]
        results.append(SeedResult(seed=seed, verdict=report.verdict, worst_ratio=max(ratios)))
        if seed == seeds[0] or chosen.verdict == VERDICT_PASS != report.verdict:
            chosen = _confirmed(report, comparison, case)
        # Only the report that is returned needs these.
        comparison = replace(comparison, explain=False)
        if chosen.verdict == VERDICT_FAIL:
            comparison = replace(comparison, reproducers=None)
        if chosen.verdict != VERDICT_PASS and (comparison.until_fail or not chosen.findings):
            break
    chosen.seeds.extend(results)
    chosen.notes.insert(0, _summary(results, len(seeds), chosen.seed))
    return chosen


def _confirmed(report: Report, comparison: Comparison, case: Case) -> Report:
    """Only the same work again can tell a race from a fault that depends on the data."""
    if report.verdict != VERDICT_FAIL or comparison.repeat > 1:
        return report
    alone = replace(comparison, repeat=_CONFIRMATIONS, until_fail=False, explain=False)
    again = replace(alone, reproducers=None, suite=None).run(case)
    failures = max(side.repeatability.frequency.failures for side in again.sides)
    runs = max(side.repeatability.frequency.runs for side in again.sides)
    flaky = ", so the fault is flaky" if failures < runs else ""
    report.notes.append(f"Seed {case.seed} failed in {failures} of {runs} more runs{flaky}.")
    return report


def _summary(results: list[SeedResult], asked: int, shown: int) -> str:
    failed = [str(each.seed) for each in results if each.verdict == VERDICT_FAIL]
    passed = sum(each.verdict == VERDICT_PASS for each in results)
    named = ", ".join(failed[:_MOST_NAMED] + ["..."] * (len(failed) > _MOST_NAMED))
    return (
        f"{len(results)} of {asked} seeds were run: {passed} passed"
        + (f" and {len(failed)} failed ({named})" if failed else "")
        + f". This report is of seed {shown}."
    )
