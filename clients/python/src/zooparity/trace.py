"""Writes a trace: what a framework or an accelerator did in its steps, for zooparity to judge.

This file needs only NumPy, and may be copied. docs/reference/formats.md describes the format.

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
import mmap
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

try:
    # It is several times as fast.
    from zlib_ng.zlib_ng import crc32
except ImportError:
    from zlib import crc32

__all__ = ["FORMAT_VERSION", "Step", "Writer", "fault", "window"]

FORMAT_VERSION = 1

Array: TypeAlias = NDArray[Any]
Json: TypeAlias = Mapping[str, Any]
Phase: TypeAlias = Literal["forward", "backward_data", "backward_weights", "update"]
Narrow: TypeAlias = Literal["bf16", "f16"]
_Result = TypeVar("_Result")

_PREAMBLE = b"\x89ZPT\r\n\x1a\n" + struct.pack("<Q", FORMAT_VERSION)
# A record's kind, the CRC-32 of its contents, and their length.
_HEAD = struct.Struct("<4sIQ")
# More would only wait for memory.
_MOST_THREADS = 16
_FEWEST_BYTES_FOR_THREAD = 1 << 18
_FEWEST_BYTES_TO_MAP = 1 << 24
_PIECE_BYTES = 1 << 22
_AT_MOST_SINGLE = "DATA_TYPE_F32", "DATA_TYPE_BF16", "DATA_TYPE_F16"


@dataclass(slots=True)
class LeftOut:
    """In place of an array, for an operation that is among the step's `passes`."""

    shape: tuple[int, ...]
    # As in the enum DataType.
    type: str


class PlainList(list[Any]):
    """Its items are as protobuf's JSON has them already, and a long one is then quickly written."""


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
        # For its owner alone, since it holds weights and samples.
        self._file = open(  # noqa: SIM115
            path, "r+b" if append else "w+b", opener=lambda name, flags: os.open(name, flags, 0o600)
        )
        self._stored: dict[tuple[int, int], int] = {}
        self._unfinished: int | None = None
        # The heads and contents that are still to be written, by position.
        self._queued: dict[int, Array] = {}
        # What `allot` gave out: the positions by address and length, and each head with its room.
        self._allotted: dict[tuple[int, int], int] = {}
        self._unsealed: list[tuple[Array, Array]] = []
        if append:
            self._end = self._file.truncate(self._skip_whole_records())
        else:
            self._end = self._file.write(_PREAMBLE)

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        self.leave_open()

    def step(self, number: int = 0) -> Step:
        """Steps count from 0. Another step 0 begins a repeat of the same work."""
        self._check_finished()
        self._unfinished = number
        if number == 0:
            self._queue(b"RUN ", _as_array(b""), 0)
        return Step(self)

    def store(self, array: Array) -> int:
        """Returns the position of a buffer with these bytes. Equal buffers are written once."""
        return self.store_all([array])[0]

    def store_all(self, arrays: Sequence[Array]) -> list[int]:
        """Stores each array as `store` does, on several cores."""
        contents = [_bytes_of(array) for array in arrays]
        others = [each for each in contents if _span_of(each) not in self._allotted]
        checksums = iter(_checksums_of(others))
        positions = [
            self._allotted.get(_span_of(each)) or self._store(each, next(checksums))
            for each in contents
        ]
        self._flush()
        return positions

    def allot(self, sizes: Sequence[int]) -> list[Array]:
        """Memory for buffers of so many bytes, which must be filled before the step is finished.

        Where none can equal an earlier buffer, it lies in the file, and storing it takes no copy.
        """
        self._flush()
        end = self._end + sum(_HEAD.size + _padded(size) for size in sizes)
        if self._stored or (whole := _extend_and_map(self._file, self._end, end)) is None:
            return [np.empty(size, np.uint8) for size in sizes]
        rooms = []
        for size in sizes:
            position = self._end + _HEAD.size
            rooms.append(room := whole[position : position + size])
            self._allotted[_span_of(room)] = position
            self._unsealed.append((whole[self._end : position], room))
            self._end = position + _padded(size)
        return rooms

    def write_json(self, kind: bytes, message: Json) -> None:
        self._seal_allotted()
        text = to_json(message)
        self._queue(kind, _as_array(text), crc32(text))
        self._flush()

    def close(self) -> None:
        if not self._file.closed:
            self._check_finished()
            self.write_json(b"SUMM", self.summary)
        self._file.close()

    def leave_open(self) -> None:
        """Lets go of the file, for another writer to append to."""
        self._file.close()

    def _check_finished(self) -> None:
        """The trace would lack that step, and could pass without it."""
        if self._unfinished is not None:
            self._file.close()
            raise ValueError(f"step {self._unfinished} was begun, but its finish() was not called")

    def _store(self, contents: Array, checksum: int) -> int:
        key = checksum, len(contents)
        if key not in self._stored or not self._holds(self._stored[key], contents):
            self._stored[key] = self._queue(b"DATA", contents, checksum)
        return self._stored[key]

    def _seal_allotted(self) -> None:
        checksums = _checksums_of([room for _, room in self._unsealed])
        for (head, room), checksum in zip(self._unsealed, checksums, strict=True):
            head[:] = _as_array(_HEAD.pack(b"DATA", checksum, len(room)))
            self._stored[checksum, len(room)] = self._allotted[_span_of(room)]
        self._allotted, self._unsealed = {}, []

    def _queue(self, kind: bytes, contents: Array, checksum: int) -> int:
        position = self._end + _HEAD.size
        self._queued[self._end] = _as_array(_HEAD.pack(kind, checksum, len(contents)))
        self._queued[position] = contents
        self._end = position + _padded(len(contents))
        return position

    def _flush(self) -> None:
        parts, self._queued = self._queued, {}
        start = min(parts, default=self._end)
        if (whole := _extend_and_map(self._file, start, self._end)) is not None:
            return _copy_into(whole, parts)
        self._file.seek(start)
        for part in parts.values():
            self._file.write(part.data)
            self._file.write(bytes(-len(part) % _HEAD.size))
        self._file.flush()

    def _holds(self, position: int, contents: Array) -> bool:
        if position in self._queued:
            return np.array_equal(self._queued[position], contents)
        self._file.seek(position)
        return self._file.read(len(contents)) == contents.tobytes()

    def _skip_whole_records(self) -> int:
        size, end = self._file.seek(0, os.SEEK_END), len(_PREAMBLE)
        while end + _HEAD.size <= size:
            self._file.seek(end)
            kind, _, length = _HEAD.unpack(self._file.read(_HEAD.size))
            following = end + _HEAD.size + _padded(length)
            # Zeros are room that a writer had made, and did not live to fill.
            if following > size or not any(kind):
                break
            end = following
        return end


