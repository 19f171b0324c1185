"""A compiled graph as lines of Python, with all that one call of it needs. It is plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch

from zooparity.torch._capture.modules import ROOT
from zooparity.torch._reproducers.operands import Stated


@dataclass(frozen=True)
class Statement:
    name: str
    # An expression, or an assignment to an item.
    code: str
    reads: tuple[str, ...]
    # The `with` blocks that it stands in, such as "torch.no_grad()".
    modes: tuple[str, ...] = ()
    layer: str = ""
    source: str = ""
    # The functions that it needs, as text.
    definitions: tuple[str, ...] = ()
    # Only the process that recorded it has what it calls.
    is_foreign: bool = False


@dataclass(frozen=True, eq=False)
class Input:
    """A tensor. Those that share memory have the same `values.flat`."""

    values: Stated
    is_on_gpu: bool
    offset: int = 0
    requires_grad: bool = False
    # Under dynamic shapes, the axes that the compiler took as constant all the same.
    static_axes: tuple[int, ...] = ()

    @staticmethod
    def of(tensor: torch.Tensor) -> Input:
        values = Stated.of(tensor.detach())
        on_host = Stated(values.flat.cpu(), values.shape, values.strides)
        return Input(on_host, tensor.is_cuda, requires_grad=tensor.requires_grad)


@dataclass(frozen=True)
class Compiler:
    """How the graph was compiled and called. The values are source code."""

    # The keywords of torch.compile.
    keywords: dict[str, str]
    # By their full names, such as "torch._inductor.config.max_autotune".
    settings: dict[str, str]
    # The `with` blocks around the call.
    modes: tuple[str, ...]
    # The settings and options that no script can state, such as a pass of the user's.
    left_out: tuple[str, ...]


@dataclass(frozen=True)
class Graph:
    statements: list[Statement]
    # Each is an Input, or a number.
    inputs: dict[str, Any]
    outputs: list[str]
    # By output. Without any there is no backward pass.
    gradients: dict[str, Input]
    compiler: Compiler
    # The inputs that it changes in place.
    written: frozenset[str] = field(default_factory=frozenset)

    def tensors(self) -> list[Input]:
        given = [*self.inputs.values(), *self.gradients.values()]
        return [each for each in given if isinstance(each, Input)]


def made(inputs: dict[str, Any], device: str) -> dict[str, Any]:
    """New tensors, as a script makes them."""
    flats: dict[int, torch.Tensor] = {}

    def make(each: Any) -> Any:
        if not isinstance(each, Input):
            return each
        flat = each.values.flat
        if id(flat) not in flats:
            flats[id(flat)] = flat.to(device if each.is_on_gpu else "cpu", copy=True)
        tensor = flats[id(flat)].as_strided(each.values.shape, each.values.strides, each.offset)
        return tensor.requires_grad_(each.requires_grad)

    return {name: make(each) for name, each in inputs.items()}


def function_text(name: str, parameters: list[str], body: list[Statement], returned: str) -> str:
    lines = [f"def {name}({', '.join(parameters)}):"]
    before = Statement("", "", ())
    read = {each for statement in body for each in statement.reads}
    read |= {*returned.translate(str.maketrans("()[]{},:", " " * 8)).split()}
    for each in body:
        indent = " " * (8 if each.modes else 4)
        if each.modes and each.modes != before.modes:
            lines.append(f"    with {', '.join(each.modes)}:")
        if each.layer not in (before.layer, "") and (before.layer or each.layer != ROOT):
            lines.append(f"{indent}# {repr(each.layer)[1:-1]}")
        lines.append(f"{indent}{f'{each.name} = ' * (each.name in read)}{each.code}")
        before = each
    return "\n".join([*lines, f"    return {returned}\n"])
