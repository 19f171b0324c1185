"""Whole training steps: 16 bits, optimisers, clipping, and a function in place of the model."""

import copy
from functools import partial

import pytest
import torch
import zooparity
from faulty import change_operators, placed, replace_kernels, scaled_by
from torch import nn
from torch.nn import functional
from zooparity.torch import assert_parity, compare
from zooparity.v1 import report_pb2 as api


class Attention(nn.Module):
    """With a mask, and two heads of queries for each of keys."""

    def __init__(self):
        super().__init__()
        self.norm, self.project = nn.RMSNorm(16), nn.Linear(16, 32)

    def forward(self, x):
        heads = self.project(self.norm(x)).unflatten(2, (4, 8)).transpose(1, 2)
        is_seen = torch.ones(9, 9, device=x.device).triu(-2).bool()
        operands = heads.split([2, 1, 1], 1)
        y = functional.scaled_dot_product_attention(*operands, is_seen, enable_gqa=True)
        return x + y.transpose(1, 2).flatten(2)


def network(dtype=torch.float32):
    torch.manual_seed(1)
    model = nn.Sequential(
        *(nn.Conv2d(3, 9, 3), nn.BatchNorm2d(9), nn.GELU(), nn.Flatten(2)),
        *(Attention(), nn.LayerNorm(16), nn.Flatten(), nn.Linear(144, 5)),
    )
    labels = torch.randint(5, (4,))
    x = torch.randn(4, 3, 6, 6).to(dtype)
    return model.to(dtype), x, lambda logits: functional.cross_entropy(logits, labels)


def layers_in(report, phase):
    return {each.layer for each in report.audits if each.phase == phase}


@pytest.mark.parametrize(
    ("narrow", "precision"), [("bf16", api.PRECISION_BF16), ("f16", api.PRECISION_F16)]
)
def test_autocast_is_judged_by_rule_against_a_side_in_fp32(narrow, precision, devices):
    sides = devices[0], f"{devices[1]},dtype={narrow}"
    report = assert_parity(*network(), sides, seed=1)
    narrowed = [each for each in report.audits if each.precision == precision]
    assert {each.side for each in narrowed} == {1}
    assert {"convolution", "matrix_product", "attention", "gelu"} <= {each.op for each in narrowed}
    assert {each.basis for each in narrowed} == {api.BASIS_RULE}
    # A fault of 25% would surely have been found in each.
    assert max(each.smallest_scale for each in narrowed if not each.trivial) < 0.25


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_model_that_is_cast_whole_passes(dtype, devices):
    assert_parity(*network(dtype), devices[1:], optimizer=torch.optim.SGD, steps=2, seed=1)


