"""A write to a slice of a large tensor is recorded as that slice, and is still judged in full."""

import pytest
import torch
from faulty import behind_pytorchs_back, change_operators
from zooparity.testing import assert_parity
from zooparity.torch import audit, compare
from zooparity.v1 import report_pb2 as api

SLICES = {
    "row": lambda x, i: x[i],
    "column": lambda x, i: x[:, i],
    "block": lambda x, i: x[i::50, 3:40:2].T,
}


def trace_bytes(folder, work):
    with audit(record=folder) as result:
        work()
    assert_parity(result.report)
    return (folder / "side-0.trace").stat().st_size


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64, torch.int64])
@pytest.mark.parametrize("name", SLICES)
def test_a_trace_grows_with_what_is_written(name, dtype, device, tmp_path):
    torch.manual_seed(1)
    x, part = (10 * torch.randn(400, 500, device=device)).to(dtype), SLICES[name]

    def work():
        for i in range(1, 30):
            part(x, i).copy_(part(x, i - 1) + part(x, 40).expand(2, *part(x, i).shape)[1])
            part(x, i).neg_().cumsum(0)
        x.sum(0)

    # It has the tensor as it was given, and as the last sum read it.
    assert trace_bytes(tmp_path, work) < 5 * x.nbytes


def test_a_cache_that_is_filled_step_by_step_passes_forward_and_backward(device):
    def cache(x):
        kept = x.new_zeros(64, 256)
        for i in range(8):
            kept[:, i] = (x[:, i] + kept[:, : i + 1].sum(1)).tanh()
        return kept @ x.T

    torch.manual_seed(1)
    report = compare(cache, torch.randn(64, 256, requires_grad=True), devices=["cpu", device])
    assert_parity(report)


def scales_rows(x):
    x = x.clone()
    for i in range(5):
        x[:, i].mul_(3)
    return x


def test_a_wrong_write_is_found_and_its_reproducer_has_the_true_strides(device, tmp_path):
    def is_wrong_with_gaps():
        def wrong(call, x, factor):
            return call(x, factor if x.is_contiguous() else 1.01 * factor)

        change_operators({"mul_": wrong})

    torch.manual_seed(1)
    report = compare(
        scales_rows,
        torch.randn(200, 300),
        devices=[device],
        setup=is_wrong_with_gaps,
        reproducers=tmp_path,
    )
    assert [each.op for each in report.findings] == ["mul"] * 5
    assert "strides=(300,)" in (tmp_path / report.findings[0].reproducer).read_text()


def test_a_write_past_its_slice_is_found(device):
    def overruns():
        def wrong(call, x, factor):
            x.as_strided([1], [1], x.storage_offset() + 100).add_(1)
            return call(x, factor)

        change_operators({"mul_": wrong})

    torch.manual_seed(1)
    report = compare(scales_rows, torch.randn(200, 300), devices=[device], setup=overruns)
    assert report.findings[0].kind == api.FINDING_KIND_CORRUPTED


@pytest.mark.parametrize("read", [lambda x: x[7], lambda x: x], ids=["slice", "whole"])
def test_a_change_between_two_writes_is_found(read, device):
    def changed(x):
        x = x.clone()
        x[0] = 1.5 * x[1]
        behind_pytorchs_back(lambda: x.data[7].add_(1))
        x[2] = 1.5 * x[3]
        return read(x).sin()

    report = compare(changed, torch.randn(200, 300), devices=[device])
    assert report.findings[0].kind == api.FINDING_KIND_CORRUPTED


def test_an_operator_that_reads_past_its_operand_raises_no_alarm(device):
    x = torch.randn(200, 300, device=device)
    with audit() as result:
        x[1] = x[0].cos()
        torch.as_strided_copy(x[1], [300], [1], 0)
    assert not result.report.findings
    assert "depends on how its operand is stored" in result.report.reason


def test_foreign_code_may_fill_the_rest_of_a_fresh_tensor(device):
    def shared_work(x):
        y = torch.empty(200, 300, device=x.device)
        y[0] = x
        behind_pytorchs_back(lambda: y.data[1:].fill_(2))
        y[2] = x
        return y.sin()

    report = compare(shared_work, torch.randn(300), devices=[device])
    assert report.verdict == api.VERDICT_INCONCLUSIVE
    assert "foreign_code" in report.reason
