"""Output that cannot be written is an error, and files with users' tensors are theirs alone."""

import os
import select
import stat
import subprocess
from pathlib import Path

import pytest
from driver import TINY, compare, compare_arguments, pack_noise, zooparity
from zooparity import Client, trace

FULL = "cannot write standard output: No space left on device"


def redirected(redirection, *arguments):
    command = ["sh", "-c", f'exec zooparity "$@" {redirection}', "sh", *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)


@pytest.fixture(scope="module")
def passed(server):
    return compare(server=server.address, **TINY).report["run_id"]


@pytest.mark.parametrize(
    "command",
    [
        "--version",
        "--help",
        "compare --help",
        "backends {server}",
        "models",
        # Longer than the stream's buffer.
        "models resnet152_v1",
        "token {server}",
        "runs list {server}",
        "runs show {run} {server}",
        "runs show {run} {server} --json -",
        "runs watch {run} {server}",
        "runs cancel {run} {server}",
        "runs diff {run} {run} {server}",
    ],
)
def test_a_command_whose_output_is_lost_says_so_once(server, passed, command):
    arguments = command.format(server=f"--server {server.address}", run=passed).split()
    done = redirected(">/dev/full", *arguments)
    assert (done.returncode, done.stderr.count(FULL)) == (3, 1), done.stderr


def test_a_pass_whose_output_is_lost_is_no_pass_and_a_fault_stays_a_fault(server):
    for flags, code in [({}, 3), ({"inject": "scaled-output"}, 1)]:
        done = redirected(">/dev/full", *compare_arguments(server=server.address, **TINY, **flags))
        assert (done.returncode, FULL in done.stderr) == (code, True)


def test_a_closed_output_is_an_error_and_its_text_goes_into_no_other_file():
    done = redirected(">&-", *compare_arguments(json="report.json", **TINY))
    assert done.returncode == 3
    assert "cannot write standard output: Bad file descriptor" in done.stderr
    assert zooparity("runs", "diff", "report.json", "report.json").returncode == 0


def test_a_server_whose_log_is_full_says_so_and_serves_on():
    command = ["zooparity", "serve", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    with (
        Path("/dev/full").open("w") as full,
        subprocess.Popen(command, stdout=full, stderr=subprocess.PIPE, text=True) as server,
    ):
        has_spoken = select.select([server.stderr], [], [], 60)[0]
        is_serving = server.poll() is None
        server.terminate()
        assert (bool(has_spoken), is_serving) == (True, True)
        assert FULL in server.stderr.read()
    assert server.returncode == 3


@pytest.mark.parametrize("flag", ["--json", "--protobuf", "--html", "--junit", "--markdown"])
def test_a_report_that_cannot_be_written_is_no_pass(server, passed, flag):
    done = server.runs("show", passed, flag, "/dev/full")
    assert done.returncode == 3
    assert "cannot write /dev/full: No space left on device" in done.stderr


def test_a_tolerated_fault_whose_reproducer_cannot_be_written_is_no_pass(server):
    faulty = {"server": server.address, "inject": "scaled-output", **TINY}
    compare(json="baseline.json", **faulty)
    tolerant = {"baseline": "baseline.json", "fail_on": "new", **faulty}
    assert compare(**tolerant).code == 0
    done = compare(reproducers="baseline.json/inside", **tolerant)
    assert done.code == 3
    assert "baseline.json/inside" in done.errors


def test_reproducers_traces_dumps_and_packed_images_are_their_owners_alone(server):
    umask = os.umask(0o002)
    try:
        compare(inject="scaled-output", record="traces", dump="stem.*", dump_to="dump", **TINY)
        remote = compare(
            server=server.address, inject="scaled-output", reproducers="fetched", **TINY
        )
        with Client(server.address) as client:
            client.save_reproducers(client.report(remote.report["run_id"]), "python")
        Path("writer").mkdir()
        with trace.Writer("writer/own.trace"):
            pass
        Path("packed").mkdir()
        for path in pack_noise(Path()).parent.glob("noise.*"):
            path.rename("packed" / path)
    finally:
        os.umask(umask)
    folders = ["zooparity-reproducers", "traces", "dump", "fetched", "python", "writer", "packed"]
    modes = {
        name: {stat.S_IMODE(file.stat().st_mode) for file in Path(name).iterdir()}
        for name in folders
    }
    assert modes == {name: {0o600} for name in folders}
