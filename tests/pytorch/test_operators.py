"""Each rule against the inputs that PyTorch tests its own operators with.

They have every odd shape, stride and attribute, so a rule that misreads one raises a false alarm.
"""

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only
from zooparity.testing import assert_parity
from zooparity.torch import compare

OPERATORS = {
    "arithmetic": """add sub rsub mul div neg abs reciprocal pow rsqrt sqrt exp log erf sin cos
        addcmul addcdiv sum mean""",
    "selections": """eq ne lt le gt ge sgn sign logical_not logical_and logical_or where
        masked_fill maximum minimum clamp clamp_min clamp_max F.hardtanh F.threshold F.relu""",
    "activations": """sigmoid tanh F.silu F.gelu F.leaky_relu F.hardswish F.hardsigmoid softmax
        log_softmax F.dropout""",
    "exact": """floor_divide remainder fmod bitwise_and bitwise_or bitwise_xor bitwise_not
        logical_xor isnan floor ceil trunc round any all amax amin argmax argmin max min
        cumsum equal item arange eye bool int long __getitem__""",
    "losses": "F.nll_loss F.cross_entropy F.mse_loss",
    "movement": """clone contiguous to float double zeros_like ones_like full_like new_zeros
        new_ones new_full fill cat stack select narrow constant_pad_nd flip roll repeat tril triu
        index_select F.embedding F.pad""",
    "normalization": "F.batch_norm F.instance_norm F.layer_norm F.group_norm",
    "products": """F.conv1d F.conv2d F.conv_transpose1d F.conv_transpose2d F.linear mm bmm mv dot
        addmm addmv baddbmm matmul F.scaled_dot_product_attention""",
    "resampling": """F.max_pool2d F.avg_pool1d F.avg_pool2d F.avg_pool3d F.adaptive_avg_pool2d
        F.adaptive_avg_pool3d F.interpolate""",
}
MOST_SAMPLES = 60


class Sample(nn.Module):
    def __init__(self, function, sample):
        super().__init__()
        self.function = function
        self.arguments = [sample.input, *sample.args], sample.kwargs

    def forward(self):
        args, kwargs = tree_map_only(torch.Tensor, torch.clone, self.arguments)
        return self.function(*args, **kwargs)


class Samples(nn.ModuleDict):
    def forward(self):
        return [sample() for sample in self.values()]


def is_finite_throughout(sample):
    """NaN is beyond any audit."""
    outputs = [each for each in tree_leaves(sample()) if isinstance(each, torch.Tensor)]
    leaves = [each for each in tree_leaves(sample.arguments) if isinstance(each, torch.Tensor)]
    if real := [each for each in outputs if each.requires_grad]:
        sum(each.sum() for each in real).backward()
    gradients = [each.grad for each in leaves if each.grad is not None]
    for leaf in leaves:
        leaf.grad = None
    return all(each.isfinite().all() for each in [*outputs, *leaves, *gradients])


def samples_of(names, dtype, device):
    from torch.testing._internal.common_methods_invocations import op_db

    torch.manual_seed(1)
    wanted = {name.replace("F.", "nn.functional.") for name in names}
    chosen = [info for info in op_db if info.name in wanted]
    assert {info.name for info in chosen} == wanted
    samples = Samples()
    for info in chosen:
        if not info.supports_dtype(dtype, device):
            continue
        has_gradient = info.supports_autograd and dtype.is_floating_point
        inputs = list(info.sample_inputs(device, dtype, requires_grad=has_gradient))
        for index in range(0, len(inputs), len(inputs) // MOST_SAMPLES + 1):
            if is_finite_throughout(sample := Sample(info.op, inputs[index])):
                samples[f"{info.full_name.replace('.', '_')}_{index}"] = sample
    return samples


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.int64, torch.uint8, torch.bool], ids=str
)
@pytest.mark.parametrize("family", OPERATORS)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_no_rule_raises_a_false_alarm(device, family, dtype, request):
    if device == "cuda":
        request.getfixturevalue("cuda")
    names = set(OPERATORS[family].split())
    if dtype == torch.float64:
        # These are really wrong, which test_findings.py shows.
        names -= {"F.hardsigmoid", "F.hardswish"}
    samples = samples_of(names, dtype, device)
    if not samples:
        pytest.skip("PyTorch has no such operator for whole numbers")

    report = compare(samples, (), devices=[device], seed=1, unchecked="*")
    coverage = report.sides[0].coverage
    print(report.reason, {each.op: each.operations for each in coverage.unchecked})
    assert_parity(report)
    if dtype.is_floating_point:
        assert coverage.operations_share > 0.85
