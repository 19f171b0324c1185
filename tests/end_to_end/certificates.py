"""Certificates for a server on loopback and for its clients, made by the openssl command."""

import subprocess
from types import SimpleNamespace

NEW_KEY = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"


def issue(folder, name, authority=None, *extensions):
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = ["openssl", *NEW_KEY.split(), "-subj", f"/CN={name}", "-out", cert, "-keyout", key]
    if authority:
        command += ["-CA", authority[0], "-CAkey", authority[1]]
        for extension in ("basicConstraints=critical,CA:FALSE", *extensions):
            command += ["-addext", extension]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def make(folder):
    """The stranger's certificate is from another authority of the same name."""
    (folder / "other").mkdir()
    ours, other = issue(folder, "ca"), issue(folder / "other", "ca")
    files = SimpleNamespace(ca=ours[0], other_ca=other[0])
    names = "subjectAltName=DNS:localhost,IP:127.0.0.1"
    files.server_cert, files.server_key = issue(folder, "server", ours, names)
    files.client_cert, files.client_key = issue(folder, "client", ours)
    files.stranger_cert, files.stranger_key = issue(folder, "stranger", other)
    return files
