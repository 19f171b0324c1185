"""A server on a small disk, which fills."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import urllib.error
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import zooparity as package
from browser import chromium
from driver import (
    CPU_SIDES,
    Server,
    compare_file,
    eventually,
    finish,
    hold_up,
    http,
    mount_namespace,
    start_compare,
    zooparity,
)
from onnx_models import small_classifier

DATA = Path(__file__).parent / "data"
MIB = 1 << 20
OWN_SIZES = {"batch": None, "image_size": None, "classes": None}


class Disk:
    """A file system that only the commands after `inside` see."""

    def __init__(self, path, inside):
        self.path, self.inside, self.state = path, inside, path / "state"

    def run(self, *command):
        command = [*self.inside, *map(str, command)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def serve(self, *flags):
        return Server("--state", self.state, "--allow-injection", *flags, prefix=self.inside)

    def free(self):
        return int(self.run("df", "--output=avail", "--block-size=1", self.path).split()[1])

    def size_of(self, name):
        return int(self.run("stat", "--format=%s", self.state / name))

    def fill(self):
        """To the last byte, as another program would."""
        self.run("sh", "-c", 'cat /dev/zero >>"$0"; true', self.path / "filler")
        assert self.free() == 0

    def check_history(self):
        self.run("cp", self.state / "runs.sqlite", Path("copy.sqlite").resolve())
        with closing(sqlite3.connect("copy.sqlite")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@contextmanager
def small_disk(tmp_path, mib):
    path = tmp_path / "disk"
    path.mkdir()
    with mount_namespace("-t", "tmpfs", "-o", f"size={mib}m", "tmpfs", path) as inside:
        yield Disk(path, inside)


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path, 48) as mounted:
        yield mounted


def failing_flags(mib):
    """Those of a run whose reproducer has about so many MiB."""
    model = small_classifier(x=["n", 4, 256, 256]).save(Path("wide.onnx"))
    return {"model": model, "batch": mib // 2, "inject": "scaled-output:layer=conv"}


def fail(server, mib=8):
    run = compare_file(**failing_flags(mib), server=server.address)
    assert run.code == 1, run.errors
    return run.report


def model_of(mib, seed=0):
    """A file of about so many MiB that shares no chunk with that of another seed."""
    model = small_classifier()
    model.random.random(seed)
    hidden = model.MatMul(model.nodes[-1].output[0], model.weight(5, mib * MIB // 40))
    model.MatMul(hidden, model.weight(mib * MIB // 40, 5))
    return model.save(Path(f"net{seed}.onnx"))


def succeed(server, model=None):
    model = model or small_classifier().save(Path("small.onnx"))
    run = compare_file(model=model, server=server.address)
    assert run.code == 0, run.errors
    return run


def stored(server, report):
    return json.loads(server.runs("show", report["run_id"], "--json", "-").stdout)


def dropped(server, reports):
    with package.Client(server.address) as client:
        return [client.run(report["run_id"]).reproducers_dropped for report in reports]


def metric(server, name):
    return float(re.search(rf"^zooparity_state_{name} (\S+)", server.metrics(), re.MULTILINE)[1])


def test_before_the_disk_fills_it_warns_and_drops_the_oldest_reproducers(disk, capfd):
    with disk.serve() as server:
        reports = [fail(server)]
        assert metric(server, "disk_low") == metric(server, "dropped_reproducers_total") == 0
        assert capfd.readouterr().err == ""
        for _ in range(6):
            reports.append(fail(server))
            assert disk.free() > 4 * MIB
            if len(reports) == 4:
                assert (metric(server, "disk_low"), any(dropped(server, reports))) == (1, False)
        assert dropped(server, reports) == [True] * 3 + [False] * 4
        assert metric(server, "disk_low") == 1
        warning, *drops = capfd.readouterr().err.splitlines()
        assert f"the disk of {disk.state} is nearly full" in warning
        assert [re.search(r"dropped the reproducers of run (\w+)", line)[1] for line in drops] == [
            report["run_id"] for report in reports[:3]
        ]

        server.end(signal.SIGKILL)
        server.start()
        assert [stored(server, report) for report in reports] == reports
        assert metric(server, "dropped_reproducers_total") == 3
        server.runs("show", reports[3]["run_id"], "--reproducers", "saved")
    assert zooparity("replay", *Path("saved").iterdir()).returncode == 1
    disk.check_history()


def test_a_dropped_reproducer_is_told_of_wherever_it_was_offered(disk):
    with disk.serve() as server, package.Client(server.address) as client, chromium() as browser:
        old = fail(server)
        disk.fill()
        new = fail(server, mib=2)
        run_id, name = old["run_id"], old["findings"][0]["reproducer"]

        for flags in (["--html", "old.html"], ["--reproducers", "saved"]):
            shown = server.runs("show", run_id, *flags)
            assert shown.returncode == 1
            assert "The server dropped this run's reproducers" in shown.stdout
            assert "has a reproducer" not in shown.stdout
        assert "has a reproducer" in server.runs("show", new["run_id"]).stdout
        with pytest.raises(
            package.BadRequestError, match=f"dropped the reproducers of run {run_id}"
        ):
            client.save_reproducers(client.report(run_id), "saved")
        pages = f"http://{server.metrics_address}/runs"
        with pytest.raises(urllib.error.HTTPError) as refusal:
            http.open(f"{pages}/{run_id}/reproducers/{name}")
        assert b"dropped the reproducers" in refusal.value.read()
        assert [run.reproducers_dropped for run in client.runs()] == [False, True]

        page = browser.new_page()
        for html, is_dropped in (
            (http.open(f"{pages}/{run_id}").read().decode(), True),
            (Path("old.html").read_text(), True),
            (http.open(f"{pages}/{new['run_id']}").read().decode(), False),
        ):
            page.goto("about:blank")
            page.set_content(html)
            text = page.inner_text("body")
            assert ("dropped this run’s reproducers" in text) == is_dropped  # noqa: RUF001
            assert ("download the reproducer" in text) != is_dropped


@pytest.mark.parametrize("while_stopped", [False, True])
def test_it_gets_out_of_a_disk_that_another_program_fills_again_and_again(disk, while_stopped):
    with disk.serve() as server:
        reports = [fail(server) for _ in range(3)]
        for count in (1, 2, 3):
            if while_stopped:
                server.end(signal.SIGKILL)
            disk.fill()
            if while_stopped:
                server.start()
            reports.append(succeed(server).report)
            assert dropped(server, reports[:3]) == [True] * count + [False] * (3 - count)
        assert metric(server, "unsaved_runs") == 0
        server.end(signal.SIGKILL)
        server.start()
        assert [stored(server, report) for report in reports] == reports
    disk.check_history()


@pytest.mark.parametrize("flags", [[], ["--keep-runs", 1]])
def test_it_gets_out_of_a_folder_of_version_2_that_has_no_free_byte_and_no_reserve(disk, flags):
    """Its file is vacuumed at each commit, and the reproducer is not at the file's end."""
    Path("state").mkdir()
    shutil.copy(DATA / "runs_schema2.sqlite", "state/runs.sqlite")
    with closing(sqlite3.connect("state/runs.sqlite", isolation_level=None)) as database:
        assert database.execute("PRAGMA auto_vacuum").fetchone() == (1,)
        database.execute("UPDATE reproducers SET file = randomblob(?)", [16 * MIB])
    disk.run("cp", "-r", Path("state").resolve(), disk.state)
    disk.fill()
    with disk.serve(*flags) as server:
        report = succeed(server).report
        assert stored(server, report) == report
        assert disk.size_of("runs.sqlite") < 17 * MIB
        eventually(lambda: len(server.states()) == (1 if flags else 6))
    disk.check_history()


