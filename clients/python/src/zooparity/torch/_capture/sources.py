"""The line of the user's code that an operator was called from."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import FrameType

import torch

_OF_PYTORCH = str(Path(torch.__file__).parent) + os.sep
_LAYERS = tuple(_OF_PYTORCH + each + os.sep for each in (f"nn{os.sep}modules", "optim"))
_OF_NETWORKS = f"{_OF_PYTORCH}nn{os.sep}"
_FILL_CONSTANTS = "affine_grid", "ctc_loss", "pad_packed_sequence"
_OF_ZOOPARITY = str(Path(__file__).parents[2]) + os.sep


@cache
def _is_the_users(file: str) -> bool:
    is_pythons = file.startswith(sysconfig.get_path("stdlib")) and "site-packages" not in file
    return not is_pythons and not file.startswith(
        (_OF_PYTORCH, _OF_ZOOPARITY, "<frozen", "<eval_with")
    )


def calling_line() -> str:
    """FILE:LINE. For a model made of PyTorch's own layers alone, it is the layer's line."""

    def lines() -> Iterator[tuple[str, object]]:
        frame: FrameType | None = sys._getframe()
        while frame:
            # Most frames are the recorder's own, and Python takes a while to find a frame's line.
            if not (file := frame.f_code.co_filename).startswith(_OF_ZOOPARITY):
                yield file, frame.f_lineno
            frame = frame.f_back

    return users_line(lines())


def users_line(stack: Iterable[tuple[str, object]]) -> str:
    """As `calling_line`, from the files and lines of a stack, the innermost first."""
    of_layer = ""
    for file, line in stack:
        if _is_the_users(file):
            return f"{file}:{line}"
        if not of_layer and file.startswith(_LAYERS) and not file.endswith(f"{os.sep}module.py"):
            of_layer = f"{file}:{line}"
    return of_layer


def fills_a_constant() -> bool:
    """Whether the caller is one of PyTorch's functions that fill a constant with no operator."""
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith(_OF_NETWORKS):
        if _is_the_users(frame.f_code.co_filename):
            return False
        frame = frame.f_back
    return frame is not None and frame.f_code.co_name in _FILL_CONSTANTS


class Sources:
    """Gives an operator of the backward pass the line of the call that it is the gradient of."""

    def __init__(self) -> None:
        self._of_nodes: dict[int, str] = {}

    def now(self, in_function: bool) -> str:
        """`in_function` is whether an autograd.Function is at work, whose own lines count."""
        node = torch._C._current_autograd_node()
        if node is not None and not in_function:
            return self._of_nodes.get(node._sequence_nr(), "")
        line = calling_line()
        # Autograd makes an operator's node just before the recorder sees the operator.
        self._of_nodes.setdefault(torch.autograd._get_sequence_nr() - 1, line)
        return line
