"""Restates each pass of a function that has a reference as one operator, whatever ran inside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from zooparity.torch._capture.events import FUNCTION, Event, flattened, operands_in
from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._capture.storages import storage_of
from zooparity.torch._capture.versions import Operand, operand_of
from zooparity.torch._case import tensors_in
from zooparity.torch._kernels.registry import REGISTERED, name_of_function, name_of_gradient
from zooparity.torch._witness.calls import split_arguments

if TYPE_CHECKING:
    from zooparity.torch._capture.recorder import Recorder


def restate(
    recorder: Recorder,
    function: type,
    call: tuple[Any, Any],
    operands: dict[int, Any],
    results: Any,
    first: int,
) -> bool:
    """For a call of an autograd.Function that has just returned. False if it has no reference.

    `operands` are those of its tensors by their ids, and `first` is the index of its first event.
    """
    tensors = list(tensors_in(call))
    if not REGISTERED or not all(map(is_recordable, [*tensors, *tensors_in(results)])):
        return False
    with torch._C._DisableTorchDispatch():
        # PyTorch makes such a function for each custom operator that has a gradient.
        if function.__name__.startswith("GeneratedBackwardFor"):
            event = next((x for x in recorder.events[first:] if x.name in REGISTERED), None)
            if event is None:
                return False
            args, kwargs = split_arguments(event.function, event.arguments)
            inputs = list(operands_in([args, kwargs]))
            places = [index for index in range(len(inputs)) if index < len(tensors)]
        elif (name := name_of_function(function)) in REGISTERED:
            args, kwargs = tree_map_only(Tensor, lambda each: operands[id(each)], call)
            returned = flattened(results)
            written, states = _left_in(recorder, tensors, returned, operands)
            arguments = {"args": args, "kwargs": kwargs, "written": written}
            event = _replace(recorder, first, name, arguments, returned, states)
            event.source = recorder.sources.now(True)
            event.is_on_gpu |= any(each.is_cuda for each in tensors)
            # Autograd has an edge for each argument that is a tensor, and none for one in a list.
            counts = [len(list(tensors_in(each))) for each in call[0]]
            places = [sum(counts[:x]) for x, y in enumerate(call[0]) if isinstance(y, Tensor)]
        else:
            return False
    for node in {each.grad_fn for each in tensors_in(results)}:
        if isinstance(node, function._backward_cls):  # type: ignore[attr-defined]
            recorder.nodes._functions.add(node._sequence_nr())
            has_edges = [each is not None for each, _ in node.next_functions]
            wanted = [
                x if has_edge else None for x, has_edge in zip(places, has_edges, strict=False)
            ]
            backward = _Backward(recorder, event, args, kwargs, wanted)
            node.register_prehook(backward.enter)
            node.register_hook(backward.leave)
    return True


@dataclass
class _Backward:
    recorder: Recorder
    forward: Event
    args: Any
    kwargs: Any
    # For each edge that takes a gradient, the place of its tensor among those of the arguments.
    wanted: list[int | None]
    _first: int = 0
    _given: Sequence[Any] = ()

    def enter(self, given: Sequence[Tensor | None]) -> None:
        with torch._C._DisableTorchDispatch():
            self._given = [each if each is None else self.recorder.read(each) for each in given]
        self._first = len(self.recorder.events)

    def leave(self, made: Sequence[Tensor | None], given: Sequence[Tensor | None]) -> None:
        recorder, inputs = self.recorder, list(operands_in([self.args, self.kwargs]))
        pairs = [(x, dx) for x, dx in zip(self.wanted, made, strict=False) if x is not None]
        if not pairs or not all(each is None or isinstance(each, Operand) for each in self._given):
            return
        with torch._C._DisableTorchDispatch():
            gradients = [
                torch.zeros(inputs[x].shape, dtype=inputs[x].dtype) if dx is None else dx
                for x, dx in pairs
            ]
            incoming = [each for each in given if each is not None]
            recorder.note_foreign_writes(incoming)
            before = dict(zip(map(id, given), self._given, strict=True))
            states = [
                x
                for x in _left_in(recorder, incoming, gradients, before)[1]
                if x.version.differs is not False
            ]
            arguments = {
                "args": self.args,
                "kwargs": self.kwargs,
                "gradients": self._given,
                "wanted": [place for place, _ in pairs],
            }
            name = name_of_gradient(self.forward.name)
            event = _replace(recorder, self._first, name, arguments, gradients, states)
        event.source, event.is_on_gpu = self.forward.source, self.forward.is_on_gpu
        if any(dx is None for _, dx in pairs):
            recorder.functions.incomplete_gradients.append(event)


def _left_in(
    recorder: Recorder, inputs: list[Tensor], returned: list[Any], before: dict[int, Any]
) -> tuple[list[int], list[Operand]]:
    """The inputs whose memory no result has taken over: their places, and what they hold now.

    A kernel may have used them as scratch, and whatever reads them afterwards is then unchecked.
    """
    taken = set(map(storage_of, tensors_in(returned)))
    places, operands = [], []
    for place, tensor in enumerate(inputs):
        version = recorder.memory.find(tensor)
        if version is None or not tensor.numel() or storage_of(tensor) in taken:
            continue
        if version is before[id(tensor)].version:
            version = replace(version, given_as=None, previous=version, differs=False)
        places.append(place)
        operands.append(operand_of(tensor, version))
    return places, operands


def _replace(
    recorder: Recorder,
    first: int,
    name: str,
    arguments: dict[str, Any],
    returned: list[Any],
    states: list[Operand],
) -> Event:
    recorder.events[first:] = [each for each in recorder.events[first:] if each.name == FUNCTION]
    results = [recorder._write(x) if isinstance(x, Tensor) else None for x in returned]
    scope, is_backward = recorder.stack.now()
    event = Event(name, scope, is_backward, arguments=arguments, results=results + states)
    event.is_on_gpu = any(each.is_cuda for each in tensors_in(returned))
    recorder.append(event)
    return event
