"""Who can read a state folder, and what a server makes of one that it finds."""

import json
import os
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest
import zooparity as package
from driver import Server, compare, zooparity
from zooparity.v1 import report_pb2

DATA = Path(__file__).parent / "data"
TINY = {"model": "every_layer", "image_size": 16}
UMASK_0 = ["sh", "-c", 'umask 0 && exec "$@"', "sh"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes(folder):
    return {path.name: mode(path) for path in folder.iterdir()}


def version_2(folder):
    """With a run that passed, one over its budget, a tolerated, a failed and a cancelled one."""
    folder.mkdir()
    shutil.copy(DATA / "runs_schema2.sqlite", folder / "runs.sqlite")
    return folder


def test_a_new_folder_is_private(tmp_path):
    state = tmp_path / "state"
    with Server("--state", state, prefix=UMASK_0) as server:
        compare(server=server.address, **TINY)
    assert mode(state) == 0o700
    assert modes(state) == dict.fromkeys(["lock", "runs.sqlite", "uploads1.sqlite"], 0o600)


@pytest.mark.parametrize(
    ("before", "owner", "after"),
    [(0o755, None, 0o700), (0o1777, None, 0o1777), (0o2775, 12345, 0o2775)],
    ids=["its own", "shared as /tmp is", "another user's"],
)
def test_an_older_folders_files_become_private_and_so_does_the_folder_if_it_is_ours(
    tmp_path, before, owner, after
):
    state = version_2(tmp_path / "state")
    ours = ["runs.sqlite", "uploads1.sqlite", "lock", "hosts.json"]
    for name in [*ours, "notes.txt"]:
        (state / name).touch()
        (state / name).chmod(0o644)
    if owner:
        if os.geteuid() != 0:
            pytest.skip("only root can give a folder away")
        os.chown(state, owner, owner)
    state.chmod(before)
    with Server("--state", state) as server:
        assert compare(server=server.address, **TINY).code == 0
    assert mode(state) == after
    assert modes(state) == {**dict.fromkeys(ours, 0o600), "notes.txt": 0o644}


def cut_to(size):
    return lambda path: os.truncate(path, size(path.stat().st_size))


def replace_by_another_database(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE other (value)")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "it is missing"),
        (cut_to(lambda _: 0), "it is empty"),
        (cut_to(lambda _: 1), "it holds no history"),
        (cut_to(lambda _: 4096), "malformed"),
        (cut_to(lambda size: size - 4096), "malformed"),
        (cut_to(lambda size: size - 100), "its end is missing"),
        (replace_by_another_database, "it holds no history"),
    ],
)
def test_a_lost_history_is_refused_and_left_as_it_is(tmp_path, damage, cause):
    state = version_2(tmp_path / "state")
    with Server("--state", state):
        pass
    damage(state / "runs.sqlite")
    before = {path: path.read_bytes() for path in state.glob("*.sqlite")}
    # This address is refused too, but later: a server that took the folder would not run for ever.
    with Server() as other:
        addresses = ["--listen", other.address, "--metrics-listen", "127.0.0.1:0"]
        refused = zooparity("serve", "--state", state, *addresses)
    assert refused.returncode == 2
    assert cause in refused.stderr
    assert "restore it from a backup" in refused.stderr
    assert {path: path.read_bytes() for path in state.glob("*.sqlite")} == before

    for path in state.iterdir():
        path.unlink()
    with Server("--state", state) as server:
        assert server.states() == {}


# The flag's word, the word in the list, and the exit code of `runs show`.
GATES = [
    ("no-verdict", "cancelled", 3),
    ("failed", "fail", 1),
    ("tolerated", "tolerated", 0),
    ("over-budget", "over_budget", 1),
    ("passed", "pass", 0),
]


def gate_named(word):
    return report_pb2.Gate.Value("GATE_" + word.upper().replace("-", "_"))


