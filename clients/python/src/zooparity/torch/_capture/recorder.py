"""Notes each operator that PyTorch dispatches, with copies of what it wrote."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from zooparity.torch._capture import lists, origins
from zooparity.torch._capture.events import (
    CALL,
    FOREIGN,
    Event,
    GeneratorState,
    Node,
    Passed,
    StepResults,
    map_leaves,
    operands_in,
)
from zooparity.torch._capture.functions import OWNER_OF_APPLY, Functions
from zooparity.torch._capture.higher_order import plain_form
from zooparity.torch._capture.memory import Allot, Memory, is_recordable
from zooparity.torch._capture.modules import (
    ROOT,
    CallStack,
    ModuleCall,
    intercepting_calls,
    layers_of,
)
from zooparity.torch._capture.nodes import Nodes
from zooparity.torch._capture.operators import (
    Interceptor,
    Operator,
    in_native_terms,
    kernel_of,
    operator_of,
    with_lazy_views,
)
from zooparity.torch._capture.patches import pass_on, patched
from zooparity.torch._capture.progress import Place
from zooparity.torch._capture.shared_memory import SharedMemory
from zooparity.torch._capture.sources import Sources, fills_a_constant
from zooparity.torch._capture.storages import storage_of
from zooparity.torch._capture.updates import Updates
from zooparity.torch._capture.versions import Operand, Unrecorded, Version, operand_of
from zooparity.torch._case import Case, is_real_number, tensors_in
from zooparity.torch._compiled import draws
from zooparity.torch._compiled.calls import GraphCall
from zooparity.torch._compiled.capture import CompiledCode
from zooparity.torch._compiled.eager import record_program
from zooparity.torch._compiled.private import dynamo
from zooparity.torch._function import Function
from zooparity.torch._rules.base import RULES
from zooparity.torch._streaming.windows import Windows
from zooparity.torch._witness.dropout import FusedDropouts

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Recorder(Interceptor):
    """For one step of one case. `mark` is told of each place before anything runs there."""

    supports_higher_order_operators = True

    def __init__(self, case: Case, mark: Callable[[Place], None]) -> None:
        super().__init__()
        self.events: list[Event] = []
        self.compiled = CompiledCode(self)
        # Those that have recorded the programs of compiled graphs.
        self._of_programs: list[Recorder] = []
        self.functions = Functions(self)
        self.dropouts = FusedDropouts()
        # Set if the step is judged while it runs.
        self.windows: Windows | None = None
        self._layer_by_id = layers_of(case)
        self._case = case
        self._mark = mark
        self.memory = Memory()
        self._given = _given_tensors(case, self._layer_by_id)
        owners = {id(tensor): layer for (layer, _), tensor in self._given.items()}
        self._owners = owners
        self.stack = CallStack(owners, self.functions.watch_node)
        self.sources = Sources()
        self.nodes = Nodes(self.events, self.read)
        self._updates = Updates(case, owners)
        self._gradients: list[tuple[Version, Version]] = []
        self._thread = threading.get_ident()
        self._shared = SharedMemory(self._thread)
        for names, tensor in self._given.items():
            if is_recordable(tensor) and not self.memory.find(tensor):
                self.memory.copy(tensor, given_as=names)
        # The others are constants, unless foreign code takes one for its output.
        for tensor in case.tensors:
            if is_recordable(tensor) and tensor.numel() and not self.memory.find(tensor):
                self.memory.copy(tensor, given_as=(ROOT, "constant")).is_blank = True

    @contextmanager
    def recording(self) -> Iterator[None]:
        run_backward = torch.autograd._engine_run_backward

        def apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            original = partial(pass_on, super(OWNER_OF_APPLY, function).apply)
            return self._call_function(function, original, args, kwargs)

        def backward(outputs: Any, /, *args: Any, **kwargs: Any) -> Any:
            with self._in_backward_pass(outputs):
                return run_backward(outputs, *args, **kwargs)

        contexts: list[AbstractContextManager[Any]] = [
            intercepting_calls(self._case, self._call_module),
            patched(OWNER_OF_APPLY, "apply", classmethod(apply)),
            patched(torch.autograd, "_engine_run_backward", backward),
            *self._shared.patches(),
            self._updates.watching(),
            self,
        ]
        dynamo.observe()
        with ExitStack() as stack:
            dynamo.while_compiling.append(origins.noting_new)
            stack.callback(dynamo.while_compiling.remove, origins.noting_new)
            for context in contexts:
                stack.enter_context(context)
            yield

    def read_results(self, outputs: Any, loss: torch.Tensor | None) -> StepResults:
        """Reads each tensor that outlasts the step once more, to see whether it has changed."""

        # Tensors hash by their identity.
        read_once = cache(self._read)

        def read(values: Any) -> list[Operand]:
            tensors = [each for each in tensors_in(values) if is_recordable(each) and each.numel()]
            operands = [read_once(tensor) for tensor in tensors]
            self.events.append(Event("", ModuleCall(ROOT), False, {"tensors": operands}))
            return operands

        read(list(self._given.values()))
        for leaf in self._case.tensors:
            read([leaf, leaf.grad] if leaf.is_leaf else [])
        first_loss, logits = (next(iter(read(each)), None) for each in (loss, outputs))
        self.memory.keep(each.version for each in operands_in([first_loss, logits]))
        graphs = self.compiled.finish()
        for call in graphs:
            self._of_programs.append(Recorder(Case.empty(), lambda _: None))
            record_program(call, self._of_programs[-1])
        if reason := dynamo.why_unobserved():
            unseen = Node("compiled_graph", ModuleCall(ROOT), "", True, [], unseen_because=reason)
            self.nodes.finished.append(unseen)
        results = StepResults(first_loss, logits, self._gradients, self.nodes.finished, graphs)
        # What a module has cached is a constant in the next step.
        origins.note_storages(self.memory.storages())
        if self.windows is not None:
            self.windows.finish(has_graphs=bool(graphs))
        return results

    def copy_to_host(self, allot: Allot) -> None:
        """Call it after the step, and before any operand is looked at."""
        self.memory.copy_to_host(allot)
        for each in self._of_programs:
            each.copy_to_host(lambda sizes: [np.empty(size, np.uint8) for size in sizes])

    def release(self) -> None:
        """No operand may be looked at afterwards."""
        if self.windows is not None:
            self.windows.close()
        for each in (self, *self._of_programs):
            each.memory.release()

    def layer_of(self, module: torch.nn.Module, inputs: Any) -> str | None:
        """For one that compiled code runs, and whose call is therefore not seen."""
        return self._layer_by_id.get(id(module))

    def note_graph(self, call: GraphCall) -> None:
        """For each call of a compiled graph, before it runs."""

    def owner_of(self, storage: Any) -> str:
        """The layer of the parameter that it belongs to."""
        return self._updates.owner_of(storage)

    def random_layers(self) -> list[str]:
        drawing = (
            each for each in self.events if each.operator and each.operator.draws(each.arguments)
        )
        return list(dict.fromkeys(event.scope.layer for event in drawing))

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.compiled.is_hidden:
            with with_lazy_views():
                return function(*args, **kwargs)
        if isinstance(function, torch._ops.HigherOrderOperator):
            return self._call_higher_order(function, args, kwargs)
        operator = operator_of(function)
        if operator.is_composite and all(map(is_recordable, tensors_in((args, kwargs)))):
            with self:
                return function._op_dk(_COMPOSITE, *args, **kwargs)
        if operator.name in draws.SEEDS:
            # Its kernel is this function of Python's, which calls `randint`.
            with self:
                return function.impl_aten(*args, **kwargs)
        # A subclass must not see the recorder's own calls.
        with torch._C.DisableTorchFunctionSubclass(), with_lazy_views():
            results = self._record(function, operator, args, kwargs)
        if self.windows is not None and not operator.is_view:
            self._judge_window(self.windows)
        return results

    def _judge_window(self, windows: Windows) -> None:
        windows.after_operator()

    def _call_higher_order(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if plain := plain_form(function):
            with self:
                return plain(*args, **kwargs)
        results = function(*args, **kwargs)
        self.note_foreign_writes((args, kwargs, results))
        return results

    def _record(self, function: Any, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        arguments = operator.bind(args, kwargs)
        event = Event(operator.name, *self.stack.now(), operator=operator, function=function)
        event.source = self.sources.now(self.stack.in_functions > 0)
        self.compiled.place(event)
        if operator.name == "lift_fresh_copy":
            origins.note(args)
        if operator.is_view or operator.allocates:
            results = function(*args, **kwargs)
            self._note_without_elements(event, arguments, results)
            return results

        self.mark_at(event.scope, event.is_backward, operator.name)
        written = list(tensors_in([arguments[name] for name in operator.writes(arguments)]))
        name, native = in_native_terms(operator.name, arguments)
        inputs = {key: value for key, value in native.items() if key not in operator.unread}
        tensors = list(tensors_in(inputs))
        scratch = [each for each in map(arguments.get, operator.scratch) if each is not None]
        for each in scratch:
            self.memory.copy(each, given_as=(event.scope.layer, "scratch"))
        for each in filter(is_recordable, operator.unwritten(arguments, event.graph is not None)):
            if (version := self.memory.find(each)) and not version.is_written:
                self.memory.copy(each, given_as=(event.scope.layer, "unwritten"))
        for each in filter(is_recordable, tensors if "strided" in name else ()):
            self.memory.keep_whole(each)
        if operator.draws(arguments) and not operator.only_draws:
            event.generator = _generator_of(tensors)
        # An operator that has a rule leaves its other inputs alone. Reading those afterwards also
        # sees a change during the operation.
        is_routine = name in RULES and not RULES[name].has_formula
        early = _overlapping(tensors, written) if is_routine else tensors
        read = {id(each): self._read(each) for each in early}
        edges = {} if is_routine else Nodes.edges_of(early)
        event.is_replayed = bool(edges) or self.stack.in_functions > 0

        results = function(*args, **kwargs)

        def operand(tensor: torch.Tensor) -> Any:
            if id(tensor) not in read:
                read[id(tensor)] = self._read(tensor)
            return read[id(tensor)]

        event.name, event.kernel = name, kernel_of(name, arguments)
        event.arguments = {
            key: map_leaves(operand, torch.Tensor, value) if key in inputs else None
            for key, value in native.items()
        }
        if name != operator.name:
            event.function = getattr(torch.ops.aten, name).default
        returned = list(results) if isinstance(results, list | tuple) else [results]
        if operator.computes_numbers:
            returned = [_as_tensor(each) for each in returned]
        if name == "_cudnn_rnn" and arguments["weight_buf"] is not None:
            # It hands its weights on to the backward pass.
            returned[-1] = None
        returned += _without(written, returned)
        if arguments.get("non_blocking") and _leaves_a_gpu(tensors, returned[0]):
            # It has not arrived yet. Whoever reads it first will have waited.
            self.memory.allocate(returned[0])
            return results
        event.is_on_gpu = any(each.is_cuda for each in [*tensors, *tensors_in(returned)])
        event.results = map_leaves(self._write, torch.Tensor, returned)
        self.nodes.note_operator(event, {edge: read[id(each)] for edge, each in edges.items()})
        for part in (parts := lists.split(event)):
            self.append(part)
        for result in operands_in(event.results):
            result.version.is_blank |= name in RULES and RULES[name].family == "fill"
        if name == "_to_copy":
            self.functions.note_cast(event)
        if not all(part.name in RULES for part in parts):
            self.note_foreign_writes(_without(early, returned + scratch))
        return results

    def append(self, event: Event) -> None:
        self._updates.place(event)
        self.compiled.note_event(event)
        self.events.append(event)

    def _note_without_elements(self, event: Event, arguments: dict[str, Any], results: Any) -> None:
        assert event.operator is not None
        if event.operator.is_view:
            event.arguments = {
                key: value
                for key, value in arguments.items()
                if not isinstance(value, torch.Tensor)
            }
            self.append(event)
            if event.name == "lift_fresh" and not results.untyped_storage().resizable():
                self._shared.add(results)
            if self._gives_a_constant(event.name, arguments, results):
                origins.note(tensors_in(results))
        elif is_recordable(results) and results.is_cpu and results.ndim == 1 and fills_a_constant():
            origins.note([results])
        elif is_recordable(results):
            self.memory.allocate(results)

    def _gives_a_constant(self, name: str, arguments: dict[str, Any], view: Any) -> bool:
        """Whether the view brings in memory that no operator is expected to have written."""
        if name == "lift_fresh":
            # In a custom function, NumPy's memory holds the result of the function's own kernel.
            return not self.stack.in_functions or bool(view.untyped_storage().resizable())
        source = arguments.get("self")
        # It may be a plain number, as when a gradient conjugates a complex factor.
        return source is not None and not is_recordable(source)

    def read(self, tensor: torch.Tensor) -> Any:
        """An Operand, whose values stay until the step is written; or else an Unrecorded."""
        operand = self._read(tensor)
        self.memory.keep(each.version for each in operands_in(operand))
        return operand

    def _read(self, tensor: torch.Tensor) -> Any:
        if not is_recordable(tensor):
            return Unrecorded.of(tensor)
        if tensor.numel() == 0:
            return operand_of(tensor, Version(None))
        version = self.memory.find(tensor)
        # In a custom function, what NumPy writes is the result of the function's kernel.
        if version and not self.stack.in_functions and tensor in self._shared:
            # Like any value that Python computes, it is an input.
            if changed := self.memory.copy_if_changed(tensor):
                version, changed.given_as = changed, (self.stack.now()[0].layer, "constant")
            return self.memory.operand(tensor, version)
        if version and version.is_written and not (version.is_blank or self.stack.in_functions):
            return self.memory.read(tensor, version)
        self.note_foreign_writes(tensor)
        constant = self.stack.now()[0].layer, "constant"
        version = self.memory.find(tensor) or self.memory.copy(tensor, given_as=constant)
        return self.memory.operand(tensor, version)

    def _write(self, tensor: torch.Tensor) -> Any:
        if is_recordable(tensor):
            return operand_of(tensor, self.memory.write(tensor))
        # It may be another view of a storage that is known, as one of packed 4-bit floats is.
        if tensor.layout == torch.strided and type(tensor) is torch.Tensor and not tensor.is_nested:
            self.memory.forget(tensor)
            origins.note([tensor])
        return Unrecorded.of(tensor)

    def note_foreign_writes(self, values: Any) -> None:
        """What is new or has changed in these is the work of foreign code, and no corruption."""
        for tensor in tensors_in(values):
            if not is_recordable(tensor) or tensor.numel() == 0:
                continue
            if not self.memory.find(tensor) and origins.is_known(tensor):
                continue
            if version := self.memory.copy_if_changed(tensor):
                results = [operand_of(tensor, version)]
                self.events.append(event := Event(FOREIGN, *self.stack.now(), results=results))
                self.compiled.place(event)
                self.compiled.note_event(event)

    def _call_module(
        self, scope: ModuleCall, call: Any, module: Any, args: Any, kwargs: Any
    ) -> Any:
        stack = self.stack
        stack.claim((args, kwargs))
        self._note_passed(scope, (args, kwargs))
        stack.scopes.append(scope)
        self.mark_outside_operators("")
        try:
            outputs = call(module, *args, **kwargs)
            stack.claim(outputs)
        finally:
            stack.scopes.pop()
        self._note_passed(scope, outputs)
        self.events[-1].returns_number = any(map(is_real_number, tree_leaves(outputs)))
        self.mark_outside_operators("")
        return outputs

    def _note_passed(self, callee: ModuleCall, values: Any) -> None:
        """For the caller and the callee: a module without operators still picks what it passes."""
        passed = [
            Passed(self.memory.find(each), tuple(each.shape), each.requires_grad)
            for each in tensors_in(values)
            if not torch._C._functorch.is_functorch_wrapped_tensor(each) and is_recordable(each)
        ]
        caller, is_backward = self.stack.now()
        for scope in (caller, callee):
            arguments = {"layer": callee.layer}
            self.events.append(Event(CALL, scope, is_backward, arguments, passed=passed))

    @contextmanager
    def _in_backward_pass(self, outputs: Any) -> Iterator[None]:
        """A function that serves as the model may call `backward` itself, from within its call."""
        stack = self.stack
        is_whole_step = isinstance(self._case.module, Function) and len(stack.scopes) == 1
        suspended = stack.scopes[:] if is_whole_step else []
        if suspended:
            stack.claim(outputs)
            stack.scopes.clear()
        try:
            yield
        finally:
            stack.scopes += suspended
        for leaf in self._case.tensors if torch._C._current_autograd_node() is None else ():
            if leaf.is_leaf and is_recordable(leaf) and is_recordable(leaf.grad):
                self._updates.note_gradient(leaf)
                version, of_gradient = self.memory.find(leaf), self.memory.find(leaf.grad)
                if version and of_gradient:
                    self._gradients.append((version, of_gradient))

    def _call_function(self, function: Any, apply: Any, args: Any, kwargs: Any) -> Any:
        return self.functions.call(function, apply, args, kwargs)

    def mark_outside_operators(self, op: str) -> None:
        with torch._C._DisableTorchDispatch():
            self.mark_at(*self.stack.now(), op)

    def mark_at(self, scope: ModuleCall, is_backward: bool, op: str) -> None:
        phase = "update" if self._updates.is_under_way else "forward"
        self._mark(Place(scope.layer, "backward_data" if is_backward else phase, op))


def _as_tensor(value: Any) -> Any:
    """Makes a tensor of a plain number, and leaves anything else as it is."""
    types = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
    is_number = type(value) in types
    return torch.tensor(value, dtype=types[type(value)], device="cpu") if is_number else value


def _generator_of(inputs: list[torch.Tensor]) -> GeneratorState | None:
    """The state is on the host, so reading it waits for nothing."""
    gpu = next((each.device for each in inputs if each.is_cuda), None)
    return gpu and GeneratorState(gpu, torch.cuda.get_rng_state(gpu))


def _leaves_a_gpu(inputs: list[torch.Tensor], result: torch.Tensor) -> bool:
    return result.is_cpu and not all(each.is_cpu for each in inputs)


def _without(tensors: list[torch.Tensor], others: list[Any]) -> list[torch.Tensor]:
    known = set(map(id, others))
    return [each for each in tensors if id(each) not in known]


def _overlapping(tensors: list[torch.Tensor], others: list[torch.Tensor]) -> list[torch.Tensor]:
    storages = {storage_of(each) for each in others if is_recordable(each)}
    return [x for x in tensors if storages and is_recordable(x) and storage_of(x) in storages]


def _given_tensors(case: Case, layers: dict[int, str]) -> dict[tuple[str, str], torch.Tensor]:
    """By layer and name."""
    given = {
        (layers[id(module)], name): tensor
        for module in case.module.modules()
        for name, tensor in [*module.named_parameters("", False), *module.named_buffers("", False)]
    }
    return given | {(ROOT, name): tensor for name, tensor in case.named_inputs().items()}
