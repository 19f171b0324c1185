"""Healthy models pass, and the report says what that covered."""

import copy
import random
import threading
import time
from pathlib import Path

import networks
import numpy as np
import pytest
import torch
import zooparity
from driver import Server, compare_file
from faulty import Applies, around, is_second, plus_single
from safetensors.numpy import load_file
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from zooparity.torch import assert_parity, compare
from zooparity.v1 import report_pb2 as api


@pytest.mark.parametrize("name", networks.NAMES)
def test_every_operation_of_a_network_is_audited_and_right(name, devices):
    model, images, loss = networks.network(name, size=64 if name == "densenet121" else 32)
    report = assert_parity(model, images, loss, devices, seed=1)
    for side in report.sides:
        assert (side.coverage.operations_share, side.coverage.arithmetic_share) == (1, 1)
        assert side.unrecorded.likeness in (api.LIKENESS_SAME_BITS, api.LIKENESS_WITHIN_ROUNDING)
    assert "no framework" not in report.reason

    phases = {(each.layer, each.phase) for each in report.divergences}
    for path, module in model.named_modules():
        is_called = not path.endswith("out_proj")
        if isinstance(module, nn.Conv2d | nn.Linear | nn.LayerNorm) and is_called:
            assert {(path, api.PHASE_FORWARD), (path, api.PHASE_BACKWARD_WEIGHTS)} <= phases


def test_the_loss_is_pytorchs_own_and_the_caller_is_left_as_it_was(devices):
    model, images, loss = networks.network("unet")
    model.head.bias.grad = torch.ones(5)
    twin = copy.deepcopy(model)
    states = torch.get_rng_state(), random.getstate()
    report = assert_parity(model, images, loss, devices)

    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
    assert [name for name, each in model.named_parameters() if each.grad is not None] == [
        "head.bias"
    ]
    assert report.sides[1].losses[0] == pytest.approx(loss(twin(images)).item(), rel=1e-5)


class Awkward(nn.Module):
    """Views that are written in place, a shared layer, checkpoints, and inputs of every kind."""

    def __init__(self):
        super().__init__()
        self.shared = nn.utils.parametrizations.weight_norm(nn.Linear(6, 6))
        self.embedding = nn.Embedding(10, 6, padding_idx=0)
        self.block = nn.TransformerEncoderLayer(6, 2, 12, dropout=0, batch_first=True)

    def forward(self, tokens, extra, scale=1.0):
        x = self.embedding(tokens) + extra["offsets"][0]
        x[:, 1:3].mul_(scale).relu_()
        x = checkpoint(self.shared, self.shared(x), use_reentrant=False)
        x = self.block(x, src_key_padding_mask=tokens == 0)
        scores = (x @ x.transpose(1, 2)).masked_fill((tokens == 0)[:, None], -torch.inf)
        return {"weights": scores.softmax(-1), "rest": (x.sum(), tokens)}