OPTIMIZERS = {
    "loop": partial(torch.optim.AdamW, foreach=False),
    "foreach": partial(torch.optim.Adam, foreach=True, amsgrad=True, weight_decay=0.1),
    "fused": partial(torch.optim.AdamW, fused=True, amsgrad=True),
    "fused_sgd": partial(torch.optim.SGD, lr=0.1, momentum=0.9, nesterov=True, fused=True),
    "fused_adagrad": partial(torch.optim.Adagrad, lr_decay=0.1, fused=True),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_update_is_audited_at_its_parameters_module(name, devices):
    if name == "fused_adagrad" and "cuda" in devices[1]:
        pytest.skip("PyTorch has it only for the CPU")
    model, x, loss = network()
    keywords = {"optimizer": OPTIMIZERS[name], "steps": 3, "clip_grad_norm": 0.5, "seed": 1}
    report = assert_parity(model, x, loss, devices[1:], **keywords)
    owners = {path.rpartition(".")[0] for path, _ in model.named_parameters()}
    assert layers_in(report, api.PHASE_UPDATE) == owners | {"(model)"}
    assert layers_in(report, api.PHASE_BACKWARD_WEIGHTS) == owners

    twin, losses = copy.deepcopy(model), []
    optimizer = OPTIMIZERS[name](twin.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        (value := loss(twin(x))).backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        optimizer.step()
        losses.append(value.item())
    assert list(report.sides[0].losses) == pytest.approx(losses, rel=1e-3)


def test_repeats_begin_with_a_new_optimiser():
    report = assert_parity(*network(), ["cpu"], optimizer=torch.optim.Adam, steps=2, repeat=2)
    assert report.sides[0].repeatability.stability == api.STABILITY_BITWISE_STABLE


@pytest.mark.parametrize("name", ["loop", "fused"])
def test_a_step_that_the_scaler_skips_passes(name, devices):
    model, x, loss = network()
    keywords = {"optimizer": OPTIMIZERS[name], "steps": 6, "grad_scaler": True, "seed": 1}
    report = assert_parity(model, x, lambda y: 8 * loss(y), [f"{devices[1]},dtype=f16"], **keywords)
    first, second, *_, last = report.sides[0].losses
    assert first == second > last


def stale_step_size(parameters, means, deviations, factors):
    for each in zip(parameters, means, deviations, factors, strict=True):
        each[0].addcdiv_(each[1], each[2], value=each[3] * (1.01 if each[0].ndim == 4 else 1))


def test_a_wrong_update_is_placed_and_gets_a_reproducer(tmp_path):
    setup = partial(replace_kernels, {"_foreach_addcdiv_.ScalarList": stale_step_size})
    keywords = {"optimizer": OPTIMIZERS["foreach"], "steps": 2, "setup": setup, "seed": 1}
    report = compare(*network(), ["cpu"], reproducers=tmp_path, **keywords)
    assert placed(report) == [("wrong", 0, "0", "update")] * 2
    [script] = tmp_path.iterdir()
    assert [each.reproducer for each in report.findings] == [script.name] * 2
    assert "torch.ops.aten._foreach_addcdiv_.ScalarList" in script.read_text()


def test_a_fault_in_a_state_that_this_step_made_is_placed_at_its_parameters_module():
    setup = partial(change_operators, {"sqrt": scaled_by(1.01)})
    model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Tanh(), nn.Linear(4, 2, bias=False))
    optimizer = partial(torch.optim.Adam, foreach=False)
    report = compare(model, torch.ones(3, 4), devices=["cpu"], optimizer=optimizer, setup=setup)
    assert placed(report) == [("wrong", 0, layer, "update") for layer in "02"]


@pytest.mark.parametrize("size", [1e-2, 1e-4, 1e-6])
def test_attention_in_f16_may_have_subnormal_gradients(size, device):
    torch.manual_seed(1)
    operands = [torch.randn(2, 2, 130, 8).mul(each).half().requires_grad_() for each in (3, 3, 1)]
    dy = torch.randn(2, 2, 130, 8).mul(size).half()

    def step(query, key, value, dy):
        functional.scaled_dot_product_attention(query, key, value).backward(dy)

    assert_parity(step, (*operands, dy), devices=[device], seed=1)


def test_a_function_may_run_the_whole_step_itself(devices):
    net, x, loss = network()
    optimizer = torch.optim.AdamW(net.parameters(), foreach=True)

    def train_step(batch):
        for scale in (1, 2):
            (value := loss(net(batch * scale))).backward()
        nn.utils.clip_grad_value_(net.parameters(), 0.01)
        optimizer.step()
        optimizer.zero_grad()
        return value

    report = assert_parity(train_step, x, devices=devices, steps=2, seed=1)
    assert report.comparison.model == "train_step"
    for phase in (api.PHASE_BACKWARD_WEIGHTS, api.PHASE_UPDATE):
        assert {"net.0", "net.4.project", "net.7"} <= layers_in(report, phase)
    assert {x.phase for x in report.audits if x.op.startswith("clamp")} == {api.PHASE_UPDATE}
    assert not optimizer.state


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"optimizer": torch.optim.SGD([torch.ones(1)])}, "a function that makes one"),
        ({"grad_scaler": True}, "need optimizer="),
        ({"optimizer": torch.optim.SGD, "clip_grad_norm": 0}, "above 0"),
        ({"steps": 0}, "steps must be from 1"),
        ({"devices": ["cpu:dtype=fp8"]}, r"dtype=bf16\|f16"),
        ({"reproducers": __file__}, "cannot make the folder"),
    ],
)
def test_a_mistake_names_its_cause(keywords, cause):
    with pytest.raises(zooparity.BadRequestError, match=cause):
        compare(*network(), **{"devices": ["cpu"], **keywords})


def test_an_optimiser_that_takes_a_closure_runs_in_a_function():
    net = nn.Linear(4, 2)
    optimizer = torch.optim.LBFGS(net.parameters(), max_iter=3)

    def step(x):
        def closure():
            optimizer.zero_grad()
            (loss := net(x).square().mean()).backward()
            return loss

        optimizer.step(closure)

    report = assert_parity(step, torch.ones(3, 4), devices=["cpu"], seed=1)
    assert layers_in(report, api.PHASE_UPDATE)
