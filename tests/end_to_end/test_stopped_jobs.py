"""A job that is refused or stopped loses no file and no finding, and leaves no pass."""

import json
import re
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from driver import CPU_SIDES, TINY, compare, eventually, pack_noise, zooparity
from zooparity import BadRequestError, Client

HEAD = "sides: [onednn, onednn]\nbatch: 2\nimage-size: 32\nclasses: 10\nlabels: {branch: main}\n"


def passed(server, suite):
    gauge = f'zooparity_side_passed{{suite="{suite}"'
    return [line[-1] for line in server.metrics().splitlines() if line.startswith(gauge)]


def test_no_report_goes_over_an_input(server):
    data = pack_noise(Path())
    assert compare(record=".", **TINY).code == 0
    Path("s.yaml").write_text(HEAD + "models: [{model: mobilenet0.25, data: noise.rec}]")
    files = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    for command in [
        "compare --backend trace:side-0.trace --json side-0.trace",
        "compare --backend trace:side-0.trace --json side-0.trace --no-such-flag",
        "compare --model mobilenet0.25 --data noise.rec --html ./noise.idx",
        "suite s.yaml --junit s.yaml",
        "suite s.yaml --json noise.rec",
    ]:
        assert zooparity(*command.split()).returncode == 2, command
    with Client(server.address) as client, pytest.raises(BadRequestError, match="overwrite"):
        client.compare("mobilenet0.25", data=data, json=data)
    assert {path: path.read_bytes() for path in files} == files


def test_a_report_that_was_made_private_stays_so(server):
    path = Path("private.json")
    path.touch(mode=0o600)
    compare(json=path, **TINY)
    with Client(server.address) as client:
        client.compare("mobilenet0.25", backends=CPU_SIDES, batch=2, image_size=32, json=path)
    assert json.loads(path.read_text())["verdict"] == "VERDICT_PASS"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_suite_that_is_refused_for_its_baseline_ends_each_pass(server):
    Path("refused.yaml").write_text(HEAD + "models: [mobilenet0.25]")
    command = ("suite", "refused.yaml", "--server", server.address)
    assert (zooparity(*command).returncode, passed(server, "refused")) == (0, ["1", "1"])
    assert zooparity(*command, "--baseline", "gone.json").returncode == 2
    assert passed(server, "refused") == ["0", "0"]


def test_a_stopped_suite_publishes_its_fault_and_ends_the_passes_that_it_did_not_reach(server):
    def write(first):
        cases = f"[{{name: a, model: mobilenet0.25{first}}}, {{name: b, model: mobilenet0.25}}]"
        Path("stopped.yaml").write_text(f"{HEAD}models: {cases}")

    command = ["suite", "stopped.yaml", "--server", server.address, "--junit", "out.xml"]
    write("")
    assert (zooparity(*command).returncode, passed(server, "stopped")) == (0, ["1"] * 4)
    write(", repeat: 10000, inject: 'scaled-output:side=0'")
    with subprocess.Popen(["zooparity", *command]) as job, Client(server.address) as client:
        run_id = server.await_run("running")
        after_first_run = re.compile(r"run (?!1 )\d+ of 10000")
        eventually(lambda: after_first_run.match(client.run(run_id).progress.activity))
        job.terminate()
    assert job.returncode == -signal.SIGTERM
    assert 'failures="1" errors="1"' in Path("out.xml").read_text()
    assert passed(server, "stopped") == ["0"] * 4


def test_a_flaky_fault_of_another_kind_is_new():
    def run(kind, **flags):
        fault = f"{kind}:side=0,layer=stem.conv,phase=forward,rate=0.3"
        return compare(inject=fault, repeat=20, **TINY, **flags)

    assert run("scaled-output", json="baseline.json").code == 1
    only_new = {"baseline": "baseline.json", "fail_on": "new"}
    assert run("scaled-output", **only_new).code == 0
    assert run("overrun", **only_new).code == 1


@pytest.mark.parametrize("flags", [[], ["--no-such-flag"]])
def test_a_refused_replay_leaves_no_earlier_pass(flags):
    assert compare(json="out.json", junit="out.xml", **TINY).code == 0
    done = zooparity("replay", "gone.zpr", "--json", "out.json", "--junit", "out.xml", *flags)
    assert (done.returncode, Path("out.json").exists()) == (2, False)
    assert 'errors="1"' in Path("out.xml").read_text()
