"""A finding in compiled code gets the smallest graph that still fails, as a script."""

import runpy
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from generated_kernels import forget_kernels, generated_kernels, scaled_by
from torch import nn
from torch.utils.checkpoint import checkpoint
from zooparity.torch import _pickling, audit, compare
from zooparity.torch._compiled.summary import Summary
from zooparity.torch._devices import Device, Settings
from zooparity.torch._live.recording import Recording
from zooparity.torch._reproducers.graphs import cutting
from zooparity.torch._reproducers.graphs.jobs import save_job
from zooparity.torch._reproducers.graphs.script import GraphScript
from zooparity.torch._reproducers.graphs.trials import Trial


@pytest.fixture(autouse=True)
def fresh_compiler():
    forget_kernels()
    torch.manual_seed(1)


def lowers_tanh_as_sin():
    from torch._inductor.lowering import lowerings

    # Wrong code must stay out of the compile cache, and right code in it would hide the fault.
    torch._inductor.config.fx_graph_cache = False
    lowerings[torch.ops.aten.tanh.default] = lowerings[torch.ops.aten.sin.default]


def facts_of(finding):
    return {each.name: each.text for each in finding.wording.facts}


def test_a_wrong_lowering_is_shrunk_to_its_operation_and_bisected(device, tmp_path):
    layers = nn.Linear(8, 8), nn.Sigmoid(), nn.Sequential(nn.Softplus(), nn.Tanh()), nn.Softmax(1)
    model = torch.compile(nn.Sequential(*layers), options={"epilogue_fusion": False})
    with torch.no_grad():
        inputs, setup = torch.randn(40, 8), lowers_tanh_as_sin
        report = compare(model, inputs, devices=[device], setup=setup, reproducers=tmp_path, seed=1)
    finding = report.findings[0]
    assert finding.compiler_pass == "inductor: lowerings (tanh)", str(report)
    assert facts_of(finding)["smallest graph"] == "1 of 5 operations, all in 2.1"
    assert facts_of(finding)["bisector"] in str(report)
    text = (tmp_path / finding.reproducer).read_text()
    for each in ("lowerings (tanh)", "'epilogue_fusion': False", "seeded(320", torch.__version__):
        assert each in text
    assert not any(each in text for each in ("zooparity", "softplus(", "linear("))

    program = f"""
import runpy, sys, torch
sys.path.insert(0, {str(Path(__file__).parent)!r})
runpy.run_path(sys.argv[1], run_name="__main__")
from test_compiled_reproducers import lowers_tanh_as_sin
lowers_tanh_as_sin()
torch.compiler.reset()
runpy.run_path(sys.argv[1], run_name="__main__")
"""
    command = [sys.executable, "-c", program, tmp_path / finding.reproducer]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    mended, wrong = run.stdout.splitlines()[:2]
    assert (run.returncode, "Traceback" in run.stderr) == (1, False)
    assert "but for rounding" in mended
    assert "and eagerly" in wrong


def test_a_fault_that_only_this_process_has_keeps_its_whole_graph(device, tmp_path):
    compiled, x = torch.compile(lambda x: x.cos() + 2), torch.randn(33, device=device)
    with audit():
        compiled(x)
    [kernel] = generated_kernels()
    with kernel.spoiled(kernel.outputs[0], scaled_by(2)), audit(reproducers=tmp_path) as result:
        compiled(x)
    [script] = tmp_path.iterdir()
    finding = result.report.findings[0]
    assert (finding.reproducer, finding.compiler_pass) == (script.name, "")
    assert "did not show the fault" in facts_of(finding)["smallest graph"]
    assert ".cos()" in script.read_text()


def test_a_backend_of_the_users_gets_no_file(tmp_path):
    def doubling(graph, _):
        return lambda *inputs: [2 * each for each in graph(*inputs)]

    with audit(reproducers=tmp_path) as result:
        torch.compile(torch.sin, backend=doubling)(torch.randn(9))
    finding = result.report.findings[0]
    assert (finding.reproducer, list(tmp_path.iterdir())) == ("", [])
    assert "doubling" in facts_of(finding)["no reproducer"]


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient * ctx.saved_tensors[0]


