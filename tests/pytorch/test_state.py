"""Sides that run right operations on other parameters, or leave other gradients or buffers."""

import pytest
import torch
import zooparity.torch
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


@pytest.mark.parametrize(
    "function", [other_parameter, scaling_hook, zeroing_hook, other_momentum, other_number]
)
def test_it_fails_only_if_the_sides_differ(function):
    for planted, verdict in [(True, zooparity.VERDICT_FAIL), (False, zooparity.VERDICT_PASS)]:
        torch.manual_seed(0)
        model = Layer(lambda layer, x, p=planted: function(layer, x, p and on_side_1()))
        report = zooparity.torch.compare(model, torch.randn(4, 8), devices=SIDES, seed=1)
        assert report.verdict == verdict, report.reason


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
