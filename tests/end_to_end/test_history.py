"""What a server keeps, across restarts, crashes and a full disk."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from driver import (
    ENDLESS,
    TINY,
    Server,
    children,
    compare,
    eventually,
    finish,
    hold_up,
    http,
    mount_namespace,
    pack_noise,
    start_compare,
)

DATA = Path(__file__).parent / "data"


def submit(server, sides=("onednn", "onednn:layout=nchw"), **flags):
    return compare(sides, server=server.address, **{**TINY, **flags})


def stored(server, run_id):
    return json.loads(server.runs("show", run_id, "--json", "-").stdout)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_accepted_runs_and_their_clients_outlast_the_server(tmp_path, ending):
    data = pack_noise(tmp_path)
    with Server("--state", tmp_path / "state") as server:
        earlier = submit(server, data=data).report
        judge = hold_up(server)
        clients = [start_compare(server=server.address, data=data, **TINY)]
        running = server.await_run("running")
        clients.append(start_compare(server=server.address, data=data, **TINY))
        waiting = server.await_run("queued")
        server.end(ending)
        if ending == signal.SIGKILL:
            os.kill(judge, signal.SIGKILL)
        server.start()
        for client, run_id in zip(clients, (running, waiting), strict=True):
            code, report = finish(client)
            assert (code, report["run_id"], report["audits"]) == (0, run_id, earlier["audits"])
        assert list(server.states()) == [waiting, running, earlier["run_id"]]
        assert stored(server, earlier["run_id"]) == earlier


def test_a_client_submits_again_to_a_server_that_kept_nothing(tmp_path):
    with Server() as server:
        submit(server)
        judge = hold_up(server)
        client = start_compare(server=server.address, data=pack_noise(tmp_path), **TINY)
        server.await_run("running")
        server.end(signal.SIGKILL)
        os.kill(judge, signal.SIGKILL)
        server.start()
        assert finish(client)[0] == 0


def test_a_run_that_keeps_being_under_way_when_the_server_dies_is_given_up(tmp_path):
    with Server("--state", tmp_path) as server:
        client = start_compare(server=server.address, **ENDLESS)
        for _ in range(5):
            eventually(lambda: children(server.process.pid, "judge"))
            server.end(signal.SIGKILL)
            server.start()
        assert "the server went down during each of 5 attempts" in client.communicate()[1]
        assert client.returncode == 3


def test_a_server_that_is_stopped_uses_up_no_attempt(tmp_path):
    with Server("--state", tmp_path) as server:
        client = start_compare(server=server.address, **ENDLESS)
        for _ in range(5):
            server.await_run("running")
            server.end(signal.SIGTERM)
            server.start()
        assert server.runs("cancel", server.await_run("running")).returncode == 0
        assert "attempts" not in client.communicate()[1]


def test_a_client_waits_no_longer_than_it_was_told():
    with Server() as server:
        client = start_compare(server=server.address, wait=0.2, **ENDLESS)
        server.await_run("running")
        server.end(signal.SIGKILL)
    assert "is unavailable" in client.communicate()[1]
    assert client.returncode == 3


def test_a_request_id_gives_one_run_even_with_no_seed(tmp_path):
    flags = {**TINY, "request_id": "job 12", "seed": None, "data": pack_noise(tmp_path)}
    with Server("--state", tmp_path / "state") as server:
        clients = [start_compare(server=server.address, **flags) for _ in range(4)]
        [run_id] = {finish(client)[1]["run_id"] for client in clients}
        server.end(signal.SIGKILL)
        server.start()
        assert submit(server, **flags).report["run_id"] == run_id
        other = submit(server, **flags, steps=2)
        assert other.code == 2
        assert f"is that of run {run_id}" in other.errors
        assert list(server.states()) == [run_id]


def test_runs_are_listed_by_model_verdict_and_label_and_forgotten_in_order():
    with Server("--allow-injection", "--keep-runs", 3) as server:
        first, passed, failed, other = (
            submit(server, **flags).report["run_id"]
            for flags in (
                {},
                {"label": "branch=main"},
                {"label": "branch=main", "inject": "scaled-output"},
                {"label": "branch=main2", "model": "squeezenet1.1"},
            )
        )
        eventually(lambda: first not in server.states())
        assert list(server.states("--model", "mobilenet0.25")) == [failed, passed]
        assert list(server.states("--verdict", "pass")) == [other, passed]
        assert list(server.states("--label", "branch=main", "--verdict", "fail")) == [failed]
        assert list(server.states("--label", "branch=main", "--limit", 1)) == [failed]
        assert server.states("--suite", "nightly") == {}


def test_a_diff_names_the_first_operation_whose_bits_differ(server):
    healthy = submit(server, label="commit=a").report
    layer = healthy["audits"][40]["layer"]
    # Too small for a finding.
    nudged = submit(
        server, label="commit=b", inject=f"scaled-output:layer={layer},factor=1.0000001"
    )
    request, baseline, side = server.runs(
        "diff", healthy["run_id"], nudged.report["run_id"]
    ).stdout.split("\n\n")[1:]
    assert ["label", "commit", "a", "->", "b"] in map(str.split, request.splitlines())
    assert f"bits: the same in all {len(healthy['audits']) // 2} results" in baseline
    assert f"bits: first differ in step 0, {layer}, forward output" in side
    assert "implementations: the same" in side

    submit(server, ("onednn", "onednn:layout=nhwc,threads=1"), json="other.json")
    side = server.runs("diff", healthy["run_id"], "other.json").stdout.split("\n\n")[-1]
    assert side.startswith("onednn:layout=nchw -> onednn:layout=nhwc,threads=1\n  environment:\n")
    assert "  implementations:\n    convolution, forward" in side


def test_a_diff_does_not_compare_fingerprints_of_different_methods(server):
    report = submit(server).report
    Path("older.json").write_text(json.dumps({**report, "fingerprint_method": 0}))
    assert "bits: cannot be compared" in server.runs("diff", "older.json", report["run_id"]).stdout


def test_a_full_disk_is_a_clear_error_and_loses_no_run(tmp_path):
    with (
        mount_namespace("-t", "tmpfs", "-o", "size=12m", "tmpfs", tmp_path) as inside,
        Server("--state", tmp_path, prefix=inside) as server,
    ):
        filler = tmp_path / "filler"
        earlier = submit(server).report
        judge = hold_up(server)
        client = start_compare(server=server.address, **TINY)
        under_way = server.await_run("running")
        subprocess.run([*inside, "cp", "/dev/zero", filler], stderr=subprocess.DEVNULL, check=False)
        os.kill(judge, signal.SIGCONT)
        assert finish(client)[0] == 0
        assert "zooparity_state_unsaved_runs 1" in server.metrics()
        refused = submit(server)
        assert refused.code == 3
        assert "the server's disk is full" in refused.errors

        server.end(signal.SIGKILL)
        server.start()
        assert server.states() == {under_way: "pass", earlier["run_id"]: "pass"}
        assert stored(server, earlier["run_id"]) == earlier
        assert "had no room on its disk for the report" in server.runs("show", under_way).stderr
        subprocess.run([*inside, "rm", filler], check=True)
        assert submit(server).code == 0
        with http.open(
            f"http://{server.metrics_address}/runs/{earlier['run_id']}/report.json"
        ) as f:
            assert json.load(f) == earlier


def test_a_fault_whose_report_found_no_room_still_shows_after_a_restart(tmp_path):
    with (
        mount_namespace("-t", "tmpfs", "-o", "size=12m", "tmpfs", tmp_path) as inside,
        Server("--state", tmp_path, "--allow-injection", prefix=inside) as server,
    ):
        # It leaves a warm judge, and the run that follows replaces its series.
        assert submit(server).code == 0
        judge = hold_up(server)
        client = start_compare(server=server.address, inject="scaled-output", **TINY)
        server.await_run("running")
        fill = [*inside, "cp", "/dev/zero", tmp_path / "filler"]
        subprocess.run(fill, stderr=subprocess.DEVNULL, check=False)
        os.kill(judge, signal.SIGCONT)
        assert finish(client)[0] == 1
        assert "zooparity_state_unsaved_runs 1" in server.metrics()

        server.end(signal.SIGKILL)
        server.start()
        lines = [line for line in server.metrics().splitlines() if not line.startswith("#")]
    faults = [line for line in lines if "side_findings" in line and 'accepted="false"' in line]
    assert [line.split()[-1] for line in faults] == ["1", "1"]
    assert all('blamed="false"' in line for line in lines if "side_info" in line)
