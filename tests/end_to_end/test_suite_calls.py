"""Suites, diffs, sweeps and shrinking as calls of the service, by grpcurl and reflection alone."""

import base64
import json
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from driver import CPU_SIDES, ENDLESS, TINY, Server, eventually, zooparity
from junitparser import JUnitXml
from onnx_models import save_with_external_data, small_classifier
from prometheus import DEPLOY

# grpcurl exits with 64 plus the status code.
INVALID_ARGUMENT, NOT_FOUND, FAILED_PRECONDITION, ABORTED, UNAVAILABLE = 67, 69, 73, 74, 78
FAULT = "scaled-output:side=1,layer=conv,factor=1.5"
ZOO_MODEL = {"model": TINY["model"], "image-size": 32, "classes": 10}

pytestmark = pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")


def suite_of(name, *models, **settings):
    suite = {"name": name, "sides": list(CPU_SIDES), "batch": 2, **settings}
    return yaml.safe_dump({**suite, "models": list(models or ["net.onnx"])})


def request_of(text, **fields):
    model = small_classifier().proto().SerializeToString()
    return {"yaml": text, "files": {"net.onnx": base64.b64encode(model).decode()}, **fields}


@contextmanager
def calling(server, method, request):
    command = ["grpcurl", "-plaintext", "-H", f"authorization: Bearer {server.token}", "-d", "@"]
    command += [server.address, f"zooparity.v1.Parity/{method}"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        json.dump(request, process.stdin)
        process.stdin.close()
        try:
            yield process
        finally:
            process.kill()


def messages(process):
    text = ""
    for line in process.stdout:
        text += line
        if line in ("}\n", "{}\n"):
            yield json.loads(text)
            text = ""


def call(server, method, request, code=0):
    with calling(server, method, request) as process:
        received = list(messages(process))
        assert process.wait() == code, process.stderr.read()
    return received


def outcomes(event):
    cases = event["result"]["report"]["cases"]
    return [case["outcome"].removeprefix("OUTCOME_").lower() for case in cases]


def ended_cases(events):
    return [event["ended_case"] for event in events if "ended_case" in event]


def await_case(process, index):
    """Gives the suite once that case has a run."""
    suites = (event["suite"] for event in messages(process) if "suite" in event)
    return next(s for s in suites if s.get("ended_cases", 0) == index and "run_id" in s)


@pytest.fixture
def job(server, tmp_path):
    """Runs the example in deploy/ci, with nothing of zooparity on the PATH."""
    for tool in ("grpcurl", "jq", "bash", "base64", "rm"):
        (tmp_path / tool).symlink_to(shutil.which(tool))

    def run(*files, **request):
        variables = {
            "PATH": str(tmp_path),
            "ZOOPARITY_SERVER": server.address,
            "ZOOPARITY_TOKEN": server.token,
            "GRPCURL_FLAGS": "-plaintext",
            "REQUEST": json.dumps(request),
        }
        command = [DEPLOY / "ci/grpcurl.sh", *files]
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("settings", "code", "failures_and_errors", "words"),
    [
        ({}, 0, (0, 0), "PASS"),
        ({"inject": FAULT}, FAILED_PRECONDITION, (1, 0), "conv, forward"),
        ({"budgets": {"logits": 1e-12}}, FAILED_PRECONDITION, (1, 0), "budget"),
        ({"lr": 1e38, "steps": 3}, ABORTED, (0, 1), "NO VERDICT"),
        ({"weights": "absent.params"}, INVALID_ARGUMENT, (0, 1), "absent.params"),
        ({"stepz": 2}, INVALID_ARGUMENT, (0, 1), "'stepz' is no key"),
    ],
    ids=["pass", "fault", "budget", "no verdict", "refused case", "refused suite"],
)
def test_grpcurl_alone_is_a_ci_job(job, settings, code, failures_and_errors, words):
    Path("ci/my nets").mkdir(parents=True)
    save_with_external_data(small_classifier(), Path("ci/my nets/net.onnx"))
    text = suite_of("job", "my nets/net.onnx", sides=["reference", "onednn"], **settings)
    Path("ci/suite.yaml").write_text(text)
    done = job("./ci/suite.yaml", "ci/my nets/net.onnx", "ci/my nets/net.data")
    assert done.returncode == code, done.stdout + done.stderr
    assert words in done.stdout
    [suite] = JUnitXml.fromfile("junit.xml")
    assert (suite.tests, (suite.failures, suite.errors)) == (1, failures_and_errors)
    assert Path("summary.md").read_text()


