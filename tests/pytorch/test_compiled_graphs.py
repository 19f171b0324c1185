"""A compiled graph must compute what the user's program does, whatever compiled it."""

from contextlib import nullcontext
from dataclasses import dataclass

import pytest
import torch
import zooparity
from faulty import Applies, Corrupts, around, is_second, placed
from generated_kernels import forget_kernels
from steps import audited
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.testing import CompileCounter
from torch.utils._pytree import register_pytree_node
from torch.utils.checkpoint import checkpoint
from zooparity.testing import assert_parity
from zooparity.torch import audit, compare, register_reference
from zooparity.torch._capture import memory
from zooparity.v1 import report_pb2 as api

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def fresh_compiler():
    forget_kernels()
    torch.manual_seed(1)


def doubling(graph, _):
    return lambda *inputs: [2 * each for each in graph(*inputs)]


def doubled(target):
    return torch.compile(target, backend=doubling)


@doubled
def imported_and_compiled(x):
    return x.relu()


def in_place(module):
    module.compile(backend=doubling)
    return module


def with_compiled_forward(module):
    module.forward = doubled(module.forward)
    return module


class Rectifier(nn.Module):
    def forward(self, x):
        return x.relu()


class CallsCompiled(nn.Module):
    def forward(self, x):
        return imported_and_compiled(x)


class CompilesAsItRuns(nn.Module):
    def forward(self, x):
        return torch.compile(lambda x: x + x, fullgraph=True, backend=doubling)(x)


