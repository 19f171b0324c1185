"""The storages that Python code can write to past the dispatcher, as it can through NumPy."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch

from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._capture.patches import patched
from zooparity.torch._capture.storages import storage_of

# These methods fill a tensor from a Python function.
_FILL_BY_PYTHON = "apply_", "map_", "map2_"


class SharedMemory:
    """Only what the step's own thread has shared counts."""

    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._storages: set[Any] = set()

    def __contains__(self, tensor: torch.Tensor) -> bool:
        return bool(self._storages) and storage_of(tensor) in self._storages

    def add(self, tensor: torch.Tensor) -> None:
        if threading.get_ident() == self._thread and is_recordable(tensor) and tensor.is_cpu:
            self._storages.add(storage_of(tensor))

    def patches(self) -> Iterator[AbstractContextManager[None]]:
        """While these are entered, the methods that share a tensor add it."""
        to_numpy = torch.Tensor.numpy

        def numpy(tensor: torch.Tensor, /, **kwargs: Any) -> Any:
            array = to_numpy(tensor, **kwargs)
            self.add(tensor)
            return array

        yield patched(torch.Tensor, "numpy", numpy)
        for name in _FILL_BY_PYTHON:
            yield patched(torch.Tensor, name, self._adding(getattr(torch.Tensor, name)))

    def _adding(self, write: Any) -> Any:
        def noted(tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
            self.add(tensor)
            return write(tensor, *args, **kwargs)

        return noted
