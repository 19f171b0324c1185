"""A server that is given no access rule admits its own user, and nobody else."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import certificates
import grpc
import pytest
import zooparity as python_client
from browser import chromium
from driver import TINY, Server, compare, eventually, finish, hold_up, start_compare, zooparity
from test_access import HEALTH, METHODS, Caller

# It knows no token.
stranger = urllib.request.build_opener(urllib.request.ProxyHandler({}))
LIST_RUNS = "import sys, zooparity; zooparity.Client(sys.argv[1]).runs()"


def status(url, **headers):
    try:
        with stranger.open(urllib.request.Request(url, headers=headers)) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


def port_of(server):
    return server.address.rpartition(":")[2]


def as_user(number):
    """The words that run a command as that user, who may read the checkout wherever it is."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as two other users")
    reading = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    return ["setpriv", f"--reuid={number}", f"--regid={number}", "--clear-groups", *reading]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def list_with_both_clients(address, **access):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in access.items()]
    listed = zooparity("runs", "list", "--server", address, *flags)
    assert listed.returncode == 0, listed.stderr
    with python_client.Client(address, **access) as client:
        client.runs()


@contextmanager
def impostor(address, code=grpc.StatusCode.UNAVAILABLE):
    """Another server on that address. Gives the authorization of each call that it got."""
    heard = []

    class Listener(grpc.GenericRpcHandler):
        def service(self, call):
            heard.append(dict(call.invocation_metadata).get("authorization"))
            return grpc.stream_stream_rpc_method_handler(lambda _, it: it.abort(code, "not now"))

    other = grpc.server(ThreadPoolExecutor(2), [Listener()])
    other.add_insecure_port(address)
    other.start()
    try:
        yield heard
    finally:
        other.stop(0).wait()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return certificates.make(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("loopback has no IPv6")


@pytest.fixture(scope="module")
def pages(server):
    """Those of a run that has a reproducer."""
    report = compare(
        server=server.address, inject="scaled-output", no_reproducers=True, **TINY
    ).report
    page = f"/runs/{report['run_id']}"
    return page, f"{page}/report.json", f"{page}/reproducers/{report['findings'][0]['reproducer']}"


def test_a_stranger_gets_only_the_metrics_and_the_health_checks(server, pages, files):
    for token in (None, "0" * 64):
        caller = Caller(server, files, tls=False, token=token)
        closed = [*pages, "/", "/metrics/../runs", f"{pages[2]}?token=", f"{pages[2]}?token=0"]
        assert set(map(caller.status, closed)) == {401}
        assert set(map(caller.code, METHODS)) == {grpc.StatusCode.UNAUTHENTICATED}
        assert [caller.status("/metrics"), caller.status("/healthz")] == [200, 200]
        assert caller.code(HEALTH) == grpc.StatusCode.OK
    assert set(map(Caller(server, files, tls=False, token=server.token).status, pages)) == {200}
    assert server.token not in server.metrics()


def test_insecure_admits_anyone(files):
    with Server("--insecure") as server:
        caller = Caller(server, files, tls=False)
        assert caller.code("/zooparity.v1.Parity/ListRuns") == grpc.StatusCode.OK
        assert (caller.status("/runs/absent"), server.link) == (404, None)
        list_with_both_clients(server.address)
        assert zooparity("token", "--server", server.address).returncode == 2


@pytest.mark.parametrize("owner", [61184, 65534])
def test_its_user_and_root_find_the_token_with_no_environment_and_others_do_not(owner):
    with Server(prefix=as_user(owner)) as server:
        for user in (owner, 0, 61185):
            bare = {"env": {"PATH": os.environ["PATH"]}, "cwd": "/"}
            listed = run(
                *as_user(user), "zooparity", "runs", "list", "--server", server.address, **bare
            )
            printed = run(*as_user(user), "zooparity", "token", "--server", server.address, **bare)
            python = run(*as_user(user), sys.executable, "-c", LIST_RUNS, server.address, **bare)
            if user == 61185:
                assert (listed.returncode, printed.returncode, printed.stdout) == (2, 2, "")
                assert "`zooparity token`" in listed.stderr
                assert "NotAuthenticatedError" in python.stderr
            else:
                assert (listed.returncode, python.returncode) == (0, 0), (
                    listed.stderr + python.stderr
                )
                assert printed.stdout == server.token + "\n"


@pytest.mark.parametrize("namespace", [[], ["unshare", "--user"]])
def test_the_socket_itself_tells_another_user_nothing(namespace):
    """In a namespace that maps nobody, the server's own user and all others look the same."""
    if run(*as_user(0), *namespace, "zooparity", "--version").returncode != 0:
        pytest.skip("this system allows no user namespace")
    ask = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX); "
        "s.connect('\\0zooparity/token/' + sys.argv[1]); print(s.recv(999))"
    )
    with Server(prefix=namespace) as server:
        assert run(*as_user(61185), sys.executable, "-c", ask, server.address).stdout == "b''\n"


def test_each_server_has_its_own_token_and_one_that_is_given_comes_first(server, monkeypatch):
    with Server() as second:
        for each in (server, second):
            list_with_both_clients(each.address)
            assert zooparity("token", "--server", each.address).stdout == each.token + "\n"
        assert zooparity("token", "--link", "--server", second.address).stdout == second.link + "\n"
        monkeypatch.setenv("ZOOPARITY_TOKEN", server.token)
        refused = second.runs("list")
        assert refused.returncode == 2
        assert "ZOOPARITY_TOKEN" in refused.stderr
        with pytest.raises(python_client.NotAuthenticatedError):
            python_client.Client(second.address).runs()