def test_a_job_that_cannot_send_a_file_leaves_no_earlier_pass(job):
    Path("suite.yaml").write_text(suite_of("stale"))
    small_classifier().save(Path("net.onnx"))
    assert job("suite.yaml", "net.onnx").returncode == 0
    done = job("suite.yaml", "absent.onnx", "net.onnx")
    assert (done.returncode, "absent.onnx" in done.stderr) == (1, True)
    assert not Path("junit.xml").exists()


def test_a_suite_may_be_the_message_and_streams_each_case_once(server):
    case = {"model": "net.onnx", "backends": CPU_SIDES, "batch": 2}
    request = request_of(None, suite={"name": "message", "cases": [case, {**case, "seed": 2}]})
    del request["yaml"]
    events = call(server, "RunSuite", request)
    assert events[0]["suite"]["cases"] == 2
    assert [each["result"]["seed"] for each in ended_cases(events)] == ["1", "2"]
    assert outcomes(events[-1]) == ["pass", "pass"]

    about = {"suite_id": events[0]["suite"]["suite_id"]}
    assert call(server, "GetSuite", about) == events[-1:]
    assert ended_cases(call(server, "WatchSuite", about)) == ended_cases(events)
    call(server, "GetSuite", {"suite_id": "none"}, NOT_FOUND)


def test_the_baseline_is_the_latest_run_on_main(server):
    def run(code, inject=FAULT, **fields):
        text = suite_of("based", **({"inject": inject} if inject else {}))
        return call(server, "RunSuite", request_of(text, **fields), code)[-1]

    def novelties(event):
        return {each["novelty"] for each in event["result"]["report"]["cases"][0]["findings"]}

    main = {"labels": {"branch": "main"}}
    change = {"baseline_branch": "main", "fail_on_new": True}
    # A fault that another branch has, or a pull request, excuses nothing.
    run(FAILED_PRECONDITION, labels={"branch": "topic"})
    run(FAILED_PRECONDITION, labels={"branch": "main", "pull_request": "7"})
    run(FAILED_PRECONDITION, **change)

    [broken] = run(FAILED_PRECONDITION, **main)["result"]["report"]["cases"]
    tolerated = run(0, **change)
    assert (outcomes(tolerated), novelties(tolerated)) == (["tolerated"], {"NOVELTY_EXISTING"})
    assert tolerated["result"]["report"]["cases"][0]["baseline_run_id"] == broken["run_id"]
    run(FAILED_PRECONDITION, FAULT.replace("conv", "fc"), **change)
    run(FAILED_PRECONDITION, baseline_branch="main")
    assert novelties(run(0, None, **change)) == {"NOVELTY_FIXED"}

    run(0, None, **main)
    assert novelties(run(FAILED_PRECONDITION, **change)) == {"NOVELTY_NEW"}
    assert "main branches" in run(INVALID_ARGUMENT, baseline_branch="topic")["result"]["text"]


def test_a_commit_on_main_is_not_its_own_baseline(server):
    def run(code, commit):
        labels = {"branch": "main", "commit": commit}
        fields = {"labels": labels, "baseline_branch": "main", "fail_on_new": True}
        call(server, "RunSuite", request_of(suite_of("own", inject=FAULT), **fields), code)

    run(FAILED_PRECONDITION, "c1")
    run(FAILED_PRECONDITION, "c1")
    run(0, "c2")


