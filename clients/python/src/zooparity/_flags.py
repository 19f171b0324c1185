"""Turns the flags of `zooparity compare`, given as keywords, into a request."""

import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from zooparity._errors import BadRequestError
from zooparity.v1 import report_pb2
from zooparity.v1.report_pb2 import Comparison
from zooparity.v1.service_pb2 import SubmitRunRequest

StrPath: TypeAlias = str | os.PathLike[str]


class Flags(TypedDict, total=False):
    """The flags of `zooparity compare`. One that is absent or None has the server's default."""

    weights: StrPath | None
    data: StrPath | None
    backend: str | Sequence[str] | None
    backends: Sequence[str] | None
    seed: int | None
    batch: int | None
    image_size: int | None
    classes: int | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    resize: int | Literal["none", "box"] | None
    steps: int | None
    mode: Literal["training", "inference"] | None
    loss: Literal["cross-entropy", "seeded"] | None
    lr: float | None
    momentum: float | None
    weight_decay: float | None
    dropout: float | None
    repeat: int | None
    seeds: int | None
    until_fail: bool | None
    stress: bool | None
    explain: bool | None
    full_audit: bool | None
    strict_sums: bool | None
    unchecked: str | Sequence[str] | None
    judge: str | None
    profile: bool | None
    timeout: float | None
    preset: str | None
    inject: str | Sequence[str] | None
    keep_outputs: bool | None
    host_kind: str | None
    host: str | Sequence[str] | None
    each_host: bool | None
    labels: Mapping[str, str] | None
    suite: str | None
    case_name: str | None
    deadline: float | None
    request_id: str | None
    no_upload: bool | None


_CHOICES: dict[str, dict[str, int]] = {
    "mode": {"training": report_pb2.MODE_TRAINING, "inference": report_pb2.MODE_INFERENCE},
    "loss": {"cross-entropy": report_pb2.LOSS_CROSS_ENTROPY, "seeded": report_pb2.LOSS_SEEDED},
}


def build_request(model: StrPath | None, flags: Flags) -> SubmitRunRequest:
    """It always has a request id, so that it can safely be sent again."""
    if unknown := flags.keys() - Flags.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: value for name, value in {"model": model, **flags}.items() if value is not None}
    if given.keys() >= {"backend", "backends"}:
        raise TypeError("give backend or backends, not both")
    given.pop("no_upload", None)

    request = SubmitRunRequest(request_id=str(uuid.uuid4()))
    for name, value in given.items():
        try:
            request.MergeFrom(_request_with(name, value))
        except (TypeError, ValueError) as error:
            raise BadRequestError(f"{name}={value!r}: {error}") from None
    return request


def _request_with(name: str, value: Any) -> SubmitRunRequest:
    value = _field_value(name, value)
    # An unset variable must not quietly mean the default.
    if isinstance(value, str | list) and not value and name != "unchecked":
        raise ValueError("it is empty")
    if name == "request_id":
        return SubmitRunRequest(request_id=value)
    field = name + "s" if name in ("backend", "host") else name
    return SubmitRunRequest(comparison=Comparison(**{field: value}))


def _field_value(name: str, value: Any) -> Any:
    match name:
        case "model" | "weights" | "data":
            return os.fsdecode(value)
        case "backend" | "backends" | "host" | "inject" | "unchecked" | "mean" | "std":
            is_many = isinstance(value, Iterable) and not isinstance(value, str)
            return list(value) if is_many else [value]
        case "mode" | "loss":
            if value not in _CHOICES[name]:
                raise ValueError("it must be " + " or ".join(map(repr, _CHOICES[name])))
            return _CHOICES[name][value]
        case "resize":
            return str(value)
        case "labels":
            return dict(value)
        case _:
            return value
