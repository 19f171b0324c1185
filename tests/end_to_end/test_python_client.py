"""The Python client against a real server, and against the command line."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import driver
import pytest
import zooparity
from driver import CPU_SIDES, ENDLESS, SMALL, Server
from zooparity.testing import assert_parity
from zooparity.v1 import service_pb2

TINY = {"model": "every_layer", "backend": CPU_SIDES, "seed": 1, "batch": 2, "image_size": 16}
FAULT = "scaled-output:side=1,step=1,layer=block.conv,phase=backward_data"
# Runs for minutes, and has progress to show at once.
LONG = {**SMALL, **ENDLESS, "backend": CPU_SIDES}


@pytest.fixture(scope="module")
def client(server):
    with zooparity.Client(server.address) as connected:
        yield connected


def test_keywords_give_the_command_lines_report(client, server):
    flags = {"steps": 2, "lr": 0.01, "momentum": 0.9, "resize": "box", "keep_outputs": True}
    flags |= {"loss": "cross-entropy", "mean": 0.5, "seed": 2**64 - 1}
    report = client.compare(**{**TINY, **flags}, std=(0.2, 0.3, 0.4), json="report.json")
    flags |= {"model": "every_layer", "image_size": 16, "classes": None, "std": "0.2,0.3,0.4"}
    theirs = driver.compare(**flags, server=server.address).report
    ours = json.loads(Path("report.json").read_text())

    assert report.verdict == zooparity.VERDICT_PASS
    assert report.inputs_digest == theirs["inputs_digest"]
    assert len(report.audits) > 100
    assert ours["audits"] == theirs["audits"]
    assert ours == json.loads(server.runs("show", report.run_id, "--json", "-").stdout)
    assert report.zooparity_version == zooparity.__version__


def test_every_flag_of_a_comparison_is_a_keyword():
    fields = set(zooparity.Report().comparison.DESCRIPTOR.fields_by_name)
    of_other_commands = {"recording", "cut", "known_faults", "budgets", "record", "dump", "dump_to"}
    of_other_commands |= {"operation", "implementation", "list_offers", "baseline_findings"}
    # The keyword for `hosts` is `host`, as the flag is.
    others = {"model", "uploads", "hosts", *of_other_commands}
    assert fields - set(zooparity.Flags.__annotations__) == others


def test_a_budget_is_a_keyword(client):
    report = client.compare(**{**TINY, "backend": ["onednn", "reference"]}, budget={"logits": 0})
    assert report.gate == zooparity.GATE_OVER_BUDGET


@pytest.mark.parametrize(
    "flags", [{"batch": 0}, {"batch": "two"}, {"step": 2}, {**LONG, "deadline": 0.1}]
)
def test_a_call_that_raises_leaves_no_earlier_report(flags, client):
    Path("report.json").write_text('{"verdict": "VERDICT_PASS"}')
    with pytest.raises((zooparity.Error, TypeError)):
        client.compare(**{**TINY, **flags}, json="report.json")
    assert not Path("report.json").exists()


def test_a_report_that_is_not_found_leaves_no_earlier_one(client):
    Path("report.json").write_text('{"verdict": "VERDICT_PASS"}')
    with pytest.raises(zooparity.BadRequestError):
        client.report("no-such-run", json="report.json")
    assert not Path("report.json").exists()


def test_a_report_larger_than_a_message_is_merged(client):
    sides = [*CPU_SIDES, "reference"]
    flags = {"backend": sides, "classes": 100_000, "mode": "inference", "keep_outputs": True}
    report = client.compare(**{**TINY, **flags})
    assert_parity(report)
    assert report.ByteSize() > 4 << 20
    assert [len(output.values) for output in report.outputs] == [200_000] * 3


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"model": "resnet19"}, "resnet19"),
        ({"batch": 0}, "batch"),
        ({"batch": "two"}, "batch='two'"),
        ({"seed": -1}, "seed=-1"),
        ({"mode": "eval"}, "mode='eval': it must be 'training' or 'inference'"),
        ({"data": ""}, "data='': it is empty"),
        ({"backend": []}, r"backend=\[\]: it is empty"),
        ({"backend": "onednn"}, "sides"),
        ({"labels": {"build": 7}}, "labels="),
        ({"json": "absent/report.json"}, "there is no folder absent"),
    ],
)
def test_a_bad_request_names_its_cause(flags, words, client):
    with pytest.raises(zooparity.BadRequestError, match=words):
        client.compare(**{**TINY, **flags})


def test_a_mistyped_keyword_is_not_ignored(client):
    with pytest.raises(TypeError, match="'step'"):
        client.compare(**TINY, step=2)
    with pytest.raises(TypeError, match="not both"):
        client.compare(**TINY, backends=CPU_SIDES)


def test_runs_are_submitted_once_and_found_again(client):
    flags = {**TINY, "backend": None, "backends": CPU_SIDES, "labels": {"job": "listing"}}
    first = client.submit(**flags, request_id="once").run_id
    assert client.submit(**flags, request_id="once").run_id == first
    second = client.submit(**flags, inject="scaled-output").run_id
    assert client.watch(second).verdict == zooparity.VERDICT_FAIL
    assert_parity(client.report(first))

    def found(**filters):
        return [run.run_id for run in client.runs(labels={"job": "listing"}, **filters)]

    assert found(limit=None) == [second, first]
    assert found(limit=1) == [second]
    assert found(verdict="pass", model="every_layer") == [first]
    assert found(model="resnet18_v1") == found(suite="nightly") == []
    with pytest.raises(zooparity.BadRequestError, match="no-such-run"):
        client.report("no-such-run")


def test_models_and_backends_are_listed(client):
    assert "densenet121" in [model.name for model in client.models()]
    assert "stem.conv" in [layer.name for layer in client.models("resnet18_v1")[0].layers]
    assert {backend.name: backend.available for backend in client.backends()}["onednn"]


def test_a_fault_is_a_report_with_a_reproducer(client):
    report = client.compare(**TINY, steps=2, inject=FAULT, reproducers="saved")
    assert report.verdict == zooparity.VERDICT_FAIL
    (path,) = Path("saved").iterdir()
    assert client.save_reproducers(report, "saved") == [path]
    replayed = driver.zooparity("replay", path)
    assert (replayed.returncode, "block.conv" in replayed.stdout) == (1, True), replayed.stderr


def test_a_failed_assertion_shows_the_finding_and_the_users_line(client, server):
    Path("test_theirs.py").write_text(
        "import zooparity.testing\n"
        "def test_parity():\n"
        f"    client = zooparity.Client({server.address!r})\n"
        f"    zooparity.testing.assert_parity(client.compare(**{TINY}, steps=2, inject={FAULT!r}))"
    )
    done = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    report = client.report(client.runs(limit=1)[0].run_id)
    assert done.returncode == 1
    assert "wrong: side 1 (onednn:layout=nchw), step 1, block.conv, backward_data" in done.stdout
    assert f"run {report.run_id}: every_layer, seed 1" in done.stdout
    assert all(remark in done.stdout for remark in report.findings[0].detail.split("; "))
    assert "test_theirs.py:4: AssertionError" in done.stdout
    assert "testing.py" not in done.stdout

    report.findings[0].wording.title = "a\nb\x1b[2J"
    with pytest.raises(AssertionError, match=r"a\\nb\\x1b\[2J"):
        assert_parity(report)


def test_no_verdict_is_no_pass(client):
    overflowed = client.compare(**TINY, steps=4, lr=1e30)
    assert overflowed.verdict == zooparity.VERDICT_INCONCLUSIVE
    for report in (overflowed, zooparity.Report()):
        with pytest.raises(AssertionError, match=r"^NO VERDICT"):
            assert_parity(report)


def test_a_run_that_is_cut_short_has_no_verdict(client):
    with pytest.raises(zooparity.NoVerdictError, match="deadline"):
        client.compare(**LONG, deadline=0.1)
    run_id = client.submit(**LONG).run_id
    with pytest.raises(zooparity.NoVerdictError, match="has not ended"):
        client.report(run_id)
    assert client.cancel(run_id).state == service_pb2.RUN_STATE_CANCELLED


def test_a_terminal_shows_progress_and_an_interrupt_cancels(client, server):
    script = (
        # A job in the background inherits SIGINT as ignored.
        "import signal, zooparity; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"zooparity.Client({server.address!r}).compare(**{LONG})"
    )
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-c", script], stderr=terminal, env=environment) as user:
        os.close(terminal)
        shown = b""
        while b"] step " not in shown:
            shown += os.read(screen, 4096)
        user.send_signal(signal.SIGINT)
        while b"\nKeyboardInterrupt" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert b"\r\x1b[KTraceback" in shown
    assert client.runs(limit=1)[0].state == service_pb2.RUN_STATE_CANCELLED


def serve(state, address):
    """The process of a server, which may not be listening yet."""
    flags = ["--state", state, "--listen", address, "--metrics-listen", "127.0.0.1:0"]
    return subprocess.Popen(["zooparity", "serve", *flags], stdout=subprocess.DEVNULL)


def test_a_comparison_outlasts_the_servers_crash(tmp_path):
    with ExitStack() as stack:
        first = stack.enter_context(Server("--state", tmp_path))

        def crash_once(progress):
            if progress.activity.startswith("step") and first.process.poll() is None:
                first.process.kill()
                first.process.wait()
                second = stack.enter_context(serve(tmp_path, first.address))
                stack.callback(second.terminate)

        client = stack.enter_context(zooparity.Client(first.address))
        report = client.compare(**TINY, steps=50, lr=0, progress=crash_once)
        assert_parity(report)
        assert [(run.run_id, run.attempts) for run in client.runs()] == [(report.run_id, 2)]


def test_a_server_that_stays_away_ends_the_wait():
    with (
        Server() as server,
        zooparity.Client(server.address, wait=0.3) as client,
        pytest.raises(zooparity.UnavailableError, match=r"run \w{16}: .* is unavailable"),
    ):
        client.compare(**LONG, progress=lambda _: server.process.kill())


def test_a_server_that_was_never_there_is_not_waited_for():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        for wait in (None, 0.3):
            with (
                zooparity.Client(address, wait=wait) as client,
                pytest.raises(zooparity.UnavailableError, match=f"{address} is unavailable"),
            ):
                client.compare(**TINY)
    with pytest.raises(zooparity.BadRequestError, match="HOST:PORT"):
        zooparity.Client("http://localhost:7460")


def test_loopback_takes_no_proxy(server, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "example.invalid")
        with zooparity.Client(server.address) as client:
            assert client.models()
