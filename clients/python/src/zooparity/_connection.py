"""A channel to one server, whose calls outlast a restart and raise this package's errors."""

import ipaddress
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar, cast

import grpc

from zooparity._errors import (
    BadRequestError,
    Error,
    NotAuthenticatedError,
    NoVerdictError,
    UnavailableError,
)
from zooparity._local_token import LocalToken, TokenFinder
from zooparity._releases import compare_releases, release_of
from zooparity.v1.service_pb2_grpc import ParityStub

Request = TypeVar("Request")
Response = TypeVar("Response")
Result = TypeVar("Result")
Method = TypeVar("Method")

_DEFAULT_WAIT_SECONDS = 300
_RETRY_SECONDS = 0.1
# Submitting may have to scan a large RecordIO file that has no index.
_CALL_SECONDS = 600

_CHANNEL_OPTIONS = (
    # gRPC's own pauses grow to two minutes, and are shared by all channels to an address.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # A large suite's result is one message.
    ("grpc.max_receive_message_length", -1),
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


class _Route(NamedTuple):
    channel: grpc.Channel
    stub: ParityStub
    found: LocalToken | None
    metadata: tuple[tuple[str, str], ...]


class Connection:
    """`stub` names the methods, which are called through `call`, `stream` and their kin."""

    def __init__(
        self,
        address: str,
        tls: grpc.ChannelCredentials | None,
        token: str | None,
        wait: float | None,
    ) -> None:
        if wait is not None and not wait >= 0:
            raise BadRequestError(f"wait={wait!r}: it must be 0 or more")
        host, port = _split(address)
        self._address = address
        self._tls = tls
        self._token = token
        self._finder = None if token else TokenFinder(host, port)
        self._lock = threading.Lock()
        # The last is the current one. Another thread may still be using one of the others.
        self._routes = [self._open(None)]
        self.stub = self._routes[0].stub
        self._names = {method: name for name, method in vars(self.stub).items()}
        self._wait = wait
        self._last_answer: float | None = None
        self._has_compared_releases = False

    def close(self) -> None:
        with self._lock:
            self._finder = None
            for route in self._routes:
                route.channel.close()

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
        def attempt(route: _Route) -> Response:
            with self._own_errors():
                response, call = self._on(route, method).with_call(
                    request, metadata=route.metadata, timeout=seconds
                )
            self._compare_releases(release_of(call))
            return response

        response = self._with_route(attempt)
        self._last_answer = time.monotonic()
        return response

    def stream(
        self,
        method: "grpc.UnaryStreamMultiCallable[Request, Response]",
        request: Request,
        consume: Callable[[Iterator[Response]], Result],
    ) -> Result:
        """If the stream breaks, `consume` is called again with a new one, from its start."""
        return self._retry(lambda: self.stream_once(method, request, consume))

    def stream_once(
        self,
        method: "grpc.UnaryStreamMultiCallable[Request, Response]",
        request: Request,
        consume: Callable[[Iterator[Response]], Result],
    ) -> Result:
        def attempt(route: _Route) -> Result:
            call = self._on(route, method)(request, metadata=route.metadata)
            try:
                result = consume(self._responses(call))
                self._compare_releases(release_of(call, has_ended=False))
                return result
            finally:
                call.cancel()

        return self._with_route(attempt)

    def _compare_releases(self, release: str) -> None:
        if not self._has_compared_releases:
            self._has_compared_releases = True
            compare_releases(f"the server at {self._address}", release)

    def _on(self, route: _Route, method: Method) -> Method:
        return cast(Method, getattr(route.stub, self._names[method]))

    def _with_route(self, attempt: Callable[[_Route], Result]) -> Result:
        while True:
            route = self._current_route()
            try:
                return attempt(route)
            except NotAuthenticatedError:
                # The server may have started since the look-up.
                if self._current_route().found == route.found:
                    raise

    def _current_route(self) -> _Route:
        """A server draws a new token at each start, so it is looked up before each call.

        Another token gets another channel, since the earlier one may lead to whoever held the port
        in between.
        """
        with self._lock:
            if self._finder and (found := self._finder.find()) != self._routes[-1].found:
                self._routes.append(self._open(found))
            return self._routes[-1]

    def _open(self, found: LocalToken | None) -> _Route:
        target, token = found or (self._address, self._token)
        options: list[tuple[str, int | str]] = list(_CHANNEL_OPTIONS)
        # The certificate must be for the name that the user gave.
        if target != self._address:
            options.append(("grpc.default_authority", self._address))
        # A proxy that is set for the internet cannot reach this machine's loopback.
        if _is_loopback(_split(target)[0]):
            options.append(("grpc.enable_http_proxy", 0))
        channel = (
            grpc.insecure_channel(target, options)
            if self._tls is None
            else grpc.secure_channel(target, self._tls, options)
        )
        metadata = (("authorization", f"Bearer {token}"),) if token else ()
        return _Route(channel, ParityStub(channel), found, metadata)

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
            # An error without the header may come from gRPC itself, or from a proxy.
            if release := release_of(cast(grpc.Call, error)):
                self._compare_releases(release)
            raise _ERRORS.get(code, NoVerdictError)(details or code.name) from None


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise BadRequestError(f"the address must be HOST:PORT, not {address!r}")
    return host.strip("[]"), int(port)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
