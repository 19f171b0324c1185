"""Operators whose operands are graphs, such as `torch.cond` and FlexAttention."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

# Their plain forms refuse to run under a recorder, or launch a kernel that it cannot see.
_OPAQUE = "while_loop", "triton_kernel"


def plain_form(operator: Any) -> Callable[..., Any] | None:
    """A function that does its work by ordinary operators. None if it is foreign code."""
    if operator.name() == "cond":
        return lambda condition, yes, no, operands: (yes if condition else no)(*operands)
    if operator.name().startswith(_OPAQUE):
        return None
    dense: Callable[..., Any] | None = operator.py_kernels.get(
        torch._C.DispatchKey.CompositeExplicitAutograd
    )
    return dense
