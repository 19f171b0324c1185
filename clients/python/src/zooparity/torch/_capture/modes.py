"""Steps outside PyTorch's dispatch modes, the recorder's and the user's alike."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode_stack


@contextmanager
def without_modes() -> Iterator[None]:
    # PyTorch frees a mode as it pops it, and crashes, if its stack held the only reference.
    held = _get_current_dispatch_mode_stack()
    with _disable_current_modes():
        yield
    del held
