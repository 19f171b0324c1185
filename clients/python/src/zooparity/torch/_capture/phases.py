"""Autograd has one backward pass. Where a gradient ends up tells the two phases apart."""

from __future__ import annotations

from collections import defaultdict

from zooparity.torch._capture.events import Event, operands_in
from zooparity.torch._capture.versions import Version
from zooparity.trace import Phase


def phases_of(
    events: list[Event], gradients: list[tuple[Version, Version]]
) -> dict[Event | Version, Phase]:
    """Of each event, and of each result of the backward pass.

    It is of the weights if it leads only to the gradient of one of its layer's.
    """
    own: dict[str, set[Version]] = defaultdict(set)
    for event in events:
        for operand in operands_in(event.arguments):
            names = (version := operand.version.settled()).given_as
            if (
                names
                and not names[1].startswith("input")
                and not (event.is_backward or event.is_update)
            ):
                own[event.scope.layer].update([] if event.launch or not event.name else [version])
                own[names[0]].add(version)

    leads_to: dict[Version, set[Version]] = defaultdict(set)
    for given, gradient in gradients:
        leads_to[gradient.settled()].add(given.settled())
    phases: dict[Event | Version, Phase] = {}
    for event in reversed(events):
        if not event.is_backward:
            phases[event] = "update" if event.is_update else "forward"
            continue
        by_result = {x.version: leads_to[x.version.settled()] for x in operands_in(event.results)}
        ends: set[Version] = set().union(*by_result.values())
        every: list[tuple[Event | Version, set[Version]]] = [*by_result.items(), (event, ends)]
        for key, reached in every:
            is_of_weights = len(reached) == 1 and reached <= _weights_of(event, own)
            phases[key] = "backward_weights" if is_of_weights else "backward_data"
        for operand in operands_in(event.arguments):
            # Two ends say as much as more would.
            leads_to[operand.version.settled()].update(list(ends)[:2])
    return phases


def _weights_of(event: Event, own: dict[str, set[Version]]) -> set[Version]:
    """A compiled kernel may do the work of several layers."""
    layers = {event.scope.layer, *(each.layer for each in event.fused)}
    return own[event.scope.layer] if len(layers) == 1 else set().union(*(own[x] for x in layers))
