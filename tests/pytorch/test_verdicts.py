"""What nobody checked, or ran in another form than the user's, never counts towards a pass."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import zooparity
from driver import Server, compare_file
from faulty import Applies, around, is_second, placed, plus_single
from torch import nn
from torch.nn import functional
from zooparity.torch import assert_parity, compare
from zooparity.v1 import report_pb2 as api

OFFSETS = torch.linspace(0, 1, 10)


def no_verdict(*arguments, **keywords):
    report = compare(*arguments, **{"devices": ["cpu"], "seed": 1, **keywords})
    assert report.verdict == zooparity.VERDICT_INCONCLUSIVE, report.reason
    return report


def unchecked(report):
    return {each.op for each in report.sides[-1].coverage.unchecked}


def judge_again(*traces, **flags):
    return compare_file([f"trace:{path}" for path in traces], model=None, seed=None, **flags)


def gather_ignores_its_index():
    torch.faulty_kernels = torch.library.Library("aten", "IMPL")
    torch.faulty_kernels.impl("gather", lambda x, dim, index, sparse_grad=False: x.clone(), "CPU")


def reversed_rows(x):
    return x.gather(3, torch.arange(9, -1, -1, device=x.device).expand_as(x))


def test_a_wrong_gather_is_found():
    report = compare(
        *around(Applies(reversed_rows)), devices=["cpu"], setup=gather_ignores_its_index
    )
    assert placed(report)[0] == ("wrong", 0, "middle", "forward")


def test_an_operator_that_nothing_checks_does_not_pass_anywhere(tmp_path):
    case = around(Applies(lambda x: plus_single(x) + x.detach().double().digamma().float()))
    report = no_verdict(*case, record=tmp_path)
    assert 'unchecked=["faulty::single", "digamma"]' in report.reason
    assert judge_again(tmp_path / "side-0.trace").report["reason"] == report.reason
    with pytest.raises(AssertionError, match="NO VERDICT"):
        assert_parity(*case, devices=["cpu"], unchecked="digamma")
    with Server() as server:
        for names in (["aten::digamma", "faulty::single"], "middle"):
            report = assert_parity(*case, devices=["cpu"], unchecked=names, server=server.address)
            assert "unchecked, as asked: faulty::single, digamma" in report.reason


def test_an_operator_of_a_later_repeat_counts():
    calls = []

    def function(x):
        calls.append(None)
        return plus_single(x) if len(calls) == 3 else x

    assert "faulty::single" in no_verdict(*around(Applies(function)), repeat=3).reason


def on_a_new_thread(x):
    results = []
    thread = threading.Thread(target=lambda: results.append(x.detach().cumsum(1)))
    thread.start()
    thread.join()
    return x + results[0]


def in_a_pool(x):
    with ThreadPoolExecutor() as pool:
        return x * pool.submit(x.detach().sum).result()


def quantised(x):
    return torch.quantize_per_tensor(x.detach(), 0.1, 0, torch.qint8)


def nested(x):
    return torch.nested.as_nested_tensor([x.detach()[0], x.detach()[1, :3]]).relu()


@pytest.mark.parametrize(
    ("last", "operator"),
    [
        (Applies(on_a_new_thread), "foreign_code"),
        (Applies(in_a_pool), "foreign_code"),
        (Applies(lambda x: (x, x.detach().to_sparse())), "to_sparse"),
        (Applies(lambda x: (x, quantised(x))), "quantize_per_tensor"),
        (Applies(lambda x: nested(x).to_padded_tensor(0)), "relu"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_work_that_leaves_no_audited_tensor_is_unchecked(last, operator):
    model, x = around(last)
    report = no_verdict(model[:2], x)
    assert operator in unchecked(report)
    assert f"{operator} (in middle)" in report.reason


class AddsConstants(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x + OFFSETS.to(x) + torch.tensor(2.0, device=x.device)

    @staticmethod
    def backward(context, dy):
        return dy


class Caches(nn.Module):
    def forward(self, x):
        if not hasattr(self, "table"):
            self.table = torch.ones(10, device=x.device) * 3
        return AddsConstants.apply(x * self.table) + torch.from_numpy(OFFSETS.numpy()).to(x)


def test_constants_are_inputs(devices):
    assert_parity(*around(Caches()), devices=devices, repeat=3)


def test_random_draws_are_inputs(devices):
    def function(x):
        x = functional.dropout2d(functional.dropout(x) + torch.randn_like(x))
        order = torch.randperm(8).to(x.device)
        return x * torch.empty_like(x).exponential_() * torch.rand_like(x) * order[:, None, None]

    assert unchecked(assert_parity(*around(Applies(function)), devices=devices[1:])) == set()


def test_masks_and_index_arithmetic_are_audited(devices):
    def function(x):
        positions = torch.arange(10, device=x.device)
        is_near = ((positions[:, None] - positions).abs() // 2 % 3 < 2) & ~x.isnan().any()
        counts = is_near.int().cumsum(1).clamp(max=4)[positions.flip(0)]
        mask = torch.cat([torch.zeros(1), torch.full([9], -torch.inf)]).to(x)
        best = x.argmax(1, keepdim=True) + int(counts.max())
        return x * counts + (x + mask).softmax(-1) * best + x.detach().floor()

    assert unchecked(assert_parity(*around(Applies(function)), devices=devices)) == set()


def test_a_fused_layer_on_nested_tensors_counts_with_all_its_arithmetic():
    torch.manual_seed(1)
    x, layer = torch.randn(4, 32, 64), nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
    inputs = {"src": x, "src_key_padding_mask": torch.arange(32).expand(4, 32) > 29}
    model = nn.TransformerEncoder(layer, 2)
    with torch.no_grad():
        report = no_verdict(model.eval(), inputs)
    # The seeded loss is all that is audited. These are the products with the weights alone.
    products = 2 * 4 * 30 * sum(each.numel() for each in model.parameters() if each.ndim == 2)
    assert 0 < report.sides[0].coverage.arithmetic_share < 6 * x.numel() / products


class WrongGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, dy):
        return dy * (-10 if is_second(dy) else 1)


@pytest.mark.parametrize(
    "beside",
    [
        lambda x: (x * x + 1).sqrt(),
        lambda x: (x * x + 1).rsqrt(),
        lambda x: torch._weight_norm(x, x.new_ones(2, 1, 1, 1)),
    ],
    ids=["sqrt", "rsqrt", "weight_norm"],
)
def test_a_name_that_is_like_a_decompositions_does_not_hide_a_fault(beside, devices):
    middle = Applies(lambda x: WrongGradient.apply(beside(x)))
    report = compare(*around(middle), devices=devices, seed=1)
    assert placed(report) == [("wrong", 1, "middle", "backward_data")]
    assert not report.findings[0].HasField("other_side")


def test_a_decomposition_with_other_signs_is_neither_a_fault_nor_a_pass(devices):
    middle = Applies(lambda x: x * torch.linalg.qr(x.detach()).Q * (-1 if is_second(x) else 1))
    report = no_verdict(*around(middle), devices=devices, unchecked="linalg_qr")
    assert "the module middle (a decomposition" in report.reason


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if is_second(x) else x + x + x,
        lambda x: x * 2 if is_second(x) else x,
        lambda x: x[:, :, 1:] if is_second(x) else x,
        lambda x: x.reshape(2, 8, 5, 20) if is_second(x) else x,
    ],
    ids=["values", "no operator", "slice", "reshape"],
)
def test_sides_that_differ_with_no_evidence_are_not_blamed(function, devices):
    report = compare(*around(Applies(function)), devices=devices, seed=1)
    [finding] = report.findings
    assert (finding.layer, finding.side, finding.other_side) == ("middle", 1, 0)
    assert finding.HasField("other_side")
    assert f"side 0 (torch:cpu) and side 1 (torch:{devices[1]}) differ" in report.reason


def test_a_gradient_that_one_side_cuts_off_is_found(devices):
    middle = Applies(lambda x: x.detach() if is_second(x) else x)
    report = compare(*around(middle), devices=devices, seed=1)
    assert placed(report) == [("wrong", 1, "middle", "backward_data")]


def test_sides_that_part_ways_in_a_repeat_are_no_pass(devices):
    calls = []

    def function(x):
        calls.append(None)
        return x * (7 + is_second(x) if len(calls) == 2 else 1)

    report = no_verdict(*around(Applies(function)), devices=devices, repeat=2)
    assert "middle (in run 1 it ran other operations" in report.reason


class Wires(nn.Module):
    def __init__(self, in_series):
        super().__init__()
        self.in_series, self.a, self.b = in_series, nn.Tanh(), nn.Sigmoid()

    def forward(self, x):
        y = self.a(x)
        return self.b(y if self.in_series(x) else x)


def test_children_that_one_side_wires_otherwise_are_found(devices):
    report = compare(*around(Wires(is_second)), devices=devices, seed=1)
    assert placed(report) == [("wrong", 1, "middle", "forward")]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (nn.GELU(), nn.GELU("tanh")),
        (Applies(lambda x: x), Applies(lambda x: x.transpose(2, 3))),
        (Wires(lambda _: True), Wires(lambda _: False)),
    ],
    ids=["attribute", "view", "wiring"],
)
def test_traces_of_two_models_with_the_same_weights_are_no_comparison(one, other, tmp_path):
    for name, middle in [("one", one), ("other", other)]:
        assert_parity(*around(middle), devices=["cpu"], seed=1, record=tmp_path / name)
    run = judge_again(tmp_path / "one/side-0.trace", tmp_path / "other/side-0.trace")
    assert (run.code, "as in a different model" in run.report["reason"]) == (3, True)
    assert "--unchecked 'middle" in run.report["reason"]


def test_traces_of_one_network_that_never_met_pass(devices, tmp_path):
    middle = nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Conv2d(8, 8, 1)
    model, x = around(nn.Sequential(*middle))
    model.append(nn.Flatten()).append(nn.Linear(36, 3))
    for index, device in enumerate(devices):
        assert_parity(model, x, devices=[device], seed=1, record=tmp_path / str(index))
    run = judge_again(*sorted(tmp_path.glob("*/side-0.trace")))
    assert run.code == 0, run.report["reason"]

    model.conv.bias.data[0] += 1e-6
    assert_parity(model, x, devices=["cpu"], seed=1, record=tmp_path / "0")
    run = judge_again(*sorted(tmp_path.glob("*/side-0.trace")))
    assert (run.code, "had other inputs or weights" in run.report["reason"]) == (3, True)


@pytest.fixture
def restored_precision():
    yield
    torch.set_float32_matmul_precision("highest")
    torch.backends.mkldnn.conv.fp32_precision = "none"


def with_matrix_units(are_there):
    def setup():
        torch.cpu._is_amx_tile_supported = torch.cpu._is_amx_fp16_supported = lambda: are_there

    return setup


@pytest.mark.usefixtures("restored_precision")
@pytest.mark.parametrize(("setting", "narrow"), [("high", "tf32"), ("medium", "bf16")])
def test_the_cpus_precision_is_copied_and_heeded_where_it_can_act(setting, narrow):
    def check(x):
        assert torch.get_float32_matmul_precision() == setting
        assert torch.backends.mkldnn.matmul.fp32_precision == narrow
        assert torch.backends.mkldnn.conv.fp32_precision == narrow
        return x @ x

    torch.set_float32_matmul_precision(setting)
    torch.backends.mkldnn.conv.fp32_precision = narrow
    case = around(Applies(check))
    plain = assert_parity(*case, devices=["cpu:onednn=off"], setup=with_matrix_units(True))
    assert {each.precision for each in plain.audits} == {api.PRECISION_FP32}

    report = compare(*case, devices=["cpu"], setup=with_matrix_units(True))
    assert report.sides[0].environment["math"] == f"{narrow} for convolution and matmul"
    assert report.verdict == zooparity.VERDICT_PASS
    # Their bounds are those of the narrower factors.
    blunt = {each.op for each in report.audits if each.smallest_scale > 1e-3}
    assert {"convolution", "matrix_product"} <= blunt
    assert not {"convolution", "matrix_product"} & {
        each.op for each in plain.audits if each.smallest_scale > 1e-3
    }


@pytest.mark.parametrize(("capability", "granted"), [((7, 5), "fp32"), ((8, 0), "tf32")])
def test_tf32_is_granted_only_to_a_gpu_that_has_it(capability, granted, monkeypatch):
    from zooparity.torch._devices import Device, Settings

    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    precisions = Settings.of_caller(Device.parse("cuda:math=tf32")).granted()
    for name, kernel in [("convolution", "cudnn"), ("mm", "")]:
        assert precisions.of_operator(name, kernel, is_on_gpu=True) == granted
        assert precisions.of_operator(name, kernel, is_on_gpu=False) == "fp32"
