"""The judge's process for the windows of one device."""

from __future__ import annotations

import atexit
import json
import os
import select
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import torch

from zooparity._program import find_program
from zooparity.torch._streaming.staging import Staging, staging_on
from zooparity.torch._streaming.window import Window
from zooparity.trace import Json, to_json


class JudgeError(Exception):
    """It can judge no more windows."""


class LiveJudge:
    """One request is under way at a time. Its methods also raise what `staging_on` does."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._owner = device, os.getpid()
        self._staging: Staging | None = None
        # In a session of its own, it is not ended by a Ctrl-C that the program survives.
        self._process = Popen(
            [find_program(), "judge"],
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            start_new_session=True,
        )

    @staticmethod
    def take(device: torch.device) -> LiveJudge:
        judge = _idle.pop(device, None)
        return judge if judge and judge._is_usable() else LiveJudge(device)

    def submit(self, window: Window, room: int) -> None:
        """Starts on the window, and leaves room for later ones of so many bytes."""
        if self._staging is None or self._staging.size < window.size:
            self._release()
            self._staging = staging_on(self._device, max(window.size, room))
            self._send({"share": self._staging.share})
            self._receive()
        self._staging.fill(window.tensors)
        self._send({"window": window.message()})

    def has_answered(self) -> bool:
        """Whether `passes` would return at once."""
        assert self._process.stdout is not None
        replies = select.poll()
        replies.register(self._process.stdout, select.POLLIN)
        return bool(replies.poll(0))

    def passes(self) -> list[Json]:
        """Waits for those of the window, each as the message Pass."""
        passes: list[Json] = self._receive()["passes"]
        return passes

    def put_back(self) -> None:
        """Frees its memory. A GPU's process is slow to start, and is kept for the next step."""
        self._release()
        if self._device.type == "cpu":
            return self.end()
        _idle[self._device] = self

    def end(self) -> None:
        if self._owner != os.getpid():
            return
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()
        if self._staging:
            self._staging.close()
            self._staging = None

    def _is_usable(self) -> bool:
        return self._owner == os.getpid() and self._process.poll() is None

    def _release(self) -> None:
        if self._staging:
            self._send({"release": {}})
            self._receive()
            self._staging.close()
            self._staging = None

    def _send(self, request: Json) -> None:
        assert self._process.stdin is not None
        self._process.stdin.write(to_json(request) + b"\n")
        self._process.stdin.flush()

    def _receive(self) -> Any:
        assert self._process.stdout is not None
        if not (line := self._process.stdout.readline()):
            raise JudgeError(f"its process ended with the code {self._process.wait()}")
        if (reply := json.loads(line))["failure"]:
            raise JudgeError(reply["failure"])
        return reply


_idle: dict[torch.device, LiveJudge] = {}


@atexit.register
def _end_idle() -> None:
    while _idle:
        _idle.popitem()[1].end()
