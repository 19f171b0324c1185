"""What carries a step's arithmetic: volumes, experts, scatters, attention and recurrence."""

import subprocess
import sys
from functools import partial

import pytest
import torch
from faulty import Each, change_operators, matrix, names_in, placed, scaled_by
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from zooparity.torch import assert_parity, audit, compare
from zooparity.v1 import report_pb2 as api


def volume(convolve, filter_shape, **keywords):
    def run(x):
        filters = x.flatten().repeat(3)[: torch.Size(filter_shape).numel()].view(filter_shape)
        return convolve(x.repeat(2, 5).view(2, 4, 6, 5, 6).sin(), filters, **keywords)

    return run


def experts(a_shape, b_shape):
    def run(x):
        a, b = (
            x.repeat(8, 1).view(-1)[: torch.Size(each).numel()].view(each)
            for each in (a_shape, b_shape)
        )
        # The second expert gets nothing.
        return torch._grouped_mm(a, b, torch.tensor([8, 8, 16], dtype=torch.int32, device=x.device))

    return run


def rows(x):
    return torch.tensor([1, 7, 1, 1, 3], device=x.device)


BY_RULE = {
    "conv3d": volume(functional.conv3d, (6, 4, 3, 2, 2), padding=(1, 0, 1)),
    "strided": volume(
        functional.conv3d, (4, 2, 2, 3, 1), stride=(3, 1, 2), dilation=(2, 1, 1), groups=2
    ),
    "transposed": volume(
        functional.conv_transpose3d,
        (4, 3, 3, 1, 2),
        stride=2,
        padding=(2, 0, 0),
        output_padding=1,
        groups=2,
    ),
    "rows_by_expert": experts((16, 8), (3, 8, 24)),
    "sums_by_expert": experts((8, 16), (16, 24)),
    "widening_cat": lambda x: torch.cat([x.bfloat16().cos(), x.float()]),
    "scatter_add": lambda x: x.scatter_add(0, rows(x)[:, None].expand(5, 12), x[2:7].cos()),
    "index_add": lambda x: x.index_add(1, rows(x), x[:, :5].cos()),
    "index_put": lambda x: x.index_put((rows(x),), x[0].cos(), accumulate=True),
}
KERNELS = ["cat", "convolution", "_grouped_mm", "scatter_add", "index_add", "index_put"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_volumes_experts_and_scatters_have_rules(dtype, devices):
    case = Each(BY_RULE), matrix(dtype)
    report = assert_parity(*case, devices=devices[1:], seed=1)
    families = {"concat", "convolution", "matrix_product", "scatter_add", "index_add", "index_put"}
    audits = [each for each in report.audits if each.op in families and "slope" not in each.tensor]
    assert names_in(audits) == set(BY_RULE)
    assert {each.basis for each in audits} == {api.BASIS_RULE}

    factor = 1.0001 if dtype == torch.float32 else 1.1
    setup = partial(change_operators, dict.fromkeys(KERNELS, scaled_by(factor)))
    report = compare(*case, devices=devices[1:], seed=1, setup=setup)
    assert names_in(report.findings) == set(BY_RULE)


ATTENTIONS = {
    "flash": (SDPBackend.FLASH_ATTENTION, torch.bfloat16),
    "efficient": (SDPBackend.EFFICIENT_ATTENTION, torch.float32),
    "efficient_f16": (SDPBackend.EFFICIENT_ATTENTION, torch.float16),
    "cudnn": (SDPBackend.CUDNN_ATTENTION, torch.bfloat16),
}


class Attention(nn.Module):
    def __init__(self, kernel, form):
        super().__init__()
        self.kernel, self.form = kernel, form

    def forward(self, q, k, v):
        keywords = {"is_causal": self.form == "causal", "dropout_p": 0.25}
        if self.form == "masked":
            keywords["attn_mask"] = k[:, :1, None, :, 0].detach() > -1
        if self.form == "shared":
            k, v, keywords["enable_gqa"] = k[:, :2], v[:, :2], True
        with sdpa_kernel([self.kernel, SDPBackend.MATH] if q.is_cpu else self.kernel):
            return functional.scaled_dot_product_attention(q, k, v, **keywords)


def attention(name, form):
    kernel, dtype = ATTENTIONS[name]
    torch.manual_seed(1)
    lengths = [152 if form == "causal" else 40, 152, 152]
    inputs = tuple(torch.randn(2, 4, each, 32).to(dtype).requires_grad_() for each in lengths)
    return Attention(kernel, form), inputs


@pytest.mark.parametrize("form", ["plain", "causal", "masked", "shared"])
@pytest.mark.parametrize("name", ATTENTIONS)
def test_the_dropout_of_fused_attention_is_audited(name, form, cuda):
    if (name, form) == ("flash", "masked") or (name.startswith("efficient") and form == "shared"):
        pytest.skip("this kernel does not take that form")
    report = assert_parity(*attention(name, form), devices=("cpu", "cuda"), seed=1)
    fused = {each.tensor: each.basis for each in report.audits if each.op == "attention"}
    assert fused["attention.output"] == fused["attention.key_gradient"] == api.BASIS_RULE
    assert fused["attention.kept_share"] == api.BASIS_WITNESS


@pytest.mark.parametrize("is_read", [False, True])
@pytest.mark.parametrize("level", [-1e4, -1e9, "lowest"])
@pytest.mark.parametrize("name", [each for each in ATTENTIONS if each != "flash"])
def test_queries_that_a_finite_mask_covers_whole(name, level, is_read, device):
    """They fail just if the values' gradient is not that of the kernel's own forward pass."""
    kernel, dtype = ATTENTIONS[name]
    torch.manual_seed(1)
    q, k, v, dy = torch.randn(4, 2, 2, 32, 32, dtype=dtype, device=device).unbind()
    lowest = torch.finfo(dtype).min
    mask = torch.full_like(q[0, 0], lowest if level == "lowest" else max(level, lowest))
    mask[4:, 4:].triu_(1)
    dy[:, :, :4] *= is_read
    with sdpa_kernel(kernel if device == "cuda" else SDPBackend.FLASH_ATTENTION):
        # With the identity for its values, an attention gives its weights.
        weights = functional.scaled_dot_product_attention(
            q, k, torch.eye(32).to(v).expand_as(v).contiguous(), mask
        )
        v = v.clone().requires_grad_()
        with audit() as result:
            functional.scaled_dot_product_attention(q, k, v, mask).backward(dy)
    is_right = torch.allclose(v.grad.float(), weights.float().mT @ dy.float(), atol=0.1)
    assert result.report.verdict == (api.VERDICT_PASS if is_right else api.VERDICT_FAIL)


@pytest.mark.parametrize("rows", [4, 5])
@pytest.mark.parametrize("level", [torch.finfo().min, -torch.inf])
def test_a_query_that_attends_to_nothing_may_have_an_infinite_log_sum(level, rows):
    """The mask covers four queries whole, and the kernel gives up on so many."""

    def forward(call, *args, **kwargs):
        y, log_sums = call(*args, **kwargs)
        y[:, :, :rows], log_sums[:, :, :rows] = 0, -torch.inf
        return y, log_sums

    def backward(call, dy, q, k, v, y, log_sums, *others, **kwargs):
        return call(dy, q, k, v, y, log_sums.nan_to_num(neginf=1e30), *others, **kwargs)

    class Masked(nn.Module):
        def forward(self, q, k, v):
            mask = torch.zeros(32, 32).index_fill(0, torch.arange(4), level)
            return functional.scaled_dot_product_attention(q, k, v, mask)

    torch.manual_seed(1)
    inputs = tuple(torch.randn(2, 2, 32, 32, requires_grad=True) for _ in range(3))
    kernel = "_scaled_dot_product_flash_attention_for_cpu"
    setup = partial(change_operators, {kernel: forward, f"{kernel}_backward": backward})
    report = compare(Masked(), inputs, devices=["cpu"], seed=1, setup=setup)
    assert report.verdict == (api.VERDICT_PASS if rows == 4 else api.VERDICT_FAIL), report.reason


def with_another_seed(call, *args):
    return call(*args[:7], args[7] + 1, *args[8:])


def dropping_more(call, *args):
    y, *others = call(*args[:5], 0.3, *args[6:])
    return y * 0.7 / 0.75, *others


@pytest.mark.parametrize(
    ("suffix", "change", "tensor"),
    [
        ("", scaled_by(1.001), "attention.output"),
        ("", dropping_more, "attention.kept_share"),
        ("_backward", with_another_seed, "attention.query_gradient"),
    ],
)
def test_a_wrong_dropout_in_fused_attention_is_found(suffix, change, tensor, cuda, tmp_path):
    setup = partial(change_operators, {f"_scaled_dot_product_efficient_attention{suffix}": change})
    case = attention("efficient", "plain")
    report = compare(*case, devices=["cuda"], seed=1, setup=setup, reproducers=tmp_path)
    assert tensor in {each.tensor for each in report.findings}
    if tensor == "attention.output":
        script = tmp_path / report.findings[0].reproducer
        assert "# kernel " in script.read_text()
        # The kernel is right there, so only another mask could make the script fail.
        subprocess.run([sys.executable, script], check=True)


def offsets(x, *ends):
    return torch.tensor([0, *ends], dtype=torch.int32, device=x.device)


def directly(kernel, *arguments, packed=False, **keywords):
    """Of 7 queries and 12 keys; or of two sequences that have so many together."""

    def run(x):
        whole = x.repeat(16, 1).view(3, 2, 12, 4, 8).cumsum(0).sin().half()
        operands = [whole[0, :, :7], whole[1], whole[2]]
        lengths = [offsets(x, 3, 7), offsets(x, 7, 12), 4, 7] if packed else [None, None, 7, 12]
        if packed:
            operands = [each[0] if kernel == "flash" else each[:1] for each in operands]
        operands += [] if kernel == "flash" else [None]
        function = getattr(torch.ops.aten, f"_{kernel}_attention_forward")
        return function(*operands, *lengths, *arguments, **keywords)[0]

    return run


DIRECT_CALLS = {
    "flash_causal": directly("flash", 0.25, True, False),
    "flash_window": directly("flash", 0.0, False, False, window_size_left=3, window_size_right=1),
    "flash_packed": directly("flash", 0.0, True, False, packed=True),
    "efficient_top_left": directly("efficient", 0.25, 1, True),
    "efficient_bottom_right": directly("efficient", 0.0, 2, True),
    "efficient_packed": directly("efficient", 0.0, 0, True, packed=True),
}


def test_direct_calls_of_the_attention_kernels_have_a_rule(cuda):
    case = Each(DIRECT_CALLS), matrix()
    report = assert_parity(*case, devices=["cuda"], seed=1)
    gradients = [each for each in report.audits if each.tensor == "attention.key_gradient"]
    assert names_in(gradients) == set(DIRECT_CALLS)

    kernels = "_flash_attention_forward", "_efficient_attention_forward"
    setup = partial(change_operators, dict.fromkeys(kernels, scaled_by(1.02)))
    report = compare(*case, devices=["cuda"], seed=1, setup=setup)
    assert names_in(report.findings) == set(DIRECT_CALLS)


class Packs(nn.Sequential):
    def forward(self, x):
        return self[0](nn.utils.rnn.pack_padded_sequence(x, [9, 6, 2]))[0].data


RECURRENT = {
    "lstm": lambda: nn.LSTM(12, 16, 3, dropout=0.3, bidirectional=True),
    "projected": lambda: nn.LSTM(12, 16, 2, dropout=0.3, proj_size=8, batch_first=True),
    "gru": lambda: nn.GRU(12, 16, 3, dropout=0.3, bias=False),
    "tanh": lambda: nn.RNN(12, 16, 2, dropout=0.3),
    "packed": lambda: Packs(nn.GRU(12, 16, 2, dropout=0.3, bidirectional=True)),
}


@pytest.mark.parametrize("device", ["cuda", "cuda:cudnn=off", "cuda:dtype=f16"])
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers_with_dropout_pass(name, device, cuda):
    torch.manual_seed(1)
    case = RECURRENT[name](), torch.randn(9, 3, 12)
    assert_parity(*case, devices=("cpu", device), optimizer=torch.optim.AdamW, steps=2, seed=1)


@pytest.mark.parametrize(("suffix", "phase"), [("", "forward"), ("_backward", "backward_data")])
def test_a_wrong_recurrent_layer_is_found(suffix, phase, devices):
    is_gpu = "cuda" in devices[1]
    operator = ("_cudnn_rnn" if is_gpu else "mkldnn_rnn_layer") + suffix
    torch.manual_seed(1)
    case = nn.Sequential(RECURRENT["lstm"]()), torch.randn(9, 3, 12, requires_grad=True)
    setup = partial(change_operators, {operator: scaled_by(1.01)})
    report = compare(*case, devices=[devices[is_gpu]], seed=1, setup=setup)
    assert placed(report)[0] == ("wrong", 0, "0", phase)


@pytest.mark.parametrize("level", [100, 1000, 1e4])
@pytest.mark.parametrize(
    "make", [partial(nn.LayerNorm, 16), partial(nn.GroupNorm, 2, 8), partial(nn.BatchNorm1d, 8)]
)
def test_a_norm_of_constant_inputs_passes(make, level, device):
    torch.manual_seed(1)
    norm, x = make().to(device), torch.full((32, 8, 16), float(level), device=device)
    with audit() as result:
        norm(x.requires_grad_()).backward(torch.randn_like(x))
    assert result.report.verdict == api.VERDICT_PASS, str(result.report)


@pytest.mark.parametrize(
    ("dtype", "level", "scale"), [(torch.bfloat16, 1e6, 0), (torch.float16, 0, 1e-6)]
)
@pytest.mark.parametrize(
    "make", [partial(nn.LayerNorm, 16), partial(nn.GroupNorm, 2, 8), partial(nn.BatchNorm2d, 8)]
)
def test_rounding_the_mean_of_a_16_bit_norm_is_no_finding(make, dtype, level, scale):
    torch.manual_seed(0)
    norm, x = make().to(dtype), (level + scale * torch.randn(4, 8, 16, 16)).to(dtype)
    with audit() as result:
        norm(x)
    assert not result.report.findings, str(result.report)
