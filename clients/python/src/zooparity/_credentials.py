"""Tokens and certificates, from keywords or from the command line's environment variables."""

import os
from pathlib import Path

import grpc

from zooparity._errors import BadRequestError, reading
from zooparity._flags import StrPath


def find_token(token: str | None, token_file: StrPath | None) -> str | None:
    if token_file is not None:
        if token is not None:
            raise TypeError("give token or token_file, not both")
        token = _first_token(token_file)
    elif token is None:
        token = os.environ.get("ZOOPARITY_TOKEN") or None
    if token is None:
        return None
    token = token.strip()
    # gRPC would refuse it too, with a message that shows it.
    if not (token and token.isascii() and token.isprintable()):
        raise BadRequestError("the token must be one line of printable ASCII")
    return token


def find_tls(
    tls: bool, ca: StrPath | None, cert: StrPath | None, key: StrPath | None
) -> grpc.ChannelCredentials | None:
    """None for plain text. Any of the files turns TLS on."""
    roots = _read_pem(ca, "ZOOPARITY_TLS_CA", "CERTIFICATE")
    chain = _read_pem(cert, "ZOOPARITY_TLS_CERT", "CERTIFICATE")
    private_key = _read_pem(key, "ZOOPARITY_TLS_KEY", "PRIVATE KEY")
    if (chain is None) != (private_key is None):
        raise BadRequestError("tls_cert and tls_key go together")
    if not (tls or roots or chain):
        return None
    return grpc.ssl_channel_credentials(roots, private_key, chain)


def _first_token(path: StrPath) -> str:
    with reading(path):
        lines = Path(path).read_text("utf-8-sig", errors="replace").splitlines()
    for line in map(str.strip, lines):
        if line and not line.startswith("#"):
            return line
    raise BadRequestError(f"{path}: holds no token")


def _read_pem(path: StrPath | None, variable: str, kind: str) -> bytes | None:
    if path is None:
        path = os.environ.get(variable) or None
    if path is None:
        return None
    with reading(path):
        pem = Path(path).read_bytes()
    if f"{kind}-----".encode() not in pem:
        raise BadRequestError(f"{path}: holds no {kind.lower()} in PEM format")
    return pem
