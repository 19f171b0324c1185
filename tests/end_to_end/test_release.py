"""What release 0.1.0 stored opens whole. Its state folder and traces have tests of their own."""

import json
import re
import shutil
from pathlib import Path

import pytest
from driver import Server, compare, zooparity


@pytest.fixture(autouse=True)
def _released_files(public_data, _in_a_new_folder):
    for path in (public_data.parent / "release_e6d0146").iterdir():
        if path.is_file():
            shutil.copyfile(path, path.name)


def read(name):
    return json.loads(Path(name).read_text())


def test_its_reproducer_shows_the_same_fault_and_shrinks():
    [then] = read("failed.json")["findings"]
    assert zooparity("replay", "failed.zpr", "--json", "now.json").returncode == 1
    [now] = read("now.json")["findings"]
    for field in ("kind", "layer", "phase", "tensor", "pattern"):
        assert now[field] == then[field]
    assert zooparity("replay", "failed.zpr", "--backend", "reference").returncode == 0
    assert "Shrunk" in zooparity("replay", "failed.zpr", "--shrink").stdout


def test_its_reports_can_be_compared():
    [finding] = read("failed.json")["findings"]
    done = zooparity("runs", "diff", "passed.json", "failed.json")
    assert done.returncode == 0, done.stderr
    assert finding["layer"] in done.stdout


def test_its_suite_runs_against_its_result():
    done = zooparity(
        "suite", "suite.yaml", "--baseline", "suite.json", "--fail-on", "new", "--json", "now.json"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    [then], [now] = read("suite.json")["cases"], read("now.json")["cases"]
    assert (now["name"], now["outcome"]) == (then["name"], then["outcome"])
    assert now.keys() >= then.keys()


def test_each_of_its_metrics_and_report_fields_is_still_there(tmp_path):
    with Server("--state", tmp_path, "--allow-injection") as server:
        failed = compare(server=server.address, inject="scaled-output")
        assert failed.code == 1, failed.errors
        names = set(re.findall(r"^zooparity_\w+", server.metrics(), re.MULTILINE))
    assert names >= set(Path("metric_names.txt").read_text().split())
    then = read("failed.json")
    assert failed.report.keys() >= then.keys()
    for entries in ("sides", "findings", "audits", "divergences"):
        assert failed.report[entries][0].keys() >= then[entries][0].keys()
