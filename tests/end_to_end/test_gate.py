"""What the gate tolerates in a series of runs, and what a run that is cut short still says."""

import json
import os
import signal
from pathlib import Path

import pytest
from driver import (
    CPU_SIDES,
    children,
    compare_arguments,
    compare_file,
    eventually,
    start_compare,
    zooparity,
)
from onnx_models import small_classifier

FAULT = "scaled-output:side=1,layer=conv"
KNOWN = {"name": "old", "reason": "reported upstream", "layer": "conv"}


@pytest.fixture(autouse=True)
def _net(_in_a_new_folder):
    small_classifier().save(Path("net.onnx"))


def run_case(*flags, known=KNOWN, **keys):
    suite = {"sides": CPU_SIDES, "batch": 2, "models": ["net.onnx"], "accept": [known], **keys}
    Path("suite.yaml").write_text(json.dumps(suite))
    done = zooparity("suite", "suite.yaml", "--json", "out.json", *flags)
    assert done.returncode != 2, done.stderr
    return done.returncode, json.loads(Path("out.json").read_text())["cases"][0]


def runs_of(report):
    return report["sides"][1]["repeatability"]["frequency"]["runs"]


def test_until_fail_goes_on_past_a_known_fault_and_stops_at_another():
    code, case = run_case(inject=FAULT, until_fail=True, repeat=40)
    assert (code, runs_of(case["report"])) == (0, 40)
    rare = "scaled-output:side=1,layer=fc,rate=0.05"
    code, case = run_case(inject=[FAULT, rare], until_fail=True)
    assert code == 1
    assert 1 < runs_of(case["report"]) < 10_000
    assert "flaky at fc" in case["reason"]


def test_until_fail_goes_on_past_a_finding_of_the_baseline():
    flags = {"model": "net.onnx", "batch": 2, "inject": FAULT}
    assert compare_file(**flags, json="main.json").code == 1
    run = compare_file(**flags, baseline="main.json", fail_on="new", until_fail=True, repeat=40)
    assert (run.code, run.report["gate"], runs_of(run.report)) == (0, "GATE_TOLERATED", 40)
    assert run.output.startswith(f"TOLERATED: {run.report['reason']}\n")


def test_until_fail_goes_on_past_a_fault_that_is_known_to_be_flaky():
    known = {**KNOWN, "kind": "flaky"}
    code, case = run_case(known=known, inject=f"{FAULT},rate=0.9", until_fail=True, repeat=60)
    assert (code, runs_of(case["report"])) == (0, 60)


@pytest.mark.parametrize(
    "later",
    [{"steps": 2, "when": "step=1"}, {"repeat": 40, "when": "rate=0.1"}],
    ids=["step", "repeat"],
)
def test_a_known_fault_that_grows_later_in_the_run_fails(later):
    keys = {**later, "known": {**KNOWN, "largest_error": 0.002}}
    worse = f"{FAULT},factor=2,{keys.pop('when')}"
    assert run_case(inject=FAULT, **keys)[0] == 0
    code, case = run_case(inject=[FAULT, worse], **keys)
    assert code == 1
    assert "its error is 1, and the known fault old covers at most 0.002" in case["reason"]


def test_a_fault_is_new_once_its_error_is_ten_times_the_baselines():
    run_case(inject=FAULT)
    Path("out.json").rename("main.json")
    only_new = ("--baseline", "main.json", "--fail-on", "new")
    for factor, code, novelty in [(1.009, 0, "NOVELTY_EXISTING"), (1.011, 1, "NOVELTY_NEW")]:
        exit_code, case = run_case(*only_new, inject=f"{FAULT},factor={factor}")
        assert (exit_code, case["findings"][0]["novelty"]) == (code, novelty)
    assert "its error is 11 times the baseline's" in case["reason"]
    stated = {**KNOWN, "largest_error": 0.02}
    assert run_case(*only_new, known=stated, inject=f"{FAULT},factor=1.011")[0] == 0


def test_a_stated_limit_holds_whatever_the_baseline_has():
    run_case(inject=FAULT)
    Path("out.json").rename("main.json")
    known = {**KNOWN, "largest_error": 0.002}
    only_new = ("--baseline", "main.json", "--fail-on", "new")
    assert run_case(*only_new, known=known, inject=f"{FAULT},factor=1.005")[0] == 1
    assert json.loads(Path("out.json").read_text())["unused_known_faults"] == []


def test_a_known_fault_hides_none_in_another_phase_of_its_operation():
    keys = {"models": ["every_layer"], "image_size": 16}
    keys["inject"] = [
        f"scaled-output:layer=offset.bn,phase={phase}"
        for phase in ("backward_weights", "backward_data")
    ]
    known = {**KNOWN, "layer": "offset.bn"}
    assert run_case(known=known, **keys)[0] == 0
    code, case = run_case(known={**known, "phase": "backward_weights"}, **keys)
    assert code == 1
    assert "backward_data" in case["reason"]


