"""`check_kernel`, on people's own kernels."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import zooparity
from kernel_cases import (
    BF16,
    F16,
    FP32,
    RmsNorm,
    drawn,
    norm_inputs,
    passes,
    rms_norm,
    softmax,
    unseen,
)
from torch import nn
from torch.nn import functional
from zooparity.torch import check_kernel
from zooparity.v1 import report_pb2 as api

TYPES = pytest.mark.parametrize("dtype", [FP32, BF16, F16], ids=str)
check = partial(check_kernel, seed=1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(1)


def found(report):
    """The kind of variant, the phase and the tensor of each finding."""
    return {
        (x.layer.partition(":")[0], api.Phase.Name(x.phase)[6:].lower(), x.tensor)
        for x in report.findings
    }


def kinds(report):
    return {api.FindingKind.Name(x.kind)[13:].lower() for x in report.findings}


def norm_with(slip):
    return lambda x, weight: RmsNorm.apply(x, weight, slip)


@TYPES
def test_a_healthy_kernel_passes_in_each_variant(dtype):
    x, weight = norm_inputs(dtype)
    before = x.detach().clone()
    report = passes(check(RmsNorm, rms_norm, (x, weight)))
    layers = {each.layer for each in report.audits}
    assert {
        "given: x [8,64], weight [64]",
        "ones: x [1,64], weight [64]",
        "ones: x [8,1], weight [1]",
        "primes: x [11,67], weight [67]",
        "past_powers: x [9,65], weight [65]",
        "long: x [8,4103], weight [4103]",
        "long: x [4103,31], weight [31]",
        "transposed: x [8,64] strides [1,8], weight [64]",
        "sliced: x [8,64] strides [80,1], weight [64]",
        "offset: x [8,64] offset 1, weight [64] offset 1",
    } <= layers
    assert len(report.audits) == 3 * len(layers)
    assert {each.basis for each in report.audits} == {api.BASIS_WITNESS}
    assert torch.equal(x, before)
    assert x.grad is None


@TYPES
def test_a_wrong_tail_is_found_only_at_awkward_lengths(dtype):
    report = check(norm_with("tail"), rms_norm, norm_inputs(dtype), variants=["primes", "offset"])
    assert ("primes", "forward", "output") in found(report)
    assert {kind for kind, _, _ in found(report)} == {"primes"}
    assert "primes: x [11,67], weight [67]" in report.reason


@pytest.mark.parametrize("dtype", [BF16, F16], ids=str)
def test_a_sum_that_stalls_is_found(dtype):
    report = check(norm_with("stall"), rms_norm, norm_inputs(dtype), variants=["long"])
    assert found(report) == {("long", "backward_data", "weight.gradient")}


@TYPES
@pytest.mark.parametrize(
    ("slip", "phase", "tensor"),
    [("scale", "forward", "output"), ("gradient", "backward_data", "x.gradient")],
)
def test_five_percent_are_found(dtype, slip, phase, tensor):
    report = check(norm_with(slip), rms_norm, norm_inputs(dtype), variants=False)
    assert found(report) == {("given", phase, tensor)}


def in_fp32(function):
    def kernel(*inputs):
        return function(*(x.float() if x.is_floating_point() else x for x in inputs)).to(
            inputs[0].dtype
        )

    return kernel


def attention(q, k, v):
    scores = q.float() @ k.float().mT / q.shape[-1] ** 0.5
    future = torch.ones(scores.shape[-2:], dtype=torch.bool, device="cuda").triu(1)
    return (scores.masked_fill(future, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


class FlashAttention(torch.autograd.Function):
    """It rounds what a GPU's tensor cores take, and its backward pass reads its output."""

    @staticmethod
    def forward(ctx, q, k, v):
        scores = q.float() @ k.float().mT / q.shape[-1] ** 0.5
        p = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -torch.inf).softmax(-1)
        ctx.save_for_backward(q, k, v, p, out := (p.to(q.dtype).float() @ v.float()).to(q.dtype))
        return out

    @staticmethod
    def backward(ctx, dy):
        (q, k, v, p, out), dtype = (each.float() for each in ctx.saved_tensors), dy.dtype
        ds = p * (dy.float() @ v.mT - (out * dy).sum(-1, keepdim=True))
        ds = ds.to(dtype).float() / q.shape[-1] ** 0.5
        return ds @ k, ds.mT @ q, p.to(dtype).float().mT @ dy.float()


def rotated(x, angles):
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * (1j * angles).exp()).flatten(-2).to(x.dtype)


