"""Each way that a run can end, taken through every place where a verdict shows."""

import json
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from browser import chromium, facts, opened
from dashboards import ACCEPTED, AT_FAULT, FLAKY, NO_VERDICT, OVER_BUDGET, PASS, Dashboard
from driver import Server, eventually, pack_noise
from onnx_models import small_classifier
from prometheus import Prometheus, shipped_config
from zooparity import Client, Error
from zooparity.testing import assert_parity
from zooparity.v1.report_pb2 import Gate

junitparser = pytest.importorskip("junitparser")

# fp64 against fp32 differs in every phase, on any processor.
SIDES = ["reference", "onednn"]
FAULT = "scaled-output:side=1,layer=conv"
GROWN = f"{FAULT},factor=2"
CRASH = "sticky-fault:side=1,layer=conv"
KNOWN = {"name": "old", "reason": "reported upstream", "layer": "*"}
ENDLESS = {"steps": 10000, "repeat": 100, "lr": 0}
OVERFLOW = {"lr": 1e38, "steps": 3}


@dataclass
class Ending:
    # The word of a suite for the case, and that of the history for the run.
    outcome: str
    state: str
    keys: dict = field(default_factory=dict)
    known: dict | None = None
    # The keys of the case's run before. It passes unless they say otherwise.
    before: dict = field(default_factory=dict)
    fail_on_new: bool = False
    cancelled: bool = False
    # What the dashboard shows for side 1, and the alerts, if they do not follow from the outcome.
    status: float | None = None
    alerts: set | None = None


ENDINGS = {
    "pass": Ending("pass", "pass"),
    "pass after a fault": Ending("pass", "pass", before={"inject": FAULT}),
    "pass after no verdict": Ending("pass", "pass", before=OVERFLOW),
    "wrong": Ending("fail", "fail", {"inject": FAULT}),
    "crash": Ending("fail", "fail", {"inject": CRASH, "steps": 2}),
    "flaky": Ending(
        "fail",
        "fail",
        {"inject": f"{FAULT},rate=0.5", "repeat": 8},
        status=FLAKY,
        alerts={"ZooparityFlaky"},
    ),
    "wrong, then cancelled": Ending(
        "fail", "fail", {"inject": f"{FAULT},step=0", **ENDLESS}, cancelled=True
    ),
    "known": Ending("tolerated", "fail", {"inject": FAULT}, {**KNOWN, "largest_error": 0.002}),
    "known, and grown": Ending(
        "fail", "fail", {"inject": GROWN}, {**KNOWN, "largest_error": 0.002}
    ),
    "known crash": Ending("no verdict", "fail", {"inject": CRASH}, KNOWN),
    "known NaN": Ending("no verdict", "fail", {"inject": "unwritten-tail:layer=conv"}, KNOWN),
    "known, then cancelled": Ending(
        "no verdict", "fail", {"inject": f"{FAULT},step=0", **ENDLESS}, KNOWN, cancelled=True
    ),
    # A baseline speaks for one job. The fault is still on the main branch.
    "in the baseline": Ending(
        "tolerated",
        "fail",
        {"inject": FAULT},
        before={"inject": FAULT},
        fail_on_new=True,
        status=AT_FAULT,
        alerts={"ZooparityFault"},
    ),
    "in the baseline, and grown": Ending(
        "fail", "fail", {"inject": GROWN}, before={"inject": FAULT}, fail_on_new=True
    ),
    "a crash in the baseline": Ending(
        "no verdict",
        "fail",
        {"inject": CRASH},
        before={"inject": CRASH},
        fail_on_new=True,
        status=AT_FAULT,
        alerts={"ZooparityFault", "ZooparityNoVerdict"},
    ),
    "over budget": Ending("over budget", "over_budget", {"budgets": {"logits": 1e-12}}),
    "overflow": Ending("no verdict", "inconclusive", OVERFLOW),
    "overflow after a fault": Ending(
        "no verdict",
        "inconclusive",
        OVERFLOW,
        before={"inject": FAULT},
        status=AT_FAULT,
        alerts={"ZooparityFault", "ZooparityNoVerdict"},
    ),
    "a missing side": Ending(
        "no verdict",
        "inconclusive",
        {"sides": [*SIDES, "cudnn:device=200"]},
    ),
    "past its deadline": Ending("no verdict", "cancelled", {**ENDLESS, "deadline": 0.2}),
    "cancelled": Ending("no verdict", "cancelled", ENDLESS, cancelled=True),
    "data that the server lacks": Ending("refused", "refused", {"data": "absent.rec"}),
    "data that the client cannot send": Ending("refused", "refused", {"data": "damaged.rec"}),
    "refused after a fault": Ending(
        "refused",
        "refused",
        {"data": "absent.rec"},
        before={"inject": FAULT},
        status=AT_FAULT,
        alerts={"ZooparityFault", "ZooparityNoVerdict"},
    ),
}


