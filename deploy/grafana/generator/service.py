"""The health of one server."""

from grafana_foundation_sdk.builders import dashboard, stat, timeseries
from grafana_foundation_sdk.models.common import BigValueTextMode
from panels import choose_one, history, listing, number, page, steps
from queries import chosen
from runs import as_link

JOB = 'job="zooparity"'
SERVER = f"{{{JOB}, {chosen('instance')}}}"


def now(title: str, metric: str, unit: str = "none") -> stat.Panel:
    return number(title, metric + SERVER, unit)


def gauges(title: str, unit: str, metrics: dict[str, str]) -> timeseries.Panel:
    lines = {name: metric + SERVER for name, metric in metrics.items()}
    return history(title, unit, lines).min(0).span(8)


def hourly(title: str, label: str, counter: str) -> timeseries.Panel:
    lines = {f"{{{{{label}}}}}": f"sum by ({label}) (increase({counter}{SERVER}[1h]))"}
    return history(title, "none", lines).min(0).span(8)


def build() -> dashboard.Dashboard:
    version = number("Version", "zooparity_build_info" + SERVER, name="{{version}}")
    alerts = listing(
        "Alerts",
        ["alertname", "severity", "instance", "suite", "case", "side", "report_url"],
        'ALERTS{alertname=~"Zooparity.*", alertstate="firing"}',
    )
    waits = {
        "oldest in the queue": "zooparity_queue_oldest_wait_seconds",
        "running": "zooparity_queue_running_seconds",
        "since it made progress": "zooparity_queue_stalled_seconds",
    }
    series = {
        "tracked={{tracked}}": "zooparity_series",
        "dropped, tracked={{tracked}}": "zooparity_series_dropped",
    }
    busy = {"busy": f"rate(zooparity_run_seconds_total{SERVER}[1h])"}
    return (
        page("service", "service", since="1d")
        .with_variable(choose_one("instance", JOB, "up"))
        .with_panel(now("Up", "up", "bool_yes_no").thresholds(steps("red", {1: "green"})))
        .with_panel(version.text_mode(BigValueTextMode.NAME))
        .with_panel(now("Waiting runs", "zooparity_queue_waiting_runs"))
        .with_panel(now("Queue limit", "zooparity_queue_limit_runs"))
        .with_panel(now("Free disk", "zooparity_state_free_bytes", "bytes"))
        .with_panel(
            now("Unsaved runs", "zooparity_state_unsaved_runs").thresholds(
                steps("text", {1: "red"})
            )
        )
        .with_panel(alerts.override_by_name("report_url", as_link("report")).height(6))
        .with_panel(hourly("Runs an hour", "verdict", "zooparity_runs_total"))
        .with_panel(hourly("Tracked runs an hour", "verdict", "zooparity_tracked_runs_total"))
        .with_panel(hourly("Findings an hour", "kind", "zooparity_findings_total"))
        .with_panel(gauges("Queue", "none", {"waiting": "zooparity_queue_waiting_runs"}))
        .with_panel(gauges("Waits", "s", waits))
        .with_panel(history("Time spent in runs", "percentunit", busy).min(0).span(8))
        .with_panel(gauges("Series", "none", series))
        .with_panel(gauges("Server memory", "bytes", {"RSS": "process_resident_memory_bytes"}))
        .with_panel(gauges("File descriptors", "none", {"open": "process_open_fds"}))
    )
