"""Writes a trace: what a framework or an accelerator did in its steps, for zooparity to judge.

This file needs only NumPy, and may be copied. docs/traces.md describes the format.

    with Writer("npu.trace", side="npu", model="net") as writer:
        step = writer.step()
        x, w = step.given("data", "batch", batch), step.given("fc", "weight", weight)
        y = step.result("fc", "forward", "output", output)
        step.operation("dense", [x, w], [y])
        step.finish(logits=y)
"""

from __future__ import annotations

import json
import math
import os
import struct
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["FORMAT_VERSION", "Step", "Writer", "fault", "window"]

FORMAT_VERSION = 1

Array: TypeAlias = NDArray[Any]
Json: TypeAlias = Mapping[str, Any]
Phase: TypeAlias = Literal["forward", "backward_data", "backward_weights", "update"]

_PREAMBLE = b"\x89ZPT\r\n\x1a\n" + struct.pack("<Q", FORMAT_VERSION)
# A record's kind, the CRC-32 of its contents, and their length.
_HEAD = struct.Struct("<4sIQ")
_TYPES = {"<f4": "DATA_TYPE_F32", "<f8": "DATA_TYPE_F64", "<i4": "DATA_TYPE_I32"}
_MOST_AXES = 4


class Writer:
    """A trace is whole once `close` is called, as it is at the end of a `with` that went well.

    Args:
        side: the side's name in reports and metrics.
        environment: facts to show, such as `library`, `device` and `framework`.
        append: go on with a file that was left open, after its last whole record.
        summary: any other field of the message TraceSummary.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        side: str = "",
        environment: Mapping[str, str] | None = None,
        append: bool = False,
        **summary: Any,
    ) -> None:
        self.summary = {"side": {"backend": side, "environment": environment or {}}, **summary}
        self._file = open(path, "r+b" if append else "w+b")  # noqa: SIM115
        self._stored: dict[tuple[int, int], int] = {}
        if append:
            self._file.truncate(self._skip_whole_records())
        else:
            self._file.write(_PREAMBLE)

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        self.leave_open()

    def step(self, number: int = 0) -> Step:
        """Steps count from 0. Another step 0 begins a repeat of the same work."""
        if number == 0:
            self._write(b"RUN ", memoryview(b""), 0)
        return Step(self)

    def store(self, array: Array) -> int:
        """Returns the position of a buffer with these bytes. Equal buffers are written once."""
        contents = array.reshape(-1).view(np.uint8).data
        key = zlib.crc32(contents), len(contents)
        if key not in self._stored or not self._holds(self._stored[key], contents):
            self._stored[key] = self._write(b"DATA", contents, key[0])
        return self._stored[key]

    def write_json(self, kind: bytes, message: Json) -> None:
        text = json.dumps(_plain(message), separators=(",", ":")).encode()
        self._write(kind, memoryview(text), zlib.crc32(text))
        self._file.flush()

    def close(self) -> None:
        if not self._file.closed:
            self.write_json(b"SUMM", self.summary)
        self._file.close()

    def leave_open(self) -> None:
        """Lets go of the file, for another writer to append to."""
        self._file.close()

    def _write(self, kind: bytes, contents: memoryview, checksum: int) -> int:
        self._file.seek(0, os.SEEK_END)
        self._file.write(_HEAD.pack(kind, checksum, len(contents)))
        position = self._file.tell()
        self._file.write(contents)
        self._file.write(bytes(-len(contents) % _HEAD.size))
        return position

    def _holds(self, position: int, contents: memoryview) -> bool:
        self._file.seek(position)
        return self._file.read(len(contents)) == contents.tobytes()

    def _skip_whole_records(self) -> int:
        size, end = self._file.seek(0, os.SEEK_END), len(_PREAMBLE)
        while end + _HEAD.size <= size:
            self._file.seek(end)
            length = _HEAD.unpack(self._file.read(_HEAD.size))[2]
            following = end + _HEAD.size + length + -length % _HEAD.size
            if following > size:
                break
            end = following
        return end


class Step:
    """Each tensor is written when it is added, so its array may change afterwards.

    The methods that add one return its number. `within` is a flat array that it may be a view of:
    that is written once for all its views, and must not change during the step.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._tensors: list[Json] = []
        self._placements: list[Json] = []
        self._operations: list[Json] = []
        self._implementations: list[Json] = []
        # By id. It holds the arrays too, so that no id is used twice.
        self._buffers: dict[int, tuple[Array, int]] = {}

    def given(self, layer: str, name: str, array: ArrayLike, within: Array | None = None) -> int:
        """A tensor that no operation of the step computes: an input, a weight, a constant."""
        return self._add(array, within, layer=layer, name=name, origin="ORIGIN_BATCH")

    def result(
        self, layer: str, phase: Phase, name: str, array: ArrayLike, within: Array | None = None
    ) -> int:
        """An operation's output. Sides are matched by layer, phase and name."""
        return self._add(array, within, layer=layer, phase=_enum("PHASE", phase), name=name)

    def view(self, base: int, array: ArrayLike, within: Array | None = None) -> int:
        """Another tensor as an operation sees it: reshaped, transposed, sliced or broadcast."""
        return self._add(array, within, origin="ORIGIN_VIEW", base=base)

    def operation(
        self,
        opcode: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        *,
        family: str | None = None,
        implementation: str = "",
        precision: Literal["fp32", "tf32", "fp64"] | None = None,
        algorithm: Literal["direct", "fft", "winograd", "unstated"] = "direct",
        **attributes: Any,
    ) -> None:
        """`opcode` and `attributes` are those of program.proto. "opaque" is any other operation."""
        types = {self._tensors[tensor]["type"] for tensor in [*inputs, *outputs]}
        self._operations.append(
            {
                "opcode": opcode.upper(),
                "layer": self._tensors[outputs[0]]["layer"],
                "family": family or opcode.lower().partition("_backward")[0],
                "inputs": inputs,
                "outputs": outputs,
                "attributes": attributes,
            }
        )
        precision = precision or ("fp32" if _TYPES["<f4"] in types else "fp64")
        self._implementations.append(
            {
                "name": implementation,
                "precision": _enum("PRECISION", precision),
                "algorithm": _enum("ALGORITHM", algorithm),
            }
        )

    def finish(
        self,
        *,
        loss: int | None = None,
        logits: int | None = None,
        seconds: float = 0,
        faults: Sequence[Json] = (),
        death: Json | None = None,
    ) -> None:
        """`faults` are what the recorder itself saw; `death` is a crash or hang that ended it."""
        program = {"tensors": self._tensors, "operations": self._operations}
        message = {
            "program": {**program, "loss": loss, "logits": logits},
            "placements": self._placements,
            "implementations": self._implementations,
            "seconds": seconds,
            "faults": faults,
            "death": death,
        }
        self._writer.write_json(b"STEP", message)

    def _add(self, values: ArrayLike, within: Array | None, **tensor: Any) -> int:
        array = _widened(np.atleast_1d(np.asarray(values)))
        if array.ndim > _MOST_AXES or array.size == 0:
            raise ValueError(f"a tensor has 1 to 4 axes and some elements, not {array.shape}")
        self._placements.append(self._place(array, within))
        self._tensors.append({**tensor, "type": _TYPES[array.dtype.str], "shape": array.shape})
        return len(self._tensors) - 1

    def _place(self, array: Array, within: Array | None) -> Json:
        if within is not None and _is_view(array, within):
            if id(within) not in self._buffers:
                self._buffers[id(within)] = within, self._writer.store(within)
            buffer, offset = self._buffers[id(within)][1], array.ctypes.data - within.ctypes.data
        else:
            # A broadcast axis takes no room.
            distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)].copy()
            buffer, offset = self._writer.store(distinct), 0
            array = np.broadcast_to(distinct, array.shape)
        strides = [stride // array.itemsize for stride in array.strides]
        return {"buffer": buffer, "offset": offset // array.itemsize, "strides": strides}


def window(
    size: Sequence[int],
    stride: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    ceil_mode: bool = False,
) -> Json:
    """The attribute `window` of a convolution or a pooling. Each pair is height and width."""
    return {
        name: {
            "size": size[axis],
            "stride": stride[axis],
            "padding": padding[axis],
            "gaps": dilation[axis] - 1,
            "round_up": ceil_mode,
        }
        for axis, name in enumerate(("height", "width"))
    }


def fault(kind: str, layer: str, phase: str, detail: str, **fields: Any) -> Json:
    """A finding that the recorder made itself, such as "corrupted", "crashed" or "hung"."""
    place = {"layer": layer, "phase": _enum("PHASE", phase or "unspecified")}
    return {"kind": _enum("FINDING_KIND", kind), **place, "detail": detail, **fields}


def _enum(prefix: str, word: str) -> str:
    return f"{prefix}_{word.upper()}"


def _widened(array: Array) -> Array:
    """To the narrowest type of a trace that holds its values."""
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a trace cannot hold {array.dtype}")
    if array.dtype.kind == "f":
        return array.astype("<f4" if array.itemsize <= 4 else "<f8", copy=False)
    return array.astype("<i4" if np.can_cast(array.dtype, np.int32) else "<f8", copy=False)


def _is_view(array: Array, within: Array) -> bool:
    is_forward = min(array.strides) >= 0
    return array.dtype == within.dtype and is_forward and np.may_share_memory(array, within)


def _plain(value: Any) -> Any:
    """As protobuf's JSON has it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, int):
        return value
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items() if each is not None}
    return [_plain(each) for each in value]