class Step:
    """Each tensor is written when it is added, so its array may change afterwards.

    The methods that add one return its number. `within` is a flat array that it may be a view of:
    `finish` writes that once for all its views, so it must not change during the step.
    `narrow` is the 16-bit format that the side held a tensor in; its array is then of fp32.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._tensors = PlainList()
        self._placements = PlainList()
        self._operations = PlainList()
        self._implementations = PlainList()
        # Each `within` by its id and format, with the placements that wait for its position.
        self._shared: dict[tuple[int, Narrow | None], tuple[Array, list[dict[str, Any]]]] = {}

    @property
    def operations(self) -> int:
        """How many it has so far."""
        return len(self._operations)

    def given(
        self,
        layer: str,
        name: str,
        array: ArrayLike,
        within: Array | None = None,
        narrow: Narrow | None = None,
    ) -> int:
        """A tensor that no operation of the step computes: an input, a weight, a constant."""
        return self._add(array, within, narrow, layer=layer, name=name, origin="ORIGIN_BATCH")

    def result(
        self,
        layer: str,
        phase: Phase,
        name: str,
        array: ArrayLike,
        within: Array | None = None,
        narrow: Narrow | None = None,
    ) -> int:
        """An operation's output. Sides are matched by layer, phase and name."""
        return self._add(array, within, narrow, layer=layer, phase=_enum("PHASE", phase), name=name)

    def view(
        self, base: int, array: ArrayLike, within: Array | None = None, narrow: Narrow | None = None
    ) -> int:
        """Another tensor as an operation sees it: reshaped, transposed, sliced or broadcast."""
        return self._add(array, within, narrow, origin="ORIGIN_VIEW", base=base)

    def witness(self, array: ArrayLike) -> int:
        """The value or the spread of an operation "witnessed", which are its first two inputs."""
        return self._add(array, None, None, origin="ORIGIN_WITNESS")

    def operation(
        self,
        opcode: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        *,
        family: str | None = None,
        implementation: str = "",
        precision: Literal["fp32", "tf32", "fp64", "bf16", "f16", "integer"] | None = None,
        factors: Literal["tf32", "bf16"] | None = None,
        narrow_roundings: int = 0,
        source: str = "",
        fused_operations: Sequence[Json] = (),
        algorithm: Literal["direct", "fft", "winograd", "unstated"] = "direct",
        **attributes: Any,
    ) -> None:
        """`opcode` and `attributes` are those of program.proto. "opaque" is any other operation.

        `factors` is the format that a product of fp32 tensors rounds its factors to.
        `narrow_roundings`, `source` and `fused_operations` are those of the message Implementation.
        """
        types = {self._tensors[tensor]["type"] for tensor in [*inputs, *outputs]}
        operation, kernel = operation_messages(
            opcode,
            inputs,
            outputs,
            types,
            precision=precision,
            factors=factors,
            narrow_roundings=narrow_roundings,
            algorithm=algorithm,
            **attributes,
        )
        operation["layer"] = self._tensors[outputs[0]]["layer"]
        operation["family"] = _plain(family or opcode.lower().partition("_backward")[0])
        self._operations.append(operation)
        names = {"name": implementation, "source": source, "fused_operations": fused_operations}
        self._implementations.append(kernel | {key: _plain(x) for key, x in names.items() if x})

    def finish(
        self,
        *,
        loss: int | None = None,
        logits: int | None = None,
        seconds: float = 0,
        faults: Sequence[Json] = (),
        death: Json | None = None,
        **observed: Any,
    ) -> None:
        """`faults` are what the recorder itself saw; `death` is a crash or hang that ended it.

        `observed` are any other fields of the message TraceStep.
        """
        positions = self._writer.store_all(
            [_narrowed(array, narrow) for (_, narrow), (array, _) in self._shared.items()]
        )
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
            **observed,
        }
        self._writer.write_json(b"STEP", message)
        self._writer._unfinished = None

    def _add(
        self, values: ArrayLike, within: Array | None, narrow: Narrow | None, **tensor: Any
    ) -> int:
        if "layer" in tensor:
            tensor["layer"], tensor["name"] = _plain(tensor["layer"]), _plain(tensor["name"])
        if isinstance(values, LeftOut):
            self._placements.append({})
            self._tensors.append({**tensor, "type": values.type, "shape": values.shape})
            return len(self._tensors) - 1
        array = _storable(np.atleast_1d(np.asarray(values)))
        if array.size == 0:
            raise ValueError(f"a tensor has some elements, not the shape {array.shape}")
        if narrow and array.dtype != np.float32:
            raise TypeError(f"a tensor of {narrow} is given as float32, not as {array.dtype}")
        self._placements.append(self._place(array, within, narrow))
        kind = _enum("DATA_TYPE", narrow) if narrow else _type_of(array)
        self._tensors.append({**tensor, "type": kind, "shape": array.shape})
        return len(self._tensors) - 1

    def _place(self, array: Array, within: Array | None, narrow: Narrow | None) -> Json:
        placement: dict[str, Any]
        if within is not None and _is_view(array, within):
            placement = {"offset": (array.ctypes.data - within.ctypes.data) // array.itemsize}
            self._shared.setdefault((id(within), narrow), (within, []))[1].append(placement)
        else:
            # A broadcast axis takes no room.
            distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)].copy()
            placement = {"buffer": self._writer.store(_narrowed(distinct, narrow)), "offset": 0}
            array = np.broadcast_to(distinct, array.shape)
        placement["strides"] = [stride // array.itemsize for stride in array.strides]
        return placement


def operation_messages(
    opcode: str,
    inputs: Sequence[int],
    outputs: Sequence[int],
    types: set[str],
    *,
    precision: str | None = None,
    factors: str | None = None,
    narrow_roundings: int = 0,
    algorithm: str = "direct",
    **attributes: Any,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the audit needs of the messages Operation and Implementation, for tensors of `types`."""
    precision = precision or ("fp64" if types.isdisjoint(_AT_MOST_SINGLE) else "fp32")
    kernel: dict[str, Any] = {
        "precision": _enum("PRECISION", precision),
        "algorithm": _enum("ALGORITHM", algorithm),
    }
    if factors:
        formats = {"storage": "f32", "factors": factors, "accumulator": "f32"}
        kernel["formats"] = {key: _enum("DATA_TYPE", each) for key, each in formats.items()}
    if narrow_roundings:
        kernel["narrow_roundings"] = narrow_roundings
    operands = {"inputs": list(inputs), "outputs": list(outputs)}
    return {"opcode": opcode.upper(), **operands, "attributes": _plain(attributes)}, kernel


def to_json(message: Json) -> bytes:
    """On one line."""
    return json.dumps(
        _plain(message), separators=(",", ":"), default=int, check_circular=False
    ).encode()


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


def _bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _as_array(contents: bytes) -> Array:
    return np.frombuffer(contents, np.uint8)


def _span_of(contents: Array) -> tuple[int, int]:
    return contents.ctypes.data, len(contents)


def _checksums_of(contents: Sequence[Array]) -> list[int]:
    return map_by_size(lambda index: crc32(contents[index].data), [len(each) for each in contents])


def _padded(length: int) -> int:
    return length + -length % _HEAD.size


def map_by_size(work: Callable[[int], _Result], sizes: Sequence[int]) -> list[_Result]:
    """Calls `work` with each index. Those of many bytes go to threads, the largest first."""
    large = [index for index, size in enumerate(sizes) if size >= _FEWEST_BYTES_FOR_THREAD]
    large.sort(key=sizes.__getitem__, reverse=True)
    results: dict[int, _Result] = {}
    if len(large) > 1:
        with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
            results = dict(zip(large, threads.map(work, large), strict=True))
    return [results[index] if index in results else work(index) for index in range(len(sizes))]


def _extend_and_map(file: BinaryIO, start: int, end: int) -> Array | None:
    """A file takes one `write` at a time, but many copies to a mapping. None if that is no use."""
    if end - start < _FEWEST_BYTES_TO_MAP:
        return None
    file.flush()
    try:
        # Without it, a full disk would be a signal.
        os.posix_fallocate(file.fileno(), start, end - start)
        mapping = mmap.mmap(file.fileno(), end)
    except (AttributeError, OSError):
        file.truncate(start)
        return None
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(mapping, np.uint8)


def _copy_into(whole: Array, parts: dict[int, Array]) -> None:
    pieces = [
        (position + offset, part[offset : offset + _PIECE_BYTES])
        for position, part in parts.items()
        for offset in range(0, len(part), _PIECE_BYTES)
    ]

    def copy(index: int) -> None:
        position, piece = pieces[index]
        whole[position : position + len(piece)] = piece

    map_by_size(copy, [len(piece) for _, piece in pieces])


def _enum(prefix: str, word: str) -> str:
    return f"{prefix}_{word.upper()}"


def _storable(array: Array) -> Array:
    """Little-endian, and with floats in fp32 or fp64."""
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a trace cannot hold {array.dtype}")
    if array.dtype.kind == "f":
        return array.astype("<f4" if array.itemsize <= 4 else "<f8", copy=False)
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def _narrowed(array: Array, narrow: Narrow | None) -> Array:
    """bf16 is the upper half of fp32."""
    if narrow == "bf16":
        return (array.view("<u4") >> 16).astype("<u2")
    return array.astype("<f2") if narrow else array


def _type_of(array: Array) -> str:
    kind = array.dtype.kind
    return _enum("DATA_TYPE", "bool" if kind == "b" else f"{kind}{8 * array.itemsize}")


def _is_view(array: Array, within: Array) -> bool:
    is_forward = min(array.strides) >= 0
    return array.dtype == within.dtype and is_forward and np.may_share_memory(array, within)


def _plain(value: Any) -> Any:
    """As protobuf's JSON has it. The commonest types come first."""
    if isinstance(value, int | PlainList):
        return value
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if hasattr(value, "items"):
        return {key: _plain(each) for key, each in value.items() if each is not None}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return [_plain(each) for each in value]
