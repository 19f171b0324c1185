"""These tests need PyTorch, and the `zooparity` on the PATH. A GPU's are skipped without one."""

import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "end_to_end"))


@pytest.fixture(scope="session")
def cuda():
    import torch

    if not torch.cuda.is_available():
        assert "ZOOPARITY_REQUIRE_GPU" not in os.environ
        pytest.skip("there is no GPU")


@pytest.fixture(params=["cpu", "cuda"])
def devices(request):
    """The CPU against its other code paths, and against a GPU."""
    if request.param == "cpu":
        return "cpu", "cpu:onednn=off,layout=nhwc"
    request.getfixturevalue("cuda")
    return "cpu", "cuda:math=fp32"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


@pytest.fixture
def kernels(cuda):
    import gpu_kernels

    return gpu_kernels
