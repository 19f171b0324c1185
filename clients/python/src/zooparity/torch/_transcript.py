"""Writes a recorded step into a trace."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch

import zooparity.torch._rules  # noqa: F401
from zooparity.torch._devices import Settings
from zooparity.torch._memory import Operand, Version
from zooparity.torch._phases import phases_of
from zooparity.torch._recorder import FOREIGN, UNRECORDED, Ending, Event, map_leaves, operands_in
from zooparity.torch._rules.base import RULES, Call, NoRuleError, Operation, Rule, fitted, require
from zooparity.trace import Array, Json, Phase, Step, fault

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


class Transcript:
    def __init__(self, step: Step, settings: Settings) -> None:
        self._faults: list[Json] = []
        self.is_tf32_used = False
        self._step = step
        self._settings = settings
        self._written: dict[Version, _Written] = {}
        self._corrupted: set[Version] = set()
        self._names = Counter[tuple[str, str, str, str]]()

    def write(self, events: list[Event], ending: Ending, seconds: float) -> None:
        phases = phases_of(events, ending.gradients)
        for event in events:
            self._add(event, phases[event])
        loss, logits = (
            self._view(fitted(each.array())) if each else None
            for each in (ending.loss, ending.logits)
        )
        self._step.finish(loss=loss, logits=logits, seconds=seconds, faults=self._faults)

    def _add(self, event: Event, phase: Phase) -> None:
        is_sound = self._check_inputs(event, phase)
        results = [each for each in operands_in(event.results) if 0 not in each.shape]
        if not results or (event.name == FOREIGN and not results[0].version.differs):
            return
        rule = RULES.get(event.name)
        try:
            require(rule and is_sound)
            assert rule is not None
            operations = list(rule.lower(_call_of(event, rule)))
        except NoRuleError:
            operations = [_opaque(event, results)]
        family = rule.family if rule else event.name.strip("_").partition("_backward")[0]
        for operation in operations:
            self._write(operation, event, operation.phase or phase, family)
        # Such as the indices of max pooling.
        for result in results:
            if result.version not in self._written:
                result.version.given_as = event.visit.layer, f"{family}.state"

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
        layer = event.visit.layer
        inputs = [self._view(array, layer) for array in operation.inputs]
        outputs = []
        for role, array in operation.outputs.items():
            self._names[key := (layer, phase, family, role)] += 1
            name = f"{family}{f'#{self._names[key]}' if self._names[key] > 1 else ''}.{role}"
            source: Operand = array.source  # type: ignore[attr-defined]
            tensor = self._step.result(layer, phase, name, array, source.version.flat(source.dtype))
            outputs.append(tensor)
            self._written.setdefault(source.version, _Written(tensor, layer, phase, name, family))

        is_tf32 = self._is_tf32(operation, event) and array.dtype == np.float32
        self.is_tf32_used |= is_tf32
        transforms = operation.setting and event.kernel.startswith(_KERNELS_THAT_TRANSFORM)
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

    def _is_tf32(self, operation: Operation, event: Event) -> bool:
        if operation.setting == "convolution" and not event.kernel.startswith("cudnn"):
            # PyTorch's own convolutions are matrix products, but for the depthwise one.
            return self._settings.tf32["matmul"] and "depthwise" not in event.kernel
        return operation.setting is not None and self._settings.tf32[operation.setting]

    def _check_inputs(self, event: Event, phase: Phase) -> bool:
        changed = [each for each in operands_in(event.arguments) if each.was_changed]
        for version in dict.fromkeys(each.version.settled() for each in changed):
            if version not in self._corrupted:
                self._corrupted.add(version)
                self._faults.append(self._corruption(version, event, phase))
        return not changed

    def _corruption(self, version: Version, reader: Event, phase: Phase) -> Json:
        seen = "the end of the step"
        if reader.name:
            name = reader.arguments.get("name") if reader.operator is None else reader.name
            seen = f"{name} read it in {reader.visit.layer}, {phase}"
        detail = (
            f"it changed before {seen}, and no operator of the step wrote to it; "
            "code that means to write there belongs in an autograd.Function or a custom operator"
        )
        if at := self._written.get(version):
            return fault("corrupted", at.layer, at.phase, detail, tensor=at.name, op=at.family)
        layer, name = version.given_as or (reader.visit.layer, "")
        return fault("corrupted", layer, phase, detail, tensor=name)


def _call_of(event: Event, rule: Rule) -> Call:
    tensors = [*operands_in(event.results), *operands_in(event.arguments)]
    values = [*event.results, *event.arguments.values()]
    flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
    require(not any(each is UNRECORDED or isinstance(each, complex) for each in flat))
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


def _opaque(event: Event, results: list[Operand]) -> Operation:
    inputs = [each for each in operands_in(event.arguments) if 0 not in each.shape]
    # Bytes beside a real result are a kernel's workspace.
    shown = [results[0], *(each for each in results[1:] if each.dtype != torch.uint8)]
    outputs = {f"output{index or ''}": fitted(each.array()) for index, each in enumerate(shown)}
    attributes = {"arithmetic": float(_arithmetic(event, [*inputs, *shown]))}
    return Operation("opaque", [fitted(each.array()) for each in inputs], outputs, attributes)


def _arithmetic(event: Event, tensors: list[Operand]) -> int:
    """An estimate. It errs upwards, so that coverage is never overstated."""
    sizes = sorted(prod(each.shape) for each in tensors)
    named = {key: each.shape for key, each in event.arguments.items() if isinstance(each, Operand)}
    passes = 2 if "backward" in event.name else 1
    if "query" in named and "key" in named:
        return 5 * passes * prod(named["query"]) * named["key"][-2]
    if "convolution" in event.name and "weight" in named:
        image = max(prod(each.shape[2:]) for each in tensors) * named["input"][0]
        return 2 * passes * prod(named["weight"]) * image
    if any(word in event.name for word in ("rnn", "lstm", "gru")) and "input" in named:
        weights = [value for key, value in event.arguments.items() if key.startswith("weight")]
        rows = prod(named["input"][:-1])
        return 2 * passes * rows * sum(prod(each.shape) for each in operands_in(weights))
    if event.name.endswith("mm"):
        depth = max((each.shape[-1] for each in tensors[:-1] if each.shape), default=1)
        return 2 * prod(tensors[-1].shape) * depth
    return sizes[-1]
