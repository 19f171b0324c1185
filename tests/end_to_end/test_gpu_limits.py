"""GPUs that the build has no code for, and convolutions whose first engine cannot be had."""

import subprocess

import pytest
from driver import CPU_SIDES, compare, entries, zooparity

pytestmark = pytest.mark.usefixtures("gpu")

# The driver then takes neither the machine code nor the PTX.
NO_CODE = {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}

# Fails each execution plan whose number is a multiple of PERIOD, from the FIRST on.
FAILING_PLANS = """
#define _GNU_SOURCE
#include <dlfcn.h>

enum { kExecutionPlan = 5, kCompilationFailed = 4001 };
static void* plan;
static int plans;

int cudnnBackendCreateDescriptor(int type, void** made) {
  int (*real)(int, void**) = dlsym(RTLD_NEXT, __func__);
  const int status = real(type, made);
  plan = type == kExecutionPlan ? *made : 0;
  return status;
}

int cudnnBackendFinalize(void* descriptor) {
  int (*real)(void*) = dlsym(RTLD_NEXT, __func__);
  if (descriptor == plan && ++plans >= FIRST && plans % PERIOD == 0) return kCompilationFailed;
  return real(descriptor);
}
"""


def failing_plans(folder, first, period):
    library = folder / "failing_plans.so"
    build = ["cc", "-shared", "-fPIC", f"-DFIRST={first}", f"-DPERIOD={period}", "-x", "c", "-"]
    subprocess.run([*build, "-o", library], input=FAILING_PLANS, text=True, check=True)
    return {"LD_PRELOAD": str(library)}


def engines(result, side):
    audits = entries(result.report, "audits", side=side, op="convolution")
    return {audit["implementation"] for audit in audits}


def test_a_gpu_that_the_build_does_not_cover_is_an_unavailable_side():
    result = compare(("onednn", "cudnn"), NO_CODE)
    assert result.code == 3, result.output
    assert not result.report["findings"]
    assert "is unavailable: this build of zooparity has no code" in result.report["reason"]
    assert "-DCMAKE_CUDA_ARCHITECTURES=" in zooparity("backends", env=NO_CODE).stdout


def test_the_judge_goes_on_without_a_gpu_that_the_build_does_not_cover():
    flags = {"judge": "gpu", "no_reproducers": True}
    result = compare(CPU_SIDES, NO_CODE, **flags)
    assert result.code == 0, result.output
    assert "The judge went on without its GPU" in result.output
    assert not entries(result.report, "audits", on_gpu=True)
    assert compare(CPU_SIDES, NO_CODE, inject="scaled-output", **flags).code == 1


def test_an_engine_that_needs_more_workspace_than_allowed_is_passed_over():
    result = compare(("cudnn:engine=fft", "cudnn:engine=fft,workspace=0"))
    assert result.code == 0, result.output
    assert any(":fft" in name for name in engines(result, 0))
    assert not any(":fft" in name for name in engines(result, 1))
    default, limited = (side["environment"] for side in result.report["sides"])
    assert int(default["workspace_limit_bytes"]) == int(default["device_memory_bytes"]) // 8
    assert limited["workspace_limit_bytes"] == "0"


def test_a_plan_that_cannot_be_built_gives_way_to_the_next(tmp_path):
    healthy = compare(("onednn", "cudnn"))
    result = compare(("onednn", "cudnn"), failing_plans(tmp_path, first=1, period=2))
    assert result.code == 0, result.output
    assert engines(result, 1) != engines(healthy, 1)


def test_when_no_plan_can_be_built_there_is_no_verdict_and_the_cause_is_named(tmp_path):
    result = compare(("onednn", "cudnn"), failing_plans(tmp_path, first=10, period=1))
    assert result.code == 3, result.output
    assert "cuDNN has no engine for this convolution" in result.output
    assert "COMPILATION_FAILED" in result.output
