"""Many clients, while the server and its workers are killed. With -s it prints its figures."""

import os
import re
import signal
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

import pytest
from driver import Server, children, compare_file, eventually, process_status, read_proc
from onnx_models import small_classifier


def footprint(server):
    """The MiB and descriptors of an idle server with its workers."""
    pids = [server.process.pid, *children(server.process.pid)]
    kilobytes = sum(
        int(re.search(r"RssAnon:\s+(\d+)", read_proc(pid, "status"))[1]) for pid in pids
    )
    return kilobytes // 1024, sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)


class Soak:
    def __init__(self, server, model, clients):
        self.server, self.model = server, model
        self.pool = ThreadPoolExecutor(clients)
        self.futures = []

    def start(self, runs):
        for seed in range(len(self.futures), len(self.futures) + runs):
            flags = {"model": self.model, "seed": seed, "server": self.server.address, "wait": 120}
            self.futures.append(self.pool.submit(compare_file, **flags))

    def await_ended(self, count):
        eventually(lambda: sum(future.done() for future in self.futures) >= count)

    def results(self):
        return [future.result() for future in self.futures]


@pytest.mark.parametrize(
    ("clients", "runs", "kills"),
    [(8, 40, 3), pytest.param(50, 1000, 20, marks=pytest.mark.full_size)],
)
def test_each_accepted_run_ends_exactly_once(tmp_path, clients, runs, kills):
    random = Random(1)
    blows = ["server", "worker"] * kills
    random.shuffle(blows)
    seen = set()
    with Server("--state", tmp_path / "state") as server:
        soak = Soak(server, small_classifier().save(tmp_path / "net.onnx"), clients)
        soak.start(runs)
        for index, blow in enumerate(blows):
            soak.await_ended((index + 1) * (runs - clients) // (len(blows) + 1))
            workers = eventually(lambda: children(server.process.pid))
            seen.update(workers)
            if blow == "server":
                server.end(signal.SIGKILL)
                server.start()
            else:
                with suppress(ProcessLookupError):
                    os.kill(random.choice(workers), signal.SIGKILL)
        results = soak.results()
        states = server.states("--limit", 2 * runs)
        totals = re.findall(r"^zooparity_runs_total\S+ (\d+)", server.metrics(), re.MULTILINE)
        seen.update(children(server.process.pid))

    # A run whose worker was killed has no verdict, and blames no backend.
    verdicts = {0: "pass", 3: "inconclusive"}
    assert states == {result.report["run_id"]: verdicts[result.code] for result in results}
    assert len(states) == sum(map(int, totals)) == runs
    assert Counter(states.values())["inconclusive"] <= kills
    eventually(lambda: not any(map(process_status, seen)))
    with sqlite3.connect(tmp_path / "state/runs.sqlite") as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    waited = sum("the server is away" in result.errors for result in results)
    print(Counter(states.values()), f"{waited} clients waited out a restart")


@pytest.mark.full_size
def test_memory_and_descriptors_stay_flat(tmp_path):
    with Server("--state", tmp_path / "state") as server:
        soak = Soak(server, small_classifier().save(tmp_path / "net.onnx"), clients=50)
        footprints = []
        for _ in range(5):
            soak.start(200)
            assert {result.code for result in soak.results()} == {0}
            server.states()
            footprints.append(footprint(server))
    print(footprints)
    (first_mib, first_descriptors), (last_mib, last_descriptors) = footprints[0], footprints[-1]
    assert last_mib <= 1.2 * first_mib
    assert last_descriptors <= first_descriptors
