"""The text of a reproducer."""

from __future__ import annotations

import platform
import textwrap
from dataclasses import dataclass
from typing import Any

import torch

from zooparity.torch._devices import Device, Settings
from zooparity.torch._reproducers.operands import literal
from zooparity.v1.report_pb2 import Finding

# Each is included if the rest of the script calls it.
HELPERS = {
    "seeded": """
def seeded(count, seed, mean, std):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(count, generator=generator, dtype=torch.float32) * std + mean
""",
    "unpacked": """
def unpacked(dtype, text):
    import base64, zlib

    return torch.frombuffer(bytearray(zlib.decompress(base64.b64decode(text))), dtype=dtype)
""",
    "view": """
def view(storage, dtype, shape, strides):
    return storage.to(DEVICE, dtype).as_strided(shape, strides)
""",
    "in_fp64": """
def in_fp64(value):
    if isinstance(value, dict):
        return {name: in_fp64(each) for name, each in value.items()}
    if isinstance(value, list):
        return [in_fp64(each) for each in value]
    if isinstance(value, torch.Tensor):
        return value.detach().to("cpu", in_fp64(value.dtype)).contiguous()
    if isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
        return torch.complex128 if value.is_complex else torch.float64
    return "cpu" if value is DEVICE else value
""",
    "flat": """
def flat(values):
    if not isinstance(values, (list, tuple)):
        return [values]
    return [each for value in values for each in flat(value)]
""",
}

COMPARISON = """
got = in_fp64(torch.as_tensor(result_of(OPERATOR, arguments())))
# {explanation}
want = {want}
want = in_fp64(torch.as_tensor(want)).reshape(got.shape)
is_same = (got == want) | (got.isnan() & want.isnan())
errors = (got * 1 - want * 1).abs().double().masked_fill(is_same, 0).nan_to_num(float("inf"))
worst = errors.argmax()
print(f"element {{worst}} is {{got.flatten()[worst]}} and should be {{want.flatten()[worst]}}")
print(f"the largest error is {{errors.max():.3g}}; up to {tolerance:.3g} would count as rounding")
sys.exit(1 if errors.max() > {tolerance:.3g} else 0)
"""

RECURRENCE = """
got = in_fp64(torch.as_tensor(result_of(OPERATOR, arguments())))
# No single result is the right one here, but this one was found wrong.
wrong = in_fp64({wrong})
is_as_found = got.numel() == wrong.numel() and torch.allclose(
    got, wrong.reshape(got.shape), rtol={rtol:.3g}, atol=0, equal_nan=True
)
print("the result is", "the one" if is_as_found else "not the one", "that was found wrong")
sys.exit(1 if is_as_found else 0)
"""

GRADIENT = """
given, wide = arguments(), in_fp64(arguments())
names = [name for name in {names} if given[name].is_floating_point()]
leaves = [given[name].requires_grad_() for name in names]
y = result_of(OPERATOR, given)
torch.manual_seed(0)
dy = torch.randn(y.shape).to(y)
is_wrong = False
for name, dx in zip(names, torch.autograd.grad(y, leaves, dy, materialize_grads=True)):
    step = 1e-6 * torch.randn_like(wide[name]) * wide[name]
    ahead, behind = (result_of(OPERATOR, {{**wide, name: wide[name] + s * step}}) for s in (1, -1))
    claimed, found = in_fp64(dx) * step * 1e6, in_fp64(dy) * (ahead - behind) / 2e-6
    slope, right = claimed.sum(), found.sum()
    print(f"{{name}}: the gradient gives the slope {{slope:.6g}}, and differences {{right:.6g}}")
    is_wrong |= not abs(slope - right) <= {tolerance:.3g} * (claimed.norm() + found.norm())
sys.exit(1 if is_wrong else 0)
"""


