"""Puts one launch to the judge: as a region, and by a witness where the rules do not reach."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from zooparity.torch._capture.events import Event, operands_in
from zooparity.torch._capture.versions import Operand
from zooparity.torch._compiled.calls import Launch
from zooparity.torch._compiled.loops import Interpreter, Value
from zooparity.torch._compiled.regions import RegionBuilder, serialized
from zooparity.torch._rules.base import Operation, fitted
from zooparity.torch._witness.calls import (
    FP32_UNIT,
    NoWitnessError,
    is_inexact,
    on_slow_paths,
    unit_of,
    wide_type,
    widened,
)
from zooparity.torch._witness.nudges import Nudges
from zooparity.torch._witness.testimony import Testimony
from zooparity.trace import Array

METHOD = "the kernel's loops in fp64"

_LARGEST_WHOLE = 2**53
_TIE_UNITS = 16


def lower_launch(event: Event) -> list[Operation]:
    """Each output is named for its buffer. Raises NoWitnessError."""
    launch: Launch = event.launch
    results = _results_of(launch)
    with on_slow_paths(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        region = _as_region(launch, results, event.is_on_gpu, Operand.array)
        others = {
            name: x for name, x in results.items() if not region or name not in region.outputs
        }
        witnessed = _witnessed(event, others) if others else []
    return [region, *witnessed] if region else witnessed


def lower_launch_without_values(
    event: Event, array_of: Callable[[Operand], Any]
) -> Operation | None:
    """Its region, if that has all its results. The floats stay on their device."""
    results = _results_of(event.launch)
    with on_slow_paths(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        region = _as_region(event.launch, results, event.is_on_gpu, array_of)
    return region if region and region.outputs.keys() == results.keys() else None


def _results_of(launch: Launch) -> dict[str, Operand]:
    """A kernel that fills a part of a storage must leave the rest alone."""
    results = dict(launch.results)
    for key, whole in launch.after.items():
        parts = {name: x for name, x in launch.results.items() if launch.buffers[name].key == key}
        size = sum(torch.Size(each.shape).numel() for each in parts.values())
        if key in launch.before and whole.dtype.is_floating_point and size < whole.shape[0]:
            results[f"{next(iter(parts))}.storage"] = whole
    return results


def buffer_of(result: str) -> str:
    return result.partition(".")[0]


def _as_region(
    launch: Launch,
    results: dict[str, Operand],
    is_on_gpu: bool,
    array_of: Callable[[Operand], Array],
) -> Operation | None:
    builder = RegionBuilder(
        launch.buffers, launch.sizes, launch.before.get, launch.after.get, is_on_gpu, array_of
    )
    with suppress(NoWitnessError):
        builder.build(launch.kernel.loops or [])
    nodes = {name: builder.result(buffer_of(name), each) for name, each in results.items()}
    covered = {name: node for name, node in nodes.items() if node and not _is_huge(results[name])}
    if not covered:
        return None
    region, inputs, arithmetic = serialized(list(covered.values()))
    outputs = {name: fitted(array_of(results[name])) for name in covered}
    return Operation("region", inputs, outputs, {"region": region, "arithmetic": arithmetic})


def _is_huge(result: Operand) -> bool:
    """Whether it has whole numbers that fp64 cannot hold."""
    is_long = result.dtype in (torch.int64, torch.uint64)
    return is_long and bool(result.tensor().double().abs().max() >= _LARGEST_WHOLE)


class _WithTies(Interpreter):
    """A kernel may compute a value again, and find it equal to one that it was stored as.

    In fp64 the two differ, and no nudge would make them equal.
    """

    def _compute(self, op: str, operands: list[Value], dtype: torch.dtype) -> Any:
        exact = super()._compute(op, operands, dtype)
        x, y = operands[0], operands[-1]
        is_open = op in ("eq", "ne") and x.dtype.is_floating_point and not (x.literal or y.literal)
        if not is_open or (self._nudges and self._nudges.sign < 0):
            return exact
        unit = min(unit_of(x.dtype), FP32_UNIT) * _TIE_UNITS ** (2 if self._nudges else 1)
        sizes = x.data.abs().nan_to_num(0, 0)
        is_near = (x.data - y.data).abs() <= unit * (sizes + sizes.mean())
        return exact | is_near if op == "eq" else exact & ~is_near


def _run(event: Event, results: dict[str, Operand], nudges: Nudges | None) -> dict[str, Tensor]:
    launch: Launch = event.launch

    def initial(key: Hashable) -> Tensor | None:
        if key in launch.before:
            return widened(launch.before[key].tensor())
        whole = launch.after.get(key)
        return whole and torch.zeros(whole.shape, dtype=wide_type(whole.dtype))

    interpreter = _WithTies(launch.buffers, launch.sizes, initial, event.is_on_gpu, nudges)
    interpreter.run(launch.kernel)
    flats = {name: interpreter.written[launch.buffers[buffer_of(name)].key] for name in results}
    return {
        name: flats[name].as_strided(x.shape, x.strides, x.offset) for name, x in results.items()
    }


def _witnessed(event: Event, results: dict[str, Operand]) -> list[Operation]:
    launch: Launch = event.launch
    exact = _run(event, results, None)
    spreads = {name: torch.zeros(each.shape) for name, each in exact.items()}
    for nudges in (Nudges(seed, sign) for seed in range(2) for sign in (1, -1)):
        for name, moved in _run(event, results, nudges).items():
            # The other side of a tie may divide by zero.
            move = (moved.double().nan_to_num(0, 0, 0) - exact[name].double()).abs()
            move = move.nan_to_num(0, 0)
            spreads[name] = torch.maximum(spreads[name], move)

    inputs = [*operands_in(event.arguments)]
    code = [each for loop in launch.kernel.loops or () for each in loop.code]
    types = [getattr(torch, x.facts["type"]) for x in code if x.op in ("to_dtype", "store")]
    has_sum = any(x.op in ("reduce", "scan") or x.facts.get("mode") for x in code)
    terms = max((max(each.shape, default=1) for each in inputs), default=1) if has_sum else 0
    operations = []
    for name, result in results.items():
        value = exact[name]
        unit = max(unit_of(each) for each in [result.dtype, *types]) if is_inexact(value) else 0
        testimony = Testimony(0, value, spreads[name], method=METHOD, unit=unit)
        if result.dtype.is_floating_point and result.dtype.itemsize == 1:
            # The judge knows no fp8. A nudge shows the elements whose rounding could tip.
            ends = [_stored(value + sign * spreads[name], result) for sign in (1, -1)]
            testimony.value, testimony.spread = _stored(value, result), (ends[0] - ends[1]).abs()
        reach = float(spreads[name].square().mean().sqrt()) / (4 * max(unit, FP32_UNIT))
        testimony.facts = {"terms": terms, "reach": reach if has_sum and unit else 0}
        parts = {name: testimony}
        if _is_huge(result):
            low = [each.to(torch.int64) & 0xFFFFFFFF for each in (value, result.tensor())]
            parts[f"{name}.low_bits"] = Testimony(None, low[0], None, low[1], method=METHOD)
        for part, each in parts.items():
            operation = each.operation(inputs, [result], float(value.numel()))
            operation.outputs = {part: next(iter(operation.outputs.values()))}
            operations.append(operation)
    return operations


def _stored(values: Tensor, like: Operand) -> Tensor:
    return values.float().to(like.dtype).double()
