"""Runs NATS, a server and its agents for the tests, all on loopback."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from driver import TINY, Server, compare, eventually, zooparity

# The shortest that a server allows, so that a test of an agent's death is short.
IMPATIENT = ("--lease", 3, "--agent-wait", 3)


class Process:
    def end(self, ending=signal.SIGKILL):
        self.process.send_signal(ending)
        self.process.communicate(timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.end()


class Nats(Process):
    """With JetStream in `folder`, if there is one."""

    def __init__(self, folder, *flags, env=None):
        self.flags = [*map(str, flags), *(["--jetstream", "--store_dir", folder] if folder else [])]
        self.env = {**os.environ, **(env or {})}
        self.port = "-1"
        self.start()

    def start(self):
        """Again on the same port, after the process has ended."""
        with tempfile.NamedTemporaryFile() as log:
            place = ["--addr", "127.0.0.1", "--port", self.port, "--log", log.name]
            self.process = subprocess.Popen(["nats-server", *place, *self.flags], env=self.env)
            eventually(lambda: "Server is ready" in Path(log.name).read_text())
            self.port = re.search(r"connections on \S+:(\d+)", Path(log.name).read_text())[1]
        self.url = f"nats://127.0.0.1:{self.port}"


class Eavesdropper:
    """A client of NATS's text protocol that listens to one subject."""

    def __init__(self, nats, subject):
        self.socket = socket.create_connection(("127.0.0.1", int(nats.port)), timeout=120)
        self.stream = self.socket.makefile("rb")
        self.socket.sendall(f'CONNECT {{"verbose": false}}\r\nSUB {subject} 1\r\n'.encode())
        self.heard()

    def send(self, subject, payload, reply=""):
        self.socket.sendall(
            f"PUB {subject} {reply} {len(payload)}\r\n".encode() + payload + b"\r\n"
        )

    def heard(self):
        """Since the last call, each as (the subject to reply to, the payload)."""
        messages = []
        self.socket.sendall(b"PING\r\n")
        while (words := self.stream.readline().split()) != [b"PONG"]:
            if words[0] == b"MSG":
                messages.append((words[3].decode(), self.stream.read(int(words[-1]) + 2)[:-2]))
        return messages

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        self.socket.close()


class Agent(Process):
    def __init__(self, *flags, env=None):
        self.flags = [*map(str, flags)]
        self.env = env or {}
        self.start()

    def start(self):
        command = ["zooparity", "agent", *self.flags]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env={**os.environ, **self.env}
        )
        assert "is the agent" in self.process.stdout.readline()


class Fleet:
    def __init__(self, folder, *server_flags):
        self.folder = folder
        self.nats = Nats(folder / "nats")
        flags = ["--queue", self.nats.url, "--state", folder / "state", "--allow-injection"]
        self.server = Server(*flags, *server_flags)
        self.agents = {}

    def add(self, *names, flags=(), env=None):
        for name in names:
            self.agents[name] = Agent("--queue", self.nats.url, "--name", name, *flags, env=env)

    def compare(self, *sides, **flags):
        return compare(*sides, **{**TINY, **flags}, server=self.server.address)

    def start(self, *arguments):
        return subprocess.Popen(["zooparity", *arguments, "--server", self.server.address])

    def hosts(self, *arguments):
        return zooparity("hosts", *arguments, "--server", self.server.address)

    def parts(self):
        """How many outcomes the server holds of runs that have not ended."""
        query = "SELECT 1 FROM reproducers WHERE CAST(name AS TEXT) GLOB '/*-*'"
        with closing(sqlite3.connect(self.folder / "state/runs.sqlite", timeout=60)) as database:
            return len(database.execute(query).fetchall())

    def busy(self):
        """The names of the hosts that have a run."""
        return re.findall(r'zooparity_host_busy_slots\{host="(.*)"\} [1-9]', self.server.metrics())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for part in (*self.agents.values(), self.server, self.nats):
            part.__exit__()
