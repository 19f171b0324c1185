"""Finds an ONNX file's external data.

Parsing the file would load up to 2 GiB of weights, so this walks protobuf's wire format, and seeks
past all that it does not need.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

# The field numbers of onnx.proto that lead to each tensor that the server reads.
_PATHS_TO_TENSORS = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor"},
}
_EXTERNAL_DATA, _DATA_LOCATION, _EXTERNAL = 13, 14, 1  # Of TensorProto.
_KEY, _VALUE = 1, 2  # Of an entry of its external_data.
_LONGEST_PATH = 4096

_VARINT, _FIXED64, _LENGTH_DELIMITED, _FIXED32 = 0, 1, 2, 5


class _MalformedError(Exception):
    pass


def external_locations(file: BinaryIO) -> set[str]:
    """As the file spells them. What is wrong with a damaged file is for the server to say."""
    locations = set()
    with suppress(_MalformedError):
        for location in _locations(file, "model", range(file.seek(0, os.SEEK_END))):
            locations.add(location)
    return locations


def _locations(file: BinaryIO, message: str, span: range) -> Iterator[str]:
    if message == "tensor":
        yield from _location_of_tensor(file, span)
        return
    for number, value in _fields(file, span):
        if isinstance(value, range) and (inner := _PATHS_TO_TENSORS[message].get(number)):
            yield from _locations(file, inner, value)


def _location_of_tensor(file: BinaryIO, span: range) -> Iterator[str]:
    is_external, location = False, ""
    for number, value in _fields(file, span):
        if number == _DATA_LOCATION:
            is_external = value == _EXTERNAL
        elif number == _EXTERNAL_DATA and isinstance(value, range):
            entry = {field: _text(file, text) for field, text in _fields(file, value)}
            if entry.get(_KEY) == "location":
                location = entry.get(_VALUE, "")
    if is_external:
        yield location


def _fields(file: BinaryIO, span: range) -> Iterator[tuple[int, int | range]]:
    """Each field's number, and its value if that is a varint, or else where its bytes lie."""
    position = span.start
    while position < span.stop:
        file.seek(position)
        number, wire_type = divmod(_varint(file), 8)
        value: int | range
        if wire_type == _VARINT:
            value, position = _varint(file), file.tell()
        else:
            length = _length(file, wire_type)
            position = file.tell() + length
            value = range(position - length, position)
        if number == 0 or position > span.stop:
            raise _MalformedError
        yield number, value


def _length(file: BinaryIO, wire_type: int) -> int:
    if wire_type == _LENGTH_DELIMITED:
        return _varint(file)
    if wire_type in (_FIXED32, _FIXED64):
        return 4 if wire_type == _FIXED32 else 8
    raise _MalformedError


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise _MalformedError


def _text(file: BinaryIO, span: int | range) -> str:
    if not isinstance(span, range):
        raise _MalformedError
    file.seek(span.start)
    return file.read(min(len(span), _LONGEST_PATH)).decode(errors="replace")
