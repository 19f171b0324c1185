"""One recorded call of an operator, with tensors again, and how to make it in fp64 on the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from zooparity.torch._capture.events import Event, flattened
from zooparity.torch._capture.operators import operator_of
from zooparity.torch._capture.versions import Operand, Unrecorded

FP32_UNIT = 2.0**-24
# A rerun would wait for other processes, or change what they hold.
_COLLECTIVES = ("c10d", "_c10d_functional", "c10d_functional", "_dtensor", "symm_mem")


class NoWitnessError(Exception):
    """Its text completes "the operator is unchecked, because"."""


def wide_type(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


def is_inexact(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def tensors_of(values: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def unit_of(dtype: torch.dtype) -> float:
    """0 for whole numbers. Nothing computes in fp8, so such a tensor counts as fp32 here."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0.0
    return FP32_UNIT if dtype.itemsize == 1 else float(torch.finfo(dtype).eps) / 2


def widened(value: Any) -> Any:
    """A contiguous copy of a tensor in fp64; or the type or device that goes with such copies."""
    if isinstance(value, torch.Tensor):
        plain = value.resolve_conj().resolve_neg()
        return plain.to(wide_type(value.dtype), memory_format=torch.contiguous_format, copy=True)
    if isinstance(value, torch.dtype):
        return wide_type(value)
    return torch.device("cpu") if isinstance(value, torch.device) else value


@dataclass(frozen=True)
class Invocation:
    """The arguments are attributes too, named as in the operator's schema."""

    name: str
    # None if PyTorch has no overload with these arguments.
    function: Any
    arguments: dict[str, Any]
    # As they were recorded, in their own types.
    results: list[Any]
    # Before any widening.
    given: dict[str, Any]
    # Where the recorded call ran: "cpu" or "cuda".
    device_name: str

    @staticmethod
    def of(event: Event) -> Invocation:
        if any(
            isinstance(each, Unrecorded) for each in tree_leaves([event.arguments, event.results])
        ):
            raise NoWitnessError(
                "it has a sparse, nested or quantised tensor, or one of a subclass"
            )
        given, results = tree_map(
            lambda each: each.tensor() if isinstance(each, Operand) else each,
            (event.arguments, event.results),
        )
        device = "cuda" if event.is_on_gpu else "cpu"
        return Invocation.from_tensors(
            event.name, event.function, given, flattened(results), device
        )

    @staticmethod
    def from_tensors(
        name: str, function: Any, given: dict[str, Any], results: list[Any], device: str
    ) -> Invocation:
        arguments = tree_map(widened, given)
        if arguments.get("pin_memory"):
            arguments["pin_memory"] = False
        return Invocation(name, function, arguments, results, given, device)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.arguments[name]
        except KeyError:
            raise AttributeError(name) from None

    @property
    def result(self) -> torch.Tensor:
        return self.results[0]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.arguments.get(name)
        return default if value is None else value

    def changed(self, /, **arguments: Any) -> Invocation:
        return replace(self, arguments=self.arguments | arguments)

    def run(self, implementation: Any = None) -> list[Any]:
        """Calls the operator, or a function of its signature. Returns a list like `results`."""
        if self.function is None or self.function.namespace in _COLLECTIVES:
            raise NoWitnessError("it cannot be run again")
        function = functional_form(self.function)
        operator = operator_of(function)
        arguments = {
            name: tree_map(_copied, value) if name in operator.written else value
            for name, value in self.arguments.items()
        }
        args, kwargs = split_arguments(function, arguments)
        returned = flattened((implementation or function)(*args, **kwargs))
        if operator.computes_numbers:
            returned = [each if each is None else torch.as_tensor(each) for each in returned]
        written = flattened([arguments[name] for name in operator.written])
        return returned + [
            each for each in written if each is not None and not any(each is r for r in returned)
        ]


def _copied(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value


def split_arguments(function: Any, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    parameters = function._schema.arguments
    return (
        [arguments[each.name] for each in parameters if not each.kwarg_only],
        {each.name: arguments[each.name] for each in parameters if each.kwarg_only},
    )


@cache
def functional_form(function: Any) -> Any:
    """The overload that returns what this one writes in place or to `out`; else itself."""
    operator = operator_of(function)
    packet = getattr(torch.ops.aten, operator.name, None) if function.namespace == "aten" else None
    if not operator.written or packet is None:
        return function

    def signature(overload: Any) -> list[tuple[str, str]]:
        return [
            (each.name, str(each.type)) for each in overload._schema.arguments if not each.is_out
        ]

    for overload in (getattr(packet, name) for name in packet.overloads()):
        if not operator_of(overload).written and signature(overload) == signature(function):
            return overload
    return function


@contextmanager
def on_slow_paths() -> Iterator[None]:
    """The settings of every witness: fp64, which oneDNN does not take, and no graph."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.set_default_dtype(default)
