"""TLS, mutual TLS and tokens, on both ports."""

import base64
import ssl
import urllib.error
import urllib.request
from contextlib import contextmanager

import certificates
import pytest
from driver import TINY, Server, compare, zooparity

grpc = pytest.importorskip("grpc")
service = pytest.importorskip("zooparity.v1.service_pb2")

TOKEN, SECOND_TOKEN, WRONG_TOKEN = "a" * 20, "b:" * 10, "a" * 19 + "b"
METHODS = [
    *(
        f"/zooparity.v1.Parity/{m.name}"
        for m in service.DESCRIPTOR.services_by_name["Parity"].methods
    ),
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]
HEALTH = "/grpc.health.v1.Health/Check"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    files = certificates.make(folder)
    files.tokens = folder / "tokens"
    files.tokens.write_bytes(f"\ufeff# CI\r\n{TOKEN}\r\n\r\n  {SECOND_TOKEN} ".encode())
    return files


class Caller:
    """Speaks to both ports with one token and one certificate, either of which may be None."""

    def __init__(self, server, files, tls, token=None, identity=None):
        self.server, self.files, self.tls, self.token = server, files, tls, token
        self.pair = identity and (
            getattr(files, f"{identity}_cert"),
            getattr(files, f"{identity}_key"),
        )

    def code(self, method):
        options = [("grpc.enable_http_proxy", 0)]
        if self.tls:
            own = [path.read_bytes() for path in reversed(self.pair or ())]
            credentials = grpc.ssl_channel_credentials(self.files.ca.read_bytes(), *own)
            channel = grpc.secure_channel(self.server.address, credentials, options)
        else:
            channel = grpc.insecure_channel(self.server.address, options)
        metadata = [("authorization", f"Bearer {self.token}")] if self.token else []
        with channel:
            try:
                list(channel.stream_stream(method)(iter([b""]), metadata=metadata, timeout=60))
            except grpc.RpcError as error:
                return error.code()
        return grpc.StatusCode.OK

    def status(self, path, authorization=None):
        context = ssl.create_default_context(cafile=self.files.ca)
        if self.pair:
            context.load_cert_chain(*self.pair)
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        url = f"{'https' if self.tls else 'http'}://{self.server.metrics_address}{path}"
        authorization = authorization or (self.token and f"Bearer {self.token}")
        request = urllib.request.Request(
            url, headers={"Authorization": authorization} if authorization else {}
        )
        try:
            with urllib.request.build_opener(*handlers).open(request) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.code

    def compare(self, **flags):
        if self.tls:
            flags["tls_ca"] = self.files.ca
        if self.pair:
            flags["tls_cert"], flags["tls_key"] = self.pair
        env = {"ZOOPARITY_TOKEN": self.token or ""}
        return compare(server=self.server.address, env=env, **TINY, **flags)


@contextmanager
def guarded(files, rules):
    flags = ["--allow-injection"]
    if "tls" in rules:
        flags += ["--tls-cert", files.server_cert, "--tls-key", files.server_key]
    if "mutual" in rules:
        flags += ["--tls-client-ca", files.ca]
    if "token" in rules:
        flags += ["--token-file", files.tokens]
    with Server(*flags) as server:
        yield server


@pytest.mark.parametrize("rules", ["token", "tls token", "tls mutual", "tls mutual token"])
def test_every_call_but_the_health_check_is_refused_to_strangers(files, rules):
    right = {
        "token": SECOND_TOKEN if "token" in rules else None,
        "identity": "client" if "mutual" in rules else None,
    }
    wrongs = [{"token": None}, {"token": WRONG_TOKEN}] if "token" in rules else []
    wrongs += [{"identity": None}, {"identity": "stranger"}] if "mutual" in rules else []
    with guarded(files, rules) as server:
        member = Caller(server, files, "tls" in rules, **right)
        report = member.compare(inject="scaled-output").report
        run = f"/runs/{report['run_id']}"
        reproducer = f"{run}/reproducers/{report['findings'][0]['reproducer']}"
        pages = ["/metrics", run, f"{run}/report.json", reproducer]
        assert [member.status(page) for page in [*pages, "/runs/absent"]] == [200] * 4 + [404]
        refusals = {grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.UNAVAILABLE}
        assert not refusals & set(map(member.code, METHODS))

        for wrong in wrongs:
            caller = Caller(server, files, "tls" in rules, **{**right, **wrong})
            assert {caller.status(page) for page in [*pages, "/healthz/../metrics"]} == {401}
            assert caller.status("/healthz") == 200
            if wrong == {"identity": "stranger"}:
                assert set(map(caller.code, METHODS)) == {grpc.StatusCode.UNAVAILABLE}
                assert "check the --tls flags" in caller.compare().errors
            else:
                assert set(map(caller.code, METHODS)) == {grpc.StatusCode.UNAUTHENTICATED}
                assert caller.code(HEALTH) == grpc.StatusCode.OK
                assert caller.compare().code == 2


def test_a_browser_gives_the_token_as_a_password(files):
    with guarded(files, "token") as server:
        for token, status in [(SECOND_TOKEN, 200), (WRONG_TOKEN, 401), ("", 401)]:
            login = base64.b64encode(f"anyone:{token}".encode()).decode()
            assert Caller(server, files, tls=False).status("/metrics", f"Basic {login}") == status
        assert compare(server=server.address, token_file=files.tokens, **TINY).code == 0


def test_a_client_trusts_only_its_own_authority(files):
    with guarded(files, "tls") as server:
        assert (
            compare(server=server.address, env={"ZOOPARITY_TLS_CA": str(files.ca)}, **TINY).code
            == 0
        )
        for flags in ({"tls_ca": files.other_ca}, {"tls": True}, {}):
            refused = compare(server=server.address, **flags)
            assert refused.code == 3
            assert "check the --tls flags" in refused.errors


def test_a_server_that_would_be_unsafe_or_broken_does_not_start(files, tmp_path):
    (tmp_path / "short").write_text("secret")
    (tmp_path / "none").write_text("# none yet\n")
    for flags, cause in [
        (["--listen", "0.0.0.0:0"], "--insecure"),
        (["--metrics-listen", "0.0.0.0:0"], "--insecure"),
        (["--token-file", tmp_path / "short"], "at least 16 characters"),
        (["--token-file", tmp_path / "none"], "holds no token"),
        (["--tls-cert", files.server_cert], "go together"),
        (["--tls-cert", files.server_cert, "--tls-key", files.client_key], "is not the key of"),
        (["--tls-cert", files.server_key, "--tls-key", files.server_key], "holds no certificate"),
        (["--tls-client-ca", files.ca], "needs --tls-cert"),
    ]:
        done = zooparity("serve", *flags)
        assert done.returncode == 2
        assert cause in done.stderr
        assert "secret" not in done.stderr
