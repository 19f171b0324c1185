"""Cuts statements out of a graph. What they computed becomes an input, with its real values."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from zooparity.torch._reproducers.graphs.graph import Graph, Input, Statement, made
from zooparity.torch._reproducers.graphs.reading import MODULES
from zooparity.torch._reproducers.operands import Stated

_MOST_UNSEEDED = 256
_MOST_LONE_OUTPUTS = 4


class Cutter:
    """It runs the graph eagerly, a statement at a time, to learn what its text does not show."""

    def __init__(self, graph: Graph, device: str, objects: dict[str, Any] | None = None) -> None:
        self.graph, self._device, self._objects = graph, device, objects or {}
        # The statements that draw random numbers.
        self.random: set[str] = set()
        # By name: the memory of a value, and the memory that a statement changes.
        self._memory: dict[str, set[int]] = {}
        self._changes: dict[str, set[int]] = {}
        # The values that cannot be inputs, such as tuples.
        self._composite: set[str] = set()
        self._run({})

    def cut(self, kept: Collection[str], outputs: Collection[str] | None = None) -> Graph:
        """By default, the outputs are the values that the rest of the graph used."""
        graph, names = self.graph, set(kept)
        for each in reversed(graph.statements):
            names |= self._composite & set(each.reads) if each.name in names else set()
        for each in graph.statements:
            # A tuple's items stay with it.
            is_item = each.code.endswith("]") and self._composite & names & set(each.reads)
            names |= {each.name} if is_item and outputs is None else set()
        statements = [each for each in graph.statements if each.name in names]
        # By value: the first statement that is kept and reads it.
        readers = {x: each.name for each in reversed(statements) for x in each.reads}
        readers = {name: reader for name, reader in readers.items() if name not in names}
        if outputs is None:
            others = (each for each in graph.statements if each.name not in names)
            outputs = {*graph.outputs, *(x for each in others for x in each.reads)}
        taken, values = self._run(readers)
        order = [*graph.inputs, *(each.name for each in graph.statements)]
        returned = [
            name
            for name in order
            if name in outputs
            and (name in names or (name in readers and name in graph.outputs))
            and isinstance(values[name], Tensor)
        ]
        gradients = {
            name: graph.gradients.get(name) or _seeded_like(values[name], seed=len(order) + place)
            for place, name in enumerate(returned)
            if graph.gradients and values[name].requires_grad
            if name in graph.gradients or name not in graph.outputs
        }
        changed = {x for each in statements for x in self._changes[each.name]}
        written = frozenset(name for name in readers if self._memory[name] & changed)
        inputs = {name: taken[name] for name in order if name in readers}
        return Graph(statements, inputs, returned, gradients, graph.compiler, written)

    def behind(self, values: Collection[str]) -> set[str]:
        """The statements that these values need, those that change them in place included."""
        needed, kept = set(values), set()
        for each in reversed(self.graph.statements):
            memory = {x for name in needed for x in self._memory[name]}
            if each.name in needed or self._changes[each.name] & memory:
                kept.add(each.name)
                needed |= set(each.reads)
        return kept

    def _run(self, readers: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Each of these values as its reader gets it; and all values at the end."""
        graph, taken = self.graph, {}
        values = made(graph.inputs, self._device)
        values |= {name: x.clone() for name, x in values.items() if getattr(x, "requires_grad", 0)}
        scope = {**MODULES, **self._objects, "DEVICE": torch.device(self._device)}
        for text in dict.fromkeys(x for each in graph.statements for x in each.definitions):
            exec(text, scope)
        changed: set[int] = set()
        memory = {name: _memory_of(value) for name, value in values.items()}
        for each in graph.statements:
            for name in (name for name in each.reads if readers.get(name) == each.name):
                is_as_given = name in graph.inputs and not memory[name] & changed
                taken[name] = graph.inputs[name] if is_as_given else _as_input(values[name])
            read = [x for name in each.reads for x in _tensors_in(values[name])]
            versions, state = [_version_of(x) for x in read], self._random_state()
            self._execute(each, scope, values)
            pairs = zip(read, versions, strict=True)
            changes = _memory_of([x for x, version in pairs if _version_of(x) != version])
            self._changes[each.name], memory[each.name] = changes, _memory_of(values[each.name])
            changed |= changes
            if not isinstance(values[each.name], Tensor | int | float):
                self._composite.add(each.name)
            if not all(map(torch.equal, state, self._random_state())):
                self.random.add(each.name)
        self._memory = memory
        return taken, values

    def _execute(self, each: Statement, scope: dict[str, Any], values: dict[str, Any]) -> None:
        with ExitStack() as stack:
            for mode in (*self.graph.compiler.modes, *each.modes):
                stack.enter_context(eval(mode, scope))
            # For an assignment to an item, this names the assigned value too.
            exec(f"{each.name} = {each.code}", scope, values)

    def _random_state(self) -> list[Tensor]:
        on_gpu = [torch.cuda.get_rng_state(self._device)] if "cuda" in self._device else []
        return [torch.get_rng_state(), *on_gpu]


