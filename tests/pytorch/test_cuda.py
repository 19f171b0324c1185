"""What only a GPU does: TF32, errors that come late, and PyTorch's own known faults."""

import pytest
import torch
from faulty import Applies, around, placed
from torch import nn
from zooparity.torch import assert_parity, compare
from zooparity.v1 import report_pb2 as api

pytestmark = pytest.mark.usefixtures("cuda")


class WithDefaultFlags(nn.Conv2d):
    def forward(self, x):
        # What is not named here goes back to its default, and so TF32 is on.
        with torch.backends.cudnn.flags(enabled=True):
            return super().forward(x)


def wide(convolution):
    torch.manual_seed(1)
    return nn.Sequential(convolution(64, 64, 3, padding=1)), torch.randn(8, 64, 32, 32)


def test_tf32_against_the_stated_setting():
    report = compare(*wide(WithDefaultFlags), devices=("cpu", "cuda:math=fp32"), seed=1)
    assert placed(report) == [("reduced_precision", 1, "0", "forward")]


def test_tf32_by_default_is_no_fault_and_is_pointed_out():
    """PyTorch's issue 107514."""
    report = assert_parity(*wide(nn.Conv2d), seed=1)
    assert report.sides[1].logits_relative_l2[0] > 1e-4
    assert any("TF32" in note for note in report.notes)
    assert api.PRECISION_TF32 in {each.precision for each in report.audits if each.side == 1}


def test_a_gpu_without_tf32_is_held_to_fp32():
    def as_a_t4():
        torch.cuda.init()
        torch.cuda.get_device_capability = lambda *_: (7, 5)

    report = compare(*wide(nn.Conv2d), devices=["cuda"], seed=1, setup=as_a_t4)
    assert report.sides[0].environment["math"] == "fp32"
    assert placed(report)[0] == ("reduced_precision", 0, "0", "forward")


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_gradient_of_padded_average_pooling(layout):
    """PyTorch's issue 188344. It is reported if, and only if, this build has it."""
    torch.manual_seed(1)
    pool, x = nn.AvgPool2d(3, stride=1, padding=1), torch.randn(2, 4, 8, 8, requires_grad=True)
    form = torch.channels_last if layout == "nhwc" else torch.contiguous_format
    on_gpu = x.cuda().contiguous(memory_format=form)
    gradients = [torch.autograd.grad(pool(each).square().sum(), x)[0] for each in (x, on_gpu)]
    is_there = not torch.allclose(*gradients, atol=1e-4)
    print(f"PyTorch {torch.__version__}, {layout}: the fault is there: {is_there}")

    report = compare(nn.Sequential(pool), x, devices=("cpu", f"cuda:layout={layout}"), seed=1)
    print(report.reason, *(each.detail for each in report.findings), sep="\n")
    assert placed(report) == ([("wrong", 1, "0", "backward_data")] if is_there else [])


def out_of_bounds(x):
    if x.is_cuda:
        # The host runs far ahead of it.
        torch.cuda._sleep(300_000_000)
    return x.index_select(0, torch.arange(2, device=x.device) + 9 * x.is_cuda)


def test_a_sticky_error_is_placed_where_it_arose_and_not_where_it_showed():
    report = compare(*around(Applies(out_of_bounds)), seed=1)
    assert placed(report) == [("crashed", 1, "middle", "forward")]
    assert report.findings[0].op == "index_select"
    assert_parity(*around(nn.ReLU()), seed=1)


def test_a_kernel_that_never_ends_is_placed():
    def spin(x):
        if x.is_cuda:
            torch.cuda._sleep(2**40)
        return x

    report = compare(*around(Applies(spin)), seed=1, timeout=15)
    assert placed(report) == [("hung", 1, "middle", "forward")]


def test_recording_waits_for_nothing():
    """In this mode PyTorch raises at any call that synchronises."""

    def forbid(x):
        torch.cuda.set_sync_debug_mode("error")
        x.register_hook(lambda _: torch.cuda.set_sync_debug_mode("default"))
        return x

    layers = Applies(forbid), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Dropout()
    assert_parity(*around(nn.Sequential(*layers)), devices=["cuda"], seed=1)


def test_a_copy_that_is_still_on_its_way_to_the_host_is_no_fault():
    def there_and_back(x):
        torch.cuda._sleep(100_000_000)
        copy = x.to("cpu", non_blocking=True)
        torch.cuda.synchronize()
        return (copy + 1).cuda()

    assert_parity(
        *around(Applies(there_and_back)), devices=["cuda"], seed=1, unchecked="foreign_code"
    )
