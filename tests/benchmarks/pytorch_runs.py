"""False alarms and cost of zooparity.torch.compare, on whole networks.

pytorch_runs.py alarms [--runs 20] [--networks resnet18 unet] [--devices cpu cuda]
pytorch_runs.py cost
"""

import argparse
import copy
import gc
import statistics
import sys
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import torch
import zooparity
from zooparity.torch._workers import series

sys.path.insert(0, str(Path(__file__).parents[1] / "pytorch"))
import networks


def alarms(name, options):
    worst, verdicts = defaultdict(float), []
    for seed in range(options.seed, options.seed + options.runs):
        case = networks.network(name, seed, options.batch, options.size, small=False)
        report = zooparity.torch.compare(*case, options.devices, seed=seed)
        verdicts.append(report.verdict)
        for audit in report.audits:
            worst[audit.op] = max(worst[audit.op], audit.ratio)
        shares = [round(side.coverage.arithmetic_share, 6) for side in report.sides]
        unchecked = {each.op for side in report.sides for each in side.coverage.unchecked}
        reruns = [each.ratio for side in report.sides for each in side.reruns]
        print(name, seed, report.reason, shares, unchecked, len(reruns), max(reruns, default=0))
        print(*(f"  {each.detail}\n" for each in report.findings[:3]), end="", flush=True)
    print(f"{name}: {verdicts.count(zooparity.VERDICT_PASS)} of {len(verdicts)} pass")
    print({op: round(ratio, 2) for op, ratio in worst.items()})


def with_hooks(model, images, loss, devices):
    """What people write today: every output and gradient is copied to the CPU, and compared."""
    sides = []
    for device in devices:
        tensors, twin = [], copy.deepcopy(model).to(device)

        def keep(tensor, tensors=tensors):
            tensors.append(tensor.detach().to("cpu", copy=True))

        def hook(module, inputs, output, keep=keep):
            output = output[0] if isinstance(output, tuple) else output
            keep(output)
            output.register_hook(keep)

        for module in twin.modules():
            if not list(module.children()):
                module.register_forward_hook(hook)
        loss(twin(images.to(device)).cpu()).backward()
        sides.append(tensors + [parameter.grad.cpu() for parameter in twin.parameters()])
    for ours, theirs in zip(*sides, strict=True):
        with suppress(AssertionError):
            torch.testing.assert_close(ours, theirs)


def seconds_of(compare, *arguments):
    # What the other has left to clean up must not slow this one.
    gc.collect()
    time.sleep(0.2)
    began = time.perf_counter()
    compare(*arguments)
    return time.perf_counter() - began


@contextmanager
def timing_the_reruns():
    """Gives a list of the seconds that go to runs in which nothing is recorded."""
    seconds = []

    def timed(function):
        def call(*arguments):
            began = time.perf_counter()
            function(*arguments)
            seconds.append(time.perf_counter() - began)

        return call

    names = "_run_without_recording", "run_modules_alone"
    with patch.multiple(series, **{name: timed(getattr(series, name)) for name in names}):
        yield seconds


def cost(name, options):
    case = networks.network(name, options.seed, options.batch, options.size, small=False)
    plain = [device.partition(":")[0] for device in options.devices]
    rounds = []
    for _ in range(options.runs + 1):
        with timing_the_reruns() as reruns:
            call = seconds_of(zooparity.torch.assert_parity, *case, options.devices)
        rounds.append((call - sum(reruns), call, seconds_of(with_hooks, *case, plain)))
        print(name, "step {:.3f} s, call {:.3f} s, hooks {:.3f} s".format(*rounds[-1]), flush=True)
    for index, part in enumerate(("step", "call")):
        ratios = sorted(each[index] / each[2] for each in rounds[1:])
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"{name}: a warm {part} / the hooks: {statistics.median(ratios):.2f} ({spread})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["alarms", "cost"])
    parser.add_argument("--networks", nargs="+", default=networks.NAMES)
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
    for flag, default in {"runs": 20, "seed": 1, "batch": 2, "size": 224}.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    arguments = parser.parse_args()
    for network in arguments.networks:
        globals()[arguments.measure](network, arguments)
