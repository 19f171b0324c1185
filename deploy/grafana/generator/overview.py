"""Every case of the tracked suites, by side."""

import runs
from grafana_foundation_sdk.builders import dashboard, stat, table
from panels import (
    FULL_WIDTH,
    PROMETHEUS,
    Setting,
    choose_many,
    link,
    link_to,
    log_history,
    matrix,
    number,
    page,
    rows,
    sort_by,
    steps,
)
from queries import Status, chosen, status

# With no suite yet, the variable is empty and would match the ad-hoc runs.
SCOPE = 'suite!="", ' + chosen("suite", "model")
NAMES = ["suite", "case", "seed"]


def count(title: str, wanted: Status) -> stat.Panel:
    panel = number(title, f"count(({status(SCOPE)}) == {wanted.value}) or vector(0)")
    panel.links([link_to("The zoo at a glance", "/zoo?runs=tracked")])
    return panel.thresholds(steps("text", {1: runs.STATUS_COLORS[wanted]})).span(3)


def cases_by_side() -> table.Panel:
    return (
        table.Panel()
        .title("Models by side")
        .description("The worst over the seeds and the chosen suites.")
        .links([link_to("The zoo at a glance", "/zoo?runs=tracked")])
        .datasource(PROMETHEUS)
        .with_target(rows(f"max by (case, side) ({status(SCOPE)})"))
        .with_transformation(sort_by("case"))
        .with_transformation(matrix("case", "side"))
        .unit("string")
        .override_by_field_type("number", runs.AS_STATUS)
        .span(FULL_WIDTH)
        .height(10)
    )


def link_to_model() -> list[Setting]:
    choices = [
        f"var-{name}=${{__data.fields.{name}:percentencode}}" for name in [*NAMES, "baseline"]
    ]
    return [Setting("links", [link("By layer", "/d/zooparity-model?" + "&".join(choices)).build()])]


def build() -> dashboard.Dashboard:
    newest = f"max by (suite) (zooparity_side_completed_timestamp_seconds{{{SCOPE}}})"
    return (
        page("overview", "overview", since="14d")
        .with_variable(choose_many("suite", 'suite!=""'))
        .with_variable(choose_many("model", 'suite!="", ' + chosen("suite")))
        .with_panel(count("Sides at fault", Status.FAULT))
        .with_panel(count("Flaky", Status.FLAKY))
        .with_panel(count("Over budget", Status.OVER_BUDGET))
        .with_panel(count("No verdict", Status.NO_VERDICT))
        .with_panel(count("Accepted faults", Status.ACCEPTED))
        .with_panel(count("Passing", Status.PASS))
        .with_panel(number("Age of the stalest suite", f"time() - min({newest})", "s").span(6))
        .with_panel(runs.findings(SCOPE, NAMES))
        .with_panel(runs.without_verdict(SCOPE, NAMES).height(6))
        .with_panel(cases_by_side())
        .with_panel(runs.sides(SCOPE, NAMES).override_by_name("case", link_to_model()).height(14))
        .with_panel(
            log_history(
                "Divergence of the logits: the furthest case",
                "{{side}} from {{baseline}}",
                f"max by (baseline, side) (zooparity_side_logits_relative_l2{{{SCOPE}}})",
            )
        )
        .with_panel(
            log_history(
                "Error / bound: the worst case",
                "{{side}}",
                f"max by (side) (zooparity_side_worst_audit_ratio{{{SCOPE}}})",
            )
        )
    )
