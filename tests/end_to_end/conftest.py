"""These tests drive the `zooparity` on the PATH, as a user would."""

import os
from pathlib import Path

import pytest
from driver import Server, zooparity


def pytest_addoption(parser):
    parser.addoption("--full-size", action="store_true", help="also run the full_size tests")
    parser.addoption("--shared", type=Path, default=Path(__file__).parents[3] / "shared")


def pytest_runtest_setup(item):
    if item.get_closest_marker("full_size") and not item.config.getoption("--full-size"):
        pytest.skip("runs only with --full-size")


@pytest.fixture(scope="session")
def has_gpu():
    return "cudnn: available" in zooparity("backends").stdout


@pytest.fixture(scope="session")
def gpu(has_gpu):
    if not has_gpu:
        assert "ZOOPARITY_REQUIRE_GPU" not in os.environ
        pytest.skip("there is no GPU")


@pytest.fixture(scope="session")
def public_data(request):
    folder = request.config.invocation_params.dir / request.config.getoption("--shared")
    folder /= "data/public"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session")
def photos(public_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "photos.rec"
    assert zooparity("pack", public_data / "photos/imagenet_classes", path).returncode == 0
    return path


@pytest.fixture(scope="module")
def server():
    with Server("--allow-injection") as running:
        yield running


@pytest.fixture(params=["onednn", "cudnn"])
def sides(request):
    """oneDNN against itself, and against cuDNN."""
    if request.param == "cudnn":
        request.getfixturevalue("gpu")
    return "onednn", request.param


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path_factory, monkeypatch):
    """A failing comparison saves its reproducers in the working directory."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session", autouse=True)
def _outside_any_ci_job():
    """The variables of one would label every run."""
    for variable in ("GITHUB_ACTIONS", "GITLAB_CI", "JENKINS_URL"):
        os.environ.pop(variable, None)
