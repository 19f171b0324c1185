"""`python -m zooparity.torch`, on scripts that know nothing of it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from driver import zooparity

TRAIN = Path(__file__).parent / "programs/train.py"
AUDITED = "-m", "zooparity.torch"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(*arguments, code=0, **env):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def report(path="report.json"):
    return json.loads(Path(path).read_text())


def assert_same_bits(first, second):
    torch.testing.assert_close(torch.load(first), torch.load(second), rtol=0, atol=0)


def test_a_script_passes_and_ends_with_the_same_weights(device):
    plain = python(TRAIN, "plain", DEVICE=device)
    flags = "--skip=1", "--steps=2", "--json=report.json", "--html=report.html"
    audited = python(*AUDITED, *flags, TRAIN, "audited", DEVICE=device)
    assert_same_bits("plain", "audited")
    assert set(plain.splitlines()) < set(audited.splitlines())
    assert "PASS: " in audited
    # Its trace is gone.
    assert "To repeat" not in audited
    [side] = report()["sides"]
    assert (side["backend"], side["steps"]) == (f"torch:{device}", 2)
    losses = [float(line.split()[-1]) for line in plain.splitlines() if line.startswith("step")]
    assert side["losses"] == losses[1:3]
    phases = {each["phase"] for each in report()["audits"] if each["layer"] == "0"}
    assert {"PHASE_FORWARD", "PHASE_BACKWARD_WEIGHTS", "PHASE_UPDATE"} <= phases
    assert report()["run_id"] in Path("report.html").read_text()


def test_a_fault_in_a_chosen_step_is_placed():
    flags = "--skip=1", "--steps=2", "--stop", "--json=report.json", "--reproducers=found"
    output = python(*AUDITED, *flags, "--record=kept", TRAIN, "weights", "wrong", code=1)
    finding = report()["findings"][0]
    assert (finding["step"], finding["layer"], finding["op"]) == (1, "2", "gelu")
    assert finding["source"].startswith(f"{TRAIN}:")
    assert Path("found", finding["reproducer"]).exists()
    assert "step 3" not in output
    assert zooparity("compare", "--backend=trace:kept/side-0.trace").returncode == 1


def test_two_ranks_of_ddp_each_pass():
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    torchrun += ("--nproc-per-node=2",)
    python(*torchrun, TRAIN, "plain", GLOO_SOCKET_IFNAME="lo")
    flags = "--steps=3", "--json=report.json"
    python(*torchrun, *AUDITED, *flags, TRAIN, "audited", GLOO_SOCKET_IFNAME="lo")
    for rank in "01":
        assert_same_bits(f"plain{rank}", f"audited{rank}")
        own = report(f"report.rank{rank}.json")
        assert (own["verdict"], own["comparison"]["labels"]["rank"]) == ("VERDICT_PASS", rank)
        assert any("counts as an input" in note and "allreduce" in note for note in own["notes"])


def test_a_script_that_raises_is_no_pass():
    output = python(*AUDITED, "--skip=1", "--steps=2", TRAIN, "weights", "raises", code=3)
    assert "ValueError: the script's own" in output
    assert "PASS" not in output


def test_without_an_optimiser_each_call_is_a_step_and_too_few_are_no_pass():
    Path("infer.py").write_text(
        "import os\n"
        "os.environ['OMP_NUM_THREADS'] = '1'\n"
        "import torch\n"
        "model = torch.nn.Linear(4, 4)\n"
        "for _ in range(2):\n"
        "    model(torch.ones(2, 4))\n"
    )
    output = python(*AUDITED, "--steps=3", "--json=report.json", "infer.py", code=3)
    assert "the script ended after 2 steps" in output
    [side] = report()["sides"]
    assert (side["steps"], side["environment"]["threads"]) == (2, "1")


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        ("with torch.no_grad(): model(x)", 0, "each call of its model began a step"),
        ("model(x).sum().backward()", 3, "no optimiser stepped in its process"),
        ("model(x); os._exit(0)", 3, "called os._exit before its steps were judged"),
        (
            "with torch.no_grad(): model(x), model(x)\n"
            "other = torch.optim.SGD(model.parameters())\n"
            "model(x).sum().backward(); optimizer.step(); other.step()",
            0,
            "1 of the script's 2 optimisers made no update",
        ),
    ],
)
def test_the_verdict_says_what_became_of_the_optimisers(body, code, message):
    Path("script.py").write_text(
        "import os, torch\n"
        "model, x = torch.nn.Linear(4, 4), torch.ones(2, 4)\n"
        f"optimizer = torch.optim.SGD(model.parameters())\n{body}\n"
    )
    assert message in python(*AUDITED, "script.py", code=code)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["absent.py"], 2, "absent.py"),
        (["--steps=0", "idle.py"], 2, "--steps must be from 1"),
        (["--json=idle.py", "idle.py"], 2, "would overwrite the script"),
        (["--json=absent/report.json", "idle.py"], 2, "there is no folder"),
        (["idle.py", "--steps=0"], 3, "did not import PyTorch"),
    ],
)
def test_what_cannot_be_audited(arguments, code, message):
    Path("idle.py").write_text("pass\n")
    assert message in python(*AUDITED, *arguments, code=code)
    assert Path("idle.py").read_text() == "pass\n"


COMPILING = """
import sys, torch
torch.manual_seed(1)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU())
optimizer = torch.optim.AdamW(model.parameters()) if sys.argv[2] == "train" else None

