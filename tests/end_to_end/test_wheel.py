"""The wheel that carries the program. CI checks its bundle; the wheel itself needs a registry."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from driver import TINY, Server, compare_arguments

CHECKOUT = Path(__file__).resolve().parents[2]
BARE = {"PATH": os.defpath}
# What PEP 600's policies let a wheel take from the system, less X11 and OpenGL.
SYSTEM = re.compile(r"lib(c|m|z|gcc_s|stdc\+\+|dl|rt|pthread|resolv)\.so\.\d")
NVIDIA = ("libcublas.so.13", "libcublasLt.so.13", "libcudart.so.13", "libcudnn.so.9")
# A name under which this machine has no cuDNN.
CUDNN = "libcudnn.so.9.test"

pytestmark = pytest.mark.skipif(
    not (CHECKOUT / "build/cmake_install.cmake").exists(), reason="there is no build"
)


def run(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=3600, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    run(sys.executable, CHECKOUT / "scripts/wheel/bundle.py", CHECKOUT / "build", folder / "a")
    return (folder / "a").rename(folder / "moved here")


def test_the_bundle_needs_only_a_bare_system(prefix):
    for program in [prefix / "bin/zooparity", *(prefix / "libexec").glob("*/zooparity-*")]:
        for name, file in re.findall(r"(\S+) => (.*)", run("ldd", program, env=BARE)):
            assert file.startswith(str(prefix)) or SYSTEM.fullmatch(name), (program, name, file)
    arguments = compare_arguments(("onednn", "reference"), json="-", **TINY)
    report = json.loads(run(prefix / "bin/zooparity", *arguments, env=BARE))
    assert report["verdict"] == "VERDICT_PASS"


def test_the_bundle_has_the_notices_of_libraries_and_headers(prefix):
    notices = (prefix / "share/doc/zooparity/THIRD-PARTY-NOTICES.txt").read_text()
    titles = " ".join(re.findall(r"^={80}\n(.*)\n={80}$", notices, re.MULTILINE)).lower()
    for name in ("grpc", "protobuf", "openssl", "tiff", "onednn", "eigen", "cli11", "lgpl-2.1"):
        assert name in titles
    assert "gtest" not in titles
    assert "opencv" not in titles
    assert "Independent JPEG Group" in notices


class Installation:
    """The GPU's worker in a new environment, on a system that has no cuDNN."""

    def __init__(self, prefix):
        self.real = self.libraries(CHECKOUT / "build", os.environ)
        if set(self.real) != set(NVIDIA):
            pytest.skip("this is no build for CUDA 13")
        self.root = self.environment("own")
        shutil.copytree(prefix, self.root, dirs_exist_ok=True, copy_function=os.link)
        worker = self.root / "libexec/zooparity/cuda/zooparity-worker-cudnn"
        worker.unlink()
        shutil.copy(prefix / worker.relative_to(self.root), worker)
        run("patchelf", "--replace-needed", "libcudnn.so.9", CUDNN, worker)
        self.real[CUDNN] = self.real.pop("libcudnn.so.9")

    @staticmethod
    def libraries(prefix, env):
        listing = run(prefix / "libexec/zooparity/zooparity-worker-cudnn", "--libraries", env=env)
        return dict(line.split("\t") for line in listing.splitlines())

    @staticmethod
    def environment(name):
        run(sys.executable, "-m", "venv", "--without-pip", name)
        return Path(name).resolve()

    def add_wheels(self, environment, cudnn="nvidia_cudnn_cu13"):
        """As pip lays them out. Returns each library's file."""
        [site] = environment.glob("lib/python3*/site-packages")
        (site / f"{cudnn}-9.19.0.56.dist-info").mkdir()
        files = {}
        for name, file in self.real.items():
            link = site / "nvidia" / ("cudnn" if "cudnn" in name else "cu13") / "lib" / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
            files[name] = str(link)
        return files


@pytest.fixture
def installation(prefix):
    return Installation(prefix)


def test_without_nvidias_libraries_it_says_how_to_get_them(installation):
    env = {"PATH": str(installation.root / "bin")}
    listing = run("zooparity", "backends", env=env)
    assert re.search(f"cudnn: unavailable: NVIDIA's libraries were not found .*{CUDNN}", listing)
    assert "pip install nvidia-cudnn-cu13" in listing
    assert "onednn: available" in listing
    assert re.search(f"missing +{CUDNN} ", run("zooparity", "doctor", env=env))
    run("zooparity", *compare_arguments(("onednn", "cudnn"), **TINY), env=env, code=3)
    run("zooparity", *compare_arguments(("onednn", "cudnn:mth=tf32"), **TINY), env=env, code=2)


def test_the_worker_loads_nvidias_wheels_from_its_own_environment(installation):
    files = installation.add_wheels(installation.root)
    other = installation.environment("other")
    installation.add_wheels(other)
    env = {"PATH": str(other / "bin"), "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": "loader"}
    listing = run(installation.root / "bin/zooparity", "backends", env=env)
    assert "were not found" not in listing
    logs = "".join(log.read_text() for log in Path().glob("loader.*"))
    started = set(re.findall(r"calling init: (.*/libcu(?:blas|dart|dnn\.).*)", logs))
    assert started == set(files.values())


def test_it_falls_back_on_the_python_of_the_path(installation):
    other = installation.environment("other")
    files = installation.add_wheels(other)
    assert installation.libraries(installation.root, {"PATH": str(other / "bin")}) == files


def test_ld_library_path_comes_first(installation):
    files = installation.add_wheels(installation.root)
    chosen = installation.add_wheels(installation.environment("other"))[CUDNN]
    found = installation.libraries(installation.root, {"LD_LIBRARY_PATH": str(Path(chosen).parent)})
    assert found == {**files, CUDNN: chosen}


def test_cudnn_for_another_cuda_is_not_taken(installation):
    files = installation.add_wheels(installation.root, cudnn="nvidia_cudnn_cu12")
    found = installation.libraries(installation.root, {"PATH": str(installation.root / "bin")})
    assert found == {**files, CUDNN: ""}


@pytest.mark.full_size
def test_the_wheel_installs_the_program_and_the_client(photos):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)
    [wheel] = Path("dist").glob("zooparity-*-py3-none-manylinux_*.whl")
    assert wheel.stat().st_size < 60e6
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", wheel)
    program = Path("venv/bin/zooparity").resolve()
    assert program.read_bytes().startswith(b"\x7fELF")

    flags = {**TINY, "data": photos, "classes": 1000}
    assert run(program, *compare_arguments(**flags), env=BARE).startswith("PASS")
    faulty = compare_arguments(inject="scaled-output", **flags)
    assert run(program, *faulty, env=BARE, code=1).startswith("FAIL")
    find = "from zooparity._program import find_program; print(find_program())"
    assert run("venv/bin/python", "-c", find, env=BARE).strip() == str(program)
    with Server(prefix=["env", f"PATH={program.parent}"]) as server:
        assert Path(f"/proc/{server.process.pid}/exe").resolve() == program
        server.end(signal.SIGTERM)
        assert server.process.returncode == 0

    run("venv/bin/pip", "uninstall", "--yes", "zooparity")
    assert [path for path in Path("venv").rglob("*zooparity*") if path.is_file()] == []
