"""All that relies on the private names of Inductor, the default backend of `torch.compile`.

Inductor lowers a graph to loops, fuses those into kernels, and writes Python code that launches
them. These hooks add a line to that code before and after each launch, which tells a recorder what
the kernel's loops are. The kernels stay as they are. If a hook does not fit a release, no line is
added, and the graph is judged as a whole.
"""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from typing import Any

import sympy
import torch

from zooparity.torch._compiled.plans import Note, Origin
from zooparity.torch._compiled.private import dynamo

# Generated code calls this attribute of `torch`. Without it, that code still runs by itself.
_CALLBACK = "_zooparity_note"
_PLAN = "_zooparity_plan"


def observe() -> None:
    with suppress(ImportError, AttributeError):
        _hook()


def _on_note(text: str) -> None:
    if recorder := dynamo.listener():
        frame = sys._getframe(1)
        recorder.note(Note.parse(text), frame.f_locals, frame.f_globals)
        dynamo.forget_snapshot(frame)


@cache
def _hook() -> None:
    from torch._inductor import codecache, compile_fx, scheduler
    from torch._inductor.codegen import common, wrapper

    own_text = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()

    def salt(original: Any, details: Any, *args: Any, **kwargs: Any) -> None:
        # Code with notes has entries of its own in the compile cache. The kernels' are shared.
        original(details, *args, **kwargs)
        graph = getattr(args[0] if args else None, "graph", None)
        origins = [dynamo.origin_of(node) for node in graph.nodes] if graph else []
        details.zooparity = own_text, repr(origins)

    def compile_apart(original: Any, *args: Any, **kwargs: Any) -> Any:
        # The backward pass is compiled only when it is first called.
        with dynamo.compiling():
            return original(*args, **kwargs)

    def call_library(original: Any, owner: Any, node: Any) -> None:
        _tell(_Plan.begin_library_call, node)
        original(owner, node)

    hooks: list[tuple[Any, str, Callable[..., Any]]] = [
        (codecache.FxGraphHashDetails, "__init__", salt),
        (compile_fx, "_compile_fx_inner", compile_apart),
        (scheduler.Scheduler, "codegen", _after(_Plan.begin)),
        (scheduler.Scheduler, "codegen_extern_call", call_library),
        (scheduler.Scheduler, "free_buffers", _after(_Plan.end_launch)),
        (scheduler.BaseSchedulerNode, "mark_run", _after(_Plan.add_node)),
        (common.KernelArgs, "make_inplace", _after(_Plan.add_reuse)),
        (wrapper.PythonWrapperCodegen, "generate_kernel_call", _after(_Plan.begin_launch)),
    ]
    # All or none: some of them alone would describe kernels wrongly.
    originals = [getattr(owner, name) for owner, name, _ in hooks]
    setattr(torch, _CALLBACK, _on_note)
    for (owner, name, hook), original in zip(hooks, originals, strict=True):
        setattr(owner, name, _around(original, hook))


def _around(original: Any, hook: Any) -> Any:
    return wraps(original)(lambda *args, **kwargs: hook(original, *args, **kwargs))


def _after(step: Callable[..., None]) -> Callable[..., Any]:
    """The hook that has the original run after a step of the plan."""

    def hook(original: Any, *args: Any, **kwargs: Any) -> Any:
        _tell(step, *args, **kwargs)
        return original(*args, **kwargs)

    return hook