@torch.compile(backend="aot_eager")
def step(x):
    loss = model(x).square().sum()
    if optimizer:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

for _ in range(4):
    step(torch.randn(3, 4))
torch.save(model.state_dict(), sys.argv[1])
"""


@pytest.mark.parametrize("mode", ["train", "infer"])
def test_a_script_whose_whole_step_is_compiled(mode):
    Path("compiling.py").write_text(COMPILING)
    python("compiling.py", "plain", mode)
    python(*AUDITED, "--skip=1", "--json=report.json", "compiling.py", "audited", mode)
    assert_same_bits("plain", "audited")
    assert len(report()["sides"][0]["compiled"]) == 1 + (mode == "train")


def test_a_sample_passes_says_so_and_changes_no_weight(device):
    python(TRAIN, "plain", DEVICE=device)
    flags = "--skip=1", "--every=2", "--json=report.json"
    output = python(*AUDITED, *flags, TRAIN, "audited", DEVICE=device)
    assert_same_bits("plain", "audited")
    assert "PASS: only step 1 of the run, a sample of one in 2: all " in output
    assert "PASS for a sample of 2 steps, one in 2: no other was audited" in output
    assert report()["headline"]["reason"].startswith("only step 3 of the run")
    assert report()["sides"][0]["sample"] == {"step": "3", "every": "2"}


def test_a_sample_ends_at_its_first_fault_and_the_script_goes_on():
    flags = "--every=1", "--json=report.json", "--reproducers=found"
    output = python(*AUDITED, *flags, TRAIN, "weights", "wrong", code=1)
    assert "FAIL for 3 steps: only step 2 of the run: side 0 (torch:cpu), step 2, " in output
    assert "step 3: " in output
    assert Path("found", report()["findings"][0]["reproducer"]).exists()


@pytest.mark.parametrize(
    ("flags", "accident", "reason"),
    [
        (["--every=3", "--steps=3"], "", "--skip 0 --every 3 --steps 3 needs 7"),
        (["--every=3", "--skip=9"], "", "--skip 9 --every 3 needs 10"),
        (["--every=1"], "raises", "the script raised ValueError"),
    ],
)
def test_a_sample_that_is_cut_short_leaves_no_pass(flags, accident, reason):
    python(*AUDITED, *flags, "--json=report.json", TRAIN, "weights", accident, code=3)
    assert report()["verdict"] == "VERDICT_INCONCLUSIVE"
    assert reason in report()["reason"]


SAMPLED = """
import os, sys, torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack as modes
model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh())
optimizer = torch.optim.SGD(model.parameters(), 0.1)
library = torch.library.Library("aten", "IMPL")

def spoil():
    library.impl("tanh", lambda x: 1.01 * x.sinh() / x.cosh(), "CPU")

def train(steps):
    for _ in range(steps):
        model(torch.ones(3)).sum().backward()
        optimizer.step()

@torch.no_grad()
def evaluate(calls):
    for _ in range(calls):
        model(torch.ones(3))
    print("recorded" if modes() else "untouched")

train(2)
"""


def sampled(ending, code):
    """The ending runs where step 2 is due, which is a sample."""
    Path("sampled.py").write_text(SAMPLED + ending)
    return python(*AUDITED, "--every=2", "--json=report.json", "sampled.py", code=code)


def test_a_fault_in_a_sample_that_the_script_leaves_unfinished_is_found():
    sampled("spoil(); model(torch.ones(3)); sys.exit(0)", code=1)
    assert [each["op"] for each in report()["findings"]] == ["tanh"]
    assert report()["sides"][0]["sample"]["step"] == "2"


@pytest.mark.parametrize(("ending", "step"), [("", "0"), ("; train(1)", "2")])
def test_an_evaluation_is_no_part_of_a_sample(ending, step):
    assert "untouched" in sampled("evaluate(20)" + ending, code=0)
    assert report()["sides"][0]["sample"]["step"] == step
    assert any("an evaluation" in note for note in report()["notes"]) == bool(ending)
    assert [each["op"] for each in report()["audits"]].count("tanh") == 2


def test_a_teachers_calls_are_part_of_a_sample():
    assert "recorded" in sampled("evaluate(3); train(1)", code=0)
    assert [each["op"] for each in report()["audits"]].count("tanh") == 5


def test_a_sample_that_exits_at_once_leaves_no_pass():
    sampled("os._exit(0)", code=3)
    assert not Path("report.json").exists() or not Path("report.json").read_text()


@pytest.mark.parametrize(("last_factor", "code", "step"), [(1, 3, 1), (1.01, 1, 3)])
def test_a_later_pass_hides_no_sample_without_a_verdict_and_a_fault_does(last_factor, code, step):
    Path("infer.py").write_text(f"""
import threading, torch
model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh())
library = torch.library.Library("aten", "IMPL")
for step in range(4):
    if step == 3:
        library.impl("tanh", lambda x: {last_factor} * x.sinh() / x.cosh(), "CPU")
    model(torch.ones(3))
    if step == 1:
        (thread := threading.Thread(target=torch.ones(3).exp)).start()
        thread.join()
""")
    python(*AUDITED, "--every=1", "--json=report.json", "--html=page.html", "infer.py", code=code)
    assert report()["sides"][0]["sample"]["step"] == str(step)
    assert report()["run_id"] in Path("page.html").read_text()
