"""Says so when this package and a program are of different releases."""

import warnings
from importlib.metadata import version
from typing import Any

import grpc

RELEASE = version("zooparity")

_HEADER = "zooparity-version"


class ReleaseWarning(UserWarning):
    """This package and the server, or the local program, are of different releases."""


def release_of(call: grpc.Call, *, has_ended: bool = True) -> str:
    """The server's, once it has answered. Empty if it states none."""
    # Asking for the trailers would wait for ever on a stream that has unread messages.
    trailers = call.trailing_metadata() if has_ended else None
    headers: list[Any] = [*(call.initial_metadata() or ()), *(trailers or ())]
    return str(dict(headers).get(_HEADER, ""))


def compare_releases(program: str, release: str) -> None:
    """An empty release is one from before releases were stated."""
    if release != RELEASE:
        theirs = f"release {release}" if release else "an earlier one"
        message = f"this client is of release {RELEASE}, and {program} is of {theirs}"
        warnings.warn(f"{message}; install the same release on both", ReleaseWarning, stacklevel=2)
