"""Suites, diffs, sweeps and shrinking from Python."""

import json
from pathlib import Path

import pytest
import yaml
import zooparity
from driver import CPU_SIDES, ENDLESS, TINY
from driver import zooparity as command_line
from junitparser import JUnitXml
from onnx_models import save_with_external_data, small_classifier
from zooparity.testing import assert_parity
from zooparity.v1.report_pb2 import Comparison

FAULT = "scaled-output:side=1,layer=conv,factor=1.5"


@pytest.fixture
def client(server):
    with zooparity.Client(server.address) as connected:
        yield connected


def write_suite(name, *more_models, **settings):
    Path("ci").mkdir(exist_ok=True)
    if not Path("ci/net.onnx").exists():
        save_with_external_data(small_classifier(), Path("ci/net.onnx"))
    suite = {"name": name, "sides": list(CPU_SIDES), "batch": 2, **settings}
    Path("ci/suite.yaml").write_text(
        yaml.safe_dump({**suite, "models": ["net.onnx", *more_models]})
    )
    return Path("ci/suite.yaml")


def test_a_suite_gives_what_the_command_line_gives(client, server):
    def digests(path):
        cases = json.loads(Path(path).read_text())["cases"]
        return [(each["name"], each["seed"], each["report"]["inputs_digest"]) for each in cases]

    suite = write_suite("same", seeds=[1, 2])
    result = client.run_suite(suite, json="ours.json", junit="junit.xml", markdown="summary.md")
    assert_parity(result, least_coverage=1)
    assert result.report.outcome == zooparity.OUTCOME_PASS
    assert JUnitXml.fromfile("junit.xml").tests == 2
    assert Path("summary.md").read_text() == result.markdown
    command_line("suite", suite, "--server", server.address, "--json", "theirs.json")
    assert digests("ours.json") == digests("theirs.json")
    [_, ours] = client.suites(name="same", outcome="pass")
    assert client.suite(ours.suite_id).result == result


def test_a_fault_fails_the_assertion_and_is_tolerated_against_either_baseline(client):
    suite = write_suite("faulty", inject=FAULT)
    result = client.run_suite(suite, labels={"branch": "main"}, json="main.json")
    with pytest.raises(AssertionError, match="conv, forward"):
        assert_parity(result)
    for baseline in ({"baseline": "main.json"}, {"baseline_branch": "main"}):
        tolerated = client.run_suite(suite, fail_on="new", **baseline)
        assert tolerated.report.outcome == zooparity.OUTCOME_TOLERATED
        assert_parity(tolerated)


def test_a_case_whose_file_is_missing_is_refused_and_the_others_run(client):
    result = client.run_suite(write_suite("partly", "absent.onnx"))
    outcomes = [case.outcome for case in result.report.cases]
    assert outcomes == [zooparity.OUTCOME_PASS, zooparity.OUTCOME_REFUSED]


def test_a_bad_suite_raises_and_leaves_no_earlier_pass(client):
    client.run_suite(write_suite("stale"), junit="junit.xml")
    with pytest.raises(zooparity.BadRequestError, match="'stepz' is no key"):
        client.run_suite(write_suite("stale", stepz=2), junit="junit.xml")
    assert not Path("junit.xml").exists()


def test_an_interrupt_cancels_the_suite(client):
    def interrupt(progress):
        if progress.activity.startswith("case 1"):
            raise KeyboardInterrupt

    case = Comparison(backends=CPU_SIDES, **TINY, **ENDLESS)
    with pytest.raises(KeyboardInterrupt):
        client.run_suite(zooparity.Suite(name="endless", cases=[case]), progress=interrupt)
    [suite] = client.suites(name="endless", outcome="no-verdict")
    assert client.cancel_suite(suite.suite_id) == client.watch_suite(suite.suite_id).suite == suite


def test_a_failure_is_diffed_and_shrunk(client):
    model = small_classifier().save(Path("net.onnx"))
    good, bad = (
        client.compare(model, backend=CPU_SIDES, seed=1, batch=2, inject=fault)
        for fault in (None, FAULT)
    )
    assert "first differ in step 0, conv" in client.diff(good.run_id, bad.run_id).text
    shrunk = client.shrink(bad.run_id)
    [smaller] = client.save_reproducers(client.report(shrunk.run_id), "smaller")
    [original] = client.save_reproducers(bad, "original")
    assert smaller.stat().st_size < original.stat().st_size
    assert command_line("replay", smaller).returncode == 1


def test_a_sweep_uploads_its_model(client):
    model = small_classifier().save(Path("net.onnx"))
    report = client.sweep(model, backend="onednn:isa=auto,layout=nchw,threads=1", batch=1, seed=1)
    assert report.verdict == zooparity.VERDICT_PASS
    assert "conv" in {trial.layer for trial in report.trials}