def test_the_headline_names_the_finding_that_fails_the_gate():
    flags = {"model": "net.onnx", "batch": 2}
    compare_file(**flags, inject=FAULT, json="main.json")
    done = zooparity(
        *compare_arguments(**flags, image_size=None, classes=None, inject=FAULT),
        *(
            "--inject",
            "scaled-output:side=1,layer=fc",
            "--baseline",
            "main.json",
            "--fail-on",
            "new",
        ),
    )
    assert done.stdout.startswith("FAIL: wrong at fc, forward")


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ({"inject": f"{FAULT},phase=backward_weights"}, {"mode": "inference"}),
        ({"inject": f"{FAULT},step=1", "steps": 2}, {}),
        ({"inject": f"{FAULT},rate=0.5", "repeat": 8}, {}),
    ],
)
def test_a_run_that_could_not_have_met_a_finding_does_not_call_it_fixed(then, now):
    assert run_case(**then)[1]["findings"]
    Path("out.json").rename("main.json")
    assert run_case("--baseline", "main.json", **now)[1]["findings"] == []


def test_a_budget_holds_for_every_seed():
    flags = {"sides": ("reference", "onednn"), "model": "net.onnx", "batch": 2}
    apart = {
        seed: compare_file(**flags, seed=seed).report["sides"][1]["logits_relative_l2"][0]
        for seed in range(1, 7)
    }
    first = min(range(1, 6), key=lambda seed: apart[seed] / apart[seed + 1])
    assert apart[first] < apart[first + 1]
    budget = f"logits={(apart[first] + apart[first + 1]) / 2}"
    assert compare_file(**flags, seed=first, budget=budget).code == 0
    run = compare_file(**flags, seed=first, seeds=2, budget=budget)
    assert (run.code, run.report["overspends"][0]["seed"]) == (1, str(first + 1))
    assert run.output.startswith("OVER BUDGET: ")


def test_a_run_that_loses_a_worker_after_a_finding_says_so(server):
    flags = {"model": "net.onnx", "image_size": None, "classes": None, "steps": 10000, "lr": 0}
    inject = f"{FAULT},step=0"
    client = start_compare(**flags, repeat=100, inject=inject, server=server.address)
    run_id = server.await_run("running")
    eventually(
        lambda: "step 0" not in (seen := server.runs("show", run_id).stderr) and "step" in seen
    )
    for worker in children(server.process.pid, "worker-onednn"):
        os.kill(worker, signal.SIGKILL)
    output, summary = client.communicate()
    report = json.loads(output)
    assert (client.returncode, report["verdict"]) == (1, "VERDICT_FAIL")
    assert "SIGKILL" in report["gap"]
    assert report["reason"].endswith(f"wrong; the run was then cut short: {report['gap']}")
    assert all(side["incomplete"] for side in report["sides"])
    judged = min(side["steps"] for side in report["sides"])
    assert f"seed 1, {judged} of 10000 training steps" in summary


def test_a_server_hears_of_every_case_that_lacks_a_side(server):
    suite = {"sides": ["onednn", "cudnn:device=200"], "seeds": [1, 2, 3], "models": ["net.onnx"]}
    Path("lost.yaml").write_text(json.dumps(suite))
    done = zooparity("suite", "lost.yaml", "--server", server.address, "--label", "branch=main")
    assert done.returncode == 3
    gauges = [
        line
        for line in server.metrics().splitlines()
        if line.startswith('zooparity_side_no_verdict{suite="lost"')
    ]
    assert [line[-1] for line in gauges] == ["1"] * 6


def test_a_largest_error_that_is_no_number_is_refused():
    suite = {"models": ["net.onnx"], "accept": [{**KNOWN, "largest_error": "1%"}]}
    Path("suite.yaml").write_text(json.dumps(suite))
    done = zooparity("suite", "suite.yaml")
    assert done.returncode == 2
    assert "largest_error must be a relative L2 error above 0" in done.stderr


def test_a_run_without_a_report_leaves_none_of_an_earlier_run():
    flags = {"model": "net.onnx", "batch": 2, "json": "out.json", "html": "out.html"}
    assert compare_file(**flags).code == 0
    assert compare_file(**flags, data="absent.rec", baseline="out.json").code == 2
    assert (Path("out.json").exists(), Path("out.html").exists()) == (True, False)
    assert compare_file(**flags, data="absent.rec").code == 2
    assert not Path("out.json").exists()

    assert run_case("--reports", "reports")[0] == 0
    assert run_case("--reports", "reports", steps=10000, repeat=100, lr=0, deadline=0.2)[0] == 3
    assert list(Path("reports").iterdir()) == []


def test_a_killed_comparison_leaves_no_earlier_pass():
    flags = {"model": "net.onnx", "image_size": None, "classes": None, "junit": "out.xml"}
    assert compare_file(**flags).code == 0
    client = start_compare(**flags, json="out.json", steps=10000, repeat=100, lr=0)
    eventually(lambda: children(client.pid))
    client.terminate()
    client.communicate()
    assert "stopped before the run ended" in Path("out.xml").read_text()


def test_a_mistyped_model_ends_its_cases_pass_until_the_next_one(server):
    def submit(model):
        suite = {"sides": CPU_SIDES, "models": [{"model": model, "name": "net"}]}
        Path("typo.yaml").write_text(json.dumps(suite))
        zooparity("suite", "typo.yaml", "--server", server.address, "--label", "branch=main")
        gauge = 'zooparity_side_passed{suite="typo"'
        return [line[-1] for line in server.metrics().splitlines() if line.startswith(gauge)]

    assert submit("net.onnx") == ["1", "1"]
    assert set(submit("nte.onnx")) == {"0"}
    assert submit("net.onnx") == ["1", "1"]
