"""The text of a graph's reproducer."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from zooparity.torch._compiled.private.reproducing import MARK_STATIC, VARIABLES
from zooparity.torch._devices import Device, Settings
from zooparity.torch._reproducers.graphs.graph import Graph, Input, function_text
from zooparity.torch._reproducers.operands import Stated, literal
from zooparity.torch._reproducers.script import HELPERS, comments_on, settings_lines

# A race, or a read of stale memory, may not show in each run.
RUNS = 4

_RESULTS = """
def results_of(function):
    leaves = inputs()
    arguments = dict(leaves)
{prepared}{call}
    results = {{f"output {{name}}": x for name, x in outputs.items()}}
    results |= {{f"input {{name}} afterwards": x for name, x in arguments.items()}}
{backward}\
    return {{name: x.detach().cpu().clone() for name, x in results.items() if torch.is_tensor(x)}}


def errors_of(got, want):
    wide = torch.complex128 if want.is_complex() else torch.float64
    errors = (got.to(wide) - want.to(wide)).abs().nan_to_num(torch.inf, torch.inf)
    if not (want.is_floating_point() or want.is_complex()):
        return errors.clamp(min=1).masked_fill(got == want, 0)
    got, want = got.to(wide), want.to(wide)
    return errors.masked_fill((got == want) | (got.isnan() & want.isnan()), 0)
"""

_BACKWARD = """\
    given = {name: x for name, x in output_gradients().items() if outputs[name].requires_grad}
    roots = [outputs[name] for name in given]
    torch.autograd.backward(roots, [x.to(y.device) for x, y in zip(given.values(), roots)])
    for name, x in leaves.items():
        if torch.is_tensor(x) and x.requires_grad:
            results[f"gradient of {name}"] = torch.zeros_like(x) if x.grad is None else x.grad
"""

_CHECK = """
# For each result that is checked: a norm, and the most that rounding could make of its error.
TOLERANCES = {{
{tolerances}}}

runs = [results_of(compiled) for _ in range({runs})]
eager = results_of(program)
for name, (norm, tolerance) in TOLERANCES.items():
    want = eager[name]
    for got in (run[name] for run in runs):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            print(name, "is", got.dtype, got.shape, "and eagerly", want.dtype, want.shape)
            sys.exit(1)
        errors = errors_of(got, want).flatten()
        if (error := errors.norm(norm)) > tolerance:
            at = errors.argmax()
            got, want = got.flatten()[at], want.flatten()[at]
            print(f"{{name}}: element {{at}} is {{got}}, and eagerly {{want}}")
            print(f"the error is {{error:.3g}}; up to {{tolerance:.3g}} would count as rounding")
            sys.exit(1)
print("the compiled results are the eager ones, but for rounding")
"""


class Tolerance(NamedTuple):
    norm: float
    limit: float


@dataclass(frozen=True)
class GraphScript:
    device: Device
    settings: Settings

    def text(self, graph: Graph, tolerances: dict[str, Tolerance], notes: list[str]) -> str:
        has_gpu = self.device.kind == "cuda"
        values = _values("inputs", graph.inputs, has_gpu)
        if graph.gradients:
            values += f"\n\n{_values('output_gradients', graph.gradients, has_gpu)}"
        listed = "".join(
            f"    {name!r}: ({literal(norm)}, {literal(float(f'{limit:.3g}'))}),\n"
            for name, (norm, limit) in tolerances.items()
        )
        return "\n".join(
            [
                *comments_on(notes, self.device, self.settings),
                "",
                self.code(graph),
                *(text for name, text in HELPERS.items() if f"{name}(" in values),
                "",
                values,
                _CHECK.format(tolerances=listed, runs=RUNS),
            ]
        )

    def code(self, graph: Graph) -> str:
        """It defines `program`, `compiled`, `results_of` and `errors_of`, and holds no values."""
        definitions = dict.fromkeys(x for each in graph.statements for x in each.definitions)
        returned = f"{{{', '.join(f'{name!r}: {name}' for name in graph.outputs)}}}"
        program = function_text("program", [*graph.inputs], graph.statements, returned)
        functions = "\n\n".join([*definitions, program])
        keywords = ", ".join(f"{name}={value}" for name, value in graph.compiler.keywords.items())
        variables = sorted(filter(VARIABLES.fullmatch, os.environ))
        configs = {name.partition(".config.")[0] + ".config" for name in graph.compiler.settings}
        return "\n".join(
            [
                *(f"import {name}" for name in ("math", "operator") if f"{name}." in functions),
                *["import os"] * bool(variables),
                "import sys\n",
                *(f"os.environ[{name!r}] = {os.environ[name]!r}" for name in variables),
                "import torch",
                *(f"import {name}" for name in sorted(configs)),
                *["import torchvision"] * ("torchvision" in functions),
                f'\nDEVICE = torch.device("{self.device.name}")',
                *self._settings(),
                *(f"{name} = {value}" for name, value in graph.compiler.settings.items()),
                f"\n\n{functions}\n",
                f"compiled = torch.compile(program, {keywords})\n",
                _results(graph),
            ]
        )

    def _settings(self) -> list[str]:
        settings = self.settings
        lines = settings_lines(self.device, settings)
        lines += [f"torch.cuda.set_device({self.device.name!r})"] * (":" in self.device.name)
        if settings.default_type != torch.float32:
            lines.append(f"torch.set_default_dtype({settings.default_type})")
        disabled = (name for name, is_enabled in settings.attentions.items() if not is_enabled)
        return [*lines, *(f"torch.backends.cuda.enable_{name}_sdp(False)" for name in disabled)]


def _results(graph: Graph) -> str:
    prepared = []
    for name, each in graph.inputs.items():
        if isinstance(each, Input) and each.requires_grad and name in graph.written:
            prepared.append(f"arguments[{name!r}] = leaves[{name!r}].clone()")
        if isinstance(each, Input) and graph.compiler.keywords["dynamic"] == "True":
            axes = list(each.static_axes)
            prepared += [f"{MARK_STATIC}(arguments[{name!r}], {axes})"] * bool(axes)
    block = f"    with {', '.join(graph.compiler.modes)}:\n    " if graph.compiler.modes else ""
    return _RESULTS.format(
        prepared="".join(f"    {each}\n" for each in prepared),
        call=f"{block}    outputs = function(**arguments)",
        backward=_BACKWARD * bool(graph.gradients),
    )


def _values(function: str, inputs: dict[str, Any], has_gpu: bool) -> str:
    users = Counter(id(each.values.flat) for each in inputs.values() if isinstance(each, Input))
    shared: dict[int, str] = {}
    first_lines, lines = [], []

    def source(values: Stated, is_on_gpu: bool) -> str:
        return values.source() + ".cpu()" * (has_gpu and not is_on_gpu)

    for name, each in inputs.items():
        if not isinstance(each, Input):
            text = literal(each)
        elif users[id(flat := each.values.flat)] > 1 or each.offset:
            if id(flat) not in shared:
                shared[id(flat)] = f"memory_{len(shared)}"
                whole = replace(each.values, shape=(len(flat),), strides=(1,))
                first_lines.append(f"    {shared[id(flat)]} = {source(whole, each.is_on_gpu)}\n")
            geometry = each.values.shape, each.values.strides, each.offset
            text = f"{shared[id(flat)]}.as_strided{geometry}"
        else:
            text = source(each.values, each.is_on_gpu)
        text += ".requires_grad_()" * getattr(each, "requires_grad", False)
        lines.append(f"        {name!r}: {text},\n")
    return f"def {function}():\n{''.join(first_lines)}    return {{\n{''.join(lines)}    }}\n"
