"""Puts compiled code to the judge, and says where in the model each result belongs."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from zooparity.torch._capture.events import Event
from zooparity.torch._capture.modules import ROOT, ModuleCall
from zooparity.torch._capture.versions import Operand
from zooparity.torch._compiled.aliasing import wrong_aliases
from zooparity.torch._compiled.calls import GraphCall, Key, common_layer
from zooparity.torch._compiled.graphs import OF_REPLAY, Result, cut_gradients, testify_to_graph
from zooparity.torch._compiled.kernels import lower_launch
from zooparity.torch._compiled.narrowing import first_stray, operations_behind, unfollowed_by_graph
from zooparity.torch._compiled.noise import FactorUnit
from zooparity.torch._rules.base import Operation
from zooparity.torch._witness.calls import NoWitnessError
from zooparity.torch._witness.lowering import measured
from zooparity.trace import Phase

_MOST_OPERATIONS = 64


class Placed(NamedTuple):
    operation: Operation
    # It gives the layer, the source and the user's operations.
    event: Event
    phase: Phase


def witness_launch(event: Event) -> list[Operation]:
    """Both raise NoWitnessError."""
    return measured(lambda: lower_launch(event))


def witness_graph(call: GraphCall, events: list[Event], factor_unit: FactorUnit) -> list[Placed]:
    """`events` are those of the whole step."""
    results = measured(lambda: testify_to_graph(call, factor_unit))
    aliases = measured(lambda: list(wrong_aliases(call, events)))
    results += [Result(key, testimony, [], is_far=True) for key, testimony in aliases[:1]]
    # A backend for inference never gives gradients, which matters only in a step that takes some.
    if any(each.is_backward for each in events[call.end :]):
        results += list(cut_gradients(call))[:1]
    unfollowed: set[Event] = set()
    if any(x.is_suspect and x.testimony.method == OF_REPLAY for x in results):
        with suppress(NoWitnessError):
            unfollowed = measured(lambda: unfollowed_by_graph(call))
    return [_placed(call, each, unfollowed) for each in results]


def _placed(call: GraphCall, result: Result, unfollowed: set[Event]) -> Placed:
    layer, phase, name = _place_of(call, result.key)
    operation = result.testimony.operation([], result.operands, 0)
    name = ".".join(filter(None, [name, result.testimony.name]))
    operation.outputs = {name: next(iter(operation.outputs.values()))}
    event = replace(call.event, scope=ModuleCall(layer))
    suspects = []
    if result.is_far or result.is_suspect:
        suspects = first_stray(call, result.key, unfollowed) or operations_behind(call, result.key)
    if suspects:
        # Those that only pass a value on, such as a cast, are often the caller's.
        layers = [each.layer for each in suspects if each.layer != call.scope.layer]
        event.scope = ModuleCall(common_layer(layers) if layers else call.scope.layer)
        # The gradient that reaches a weight may have gone wrong in a later layer.
        phase = (
            "backward_data" if phase == "backward_weights" and event.scope.layer != layer else phase
        )
        event.source = next((x.source for x in suspects if x.source), call.source)
        event.fused = suspects[:_MOST_OPERATIONS]
    return Placed(operation, event, phase)


def _place_of(call: GraphCall, key: Key) -> tuple[str, Phase, str]:
    """A parameter's gradient and its new value belong to its layer."""
    if key.kind == "value" and key.place < call.outputs:
        return call.scope.layer, "forward", f"output{key.place or ''}"
    place = key.place if key.kind == "gradient" else key.place - call.outputs
    argument = call.compiled.arguments[place]
    given = argument.version.settled().given_as if isinstance(argument, Operand) else None
    is_weight = given is not None and given[1] != "constant" and not given[1].startswith("input")
    layer, name = given if given and is_weight else (call.scope.layer, f"input{place}")
    if key.kind == "gradient":
        return layer, "backward_weights" if is_weight else "backward_data", f"{name}_gradient"
    is_update = any(each.is_update for each in call.compiled.events())
    return layer or ROOT, "update" if is_update else "forward", f"{name}_afterwards"
