"""Writes reports and reproducers."""

import os
import uuid
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from google.protobuf import json_format

from zooparity._errors import BadRequestError
from zooparity._flags import StrPath
from zooparity.v1.report_pb2 import Report

_STANDARD_OUTPUT = "-"


def check_writable(destination: StrPath) -> None:
    """A mistyped path should show before a long run, and not after it."""
    if destination == _STANDARD_OUTPUT:
        return
    path = Path(destination)
    if path.is_dir():
        raise BadRequestError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise BadRequestError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BadRequestError(f"cannot write {path}: permission denied")


def write_json(report: Report, destination: StrPath) -> None:
    text = json_format.MessageToJson(
        report,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        indent=1,
    )
    if destination == _STANDARD_OUTPUT:
        print(text, flush=True)
    else:
        Path(destination).write_text(text + "\n", encoding="utf-8")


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
