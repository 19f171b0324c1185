"""Sides that run right operations on other parameters, or leave other gradients or buffers."""

import pytest
import torch
import zooparity.torch
from driver import Server
from torch import nn

SIDES = ("cpu", "cpu:onednn=off")


def on_side_1():
    return not torch.backends.mkldnn.enabled


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.a, self.b = nn.Parameter(torch.randn(8)), nn.Parameter(torch.randn(8))
        self.register_buffer("average", torch.ones(8))
        self.function = function

    def forward(self, x):
        return self.function(self, x)


def other_parameter(layer, x, differs):
    return x * (layer.a if differs else layer.b)


def scaling_hook(layer, x, differs):
    layer.a.register_hook(lambda gradient: gradient * (2 if differs else 1))
    return x * layer.a


def zeroing_hook(layer, x, differs):
    if differs:
        layer.a.register_post_accumulate_grad_hook(lambda each: (each.grad.zero_(), None)[1])
    return x * layer.a


def other_momentum(layer, x, differs):
    layer.average.mul_(0.5 if differs else 0.9)
    return x * layer.a


def other_number(layer, x, differs):
    return x * layer.a, (x.square().sum() * (2 if differs else 1)).item()


def other_python_arithmetic(layer, x, differs):
    return x * layer.a, x.square().sum().item() * (2 if differs else 1)


def other_update(layer, x, differs):
    with torch.no_grad():
        layer.b.mul_(0.1 if differs else 0.9)
    return x * layer.a


def other_attribute(layer, x, differs):
    layer.kept = x.mean(0) * (3 if differs else 1)
    return x * layer.a


def changed_input(layer, x, differs):
    y = x.clone() * layer.a
    if differs:
        x.zero_()
    return y


def other_scores_beside_a_mask(layer, x, differs):
    mask = torch.tensor([0.0] * 3 + [-1e9] * 5)
    return x * layer.a + torch.arange(8.0) * (-1 if differs else 1) + mask


@pytest.mark.parametrize(
    "function",
    [
        other_parameter,
        scaling_hook,
        zeroing_hook,
        other_momentum,
        other_number,
        other_python_arithmetic,
        other_update,
        other_attribute,
        changed_input,
        other_scores_beside_a_mask,
    ],
)
def test_it_fails_only_if_the_sides_differ(function):
    for planted, verdict in [(True, zooparity.VERDICT_FAIL), (False, zooparity.VERDICT_PASS)]:
        torch.manual_seed(0)
        model = Layer(lambda layer, x, p=planted: function(layer, x, p and on_side_1()))
        report = zooparity.torch.compare(model, torch.randn(4, 8), devices=SIDES, seed=1)
        assert report.verdict == verdict, report.reason


def test_a_backward_pass_is_compared_at_the_size_of_the_real_gradient():
    def clipped(layer, x):
        y = x * layer.a
        if on_side_1():
            y.register_hook(lambda gradient: gradient.clamp(-5, 5))
        return y * 1

    for target, verdict in [(100, zooparity.VERDICT_FAIL), (0, zooparity.VERDICT_PASS)]:
        torch.manual_seed(0)
        model = nn.Sequential(Layer(clipped))
        report = zooparity.torch.compare(
            model,
            0.1 * torch.randn(4, 8),
            loss=lambda y, target=target: (y - target).square().sum() / 8,
            devices=SIDES,
            seed=1,
        )
        assert report.verdict == verdict, report.reason
        assert [finding.layer for finding in report.findings] == (["0"] if target else [])


def test_healthy_scores_beside_a_mask_pass_although_the_sides_differ():
    def scores(layer, x):
        scaled = x * layer.a / 3 if on_side_1() else x * (layer.a * (1 / 3))
        return scaled + torch.tensor([0.0] * 3 + [-1e4] * 5)

    torch.manual_seed(0)
    report = zooparity.torch.compare(Layer(scores), torch.randn(4, 8), devices=SIDES, seed=1)
    assert report.verdict == zooparity.VERDICT_PASS, report.reason


def test_a_tracked_case_that_raises_ends_its_pass():
    with Server() as server:
        naming = {"server": server.address, "suite": "s", "name": "net", "seed": 1}
        naming |= {"labels": {"branch": "main"}, "devices": ["cpu"]}
        zooparity.torch.assert_parity(nn.Linear(8, 8), torch.ones(2, 8), **naming)
        with pytest.raises(zooparity.BadRequestError):
            zooparity.torch.compare(nn.Linear(8, 8), torch.ones(2, 7), **naming)
        lines = server.metrics().splitlines()
    assert [line[-1] for line in lines if line.startswith("zooparity_side_passed")] == ["0"]


def scale_gradient(tensor, factor):
    tensor.register_hook(lambda gradient: gradient * factor())


def scale_stored_gradient(tensor, factor):
    def hook(_):
        tensor.grad.mul_(factor())

    tensor.register_post_accumulate_grad_hook(hook)


@pytest.mark.parametrize("add_hook", [scale_gradient, scale_stored_gradient])
@pytest.mark.parametrize("owner", ["parameter", "slice of a data set"])
def test_a_hook_that_was_set_before_the_comparison_runs(add_hook, owner):
    for factor, verdict in [
        (lambda: 3 if on_side_1() else 2, zooparity.VERDICT_FAIL),
        (lambda: 2, zooparity.VERDICT_PASS),
    ]:
        torch.manual_seed(0)
        model, x = nn.Linear(8, 8), torch.randn(400, 8)[:4].requires_grad_()
        add_hook(model.weight if owner == "parameter" else x, factor)
        report = zooparity.torch.compare(model, x, devices=SIDES, seed=1)
        assert report.verdict == verdict, report.reason
