"""The process of one side. Its arguments are two descriptors and a folder."""

import faulthandler
import fcntl
import gc
import os
import pickle
import re
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from zooparity._errors import NoVerdictError
from zooparity.torch._process import IDLE_SECONDS, Failure
from zooparity.torch._session import Session
from zooparity.torch._trail import Trail

_OF_THE_DEVICE = re.compile(r"CUDA error|CUDNN_STATUS_(EXECUTION|INTERNAL)|CUBLAS_STATUS_EXECUTION")


class _Worker:
    def __init__(self, trail: Trail) -> None:
        self._trail = trail
        self.session: Session | None = None

    def answer(self, method: str, arguments: tuple[Any, ...]) -> Any:
        try:
            return getattr(self if method in ("begin", "end") else self.session, method)(*arguments)
        except BaseException as error:
            return _failure_of(error)

    def begin(self, libraries: list[str], setup: bytes, *arguments: Any) -> dict[str, str]:
        for library in libraries:
            torch.ops.load_library(library)
        if prepare := pickle.loads(setup):
            prepare()
        self.session = Session(self._trail, *arguments)
        return self.session.describe()

    def end(self) -> bool:
        """Returns whether the process is fit for another comparison."""
        if self.session:
            self.session.close()
        self.session = None
        gc.collect()
        torch.cuda.empty_cache()
        return threading.active_count() == 1


def _failure_of(error: BaseException) -> Failure:
    summary = "".join(traceback.format_exception_only(error)).strip()
    text = "".join(traceback.format_exception(error))
    if isinstance(error, NoVerdictError):
        return Failure("unavailable", str(error), text)
    if isinstance(error, MemoryError | OSError) or "out of memory" in summary:
        return Failure("unavailable", summary, text)
    if isinstance(error, ModuleNotFoundError):
        return Failure("raised", summary, text, missing_module=error.name)
    return Failure("device" if _OF_THE_DEVICE.search(text) else "raised", summary, text)


def _die_with_caller(lifeline: int) -> None:
    """The kernel sends the signal, so it works even if a hung extension holds the interpreter."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main(channel: int, lifeline: int, folder: Path) -> None:
    _die_with_caller(lifeline)
    caller, worker = Connection(channel), _Worker(Trail(folder / "trail"))
    with (folder / "stack").open("w") as stack:
        faulthandler.enable(stack, all_threads=False)
        while caller.poll(None if worker.session else IDLE_SECONDS):
            caller.send(worker.answer(*caller.recv()))


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
    except EOFError:
        sys.exit(0)
