"""--each-host misses no host and no GPU, and suspects only those that have earned it.

The GPUs are those of tests/support/stand_in_gpus.cc.
"""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from driver import CPU_SIDES, Server, compare, eventually, finish, start_compare, zooparity
from fleet import IMPATIENT, Agent, Fleet, Nats

WORK = {"model": "every_layer", "seed": 1, "batch": 2, "image_size": 16, "classes": 10}
ON_GPUS = ("reference", "standin")
FAULT = "scaled-output:layer=stem.conv"


@pytest.fixture(scope="module", autouse=True)
def _with_stand_in_gpus(tmp_path_factory):
    """Puts an installation on the PATH that has the backend `standin` in place of cuDNN."""
    prefix = tmp_path_factory.mktemp("prefix")
    program = Path(shutil.which("zooparity")).resolve()
    helpers = program.parents[1] / "libexec/zooparity"
    (prefix / "bin").mkdir()
    (prefix / "libexec/zooparity").mkdir(parents=True)
    # It finds its workers from its own path, with links resolved.
    shutil.copy(program, prefix / "bin")
    (prefix / "lib").symlink_to(program.parents[1] / "lib")
    for helper in helpers.glob("zooparity-*"):
        if "cudnn" not in helper.name:
            (prefix / "libexec/zooparity" / helper.name).symlink_to(helper)
    stand_in = (helpers / "tests/stand_in_gpus").resolve(strict=True)
    (prefix / "libexec/zooparity/zooparity-worker-standin").symlink_to(stand_in)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        yield


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path, *IMPATIENT) as running:
        yield running


def start_host(fleet, name, *gpus, flags=()):
    """Or starts it again, with these GPUs."""
    if name in fleet.agents:
        fleet.agents[name].end()
    folder = fleet.folder / "gpus" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for index, behaviour in enumerate(gpus):
        (folder / str(index)).write_text(behaviour)
    fleet.add(name, flags=flags, env={"STAND_IN_GPUS": str(folder)})
    return folder


def on_each_host(server, sides=ON_GPUS, **flags):
    return compare(sides, **WORK, each_host=True, server=server.address, **flags)


def by_target(report, *fields):
    """For each (host, GPU), the value of one field, or a tuple of several."""
    rows = {(h["host"], h.get("gpu")): tuple(h[f] for f in fields) for h in report["hosts"]}
    return {target: row if len(fields) > 1 else row[0] for target, row in rows.items()}


@pytest.mark.parametrize("slots", [1, 3, 4])
def test_a_wrong_gpu_is_found_whatever_the_number_of_slots(fleet, slots):
    start_host(fleet, "a", "healthy", "healthy", "wrong", flags=["--slots", slots])
    result = on_each_host(fleet.server)
    assert result.code == 1
    assert by_target(result.report, "suspect", "runs", "failures") == {
        ("a", 0): (False, 6, 0),
        ("a", 1): (False, 6, 0),
        ("a", 2): (True, 6, 6),
    }
    assert result.report["reason"].startswith("on a GPU 2, whose like pass")
    assert "failed in 6 of 6 runs" in result.output


def test_each_gpu_runs_once_if_all_pass_and_only_if_a_side_needs_one(fleet):
    start_host(fleet, "a", "healthy", "healthy")
    start_host(fleet, "b", "healthy")
    start_host(fleet, "no-gpu")
    result = on_each_host(fleet.server)
    assert result.code == 0
    assert by_target(result.report, "runs") == {("a", 0): 1, ("a", 1): 1, ("b", 0): 1}
    assert result.report["reason"].startswith("on each of 3 GPUs of 2 hosts")
    assert "no-gpu (its kind has no standin)" in result.output
    on_cpus = on_each_host(fleet.server, CPU_SIDES).report
    assert set(by_target(on_cpus, "runs")) == {("a", None), ("b", None), ("no-gpu", None)}


def test_a_host_that_joins_late_is_tested_on_each_gpu(tmp_path):
    with Fleet(tmp_path, "--agent-wait", 120) as fleet:
        client = start_compare(
            ON_GPUS, **WORK, each_host=True, host="a", server=fleet.server.address
        )
        fleet.server.await_run("queued")
        start_host(fleet, "a", "healthy", "healthy")
        code, report = finish(client)
    assert (code, by_target(report, "runs")) == (0, {("a", 0): 1, ("a", 1): 1})


@pytest.mark.parametrize(
    ("behaviour", "suspect", "failures"), [("wrong-once", False, 1), ("flaky", True, 6)]
)
def test_a_failure_stays_one_and_suspicion_is_earned(fleet, behaviour, suspect, failures):
    start_host(fleet, "a", behaviour)
    start_host(fleet, "b", "healthy", "healthy", "healthy")
    result = on_each_host(fleet.server, reproducers="saved")
    assert result.code == 1
    assert by_target(result.report, "suspect", "failures")["a", 0] == (suspect, failures)
    assert ("suspect in run" in fleet.hosts("list").stdout) == suspect
    assert len(list(Path("saved").iterdir())) == 1


