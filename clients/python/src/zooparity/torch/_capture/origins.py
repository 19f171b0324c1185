"""Tells a constant from a result that the recorder did not see being made.

Another thread, an extension or a generated kernel can hand the step a tensor without any operator
passing the recorder. Such a tensor is no input: its storage is new, and of unknown origin.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import compress
from typing import Any

import torch

from zooparity.torch._capture.storages import Storage, storage_of

# Of this process. They keep no storage alive.
_known: set[Storage] = set()


def note(values: Iterable[Any]) -> None:
    """The tensors among these may be read as constants."""
    for value in values:
        # `isinstance` would ask each object for its class, and some act on that.
        if issubclass(type(value), torch.Tensor):
            # It may have no storage, as a sparse tensor has not.
            with suppress(RuntimeError), torch._C.DisableTorchFunctionSubclass():
                _known.add(storage_of(value))


def note_plain(tensor: torch.Tensor) -> None:
    """As `note`, for one that the recorder has made."""
    _known.add(storage_of(tensor))


def instances_of(*kinds: type) -> list[Any]:
    """All that exist. It calls no method of theirs, and runs no bytecode for each object."""
    # `id` would call the process's audit hooks for each object, and some libraries install one.
    identity = object.__hash__
    classes, waiting = set(), list(kinds)
    while waiting:
        classes.add(identity(kind := waiting.pop()))
        waiting += type.__subclasses__(kind)
    objects = gc.get_objects()
    return list(compress(objects, map(classes.__contains__, map(identity, map(type, objects)))))


def note_all() -> None:
    """Notes each tensor that exists now, such as a global. Call it before `gc.freeze`."""
    note_storages(())
    note(instances_of(torch.Tensor))


@contextmanager
def noting_new() -> Iterator[None]:
    """For the compiler, which makes constants and an optimiser's state past the recorder."""

    def tensors() -> dict[int, Any]:
        return {id(x): x for x in gc.get_objects() if type(x) in (torch.Tensor, torch.nn.Parameter)}

    before = tensors()
    yield
    note(each for key, each in tensors().items() if key not in before)


def note_storages(storages: Iterable[Storage]) -> None:
    alive = [each for each in (*_known, *storages) if not each.expired()]
    _known.clear()
    _known.update(alive)


def is_known(tensor: torch.Tensor) -> bool:
    return storage_of(tensor) in _known
