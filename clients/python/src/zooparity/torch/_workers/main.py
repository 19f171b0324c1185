"""The process of one side. Its arguments are two descriptors and a folder."""

import faulthandler
import fcntl
import gc
import os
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
from zooparity.torch import _pickling
from zooparity.torch._capture import origins
from zooparity.torch._capture.progress import ProgressFile
from zooparity.torch._compiled.private import dynamo
from zooparity.torch._kernels.registering import restore
from zooparity.torch._scratch import lack_of_room
from zooparity.torch._workers.process import IDLE_SECONDS, Failure
from zooparity.torch._workers.session import Session

_LACK_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED|can't allocate memory")


class _Worker:
    def __init__(self, folder: Path) -> None:
        self._progress = ProgressFile(folder / "progress")
        self._tmpdir = folder.parent
        self.session: Session | None = None
        self._was_set_up = False
        dynamo.observe()
        dynamo.while_compiling.append(self._progress.compiling)

    def answer(self, caller: Connection, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            owner = self if method in ("begin", "end", "collect_garbage") else self.session
            caller.send(getattr(owner, method)(*arguments))
        except BaseException as error:
            # While the error holds the step's tensors: freeing them on a broken GPU may abort.
            caller.send(_failure_of(error, self._tmpdir))

    def begin(self, libraries: list[str], setup: Path, *arguments: Any) -> dict[str, str]:
        for library in libraries:
            torch.ops.load_library(library)
        prepare, registrations = _pickling.load(setup, "cpu")
        restore(registrations)
        if prepare:
            self._was_set_up = True
            prepare()
        self.session = Session(self._progress, *arguments)
        return self.session.describe()

    def end(self) -> bool:
        """Returns whether the process is fit for another comparison."""
        if self.session:
            self.session.close()
        self.session = None
        return threading.active_count() == 1 and not self._was_set_up

    def collect_garbage(self) -> None:
        dynamo.forget_compiled_code()
        gc.collect()
        origins.note_all()
        # What is left is modules, which would take most of the time of each later collection.
        gc.freeze()
        torch.cuda.empty_cache()


def _failure_of(error: BaseException, tmpdir: Path) -> Failure:
    summary = "".join(traceback.format_exception_only(error)).strip()
    text = "".join(traceback.format_exception(error))
    if isinstance(error, NoVerdictError):
        return Failure("unavailable", str(error), text)
    if cause := lack_of_room(error, tmpdir):
        return Failure("unavailable", cause, text)
    if isinstance(error, MemoryError | OSError) or _LACK_OF_MEMORY.search(summary):
        return Failure("unavailable", summary, text)
    if isinstance(error, ModuleNotFoundError):
        return Failure("raised", summary, text, missing_module=error.name)
    try:
        # A library may meet a sticky error first, and call it anything.
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as sticky:
        return Failure("device", str(sticky), text)
    return Failure("device" if "CUDA error" in summary else "raised", summary, text)


def die_with_caller(lifeline: int) -> None:
    """The kernel sends the signal, so it works even if a hung extension holds the interpreter."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main(channel: int, lifeline: int, folder: Path) -> None:
    die_with_caller(lifeline)
    caller, worker = Connection(channel), _Worker(folder)
    with (folder / "stack").open("w") as stack:
        faulthandler.enable(stack, all_threads=False)
        while caller.poll(None if worker.session else IDLE_SECONDS):
            worker.answer(caller, *caller.recv())


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
    except EOFError:
        sys.exit(0)
