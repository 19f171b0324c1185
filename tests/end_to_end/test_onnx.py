"""What whole models need beyond single operators, which have ONNX's own cases."""

import shlex

import numpy as np
import onnx
import pytest
from driver import (
    compare_file,
    entries,
    layers_of,
    logits_of,
    pack_noise,
    place,
    relative_error,
    save_tensors,
    zooparity,
)
from onnx.reference import ReferenceEvaluator
from onnx_models import Model, save_with_external_data, small_classifier


def updated_in(run):
    return {audit["layer"] for audit in entries(run.report, "audits", side=0, op="sgd")}


def refusal_of(**flags):
    run = compare_file(**flags)
    assert run.code == 2, run.output
    return run.errors


def test_spelt_out_activations_are_one_kernel_each(sides, tmp_path):
    model = Model(opset=13)
    x = model.Conv("x", model.weight(4, 3, 1, 1))
    x = model.Mul(model.Sigmoid(x), x, name="silu")
    erf = model.Add(model.Erf(model.Div(x, np.sqrt(2))), 1.0)
    x = model.Mul(model.Mul(x, erf), 0.5, name="gelu")
    x = model.Mul(x, model.HardSigmoid(x, alpha=1 / 6), name="swish")
    # This one has ONNX's slope of 0.2, and so is no hard swish.
    model.classify(model.Mul(x, model.HardSigmoid(x), name="gated"), 4)
    images = model.random.normal(size=(2, 3, 8, 8)).astype(np.float32)
    data = save_tensors(tmp_path / "batch.safetensors", data=images, label=[0, 4])
    run = compare_file(sides, model=model.save(tmp_path / "net.onnx"), data=data, keep_outputs=True)
    assert run.code == 0, run.output + run.errors
    wanted = {"silu": "silu", "gelu": "gelu", "swish": "hard_swish", "gated": "multiply"}
    assert wanted.items() <= layers_of(run).items()
    expected = ReferenceEvaluator(model.proto()).run(None, {"x": images})[0]
    assert relative_error(logits_of(run, side=1), expected) < 1e-5


@pytest.mark.parametrize("target", [[1, -1], [1, 192], [-1, 192], [0, -1]])
def test_a_batch_that_is_baked_in_gives_way(target, tmp_path):
    model = Model(x=[1, 3, 8, 8])
    model.Softmax(model.MatMul(model.Reshape("x", target), model.weight(192, 6)))
    run = compare_file(model=model.save(tmp_path / "net.onnx"), keep_outputs=True)
    assert (run.code, logits_of(run).shape) == (0, (10, 6))
    assert "softmax" not in layers_of(run).values()
    assert run.report["comparison"]["image_size"] == 8


def grouped(model):
    """Attention within each group of channels, which joins the groups to the batch."""
    groups = model.Reshape("x", [2, -1, 8, 8])
    return model.Reshape(model.Mul(groups, model.ReduceMean(groups, axes=[1])), [1, 4, 8, 8])


def shuffled(model):
    """A channel shuffle that moves the batch to the second axis."""
    pairs = model.Transpose(model.Reshape("x", [2, 2, 64]), perm=[1, 0, 2])
    return model.Gather(model.Reshape(pairs, [2, 1, 2, 8, 8]), 1)


@pytest.mark.parametrize("build", [grouped, shuffled])
def test_samples_stay_apart_at_another_batch(build, tmp_path):
    model = Model(x=[1, 4, 8, 8])
    build(model)
    images = model.random.normal(size=(3, 4, 8, 8)).astype(np.float32)
    data = save_tensors(tmp_path / "batch.safetensors", data=images)
    run = compare_file(model=model.save(tmp_path / "net.onnx"), data=data, keep_outputs=True)
    evaluate = ReferenceEvaluator(model.proto()).run
    expected = np.concatenate([evaluate(None, {"x": image[None]})[0] for image in images])
    assert relative_error(logits_of(run), expected) < 1e-6


