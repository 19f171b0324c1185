"""Runs the program of a compiled graph without the compiler, on the inputs that the graph had.

That gives a tape of the user's operators with their own types, as autocast and autograd make them.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from zooparity.torch._capture import origins, patches
from zooparity.torch._capture.events import KERNEL
from zooparity.torch._capture.modules import ModuleCall
from zooparity.torch._capture.versions import Operand, Version
from zooparity.torch._compiled.calls import GraphCall, Key, Probe, Seed, Tape
from zooparity.torch._compiled.private import dynamo
from zooparity.torch._kernels.registry import REGISTERED, name_of_function
from zooparity.torch._witness.calls import NoWitnessError

if TYPE_CHECKING:
    from zooparity.torch._capture.recorder import Recorder


def record_program(call: GraphCall, recorder: Recorder) -> None:
    """Sets `call.eager` or `call.failure`. Call it after the step, with a recorder of its own."""
    if call.program.failure:
        call.failure = call.program.failure
        return
    gpus = {each[0] for each in call.traits if each and each[0].type == "cuda"}
    try:
        with ExitStack() as stack:
            for context in (patches.suspended(), dynamo.eagerly(), warnings.catch_warnings()):
                stack.enter_context(context)
            warnings.simplefilter("ignore")
            stack.enter_context(dynamo.plain_checkpoints())
            stack.enter_context(torch.random.fork_rng(devices=gpus))
            # The stack also undoes whatever the graph does to these modes.
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(call.is_grad_enabled))
            stack.enter_context(_with_dropout_of_compiler(call))
            call.eager = _Run(call, recorder).tape()
    except NoWitnessError as error:
        call.failure = str(error)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        call.failure = f"its program fails without the compiler, with {cause}"


def arguments_of(call: GraphCall) -> list[Any]:
    """Copies, as the call got them: on their devices, and sharing memory where those did."""
    storages: dict[Version, Any] = {}

    def restored(operand: Any, traits: Any) -> Any:
        if traits is None:
            return operand
        if not isinstance(operand, Operand):
            raise NoWitnessError(
                "it has a sparse, nested or quantised tensor, or one of a subclass"
            )
        return tensor_of(operand, traits[0], storages).requires_grad_(traits[1])

    return [restored(*each) for each in zip(call.compiled.arguments, call.traits, strict=True)]


def tensor_of(operand: Operand, device: Any = None, storages: Any = None) -> Tensor:
    """A copy with the operand's strides. Its default device is that of the recorder's copy."""
    storages = {} if storages is None else storages
    if not operand.version.is_written:
        return torch.zeros(operand.shape, dtype=operand.dtype, device=device)
    if operand.version not in storages:
        storages[operand.version] = operand.version.whole().to(device, copy=True).untyped_storage()
    storage = storages[operand.version]
    tensor = torch.empty(0, dtype=operand.dtype, device=storage.device)
    tensor.set_(storage, operand.offset, operand.shape, operand.strides)
    tensor = tensor.conj() if operand.is_conjugated else tensor
    return tensor._neg_view() if operand.is_negated else tensor


def gradients_from_outside(call: GraphCall) -> dict[Key, Tensor]:
    """What each backward pass brought to the call's values."""
    inner = call.compiled.probes()
    seeds = [each for each in call.compiled.entries if isinstance(each, Seed)]
    if not all(isinstance(each.operand, Operand) for each in seeds):
        raise NoWitnessError("it has a sparse gradient, or one of a subclass")
    gradients = {key: tensor_of(operand) for key, operand in seeds}
    for key in gradients.keys() & inner.keys():
        gradients[key] = gradients[key] - sum(map(tensor_of, inner[key]))
    return gradients


@contextmanager
def _with_dropout_of_compiler(call: GraphCall) -> Iterator[None]:
    """The compiler gives a CPU the dropout of a GPU, which takes its mask from other numbers."""

    def dropout(x: Tensor, p: float, train: bool) -> Any:
        return torch.native_dropout(x, p, train)[0] if train and p and x.numel() else x

    with torch.library._scoped_library("aten", "IMPL") as library:
        if any(each.name in (KERNEL, "native_dropout") for each in call.compiled.events()):
            library.impl("dropout", dropout, "AutogradCPU")
        yield