def rotated_by_parts(x, angles):
    a, b, cos, sin = x[..., ::2], x[..., 1::2], angles.cos(), angles.sin()
    return torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2).to(x.dtype)


def layer_norm(x, weight):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight


def targets(dtype):
    return drawn(6, 50, dtype=dtype), torch.tensor([49, 3, -100, 20, 0, 48])


HEALTHY = {
    "fused_attention": (
        partial(functional.scaled_dot_product_attention, is_causal=True),
        attention,
        lambda dtype: tuple(drawn(2, 3, 24, 16, dtype=dtype) for _ in range(3)),
    ),
    "peaked_attention": (
        FlashAttention,
        attention,
        lambda dtype: tuple(3 * drawn(2, 40, 16, dtype=dtype) for _ in range(3)),
    ),
    "softmax_from_its_output": (
        lambda x: x.softmax(-1),
        in_fp32(lambda x: x.softmax(-1)),
        lambda dtype: 4 * drawn(8, 40, dtype=dtype),
    ),
    "cross_entropy": (
        in_fp32(functional.cross_entropy),
        lambda x, y: functional.cross_entropy(x.float(), y).to(x.dtype),
        targets,
    ),
    "layer_norm": (
        in_fp32(layer_norm),
        lambda x, weight: functional.layer_norm(x, x.shape[-1:], weight),
        norm_inputs,
    ),
    "rounds_as_the_reference": (layer_norm, layer_norm, norm_inputs),
    "complex_inside": (
        rotated_by_parts,
        rotated,
        lambda dtype: (drawn(5, 16, dtype=dtype), 100 * torch.rand(5, 8)),
    ),
    "selection_by_a_mask": (
        lambda x, mask: (x * mask * (x > 0)).float().sum().to(x.dtype),
        lambda x, mask: x[mask & (x > 0)].sum(),
        lambda dtype: (drawn(6, 20, dtype=dtype), torch.rand(6, 20) < 0.5),
    ),
}


@pytest.mark.parametrize("dtype", [FP32, BF16], ids=str)
@pytest.mark.parametrize("name", HEALTHY)
def test_other_right_ways_to_round_pass(name, dtype):
    kernel, reference, inputs = HEALTHY[name]
    report = passes(check(kernel, reference, inputs(dtype), variants=["ones", "primes"]))
    assert any(each.phase == api.PHASE_BACKWARD_DATA for each in report.audits)
    assert any(each.layer.startswith("primes") for each in report.audits)


@TYPES
def test_zeros_never_pass(dtype):
    small = drawn(4, 3000, dtype=dtype).detach()
    report = check(torch.zeros_like, lambda x: x.softmax(-1), small, variants=False)
    assert found(report) == {("given", "forward", "output")}
    report = check(torch.zeros_like, torch.tanh, small * 0, variants=False)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "nothing but zeros" in report.reason


def test_a_result_that_rounding_drowns_is_no_pass():
    x = drawn(64, dtype=BF16).detach()
    report = check(torch.zeros_like, lambda x: x + 2048 - 2048, x, variants=False)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE


@torch.library.custom_op("kernels::forgetful", mutates_args=())
def forgetful(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    out[:-1] = x[:-1].relu()
    return out


def test_an_element_that_was_never_written():
    report = check(forgetful, torch.relu, torch.tensor([1.0, 2.0, -1.0]), variants=False)
    assert kinds(report) == {"non_finite"}
    assert list(report.findings[0].worst_at) == [2]


def test_a_reference_of_nans_or_with_a_captured_weight_gives_no_verdict():
    report = check(lambda x: 3 * x.log(), torch.log, -1 - torch.rand(4, 5), variants=False)
    assert "not finite" in report.reason

    weight, x = torch.randn(5, requires_grad=True), torch.randn(4, 5, requires_grad=True)
    report = check(lambda x: x * weight.detach(), lambda x: x * weight, x, variants=False)
    assert "pass the tensor as an input" in report.reason


def test_a_write_past_the_end():
    def kernel(x):
        out = torch.empty_like(x)
        out.as_strided([x.numel() + 3], [1]).fill_(0)
        return out.copy_(x.exp())

    [finding] = check(kernel, torch.exp, torch.randn(5), variants=False).findings
    assert (finding.kind, finding.tensor) == (api.FINDING_KIND_OVERRUN, "output")
    assert "3 of the elements" in finding.detail


def test_a_kernel_that_ignores_strides():
    def kernel(x):
        return x.as_strided(x.shape, x.contiguous().stride()).exp()

    report = check(kernel, torch.exp, torch.randn(4, 8))
    assert {kind for kind, _, _ in found(report)} == {"transposed", "sliced", "strided"}


def test_a_backward_pass_that_ignores_a_broadcast():
    class Doubled(torch.autograd.Function):
        forward = staticmethod(lambda _, x: 2 * x)
        backward = staticmethod(lambda _, dy: 2 * dy.as_strided(dy.shape, (dy.shape[1], 1)))

    # No input requires a gradient, and the function's own is checked all the same.
    report = check(Doubled, lambda x: x + x, torch.randn(4, 8), variants=["broadcast"])
    assert found(report) == {("broadcast", "backward_data", "x.gradient")}


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda x: (x.exp()[None], x.sum()), "its shape is [1,4], and the reference's is [4]"),
        (lambda x: (x.exp().half(), x.sum()), "its type is torch.float16"),
        (lambda x: x.exp(), "the kernel returns no output1"),
    ],
)
def test_results_of_another_form(kernel, words):
    [finding] = check(kernel, lambda x: (x.exp(), x.sum()), drawn(4), variants=False).findings
    assert words in finding.detail


