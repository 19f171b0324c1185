"""The runs that feed no trend and no alert: pull requests, other branches, single comparisons."""

import runs
from grafana_foundation_sdk.builders import dashboard
from layers import add_layer_charts
from panels import choose_many, choose_one, page
from queries import chosen

AD_HOC = 'suite=""'
# An ad-hoc run is no case, and so has no history.
TO_REPORT = ["report_url"]


def build() -> dashboard.Dashboard:
    board = (
        page("ad-hoc", "ad-hoc runs", since="1d")
        .with_variable(choose_one("model", AD_HOC))
        .with_variable(choose_one("baseline", f"{AD_HOC}, {chosen('model')}"))
        .with_variable(choose_many("side", f"{AD_HOC}, {chosen('model', 'baseline')}"))
        .with_panel(runs.sides(AD_HOC, ["model"], TO_REPORT).height(10))
        .with_panel(runs.findings(AD_HOC, ["model"], TO_REPORT))
    )
    return add_layer_charts(board, f"{AD_HOC}, {chosen('model', 'baseline', 'side')}")
