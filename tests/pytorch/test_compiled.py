"""Compiled code runs compiled, and each of its kernels is judged from what it really read."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import zooparity
from generated_kernels import forget_kernels, generated_kernels, scaled_by
from steps import audited
from torch import nn
from torch.nn import functional
from zooparity.testing import assert_parity
from zooparity.torch import compare
from zooparity.torch._workers.side import end_idle_workers
from zooparity.v1 import report_pb2 as api


@pytest.fixture(autouse=True)
def fresh_compiler():
    forget_kernels()
    torch.manual_seed(1)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.blocks = nn.ModuleList([nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU(), nn.Dropout(0.2)])

    def forward(self, images, tokens):
        x = torch.cat([self.stem(images).flatten(2).mT, self.embedding(tokens)], 1)
        for block in self.blocks:
            x = block(x)
        mask = torch.full((30, 30), -torch.inf, device=x.device).triu(1)
        return (x @ x.mT / 3 + mask).softmax(-1) @ x


def network(device):
    inputs = torch.randn(4, 3, 12, 12, device=device), torch.randint(11, (4, 5), device=device)
    return Network().to(device), inputs


def of_kernels(report):
    return [each for each in report.audits if each.op == "compiled_kernel"]


def assert_judged_one_by_one(report):
    assert_parity(report)
    assert of_kernels(report)
    assert not any(each.judged_whole_because for each in report.sides[-1].compiled)


@pytest.mark.parametrize(("dtype", "fault"), [(None, 1.001), (torch.bfloat16, 1.05)])
def test_a_network_passes_and_a_fault_is_placed_at_its_kernel(device, dtype, fault):
    model, inputs = network(device)
    compiled = torch.compile(model)
    report = audited(compiled, *inputs, dtype=dtype)
    assert_judged_one_by_one(report)
    assert {each.basis for each in of_kernels(report)} == {api.BASIS_REGION}
    assert {"stem.1", "blocks.1", "embedding"} <= {each.layer for each in of_kernels(report)}
    [graph] = report.sides[0].compiled
    assert (graph.compiler, graph.calls) == ("inductor", 1)
    assert "compiled by inductor" in str(report)

    passes = set()
    for kernel in generated_kernels()[::2]:
        with kernel.spoiled(kernel.outputs[-1], scale := scaled_by(fault)):
            report = audited(compiled, *inputs, dtype=dtype)
        if any(scale.struck):
            assert [each.implementation for each in report.findings[:1]] == [kernel.name]
            assert (report.findings[0].phase != api.PHASE_FORWARD) == kernel.is_backward
            passes.add(kernel.is_backward)
    assert passes == {False, True}


def test_a_finding_names_the_operations_of_its_kernel_with_their_modules_and_lines(device):
    class Gate(nn.Module):
        def forward(self, x):
            return x.sigmoid() * x

    model = torch.compile(nn.Sequential(nn.Tanh(), Gate()))
    x = torch.randn(5, 7, device=device)
    assert_judged_one_by_one(audited(model, x))
    [kernel] = generated_kernels()
    with kernel.spoiled(kernel.outputs[0], lambda y: y[-1, -1].zero_()):
        report = audited(model, x)
    finding = report.findings[0]
    line = f"{__file__}:{Gate.forward.__code__.co_firstlineno + 1}"
    assert (finding.layer, finding.source, list(finding.worst_at)) == ("1", line, [4, 6])
    fused = [(each.op, each.layer) for each in finding.fused_operations]
    assert fused == [("tanh", "0"), ("sigmoid", "1"), ("mul", "1")]
    assert f"sigmoid, mul in 1 at {line}" in str(report)


def test_the_kernels_are_those_of_a_run_with_no_recorder(device):
    program = f"""
import sys, torch
sys.path.insert(0, {str(Path(__file__).parent)!r})
from contextlib import nullcontext
from torch._inductor.codecache import PyCodeCache
import re, test_compiled, zooparity.torch
# An entry may have been made for another number of threads.
torch._inductor.config.fx_graph_cache = False
torch.manual_seed(1)
model, inputs = test_compiled.network({device!r})
with zooparity.torch.audit() if sys.argv[1] == "audited" else nullcontext():
    torch.compile(model)(*inputs).sum().backward()
