"""Attention and RMS norm, as exporters spell them out, run as one kernel each."""

import json

import numpy as np
import pytest
from driver import (
    compare_file,
    entries,
    layers_of,
    logits_of,
    place,
    relative_error,
    save_tensors,
    zooparity,
)
from onnx.reference import ReferenceEvaluator
from onnx_models import Model

LENGTH, HEADS, WIDTH = 6, 2, 16
LOWEST = float(np.finfo(np.float32).min)
IS_EARLIER = np.tri(LENGTH, dtype=bool)
FUSED = ("reference", "onednn:fuse=on")


def padded(model, scores, masked=LOWEST):
    return model.Add(scores, model.Where(model.Greater("mask", 0.0), 0.0, masked))


def guarded(model, scores):
    weights = model.Softmax(padded(model, scores, -np.inf))
    return model.Where(model.IsNaN(weights), 0.0, weights)


# From the scores to the weights.
FORMS = {
    "vit": lambda model, scores: model.Softmax(scores),
    "bert": lambda model, scores: model.Softmax(padded(model, scores)),
    "gpt2": lambda model, scores: model.Softmax(model.Where(IS_EARLIER, scores, LOWEST)),
    "pytorch": guarded,
}


def block(weigh):
    model = Model(opset=18, x=["n", LENGTH, WIDTH], mask=["n", 1, 1, LENGTH])
    mean_square = model.ReduceMean(model.Pow("x", 2.0), [-1])
    x = model.Mul("x", model.Reciprocal(model.Sqrt(model.Add(mean_square, 1e-6))), name="norm")

    def heads(name, order):
        projected = model.MatMul(x, model.weight(WIDTH, WIDTH, name=f"{name}.weight"), name=name)
        return model.Transpose(model.Reshape(projected, [0, 0, HEADS, -1]), perm=order)

    scores = model.MatMul(heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1]))
    weights = weigh(model, model.Div(scores, 3.0))
    model.MatMul(weights, heads("value", [0, 2, 1, 3]), name="attention")
    return model


def run_block(weigh, sides, folder, lengths=(6, 4, 1), **flags):
    """The run, and ONNX's outputs."""
    model = block(weigh)
    batch = {
        "x": model.random.normal(size=(len(lengths), LENGTH, WIDTH)).astype(np.float32),
        "mask": (np.arange(LENGTH) < np.reshape(lengths, (-1, 1, 1, 1))).astype(np.float32),
    }
    data = save_tensors(folder / "batch.safetensors", **batch)
    path = model.save(folder / "net.onnx")
    run = compare_file(sides, model=path, data=data, keep_outputs=True, **flags)
    return run, ReferenceEvaluator(model.proto()).run(None, batch)[0]


def operations_of(run, layer):
    return {audit["op"] for audit in entries(run.report, "audits", side=1, layer=layer)}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("form", FORMS)
def test_fused_attention_gives_onnxs_outputs_and_trains_as_its_parts_do(form, sides, tmp_path):
    lengths = (6, 4, 0 if form == "pytorch" else 1)
    sides = ("reference", f"{sides[1]}:fuse=on")
    run, expected = run_block(FORMS[form], sides, tmp_path, lengths, steps=2)
    assert run.code == 0, run.output + run.errors
    assert relative_error(logits_of(run, 1), expected) < 1e-5
    assert layers_of(run)["norm"] == "rms_norm"
    assert "attention" in operations_of(run, "attention")
    gradients = entries(run.report, "divergences", step=0, phase="PHASE_BACKWARD_WEIGHTS")
    assert {"query", "key", "value"} <= {each["layer"] for each in gradients}
    assert max(each["relative_l2"] for each in gradients) < 1e-4


def test_a_sample_that_the_lowest_float_masks_whole_weighs_its_values_equally(sides, tmp_path):
    sides = ("reference", f"{sides[1]}:fuse=on")
    run, expected = run_block(FORMS["bert"], sides, tmp_path, (6, 0))
    assert run.code == 0, run.output + run.errors
    assert relative_error(logits_of(run, 1), expected) < 1e-5
    gradients = entries(run.report, "divergences", layer="value", phase="PHASE_BACKWARD_WEIGHTS")
    assert max(each["relative_l2"] for each in gradients) < 1e-4
    fused = entries(run.report, "audits", side=1, op="attention")
    assert max(each["smallest_scale"] for each in fused) < 1e-3


@pytest.mark.parametrize("phase", ["forward", "backward_data"])
def test_a_fault_in_fused_attention_is_placed(phase, tmp_path):
    fault = f"scaled-output:side=1,layer=attention,phase={phase}"
    run, _ = run_block(FORMS["bert"], FUSED, tmp_path, inject=fault)
    assert place(run.report["findings"][0]) == (1, 0, "attention", f"PHASE_{phase.upper()}")


def test_a_sweep_finds_onednns_wrong_gradient_of_an_rms_norm(tmp_path):
    model = Model(opset=23, x=["n", 8])
    model.RMSNormalization(model.MatMul("x", model.weight(8, 8)), model.weight(8))
    path = model.save(tmp_path / "net.onnx")
    run = compare_file(model=path, loss="seeded")
    assert run.code == 0, run.output
    if run.report["sides"][0]["environment"]["library"] != "oneDNN 3.13.4":
        pytest.skip("only that release is known to have the bug")
    side = "onednn:isa=auto,layout=nchw,threads=1"
    swept = zooparity("sweep", "--model", path, "--seed", 1, "--backend", side, "--json", "-")
    trials = [bug["trial"] for bug in json.loads(swept.stdout)["bugs"]]
    assert {(each["op"], each["phase"]) for each in trials} == {("rms_norm", "PHASE_BACKWARD_DATA")}


def test_a_mask_that_is_trained_keeps_the_parts(tmp_path):
    def weigh(model, scores):
        return model.Softmax(model.Add(scores, model.weight(HEADS, LENGTH, LENGTH, name="bias")))

    for mode, is_fused in {"training": False, "inference": True}.items():
        run, _ = run_block(weigh, FUSED, tmp_path, mode=mode)
        assert (run.code, "attention" in operations_of(run, "attention")) == (0, is_fused)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("form", ["bert", "gpt2", "pytorch"])
def test_a_mask_does_not_overflow_f16(form, tmp_path):
    sides = ("reference:dtype=f16", "reference:dtype=f16,fuse=on")
    run, expected = run_block(FORMS[form], sides, tmp_path)
    assert run.code == 0, run.output + run.errors
    assert max(relative_error(logits_of(run, side), expected) for side in (0, 1)) < 1e-2
