"""The Python client as its users get it: each way into a new venv, outside the checkout."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from driver import CPU_SIDES
from onnx_models import save_with_external_data, small_classifier

pytestmark = pytest.mark.full_size

CHECKOUT = Path(__file__).parents[2]
PACKAGE = "clients/python"

PROGRAM = f"""
import sys

import zooparity
from zooparity.testing import assert_parity
from zooparity.v1 import suite_pb2

assert zooparity.__file__.startswith(sys.prefix)
assert suite_pb2.SuiteReport().cases == []
with zooparity.Client(sys.argv[1]) as client:
    report = client.compare("net.onnx", backend={CPU_SIDES}, seed=1, json="report.json")
assert_parity(report)
print(report.reason)
"""


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What the package is built from, as it is now, less all that git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    for part in (PACKAGE, "proto"):
        shutil.copytree(CHECKOUT / part, folder / part, ignore=shutil.ignore_patterns("*.pyc"))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Test"], ["clean", "-fdx"]):
        run("git", *command, cwd=folder)
    assert not list(folder.rglob("*_pb2*"))
    return folder


@pytest.fixture(scope="module")
def dist(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, repository / PACKAGE)
    return folder


def install_and_compare(server, *requirements):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", *requirements)
    save_with_external_data(small_classifier(), "net.onnx")
    output = run("venv/bin/python", "-W", "error", "-c", PROGRAM, server.address)
    assert "within their rounding bounds" in output


def test_the_wheel_works_with_the_oldest_dependencies(dist, server):
    project = tomllib.loads((CHECKOUT / PACKAGE / "pyproject.toml").read_text())["project"]
    oldest = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    install_and_compare(server, *dist.glob("*-py3-none-any.whl"), *oldest)


def test_the_sdist_works(dist, server):
    install_and_compare(server, *dist.glob("*.tar.gz"))


def test_a_git_url_works_and_is_typed(repository, server):
    install_and_compare(server, f"git+{repository.as_uri()}#subdirectory={PACKAGE}")
    run("venv/bin/pip", "install", "types-protobuf")
    Path("theirs.py").write_text(
        "import zooparity\n"
        "zooparity.Client().compare('resnet18_v1', seed=1).findings[0].layer.upper()\n"
        "zooparity.Client().compare('resnet18_v1', mode='eval')\n"
        "zooparity.Client().compare('resnet18_v1').verdikt\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--python-executable", "venv/bin/python"]
    output = subprocess.run([*command, "theirs.py"], capture_output=True, text=True).stdout
    assert re.findall(r"theirs.py:(\d): error", output) == ["3", "4"], output
