"""A user's tests that fail in many ways. A name begins with the cause that the plugin must give."""

import itertools
import os
import random
import unittest
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
import zooparity.testing
from torch import nn
from torch.utils.data import DataLoader

runs = defaultdict(itertools.count)
seen, doubled = [], []


def two_sums(x):
    return x.sum(0), sum(x)


@pytest.fixture(scope="module")
def shared():
    print("the module's fixture is set up")
    return torch.randn(200, 16)


@pytest.fixture
def drawn(shared, tmp_path, caplog):
    return torch.rand(1).item(), random.random(), np.random.rand(), np.random.default_rng().random()


def test_rounding_with_every_generator(shared, drawn, record_property):
    print("the test runs")
    warnings.warn("the test warns", stacklevel=1)
    record_property("own", 1)
    seen.append((drawn, torch.rand(1).item(), np.random.default_rng().random()))
    assert torch.equal(*two_sums(shared * drawn[3]))


def test_passes_as_each_rerun_had_the_same_numbers():
    assert len(set(seen)) == 1


def test_rounding_through_numpy():
    first, second = two_sums(torch.randn(200, 16) / 3)
    np.testing.assert_allclose(first.numpy(), second.numpy(), rtol=1e-8)


def test_rounding_to_bf16():
    layer, x = nn.Linear(16, 16), torch.randn(4, 16)
    with torch.autocast("cpu", torch.bfloat16):
        narrow = layer(x)
    assert (narrow.float() - layer(x)).abs().max().item() < 1e-5


class TestCase(unittest.TestCase):
    def setUp(self):
        assert not hasattr(self, "x")
        self.x = torch.randn(200, 16)

    def test_rounding_in_unittest(self):
        first, second = two_sums(self.x)
        assert (first - second).abs().max() == 0


def test_elsewhere_with_another_epsilon():
    x = torch.randn(8, 16)
    torch.testing.assert_close(nn.LayerNorm(16)(x), nn.LayerNorm(16, eps=1e-4)(x))


def test_elsewhere_with_dropout_left_on():
    layer, x = nn.Sequential(nn.Linear(16, 16), nn.Dropout()), torch.randn(8, 16)
    torch.testing.assert_close(layer(x), layer(x))


def test_elsewhere_with_a_wrong_type():
    assert (torch.randn(8) / 3).dtype == torch.float64


def test_elsewhere_with_an_overflow():
    assert (torch.randn(64).half() * 6e4 / 6e4).isfinite().all()


def test_elsewhere_with_an_error_of_pytorchs():
    torch.ones(2, 3) @ torch.ones(2, 3)


def test_no_verdict_against_numpys_own_rounding():
    a, b = torch.randn(30, 300), torch.randn(300, 30)
    torch.testing.assert_close(
        a @ b, torch.from_numpy(np.einsum("ij,jk", a.numpy(), b.numpy())), rtol=1e-7, atol=0
    )


def test_rounding_under_vmap():
    x = torch.randn(3, 200)
    gradients = torch.vmap(torch.func.grad(lambda row: row.sum().square()))(x)
    assert torch.equal(gradients[:, 0], 2 * sum(x.T))


def test_elsewhere_with_an_underflow():
    x = torch.tensor([0.0, -200.0])
    torch.testing.assert_close(x.softmax(0).log(), x.log_softmax(0))


def test_rounding_in_a_formula_that_cancels():
    x = torch.randn(100) + 1e4
    variance = (x * x).mean() - x.mean() ** 2
    torch.testing.assert_close(variance, x.var(correction=0), rtol=1e-2, atol=1e-2)


def test_rounding_of_whole_numbers():
    ids = torch.tensor([123456789])
    assert torch.equal(ids.float().long(), ids)


def test_no_verdict_if_it_changes_a_wider_fixture(shared):
    doubled.append(shared * 2)
    assert shared.mul_(2).abs().max() < 1


def test_passes_as_only_the_first_run_has_changed_it(shared):
    assert torch.equal(shared, doubled[0])


@pytest.fixture
def wrong_tanh():
    def tanh(x):
        return (2 * torch.sigmoid(2 * x) - 1) * (1.01 if x.dtype == torch.float32 else 1)

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("tanh", tanh, "CPU")
        yield


def check_transform(workers):
    x = torch.randn(4, 8)
    loader = DataLoader([x], collate_fn=lambda batch: batch[0].tanh(), num_workers=workers)
    torch.testing.assert_close(next(iter(loader)), 2 * torch.sigmoid(2 * x) - 1)


def test_bug_in_a_transform(wrong_tanh):
    check_transform(workers=0)


def test_no_verdict_for_a_transform_in_a_worker(wrong_tanh):
    check_transform(workers=1)


def test_not_repeated():
    assert torch.ones(2).sum() == 2 + (next(runs["once"]) == 0)


def test_no_verdict_for_a_coin():
    (torch.randn(8) / 3).sum()
    assert next(runs["coin"]) not in {0, 1, 5, 8}


def test_no_verdict_if_it_strikes_between_the_audits():
    (torch.randn(8) / 3).sum()
    assert next(runs["between"]) == 3


def test_no_verdict_if_recording_hides_it():
    assert torch.ones(1) == torch._C._len_torch_dispatch_stack()


def test_no_verdict_for_other_inputs_each_time():
    generator = torch.Generator().manual_seed(next(runs["inputs"]))
    assert torch.equal(*two_sums(torch.randn(200, 16, generator=generator)))


def test_no_verdict_if_the_first_run_saw_other_values():
    first, second = two_sums(torch.randn(200, 16))
    first += 0.01 * (next(runs["values"]) == 0)
    if not torch.equal(first, second):
        raise AssertionError


def test_no_verdict_if_the_reruns_fail_at_another_line():
    assert next(runs["line"]) > 0
    assert torch.equal(*two_sums(torch.randn(200, 16)))


def test_no_verdict_in_fp64():
    assert torch.equal(*two_sums(torch.randn(200, 16, dtype=torch.float64)))


def test_no_verdict_for_an_unchecked_operator():
    assert torch.sparse.mm(torch.eye(4).to_sparse(), torch.ones(4, 4)).sum() == 0


def test_no_verdict_for_zooparitys_own_failure():
    torch.ones(2).sum()
    zooparity.testing.assert_parity(zooparity.Report())


def test_no_verdict_without_pytorch():
    assert os.sep == "\x1b[31m<"


@pytest.fixture
def only_once():
    Path("made").mkdir()


def test_no_verdict_if_a_fixture_cannot_be_made_again(only_once):
    assert torch.ones(1) == 0


@pytest.mark.xfail
def test_expected_to_fail():
    assert next(runs["expected"]) > 0


def test_passes_as_nothing_else_was_rerun():
    assert next(runs["expected"]) == 1
