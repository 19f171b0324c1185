"""A server and its agents outlast whatever closes their connections, and join no open NATS."""

import signal
import urllib.error
from contextlib import contextmanager

import grpc
import pytest
from driver import TINY, Server, compare, eventually, http, start_compare, zooparity
from fleet import Agent, Nats

FREE_PORTS = ("--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")
COMMANDS = {"serve": ("serve", *FREE_PORTS), "agent": ("agent",)}


def rules(password="right", permissions="{}"):
    user = f'{{user: fleet, password: "{password}", permissions: {permissions}}}'
    return f"authorization {{ users: [{user}] }}\n"


def write_config(folder, text, jetstream=True):
    """A reload would turn off a JetStream that only a flag had asked for."""
    store = f'jetstream {{ store_dir: "{folder}/nats" }}\n' if jetstream else ""
    (folder / "nats.conf").write_text(text + store)


class GuardedFleet:
    def __init__(self, folder, nats, server, capfd):
        self.folder, self.nats, self.server, self.capfd = folder, nats, server, capfd
        self.log = ""

    def configure(self, text, how, jetstream=True):
        write_config(self.folder, text, jetstream)
        if how == "reload":
            self.nats.process.send_signal(signal.SIGHUP)
        else:
            self.nats.end()
            self.nats.start()

    def await_lines(self, words, count=2):
        """By default, one from the server and one from the agent."""

        def counted():
            self.log += self.capfd.readouterr().err
            return self.log.count(words) >= count

        eventually(counted)

    def status(self, path):
        try:
            with http.open(f"http://{self.server.metrics_address}{path}") as response:
                return response.status
        except urllib.error.HTTPError as error:
            with error:
                return error.code

    def is_serving(self):
        """What the probes of deploy/kubernetes-fleet ask."""
        with grpc.insecure_channel(self.server.address, [("grpc.enable_http_proxy", 0)]) as channel:
            return channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"


@contextmanager
def guarded_fleet(folder, capfd, config, secret):
    write_config(folder, config)
    (folder / "secret").write_text(secret)
    with Nats(None, "--config", folder / "nats.conf") as nats:
        flags = ("--queue", nats.url, "--queue-credentials", folder / "secret")
        with Server(*flags) as server, Agent(*flags):
            yield GuardedFleet(folder, nats, server, capfd)


def token(text):
    return f"authorization {{ token: {text} }}\n"


# What NATS has before and after, what it has meanwhile, and what the log then says.
OUTAGES = {
    "another token": (token("right"), token("other"), "restart", "Authorization Violation"),
    "another password": (rules(), rules("other"), "reload", "Authorization Violation"),
    "no subjects": (rules(), rules(permissions='{subscribe: {deny: ">"}}'), "reload", "denies"),
    "short lines": (rules(), rules() + "max_control_line: 16\n", "restart", "is lost"),
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_shows_and_is_outlasted(tmp_path, capfd, outage):
    usual, meanwhile, how, complaint = OUTAGES[outage]
    secret = "right" if "token" in usual else "fleet:right"
    with guarded_fleet(tmp_path, capfd, usual, secret) as fleet:
        assert (fleet.status("/healthz"), fleet.is_serving()) == (200, True)
        fleet.configure(meanwhile, how)
        client = start_compare(**TINY, server=fleet.server.address)
        fleet.await_lines(complaint)
        assert (fleet.status("/healthz"), fleet.is_serving()) == (503, True)
        assert "zooparity_fleet_connected 0" in fleet.server.metrics()

        fleet.configure(usual, how)
        fleet.await_lines("is back")
        eventually(lambda: fleet.status("/healthz") == 200)
        client.communicate(timeout=120)
        assert client.returncode == 0


def test_a_new_token_needs_no_restart(tmp_path, capfd):
    with guarded_fleet(tmp_path, capfd, token("old"), "old") as fleet:
        fleet.configure(token("new"), "restart")
        fleet.await_lines("Authorization Violation")
        (tmp_path / "secret").write_text("new")
        assert compare(**TINY, deadline=100, server=fleet.server.address).code == 0


def test_a_nats_that_comes_back_without_jetstream_shows(tmp_path, capfd):
    with guarded_fleet(tmp_path, capfd, token("right"), "right") as fleet:
        fleet.configure(token("right"), "restart", jetstream=False)
        client = start_compare(**TINY, server=fleet.server.address)
        fleet.await_lines("JetStream takes no tasks", 1)
        assert fleet.status("/healthz") == 503
        fleet.configure(token("right"), "restart")
        client.communicate(timeout=120)
        assert client.returncode == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_a_nats_beyond_loopback_needs_credentials(tmp_path, command):
    """The guard does not know 127.1 as loopback, so even a broken one reaches no other machine."""
    with Nats(tmp_path / "nats") as nats:
        far = f"127.1:{nats.port}"
        for url in (f"nats://{far}", f"tls://{far}", f"{nats.url},nats://{far}", "nats://127.1"):
            refused = zooparity(*COMMANDS[command], "--queue", url)
            assert (refused.returncode, "--insecure" in refused.stderr) == (2, True), url
        (tmp_path / "secret").write_text("ignored")
        flags = ("--queue", f"nats://{far}", "--queue-credentials", tmp_path / "secret")
        assert "asks for no credentials" in zooparity(*COMMANDS[command], *flags).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_a_nats_that_is_open_to_the_network_is_refused_on_loopback_too(tmp_path, command):
    """It greets as one on all interfaces does, but listens on loopback."""
    with Nats(tmp_path / "nats", "--client_advertise", "0.0.0.0") as nats:
        refused = zooparity(*COMMANDS[command], "--queue", nats.url)
    assert (refused.returncode, "asks for no credentials" in refused.stderr) == (2, True)


@pytest.mark.parametrize("guarded", [True, False])
def test_credentials_or_insecure_let_a_fleet_go_beyond_loopback(tmp_path, guarded):
    (tmp_path / "secret").write_text("right")
    with Nats(tmp_path / "nats", *(["--auth", "right"] if guarded else [])) as nats:
        flags = ["--queue", f"nats://127.1:{nats.port}"]
        flags += ["--queue-credentials", tmp_path / "secret"] if guarded else ["--insecure"]
        with Server(*flags) as server, Agent(*flags):
            assert compare(**TINY, server=server.address).code == 0