for module in (each for each in PyCodeCache.modules if hasattr(each, "call")):
    print(*re.findall(r"(?ms)^\\w+ = async_compile.*?^'''", open(module.__file__).read()))
"""
    plain, recorded = (
        subprocess.run(
            [sys.executable, "-c", program, how], capture_output=True, text=True, check=True
        ).stdout
        for how in ("plain", "audited")
    )
    assert "async_compile" in plain
    # This key of Triton's cache depends on what the process has loaded before.
    assert len({re.sub("'backend_hash': '\\w+'", "", each) for each in (plain, recorded)}) == 1


def test_the_key_compiles_one_side_and_a_warm_cache_changes_nothing(device):
    model, inputs = network("cpu")
    counts = []
    for _ in range(2):
        report = compare(model, inputs, devices=(device, f"{device}:compile=on"), seed=1, timeout=5)
        assert_judged_one_by_one(report)
        assert [len(side.compiled) for side in report.sides] == [0, 1]
        assert {each.side for each in of_kernels(report)} == {1}
        counts.append(len(of_kernels(report)))
    assert counts[0] == counts[1]


def test_graph_breaks_and_dynamic_shapes(device):
    def broken(x):
        y = x.exp().sum(1)
        torch._dynamo.graph_break()
        return (y[1:] / y.max()).log()

    compiled = torch.compile(broken, dynamic=True)
    for rows in (5, 19):
        report = audited(compiled, torch.randn(rows, rows + 2, device=device, requires_grad=True))
        assert_judged_one_by_one(report)
        assert len(report.sides[0].compiled) == 2


def test_a_compiled_optimiser(device):
    def optimizer(parameters):
        adam = torch.optim.AdamW(parameters, foreach=True)
        adam.step = torch.compile(adam.step)
        return adam

    model = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2))
    report = compare(model, torch.randn(5, 4), devices=[device], optimizer=optimizer, steps=2)
    assert_judged_one_by_one(report)
    assert {each.phase for each in of_kernels(report)} == {api.PHASE_UPDATE}
    assert {"0", "1"} <= {each.layer for each in of_kernels(report)}


def test_what_has_no_rule_is_witnessed(device):
    def unusual(x):
        return x.atan2(x.flip(0)).lgamma(), x.cumsum(1), x.sort(dim=1, stable=True)[1], x.prod(0)

    compiled, x = torch.compile(unusual), torch.randn(6, 9, device=device)
    report = audited(compiled, x)
    assert_judged_one_by_one(report)
    assert api.BASIS_WITNESS in {each.basis for each in of_kernels(report)}
    for kernel in generated_kernels():
        with kernel.spoiled(kernel.outputs[0], scaled_by(1.01)):
            assert audited(compiled, x).findings[0].implementation == kernel.name


def test_draws_whole_numbers_and_resizing(device):
    def mixed(x, index):
        noisy = x + torch.randn_like(x) * (torch.rand_like(x) < 0.5)
        picks = torch.randint(3, 90, x.shape, device=x.device) * 2**40 + index
        resized = functional.interpolate(x[None, None], size=(10, 23), mode="bilinear")
        summed = torch.zeros_like(x).index_add(1, index, x)
        return noisy, picks, resized, summed, x.argmax(1), x.half().float().var(0)

    x, index = torch.randn(6, 9, device=device), torch.randint(4, (9,), device=device)
    assert_judged_one_by_one(audited(torch.compile(mixed), x.requires_grad_(), index))


def test_a_kernel_that_writes_nan_or_nothing_is_found(device):
    compiled, x = torch.compile(lambda x: x.cos() + 2), torch.randn(33, device=device)
    assert_judged_one_by_one(audited(compiled, x))
    [kernel] = generated_kernels()
    for value, kind in [(torch.nan, api.FINDING_KIND_NON_FINITE), (0, api.FINDING_KIND_WRONG)]:
        with kernel.spoiled(kernel.outputs[0], lambda y, value=value: y[32:].fill_(value)):
            finding = audited(compiled, x).findings[0]
        assert (finding.kind, finding.wrong_elements) == (kind, 1)


def test_code_that_was_compiled_before_the_first_audit_is_compiled_again():
    program = """
