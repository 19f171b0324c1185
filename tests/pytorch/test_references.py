"""References that are registered for custom operators and functions."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import zooparity
from kernel_cases import (
    BF16,
    FP32,
    RmsNorm,
    drawn,
    norm_inputs,
    passes,
    rms_norm,
    softmax,
    unseen,
)
from torch import nn
from zooparity.torch import audit, compare, register_reference
from zooparity.v1 import report_pb2 as api


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(1)


def only_narrow(x):
    if x.dtype == torch.float64:
        raise RuntimeError("there is no kernel for fp64")
    return x.float()


def define_gate(name):
    @torch.library.custom_op(f"kernels::{name}", mutates_args=())
    def gate(x: torch.Tensor, y: torch.Tensor, gains: list[float]) -> torch.Tensor:
        return (only_narrow(x).sigmoid() * y * gains[0]).to(x.dtype)

    def keep(ctx, inputs, output):
        ctx.save_for_backward(*inputs[:2])
        ctx.gain = inputs[2][1]

    def backward(ctx, dz):
        x, y = ctx.saved_tensors
        s = x.float().sigmoid()
        dx = unseen(x, lambda: dz * s * (1 - s) * y * ctx.gain)
        return dx, unseen(y, lambda: dz * s), None

    gate.register_autograd(backward, setup_context=keep)
    return gate


define_gate("bare")


@register_reference(define_gate("gate"))
def gate_reference(x, y, gains):
    return (y.float() / (1 + (-x.float()).exp())).to(x.dtype)


class Registered(RmsNorm):
    pass


register_reference(Registered, lambda x, weight, slip: rms_norm(x, weight))


class Block(nn.Module):
    def __init__(self, gains=(1.0, 1.0), slip=None):
        super().__init__()
        self.weight, self.gains, self.slip = nn.Parameter(torch.randn(32)), list(gains), slip

    def forward(self, x):
        gated = torch.ops.kernels.gate(x, x.cos(), self.gains)
        return Registered.apply(gated, self.weight, self.slip)


def network(dtype=FP32, **faults):
    layers = nn.Linear(16, 32), Block(**faults), nn.Linear(32, 4)
    return nn.Sequential(*layers).to(dtype), torch.randn(12, 16).to(dtype)


def audited(model, x):
    with audit() as result:
        model(x).float().square().sum().backward()
    return result.report


def faults_of(report):
    return [(x.op.rpartition("::")[2], api.Phase.Name(x.phase)[6:]) for x in report.findings]


@pytest.mark.parametrize("dtype", [FP32, BF16], ids=str)
def test_references_in_an_audit(dtype):
    report = passes(audited(*network(dtype)))
    witnessed = [x for x in report.audits if x.witness == "the reference in fp64"]
    assert sorted(each.phase for each in witnessed) == [
        *[api.PHASE_FORWARD] * 2,
        *[api.PHASE_BACKWARD_DATA] * 3,
        api.PHASE_BACKWARD_WEIGHTS,
    ]
    for faults, expected in [
        ({"gains": (1.05, 1.0)}, ("gate", "FORWARD")),
        ({"gains": (1.0, 1.05)}, ("gate", "BACKWARD_DATA")),
        ({"slip": "scale"}, ("Registered", "FORWARD")),
        ({"slip": "gradient"}, ("Registered", "BACKWARD_DATA")),
    ]:
        assert faults_of(audited(*network(dtype, **faults))) == [expected]


def test_references_reach_the_workers(tmp_path):
    passes(compare(*network(), devices=("cpu", "cpu:onednn=off"), seed=1))
    report = compare(*network(gains=(1.001, 1.0)), devices=["cpu"], seed=1, reproducers=tmp_path)
    assert faults_of(report) == [("gate", "FORWARD")]
    assert report.findings[0].layer == "1"
    assert report.findings[0].reproducer


def test_a_reference_in_a_script(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        f"import sys\nsys.path.append({str(Path(__file__).parent)!r})\n"
        "import torch, test_references\n"
        "model, x = test_references.network(slip='gradient')\n"
        "optimizer = torch.optim.SGD(model.parameters())\n"
        "model(x).sum().backward()\noptimizer.step()\n"
    )
    command = [sys.executable, "-m", "zooparity.torch", script]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 1, run.stderr
    assert "test_references::Registered" in run.stdout + run.stderr


def test_without_a_reference_the_reason_names_the_remedy():
    x, weight = norm_inputs()
    for work in (
        lambda: torch.ops.kernels.bare(x, x, [1.0, 1.0]),
        lambda: RmsNorm.apply(x, weight).sum(),
    ):
        with audit() as result:
            work()
        assert result.report.verdict == zooparity.VERDICT_INCONCLUSIVE
        assert "register_reference" in result.report.reason


@torch.library.custom_op("kernels::square_into", mutates_args=["out"])
def square_into(out: torch.Tensor, x: torch.Tensor, gain: float) -> None:
    out.copy_(only_narrow(x) * x * gain)


@register_reference("kernels::square_into")
def square_into_reference(out, x, gain):
    out.copy_(x.square())


@pytest.mark.parametrize("gain", [1.0, 1.001])
def test_an_operator_that_writes_to_an_argument(gain):
    x = torch.randn(40)
    with audit() as result:
        square_into(out := torch.empty(40), x, gain)
        out.sum()
    assert result.report.verdict == (zooparity.VERDICT_FAIL if gain > 1 else zooparity.VERDICT_PASS)


def test_references_run_where_pytorchs_test_utilities_have_frozen_the_flags(monkeypatch):
    monkeypatch.setitem(
        torch.backends.flags_frozen.__globals__, "__allow_nonbracketed_mutation_flag", False
    )
    assert torch.backends.flags_frozen()
    with audit() as result:
        square_into(out := torch.empty(40), torch.ones(40), 1.0)
        out.sum()
    assert result.report.verdict == zooparity.VERDICT_PASS


class Scribbles(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        y = unseen(x, x.exp)
        x.detach().numpy()[:] = 0
        return y


register_reference(Scribbles, torch.exp)


def test_an_input_that_served_as_scratch_is_unchecked_once_it_is_read():
    for is_read, verdict in (False, zooparity.VERDICT_PASS), (True, zooparity.VERDICT_INCONCLUSIVE):
        with audit() as result:
            x = torch.randn(8).sin()
            y = Scribbles.apply(x)
            y + (x if is_read else y)
        assert result.report.verdict == verdict


class Around(torch.autograd.Function):
    """Has no reference itself, so the adjoint test goes through that of its operator."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.ops.kernels.gate(x, torch.ones_like(x), [1.0, 1.0])

    @staticmethod
    def backward(ctx, dy):
        s = ctx.saved_tensors[0].sigmoid()
        return dy * s * (1 - s)


def test_the_adjoint_test_takes_a_reference():
    report = passes(audited(lambda x: Around.apply(x), drawn(30)))
    assert any(each.tensor == "Around.slope" for each in report.audits)


@pytest.mark.parametrize("op", ["kernels::nothing", "gate", torch.exp, torch.ops.aten.exp])
def test_what_cannot_have_a_reference(op):
    with pytest.raises(zooparity.BadRequestError):
        register_reference(op, torch.exp)


def test_a_registered_triton_function_on_cuda(kernels):
    register_reference(kernels.Softmax, lambda x, padding: softmax(x))
    x = drawn(8, 50, dtype=BF16, device="cuda")
    passes(audited(lambda x: kernels.Softmax.apply(x.sin(), -torch.inf), x))
    report = audited(lambda x: kernels.Softmax.apply(x.sin(), 0.0), x)
    assert faults_of(report)[0] == ("Softmax", "FORWARD")
