"""A user's CPU-against-GPU test, as MXNet's test_training was, and faults to plant under it.

$SECOND is the second device. "cpu" stands for the CPU without oneDNN.
"""

import copy
import itertools
import os
import threading

import pytest
import torch
from torch import nn
from torchvision.models.resnet import BasicBlock

SECOND = os.environ["SECOND"]
torch.backends.cudnn.allow_tf32 = False


def small_resnet():
    net = nn.Sequential()
    net.stem = nn.Conv2d(3, 8, 5, 2)
    net.block = BasicBlock(8, 8)
    net.wider = nn.Conv2d(8, 12, 3)
    net.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(12, 10))
    return net


def check_training(net):
    images, labels = torch.randint(256, (4, 3, 24, 24)).float(), torch.randint(10, (4,))
    for parameter in net.parameters():
        nn.init.uniform_(parameter, -0.07, 0.07)
    nets, logits = [net, copy.deepcopy(net).to(SECOND)], []
    for each, device, onednn in zip(nets, ("cpu", SECOND), (True, False), strict=True):
        with torch.backends.mkldnn.flags(enabled=onednn, allow_tf32=None):
            optimizer = torch.optim.SGD(each.parameters(), lr=0.1)
            logits.append(each(images.to(device)))
            nn.functional.cross_entropy(logits[-1], labels.to(device)).backward()
            optimizer.step()
    torch.testing.assert_close(logits[0], logits[1].cpu(), rtol=1e-8, atol=1e-10)
    for first, second in zip(nets[0].parameters(), nets[1].parameters(), strict=True):
        torch.testing.assert_close(first, second.cpu(), rtol=1e-8, atol=1e-10)


def is_second():
    return not torch.backends.mkldnn.enabled


@pytest.fixture
def wrong_kernel():
    def convolution(x, weight, *rest):
        y = torch._convolution(x, weight, *rest, False, False, True, False)
        return y * 1.001 if is_second() and x.dtype == torch.float32 and len(weight) == 12 else y

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("convolution", convolution, SECOND.upper())
        yield


def with_race(in_runs):
    """Another thread transposes a weight, as the race in MXNet's oneDNN backend did."""
    runs = itertools.count()

    def race(layer, _):
        if is_second() and next(runs) in in_runs:
            weight = layer.weight.data
            thread = threading.Thread(target=lambda: weight.copy_(weight.mT.clone()))
            thread.start()
            thread.join()

    def build():
        net = small_resnet()
        net.block.conv2.register_forward_pre_hook(race)
        return net

    return build


recurring_race, rare_race = with_race(range(0, 100, 2)), with_race({0})


def test_healthy():
    check_training(small_resnet())


@pytest.mark.usefixtures("wrong_kernel")
def test_wrong_kernel():
    check_training(small_resnet())


def test_race():
    check_training(recurring_race())


def test_race_that_does_not_come_again():
    check_training(rare_race())


@pytest.mark.parametrize("kind", ["lstm", "attention"])
def test_fused_layer(kind):
    layer = nn.LSTM(8, 8) if kind == "lstm" else nn.TransformerEncoderLayer(8, 2, 16, dropout=0)
    x, gradients = torch.randn(5, 3, 8), []
    for each, device in ((layer, "cpu"), (copy.deepcopy(layer).to(SECOND), SECOND)):
        # On one device, the samples in another order round differently.
        order = [2, 0, 1] if each is not layer else [0, 1, 2]
        y = each(x[:, order].to(device))
        (y[0] if kind == "lstm" else y).sin().sum().backward()
        gradients.append(next(each.parameters()).grad.cpu())
    torch.testing.assert_close(*gradients, rtol=1e-8, atol=1e-12)
