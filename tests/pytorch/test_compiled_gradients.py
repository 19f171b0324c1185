"""A gradient that compiled code leaves out is as wrong as one that it miscomputes."""

import pytest
import torch
from generated_kernels import forget_kernels
from steps import audited
from zooparity.testing import assert_parity
from zooparity.torch import audit, register_reference
from zooparity.v1 import report_pb2 as api


@pytest.fixture(autouse=True)
def fresh_compiler():
    forget_kernels()
    torch.manual_seed(1)


def two_heads(x, weight):
    y = x @ weight
    return y.tanh(), y.square().mean()


def inputs():
    return torch.randn(4, 6, requires_grad=True), torch.randn(6, 5, requires_grad=True)


def detaches_an_output(graph, _):
    return lambda *given: [each if each.ndim else each.detach() for each in graph(*given)]


def detaches_the_weight(graph, _):
    return lambda *given: graph(*(x.detach() if x.shape == (6, 5) else x for x in given))


def for_inference(graph, _):
    return torch.no_grad()(graph.forward)


@pytest.mark.parametrize(
    ("backend", "tensor"),
    [(detaches_an_output, "output1.requires_grad"), (detaches_the_weight, "_gradient")],
)
def test_a_gradient_that_the_compiler_cuts_is_found(backend, tensor):
    report = audited(torch.compile(two_heads, backend=backend), *inputs())
    [finding] = report.findings
    assert finding.op == "compiled_graph"
    assert finding.tensor.endswith(tensor)


def test_a_backend_for_inference_fails_only_in_a_step_that_takes_gradients():
    compiled, (x, weight) = torch.compile(two_heads, backend=for_inference), inputs()
    assert_parity(audited(compiled, x, weight))
    assert audited(lambda x: compiled(x, weight)[0] * x.sum(), x).verdict == api.VERDICT_FAIL


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_gradients_that_nobody_asks_for_or_that_the_program_cuts_are_no_fault(backend):
    x, weight = inputs()
    with audit() as result:
        torch.autograd.grad(torch.compile(two_heads, backend=backend)(x, weight)[1], x)
    assert_parity(result.report)
    frozen = torch.compile(lambda x, weight: two_heads(x, weight.detach()), backend=backend)
    assert_parity(audited(frozen, x, weight))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize(
    ("start", "verdict"), [(1, api.VERDICT_INCONCLUSIVE), (2, api.VERDICT_PASS)]
)
def test_inputs_that_are_views_of_one_tensor_are_no_fault(backend, start, verdict):
    @torch.compile(backend=backend)
    def changes_one(first, second):
        first.mul_(2)
        return first.sum() + second * 2

    def step(x):
        whole = x.exp().clone()
        return changes_one(whole[:2], whole[start:])

    report = audited(step, inputs()[0])
    assert report.verdict == verdict, str(report)


@pytest.mark.parametrize("is_right", [True, False])
def test_a_gradient_that_an_operator_leaves_out_is_held_to_its_reference(is_right):
    @torch.library.custom_op(f"gradients::product_{is_right}", mutates_args=())
    def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a * b

    product.register_fake(lambda a, b: torch.empty_like(a))
    product.register_autograd(
        lambda ctx, dy: (None, dy * ctx.saved_tensors[0]),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    register_reference(product, lambda a, b: (a.detach() if is_right else a) * b)
    compiled = torch.compile(lambda x: product(x.sin(), x.cos()), backend="aot_eager")
    report = audited(compiled, inputs()[0])
    assert report.verdict == (api.VERDICT_PASS if is_right else api.VERDICT_FAIL), report.reason
