"""Code that is unusual, and right, passes."""

import torch
from faulty import Applies, Each, around, is_second, matrix, placed
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torchvision import tv_tensors
from zooparity.torch import assert_parity, compare


def written_through_numpy(x):
    mask = torch.ones(12) * 2
    mask.numpy()[0] = 0
    return x * mask.to(x)


def two_masks(x):
    mask = torch.zeros_like(x[0]).masked_fill(x[0] > 0, torch.finfo(x.dtype).min)
    return (x + mask + mask).softmax(-1)


def in_inference_mode(x):
    with torch.inference_mode():
        y = functional.linear(x, x, x[0]).t().reshape(-1).double()
    return x + y.clone().sum()


FUNCTIONS = {
    "numpy": written_through_numpy,
    "masked_nan": lambda x: x.log().nan_to_num(),
    "nan_in_a_product": lambda x: x.detach().sqrt() @ x.detach(),
    "two_masks": two_masks,
    "overflow": lambda x: (x.detach() * 1e30).square().sum(0),
    "infinite_addend": lambda x: torch.addmm(torch.full_like(x, -torch.inf).triu(1), x, x).softmax(
        1
    ),
    "apply": lambda x: x * (x.detach().cpu() + 1).apply_(abs).to(x.device),
    "distribution": lambda x: torch.distributions.Normal(x, x.exp()).log_prob(x.T),
    "permutation": lambda x: x[torch.empty(12, dtype=int).scatter_(0, *[torch.arange(12)] * 2)],
    "dirichlet": lambda x: torch.distributions.Dirichlet(x.exp()).rsample(),
    "packed": lambda x: nn.utils.rnn.pad_packed_sequence(
        nn.utils.rnn.pack_padded_sequence(x[:, :3], [2, 9, 5], enforce_sorted=False)
    )[0],
    "inference_mode": in_inference_mode,
    "vmap_of_grad": lambda x: torch.func.vmap(torch.func.grad(lambda row: row.sin().prod()))(x),
    "jvp": lambda x: torch.func.jvp(torch.tanh, (x,), (x.t(),)),
    "checkpoint": lambda x: checkpoint(lambda x: functional.mish(x @ x), x, use_reentrant=False),
    "indices_of_maxima": lambda x: functional.max_pool2d(x[None], 2, return_indices=True),
}


def test_unusual_code_passes(devices):
    assert_parity(Each(FUNCTIONS), matrix(), devices=devices, seed=1)


def test_a_scale_that_leaves_a_length_alone_may_count_or_not(devices):
    """A CPU copies that axis, and a GPU resamples it."""
    resize = nn.Upsample(scale_factor=(1.1, 1.5), mode="bilinear")
    assert_parity(resize, matrix()[None, None, :8], devices=devices[1:], seed=1)


def test_a_subclass_of_tensor_is_recorded(devices):
    model, x = around(nn.ReLU())
    report = assert_parity(model, tv_tensors.Image(x), devices=devices, seed=1)
    assert report.sides[1].coverage.operations_share == 1


class Keeps(nn.Module):
    """Its threshold lies within rounding of one element, which only one side keeps."""

    def __init__(self, then):
        super().__init__()
        self.scale, self.then = Applies(lambda x: x * 3 / 3 if is_second(x) else x * 1), then

    def forward(self, x):
        y = self.scale(x)
        kept = y[y > self.threshold]
        return self.then(kept.view(len(kept), 1))


def test_a_choice_that_rounding_tips_passes_and_hides_no_other_difference(devices):
    x = matrix()
    model = Keeps(Applies(lambda x: x.tanh().sum() / len(x)))
    model.threshold = x.detach()[x * 3 / 3 > x][0]
    report = assert_parity(model, x, devices=devices, seed=1)
    assert [each.layer for each in report.sides[1].reruns] == ["scale"]

    model.then = Applies(lambda x: x.tanh() if is_second(x) else x.sigmoid())
    assert placed(compare(model, x, devices=devices, seed=1)) == [("wrong", 1, "then", "forward")]
