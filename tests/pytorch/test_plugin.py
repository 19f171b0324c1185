"""`pytest --zooparity`, on the suites in programs/. Each suite runs once, in its own process."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from driver import Server, zooparity

PROGRAMS = Path(__file__).parent / "programs"
CAUSES = "bug", "rounding", "elsewhere", "not repeated", "no verdict"


class Session:
    def __init__(self, folder, suite, *flags, **env):
        (folder / "conftest.py").write_text("import torch\ntorch.manual_seed(1)\n")
        (folder / "test_it.py").write_text((PROGRAMS / suite).read_text())
        command = [sys.executable, "-m", "pytest", "--zooparity", "--junitxml=junit.xml", *flags]
        command += ["-ojunit_family=xunit1", "-Wignore::UserWarning:torch.library"]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=900
        )
        self.code, self.output = done.returncode, done.stdout + done.stderr
        assert (folder / "junit.xml").exists(), self.output
        cases = list(ElementTree.parse(folder / "junit.xml").iter("testcase"))
        self.cases = {case.get("name"): case for case in cases}
        assert len(self.cases) == len(cases), self.output

    def properties(self, test):
        return [(x.get("name"), x.get("value")) for x in self.cases[test].iter("property")]

    def verdict(self, test):
        """What the test's failure has gained."""
        return re.split("-+ zooparity -+\n", self.cases[test].find("failure").text)[1]


def test_the_suite_of_a_cpu_against_a_gpu(tmp_path, device):
    session = Session(tmp_path, "training_suite.py", SECOND=device)
    side = {"cpu": "cpu:onednn=off", "cuda": "cuda"}[device]
    for test in ("test_healthy", "test_fused_layer[lstm]", "test_fused_layer[attention]"):
        assert session.verdict(test).startswith("ROUNDING: "), session.verdict(test)
        assert "tolerance is too tight" in session.verdict(test)

    verdict = session.verdict("test_wrong_kernel")
    assert verdict.startswith(f"BUG: on {side}, wider, forward: wrong\n"), verdict
    page = Path(re.search("report: (.*)", verdict)[1])
    assert "wider" in page.read_text()
    [finding] = json.loads(page.with_suffix(".json").read_text())["findings"]
    assert f"reproducer: python {page.parent / finding['reproducer']}\n" in verdict
    # The script has no planted kernel, and so finds the operator mended.
    subprocess.run([sys.executable, page.parent / finding["reproducer"]], check=True)

    verdict = session.verdict("test_race")
    assert verdict.startswith(f"BUG: on {side}, block.conv2, forward: corrupted\n"), verdict
    assert "Found in audited run 2," in verdict

    # Its reruns fail at the same line, but by rounding alone.
    verdict = session.verdict("test_race_that_does_not_come_again")
    assert re.match("NO VERDICT: .* the first failure was not the reruns'", verdict), verdict


def test_each_failure_gets_its_cause_and_keeps_its_outcome(tmp_path):
    session = Session(tmp_path, "other_suite.py", "--zooparity-runs=2", "--tb=short")
    assert session.code == 1
    found = {test: dict(session.properties(test)).get("zooparity") for test in session.cases}
    expected = {
        test: next((x for x in CAUSES if test.startswith(f"test_{x.replace(' ', '_')}")), None)
        for test in re.findall(r"def (test_\w+)", (PROGRAMS / "other_suite.py").read_text())
    }
    assert found == expected, session.output
    for test, cause in expected.items():
        failure = session.cases[test].find("failure")
        assert (failure is None) == (cause is None), session.output
        if cause:
            assert f"\nzooparity: {cause.upper()}: " in failure.get("message")
            assert f"{test} - {cause.upper()}: " in session.output

    for test, text in {
        "test_rounding_through_numpy": "tolerance is too tight",
        "test_rounding_in_unittest": "tolerance is too tight",
        "test_rounding_to_bf16": f"bf16 begins with _to_copy at {tmp_path}/test_it.py:",
        "test_rounding_in_a_formula_that_cancels": "changes a result by over 10% in sub at ",
        "test_rounding_of_whole_numbers": "changes a whole number in _to_copy at ",
        "test_elsewhere_with_an_underflow": "but log at ",
        "test_no_verdict_if_it_changes_a_wider_fixture": "inputs differ from run to run",
        "test_elsewhere_with_dropout_left_on": "draws random numbers",
        "test_not_repeated": "did not fail again in 4 runs",
        "test_no_verdict_for_a_coin": "although PyTorch repeats its bits",
        "test_no_verdict_for_other_inputs_each_time": "inputs differ from run to run",
        "test_no_verdict_if_it_strikes_between_the_audits": "passes only in some runs",
        "test_no_verdict_if_recording_hides_it": "only while nothing is recorded",
        "test_no_verdict_if_the_first_run_saw_other_values": "`first` differed from theirs",
        "test_no_verdict_if_the_reruns_fail_at_another_line": "its reruns fail in another way",
        "test_bug_in_a_transform": "on cpu, tanh at ",
        "test_no_verdict_for_a_transform_in_a_worker": "starts processes",
        "test_no_verdict_in_fp64": "computes in fp64 already",
        "test_no_verdict_for_an_unchecked_operator": "give --zooparity-unchecked ",
        "test_no_verdict_without_pytorch": "no operator of PyTorch ran",
        "test_no_verdict_if_a_fixture_cannot_be_made_again": "setup raised FileExistsError",
    }.items():
        assert text in session.verdict(test)

    # The reruns leave no trace in the report.
    assert session.output.count("the test runs\n") == 1
    assert " 1 warning in " in session.output
    assert session.output.count("the module's fixture is set up\n") == 1
    assert session.properties("test_rounding_with_every_generator").count(("own", "1")) == 1
    assert len(list((tmp_path / "zooparity-reports").iterdir())) == 1


def test_workers_of_xdist_send_their_audits_to_a_server(tmp_path):
    with Server() as server:
        flags = f"--zooparity-server={server.address}", "--zooparity-label=branch=main"
        session = Session(tmp_path, "other_suite.py", "-n1", "-kanother_epsilon", *flags)
        verdict = session.verdict("test_elsewhere_with_another_epsilon")
        run = re.search(r"the last audit as run (\w+)", verdict)[1]
        listing = zooparity("runs", "list", "--server", server.address, "--label=branch=main")
    assert run in listing.stdout
    assert "test_elsewhere_with_another_epsilon - ELSEWHERE: " in session.output


def test_without_the_option_nothing_is_imported(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    assert 'pytest_zooparity' in sys.modules\n"
        "    assert not {'zooparity', 'grpc', 'torch'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("flag", "env", "message"),
    [
        ("--zooparity-runs=0", {}, "must be from 1 to"),
        ("--zooparity-label=main", {}, "a label is KEY=VALUE"),
        ("-q", {"ZOOPARITY_PROGRAM": "absent"}, "install the wheel"),
    ],
)
def test_bad_options_are_refused_before_any_test_runs(tmp_path, flag, env, message):
    command = [sys.executable, "-m", "pytest", "--zooparity", flag]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert message in done.stderr.decode()


def test_compiled_against_eager_code(tmp_path):
    session = Session(tmp_path, "compiled_suite.py")
    assert session.verdict("test_rounding").startswith("ROUNDING: "), session.output
    assert session.verdict("test_wrong_compiler").startswith("BUG: "), session.output
