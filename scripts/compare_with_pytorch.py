#!/usr/bin/env python3
"""Checks the fp64 reference against PyTorch: losses, gradients, weights and running statistics.

Needs torch, torchvision and a build with the tests (scripts/setup --tests). Both sides train from
the same weights on the same batches; nothing else passes between them. ResNet-18 and DenseNet-121
are torchvision's own. It has neither of Gluon's bottleneck ResNets, so those are written out here.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import torch
import torchvision
from torch import Tensor, nn

STEPS, MOMENTUM, WEIGHT_DECAY = 3, 0.9, 1e-4
TOLERANCE = 1e-9  # Of the largest value of a kind.

# One step's tensors by layer, phase and name, with the layers in the network's order.
Step = dict[tuple[str, str, str], Tensor]

ATTRIBUTES = {
    "weight": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "running_mean": "running_mean",
    "running_variance": "running_var",
}


def conv(inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = False) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=bias)


def activate(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU()]


class Bottleneck(nn.Module):
    def __init__(self, version: int, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * width
        if version == 1:
            before, after = [], [nn.ReLU()]
            first, second = conv(inputs, width, 1, stride, bias=True), conv(width, width, 3)
            last = [conv(width, outputs, 1, bias=True), nn.BatchNorm2d(outputs)]
            projection = [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)]
        else:
            before, after = activate(inputs), []
            first, second = conv(inputs, width, 1), conv(width, width, 3, stride)
            last = [conv(width, outputs, 1)]
            projection = [conv(inputs, outputs, 1, stride)]
        self.before = nn.Sequential(*before)
        self.branch = nn.Sequential(first, *activate(width), second, *activate(width), *last)
        self.projection = nn.Sequential(*projection) if inputs != outputs else None
        self.after = nn.Sequential(*after)

    def forward(self, x: Tensor) -> Tensor:
        activated = self.before(x)
        shortcut = x if self.projection is None else self.projection(activated)
        return self.after(self.branch(activated) + shortcut)


def gluon_resnet50(version: int) -> nn.Module:
    layers = [nn.BatchNorm2d(3).requires_grad_(False)] if version == 2 else []
    layers += [conv(3, 64, 7, 2), *activate(64), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            layers.append(Bottleneck(version, channels, 64 << stage, stride))
            channels = 256 << stage
    if version == 2:
        layers += activate(channels)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


# How to build each model, its batch, its image size and its learning rate. At 0.01, each step of
# resnet50_v1 magnifies any difference a hundredfold: PyTorch then ends more than the tolerance away
# from itself, if its weights start one rounding apart.
MODELS: dict[str, tuple[Callable[[], nn.Module], int, int, float]] = {
    "resnet18_v1": (torchvision.models.resnet18, 4, 64, 0.01),
    "resnet50_v1": (lambda: gluon_resnet50(1), 4, 96, 0.0001),
    "resnet50_v2": (lambda: gluon_resnet50(2), 4, 96, 0.01),
    "densenet121": (torchvision.models.densenet121, 2, 224, 0.01),
}


def read_steps(stream: IO[bytes]) -> Iterator[Step]:
    step: Step = {}
    while line := stream.readline():
        _, layer, phase, name, shape = line.decode().split()
        if (layer, phase, name) in step:
            yield step
            step = {}
        size = torch.Size(int(length) for length in shape.split("x"))
        values = torch.frombuffer(bytearray(stream.read(8 * size.numel())), dtype=torch.float64)
        step[layer, phase, name] = values.reshape(size)
    if step:
        yield step


def load_weights(model: nn.Module, step: Step) -> dict[str, nn.Module]:
    """Gives the model the step's first weights, and returns its modules by our layer names."""
    layers = [
        layer for layer, phase, name in step if phase == "input" and name in {"weight", "gamma"}
    ]
    modules = [module for module in model.modules() if list(module.parameters(recurse=False))]
    by_layer = dict(zip(layers, modules, strict=True))
    for (layer, phase, name), values in step.items():
        if phase == "input" and name in ATTRIBUTES:
            getattr(by_layer[layer], ATTRIBUTES[name]).detach().copy_(values)
    return by_layer


def pairs(step: Step, modules: dict[str, nn.Module]) -> Iterator[tuple[str, Tensor, Tensor]]:
    """The kind, our value and PyTorch's, for all that PyTorch holds after a step."""
    for layer, module in modules.items():
        is_norm = isinstance(module, nn.BatchNorm2d)
        for name in ("gamma", "beta") if is_norm else ("weight", "bias"):
            parameter = getattr(module, ATTRIBUTES[name])
            if parameter is not None and parameter.requires_grad:
                yield (
                    "gradient",
                    step[layer, "backward_weights", f"{name}_gradient"],
                    parameter.grad,
                )
                yield "weight", step[layer, "update", name], parameter.detach()
        for name in ("running_mean", "running_variance") if is_norm else ():
            yield name, step[layer, "update", name], getattr(module, ATTRIBUTES[name])


def compare(name: str, dump: Path) -> bool:
    build, batch, size, lr = MODELS[name]
    model = build().double().train()
    optimizer = torch.optim.SGD(model.parameters(), lr, MOMENTUM, weight_decay=WEIGHT_DECAY)
    command = [str(word) for word in (dump, name, batch, size, STEPS, lr, MOMENTUM, WEIGHT_DECAY)]
    modules: dict[str, nn.Module] = {}
    shares: dict[str, list[float]] = defaultdict(list)
    losses = []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as reference:
        assert reference.stdout is not None
        for step in read_steps(reference.stdout):
            modules = modules or load_weights(model, step)
            optimizer.zero_grad()
            logits = model(step["data", "input", "images"])
            loss = nn.functional.cross_entropy(logits, step["data", "input", "labels"].long())
            loss.backward()
            optimizer.step()
            losses.append(loss.item())

            kinds = defaultdict(list, loss=[(step["loss", "forward", "output"], loss.detach())])
            for kind, ours, theirs in pairs(step, modules):
                kinds[kind].append((ours, theirs))
            for kind, tensors in kinds.items():
                difference = torch.stack([(a - b).abs().max() for a, b in tensors]).max()
                largest = torch.stack([b.abs().max() for _, b in tensors]).max()
                shares[kind].append((difference / largest).item())

    agrees = reference.returncode == 0 and len(losses) == STEPS
    agrees = agrees and all(share <= TOLERANCE for kind in shares.values() for share in kind)
    print(f"{name}, batch {batch} at {size}: {'agrees' if agrees else 'DIFFERS'}")
    print(f"  PyTorch's losses: {losses}")
    print("  " + ", ".join(f"{kind} {max(values):.1e}" for kind, values in shares.items()))
    return agrees


def main() -> int:
    built = Path(__file__).parent.parent / "build/libexec/zooparity/tests/dump_reference"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--dump-reference", type=Path, default=built, metavar="PROGRAM")
    flags = parser.parse_args()
    print(f"PyTorch {torch.__version__}; largest difference over the largest value of its kind")
    results = [compare(name, flags.dump_reference) for name in flags.model or MODELS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
