"""The main job: oneDNN against cuDNN. With -s, the full-size tests print their figures."""

import pytest
from driver import CPU_SIDES, compare, entries, place, zooparity

pytestmark = pytest.mark.usefixtures("gpu")

SIDES = ("onednn", "cudnn")
FULL_SIZE = {"batch": 10, "image_size": 224, "classes": 1000}
MODELS = [line.split()[0] for line in zooparity("models").stdout.splitlines()[1:]]


def worst_ratios(report):
    sides = range(len(report["sides"]))
    return [round(max(a["ratio"] for a in entries(report, "audits", side=i)), 2) for i in sides]


def test_deterministic_engines_repeat_their_bits():
    result = compare(["cudnn:deterministic=on"] * 2, image_size=96, steps=2)
    assert result.code == 0
    assert {entry["max_ulp"] for entry in result.report["divergences"]} == {"0"}


def test_only_the_sides_option_decides_on_tf32():
    sides = ("cudnn", "cudnn:math=tf32")
    report = compare(sides, {"NVIDIA_TF32_OVERRIDE": "0"}, image_size=96).report
    assert report["verdict"] == "VERDICT_PASS"
    assert not entries(report, "audits", side=0, precision="PRECISION_TF32")
    narrowed = entries(report, "audits", side=1, precision="PRECISION_TF32")
    assert max(audit["relative_error"] for audit in narrowed) > 1e-4


@pytest.mark.parametrize(
    ("flags", "is_used"),
    [
        ({}, False),
        ({"judge": "gpu"}, True),
        ({"judge": "gpu", "sides": CPU_SIDES}, True),
        ({"steps": 4}, True),
        ({"steps": 4, "judge": "cpu"}, False),
        ({"steps": 4, "sides": CPU_SIDES}, False),
    ],
)
def test_the_judge_takes_a_gpu_for_a_long_run_beside_one_or_when_told(flags, is_used):
    result = compare(**{"sides": SIDES, **flags})
    assert result.code == 0, result.output
    assert bool(entries(result.report, "audits", on_gpu=True)) == is_used


def test_a_finding_is_the_same_wherever_the_judge_works():
    sides, fault = ("onednn", "cudnn:deterministic=on"), "scaled-output:side=1"
    on_cpu, on_gpu = (
        compare(sides, steps=2, inject=fault, judge=judge, no_reproducers=True).report["findings"]
        for judge in ("cpu", "gpu")
    )
    assert on_cpu
    assert on_gpu == on_cpu


def test_a_gpu_that_is_not_there_gives_no_verdict():
    result = compare(("onednn", "cudnn:device=200"))
    assert result.code == 3
    assert "there is no GPU 200" in result.output


@pytest.mark.full_size
@pytest.mark.parametrize("model", ["resnet18_v1", "resnet50_v1", "resnet50_v2", "densenet121"])
def test_two_steps_pass_on_photographs_in_fp32_and_tf32(server, photos, model):
    sides = (*SIDES, "cudnn:math=tf32")
    result = compare(sides, server=server.address, model=model, data=photos, steps=2, **FULL_SIZE)
    assert result.code == 0, result.output
    report = result.report
    fp32, tf32 = (report["sides"][side]["logits_relative_l2"] for side in (1, 2))
    print(model, "logits", fp32, tf32, "ratios", worst_ratios(report), report["timings"])
    assert fp32[0] < 1e-4
    assert tf32[0] >= 30 * fp32[0]
    assert entries(report, "audits", side=2, op="convolution", precision="PRECISION_TF32")
    gradients = entries(report, "audits", tensor="weight_gradient")
    assert {gradient["step"] for gradient in gradients} == {0, 1}
    assert [place(gradient) for gradient in gradients if gradient["trivial"]] == []


@pytest.mark.full_size
@pytest.mark.parametrize("model", MODELS)
def test_every_model_passes(server, photos, model):
    flags = {**FULL_SIZE, "batch": 2}
    result = compare(SIDES, server=server.address, model=model, data=photos, **flags)
    assert result.code == 0, result.output
    print(model, "ratios", worst_ratios(result.report), result.report["timings"])
