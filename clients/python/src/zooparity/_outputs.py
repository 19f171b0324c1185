"""Writes reports and reproducers."""

import os
import stat
import uuid
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

from google.protobuf import json_format
from google.protobuf.message import Message

from zooparity._errors import BadRequestError
from zooparity._flags import StrPath

_STANDARD_OUTPUT = "-"


def prepare_outputs(*destinations: StrPath | None, inputs: Iterable[str] = ()) -> None:
    """Removes the reports of an earlier call, and checks that new ones can be written.

    A call that raises then leaves no earlier report to be taken for its own, and a mistyped path
    shows before a long run. Links, pipes and devices are left as they are.
    """
    paths = [Path(each) for each in destinations if each is not None and each != _STANDARD_OUTPUT]
    for path, read in product(filter(os.path.isfile, paths), filter(os.path.isfile, inputs)):
        if path.samefile(read):
            raise BadRequestError(f"a report would overwrite {path}, which is an input")
    for path in paths:
        if os.path.isfile(path) and not path.is_symlink() and os.access(path, os.W_OK):
            # Emptying it keeps a private file private, and works in a folder that is read-only.
            path.write_bytes(b"")
            if path.stat().st_mode & stat.S_IROTH:
                with suppress(OSError):
                    path.unlink()
    for path in paths:
        _check_writable(path)


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise BadRequestError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise BadRequestError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BadRequestError(f"cannot write {path}: permission denied")


def write_json(report: Message, destination: StrPath) -> None:
    text = json_format.MessageToJson(
        report,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        indent=1,
    )
    write_text(text + "\n", destination)


def write_text(text: str, destination: StrPath) -> None:
    if destination == _STANDARD_OUTPUT:
        print(text, end="", flush=True)
    else:
        Path(destination).write_text(text, encoding="utf-8")


def write_whole(path: Path, parts: Iterable[bytes]) -> None:
    """The file appears only once it is complete, and only its owner may read it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{uuid.uuid4()}.part")
    try:
        with open(staged, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.writelines(parts)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