@pytest.mark.parametrize("training", [True, False])
def test_an_awkward_model_passes(training, devices):
    torch.manual_seed(1)
    tokens = torch.tensor([[3, 4, 4, 0], [9, 1, 0, 0]])
    inputs = {"tokens": tokens, "extra": {"offsets": [torch.randn(9000, 6)[:4]]}, "scale": 0.3}
    assert_parity(Awkward().train(training), inputs, devices=devices, seed=1, least_coverage=1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_frozen_statistics_and_inference_pass(dtype, devices):
    model, images, loss = networks.network("unet")
    model, images = model.eval().to(dtype), images.to(dtype)
    assert_parity(model, images, loss, devices, least_coverage=1)
    with torch.no_grad():
        report = assert_parity(model, images, loss, devices, least_coverage=1)
    assert {each.phase for each in report.audits} == {api.PHASE_FORWARD}


def test_an_unchecked_operation_is_listed_and_still_compared(devices):
    op = "faulty::single"
    report = assert_parity(*around(Applies(plus_single)), devices=devices, unchecked=op)
    coverage = report.sides[1].coverage
    assert [(each.op, each.operations, each.first_layer) for each in coverage.unchecked] == [
        (op, 1, "middle")
    ]
    assert coverage.audited_operations == coverage.operations - 1
    assert 0.5 < coverage.arithmetic_share < 1
    assert f"unchecked, as asked: {op}" in report.reason
    [divergence] = [each for each in report.divergences if each.op == op]
    assert divergence.relative_l2 < 1e-5
    with pytest.raises(AssertionError, match=f"unchecked: {op}"):
        zooparity.testing.assert_parity(report, least_coverage=1)


def test_a_model_that_is_mostly_unchecked_does_not_pass():
    case = Applies(plus_single), torch.ones(64, 64)
    with pytest.raises(AssertionError, match=r"only .* was audited"):
        assert_parity(*case, devices=["cpu"], unchecked="*", least_coverage=0.5)


def test_a_packed_sequence_serves_as_the_input(devices):
    torch.manual_seed(1)
    packed = nn.utils.rnn.pack_padded_sequence(torch.randn(5, 2, 32), [5, 3])
    assert_parity(nn.LSTM(32, 32), packed, devices=devices, seed=1)


class ReusesAWeight(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return torch.stack([torch.atan2(x, self.weight) for _ in range(1100)]).sum(0)


def test_comparisons_that_are_settled_late_give_the_same_report():
    def as_on_a_gpu():
        from zooparity.torch._capture import memory

        at_once = memory._differs
        memory._differs = lambda *arguments: torch.tensor(at_once(*arguments))

    reports = [
        assert_parity(
            ReusesAWeight(),
            torch.ones(3),
            devices=["cpu:threads=1"],
            seed=1,
            setup=setup,
            unchecked="atan2",
        )
        for setup in (None, as_on_a_gpu)
    ]
    assert reports[0].audits == reports[1].audits


def test_numpy_may_fill_in_a_blank_tensor():
    def masked(x):
        mask = torch.ones(8, 1, 1)
        mask.numpy()[2] = 0
        return x * mask

    assert_parity(*around(Applies(masked)), devices=["cpu"], unchecked="foreign_code")


def test_the_stated_precision_outlasts_what_a_worker_imports():
    def check(x):
        assert torch.backends.cudnn.conv.fp32_precision != "tf32"
        return torch.ops.aten.relu(x)

    def setup():
        torch.backends.fp32_precision = "tf32"

    assert_parity(*around(Applies(check)), devices=["cpu"], setup=setup)


def test_repeats_that_differ_on_every_side_alike_are_not_called_stable():
    model, x = around(Applies(lambda x: x * random.random()))
    report = assert_parity(model, x, devices=["cpu"] * 2, repeat=3)
    repeatability = report.sides[1].repeatability
    assert repeatability.stability == api.STABILITY_NONDETERMINISTIC
    assert repeatability.first_variation.layer == "middle"


class InNumpy(torch.autograd.Function):
    """Writes where the dispatcher cannot see, as an extension does."""

    @staticmethod
    def forward(context, x):
        y = torch.zeros_like(x)
        np.sin(x.detach().numpy(), out=y.numpy())
        context.save_for_backward(x)
        return y

    @staticmethod
    def backward(context, dy):
        return torch.from_numpy(np.cos(context.saved_tensors[0].detach().numpy()) * dy.numpy())


def test_foreign_code_is_no_corruption_and_is_run_alone():
    report = assert_parity(
        *around(Applies(InNumpy.apply)), devices=("cpu", "cpu:onednn=off"), unchecked="middle"
    )
    assert [each.op for each in report.sides[1].coverage.unchecked] == ["foreign_code"]
    [rerun] = report.sides[1].reruns
    assert (rerun.layer, rerun.likeness) == ("middle", api.LIKENESS_WITHIN_ROUNDING)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (functional.silu, lambda x: x * x.sigmoid()),
        # They give other gradients at 0, where half of the inputs are.
        (lambda x: x.relu().relu(), lambda x: x.relu().clamp(min=0)),
        (lambda x: x.softmax(1), lambda x: x.exp() / x.exp().sum(1, keepdim=True)),
        (lambda x: x - x.mean(), lambda x: (x + 1) - (x + 1).mean()),
    ],
)
def test_other_operations_for_the_same_function_pass(first, second, devices):
    middle = Applies(lambda x: second(x) if is_second(x) else first(x))
    report = assert_parity(*around(middle), devices=devices, seed=1)
    assert "middle" in [each.layer for each in report.sides[1].reruns]


