"""Chooses a reproducer's arguments, and what it holds the result against. This runs in a worker.

The judge has already found the fault. The measurements here only decide whether a smaller call
still shows it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_map

from zooparity.torch._capture.events import Event, Node, flattened
from zooparity.torch._capture.operators import operator_of
from zooparity.torch._capture.versions import Operand
from zooparity.torch._devices import Device, Settings
from zooparity.torch._reproducers import operands
from zooparity.torch._reproducers.operands import Stated, literal
from zooparity.torch._reproducers.script import COMPARISON, GRADIENT, RECURRENCE, Script
from zooparity.torch._rules.products import DROPOUT_FACTORS
from zooparity.torch._witness.calls import (
    FP32_UNIT,
    Invocation,
    NoWitnessError,
    functional_form,
    on_slow_paths,
    split_arguments,
    unit_of,
    widened,
)
from zooparity.torch._witness.nudges import NUDGE_UNITS
from zooparity.torch._witness.operators import decomposition_of, testify

_MOST_TRIES = 40
_LONGEST_KERNEL_NAME = 240
# These operands follow from the others, so a call with other values for them would be invalid.
_DERIVED = {"logsumexp", "workspace", "reserve", "log_alpha", "indices", "offsets", "pivots"}


@dataclass(frozen=True)
class _Failure:
    """A call whose result is far from its witness's."""

    arguments: dict[str, Any]
    call: Invocation
    want: torch.Tensor
    # The largest of any element, and the most that one unit of rounding moves any.
    error: float
    bound: float

    @property
    def units(self) -> float:
        return self.error / self.bound if self.bound else torch.inf * (self.error > 0)

    @property
    def most_units(self) -> int:
        """Of rounding, that any right kernel could need."""
        units = (unit_of(x.dtype) for x in self.call.results if isinstance(x, torch.Tensor))
        return 2**4 if max(units) > FP32_UNIT else 2**12

    @property
    def tolerance(self) -> float:
        """Far from both, and no more than a right kernel could need."""
        return (
            float(min((self.error * self.bound) ** 0.5, self.most_units * self.bound))
            if self.bound
            else 0
        )


def scripts_for(
    origin: Event | Node, result: Any, finding: list[str], device: Device, settings: Settings
) -> Iterator[str]:
    """Each is better than the one before. A smaller call may crash, so save each as it comes."""
    event = origin.tape[0] if isinstance(origin, Node) else origin
    function, given = event.whole or (event.function, event.arguments)
    has_mask = DROPOUT_FACTORS in given
    if function is None or (operator_of(function).draws(given) and not has_mask):
        return
    if isinstance(origin, Node) or any(
        given[name] is None for name in operator_of(function).unread
    ):
        function = functional_form(function)
    names = operator_of(function).parameters
    given = {name: value for name, value in given.items() if name in names}
    arguments = operands.stated(
        tree_map(lambda each: each.tensor() if isinstance(each, Operand) else each, given)
    )
    results = flattened(event.results)
    index = next((place for place, each in enumerate(results) if each is result), 0)
    state = event.generator.state.tolist() if event.generator else None
    script = Script(finding, device, settings, function, index, state)
    if isinstance(origin, Node):
        moved = [name for name, each in given.items() if any(each is x for x in origin.inputs)]
        tolerance = max(2.0**-12, 16 * unit_of(results[0].dtype))
        yield script.text(arguments, GRADIENT.format(names=moved, tolerance=tolerance))
        return

    recorded = Invocation.of(event)
    failure = _measure(arguments, recorded, index)
    if failure is None or failure.units < (4 if unit_of(results[index].dtype) > FP32_UNIT else 16):
        wrong = recorded.results[index]
        check = RECURRENCE.format(wrong=literal(Stated.of(wrong)), rtol=4 * unit_of(wrong.dtype))
        yield script.text(arguments, check)
        return
    may_rerun = event.whole is None and not has_mask
    yield script.text(arguments, _comparison(failure, index, may_rerun))
    if may_rerun and _DERIVED.isdisjoint(arguments):
        failure = _simplest(failure, script)
    check = _comparison(failure, index, may_rerun)
    yield script.text(failure.arguments, check)
    if device.kind == "cuda":
        kernels = [f"kernel {name}" for name in _kernels_of(script, failure.arguments)]
        yield replace(script, finding=[*finding, *kernels]).text(failure.arguments, check)


