"""A recorder states what it measured beside its steps, and the judge alone decides."""

from pathlib import Path

import numpy as np
import pytest
from test_traces import flipped, judge
from zooparity import trace

PERTURBATION = 2.0**-16
Y, GRADIENT = np.random.default_rng(1).standard_normal((2, 100))
NAMES = "cpu", "npu"


def add_step(writer, **observed):
    step, x = writer.step(), np.float32([-1, 2])
    y = step.result("first", "forward", "y", np.abs(x))
    step.operation("formula", [step.given("data", "x", x)], [y], formula="x0 abs")
    step.finish(**observed)


def stored_run(writer, side, y=Y, gradient=GRADIENT, spread=PERTURBATION, draws=""):
    """`spread` is a share of each element, or None if it did not run on perturbed inputs."""
    results = [
        {
            "phase": phase,
            "name": name,
            "type": "DATA_TYPE_F64",
            "shape": values.shape,
            "values": writer.store(values),
            "spread": spread and writer.store(spread * np.abs(np.nan_to_num(values))),
        }
        for phase, name, values in [
            ("PHASE_FORWARD", "output", y),
            ("PHASE_BACKWARD_DATA", "input0", gradient),
        ]
    ]
    return {"results": results, "side": NAMES[side], "side_index": side, "draws": draws}


def write_trial(baseline=None, layers=("block",), finite_difference=None, **side):
    for index, name in enumerate(NAMES):
        with trace.Writer(name, side=name, comparison_id="one", side_index=index) as writer:
            add_step(writer)
            trial = {
                "perturbation": PERTURBATION,
                "baseline": stored_run(writer, 0, **baseline or {}),
                "side": stored_run(writer, 1, **side),
                "finite_difference": finite_difference,
            }
            writer.summary["module_trials"] = [{"layer": layer, **trial} for layer in layers]
    return NAMES


def blamed(run):
    return [
        (each["side"], each.get("other_side"), each["layer"]) for each in run.report["findings"]
    ]


@pytest.mark.parametrize(
    ("error", "spread", "code"), [(3.9, 1, 0), (4.1, 1, 1), (39, 10, 0), (41, 10, 1)]
)
def test_sides_may_be_four_times_as_far_apart_as_a_perturbation_moves_them(error, spread, code):
    run = judge(*write_trial(y=Y * (1 + error * PERTURBATION), spread=spread * PERTURBATION))
    [rerun] = run.report["sides"][1]["reruns"]
    assert (run.code, blamed(run)) == (code, [(1, 0, "block")] * code)
    assert rerun["ratio"] == pytest.approx(error / spread / 4, rel=1e-3)


def test_small_elements_count_although_large_ones_hide_them_in_the_norm():
    y = np.where(np.arange(100) < 5, 1e9, Y)
    assert judge(*write_trial({"y": y}, y=np.where(y < 1e9, 2 * y, y))).code == 1


@pytest.mark.parametrize("culprit", [0, 1])
def test_a_finite_difference_says_whose_gradient_is_wrong(culprit):
    gradients = GRADIENT, GRADIENT * 1.01
    slope = gradients[1 - culprit] @ (gradients[1] - gradients[0])
    measured = {"step": 0.25, "loss_ahead": 7 + slope / 4, "loss_behind": 7 - slope / 4}
    paths = write_trial(gradient=gradients[1], finite_difference=measured)
    assert blamed(judge(*paths)) == [(culprit, None, "block")]
    assert blamed(judge(paths[culprit])) == [(0, None, "block")]


def test_a_nan_on_one_side_is_that_sides_fault():
    run = judge(*write_trial({"y": np.append(Y[:-1], np.nan)}))
    assert blamed(run) == [(0, None, "block")]


def test_a_module_inside_explains_the_modules_round_it():
    run = judge(*write_trial(y=2 * Y, layers=["block.inner", "blocked", "block", "(model)"]))
    assert [layer for *_, layer in blamed(run)] == ["block.inner", "blocked"]


@pytest.mark.parametrize(
    ("both", "side", "reason"),
    [
        ({"spread": None}, {"y": 2 * Y}, "it was not run on perturbed inputs"),
        ({"spread": 0.2}, {"y": 2 * Y}, "no output that stands out from rounding"),
        ({}, {"draws": "other"}, "other random numbers"),
        ({"draws": None}, {}, "other random numbers"),
    ],
)
def test_a_trial_that_shows_nothing_is_no_pass(both, side, reason):
    paths = write_trial(both, **both, **side)
    run = judge(*paths)
    assert (run.code, reason in run.report["reason"]) == (3, True)
    assert judge(*paths, unchecked="block").code == 0


@pytest.mark.parametrize(
    ("y", "code", "likeness"),
    [
        (Y, 0, "SAME_BITS"),
        (Y * (1 + 3.9 * PERTURBATION), 0, "WITHIN_ROUNDING"),
        (Y * (1 + 4.1 * PERTURBATION), 3, "DIFFERENT"),
        (Y[:-1], 3, "DIFFERENT"),
    ],
)
def test_the_step_without_recording_must_give_the_recorded_results(y, code, likeness):
    with trace.Writer("a.trace") as writer:
        add_step(writer)
        writer.summary["unrecorded_trial"] = {
            "recorded": stored_run(writer, 0, y, spread=None),
            "unrecorded": stored_run(writer, 0),
            "perturbation": PERTURBATION,
        }
    run = judge("a.trace")
    stated = run.report["sides"][0]["unrecorded"]["likeness"]
    assert (run.code, stated) == (code, f"LIKENESS_{likeness}")


@pytest.mark.parametrize(
    ("histories", "reason"),
    [
        (("abc", "abc"), "all 2 results"),
        (("aaa", "aab"), "in run 2, block ran other operations on this side alone"),
        (("abb", "acc"), "block (in run 1 it ran other operations than at first"),
    ],
)
def test_a_module_may_change_its_operations_only_on_every_side_alike(histories, reason):
    for name, signatures in zip(NAMES, histories, strict=True):
        with trace.Writer(name) as writer:
            for signature in signatures:
                add_step(writer, calls=[{"layer": "block", "signature": signature}])
    assert reason in judge(*NAMES).report["reason"]


def test_a_change_and_a_hang_become_findings():
    change = {"layer": "fc", "phase": "PHASE_FORWARD", "tensor": "weight"}
    with trace.Writer("a.trace") as writer:
        add_step(writer, changes=[change])
        writer.step().finish(died={"layer": "fc", "activity": "mm", "silent_seconds": 15})
    corrupted, hung = judge("a.trace").report["findings"]
    assert (corrupted["kind"], corrupted["tensor"]) == ("FINDING_KIND_CORRUPTED", "weight")
    assert (hung["kind"], hung["detail"]) == (
        "FINDING_KIND_HUNG",
        "no progress for more than 15 s; during mm",
    )


def test_a_trial_whose_buffer_is_damaged_or_too_short_is_refused():
    path = Path(write_trial()[1])
    data = path.read_bytes()
    path.write_bytes(flipped(data, data.index(GRADIENT.tobytes())))
    run = judge(path)
    assert (run.code, "it is damaged" in run.errors) == (2, True)

    with trace.Writer(path) as writer:
        add_step(writer)
        stored = stored_run(writer, 0)
        stored["results"][0]["shape"] = [101]
        writer.summary["module_trials"] = [{"layer": "block", "side": stored}]
    run = judge(path)
    assert (run.code, "does not fill its buffer" in run.errors) == (2, True)