import torch, zooparity.torch
compiled, x = torch.compile(lambda x: x.cos() + 2), torch.randn(33)
compiled(x)
with zooparity.torch.audit() as result:
    compiled(x)
print(result.report)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "PASS" in run.stdout
    assert "kernels judged one by one: 1" in run.stdout
    assert "compiled again" in run.stdout


def test_a_mode_that_only_pytorch_holds_outlives_the_import_of_the_compiler():
    program = """
import torch, zooparity.torch
from torch.utils._python_dispatch import TorchDispatchMode
class Passes(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))
Passes().__enter__()
with zooparity.torch.audit() as result:
    import torch._dynamo
    torch.ones(3).exp()
print(result.report)
"""
    # Python's debugging allocator turns a use of freed memory into a crash.
    run = subprocess.run(
        [sys.executable, "-X", "dev", "-c", program], capture_output=True, text=True, check=True
    )
    assert "PASS" in run.stdout


def test_without_its_hooks_a_graph_is_judged_as_a_whole(device):
    def breaks_a_hook():
        from torch._inductor.codegen.common import KernelArgs

        del KernelArgs.make_inplace

    # A warm worker may have its hooks already.
    end_idle_workers()
    model = torch.compile(lambda x: x.cos() + 2)
    report = compare(model, torch.randn(33), devices=[device], setup=breaks_a_hook)
    assert_parity(report)
    assert not of_kernels(report)
    assert report.sides[0].compiled[0].judged_whole_because
    assert "judged as a whole" in str(report)


@pytest.mark.parametrize(
    "change",
    [
        "torch._dynamo.convert_frame.CatchErrorsWrapper = None",
        "torch.fx.Graph.__deepcopy__ = None",
    ],
)
def test_a_release_that_breaks_the_hook_in_dynamo_breaks_no_code_and_gives_no_pass(change):
    program = f"""
import torch, torch._dynamo, zooparity.torch
kept = torch._dynamo.convert_frame.CatchErrorsWrapper
{change}
with zooparity.torch.audit() as eager:
    torch.ones(3).exp()
torch._dynamo.convert_frame.CatchErrorsWrapper = kept
with zooparity.torch.audit() as compiled:
    y = torch.compile(lambda x: x + 1, backend="eager")(torch.ones(3))
assert y.tolist() == [2, 2, 2]
print(eager.report.headline.word, compiled.report.headline.word, compiled.report.reason, sep="|")
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.startswith("pass|no verdict|"), run.stderr
    assert "cannot follow torch.compile" in run.stdout


@pytest.mark.usefixtures("cuda")
def test_a_program_is_held_to_the_precision_that_its_graph_ran_with():
    layers = [nn.Conv2d(64, 64, 3, padding=1), nn.Tanh(), nn.Conv2d(64, 64, 3, padding=1)]
    model = torch.compile(nn.Sequential(*layers).cuda(), backend="cudagraphs")
    x = torch.randn(8, 64, 32, 32, device="cuda")
    with zooparity.torch.audit() as audit:
        model(x).square().mean().backward()
    assert_parity(audit.report)
    of_graph = [each for each in audit.report.audits if each.op == "compiled_graph"]
    assert {each.precision for each in of_graph} == {api.PRECISION_TF32}


@pytest.mark.usefixtures("cuda")
def test_cuda_graphs_are_judged_as_a_whole():
    model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 2))
    compiled = torch.compile(model, mode="reduce-overhead")
    report = compare(
        compiled, torch.randn(4, 8), devices=["cuda"], optimizer=torch.optim.AdamW, steps=4
    )
    assert report.verdict == zooparity.VERDICT_PASS, report.reason
    assert "CUDA graph" in report.sides[0].compiled[0].judged_whole_because
