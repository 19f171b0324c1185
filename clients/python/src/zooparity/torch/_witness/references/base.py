"""A reference takes a call with its operands in fp64, and returns what the results should be."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from zooparity.torch._witness.calls import Invocation

# It returns a tensor, or a list in the order of the results. There None stands for the kernel's own
# state, and a Property may stand anywhere. If it raises, the next path is tried.
Compute = Callable[[Invocation], Any]
ComputeT = TypeVar("ComputeT", bound=Compute)

BY_DEFINITION = "the operator's definition in fp64"
BY_NUMPY = "NumPy"
BY_SLOW_PATH = "the slow path in fp64"
RERUN = "the operator's own CPU kernel, on contiguous copies in fp64"


@dataclass(frozen=True)
class Reference:
    compute: Compute
    method: str
    # It only moves and compares, so the results must be the same to the bit.
    is_exact: bool = False
    # A kernel for it stores inner values in the format of its operands.
    has_stages: bool = False
    # A kernel for 16 bits hands its operands to a function for fp32 as they are.
    keeps_inputs: bool = False
    # Where a value is not finite, the kernel may rightly have another convention.
    follows_conventions: bool = False
    # It tells the calls for which `is_exact` or `keeps_inputs` does not hold.
    unless: Callable[[Invocation], bool] | None = None
    # For an operator that PyTorch does not tag so.
    is_elementwise: bool = False
    # Rounding an argument can make its result jump.
    is_step_function: bool = False
    # It looks up the cell or the bin that an input lies in.
    has_cells: bool = False
    # Each set is applied in both directions.
    nudge_sets: int = 2
    # What is added to the spread of a result in fp32, in units of that result.
    approximation_units: int = 0
    # For each element of its first result: how many terms a kernel adds to the stored value.
    additions: Callable[[Invocation], torch.Tensor] | None = None
    # For each element of a first result in 16 bits: an error that nudges would not show.
    hidden_error: Callable[[Invocation], torch.Tensor] | None = None
    # Operands whose length is that of no sum: a workspace, or a layer's weights in one column.
    flat_operands: tuple[str, ...] = ()
    # It tells why PyTorch's decomposition and its fp64 kernel are no witnesses of a call, if so.
    needs_reference: Callable[[Invocation], str | None] | None = None
    # That of a user measures its spreads itself, and returns the testimonies.
    testify: Callable[[Invocation], list[Any]] | None = None


@dataclass(frozen=True)
class Property:
    """Something that right results have in common, where there are many or they are sensitive."""

    name: str
    measured: torch.Tensor
    value: torch.Tensor
    # The size of the terms of `measured`. None if it must be exact.
    scale: torch.Tensor | None
    # The indices of the results that it stands for. Each result is listed by one property.
    covered: tuple[int, ...] = ()


# By the operator's name, as the rules are.
REFERENCES: dict[str, Reference] = {}


def reference(
    *operators: str, method: str = BY_DEFINITION, **traits: Any
) -> Callable[[ComputeT], ComputeT]:
    def enter(compute: ComputeT) -> ComputeT:
        REFERENCES.update(dict.fromkeys(operators, Reference(compute, method, **traits)))
        return compute

    return enter


def exact(*operators: str) -> Callable[[ComputeT], ComputeT]:
    return reference(*operators, method=BY_NUMPY, is_exact=True)


def insist(condition: object) -> None:
    """Declines the call unless the condition holds."""
    if not condition:
        raise NotImplementedError


def tensor_of(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(array, order="C"))


def gradients(
    forward: Callable[..., Any], inputs: Sequence[torch.Tensor | None], given: Any
) -> list[torch.Tensor | None]:
    """Of each input, by autograd through a reference. `given` are the outputs' gradients."""
    leaves = [None if each is None else each.detach().requires_grad_() for each in inputs]
    with torch.enable_grad():
        outputs = forward(*leaves)
        if isinstance(outputs, torch.Tensor):
            outputs, given = [outputs], [given]
        pairs = [(y, dy) for y, dy in zip(outputs, given, strict=False) if dy is not None]
        found = torch.autograd.grad(
            [y for y, _ in pairs],
            [each for each in leaves if each is not None],
            [dy.reshape(y.shape) for y, dy in pairs],
            materialize_grads=True,
        )
    remaining = iter(found)
    return [None if each is None else next(remaining) for each in leaves]
