"""The CI gate: suites, known faults, baselines, budgets, and the files that they write."""

import json
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from driver import CPU_SIDES, TINY, compare, eventually, zooparity
from onnx_models import Model, small_classifier

junitparser = pytest.importorskip("junitparser")
markdown_it = pytest.importorskip("markdown_it")

HEAD = "name: nightly\nsides: [onednn, onednn:layout=nchw]\nbatch: 2\n"
FAULT = "scaled-output:side=1,layer=conv"
OTHER_FAULT = "scaled-output:side=0,layer=fc"


@dataclass
class Outcome:
    code: int
    output: str
    report: dict
    tests: dict
    markdown: str


def junit_cases(path):
    [suite] = junitparser.JUnitXml.fromfile(str(path))
    stated = suite.tests, suite.failures, suite.errors, suite.skipped
    suite.update_statistics()
    assert stated == (suite.tests, suite.failures, suite.errors, suite.skipped)
    return {case.name: case.result for case in suite}


def write_suite(text):
    """In a folder that is not the working one."""
    Path("ci").mkdir(exist_ok=True)
    small_classifier().save(Path("ci/net.onnx"))
    Path("ci/suite.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "ci/suite.yaml"


def run_suite(text, *flags, env=None):
    files = ["--json", "out.json", "--junit", "out.xml", "--markdown", "out.md"]
    done = zooparity("suite", write_suite(text), *files, *flags, env=env)
    assert done.returncode != 2 or Path("out.json").exists(), done.stderr
    report = json.loads(Path("out.json").read_text())
    markdown = Path("out.md").read_text()
    return Outcome(done.returncode, done.stdout, report, junit_cases("out.xml"), markdown)


def with_faults(*faults, more=""):
    inject = f"inject: {json.dumps(faults)}\n" if faults else ""
    return f"{HEAD}{inject}models: [net.onnx]\n{more}"


def sorted_findings(outcome):
    findings = outcome.report["cases"][0]["findings"]
    return {each["finding"]["layer"]: each["novelty"] for each in findings}


def test_each_model_and_seed_is_a_case_in_every_file():
    models = f"""seeds: [1, 2]
models:
  - net.onnx
  - {{model: net.onnx, name: broken, seed: 7, inject: "{FAULT}"}}
  - {{model: absent.onnx, seeds: [3]}}
"""
    outcome = run_suite(HEAD + models, "--reports", "reports")
    assert outcome.code == 1
    assert {name: [type(r).__name__ for r in result] for name, result in outcome.tests.items()} == {
        "net.onnx, seed 1": [],
        "net.onnx, seed 2": [],
        "broken, seed 7": ["Failure"],
        "absent.onnx, seed 3": ["Error"],
    }
    assert "conv, forward: wrong" in outcome.tests["broken, seed 7"][0].message
    assert outcome.output.endswith("FAIL: nightly: 1 fail, 1 refused, 2 pass\n")
    assert outcome.markdown.startswith("## FAIL: nightly: 1 fail, 1 refused, 2 pass\n")

    alone = compare(model="ci/net.onnx", seed=2, image_size=None, classes=None).report
    assert json.loads(Path("reports/net.onnx-seed-2.json").read_text())["audits"] == alone["audits"]
    repeated = subprocess.run(outcome.report["cases"][2]["command"], shell=True, check=False)
    assert repeated.returncode == 1


def test_a_known_fault_is_shown_and_covers_for_no_other():
    accept = """accept:
  - {name: old-bug, reason: reported upstream, side: "*nchw", layer: conv, kind: wrong}
  - {name: gone, reason: fixed since, layer: relu}
"""
    outcome = run_suite(with_faults(FAULT, more=accept))
    assert (outcome.code, outcome.report["outcome"]) == (0, "OUTCOME_TOLERATED")
    assert outcome.report["cases"][0]["report"]["verdict"] == "VERDICT_FAIL"
    assert outcome.report["unused_known_faults"] == ["gone"]
    [skipped] = outcome.tests["net.onnx, seed 1"]
    for text in (outcome.output, outcome.markdown, skipped.text):
        assert "known as old-bug: reported upstream" in text

    for other in ("scaled-output:side=1,layer=fc", "scaled-output:side=0,layer=conv"):
        assert run_suite(with_faults(FAULT, other, more=accept)).code == 1


def test_a_baseline_sorts_findings_and_passes_none_unless_told_to():
    run_suite(with_faults(FAULT, "scaled-output:side=1,layer=relu"))
    Path("out.json").rename("main.json")
    outcome = run_suite(with_faults(FAULT, OTHER_FAULT), "--baseline", "main.json")
    assert sorted_findings(outcome) == {
        "conv": "NOVELTY_EXISTING",
        "fc": "NOVELTY_NEW",
        "relu": "NOVELTY_FIXED",
    }
    assert "findings: 1 new, 1 existing, 1 fixed" in outcome.markdown
    Path("out.json").rename("next.json")
    assert "relu" not in sorted_findings(run_suite(with_faults(), "--baseline", "next.json"))

    only_new = ("--baseline", "main.json", "--fail-on", "new")
    assert run_suite(with_faults(FAULT), "--baseline", "main.json").code == 1
    assert run_suite(with_faults(FAULT), *only_new).code == 0
    assert run_suite(with_faults(FAULT, OTHER_FAULT), *only_new).code == 1


def test_compare_takes_a_report_of_the_first_format_as_its_baseline():
    small_classifier().save(Path("net.onnx"))
    baseline = Path(__file__).parent / "data/report_format1.json"
    flags = {"model": "net.onnx", "image_size": None, "classes": None}
    result = compare(baseline=baseline, junit="out.xml", **flags)
    assert result.code == 0
    assert "fixed: wrong at conv, forward, on onednn:layout=nchw" in result.output
    assert junit_cases("out.xml") == {"net.onnx, seed 1": []}


def test_a_real_reference_kernel_is_listed():
    model = Model()
    model.classify(model.LRN("x", name="lrn", size=7, beta=0.6), 3)
    model.save(Path("lrn.onnx"))
    outcome = run_suite(HEAD + "models: [../lrn.onnx]")
    assert "lrn" in {kernel["layer"] for kernel in outcome.report["cases"][0]["reference_kernels"]}


def test_a_budget_fails_a_case_that_has_no_fault():
    head = HEAD.replace("onednn:layout=nchw", "reference") + "models: [net.onnx]\n"
    assert run_suite(head + "budgets: {logits: 1e-4, backward_weights: 1e-4}").code == 0
    outcome = run_suite(head + "budgets: {logits: 1e-4, backward_weights: 1e-12}")
    assert (outcome.code, outcome.report["outcome"]) == (1, "OUTCOME_OVER_BUDGET")
    [case] = outcome.report["cases"]
    [over] = case["overspends"]
    assert (over["budget"], over["side"], case["findings"]) == ("backward_weights", "reference", [])
    assert "--budget backward_weights=1e-12 --budget logits=1e-04" in case["command"]


def test_one_comparison_takes_a_budget_that_it_could_overspend():
    sides = ("onednn", "reference")
    run = compare(sides, **TINY, budget="logits=1e-12")
    assert (run.code, run.report["verdict"]) == (1, "VERDICT_PASS")
    assert "over budget: logits" in run.output
    run = compare(sides, **TINY, budget="update=1", mode="inference")
    assert (run.code, run.report) == (2, None)
    assert "could never be overspent" in run.errors


def test_a_file_cannot_pass_a_branch_off_as_main():
    env = {"GITLAB_CI": "true", "CI_COMMIT_BRANCH": "fix", "CI_COMMIT_REF_NAME": "fix"}
    outcome = run_suite(with_faults(more="labels: {branch: main}"), env=env)
    assert outcome.report["cases"][0]["report"]["comparison"]["labels"] == {"branch": "fix"}


def test_a_refused_suite_leaves_no_earlier_pass():
    assert run_suite(with_faults()).code == 0
    outcome = run_suite(with_faults(more="batsh: 2"))
    [[error]] = outcome.tests.values()
    assert (outcome.code, type(error).__name__) == (2, "Error")
    assert "'batsh' is no key" in error.message
    assert "batsh" in outcome.markdown


def test_a_side_that_is_missing_passes_no_case():
    sides = ("--backend", "onednn", "--backend", "cudnn:device=200")
    outcome = run_suite(with_faults(more="seeds: [1, 2]"), *sides)
    assert outcome.code == 3
    assert [type(result).__name__ for [result] in outcome.tests.values()] == ["Error", "Error"]


def test_a_killed_job_leaves_what_it_had_and_no_pass():
    endless = "{model: resnet18_v1, image-size: 40, steps: 1000, lr: 0}"
    suite = write_suite(f"{HEAD}models: [net.onnx, {endless}]")
    with subprocess.Popen(["zooparity", "suite", suite, "--junit", "out.xml"]) as client:
        eventually(lambda: Path("out.xml").exists() and 'errors="1"' in Path("out.xml").read_text())
        client.send_signal(signal.SIGTERM)
    passed, [stopped] = junit_cases("out.xml").values()
    assert (passed, stopped.message) == ([], "the suite was stopped before this case ended")


@pytest.mark.parametrize(
    ("variables", "labels"),
    [
        (
            "GITHUB_ACTIONS=true GITHUB_SHA=abc GITHUB_REF=refs/heads/main GITHUB_REF_NAME=main",
            {"commit": "abc", "branch": "main"},
        ),
        (
            "GITHUB_ACTIONS=true GITHUB_REF=refs/pull/7/merge GITHUB_HEAD_REF=main",
            {"branch": "main", "pull_request": "7"},
        ),
        (
            "GITLAB_CI=true CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_SOURCE_BRANCH_NAME=fix",
            {"branch": "fix", "pull_request": "7"},
        ),
        (
            "JENKINS_URL=x GIT_COMMIT=abc GIT_BRANCH=origin/main",
            {"commit": "abc", "branch": "main"},
        ),
    ],
)
def test_labels_come_from_the_ci_job(variables, labels):
    env = dict(each.split("=") for each in variables.split())
    outcome = run_suite(with_faults(), "--label", "gpu=h100", env=env)
    assert outcome.report["cases"][0]["report"]["comparison"]["labels"] == {**labels, "gpu": "h100"}


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + with_faults().replace("\n", "\r\n").encode(),
        with_faults().encode("utf-16"),
        with_faults().replace("\n", "\r").encode(),
        "--- # the nightly\nversion: 1\n" + with_faults(more="accept:\n...\n"),
        HEAD + "models:\n  - &first {model: net.onnx, name: x}\n  - {<<: *first, name: net.onnx}",
    ],
    ids=["windows", "utf-16", "mac", "markers", "merge"],
)
def test_a_suite_is_read_however_it_was_saved(text):
    assert run_suite(text).tests["net.onnx, seed 1"] == []


