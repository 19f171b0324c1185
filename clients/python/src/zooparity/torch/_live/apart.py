"""Runs the audit's own arithmetic apart from the user's program.

A witness changes PyTorch's default type and turns oneDNN off, for all threads of its process. It
may also draw random numbers, or crash.
"""

from __future__ import annotations

import gc
import os
import pickle
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, BinaryIO, NoReturn, TypeVar

import torch

from zooparity._errors import NoVerdictError

_Result = TypeVar("_Result")


class _NoAutogradError(NoVerdictError):
    """Some builds of PyTorch refuse it in a fork once the parent has used it, even with no GPU."""


def apart(work: Callable[[], _Result]) -> _Result:
    """The result must be picklable. Raises NoVerdictError if the work crashes in a child."""
    # A fork can use no GPU, and on a machine that has one no autograd either.
    if not torch.cuda.is_available():
        with suppress(_NoAutogradError):
            return _in_child(work)
    return _on_new_thread(work)


def _in_child(work: Callable[[], _Result]) -> _Result:
    """In a forked copy of this process, which can read all its memory."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        # Python warns of a fork beside other threads. The child waits for none of them.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        os.close(reading)
        _answer(work, os.fdopen(writing, "wb"))
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            answer = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        code = _exit_code_of(child)
    if not answer or code:
        cause = f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        raise NoVerdictError(f"the process that works on the recording {cause}")
    result: _Result
    result, error = pickle.loads(answer)
    if error is not None:
        raise error
    return result


def _on_new_thread(work: Callable[[], _Result]) -> _Result:
    """A new thread has none of the caller's modes, such as autocast."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    default_type = torch.get_default_dtype()
    try:
        with torch.random.fork_rng(devices=gpus), ThreadPoolExecutor(1) as thread:
            return thread.submit(work).result()
    finally:
        torch.set_default_dtype(default_type)


def _exit_code_of(child: int) -> int:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except ChildProcessError:
        # The program ignores SIGCHLD, or has collected the child itself.
        return 0


def _require_autograd() -> None:
    try:
        torch.ones((), device="cpu", requires_grad=True).backward()
    except RuntimeError as error:
        raise _NoAutogradError from error


def _answer(work: Callable[[], Any], pipe: BinaryIO) -> NoReturn:
    def run() -> None:
        answer: tuple[Any, Exception | None]
        try:
            _require_autograd()
            answer = work(), None
        except (OSError, NoVerdictError) as error:
            answer = None, error
        except Exception as error:
            answer = None, NoVerdictError(f"the step could not be written down: {error!r}")
        pipe.write(pickle.dumps(answer))
        pipe.flush()

    try:
        # The user's finalisers and signal handlers are the parent's business.
        gc.freeze()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        # OpenMP's threads are gone, and only a new thread gets new ones.
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
    finally:
        os._exit(0)
