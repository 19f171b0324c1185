"""One case of a tracked suite: by layer and phase, and over time."""

import runs
from grafana_foundation_sdk.builders import dashboard
from layers import add_layer_charts
from panels import choose_many, choose_one, history, log_history, page
from queries import chosen

RUN = 'suite!="", ' + chosen("suite", "case", "seed", "baseline")
SCOPE = f"{RUN}, {chosen('side')}"
DIVERGENCE = "zooparity_layer_divergence_relative_l2"
AUDIT_RATIO = "zooparity_layer_audit_ratio"


def add_histories(board: dashboard.Dashboard) -> dashboard.Dashboard:
    def of_sides(metric: str) -> str:
        return f"max by (side) ({metric}{{{SCOPE}}})"

    def of_phases(metric: str) -> str:
        return f"max by (side, phase) ({metric}{{{SCOPE}}})"

    def of_layer(metric: str) -> str:
        return f"max by (side, phase, tensor) ({metric}{{{SCOPE}, {chosen('layer')}}})"

    side, phase, tensor = "{{side}}", "{{side}} {{phase}}", "{{side}} {{phase}} {{tensor}}"
    logits = of_sides("zooparity_side_logits_relative_l2")
    return (
        board.with_row(dashboard.Row("Over time"))
        .with_panel(log_history("Divergence of the logits", side, logits).span(8))
        .with_panel(history("Loss", "none", {side: of_sides("zooparity_loss")}).span(8))
        .with_panel(
            history("Step time", "s", {side: of_sides("zooparity_side_step_seconds")}).span(8)
        )
        .with_panel(log_history("Divergence: the furthest layer", phase, of_phases(DIVERGENCE)))
        .with_panel(log_history("Error / bound: the worst layer", phase, of_phases(AUDIT_RATIO)))
        .with_panel(log_history("Divergence of $layer", tensor, of_layer(DIVERGENCE)))
        .with_panel(log_history("Error / bound of $layer", tensor, of_layer(AUDIT_RATIO)))
    )


def build() -> dashboard.Dashboard:
    board = (
        page("model", "one model", since="14d")
        .with_variable(choose_one("suite", 'suite!=""'))
        .with_variable(choose_one("case", chosen("suite")))
        .with_variable(choose_one("seed", chosen("suite", "case")))
        .with_variable(choose_one("baseline", chosen("suite", "case", "seed")))
        .with_variable(choose_many("side", RUN))
        .with_variable(choose_one("layer", RUN, AUDIT_RATIO))
        .with_panel(runs.sides(SCOPE, ["model"]).height(6))
        .with_panel(runs.findings(SCOPE, []).height(6))
    )
    return add_histories(add_layer_charts(board, SCOPE))
