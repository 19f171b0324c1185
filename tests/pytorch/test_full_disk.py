"""A full disk is an error that says so, or no verdict. It is never a signal."""

import os
import subprocess
import sys

import pytest

# It leaves that many KiB free before each comparison. The small case runs out in the files that
# start a worker, and the large one in its input of 64 KiB or in its trace of over 20,000.
SCRIPT = """
import os, tempfile, torch, zooparity.torch
folder = tempfile.gettempdir()
small = torch.nn.Linear(2, 2), torch.randn(2, 2)
large = torch.nn.Sequential(torch.nn.Linear(16, 2048), torch.nn.Tanh()), torch.randn(1024, 16)
for free in (0, 8, 12, 16, 40, 2_000, 60_000):
    with open(f"{folder}/ballast", "wb") as ballast:
        state = os.statvfs(folder)
        os.posix_fallocate(ballast.fileno(), 0, state.f_bavail * state.f_frsize - 1024 * free)
    try:
        print(zooparity.torch.compare(*(small if free < 40 else large), devices=["cpu"]).reason)
    except zooparity.NoVerdictError as error:
        print(error)
"""


def test_a_full_tmpdir_is_named_and_the_caller_goes_on(tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64m none "$0" && exec "$@"']
    if subprocess.run([*mount, tmp_path, "true"], check=False).returncode != 0:
        pytest.skip("this user cannot mount a small disk")
    done = subprocess.run(
        [*mount, tmp_path, sys.executable, "-c", SCRIPT],
        env={**os.environ, "TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    *full, roomy = done.stdout.splitlines()
    assert len(full) == 6
    assert all(f"cannot write in {tmp_path}: No space left on device" in line for line in full)
    assert roomy.startswith("all ")