def test_a_tracked_case_does_not_overtake_its_run_in_an_earlier_suite(server):
    def request(commit, *models):
        return request_of(suite_of("ordered", *models), labels={"branch": "main", "commit": commit})

    with calling(server, "RunSuite", request("c1", {**ZOO_MODEL, **ENDLESS}, "net.onnx")) as first:
        blocked = await_case(first, 0)
        with calling(server, "RunSuite", request("c2", "net.onnx")) as second:
            next(messages(second))
            # One that waits for its turn can still be cancelled.
            with calling(server, "RunSuite", request("c3", "net.onnx")) as third:
                about = {"suite_id": next(messages(third))["suite"]["suite_id"]}
                call(server, "CancelSuite", about)
            call(server, "CancelRun", {"run_id": blocked["run_id"]})
            [newer] = ended_cases(messages(second))
        older = ended_cases(messages(first))[-1]
    latest = list(server.states("--suite", "ordered"))[:2]
    assert latest == [newer["result"]["run_id"], older["result"]["run_id"]]


def test_a_suite_outlasts_its_client_and_is_listed_watched_and_cancelled(server):
    def suites(*arguments):
        return zooparity("suites", *arguments, "--server", server.address)

    last = {"model": "net.onnx", "name": "last"}
    text = suite_of("left", "net.onnx", {**ZOO_MODEL, **ENDLESS}, last, labels={"team": "a"})
    with calling(server, "RunSuite", request_of(text)) as client:
        suite = await_case(client, 1)
    about = {"suite_id": suite["suite_id"]}
    [page] = call(server, "ListSuites", {"name": "left", "labels": {"team": "a"}})
    assert [each["state"] for each in page["suites"]] == ["RUN_STATE_RUNNING"]
    assert call(server, "ListSuites", {"name": "left", "labels": {"team": "b"}}) == [{}]
    assert "1 of 3 ended" in suites("list", "--name", "left").stdout
    assert suites("show", suite["suite_id"]).returncode == 3

    with calling(server, "WatchSuite", about) as watcher:
        await_case(watcher, 1)
        assert "cancelled" in suites("cancel", suite["suite_id"]).stdout
        *_, ended = messages(watcher)
        assert watcher.wait() == 0
    assert outcomes(ended) == ["pass", "no_verdict", "no_verdict"]
    assert server.states()[suite["run_id"]] == "cancelled"
    assert call(server, "CancelSuite", about) == [ended["suite"]]
    assert suites("watch", suite["suite_id"], "--junit", "junit.xml").returncode == 3
    assert Path("junit.xml").read_text() == ended["result"]["junit"]
    assert suite["suite_id"] in suites("list", "--outcome", "no-verdict").stdout
    assert suite["suite_id"] not in suites("list", "--outcome", "pass").stdout


def test_a_request_id_gives_the_same_suite_again(server):
    request = request_of(suite_of("retried", seeds=[1, 2]), request_id="job-7")
    assert call(server, "RunSuite", request)[-1] == call(server, "RunSuite", request)[-1]
    assert len(server.states("--suite", "retried")) == 2
    # Other work under the same id must not get the earlier pass.
    request["yaml"] = suite_of("retried", seeds=[1, 2], inject=FAULT)
    assert outcomes(call(server, "RunSuite", request, INVALID_ARGUMENT)[-1]) == ["refused"] * 2


def test_a_suite_that_is_killed_in_the_middle_ends_once_with_every_case_once(tmp_path):
    slow = {**ZOO_MODEL, "steps": 12, "lr": 0}
    faulty = {"model": "net.onnx", "name": "faulty", "inject": FAULT}
    last = {"model": "net.onnx", "name": "last"}
    request = request_of(suite_of("killed", "net.onnx", faulty, slow, last), request_id="job-8")
    with Server("--allow-injection", "--state", tmp_path / "state") as server:
        with calling(server, "RunSuite", request) as client:
            before = await_case(client, 2)
            server.end(signal.SIGKILL)
            assert not any("result" in event for event in messages(client))
            assert client.wait() == UNAVAILABLE
        server.start()
        # Nobody asks for it, and yet it ends.
        about = {"suite_id": before["suite_id"]}
        eventually(lambda: "ended" in call(server, "GetSuite", about)[0]["suite"])
        events = call(server, "RunSuite", request, FAILED_PRECONDITION)
        assert outcomes(events[-1]) == ["pass", "fail", "pass", "pass"]
        runs = [each["result"]["run_id"] for each in ended_cases(events)]
        assert runs[2] == before["run_id"]
        assert list(server.states()) == runs[::-1]

        server.end(signal.SIGKILL)
        server.start()
        assert call(server, "ListSuites", {}) == [{"suites": [events[-1]["suite"]]}]
        assert call(server, "GetSuite", about) == events[-1:]
        assert Counter(server.states().values()) == {"pass": 3, "fail": 1}


