"""Notices the work of `torch.compile`. All that relies on its private names is here.

Under a recorder the compiler steps aside, and the code runs eagerly. That says nothing of the
kernels that the user's program runs, so a side that has compiled code gets no verdict.
"""

from __future__ import annotations

import sys
from types import CodeType, FrameType, FunctionType
from typing import Any

import torch

# For a worker. A run without recording would otherwise compile, and take long enough to seem hung.
EAGER_ENVIRONMENT = {"TORCH_COMPILE_DISABLE": "1"}

_FRONTEND = "torch._dynamo.eval_frame"


def original_of(value: Any) -> Any:
    """What `torch.compile` made this module or function from; None for anything else."""
    if (frontend := sys.modules.get(_FRONTEND)) is None:
        return None
    if isinstance(value, frontend.OptimizedModule):
        return None if isinstance(value.dynamo_ctx, frontend.DisableContext) else value._orig_mod
    is_wrapper = isinstance(value, FunctionType) and _is_of_wrapper(value.__code__)
    return value._torchdynamo_orig_callable if is_wrapper else None


def is_compiled_in_place(value: Any) -> bool:
    """By `Module.compile`, which a pickled copy forgets."""
    return isinstance(value, torch.nn.Module) and value._compiled_call_impl is not None


def is_inside_compiled_code() -> bool:
    """Whether the calling thread is. That finds what a worker imports, or compiles as it runs."""
    frame: FrameType | None = sys._getframe() if _FRONTEND in sys.modules else None
    while frame and not _is_of_wrapper(frame.f_code):
        frame = frame.f_back
    return frame is not None


def _is_of_wrapper(code: CodeType) -> bool:
    return code.co_name == "compile_wrapper" and code.co_filename.endswith("eval_frame.py")