def _tell(step: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """A plan that breaks down must not break the user's compilation. It adds no more notes."""
    from torch._inductor.virtualized import V

    graph = V.graph
    try:
        plan = vars(graph).setdefault(_PLAN, _Plan(graph))
        if plan and not graph.cpp_wrapper and not getattr(graph, "fx_wrapper", False):
            step(plan, *args, **kwargs)
    except Exception:
        vars(graph)[_PLAN] = None


@dataclass
class _Plan:
    """Follows the code generation of one graph."""

    graph: Any
    # By the name of its operation: each loop that no launch has yet, as JSON.
    loops: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    # The nodes of the next launch, and the line that begins the launch which is under way.
    nodes: dict[str, Any] = field(default_factory=dict)
    launch: list[Any] = field(default_factory=list)
    # By a buffer: the one that a kernel computes in its place.
    reused_as: dict[str, str] = field(default_factory=dict)
    is_in_library: bool = False

    def begin(self, _: Any) -> None:
        """Generating code rewrites some loops, so all are read before."""
        for operation in self.graph.operations:
            self.loops[operation.get_operation_name()] = None
            with suppress(Exception):
                self.loops[operation.get_operation_name()] = _Tracer(self.graph).loop(operation)

    def add_node(self, node: Any) -> None:
        if not node.is_extern() and type(node).__name__ != "NopKernelSchedulerNode":
            self.end_launch()
            self.nodes[node.get_name()] = node.node

    def add_reuse(self, _: Any, input_name: str, output_name: str) -> None:
        self.reused_as[input_name] = output_name

    def begin_library_call(self, node: Any) -> None:
        self.end_launch()
        self.is_in_library = True
        self.graph.wrapper_code.writeline(_line({"origins": _origins_of([node.node])}))

    def begin_launch(self, code: Any, kernel_name: str, *_: Any, **__: Any) -> None:
        # A user's own kernel counts as a library's, and a choice of kernels is one launch.
        if not self.is_in_library and not self.launch:
            self.launch = [code, len(code.lines), kernel_name]
            code.writeline("pass")

    def end_launch(self, *_: Any) -> None:
        if self.launch:
            code, place, name = self.launch
            code.lines[place] = _line(self._kernel(name))
            self.nodes = {}
        if self.launch or self.is_in_library:
            self.graph.wrapper_code.writeline(_line({}))
        self.launch, self.is_in_library = [], False

    def _kernel(self, name: str) -> dict[str, Any]:
        # A kernel that reduces along two axes also does the second stage of a split reduction.
        dropped = self.graph.scheduler.removed_ops
        for stage in self.graph.operations if dropped else ():
            if stage.get_operation_name() in dropped and stage.get_operation_name() in self.loops:
                first_stages = map(self.graph.get_buffer, stage.get_read_names())
                unplaced = [x for x in first_stages if x.get_operation_name() in self.loops]
                for each in [*unplaced, stage] if unplaced else ():
                    self.nodes.setdefault(each.get_operation_name(), each)
        traced = {each: self.loops.pop(each, None) for each in self.nodes}
        self.nodes = {key: self.nodes[key] for key, x in traced.items() if not x or x["code"]}
        loops = [traced[each] for each in self.nodes]
        real_names = self.graph.scheduler.mutation_real_name
        outputs = [each.get_name() for node in self.nodes.values() for each in node.get_outputs()]
        written = [real_names.get(each, each) for each in outputs]
        read = [real_names.get(x, x) for node in self.nodes.values() for x in node.get_read_names()]
        for loop in filter(None, loops):
            read += [facts["buffer"] for _, _, facts in loop["code"] if "buffer" in facts]
        # One that was to take another's place has a variable, although it stays in registers.
        unstored = {*self.graph.removed_buffers, *self.graph.inplaced_to_remove} & {*written}
        return {
            "name": name,
            "loops": loops if all(loops) else None,
            "origins": _origins_of(self.nodes.values()),
            "variables": {
                x: [] if x in unstored else self._variables_of(x) for x in read + written
            },
            "written": written,
            "blank": [x for x in read if _is_empty(self.graph, x) and x not in real_names.values()],
            "mutated": [real_names[each] for each in outputs if each in real_names],
        }

    def _variables_of(self, buffer: str) -> list[str]:
        later = self.reused_as.get(buffer)
        return [buffer, *(self._variables_of(later) if later else ())]


def _is_empty(graph: Any, name: str) -> bool:
    """Whether the buffer comes from `torch.empty`."""
    buffer = graph.name_to_buffer.get(name)
    return type(buffer).__name__ == "ComputedBuffer" and buffer.is_no_op()


def _line(note: dict[str, Any]) -> str:
    return f"getattr(torch, {_CALLBACK!r}, len)({json.dumps(note, separators=(',', ':'))!r})"


def _origins_of(operations: Any) -> list[Origin]:
    nodes = {
        node for each in operations for node in each.get_origins() if node.op == "call_function"
    }
    return list(dict.fromkeys(map(dynamo.origin_of, sorted(nodes))))


@dataclass(frozen=True)
class _Value:
    """The result of an instruction."""

    index: int


class _Tracer:
    """Takes the place of Inductor's code generator, and writes down a loop's instructions."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._code: list[Any] = []
        self._known: dict[str, _Value] = {}
        self._symbols: dict[Any, _Value] = {}

    def loop(self, buffer: Any) -> dict[str, Any]:
        from torch._inductor import ir
        from torch._inductor.utils import sympy_index_symbol
        from torch._inductor.virtualized import V

        groups = [buffer.get_pointwise_size(), buffer.get_reduction_size()]
        lengths = [self._index(each) for group in groups for each in group]
        variables = [sympy_index_symbol(f"i{axis}") for axis in range(len(lengths))]
        for axis, variable in enumerate(variables):
            self._symbols[variable] = self._add("index.axis", [lengths[axis]], axis=axis)
        # As in Inductor, an axis of length 1 has no variable.
        sizes = [each for group in groups for each in group]
        index = [sympy.S.Zero if size == 1 else x for size, x in zip(sizes, variables, strict=True)]
        parts = [index[: len(groups[0])], index[len(groups[0]) :]]
        ir.ConstantBuffer.override_device = buffer.get_device()
        try:
            with V.set_ops_handler(self):
                buffer.get_store_function()(*parts[: 2 if buffer.get_reduction_type() else 1])
        finally:
            ir.ConstantBuffer.override_device = None
        axes = len(lengths), len(groups[1])
        return {"origins": _origins_of([buffer]), "code": self._code, "axes": axes}

    def __getattr__(self, op: str) -> Callable[..., _Value]:
        return lambda *operands: self._add(op, operands)

    def _add(self, op: str, operands: Any, **facts: Any) -> _Value:
        facts = {key: str(x)[6:] if isinstance(x, torch.dtype) else x for key, x in facts.items()}
        instruction = [op, [self._value(each).index for each in operands], facts]
        if (key := json.dumps(instruction)) not in self._known:
            self._known[key] = _Value(len(self._code))
            self._code.append(instruction)
        return self._known[key]

    def _value(self, operand: Any) -> _Value:
        operand = getattr(operand, "value", operand)
        if isinstance(operand, _Value):
            return operand
        types = {bool: torch.bool, int: torch.int64, float: torch.float32}
        return self.constant(operand, types[type(operand)])

    def _index(self, expression: Any) -> _Value:
        expression = sympy.sympify(expression)
        if expression in self._symbols:
            return self._symbols[expression]
        if expression.is_Symbol:
            sizes = self._graph.sizevars
            if (
                simple := sizes.simplify(sizes.remove_precomputed_replacements(expression))
            ) != expression:
                return self._index(simple)
            return self._add("index.size", [], name=expression.name)
        if not expression.args:
            number = int(expression) if expression.is_Integer else float(expression)
            return self._add("index.number", [], value=number)
        return self._add(f"index.{type(expression).__name__}", map(self._index, expression.args))

    def _real(self, name: str) -> str:
        return str(self._graph.scheduler.mutation_real_name.get(name, name))

    def _parts(self, whole: _Value, count: int) -> tuple[_Value, ...]:
        return tuple(self._add("part", [whole], place=place) for place in range(count))

    # The operations that take more than values.

    def constant(self, value: Any, dtype: torch.dtype) -> _Value:
        plain = value if isinstance(value, bool | int) else float(value)
        return self._add("constant", [], value=plain, type=dtype)

    def index_expr(self, expression: Any, dtype: torch.dtype) -> _Value:
        return self._add("index_expr", [self._index(expression)], type=dtype)

    value_expr = index_expr

    def to_dtype(self, x: Any, dtype: torch.dtype, *_: Any, **__: Any) -> _Value:
        return self._add("to_dtype", [x], type=dtype)

    trunc_to_int = to_dtype

    def floor_to_int(self, x: Any, dtype: torch.dtype) -> _Value:
        return self.to_dtype(self._add("floor", [x]), dtype)

    def ceil_to_int(self, x: Any, dtype: torch.dtype) -> _Value:
        return self.to_dtype(self._add("ceil", [x]), dtype)

    def round_to_int(self, x: Any, dtype: torch.dtype) -> _Value:
        return self.to_dtype(self._add("round", [x]), dtype)

    def to_dtype_bitcast(self, x: Any, dtype: torch.dtype, src_dtype: torch.dtype) -> _Value:
        return self._add("bitcast", [x], type=dtype, of=src_dtype)

    def indirect_indexing(self, x: Any, size: Any, check: Any = True, wrap_neg: bool = True) -> Any:
        from torch._inductor.utils import sympy_index_symbol_with_prefix
        from torch.utils._sympy.symbol import SymT

        symbol = sympy_index_symbol_with_prefix(SymT.INDIRECT, len(self._symbols))
        self._symbols[symbol] = self._add("index.value", [x, self._index(size)], wraps=wrap_neg)
        return symbol

    def masked(self, mask: Any, body: Any, other: Any) -> _Value:
        return self._add("masked", [mask, body()], other=other)

    def load(self, name: str, index: Any) -> _Value:
        dtype = self._graph.get_dtype(name)
        return self._add("load", [self._index(index)], buffer=self._real(name), type=dtype)

    def load_seed(self, name: str, offset: Any) -> _Value:
        return self.load(name, offset)

    def store(self, name: str, index: Any, value: Any, mode: str | None = None) -> None:
        if value is None:
            # An assertion has a buffer, and stores nothing in it.
            return self._code.clear()
        facts = {"buffer": self._real(name), "type": self._graph.get_dtype(name), "mode": mode}
        self._add("store", [self._index(index), value], **facts)

    store_reduction = store

    def reduction(self, dtype: torch.dtype, _: Any, kind: str, value: Any) -> Any:
        operands = value if isinstance(value, tuple) else [value]
        whole = self._add("reduce", operands, kind=kind, type=dtype)
        count = 3 if kind.startswith("welford") else 2 if kind.startswith("online") else 0
        return self._parts(whole, count) if count else whole

    def scan(self, dtypes: Any, combine: Any, values: Any) -> tuple[_Value, ...]:
        from torch._inductor.virtualized import OpsValue, V

        inner, count = _Tracer(self._graph), len(values)
        given = [OpsValue(inner._add("given", [], place=place)) for place in range(2 * count)]
        with V.set_ops_handler(inner):
            inner._add("results", combine(tuple(given[:count]), tuple(given[count:])))
        return self._parts(self._add("scan", values, code=inner._code), count)

    def sort(self, _: Any, values: Any, stable: bool, descending: bool) -> tuple[_Value, ...]:
        whole = self._add("sort", values, stable=stable, descending=descending)
        return self._parts(whole, len(values))

    def rand(self, seed: Any, offset: Any) -> _Value:
        return self._draw("rand", [seed, offset])

    def randn(self, seed: Any, offset: Any) -> _Value:
        return self._draw("randn", [seed, offset])

    def _draw(self, op: str, operands: list[Any]) -> _Value:
        # With this option, the numbers depend on how the kernel is tiled.
        is_tiled = getattr(sys.modules["torch._inductor.config"], "use_rand4x", False)
        return self._add(f"{op}4x" if is_tiled else op, operands)

    def check_bounds(self, *_: Any, **__: Any) -> None:
        """It computes nothing."""

    device_assert_async = check_bounds
