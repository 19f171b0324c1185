"""Disturbs the timing of a step, so that a race shows in more of its runs."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from zooparity.torch._devices import Device

_LONGEST_BURST_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.002
_SHARE_OF_PAUSES = 0.25
# About. Only the order of magnitude matters.
_GPU_CYCLES_PER_SECOND = 1.5e9
_RIVAL_ELEMENTS = 1 << 20


@contextmanager
def stressing(device: Device) -> Iterator[Callable[[], None]]:
    """Another thread competes for the device in bursts. Yields a pause for before each operator.

    On a GPU the pause is in the current stream, so that work on other streams overtakes it.
    """
    # The step's own generators are left alone.
    chance, stop = random.Random(), threading.Event()

    def pause() -> None:
        if chance.random() >= _SHARE_OF_PAUSES:
            return
        seconds = chance.uniform(0, _LONGEST_PAUSE_SECONDS)
        if device.kind == "cuda":
            torch.cuda._sleep(int(seconds * _GPU_CYCLES_PER_SECOND))
        else:
            time.sleep(seconds)

    def compete() -> None:
        stream = torch.cuda.Stream(device.name) if device.kind == "cuda" else None
        with torch.cuda.stream(stream):
            values = torch.ones(_RIVAL_ELEMENTS, device=device.name)
            while not stop.wait(chance.uniform(0, _LONGEST_BURST_SECONDS)):
                end = time.monotonic() + chance.uniform(0, _LONGEST_BURST_SECONDS)
                while time.monotonic() < end:
                    values.cos_()

    rival = threading.Thread(target=compete, daemon=True)
    rival.start()
    try:
        yield pause
    finally:
        stop.set()
        rival.join()
