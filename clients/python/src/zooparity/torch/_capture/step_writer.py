"""Writes a recorded step into a trace."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import zooparity.torch._rules  # noqa: F401
from zooparity.torch._capture.arithmetic import arithmetic_of
from zooparity.torch._capture.memory import Operand, Unrecorded, Version
from zooparity.torch._capture.modules import ModuleCall
from zooparity.torch._capture.phases import phases_of
from zooparity.torch._capture.recorder import FOREIGN, Event, StepResults, map_leaves, operands_in
from zooparity.torch._capture.signatures import Signature, signatures_of
from zooparity.torch._precision import Precisions
from zooparity.torch._rules.base import (
    EXACT_RULES,
    RULES,
    Call,
    NoRuleError,
    Operation,
    Rule,
    fitted,
    require,
)
from zooparity.trace import Array, Json, Phase, Step

# These may use Winograd's transform or an FFT, and PyTorch does not say when.
_KERNELS_THAT_TRANSFORM = ("cudnn", "miopen", "nnpack", "winograd")
# Whole numbers up to this are exact in fp32, and their products in fp64.
_LARGEST_WHOLE = 1 << 24


@dataclass(frozen=True)
class _Written:
    tensor: int
    layer: str
    phase: str
    name: str
    family: str


@dataclass(frozen=True)
class _State:
    """A result that its rule leaves to the operator's own gradient, as max pooling's indices."""

    result: Operand
    event: Event
    phase: Phase
    family: str


class StepWriter:
    def __init__(self, step: Step, precisions: Precisions) -> None:
        self._changes: list[Json] = []
        # Those that the settings let a product of the step round to: "tf32" and "bf16".
        self.narrow_formats: set[str] = set()
        self._step = step
        self._precisions = precisions
        self._states: dict[Version, _State] = {}
        self._written: dict[Version, _Written] = {}
        self._corrupted: set[Version] = set()
        self._names = Counter[tuple[str, str, str, str]]()

    def write(
        self, events: list[Event], results: StepResults, seconds: float
    ) -> dict[ModuleCall, Signature]:
        """Returns the signature of each call of a module."""
        phases = phases_of(events, results.gradients)
        for event in events:
            self._add(event, phases[event])
        loss, logits = (
            self._view(fitted(each.array())) if each else None
            for each in (results.loss, results.logits)
        )
        # Only now, since writing the events names the random draws that a signature refers to.
        signatures = signatures_of(events, self._precisions)
        calls = [
            {"layer": call.layer, "number": call.number, "signature": signature.digest}
            for call, signature in signatures.items()
        ]
        self._step.finish(
            loss=loss, logits=logits, seconds=seconds, changes=self._changes, calls=calls
        )
        return signatures

    def _add(self, event: Event, phase: Phase) -> None:
        is_sound = self._check_inputs(event, phase)
        rules = [table[event.name] for table in (RULES, EXACT_RULES) if event.name in table]
        family = rules[0].family if rules else event.name.strip("_").partition("_backward")[0]
        self._expose_states(event, family)
        results = [each for each in operands_in(event.results) if 0 not in each.shape]
        if event.operator and event.operator.only_draws:
            for result in results:
                result.version.given_as = event.scope.layer, f"{family}.draw"
            return
        if not results and not _has_hidden_result(event, has_rule=bool(rules)):
            return
        if event.name == FOREIGN and not results[0].version.differs:
            return

        operations = self._lower(event, rules) if results and is_sound else None
        for operation in operations or [_opaque(event, results)]:
            self._write(operation, event, operation.phase or phase, family)
        for result in results:
            if result.version not in self._written:
                result.version.given_as = event.scope.layer, f"{family}.state"
                self._states[result.version] = _State(result, event, phase, family)

    def _lower(self, event: Event, rules: list[Rule]) -> list[Operation] | None:
        """None if each rule declines."""
        # The judge has no bound for factors that were rounded to bf16.
        if self._precision_of(event) == "bf16":
            self.narrow_formats.add("bf16")
            return None
        for rule in rules:
            with suppress(NoRuleError):
                return list(rule.lower(_call_of(event, rule)))
        return None

    def _precision_of(self, event: Event) -> str:
        """The format that its products may round their factors to."""
        if not any(each.dtype == torch.float32 for each in operands_in(event.results)):
            return "fp32"
        return self._precisions.of_operator(event.name, event.kernel, event.is_on_gpu)

    def _expose_states(self, reader: Event, family: str) -> None:
        """A state that anything else reads is a result like any other, and an unchecked one."""
        for operand in operands_in(reader.arguments) if self._states else ():
            state = self._states.get(version := operand.version.settled())
            if state and state.family != family:
                del self._states[version]
                operation = Operation("opaque", [], {"state": fitted(state.result.array())})
                self._write(operation, state.event, state.phase, state.family)

    def _view(self, array: Array, layer: str = "") -> int:
        source: Operand | None = getattr(array, "source", None)
        if source is None:
            return self._step.given(layer, "constant", array)
        version = source.version.settled()
        within = version.flat(source.dtype)
        if version in self._written:
            return self._step.view(self._written[version].tensor, array, within)
        return self._step.given(*(version.given_as or (layer, "constant")), array, within)

    def _write(self, operation: Operation, event: Event, phase: Phase, family: str) -> None:
        layer = event.scope.layer
        inputs = [self._view(array, layer) for array in operation.inputs]
        outputs = []
        for role, array in operation.outputs.items():
            self._names[key := (layer, phase, family, role)] += 1
            name = f"{family}{f'#{self._names[key]}' if self._names[key] > 1 else ''}.{role}"
            source: Operand = array.source  # type: ignore[attr-defined]
            tensor = self._step.result(layer, phase, name, array, source.version.flat(source.dtype))
            outputs.append(tensor)
            self._written.setdefault(source.version, _Written(tensor, layer, phase, name, family))

        is_tf32 = operation.is_product and self._precision_of(event) == "tf32"
        if is_tf32:
            self.narrow_formats.add("tf32")
        transforms = operation.is_product and event.kernel.startswith(_KERNELS_THAT_TRANSFORM)
        full_name = event.operator.full_name if event.operator else ""
        self._step.operation(
            operation.opcode,
            inputs,
            outputs,
            family=family,
            implementation=f"{full_name}:{event.kernel}".rstrip(":"),
            precision="tf32" if is_tf32 else None,
            algorithm="unstated" if transforms else "direct",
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


def _call_of(event: Event, rule: Rule) -> Call:
    tensors = [*operands_in(event.results), *operands_in(event.arguments)]
    values = [*event.results, *event.arguments.values()]
    flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
    require(not any(isinstance(each, Unrecorded | complex) for each in flat))
    require(0 not in tensors[0].shape)
    # An empty operand is either absent, or makes the result a matter of convention.
    if rule.family not in ("batch_norm", "attention", "concat"):
        require(not any(0 in each.shape for each in operands_in(event.arguments)))
    if rule.types != "any":
        _require_full_precision(tensors, may_be_whole=rule.types == "whole")

    def arrays(value: Any) -> Any:
        return map_leaves(Operand.array, Operand, value)

    arguments = {name: arrays(value) for name, value in event.arguments.items()}
    types = [str(each.dtype).removeprefix("torch.") for each in tensors]
    return Call(arguments, arrays(event.results), types)


def _require_full_precision(tensors: list[Operand], may_be_whole: bool) -> None:
    reals = {each.dtype for each in tensors if each.dtype.is_floating_point and 0 not in each.shape}
    require(reals in (set(), {torch.float32}, {torch.float64}))
    require(tensors[0].dtype in reals or (may_be_whole and tensors[0].dtype == torch.int64))
    if may_be_whole:
        wholes = (each for each in tensors if not each.dtype.is_floating_point)
        require(all(np.abs(each.array()).max() <= _LARGEST_WHOLE for each in wholes))


def _has_hidden_result(event: Event, has_rule: bool) -> bool:
    """For an event none of whose results has an element that a trace can hold."""
    results = [
        each for value in event.results for each in (value if isinstance(value, list) else [value])
    ]
    if any(isinstance(each, Unrecorded) and 0 not in each.shape for each in results):
        return True
    # That a search has found nothing is a result too.
    has_input = any(0 not in each.shape for each in operands_in(event.arguments))
    return not has_rule and has_input and any(isinstance(each, Operand) for each in results)


def _opaque(event: Event, results: list[Operand]) -> Operation:
    inputs = [each for each in operands_in(event.arguments) if 0 not in each.shape]
    if results:
        # Bytes beside a real result are a kernel's workspace.
        shown = [results[0], *(each for each in results[1:] if each.dtype != torch.uint8)]
        outputs = {f"output{index or ''}": each for index, each in enumerate(shown)}
    else:
        # An operation of a trace needs an output.
        zero = Version(torch.zeros(1, dtype=torch.float32, device="cpu"))
        outputs = {"unrecorded": Operand(zero, torch.float32, (1,), (1,), 0)}
    return Operation(
        "opaque",
        [fitted(each.array()) for each in inputs],
        {name: fitted(each.array()) for name, each in outputs.items()},
        {"arithmetic": float(arithmetic_of(event))},
    )