@dataclass
class Shown:
    gate: str
    code: int
    junit: list
    status: float
    alerts: set


BY_OUTCOME = {
    "pass": Shown("passed", 0, [], PASS, set()),
    "tolerated": Shown("tolerated", 0, ["Skipped"], ACCEPTED, set()),
    "fail": Shown("failed", 1, ["Failure"], AT_FAULT, {"ZooparityFault"}),
    "over budget": Shown("over_budget", 1, ["Failure"], OVER_BUDGET, {"ZooparityOverBudget"}),
    "refused": Shown("no_verdict", 2, ["Error"], NO_VERDICT, {"ZooparityNoVerdict"}),
    "no verdict": Shown("no_verdict", 3, ["Error"], NO_VERDICT, {"ZooparityNoVerdict"}),
}
HEADLINES = {
    "pass": "pass",
    "fail": "fail",
    "over_budget": "over budget",
    "inconclusive": "no verdict",
}


@dataclass
class Ended:
    folder: Path
    code: int
    output: str
    run: object


def start_suite(server, folder, name, keys, known=None, flags=()):
    suite = {
        "name": "nightly",
        "sides": SIDES,
        "batch": 2,
        "models": [{"model": "net.onnx", "name": name, **keys}],
        "accept": [known] if known else [],
    }
    (folder / "suite.yaml").write_text(json.dumps(suite))
    files = ["--json", "out.json", "--junit", "out.xml", "--markdown", "out.md"]
    remote = ["--server", server.address, "--label", "branch=main", "--no-reproducers"]
    command = ["zooparity", "suite", "suite.yaml", *files, *remote, *flags]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def bring_about(server, client, folder, name, ending):
    small_classifier().save(folder / "net.onnx")
    records = pack_noise(folder).read_bytes()
    (folder / "damaged.rec").write_bytes(records[: len(records) // 2 + 1])
    start_suite(server, folder, name, ending.before).communicate()
    (folder / "out.json").rename(folder / "before.json")
    flags = ["--baseline", "before.json", "--fail-on", "new"] if ending.fail_on_new else []
    job = start_suite(server, folder, name, ending.keys, ending.known, flags)
    if ending.cancelled:
        run_id = server.await_run("running")
        eventually(
            lambda: "step 0" not in (seen := client.run(run_id).progress.activity)
            and "step" in seen
        )
        client.cancel(run_id)
    output, _ = job.communicate()
    return Ended(folder, job.returncode, output, next(iter(client.runs())))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A server that has seen every ending and then died, its successor, and their Prometheus."""
    state = tmp_path_factory.mktemp("state")
    with Server("--allow-injection", "--state", state) as server, Client(server.address) as client:
        ended = {
            name: bring_about(server, client, tmp_path_factory.mktemp("job"), name, ending)
            for name, ending in ENDINGS.items()
        }
        gauges = {line for line in server.metrics().splitlines() if "baseline=" in line}
        server.end(signal.SIGKILL)
        server.start()
        assert gauges == {line for line in server.metrics().splitlines() if "baseline=" in line}
        config = shipped_config(server.metrics_address)
        with (
            Prometheus(tmp_path_factory.mktemp("prometheus"), config) as prometheus,
            chromium() as browser,
        ):
            # By the third scrape, the rules have seen the first.
            eventually(lambda: prometheus.rows("count_over_time(zooparity_side_passed[1m]) > 2"))
            eventually(lambda: prometheus.rows('ALERTS{alertname="ZooparityOverBudget"}'))
            yield server, client, prometheus, browser, ended


def check_job(name, ending, shown, ended):
    assert ended.code == shown.code
    word = "pass" if ending.outcome == "tolerated" else ending.outcome
    headline = f"{word.upper()}: nightly: 1 {ending.outcome}"
    assert ended.output.splitlines()[-1].startswith(headline)
    assert (ended.folder / "out.md").read_text().startswith(f"## {headline}")
    result = json.loads((ended.folder / "out.json").read_text())
    assert result["outcome"] == "OUTCOME_" + ending.outcome.upper().replace(" ", "_")
    [[case]] = junitparser.JUnitXml.fromfile(str(ended.folder / "out.xml"))
    assert [type(each).__name__ for each in case.result] == shown.junit
    assert ended.run.comparison.case_name == name


def check_history(ending, shown, run, server, client, browser):
    assert Gate.Name(run.gate) == "GATE_" + shown.gate.upper()
    passes = server.states("--limit", 100, "--verdict", "pass")
    assert (run.run_id in passes) == (ending.outcome == "pass")
    listed = server.states("--limit", 100)[run.run_id]
    assert listed.startswith("pass") == (ending.outcome == "pass")
    again = server.runs("show", run.run_id, "--html", "page.html")
    assert again.returncode == shown.code
    if ending.state not in HEADLINES:
        with pytest.raises(Error):
            client.report(run.run_id)
        return

    report = client.report(run.run_id)
    assert report.gate == run.gate
    word = "tolerated" if ending.outcome == "tolerated" else HEADLINES[ending.state]
    assert report.headline.word == word
    assert again.stdout.startswith(word.upper() + ": ")
    with opened(browser, Path("page.html").resolve().as_uri()) as page:
        assert page.locator("h1 .verdict").text_content() == word
        assert facts(page.locator("header"))["gate"] == shown.gate.replace("_", " ")
    if ending.outcome == "pass":
        assert_parity(report)
    else:
        with pytest.raises(AssertionError, match=f"^{word.upper()}: "):
            assert_parity(report)


def check_monitoring(name, ending, shown, prometheus):
    side = f'{{case="{name}", side="{SIDES[1]}"}}'
    assert prometheus.values(f"zooparity_side_passed{side}") == [ending.outcome == "pass"]
    [latest] = prometheus.rows(f"zooparity_side_latest_run_info{side}")
    assert (latest["gate"], latest["verdict"]) == (shown.gate, ending.state)
    if shown.gate == "no_verdict":
        assert not prometheus.rows(f'zooparity_side_passed{{case="{name}"}} == 1')

    grid = Dashboard(prometheus, "overview").rows("Models by side")
    [cell] = [row for row in grid if (row["case"], row["side"]) == (name, SIDES[1])]
    assert cell["Value"] == (shown.status if ending.status is None else ending.status)
    alerts = prometheus.rows(f'ALERTS{{case="{name}", alertstate="firing"}}')
    expected = shown.alerts if ending.alerts is None else ending.alerts
    assert sorted(alert["alertname"] for alert in alerts) == sorted(expected)


@pytest.mark.parametrize("name", ENDINGS)
def test_every_place_agrees_on_how_a_run_ended(world, name):
    server, client, prometheus, browser, ended = world
    ending = ENDINGS[name]
    shown = BY_OUTCOME[ending.outcome]
    check_job(name, ending, shown, ended[name])
    check_history(ending, shown, ended[name].run, server, client, browser)
    check_monitoring(name, ending, shown, prometheus)


def test_the_counters_count_only_the_passes_as_passes(world):
    _, _, prometheus, _, _ = world
    passes = sum(ending.outcome == "pass" for ending in ENDINGS.values())
    passes += sum(not ending.before for ending in ENDINGS.values())
    for counter in ("zooparity_runs_total", "zooparity_tracked_runs_total"):
        assert prometheus.values(f'{counter}{{verdict="pass"}}') == [passes]
