"""Checks of the keywords that `compare` and `audit` share. It needs no PyTorch."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from zooparity._errors import BadRequestError


def patterns_of(unchecked: str | Iterable[str]) -> list[str]:
    is_many = isinstance(unchecked, Iterable) and not isinstance(unchecked, str)
    given: list[object] = list(unchecked) if is_many else [unchecked]
    patterns = [each for each in given if isinstance(each, str) and each]
    if len(patterns) < len(given):
        raise BadRequestError(f'unchecked takes names such as "my::op", not {unchecked!r}')
    return patterns


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadRequestError(f"cannot make the folder {path}: {error.strerror}") from error
