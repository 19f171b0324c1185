"""Judges Liger's Triton kernels against references, and copies of them with a planted slip.

    pip install --no-deps liger-kernel==0.8.7
    python tests/benchmarks/pytorch_kernels.py [--part I/N] [--types bf16 ...] [NAME...]

Without a GPU, set TRITON_INTERPRET=1 and give `--device cpu`. Each kernel should pass but for its
known bugs, and each copy should fail. The exit code is the number of cases with another answer.
"""

import argparse
import importlib.util
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
import zooparity
from torch.nn import functional
from zooparity.torch import check_kernel
from zooparity.v1.report_pb2 import PHASE_BACKWARD_DATA

TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
# Triton compiles anew for most lengths, so the other types get fewer variants than bf16.
FEW = ["primes", "transposed", "sliced", "broadcast"]
# The interpreter has no libdevice, and leaves a float argument as it is.
INTERPRETED = {
    "from triton.language.extra.libdevice import rsqrt": "rsqrt = lambda x: 1 / tl.sqrt(x)",
    "gate_multiplier.to(tl.float32)": "gate_multiplier",
    "from triton.language.extra.libdevice import tanh": "tanh = lambda x: 2/(1+tl.exp(-2*x))-1",
}


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


def add_rms_norm(x, residual, weight):
    return rms_norm(x + residual, weight), x + residual


def layer_norm(x, weight, bias):
    return functional.layer_norm(x, weight.shape, weight, bias)


def rope(q, k, cos, sin):
    def rotated(x):
        first, second = x.unflatten(-1, (2, -1)).unbind(-2)
        return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]

    return rotated(q), rotated(k)


def cross_entropy(logits, target):
    return functional.cross_entropy(logits.float(), target).to(logits.dtype)


def rows(count, vectors=0):
    return lambda draw: (
        *(draw(24, 256) for _ in range(count)),
        *(draw(256) for _ in range(vectors)),
    )


def rope_inputs(draw):
    angles = torch.arange(12)[None, :, None] * 1e4 ** -(torch.arange(16) / 16)
    q, k = draw(2, 4, 12, 32), draw(2, 2, 12, 32)
    return q, k, *(each.repeat(1, 1, 2).to(q) for each in (angles.cos(), angles.sin()))


def cross_entropy_inputs(draw):
    logits, target = draw(24, 1000), torch.randint(1000, [24])
    target[5] = -100
    return logits, target.to(logits.device)


@dataclass(frozen=True)
class Case:
    module: str
    call: Any
    reference: Any
    inputs: Any
    # Each text, and what it becomes in the copy.
    slip: tuple[tuple[str, str], ...] = ()
    types: tuple[str, ...] = tuple(TYPES)
    variants: Any = None
    # The kinds of variants that show a bug of Liger's own, which library-bugs.md lists.
    bugs: tuple[str, ...] = ()


KERNELS = {
    "rms_norm": Case(
        "rms_norm", lambda m, *x: m.LigerRMSNormFunction.apply(*x, 1e-6), rms_norm, rows(1, 1)
    ),
    "layer_norm": Case(
        "layer_norm", lambda m, *x: m.LigerLayerNormFunction.apply(*x, 1e-5), layer_norm, rows(1, 2)
    ),
    "swiglu": Case(
        "swiglu",
        lambda m, *x: m.LigerSiLUMulFunction.apply(*x),
        lambda a, b: functional.silu(a) * b,
        rows(2),
    ),
    "geglu": Case(
        "geglu",
        lambda m, *x: m.LigerGELUMulFunction.apply(*x),
        lambda a, b: functional.gelu(a, approximate="tanh") * b,
        rows(2),
    ),
    "rope": Case("rope", lambda m, *x: m.LigerRopeFunction.apply(*x), rope, rope_inputs),
    "cross_entropy": Case(
        "cross_entropy",
        lambda m, *x: m.LigerCrossEntropyFunction.apply(*x, None)[0],
        cross_entropy,
        cross_entropy_inputs,
        bugs=("transposed", "strided"),
    ),
    "softmax": Case(
        "softmax", lambda m, x: m.LigerSoftmaxFunction.apply(x), lambda x: x.softmax(-1), rows(1)
    ),
    "add_rms_norm": Case(
        "fused_add_rms_norm",
        lambda m, *x: m.LigerFusedAddRMSNormFunction.apply(*x, 1e-6),
        add_rms_norm,
        rows(2, 1),
        variants=FEW,
    ),
    "relu_squared": Case(
        "relu_squared",
        lambda m, x: m.LigerReLUSquaredFunction.apply(x),
        lambda x: x.relu().square(),
        rows(1),
        variants=FEW,
    ),
}


def planted(kernel, variants, *slip, types=("bf16",)):
    return replace(KERNELS[kernel], slip=slip, types=types, variants=variants)