def test_no_gpu_that_is_under_test_or_suspect_audits_itself(fleet):
    """No judge can use a stand-in, so a run that asked one to would have no verdict."""
    folder = start_host(fleet, "a", "healthy", "wrong")
    assert compare(ON_GPUS, **WORK, judge="gpu", server=fleet.server.address).code == 3
    result = on_each_host(fleet.server, judge="gpu")
    assert (result.code, result.report["comparison"]["judge"]) == (1, "cpu")
    assert by_target(result.report, "suspect") == {("a", 0): False, ("a", 1): True}

    (folder / "1").write_text("healthy")
    again = compare(ON_GPUS, **WORK, judge="gpu", host="a", server=fleet.server.address)
    assert (again.code, again.report["comparison"]["judge"]) == (0, "cpu")


@pytest.mark.parametrize("dead", [0, 1, 2])
def test_a_gpu_that_does_not_start_is_named_and_hides_no_other(fleet, dead):
    start_host(fleet, "a", *("dead" if gpu == dead else "healthy" for gpu in range(3)))
    result = on_each_host(fleet.server)
    assert result.code == 3
    assert by_target(result.report, "runs") == {("a", gpu): int(gpu != dead) for gpu in range(3)}
    assert f"on a GPU {dead}: standin is unavailable" in result.report["gap"]
    assert f"lost GPU {dead}" in fleet.hosts("list").stdout


@pytest.mark.parametrize(("left", "lost"), [(["healthy"], "GPU 1"), ([], "standin and GPU 0")])
def test_what_a_host_has_lost_is_missed_until_the_loss_is_accepted(fleet, left, lost):
    start_host(fleet, "a", "healthy")
    start_host(fleet, "b", "healthy", "healthy")
    start_host(fleet, "b", *left)
    fleet.server.end(signal.SIGKILL)
    fleet.server.start()
    result = on_each_host(fleet.server, host_kind="Stand-in GPU")
    assert result.code == 3
    assert "on b GPU 1: the GPU is gone" in result.report["reason"]
    assert f"up, lost {lost}" in fleet.hosts("list").stdout

    fleet.hosts("drain", "b")
    assert f"but it has lost {lost}" in fleet.hosts("resume", "b").stdout
    assert "is accepted" in fleet.hosts("resume", "b").stdout
    assert on_each_host(fleet.server).code == 0


@pytest.mark.parametrize("has_state", [True, False])
def test_a_host_that_is_down_is_named_until_it_is_retired(tmp_path, has_state):
    state = ["--state", tmp_path / "state"] if has_state else []
    with (
        Nats(tmp_path / "nats") as nats,
        Server("--queue", nats.url, "--allow-injection", *IMPATIENT, *state) as server,
        Agent("--queue", nats.url, "--name", "a"),
    ):

        def restart():
            server.end(signal.SIGKILL)
            server.start()

        def hosts(*arguments):
            return zooparity("hosts", *arguments, "--server", server.address).stdout

        Agent("--queue", nats.url, "--name", "gone").end()
        eventually(lambda: 'zooparity_host_up{host="gone"} 0' in server.metrics())
        for _ in range(2):
            result = on_each_host(server, CPU_SIDES)
            assert (result.code, result.report["reason"]) == (3, "on gone: its agent is down")
            assert 'zooparity_host_up{host="gone"} 0' in server.metrics()
            restart()
        failed = on_each_host(server, CPU_SIDES, inject=FAULT)
        assert (failed.code, failed.report["gap"]) == (1, "on gone: its agent is down")

        assert "is retired" in hosts("drain", "gone")
        restart()
        assert on_each_host(server, CPU_SIDES).code == 0


def test_the_marks_of_an_earlier_release_are_kept(tmp_path):
    marked = [{"name": "retired", "drained": True}, {"name": "gone", "suspect_in": "0123"}]
    # A folder with hosts and no history would be refused as having lost it.
    with Server("--state", tmp_path / "state"):
        pass
    (tmp_path / "state/hosts.json").write_text(json.dumps({"format_version": 1, "hosts": marked}))
    with Fleet(tmp_path, *IMPATIENT) as fleet:
        fleet.add("a")
        assert on_each_host(fleet.server, CPU_SIDES).report["gap"] == "on gone: its agent is down"
        listed = fleet.hosts("list").stdout
    assert "down, drained" in listed
    assert "down, suspect in run 0123" in listed
