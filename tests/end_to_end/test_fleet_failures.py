"""Each part of a fleet is killed, and what may not join it is refused."""

import shutil
import signal
import subprocess

import certificates
import pytest
from driver import CPU_SIDES, TINY, Server, compare, eventually, zooparity
from fleet import IMPATIENT, Agent, Eavesdropper, Fleet, Nats
from onnx_models import small_classifier
from zooparity import Client

FAULTY_EVERY = 25
REPEATS = 60


@pytest.mark.parametrize("count", [120, pytest.param(500, marks=pytest.mark.full_size)])
def test_each_accepted_run_has_exactly_one_report_whatever_is_killed(tmp_path, monkeypatch, count):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    model = small_classifier().save(tmp_path / "net.onnx")
    with Fleet(tmp_path, "--lease", 3) as fleet, Client(fleet.server.address, wait=120) as client:
        ids = []

        def submit(runs):
            for seed in range(len(ids), min(len(ids) + runs, count)):
                inject = None if seed % FAULTY_EVERY else "scaled-output"
                flags = {"seed": seed, "batch": 2, "repeat": REPEATS, "inject": inject}
                ids.append(client.submit(model, backends=CPU_SIDES, **flags).run_id)

        def restart(part, meanwhile=lambda: None):
            part.end(signal.SIGKILL)
            meanwhile()
            part.start()

        fleet.add("h")
        submit(count // 7)
        eventually(fleet.busy)
        frozen = fleet.agents["h"].process
        frozen.send_signal(signal.SIGSTOP)
        fleet.add(*"abcdefg")
        for disaster in (
            lambda: [restart(fleet.agents[name]) for name in "abc"],
            lambda: restart(fleet.server),
            lambda: restart(fleet.nats),
            lambda: [restart(fleet.agents[name]) for name in "cdef"],
            lambda: restart(fleet.nats, lambda: shutil.rmtree(tmp_path / "nats")),
            lambda: restart(fleet.server),
        ):
            submit(count // 7)
            eventually(lambda: set(fleet.busy()) - {"h"})
            disaster()
        frozen.send_signal(signal.SIGCONT)
        submit(count)

        for seed, run_id in enumerate(ids):
            client.watch(run_id, progress=False)
            report = client.report(run_id)
            assert (report.run_id, report.seed, len(report.hosts)) == (run_id, seed, 1)
            assert bool(report.findings) == (seed % FAULTY_EVERY == 0), report.reason
            assert report.sides[0].repeatability.frequency.runs == REPEATS
        eventually(
            lambda: 'zooparity_host_up{host="h"} 1' in fleet.server.metrics() and not fleet.busy()
        )
        faulty = len(range(0, count, FAULTY_EVERY))
        assert (
            f'zooparity_runs_total{{verdict="pass"}} {count - faulty}\n' in fleet.server.metrics()
        )
        assert f'zooparity_runs_total{{verdict="fail"}} {faulty}\n' in fleet.server.metrics()
        runs = client.runs(limit=None)
        assert len(runs) == count
        assert any(run.attempts > 1 for run in runs)


def test_a_finding_outlasts_the_server_and_is_not_run_again(tmp_path):
    with Fleet(tmp_path) as fleet, Client(fleet.server.address, wait=120) as client:
        fleet.add("faulty", flags=["--inject", "hang"])
        flags = {name: value for name, value in TINY.items() if name != "model"}
        run = client.submit(TINY["model"], backends=CPU_SIDES, timeout=3, **flags)
        eventually(fleet.busy)
        with Eavesdropper(fleet.nats, "zooparity.deliver") as deliveries:
            fleet.server.end(signal.SIGKILL)
            fleet.add("healthy")
            eventually(deliveries.heard)
        fleet.server.start()
        assert client.watch(run.run_id, progress=False).attempts == 1
        assert [host.host for host in client.report(run.run_id).hosts] == ["faulty"]


def test_a_task_that_nats_has_dropped_and_still_remembers_is_put_back(tmp_path):
    """As when an agent acknowledges a number that NATS has since given to another task."""
    with Fleet(tmp_path, "--lease", 3) as fleet, Client(fleet.server.address) as client:
        flags = {name: value for name, value in TINY.items() if name != "model"}
        run = client.submit(TINY["model"], backends=CPU_SIDES, deadline=100, **flags)
        with Eavesdropper(fleet.nats, "answer") as operator:

            def delete_it():
                operator.send("$JS.API.STREAM.MSG.DELETE.ZOOPARITY", b'{"seq": 1}', "answer")
                return b"success" in eventually(operator.heard)[0][1]

            eventually(delete_it)
        fleet.add("a")
        assert client.watch(run.run_id, progress=False).reason.startswith("all ")


def test_an_agent_that_is_stopped_gives_its_run_to_another(tmp_path):
    with Fleet(tmp_path, "--lease", 3600) as fleet, Client(fleet.server.address) as client:
        fleet.add("first", flags=["--drain", 0])
        run = client.submit(
            "mobilenet0.25", backends=CPU_SIDES, batch=2, image_size=32, repeat=1000000
        )
        eventually(fleet.busy)
        fleet.add("second")
        fleet.agents["first"].end(signal.SIGTERM)
        assert fleet.agents["first"].process.returncode == 0
        eventually(lambda: client.run(run.run_id).progress.activity.startswith("on second"))
        assert client.run(run.run_id).attempts == 1


def test_another_protocol_is_refused_at_either_end(tmp_path):
    protocol_99 = b"\x08\x63"
    with Fleet(tmp_path) as fleet:
        with Eavesdropper(fleet.nats, "answer") as stranger:
            stranger.send("zooparity.announce", protocol_99, "answer")
            [(_, answer)] = eventually(stranger.heard)
        assert b"the agent speaks protocol 99" in answer

        fleet.server.end(signal.SIGKILL)
        with Eavesdropper(fleet.nats, "zooparity.announce") as later_server:
            command = ["zooparity", "agent", "--queue", fleet.nats.url]
            agent = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            while agent.poll() is None:
                for reply, _ in later_server.heard():
                    later_server.send(reply, protocol_99 + b"\x12\x07too old")
        assert (agent.returncode, "refuses this agent: too old" in agent.communicate()[1]) == (
            2,
            True,
        )


def test_a_name_and_a_nats_account_are_for_one_process_each(tmp_path):
    with Fleet(tmp_path, *IMPATIENT) as fleet:
        fleet.add("twin")
        with Agent("--queue", fleet.nats.url, "--name", "twin"):
            assert fleet.agents["twin"].process.wait(timeout=120) == 2
        ports = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        assert (
            "another zooparity server"
            in zooparity("serve", "--queue", fleet.nats.url, *ports).stderr
        )


def test_what_is_wrong_with_nats_is_named():
    def complaint(url):
        ports = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        done = zooparity("serve", "--queue", url, *ports)
        return done.returncode, done.stderr

    with Nats(None) as nats:
        assert "needs JetStream" in complaint(nats.url)[1]
        assert "--queue-credentials" in complaint(nats.url.replace("//", "//me:secret@"))[1]
        assert complaint(nats.url.removeprefix("nats://"))[0] == 2
    assert complaint(nats.url)[0] == 3


def test_credentials_and_tls(tmp_path):
    files = certificates.make(tmp_path)
    (tmp_path / "right").write_bytes("fleet:pass:word\r\n".encode("utf-8-sig"))
    (tmp_path / "wrong").write_text("fleet:guess")
    tls = [
        "--tlsverify",
        "--tlscert",
        files.server_cert,
        "--tlskey",
        files.server_key,
        "--tlscacert",
        files.ca,
    ]
    with Nats(tmp_path / "nats", "--user", "fleet", "--pass", "pass:word", *tls) as nats:
        right = {
            "--queue": nats.url.replace("127.0.0.1", "localhost"),
            "--queue-credentials": tmp_path / "right",
            "--queue-tls-ca": files.ca,
            "--queue-tls-cert": files.client_cert,
            "--queue-tls-key": files.client_key,
        }

        def flags(changes):
            return [word for pair in (right | changes).items() for word in pair]

        with Server(*flags({})) as server, Agent(*flags({})):
            assert compare(**TINY, server=server.address).code == 0
        for changes in (
            {"--queue-credentials": tmp_path / "wrong"},
            {"--queue-credentials": tmp_path / "absent"},
            {"--queue-tls-ca": files.other_ca},
            {"--queue-tls-cert": files.stranger_cert, "--queue-tls-key": files.stranger_key},
        ):
            assert zooparity("agent", *flags(changes)).returncode == 2, changes

    # Its authority is right, but it is for another host.
    other = certificates.issue(
        tmp_path, "other", (files.ca, tmp_path / "ca.key"), "subjectAltName=DNS:other"
    )
    with Nats(None, "--tls", "--tlscert", other[0], "--tlskey", other[1]) as impostor:
        url = impostor.url.replace("127.0.0.1", "localhost")
        assert zooparity("agent", "--queue", url, "--queue-tls-ca", files.ca).returncode == 2
