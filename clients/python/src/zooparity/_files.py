"""Which files of this machine a comparison reads.

Paths stay the strings that were given, since the server knows an upload by its path.
"""

import mmap
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from zooparity._errors import BadRequestError, reading
from zooparity._flags import setting_of
from zooparity.v1.report_pb2 import Comparison

_TRACE = "trace:"
_RECORDIO_MAGIC = (0xCED7230A).to_bytes(4, "little")


def named_files(comparison: Comparison) -> list[str]:
    """A path that does not exist here is the server's own, and is left out."""
    model = comparison.model
    traces = [side[len(_TRACE) :] for side in comparison.backends if side.startswith(_TRACE)]
    paths = [path for path in (*_input_paths(comparison), *traces) if os.path.exists(path)]
    # A folder may have the name of a model of the zoo.
    if os.path.isfile(model) or ("/" in model and os.path.exists(model)):
        paths.append(model)
    return paths


def local_files(comparison: Comparison) -> list[str]:
    """The files that it names, and those that belong to them."""
    model, data = comparison.model, comparison.data
    paths = named_files(comparison)
    if model in paths and not comparison.weights:
        paths += _latest_parameters(model)
    if parts := _snapshot(comparison.weights):
        paths = [path for path in paths if path != comparison.weights] + parts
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


def external_files(model: str, locations: Sequence[str]) -> list[str]:
    """The paths of the external data that a server asks for.

    Neither the server nor the model is trusted. So each file must lie in the model's folder, and
    its name must occur in the model. A link may also lead where the model's own link does, as in
    the cache of a model hub.
    """
    folder = os.path.dirname(model)
    allowed = {Path(os.path.realpath(folder)), Path(os.path.realpath(model)).parent}
    paths = []
    with open_file(model) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        for location in locations:
            relative = os.path.normpath(location.replace("\\", "/"))
            path = os.path.join(folder, relative)
            is_plain = not ("\0" in path or os.path.isabs(relative) or ".." in Path(relative).parts)
            if not is_plain or allowed.isdisjoint(Path(os.path.realpath(path)).parents):
                raise BadRequestError(
                    f"{model}: its external data, {location!r}, must lie in the model's folder"
                )
            if contents.find(location.encode()) < 0:
                raise BadRequestError(
                    f"the server asked for {location!r}, which {model} does not name"
                )
            paths.append(path)
    return list(dict.fromkeys(paths))


def _input_paths(comparison: Comparison) -> Iterator[str]:
    """All but the model, which may be a name of the zoo."""
    for field, value in comparison.ListFields():
        if setting_of(field).is_path and field.name != "model":
            yield from [value] if isinstance(value, str) else value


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


def _snapshot(folder: str) -> list[str]:
    """The files that hold the weights and the settings, if this is a model hub's folder."""
    if not os.path.isdir(folder):
        return []
    with reading(folder):
        names = os.listdir(folder)
    if "model.safetensors" in names:
        pattern = r"config\.json|model\.safetensors"
    elif "model.safetensors.index.json" in names:
        pattern = r"config\.json|model\.safetensors\.index\.json|model-.*\.safetensors"
    else:
        return []
    return [os.path.join(folder, name) for name in names if re.fullmatch(pattern, name)]


def _index(data: str) -> list[str]:
    """A RecordIO file's index says which of its records are the data."""
    with open_file(data) as file:
        is_recordio = file.read(len(_RECORDIO_MAGIC)) == _RECORDIO_MAGIC
    index = os.path.splitext(data)[0] + ".idx"
    return [index] if is_recordio and os.path.exists(index) else []
