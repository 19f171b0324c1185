"""Finds the part of a graph in which it first leaves its program."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict

import torch
from torch import Tensor

from zooparity.torch._capture.events import Event, FusedOperation, operands_in
from zooparity.torch._capture.versions import Version
from zooparity.torch._compiled.calls import GraphCall, Key, Tape
from zooparity.torch._compiled.replay import Replay
from zooparity.torch._witness.calls import is_inexact, on_slow_paths

_AGREEMENT = 1e-6


def operations_behind(call: GraphCall, key: Key) -> list[FusedOperation]:
    """The user's operations that a result is computed from, in its own pass."""
    assert call.eager is not None
    events = call.eager.ancestors(_versions_of(call.eager, key))
    events = [each for each in events if each.is_backward] or events
    return list(dict.fromkeys(FusedOperation(x.name, x.scope.layer, x.source) for x in events))


def first_stray(call: GraphCall, key: Key, unfollowed: set[Event]) -> list[FusedOperation]:
    """The first of these on the way to a result, with the others of its module."""
    assert call.eager is not None
    behind = call.eager.ancestors(_versions_of(call.eager, key))
    strays = [each for each in behind if each in unfollowed]
    strays = [each for each in strays if each.is_backward] or strays
    own = (each for each in strays if each.scope.layer == strays[0].scope.layer)
    return list(dict.fromkeys(FusedOperation(x.name, x.scope.layer, x.source) for x in own))


def unfollowed_by_graph(call: GraphCall) -> set[Event]:
    """The program's operations that the graph does not follow.

    It follows one if it has the same values in any layout, if only inside a kernel, or if it
    follows a later one that is computed from them.
    """
    assert call.eager is not None
    of_graph: dict[int, list[float]] = defaultdict(list)
    of_program: dict[Event, tuple[int, float]] = {}

    def note_of_graph(_: Event, values: Tensor) -> None:
        bisect.insort(of_graph[values.numel()], _mark(values))

    def note_of_program(event: Event, values: Tensor) -> None:
        # A constant or a mask may be the same by chance.
        if is_inexact(values) and (values.numel() == 1 or values.ne(values.flatten()[0]).any()):
            of_program.setdefault(event, (values.numel(), _mark(values)))

    def is_followed(size: int, mark: float) -> bool:
        marks = of_graph[size]
        place = bisect.bisect_left(marks, mark * (1 - _AGREEMENT))
        return mark > 0 and place < len(marks) and marks[place] <= mark * (1 + _AGREEMENT)

    with on_slow_paths(), torch.random.fork_rng(devices=[]):
        Replay(call.compiled, note_of_graph).run()
        Replay(call.eager, note_of_program).run()
    followed = [event for event, described in of_program.items() if is_followed(*described)]
    # A mask that is right says nothing of the values beside it. Nor does a gradient, which may take
    # no more than a sign from them.
    right: set[Event] = set()
    for is_backward in (False, True):
        own = [each.results for each in followed if each.is_backward == is_backward]
        results = {each.version.settled() for each in operands_in(own)}
        behind = call.eager.ancestors(results, through_masks=False)
        right |= {each for each in behind if each.is_backward == is_backward}
    return of_program.keys() - right


def _mark(values: Tensor) -> float:
    """The same for the same values in any order, and never negative."""
    reals = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    reals = (reals if is_inexact(reals) else reals.double()).nan_to_num(0, 0, 0).clamp(-1e30, 1e30)
    return float(reals.abs().sum() + reals.sum() / math.pi)


def _versions_of(tape: Tape, key: Key) -> set[Version]:
    return {each.version.settled() for each in operands_in(tape.probes().get(key, []))}
