import itertools
import json
import math
import os
import pty
import shlex
import subprocess

import pytest
from driver import (
    CPU_SIDES,
    compare,
    compare_arguments,
    entries,
    pack_noise,
    place,
    repeatable,
    zooparity,
)

# Of two steps with seed 1. It must be the same on every machine.
PINNED_DIGEST = "229f007d6e2a3b1828a7ab15e5e4562e"


@pytest.fixture(scope="module")
def healthy():
    return compare(steps=2, momentum=0.9, weight_decay=1e-4)


def test_two_cpu_code_paths_pass(healthy):
    report = healthy.report
    assert (healthy.code, healthy.errors) == (0, "")
    assert (report["verdict"], report["findings"], report["seed"]) == ("VERDICT_PASS", [], "1")
    assert [side["backend"] for side in report["sides"]] == list(CPU_SIDES)
    for side in report["sides"]:
        assert len(side["losses"]) == 2
        assert side["environment"]["library"].startswith("oneDNN")
    kernels = [
        {
            audit["implementation"]
            for audit in entries(report, "audits", side=side, op="convolution")
        }
        for side in (0, 1)
    ]
    assert kernels[0] != kernels[1]
    assert 0 < report["sides"][1]["logits_relative_l2"][0] < 1e-3


def test_every_result_has_an_audit_on_each_side_and_a_divergence(healthy):
    def tensors(kind, side):
        found = entries(healthy.report, kind, side=side)
        return sorted((e["step"], e["layer"], e["phase"], e["tensor"]) for e in found)

    assert tensors("audits", 0) == tensors("audits", 1) == tensors("divergences", 1)
    assert {
        (phase, name) for _, layer, phase, name in tensors("audits", 0) if layer == "stem.bn"
    } == {
        *(("PHASE_FORWARD", name) for name in ("output", "mean", "variance")),
        ("PHASE_BACKWARD_DATA", "input_gradient"),
        *(("PHASE_BACKWARD_WEIGHTS", name) for name in ("gamma_gradient", "beta_gradient")),
        *(("PHASE_UPDATE", name) for name in ("gamma", "gamma_momentum", "beta", "beta_momentum")),
        *(("PHASE_UPDATE", name) for name in ("running_mean", "running_variance")),
    }


def test_the_summary_fits_a_screen_and_its_command_repeats_the_run(healthy):
    lines = healthy.output.splitlines()
    assert lines[0].startswith("PASS")
    assert len(lines) <= 24
    again = json.loads(zooparity(*shlex.split(lines[-1])[1:], "--json", "-").stdout)
    assert again["comparison"] == healthy.report["comparison"]
    assert repeatable(again) == repeatable(healthy.report)


def test_a_drawn_seed_and_an_awkward_path_are_repeatable(tmp_path):
    data = pack_noise(tmp_path, "it's $HOME é.rec")
    first = compare(seed=None, data=data, mode="inference")
    command = first.output.splitlines()[-1] + " --json -"
    again = json.loads(subprocess.run(["bash", "-c", command], capture_output=True).stdout)
    assert f"seed {first.report['seed']}," in first.output
    assert again["inputs_digest"] == first.report["inputs_digest"]


def test_the_digest_depends_on_the_seed_and_not_on_threads_sides_or_machine():
    def digest(seed, threads, sides=CPU_SIDES):
        env = {"OMP_NUM_THREADS": str(threads)}
        return compare(sides, env, seed=seed, steps=2).report["inputs_digest"]

    assert digest(1, 1) == digest(1, 5, ("onednn", "reference")) == PINNED_DIGEST
    assert digest(2, 1) != PINNED_DIGEST


def test_a_shorter_run_is_the_start_of_a_longer_one(healthy):
    short = compare(steps=1, momentum=0.9, weight_decay=1e-4).report
    assert short["divergences"] == entries(healthy.report, "divergences", step=0)


