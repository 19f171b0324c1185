"""An operator that has no rule is judged by a witness, which shares no code with its kernel."""

import runpy
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
import zooparity
from driver import compare_file
from faulty import Each, change_operators, matrix, names_in, replace_kernels, scaled_by
from torch import nn
from torch.nn import functional
from zooparity.torch import assert_parity, compare
from zooparity.trace import Writer
from zooparity.v1 import report_pb2 as api

aten = torch.ops.aten


def rows(x, *indices):
    return torch.tensor(indices, device=x.device)


def positive_definite(x):
    return x @ x.T + torch.eye(12, device=x.device)


def fractional_pool(x):
    draws = x.detach()[0, :2].sigmoid().view(1, 1, 2)
    return functional.fractional_max_pool2d(x[None], 2, (5, 7), _random_samples=draws)


IN_ANY_TYPE = {
    "cumsum": lambda x: x.t()[::2].cumsum(1),
    "tan": torch.tan,
    "mish": functional.mish,
    "quotients": lambda x: torch.div(x.view(-1, 1) * 7, x.view(-1), rounding_mode="trunc"),
    "remainders": lambda x: torch.remainder(x.view(-1, 1) * 7, x.view(-1)),
    "poles": lambda x: [torch.polygamma(n, (x.detach() * 8).round() / 2) for n in (1, 2, 5)],
    "norms": lambda x: [torch.linalg.vector_norm(x, p, 1) for p in (0.9, -2, 0, np.inf)],
    "fractional_pool": lambda x: fractional_pool(x.round()),
    "variance": lambda x: x.var(1),
    "sort_with_ties": lambda x: x.round().sort(descending=True),
    "topk_with_ties": lambda x: x.round().topk(5, sorted=False),
    "median": lambda x: x.round().median(0),
    "index_add": lambda x: x.index_add(0, rows(x, 1, 1, 3), x[:3], alpha=2),
    "index_put": lambda x: x.detach().index_put((rows(x, 2, 2),), x.detach()[:2]),
    "nothing_found": lambda x: (x > 1e9).nonzero(),
    "unique": lambda x: x.detach().round().unique(return_inverse=True, return_counts=True),
    "max_pool3d": lambda x: functional.max_pool3d(x.round().view(1, 2, 3, 4, 6), 2, 1),
    "bicubic": lambda x: functional.interpolate(x[None, None], (17, 9), mode="bicubic"),
    "nearest": lambda x: functional.interpolate(x.detach()[None, None, :2, :4], scale_factor=1.25),
    "bag": lambda x: functional.embedding_bag(rows(x, [0, 5, 0], [2, 0, 5]), x, mode="mean"),
    "seven_axes": lambda x: x.view(1, 2, 2, 2, 3, 3, 2).permute(6, 0, 2, 4, 1, 3, 5).asinh(),
    "fp8": lambda x: x.detach().to(torch.float8_e4m3fn).float(),
    "large_integers": lambda x: (x.detach().long() + 2**60 + 1) * 3,
    "draws": lambda x: [torch.randn_like(x), torch.rand_like(x), x.detach().exponential_()],
}
IN_FP32 = {
    "fourier": lambda x: torch.fft.irfft2(torch.fft.rfft2(x).conj() * (1 + 2j)),
    "complex": lambda x: (torch.complex(x, x.T).mH @ torch.complex(x.T, x)).exp().abs(),
    "solve": lambda x: torch.linalg.solve(x, x[0]),
    "ill_conditioned": lambda x: torch.linalg.inv(
        torch.cat([x[1:], x[1:2] + 1e-5 * x[:1]]).detach()
    ),
    "cholesky": lambda x: torch.linalg.cholesky(positive_definite(x)),
    "repeated_eigenvalues": lambda x: torch.linalg.eigh(x.detach()[:, :2] @ x.detach()[:, :2].T),
    "svd": lambda x: torch.linalg.svd(x[:5], full_matrices=False),
    "qr": torch.linalg.qr,
    "multilabel": lambda x: functional.multilabel_margin_loss(x[0, :4], rows(x, 1, 2, -1, -1)),
    "bilinear": lambda x: functional.bilinear(x[:, :3], x[:, 3:7], x.view(12, 3, 4)),
    "complex_pinv": lambda x: torch.linalg.pinv(torch.complex(x, x.T)[:3]).abs(),
    "largest_differences": lambda x: [torch.cdist(x, x.T, np.inf), torch.pdist(x, np.inf)],
    "distances": lambda x: torch.cdist(x, x.T, 1.5),
    "shift": lambda x: (x.detach().long() + 2**60) >> 17,
    "impossible_ctc": lambda x: functional.ctc_loss(
        x.view(12, 2, 6).log_softmax(2), rows(x, 1, 1, 1, 2), [4, 9], [3, 1], zero_infinity=True
    ),
    "slogdet": torch.linalg.slogdet,
    "ctc": lambda x: functional.ctc_loss(
        x.view(12, 2, 6).log_softmax(2), rows(x, [1, 3, 2], [4, 4, 1]), [12, 9], [3, 2]
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_right_operators_pass_by_their_witness(dtype, devices):
    functions = IN_ANY_TYPE | (IN_FP32 if dtype == torch.float32 else {})
    report = assert_parity(Each(functions), matrix(dtype), devices=devices[1:], seed=1)
    witnessed = [each for each in report.audits if each.basis == api.BASIS_WITNESS]
    assert names_in(witnessed) >= set(functions)
    assert all(each.witness for each in witnessed)
    assert {each.basis for each in report.audits} == {api.BASIS_RULE, api.BASIS_WITNESS}
    assert f"{len(witnessed)} were judged by a witness" in report.reason


# Nudging their inputs in 16 bits would move these results by more than a quarter.
SENSITIVE = {
    "remainder": lambda x: torch.remainder(x * 0 + 100, x * 0 + 0.9),
    "polygamma": lambda x: torch.polygamma(4, x[0, 0].sigmoid() / 4 - 8),
    "linalg_vector_norm": lambda x: torch.linalg.vector_norm(x, 0.3),
    "dist": lambda x: torch.dist(x[0] + 20, x[1] + 20, 3),
    "binary_cross_entropy": lambda x: functional.binary_cross_entropy(x * 0 + 0.996, x * 0 + 1),
    "fractional_max_pool2d": fractional_pool,
}


def test_a_fault_is_found_where_a_16_bit_kernel_rounds_no_input(device):
    case = Each(SENSITIVE), matrix(torch.bfloat16, requires_grad=False)
    assert_parity(*case, devices=[device], seed=1)
    setup = partial(change_operators, dict.fromkeys(SENSITIVE, scaled_by(1.25)))
    report = compare(*case, devices=[device], seed=1, setup=setup)
    assert names_in(report.findings) == set(SENSITIVE)


def test_a_gradient_that_adds_many_terms_to_one_pixel_passes(device):
    torch.manual_seed(1)
    image, grid = torch.randn(1, 512, 2, 2, 2), torch.rand(1, 12, 12, 12, 3) + 2
    sample = partial(functional.grid_sample, padding_mode="border", align_corners=False)
    inputs = image.half().requires_grad_(), grid.half()
    assert_parity(sample, inputs, devices=[device], seed=1)


def test_fused_layers_pass_by_their_slow_paths(devices):
    torch.manual_seed(1)
    x, layer = torch.randn(3, 5, 8), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    layers = nn.LSTM(8, 6, 2, bidirectional=True), nn.LSTM(8, 6, bias=False), nn.GRU(8, 6)

    def model(x):
        with torch.no_grad():
            encoded = layer(x, src_key_padding_mask=torch.arange(5).expand(3, 5).to(x) > 3)
        return [each(encoded) for each in layers]

    report = assert_parity(model, x, devices=devices, seed=1)
    slow = {each.op for each in report.audits if each.witness == "the slow path in fp64"}
    assert {"transformer_encoder_layer_fwd", "mkldnn_rnn_layer"} <= slow


def out_of(operator, like, *arguments, **keywords):
    """The right result, by the overload that no test replaces."""
    return operator(*arguments, **keywords, out=torch.empty_like(like))


def sort_with_a_repeated_index(x, stable, dim=-1, descending=False):
    indices = torch.from_numpy(np.argsort(x.detach().numpy(), dim))
    values = x.gather(dim, indices)
    indices[..., 1] = torch.where(
        values[..., 0] == values[..., 1], indices[..., 0], indices[..., 1]
    )
    return values, indices


def inverse_of_the_transpose(a, check_errors=False):
    return torch.from_numpy(np.linalg.inv(a.numpy().T).copy()), torch.zeros((), dtype=torch.int32)


def too_narrow(x, mean=0, std=1, generator=None):
    return x.copy_(torch.from_numpy(np.random.default_rng(1).normal(mean, 0.9 * std, x.shape)))


WRONG_KERNELS = {
    "cumsum": lambda x, dim, dtype=None: out_of(aten.cumsum.out, x, x, dim) - x,
    "tan": lambda x: out_of(aten.tan.out, x, x) * 1.01,
    "mish": lambda x: out_of(aten.mish.out, x, x.clamp(min=-1)),
    "index_add": lambda x, dim, index, source, alpha=1: x.index_copy(dim, index, source),
    "sort.stable": sort_with_a_repeated_index,
    "nonzero": lambda x: torch.zeros(1, x.ndim, dtype=torch.int64),
    "linalg_inv_ex": inverse_of_the_transpose,
    "normal_": too_narrow,
    "_fft_c2c": lambda x, *arguments: out_of(aten._fft_c2c.out, x, x, *arguments).conj_physical(),
    "lcm": lambda a, b: out_of(aten.lcm.out, a, a, b) ^ 1,
}
CALLERS = {
    "cumsum": lambda x: x.t()[::2].cumsum(1),
    "tan": torch.tan,
    "mish": functional.mish,
    "index_add": IN_ANY_TYPE["index_add"],
    "sort": lambda x: x.round().sort(stable=False),
    "nonzero": IN_ANY_TYPE["nothing_found"],
    "inverse": torch.linalg.inv,
    "normal": lambda x: torch.empty(40_000).normal_(),
    "fourier": lambda x: torch.fft.fft(x + 1j),
    "last_bit": lambda x: torch.lcm(torch.tensor([2**60 + 2]), torch.tensor([2])),
}


def test_a_kernel_that_is_wrong_in_every_type_is_found_and_gets_a_reproducer(tmp_path):
    setup = partial(replace_kernels, WRONG_KERNELS)
    case = Each(CALLERS | {"right": torch.asinh}), matrix(requires_grad=False)
    report = compare(*case, devices=["cpu"], seed=1, setup=setup, reproducers=tmp_path)
    assert names_in(report.findings) == set(CALLERS)

    by_name = {each.layer.removeprefix("of_"): each for each in report.findings}
    line = CALLERS["cumsum"].__code__.co_firstlineno
    assert by_name["cumsum"].source == f"{__file__}:{line}"
    assert "the witness is NumPy" in by_name["cumsum"].detail
    assert by_name["tan"].pattern == api.ERROR_PATTERN_CONSTANT_FACTOR

    scripts = {name: tmp_path / x.reproducer for name, x in by_name.items() if x.reproducer}
    assert set(CALLERS) - set(scripts) == {"normal"}
    assert set(scripts.values()) == set(tmp_path.iterdir())
    text = scripts["tan"].read_text()
    assert f"PyTorch {torch.__version__}" in text
    assert "shape=(1, 1)" in text
    assert "zooparity" not in text.partition("import sys")[2]
    assert (
        "seeded(" in scripts["cumsum"].read_text()
        or "shape=(1, 1)" in scripts["cumsum"].read_text()
    )

    # Each script runs on the right kernels, and then on the wrong ones.
    program = (
        "import sys, test_witness as t\n"
        "print(t.exit_codes(sys.argv[1:]))\n"
        "t.replace_kernels(t.WRONG_KERNELS)\n"
        "print(t.exit_codes(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}\n{program}"]
    run = subprocess.run([*command, *scripts.values()], capture_output=True, text=True, check=True)
    codes = [line for line in run.stdout.splitlines() if line.startswith("[")]
    assert codes == [str([0] * len(scripts)), str([1] * len(scripts))]


def exit_codes(scripts):
    codes = []
    for path in scripts:
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(path)
        codes.append(ended.value.code)
    return codes


@torch.library.custom_op("witnessed::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    return x + torch.rand_like(x)


@torch.library.custom_op("witnessed::only_fp32", mutates_args=())
def only_fp32(x: torch.Tensor) -> torch.Tensor:
    return x @ torch.ones(12, 12, dtype=torch.float32)


def test_what_no_witness_can_check_is_unchecked_with_the_reason():
    functions = {
        "same_kernel": lambda x: x.double().digamma(),
        "noisy": lambda x: torch.ops.witnessed.noisy(x),
        "only_fp32": lambda x: torch.ops.witnessed.only_fp32(x),
        "bytes": lambda x: functional.interpolate(x[None, None].byte(), 7, mode="bilinear"),
        "singular": lambda x: torch.linalg.inv_ex(x * 0),
    }
    setup = partial(__import__, __name__)
    report = compare(Each(functions), matrix(requires_grad=False), devices=["cpu"], setup=setup)
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE
    reasons = {
        x.first_layer.removeprefix("of_"): x.reason for x in report.sides[0].coverage.unchecked
    }
    assert reasons == {
        "same_kernel": "its only witness would be the same kernel on the same values",
        "noisy": "it gives other results each time",
        "only_fp32": "it has no form for fp64 on the CPU, and it has no reference from "
        "zooparity.torch.register_reference",
        "bytes": "each kernel rounds to whole numbers in its own way",
        "singular": "it reports that its matrix is singular or not positive definite",
    }
    assert "digamma (in of_same_kernel) is unchecked, because its only witness" in report.reason


UNIT = 2.0**-24
VALUES = np.linspace(1, 2, 128)


def changed(array, where, value):
    array = np.array(np.broadcast_to(array, VALUES.shape))
    array[where] = value
    return array


# The result, the witness's value and its spread, its attributes, and what the judge makes of them.
TESTIMONIES = {
    "rounding": (VALUES * (1 + 100 * UNIT), VALUES, 4 * UNIT, {}, "WITHIN_BOUND"),
    "one_percent": (changed(VALUES, 0, 1.01), VALUES, 4 * UNIT, {}, "BEYOND_BOUND"),
    "wide_spread": (VALUES * 1.01, VALUES, 1e-3, {}, "UNCHECKED"),
    "wide_spread_but_near": (VALUES, VALUES, 1, {}, "WITHIN_BOUND"),
    "cancellation": (VALUES * UNIT, VALUES * 0, 4 * UNIT, {"reach": 1}, "WITHIN_BOUND"),
    "noise_of_no_terms": (VALUES * UNIT, VALUES * 0, 4 * UNIT, {}, "UNCHECKED"),
    "one_tip": (changed(VALUES, 0, 2), VALUES, changed(0.0, 0, 1), {}, "WITHIN_BOUND"),
    "fault_beside_a_jump": (changed(VALUES, 9, 2), VALUES, changed(0.0, 0, 1), {}, "BEYOND_BOUND"),
    "fault_beside_masks": (
        changed(VALUES * 1.01, slice(100), -(2.0**100)),
        changed(VALUES, slice(100), -(2.0**100)),
        changed(0.0, slice(100), 2.0**78),
        {},
        "BEYOND_BOUND",
    ),
    "true_nan": (changed(VALUES, 0, np.nan), changed(VALUES, 0, np.nan), 0, {}, "WITHIN_BOUND"),
    "true_overflow": (changed(VALUES, 0, np.inf), changed(VALUES, 0, 1e60), 0, {}, "WITHIN_BOUND"),
    "nan_for_infinity": (
        changed(VALUES, 0, np.nan),
        changed(VALUES, 0, np.inf),
        0,
        {},
        "NON_FINITE",
    ),
    "number_for_nan": (VALUES, changed(VALUES, 0, np.nan), 0, {}, "UNCHECKED"),
    "discrete": (changed(1.0, 0, 1 + 2 * UNIT), 1, 0, {"unit": 0}, "BEYOND_BOUND"),
    # Hoeffding's radius for 128 means of 10,000 samples is 0.0362.
    "likely_means": (changed(0.5, 0, 0.536), 0.5, 0, {"unit": 0, "samples": 10**4}, "WITHIN_BOUND"),
    "unlikely_means": (
        changed(0.5, 0, 0.537),
        0.5,
        0,
        {"unit": 0, "samples": 10**4},
        "BEYOND_BOUND",
    ),
    "deliberate": (VALUES * 2, VALUES, 0, {"may_be_deliberate": True}, "UNCHECKED"),
}


def write_testimonies(path, testimonies):
    with Writer(path, side="recorder") as writer:
        step = writer.step()
        for name, (result, value, spread, attributes, _) in testimonies.items():
            inputs = [
                step.witness(np.broadcast_to(np.float64(x), VALUES.shape)) for x in (value, spread)
            ]
            output = step.result(name, "forward", "output", np.float32(result))
            step.operation("witnessed", inputs, [output], witness={"unit": UNIT, **attributes})
        step.finish()
    return compare_file([f"trace:{path}"], model=None, seed=None)


def test_the_judge_weighs_a_witness(tmp_path):
    audits = write_testimonies(tmp_path / "trace", TESTIMONIES).report["audits"]
    outcomes = {each["layer"]: each["outcome"].removeprefix("AUDIT_OUTCOME_") for each in audits}
    assert outcomes == {name: each[-1] for name, each in TESTIMONIES.items()}


@pytest.mark.parametrize(
    "testimony", [(VALUES[:5], VALUES, 0, {}, ""), (VALUES, VALUES, 0, {"unit": 0.5}, "")]
)
def test_a_witness_that_does_not_fit_is_refused(testimony, tmp_path):
    assert write_testimonies(tmp_path / "trace", {"layer": testimony}).code == 2