@pytest.mark.parametrize("keeps_state", [True, False], ids=["state", "no state"])
def test_the_command_line_ends_its_suite_across_a_restart(tmp_path, keeps_state):
    small_classifier().save(Path("net.onnx"))
    faulty = {"model": "net.onnx", "name": "faulty", "inject": FAULT}
    slow = {**ZOO_MODEL, "name": "slow", "steps": 12, "lr": 0}
    Path("suite.yaml").write_text(suite_of("restarted", faulty, slow, "net.onnx"))
    state = ["--state", tmp_path / "state"] if keeps_state else []
    with Server("--allow-injection", *state) as server:
        command = ["zooparity", "suite", "suite.yaml", "--server", server.address, "--json=out"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
            next(line for line in client.stdout if "faulty" in line)
            server.end(signal.SIGKILL)
            server.start()
            client.communicate()
        assert client.returncode == 1
        cases = json.loads(Path("out").read_text())["cases"]
        assert [each["outcome"] for each in cases] == ["OUTCOME_FAIL", *["OUTCOME_PASS"] * 2]
        # The fault might not come again, so its case is never run twice.
        assert list(server.states())[::-1] == [each["run_id"] for each in cases[1 - keeps_state :]]


def test_inline_files_past_the_upload_limit_are_refused_and_not_stored(tmp_path):
    def stored():
        return sum(path.stat().st_size for path in tmp_path.glob("state/uploads*"))

    request = request_of(suite_of("large"))
    request["files"]["padding"] = base64.b64encode(bytes(range(256)) * 4096).decode()
    with Server("--upload-limit", 1, "--state", tmp_path / "state") as server:
        before = stored()
        [event] = call(server, "RunSuite", request, INVALID_ARGUMENT)
        assert "--upload-limit of 1 MiB" in event["result"]["junit"]
        single = {"comparison": {"model": "net.onnx"}, "files": request["files"]}
        call(server, "SubmitRun", single, INVALID_ARGUMENT)
        assert stored() == before


def test_a_suite_is_under_the_servers_rules():
    with Server() as strict:
        for settings, words in [
            ({"inject": FAULT}, "--allow-injection"),
            ({"data": str(Path(__file__))}, "--data-root"),
        ]:
            with calling(strict, "RunSuite", request_of(suite_of("rules", **settings))) as client:
                *_, last = messages(client)
                assert client.wait() == INVALID_ARGUMENT
            assert words in last["result"]["text"]


def test_a_failure_is_diffed_and_shrunk(server):
    def run(code, **settings):
        events = call(server, "RunSuite", request_of(suite_of("pair", **settings)), code)
        return ended_cases(events)[0]["result"]["run_id"]

    good, bad = run(0), run(FAILED_PRECONDITION, inject=FAULT)
    [answer] = call(server, "DiffRuns", {"before": good, "after": bad})
    assert "first differ in step 0, conv" in answer["diff"]["sides"][1]["bits"]
    assert answer["text"] == server.runs("diff", good, bad).stdout

    shrunk = call(server, "Shrink", {"run_id": bad})[-1]["shrunk"]
    assert (shrunk["before"]["batch"], shrunk["after"]["batch"]) == ("2", "1")
    assert server.states()[shrunk["run_id"]] == "fail"
    call(server, "Shrink", {"run_id": good}, INVALID_ARGUMENT)


def test_a_model_that_is_sent_inline_is_swept(server):
    side = "onednn:isa=auto,layout=nchw,threads=1"
    comparison = {"model": "net.onnx", "backends": [side], "batch": 1, "seed": 1}
    *progress, last = call(
        server, "Sweep", {"comparison": comparison, "files": request_of("")["files"]}
    )
    assert progress
    assert last["report"]["verdict"] == "VERDICT_PASS"
    assert {"conv", "relu", "fc"} <= {trial["layer"] for trial in last["report"]["trials"]}
