"""Faults of a framework, or of the code on top of it, are placed at their module and phase."""

import gc
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import zooparity
from driver import children, compare_file, eventually, process_status
from faulty import (
    Applies,
    Corrupts,
    RacedConvolution,
    around,
    breaks,
    hang,
    is_second,
    placed,
    segfault,
    square,
)
from torch import nn
from torch.nn import functional
from zooparity.torch import assert_parity, compare
from zooparity.v1 import report_pb2 as api


@pytest.mark.parametrize(
    ("gradient", "layer", "phase"), [(False, "conv", "forward"), (True, "last", "backward_data")]
)
def test_a_tensor_that_is_corrupted_between_two_operations(gradient, layer, phase, devices):
    report = compare(*around(Corrupts(gradient)), devices=devices, seed=1)
    assert placed(report) == [("corrupted", 1, layer, phase)]
    assert report.findings[0].tensor == "convolution.output"


def test_a_thread_that_rewrites_a_weight_in_one_step_of_50(devices, tmp_path):
    middle = RacedConvolution(8, 8, 3)
    report = compare(*around(middle), devices=devices, repeat=100, seed=1, record=tmp_path)
    assert placed(report) == [("flaky", 1, "middle", "forward")]
    [finding] = report.findings
    assert (finding.symptom, finding.tensor) == (api.FINDING_KIND_CORRUPTED, "weight")
    assert (finding.frequency.failures, finding.frequency.runs) == (2, 100)
    assert report.sides[0].repeatability.stability == api.STABILITY_BITWISE_STABLE

    again = compare_file([f"trace:{path}" for path in sorted(tmp_path.iterdir())], model=None)
    assert (again.code, again.report["reason"]) == (1, report.reason)


@pytest.mark.parametrize("on_second", [True, False])
def test_a_wrong_backward_of_right_operations_is_placed_on_its_side(on_second, devices):
    report = compare(*around(Applies(square, 1.002, on_second)), devices=devices, seed=1)
    assert placed(report) == [("wrong", int(on_second), "middle", "backward_data")]
    assert "finite differences" in report.findings[0].detail
    others = [each for each in report.audits if each.outcome != api.AUDIT_OUTCOME_WITHIN_BOUND]
    assert [(each.side, each.tensor) for each in others] == [(on_second, "Square.slope")]


@pytest.mark.parametrize(
    ("factor", "findings"), [(1, []), (1.01, [("wrong", 1, "middle", "backward_data")])]
)
def test_a_module_that_draws_random_numbers_is_compared_too(factor, findings, devices):
    def function(x):
        return square(functional.dropout(x + torch.randn_like(x)), factor)

    report = compare(*around(Applies(function)), devices=devices, seed=1)
    assert placed(report) == findings
    assert [each.reason for each in report.sides[1].reruns if each.reason] == []


def test_a_module_that_cannot_be_compared_is_said_to_be(devices):
    def function(x):
        return (
            x * (torch.rand_like(x) < 0.5)
            if is_second(x)
            else x * torch.full_like(x, 0.5).bernoulli()
        )

    report = compare(*around(Applies(function)), devices=devices, seed=1)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "the module middle (the sides draw other random numbers in it)" in report.reason
    report = assert_parity(*around(Applies(function)), devices=devices, seed=1, unchecked="middle")
    assert "unchecked, as asked: the module middle;" in report.reason


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.distributions.Normal(x * (1 + is_second(x)), 1.0),
        lambda x: (x * 2, x.argmin(1) if is_second(x) else x.argmax(1)),
    ],
    ids=["object", "indices"],
)
def test_an_output_of_any_kind_is_compared(function, devices):
    model, x = around(Applies(function))
    assert placed(compare(model[:2], x, devices=devices, seed=1)) == [
        ("wrong", 1, "middle", "forward")
    ]


def test_other_operations_in_one_repeat_are_no_pass(devices):
    calls = []

    def function(x):
        calls.append(None)
        return x * (7 if is_second(x) and len(calls) == 3 else 1)

    report = compare(*around(Applies(function)), devices=devices, repeat=5)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "in run 2, middle ran other operations" in report.reason


def test_a_custom_function_that_is_right_passes(devices):
    assert_parity(*around(Applies(square, 1)), devices=devices, seed=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: functional.gelu(x, approximate="tanh" if is_second(x) else "none"),
        lambda x: x * torch.tensor(1.001 if is_second(x) else 1).to(x),
        lambda x: x.transpose(2, 3) if is_second(x) else x,
        lambda x: x - x.relu() if is_second(x) else x.relu() - x,
    ],
    ids=["attribute", "constant", "view", "order"],
)
def test_another_function_on_one_side(function, devices):
    report = compare(*around(Applies(lambda x: function(3 * x))), devices=devices, seed=1)
    assert placed(report) == [("wrong", 1, "middle", "forward")]


