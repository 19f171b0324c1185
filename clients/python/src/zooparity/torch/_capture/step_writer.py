"""Writes a recorded step into a trace."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from zooparity.torch._capture.arithmetic import arithmetic_of
from zooparity.torch._capture.events import (
    FOREIGN,
    Event,
    Node,
    StepResults,
    flattened,
    operands_in,
)
from zooparity.torch._capture.implementations import arithmetic_keywords, factor_format_of
from zooparity.torch._capture.lowering import family_of, lower_by_rule, rules_of
from zooparity.torch._capture.modules import ModuleCall
from zooparity.torch._capture.phases import phases_of
from zooparity.torch._capture.signatures import Signature
from zooparity.torch._capture.versions import NARROW_NAMES, Operand, Unrecorded, Version
from zooparity.torch._compiled.calls import GraphCall
from zooparity.torch._compiled.kernels import buffer_of
from zooparity.torch._compiled.lowering import Placed, witness_graph, witness_launch
from zooparity.torch._kernels.registry import FOREIGN_REASON
from zooparity.torch._precision import FACTOR_UNITS, Precisions
from zooparity.torch._rules.base import Operation, fitted
from zooparity.torch._witness.calls import NoWitnessError
from zooparity.torch._witness.dropout import FusedDropouts
from zooparity.torch._witness.lowering import (
    witness_derivative,
    witness_draw,
    witness_mask,
    witness_operator,
)
from zooparity.torch._witness.references.base import RERUN
from zooparity.trace import Array, Json, LeftOut, Phase, PlainList, Step


@dataclass(frozen=True)
class _Written:
    tensor: int
    layer: str
    phase: str
    name: str
    family: str


@dataclass(frozen=True)
class _State:
    """A result that is left to the operator's own gradient, as max pooling's indices are."""

    result: Operand
    event: Event
    phase: Phase
    family: str


class StepWriter:
    """`precisions_of` gives the settings that an operator ran under."""

    def __init__(
        self, step: Step, precisions_of: Callable[[Event], Precisions], dropouts: FusedDropouts
    ) -> None:
        # Those that the settings let a product of the step round to: "tf32" and "bf16".
        self.narrow_formats: set[str] = set()
        # By the layer, phase and name of a result: what it came from, and its operand if any.
        self.origins: dict[tuple[str, str, str], tuple[Event | Node, Operand | None]] = {}
        self._changes: list[Json] = []
        self._step = step
        self._loss: int | None = None
        self._logits: int | None = None
        self._precisions_of = precisions_of
        self._passes = PlainList()
        self._states: dict[Version, _State] = {}
        self._written: dict[Version, _Written] = {}
        self._phases: dict[Event | Version, Phase] = {}
        self._dropouts = dropouts
        self._corrupted: set[Version] = set()
        self._names = Counter[tuple[str, str, str, str]]()
        # The gradient kernels that were checked by other code than their own.
        self._checked_gradients: set[Event] = set()

    def write(self, events: list[Event], results: StepResults) -> None:
        """Call `finish` afterwards."""
        self._phases = phases_of(events, results.gradients)
        # This comes first, since it tells which graphs are judged as a whole.
        of_graphs = [(call, self._witness_graph(call, events)) for call in results.graphs]
        for event in events:
            self._add(event, self._phases[event])
        for call, placed in of_graphs:
            for operation, place, phase in placed:
                self._write(operation, place, phase, place.name, call.event)
            for event in call.incomplete_gradients:
                self._add(event, "backward_data")
        for node in [*results.nodes, *(x for call in results.graphs for x in call.functions)]:
            self._add_derivative(node)
        self._loss, self._logits = (
            self._view(fitted(each.array())) if each else None
            for each in (results.loss, results.logits)
        )

    def finish(self, seconds: float, signatures: dict[ModuleCall, Signature]) -> None:
        calls = [
            {"layer": call.layer, "number": call.number, "signature": signature.digest}
            for call, signature in signatures.items()
        ]
        self._step.finish(
            loss=self._loss,
            logits=self._logits,
            seconds=seconds,
            changes=self._changes,
            calls=calls,
            passes=self._passes or None,
        )

    def _add(self, event: Event, phase: Phase) -> None:
        is_sound, family = self._check_inputs(event, phase), family_of(event)
        self._expose_states(event, family)
        results = [each for each in operands_in(event.results) if 0 not in each.shape]
        if not results and not _has_hidden_result(event):
            return
        if event.name == FOREIGN and not results[0].version.differs:
            return
        if event.launch is not None or event.name == FOREIGN:
            return self._add_unseen(event, results, phase, is_sound)
        only_draws = event.operator is not None and event.operator.only_draws
        if only_draws:
            # To the operators that read it, a draw is an input.
            for result in results:
                result.version.given_as = event.scope.layer, f"{family}.draw"
            operations = []
        elif is_sound:
            self._dropouts.restore(event)
            operations = self._lower(event, results)
            operations += witness_mask(event.mask) if event.mask else []
        else:
            operations = [_opaque(event, results)]
        if results and (only_draws or (event.name == "native_dropout" and not event.mask)):
            operations += _witnessed(lambda: witness_draw(event), event, [])
        self._note_passes(event)
        for operation in operations:
            self._write(operation, event, self._phase_of(operation, phase), family)
        for result in results:
            if result.version not in self._written and not only_draws:
                result.version.given_as = event.scope.layer, f"{family}.state"
                self._states[result.version] = _State(result, event, phase, family)

    def _note_passes(self, event: Event) -> None:
        """Call it just before the operations that passed are written."""
        for place, (_, answer) in enumerate(event.early_passes):
            self._passes.append(answer | {"operation": self._step.operations + place})

    def _add_unseen(self, event: Event, results: list[Operand], phase: Phase, sound: bool) -> None:
        """For the work of a compiled kernel or of foreign code."""
        if event.early_passes:
            operations = [each.operation for each in event.early_passes]
            self._note_passes(event)
        elif event.launch is not None and sound:
            operations = _witnessed(lambda: witness_launch(event), event, results)
        else:
            operations = [_opaque(event, results, FOREIGN_REASON if event.name == FOREIGN else "")]
        is_covered = event.graph is not None and event.graph.judged_whole_because
        for operation in operations:
            if operation.opcode != "opaque" or not is_covered:
                self._write(operation, event, phase, family_of(event))
        for result in (each for each in results if each.version not in self._written):
            result.version.given_as = event.scope.layer, "compiled_graph.inner"

    def _witness_graph(self, call: GraphCall, events: list[Event]) -> list[Placed]:
        try:
            if call.compiled.has_corrupted_input():
                raise NoWitnessError("one of its inputs was corrupted")
            return witness_graph(call, events, lambda event: self._factor_unit_of([event]))
        except NoWitnessError as error:
            return [Placed(_opaque(call.event, [], str(error)), call.event, "forward")]

    def _phase_of(self, operation: Operation, of_event: Phase) -> Phase:
        """One kernel may give the gradients of both the data and the weights."""
        source = getattr(next(iter(operation.outputs.values())), "source", None)
        if operation.opcode == "witnessed" and source and of_event == "backward_data":
            return self._phases.get(source.version, of_event)
        return operation.phase or of_event

    def _lower(self, event: Event, results: list[Operand]) -> list[Operation]:
        passed = [each.operation for each in event.early_passes]
        operations = passed or (lower_by_rule(event) if results else None)
        if operations is None:
            factor_unit = self._factor_unit_of([event])
            operations = _witnessed(lambda: witness_operator(event, factor_unit), event, results)
        first = operations[0]
        is_checked = (
            first.opcode != "opaque" and first.attributes.get("witness", {}).get("method") != RERUN
        )
        if "backward" in event.name and is_checked:
            self._checked_gradients.add(event)
        return operations

    def _add_derivative(self, node: Node) -> None:
        if not node.is_custom and not self._checked_gradients.isdisjoint(node.backward):
            return
        name = node.name.strip("_")
        event = Event(name, node.scope, True, source=node.source)
        try:
            operations = witness_derivative(node, self._factor_unit_of(node.tape + node.backward))
        except NoWitnessError as error:
            # Each operator of PyTorch's own formula has been audited, and foreign code is listed.
            is_foreign = any(x.name == FOREIGN and x.results[0].version.differs for x in node.tape)
            operations = (
                [_opaque(event, [], str(error))] if node.is_custom and not is_foreign else []
            )
        for operation in operations:
            self._write(operation, event, "backward_data", name, node)

    def _factor_unit_of(self, events: list[Event]) -> float:
        formats = {factor_format_of(each, self._precisions_of(each)) for each in events} - {"fp32"}
        self.narrow_formats |= formats
        return max((FACTOR_UNITS[each] for each in formats), default=0)

    def _expose_states(self, reader: Event, family: str) -> None:
        """A state that anything else reads is a result like any other, and needs a witness."""
        for operand in operands_in(reader.arguments) if self._states else ():
            state = self._states.get(version := operand.version.settled())
            if state and not family.startswith(state.family):
                del self._states[version]
                self._write(_of_state(state), state.event, state.phase, state.family)

    def _view(self, array: Array, layer: str = "") -> int:
        source: Operand | None = getattr(array, "source", None)
        if source is None:
            return self._step.given(layer, "constant", array)
        version = source.version.settled()
        within, narrow = None, None
        if not isinstance(array, LeftOut):
            within = source.flat()
            narrow = NARROW_NAMES.get(source.dtype) if source.is_viewed_by(array) else None
        if version in self._written:
            return self._step.view(self._written[version].tensor, array, within, narrow)
        return self._step.given(*(version.given_as or (layer, "constant")), array, within, narrow)

    def _write(
        self,
        operation: Operation,
        event: Event,
        phase: Phase,
        family: str,
        origin: Event | Node | None = None,
    ) -> None:
        layer = event.scope.layer
        # A compiler's results must not be taken for those of the same name on an eager side.
        stem = re.sub(r"_fused.*?(_\d+)?$", r"\1", event.kernel) if event.launch else family
        stem = f"compiled_{stem}" if event.graph and event.operator else stem
        inputs = [self._step.witness(array) for array in operation.witness]
        inputs += [self._view(array, layer) for array in operation.inputs]
        outputs = []
        for role, array in operation.outputs.items():
            source: Operand | None = getattr(array, "source", None)
            if event.launch and source and buffer_of(role) in event.launch.layers:
                layer = event.launch.layers[buffer_of(role)]
                phase = self._phases[source.version] if event.is_backward else phase
            self._names[key := (layer, phase, stem, role)] += 1
            name = f"{stem}{f'#{self._names[key]}' if self._names[key] > 1 else ''}.{role}"
            self.origins[layer, phase, name] = origin or event, source
            if source is None:
                outputs.append(self._step.result(layer, phase, name, array))
                continue
            version = source.version.settled()
            within = None if isinstance(array, LeftOut) else source.flat()
            narrow = NARROW_NAMES.get(source.dtype)
            outputs.append(tensor := self._step.result(layer, phase, name, array, within, narrow))
            self._written.setdefault(version, _Written(tensor, layer, phase, name, family))

        keywords = arithmetic_keywords(operation, event, self._precisions_of(event))
        self.narrow_formats.update([keywords["factors"]] if "factors" in keywords else [])
        full_name = event.operator.full_name if event.operator else ""
        self._step.operation(
            operation.opcode,
            inputs,
            outputs,
            family=family,
            implementation=f"{full_name}:{event.kernel}".strip(":"),
            source=event.source,
            fused_operations=[each._asdict() for each in event.fused],
            **keywords,
            **operation.attributes,
        )

    def _check_inputs(self, event: Event, phase: Phase) -> bool:
        changed = [each for each in operands_in(event.arguments) if each.was_changed]
        for version in dict.fromkeys(each.version.settled() for each in changed):
            if version not in self._corrupted:
                self._corrupted.add(version)
                self._changes.append(self._change(version, event, phase))
        return not changed

    def _change(self, version: Version, reader: Event, phase: Phase) -> Json:
        """As the message Change."""
        seen = {
            "reader": reader.name if reader.operator else reader.arguments.get("name"),
            "reader_layer": reader.scope.layer,
            "reader_phase": f"PHASE_{phase.upper()}",
        }
        if at := self._written.get(version):
            written = {"layer": at.layer, "tensor": at.name, "op": at.family}
            return {**seen, **written, "phase": f"PHASE_{at.phase.upper()}"}
        layer, name = version.given_as or (reader.scope.layer, "")
        return {**seen, "layer": layer, "tensor": name, "phase": seen["reader_phase"]}


def _has_hidden_result(event: Event) -> bool:
    """For an event none of whose results has an element that a trace can hold."""
    results = flattened(event.results)
    if any(isinstance(each, Unrecorded) and 0 not in each.shape for each in results):
        return True
    # That a search has found nothing is a result too.
    is_search = event.operator is not None and event.operator.has_dynamic_shape
    has_input = any(0 not in each.shape for each in operands_in(event.arguments))
    return is_search and has_input and any(isinstance(each, Operand) for each in results)


def _witnessed(
    lower: Callable[[], list[Operation]], event: Event, results: list[Operand]
) -> list[Operation]:
    try:
        return lower()
    except NoWitnessError as error:
        return [_opaque(event, results, str(error))]


def _of_state(state: _State) -> Operation:
    """A rule may leave a result aside that the operator's witness does check."""
    if rules_of(state.event):
        for operation in _witnessed(lambda: witness_operator(state.event, 0), state.event, []):
            if any(getattr(x, "source", None) is state.result for x in operation.outputs.values()):
                return operation
    return Operation("opaque", [], {"state": fitted(state.result.array())})


def _opaque(event: Event, results: list[Operand], reason: str = "") -> Operation:
    inputs = [each for each in operands_in(event.arguments) if 0 not in each.shape]
    # Bytes beside a real result are a kernel's workspace.
    shown = [*results[:1], *(each for each in results[1:] if each.dtype != torch.uint8)]
    outputs = {f"output{index or ''}": fitted(each.array()) for index, each in enumerate(shown)}
    return Operation(
        "opaque",
        [fitted(each.array()) for each in inputs],
        # An operation of a trace needs an output.
        outputs or {"unrecorded": np.zeros(1, np.float32)},
        {"arithmetic": float(arithmetic_of(event)), "reason": reason},
    )
