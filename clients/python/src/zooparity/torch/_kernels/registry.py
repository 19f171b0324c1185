"""The references that users have registered. Importing it needs nothing else of the package."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Registration(NamedTuple):
    reference: Callable[..., Any]
    # None to follow PyTorch's setting.
    tf32: bool | None


# By the name of the operator, or that which `name_of_function` gives.
REGISTERED: dict[str, Registration] = {}

FOREIGN_REASON = (
    "it ran out of the recorder's sight (an autograd.Function that launches a kernel can be given "
    "a reference, by zooparity.torch.register_reference)"
)
_HINT = ", and it has no reference from zooparity.torch.register_reference"


def hint_for(operator: str) -> str:
    """Completes the reason why an operator is unchecked."""
    return _HINT if "::" in operator else ""


def name_of_function(function: type) -> str:
    """An autograd.Function is named as an operator is, with its module as the library."""
    return f"{function.__module__.strip('_')}::{function.__qualname__.replace('.<locals>', '')}"


def name_of_gradient(name: str) -> str:
    """That of a whole backward pass, which no operator of the user's can have."""
    return f"{name}_backward (autograd)"
