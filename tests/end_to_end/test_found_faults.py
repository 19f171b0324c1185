"""A fault that a run has found outlasts the server, and the agent, that found it."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest
from driver import TINY, Server, children, eventually, finish, start_compare
from fleet import Fleet
from zooparity import Client


def has_kept_a_fault(state):
    with closing(sqlite3.connect(state / "runs.sqlite", timeout=60)) as database:
        names = database.execute("SELECT name FROM reproducers").fetchall()
    return (b"/fault",) in names


def crash_a_worker_once(server, owner, state):
    """It stands in for a rare race, which a run that starts again does not meet."""
    run_id = server.await_run("running")
    with Client(server.address) as client:
        eventually(lambda: " of 100, " in client.run(run_id).progress.activity)
    os.kill(children(owner.process.pid, "worker-onednn")[0], signal.SIGSEGV)
    eventually(lambda: has_kept_a_fault(state))


def check_failed(client, server, gap):
    code, report = finish(client)
    assert (code, report["findings"][0]["kind"]) == (1, "FINDING_KIND_CRASHED")
    assert gap in report["gap"]
    assert 'zooparity_runs_total{verdict="fail"} 1' in server.metrics()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_fault_from_before_a_restart_still_fails_the_run(tmp_path, ending):
    with Server("--state", tmp_path) as server:
        client = start_compare(server=server.address, repeat=100, **TINY)
        crash_a_worker_once(server, server, tmp_path)
        server.end(ending)
        server.start()
        check_failed(client, server, "did not meet this fault a second time")


def test_a_fault_on_an_agent_still_fails_a_run_that_is_cancelled(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.add("a")
        client = start_compare(server=fleet.server.address, repeat=100, steps=20, lr=0, **TINY)
        crash_a_worker_once(fleet.server, fleet.agents["a"], tmp_path / "state")
        fleet.server.runs("cancel", fleet.server.await_run("running"))
        check_failed(client, fleet.server, "cancelled")
