"""The HTTP port under connections that are idle or slow, and the protocol that it speaks."""

import gzip
import resource
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPSConnection
from types import SimpleNamespace

import certificates
import pytest
from driver import TINY, Server, compare, eventually
from test_access import Caller

# Kubernetes's probes, as deploy/ sets them.
PROBE_SECONDS = 5
# What each of the other connections sends before it falls silent.
HABITS = {
    "idle": b"",
    "half a request": b"GET /healthz HTTP/1.1\r\nHost: x\r\nSlow: ",
    "half a body": b"GET /healthz HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\nhalf",
    "kept alive": b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n",
    "never reads": b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 3,
}


@pytest.fixture(scope="module", autouse=True)
def _many_descriptors():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def crowd(stack, server, count, sent):
    host, port = server.metrics_address.split(":")
    for _ in range(count):
        connection = stack.enter_context(socket.create_connection((host, port), PROBE_SECONDS))
        connection.sendall(sent)


def get(connection, path, method="GET", **headers):
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response, response.read()


def probe(connection):
    with closing(connection):
        return [get(connection, path)[0].status for path in ("/healthz", "/metrics")]


@pytest.mark.parametrize("habit", HABITS)
def test_hundreds_of_connections_hold_up_no_probe(server, habit):
    with ExitStack() as stack:
        crowd(stack, server, 300, HABITS[habit])
        assert probe(HTTPConnection(server.metrics_address, timeout=PROBE_SECONDS)) == [200, 200]


def test_connections_beyond_the_usual_file_limit_hold_up_no_probe_run_or_stop():
    with Server(prefix=["prlimit", "--nofile=1024:"]) as server, ExitStack() as stack:
        crowd(stack, server, 1200, b"")
        assert probe(HTTPConnection(server.metrics_address, timeout=PROBE_SECONDS)) == [200, 200]
        assert compare(server=server.address, **TINY).code == 0
        server.end(signal.SIGTERM)
        assert server.process.returncode == 0


def test_connections_cannot_take_the_descriptors_that_runs_need():
    with Server(prefix=["prlimit", "--nofile=256"]) as server:
        with ExitStack() as stack:
            crowd(stack, server, 300, b"")
            assert compare(server=server.address, **TINY).code == 0
        assert eventually(lambda: is_healthy(server))


def is_healthy(server):
    try:
        return probe(HTTPConnection(server.metrics_address)) == [200, 200]
    except ConnectionError:
        return False


def test_handshakes_that_never_end_hold_up_no_probe(tmp_path):
    files = certificates.make(tmp_path)
    trust = ssl.create_default_context(cafile=files.ca)
    with (
        Server("--tls-cert", files.server_cert, "--tls-key", files.server_key) as server,
        ExitStack() as stack,
    ):
        crowd(stack, server, 300, b"\x16\x03\x01")
        connection = HTTPSConnection(server.metrics_address, timeout=PROBE_SECONDS, context=trust)
        assert probe(connection) == [200, 200]


def steady_lines(metrics):
    """The process's own memory changes from one scrape to the next."""
    return [line for line in metrics.splitlines() if not line.startswith(b"process_")]


def test_one_connection_serves_many_requests_with_or_without_gzip(server):
    with closing(HTTPConnection(server.metrics_address)) as connection:
        _, plain = get(connection, "/metrics")
        first = connection.sock
        response, packed = get(connection, "/metrics", **{"Accept-Encoding": "br, gzip"})
        assert response.headers["Content-Encoding"] == "gzip"
        assert steady_lines(gzip.decompress(packed)) == steady_lines(plain) != []
        response, body = get(connection, "/healthz", "HEAD")
        assert (int(response.headers["Content-Length"]), body) == (len(b"ok\n"), b"")
        assert first is not None
        assert connection.sock is first
        assert get(connection, "/metrics", "POST")[0].status == 405


def test_https_takes_an_rsa_key_and_a_chain_and_only_certificates_meant_for_clients(tmp_path):
    def openssl(words):
        subprocess.run(["openssl", *words.split()], cwd=tmp_path, check=True, capture_output=True)

    root = certificates.issue(tmp_path, "ca")
    new = "req -x509 -days 2 -nodes -subj /CN={0} -out {0}.crt -CA {1}.crt -CAkey {1}.key"
    openssl(new.format("middle", "ca") + " -newkey rsa:2048 -keyout middle.key")
    openssl("genrsa -traditional -out server.key 2048")
    openssl(new.format("server", "middle") + " -key server.key -addext subjectAltName=IP:127.0.0.1")
    middle = tmp_path / "middle.crt", tmp_path / "middle.key"
    files = SimpleNamespace(ca=root[0])
    for name, purpose in [("client", "clientAuth"), ("other", "serverAuth")]:
        cert, key = certificates.issue(tmp_path, name, middle, f"extendedKeyUsage={purpose}")
        vars(files).update({f"{name}_cert": cert, f"{name}_key": key})
    for cert in (tmp_path / "server.crt", files.client_cert, files.other_cert):
        cert.write_text(cert.read_text() + middle[0].read_text())

    tls = ["--tls-cert", tmp_path / "server.crt", "--tls-key", tmp_path / "server.key"]
    with Server(*tls, "--tls-client-ca", files.ca) as server:
        for identity, status in [("client", 200), ("other", 401), (None, 401)]:
            assert Caller(server, files, tls=True, identity=identity).status("/metrics") == status
