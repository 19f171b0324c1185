"""Progress for a callback, or as one line that a terminal redraws."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from zooparity._text import printable
from zooparity.v1.service_pb2 import Progress

OnProgress: TypeAlias = Callable[[Progress], object]

_WIPE_LINE = "\r\x1b[K"
_BAR_WIDTH = 20


@contextmanager
def showing(progress: OnProgress | bool) -> Iterator[OnProgress]:
    """True stands for a line on standard error, if that is a terminal."""
    if callable(progress):
        yield progress
    elif progress and sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        try:
            yield _draw
        finally:
            _replace_line("")
    else:
        yield lambda _: None


def _draw(progress: Progress) -> None:
    filled = min(_BAR_WIDTH * progress.done // progress.total, _BAR_WIDTH) if progress.total else 0
    line = f"[{'#' * filled:.<{_BAR_WIDTH}}] {printable(progress.activity)}"
    # A line that wraps can no longer be wiped.
    _replace_line(line[: _columns() - 1])


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except OSError:
        return 80


def _replace_line(text: str) -> None:
    print(_WIPE_LINE + text, end="", file=sys.stderr, flush=True)
