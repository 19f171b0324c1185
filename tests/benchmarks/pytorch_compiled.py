"""Audits compiled networks, healthy or with a fault planted in one generated kernel.

    python tests/benchmarks/pytorch_compiled.py healthy --device cuda --runs 4 [NAME...]
    python tests/benchmarks/pytorch_compiled.py planted --device cuda --runs 25 [NAME...]

`healthy` takes the networks of pytorch_networks.py. `planted` takes narrow ones of full depth, and
scales one output of one launch: by 0.1% in fp32, and by 5% under bf16 autocast. Inductor's own
accuracy check is scored on the same runs; it cannot follow dropout, so those networks have none.
The exit code is the number of runs with a wrong answer.
"""

import argparse
import copy
import random
import secrets
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import torch
import zooparity
import zooparity.torch
from pytorch_networks import NETWORKS, classifier, language
from torch._dynamo.utils import same
from torch.utils._pytree import tree_map_only
from torchvision import models
from zooparity.v1 import report_pb2 as api

sys.path.insert(0, str(Path(__file__).parents[1] / "pytorch"))
from generated_kernels import forget_kernels, generated_kernels


class NarrowResNet(models.ResNet):
    def __init__(self, num_classes):
        super().__init__(models.resnet.BasicBlock, [2, 2, 2, 2])
        self.fc = torch.nn.Linear(128, num_classes)

    def _make_layer(self, block, planes, *arguments, **keywords):
        return super()._make_layer(block, planes // 4, *arguments, **keywords)


WIDE = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
DEEP = {
    "resnet18": lambda: classifier(NarrowResNet, (4, 3, 64, 64)),
    "vit_12_layers": lambda: classifier(partial(models.VisionTransformer, 32, 8, 12, 4, 64, 128)),
    "gpt2_12_layers": lambda: language(
        "gpt2", vocab_size=96, n_embd=64, n_head=4, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0
    ),
    "llama_16_layers": lambda: language(
        "llama", num_hidden_layers=16, num_key_value_heads=2, **WIDE
    ),
}
FAULTS = {"fp32": 1.001, "bf16": 1.05}


class Step:
    """One network, compiled once. Each seed gives it other weights and inputs."""

    def __init__(self, make, device, dtype):
        forget_kernels()
        self.make, self.device, self.dtype = make, device, dtype
        self.model = make()[0].to(device)
        self.compiled = torch.compile(self.model)

    def draw(self, seed):
        torch.manual_seed(seed)
        model, inputs, self.loss = self.make()
        for weight in model.parameters():
            # Some start as zeros, which would leave most gradients zero too.
            if not weight.any():
                torch.nn.init.normal_(weight, std=0.02)
        self.weights = model.state_dict()
        self.inputs = tree_map_only(torch.Tensor, lambda x: x.to(self.device), inputs)

    def run(self, model, in_fp64=False):
        inputs = tree_map_only(
            torch.Tensor,
            lambda x: x.double() if in_fp64 and x.is_floating_point() else x,
            self.inputs,
        )
        with torch.autocast(self.device, torch.bfloat16, self.dtype == "bf16" and not in_fp64):
            if isinstance(inputs, dict):
                outputs = model(**inputs)
            else:
                outputs = model(*inputs) if isinstance(inputs, tuple) else model(inputs)
        if isinstance(outputs, torch.Tensor):
            # The losses of the classifiers have their labels on the host.
            outputs = outputs.cpu() if in_fp64 else outputs.float().cpu()
        loss = self.loss(outputs) if self.loss else outputs[0].float().square().mean()
        loss.backward()
        return [loss.detach(), *(x.grad for x in model.parameters() if x.grad is not None)]

    def reset(self):
        self.model.load_state_dict(self.weights)
        self.model.zero_grad()

    def audited(self):
        """Returns the report, and the results."""
        self.reset()
        with zooparity.torch.audit() as audit:
            results = self.run(self.compiled)
        return audit.report, results

    def passes_inductors_check(self, results):
        """As its minifier does it: compiled against eager, beside fp64."""
        self.reset()
        exact = self.run(copy.deepcopy(self.model).double(), in_fp64=True)
        eager = self.run(self.model)
        tolerance = torch._dynamo.config.repro_tolerance
        return same(eager, results, exact, tol=tolerance, equal_nan=True, log_error=lambda *_: None)


def count_kernels(report, tally):
    bases = {}
    for each in (x for x in report.audits if x.op == "compiled_kernel"):
        bases.setdefault((each.implementation, each.tensor.split(".")[0]), set()).add(each.basis)
    tally["generated kernels"] += len(bases)
    tally["as regions"] += sum(each == {api.BASIS_REGION} for each in bases.values())
    tally["graphs"] += len(report.sides[0].compiled)
    tally["graphs judged whole"] += sum(
        bool(x.judged_whole_because) for x in report.sides[0].compiled
    )


def healthy(step, tally, with_inductors_check=False):
    report, results = step.audited()
    count_kernels(report, tally)
    tally[f"healthy: {report.headline.word}"] += 1
    if with_inductors_check:
        tally["healthy: Inductor's check fails"] += not step.passes_inductors_check(results)
    worst = max((x for x in report.audits if x.ratio >= 0), key=lambda x: x.ratio)
    is_right = report.verdict == zooparity.VERDICT_PASS and bool(report.sides[0].compiled)
    whole = {x.judged_whole_because for x in report.sides[0].compiled} - {""}
    words = f"{report.headline.word}, worst ratio {worst.ratio:.2g} ({worst.tensor}) {whole or ''}"
    return is_right, words if is_right else str(report)


def planted(step, tally):
    """Each launch is as likely as any other. A fault that changes no bit is drawn again."""
    kernels, launches = generated_kernels(), []
    for kernel in kernels:
        calls = Path(kernel.module.__file__).read_text().partition("def call(")[2]
        count = calls.count(f" {kernel.name}(") + calls.count(f" {kernel.name}.run(")
        launches += [(kernel, number) for number in range(count)]
    for _ in range(20):
        (kernel, number), seen, struck = random.choice(launches), [], []

        def scale(tensor, number=number, seen=seen, struck=struck):
            if len(seen) == number:
                before = tensor.clone()
                struck.append(not torch.equal(before, tensor.mul_(FAULTS[step.dtype])))
            seen.append(None)

        with kernel.spoiled(random.choice(kernel.outputs), scale):
            report, results = step.audited()
        if any(struck):
            break
    else:
        raise RuntimeError("no planted fault strikes; has the model been compiled again?")
    is_placed = bool(report.findings) and report.findings[0].implementation == kernel.name
    phase = "backward" if kernel.is_backward else "forward"
    tally[f"{phase} faults"] += 1
    tally[f"{phase} faults placed"] += is_placed
    tally["faults that Inductor's check notices"] += not step.passes_inductors_check(results)
    return is_placed, f"{kernel.name[:90]}: {'placed' if is_placed else report.reason}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["healthy", "planted"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--dtype", action="append", choices=list(FAULTS))
    parser.add_argument("--runs", type=int, default=1, help="of each network in each type")
    parser.add_argument("--seed", type=int, help="default: a new one for each run")
    flags = parser.parse_intermixed_args()
    networks = DEEP if flags.kind == "planted" else NETWORKS
    tally, wrong = Counter(), 0
    for name in flags.names or networks:
        for dtype in flags.dtype or FAULTS:
            step, trials = Step(networks[name], flags.device, dtype), [healthy] * flags.runs
            if flags.kind == "planted":
                trials = [planted] * flags.runs
                # One run in six is healthy, and the first compiles the kernels.
                for place in range(0, flags.runs, 5):
                    trials.insert(place, partial(healthy, with_inductors_check=True))
            for trial in trials:
                began, seed = time.monotonic(), flags.seed or secrets.randbits(31)
                random.seed(seed)
                step.draw(seed)
                is_right, words = trial(step, tally)
                wrong += not is_right
                print(f"{name}, {dtype}, seed {seed}, {time.monotonic() - began:.0f} s: {words}")
                print(f"so far, on PyTorch {torch.__version__}: {dict(tally)}", flush=True)
    return min(wrong, 100)


if __name__ == "__main__":
    sys.exit(main())
