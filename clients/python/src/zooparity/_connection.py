"""A channel to one server, whose calls outlast a restart and raise this package's errors."""

import ipaddress
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import grpc

from zooparity._errors import (
    BadRequestError,
    Error,
    NotAuthenticatedError,
    NoVerdictError,
    UnavailableError,
)
from zooparity.v1.service_pb2_grpc import ParityStub

Request = TypeVar("Request")
Response = TypeVar("Response")
Result = TypeVar("Result")

_DEFAULT_WAIT_SECONDS = 300
_RETRY_SECONDS = 0.1
# Submitting may have to scan a large RecordIO file that has no index.
_CALL_SECONDS = 600

_CHANNEL_OPTIONS = (
    # gRPC's own pauses grow to two minutes, and are shared by all channels to an address.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # A host that loses power closes no connection.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
)

_ERRORS: dict[grpc.StatusCode, type[Error]] = {
    grpc.StatusCode.INVALID_ARGUMENT: BadRequestError,
    grpc.StatusCode.NOT_FOUND: BadRequestError,
    grpc.StatusCode.PERMISSION_DENIED: BadRequestError,
    grpc.StatusCode.UNAUTHENTICATED: NotAuthenticatedError,
}


class Connection:
    def __init__(
        self,
        address: str,
        tls: grpc.ChannelCredentials | None,
        token: str | None,
        wait: float | None,
    ) -> None:
        if wait is not None and not wait >= 0:
            raise BadRequestError(f"wait={wait!r}: it must be 0 or more")
        options = list(_CHANNEL_OPTIONS)
        # A proxy that is set for the internet cannot reach this machine's loopback.
        if _is_loopback(_host_of(address)):
            options.append(("grpc.enable_http_proxy", 0))
        self._channel = (
            grpc.insecure_channel(address, options)
            if tls is None
            else grpc.secure_channel(address, tls, options)
        )
        self.stub = ParityStub(self._channel)
        self._address = address
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._wait = wait
        self._last_answer: float | None = None

    def close(self) -> None:
        self._channel.close()

    def call(
        self, method: "grpc.UnaryUnaryMultiCallable[Request, Response]", request: Request
    ) -> Response:
        return self._retry(lambda: self.call_once(method, request, _CALL_SECONDS))

    def call_once(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Request, Response]",
        request: Request,
        seconds: float,
    ) -> Response:
        with self._own_errors():
            response = method(request, metadata=self._metadata, timeout=seconds)
        self._last_answer = time.monotonic()
        return response

    def stream(
        self,
        method: "grpc.UnaryStreamMultiCallable[Request, Response]",
        request: Request,
        consume: Callable[[Iterator[Response]], Result],
    ) -> Result:
        """If the stream breaks, `consume` is called again with a new one, from its start."""

        def attempt() -> Result:
            call = method(request, metadata=self._metadata)
            try:
                return consume(self._responses(call))
            finally:
                call.cancel()

        return self._retry(attempt)

    def _responses(self, call: Iterator[Response]) -> Iterator[Response]:
        with self._own_errors():
            for response in call:
                self._last_answer = time.monotonic()
                yield response

    def _retry(self, attempt: Callable[[], Result]) -> Result:
        away_since: float | None = None
        while True:
            try:
                return attempt()
            except UnavailableError:
                now = time.monotonic()
                # Each absence has the whole wait.
                if away_since is None or (self._last_answer or 0) > away_since:
                    away_since = now
                if now - away_since >= self._patience():
                    raise
            time.sleep(_RETRY_SECONDS)

    def _patience(self) -> float:
        if self._wait is not None:
            return self._wait
        # A server that has never answered is more likely a mistyped address than a restart.
        return 0 if self._last_answer is None else _DEFAULT_WAIT_SECONDS

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, details = error.code(), error.details()
            # A server that is shutting down cancels the calls that it has not begun.
            if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                message = f"the server at {self._address} is unavailable: {details}"
                # A handshake that fails may show only as a connection that closes.
                if self._last_answer is None and "Connection refused" not in message:
                    message += "; if it is up, check the tls keywords"
                raise UnavailableError(message) from None
            raise _ERRORS.get(code, NoVerdictError)(details or code.name) from None


def _host_of(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise BadRequestError(f"the address must be HOST:PORT, not {address!r}")
    return host.strip("[]")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
