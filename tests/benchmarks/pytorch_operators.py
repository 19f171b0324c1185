"""Audits PyTorch's operators on the inputs that PyTorch tests them with (OpInfo).

    python tests/benchmarks/pytorch_operators.py --device cuda:math=fp32 --dtype bfloat16 [NAME...]

Each operator is run healthy, forward and backward. It is then run with the result of one of its
kernels scaled: by 1.01, or by 1.25 in 16 bits. The script lists each alarm, each operator without
a verdict and each fault that was missed, and ends with the shares.
"""

import argparse
import os
import random
import warnings
from collections import defaultdict

import torch
import zooparity
import zooparity.torch
from torch import nn
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from zooparity.v1 import report_pb2 as api

# A run with an alarm or a planted fault ends its worker, and the next takes seconds to start.
OPERATORS_PER_RUN = 200
# These return memory that nothing has written, or compile a kernel as they run.
LEFT_OUT = ("empty", "new_empty", "resize_", "resize_as_", "jiterator")

# Operators whose forward pass had no other witness than their own kernel in fp64.
BY_OWN_KERNEL = set()


class Planter(TorchDispatchMode):
    """Lies beneath the recorder, and scales the first result of one kernel of a sample."""

    # While a sample runs: how many kernels are left before the faulty one.
    countdown = None

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        results = function(*args, **(kwargs or {}))
        if (
            Planter.countdown is not None
            and (first := result_to_spoil(function, args, results)) is not None
        ):
            if Planter.countdown == 0:
                first.mul_(1.25 if first.dtype.to_real().itemsize == 2 else 1.01)
            Planter.countdown -= 1
        return results


def result_to_spoil(function, args, results):
    """A scaled draw is a matter of statistics, and a scaled zero is no fault."""
    first = next(iter(tree_leaves([results, args[:1]] if results is None else results)), None)
    is_draw = torch.Tag.nondeterministic_seeded in function.tags and "attention" not in str(
        function
    )
    is_view = (
        function.is_view or torch.Tag.inplace_view in function.tags or "unsafe_" in str(function)
    )
    if is_view or is_draw or "empty" in str(function) or not isinstance(first, torch.Tensor):
        return None
    if first.layout != torch.strided or not (first.is_floating_point() or first.is_complex()):
        return None
    return first if 0 not in first.stride() and (first.isfinite() & (first != 0)).any() else None


def plant():
    Planter().__enter__()


class Sample(nn.Module):
    def __init__(self, function, sample):
        super().__init__()
        self.function = function
        self.arguments = [sample.input, *sample.args], sample.kwargs
        self.faulty_kernel = None
        # A side moves every tensor to its device, and some must stay on the CPU.
        self.on_cpu = [x.is_cpu for x in tree_leaves(self.arguments) if isinstance(x, torch.Tensor)]

    def forward(self):
        on_cpu = iter(self.on_cpu)
        args, kwargs = tree_map_only(
            torch.Tensor, lambda x: copy_of(x.cpu() if next(on_cpu) else x), self.arguments
        )
        Planter.countdown = self.faulty_kernel
        try:
            return self.function(*args, **kwargs)
        except RuntimeError:
            # A later kernel may refuse what the faulty one gave it.
            if self.faulty_kernel is None:
                raise
        finally:
            self.left, Planter.countdown = Planter.countdown, None


def copy_of(tensor):
    """Some operators change an operand. Those that do are not given one with gaps."""
    return tensor.clone() if tensor.layout == torch.strided and tensor.is_contiguous() else tensor


class Samples(nn.ModuleDict):
    def forward(self):
        return [sample() for sample in self.values()]


def runs_by_itself(sample):
    try:
        outputs = [each for each in tree_leaves(sample()) if isinstance(each, torch.Tensor)]
        if real := [x for x in outputs if x.requires_grad and x.is_floating_point() and x.numel()]:
            sum((each * torch.ones(each.shape).to(each.device)).sum() for each in real).backward()
    except (RuntimeError, TypeError):
        return False
    for leaf in tree_leaves(sample.arguments):
        if isinstance(leaf, torch.Tensor):
            leaf.grad = None
    return True


def samples_of(info, flags):
    dtype, kind = getattr(torch, flags.dtype), flags.device.partition(":")[0]
    torch.manual_seed(flags.seed)
    has_gradient = info.supports_autograd and dtype in info.supported_backward_dtypes(kind)
    inputs = list(info.sample_inputs(kind, dtype, requires_grad=has_gradient, set_seed=False))
    if flags.samples:
        inputs = random.Random(flags.seed).sample(inputs, min(flags.samples, len(inputs)))
    samples = list(filter(runs_by_itself, (Sample(info.op, each) for each in inputs)))
    # After a device-side assert no later sample would run, and this raises an error instead.
    torch.zeros(1, device=kind).item()
    return samples


