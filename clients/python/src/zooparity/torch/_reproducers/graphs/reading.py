"""Turns a recorded call of an FX graph into a Graph."""

from __future__ import annotations

import ast
import keyword
import math
import operator
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from zooparity.torch._capture.versions import Operand
from zooparity.torch._compiled.calls import GraphCall
from zooparity.torch._compiled.eager import arguments_of, gradients_from_outside
from zooparity.torch._compiled.private import reproducing
from zooparity.torch._reproducers.graphs.graph import (
    Compiler,
    Graph,
    Input,
    Statement,
    function_text,
)
from zooparity.torch._reproducers.operands import Stated, literal
from zooparity.torch._witness.calls import NoWitnessError

# What a script imports.
MODULES = {"math": math, "operator": operator, "torch": torch}

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_SIGNS |= {"matmul": "@", "and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
_SIGNS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LIBRARIES = ("aten", "prims", "higher_order", "torchvision")
_TAKEN = {*MODULES, *keyword.kwlist, "DEVICE", "float", "complex", "slice", "getattr", "name"}


def graph_of(call: GraphCall) -> tuple[Graph, dict[str, Any]]:
    """Also gives the objects that its foreign statements name. Raises NoWitnessError."""
    module, arguments = call.program.graph, _arguments_of(call)
    reader = _Reader(module, call, {})
    if any("c10d" in str(node.target) for node in module.graph.nodes):
        raise NoWitnessError("its graph has a collective, which cannot be run again")
    inputs, first_lines = {}, []
    symbols = {x: node for node, x in reader.placeholders.items() if isinstance(x, str)}
    for (node, sizes), value in zip(reader.placeholders.items(), arguments, strict=True):
        name = reader.names[node]
        if isinstance(value, Input) and _is_number(node, value):
            reader.numbers.add(node)
            value = value.values.flat[value.offset].item()
        elif isinstance(value, Input):
            static = [axis for axis, size in enumerate(sizes) if size.isdecimal()]
            value = replace(value, static_axes=tuple(static))
            for axis, size in enumerate(sizes):
                if (length := symbols.pop(size, None)) and length.users:
                    code = f"{name}.shape[{axis}]"
                    first_lines.append(Statement(reader.names[length], code, (name,)))
        elif not isinstance(value, int | float):
            raise NoWitnessError(f"its graph takes a {type(value).__name__}")
        inputs[name] = value
    statements, returned = reader.statements()
    inputs = {name: x for name, x in inputs.items() if all(name != y.name for y in first_lines)}

    values = [*returned, *reader.placeholders]
    outputs = [reader.names[each] for each in returned if isinstance(each, Node)]
    gradients: dict[str, Input] = {}
    for key, gradient in gradients_from_outside(call).items():
        name = reader.names[values[key.place]]
        is_on_gpu = any(each and each[0].type == "cuda" for each in call.traits)
        gradients.setdefault(name, replace(Input.of(gradient), is_on_gpu=is_on_gpu))
    is_dynamic = any(isinstance(x, str) for x in reader.placeholders.values()) or reader.numbers
    graph = Graph(
        [*first_lines, *statements],
        inputs | reader.constants,
        list(dict.fromkeys([*outputs, *gradients])),
        gradients,
        _compiler_of(call, bool(is_dynamic)),
    )
    return graph, reader.objects


def _arguments_of(call: GraphCall) -> list[Any]:
    operands = call.compiled.arguments
    versions = [each.version for each in operands if isinstance(each, Operand)]
    flats: dict[Any, torch.Tensor] = {}

    def stated(operand: Any, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if versions.count(operand.version) == 1 or value.is_conj() or value.is_neg():
            return Input.of(value)
        length = value.untyped_storage().nbytes() // value.element_size()
        whole = value.detach().as_strided([length], [1], 0)
        flat = flats.setdefault((operand.version, value.dtype), whole.cpu())
        values = Stated(flat, tuple(value.shape), value.stride())
        return Input(values, value.is_cuda, operand.offset, value.requires_grad)

    return [stated(*each) for each in zip(operands, arguments_of(call), strict=True)]


def _is_number(node: Node, value: Input) -> bool:
    """The compiler passes a float of Python's as a tensor."""
    is_scalar = value.values.shape == () and not value.is_on_gpu and not value.requires_grad
    return is_scalar and bool(node.users) and all(each.target == "item" for each in node.users)


def _compiler_of(call: GraphCall, is_dynamic: bool) -> Compiler:
    keywords = reproducing.call_of(call.program.backend)
    if keywords is None:
        raise NoWitnessError(f"a script cannot hold the backend {call.program.compiler}")
    options = keywords.pop("options", {})
    settings = {
        f"{module}.{name}": value
        for module, changed in call.program.settings.items()
        for name, value in changed.items()
    }
    left_out = tuple(name for name, x in (options | settings).items() if not _is_plain(x))
    options = {name: value for name, value in options.items() if name not in left_out}
    keywords |= {"options": options} if options else {}
    modes = [f'torch.autocast("{kind}", {dtype})' for kind, dtype in call.autocasts.items()]
    return Compiler(
        {name: repr(value) for name, value in (keywords | {"dynamic": is_dynamic}).items()},
        {name: repr(value) for name, value in settings.items() if name not in left_out},
        (*modes, *["torch.no_grad()"] * (not call.is_grad_enabled)),
        left_out,
    )


def _is_plain(value: Any) -> bool:
    with suppress(ValueError, SyntaxError):
        return bool(ast.literal_eval(repr(value)) == value)
    return False


class _Reader:
    """Of one FX graph. The body of a higher-order operator gets a reader of its own."""

    def __init__(self, module: Any, call: GraphCall, objects: dict[str, Any]) -> None:
        self._module, self._call, self.objects = module, call, objects
        nodes = list(module.graph.nodes)
        # With the symbol of a number, or those of a tensor's lengths.
        self.placeholders = {x: x.meta.get("sizes") or () for x in nodes if x.op == "placeholder"}
        self.numbers: set[Node] = set()
        self.constants: dict[str, Input] = {}
        self.names: dict[Node, str] = {}
        taken = {*_TAKEN, *(each.name for each in nodes)}
        for node in nodes:
            short = re.sub(r"^[lg]_(self_)?|(modules|parameters|buffers)_|_$", "", node.name)
            is_free = short.isidentifier() and short not in taken
            self.names[node] = short if is_free else node.name + "_" * (node.name in _TAKEN)
            taken.add(self.names[node])
        self._bodies: dict[Node, Any] = {}
        self._is_foreign = False

    def statements(self) -> tuple[list[Statement], Any]:
        """And what the graph returns."""
        statements: list[Statement] = []
        blocks, gradients = [], None
        for node in self._module.graph.nodes:
            function = getattr(node.target, "__name__", "")
            if node.op == "get_attr":
                self._read_attribute(node)
            elif node.op == "output":
                return statements, node.args[0]
            elif function in reproducing.ENTERS:
                blocks.append(f"{reproducing.ENTERS[function]}({self._listed(node.args, {})})")
            elif function in reproducing.EXITS:
                blocks = blocks[:-1]
            elif function == reproducing.SETS_GRAD:
                gradients = node.args[0]
            elif node.op != "placeholder":
                is_usual = gradients in (None, self._call.is_grad_enabled)
                switch = "torch.enable_grad()" if gradients else "torch.no_grad()"
                statements.append(self._statement(node, (*blocks, *[switch] * (not is_usual))))
        return statements, ()

    def _read_attribute(self, node: Node) -> None:
        value = operator.attrgetter(str(node.target))(self._module)
        if isinstance(value, torch.Tensor):
            self.constants[self.names[node]] = Input.of(value)
        else:
            self._bodies[node] = value

    def _statement(self, node: Node, modes: tuple[str, ...]) -> Statement:
        self._is_foreign = False
        bodies = [each for each in node.all_input_nodes if each in self._bodies]
        code, definitions = self._with_bodies(node, bodies) if bodies else (self._code(node), ())
        origin = self._call.program.origins.get(node)
        return Statement(
            self.names[node],
            code,
            tuple(self.names[each] for each in node.all_input_nodes if each not in bodies),
            modes,
            self._call.layer_at(origin.path) if origin else "",
            origin.source if origin else "",
            definitions,
            self._is_foreign,
        )

    def _code(self, node: Node) -> str:
        args, target = node.args, node.target
        name = getattr(target, "__name__", "")
        if node.op == "call_method":
            if args[0] in self.numbers:
                return self._text(args[0])
            return f"{self._text(args[0])}.{target}({self._listed(args[1:], node.kwargs)})"
        if node.op == "call_module":
            module = self._module.get_submodule(target)
            return f"{self._foreign(module)}({self._listed(args, node.kwargs)})"
        if target is getattr(operator, name, None) and name in _SIGNS:
            return f"{self._text(args[0])} {_SIGNS[name]} {self._text(args[1])}"
        if target in (operator.getitem, operator.setitem) and isinstance(args[0], Node):
            assigned = f" = {self._text(args[2])}" if args[2:] else ""
            return f"{self._text(args[0])}[{self._index(args[1])}]{assigned}"
        if target is getattr and len(args) == 2:
            return f"{self._text(args[0])}.{args[1]}"
        return f"{self._function(target)}({self._listed(args, node.kwargs)})"

    def _with_bodies(self, node: Node, bodies: list[Node]) -> tuple[str, tuple[str, ...]]:
        """Dynamo cannot trace all the higher-order operators that it emits, so it is not let in."""
        definitions: list[str] = []
        for each in bodies:
            body = self._bodies[each]
            if not isinstance(body, torch.fx.GraphModule):
                self.names[each] = self._foreign(body)
                continue
            inner = _Reader(body, self._call, self.objects)
            statements, returned = inner.statements()
            self.names[each] = f"body_{len(self.objects)}"
            self.objects[self.names[each]] = None
            self._is_foreign |= bool(inner.constants) or any(x.is_foreign for x in statements)
            self.objects |= {name: x.values.tensor() for name, x in inner.constants.items()}
            parameters = [inner.names[x] for x in inner.placeholders]
            text = function_text(self.names[each], parameters, statements, inner._text(returned))
            definitions += [x for statement in statements for x in statement.definitions]
            definitions.append(f"@torch.fx.symbolic_trace\n{text}")
        name = f"call_{self.names[bodies[0]]}"
        operands = [self.names[each] for each in node.all_input_nodes if each not in bodies]
        call = function_text(name, operands, [], self._code(node))
        definitions.append(f"@torch.compiler.allow_in_graph\n{call}")
        return f"{name}({', '.join(operands)})", tuple(definitions)

    def _function(self, target: Any) -> str:
        with suppress(Exception):
            name = reproducing.name_of(target)
            is_shared = not name.startswith("torch.ops.") or name.split(".")[2] in _LIBRARIES
            # A user's Triton kernel is only a number in the graph.
            if is_shared and "triton_kernel" not in name and eval(name, dict(MODULES)) is target:
                return name
        return self._foreign(target)

    def _foreign(self, value: Any) -> str:
        self._is_foreign = True
        self.objects[name := f"foreign_{len(self.objects)}"] = value
        return name

    def _listed(self, args: Any, kwargs: dict[str, Any]) -> str:
        named = (f"{name}={self._text(value)}" for name, value in kwargs.items())
        return ", ".join([*map(self._text, args), *named])

    def _index(self, index: Any) -> str:
        if isinstance(index, slice):
            parts = (index.start, index.stop, index.step)
            return ":".join("" if x is None else self._text(x) for x in parts).removesuffix(":")
        if isinstance(index, tuple) and len(index) > 1:
            return ", ".join(map(self._index, index))
        return self._text(index)

    def _text(self, value: Any) -> str:
        if isinstance(value, Node):
            return self.names[value]
        if isinstance(value, tuple):
            return f"({self._listed(value, {})}{',' * (len(value) == 1)})"
        if isinstance(value, list):
            return f"[{self._listed(value, {})}]"
        if isinstance(value, dict):
            return f"{{{', '.join(f'{key!r}: {self._text(x)}' for key, x in value.items())}}}"
        if isinstance(value, slice):
            return f"slice({self._listed([value.start, value.stop, value.step], {})})"
        if isinstance(value, torch.device):
            return "DEVICE" if value.type == "cuda" else repr(value.type)
        plain = int | float | complex | str | torch.dtype | torch.layout | torch.memory_format
        if value is None or value is ... or isinstance(value, plain):
            return "..." if value is ... else literal(value)
        return self._function(value) if callable(value) else self._foreign(value)
