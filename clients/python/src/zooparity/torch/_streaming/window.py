"""The operations of one window, and the place of each tensor in the memory that the judge reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import mul
from typing import Any

import numpy as np
import torch

from zooparity.torch._capture.events import Event
from zooparity.torch._capture.versions import Operand
from zooparity.torch._rules.base import Operation
from zooparity.torch._streaming.arrays import Unfetched
from zooparity.trace import Json, LeftOut, PlainList, operation_messages

_ALIGNMENT = 256
_TYPES = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.bool: "bool",
    torch.uint8: "u8",
    **{getattr(torch, f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
}
_TYPE_NAMES = {dtype: f"DATA_TYPE_{name.upper()}" for dtype, name in _TYPES.items()}


@dataclass(slots=True)
class Outline(LeftOut):
    """What is left of an array, for the trace, once its operation has passed."""

    source: Operand | None


@dataclass
class Entry:
    event: Event
    # With outlines for their arrays, and the index of the first in the window.
    operations: list[Operation]
    first: int


def can_hold(operation: Operation) -> bool:
    """Whether a window has a type for each of its arrays."""
    arrays = [*operation.inputs, *operation.outputs.values()]
    tensors = (
        x.tensor if isinstance(x, Unfetched) else _as_tensor(np.empty(0, x.dtype)) for x in arrays
    )
    return all(each.dtype in _TYPES for each in tensors)


class Window:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        # Flat, by their positions.
        self.tensors: dict[int, torch.Tensor] = {}
        self.size = 0
        self._positions: dict[tuple[int, int], int] = {}
        # By position, type, shape and strides.
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._described = PlainList()
        self._placements = PlainList()
        self._operations = PlainList()
        self._implementations = PlainList()

    def add(self, event: Event, operations: list[Operation], keywords: Sequence[Json]) -> None:
        """`keywords` are those of Step.operation, for each operation."""
        self.entries.append(entry := Entry(event, [], len(self._operations)))
        for operation, own in zip(operations, keywords, strict=True):
            inputs = [self._place(array, is_result=False) for array in operation.inputs]
            outputs = [self._place(array, is_result=True) for array in operation.outputs.values()]
            types = {outline.type for _, outline in inputs + outputs}
            reads, writes = ([number for number, _ in each] for each in (inputs, outputs))
            message, implementation = operation_messages(
                operation.opcode, reads, writes, types, **own
            )
            self._operations.append(message)
            self._implementations.append(implementation)
            outlined = replace(operation, inputs=[outline for _, outline in inputs])
            outlined.outputs = dict(zip(operation.outputs, (x for _, x in outputs), strict=True))
            entry.operations.append(outlined)

    def message(self) -> Json:
        """As LiveRequest.window."""
        return {
            "program": {"tensors": self._described, "operations": self._operations},
            "placements": self._placements,
            "implementations": self._implementations,
        }

    def _place(self, array: Any, is_result: bool) -> tuple[int, Any]:
        """Returns the tensor's number, and its Outline."""
        tensor = array.tensor if isinstance(array, Unfetched) else _as_tensor(array)
        shape, strides = array.shape or (1,), tensor.stride() or (1,)
        length = 1 + sum(map(mul, shape, strides)) - sum(strides)
        span = tensor.data_ptr(), length * tensor.itemsize
        if (position := self._positions.get(span)) is None:
            position = self._positions[span] = self.size
            self.tensors[position] = tensor.as_strided((length,), (1,))
            self.size += span[1] + -span[1] % _ALIGNMENT
        kind = _TYPE_NAMES[tensor.dtype]
        key = position, kind, shape, strides
        if is_result or key not in self._numbers:
            self._numbers[key] = len(self._described)
            self._described.append({"type": kind, "shape": shape})
            self._placements.append({"buffer": position, "strides": strides})
        return self._numbers[key], Outline(shape, kind, getattr(array, "source", None))


def _as_tensor(array: Any) -> torch.Tensor:
    """Of an array that a rule has made. A broadcast axis takes no room."""
    plain = np.asarray(array)
    distinct = plain[tuple(slice(None if stride else 1) for stride in plain.strides)]
    return torch.from_numpy(np.array(distinct, order="C")).expand(plain.shape)
