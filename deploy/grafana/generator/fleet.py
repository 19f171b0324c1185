"""The hosts behind one server."""

from grafana_foundation_sdk.builders import dashboard, stat
from panels import Figure, choose_one, history, listing, number, page, steps
from runs import as_link
from service import JOB, SERVER


def total(title: str, metric: str) -> stat.Panel:
    return number(title, f"sum({metric}{SERVER})")


def build() -> dashboard.Dashboard:
    def figure(title: str, metric: str) -> Figure:
        return Figure(title, f"sum by (host) ({metric}{SERVER})")

    hosts = listing(
        "Hosts",
        ["host", "kind", "version", "Up", "Busy", "Slots", "Drained", "Suspect"],
        f"sum by (host, kind, version) (zooparity_host_info{SERVER})",
        figure("Up", "zooparity_host_up"),
        figure("Busy", "zooparity_host_busy_slots"),
        figure("Slots", "zooparity_host_slots"),
        figure("Drained", "zooparity_host_drained"),
        figure("Suspect", "zooparity_host_suspect"),
    )
    suspects = listing(
        "Hosts that failed where their like passed",
        ["host", "report_url"],
        f"zooparity_host_suspect{SERVER} == 1",
    )
    slots = {
        "busy": f"sum(zooparity_host_busy_slots{SERVER})",
        "up": f"sum(zooparity_host_slots{SERVER} * zooparity_host_up{SERVER})",
        "waiting runs": f"sum(zooparity_queue_waiting_runs{SERVER})",
    }
    runs = f"increase(zooparity_host_runs_total{SERVER}[1h])"
    failures = runs.replace("{", '{verdict="fail", ', 1)
    connected = number("NATS", "zooparity_fleet_connected" + SERVER, "bool_yes_no")
    return (
        page("fleet", "fleet", since="1d")
        .with_variable(choose_one("instance", JOB, "zooparity_fleet_connected"))
        .with_panel(connected.thresholds(steps("red", {1: "green"})))
        .with_panel(total("Hosts up", "zooparity_host_up"))
        .with_panel(total("Drained", "zooparity_host_drained"))
        .with_panel(
            total("Suspect", "zooparity_host_suspect").thresholds(steps("text", {1: "red"}))
        )
        .with_panel(total("Busy slots", "zooparity_host_busy_slots"))
        .with_panel(total("Waiting runs", "zooparity_queue_waiting_runs"))
        .with_panel(suspects.override_by_name("report_url", as_link("report")).height(5))
        .with_panel(hosts.height(10))
        .with_panel(history("Slots", "none", slots).min(0).span(8))
        .with_panel(
            history("Runs an hour", "none", {"{{host}}": f"sum by (host) ({runs})"}).span(8)
        )
        .with_panel(
            history("Failures an hour", "none", {"{{host}}": f"sum by (host) ({failures})"}).span(8)
        )
    )