def test_a_result_that_the_reference_lacks_is_no_pass():
    report = check(lambda x: (x.exp(), x.sum()), torch.exp, drawn(4), variants=False)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "output1" in report.reason


def test_several_results_and_other_arguments():
    def reference(x, *, n, scale):
        return {"top": x.argmax(-1), "mean": x.sum(-1) * scale / x.shape[-1]}

    def kernel(x, *, n, scale, shift=0):
        return {"mean": x.sum(-1) * (scale / n), "top": (x.argmax(-1) + shift) % n}

    inputs = {"x": drawn(3, 20), "n": 20, "scale": 0.3}
    passes(check(kernel, reference, inputs, variants=["primes", "long"]))
    report = check(partial(kernel, shift=1), reference, inputs, variants=False)
    assert found(report) == {("given", "forward", "output['top']")}


def test_work_in_place():
    def reference(out, x):
        out += x.sin()

    def kernel(out, x):
        out += x.sin_()

    inputs = torch.randn(9), torch.randn(9)
    report = passes(check(kernel, reference, inputs))
    assert any("overwrites x" in note for note in report.notes)
    report = check(lambda out, x: None, reference, inputs, variants=False)
    assert found(report) == {("given", "forward", "out")}


def test_a_missing_gradient():
    report = check(lambda x, y: x * y.detach(), torch.mul, (drawn(5), drawn(5)), variants=False)
    assert found(report) == {("given", "backward_data", "input1.gradient")}
    report = check(lambda x: x.detach().exp(), torch.exp, drawn(5), variants=False)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    with torch.no_grad():
        passes(check(lambda x: x.detach().exp(), torch.exp, drawn(5), variants=False))


class Norm(nn.Module):
    def __init__(self, slip=None):
        super().__init__()
        self.gain, self.slip = nn.Parameter(torch.randn(64)), slip

    def forward(self, x):
        return RmsNorm.apply(x, self.gain, self.slip)


def test_modules_share_the_kernels_parameters():
    kernel, x = Norm(), torch.randn(8, 64)
    report = passes(check(kernel, nn.RMSNorm(64, 1e-6), x, variants=["primes"]))
    assert ("primes: x [11,64]", api.PHASE_BACKWARD_WEIGHTS, "gain.gradient") in {
        (each.layer, each.phase, each.tensor) for each in report.audits
    }
    assert kernel.gain.grad is None
    passes(check(kernel, lambda x: rms_norm(x, kernel.gain), x, variants=False))
    report = check(Norm("stall").bfloat16(), nn.RMSNorm(64, 1e-6), x.bfloat16(), variants=["long"])
    assert found(report) == {("long", "backward_weights", "gain.gradient")}


def test_what_the_kernel_refuses_is_listed_and_not_counted():
    def kernel(x):
        assert x.shape[1] % 16 == 0, "rows come in sixteens"
        return x.exp()

    report = passes(check(kernel, torch.exp, torch.randn(4, 32), variants=["primes"]))
    assert {each.layer for each in report.audits} == {"given: input [4,32]", "primes: input [5,32]"}
    [note] = (each for each in report.notes if "rows come in sixteens" in each)
    assert "primes: input [5,37]" in note
    report = check(kernel, torch.exp, torch.randn(4, 32), variants=[torch.randn(4, 5)])
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE


