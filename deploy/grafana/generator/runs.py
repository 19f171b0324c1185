"""Tables of the latest runs, which link to their reports, histories and reproducers."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.models import dashboard as schema
from panels import Figure, Setting, link, listing, sort_by, steps
from queries import SIDE, Status, by_side, status

STATUS_COLORS = {
    Status.PASS: "green",
    Status.ACCEPTED: "blue",
    Status.NO_VERDICT: "yellow",
    Status.OVER_BUDGET: "purple",
    Status.FLAKY: "orange",
    Status.FAULT: "red",
}
STATUS_WORDS = {
    str(code.value): schema.ValueMappingResult(code.name.lower().replace("_", " "), color)
    for code, color in STATUS_COLORS.items()
}
NOT_RUN = schema.DashboardSpecialValueMapOptions(
    schema.SpecialValueMatch.NULL_AND_NAN, schema.ValueMappingResult("not run")
)
AS_STATUS = [
    Setting("unit", "none"),
    Setting("mappings", [schema.ValueMap(STATUS_WORDS), schema.SpecialValueMap(NOT_RUN)]),
    # A cell that no mapping colours would take the green of Grafana's default thresholds.
    Setting("color", {"mode": "fixed", "fixedColor": "transparent"}),
    Setting("thresholds", steps("transparent", {}).build()),
    Setting("custom.cellOptions", {"type": "color-background"}),
]
SCIENTIFIC = [Setting("unit", "sci"), Setting("decimals", 1)]
SECONDS = [Setting("unit", "s")]
# The labels that hold the addresses of a tracked run's pages.
OF_CASE = ("report_url", "history_url")


def as_link(word: str) -> list[Setting]:
    """For a column of addresses: shows `word` in place of each."""
    shorten = schema.DashboardRegexMapOptions(".+", schema.ValueMappingResult(word))
    return [
        Setting("displayName", word),
        Setting("mappings", [schema.RegexMap(shorten)]),
        # Without :raw, Grafana would encode the address a second time.
        Setting("links", [link(word, "${__value.raw:raw}").target_blank(True).build()]),
    ]


def with_links(panel: table.Panel, addresses: Sequence[str]) -> table.Panel:
    for label in addresses:
        panel.override_by_name(label, as_link(label.removesuffix("_url")))
    return panel


def sides(scope: str, names: Sequence[str], pages: Sequence[str] = OF_CASE) -> table.Panel:
    """The worst first. `names` are the labels that say which run a row is of."""
    figures = [
        Figure("status", status(scope), AS_STATUS),
        Figure("logits", by_side("zooparity_side_logits_relative_l2", scope), SCIENTIFIC),
        Figure("error / bound", by_side("zooparity_side_worst_audit_ratio", scope), SCIENTIFIC),
        Figure("step", by_side("zooparity_side_step_seconds", scope), SECONDS),
        Figure(
            "age",
            "time() - " + by_side("zooparity_side_completed_timestamp_seconds", scope),
            SECONDS,
        ),
    ]
    details = [*pages, "commit", "library", "device"]
    info = f"group by ({SIDE}, {', '.join(details)}) (zooparity_side_info{{{scope}}})"
    columns = [*names, "baseline", "side", *(figure.title for figure in figures), *details]
    return (
        with_links(listing("Latest runs", columns, info, *figures), pages)
        .description(
            "Logits: their relative L2 distance from the baseline's, in the first step. "
            "Error / bound: that of the side's worst result; above 1 is a fault."
        )
        .with_transformation(sort_by("status", descending=True))
    )


def without_verdict(scope: str, names: Sequence[str]) -> table.Panel:
    columns = [*names, "verdict", "commit", *OF_CASE]
    latest = f'zooparity_side_latest_run_info{{{scope}, gate="no_verdict"}}'
    panel = listing("Cases with no verdict", columns, f"group by ({', '.join(columns)}) ({latest})")
    panel.description("Their latest run was refused, cancelled or not checked to its end.")
    return with_links(panel, OF_CASE)


def findings(scope: str, names: Sequence[str], pages: Sequence[str] = OF_CASE) -> table.Panel:
    links = [*pages, "reproducer_url"]
    columns = [*names, "side", "kind", "layer", "phase", "accepted", *links]
    return (
        with_links(listing("Findings", columns, f"zooparity_finding_info{{{scope}}}"), links)
        .description("The first 10 of each side's latest verdict. Its report has them all.")
        .with_transformation(sort_by("accepted"))
    )
