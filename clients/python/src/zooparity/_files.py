"""Which files of this machine a comparison reads.

Paths stay the strings that were given, since the server knows an upload by its path.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from zooparity._errors import BadRequestError, reading
from zooparity._onnx import external_locations
from zooparity.v1.report_pb2 import Comparison

_TRACE = "trace:"
_RECORDIO_MAGIC = (0xCED7230A).to_bytes(4, "little")


def local_files(comparison: Comparison) -> list[str]:
    """A path that does not exist here is the server's own, and is left out."""
    model, weights, data = comparison.model, comparison.weights, comparison.data
    traces = [side[len(_TRACE) :] for side in comparison.backends if side.startswith(_TRACE)]
    paths = [path for path in (weights, data, *traces) if os.path.exists(path)]
    # A folder may have the name of a model of the zoo.
    if os.path.isfile(model) or ("/" in model and os.path.exists(model)):
        paths.append(model)
        if not model.endswith(".json"):
            paths += _external_data(model)
        elif not weights:
            paths += _latest_parameters(model)
    if os.path.exists(data):
        paths += _index(data)
    return sorted(set(paths))


@contextmanager
def open_file(path: str) -> Iterator[BinaryIO]:
    with reading(path):
        facts = os.stat(path)
        if stat.S_ISDIR(facts.st_mode):
            raise BadRequestError(f"{path}: is a folder, not a file")
        if not stat.S_ISREG(facts.st_mode):
            raise BadRequestError(f"{path}: is a pipe, socket or device, not a file")
        if facts.st_size == 0:
            raise BadRequestError(f"{path}: is empty")
        with open(path, "rb") as file:
            yield file


def _external_data(model: str) -> Iterator[str]:
    with open_file(model) as file:
        locations = external_locations(file)
    folder = os.path.dirname(model)
    # A model from a stranger must not make this client send other files. A link may lead where the
    # model's own link does, as in the cache of a model hub.
    allowed = {Path(os.path.realpath(folder)), Path(os.path.realpath(model)).parent}
    for location in sorted(locations):
        relative = os.path.normpath(location.replace("\\", "/"))
        path = os.path.join(folder, relative)
        if "\0" in path or allowed.isdisjoint(Path(os.path.realpath(path)).parents):
            raise BadRequestError(
                f"{model}: its external data, {location!r}, must lie in the model's folder"
            )
        yield path


def _latest_parameters(symbol: str) -> list[str]:
    """For PREFIX-symbol.json, the PREFIX-NNNN.params of the latest epoch, if there is any."""
    folder, name = os.path.split(symbol)
    if not name.endswith("symbol.json"):
        return []
    pattern = re.compile(re.escape(name.removesuffix("symbol.json")) + r"([0-9]+)\.params")
    with reading(folder):
        matches = filter(None, map(pattern.fullmatch, sorted(os.listdir(folder or "."))))
    latest = max(matches, key=lambda match: int(match[1]), default=None)
    return [os.path.join(folder, latest[0])] if latest else []


def _index(data: str) -> list[str]:
    """A RecordIO file's index says which of its records are the data."""
    with open_file(data) as file:
        is_recordio = file.read(len(_RECORDIO_MAGIC)) == _RECORDIO_MAGIC
    index = os.path.splitext(data)[0] + ".idx"
    return [index] if is_recordio and os.path.exists(index) else []
