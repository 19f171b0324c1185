"""A recorder that learns the model from the calls that it sees."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from zooparity.torch._capture import origins
from zooparity.torch._capture.events import Event, StepResults, operands_in
from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._capture.modes import without_modes
from zooparity.torch._capture.modules import ROOT, ModuleCall
from zooparity.torch._capture.operators import Operator
from zooparity.torch._capture.patches import pass_on, patched
from zooparity.torch._capture.recorder import Recorder
from zooparity.torch._capture.storages import storage_of
from zooparity.torch._capture.versions import Unrecorded
from zooparity.torch._case import Case, tensors_in
from zooparity.torch._compiled.calls import GraphCall
from zooparity.torch._live.conditions import Conditions, ConditionsCache, side_of
from zooparity.torch._live.layers import Layers
from zooparity.torch._live.threads import watching_processes, watching_threads
from zooparity.torch._precision import Precisions
from zooparity.torch._streaming.windows import Windows

# The name of the unchecked operation that stands for the work of another thread.
OTHER_THREAD = "other_thread"

_COLLECTIVES = ("c10d", "_c10d_functional", "_c10d_functional_autograd")
_DISTRIBUTED = "torch.distributed.", "torch.nn.parallel."
_CPU, _GPU = torch.device("cpu"), torch.device("cuda")


class LiveRecorder(Recorder):
    """For one step. `received` has the storages that a collective may write at any time."""

    def __init__(self, layers: Layers, received: set[Any], records_datasets: bool) -> None:
        super().__init__(Case.empty(), lambda _: None)
        self.conditions: dict[Event, Conditions] = {}
        # The program of a compiled graph runs after the step, and stands for the call's settings.
        self._of_graphs: dict[GraphCall, Conditions] = {}
        self._of_programs_events: dict[Event, Conditions] = {}
        self.collectives = Counter[str]()
        self.has_started_processes = False
        # The names of those that were running already, and so cannot be watched.
        self.older_threads: list[str] = []
        self._records_datasets = records_datasets
        self._layers = layers
        self._received = received
        self._cache = ConditionsCache()
        self._calls = Counter[str]()
        self._process = os.getpid()
        self._is_recording = False
        self._is_loading = False
        self._first_node = torch.autograd._get_sequence_nr()
        self._loss: torch.Tensor | None = None
        # What other threads have done, by the layer that was at work; and what they have written.
        self._elsewhere: dict[str, str] = {}
        self._written_elsewhere: set[Any] = set()
        # By their ids. PyTorch's own weak dictionary takes as long as a small operator.
        self._seen: dict[int, weakref.ref[torch.Tensor]] = {}
        self._own_scopes = self.stack.scopes
        self._own_threads = {self._thread}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """The caller passes each call of a module to `call_module`."""
        self.older_threads = [x.name for x in threading.enumerate() if x.ident != self._thread]
        existing = existing_tensors_and_modules()
        origins.note_storages(())
        origins.note(_with_gradients(existing[0]))
        self._layers.note(existing[1])
        del existing
        self._own_scopes.append(ModuleCall(ROOT))
        with ExitStack() as stack:
            stack.enter_context(self._layers.watching())
            stack.enter_context(watching_threads(self._on_other_thread, lambda: self._is_loading))
            stack.enter_context(
                watching_processes(lambda: setattr(self, "has_started_processes", True))
            )
            stack.enter_context(register_optimizer_step_pre_hook(self._leave_update_in_closure))
            for owner, name in ((DataLoader, "__iter__"), (_BaseDataLoaderIter, "__next__")):
                stack.enter_context(patched(owner, name, self._loading(getattr(owner, name))))
            stack.enter_context(super().recording())
            self._is_recording = True
            yield
        if self.older_threads:
            self._look_for_results_of_threads()

    def finish(self) -> StepResults:
        """Hooks that are left in a graph of autograd do nothing from here on."""
        try:
            with torch._C.DisableTorchFunction(), without_modes():
                results = self.read_results(None, self._loss)
        finally:
            self.abandon()
        for call in results.graphs:
            events = call.eager.events() if call.eager else []
            self._of_programs_events |= dict.fromkeys(events, self._of_graphs[call])
        for layer, reason in list(self._elsewhere.items()):
            self.events.append(Event(OTHER_THREAD, ModuleCall(layer), False, {"reason": reason}))
        return results

    def abandon(self) -> None:
        self._is_recording, self._loss = False, None
        self._given.clear()
        self._case.tensors.clear()

    def release(self) -> None:
        """Also frees the events, which would lie in cycles and slow each later walk of objects."""
        super().release()
        for each in (self.events, self._gradients, self.conditions, self._seen):
            each.clear()
        self.functions.forget_casts()
        self.windows = None

    def call_module(self, call: Any, module: torch.nn.Module, args: Any, kwargs: Any) -> Any:
        # A backend may hand back its graph as a module, which is no layer of the user's. Those
        # that a checkpoint computes again in the graph's backward pass have gradients turned on.
        is_graph = self.compiled.current() is not None and (
            isinstance(module, torch.fx.GraphModule) or not torch.is_grad_enabled()
        )
        if is_graph or not self._sees_this_thread(f"called a {type(module).__name__}"):
            return call(module, *args, **kwargs)
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            layer = self._adopt(module, (args, kwargs))
        self._calls[layer] += 1
        scope = ModuleCall(layer, self._calls[layer] - 1)
        return self._call_module(scope, call, module, args, kwargs)

    def layer_of(self, module: torch.nn.Module, inputs: Any) -> str | None:
        return self._adopt(module, inputs)

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if os.getpid() != self._process:
            return function(*args, **(kwargs or {}))
        self._own_threads.add(threading.get_ident())
        if types and any(each.__name__ == "AsyncCollectiveTensor" for each in types):
            # It waits for its collective, and calls the operator again with a plain tensor.
            return NotImplemented
        if function.namespace in _COLLECTIVES:
            return self._call_collective(function, args, kwargs or {})
        return super().__torch_dispatch__(function, types, args, kwargs)

    def _record(self, function: Any, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        first = len(self.events)
        results = super()._record(function, operator, args, kwargs)
        if operator.name == "set":
            # This is how a tensor is loaded from a file.
            origins.note(tensors_in((args, kwargs, results)))
        if operator.is_view:
            return results
        tensors = list(tensors_in((args, kwargs, results)))
        for base in map(_base_of, tensors):
            self._seen[id(base)] = weakref.ref(base)
        conditions = self._cache.now(next((x.device for x in tensors if x.is_cuda), _CPU))
        self.conditions.update(dict.fromkeys(self.events[first:], conditions))
        return results

    def _judge_window(self, windows: Windows) -> None:
        # The judge's process is none of the user's.
        had_started = self.has_started_processes
        super()._judge_window(windows)
        self.has_started_processes = had_started

    def note_graph(self, call: GraphCall) -> None:
        self._of_graphs[call] = self._cache.now(_GPU if torch.cuda.is_initialized() else _CPU)

    def precisions_of(self, event: Event) -> Precisions:
        conditions = self.conditions.get(event) or self._of_programs_events.get(event)
        return (conditions or self._cache.now(_CPU)).precisions

    def append(self, event: Event) -> None:
        super().append(event)
        if event.launch is not None:
            self.conditions[event] = self._cache.now(event.launch.device)
        elif event.operator is None:
            # It stands for a function that has a reference.
            self.conditions[event] = self._cache.now(_GPU if event.is_on_gpu else _CPU)
        # A collective replaces a gradient, which would then no longer lead back to its kernel.
        leaf = getattr(torch._C._current_autograd_node(), "variable", None)
        if leaf is not None and is_recordable(leaf) and (version := self.memory.find(leaf)):
            self._gradients += [(version, each.version) for each in operands_in(event.arguments)]

    def _call_collective(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        self.collectives[function._schema.name.partition("::")[2].strip("_")] += 1
        results = function(*args, **kwargs)
        tensors = filter(is_recordable, tensors_in((args, kwargs, results)))
        self._received.update(map(storage_of, tensors))
        return results

    def _read(self, tensor: torch.Tensor) -> Any:
        if not self._is_recording:
            return Unrecorded.of(tensor)
        if not is_recordable(tensor) or tensor.numel() == 0:
            return super()._read(tensor)
        storage = storage_of(tensor)
        if storage in self._received:
            if changed := self.memory.copy_if_changed(tensor):
                changed.given_as = self.stack.now()[0].layer, "input.received"
            version = self.memory.find(tensor)
            assert version is not None
            return self.memory.operand(tensor, version)
        if storage in self._written_elsewhere or _is_for_a_collective(tensor):
            if changed := self.memory.copy_if_changed(tensor):
                changed.given_as = self.stack.now()[0].layer, "constant"
        elif not self.memory.find(tensor) and not self.stack.in_functions:
            self._note_if_input(tensor)
        return super()._read(tensor)

    def _note_if_input(self, tensor: torch.Tensor) -> None:
        """For a storage that is met for the first time."""
        node = torch._C._current_autograd_node()
        if not tensor.untyped_storage().resizable():
            # NumPy, a file or another process has lent the memory, and may write to it.
            origins.note([tensor])
            self._shared.add(tensor)
        elif node is not None and node._sequence_nr() < self._first_node:
            # A forward pass from before the recording has saved it.
            origins.note([tensor])

    def note_foreign_writes(self, values: Any) -> None:
        if self._is_recording:
            tensors = filter(is_recordable, tensors_in(values))
            super().note_foreign_writes([x for x in tensors if storage_of(x) not in self._received])

    def _adopt(self, module: torch.nn.Module, inputs: Any) -> str:
        """Returns its layer. The first call in a step makes its tensors known by their names."""
        if (layer := self._layers.known(module)) is None:
            tensors = [*module.parameters(), *tensors_in(inputs)]
            side = side_of(next((each.device for each in tensors if each.is_cuda), _CPU))
            caller = self.stack.scopes[-1].layer if len(self.stack.scopes) > 1 else None
            layer = self._layers.name(module, caller, side)
        for each in module.modules() if len(self.stack.scopes) <= 1 else [module]:
            owner = self._layers.known(each) or layer
            for name, tensor in [*each._parameters.items(), *each._buffers.items()]:
                if tensor is not None and not torch.nn.parameter.is_lazy(tensor):
                    self._adopt_tensor(tensor, owner, name)
        return layer

    def _adopt_tensor(self, tensor: torch.Tensor, layer: str, name: str) -> None:
        if not is_plain(tensor):
            return
        if id(tensor) not in self._owners:
            self._owners[id(tensor)] = layer
            self._case.tensors.append(tensor)
            self._seen[id(tensor)] = weakref.ref(tensor)
        version = self.memory.find(tensor)
        if version is None and origins.is_known(tensor):
            version = self.memory.copy(tensor)
        if version is not None:
            version.given_as = version.given_as or (layer, name)

    def _call_function(self, function: Any, apply: Any, args: Any, kwargs: Any) -> Any:
        if not self._sees_this_thread(f"called {function.__name__}"):
            return apply(*args, **kwargs)
        return super()._call_function(function, apply, args, kwargs)

    @contextmanager
    def _in_backward_pass(self, outputs: Any) -> Iterator[None]:
        if not self._sees_this_thread("ran a backward pass"):
            yield
            return
        scopes, suspended = self.stack.scopes, []
        if torch._C._current_autograd_node() is None:
            self.stack.claim(outputs)
            suspended, scopes[:] = scopes[:], []
            if len(outputs) == 1 and is_plain(outputs[0]):
                with torch._C._DisableTorchDispatch():
                    self._loss = outputs[0].detach() if outputs[0].numel() == 1 else self._loss
        try:
            with super()._in_backward_pass(outputs):
                yield
        finally:
            scopes += suspended

    def _leave_update_in_closure(self, _: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """Both passes may run inside an optimiser's step, and are no part of the update."""

        def outside(closure: Any) -> Any:
            def run() -> Any:
                with patch.object(self._updates, "_optimizers_at_work", 0):
                    return pass_on(closure)

            return run if callable(closure) else closure

        if "closure" in kwargs:
            return args, {**kwargs, "closure": outside(kwargs["closure"])}
        return (args[0], outside(args[1])) if len(args) == 2 else args, kwargs

    def _loading(self, load: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A batch is an input, whether this process made it or a worker did."""

        def unrecorded(loader: Any) -> Any:
            has_workers = getattr(loader, "num_workers", 0) or getattr(loader, "_num_workers", 0)
            is_recorded = self._records_datasets and not has_workers
            if is_recorded or self._is_loading or threading.get_ident() != self._thread:
                return load(loader)
            self._is_loading = True
            try:
                with without_modes():
                    batch = load(loader)
            finally:
                self._is_loading = False
            for tensor in filter(
                is_recordable, tensors_in(batch) if load.__name__ == "__next__" else ()
            ):
                origins.note([tensor])
                self.memory.forget(tensor)
            return batch

        return unrecorded

    def _sees_this_thread(self, work: str) -> bool:
        """If it is another thread, `work` is noted as unchecked."""
        if os.getpid() != self._process or not self._is_recording:
            return False
        if threading.get_ident() == self._thread:
            return not self._is_loading
        if self in _get_current_dispatch_mode_stack() or threading.get_ident() in self._own_threads:
            return True
        self._note_elsewhere(f"the thread {threading.current_thread().name!r} {work}")
        return False

    def _on_other_thread(self, operator: str, written: list[torch.Tensor]) -> None:
        self._note_elsewhere(f"the thread {threading.current_thread().name!r} ran {operator}")
        # A write through `.data` hides from autograd too, and stays a corruption.
        for tensor in filter(is_recordable, written):
            if (seen := self._seen.get(id(base := _base_of(tensor)))) and seen() is base:
                self._written_elsewhere.add(storage_of(tensor))

    def _note_elsewhere(self, work: str) -> None:
        layer = (self._own_scopes[-1:] or [ModuleCall(ROOT)])[0].layer
        self._elsewhere.setdefault(layer, f"{work}, and only the audit's own thread is recorded")

    def _look_for_results_of_threads(self) -> None:
        """A thread that was already running cannot be watched, but it may leave a tensor."""
        with torch._C.DisableTorchFunction():
            for tensor in existing_tensors_and_modules()[0] if not self._elsewhere else ():
                with suppress(RuntimeError):
                    if (
                        is_recordable(tensor)
                        and tensor.is_floating_point()
                        and tensor.numel()
                        and tensor.untyped_storage().resizable()
                        and not (origins.is_known(tensor) or self.memory.find(tensor))
                        and storage_of(tensor) not in self._received
                        # A DataLoader's thread pins batches ahead of time.
                        and not (
                            torch.cuda.is_initialized() and tensor.is_cpu and tensor.is_pinned()
                        )
                    ):
                        self._note_elsewhere(f"another thread made a tensor {list(tensor.shape)}")


def _is_for_a_collective(tensor: torch.Tensor) -> bool:
    """DDP's C++ writes counts and indices into tensors by hand, to send them to the other ranks."""
    if tensor.is_floating_point() or not _is_distributed():
        return False
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith("zooparity."):
        frame = frame.f_back
    return frame is not None and str(frame.f_globals.get("__name__")).startswith(_DISTRIBUTED)


def _is_distributed() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def is_plain(tensor: Any) -> bool:
    return is_recordable(tensor) and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def _base_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def existing_tensors_and_modules() -> tuple[list[torch.Tensor], list[torch.nn.Module]]:
    found = origins.instances_of(torch.Tensor, torch.nn.Module)
    return (
        [each for each in found if issubclass(type(each), torch.Tensor)],
        [each for each in found if issubclass(type(each), torch.nn.Module)],
    )


def _with_gradients(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Python has no object for a gradient until somebody asks for it."""
    with torch._C.DisableTorchFunction():
        tensors = [each for each in tensors if not torch.nn.parameter.is_lazy(each)]
        return [*tensors, *(each.grad for each in tensors if each.is_leaf)]
