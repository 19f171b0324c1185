"""Whatever happens to a worker, the server lives on, and blames only what is to blame."""

import os
import re
import signal

import pytest
from driver import (
    ENDLESS,
    Server,
    children,
    compare,
    eventually,
    finish,
    process_status,
    read_proc,
    start_compare,
)

SIDES = ("onednn", "reference")


def catch_in_a_step(parent):
    """Stops the reference's worker inside an operation of a step, and returns its process id."""

    def probe():
        for pid in children(parent, "worker-reference"):
            maps = read_proc(pid, "maps")
            ranges = re.findall(r"^(\w+)-(\w+) .*zooparity-recording", maps, re.MULTILINE)
            # The counter's page is mapped first, and the whole recording once all is prepared.
            if len(ranges) < 2:
                continue
            os.kill(pid, signal.SIGSTOP)
            eventually(lambda pid=pid: process_status(pid)[0] == "T")
            with open(f"/proc/{pid}/mem", "rb") as memory:
                memory.seek(int(ranges[0][0], 16))
                if int.from_bytes(memory.read(8), "little") > 0:
                    return pid
            os.kill(pid, signal.SIGCONT)
        return None

    return eventually(probe)


@pytest.mark.parametrize(("ending", "kind"), [(signal.SIGSEGV, "CRASHED"), (None, "HUNG")])
def test_a_crash_or_a_hang_is_one_placed_finding(server, ending, kind):
    client = start_compare(SIDES, server=server.address, timeout=5, **ENDLESS)
    worker = catch_in_a_step(server.process.pid)
    if ending:
        os.kill(worker, ending)
        os.kill(worker, signal.SIGCONT)
    code, report = finish(client)
    [finding] = report["findings"]
    assert (code, finding["kind"], finding["side"]) == (1, f"FINDING_KIND_{kind}", 1)
    assert finding["implementation"] == "reference"
    survivor = {(a["step"], a["layer"], a["phase"]) for a in report["audits"] if a["side"] == 0}
    assert (finding["step"], finding["layer"], finding["phase"]) in survivor
    assert not process_status(worker)
    assert compare(SIDES, server=server.address).code == 0


@pytest.mark.parametrize("program", ["worker-reference", "judge"])
def test_a_process_killed_from_outside_gives_no_verdict(server, program):
    client = start_compare(SIDES, server=server.address, **ENDLESS)
    server.await_run("running")
    worker = catch_in_a_step(server.process.pid)
    [victim] = children(server.process.pid, program)
    os.kill(worker, signal.SIGCONT)
    os.kill(victim, signal.SIGKILL)
    code, report = finish(client)
    assert (code, report["verdict"], report["findings"]) == (3, "VERDICT_INCONCLUSIVE", [])
    assert "SIGKILL" in report["reason"]


def test_a_worker_that_died_while_idle_is_replaced(server):
    assert compare(server=server.address).code == 0
    for pid in children(server.process.pid):
        os.kill(pid, signal.SIGSEGV)
    eventually(lambda: not children(server.process.pid))
    assert compare(server=server.address).code == 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_server(ending):
    with Server() as server:
        client = start_compare(SIDES, server=server.address, wait=0, **ENDLESS)
        eventually(lambda: children(server.process.pid, "judge"))
        spawned = children(server.process.pid)
        server.process.send_signal(ending)
        client.communicate()
        assert client.returncode == 3
        assert server.process.wait() == (0 if ending == signal.SIGTERM else -ending)
        eventually(lambda: not any(map(process_status, spawned)))
