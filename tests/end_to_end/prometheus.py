"""A real Prometheus, with the configuration and the rules that we ship."""

import json
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.parse
from pathlib import Path

import pytest
from driver import eventually, http

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def shipped_config(metrics_address):
    text = (DEPLOY / "prometheus/prometheus.yml").read_text()
    return text.replace("127.0.0.1:7461", metrics_address)


class Prometheus:
    """Scrapes and evaluates each second, from about five seconds after its start."""

    def __init__(self, folder, config):
        if not shutil.which("prometheus"):
            pytest.skip("Prometheus is not installed")
        (folder / "config.yml").write_text(config.replace("30s", "1s").replace("20s", "1s"))
        shutil.copy(DEPLOY / "prometheus/alerts.yml", folder)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.log = folder / "prometheus.log"
        flags = ["--config.file=config.yml", f"--web.listen-address={self.address}"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["prometheus", "--storage.tsdb.path=data", *flags], cwd=folder, stderr=log
            )

    def __enter__(self):
        eventually(self._is_ready)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            with http.open(f"http://{self.address}/-/ready"):
                return True
        except OSError:
            return False

    def get(self, path, parameters=()):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            with http.open(url) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            pytest.fail(f"{parameters}: {error.read().decode()}")

    def rows(self, expression):
        """The labels of each series, with its present value as "Value"."""
        found = self.get("query", {"query": expression})["result"]
        return [{**row["metric"], "Value": float(row["value"][1])} for row in found]

    def values(self, expression):
        return [row["Value"] for row in self.rows(expression)]

    def history(self, expression):
        """The labels of each series that had a value in the last minute."""
        now = time.time()
        span = {"query": expression, "start": now - 60, "end": now, "step": 1}
        return [row["metric"] for row in self.get("query_range", span)["result"]]