@torch.library.custom_op("reproducers::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return 3 * x


triple.register_fake(torch.empty_like)


def in_place(x, y):
    z = x * 2
    z += 1
    z[0, 1::2] = 5
    y.mul_(3)
    torch._foreach_add_([y], [y.flip(0)])
    return z.T, y, z.max(0).values


def shares_memory(x, top, bottom):
    top.add_(1)
    return x.sum() * bottom


def with_blocks(x, y):
    with torch.autocast(x.device.type, torch.bfloat16):
        z = x @ x.mT
    with torch.no_grad():
        w = (x * y).masked_fill(x > 0, -torch.inf).softmax(0)
    return z, w.half().float()


def higher_order(x, y):
    z = checkpoint(torch.sin, Square.apply(x) + y, use_reentrant=False)
    return z, torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,))


def dynamic(x, y, scale=0.3):
    return (x * scale).view(x.shape[0] * 2, -1), y[: y.shape[0] // 2].double().exp()


def whole_numbers(x, y):
    return torch.arange(6, device=x.device) * 2**58 + y.argmax(), x.to(y.device).sort(1)[0]


def draws_and_has_an_operator_of_its_own(x, y):
    return nn.functional.dropout(x.exp(), 0.5).sin(), triple(y.cos()) + 1


PROGRAMS = [in_place, shares_memory, with_blocks, higher_order, dynamic, whole_numbers]
PROGRAMS += [draws_and_has_an_operator_of_its_own]


def job_of(program, device, folder, monkeypatch):
    """And the results of the program."""
    calls = []
    monkeypatch.setattr(Summary, "add", lambda _, more: calls.extend(more))
    # A step that passes frees its tensors at once.
    monkeypatch.setattr(Recording, "release", lambda _: None)
    x, y = torch.randn(6, 5, device=device).T.requires_grad_(), torch.randn(5, 6, device=device)
    inputs = [y[:3], y[2:]] if program is shares_memory else [y]
    inputs += [0.7] * (program is dynamic)
    x = x.detach().contiguous().requires_grad_() if program is dynamic else x
    with audit():
        outputs = torch.compile(program, backend="eager", dynamic=program is dynamic)(x, *inputs)
        outputs = outputs if isinstance(outputs, tuple) else [outputs]
        sum(each.float().sin().sum() for each in outputs).backward()
    [call], side = calls, Device.parse(device)
    save_job(call.event, side, Settings.of_caller(side), folder / "job")
    return _pickling.load(folder / "job", "cpu"), [*outputs, x.grad]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_script_is_the_program_and_each_of_its_cuts_runs(program, device, tmp_path, monkeypatch):
    job, results = job_of(program, device, tmp_path, monkeypatch)
    job.graph.compiler.keywords["backend"] = repr("aot_eager")
    script = GraphScript(job.device, job.settings)
    (path := tmp_path / "script.py").write_text(
        script.text(job.graph, Trial(job.graph, script).tolerances(), ["a\nfinding"])
    )
    own = runpy.run_path(str(path), run_name="__main__")["eager"].values()
    for result in results[1:2] if program is draws_and_has_an_operator_of_its_own else results:
        right = result.detach().cpu().nan_to_num()
        assert any(x.shape == right.shape and torch.equal(x.nan_to_num(), right) for x in own)
    assert not any(each in path.read_text() for each in ("dropout(", "triple("))

    cutter = cutting.Cutter(job.graph, device)
    for graph in [*cutting.smaller(cutter, "gradient of x"), *cutting.seeded(job.graph)]:
        if graph.statements:
            assert Trial(graph, script).tolerances()


def test_a_sum_by_index_may_round(device, tmp_path, monkeypatch):
    def program(x, y):
        return y.index_add(0, y.argmax(1) % 2, x), x.cumsum(0), x.index_select(0, y.argmax(1) % 2)

    job, _ = job_of(program, device, tmp_path, monkeypatch)
    tolerances = Trial(job.graph, GraphScript(job.device, job.settings)).tolerances()
    rounds = [each.limit > 1e-6 for name, each in tolerances.items() if name.startswith("output")]
    assert rounds == [True, True, False]


@pytest.mark.parametrize(("dtype", "fault"), [(None, 1.001), (torch.bfloat16, 1.2)])
def test_a_script_tells_rounding_from_a_fault(dtype, fault, device, tmp_path, monkeypatch):
    def program(x, y):
        with torch.autocast(x.device.type, dtype) if dtype else nullcontext():
            return (x @ y.T).tanh()

    job, _ = job_of(program, device, tmp_path, monkeypatch)
    job.graph.compiler.keywords["backend"] = repr("inductor")
    trial = Trial(job.graph, GraphScript(job.device, job.settings))
    assert trial.failure() is None

    def spoiled(function, **_):
        return lambda **inputs: {name: x * fault for name, x in function(**inputs).items()}

    monkeypatch.setattr(torch, "compile", spoiled)
    assert trial.has(trial.failure())
