"""A server's limits, and how it stops."""

import os
import signal
import urllib.error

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
    process_status,
    start_compare,
)


def health(server):
    try:
        with http.open(f"http://{server.metrics_address}/healthz") as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


def test_a_full_queue_refuses_and_a_deadline_ends_a_run_that_waits():
    with Server("--queue-limit", 1) as server:
        running = start_compare(server=server.address, **ENDLESS)
        first = server.await_run("running")
        late = compare(server=server.address, deadline=0.2)
        assert late.code == 3
        assert "its --deadline of 0.2 s passed" in late.errors

        waiting = start_compare(server=server.address, **TINY)
        server.await_run("queued")
        refused = compare(server=server.address)
        assert refused.code == 3
        assert "queue is full" in refused.errors
        assert "zooparity_queue_waiting_runs 1" in server.metrics()

        workers = eventually(lambda: children(server.process.pid, "worker"))
        server.runs("cancel", first)
        running.communicate()
        assert finish(waiting)[0] == 0
        assert [pid for pid in workers if pid in children(server.process.pid)] != workers


def test_the_longest_run_stops_a_worker_that_hangs():
    with Server("--longest-run", 1, "--allow-injection") as server:
        client = start_compare(server=server.address, inject="hang", **TINY)
        workers = eventually(
            lambda: children(server.process.pid, "worker")[1:] and children(server.process.pid)
        )
        assert "the server's --longest-run of 1 s passed" in client.communicate()[1]
        assert client.returncode == 3
        assert not all(map(process_status, workers))


def test_a_run_beyond_the_memory_limit_is_refused_at_once():
    with Server("--memory-limit", 256) as server:
        refused = compare(server=server.address, image_size=224)
        assert refused.code == 2
        assert "the server's --memory-limit is 0.2 GiB" in refused.errors
        assert server.states() == {}
        assert compare(server=server.address, **TINY).code == 0


def test_a_run_waits_for_memory_that_others_hold(tmp_path):
    meminfo = tmp_path / "meminfo"
    meminfo.write_text("MemTotal: 8000000 kB\nMemAvailable: 1 kB\n")
    with (
        mount_namespace("--bind", meminfo, "/proc/meminfo") as inside,
        Server(prefix=inside) as server,
    ):
        client = start_compare(server=server.address, **TINY)
        run_id = server.await_run("running")
        eventually(lambda: "waiting: the run needs about" in server.runs("show", run_id).stderr)
        assert children(server.process.pid) == []
        meminfo.write_text("MemTotal: 8000000 kB\nMemAvailable: 8000000 kB\n")
        assert finish(client)[0] == 0


def test_on_sigterm_the_running_run_finishes_and_the_others_stay(tmp_path):
    with Server("--state", tmp_path, "--drain", 100) as server:
        compare(server=server.address, **TINY)
        judge = hold_up(server)
        running = start_compare(server=server.address, **TINY)
        server.await_run("running")
        waiting = start_compare(server=server.address, wait=0, **TINY)
        left = server.await_run("queued")
        assert health(server) == 200
        server.process.terminate()
        eventually(lambda: health(server) == 503)
        assert "the server is stopping" in compare(server=server.address, wait=0).errors

        os.kill(judge, signal.SIGCONT)
        assert finish(running)[0] == 0
        server.process.communicate()
        waiting.communicate()
        assert (server.process.returncode, waiting.returncode) == (0, 3)
        server.start()
        assert server.runs("watch", left).returncode == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_with_no_state_folder_a_stopping_server_says_what_it_cancelled(ending):
    with Server("--drain", 0.1 if ending == signal.SIGTERM else 1000) as server:
        client = start_compare(server=server.address, **ENDLESS)
        server.await_run("running")
        server.end(ending)
    assert "the server stopped before the run ended" in client.communicate()[1]
    assert client.returncode == 3