def test_lengths_that_the_reference_refuses_are_dropped():
    table = torch.randn(12)
    report = passes(check(lambda x: table * x, lambda x: x * table, torch.randn(5, 12)))
    assert all(",12]" in each.layer for each in report.audits)


def test_inputs_from_a_function():
    def inputs(rows=4, half=8):
        return torch.randn(rows, 2 * half)

    def kernel(x):
        a, b = x.chunk(2, -1)
        return a * b.sigmoid()

    report = passes(check(kernel, functional.glu, inputs, variants=["primes"]))
    assert "primes: input [5,22]" in {each.layer for each in report.audits}


def test_tf32_is_a_finding_unless_it_is_allowed():
    def truncated(x):
        return (x.view(torch.int32) & -(1 << 13)).view(FP32)

    def kernel(a, b):
        return truncated(a) @ truncated(b)

    inputs = torch.rand(16, 64), torch.rand(64, 24)
    report = check(kernel, torch.matmul, inputs, variants=False)
    assert found(report) == {("given", "forward", "output")}
    assert any("tf32=True" in note for note in report.notes)
    passes(check(kernel, torch.matmul, inputs, tf32=True, variants=["ones", "long"]))


def test_a_compiled_kernel_runs_compiled():
    kernel = torch.compile(lambda x: x.exp(), backend=lambda graph, _: lambda x: [2 * graph(x)[0]])
    assert check(kernel, torch.exp, torch.randn(4), variants=False).findings


def test_files(tmp_path):
    report = check(
        norm_with("tail"),
        rms_norm,
        norm_inputs(),
        variants=["primes"],
        json=tmp_path / "report.json",
        reproducers=tmp_path,
    )
    saved = json.loads((tmp_path / "report.json").read_text())
    assert saved["findings"][0]["reproducer"] == "primes.py"
    script = [sys.executable, tmp_path / report.findings[0].reproducer]
    run = subprocess.run(script, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (1, "")
    assert "primes: x [11,67]" in run.stdout


@pytest.mark.parametrize(
    ("kernel", "reference", "keywords", "words"),
    [
        (lambda x: x @ x[:2], torch.exp, {}, "the kernel fails on its inputs"),
        (torch.exp, lambda x: x @ x[:2], {}, "the reference fails on its inputs"),
        (torch.exp, functional.dropout, {}, "draws random numbers"),
        (torch.exp, lambda x: unseen(x, x.exp), {}, "memory that no operator of PyTorch wrote"),
        (torch.exp, torch.exp, {"variants": ["odd"]}, "no variant is named 'odd'"),
        (None, torch.exp, {}, "the kernel must be a function"),
        (nn.Linear(4, 2), nn.Linear(4, 3), {}, "parameters of the same shapes"),
    ],
)
def test_bad_requests(kernel, reference, keywords, words):
    with pytest.raises(zooparity.BadRequestError, match=words):
        check(kernel, reference, torch.randn(4), **keywords)


@TYPES
def test_triton_on_cuda(kernels, dtype):
    x, variants = drawn(8, 64, dtype=dtype, device="cuda"), ["primes", "transposed"]
    passes(check(kernels.Softmax, softmax, x, variants=variants))
    report = check(lambda x: kernels.Softmax.apply(x, 0.0), softmax, x, variants=variants)
    assert {kind for kind, _, _ in found(report)} == {"primes"}


def test_tritons_tf32_on_cuda(kernels):
    inputs = torch.randn(32, 32, device="cuda"), torch.randn(32, 32, device="cuda")
    passes(check(partial(kernels.product, precision="ieee"), torch.mm, inputs, variants=False))
    assert check(kernels.product, torch.mm, inputs, variants=False).findings
    passes(check(kernels.product, torch.mm, inputs, variants=False, tf32=True))


@pytest.mark.parametrize("name", HEALTHY)
def test_other_right_ways_to_round_on_cuda(cuda, name):
    kernel, reference, make = HEALTHY[name]
    inputs = torch.utils._pytree.tree_map(lambda x: x.cuda(), make(BF16))
    passes(check(kernel, reference, inputs, variants=["ones", "primes", "long"]))


def test_a_crash_on_cuda_is_a_finding(kernels):
    program = (
        "import torch, gpu_kernels, zooparity.torch\n"
        "x = torch.randn(64, device='cuda')\n"
        "print(zooparity.torch.check_kernel(gpu_kernels.astray, torch.exp, x).reason)"
    )
    run = subprocess.run(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "crashed" in run.stdout, run.stderr
    assert "ones: input [1]" in run.stdout