def test_a_pass_says_what_it_could_not_test():
    """With one class every gradient is zero; on the reference, exactly so."""
    fault = "scaled-output:phase=backward_weights,factor=1000"
    result = compare(("reference", "reference"), classes=1, inject=fault)
    assert result.code == 0
    gradients = entries(result.report, "audits", phase="PHASE_BACKWARD_WEIGHTS")
    assert {audit["trivial"] for audit in gradients} == {True}
    assert (
        "are zero, and so test little; this tested the libraries, and no framework; "
        "what was planted did not strike"
    ) in result.output


def test_a_report_that_cannot_be_written_hides_no_fault_and_gives_no_pass():
    for fault, code in (("scaled-output", 1), (None, 3)):
        result = compare(json="/dev/full", inject=fault)
        assert result.code == code
        assert "No space left on device" in result.errors


def test_the_reference_gives_pytorchs_losses():
    """The figures are PyTorch's, as scripts/compare_with_pytorch.py prints them."""
    flags = {"batch": 4, "image_size": 64, "classes": 1000, "steps": 3}
    result = compare(("reference", "onednn"), lr=0.01, momentum=0.9, weight_decay=1e-4, **flags)
    assert result.code == 0
    expected = [6.821607088524852, 7.214022804863111, 7.566251606400824]
    assert result.report["sides"][0]["losses"] == pytest.approx(expected, rel=1e-9)


def test_a_side_repeats_itself_and_three_sides_compare_with_the_first():
    report = compare(("onednn", "onednn", "onednn:layout=nchw")).report
    assert {entry["max_ulp"] for entry in entries(report, "divergences", side=1)} == {"0"}
    assert max(entry["relative_l2"] for entry in entries(report, "divergences", side=2)) > 0


def test_inference_runs_forward_only():
    result = compare(mode="inference", batch=1, image_size=32, steps=2)
    assert result.code == 0
    assert {audit["phase"] for audit in result.report["audits"]} == {"PHASE_FORWARD"}


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("phase", ["forward", "backward_data", "backward_weights"])
def test_a_convolution_scaled_by_a_thousandth_is_placed(side, phase):
    layer = "stage2.block1.conv1"
    result = compare(inject=f"scaled-output:side={side},layer={layer},phase={phase}")
    assert (result.code, result.report["verdict"]) == (1, "VERDICT_FAIL")
    [finding] = result.report["findings"]
    assert place(finding) == (side, 0, layer, f"PHASE_{phase.upper()}")
    assert (finding["kind"], finding["op"]) == ("FINDING_KIND_WRONG", "convolution")
    assert finding["worst_value"] / finding["worst_exact"] == pytest.approx(1.001, abs=1e-5)
    assert f"side {side} ({CPU_SIDES[side]}), step 0, {layer}, {phase}" in result.output


@pytest.mark.parametrize("side", [0, 1])
def test_a_thousandth_shows_in_every_convolution_at_full_size(sides, photos, side):
    """Each operation is judged on its own inputs, so all can be spoiled in one run. Each element of
    the first layer's weight gradient adds up 125,440 products."""
    rows = [line.split() for line in zooparity("models", "resnet18_v1").stdout.splitlines()]
    layers = [row[0] for row in rows if row[1:2] == ["convolution"]]
    places = set(itertools.product(layers, ("forward", "backward_data", "backward_weights")))
    places.remove(("stem.conv", "backward_data"))
    sizes = {"batch": 10, "image_size": 224, "classes": 1000}
    arguments = compare_arguments(sides, data=photos, json="-", no_reproducers=True, **sizes)
    for layer, phase in sorted(places):
        arguments += ["--inject", f"scaled-output:side={side},layer={layer},phase={phase}"]
    done = zooparity(*arguments)
    assert done.returncode == 1
    findings = json.loads(done.stdout)["findings"]
    print("faintest:", min((each["ratio"], each["layer"], each["phase"]) for each in findings))
    assert set(map(place, findings)) == {
        (side, 0, layer, f"PHASE_{phase.upper()}") for layer, phase in places
    }


