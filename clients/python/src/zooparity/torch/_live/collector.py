"""Keeps a recording from setting off full passes of Python's garbage collector."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# With Python's defaults, a million new objects. A step of a large model makes a fifth of that.
_YOUNG_PASSES = 1500


@contextmanager
def keeping_objects_young() -> Iterator[None]:
    """Only the youngest generation is collected meanwhile, unless the work is very long.

    What reaches the oldest one counts towards a pass over all objects, even if it is freed soon.
    With PyTorch imported, such a pass takes as long as recording a step does.
    """
    before = gc.get_threshold()
    ours = before[0], max(before[1], _YOUNG_PASSES), before[2]
    gc.set_threshold(*ours)
    try:
        yield
    finally:
        # The program may have chosen others since.
        now = gc.get_threshold()
        if now[1] == ours[1]:
            gc.set_threshold(now[0], before[1], now[2])
