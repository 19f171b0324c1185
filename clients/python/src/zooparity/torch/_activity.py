"""Shows on a terminal what long work is doing, and for how long it has done so."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from zooparity._progress import showing
from zooparity.v1.service_pb2 import Progress

# Work that is done sooner shows nothing.
_SECONDS = 1


@contextmanager
def activity(text: str, done: int = 0, total: int = 0) -> Iterator[Progress]:
    """The caller may change the fields of what it gets, as the work goes on."""
    state = Progress(activity=text, done=done, total=total)
    began, ended = time.monotonic(), threading.Event()

    def tick() -> None:
        with ExitStack() as stack:
            show = None
            while not ended.wait(_SECONDS):
                show = show or stack.enter_context(showing(True))
                line = f"{state.activity} ({time.monotonic() - began:.0f} s)"
                show(Progress(activity=line, done=state.done, total=state.total))

    ticker = threading.Thread(target=tick, name="zooparity progress", daemon=True)
    ticker.start()
    try:
        yield state
    finally:
        ended.set()
        ticker.join()
