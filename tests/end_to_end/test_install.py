"""The product, away from its checkout. CI runs the first test; the second builds a clone."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from driver import TINY, compare_arguments

CHECKOUT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.skipif(
    not (CHECKOUT / "build/cmake_install.cmake").exists(), reason="there is no build"
)


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def assert_runs_alone(prefix, checkout):
    helpers = (prefix / "libexec/zooparity").rglob("zooparity-*")
    for program in [prefix / "bin/zooparity", *helpers]:
        assert str(checkout) not in run("ldd", program) + run("readelf", "--dynamic", program)
    arguments = compare_arguments(json="-", html="report.html", **TINY)
    report = json.loads(run(prefix / "bin/zooparity", *arguments, env={"PATH": os.defpath}))
    assert report["verdict"] == "VERDICT_PASS"
    assert report["run_id"] in Path("report.html").read_text()


def test_an_installation_can_be_moved(tmp_path):
    run(
        "cmake",
        "--install",
        CHECKOUT / "build",
        "--prefix",
        tmp_path / "a",
        "--component",
        "product",
    )
    prefix = (tmp_path / "a").rename(tmp_path / "b")
    assert_runs_alone(prefix, CHECKOUT)


@pytest.mark.full_size
def test_the_package_of_a_clone_outlives_the_clone(tmp_path):
    clone = tmp_path / "clone"
    run("git", "clone", CHECKOUT.as_uri(), clone)
    run(clone / "scripts/package")
    [package] = (clone / "build").glob("*.deb")
    run("apt-get", "install", "--simulate", package)
    run("dpkg", "--extract", package, tmp_path / "root")
    shutil.rmtree(clone)
    assert (tmp_path / "root/usr/lib/systemd/system/zooparity.service").exists()
    assert_runs_alone(tmp_path / "root/usr", clone)
