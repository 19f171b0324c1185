"""Runs the product's processes for the tests."""

import json
import os
import re
import signal
import struct
import subprocess
import tempfile
import time
import urllib.request
import zlib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
import pytest
from safetensors.numpy import save_file

CPU_SIDES = ("onednn", "onednn:layout=nchw")
SMALL = {"model": "resnet18_v1", "seed": 1, "batch": 2, "image_size": 40, "classes": 10}
# A tenth of a second.
TINY = {"model": "mobilenet0.25", "seed": 1, "batch": 2, "image_size": 32, "classes": 10}
# Runs for minutes, unless something ends it.
ENDLESS = {"steps": 1000, "lr": 0}

REAL_BUGS = Path(__file__).parents[2] / "docs/reproducers"


class DrawnTokens(urllib.request.BaseHandler):
    """Sends each Server the token that it drew, as its own user would."""

    def __init__(self):
        self.by_address = {}

    def http_request(self, request):
        if token := self.by_address.get(request.host):
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        return request


drawn_tokens = DrawnTokens()
# A proxy that is set for the internet cannot reach loopback.
http = urllib.request.build_opener(urllib.request.ProxyHandler({}), drawn_tokens)


def zooparity(*arguments, env=None, cwd=None):
    return subprocess.run(
        ["zooparity", *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )


def compare_arguments(sides=CPU_SIDES, **flags):
    """Those of a small comparison. None leaves a flag out, True has no value, a list repeats it."""
    arguments = ["compare"]
    for side in sides:
        arguments += ["--backend", side]
    for name, value in {**SMALL, **flags}.items():
        for each in value if isinstance(value, list) else [] if value is None else [value]:
            arguments.append("--" + name.replace("_", "-"))
            arguments += [] if each is True else [str(each)]
    return arguments


@dataclass
class Result:
    code: int
    output: str
    errors: str
    report: dict | None


def compare(sides=CPU_SIDES, env=None, **flags):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        done = zooparity(*compare_arguments(sides, **{"json": path, **flags}), env=env)
        report = json.loads(path.read_text()) if path.exists() else None
    return Result(done.returncode, done.stdout, done.stderr, report)


def compare_file(sides=CPU_SIDES, **flags):
    """At the sizes that the files have."""
    return compare(sides, **{"batch": None, "image_size": None, "classes": None, **flags})


def layers_of(run):
    forward = entries(run.report, "audits", side=0, phase="PHASE_FORWARD")
    return {audit["layer"]: audit["op"] for audit in forward}


def run_on(model, folder, sides=("reference", "onednn"), **batch):
    """Saves a Model and its batch in the folder, and keeps the outputs of a run on them."""
    data = save_tensors(folder / "batch.safetensors", **batch)
    return compare_file(sides, model=model.save(folder / "net.onnx"), data=data, keep_outputs=True)


def logits_of(run, side=0, output=0):
    """Of a run with keep_outputs."""
    entry = entries(run.report, "outputs", side=side)[output]
    return np.reshape(entry["values"], [int(length) for length in entry["shape"]])


def relative_error(ours, expected):
    assert ours.shape == expected.shape
    return np.linalg.norm(ours - expected) / np.linalg.norm(expected)


def save_tensors(path, /, **tensors):
    save_file({name: np.array(tensor, order="C") for name, tensor in tensors.items()}, path)
    return path


def start_compare(sides=CPU_SIDES, **flags):
    """Its standard output is the report, unless `json` names a file."""
    command = ["zooparity", *compare_arguments(sides, **{"json": "-", **flags})]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(client):
    """The exit code and the report of a client that start_compare gave."""
    output, errors = client.communicate()
    assert output, errors
    return client.returncode, json.loads(output)


def entries(report, kind, /, **fields):
    return [entry for entry in report[kind] if fields.items() <= entry.items()]


def repeatable(report):
    """What the same request gives again."""
    times = dict.fromkeys(["step_seconds", "layer_times", "bare_step_seconds"])
    sides = [{**side, **times} for side in report["sides"]]
    return report["inputs_digest"], sides, report["divergences"], report["audits"]


def place(finding):
    return finding["side"], finding["step"], finding["layer"], finding["phase"]


def eventually(probe):
    """The first true value of `probe`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + 120
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def read_proc(pid, name):
    """Empty for a process that has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def process_status(pid):
    """The fields of /proc/PID/stat from the state on; none for a process that has ended."""
    fields = read_proc(pid, "stat").rpartition(")")[2].split()
    return [] if fields[:1] == ["Z"] else fields


def children(parent, program=""):
    pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    own = sorted(pid for pid in pids if process_status(pid)[1:2] == [str(parent)])
    return [pid for pid in own if program in read_proc(pid, "cmdline")]


def hold_up(server):
    """Freezes the warm judge, so that the next run stays under way. Returns its process."""
    [judge] = children(server.process.pid, "judge")
    os.kill(judge, signal.SIGSTOP)
    return judge


@contextmanager
def mount_namespace(*mount):
    """Gives the words that run a command where this mount, and no other process, has effect."""
    script = 'mount "$@" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *map(str, mount)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no mount namespace")
        yield ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]