def with_a_fault(samples, chooser):
    """One of the samples, if any has a kernel whose result can be scaled."""
    for sample in chooser.sample(samples, len(samples)):
        sample.faulty_kernel = many = 10**9
        with Planter(), torch.no_grad():
            sample()
        if kernels := many - sample.left:
            sample.faulty_kernel = chooser.randrange(kernels)
            return [sample]
    return []


def audit(samples, flags, **keywords):
    """By operator: its first finding, and the first reason why something of it is unchecked."""
    model = Samples(
        {f"{name}#{index}": x for name, each in samples.items() for index, x in enumerate(each)}
    )
    report = None
    try:
        report = zooparity.torch.compare(model, (), devices=[flags.device], seed=1, **keywords)
        cause = None if report.audits else report.reason
    except zooparity.BadRequestError as error:
        cause = str(error).partition("\n")[0]
    if cause and len(samples) == 1:
        return {}, dict.fromkeys(samples, cause)
    if cause:
        print(f"AGAIN in two parts: {cause}", flush=True)
        named = {each.layer.partition("#")[0] for each in report.findings} if report else set()
        apart = sorted(named & samples.keys())[:1] or list(samples)[::2]
        first, second = (
            audit({x: samples[x] for x in samples if (x in apart) == is_apart}, flags, **keywords)
            for is_apart in (True, False)
        )
        return first[0] | second[0], first[1] | second[1]
    if flags.device == "cpu":
        alone = (each for each in report.audits if "own CPU kernel" in each.witness)
        BY_OWN_KERNEL.update(x.op for x in alone if x.phase == api.PHASE_FORWARD)
    findings, gaps = {}, {}
    for each in reversed(report.findings):
        findings[each.layer.partition("#")[0]] = f"{each.layer} {each.tensor}: {each.detail}"
    for each in reversed(report.audits):
        if each.outcome in (api.AUDIT_OUTCOME_UNCHECKED, api.AUDIT_OUTCOME_OVERFLOWED):
            gaps[each.layer.partition("#")[0]] = (
                f"{each.layer} {each.tensor}: {each.unchecked_reason}"
            )
    return findings, gaps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="as OpInfo has them; default: all")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--samples", type=int, default=0, help="of each operator; default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--healthy-only", action="store_true")
    parser.add_argument("--part", default="1/1", help="I/N: every Nth operator, from the Ith on")
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"
    infos = [
        info
        for info in op_db
        if info.supports_dtype(getattr(torch, flags.dtype), flags.device.partition(":")[0])
        and not info.name.startswith(LEFT_OUT)
        and (not flags.names or info.name.removeprefix("nn.functional.") in flags.names)
    ]
    part, parts = map(int, flags.part.split("/"))
    infos = infos[part - 1 :: parts]
    counts = defaultdict(int)
    for first in range(0, len(infos), OPERATORS_PER_RUN):
        chosen = infos[first : first + OPERATORS_PER_RUN]
        samples = {info.full_name.replace(".", "_"): samples_of(info, flags) for info in chosen}
        samples = {name: each for name, each in samples.items() if each}
        alarms, gaps = audit(samples, flags)
        counts["operators"] += len(samples)
        counts["samples"] += sum(map(len, samples.values()))
        counts["with an alarm"] += len(alarms)
        counts["without a verdict"] += len(gaps.keys() - alarms.keys())
        for kind, found in (("ALARM", alarms), ("NO VERDICT", gaps)):
            for text in found.values():
                print(kind, text)
        print(f"so far: {dict(counts)}", flush=True)
        if not flags.healthy_only:
            # An operator gets the same fault in whichever part it runs.
            faulty = {
                name: with_a_fault(each, random.Random(f"{flags.seed} {name}"))
                for name, each in samples.items()
            }
            faulty = {name: each for name, each in faulty.items() if each and name not in alarms}
            with torch.no_grad():
                found, gaps = audit(faulty, flags, setup=plant) if faulty else ({}, {})
            counts["faults"] += len(faulty)
            counts["faults found"] += len(found.keys() & faulty.keys())
            for name in sorted(faulty.keys() - found.keys()):
                print(f"MISSED {name}: {gaps.get(name, 'it passed')}", flush=True)
    print(f"PyTorch {torch.__version__}, {flags.device}, {flags.dtype}: {dict(counts)}")
    print(f"{1 - counts['without a verdict'] / counts['operators']:.1%} have a verdict")
    if BY_OWN_KERNEL:
        print("By their own kernel:", *sorted(BY_OWN_KERNEL))
    if counts["faults"]:
        print(f"{counts['faults found'] / counts['faults']:.1%} of the faults were found")


if __name__ == "__main__":
    main()
