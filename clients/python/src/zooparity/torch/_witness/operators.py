"""The witness of an operator that has no rule: its results in fp64, by another code path.

Three paths are tried in turn: a reference of ours, PyTorch's decomposition, and the operator's own
CPU kernel for fp64. This module measures, and the judge decides.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_map

from zooparity.torch._kernels.registry import hint_for
from zooparity.torch._witness import references  # noqa: F401
from zooparity.torch._witness.calls import (
    FP32_UNIT,
    Invocation,
    NoWitnessError,
    functional_form,
    is_inexact,
    on_slow_paths,
    tensors_of,
    unit_of,
    widened,
)
from zooparity.torch._witness.nudges import NUDGE_UNITS, InnerNoise, Nudges, OperatorsUsed
from zooparity.torch._witness.references.base import REFERENCES, RERUN, Property, Reference
from zooparity.torch._witness.references.traits import with_traits
from zooparity.torch._witness.testimony import Testimony

DECOMPOSITION = "PyTorch's decomposition in fp64"

# A nudge of this size shows how large a result would be if its terms did not cancel.
_COARSE_UNIT = 2.0**-4
_LARGEST_WHOLE = 2**53


def testify(call: Invocation, factor_unit: float = 0) -> list[Testimony]:
    """Results that it says nothing of are the kernel's own state. Raises NoWitnessError.

    `factor_unit` is that of the format which settings let the call's products round to, if any.
    """
    with on_slow_paths(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if call.name in REFERENCES and (own := REFERENCES[call.name].testify):
            return own(call)
        path, values = _first_path(call)
        inputs = tensors_of(call.given)
        unit = max(unit_of(each.dtype) for each in [*inputs, *tensors_of(call.results)])
        unit = max(unit, factor_unit)
        testimonies = list(_testimonies(call, path, values, unit))
        if not testimonies:
            raise NoWitnessError("its witness gives no result")
        direct = [each for each in testimonies if each.result is not None]
        if direct and not path.is_exact and unit:
            _measure_spreads(call, path, direct, unit)
        if path.follows_conventions:
            _allow_conventions(call, direct)
        for each in direct:
            _round_as_stored(each, call.results[each.result or 0].dtype)
        return testimonies


def _first_path(call: Invocation) -> tuple[Reference, list[Any]]:
    if call.name in REFERENCES:
        path = with_traits(REFERENCES[call.name], call)
        values = _attempt(lambda: _run_reference(path, call))
        if values is not None:
            return path, values
    rerun = with_traits(Reference(Invocation.run, RERUN), call)
    if rerun.needs_reference and (reason := rerun.needs_reference(call)):
        raise NoWitnessError(reason)
    if (decomposition := decomposition_of(call)) is not None:
        with OperatorsUsed() as used:
            values = _attempt(lambda: call.run(decomposition))
        if values is not None and _fit(call, values) and not used.leads_back_to(call.name):
            path = replace(rerun, compute=lambda each: each.run(decomposition))
            return replace(path, method=DECOMPOSITION, follows_conventions=True), values
    if not _has_other_kernel(call):
        raise NoWitnessError(
            "its only witness would be the same kernel on the same values" + hint_for(call.name)
        )
    return rerun, _rerun(call)


def _run_reference(path: Reference, call: Invocation) -> list[Any]:
    values = path.compute(call)
    return list(values) if isinstance(values, list | tuple) else [values]


def _attempt(compute: Callable[[], list[Any]]) -> list[Any] | None:
    """None if this path does not take the call. A path may also rule out all the others."""
    try:
        return compute()
    except (NoWitnessError, MemoryError):
        raise
    except Exception:
        return None


def decomposition_of(call: Invocation) -> Any:
    if call.function is None:
        return None
    return torch._decomp.decomposition_table.get(functional_form(call.function))


def _has_other_kernel(call: Invocation) -> bool:
    tensors = tensors_of([call.given, call.results])
    return call.device_name != "cpu" or any(unit_of(each.dtype) >= FP32_UNIT for each in tensors)


def _rerun(call: Invocation) -> list[Any]:
    with torch.random.fork_rng(devices=[]):
        state = torch.get_rng_state()
        if (values := _attempt(call.run)) is None or not _fit(call, values):
            raise NoWitnessError("it has no form for fp64 on the CPU" + hint_for(call.name))
        # Nothing declares that an extension is random, or keeps a state.
        again = call.run() if "::" in call.name else values
        repeats = all(
            a is b or torch.allclose(a, b, 1e-9, 0, equal_nan=True)
            for a, b in zip(tensors_of(values), tensors_of(again), strict=True)
        )
        if not repeats or not torch.equal(state, torch.get_rng_state()):
            raise NoWitnessError("it gives other results each time")
    return values


def _fit(call: Invocation, values: list[Any]) -> bool:
    """Whether its first result has a value of the right size."""
    pairs = zip(call.results, values, strict=False)
    result, value = next(((a, b) for a, b in pairs if isinstance(a, torch.Tensor)), (None, None))
    return (
        result is not None and isinstance(value, torch.Tensor) and value.numel() == result.numel()
    )


def _testimonies(
    call: Invocation, path: Reference, values: list[Any], unit: float
) -> Iterator[Testimony]:
    for index, value in enumerate(values):
        result = call.results[index] if index < len(call.results) else None
        if isinstance(value, Property):
            yield _of_property(value, call, path.method, unit)
        elif not isinstance(result, torch.Tensor) or not isinstance(value, torch.Tensor):
            continue
        elif value.numel() != result.numel() or not result.numel():
            if index == 0 or (path.is_exact and result.numel()):
                sizes = torch.tensor([[value.numel()], [result.numel()]])
                covered = (index,) if result.numel() else ()
                yield Testimony(None, sizes[0], None, sizes[1], "size", covered, path.method)
        # Bytes beside a real result are a kernel's workspace.
        elif not (index and result.dtype == torch.uint8 and is_inexact(call.result)):
            value = _like(value, result)
            is_real = is_inexact(result) and not path.is_exact
            yield Testimony(index, value, method=path.method, unit=unit if is_real else 0)
            if result.dtype in (torch.int64, torch.uint64):
                yield from _of_low_bits(value, result, path.method)


def _like(value: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    kind = widened(result.dtype)
    plain = value.detach().reshape(result.shape)
    return (plain.real if plain.is_complex() and kind == torch.float64 else plain).to(kind)


def _of_low_bits(value: torch.Tensor, result: torch.Tensor, method: str) -> Iterator[Testimony]:
    """A trace holds 64-bit integers as fp64, which drops the last bits of a large one."""
    if value.double().abs().max() >= _LARGEST_WHOLE:
        exact, own = (each.to(torch.int64).numpy() & 0xFFFFFFFF for each in (value, result))
        yield Testimony(
            None, torch.as_tensor(exact), None, torch.as_tensor(own), "low_bits", method=method
        )


def _of_property(given: Property, call: Invocation, method: str, unit: float) -> Testimony:
    measured, value = torch.broadcast_tensors(given.measured, given.value)
    covered = tuple(index for index in given.covered if call.results[index].numel())
    testimony = Testimony(
        None, value.to(measured.dtype), None, measured, given.name, covered, method
    )
    if given.scale is not None:
        testimony.unit, testimony.spread = (
            unit,
            NUDGE_UNITS * unit * given.scale.expand(value.shape),
        )
        testimony.facts["reach"] = _rms(given.scale)
    return testimony


def _rms(values: torch.Tensor) -> float:
    sizes = values.abs().double().nan_to_num(0, 0).clamp(max=1e150)
    return float(sizes.square().mean().sqrt())


def _moves(
    call: Invocation,
    path: Reference,
    testimonies: list[Testimony],
    nudges: Nudges,
    units: tuple[float, float],
) -> Iterator[tuple[Testimony, torch.Tensor]]:
    """How far each result moves in one run. `units` are for the inputs, and the inner values."""
    nudged = nudges.arguments(call, units[0])
    # Nudged inputs may be outside the operator's domain.
    with InnerNoise(nudges, units[1]):
        values = _attempt(lambda: _run_reference(path, nudged))
    if values is None:
        return
    for each in testimonies:
        assert each.result is not None
        if (value := values[each.result]).numel() != each.value.numel():
            continue
        result = call.results[each.result]
        moved, exact = (_as_fp8(_like(x, result), result.dtype) for x in (value, each.value))
        if not is_inexact(moved):
            moved, exact = moved.double(), exact.double()
        move = (moved - exact).abs().nan_to_num_(0, 0)
        # A pole is a matter of rounding if a nudge leaves it.
        yield each, move.masked_fill_(exact.isinf() & moved.isfinite(), torch.inf)


def _measure_spreads(
    call: Invocation, path: Reference, testimonies: list[Testimony], unit: float
) -> None:
    # A kernel holds its inner values in fp32 or better, unless it is a series of kernels.
    inner = unit if path.has_stages else min(unit, FP32_UNIT)
    is_narrow_function = unit > FP32_UNIT and _is_smooth_function(call, path)
    of_inputs = unit / 4 if is_narrow_function else unit
    if path.keeps_inputs:
        # A nudge of the inputs could undo that of an inner value, and leave a tie untipped.
        of_inputs = 0 if path.has_stages else inner
    units = of_inputs, inner
    for seed in range(path.nudge_sets):
        for sign in (1, -1):
            for each, move in _moves(call, path, testimonies, Nudges(seed, sign), units):
                each.spread = move if each.spread is None else torch.maximum(each.spread, move)
    reals = [each for each in testimonies if each.unit]
    for each in reals if path.approximation_units and unit == FP32_UNIT else ():
        assert each.spread is not None
        each.spread += path.approximation_units * unit * each.value.abs()
    for each in reals:
        if path.additions and each.result == 0 and each.spread is not None and unit > FP32_UNIT:
            # Each addition rounds the whole partial sum, and a nudge moves only one term.
            each.spread *= (path.additions(call).sqrt() / NUDGE_UNITS).clamp(min=1)
        if path.hidden_error and each.result == 0 and each.spread is not None and unit > FP32_UNIT:
            each.spread += path.hidden_error(call).nan_to_num(0, 0).reshape(each.spread.shape)
        each.facts["terms"] = _most_terms(call, path, each.value)
    cancelling = [
        each
        for each in reals
        if each.spread is not None and _rms(each.spread) > 4 * NUDGE_UNITS * unit * _rms(each.value)
    ]
    if cancelling and not is_narrow_function and not (path.has_cells and unit > FP32_UNIT):
        units = _COARSE_UNIT, _COARSE_UNIT
        for each, move in _moves(call, path, cancelling, Nudges(2, 1), units):
            # Near a pole or a jump, a large nudge moves a result little further than a small one.
            assert each.spread is not None
            is_linear = move * unit >= each.spread * _COARSE_UNIT / 64
            reach = torch.minimum(move / _COARSE_UNIT, each.spread / unit) * is_linear
            each.facts["reach"] = _rms(reach) / NUDGE_UNITS


def _is_elementwise(call: Invocation, path: Reference) -> bool:
    tags = () if call.function is None else functional_form(call.function).tags
    return torch.Tag.pointwise in tags or path.is_elementwise


def _is_smooth_function(call: Invocation, path: Reference) -> bool:
    """Its 16-bit kernel rounds an argument once or twice at most, and that tips no choice."""
    has_threshold = any(isinstance(each, float) for each in call.arguments.values())
    return _is_elementwise(call, path) and not has_threshold and not path.is_step_function


def _most_terms(call: Invocation, path: Reference, result: torch.Tensor) -> float:
    # Each part of a complex number is a sum of products.
    if _is_elementwise(call, path):
        return 2 * any(each.is_complex() for each in tensors_of(call.arguments))
    inputs = tensors_of([x for name, x in call.arguments.items() if name not in path.flat_operands])
    return max((max([x.numel() / result.numel(), *x.shape]) for x in inputs), default=0)


def _allow_conventions(call: Invocation, testimonies: list[Testimony]) -> None:
    """Where a value is not finite, a formula and a kernel may differ with neither at fault."""
    values = [*tensors_of(call.arguments), *(each.value for each in testimonies)]
    if all(each.isfinite().all() for each in values if is_inexact(each)):
        return
    others = _attempt(call.run) or []
    for each in testimonies:
        assert each.result is not None
        other = others[each.result] if each.result < len(others) else None
        if not isinstance(other, torch.Tensor) or other.numel() != each.value.numel():
            continue
        other = _like(other, call.results[each.result])
        each.value = torch.where(each.value.isnan(), other, each.value)
        ours, theirs = tree_map(lambda x: x if is_inexact(x) else x.double(), (each.value, other))
        differs = ~torch.isclose(ours, theirs, 1e-6, 1e-12, equal_nan=True)
        spread = torch.zeros(differs.shape) if each.spread is None else each.spread
        each.spread = spread.masked_fill(differs, torch.inf)


def _as_fp8(value: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    is_fp8 = dtype.is_floating_point and dtype.itemsize == 1
    return value.float().to(dtype).double() if is_fp8 else value


def _round_as_stored(testimony: Testimony, dtype: torch.dtype) -> None:
    """The judge knows no fp8, and allows an exact result no rounding."""
    if is_inexact(testimony.value) and not testimony.unit:
        testimony.value = widened(testimony.value.to(dtype))
    testimony.value = _as_fp8(testimony.value, dtype)