def test_another_image_size_is_noted_or_refused(tmp_path):
    path = small_classifier().save(tmp_path / "net.onnx")
    assert "exported for an input of Nx3x8x8" in compare_file(model=path, image_size=12).output
    model = Model(x=[1, 3, 8, 8])
    model.MatMul(model.Reshape("x", [-1, 192]), model.weight(192, 5))
    proto = onnx.shape_inference.infer_shapes(model.proto())
    onnx.save(proto, path)
    assert "gives an output of 4x5" in refusal_of(model=path, image_size=16)


def test_pytorchs_lrn_and_stochastic_depth_are_recognised(sides, tmp_path):
    model = Model(x=[2, 4, 8, 8])
    x = model.Conv("x", model.weight(4, 4, 1, 1))
    squares = model.Pad(model.Reshape(model.Mul(x, x), [2, 1, 4, 8, -1]), [0, 0, 1, 0, 0] * 2)
    means = model.Squeeze(model.AveragePool(squares, kernel_shape=[3, 1, 1]), [1])
    x = model.Div(x, model.Pow(model.Add(model.Mul(means, 0.5), 2.0), 0.75), name="lrn")
    mask = model.Less(model.RandomUniformLike(np.zeros((2, 1, 1, 1))), 0.5, name="mask")
    model.Mul(x, model.Div(model.Cast(mask, to=onnx.TensorProto.FLOAT), 0.5))
    images = model.random.normal(size=(2, 4, 8, 8)).astype(np.float32)
    expected = np.tile(ReferenceEvaluator(model.proto(x)).run(None, {"x": images})[0], (8, 1, 1, 1))
    data = save_tensors(tmp_path / "batch.safetensors", data=np.tile(images, (8, 1, 1, 1)))
    flags = {"model": model.save(tmp_path / "net.onnx"), "data": data, "keep_outputs": True}
    assert (
        relative_error(logits_of(compare_file(sides, mode="inference", **flags)), expected) < 1e-6
    )
    run = compare_file(sides, **flags)
    assert (run.code, layers_of(run)["lrn"], layers_of(run)["mask"]) == (0, "lrn", "dropout")
    assert set(np.round(logits_of(run) / expected, 3).flat) == {0, 2}


def test_a_model_that_needs_its_own_batch_keeps_it(tmp_path):
    model = Model(x=[2, 3, 8, 8])
    model.classify(model.Add("x", model.weight(2, 3, 1, 1)), 3)
    path = model.save(tmp_path / "net.onnx")
    run = compare_file(model=path)
    assert (run.code, run.report["comparison"]["batch"]) == (0, 2)
    assert "cannot combine 3x3x8x8 with 2x3x1x1" in refusal_of(model=path, batch=3)


def test_several_inputs_and_outputs_train_against_a_seeded_gradient(sides, tmp_path):
    model = Model(x=["n", 3, 8, 6], depth=["n", 1, 8, 6])
    x = model.Conv(model.Concat("x", "depth", axis=1), model.weight(4, 4, 1, 1), name="conv")
    masks = model.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    path = model.save(tmp_path / "net.onnx", masks, model.classify(x, 4))
    run = compare_file(sides, model=path, steps=2, keep_outputs=True)
    assert (run.code, run.report["comparison"]["loss"]) == (0, "LOSS_SEEDED")
    assert [logits_of(run, output=i).shape for i in (0, 1)] == [(10, 4, 16, 12), (10, 5)]
    assert updated_in(run) == {"conv", "fc"}
    fault = "scaled-output:side=1,layer=conv,phase=backward_weights"
    found = compare_file(sides, model=path, inject=fault).report["findings"][0]
    assert place(found) == (1, 0, "conv", "PHASE_BACKWARD_WEIGHTS")


def test_a_backbone_needs_no_labels(tmp_path):
    model = Model()
    x = model.Conv("x", model.weight(3, 3, 1, 1))
    model.Flatten(model.GlobalAveragePool(model.Relu(model.Add(x, "x"))))
    flags = {"model": model.save(tmp_path / "net.onnx"), "data": pack_noise(tmp_path)}
    assert compare_file(**flags).report["comparison"]["loss"] == "LOSS_SEEDED"
    assert "label 3 is out of range" in refusal_of(**flags, loss="cross-entropy")