SLIPS = {
    # The padding of a row counts in its variance.
    "layer_norm/tail": planted(
        "layer_norm",
        ["primes"],
        ("tl.where(mask, X_centered, 0.0)", "X_centered"),
        types=("fp32", "f16"),
    ),
    "softmax/tail": planted("softmax", ["primes"], ('other=-float("inf")', "other=0.0")),
    "swiglu/tail": planted(
        "swiglu",
        ["primes"],
        ("mask = col_offsets < n_cols", "mask = col_offsets < n_cols // 8 * 8"),
    ),
    "rms_norm/tail": planted(
        "rms_norm", ["primes"], ("mask = col_offsets < n_cols", "mask = col_offsets <= n_cols")
    ),
    # One program then sums the weight's gradient over all rows, in the input's type.
    "rms_norm/stall": planted(
        "rms_norm",
        ["long"],
        ("torch.cuda.get_device_properties(X.device).multi_processor_count", "1"),
        (
            "dW_row += dY_row * (X_row * rstd_row).to(X_dtype)",
            "dW_row = (dW_row + dY_row * X_row * rstd_row).to(X_dtype).to(tl.float32)",
        ),
        types=("bf16", "f16"),
    ),
    "cross_entropy/stall": planted(
        "cross_entropy",
        ["long"],
        ("loss = torch.sum(loss_1d)", "loss = sum(loss_1d.to(_input.dtype))"),
        types=("bf16", "f16"),
    ),
    "geglu/5%": planted("geglu", False, ("(term1 + term2)", "(term1 + term2) * 1.05")),
}


@cache
def module_of(name, slip, folder):
    """Triton reads a kernel's source from its file, so a copy needs one."""
    path = Path(importlib.import_module("liger_kernel.ops").__file__).with_name(f"{name}.py")
    source = path.read_text()
    for old, new in slip:
        if old not in source:
            raise LookupError(f"this release of Liger has no {old!r} in {path.name}")
        source = source.replace(old, new)
    for old, new in INTERPRETED.items() if not torch.cuda.is_available() else ():
        source = source.replace(old, new)
    copy = Path(folder, f"{name}_{module_of.cache_info().currsize}.py")
    copy.write_text(source)
    specification = importlib.util.spec_from_file_location(copy.stem, copy)
    module = sys.modules[copy.stem] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def answer_of(case, dtype, options, folder):
    module = module_of(case.module, case.slip, folder)
    usual = True if dtype == "bf16" or options.all_variants else FEW

    def draw(*shape):
        return torch.randn(shape).to(options.device, TYPES[dtype]).requires_grad_()

    torch.manual_seed(options.seed)
    report = check_kernel(
        lambda *inputs: case.call(module, *inputs),
        case.reference,
        case.inputs(draw),
        variants=usual if case.variants is None else case.variants,
        seed=options.seed,
    )
    word = {zooparity.VERDICT_PASS: "pass", zooparity.VERDICT_FAIL: "fail"}
    worst = max(report.audits, key=lambda each: each.ratio if each.ratio == each.ratio else 1e99)
    lines = [
        f"{len({each.layer for each in report.audits}):2} inputs, {len(report.audits):2} results, "
        f"worst ratio {worst.ratio:.3g} at {worst.tensor} ({worst.layer})"
    ]
    lines += [note for note in report.notes if "refused" in note]
    lines += [report.reason] * (report.verdict not in word)
    shown = report.findings[: 1 if case.slip else 8]
    lines += [f"{each.layer}: {each.tensor}: {each.detail}" for each in shown]
    wrong = {(each.layer.partition(":")[0], each.phase) for each in report.findings}
    is_known = wrong and wrong <= {(kind, PHASE_BACKWARD_DATA) for kind in case.bugs}
    answer = "known bug" if is_known else word.get(report.verdict, "no verdict")
    return answer, "\n    ".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=" ".join(KERNELS | SLIPS).replace("%", "%%")
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--part", default="1/1", help="I/N: every Nth case, from the Ith")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--all-variants", action="store_true", help="in fp32 and f16 too")
    options = parser.parse_args()
    part, parts = map(int, options.part.split("/"))
    # Type by type, so that the parts get like shares of the work.
    cases = [
        (name, case, dtype)
        for table in (SLIPS, KERNELS)
        for dtype in sorted(options.types)
        for name, case in table.items()
        if dtype in case.types and name in (options.names or [name])
    ][part - 1 :: parts]
    unexpected = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, case, dtype in cases:
            began = time.perf_counter()
            try:
                answer, details = answer_of(case, dtype, options, folder)
            except Exception as error:
                answer, details = "error", f"{type(error).__name__}: {error}"
            is_expected = answer == ("fail" if case.slip else "known bug" if case.bugs else "pass")
            unexpected += not is_expected
            mark, seconds = "" if is_expected else "UNEXPECTED ", time.perf_counter() - began
            print(f"{mark}{name:20} {dtype:4} {answer} {seconds:4.1f} s, {details}", flush=True)
    print(f"{len(cases) - unexpected} of {len(cases)} cases had the expected answer")
    return unexpected


if __name__ == "__main__":
    sys.exit(main())