@pytest.mark.parametrize(
    ("listen", "names"),
    [
        ("127.0.0.1", ["localhost", "LOCALHOST", "[::ffff:127.0.0.1]"]),
        ("localhost", ["localhost", "127.0.0.1"]),
        ("[::1]", ["localhost", "[::1]", "[0:0:0:0:0:0:0:1]"]),
    ],
)
def test_any_name_of_the_address_finds_the_token(ipv6, listen, names):
    with Server(address=f"{listen}:0") as server:
        assert server.token
        for name in names:
            list_with_both_clients(f"{name}:{port_of(server)}")


@pytest.mark.parametrize(("ours", "theirs"), [("127.0.0.1", "[::1]"), ("[::1]", "127.0.0.1")])
def test_the_other_address_of_localhost_never_gets_the_token(ipv6, ours, theirs):
    with Server(address=f"{ours}:0") as server:
        other = f"{theirs}:{port_of(server)}"
        with impostor(other) as heard:
            list_with_both_clients(f"localhost:{port_of(server)}")
            assert heard == []
            assert zooparity("runs", "list", "--server", other).returncode == 3
            with pytest.raises(python_client.UnavailableError):
                python_client.Client(other).runs()
            assert heard == [None, None]


def test_waiting_clients_outlast_a_crash_and_send_no_token_to_the_ports_next_holder(tmp_path):
    with Server("--state", tmp_path) as server, python_client.Client(server.address) as client:
        assert compare(server=server.address, **TINY).code == 0
        judge, first_token = hold_up(server), server.token
        waiting = start_compare(server=server.address, **TINY)
        run_id = server.await_run("running")
        assert client.run(run_id).run_id == run_id
        server.end(signal.SIGKILL)
        os.kill(judge, signal.SIGKILL)
        with ThreadPoolExecutor(1) as pool:
            with impostor(server.address) as heard:
                eventually(lambda: heard)
                with pytest.raises(python_client.UnavailableError):
                    python_client.Client(server.address).runs()
                watched = pool.submit(client.watch, run_id, progress=False)
                eventually(lambda: len(heard) > 10)
            server.start()
            assert watched.result().attempts == 2
        assert set(heard) == {None}
        assert finish(waiting)[0] == 0
        assert status(f"http://{server.metrics_address}/?token={first_token}") == 401


def test_tls_alone_keeps_strangers_out_too_and_the_name_is_still_checked(tmp_path):
    authority = certificates.issue(tmp_path, "ca")
    cert, key = certificates.issue(tmp_path, "server", authority, "subjectAltName=DNS:localhost")
    with Server("--tls-cert", cert, "--tls-key", key) as server:
        list_with_both_clients(f"localhost:{port_of(server)}", tls_ca=authority[0])
        assert server.runs("list", "--tls-ca", authority[0]).returncode == 3
        with pytest.raises(python_client.NotAuthenticatedError):
            python_client.Client(
                f"localhost:{port_of(server)}", tls_ca=authority[0], token="0"
            ).runs()


def test_after_the_link_a_browser_follows_links_from_another_site(server, pages, files):
    origin = f"http://{server.metrics_address}"
    links = "".join(f'<a href="{origin}{page}">link</a>' for page in pages)
    with chromium() as browser, Server() as second, browser.new_context() as context:
        page = context.new_page()
        assert context.request.get(origin + pages[0]).status == 401
        assert page.goto(server.link).status == 200
        [cookie] = context.cookies()
        assert page.goto(second.link).status == 200

        grafana = "http://localhost:3000/"
        page.route(grafana, lambda route: route.fulfill(content_type="text/html", body=links))
        page.goto(grafana)
        page.get_by_role("link").first.click()
        with page.expect_download() as download:
            page.get_by_role("link", name="download the reproducer").first.click()
        assert zooparity("replay", download.value.path()).returncode == 1

    assert cookie["httpOnly"]
    with_cookie = Caller(server, files, tls=False, token=cookie["value"])
    assert with_cookie.code("/zooparity.v1.Parity/CancelRun") == grpc.StatusCode.UNAUTHENTICATED


def test_the_link_leads_to_the_public_address():
    with Server("--public-url", "https://parity.example.com/z/") as server:
        assert server.link == f"https://parity.example.com/z/?token={server.token}"


@contextmanager
def serving_into(output):
    ports = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
    with subprocess.Popen(["zooparity", "serve", *ports], stdout=output) as process:
        try:
            yield
        finally:
            process.terminate()


def test_the_token_stays_out_of_the_journal():
    journal, theirs = socket.socketpair()
    with journal, theirs, serving_into(theirs):
        greeting = journal.recv(4096).decode()
    assert "zooparity token --link" in greeting
    assert "token=" not in greeting


@pytest.mark.parametrize(
    ("folder_mode", "mode", "is_shown"),
    [(0o755, 0o644, False), (0o750, 0o640, False), (0o755, 0o600, True), (0o700, 0o644, True)],
)
def test_the_token_goes_only_into_a_log_that_others_cannot_read(folder_mode, mode, is_shown):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(folder_mode)
        log = Path(folder, "log")
        with log.open("w") as output:
            log.chmod(mode)
            with serving_into(output):
                greeting = eventually(log.read_text)
    assert ("token=" in greeting) == is_shown
    assert ("zooparity token --link" in greeting) != is_shown