def test_a_loss_that_differs_by_device(devices):
    def loss(output):
        return output.var(correction=int(is_second(output)))

    report = compare(*around(nn.ReLU()), loss, devices, seed=1)
    assert placed(report) == [("wrong", 1, "loss", "forward")]


def scale_a_kernel():
    """As a faulty build of PyTorch would have it."""
    if not hasattr(torch, "faulty_kernels"):
        torch.faulty_kernels = torch.library.Library("aten", "IMPL")
        for key in ("CPU", "CUDA"):
            torch.faulty_kernels.impl(
                "tanh_backward", lambda dy, y: dy * (1 - y * y) * (1 + 1e-4 * is_second(y)), key
            )


def test_a_wrong_kernel(devices):
    report = compare(*around(nn.Tanh()), devices=devices, seed=1, setup=scale_a_kernel)
    assert placed(report) == [("wrong", 1, "middle", "backward_data")]
    assert report.findings[0].pattern == api.ERROR_PATTERN_CONSTANT_FACTOR


@pytest.mark.parametrize("activation", [nn.Hardsigmoid, nn.Hardswish])
def test_a_sixth_in_fp32_is_found_in_fp64(activation, devices):
    """Some of PyTorch's fp64 kernels have it. It is reported if, and only if, this build does."""
    x = torch.linspace(-2.9, 2.9, 64, dtype=torch.float64, requires_grad=True)
    exact = (x / 6 + 0.5) * (x if activation is nn.Hardswish else 1)
    results = [activation()(x.to(devices[1].partition(":")[0])).cpu(), exact]
    gradients = [torch.autograd.grad(result.sum(), x)[0] for result in results]
    phases = {"forward": results, "backward_data": gradients}
    wrong = [phase for phase, pair in phases.items() if not torch.allclose(*pair, 0, 1e-12)]
    print(f"PyTorch {torch.__version__}, {devices[1]}: wrong in {wrong}")
    report = compare(nn.Sequential(activation()), x, devices=devices[1:], seed=1)
    assert placed(report) == [("wrong", 0, "0", phase) for phase in wrong]


@pytest.mark.parametrize(
    ("accident", "kind", "phase"),
    [
        (segfault, "crashed", "forward"),
        (segfault, "crashed", "backward_data"),
        (hang, "hung", "forward"),
    ],
)
def test_an_extension_that_dies_takes_only_its_worker(accident, kind, phase, devices):
    middle = Applies(breaks, accident, phase != "forward")
    report = compare(*around(middle), devices=devices, timeout=15 if kind == "hung" else 300)
    assert placed(report) == [(kind, 1, "middle", phase)]
    assert ("SIGSEGV" in report.findings[0].detail) == (kind == "crashed")
    assert report.sides[0].coverage.operations_share == 1


def test_a_worker_that_dies_between_comparisons_does_not_spoil_the_next():
    class Litter:
        def __del__(self):
            time.sleep(3)
            os.kill(os.getpid(), signal.SIGKILL)

    def leave_litter(x):
        gc.disable()
        litter = Litter()
        litter.cycle = litter
        return x

    for function in (leave_litter, torch.relu):
        assert_parity(*around(Applies(function)), devices=["cpu"])


def test_a_result_that_recording_changes_is_no_pass():
    def function(x):
        return x * 2 if torch._C._len_torch_dispatch_stack() else x

    report = compare(*around(Applies(function)), devices=["cpu"], seed=1)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "the recording may hide a fault" in report.reason


@pytest.mark.parametrize("gain", [1, 300], ids=["plainly", "by perturbed runs"])
def test_a_result_that_recording_changes_by_rounding_passes(gain):
    def function(x):
        return (x * (gain * (1 + 4e-7 * torch._C._len_torch_dispatch_stack()))).sin()

    report = assert_parity(*around(Applies(function)), devices=["cpu"], seed=1, repeat=2)
    unrecorded = report.sides[0].unrecorded
    assert unrecorded.likeness == api.LIKENESS_WITHIN_ROUNDING
    assert (unrecorded.relative_l2 > 4 * 2**-16) == (gain > 1)


def test_an_exception_on_one_device_is_no_verdict(devices):
    report = compare(*around(Applies(lambda x: x[9] if is_second(x) else x)), devices=devices)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "IndexError" in report.reason


def test_a_worker_and_the_judge_die_with_their_caller(tmp_path):
    script = (
        "import faulty, pathlib, zooparity\n"
        "def stay(): pathlib.Path('began').touch(); faulty.hang()\n"
        "middle = faulty.Applies(faulty.breaks, stay)\n"
        "zooparity.torch.compare(*faulty.around(middle), devices=['cpu:onednn=off'])"
    )
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = {**os.environ, "PYTHONPATH": path, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=environment) as caller:
        eventually((tmp_path / "began").exists)
        one, other = children(caller.pid)
        caller.send_signal(signal.SIGKILL)
    eventually(lambda: not process_status(one) and not process_status(other))
