"""What a client raises. A backend's fault is no error: it is the verdict of a report."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """The base of this package's errors."""


class BadRequestError(Error):
    """The request or one of its files is bad. The command line exits with 2."""


class NotAuthenticatedError(BadRequestError):
    """The server wants a token or a certificate, and got none that it accepts."""


class NoVerdictError(Error):
    """The run was cancelled, or the server could not go on. The command line exits with 3."""


class UnavailableError(NoVerdictError):
    """The server could not be reached in the time allowed."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Makes a bad request of a file that cannot be read."""
    try:
        yield
    except OSError as error:
        raise BadRequestError(f"{path}: cannot read it: {error.strerror}") from error
