"""Sides that load another build of their library."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from driver import Server, compare, zooparity

VERSION_2 = Path("/usr/lib/x86_64-linux-gnu/libdnnl.so.2")
OLDER = Path(__file__).parents[2] / ".deps/older-onednn"


@pytest.fixture
def older():
    if not OLDER.is_dir():
        pytest.skip("there is no second build of oneDNN")
    return (OLDER / "lib/libdnnl.so.3").resolve()


def test_the_report_has_the_version_and_digest_that_were_loaded(older):
    result = compare(["onednn", f"onednn:library={OLDER}"])
    assert result.code == 0, result.output
    own, other = (side["environment"] for side in result.report["sides"])
    assert other["library"].startswith("oneDNN 3.11")
    assert other["library_file"] == str(older)
    assert other["library_sha256"] == hashlib.sha256(older.read_bytes()).hexdigest()
    assert own["library_sha256"] != other["library_sha256"]
    assert other["library_sha256"][:16] in result.output


def test_version_2_runs_beside_3_and_the_changed_layers_are_listed(older):
    if not VERSION_2.exists():
        pytest.skip("the system has no oneDNN 2")
    result = compare([f"onednn:library={older}", f"onednn:library={VERSION_2}"])
    assert result.code == 0, result.output
    side = result.report["sides"][1]
    assert side["environment"]["library"].startswith("oneDNN 2.")

    def implementations(index):
        audits = [audit for audit in result.report["audits"] if audit["side"] == index]
        return {(a["layer"], a["phase"], a["tensor"]): a["implementation"] for a in audits}

    before, after = implementations(0), implementations(1)
    changed = {key[0] for key in before if before[key] != after[key]}
    assert {change["layer"] for change in side["implementation_changes"]} == changed != set()
    assert "Implementations that changed from side 0 to side 1" in result.output


def test_a_server_loads_only_from_its_roots_and_notices_a_new_build(older, server, tmp_path):
    root = tmp_path / "my builds"
    root.mkdir()
    built = Path(shutil.copy(older, root))
    (root / "link.so").symlink_to(older)

    def run(path, address):
        return compare(["onednn", f"onednn:library={path}"], server=address)

    assert "--library-root" in run(built, server.address).errors
    with Server("--library-root", root) as open_server:
        for path in (older, root / "link.so", root / ".." / "absent.so"):
            refused = run(path, open_server.address)
            assert refused.code == 2
            assert "--library-root" in refused.errors

        first = run(root, open_server.address)
        patched = root / "next"
        patched.write_bytes(built.read_bytes() + b"patched")
        patched.replace(built)
        second = run(root, open_server.address)
    assert (first.code, second.code) == (0, 0)
    digests = [r.report["sides"][1]["environment"]["library_sha256"] for r in (first, second)]
    assert digests[0] != digests[1] == hashlib.sha256(built.read_bytes()).hexdigest()


def test_a_file_that_is_no_library_is_never_taken_for_one(tmp_path):
    (tmp_path / "libdnnl.so.3").write_text("not a library")
    result = compare(["onednn", f"onednn:library={tmp_path}"])
    assert result.code == 3
    assert "is unavailable" in result.report["reason"]
    assert compare(["onednn", f"onednn:library={tmp_path}/absent"]).code == 2


def test_a_reproducer_alone_loads_no_library(older):
    side = f"onednn:library={older}"
    assert compare(["onednn", side], inject="scaled-output").code == 1
    [file] = Path("zooparity-reproducers").iterdir()
    refused = zooparity("replay", file)
    assert refused.returncode == 2
    assert "--backend" in refused.stderr
    assert zooparity("replay", file, "--backend", side).returncode == 0


@pytest.fixture
def site_packages(tmp_path):
    """With the files of cuDNN's wheel, all empty. It has no link without a version."""
    folder = tmp_path / "site packages"
    for name in ("lib/libcudnn.so.9", "lib/libcudnn_graph.so.9", "include/cudnn_graph.h"):
        (folder / "nvidia/cudnn" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "nvidia/cudnn" / name).touch()
    (folder / "nvidia_cudnn_cu99-9.19.0.dist-info").mkdir()
    (folder / "nvidia_cudnn_cu99-9.19.0.dist-info/METADATA").write_text("Name: nvidia-cudnn-cu99\n")
    return folder


@pytest.mark.parametrize("below", ["", "nvidia/cudnn"])
def test_a_side_finds_cudnn_in_a_wheel(site_packages, below):
    result = compare(["onednn", f"cudnn:library={site_packages / below}"])
    # A library that is not found is refused, with 2. This one is found, and does not load.
    assert result.code == 3, result.errors
    assert "is unavailable" in result.report["reason"]


@pytest.mark.parametrize("is_installed", [True, False])
def test_the_build_finds_cudnn_in_a_wheel(site_packages, tmp_path, is_installed):
    wheel = site_packages / "nvidia/cudnn"
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(finding NONE)
        set(CUDAToolkit_VERSION_MAJOR 99)
        set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
        set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
        include("{Path(__file__).parents[2]}/cmake/cudnn.cmake")
        message("${{cudnn_library}};${{cudnn_include}}")""")
    done = subprocess.run(
        ["cmake", "-GNinja", tmp_path, *([] if is_installed else [f"-DCUDNN_ROOT={wheel}"])],
        env={**os.environ, "PYTHONPATH": str(site_packages) if is_installed else ""},
        capture_output=True,
        text=True,
        check=True,
    )
    found = [Path(path) for path in done.stderr.strip().split(";")]
    assert found == [wheel / "lib/libcudnn.so.9", wheel / "include"]