def test_a_full_audit_finds_what_the_usual_one_does_and_is_sharper():
    usual, full = (
        compare(inject="stray-element:layer=stage2.block1.conv1", full_audit=flag)
        for flag in (None, True)
    )
    assert usual.report["findings"][0]["layer"] == "stage2.block1.conv1"
    assert usual.report["findings"] == full.report["findings"]
    assert not entries(full.report, "audits", by_bands=True)
    pairs = list(zip(usual.report["audits"], full.report["audits"], strict=True))
    assert all(a["fingerprint"] == b["fingerprint"] for a, b in pairs)
    gains = [a["smallest_element"] / b["smallest_element"] for a, b in pairs if a["by_bands"]]
    assert min(gains) > 1


def test_the_mxnet_preset_prints_its_figure_and_keeps_noise_out_of_the_list():
    result = compare(preset="mxnet-test-training", model="resnet50_v1", image_size=64, steps=2)
    assert result.code == 0
    error = result.report["sides"][1]["mxnet_error"]
    assert 0 < error < 1
    assert f"Error {error:.6g}" in result.output
    # Each of the 32 biases before a batch norm has a gradient of zero, and starts at zero.
    noise = entries(result.report, "divergences", noise=True)
    assert {entry["tensor"] for entry in noise} == {"bias_gradient", "bias"}
    assert len(noise) == 2 * 2 * 32
    assert "bias" not in result.output


def test_training_that_overflows_gives_no_verdict_and_no_blame():
    result = compare(lr=1e30, steps=4)
    assert (result.code, result.report["verdict"]) == (3, "VERDICT_INCONCLUSIVE")
    assert result.report["findings"] == []
    assert "overflowed" in result.output


def test_cudnn_without_a_gpu_says_why_and_suggests_two_cpu_sides():
    result = compare((), {"CUDA_VISIBLE_DEVICES": ""})
    assert (result.code, result.report["verdict"]) == (3, "VERDICT_INCONCLUSIVE")
    assert "side 1 (cudnn) is unavailable: " in result.output
    assert "--backend onednn --backend onednn:layout=nchw" in result.output


def test_a_judge_that_is_told_to_use_a_gpu_and_has_none_says_so():
    result = compare(env={"CUDA_VISIBLE_DEVICES": ""}, judge="gpu")
    assert (result.code, result.report["findings"]) == (3, [])
    assert "the judge cannot use a GPU: " in result.output


def test_an_inherited_environment_neither_hangs_nor_loosens_onednn():
    env = {"OMP_DYNAMIC": "true", "OMP_NUM_THREADS": "4", "OMP_THREAD_LIMIT": "2"}
    assert compare(env={**env, "ONEDNN_DEFAULT_FPMATH_MODE": "BF16"}, timeout=60).code == 0


def test_progress_shows_on_a_terminal():
    ours, theirs = pty.openpty()
    command = ["zooparity", *compare_arguments()]
    env = {**os.environ, "TERM": "xterm"}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=env, check=True)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"] step 0: judging" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_real_photographs_pass(photos):
    result = compare(data=photos, classes=None, batch=4, image_size=96, steps=2)
    assert result.code == 0
    assert result.report["sides"][0]["losses"][0] == pytest.approx(math.log(1000), abs=1)


def test_gradients_that_vanish_pass(public_data):
    """All these records have one label, which a single update learns."""
    result = compare(data=public_data / "rec/readtome/validation.rec", classes=None, steps=4)
    assert result.code == 0
    assert result.report["sides"][0]["losses"][-1] < 1e-3


def test_models_and_backends_are_listed():
    assert len(zooparity("models").stdout.splitlines()) == 1 + 60
    assert "stage4.layer16.concat" in zooparity("models", "densenet121").stdout
    backends = zooparity("backends").stdout
    assert "onednn: available" in backends
    assert "math=fp32" in backends


def test_dropout_masks_are_inputs_and_the_same_on_each_side():
    plain, dropped, again = (compare(dropout=p).report for p in (0, 0.5, 0.5))
    assert plain["inputs_digest"] != dropped["inputs_digest"] == again["inputs_digest"]
    assert plain["sides"][0]["losses"] != dropped["sides"][0]["losses"]
    divergences = entries(dropped, "divergences", op="dropout")
    assert [divergence["relative_l2"] < 1e-3 for divergence in divergences] == [True, True]
    assert not entries(compare(dropout=0.5, mode="inference").report, "audits", op="dropout")