def test_a_step_that_outlasts_the_timeout_but_makes_progress_is_no_hang():
    def slowly(x):
        for _ in range(30):
            time.sleep(0.1)
            x = x + 1
        return x

    assert_parity(*around(Applies(slowly)), devices=["cpu"], timeout=2)


def test_a_gpu_that_is_missing_gives_no_verdict():
    report = compare(*around(nn.ReLU()), devices=("cpu", "cuda:99"))
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "side 1 (torch:cuda:99) is unavailable" in report.reason


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"inputs": torch.zeros(2, 5, 12, 12)}, "to have 3 channels"),
        ({"loss": lambda output: output}, "one element"),
        ({"loss": threading.Lock().acquire}, "picklable"),
        ({"devices": ["cpu:math=tf32"]}, "cpu takes layout="),
        ({"model": nn.LazyLinear(2)}, "call the model once first"),
        ({"devices": ["mps"]}, "neither cpu nor cuda"),
        ({"repeat": 0}, "repeat must be from 1"),
        ({"model": nn.ReLU}, "must be a torch.nn.Module"),
    ],
)
def test_a_mistake_names_its_cause(arguments, cause, tmp_path):
    model, x = around(nn.ReLU())
    files = {kind: tmp_path / f"report.{kind}" for kind in ("json", "html")}
    for path in files.values():
        path.write_text("an earlier pass")
    with pytest.raises(zooparity.BadRequestError, match=cause):
        compare(**{"model": model, "inputs": x, "devices": ["cpu"], **files, **arguments})
    assert list(tmp_path.iterdir()) == []


def test_a_server_keeps_the_run_and_shows_its_layers():
    with Server() as server:
        options = {"name": "net", "suite": "nightly", "labels": {"branch": "main"}, "seed": 7}
        report = assert_parity(
            *around(nn.ReLU()), devices=["cpu"] * 2, server=server.address, **options
        )
        assert server.states("--model", "net") == {report.run_id: "pass"}
        series = [line for line in server.metrics().splitlines() if 'side="torch:cpu#2"' in line]
    assert all('suite="nightly"' in line and 'seed="7"' in line for line in series)
    assert any("divergence_relative_l2{" in line and 'layer="middle"' in line for line in series)
    assert any(line.startswith("zooparity_side_passed") and line.endswith(" 1") for line in series)


def test_sides_that_never_met_are_compared_from_their_traces(tmp_path):
    model, x = around(nn.ReLU())
    for device in ("cpu", "cpu:onednn=off"):
        assert_parity(model, x, devices=[device], seed=1, record=tmp_path / device, dump="conv")
    traces = [f"trace:{path}" for path in sorted(tmp_path.glob("*/side-0.trace"))]
    run = compare_file(traces, model=None, html=tmp_path / "report.html")
    assert (run.code, run.report["notes"]) == (0, [])
    assert 0 < max(each["relative_l2"] for each in run.report["divergences"]) < 1e-5

    dumped = load_file(Path(tmp_path, "cpu/side-0-step-0.safetensors"))
    assert np.array_equal(dumped["conv/forward/convolution.output"], model.conv(x).detach())
    assert np.array_equal(dumped["conv/given/weight"], model.conv.weight.detach())