def _kernels_of(script: Script, arguments: dict[str, Any]) -> list[str]:
    """Those that the call launches on a GPU, as a profiler names them."""
    args, kwargs = split_arguments(script.function, operands.tensors(arguments, script.device.name))
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, acc_events=True) as profile:
        script.function(*args, **kwargs)
        torch.cuda.synchronize()
    launched = (each for each in profile.events() if each.device_type.name == "CUDA")
    return list(dict.fromkeys(each.name[:_LONGEST_KERNEL_NAME] for each in launched))


def _largest_error(got: torch.Tensor, want: torch.Tensor) -> float:
    if got.dtype == want.dtype == torch.int64:
        return float((got - want).abs().max())
    got, want = (
        widened(each).to(torch.promote_types(want.dtype, torch.float64)) for each in (got, want)
    )
    is_same = (got == want) | (got.isnan() & want.isnan())
    return float((got - want).abs().masked_fill(is_same, 0).nan_to_num(torch.inf, torch.inf).max())


def _measure(arguments: dict[str, Any], call: Invocation, index: int) -> _Failure | None:
    try:
        [said] = (each for each in testify(call) if each.result == index)
    except (NoWitnessError, ValueError):
        return None
    bounds = said.unit * widened(said.value * 1.0).abs()
    bounds = bounds if said.spread is None else bounds + said.spread / NUDGE_UNITS
    error = _largest_error(call.results[index], said.value)
    return _Failure(arguments, call, said.value, error, float(bounds.nan_to_num(0, 0).max()))


def _simplest(failure: _Failure, script: Script) -> _Failure:
    # Rounding alone must not pass for the fault.
    least_units = min(failure.units / 2, 2 * failure.most_units)

    def attempt(arguments: dict[str, Any]) -> _Failure | None:
        # PyTorch refuses most of the shapes that do not go together.
        with suppress(RuntimeError, IndexError, ValueError):
            given = operands.tensors(arguments, "cpu")
            call = Invocation.from_tensors(
                failure.call.name, script.function, given, [], script.device.kind
            )
            results = replace(call, arguments=operands.tensors(arguments, script.device.name)).run()
            results = [each if each is None else each.cpu() for each in results]
            found = _measure(arguments, replace(call, results=results), script.result)
            return found if found and found.units >= least_units else None
        return None

    tries, candidates = 0, operands.smaller(failure.arguments)
    while (tries := tries + 1) <= _MOST_TRIES and (arguments := next(candidates, None)):
        if found := attempt(arguments):
            failure, candidates = found, operands.smaller(arguments)
    return attempt(operands.seeded(failure.arguments)) or failure


def _comparison(failure: _Failure, index: int, may_rerun: bool) -> str:
    """A maintainer would rather see the right values computed than be given them."""
    decomposition = decomposition_of(failure.call)
    ways = [(None, "OPERATOR", "The same operator on the CPU, on contiguous copies in fp64.")]
    if decomposition and failure.call.function is functional_form(failure.call.function):
        text = "torch._decomp.decomposition_table[OPERATOR]"
        ways.append((decomposition, text, "PyTorch's own decomposition of the operator, in fp64."))
    for implementation, text, explanation in ways if may_rerun else ():
        with suppress(Exception), on_slow_paths():
            value = failure.call.run(implementation)[index].reshape(failure.want.shape)
            if _largest_error(value, failure.want) <= failure.tolerance / 4:
                want = f"result_of({text}, in_fp64(arguments()))"
                return COMPARISON.format(
                    explanation=explanation, want=want, tolerance=failure.tolerance
                )
    return COMPARISON.format(
        explanation="Worked out in fp64 from the operator's definition.",
        want=literal(Stated.of(failure.want.contiguous())),
        tolerance=failure.tolerance,
    )
