"""`zooparity doctor`, on machines that the tests make up."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from driver import zooparity

DRIVER = """
#include <stdio.h>
extern "C" {
int cuDriverGetVersion(int* version) { *version = 13010; return 0; }
int cuInit(unsigned) { return GPUS > 0 ? 0 : 100; }
int cuGetErrorString(int, const char** text) { *text = "no device is detected"; return 0; }
int cuDeviceGetCount(int* count) { *count = GPUS; return 0; }
int cuDeviceGet(int* device, int index) { *device = index + 7; return 0; }
int cuDeviceGetName(char* name, int size, int device) {
  snprintf(name, size, "Model %d", device);
  return 0;
}
}
"""


def parts(done):
    """Each part's state and text."""
    rows = re.findall(r"^(ok|missing) +(.*?)  +(.*(?:\n .*)?)", done.stdout, re.MULTILINE)
    return {part: (state, text) for state, part, text in rows}


def with_python(**modules):
    """The environment of a Python that has only these modules."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    [site] = Path("venv").glob("lib/python3*/site-packages")
    for name, text in modules.items():
        (site / f"{name}.py").write_text(text)
    return {"PATH": f"{Path('venv/bin').resolve()}:{Path(shutil.which('zooparity')).parent}"}


def with_driver(gpus):
    command = ["c++", "-shared", "-fPIC", f"-DGPUS={gpus}", "-xc++", "-", "-o", "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(Path.cwd()), **with_python()}


def test_it_says_what_works_here(has_gpu):
    done = zooparity(
        "doctor", env={"PATH": f"{Path(sys.executable).parent}:{with_python()['PATH']}"}
    )
    found = parts(done)
    assert (done.returncode, done.stderr) == (0, "")
    for part in ("zooparity", "a comparison", "backend reference", "Python", "Python client"):
        assert found[part][0] == "ok"
    assert "oneDNN" in found["backend onednn"][1]
    assert (found["backend cudnn"][0] == "ok") == has_gpu


def test_it_says_how_to_get_what_python_lacks():
    Path("torch.py").write_text("open('was run', 'w')")
    found = parts(zooparity("doctor", env=with_python()))
    for part in ("Python client", "PyTorch"):
        assert found[part][0] == "missing"
        assert "pip install" in found[part][1]
    assert not Path("was run").exists()


def test_it_names_pytorchs_build_and_a_client_of_another_release():
    torch = """
from types import SimpleNamespace
__version__ = "2.10.0"
version, cuda = SimpleNamespace(cuda="13.0"), SimpleNamespace(device_count=lambda: 2)
"""
    found = parts(zooparity("doctor", env=with_python(torch=torch, zooparity="__version__='9.9'")))
    assert found["PyTorch"] == ("ok", "2.10.0, built for CUDA 13.0; GPUs that it sees: 2")
    assert found["Python client"][0] == "missing"
    assert "it is of release 9.9" in found["Python client"][1]


def test_it_lists_the_drivers_gpus():
    found = parts(zooparity("doctor", env=with_driver(gpus=2)))
    assert found["NVIDIA driver"] == ("ok", "for CUDA up to 13.1")
    assert [found["GPU 0"], found["GPU 1"]] == [("ok", "Model 7"), ("ok", "Model 8")]


def test_it_says_why_a_driver_has_no_gpu():
    state, text = parts(zooparity("doctor", env=with_driver(gpus=0)))["GPU"]
    assert state == "missing"
    assert "no device is detected" in text


def test_an_installation_without_its_judge_fails():
    built = Path(shutil.which("zooparity")).resolve().parents[1]
    for folder in ("bin", "libexec/zooparity"):
        Path(folder).mkdir(parents=True)
    shutil.copy(built / "bin/zooparity", "bin")
    Path("lib").symlink_to(built / "lib")
    for worker in built.glob("libexec/zooparity/zooparity-worker-*"):
        Path("libexec/zooparity", worker.name).symlink_to(worker)
    done = zooparity("doctor", env={"PATH": str(Path("bin").resolve())})
    assert done.returncode == 3
    assert "zooparity-judge" in parts(done)["a comparison"][1]
    assert parts(done)["Python"][0] == "missing"
