"""The PromQL that several dashboards share. A scope is a list of label matchers."""

from enum import Enum

# What tells one side's latest run from another's. Ad-hoc series lack the suite, case and seed.
SIDE = "instance, suite, case, seed, model, baseline, side"


class Status(Enum):
    """Of a side, from best to worst. A fault stands until a run has checked the side again."""

    PASS = 0
    ACCEPTED = 1
    NO_VERDICT = 2
    OVER_BUDGET = 2.5
    FLAKY = 3
    FAULT = 4


def chosen(*labels: str) -> str:
    """The scope in which each label has a value that is chosen in the variable of its name."""
    # Grafana's default format leaves a double quote as it is. A raw string takes any character but
    # a backtick, so the values need escaping only as regular expressions.
    return ", ".join(f"{label}=~`${{{label}:regex}}`" for label in labels)


def by_side(metric: str, scope: str) -> str:
    return f"max by ({SIDE}) ({metric}{{{scope}}})"


def status(scope: str) -> str:
    """Each side's Status: the first of these that holds."""
    conditions = [
        (Status.FLAKY, f"zooparity_side_flaky{{{scope}}} == 1"),
        (Status.FAULT, f'zooparity_side_findings{{{scope}, accepted="false"}} > 0'),
        (Status.NO_VERDICT, f"zooparity_side_no_verdict{{{scope}}} == 1"),
        (Status.OVER_BUDGET, f"zooparity_side_over_budget{{{scope}}} == 1"),
        (Status.ACCEPTED, f'zooparity_side_findings{{{scope}, accepted="true"}} > 0'),
        (Status.PASS, f"zooparity_side_passed{{{scope}}} == 1"),
        (Status.NO_VERDICT, f"zooparity_side_passed{{{scope}}}"),
    ]
    return " or ".join(
        f"{code.value} * group by ({SIDE}) ({condition})" for code, condition in conditions
    )


def plottable(expression: str) -> str:
    """For a log axis, which has no place for 0 or NaN. Infinity is drawn as 1e9."""
    return f"clamp_max({expression} > 0, 1e9)"
