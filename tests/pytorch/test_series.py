"""Many seeds, repeats until one fails, stress, and the explanation of a healthy difference."""

import itertools
import subprocess
import sys
import threading
from functools import partial

import pytest
import torch
import zooparity
from faulty import Applies, around, change_operators, placed
from torch import nn
from zooparity.torch import assert_parity, compare
from zooparity.v1 import report_pb2 as api


def draw():
    return torch.randn(4)


def wrong_for_large_values(call, x):
    return call(x) * (1.01 if x.max() > 1.5 else 1)


def test_many_seeds_find_a_fault_that_depends_on_the_data():
    seeds = range(1, 13)
    bad = [x for x in seeds if torch.randn(4, generator=torch.manual_seed(x)).max() > 1.5]
    assert 0 < len(bad) < len(seeds)
    state = torch.get_rng_state()
    keywords = {"devices": ["cpu"], "seed": seeds[0], "seeds": len(seeds)}
    report = assert_parity(nn.Tanh(), draw, **keywords)
    assert [(x.seed, x.verdict) for x in report.seeds] == [(x, api.VERDICT_PASS) for x in seeds]
    assert report.seed == seeds[0]
    assert torch.equal(state, torch.get_rng_state())

    setup = partial(change_operators, {"tanh": wrong_for_large_values})
    keywords |= {"seed": bad[0] - 1, "seeds": 3}
    report = compare(nn.Tanh(), draw, **keywords, setup=setup, until_fail=True)
    assert [each.verdict for each in report.seeds] == [api.VERDICT_PASS, api.VERDICT_FAIL]
    assert report.seed == report.findings[0].seed == bad[0]
    assert f"2 of 3 seeds were run: 1 passed and 1 failed ({bad[0]})" in str(report)
    assert f"Seed {bad[0]} failed in 8 of 8 more runs." in report.notes


DRAWS_ON_A_GPU = """
import torch
from zooparity.torch._generators import seeded
torch.manual_seed(3)
first, again = (seeded(lambda: torch.rand(4, device="cuda"), 5) for _ in range(2))
own = torch.rand(4, device="cuda")
torch.manual_seed(3)
assert first.equal(again) and own.equal(torch.rand(4, device="cuda")) and not own.equal(first)
"""


def test_inputs_that_start_cuda_are_seeded_and_leave_the_callers_seed(cuda):
    subprocess.run([sys.executable, "-c", DRAWS_ON_A_GPU], check=True)


def test_until_fail_ends_soon_after_a_rare_fault_and_counts_all_runs():
    calls = itertools.count()
    setup = partial(change_operators, {"tanh": lambda call, x: call(x) * (1 + (next(calls) == 21))})
    report = compare(nn.Tanh(), torch.ones(4), devices=["cpu"], setup=setup, until_fail=True)
    assert placed(report) == [("flaky", 0, "(model)", "forward")]
    assert (report.findings[0].frequency.failures, report.findings[0].frequency.runs) == (1, 32)

    report = assert_parity(nn.Tanh(), torch.ones(4), devices=["cpu"], repeat=5, until_fail=True)
    assert report.sides[0].repeatability.frequency.runs == 5


def test_stress_competes_with_the_step_and_changes_no_result(devices):
    def count_threads(x):
        return x + torch.tensor(threading.active_count())

    case = *around(nn.Dropout()), lambda y: y.square().sum()
    calm, stressed = (assert_parity(*case, devices, seed=1, repeat=3, stress=x) for x in (0, 1))
    assert [x.losses for x in calm.sides] == [x.losses for x in stressed.sides]
    case = count_threads, torch.zeros(()), torch.clone, devices[1:]
    calm, stressed = (compare(*case, stress=x).sides[0].losses[0] for x in (False, True))
    assert stressed == calm + 1


def unsynchronized(x):
    """The other stream does not wait for its operand."""
    y = torch.zeros_like(x)
    y.add_(x)
    with torch.cuda.stream(other := torch.cuda.Stream()):
        z = y.cos()
    torch.cuda.current_stream().wait_stream(other)
    return z


def test_stress_brings_out_a_missing_wait_between_streams(cuda):
    case = nn.Sequential(Applies(unsynchronized)), torch.randn(64, 64)
    report = compare(*case, devices=["cuda"], seed=1, repeat=128, until_fail=True, stress=True)
    assert {each.layer for each in report.findings} == {"0"}


class Network(nn.Sequential):
    def __init__(self):
        torch.manual_seed(1)
        layers = nn.Conv2d(3, 32, 3), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten(), nn.LazyLinear(8)
        super().__init__(*layers)
        self(torch.zeros(1, 3, 18, 18))


def test_an_explanation_traces_a_difference_to_flips_and_to_a_setting(devices, tmp_path):
    model, x = Network(), torch.randn(4, 3, 18, 18)
    narrow = "cuda:math=fp32,dtype=bf16" if "cuda" in devices[1] else "cpu:dtype=bf16"
    page = tmp_path / "report.html"
    report = assert_parity(model, x, devices=("cpu", narrow), seed=1, explain=True, html=page)
    assert not report.explanation.gaps
    sides, exact, rough, *what_if = report.explanation.contrasts
    assert [each.kind for each in (sides, exact, rough)] == [
        api.CONTRAST_KIND_SIDES,
        *[api.CONTRAST_KIND_FP64] * 2,
    ]
    assert 0 < exact.gradients_relative_l2 < 1e-5 < 1e-3 < rough.gradients_relative_l2
    assert 1e-4 < sides.logits_relative_l2 < 1e-1
    relu, pool = sides.flips
    assert (relu.layer, relu.choices, pool.layer) == ("1", 4 * 32 * 16 * 16, "2")
    assert 0 < relu.margin < 0.05
    assert 0.1 < pool.share <= 1
    assert pool.gradient_out > 5 * pool.gradient_in
    if "cuda" in narrow:
        assert what_if[0].backend == "torch:cuda:math=fp32"
        assert what_if[0].logits_relative_l2 < 1e-5
    else:
        with torch.autocast("cpu", torch.bfloat16):
            flipped = model[0](x) > 0
        assert relu.flipped == (flipped != (model[0](x) > 0)).sum()
    assert "torch:cpu from fp64" in str(report)
    assert "CONTRAST_KIND_FP64" in page.read_text()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"seeds": 0}, "seeds must be from 1"),
        ({"seeds": 2, "seed": 2**64 - 1}, "seed must be from 0"),
        ({"seeds": 2, "dump": "*"}, "take no seeds="),
        ({"explain": True, "server": "127.0.0.1:1"}, "and so no server"),
    ],
)
def test_keywords_that_do_not_go_together_are_refused(keywords, words):
    with pytest.raises(zooparity.BadRequestError, match=words):
        compare(nn.Tanh(), torch.ones(1), devices=["cpu"], **keywords)
