"""A gradient that is not the derivative of its forward pass is noticed on a single side."""

import subprocess
import sys
from functools import partial

import pytest
import torch
import zooparity
from faulty import Each, change_operators, matrix, names_in, placed, scaled_by
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from zooparity.torch import assert_parity, compare
from zooparity.v1 import report_pb2 as api


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, slip):
        inverse = (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        context.save_for_backward(x, weight, inverse)
        context.slip = slip
        return (x * inverse).to(x.dtype).mul_(weight)

    @staticmethod
    def backward(context, dy):
        x, weight, inverse = context.saved_tensors
        scaled = dy * weight
        dx = inverse * scaled - x * inverse**3 * (scaled * x).mean(-1, keepdim=True)
        return dx, (dy * x * inverse).sum(0) * context.slip, None


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, dy):
        return dy


class Gate(torch.autograd.Function):
    """Two outputs, a branch, and the same tensor twice."""

    @staticmethod
    def forward(context, a, b):
        context.save_for_backward(a, b)
        return a.relu() * b, a.t()

    @staticmethod
    def backward(context, dy, dt):
        a, b = context.saved_tensors
        return dy * b * (a > 0) + dt.t(), dy * a.relu()


@torch.library.custom_op("gradients::cube", mutates_args=())
def cube(x: torch.Tensor, factor: float) -> torch.Tensor:
    return x**3


def remember(ctx, inputs, output):
    ctx.save_for_backward(inputs[0])
    ctx.factor = inputs[1]


cube.register_autograd(
    lambda context, dy: (context.factor * context.saved_tensors[0] ** 2 * dy, None),
    setup_context=remember,
)


def normed(x, slip=1):
    return RmsNorm.apply(x, x[0].clone(), slip)


def cubed(x, factor=3):
    return torch.ops.gradients.cube(x, factor)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_right_gradients_pass(dtype):
    functions = {
        "norm": normed,
        "gate": lambda x: Gate.apply(x, x),
        "operator": cubed,
        "formula": lambda x: x.logsumexp(1),
    }
    others = {
        "ties": lambda x: x.round().detach().requires_grad_().fmax(x.round()),
        "checkpoint": lambda x: checkpoint(lambda x: x.relu().sin(), x, use_reentrant=True),
    }
    report = assert_parity(Each(functions | others), matrix(dtype), devices=["cpu"], seed=1)
    assert names_in(each for each in report.audits if ".slope" in each.tensor) >= set(functions)


def test_a_custom_gradient_that_every_side_has_wrong_is_no_verdict_until_it_is_declared(devices):
    functions = {
        "norm": partial(normed, slip=1.01),
        "round": lambda x: StraightThrough.apply(x),
        "operator": partial(cubed, factor=2),
    }
    case = Each(functions), matrix()
    report = compare(*case, devices=devices, seed=1)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "RmsNorm (in of_norm) is unchecked, because its gradient is not the" in report.reason
    assert "by the gradient and 0 by finite differences" in report.reason
    names = ["RmsNorm", "StraightThrough", "gradients::cube"]
    assert sorted(each.op for each in report.sides[0].coverage.unchecked) == names
    assert {x.tensor for x in report.audits if x.has_no_rule and x.op == "RmsNorm"} == {
        "RmsNorm.slope1"
    }
    assert_parity(*case, devices=devices[:1], seed=1, unchecked=names)


def test_a_formula_of_pytorchs_own_is_held_to_the_derivative(tmp_path):
    """Some releases give a gradient to rows that took no part. It is found if this one does."""

    def product(x):
        return x[:3].scatter_reduce(0, torch.arange(12)[None] % 3, x[3:6].exp(), "prod")

    x = matrix()
    is_live = bool(torch.autograd.grad(product(x).sum(), x)[0][4:].any())
    report = compare(Each({"product": product}), x, devices=["cpu"], seed=1, reproducers=tmp_path)
    assert placed(report) == [("wrong", 0, "of_product", "backward_data")] * is_live
    assert report.verdict == (api.VERDICT_FAIL if is_live else api.VERDICT_PASS)
    for finding in report.findings:
        assert finding.source == f"{__file__}:{product.__code__.co_firstlineno + 1}"
        script = [sys.executable, tmp_path / finding.reproducer]
        run = subprocess.run(script, capture_output=True, text=True, check=False)
        assert (run.returncode, "src: the gradient gives" in run.stdout) == (1, True), run.stderr


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(x, weight)
        return x @ weight

    @staticmethod
    def backward(context, dy):
        x, weight = context.saved_tensors
        return dy.float() @ weight.T, x.T @ dy.float()


def test_a_function_may_use_a_cast_that_autocast_has_kept():
    case = lambda x, w: (x @ w, Product.apply(x, w)), (matrix(), matrix())
    report = assert_parity(*case, devices=["cpu:dtype=bf16"], seed=1)
    assert {"Product.slope", "Product.slope1"} <= {each.tensor for each in report.audits}


def test_distances_and_ctc_are_found_though_wrong_in_every_type():
    functions = {
        "cdist": lambda x: torch.cdist(x, x.detach().T),
        "pdist": functional.pdist,
        "ctc": lambda x: functional.ctc_loss(
            x.view(12, 2, 6).log_softmax(2), torch.tensor([[1, 3], [4, 4]]), [12, 9], [2, 2]
        ),
    }
    kernels = dict.fromkeys(
        ["_pdist_forward", "_cdist_backward", "_ctc_loss_backward"], scaled_by(1.01)
    )
    setup = partial(change_operators, kernels)
    report = compare(Each(functions), matrix(), devices=["cpu"], seed=1, setup=setup)
    assert names_in(report.findings) == set(functions)


class Doubles(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, dy):
        return dy * 3


doubles = Doubles.apply


def test_a_wrong_gradient_does_not_pass_however_its_function_is_called():
    functions = {"direct": lambda x: Doubles.apply(x), "bound": lambda x: doubles(x)}
    report = compare(Each(functions), matrix(), devices=["cpu"], seed=1)
    gaps = [each for each in report.audits if each.outcome == api.AUDIT_OUTCOME_UNCHECKED]
    assert names_in(gaps) == set(functions)
