"""Chooses the rule for an event, and checks that the judge's bounds hold for its operands."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

import zooparity.torch._rules  # noqa: F401
from zooparity.torch._capture.events import Event, flattened, map_leaves, operands_in
from zooparity.torch._capture.versions import NARROW_NAMES, Operand, Unrecorded
from zooparity.torch._rules.base import (
    EXACT_RULES,
    RULES,
    Call,
    NoRuleError,
    Operation,
    Rule,
    require,
)
from zooparity.trace import Array

_REALS = {torch.float32, torch.float64, *NARROW_NAMES}
_WHOLES = {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
# The judge's rules for these say what becomes of an infinite input.
_TAKE_INFINITIES = {"formula", "softmax", "log_softmax", "attention", "attention_backward"}


def rules_of(event: Event) -> list[Rule]:
    return [table[event.name] for table in (RULES, EXACT_RULES) if event.name in table]


def family_of(event: Event) -> str:
    """What a report calls the operator, and its gradient too."""
    if rules := rules_of(event):
        return rules[0].family
    return event.name.strip("_").partition("_backward")[0].removesuffix("_forward")


def lower_by_rule(event: Event) -> list[Operation] | None:
    """None if each rule declines."""
    for rule in rules_of(event):
        with suppress(NoRuleError):
            operations = _lower(event, rule, Operand.array)
            require(all(map(_has_bound, operations)))
            return operations
    return None


def lower_without_values(event: Event, array_of: Callable[[Operand, bool], Any]) -> list[Operation]:
    """For an operator in RULES, with array_of(operand, whether it may be copied).

    It leaves to the judge whether the values are finite. Raises NoRuleError.
    """
    rule = RULES[event.name]
    may_copy = rule.types != "any" or rule.family == "concat"
    return _lower(event, rule, lambda operand: array_of(operand, may_copy))


def _lower(event: Event, rule: Rule, array_of: Callable[[Operand], Any]) -> list[Operation]:
    operations = list(rule.lower(_call_of(event, rule, array_of)))
    for operation in operations if rule.types == "any" else ():
        operation.narrow_roundings = 0
    return operations


def _call_of(event: Event, rule: Rule, array_of: Callable[[Operand], Any]) -> Call:
    tensors = [*operands_in(event.results), *operands_in(event.arguments)]
    values = flattened([event.results, [*event.arguments.values()]])
    require(not any(isinstance(each, Unrecorded | complex) for each in values))
    require(0 not in tensors[0].shape)
    # Flash attention holds its generator's state in that type.
    types = _REALS | _WHOLES | ({torch.uint64} if rule.family == "attention" else set())
    require(all(each.dtype in types and not each.is_negated for each in tensors))
    # An empty operand is either absent, or makes the result a matter of convention.
    if rule.family not in ("batch_norm", "attention", "concat"):
        require(not any(0 in each.shape for each in operands_in(event.arguments)))
    if rule.types != "any":
        _require_one_arithmetic(tensors, rule, array_of)

    def arrays(value: Any) -> Any:
        return map_leaves(array_of, Operand, value)

    arguments = {name: arrays(value) for name, value in event.arguments.items()}
    names = [str(each.dtype).removeprefix("torch.") for each in tensors]
    return Call(arguments, arrays(event.results), names)


def _require_one_arithmetic(
    tensors: list[Operand], rule: Rule, array_of: Callable[[Operand], Any]
) -> None:
    """That of fp64; or that of fp32, in which 16-bit kernels compute too."""
    present = [each for each in tensors if 0 not in each.shape]
    reals, result = {each.dtype for each in present} & _REALS, tensors[0].dtype
    require(reals == {torch.float64} or (torch.float64 not in reals and len(reals) < 3))
    require(result in reals or (rule.types == "whole" and result == torch.int64))
    if result in NARROW_NAMES and rule.family not in ("mul", "div", "attention"):
        # Such an operand is first rounded to the result's type, which shows where terms cancel.
        require(not any(each.dtype == torch.float32 and not each.shape for each in present))
    if rule.types == "whole":
        # Whole numbers up to this are exact in the result's type, and their products in fp64.
        largest = 1 << (8 if result in NARROW_NAMES else 24)
        wholes = (each for each in tensors if not each.dtype.is_floating_point)
        require(all(np.abs(array_of(each)).max() <= largest for each in wholes))


def _has_bound(operation: Operation) -> bool:
    """Most rules have none for values that are not finite, which a witness takes instead."""
    if operation.attributes.get("formula") == "x0" and operation.opcode == "formula":
        return True
    inputs = [each for each in operation.inputs if not _is_finite(each)]
    outputs = [each for each in operation.outputs.values() if not _is_finite(each)]
    if not inputs and not outputs:
        return True
    if operation.opcode not in _TAKE_INFINITIES or any(np.isnan(x).any() for x in inputs + outputs):
        return False
    # That of a query which attends to nothing may be infinite.
    log_sum = operation.outputs.get("log_sum")
    return operation.opcode == "formula" or all(each is log_sum for each in outputs)


def _is_finite(array: Array) -> bool:
    source: Operand | None = getattr(array, "source", None)
    if array.dtype.kind != "f":
        return True
    if source is not None and source.is_viewed_by(array) and source.has_finite_storage():
        return True
    return bool(np.isfinite(array).all())
