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
    # Those that save or restore a generator's state have a form for each device.
    keys, forms = torch._C.DispatchKey, operator.py_kernels
    dense: Callable[..., Any] | None = forms.get(keys.CompositeExplicitAutograd)
    dense = dense or forms.get(keys.BackendSelect)
    return dense
