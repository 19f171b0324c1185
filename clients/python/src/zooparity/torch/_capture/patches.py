"""The recorder's patches of PyTorch. The compiler must not see them, or it would trace them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

_applied: list[Any] = []
# By the name of an attribute: the code of each function that has been patched under it.
replaced: dict[str, set[Any]] = {"__call__": {torch.nn.Module._wrapped_call_impl.__code__}}


def pass_on(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls the user's code from a patch, so that the compiler takes it for the user's."""
    return function(*args, **kwargs)


def apply(owner: Any, name: str, value: Any) -> Any:
    """Returns what `undo` takes."""
    if code := getattr(getattr(owner, name), "__code__", None):
        replaced.setdefault(name, set()).add(code)
    patcher = patch.object(owner, name, value)
    patcher.__enter__()
    _applied.append(patcher)
    return patcher


def undo(patcher: Any) -> None:
    _applied.remove(patcher)
    patcher.__exit__(None, None, None)


@contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    patcher = apply(owner, name, value)
    try:
        yield
    finally:
        undo(patcher)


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
