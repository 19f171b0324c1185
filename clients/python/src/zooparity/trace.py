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
from concurrent.futures import ThreadPoolExecutor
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
# Enough to keep ahead of the one that writes.
_CHECKSUM_THREADS = 4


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
        return self._store(contents := _bytes_of(array), zlib.crc32(contents))

    def store_all(self, arrays: Sequence[Array]) -> list[int]:
        """Likewise, while other threads take the checksums."""
        contents = [_bytes_of(array) for array in arrays]
        with ThreadPoolExecutor(_CHECKSUM_THREADS) as threads:
            return list(map(self._store, contents, threads.map(zlib.crc32, contents)))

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

    def _store(self, contents: memoryview, checksum: int) -> int:
        key = checksum, len(contents)
        if key not in self._stored or not self._holds(self._stored[key], contents):
            self._stored[key] = self._write(b"DATA", contents, checksum)
        return self._stored[key]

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
    `finish` writes that once for all its views, so it must not change during the step.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._tensors: list[Json] = []
        self._placements: list[Json] = []
        self._operations: list[Json] = []
        self._implementations: list[Json] = []
        # Each `within` by its id, with the placements that wait for its position.
        self._shared: dict[int, tuple[Array, list[dict[str, Any]]]] = {}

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
        positions = self._writer.store_all([array for array, _ in self._shared.values()])
        for position, (_, placements) in zip(positions, self._shared.values(), strict=True):
            for placement in placements:
                placement["buffer"] = position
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
        placement: dict[str, Any]
        if within is not None and _is_view(array, within):
            placement = {"offset": (array.ctypes.data - within.ctypes.data) // array.itemsize}
            self._shared.setdefault(id(within), (within, []))[1].append(placement)
        else:
            # A broadcast axis takes no room.
            distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)].copy()
            placement = {"buffer": self._writer.store(distinct), "offset": 0}
            array = np.broadcast_to(distinct, array.shape)
        placement["strides"] = [stride // array.itemsize for stride in array.strides]
        return placement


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


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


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
