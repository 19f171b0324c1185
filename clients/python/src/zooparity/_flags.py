"""Turns the flags of `zooparity compare`, given as keywords, into a request."""

import os
import uuid
from collections.abc import Iterable
from typing import Any

from zooparity._errors import BadRequestError
from zooparity.v1 import options_pb2
from zooparity.v1.report_pb2 import Comparison
from zooparity.v1.report_pb2_keywords import FIELDS, WORDS, Keywords
from zooparity.v1.report_pb2_keywords import StrPath as StrPath
from zooparity.v1.service_pb2 import SubmitRunRequest


class Flags(Keywords, total=False):
    """The flags of `zooparity compare`. One that is absent or None has the server's default.

    All but these two are declared in report.proto.
    """

    request_id: str | None
    no_upload: bool | None


def setting_of(field: Any) -> options_pb2.Setting:
    """What report.proto declares about a field of a Comparison."""
    setting: options_pb2.Setting = field.GetOptions().Extensions[options_pb2.setting]
    return setting


def build_request(model: StrPath | None, flags: Flags) -> SubmitRunRequest:
    """It always has a request id, so that it can safely be sent again."""
    if unknown := flags.keys() - Flags.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: value for name, value in {"model": model, **flags}.items() if value is not None}
    given.pop("no_upload", None)
    keywords: dict[str, str] = {}
    for name in given:
        if (other := keywords.setdefault(FIELDS.get(name, name), name)) != name:
            raise TypeError(f"give {other} or {name}, not both")

    request = SubmitRunRequest(request_id=str(uuid.uuid4()))
    for name, value in given.items():
        try:
            request.MergeFrom(_request_with(name, value))
        except (TypeError, ValueError) as error:
            raise BadRequestError(f"{name}={value!r}: {error}") from None
    return request


def _request_with(name: str, value: Any) -> SubmitRunRequest:
    if name == "request_id":
        return SubmitRunRequest(request_id=_unless_empty(value))
    field: Any = Comparison.DESCRIPTOR.fields_by_name[FIELDS[name]]
    setting = setting_of(field)
    if field.message_type:
        value = dict(value)
    elif field.is_repeated:
        is_many = isinstance(value, Iterable) and not isinstance(value, str)
        value = [_element(name, setting, each) for each in (value if is_many else [value])]
    else:
        value = _element(name, setting, value)
    value = value if setting.may_be_empty else _unless_empty(value)
    return SubmitRunRequest(comparison=Comparison(**{field.name: value}))


def _element(name: str, setting: options_pb2.Setting, value: Any) -> Any:
    if name in WORDS:
        if value not in WORDS[name]:
            raise ValueError("it must be " + " or ".join(map(repr, WORDS[name])))
        return WORDS[name][value]
    if setting.is_path:
        return os.fsdecode(value)
    # A field that takes a number or a word holds either as text.
    return str(value) if setting.choices and setting.HasField("min") else value


def _unless_empty(value: Any) -> Any:
    """An unset variable must not quietly mean the default."""
    if isinstance(value, str | list) and not value:
        raise ValueError("it is empty")
    return value