def check_gates(server):
    with package.Client(server.address) as client:
        found = [list(server.states("--gate", gate).items()) for gate, _, _ in GATES]
        assert found == [[row] for row in server.states().items()]
        for [(run_id, shown)], (gate, word, code) in zip(found, GATES, strict=True):
            assert (shown, server.runs("show", run_id).returncode) == (word, code)
            [run] = client.runs(gate=gate)
            assert (run.run_id, run.gate) == (run_id, gate_named(gate))
            assert client.run(run_id).gate == run.gate
            assert word == "cancelled" or client.report(run_id).gate == run.gate
            if word != "cancelled":
                report = client.report(run_id)
                assert report.headline.word == word.replace("_", " ")
                assert all(each.wording.evidence for each in report.findings)
        assert list(server.states("--verdict", "pass").values()) == ["pass"]
        assert list(server.states("--verdict", "over-budget").values()) == ["over_budget"]
        assert server.states("--verdict", "fail", "--gate", "passed") == {}


def run_to_each_gate(server):
    flags = {**TINY, "server": server.address}
    fault = "scaled-output:layer=stem.conv"
    compare(**flags)
    compare(("onednn", "reference"), **flags, budget="logits=1e-30")
    Path("suite.yaml").write_text(
        "name: nightly\nsides: [onednn, 'onednn:layout=nchw']\nbatch: 2\nimage-size: 16\n"
        f"inject: ['{fault}']\nmodels: [every_layer]\n"
        "accept: [{name: planted, reason: a test, layer: stem.conv}]\n"
    )
    assert zooparity("suite", "suite.yaml", "--server", server.address).returncode == 0
    compare(**flags, inject=fault)
    compare(**flags, steps=1000, lr=0, deadline=0.1)


def test_each_run_is_listed_and_found_by_its_gate(tmp_path):
    with Server("--state", tmp_path, "--allow-injection") as server:
        run_to_each_gate(server)
        check_gates(server)
    with Server("--state", tmp_path) as server:
        check_gates(server)


def test_runs_from_before_there_was_a_gate_have_one(tmp_path):
    with Server("--state", version_2(tmp_path / "state")) as server:
        check_gates(server)


def test_the_released_folder_opens_whole(request, tmp_path):
    released = request.config.invocation_params.dir / request.config.getoption("--shared")
    released /= "data/release_e6d0146/state"
    if not released.is_dir():
        pytest.skip(f"{released} is absent")
    state = tmp_path / "state"
    state.mkdir()
    for path in released.iterdir():
        shutil.copyfile(path, state / path.name)
    with closing(sqlite3.connect(state / "runs.sqlite")) as database:
        rows = database.execute("SELECT report FROM runs ORDER BY sequence DESC").fetchall()
        [(file,)] = database.execute("SELECT file FROM reproducers").fetchall()
    reports = [package.Report.FromString(row[0]) for row in rows]

    with Server("--state", state) as server, package.Client(server.address) as client:
        assert list(server.states().values()) == ["pass", "fail", "pass"]
        assert list(server.states("--label", "commit=abc")) == [reports[2].run_id]
        assert 'zooparity_runs_total{verdict="pass"} 2' in server.metrics()
        assert 'suite="nightly"' in server.metrics()
        for then, gate in zip(reports, ("passed", "failed", "passed"), strict=True):
            now = client.report(then.run_id)
            assert now.gate == client.run(then.run_id).gate == gate_named(gate)
            assert (now.headline.word + "ed", now.headline.reason) == (gate, then.reason)
            # What the gate and the wording have added.
            now.ClearField("headline")
            for finding in now.findings:
                assert "; ".join(finding.wording.evidence) == finding.detail
                finding.ClearField("wording")
            now.ClearField("gate")
            now.ClearField("gate_reason")
            for side in now.sides:
                side.ClearField("steps")
            assert now == then
        [saved] = client.save_reproducers(reports[1], "saved")
        assert saved.read_bytes() == file
        assert compare(server=server.address, **TINY).code == 0
    assert json.loads(zooparity("replay", saved, "--json", "-").stdout)["findings"]
