"""Puts the witnesses' measurements to the judge, as a rule puts an operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from zooparity.torch._capture.arithmetic import arithmetic_of
from zooparity.torch._capture.events import Event, Mask, Node, flattened, operands_in
from zooparity.torch._capture.versions import Operand
from zooparity.torch._rules.base import Operation
from zooparity.torch._witness.calls import Invocation, NoWitnessError
from zooparity.torch._witness.derivatives import testify_to_derivative
from zooparity.torch._witness.distributions import testify_to_draw, testify_to_mask
from zooparity.torch._witness.operators import testify
from zooparity.torch._witness.references.base import REFERENCES
from zooparity.torch._witness.testimony import Testimony

_Result = TypeVar("_Result")


def witness_operator(event: Event, factor_unit: float) -> list[Operation]:
    """Each of these raises NoWitnessError."""
    if event.operator and event.operator.draws(event.arguments) and event.name not in REFERENCES:
        raise NoWitnessError("it draws random numbers inside the kernel")
    return _of_event(event, lambda call: testify(call, factor_unit), arithmetic_of(event))


def witness_draw(event: Event) -> list[Operation]:
    return _of_event(event, testify_to_draw, 0)


def witness_mask(mask: Mask) -> list[Operation]:
    return [testify_to_mask(mask).operation([], [], 0)]


def witness_derivative(node: Node, factor_unit: float) -> list[Operation]:
    inputs = [each for each in node.input_gradients if isinstance(each, Operand)]
    testimonies = measured(lambda: testify_to_derivative(node, factor_unit))
    return [each.operation(inputs, [], 0) for each in testimonies]


def _of_event(
    event: Event, measure: Callable[[Invocation], list[Testimony]], arithmetic: float
) -> list[Operation]:
    testimonies = measured(lambda: measure(Invocation.of(event)))
    inputs, results = [*operands_in(event.arguments)], flattened(event.results)
    return [each.operation(inputs, results, arithmetic / len(testimonies)) for each in testimonies]


def measured(measure: Callable[[], _Result]) -> _Result:
    """One witness that breaks down must not take the other operators' verdicts with it."""
    try:
        return measure()
    except (NoWitnessError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise NoWitnessError(f"its witness failed with {cause}") from error
