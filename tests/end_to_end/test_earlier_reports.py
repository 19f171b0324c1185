"""A job that is refused before it connects leaves no file of an earlier job that passed."""

import json
from pathlib import Path

import pytest
from driver import CPU_SIDES, TINY, compare_arguments, zooparity

FILES = ["--json", "out.json", "--junit=out.xml", "--markdown", "out.md"]
EARLIER = "an earlier pass"
COMMANDS = {
    "compare": compare_arguments(**TINY),
    "suite": ["suite", "suite.yaml"],
    "benchmark": ["benchmark"],
}


@pytest.fixture(autouse=True)
def _an_earlier_job(_in_a_new_folder):
    Path("suite.yaml").write_text(json.dumps({"sides": CPU_SIDES, "models": ["resnet18_v1"]}))
    for name in ("out.json", "out.xml", "out.md", "out.html"):
        Path(name).write_text(EARLIER)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--deadline", "soon"], "is not a number"),
        (["--fail-on", "old"], "--fail-on"),
        (["--no-such-flag"], "--no-such-flag"),
        (["--baseline", "absent.json"], "absent.json"),
        (["--server", "no port"], "--server"),
        (["--pushgateway", "nowhere"], "--pushgateway"),
    ],
)
def test_a_refusal_replaces_each_file(command, flags, words):
    done = zooparity(*COMMANDS[command], *flags, *FILES)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert 'errors="1"' in Path("out.xml").read_text()
    assert Path("out.md").read_text().startswith("## REFUSED")
    assert words in Path("out.md").read_text()
    if command == "compare":
        assert not Path("out.json").exists()
    else:
        assert json.loads(Path("out.json").read_text())["outcome"] == "OUTCOME_REFUSED"


def test_one_path_that_cannot_be_written_spares_none_of_the_others():
    done = zooparity(*COMMANDS["compare"], *FILES, "--html=out.html", "--protobuf", "absent/out")
    assert (done.returncode, done.stderr.count("cannot write")) == (2, 1)
    assert [Path(name).exists() for name in ("out.json", "out.html")] == [False, False]
    assert "absent/out" in Path("out.xml").read_text()


def test_a_refused_suite_leaves_no_earlier_report_of_a_case():
    Path("reports").mkdir()
    Path("reports/resnet18_v1-seed-1.html").write_text(EARLIER)
    done = zooparity(*COMMANDS["suite"], "--reports", "reports", "--baseline", "absent.json")
    assert (done.returncode, list(Path("reports").iterdir())) == (2, [])


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "flags",
    [
        ["--baseline", "./out.json"],
        ["--baseline=out.json", "--deadline", "soon"],
        ["--basline", "out.json"],
    ],
)
def test_a_report_that_is_the_baseline_too_is_kept(command, flags):
    assert zooparity(*COMMANDS[command], *FILES, *flags).returncode == 2
    assert Path("out.json").read_text() == EARLIER
    assert 'errors="1"' in Path("out.xml").read_text()


def test_an_unset_variable_does_not_cost_the_suite_its_file():
    suite = Path("suite.yaml").read_text()
    assert zooparity("suite", "--json", "suite.yaml").returncode == 2
    assert Path("suite.yaml").read_text() == suite


def test_asking_for_help_touches_nothing():
    assert zooparity("compare", *FILES, "--help").returncode == 0
    assert Path("out.xml").read_text() == EARLIER