@dataclass(frozen=True)
class Script:
    """All of a reproducer but its arguments and its check."""

    # What was found, one line each.
    finding: list[str]
    device: Device
    settings: Settings
    function: Any
    # The place of the wrong one among what it returns, and then what else it writes.
    result: int
    # Of the GPU's generator, if the call draws from it.
    generator_state: list[int] | None = None

    def text(self, arguments: dict[str, Any], check: str) -> str:
        listed = "".join(f'        "{name}": {literal(x)},\n' for name, x in arguments.items())
        body = f"def arguments():\n    return {{\n{listed}    }}\n\n\n{self._caller()}\n{check}"
        helpers = [text for name, text in HELPERS.items() if f"{name}(" in body]
        return "\n".join([self._header(), *helpers, "", body])

    def _caller(self) -> str:
        parameters = self.function._schema.arguments
        written = [each.name for each in parameters if each.alias_info and each.alias_info.is_write]
        passed = ", ".join(
            f"{each.name}=" * each.kwarg_only + f'a["{each.name}"]' for each in parameters
        )
        lines = textwrap.fill(passed, 100, initial_indent=" " * 8, subsequent_indent=" " * 8)
        text = f"def result_of(operator, a):\n    results = flat(operator(\n{lines}))\n"
        if written:
            text += (
                f"    written = [x for name in {written} for x in flat(a[name])]\n"
                "    results = [x for x in results if x is not None]\n"
                "    results += [x for x in written if not any(x is y for y in results)]\n"
            )
        return f"{text}    return results[{self.result}]\n"

    def _header(self) -> str:
        namespace, last_notes = self.function.namespace, []
        if namespace not in ("aten", "torchvision"):
            last_notes.append(f"First import whatever defines the operators of {namespace}.")
        comments = comments_on(self.finding, self.device, self.settings, *last_notes)
        imports = [
            "import sys",
            "",
            "import torch",
            *["import torchvision"] * (namespace == "torchvision"),
        ]
        constants = [
            f'DEVICE = torch.device("{self.device.name}")',
            f"OPERATOR = torch.ops.{self.function}",
        ]
        lines = settings_lines(self.device, self.settings)
        if self.generator_state and self.device.kind == "cuda":
            state = f"torch.tensor({self.generator_state}, dtype=torch.uint8)"
            lines.append(f"torch.cuda.set_rng_state({state}, DEVICE)")
        return "\n".join([*comments, "", *imports, "", *constants, *lines, ""])


def lines_of(finding: Finding) -> list[str]:
    called = [f"called at {finding.source}"] if finding.source else []
    return [finding.wording.title, *finding.wording.evidence, *called]


def comments_on(finding: list[str], device: Device, settings: Settings, *last: str) -> list[str]:
    """The first lines of a script. They are comments, since a name could end a string."""
    facts = settings.describe(device)
    versions = [facts["library"], f"Python {platform.python_version()}", facts["device"]]
    if device.kind == "cuda":
        versions += [f"CUDA {torch.version.cuda}", f"cuDNN {facts['cudnn']}"]
    seen = f"Seen with {', '.join(versions)}."
    notes = [*finding, "", seen, "It exits with 1 while the fault is there.", *last]
    return [f"# {line}".rstrip() for note in notes for line in textwrap.wrap(note, 98) or [""]]


def settings_lines(device: Device, settings: Settings) -> list[str]:
    precisions = settings.precisions
    lines = [f"torch.use_deterministic_algorithms(True, warn_only={settings.deterministic[1]})"]
    lines *= settings.deterministic[0]
    if device.kind == "cpu":
        return [
            *lines,
            f"torch.set_num_threads({settings.threads})",
            f"torch.backends.mkldnn.enabled = {settings.onednn}",
            *(
                f'torch.backends.mkldnn.{name}.fp32_precision = "{precisions.on_cpu[key]}"'
                for key, name in (("convolution", "conv"), ("matmul", "matmul"), ("rnn", "rnn"))
                if precisions.on_cpu[key] in ("tf32", "bf16")
            ),
        ]
    sums = precisions.narrow_sums
    return [
        *lines,
        f"torch.backends.cudnn.enabled = {settings.cudnn}",
        f"torch.backends.cudnn.benchmark = {settings.cudnn_benchmark}",
        f"torch.backends.cudnn.deterministic = {settings.cudnn_deterministic}",
        f"torch.backends.cudnn.allow_tf32 = {precisions.on_gpu['convolution'] == 'tf32'}",
        f"torch.backends.cuda.matmul.allow_tf32 = {precisions.on_gpu['matmul'] == 'tf32'}",
        f"torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = {sums['bf16']}",
        f"torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = {sums['f16']}",
    ]
