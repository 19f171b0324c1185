"""Gives a rerun the random numbers that the test had."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes


@dataclass(frozen=True)
class States:
    """Of the global generators."""

    python: Any
    numpy: Any
    cpu: torch.Tensor
    # Empty while CUDA has not started.
    gpus: list[torch.Tensor]

    @staticmethod
    def now() -> States:
        gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        return States(random.getstate(), np.random.get_state(False), torch.get_rng_state(), gpus)

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(self.cpu)
        if self.gpus:
            torch.cuda.set_rng_state_all(self.gpus)
        elif torch.cuda.is_initialized():
            for generator in torch.cuda.default_generators:
                generator.manual_seed(generator.initial_seed())


class Seeds:
    """Of one test. A checkpoint saves the states at its first visit, and later restores them."""

    def __init__(self) -> None:
        self._states: dict[object, States] = {}
        self._reached: object = None
        # What NumPy took from the system for generators without a seed, by checkpoint and in order.
        self._entropy: dict[tuple[object, int], int] = {}
        self._draws = 0

    def checkpoint(self, key: object) -> None:
        self._reached, self._draws = key, 0
        with _disable_current_modes():
            if key in self._states:
                self._states[key].restore()
            else:
                self._states[key] = States.now()

    @contextmanager
    def watching_entropy(self) -> Iterator[None]:
        draw = vars(np.random.bit_generator)["randbits"]

        def repeated(bits: int) -> int:
            self._draws += 1
            return self._entropy.setdefault((self._reached, self._draws), draw(bits))

        with patch.object(np.random.bit_generator, "randbits", repeated):
            yield
