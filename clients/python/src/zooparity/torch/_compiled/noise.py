"""Replays a program with its values nudged, to see how far rounding could move its results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from zooparity.torch._capture.events import Event, flattened, operands_in
from zooparity.torch._capture.versions import Operand
from zooparity.torch._compiled.calls import Key, Tape
from zooparity.torch._compiled.replay import Replay
from zooparity.torch._rules.base import EXACT_RULES, RULES
from zooparity.torch._witness.calls import FP32_UNIT, Invocation, is_inexact, unit_of
from zooparity.torch._witness.nudges import Nudges
from zooparity.torch._witness.references.base import REFERENCES

# They pick among their operands' elements. A gradient finds the pick again by its value.
_SELECTIONS = {"amax", "amin", "max", "min", "aminmax", "median", "nanmedian", "kthvalue", "sort"}
_SELECTIONS |= {"topk", "relu", "abs", "neg", "cummax", "cummin", "scatter_reduce", "index_reduce"}
# Their rules are exact for whole numbers alone.
_EXACT_ON_WHOLES = {"cumsum", "index_add", "scatter_add", "floor_divide", "fmod", "remainder"}
_EXACT_ON_WHOLES |= {"arange"}

# The unit of the format that an event's products may round their factors to, or 0.
FactorUnit = Callable[[Event], float]


class _NudgedReplay(Replay):
    """Without `factor_unit`, no arithmetic is coarser than fp32, but that on constants.

    The compiler may work those out beforehand, in their own types.
    """

    def __init__(self, tape: Tape, nudges: Nudges, factor_unit: FactorUnit | None) -> None:
        super().__init__(tape)
        self.coarsest_unit = 0.0
        self._nudges = nudges
        self._factor_unit = factor_unit
        self._constants: set[Any] = set()

    def _evaluate(self, event: Event, call: Invocation) -> list[Any]:
        inputs, results = [*operands_in(event.arguments)], flattened(event.results)
        is_random = event.operator is not None and event.operator.draws(event.arguments)
        is_constant = not is_random and all(
            (version := each.version.settled()) in self._constants
            or ((version.given_as or ("", ""))[1] == "constant" and version not in self._inputs)
            for each in inputs
        )
        self._constants.update(x.version.settled() for x in operands_in(results) if is_constant)
        unit = max(unit_of(each.dtype) for each in [*inputs, *operands_in(results)])
        if self._factor_unit:
            unit = max(unit, self._factor_unit(event))
        elif not is_constant:
            unit = min(unit, FP32_UNIT)
        if not is_constant and _rounds_nothing(event, inputs):
            return super()._evaluate(event, call)

        def nudged(value: Any) -> Any:
            return self._nudges.tensor(value, unit) if is_inexact(value) else value

        # The terms of a sum may cancel, and so need nudges of their own.
        is_elementwise = event.function is not None and torch.Tag.pointwise in event.function.tags
        if not is_elementwise and not is_constant:
            call = call.changed(**tree_map(nudged, call.arguments))
        if divides(event.name, event.arguments) and unit:
            call = self._nudges.arguments(call, unit)
        values = super()._evaluate(event, call)
        pairs = zip(values, results, strict=False)
        if is_constant and all(_fits(value, result) for value, result in pairs):
            return values
        self.coarsest_unit = max(self.coarsest_unit, unit)
        return [nudged(each) for each in values]


class _InFp64(Nudges):
    def tensor(self, x: Tensor, unit: float) -> Tensor:
        return super().tensor(x, unit_of(torch.float64))


def own_rounding(tape: Tape, replayed: dict[Key, Tensor]) -> dict[Key, Tensor]:
    """How far the replay of a compiled graph is moved by its own rounding, which is fp64's.

    That is next to nothing, unless it tips a tie: 1 + tanh(-20) may be zero or not.
    """
    found = {key: torch.zeros(each.shape) for key, each in replayed.items()}
    for sign in (1, -1):
        replay = Replay(tape)
        replay.nudges_of_kernels = _InFp64(0, sign)
        found = _widest(found, replay.run().probes, replayed)
    return found


def _widest(
    moves: dict[Key, Tensor], moved: dict[Key, Tensor], exact: dict[Key, Tensor]
) -> dict[Key, Tensor]:
    def move(key: Key) -> Tensor:
        pair = (
            x if is_inexact(x) else x.double() for x in (moved.get(key, exact[key]), exact[key])
        )
        return torch.sub(*pair).abs().nan_to_num(0, 0)

    return {key: torch.maximum(each, move(key)) for key, each in moves.items()}


def _fits(value: Any, result: Any) -> bool:
    if not is_inexact(value) or not isinstance(result, Operand):
        return True
    return bool((value.to(result.dtype) == value).all())


def _rounds_nothing(event: Event, inputs: list[Operand]) -> bool:
    results = [*operands_in(event.results)]
    finest = min((unit_of(each.dtype) for each in inputs if unit_of(each.dtype)), default=0)
    if any(unit_of(each.dtype) > finest for each in results):
        return False
    return only_selects(event.name, event.arguments)


def divides(name: str, arguments: dict[str, Any]) -> bool:
    """Whether the operator's result jumps where a quotient is whole, which rounding may tip."""
    return name in ("remainder", "fmod", "floor_divide") or bool(arguments.get("rounding_mode"))


def only_selects(name: str, arguments: dict[str, Any]) -> bool:
    """Whether this operator computes no new values, unless it also casts them."""
    reduces = arguments.get("reduce") not in (None, "amax", "amin")
    if name in _EXACT_ON_WHOLES or reduces or arguments.get("accumulate"):
        return False
    is_exact = name in REFERENCES and REFERENCES[name].is_exact
    rule = RULES.get(name) or EXACT_RULES.get(name)
    is_maximum = "max_pool" in name and "backward" not in name
    return bool(rule and rule.types == "any") or is_exact or is_maximum or name in _SELECTIONS


def spreads(
    tape: Tape, exact: dict[Key, Tensor], factor_unit: FactorUnit | None
) -> tuple[dict[Key, Tensor], float]:
    """The most that each element moves in four runs, and the coarsest unit of their nudges."""
    found = {key: torch.zeros(each.shape) for key, each in exact.items()}
    unit = 0.0
    for seed in range(2):
        for sign in (1, -1):
            replay = _NudgedReplay(tape, Nudges(seed, sign), factor_unit)
            moved = replay.run().probes
            unit = max(unit, replay.coarsest_unit)
            found = _widest(found, moved, exact)
    return found, unit
