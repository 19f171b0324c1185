"""Starts a worker, watches it, and keeps it warm: importing PyTorch takes seconds."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Literal

from zooparity.torch._capture.progress import COMPILING, Place, ProgressFile

# A worker with nothing to do ends after this long, and frees its GPU.
IDLE_SECONDS = 60
# Outside a step a worker imports, loads and writes, and leaves no marks.
_UNMARKED_SECONDS = 600
# Nor does the compiler, which may take long over a large model.
_COMPILING_SECONDS = 7200


def with_huge_pages() -> dict[str, str]:
    """The environment, with glibc told to use huge pages, as many systems do by default.

    Freed memory is still used again as it would be otherwise.
    """
    # The later of two values counts, so the caller's own setting wins.
    tunables = filter(None, ["glibc.malloc.hugetlb=1", os.environ.get("GLIBC_TUNABLES")])
    return {**os.environ, "GLIBC_TUNABLES": ":".join(tunables)}


@dataclass
class Failure(Exception):
    """Why a worker gave no answer. "device" is an error of CUDA, and "raised" any other."""

    kind: Literal["crashed", "hung", "device", "raised", "unavailable"]
    summary: str
    traceback: str = ""
    missing_module: str | None = None
    place: Place | None = None
    # Of a hang: for how long it was allowed to make no progress.
    silent_seconds: float = 0

    @property
    def first_line(self) -> str:
        return self.summary.partition("\n")[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Failure, (self.kind, self.summary, self.traceback, self.missing_module)


class Process:
    """One thread at a time."""

    def __init__(self, purpose: object) -> None:
        self.purpose = purpose
        self.idle_since = 0.0
        self._started: str | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="zooparity-")
        try:
            self._progress = ProgressFile(Path(self._folder.name, "progress"))
        except OSError:
            self._folder.cleanup()
            raise
        self._channel, theirs = Pipe()
        their_lifeline, self._lifeline = Pipe(duplex=False)
        descriptors = theirs.fileno(), their_lifeline.fileno()
        arguments = [*map(str, descriptors), self._folder.name]
        self._child = subprocess.Popen(
            [sys.executable, "-m", "zooparity.torch._workers.main", *arguments],
            env={
                **with_huge_pages(),
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            },
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            # Ctrl-C is for the caller.
            start_new_session=True,
        )
        theirs.close()
        their_lifeline.close()

    def start(self, method: str, *arguments: Any) -> None:
        """Sends a request without waiting. The next `call` must be the same, and awaits it."""
        with suppress(OSError):
            self._channel.send((method, arguments))
            self._started = method

    def call(self, method: str, *arguments: Any, timeout: float = 0) -> Any:
        """Raises Failure. `timeout` is for a step that makes no progress."""
        started, self._started = self._started, None
        assert started in (None, method)
        try:
            if not started:
                self._channel.send((method, arguments))
            answer = self._await_answer(timeout)
        except (EOFError, OSError):
            answer = self._cause_of_death()
        if not isinstance(answer, Failure):
            return answer
        behind = self._progress.place(of_device=True) if answer.kind in ("hung", "device") else None
        answer.place = behind or self._progress.place()
        self._progress.mark(None)
        raise answer

    def is_usable(self) -> bool:
        return self._child.poll() is None and time.monotonic() - self.idle_since < IDLE_SECONDS - 10

    def end(self) -> None:
        self._child.kill()
        self._child.wait()
        self._channel.close()
        self._lifeline.close()
        self._folder.cleanup()

    def _await_answer(self, timeout: float) -> Any:
        seen, since = b"", 0.0
        while not self._channel.poll(0.05):
            if (now := self._progress.marks()) != seen:
                seen, since = now, time.monotonic()
            place = self._progress.place()
            patience = timeout if place else timeout + _UNMARKED_SECONDS
            patience += _COMPILING_SECONDS if place and place.op == COMPILING else 0
            if time.monotonic() - since > patience:
                return Failure("hung", f"it hung for {patience:g} s", silent_seconds=patience)
            # A process that it started may keep the channel open.
            if self._child.poll() is not None and not self._channel.poll():
                raise EOFError
        return self._channel.recv()

    def _cause_of_death(self) -> Failure:
        code = self._child.wait()
        if code == -signal.SIGKILL:
            return Failure("unavailable", "its process was killed, perhaps for lack of memory")
        cause = f"of {signal.Signals(-code).name}" if code < 0 else f"with exit code {code}"
        stack = Path(self._folder.name, "stack")
        frame = re.search(r"File (.*)", stack.read_text(errors="replace") if stack.exists() else "")
        return Failure(
            "crashed", f"its process died {cause}" + (f"; in {frame[1]}" if frame else "")
        )


class Pool:
    """Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Process] = []

    def take(self, device: str) -> Process:
        # A worker keeps what it started with.
        environment = {**os.environ, "PYTEST_CURRENT_TEST": ""}
        purpose = os.getpid(), device, os.getcwd(), list(sys.path), environment
        while process := self._take_idle(purpose):
            # What the last model left behind may have killed it, which is no fault of the next.
            with suppress(Failure):
                process.call("collect_garbage")
                return process
            process.end()
        return Process(purpose)

    def put_back(self, process: Process) -> None:
        process.start("collect_garbage")
        process.idle_since = time.monotonic()
        with self._lock:
            self._idle.append(process)

    def end_all(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().end()

    def _take_idle(self, purpose: object) -> Process | None:
        with self._lock:
            for process in [each for each in self._idle if not each.is_usable()]:
                self._idle.remove(process)
                process.end()
            for process in self._idle:
                if process.purpose == purpose:
                    self._idle.remove(process)
                    return process
        return None
