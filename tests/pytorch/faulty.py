"""Modules that go wrong on the second of the `devices`, and are right on the first."""

import ctypes
import itertools
import threading
import time
from functools import partial

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from zooparity.v1.report_pb2 import FindingKind, Phase

_calls = itertools.count()


def is_second(tensor):
    return tensor.is_cuda or not torch.backends.mkldnn.enabled


def behind_pytorchs_back(action):
    """What another thread does passes no recorder."""
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


def around(middle):
    torch.manual_seed(1)
    layers = {"conv": nn.Conv2d(3, 8, 3), "middle": middle, "last": nn.Conv2d(8, 4, 3)}
    model = nn.Sequential()
    for name, layer in layers.items():
        model.add_module(name, layer)
    return model, torch.randn(2, 3, 12, 12)


def placed(report):
    return [
        (
            FindingKind.Name(each.kind).removeprefix("FINDING_KIND_").lower(),
            each.side,
            each.layer,
            Phase.Name(each.phase).removeprefix("PHASE_").lower(),
        )
        for each in report.findings
    ]


class Corrupts(nn.Module):
    """Exchanges two elements of its input, or of that input's gradient. No sum would change."""

    def __init__(self, gradient=False):
        super().__init__()
        self.gradient = gradient

    def forward(self, x):
        if self.gradient:
            x.register_hook(self.exchange)
        else:
            self.exchange(x)
        return x

    def exchange(self, tensor):
        if is_second(tensor):
            row = tensor.data[0, 0, 1, :2]
            behind_pytorchs_back(lambda: row.copy_(row.flip(0)))


class RacedConvolution(nn.Conv2d):
    def forward(self, x):
        if is_second(x) and next(_calls) % 50 == 17:
            weight = self.weight.data
            behind_pytorchs_back(lambda: weight.copy_(weight.transpose(2, 3).clone()))
        return super().forward(x)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor, on_second):
        context.save_for_backward(x)
        context.factor = factor if is_second(x) == on_second else 1
        return x * x

    @staticmethod
    def backward(context, dy):
        return 2 * context.factor * context.saved_tensors[0] * dy, None, None


class Applies(nn.Module):
    def __init__(self, function, *arguments):
        super().__init__()
        self.function, self.arguments = function, arguments

    def forward(self, x):
        return self.function(x, *self.arguments)


def square(x, factor, on_second=True):
    return Square.apply(x, factor, on_second)


def segfault():
    ctypes.memset(0, 0, 8)


def hang():
    time.sleep(3600)


class Breaks(torch.autograd.Function):
    @staticmethod
    def forward(context, x, accident, in_backward):
        context.accident = accident if is_second(x) else None
        if context.accident and not in_backward:
            accident()
        return x.clone()

    @staticmethod
    def backward(context, dy):
        if context.accident:
            context.accident()
        return dy, None, None


def breaks(x, accident, in_backward=False):
    return Breaks.apply(x, accident, in_backward)


class Each(nn.ModuleDict):
    """Applies each function to a copy of the input, in a child of that name."""

    def __init__(self, functions):
        super().__init__({f"of_{name}": Applies(each) for name, each in functions.items()})

    def forward(self, x):
        return [child(x.clone()) for child in self.values()]


def names_in(messages):
    """Those of the functions of an `Each` that these findings or audits belong to."""
    return {each.layer.removeprefix("of_") for each in messages}


def matrix(dtype=torch.float32, requires_grad=True):
    values = torch.randn(12, 12, generator=torch.Generator().manual_seed(1))
    return values.to(dtype).requires_grad_(requires_grad)


def replace_kernels(kernels):
    """For `setup`. As in a faulty build, they are wrong in every type, and in a witness too."""
    torch.faulty_kernels = torch.library.Library("aten", "IMPL")
    for name, kernel in kernels.items():
        torch.faulty_kernels.impl(name, kernel, "CPU")


class ChangedOperators(TorchDispatchMode):
    def __init__(self, changes):
        super().__init__()
        self.changes = changes

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        call = partial(function, **kwargs or {})
        change = self.changes.get(function.overloadpacket.__name__)
        return change(call, *args) if change else call(*args)


def change_operators(changes):
    """For `setup`. Each gets the operator and its arguments, beneath the recorder on any device."""
    ChangedOperators(changes).__enter__()


def scaled_by(factor, place=0):
    """For `change_operators`."""

    def change(call, *args):
        results = call(*args)
        (results[place] if isinstance(results, tuple) else results).mul_(factor)
        return results

    return change


@torch.library.custom_op("faulty::single", mutates_args=())
def single(x: torch.Tensor) -> torch.Tensor:
    """An extension with no form for fp64, which nothing can check."""
    return x * torch.ones(1, dtype=torch.float32, device=x.device).dot(x.flatten()[:1] * 0 + 2)


def plus_single(x):
    return x + torch.ops.faulty.single(x.detach())
