import json
import shutil
import socket
import subprocess
import urllib.parse
from pathlib import Path

import pytest
from driver import CPU_SIDES, compare, entries, eventually, http

pytestmark = pytest.mark.skipif(
    not shutil.which("prometheus"), reason="Prometheus is not installed"
)

LAYER = "stage3.block1.conv2"


@pytest.fixture(scope="module")
def query(server, tmp_path_factory):
    """Asks a real Prometheus, which scrapes the server with the configuration that we ship."""
    folder = tmp_path_factory.mktemp("prometheus")
    shipped = (Path(__file__).parents[2] / "deploy/prometheus/prometheus.yml").read_text()
    config = shipped.replace("127.0.0.1:7461", server.metrics_address)
    (folder / "config.yml").write_text(config.replace("30s", "1s").replace("20s", "1s"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def ask(expression):
        url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        try:
            with http.open(url) as response:
                return [float(row["value"][1]) for row in json.load(response)["data"]["result"]]
        except OSError:
            return []

    flags = [
        "--config.file=config.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=subprocess.DEVNULL) as process:
        yield ask
        process.terminate()


def test_a_query_returns_the_reports_figures_for_the_last_step(server, query):
    report = compare(server=server.address, steps=2).report
    labels = (
        f'model="resnet18_v1", layer="{LAYER}", phase="backward_weights", '
        f'tensor="weight_gradient", side="{CPU_SIDES[1]}", baseline="{CPU_SIDES[0]}"'
    )
    tensor = {"side": 1, "step": 1, "layer": LAYER, "tensor": "weight_gradient"}
    [divergence] = entries(report, "divergences", **tensor)
    [audit] = entries(report, "audits", **tensor)
    assert divergence["relative_l2"] > 0
    for metric, value in [
        ("zooparity_layer_divergence_relative_l2", divergence["relative_l2"]),
        ("zooparity_layer_divergence_max_absolute", divergence["max_abs"]),
        ("zooparity_layer_audit_ratio", audit["ratio"]),
    ]:
        found = eventually(lambda metric=metric: query(f"{metric}{{{labels}}}"))
        # prometheus-cpp writes 16 digits, one fewer than a double may need.
        assert found == pytest.approx([value], rel=1e-15, abs=0)
    assert query("zooparity_side_passed") == [1, 1]


def test_a_fault_shows_in_the_counters_and_at_its_layer(server, query):
    fault = f"scaled-output:side=0,layer={LAYER}"
    assert compare(server=server.address, inject=fault).code == 1
    eventually(lambda: query('zooparity_runs_total{verdict="fail"} == 1'))
    assert query('zooparity_findings_total{kind="wrong"}') == [1]
    assert query("count(zooparity_layer_audit_ratio > 1)") == [1]
    assert query(f'zooparity_layer_audit_ratio{{layer="{LAYER}", side="onednn"}} > 1')
    assert query('zooparity_side_passed{side="onednn"}') == [0]


def test_promtool_finds_nothing_even_with_equal_sides(server):
    assert compare(("onednn", "onednn", "onednn"), server=server.address).code == 0
    text = server.metrics()
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, "", "")
    series = [line.rpartition(" ")[0] for line in text.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series))
    assert 'side="onednn#3"' in text


def test_a_run_that_never_started_leaves_the_gauges_alone(server):
    def gauges():
        return [line for line in server.metrics().splitlines() if "baseline=" in line]

    assert compare(server=server.address).code == 0
    before = gauges()
    assert compare(("onednn", "cudnn:device=200"), server=server.address).code == 3
    assert gauges() == before != []
