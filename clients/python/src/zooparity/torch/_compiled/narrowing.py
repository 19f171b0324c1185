"""Finds the part of a graph in which it first leaves its program."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict

import torch
from torch import Tensor

from zooparity.torch._capture.events import Event, FusedOperation, operands_in
from zooparity.torch._capture.memory import Version
from zooparity.torch._compiled.calls import GraphCall, Key, Tape
from zooparity.torch._compiled.replay import Replay
from zooparity.torch._witness.calls import is_inexact, on_slow_paths

_AGREEMENT = 1e-6


def operations_behind(call: GraphCall, key: Key) -> list[FusedOperation]:
    """The user's operations that a result is computed from, in its own pass."""
    assert call.eager is not None
    events = _ancestors(call.eager, _versions_of(call.eager, key))
    events = [each for each in events if each.is_backward] or events
    return list(dict.fromkeys(FusedOperation(x.name, x.scope.layer, x.source) for x in events))


def first_stray(call: GraphCall, key: Key) -> list[FusedOperation]:
    """The operations of the first kernel on the way to a wrong result whose values are not right.

    A value is right if the program has it too, in any layout, or if a right one follows from it.
    """
    assert call.eager is not None
    of_program: dict[int, list[float]] = defaultdict(list)
    of_graph: dict[Event, list[tuple[int, float]]] = defaultdict(list)
    with on_slow_paths(), torch.random.fork_rng(devices=[]):
        Replay(call.eager, lambda _, x: bisect.insort(of_program[x.numel()], _mark(x))).run()
        Replay(call.compiled, lambda event, x: of_graph[event].append((x.numel(), _mark(x)))).run()

    def is_right(size: int, mark: float) -> bool:
        marks = of_program[size]
        place = bisect.bisect_left(marks, mark * (1 - _AGREEMENT))
        return place < len(marks) and marks[place] <= mark * (1 + _AGREEMENT)

    right = [event for event, values in of_graph.items() if all(is_right(*x) for x in values)]
    results = {x.version.settled() for event in right for x in operands_in(event.results)}
    vouched = set(_ancestors(call.compiled, results))
    strays = [
        x for x in _ancestors(call.compiled, _versions_of(call.compiled, key)) if x not in vouched
    ]
    # A kernel may store what the program never has, such as partial sums. Its reader counts too.
    for place, event in enumerate(strays):
        if any(of_program[size] for size, _ in of_graph[event]):
            return list(dict.fromkeys(x for each in strays[: place + 1] for x in each.fused))
    return []


def _mark(values: Tensor) -> float:
    """The same for the same values in any order, and never negative."""
    reals = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    reals = (reals if is_inexact(reals) else reals.double()).nan_to_num(0, 0, 0).clamp(-1e30, 1e30)
    return float(reals.abs().sum() + reals.sum() / math.pi)


def _versions_of(tape: Tape, key: Key) -> set[Version]:
    return {each.version.settled() for each in operands_in(tape.probes().get(key, []))}


def _ancestors(tape: Tape, versions: set[Version]) -> list[Event]:
    """In order: the events that these versions are computed by."""
    found = []
    for event in reversed(tape.events()):
        if any(each.version.settled() in versions for each in operands_in(event.results)):
            found.append(event)
            versions |= {each.version.settled() for each in operands_in(event.arguments)}
    return found[::-1]
