"""Notices PyTorch's work on other threads, and new processes. A recorder sees neither."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from typing import Any

import torch

from zooparity.torch._capture.operators import Interceptor, operator_of
from zooparity.torch._capture.patches import patched
from zooparity.torch._case import tensors_in

# It is told the operator's name, and the tensors that it writes in place.
OnWork = Callable[[str, list[torch.Tensor]], None]


class _Watcher(Interceptor):
    def __init__(self, on_work: OnWork) -> None:
        super().__init__()
        self.on_work: OnWork | None = on_work

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        operator, on_work = operator_of(function), self.on_work
        if on_work and not operator.is_view and not operator.allocates:
            arguments = operator.bind(args, kwargs or {})
            written = [arguments[name] for name in operator.writes(arguments)]
            on_work(operator.name, list(tensors_in(written)))
        return function(*args, **(kwargs or {}))

    def around(self, work: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            # `with self` would also set flags that all threads share.
            torch._C._push_on_torch_dispatch_stack(self)
            try:
                return work(*args, **kwargs)
            finally:
                torch._C._pop_torch_dispatch_stack(None)

        return watched


@contextmanager
def watching_threads(on_work: OnWork, is_exempt: Callable[[], bool]) -> Iterator[None]:
    """Watches the threads that are started meanwhile, and the jobs that are given to any pool.

    `is_exempt` is asked on the thread that starts one.
    """
    watcher, submitting = _Watcher(on_work), threading.local()
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def watched_start(thread: threading.Thread) -> None:
        # A pool's thread lives on, so only its jobs are watched.
        if not is_exempt() and not getattr(submitting, "now", False):
            vars(thread)["run"] = watcher.around(thread.run)
        start(thread)

    def watched_submit(pool: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        submitting.now = True
        try:
            return submit(pool, job if is_exempt() else watcher.around(job), *args, **kwargs)
        finally:
            submitting.now = False

    try:
        with (
            patched(threading.Thread, "start", watched_start),
            patched(ThreadPoolExecutor, "submit", watched_submit),
        ):
            yield
    finally:
        watcher.on_work = None


@contextmanager
def watching_processes(on_start: Callable[[], None]) -> Iterator[None]:
    def noting(owner: Any, name: str) -> Any:
        start = getattr(owner, name)

        def noted(*args: Any, **kwargs: Any) -> Any:
            on_start()
            return start(*args, **kwargs)

        return patched(owner, name, noted)

    with noting(os, "fork"), noting(BaseProcess, "start"), noting(subprocess.Popen, "__init__"):
        yield
