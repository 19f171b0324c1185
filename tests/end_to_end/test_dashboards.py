"""The dashboards and alerts, against a real Prometheus that scraped real runs."""

import json
import re
import subprocess
import sys
import urllib.parse
from pathlib import Path

import pytest
import yaml
from dashboards import ACCEPTED, AT_FAULT, DASHBOARDS, FLAKY, NO_VERDICT, PASS, Dashboard
from driver import Server, compare_file, eventually, http, zooparity
from fleet import Fleet
from onnx_models import Model
from prometheus import DEPLOY, Prometheus, shipped_config

NAMES = ["overview", "model", "ad-hoc", "service"]

# fp64 against fp32 differs in every phase, on any processor.
SIDES = ("reference", "onednn:layout=nchw")
SUITE = 'nightly "a.b" (c|d)'
FAULTY = "faulty [1] 'x'+y\\z & 50%"
LAYER = '/conv.0 "a" (b)'
FAULT = "scaled-output:side=1,factor=1.5"


def save_network(path):
    model = Model()
    x = model.Conv("x", model.weight(4, 3, 3, 3), name=LAYER)
    x = model.Conv(model.Relu(x, name="relu"), model.weight(4, 4, 3, 3), name="another_conv")
    model.classify(x, 4)
    return model.save(path)