def png(seed, size=48):
    """An image of seeded noise."""
    rows = b"".join(b"\0" + Random(seed * size + row).randbytes(3 * size) for row in range(size))
    header = struct.pack(">IIBBBBB", size, size, 8, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def part(payload, kind=0):
    """In RecordIO's framing. A whole record is of kind 0."""
    framed = struct.pack("<II", 0xCED7230A, kind << 29 | len(payload)) + payload
    return framed + bytes(-len(framed) % 4)


def record(image, label):
    return part(struct.pack("<IfQQ", 0, label, 0, 0) + image)


def pack_noise(folder, name="noise.rec", classes=4):
    for label in range(classes):
        (folder / "images" / f"class{label}").mkdir(parents=True, exist_ok=True)
        (folder / "images" / f"class{label}" / "image.png").write_bytes(png(label))
    assert zooparity("pack", folder / "images", folder / name).returncode == 0
    return folder / name


class Server:
    """`zooparity serve`, on free ports of loopback.

    `link` and `token` are those that it printed, or None if it drew no token. The command line, the
    Python client and `http` need neither.
    """

    def __init__(self, *flags, prefix=(), address="127.0.0.1:0"):
        # Unless a test is about draining, nobody should have to wait for it.
        self.flags = [*map(str, flags), *([] if "--drain" in flags else ["--drain", "0"])]
        self.prefix = prefix
        self.address, self.metrics_address = address, "127.0.0.1:0"
        self.start()

    def start(self):
        """Again on the same ports, after the process has ended."""
        addresses = ["--listen", self.address, "--metrics-listen", self.metrics_address]
        command = [*self.prefix, "zooparity", "serve", *addresses, *self.flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        # The greeting is a single write.
        greeting = os.read(self.process.stdout.fileno(), 4096).decode()
        self.address, self.metrics_address = re.search(
            r"listening on (\S+), with metrics at \w+://(\S+)/metrics", greeting
        ).groups()
        link = re.search(r"\S+\?token=(\w+)", greeting)
        self.link, self.token = link.group(0, 1) if link else (None, None)
        drawn_tokens.by_address[self.metrics_address] = self.token

    def end(self, ending):
        self.process.send_signal(ending)
        self.process.communicate(timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.process.stdout.closed:
            self.end(signal.SIGTERM)

    def metrics(self):
        with http.open(f"http://{self.metrics_address}/metrics") as response:
            return response.read().decode()

    def runs(self, *arguments):
        return zooparity("runs", *arguments, "--server", self.address)

    def states(self, *filters):
        """By run id, newest first."""
        rows = [line.split() for line in self.runs("list", *filters).stdout.splitlines()[1:]]
        return {row[0]: row[2] for row in rows}

    def await_run(self, state):
        return eventually(lambda: next((i for i, s in self.states().items() if s == state), None))
