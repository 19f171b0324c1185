"""How the web pages answer with 10,000 runs stored, and how the probes do beside 200 open pages.

docs/guides/web.md has the figures.
"""

import re
import signal
import sqlite3
import statistics
import sys
import tempfile
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "end_to_end"))

from driver import Server, process_status
from web_user import run_nights

RUNS, OPEN_PAGES, SECONDS = 10_000, 200, 15


def multiply(path):
    """Copies the stored runs, each with its report and tags, under new ids."""
    with closing(sqlite3.connect(path)) as database, database:
        originals = database.execute("SELECT run_id, run, report FROM runs").fetchall()
        for number in range(RUNS - len(originals)):
            old, run, report = originals[number % len(originals)]
            new = b"%016x" % number
            database.execute(
                "INSERT INTO runs (run_id, ended, run, report) VALUES (?, 1, ?, ?)",
                (new, run.replace(old, new), report.replace(old, new)),
            )
            database.execute(
                "INSERT INTO details (run_id, tracked, ended_at, series, submission) "
                "SELECT ?, tracked, ended_at + ?, series, submission FROM details WHERE run_id = ?",
                (new, number + 1, old),
            )
            database.execute(
                "INSERT INTO tags SELECT tag, ? FROM tags WHERE run_id = ?", (new, old)
            )


class Connection:
    def __init__(self, server):
        self.http = HTTPConnection(server.metrics_address)
        self.headers = {"Authorization": f"Bearer {server.token}", "Accept-Encoding": "gzip"}

    def milliseconds(self, path):
        began = time.perf_counter()
        self.http.request("GET", path, headers=self.headers)
        response = self.http.getresponse()
        response.read()
        assert response.status == 200, path
        return 1000 * (time.perf_counter() - began)


def show(name, times):
    print(f"{name:46} median {statistics.median(times):6.1f} ms, worst {max(times):6.1f} ms")


def measure_pages(server):
    connection = Connection(server)
    for path in [
        "/",
        f"/?page={RUNS // 2:016x}",
        "/?result=failed",
        "/?result=cancelled",
        "/?suite=nightly&label=branch=main",
        "/?model=steady.onnx&suite=nightly&result=passed",
        "/suites",
        "/zoo",
        f"/runs/{1:016x}/history",
    ]:
        show(re.sub(r"0{8}\w+", "ID", path), [connection.milliseconds(path) for _ in range(20)])


def measure_probes(server, name, pause):
    """Each page asks for the list again after `pause(the seconds that it last took)`."""
    done, pages = threading.Event(), []

    def stay_open(number):
        connection = Connection(server)
        done.wait(number / OPEN_PAGES)
        while not done.is_set():
            pages.append(connection.milliseconds("/"))
            done.wait(pause(pages[-1] / 1000))

    def core_seconds():
        return sum(map(int, process_status(server.process.pid)[11:13])) / 100

    threads = [threading.Thread(target=stay_open, args=[number]) for number in range(OPEN_PAGES)]
    before, end = core_seconds(), time.monotonic() + SECONDS
    for thread in threads:
        thread.start()
    probes = {"/healthz": [], "/metrics": []}
    while time.monotonic() < end:
        for path, times in probes.items():
            times.append(Connection(server).milliseconds(path))
        time.sleep(0.1)
    cores = (core_seconds() - before) / SECONDS
    done.set()
    for thread in threads:
        thread.join()
    print(f"\n{OPEN_PAGES} pages {name}: {len(pages) / SECONDS:.0f} a second, on {cores:.2f} cores")
    for path, times in {"/": pages, **probes}.items():
        show(path, times)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Server("--allow-injection", "--state", folder / "state") as server:
            run_nights(server, folder)
            server.end(signal.SIGTERM)
            multiply(folder / "state/runs.sqlite")
            server.start()
            measure_pages(server)
            measure_probes(server, "that poll as during a run", lambda took: max(1, 10 * took))
            measure_probes(server, "that never pause", lambda _: 0)


if __name__ == "__main__":
    main()
