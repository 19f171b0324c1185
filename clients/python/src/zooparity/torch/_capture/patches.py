"""The recorder's patches of PyTorch. The compiler must not see them, or it would trace them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

_applied: list[Any] = []


def apply(owner: Any, name: str, value: Any) -> Any:
    """For the life of the process."""
    patcher = patch.object(owner, name, value)
    patcher.__enter__()
    _applied.append(patcher)
    return patcher


@contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    patcher = apply(owner, name, value)
    try:
        yield
    finally:
        _applied.remove(patcher)
        patcher.__exit__(None, None, None)


@contextmanager
def suspended() -> Iterator[None]:
    held, _applied[:] = _applied[:], []
    for patcher in reversed(held):
        patcher.__exit__(None, None, None)
    try:
        yield
    finally:
        for patcher in held:
            patcher.__enter__()
        _applied[:0] = held
