"""The part of the recorder that follows compiled code."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from zooparity.torch._capture import origins
from zooparity.torch._capture.events import KERNEL, Event
from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._capture.modules import ROOT, ModuleCall
from zooparity.torch._capture.nodes import edge_of
from zooparity.torch._capture.sources import calling_line
from zooparity.torch._capture.storages import storage_of
from zooparity.torch._capture.versions import Operand, Version, operand_of
from zooparity.torch._compiled.calls import Buffer, GraphCall, Key, Launch, Probe, Seed
from zooparity.torch._compiled.plans import Kernel, Note, Origin, Program

if TYPE_CHECKING:
    from zooparity.torch._capture.recorder import Recorder

# In the metadata of autograd's nodes.
_CALL = "zooparity.graph"
_STEP_IN_PATH = re.compile(r"\.(\w+)|\['?([^\]']+)'?\]|, '([^']+)'\)")


class _State(threading.local):
    def __init__(self) -> None:
        self.calls: list[GraphCall] = []
        # Of the library's operator that is under way.
        self.origins: list[Origin] = []
        self.launch: Event | None = None


class CompiledCode:
    def __init__(self, recorder: Recorder) -> None:
        self.calls: dict[GraphCall, None] = {}
        self._recorder = recorder
        self._state = _State()
        # The ids of the modules of generated code whose constants are known.
        self._modules: set[int] = set()

    def finish(self) -> list[GraphCall]:
        """Returns the calls that came to their end. Hooks that are left do nothing from here on."""
        calls, self.calls = self.calls, {}
        return [each for each in calls if each.compiled.probes()]

    def current(self) -> GraphCall | None:
        """The call whose forward or backward pass is under way on this thread."""
        if self._state.calls:
            return self._state.calls[-1]
        node = torch._C._current_autograd_node() if self.calls else None
        # A module that is called from a backward pass is being computed again.
        return None if node is None or self._recorder.stack.scopes else self.call_of(node)

    def call_of(self, node: Any) -> GraphCall | None:
        call: GraphCall | None = node.metadata.get(_CALL)
        return call if call in self.calls else None

    @property
    def is_hidden(self) -> bool:
        """Whether operators must pass unseen.

        Those of a launch only tune the kernel. And a CUDA graph would capture the copies too.
        """
        call = self.current()
        return self._state.launch is not None or bool(call and call.program.uses_cuda_graphs)

    def place(self, event: Event) -> None:
        """For each event, as it is recorded."""
        if (call := self.current()) is None:
            return
        event.graph = call
        event.fused = event.fused or call.fused(self._state.origins)
        if event.fused or call.program.compiler == "inductor":
            event.source = next((x.source for x in reversed(event.fused) if x.source), call.source)
        if event.fused:
            last = event.fused[-1]
            event.scope = event.scope if last.layer == event.scope.layer else ModuleCall(last.layer)

    def note_event(self, event: Event) -> None:
        if event.graph is not None:
            event.graph.compiled.entries.append(event)

    # Calls of graphs.

    def call(
        self,
        program: Program,
        compiled: Callable[[], Any],
        args: Sequence[Any],
        variables: Mapping[str, Any],
    ) -> Any:
        with _unseen():
            call = self._begin_call(program, args, variables)
            edges = {_edge_to(x): place for place, x in enumerate(args) if _takes_gradient(x)}
        first_node = torch.autograd._get_sequence_nr()
        with self._inside(call):
            outputs = compiled()
            with _unseen():
                values = [*outputs, *args]
                call.outputs = len(outputs)
                self._probe(call, {Key("value", place): x for place, x in enumerate(values)})
                self._watch_nodes(call, values, edges, first_node)
                call.end = len(self._recorder.events)
        return outputs

    def _begin_call(
        self, program: Program, args: Sequence[Any], variables: Mapping[str, Any]
    ) -> GraphCall:
        recorder = self._recorder
        paths = dict.fromkeys(each.path for each in program.origins.values())
        modules = {path: _module_at(path, variables) for path in paths}
        layers = {path: x is not None and recorder.layer_of(x, args) for path, x in modules.items()}
        kinds = (kind for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind))
        call = GraphCall(
            program,
            recorder.stack.now()[0],
            program.source or calling_line(),
            {path: layer for path, layer in layers.items() if layer},
            torch.is_grad_enabled(),
            {kind: torch.get_autocast_dtype(kind) for kind in kinds},
        )
        recorder.note_graph(call)
        for each in args:
            is_tensor = isinstance(each, torch.Tensor)
            # Dynamo passes a number of Python's as a tensor, which it makes past the recorder.
            origins.note([each] if is_tensor and each.is_cpu and not each.ndim else [])
            call.compiled.arguments.append(recorder.read(each) if is_tensor else each)
            call.traits.append(
                (each.device, each.requires_grad, each.is_leaf) if is_tensor else None
            )
        # A write that is seen only here is a corruption all the same.
        recorder.events.append(Event("", call.scope, False, {"tensors": call.compiled.arguments}))
        return call

    @contextmanager
    def _inside(self, call: GraphCall) -> Iterator[None]:
        state = self._state
        outer = state.origins, state.launch
        state.origins, state.launch = [], None
        state.calls.append(call)
        self.calls[call] = None
        try:
            yield
        finally:
            state.calls.pop()
            state.origins, state.launch = outer

    def _probe(self, call: GraphCall, values: Mapping[Key, Any]) -> None:
        tensors = {key: x for key, x in values.items() if isinstance(x, torch.Tensor)}
        self._recorder.note_foreign_writes(list(tensors.values()))
        call.compiled.entries += [Probe(key, self._recorder.read(x)) for key, x in tensors.items()]

    def _watch_nodes(
        self, call: GraphCall, values: list[Any], edges: dict[Any, int], first_node: int
    ) -> None:
        """Inductor makes one node. Another backend may make one for each operator."""
        made = range(first_node, torch.autograd._get_sequence_nr())
        nodes = [each.grad_fn for each in values if _takes_gradient(each)]
        call.compiled.differentiable = {x for x, y in enumerate(values) if _takes_gradient(y)}
        results: dict[Any, int] = {}
        reached: set[Any] = set()
        for place, each in enumerate(values):
            if _takes_gradient(each) and each.grad_fn and each.grad_fn._sequence_nr() in made:
                results.setdefault(_edge_to(each), place)
        while nodes:
            node = nodes.pop()
            if node is None or node._sequence_nr() not in made or _CALL in node.metadata:
                continue
            node.metadata[_CALL] = call
            nodes += [earlier for earlier, _ in node.next_functions]
            number = node._sequence_nr()
            own = {edge[1]: place for edge, place in results.items() if edge[0] == number}
            leaving = [x and edge_of(x, output) for x, output in node.next_functions]
            reached.update(
                edge
                for edge, (x, _) in zip(leaving, node.next_functions, strict=True)
                if x is not None and x._sequence_nr() not in made
            )
            keys = [
                ("inner", results[x])
                if x in results
                else ("gradient", edges[x])
                if x in edges
                else None
                for x in leaving
            ]
            is_custom = isinstance(node, torch.autograd.function.FunctionCtx)
            node.register_prehook(partial(self._enter_node, call, own))
            node.register_hook(partial(self._leave_node, call, keys, is_custom))
        # In place of arguments that share memory, the compiler may take their common base.
        if reached <= edges.keys():
            call.unreached = {place for edge, place in edges.items() if edge not in reached}

    def _enter_node(self, call: GraphCall, places: dict[int, int], given: Sequence[Any]) -> None:
        if call not in self.calls:
            return
        if (task := torch._C._current_graph_task_id()) not in call.backward_passes:
            call.backward_passes.append(task)
        with _unseen():
            for output, place in places.items():
                if given[output] is not None:
                    key = Key("inner", place, call.backward_passes.index(task))
                    call.compiled.entries.append(Seed(key, self._recorder.read(given[output])))

    def _leave_node(
        self, call: GraphCall, keys: list[Any], is_custom: bool, made: Sequence[Any], _: Any
    ) -> None:
        if call not in self.calls:
            return
        backward = call.backward_passes.index(torch._C._current_graph_task_id())
        self._state.origins, self._state.launch = [], None
        for key, gradient in zip(keys, made, strict=True):
            if key and gradient is None and is_custom:
                call.omitted.add(Key(key[0], key[1], backward))
            elif key:
                with _unseen():
                    self._probe(call, {Key(key[0], key[1], backward): gradient})

    # Launches.

    def note(self, note: Note, variables: Mapping[str, Any], constants: Mapping[str, Any]) -> None:
        """Generated code calls this, with its local and its global variables."""
        state, call = self._state, self.current()
        if call is None or call.program.uses_cuda_graphs:
            return
        if id(constants) not in self._modules:
            self._modules.add(id(constants))
            origins.note(constants.values())

        def find(kernel: Kernel, buffer: str) -> tuple[str, Any]:
            found = ((x, variables.get(x, constants.get(x))) for x in kernel.variables[buffer])
            return next((each for each in found if is_recordable(each[1])), ("", None))

        with _unseen():
            if event := state.launch:
                state.launch = None
                self._end_launch(event, partial(find, event.launch.kernel))
            state.origins = [] if note.kernel else note.origins
            if note.kernel:
                sizes = {name: x for name, x in variables.items() if isinstance(x, int | float)}
                launch = Launch(note.kernel, sizes)
                state.launch = self._begin_launch(call, launch, partial(find, note.kernel))

    def _begin_launch(
        self, call: GraphCall, launch: Launch, find: Callable[[str], tuple[str, Any]]
    ) -> Event:
        recorder, kernel = self._recorder, launch.kernel
        scope, is_backward = recorder.stack.now()
        event = Event(KERNEL, scope, is_backward, kernel=kernel.name, launch=launch)
        event.fused = call.fused(kernel.origins)
        self.place(event)
        recorder.mark_at(event.scope, event.is_backward, kernel.name)
        tensors = {buffer: find(buffer)[1] for buffer in kernel.variables}
        tensors = {buffer: each for buffer, each in tensors.items() if each is not None}
        written = {storage_of(tensors[each]) for each in kernel.written if each in tensors}
        needed = {
            *(kernel.read if kernel.loops else tensors.keys() - kernel.written),
            *kernel.mutated,
        }
        inputs = []
        for buffer, tensor in tensors.items():
            launch.buffers[buffer] = where = _buffer_of(tensor)
            version = recorder.memory.find(tensor)
            is_known = version is not None and version.is_written
            if buffer in needed and tensor.numel():
                is_fresh = storage_of(tensor) in written or buffer in kernel.blank
                if is_fresh and not is_known and not origins.is_known(tensor):
                    recorder.memory.copy(tensor, given_as=(event.scope.layer, "unwritten"))
                inputs.append(recorder.read(tensor))
                launch.before[where.key] = _flat(inputs[-1].version, tensor)
            elif version and is_known and _flat(version, tensor).shape != (tensor.numel(),):
                launch.before.setdefault(where.key, _flat(version, tensor))
        event.arguments = {"inputs": inputs}
        launch.device = next((x.device for x in tensors.values() if x.is_cuda), launch.device)
        event.is_on_gpu = launch.device.type == "cuda"
        return event

    def _end_launch(self, event: Event, find: Callable[[str], tuple[str, Any]]) -> None:
        recorder, launch = self._recorder, event.launch
        versions: dict[Any, Version] = {}
        loops = {each.buffer: each for each in launch.kernel.loops or ()}
        for buffer in dict.fromkeys(launch.kernel.written):
            name, tensor = find(buffer)
            # A later buffer may have taken its place.
            if name != buffer or not tensor.numel():
                continue
            if (storage := storage_of(tensor)) not in versions:
                versions[storage] = recorder.memory.copy(tensor)
            launch.buffers[buffer] = where = _buffer_of(tensor)
            launch.after[where.key] = _flat(versions[storage], tensor)
            launch.results[buffer] = operand_of(tensor, versions[storage])
            own = event.graph.fused(loops[buffer].origins) if buffer in loops else event.fused
            layer = own[-1].layer if own else event.scope.layer
            before = launch.before.get(where.key) if buffer in launch.kernel.mutated else None
            if layer == ROOT:
                given_as = before and before.version.given_as
                layer = given_as[0] if given_as else recorder.owner_of(storage)
            launch.layers[buffer] = layer
        event.results = list(launch.results.values())
        recorder.append(event)


@contextmanager
def _unseen() -> Iterator[None]:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        yield


def _takes_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _edge_to(tensor: torch.Tensor) -> Any:
    return edge_of(tensor.grad_fn, tensor.output_nr) if tensor.grad_fn else id(tensor)


def _buffer_of(tensor: torch.Tensor) -> Buffer:
    return Buffer((storage_of(tensor), tensor.dtype), int(tensor.storage_offset()))


def _flat(version: Version, tensor: torch.Tensor) -> Operand:
    length = tensor.untyped_storage().nbytes() // tensor.element_size()
    return Operand(version, tensor.dtype, (length,), (1,), 0)


def _module_at(path: str, variables: Mapping[str, Any]) -> torch.nn.Module | None:
    """The last module on the way. A path is Python's, but for names such as `blocks.0`."""
    path = path.replace("getattr(", "")
    if not path.startswith(("L[", "G[")):
        path = "L." + path
    value, module = variables.get(path[0]), None
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        for step in map("".join, _STEP_IN_PATH.findall(path)):
            if isinstance(value, Mapping):
                value = value[step]
            elif isinstance(value, list | tuple):
                value = value[int(step)]
            else:
                value = getattr(value, step)
            module = value if isinstance(value, torch.nn.Module) else module
    return module
