import json
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from driver import (
    CPU_SIDES,
    TINY,
    Server,
    compare,
    compare_file,
    entries,
    eventually,
    http,
    zooparity,
)
from onnx_models import Model
from prometheus import Prometheus, shipped_config

pytestmark = pytest.mark.skipif(
    not shutil.which("prometheus"), reason="Prometheus is not installed"
)

LAYER = "stage3.block1.conv2"


@pytest.fixture(scope="module")
def query(server, tmp_path_factory):
    """Asks a real Prometheus, which scrapes the server with the configuration that we ship."""
    config = shipped_config(server.metrics_address)
    with Prometheus(tmp_path_factory.mktemp("prometheus"), config) as prometheus:
        yield prometheus.values


def run_gauges(text):
    return [line for line in text.splitlines() if "baseline=" in line]


def run_suite(*flags, fault="", **keys):
    settings = {**TINY, "sides": CPU_SIDES, **({"inject": fault} if fault else {}), **keys}
    Path("nightly.yaml").write_text(json.dumps({"models": [settings]}))
    return zooparity("suite", "nightly.yaml", *flags).returncode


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


def test_promtool_finds_nothing_with_equal_sides_and_odd_names(server, tmp_path):
    model = Model()
    x = "x"
    for name in ('<script>"\\', "two\nlines", "??", "\u5c42" * 300 + "a", "\u5c42" * 300 + "b"):
        x = model.Relu(x, name=name)
    model.classify(x, 3)
    path = tmp_path / 'a"b\n.onnx'
    path.write_bytes(model.proto().SerializeToString().replace(b"??", b"\xff\xc0"))
    assert compare_file(model=path, server=server.address).code == 0
    assert compare(("onednn", "onednn", "onednn"), server=server.address).code == 0
    text = server.metrics()
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, "", "")
    series = [line.rpartition(" ")[0] for line in text.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series))
    assert 'side="onednn#3"' in text


def test_only_a_main_branchs_suite_sets_its_series_and_all_return_after_a_crash(tmp_path):
    def tracked():
        return [line for line in run_gauges(server.metrics()) if 'suite="nightly"' in line]

    flags = ("--state", tmp_path, "--allow-injection", "--main-branch", "trunk")
    with Server(*flags, "--series-limit", 5000) as server:
        remote = ("--server", server.address)
        assert run_suite(*remote, "--label", "branch=trunk") == 0
        before = tracked()
        for labels in ([], ["branch=main"], ["branch=trunk", "pull_request=7"]):
            labelled = [f"--label={label}" for label in labels]
            assert run_suite(*remote, *labelled, fault="scaled-output") == 1
        for model in ("mobilenet0.5", "squeezenet1.1"):
            assert compare(server=server.address, **{**TINY, "model": model}).code == 0
        assert tracked() == before != []

        def counted():
            lines = server.metrics().splitlines()
            return {line for line in lines if "_total" in line or "baseline=" in line}

        everything = counted()
        assert len(run_gauges(server.metrics())) - len(before) <= 1000
        assert 'zooparity_series_dropped{tracked="false"} 0' not in server.metrics()
        assert 'zooparity_tracked_runs_total{verdict="fail"} 0' in everything
        assert 'zooparity_runs_total{verdict="fail"} 3' in everything
        server.end(signal.SIGKILL)
        server.start()
        assert counted() == everything


def test_a_run_with_no_server_is_pushed_to_a_real_gateway():
    def pushed():
        try:
            with http.open(f"http://{address}/metrics") as response:
                return response.read().decode()
        except OSError:
            return ""

    if not shutil.which("prometheus-pushgateway"):
        pytest.skip("the Pushgateway is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = [f"--web.listen-address={address}", "--persistence.file="]
    with subprocess.Popen(["prometheus-pushgateway", *flags], stderr=subprocess.DEVNULL) as gateway:
        try:
            eventually(pushed)
            url = f"http://{address}"
            assert run_suite("--pushgateway", url, "--label", "branch=main") == 0
            assert compare(pushgateway=url, inject="scaled-output", **TINY).code == 1
            passed = [
                line for line in pushed().splitlines() if line.startswith("zooparity_side_passed")
            ]
            tracked = ("--pushgateway", url, "--label", "branch=main")
            assert run_suite(*tracked, fault="scaled-output") == 1
            assert run_suite(*tracked, data="absent.rec") == 2
            after = [line for line in pushed().splitlines() if 'suite="nightly"' in line]
        finally:
            gateway.kill()
    assert sorted(('suite="nightly"' in line, line[-1]) for line in passed) == [
        (False, "0"),
        (False, "1"),
        (True, "1"),
        (True, "1"),
    ]
    # A refused run ends side 0's pass, and does not clear side 1's fault.
    assert [line[-1] for line in after if line.startswith("zooparity_side_passed")] == ["0", "0"]
    assert sum(line.startswith("zooparity_finding_info") for line in after) == 1
    lost = compare(pushgateway=url, **TINY)
    assert (lost.code, lost.report["verdict"]) == (3, "VERDICT_PASS")
    assert "cannot push the metrics" in lost.errors


def test_a_case_shows_only_its_latest_model_and_each_refusal():
    def run_case(model, *flags, extra=""):
        Path("case.yaml").write_text(
            "name: s\nsides: [onednn, onednn]\nbatch: 2\nimage-size: 32\n"
            f"models: [{{name: c, model: {model}{extra}}}]"
        )
        remote = ("--server", server.address, "--label", "branch=main")
        return zooparity("suite", "case.yaml", *remote, *flags).returncode

    def passed():
        lines = [line for line in run_gauges(server.metrics()) if "side_passed" in line]
        return [(re.search('model="(.*?)"', line)[1], line[-1]) for line in lines]

    with Server("--allow-injection") as server:
        assert run_case("mobilenet0.5", extra=", inject: scaled-output") == 1
        assert run_case("mobilenet0.25", "--request-id", "job") == 0
        assert passed() == [("mobilenet0.25", "1")] * 2
        assert run_case("mobilenet0.25", "--request-id", "job", extra=", steps: 2") == 2
        assert passed() == [("mobilenet0.25", "0")] * 2