def run_suite(server, folder, cases, *labels):
    suite = {
        "name": SUITE,
        "sides": list(SIDES),
        "batch": 2,
        "models": [{"model": "net.onnx", "name": name, **flags} for name, flags in cases.items()],
        "accept": [{"name": "old", "reason": "reported upstream", "case": "known", "layer": "*"}],
    }
    (folder / "suite.yaml").write_text(yaml.safe_dump(suite))
    flags = [f"--label={label}" for label in ("branch=main", "commit=abc123", *labels)]
    done = zooparity("suite", "suite.yaml", "--server", server.address, *flags, cwd=folder)
    assert done.returncode == 1, done.stdout + done.stderr


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """It has seen a suite on main with a case of each status, and then two ad-hoc failures."""
    folder = tmp_path_factory.mktemp("dashboards")
    save_network(folder / "net.onnx")
    with (
        Server("--allow-injection", "--state", folder / "state") as server,
        Prometheus(folder, shipped_config(server.metrics_address)) as running,
    ):
        cases = {
            "healthy": {},
            FAULTY: {"inject": FAULT},
            "known": {"inject": FAULT},
            "flaky": {"inject": f"{FAULT},rate=0.5", "repeat": 8},
            "overflowing": {"lr": 1e38, "steps": 3},
        }
        run_suite(server, folder, cases)
        run_suite(server, folder, {"known": {}, "healthy": {"inject": FAULT}}, "pull_request=7")
        own = {"model": save_network(folder / "own (v2).onnx"), "batch": 2, "no_reproducers": True}
        assert compare_file(SIDES, server=server.address, inject=FAULT, **own).code == 1
        # A rate needs two scrapes; and by the second, the rules have seen the first.
        last_run = 'zooparity_side_passed{model=~"own.*"}'
        eventually(lambda: running.rows(f"count_over_time({last_run}[1m]) > 2"))
        eventually(lambda: len(running.rows("ALERTS")) >= 3)
        yield running


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A Prometheus that has seen one host of three fail alone."""
    folder = tmp_path_factory.mktemp("fleet")
    with (
        Fleet(folder) as running,
        Prometheus(folder, shipped_config(running.server.metrics_address)) as scraper,
    ):
        running.add("good", "also-good")
        running.add("bad", flags=["--inject", FAULT])
        assert running.compare(each_host=True, no_reproducers=True).code == 1
        eventually(lambda: scraper.rows("count_over_time(zooparity_host_up[1m]) > 2"))
        eventually(lambda: scraper.rows('ALERTS{alertname="ZooparityHostSuspect"}'))
        yield scraper


def open_dashboard(prometheus, name):
    choices = {"case": FAULTY, "layer": LAYER} if name == "model" else {}
    return Dashboard(prometheus, name, **choices)


def fields_named_by(panel):
    """The columns that its transformations take from the queries."""
    for transformation in panel.get("transformations", []):
        options = transformation["options"]
        yield from options.get("includeByName", [])
        yield from (options[key] for key in ("rowField", "columnField") if key in options)


def test_the_json_is_what_the_generator_writes(tmp_path):
    pytest.importorskip("grafana_foundation_sdk")
    generator = DEPLOY / "grafana/generator/generate.py"
    subprocess.run([sys.executable, "-B", generator, tmp_path], check=True)
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert written == {path.name: path.read_text() for path in DASHBOARDS.iterdir()}
    assert set(written) == {f"zooparity-{name}.json" for name in (*NAMES, "fleet")}


def test_every_query_goes_to_the_provisioned_datasource():
    provisioned = DEPLOY / "grafana/provisioning/datasources/zooparity.yml"
    [source] = yaml.safe_load(provisioned.read_text())["datasources"]
    text = "".join(path.read_text() for path in DASHBOARDS.iterdir())
    used = {json.loads(each)["uid"] for each in re.findall(r'"datasource": (\{.*?\})', text, re.S)}
    assert used == {source["uid"]}


@pytest.mark.parametrize("name", NAMES)
def test_every_query_returns_what_its_panel_shows(prometheus, name):
    check_queries(open_dashboard(prometheus, name))


def check_queries(dashboard):
    assert len(dashboard.panels) >= 10
    for title, panel in dashboard.panels.items():
        fields = set()
        for target in panel["targets"]:
            rows = dashboard.ask(target)
            assert rows, title
            labels = set().union(*rows)
            assert set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", ""))) <= labels
            fields |= labels | {f"Value #{target['refId']}"}
        assert set(fields_named_by(panel)) <= fields, title


@pytest.mark.parametrize("name", NAMES)
def test_the_links_lead_to_reports_and_reproducers(prometheus, name):
    dashboard = open_dashboard(prometheus, name)
    addresses = {
        (column, row[column])
        for title in dashboard.panels
        if dashboard.panels[title]["type"] == "table"
        for column, template in dashboard.links(title)
        if template == "${__value.raw:raw}"
        for row in dashboard.rows(title)
        if column in row
    }
    expected = {
        "service": {"report_url"},
        "ad-hoc": {"report_url", "reproducer_url"},
    }.get(name, {"report_url", "history_url", "reproducer_url"})
    assert {column for column, _ in addresses} == expected
    for column, address in addresses:
        with http.open(address) as response:
            assert response.status == 200
            assert (response.headers.get_content_type() == "text/html") == (
                column != "reproducer_url"
            )
            if column == "history_url":
                assert b"over time" in response.read()
            if column == "reproducer_url":
                Path("reproducer").write_bytes(response.read())
    if name == "model":
        replayed = zooparity("replay", "reproducer")
        assert replayed.returncode == 1
        assert LAYER in replayed.stdout


@pytest.mark.parametrize("name", NAMES)
def test_each_dashboard_links_to_the_pages_of_the_server(prometheus, name):
    dashboard = open_dashboard(prometheus, name)
    [server] = dashboard.variables["url"]
    links = {link["url"] for link in dashboard.own_links if link["type"] == "link"}
    assert len(links) >= 4
    for link in links:
        with http.open(link.replace("${url:raw}", server)) as response:
            assert response.headers.get_content_type() == "text/html"


def test_the_overview_shows_each_status_and_no_ad_hoc_run(prometheus):
    overview = Dashboard(prometheus, "overview")
    shown = {(row["case"], row["side"]): row["Value"] for row in overview.rows("Models by side")}
    statuses = {"healthy": PASS, FAULTY: AT_FAULT, "known": ACCEPTED, "flaky": FLAKY}
    assert [shown.pop(("overflowing", side)) for side in SIDES] == [NO_VERDICT, NO_VERDICT]
    assert shown == {
        **{(case, SIDES[0]): PASS for case in statuses},
        **{(case, SIDES[1]): status for case, status in statuses.items()},
    }
    for title in ["Sides at fault", "Flaky", "Accepted faults"]:
        assert overview.rows(title) == [{"Value": 1}]
    assert {row["case"] for row in overview.rows("Findings")} == {FAULTY, "known", "flaky"}


def test_a_cell_without_a_status_is_not_green():
    cells = [
        {setting["id"]: setting["value"] for setting in override["properties"]}
        for path in DASHBOARDS.iterdir()
        for panel in json.loads(path.read_text())["panels"]
        for override in panel.get("fieldConfig", {}).get("overrides", [])
    ]
    coloured = [cell for cell in cells if "custom.cellOptions" in cell]
    assert coloured
    for cell in coloured:
        assert cell["thresholds"]["steps"][0]["color"] == "transparent"


def test_the_ad_hoc_dashboard_shows_the_rest(prometheus):
    findings = Dashboard(prometheus, "ad-hoc", model="own (v2).onnx").rows("Findings")
    assert sorted(row["model"] for row in findings) == ["net.onnx", "own (v2).onnx"]


def test_a_case_links_to_its_layers_in_network_order(prometheus):
    overview = Dashboard(prometheus, "overview")
    row = next(row for row in overview.rows("Latest runs") if row["case"] == FAULTY)
    link = re.sub(
        r"\$\{__data\.fields\.(\w+):percentencode\}",
        lambda match: urllib.parse.quote(row[match[1]], safe=""),
        dict(overview.links("Latest runs"))["case"],
    )
    name, query = link.removeprefix("/d/zooparity-").split("?")
    choices = {key.removeprefix("var-"): value for key, value in urllib.parse.parse_qsl(query)}

    bars = Dashboard(prometheus, name, **choices).rows("Error / bound: forward")
    ratios = {
        bar["place"].partition(" ")[2]: bar["Value"]
        for bar in sorted(bars, key=lambda bar: bar["place"])
        if bar["side"] == SIDES[1]
    }
    in_order = [LAYER, "another_conv", "fc"]
    assert [layer for layer in ratios if layer in in_order] == in_order
    assert [layer for layer, ratio in ratios.items() if ratio > 1] == [LAYER]


def test_only_tracked_faults_that_are_not_accepted_alert(prometheus):
    assert len(prometheus.rows('zooparity_side_findings{suite="", accepted="false"} > 0')) == 2
    alerts = prometheus.get("alerts")["alerts"]
    assert sorted(
        (each["labels"]["alertname"], each["labels"].get("case"), each["state"]) for each in alerts
    ) == [
        ("ZooparityFault", FAULTY, "firing"),
        ("ZooparityFlaky", "flaky", "firing"),
        ("ZooparityNoVerdict", "overflowing", "firing"),
    ]
    for alert in alerts:
        assert alert["labels"].get("side", SIDES[1]) == SIDES[1]
        with http.open(alert["annotations"]["report"]) as response:
            assert response.status == 200


def test_the_rules_name_only_metrics_that_exist(prometheus, fleet):
    rules = (DEPLOY / "prometheus/alerts.yml").read_text()
    # A name between colons is one that a rule records.
    named = set(re.findall(r"(?<!:)\bzooparity_\w+", rules))
    assert named
    assert named <= {*prometheus.get("label/__name__/values"), *fleet.get("label/__name__/values")}


def test_the_fleet_dashboard_and_its_alert_show_the_suspect(fleet):
    dashboard = Dashboard(fleet, "fleet")
    check_queries(dashboard)
    [suspect] = dashboard.rows("Hosts that failed where their like passed")
    [alert] = fleet.rows('ALERTS{alertname=~"ZooparityHost.*", alertstate="firing"}')
    assert suspect["host"] == alert["host"] == "bad"
    with http.open(alert["report_url"]) as page:
        assert b"whose like pass" in page.read()
