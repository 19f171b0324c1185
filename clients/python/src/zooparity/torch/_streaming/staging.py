"""Memory that the recorder shares with the judge, and fills with the tensors of one window."""

from __future__ import annotations

import base64
import ctypes
import mmap
import os
from functools import cache
from typing import Any, Protocol

import torch

from zooparity.trace import Json

_HANDLE_BYTES = 64
_CLOSE_ON_EXEC = 1


class StagingError(Exception):
    """The memory cannot be had or shared."""


class Staging(Protocol):
    size: int
    # As the message LiveRequest.Share.
    share: Json

    def fill(self, tensors: dict[int, torch.Tensor]) -> None:
        """Copies dense tensors of any device to these positions, and waits for that."""

    def close(self) -> None:
        """Call it once the judge has let go of the memory."""


def staging_on(device: torch.device, size: int) -> Staging:
    """Raises StagingError or OSError."""
    return GpuStaging(device, size) if device.type == "cuda" else HostStaging(size)


class HostStaging:
    def __init__(self, size: int) -> None:
        self.size = size
        # Some builds of Python lack os.memfd_create, and /dev/shm is tiny in a container.
        descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(
            b"zooparity-window", _CLOSE_ON_EXEC
        )
        if descriptor < 0:
            raise StagingError(f"memfd_create: {os.strerror(ctypes.get_errno())}")
        self._file = open(descriptor, "r+b")  # noqa: SIM115
        self._file.truncate(size)
        self._memory = torch.frombuffer(mmap.mmap(self._file.fileno(), size), dtype=torch.uint8)
        self.share: Json = {"bytes": size, "path": f"/proc/{os.getpid()}/fd/{self._file.fileno()}"}

    def fill(self, tensors: dict[int, torch.Tensor]) -> None:
        for position, tensor in tensors.items():
            self._memory[position : position + tensor.nbytes].view(tensor.dtype).copy_(tensor)

    def close(self) -> None:
        self._file.close()


class GpuStaging:
    """It comes from the driver, since memory from PyTorch's allocator may have no handle."""

    def __init__(self, device: torch.device, size: int) -> None:
        self.size, self._device = size, device
        self._address, handle = ctypes.c_uint64(), ctypes.create_string_buffer(_HANDLE_BYTES)
        with torch.cuda.device(device):
            # This also gives the thread its context.
            torch.cuda.synchronize()
            _call("cuMemAlloc_v2", ctypes.byref(self._address), ctypes.c_size_t(size))
            try:
                _call("cuIpcGetMemHandle", handle, self._address)
            except StagingError:
                self.close()
                raise
        encoded = base64.b64encode(handle.raw).decode()
        self.share: Json = {"bytes": size, "gpu": device.index, "handle": encoded}

    def fill(self, tensors: dict[int, torch.Tensor]) -> None:
        with torch.cuda.device(self._device):
            torch.cuda.synchronize()
            for position, tensor in tensors.items():
                target = self._address.value + position
                _call("cuMemcpyAsync", target, tensor.data_ptr(), tensor.nbytes, None)
            torch.cuda.synchronize()

    def close(self) -> None:
        # It fails only if the context is lost, and the memory with it.
        _driver().cuMemFree_v2(self._address)


@cache
def _driver() -> ctypes.CDLL:
    driver = ctypes.CDLL("libcuda.so.1")
    address = ctypes.c_uint64
    driver.cuMemcpyAsync.argtypes = address, address, ctypes.c_size_t, ctypes.c_void_p
    return driver


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        text = ctypes.c_char_p()
        _driver().cuGetErrorString(status, ctypes.byref(text))
        raise StagingError(f"{function}: {(text.value or b'an unknown error').decode()}")
