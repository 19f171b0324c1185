"""What a witness says of one result, and its form in a trace."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from zooparity.torch._capture.versions import Operand
from zooparity.torch._rules.base import Operation, fitted
from zooparity.trace import Array


@dataclass
class Testimony:
    """The fields from `method` on are those of the message Witness."""

    # The index of the result. None if this is about `measured`.
    result: int | None
    value: torch.Tensor
    # None for 0.
    spread: torch.Tensor | None = None
    # A property of the results whose indices are `covered`, and its name.
    measured: torch.Tensor | None = None
    name: str = ""
    covered: tuple[int, ...] = ()

    method: str = ""
    unit: float = 0
    facts: dict[str, Any] = field(default_factory=dict)

    def operation(self, inputs: list[Operand], results: list[Any], arithmetic: float) -> Operation:
        outputs = {} if self.measured is None else {self.name: fitted(as_reals(self.measured))}
        for index in self.covered if self.result is None else [self.result]:
            outputs[f"output{index or ''}"] = fitted(results[index].array())
        shape = next(iter(outputs.values())).shape
        spread = np.zeros(()) if self.spread is None else self.spread.numpy()
        if self.value.is_complex():
            spread = spread[..., None]
        value = as_reals(self.value)
        if self.result is not None and results[self.result].is_conjugated:
            value = value * [1, -1]
        witness = {"method": self.method, "unit": self.unit, **self.facts}
        return Operation(
            "witnessed",
            [fitted(each.array()) for each in inputs if 0 not in each.shape],
            outputs,
            {"witness": witness, "arithmetic": arithmetic},
            witness=(value.reshape(shape), np.broadcast_to(spread, value.shape).reshape(shape)),
        )


def as_reals(tensor: torch.Tensor) -> Array:
    """In fp64. A complex number becomes a last axis of length 2."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    array: Array = (torch.view_as_real(plain) if plain.is_complex() else plain).double().numpy()
    return array
