"""Splits an operator on lists of tensors into one event for each place in the lists.

Each part then has the rule of the plain operator, and belongs to one parameter's module.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

import torch

from zooparity.torch._capture.events import Event
from zooparity.torch._capture.operators import operator_of
from zooparity.torch._capture.versions import Operand, Unrecorded

_FOREACH = "_foreach_"
_FUSED = {"_fused_adam", "_fused_adamw", "_fused_sgd", "_fused_adagrad"}
_UNSCALE = "_amp_foreach_non_finite_check_and_unscale"

# The plain operator's name for the second operand, where that is not "other".
_SECOND = {
    **dict.fromkeys(["addcmul", "addcdiv"], "value"),
    "pow": "exponent",
    "clamp_min": "min",
    "clamp_max": "max",
}
_SYNONYMS = {"tensors1": "end", "weights": "weight"}
# With a number for the second operand.
_BOUNDS = {"maximum": "clamp_min", "minimum": "clamp_max"}


def split(event: Event) -> list[Event]:
    """Any other event stays whole."""
    if not event.name.startswith(_FOREACH) and event.name not in (*_FUSED, _UNSCALE):
        return [event]
    results = [each for each in event.results if each is not None]
    if event.name in _FUSED:
        return _of_optimizer(event, results)
    if event.name == _UNSCALE:
        return _of_unscaling(event, results)
    lists = [len(each) for each in event.arguments.values() if isinstance(each, list)]
    if any(length != len(results) for length in lists):
        return [event]
    return [_of_foreach(_alone(event, place), place, each) for place, each in enumerate(results)]


def _alone(event: Event, place: int) -> Event:
    """Notes the call of the same operator with one place of each list, for a reproducer."""
    arguments = {
        key: value[place : place + 1] if isinstance(value, list) else value
        for key, value in event.arguments.items()
    }
    return replace(event, whole=(event.function, arguments))


def _plain(event: Event, name: str, arguments: dict[str, Any], result: Any) -> Event:
    kinds = tuple((key, isinstance(each, Operand | Unrecorded)) for key, each in arguments.items())
    function = _overload_of(name, kinds)
    defaults = operator_of(function).parameters if function else {}
    return replace(
        event, name=name, function=function, arguments=defaults | arguments, results=[result]
    )


def _of_foreach(event: Event, place: int, result: Any) -> Event:
    name, arguments = event.name.removeprefix(_FOREACH), {}
    for key, value in event.arguments.items():
        if isinstance(value, list):
            value = value[place]
        elif key == "scalars":
            # One tensor holds the numbers of all places.
            value = replace(
                value, shape=(), strides=(), offset=value.offset + place * value.strides[0]
            )
        if key in ("scalar", "scalars", "other"):
            name = name if isinstance(value, Operand) else _BOUNDS.get(name, name)
            key = _SECOND.get(name, "other")
        arguments[_SYNONYMS.get(key, key)] = value
    return _plain(event, "linalg_vector_norm" if name == "norm" else name, arguments, result)


@cache
def _overload_of(name: str, kinds: tuple[tuple[str, bool], ...]) -> Any:
    """The one that has these parameters, and takes a tensor wherever one is given."""
    packet = getattr(torch.ops.aten, name, None)
    for overload in (getattr(packet, each) for each in (packet.overloads() if packet else ())):
        parameters = {each.name: each for each in overload._schema.arguments}
        fits = all(
            key in parameters and ("Tensor" in str(parameters[key].type)) == is_tensor
            for key, is_tensor in kinds
        )
        others = [each for key, each in parameters.items() if key not in dict(kinds)]
        if fits and not overload._schema.is_mutable and all(x.has_default_value() for x in others):
            return overload
    return None


def _of_optimizer(event: Event, results: list[Any]) -> list[Event]:
    count = len(event.arguments["self"])
    if len(results) % count:
        return [event]

    def part(place: int) -> Event:
        arguments = {
            key: (value[place] if value else None) if isinstance(value, list) else value
            for key, value in event.arguments.items()
        }
        return replace(
            _alone(event, place), function=None, arguments=arguments, results=results[place::count]
        )

    return [part(place) for place in range(count)]


def _of_unscaling(event: Event, results: list[Any]) -> list[Event]:
    gradients, factor = event.arguments["self"], event.arguments["inv_scale"]
    check = replace(event, name="non_finite_check", function=None, results=results[-1:])
    products = [
        _plain(
            event, "mul", {"self": gradient, "other": replace(factor, shape=(), strides=())}, result
        )
        for gradient, result in zip(gradients, results, strict=False)
    ]
    return [*products, check]
