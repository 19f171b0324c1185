"""Healthy programs that are hard to judge. Each of these once raised a false alarm."""

import pytest
import torch
from generated_kernels import forget_kernels
from torch.nn import functional
from zooparity.testing import assert_parity
from zooparity.torch import audit
from zooparity.v1.report_pb2 import VERDICT_FAIL, VERDICT_PASS


@pytest.fixture(autouse=True)
def fresh_compiler():
    forget_kernels()
    torch.manual_seed(1)


def assert_passes(programs, *inputs):
    """They are compiled as one graph, which is quicker."""
    compiled = torch.compile(lambda *inputs: [each(*inputs) for each in programs])
    with audit() as result:
        roots = [each for each in compiled(*inputs) if each.requires_grad]
        torch.autograd.backward(roots, [torch.randn_like(each) for each in roots])
    assert_parity(result.report)
    assert not any(each.judged_whole_because for each in result.report.sides[0].compiled)


def draws_in_memory_order(x, _):
    return functional.dropout(x.T, 0.5) * torch.randn_like(x.T)


def tips_a_tie_in_fp64(_, whole):
    return functional.gelu(whole / 5, approximate="tanh").floor()


def overwrites_whole_numbers_that_it_stored(_, whole):
    # A GPU pools no whole numbers.
    pooled = functional.max_pool2d(whole[None], 3, 3, 1) if whole.is_cpu else whole[None, :6, :8]
    return pooled.gather(1, whole[None, :6, :8] % 6).sum(1, keepdim=True) + (pooled >> 2)


def divides_by_a_rounded_constant(_, whole):
    return torch.remainder(whole * whole, 0.1)


def test_forward(device):
    programs = [draws_in_memory_order, tips_a_tie_in_fp64, overwrites_whole_numbers_that_it_stored]
    programs += [divides_by_a_rounded_constant]
    whole = torch.randint(-60, 60, (16, 24), device=device)
    assert_passes(programs, torch.randn(6, 9, device=device), whole)


def finds_its_minimum_again(x, y):
    return x[:2, :3].atan2(y[:2, :3].detach()).amin(1)


def has_an_operand_with_gaps(x, y):
    return functional.batch_norm(x, None, None, y[:, 0], y[:, 1], training=True)


def test_backward(device):
    torch.manual_seed(0)
    x, y = (torch.randn(*shape, device=device, requires_grad=True) for shape in [(4, 9), (9, 3)])
    assert_passes([has_an_operand_with_gaps], x, y)

    x.grad = None
    with audit() as result:
        torch.compile(finds_its_minimum_again)(x, y).sum().backward()
    # In PyTorch 2.16, one of two forms of atan2 finds no minimum, and that row gets no gradient.
    is_healthy = bool(x.grad[:2].any(1).all())
    assert result.report.verdict == (VERDICT_PASS if is_healthy else VERDICT_FAIL)
