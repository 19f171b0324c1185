"""Tells the operators that update the weights, and places each at its parameter's module."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from zooparity.torch._capture.events import Event, operands_in
from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._capture.modules import ROOT, ModuleCall
from zooparity.torch._capture.storages import storage_of
from zooparity.torch._case import Case, tensors_in


class Updates:
    """`layers` has the layer of each parameter, by its id."""

    def __init__(self, case: Case, layers: dict[int, str]) -> None:
        self._case = case
        self._layers = layers
        self._optimizers_at_work = 0
        # The latest of those, and how many of its parameters had a state when that was last seen.
        self._optimizer: torch.optim.Optimizer | None = None
        self._states_seen = 0
        # By storage: the layer of each parameter, and of each tensor that belongs to one.
        self._owners: dict[Any, str] = {}
        # The storages of the finished gradients, and of what was computed from them.
        self._of_gradients: set[Any] = set()

    @property
    def is_under_way(self) -> bool:
        return self._optimizers_at_work > 0 or self._case.is_updating

    @contextmanager
    def watching(self) -> Iterator[None]:
        def enter(optimizer: torch.optim.Optimizer, *_: Any) -> None:
            self._optimizers_at_work += 1
            self._optimizer, self._states_seen = optimizer, 0
            self._own_new_states()

        def leave(*_: Any) -> None:
            self._optimizers_at_work -= 1
            self._optimizer = None

        with register_optimizer_step_pre_hook(enter), register_optimizer_step_post_hook(leave):
            yield

    def note_gradient(self, leaf: torch.Tensor) -> None:
        """Call it after a backward pass."""
        if id(leaf) in self._layers and is_recordable(leaf.grad):
            self._own([leaf, leaf.grad], self._layers[id(leaf)])
            self._of_gradients.add(storage_of(leaf.grad))

    def owner_of(self, storage: Any) -> str:
        return self._owners.get(storage, ROOT)

    def place(self, event: Event) -> None:
        """Moves the event to its parameter's layer, if it is part of an update."""
        if event.is_backward or event.scope.layer != ROOT:
            return
        read = [each.version.storage for each in operands_in(event.arguments)]
        written = [each.version.storage for each in operands_in(event.results)]
        if not self.is_under_way and self._of_gradients.isdisjoint([*read, *written]):
            return
        self._own_new_states()
        layers = {self._owners.get(each, ROOT) for each in [*read, *written]} - {ROOT}
        layer = layers.pop() if len(layers) == 1 else ROOT
        event.is_update, event.scope = True, ModuleCall(layer)
        for storage in written:
            if storage not in self._owners:
                self._owners[storage] = layer
                self._of_gradients.update([] if self.is_under_way else [storage])

    def _own_new_states(self) -> None:
        """An optimiser makes its states in its first step. The last may have been unfinished."""
        states = self._optimizer.state if self._optimizer else {}
        unsure = len(states) - max(self._states_seen - 1, 0)
        for parameter, state in islice(reversed(states.items()), max(unsure, 0)):
            self._own(state, self._layers.get(id(parameter), ROOT))
        self._states_seen = len(states)

    def _own(self, values: Any, layer: str) -> None:
        for tensor in filter(is_recordable, tensors_in(values)):
            self._owners[storage_of(tensor)] = layer
