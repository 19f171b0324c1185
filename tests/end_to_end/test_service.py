import json
import shutil
import signal
import subprocess

import pytest
from driver import (
    CPU_SIDES,
    ENDLESS,
    SMALL,
    Server,
    children,
    compare,
    pack_noise,
    repeatable,
    start_compare,
    zooparity,
)


def test_a_remote_run_equals_a_local_one_and_can_be_shown_again(server, tmp_path):
    data = pack_noise(tmp_path)
    local, remote = compare(data=data), compare(data=data, server=server.address)
    assert remote.code == 0
    assert repeatable(remote.report) == repeatable(local.report)
    shown = server.runs("show", remote.report["run_id"], "--json", tmp_path / "shown.json")
    assert (shown.returncode, shown.stdout) == (0, remote.output)
    assert json.loads((tmp_path / "shown.json").read_text()) == remote.report
    assert server.runs("show", "absent").returncode == 2


def test_workers_stay_warm_and_keep_nothing_of_a_run(server):
    assert compare(server=server.address, inject="scaled-output").code == 1
    workers = children(server.process.pid)
    assert len(workers) == 3
    assert compare(server=server.address).code == 0
    assert children(server.process.pid) == workers


def test_a_report_beyond_grpcs_message_limit_arrives_whole(server):
    """Its 47,000 entries take some 5 MB."""
    flags = {"model": "resnet152_v1", "mode": "inference", "image_size": 1, "batch": 1, "steps": 30}
    report = compare(server=server.address, **flags).report
    assert len(report["audits"]) == 2 * len(report["divergences"]) > 30_000
    assert report["audits"][-1]["step"] == report["divergences"][-1]["step"] == 29


def test_a_waiting_and_a_running_run_can_be_cancelled(server):
    first = start_compare(server=server.address, **ENDLESS)
    running = server.await_run("running")
    second = start_compare(server=server.address, **ENDLESS)
    waiting = server.await_run("queued")
    for run_id, client in ((waiting, second), (running, first)):
        assert server.runs("cancel", run_id).stdout == f"run {run_id}: cancelled\n"
        assert "cancelled" in client.communicate()[1]
        assert client.returncode == 3
    assert compare(server=server.address).code == 0


@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_the_client_cancels_its_run(server, ending, inherited):
    own = signal.signal(ending, inherited)
    client = start_compare(server=server.address, **ENDLESS)
    signal.signal(ending, own)
    run_id = server.await_run("running")
    client.send_signal(ending)
    client.communicate(timeout=60)
    assert (client.returncode, server.states()[run_id]) == (-ending, "cancelled")


def test_a_port_or_state_folder_in_use_is_an_error(tmp_path):
    free = "127.0.0.1:0"
    with Server("--state", tmp_path) as first:
        for listen, metrics, more, cause in [
            (first.address, free, [], "cannot listen on"),
            (free, first.metrics_address, [], "cannot serve metrics on"),
            (free, free, ["--state", tmp_path], "another server is using it"),
        ]:
            done = zooparity("serve", "--listen", listen, "--metrics-listen", metrics, *more)
            assert done.returncode == 2
            assert cause in done.stderr


def test_a_server_plants_and_reads_only_what_it_was_allowed(tmp_path):
    inside, outside = pack_noise(tmp_path / "inside"), pack_noise(tmp_path / "outside")
    (inside.parent / "link.rec").symlink_to(outside)
    with Server("--data-root", inside.parent) as strict:
        assert compare(server=strict.address, data=inside, no_upload=True).code == 0
        for flags, cause in [
            ({"data": outside}, "--data-root"),
            ({"data": inside.parent / "link.rec"}, "--data-root"),
            ({"data": inside.parent / "../outside/noise.rec"}, "--data-root"),
            ({"inject": "scaled-output"}, "--allow-injection"),
        ]:
            result = compare(server=strict.address, no_upload=True, **flags)
            assert result.code == 2
            assert cause in result.errors


def grpcurl(server, method, request=None):
    """The messages that a call returns. grpcurl is given no .proto file."""
    if not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not installed")
    command = ["grpcurl", "-plaintext", "-d", json.dumps(request or {})]
    command += ["-H", f"authorization: Bearer {server.token}", server.address, method]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads("[" + text.replace("}\n{", "},{") + "]")


def test_grpcurl_runs_a_comparison_by_reflection_alone(server):
    request = {"comparison": {**SMALL, "backends": CPU_SIDES}}
    [submitted] = grpcurl(server, "zooparity.v1.Parity/SubmitRun", request)
    about = {"run_id": submitted["run_id"]}
    *earlier, last = grpcurl(server, "zooparity.v1.Parity/WatchRun", about)
    assert all(run["progress"]["activity"] for run in earlier)
    assert (last["state"], last["verdict"]) == ("RUN_STATE_FINISHED", "VERDICT_PASS")
    [report] = grpcurl(server, "zooparity.v1.Parity/GetReport", about)
    assert report["inputs_digest"] == compare().report["inputs_digest"]
    assert report["divergences"][0]["layer"] == "stem.conv"

    compare(server=server.address, mode="inference")
    [newest] = grpcurl(server, "zooparity.v1.Parity/ListRuns", {"page_size": 1})
    following = {"page_size": 1, "page_token": newest["next_page_token"]}
    assert grpcurl(server, "zooparity.v1.Parity/ListRuns", following)[0]["runs"] == [last]


@pytest.mark.parametrize("service", ["", "zooparity.v1.Parity"])
def test_health_checks(server, service):
    assert grpcurl(server, "grpc.health.v1.Health/Check", {"service": service}) == [
        {"status": "SERVING"}
    ]
