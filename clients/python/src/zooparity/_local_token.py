"""Finds the token that a server on this machine drew for itself.

The server hands it to its own user on an abstract Unix socket; see server/access/token_socket.h.
"""

import ipaddress
import os
import socket
import struct
import sys
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

_PATIENCE_SECONDS = 10
_LONGEST_LINE = 8192
# The process, the user and the group, as SO_PEERCRED gives them.
_PEER = struct.Struct("iII")
_WILDCARDS = {"0.0.0.0": ["127.0.0.1"], "[::]": ["127.0.0.1", "[::1]"]}


class LocalToken(NamedTuple):
    # A numeric address that the server holds. The token must be sent to no other.
    address: str
    token: str


class TokenFinder:
    def __init__(self, host: str, port: int) -> None:
        # To gRPC, localhost is both loopback addresses, whatever /etc/hosts says.
        self._host = "::" if host.lower() == "localhost" else host
        self._port = port

    def find(self) -> LocalToken | None:
        """None unless such a server runs there now, and hands its token to this user."""
        if sys.platform != "linux":
            return None
        return next(filter(None, map(_ask, self._addresses)), None)

    @cached_property
    def _addresses(self) -> list[str]:
        try:
            resolved = socket.getaddrinfo(self._host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            return []
        hosts = [_as_the_server_writes(str(entry[4][0])) for entry in resolved]
        return [f"{each}:{self._port}" for host in hosts for each in _WILDCARDS.get(host, [host])]


def _as_the_server_writes(host: str) -> str:
    address = ipaddress.ip_address(host)
    if isinstance(address, ipaddress.IPv4Address):
        return host
    return str(address.ipv4_mapped or f"[{address}]")


def _ask(address: str) -> LocalToken | None:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as server:
        server.settimeout(_PATIENCE_SECONDS)
        server.connect(f"\0zooparity/token/{address}")
        _, owner, _ = _PEER.unpack(
            server.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size)
        )
        if os.geteuid() not in (owner, 0):
            return None
        with server.makefile("rb") as answer:
            token = answer.readline(_LONGEST_LINE).strip()
        if token.isalnum():
            return LocalToken(address, token.decode())
    return None