class _Run(torch.fx.Interpreter):
    def __init__(self, call: GraphCall, recorder: Recorder) -> None:
        super().__init__(call.program.graph)
        self.extra_traceback = False
        self._call, self._recorder = call, recorder
        self._tape, self._noted = Tape(), 0

    def tape(self) -> Tape:
        call, recorder = self._call, self._recorder
        graphs = (x.graph for x in call.program.graph.modules() if hasattr(x, "graph"))
        if any("c10d" in str(node.target) for graph in graphs for node in graph.nodes):
            raise NoWitnessError("its program has a collective, which cannot be run again")
        # A second run must not touch the user's own tensors.
        root = call.program.graph
        if any(
            root.get_submodule(x.target).state_dict()
            for x in root.graph.find_nodes(op="call_module", sort=False)
        ):
            raise NoWitnessError("its program calls modules that the compiler has not looked into")
        leaves, gradients = arguments_of(call), gradients_from_outside(call)
        origins.note([*leaves, *gradients.values()])
        self._tape.arguments = [self._read(each) for each in leaves]
        seeds = {key: self._read(each) for key, each in gradients.items()}
        self._tape.entries += [Seed(*each) for each in seeds.items()]
        call.compiled.from_outside = {x: seeds[x] for x in call.compiled.probes() if x in seeds}
        changed = _changed_results(call)
        if _overlaps_another(call.compiled.arguments, changed):
            raise NoWitnessError(
                "it changes an input that takes a gradient, and that overlaps another of its inputs"
            )
        with recorder.recording():
            values = self._forward(leaves, changed)
            self._probe({Key("value", place): each for place, each in enumerate(values)})
            self._tape.differentiable = {
                place for place, x in enumerate(values) if isinstance(x, Tensor) and x.grad_fn
            }
            for backward in range(len(call.backward_passes)):
                given = {key.place: x for key, x in gradients.items() if key.backward == backward}
                self._backward(backward, leaves, values, given)
        call.functions = [each for each in recorder.nodes.finished if each.is_custom]
        call.incomplete_gradients = recorder.functions.incomplete_gradients
        return self._tape

    def _forward(self, leaves: list[Any], changed: set[int]) -> list[Any]:
        call = self._call
        # A leaf cannot be changed in place, so one that was no leaf gets a node again.
        arguments = [x.clone() if place in changed else x for place, x in enumerate(leaves)]
        with ExitStack() as stack:
            for kind in {"cpu", *(each[0].type for each in call.traits if each)}:
                dtype = call.autocasts.get(kind)
                stack.enter_context(torch.autocast(kind, dtype, enabled=dtype is not None))
            return [*self.run(*arguments), *arguments]

    def _backward(
        self, backward: int, leaves: list[Any], values: list[Any], given: dict[int, Tensor]
    ) -> None:
        places = [place for place, traits in enumerate(self._call.traits) if traits and traits[1]]
        given = {place: each for place, each in given.items() if values[place].requires_grad}
        if not given or not places:
            return
        found = torch.autograd.grad(
            [values[place] for place in given],
            [leaves[place] for place in places],
            list(given.values()),
            retain_graph=True,
            allow_unused=True,
        )
        pairs = zip(places, found, strict=True)
        self._probe({Key("gradient", place, backward): each for place, each in pairs})

    def run_node(self, node: torch.fx.Node) -> Any:
        origin = self._call.program.origins.get(node)
        if origin is None:
            return super().run_node(node)
        stack, first = self._recorder.stack, len(self._recorder.events)
        stack.scopes.append(ModuleCall(self._call.layer_at(origin.path)))
        function = dynamo.function_behind(node)
        self._recorder.functions.restated_name = function.__qualname__ if function else ""
        if function and name_of_function(function) in REGISTERED:
            raise NoWitnessError(
                f"the compiler has restated {function.__qualname__}, so that its reference no "
                "longer applies; call it outside compiled code, or make it a custom operator"
            )
        try:
            result = super().run_node(node)
            stack.claim(result)
        finally:
            stack.scopes.pop()
        for event in self._recorder.events[first:]:
            event.source = origin.source
        return result

    def _read(self, value: Any) -> Any:
        with torch._C._DisableTorchDispatch():
            return self._recorder.read(value) if isinstance(value, Tensor) else value

    def _probe(self, values: dict[Key, Any]) -> None:
        tensors = {key: each for key, each in values.items() if isinstance(each, Tensor)}
        with torch._C._DisableTorchDispatch():
            self._recorder.note_foreign_writes(list(tensors.values()))
        probes = [Probe(key, self._read(each)) for key, each in tensors.items()]
        self._tape.entries += [*self._recorder.events[self._noted :], *probes]
        self._noted = len(self._recorder.events)


def _changed_results(call: GraphCall) -> set[int]:
    """The places of the arguments that have a node of autograd, and that the call has changed."""
    probes = call.compiled.probes()
    return {
        place
        for place, (before, traits) in enumerate(
            zip(call.compiled.arguments, call.traits, strict=True)
        )
        if traits
        and not traits[2]
        and probes[Key("value", call.outputs + place)][0].version.settled()
        is not before.version.settled()
    }


def _overlaps_another(arguments: list[Any], places: set[int]) -> bool:
    """The program gets copies of the arguments at these places, which share no element."""

    def bytes_of(operand: Operand, marks: Tensor) -> Tensor:
        size = operand.dtype.itemsize
        strides = [*(size * each for each in operand.strides), 1]
        return marks.as_strided([*operand.shape, size], strides, size * operand.offset)

    for place in places:
        own = arguments[place]
        others = [
            each
            for other, each in enumerate(arguments)
            if other != place and isinstance(each, Operand) and each.version is own.version
        ]
        if others:
            marks = torch.zeros(own.version.nbytes, dtype=torch.bool, device="cpu")
            bytes_of(own, marks).fill_(True)
            if any(bytes_of(each, marks).any() for each in others):
                return True
    return False