def test_constants_learn_unless_they_prepare_the_input(tmp_path):
    model = Model()
    x = model.Sub("x", model.weight(1, 3, 1, 1), name="center")
    shared = model.weight(3, 3, 1, 1)
    x = model.Conv(model.Conv(x, shared, name="first"), shared, name="second")
    x = model.Mul(x, model.Unsqueeze(model.weight(3), [1, 2]), name="scale")
    x = model.Concat(model.Add(x, 3.0, name="shift"), model.ConstantOfShape(model.Shape(x)), axis=1)
    model.classify(x, 6)
    run = compare_file(model=model.save(tmp_path / "net.onnx"))
    assert updated_in(run) == {"first", "second", "scale/operand", "fc"}


@pytest.mark.parametrize("shape", [["n", 1, 12, 9], ["n", 3, "h", "w"]])
def test_images_take_the_models_shape(shape, tmp_path):
    path = small_classifier(x=shape).save(tmp_path / "net.onnx")
    run = compare_file(model=path, data=pack_noise(tmp_path), batch=2)
    assert run.code == 0, run.output + run.errors
    command = shlex.split(run.output.splitlines()[-1])
    assert zooparity(*command[1:], "--json", tmp_path / "again.json").returncode == 0
    assert run.report["inputs_digest"] in (tmp_path / "again.json").read_text()


def test_all_that_is_unsupported_is_named_at_once(tmp_path):
    model = Model()
    x = model.Tan(model.Tan("x", name="tan1"), name="tan2")
    x = model.LRN(model.Floor(model.Det(x, name="det"), name="floor"), size=4, name="lrn")
    unused = model.Acos("x", name="unused")
    errors = refusal_of(model=model.save(tmp_path / "net.onnx", x))
    for words in ("Tan (nodes tan1, tan2)", "Det (node det)", "Floor (node floor)", "even size"):
        assert words in errors
    assert "Acos" not in errors
    # An output after the first is left out if it cannot be computed.
    run = compare_file(model=model.save(tmp_path / "net.onnx", model.classify("x", 3), unused))
    assert (run.code, unused in run.report["notes"][0]) == (0, True)


def test_names_stay_text(tmp_path):
    model = Model()
    names = ["loss", "data", "data", "schicht/größe \x1b[2J", "n" * 5000]
    x = "x"
    for name in names:
        x = model.Relu(x, name=name)
    run = compare_file(model=model.save(tmp_path / "net.onnx"))
    assert (run.code, "\x1b" in run.output) == (0, False)
    relus = [layer for layer, op in layers_of(run).items() if op == "relu"]
    assert relus[:4] == ["loss#2", "data#2", "data#3", "schicht/größe \\x1b[2J"]
    assert len(relus[4]) < 210


def test_external_data_stay_in_the_models_folder(tmp_path):
    (tmp_path / "model").mkdir()
    path = save_with_external_data(small_classifier(), tmp_path / "model/net.onnx")
    data = tmp_path / "model/net.data"
    assert compare_file(model=path).code == 0
    data.write_bytes(data.read_bytes()[:-1])
    assert "net.data is truncated" in refusal_of(model=path)
    data.rename(tmp_path / "net.data")
    assert "net.data: cannot open it" in refusal_of(model=path)
    data.symlink_to(tmp_path / "net.data")
    assert "must lie in the model's folder" in refusal_of(model=path)
    proto = onnx.load(path, load_external_data=False)
    for location in ("../net.data", str(tmp_path / "net.data")):
        proto.graph.initializer[0].external_data[0].value = location
        path.write_bytes(proto.SerializeToString())
        assert "must lie in the model's folder" in refusal_of(model=path)


