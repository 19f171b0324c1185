"""Gives a rerun the random numbers that the test had."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from zooparity.torch._capture.modes import without_modes
from zooparity.torch._generators import States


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
        with without_modes():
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