def test_a_side_with_several_keys_needs_no_quotes():
    outcome = run_suite(with_faults().replace("nchw]", "nchw,threads=1]"))
    sides = outcome.report["cases"][0]["report"]["comparison"]["backends"]
    assert sides == ["onednn", "onednn:layout=nchw,threads=1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("models: [net.onnx]\nbatsh: 2", "line 2: 'batsh' is no key"),
        ("models: [net.onnx]\nbatch: two", "line 2: batch: 'two' is not a whole"),
        ("models: [net.onnx]\nbatch: 2\nbatch: 3", "line 3: batch is given twice"),
        ("models: [net.onnx]\nseeds: 3", "line 2: seeds must be a list"),
        ("models:\n  - net.onnx\n  - net.onnx", "line 3: net.onnx with seed 1 is there twice"),
        ("models:\n  - net.onnx\n  - resnet19", "line 3: unknown model 'resnet19'"),
        ("models: []", "line 1: models is empty"),
        ("models: [net.onnx", "this is not YAML"),
        ("models: [net.onnx]\nversion: 2", "only version 1"),
        ("models: [net.onnx]\nrecord: kept", "line 2: 'record' is no key"),
        ("models: [net.onnx]\nbudgets: {logit: 1}", "there is no budget 'logit'"),
        ("models: [net.onnx]\naccept: [{name: a, layer: b}]", "needs a name, a reason"),
        (
            "models: [net.onnx]\naccept: [{name: a, reason: b, layer: c, kind: bad}]",
            "'bad' is none",
        ),
        ("models: [&a {<<: *a}]", "nested too deeply"),
        ("# models: [net.onnx]", "nothing but comments"),
    ],
)
def test_a_mistake_is_refused_at_its_line_before_anything_runs(text, cause):
    done = zooparity("suite", write_suite(text))
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_names_stay_text_in_junit_and_markdown():
    name = "<script>\"&'```|[a](b) @team\n\uffff??"
    model = Model()
    model.classify(model.Conv("x", model.weight(4, 3, 3, 3), name=name), 4)
    Path("odd.onnx").write_bytes(model.proto().SerializeToString().replace(b"??", b"\xff\xc0"))
    title = "<b>|`*x*`\uffff"
    entry = {"model": "../odd.onnx", "name": title, "inject": "scaled-output"}
    outcome = run_suite(HEAD + f"models: [{json.dumps(entry)}]", "--label", "note=<i>\n#1")
    assert outcome.code == 1
    shown = outcome.report["cases"][0]["findings"][0]["finding"]["layer"]
    assert shown.startswith("<script>\"&'```|[a](b) @team\\x0a")

    [[failure]] = outcome.tests.values()
    assert shown in failure.text
    tokens = markdown_it.MarkdownIt().enable("table").parse(outcome.markdown)
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert [child.content for child in inline].count(title) == 2
    [block] = [token for token in tokens if token.type in ("fence", "html_block")]
    assert shown in block.content


def test_the_benchmark_sets_two_results_side_by_side():
    sides = [word for side in CPU_SIDES for word in ("--backend", side)]
    benchmark = ["benchmark", "--only", "mobilenet0.25", *sides]
    assert zooparity(*benchmark, "--json", "theirs.json").returncode == 0
    [case] = json.loads(Path("theirs.json").read_text())["cases"]
    side = case["report"]["sides"][1]
    done = zooparity(*benchmark, "--against", "theirs.json")
    [row] = [line for line in done.stdout.splitlines() if line.startswith("mobilenet0.25  onednn:")]
    logits = f"{side['logits_relative_l2'][0]:.1e}"
    assert f"pass / pass  {logits} / {logits}" in row
    assert "same bits / same bits" in row
    assert row.endswith(f" / {1000 * side['step_seconds'][0]:.1f}")

    Path("first.json").write_text(Path("theirs.json").read_text().replace('"zoo-2"', '"zoo-1"'))
    assert "pass / pass" in zooparity(*benchmark, "--against", "first.json").stdout

    compare(json="one.json", **TINY)
    refused = zooparity(*benchmark, "--against", "one.json")
    assert refused.returncode == 2
    assert "is no result of the benchmark" in refused.stderr