def smaller(cutter: Cutter, result: str) -> Iterator[Graph]:
    """Graphs that may still get this result wrong, the boldest cuts first."""
    graph = cutter.graph
    names = [each.name for each in graph.statements]
    value = result.removesuffix(" afterwards").rpartition(" ")[2]
    if not result.startswith("gradient"):
        alone = cutter.cut(cutter.behind([value]), {value} & {*graph.outputs})
        yield _with_gradients_of(alone, set())
        yield alone
    else:
        for output in [*graph.gradients][:_MOST_LONE_OUTPUTS] if len(graph.outputs) > 1 else ():
            yield cutter.cut(cutter.behind([output]), {output})
        yield _with_gradients_of(graph, {value})
    size = len(names)
    while (size := (size + 1) // 2 if size > 1 else 0) and len(names) > 1:
        for start in range(0, len(names), size):
            yield cutter.cut(names[:start] + names[start + size :])
    for output in graph.outputs if len(graph.outputs) > 1 else ():
        others = {*graph.outputs} - {output}
        yield cutter.cut(cutter.behind([*others, *graph.written]), others)


def seeded(graph: Graph) -> Iterator[Graph]:
    """With all its floats seeded; and then with only those that are many and of both signs."""

    def is_ordinary(flat: Tensor) -> bool:
        return len(flat) > _MOST_UNSEEDED and bool(flat.float().min() < 0)

    floats = {id(x.values.flat): x.values for x in graph.tensors() if not x.values.drawn}
    floats = {key: each for key, each in floats.items() if each.flat.is_floating_point()}
    for chosen in (floats, {key: x for key, x in floats.items() if is_ordinary(x.flat)}):
        drawn = {key: each.seeded(seed) for seed, (key, each) in enumerate(chosen.items())}

        def redrawn(each: Any, drawn: dict[int, Stated] = drawn) -> Any:
            new = drawn.get(id(each.values.flat)) if isinstance(each, Input) else None
            values = new and replace(each.values, flat=new.flat, drawn=new.drawn)
            return replace(each, values=values) if values else each

        if any(each.drawn for each in drawn.values()):
            inputs = {name: redrawn(each) for name, each in graph.inputs.items()}
            gradients = {name: redrawn(each) for name, each in graph.gradients.items()}
            yield replace(graph, inputs=inputs, gradients=gradients)


def _with_gradients_of(graph: Graph, names: set[str]) -> Graph:
    inputs = {
        name: replace(x, requires_grad=False) if isinstance(x, Input) and name not in names else x
        for name, x in graph.inputs.items()
    }
    return replace(graph, inputs=inputs, gradients=graph.gradients if names else {})


def _seeded_like(value: Tensor, seed: int) -> Input:
    generator = torch.Generator().manual_seed(seed)
    flat = torch.randn(value.numel(), generator=generator, dtype=torch.float32).to(value.dtype)
    strides = torch.empty(value.shape, device="meta").stride()
    return Input(Stated(flat, tuple(value.shape), strides, (seed, 0.0, 1.0)), value.is_cuda)


def _as_input(value: Any) -> Any:
    return Input.of(value) if isinstance(value, Tensor) else value


def _tensors_in(value: Any) -> list[Tensor]:
    return [each for each in tree_leaves(value) if isinstance(each, Tensor)]


def _memory_of(value: Any) -> set[int]:
    return {each.untyped_storage().data_ptr() for each in _tensors_in(value)} - {0}


def _version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version