def test_a_model_hubs_links_are_followed(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    save_with_external_data(small_classifier(), tmp_path / "blobs/net.onnx")
    for name in ("net.onnx", "net.data"):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert compare_file(model=tmp_path / "snapshot/net.onnx").code == 0


def test_damage_and_excess_are_refused(tmp_path):
    path = small_classifier().save(tmp_path / "net.onnx")
    path.write_bytes(path.read_bytes()[:-40])
    assert "truncated or damaged" in refusal_of(model=path)

    model = Model()
    model.Add("x", model.ConstantOfShape([1 << 20, 1 << 20, 1, 1]))
    assert "over the limit of 268435456 elements" in refusal_of(model=model.save(path))

    model = Model()
    model.Add("x", model.Relu("t1"))
    assert "depends on its own result" in refusal_of(model=model.save(path))

    model = small_classifier()
    model.stored["conv.weight"][0] = np.nan
    assert "conv.weight holds NaN" in refusal_of(model=model.save(path))


def test_weights_replace_the_files_own(tmp_path):
    model = small_classifier()
    flags = {"model": model.save(tmp_path / "net.onnx"), "mode": "inference", "keep_outputs": True}
    doubled = {name: 2 * array for name, array in model.stored.items()}
    weights = save_tensors(tmp_path / "weights.safetensors", **doubled)
    own, replaced = (logits_of(compare_file(**flags, weights=file)) for file in (None, weights))
    assert relative_error(replaced, 4 * own) < 1e-6
    save_tensors(weights, **{"conv.weight": np.zeros((4, 3, 1, 1)), "spare": [1.0]})
    errors = refusal_of(**flags, weights=weights)
    assert "1 missing: fc.weight; 1 misshapen: conv.weight (4x3x1x1, where" in errors
    assert "1 extra: spare" in errors


@pytest.mark.parametrize(
    ("tensors", "flags", "words"),
    [
        ({"images": np.zeros((2, 3, 8, 8))}, {}, 'has no tensor named "data"'),
        ({"data": np.zeros((2, 3, 8))}, {}, "has 4 axes, but the data are 2x3x8"),
        ({"data": np.zeros((2, 1, 8, 8))}, {}, "does not fit an input of 2x1x8x8"),
        ({"data": np.zeros((2, 3, 8, 8)), "label": [0, 5]}, {}, "the label of sample 1 is 5"),
        ({"data": np.zeros((2, 3, 8, 8)), "label": [0]}, {}, "one class number for each of 2"),
        ({"data": np.full((2, 3, 8, 8), np.inf)}, {}, "holds NaN or infinity"),
        ({"data": np.zeros((2, 3, 8, 8))}, {"batch": 3}, "leave out --batch"),
        ({"data": np.zeros((2, 3, 8, 8))}, {"mean": 0.5}, "are used as they are"),
    ],
)
def test_a_batch_must_fit_the_model(tensors, flags, words, tmp_path):
    data = save_tensors(tmp_path / "batch.safetensors", **tensors)
    path = small_classifier().save(tmp_path / "net.onnx")
    assert words in refusal_of(model=path, data=data, **flags)


def test_models_lists_a_files_layers(tmp_path):
    listing = zooparity("models", small_classifier().save(tmp_path / "net.onnx")).stdout
    assert ["conv", "convolution", "10x4x6x6"] in [line.split() for line in listing.splitlines()]


@pytest.mark.parametrize("operator", ["Det", "Cast"])
def test_a_model_that_cannot_be_expressed_is_pointed_to_pytorch(tmp_path, operator):
    """No Det is supported, and no Cast of computed floats to integers."""
    model = Model()
    x = model.Det("x") if operator == "Det" else model.Cast("x", to=onnx.TensorProto.INT64)
    assert "zooparity.torch.compare" in refusal_of(model=model.save(tmp_path / "net.onnx", x))


def test_a_damaged_file_is_not_pointed_to_pytorch(tmp_path):
    (tmp_path / "net.onnx").write_bytes(b"\x08" * 99)
    assert "zooparity.torch" not in refusal_of(model=tmp_path / "net.onnx")