def test_a_reproducer_that_could_never_fit_costs_no_other(tmp_path):
    with small_disk(tmp_path, 16) as disk, disk.serve() as server:
        small, large = fail(server, mib=2), fail(server, mib=14)
        assert dropped(server, [small, large]) == [False, True]
        flags = {**failing_flags(14), "backend": CPU_SIDES}
        with package.Client(server.address) as client, pytest.warns(match="dropped"):
            assert client.compare(**flags, reproducers="saved").findings


def test_unused_uploads_go_before_any_reproducer(disk):
    with disk.serve() as server:
        report = fail(server)
        for seed in range(5):
            succeed(server, model_of(8, seed))
        assert "uploaded 0 of" in succeed(server, model_of(8, seed)).errors
        before = disk.size_of("uploads1.sqlite")
        assert dropped(server, [report, fail(server, mib=16)]) == [False, False]
        assert disk.size_of("uploads1.sqlite") < before - 14 * MIB


def test_the_upload_of_a_run_that_waits_is_kept(disk):
    with disk.serve() as server:
        report = fail(server)
        judge = hold_up(server)
        clients = []
        for seed, state in enumerate(("running", "queued")):
            model = model_of(4, seed)
            clients.append(start_compare(model=model, server=server.address, **OWN_SIZES))
            server.await_run(state)
        disk.fill()
        os.kill(judge, signal.SIGCONT)
        assert [finish(client)[0] for client in clients] == [0, 0]
        assert dropped(server, [report]) == [True]


def test_an_upload_that_does_not_fit_leaves_the_server_working(tmp_path):
    with small_disk(tmp_path, 16) as disk, disk.serve() as server:
        refused = compare_file(model=model_of(16), server=server.address)
        assert refused.code == 3
        assert "the server's disk is full, so it cannot store more uploads" in refused.errors
        succeed(server, model_of(4, seed=1))


def test_the_reserve_of_a_larger_disk_takes_the_report_of_a_run_that_was_accepted(tmp_path):
    with small_disk(tmp_path, 120) as disk, disk.serve() as server:
        flags = {"model": "every_layer", "image_size": 16, "server": server.address}
        finish(start_compare(**flags))
        judge = hold_up(server)
        client = start_compare(**flags)
        server.await_run("running")
        disk.fill()
        os.kill(judge, signal.SIGCONT)
        _, report = finish(client)
        server.end(signal.SIGKILL)
        server.start()
        assert stored(server, report) == report


@pytest.mark.parametrize("can_shrink", [True, False])
@pytest.mark.parametrize("cause", ["a lower limit", "a full disk"])
def test_the_uploads_file_shrinks(disk, cause, can_shrink):
    """Version 2 made it without auto_vacuum."""
    with Server("--state", "state") as server:
        succeed(server, model_of(12))
    if not can_shrink:
        with closing(sqlite3.connect("state/uploads1.sqlite")) as database:
            database.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    Path("state/lock").unlink()
    disk.run("cp", "-r", Path("state").resolve(), disk.state)
    if cause == "a full disk":
        disk.fill()
    with disk.serve(*(["--upload-limit", 2] if cause == "a lower limit" else [])) as server:
        succeed(server)
        assert disk.size_of("uploads1.sqlite") < 4 * MIB