FORMS = {
    "model": lambda: (doubled(around(nn.ReLU())[0]), None, "(model)"),
    # PyTorch 2.10 compiles only the child of the user's own class, and 2.16 the whole Sequential.
    "model in place": lambda: (in_place(around(Rectifier())[0]), None, None),
    "child": lambda: (around(doubled(nn.ReLU()))[0], None, "middle"),
    "child in place": lambda: (around(in_place(Rectifier()))[0], None, "middle"),
    "method": lambda: (around(with_compiled_forward(nn.ReLU()))[0], None, "middle"),
    "function": lambda: (around(Applies(doubled(lambda x: x + x)))[0], None, "middle"),
    "imported function": lambda: (around(CallsCompiled())[0], None, "middle"),
    "as it runs": lambda: (around(CompilesAsItRuns())[0], None, "middle"),
    "loss": lambda: (around(nn.ReLU())[0], doubled(lambda y: y.mean()), "loss"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_wrong_compiler_is_found_in_each_form(form):
    (model, loss, layer), x = FORMS[form](), around(nn.ReLU())[1]
    # With the caller's cache warm.
    (loss or torch.sum)(model(x))
    report = compare(model, x, loss, devices=["cpu"], seed=1)
    [graph] = report.sides[0].compiled
    assert placed(report) == [("wrong", 0, layer or graph.layer, "forward")]
    assert report.findings[0].implementation == "doubling"


def test_the_key_turns_the_compiler_off():
    model, x = around(doubled(nn.ReLU()))
    report = compare(model, x, devices=["cpu:compile=off", "cpu"], seed=1)
    assert placed(report) == [("wrong", 1, "middle", "forward")]
    assert [len(side.compiled) for side in report.sides] == [0, 1]


def test_a_corrupted_input_is_not_the_compilers_fault(devices):
    middle = nn.Sequential(Corrupts(), torch.compile(nn.Tanh(), backend="aot_eager"))
    report = compare(*around(middle), devices=devices, seed=1)
    assert placed(report) == [("corrupted", 1, "conv", "forward")]


def test_code_that_the_compiler_leaves_alone_is_no_answer_to_the_key():
    function = torch.compiler.disable(lambda x: x + x)
    assert_parity(compare(function, torch.ones(3), devices=["cpu"]))
    report = compare(lambda x: function(x), torch.ones(3), devices=["cpu:compile=on"])
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "ran all the code eagerly" in report.reason


def test_a_program_that_differs_between_the_sides_is_still_found(devices):
    model, x = around(Applies(lambda x: x * (1 + is_second(x))))
    report = compare(torch.compile(model, backend="aot_eager"), x, devices=devices)
    assert report.verdict == zooparity.VERDICT_FAIL


@pytest.mark.parametrize(("factor", "is_right"), [(3, True), (3.1, False)])
def test_what_dynamo_captures_is_held_to_the_code_as_it_was_written(factor, is_right):
    def triples(x):
        return x * factor if torch.compiler.is_compiling() else (x / 7) * 21

    model, x = around(Applies(triples))
    report = compare(torch.compile(model, backend="eager"), x, devices=["cpu"], seed=1)
    assert placed(report) == ([] if is_right else [("wrong", 0, "(model)", "forward")])
    assert (report.verdict == zooparity.VERDICT_PASS) == is_right
    assert is_right or "as it was written" in report.findings[0].detail
    assert not any(each.HasField("other_side") for each in report.findings)


def replacing(old, new):
    """A pass that gives each call of one operator another."""

    def rewrite(graph):
        for node in graph.find_nodes(op="call_function", target=old):
            node.target = new

    return rewrite


def rewriting(forward=None, backward=None):
    """A backend with these passes."""

    def compiler(rewrite):
        def run(module, _):
            if rewrite:
                rewrite(module.graph)
                module.recompile()
            return module

        return run

    return aot_autograd(
        fw_compiler=compiler(forward),
        bw_compiler=compiler(backward),
        keep_inference_input_mutations=True,
    )


def deep():
    layers = [each for _ in range(12) for each in (nn.Linear(16, 16), nn.LayerNorm(16), nn.ReLU())]
    layers[20] = nn.GELU()
    return nn.Sequential(*layers), torch.randn(8, 16)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_slightly_wrong_rewrite_is_found_and_placed_in_a_deep_network(device, dtype):
    def approximate(graph):
        for node in graph.find_nodes(op="call_function", target=aten.gelu.default):
            node.target = lambda x: aten.gelu(x * 1.01)

    model, x = (each.to(device, dtype) for each in deep())
    assert_parity(audited(torch.compile(model, backend=rewriting()), x))
    report = audited(torch.compile(model, backend=rewriting(approximate)), x)
    assert placed(report) == [("wrong", 0, "20", "forward")]


def test_a_wrong_pass_of_inductor_is_narrowed_to_its_module(device):
    model = nn.Sequential(
        nn.Linear(8, 8), nn.Sigmoid(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2)
    )
    options = {"post_grad_custom_post_pass": replacing(aten.tanh.default, aten.sin.default)}
    with torch.no_grad(), torch._inductor.config.patch(options):
        report = compare(torch.compile(model), torch.randn(4, 8), devices=[device], seed=1)
    assert placed(report) == [("wrong", 0, "3", "forward")]
    assert report.findings[0].op == "compiled_graph"


def test_a_wrong_gradient(device):
    backend = rewriting(backward=replacing(aten.tanh_backward.default, aten.mul.Tensor))
    model, x = (each.to(device) for each in around(nn.Tanh()))
    report = audited(torch.compile(model, backend=backend), x)
    assert placed(report) == [("wrong", 0, "middle", "backward_data")]


@pytest.mark.parametrize("mask", [-1e9, -1e12, -1e30])
def test_a_mask_in_an_output_hides_no_fault_in_the_other_elements(mask):
    x, masks = torch.randn(9, 9) / 100, torch.full((9, 9), mask).triu(-2)
    for rewrite in None, replacing(aten.tanh.default, aten.sigmoid.default):
        torch.compiler.reset()
        program = torch.compile(lambda x, masks: x.tanh() + masks, backend=rewriting(rewrite))
        report = audited(program, x, masks)
        assert report.verdict == (api.VERDICT_FAIL if rewrite else api.VERDICT_PASS)


def forgets_a_write(graph, _):
    return lambda *inputs: graph(*(each.clone() for each in inputs))


def widens(graph, _):
    return lambda *inputs: [each.double() for each in graph(*inputs)]


def in_16_bits(graph, _):
    return lambda *inputs: [each.float() for each in graph(*(x.bfloat16() for x in inputs))]


def unseen(change):
    """A backend whose kernels pass no dispatcher."""

    def backend(graph, _):
        def run(*inputs):
            with torch._C._DisableTorchDispatch():
                return [change(each) for each in graph(*inputs)]

        return run

    return backend


@pytest.mark.parametrize(
    "backend", [forgets_a_write, widens, in_16_bits, unseen(lambda y: y * 1.01)]
)
def test_a_lost_write_another_type_and_hidden_faults_are_found(backend):
    def counts(x, count):
        count += 1
        return x.exp()

    inputs = torch.randn(9, 5), torch.zeros(3)
    report = audited(torch.compile(counts, backend=backend), *inputs)
    assert report.findings[0].op == "compiled_graph"


@pytest.mark.parametrize(
    ("program", "wrong"),
    [(lambda x: x.clone(), lambda x: [x]), (lambda x: x[1:], lambda x: [x[1:] + 0])],
)
def test_a_wrong_alias_is_found_once_it_is_written_to(program, wrong):
    for backend, is_right in [(lambda *_: wrong, False), ("aot_eager", True)]:
        compiled = torch.compile(program, backend=backend)
        assert_parity(audited(compiled, torch.randn(9)))
        report = audited(lambda x, compiled=compiled: compiled(x).mul_(2) + x[-1], torch.randn(9))
        assert (report.verdict == zooparity.VERDICT_PASS) == is_right
        assert is_right or "memory with an input" in report.findings[0].detail


def without_writes(graph):
    for node in graph.find_nodes(op="call_function", target=aten.copy_.default)[-1:]:
        graph.erase_node(node)


@pytest.mark.parametrize("rewrite", [None, without_writes])
def test_a_compiled_optimiser_is_held_to_its_program_and_updates_once(rewrite):
    def trained(context):
        forget_kernels()
        model, x = around(nn.ReLU())
        optimizer = torch.optim.AdamW(model.parameters())
        step = torch.compile(optimizer.step, backend=rewriting(rewrite))
        with context() as result:
            for _ in range(2):
                model(x).square().sum().backward()
                step()
        return result, torch.nn.utils.parameters_to_vector(model.parameters())

    (result, audited_weights), (_, weights) = trained(audit), trained(nullcontext)
    assert torch.equal(audited_weights, weights)
    assert {each[3] for each in placed(result.report)} == ({"update"} if rewrite else set())
    assert rewrite or result.report.verdict == zooparity.VERDICT_PASS


def test_merged_draws_and_a_backward_pass_alone_give_no_verdict():
    def merge(graph):
        first, second = graph.find_nodes(op="call_function", target=aten.randn_like.default)
        second.replace_all_uses_with(first)
        graph.erase_node(second)

    def noisy(x):
        return x + torch.randn_like(x) - torch.randn_like(x)

    x = torch.randn(9, requires_grad=True)
    assert_parity(audited(healthy := torch.compile(noisy, backend=rewriting()), x))
    assert (
        "1 independent random" in audited(torch.compile(noisy, backend=rewriting(merge)), x).reason
    )

    y = healthy(x)
    assert "forward pass ran before" in audited(lambda: y).reason


def test_a_function_with_a_reference_does_not_pass_once_it_is_compiled():
    class Triples(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 3 * x

        @staticmethod
        def backward(ctx, gradient):
            return 3 * gradient

    register_reference(Triples, lambda x: 2 * x)
    compiled = torch.compile(lambda x: Triples.apply(x) + 1, backend="aot_eager")
    report = audited(compiled, torch.randn(9, requires_grad=True))
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "Triples" in report.reason


def test_a_buffer_that_only_uncompiled_code_updates():
    class Counts(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(3))

        def forward(self, x):
            if not torch.compiler.is_compiling():
                self.total += x
            return x.exp()

    report = compare(torch.compile(Counts(), backend="eager"), torch.ones(3), devices=["cpu"])
    assert placed(report) == [("wrong", 0, "(model)", "update")]


def test_attention_that_keeps_whole_numbers_for_its_backward_pass():
    """A GPU's kernels keep their generator's state. Here the CPU's stand in for them."""
    flash = aten._scaled_dot_product_flash_attention_for_cpu

    def forward(q, k, v, *_, **__):
        y, log_sum = flash(q, k, v)
        return y, log_sum.contiguous(), torch.tensor(7), torch.tensor(8)

    def backward(dy, q, k, v, _, y, log_sum, *__, **___):
        gradients = aten._scaled_dot_product_flash_attention_for_cpu_backward
        return *gradients(dy, q, k, v, y, log_sum, 0, False), None

    def attend(x):
        return aten._scaled_dot_product_efficient_attention(x, x.sin(), x.cos(), None, True)[0]

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_scaled_dot_product_efficient_attention", forward, "CPU")
        library.impl("_scaled_dot_product_efficient_attention_backward", backward, "CPU")
        x = torch.randn(2, 2, 32, 8, requires_grad=True)
        report = audited(torch.compile(attend, backend="aot_eager"), x)
    assert_parity(report)
    assert not report.sides[0].compiled[0].judged_whole_because


def test_attention_with_dropout(device):
    def attend(x):
        return nn.functional.scaled_dot_product_attention(x, x.sin(), x.cos(), dropout_p=0.2)

    x = torch.randn(2, 2, 32, 8, device=device, requires_grad=True)
    assert_parity(audited(torch.compile(attend, backend="aot_eager"), x))


def test_hidden_kernels_pass_as_a_whole_unless_they_draw():
    backend = unseen(lambda y: y)
    report = audited(torch.compile(lambda x: x.exp().sum(0), backend=backend), torch.randn(9, 5))
    assert_parity(report)
    assert "cannot see" in report.sides[0].compiled[0].judged_whole_because

    report = audited(torch.compile(nn.Dropout(), backend=backend), torch.randn(9, 5))
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE


class Halves(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return gradient / 2


def test_the_compiler_hides_no_wrong_gradient_of_the_users():
    compiled = torch.compile(lambda x: Halves.apply(x) + 1, backend="aot_eager", fullgraph=True)
    report = audited(compiled, torch.randn(9, requires_grad=True))
    assert "Halves (in (model)) is unchecked, because its gradient is not the" in report.reason
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE


def test_recording_makes_nothing_compile_twice():
    class Layer(nn.Linear):
        def __call__(self, x):
            return super().__call__(x)

    graphs = []

    def counting(graph, _):
        graphs.append(graph)
        return graph

    model = nn.Sequential(Layer(3, 3), nn.Linear(3, 3))
    model[1].register_forward_hook(lambda module, x, y: y + 1)
    optimizer = torch.optim.Adam(model.parameters())

    @torch.compile(backend=counting)
    def step(x):
        optimizer.zero_grad()
        nn.ReLU()(model(x)).sum().backward()
        optimizer.step()

    counts = []
    for is_audited in (True, True, True, False, True):
        with audit() if is_audited else nullcontext() as result:
            step(torch.ones(2, 3))
        counts.append(len(graphs))
    assert_parity(result.report)
    # The optimiser's first step makes its state.
    assert counts[1] == counts[-1]


def test_what_the_recorder_calls_for_itself_is_not_compiled():
    @dataclass
    class Doubled:
        tensor: torch.Tensor

    register_pytree_node(Doubled, lambda x: ([x.tensor * 2], None), lambda x, _: Doubled(x[0] / 2))

    class Breaks(nn.Module):
        def forward(self, given):
            torch._dynamo.graph_break()
            return Halves.apply(given.tensor.detach()).sin()

    model = nn.Sequential(Breaks())
    counts = []
    for context in (audit, nullcontext):
        torch.compiler.reset()
        counter = CompileCounter()
        with context():
            torch.compile(model, backend=counter)(Doubled(torch.ones(3)))
        counts.append(counter.op_count)
    assert counts[0] == counts[1] > 0


def views(x):
    y = x.exp()
    return y, y[0], y[1:].t(), y.sum() * y


def changes_its_input(x):
    y = x.clone()
    torch._dynamo.graph_break()
    y[1:].mul_(3)
    return y.sin()


PROGRAMS = {
    "views": views,
    "a changed input": changes_its_input,
    "dropout": lambda x: nn.functional.dropout(x, 0.3) * torch.rand_like(x),
    "other draws": lambda x: (
        torch.distributions.Normal(x, 1.0, validate_args=False).rsample()
        * torch.empty_like(x).uniform_(1, 2)
        + torch.normal(0.0, 2.0, x.shape, device=x.device)
    ),
    "an unused input": lambda x: x.detach().exp() + torch.ones(6, device=x.device),
    "a checkpoint": lambda x: checkpoint(nn.functional.dropout, x.sin(), use_reentrant=False),
    "a branch": lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)),
    "complex numbers": lambda x: torch.view_as_real(torch.view_as_complex(x.view(-1, 2)).square()),
    "an assertion": lambda x: nn.functional.one_hot((x[:, 0] > 0).long(), 6) * x,
    "fresh memory": lambda x: nn.functional.pad(x[None], (2, 1), mode="circular"),
    "a tie": lambda x: x.relu().amax(0) + x.clamp(0, 0).sum(0),
}


def keeps_its_mask(backend, device):
    """In PyTorch 2.16 the backend `eager` draws another one for the backward pass."""
    if backend != "eager":
        return True
    x = torch.ones(99, device=device, requires_grad=True)
    y = torch.compile(PROGRAMS["a checkpoint"], backend=backend)(x)
    y.sum().backward()
    torch.compiler.reset()
    return torch.equal(y == 0, x.grad == 0)


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_healthy_programs_pass(device, backend, monkeypatch):
    if backend == "aot_eager":
        # As on a GPU, where the recorder learns only after the step whether a tensor has changed.
        differs = memory._differs
        monkeypatch.setattr(memory, "_differs", lambda *pair: torch.as_tensor(differs(*pair)))
    for name, program in PROGRAMS.items():
        is_healthy = name != "a checkpoint" or keeps_its_mask(backend, device)
        x = torch.randn(5, 6, device=device, requires_grad=True)
        report = audited(torch.compile(program, backend=backend), x)
        assert (report.verdict == api.VERDICT_PASS) == is_healthy, (name, str(report))
        assert report.sides[0].compiled


def test_a_compiled_block_in_a_checkpoint_and_two_backward_passes(device):
    block = torch.compile(
        nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Dropout()).to(device), backend="aot_eager"
    )
    x = torch.randn(5, 6, device=device, requires_grad=True)
    with audit() as result:
        y = block(x)
        y.sum().backward(retain_graph=True)
        y.square().sum().backward()
        checkpoint(block, x, use_reentrant=False).sum().backward()
    assert_parity(result.report)
