"""What transformers need of an ONNX file and of a training step."""

import shlex

import numpy as np
import onnx
import pytest
from driver import (
    compare_file,
    layers_of,
    logits_of,
    place,
    relative_error,
    run_on,
    save_tensors,
    zooparity,
)
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_models import Model

SIDES = ("reference", "onednn")
WORDS, WIDTH = 11, 8
LOWEST = np.finfo(np.float32).min


def encoder(masked=LOWEST):
    """One block of BERT, as it is exported before opset 17."""
    model = Model(opset=14, tokens=["n", "length"], mask=["n", "length"])
    model.integers = {"tokens", "mask"}
    x = model.Gather(model.weight(WORDS, WIDTH), "tokens", name="words")
    is_kept = model.Cast(model.Unsqueeze("mask", [1]), to=onnx.TensorProto.BOOL)
    query = model.MatMul(x, model.weight(WIDTH, WIDTH))
    scores = model.MatMul(query, model.Transpose(x, perm=[0, 2, 1]))
    weights = model.Softmax(model.Add(scores, model.Where(is_kept, 0.0, float(masked))), axis=-1)
    x = model.Add(x, model.MatMul(weights, x))
    centered = model.Sub(x, model.ReduceMean(x, axes=[-1]))
    variance = model.ReduceMean(model.Pow(centered, 2.0), axes=[-1])
    x = model.Div(centered, model.Sqrt(model.Add(variance, 1e-5)), name="norm")
    model.Mul(x, model.weight(WIDTH, name="norm.weight"))
    return model


@pytest.mark.parametrize("masked", [-1e4, LOWEST, -np.inf])
def test_an_encoder_gives_onnxs_outputs(masked, sides, tmp_path):
    model = encoder(masked)
    batch = {
        "tokens": model.random.integers(WORDS, size=(3, 6)),
        "mask": (np.arange(6) < [[6], [4], [1]]).astype(np.int64),
    }
    data = save_tensors(tmp_path / "batch.safetensors", **batch)
    path = model.save(tmp_path / "net.onnx")
    run = compare_file(("reference", sides[1]), model=path, data=data, keep_outputs=True, steps=2)
    assert run.code == 0, run.output + run.errors
    expected = ReferenceEvaluator(model.proto()).run(None, batch)[0]
    assert max(relative_error(logits_of(run, side), expected) for side in (0, 1)) < 1e-5
    assert {"words": "embedding", "norm": "layer_norm"}.items() <= layers_of(run).items()
    assert ("-1e38" in run.output) == (masked < -1e4)


@pytest.mark.parametrize(
    ("layer", "phase"),
    [("words", "forward"), ("words", "backward_weights"), ("norm", "backward_data")],
)
def test_a_fault_is_placed_on_seeded_tokens(layer, phase, tmp_path):
    fault = f"scaled-output:side=1,layer={layer},phase={phase}"
    run = compare_file(SIDES, model=encoder().save(tmp_path / "net.onnx"), inject=fault)
    assert place(run.report["findings"][0]) == (1, 0, layer, f"PHASE_{phase.upper()}")
    assert 'length of "tokens" open, and it is run at 32' in run.output


@pytest.mark.parametrize(
    ("token", "words"),
    [
        (WORDS, "the index 11 is outside a table of 11 rows"),
        (2**24 + 1, "beyond 2^24"),
        (3.5, "takes whole numbers, but the data have 3.5"),
    ],
)
def test_a_token_outside_the_table_is_refused(token, words, tmp_path):
    data = save_tensors(tmp_path / "batch.safetensors", tokens=[[1, token]], mask=[[1, 1]])
    run = compare_file(SIDES, model=encoder().save(tmp_path / "net.onnx"), data=data)
    assert (run.code, words in run.errors) == (2, True)


def test_an_input_that_the_batch_lacks_is_noted_or_taken_for_misnamed(tmp_path):
    path = encoder().save(tmp_path / "net.onnx")
    data = save_tensors(tmp_path / "batch.safetensors", tokens=[[1, 2]], ids=[7])
    run = compare_file(SIDES, model=path, data=data)
    assert (run.code, "so they are seeded: mask." in run.output) == (0, True)
    save_tensors(data, tokens=[[1, 2]], maks=[[1, 0]])
    run = compare_file(SIDES, model=path, data=data)
    assert run.code == 2
    assert 'its input "mask", and it has no input for their tensor "maks"' in run.errors
    run = compare_file(SIDES, model=path, data=save_tensors(data, ids=[[1, 2]], mask=[[1, 0]]))
    assert (run.code, 'no tensor named "data" or "tokens"' in run.errors) == (2, True)


def test_a_mask_of_the_batch_may_hold_minus_infinity(tmp_path):
    model = Model(x=["n", 4], mask=["n", 4])
    model.Softmax(model.Add("x", "mask"))
    path, data = model.save(tmp_path / "net.onnx"), tmp_path / "batch.safetensors"
    x = model.random.normal(size=(1, 4)).astype(np.float32)
    mask = np.array([[0, -np.inf, 0, LOWEST]], np.float32)
    save_tensors(data, x=x, mask=mask)
    run = compare_file(SIDES, model=path, data=data, keep_outputs=True)
    expected = ReferenceEvaluator(model.proto()).run(None, {"x": x, "mask": mask})[0]
    assert (run.code, relative_error(logits_of(run, 1), expected) < 1e-6) == (0, True)
    for batch in ({"x": mask, "mask": x}, {"x": x, "mask": -mask}, {"x": x, "mask": np.nan * x}):
        run = compare_file(SIDES, model=path, data=save_tensors(data, **batch))
        assert (run.code, "holds NaN or infinity" in run.errors) == (2, True)


def with_function(body, path):
    """A model that calls a function of one input twice, with two values of its attribute."""
    model = Model()
    x = model.Twice(model.Twice("x", name="first", alpha=0.5), name="second", alpha=2.0)
    proto = model.proto(x)
    for node in proto.graph.node:
        node.domain = "local"
    proto.opset_import.append(helper.make_opsetid("local", 1))
    proto.functions.append(
        helper.make_function("local", "Twice", ["a"], ["b"], body, proto.opset_import, ["alpha"])
    )
    onnx.save(proto, path)
    return proto


def test_local_functions_are_inlined(tmp_path):
    elu = helper.make_node("Elu", ["a"], ["c"], "elu")
    elu.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    proto = with_function([elu, helper.make_node("Add", ["c", "c"], ["b"])], tmp_path / "net.onnx")
    images = np.random.default_rng(1).normal(size=(2, 3, 8, 8)).astype(np.float32)
    data = save_tensors(tmp_path / "batch.safetensors", data=images)
    run = compare_file(SIDES, model=tmp_path / "net.onnx", data=data, keep_outputs=True)
    expected = ReferenceEvaluator(proto).run(None, {"x": images})[0]
    assert (run.code, relative_error(logits_of(run), expected) < 1e-6) == (0, True)
    assert {"first/elu", "second/elu"} <= layers_of(run).keys()


def test_a_function_that_calls_itself_is_refused(tmp_path):
    with_function([helper.make_node("Twice", ["a"], ["b"], domain="local")], tmp_path / "net.onnx")
    run = compare_file(SIDES, model=tmp_path / "net.onnx")
    assert (run.code, "more than 32 deep" in run.errors) == (2, True)


def losses_of_adam(weight, x, labels, is_decoupled, rate, decay, steps):
    """Of a linear classifier, by the algorithm in torch.optim's manual."""
    mean = square = 0
    for step in range(1, steps + 1):
        scores = np.exp(x @ weight.T)
        scores /= scores.sum(1, keepdims=True)
        yield -np.log(scores[np.arange(len(x)), labels]).mean()
        gradient = (scores - np.eye(len(weight))[labels]).T @ x / len(x)
        if is_decoupled:
            weight = weight * (1 - rate * decay)
        else:
            gradient += decay * weight
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        deviation = np.sqrt(square / (1 - 0.999**step))
        weight = weight - rate * mean / (1 - 0.9**step) / (deviation + 1e-8)


@pytest.mark.parametrize("optimizer", ["adam", "adamw"])
def test_adam_is_pytorchs(optimizer, sides, tmp_path):
    model = Model(x=["n", 6])
    model.Gemm("x", model.weight(5, 6, name="fc.weight"), name="fc", transB=1)
    x, labels = model.random.normal(size=(4, 6)).astype(np.float32), [0, 4, 2, 2]
    run = compare_file(
        ("reference", sides[1]),
        model=model.save(tmp_path / "net.onnx"),
        data=save_tensors(tmp_path / "batch.safetensors", data=x, label=labels),
        optimizer=optimizer,
        lr=0.1,
        weight_decay=0.3,
        steps=5,
    )
    assert run.code == 0, run.output + run.errors
    weight = model.stored["fc.weight"].astype(float)
    expected = list(losses_of_adam(weight, x, labels, optimizer == "adamw", 0.1, 0.3, 5))
    for side, tolerance in zip(run.report["sides"], (1e-9, 1e-4), strict=True):
        assert side["losses"] == pytest.approx(expected, abs=tolerance)

    # 0.1 is SGD's default, and not Adam's.
    command = shlex.split(run.output.splitlines()[-1])
    assert command[command.index("--lr") + 1] == "0.1"
    assert zooparity(*command[1:]).returncode == 0


def test_adam_has_its_own_rate_and_no_momentum():
    flags = {"model": "every_layer", "optimizer": "adamw", "image_size": 16, "batch": 2}
    assert compare_file(SIDES, **flags).report["comparison"]["lr"] == 0.001
    run = compare_file(SIDES, momentum=0.9, **flags)
    assert (run.code, "--momentum is for SGD" in run.errors) == (2, True)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("masked", [LOWEST, -np.inf])
def test_a_row_that_is_masked_whole_has_onnxs_weights(masked, tmp_path):
    """PyTorch's attention is exported so."""
    model = Model(opset=20, x=["n", 4], mask=["n", 4])
    weights = model.Softmax(model.Where(model.Greater("mask", 0.0), "x", float(masked)))
    model.Where(model.IsNaN(weights), 0.0, weights)
    mask = np.array([[0, 0, 0, 0], [1, 1, 0, 0]], np.float32)
    batch = {"x": model.random.normal(size=(2, 4)).astype(np.float32), "mask": mask}
    run = run_on(model, tmp_path, **batch)
    expected = ReferenceEvaluator(model.proto()).run(None, batch)[0]
    assert expected[0, 0] == (0 if masked == -np.inf else 0.25)
    assert (run.code, relative_error(logits_of(run, 1), expected) < 1e-6) == (0, True)


@pytest.mark.parametrize("masked", [LOWEST, -np.inf])
@pytest.mark.parametrize("form", [{}, {"detect_negative": 0}, {"detect_positive": 0}])
def test_a_masks_minus_infinity_is_infinite(masked, form, tmp_path):
    model = Model(opset=20, x=["n", 4])
    mask = np.array([0, masked, 0, masked], np.float32)
    found = [model.IsInf(each, **form) for each in (model.Add("x", mask), mask)]
    model.Add(model.Where(found[0], 5.0, "x"), model.Where(found[1], 7.0, "x"))
    x = model.random.normal(size=(2, 4)).astype(np.float32)
    run = run_on(model, tmp_path, data=x)
    expected = ReferenceEvaluator(model.proto()).run(None, {"x": x})[0]
    assert (run.code, relative_error(logits_of(run, 1), expected) < 1e-6) == (0, True)


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize(
    ("between", "is_run"),
    [
        (lambda model, x: model.Sub(model.Transpose(model.Transpose(x)), "x"), True),
        (lambda model, x: model.Mul(model.Softmax(x), 0.5), True),
        (lambda model, x: model.Mul(x, 0.5), False),
        (lambda model, x: model.Add(model.Neg(x), "x"), False),
        (lambda model, x: model.Sub("x", x), False),
    ],
)
def test_a_changed_mask_is_not_asked_whether_it_is_infinite(between, is_run, is_given, tmp_path):
    model = Model(opset=20, x=["n", 4], **({"mask": ["n", 4]} if is_given else {}))
    mask = np.array([[0, -np.inf, 0, -np.inf]] * 2, np.float32)
    scores = between(model, model.Add("x", "mask" if is_given else mask[0]))
    model.Where(model.IsInf(scores), 5.0, "x")
    batch = {"x": model.random.normal(size=(2, 4)).astype(np.float32)}
    batch |= {"mask": mask} if is_given else {}
    run = run_on(model, tmp_path, **batch)
    if is_run:
        expected = ReferenceEvaluator(model.proto()).run(None, batch)[0]
        assert (run.code, relative_error(logits_of(run, 1), expected) < 1e-6) == (0, True)
    else:
        assert (run.code, "a mask that the model has scaled or negated" in run.errors) == (2, True)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_the_softmax_of_a_row_that_is_masked_whole_is_checked(operator, tmp_path):
    model = Model(x=["n", 4])
    getattr(model, operator)(model.Add("x", np.full(4, -np.inf)), name="softmax")
    flags = {"model": model.save(tmp_path / "net.onnx"), "loss": "seeded"}
    assert compare_file(SIDES, **flags).code == 0
    run = compare_file(SIDES, inject="scaled-output:side=1,layer=softmax,phase=forward", **flags)
    assert place(run.report["findings"][0]) == (1, 0, "softmax", "PHASE_FORWARD")


def test_a_video_gives_onnxs_outputs(sides, tmp_path):
    model = Model(x=["n", 3, 5, 6, 7])
    x = model.Conv("x", model.weight(4, 3, 2, 3, 3), strides=[2, 1, 1], pads=[1, 0, 1, 0, 1, 1])
    x = model.MaxPool(model.Relu(x), kernel_shape=[1, 2, 2], strides=[1, 2, 2])
    x = model.InstanceNormalization(x, model.weight(4), model.weight(4))
    x = model.ConvTranspose(x, model.weight(4, 2, 2, 2, 2), strides=[2, 2, 2])
    model.classify(model.AveragePool(x, kernel_shape=[3, 2, 2]), 2)
    video = model.random.normal(size=(2, 3, 5, 6, 7)).astype(np.float32)
    data = save_tensors(tmp_path / "batch.safetensors", data=video)
    path = model.save(tmp_path / "net.onnx")
    run = compare_file(("reference", sides[1]), model=path, data=data, keep_outputs=True, steps=2)
    assert run.code == 0, run.output + run.errors
    expected = ReferenceEvaluator(model.proto()).run(None, {"x": video})[0]
    assert max(relative_error(logits_of(run, side), expected) for side in (0, 1)) < 1e-5


@pytest.mark.parametrize("trains", [0, 1])
def test_a_weight_may_be_standardised_as_in_bit(trains, tmp_path):
    model = Model(x=["n", 3, 5, 5])
    rows = model.Reshape(model.weight(4, 3, 3, 3, name="conv.weight"), [1, 4, 27])
    centered = model.Sub(rows, model.ReduceMean(rows, axes=[2]))
    statistics = [
        model.ReduceMean(each, axes=[0, 2], keepdims=0)
        for each in (rows, model.Mul(centered, centered))
    ]
    rows = model.BatchNormalization(
        rows, np.ones(4), np.zeros(4), *statistics, training_mode=trains
    )
    model.Conv("x", model.Reshape(rows, [4, 3, 3, 3]))
    x = model.random.normal(size=(2, 3, 5, 5)).astype(np.float32)
    flags = {"data": save_tensors(tmp_path / "batch.safetensors", data=x), "keep_outputs": True}
    weight = model.stored["conv.weight"]
    axes = {"axis": (1, 2, 3), "keepdims": True}
    weight = (weight - weight.mean(**axes)) / np.sqrt(weight.var(**axes) + 1e-5)
    patches = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    expected = np.einsum("nchwrs,kcrs->nkhw", patches, weight)
    for mode in ("inference", "training"):
        run = compare_file(SIDES, model=model.save(tmp_path / "net.onnx"), mode=mode, **flags)
        assert run.code == 0, run.output + run.errors
        assert relative_error(logits_of(run), expected) < 1e-5


def test_labels_count_beside_several_inputs(tmp_path):
    model = encoder()
    model.ReduceMean(model.nodes[-1].output[0], axes=[1], keepdims=0)
    data = save_tensors(tmp_path / "batch.safetensors", tokens=[[1, 2]], mask=[[1, 1]], label=[3])
    run = compare_file(SIDES, model=model.save(tmp_path / "net.onnx"), data=data)
    assert (run.code, run.report["comparison"]["loss"]) == (0, "LOSS_CROSS_ENTROPY")


def test_group_norm_of_opset_18_has_a_scale_for_each_group(tmp_path):
    model = Model(opset=18, x=["n", 6, 2, 2])
    model.GroupNormalization("x", [1.0, 2.0], [0.0, 5.0], num_groups=2)
    x = model.random.normal(size=(3, 2, 12)).astype(np.float32)
    run = run_on(model, tmp_path, data=x.reshape(3, 6, 2, 2))
    y = (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-5)
    assert relative_error(logits_of(run).reshape(x.shape), y * [[1], [2]] + [[0], [5]]) < 1e-6


def test_roots_and_logarithms_pass_inside_their_domain_and_say_why_not_outside(tmp_path):
    model = Model(x=["n", 40])
    positive = model.Sigmoid(model.MatMul("x", model.weight(40, 40)))
    # The square of this divisor underflows in fp32.
    inverse = model.Mul(model.Div(model.Mul(positive, 1e-25), model.Mul(positive, 1e-24)), 2.0)
    model.Sum(model.Log(positive), model.Sqrt(positive), model.Pow(positive, -0.7), inverse)
    path = model.save(tmp_path / "net.onnx")
    run = compare_file(SIDES, model=path, loss="seeded")
    assert run.code == 0, run.output
    side = "onednn:isa=auto,layout=nchw,threads=1"
    swept = zooparity("sweep", "--model", path, "--batch", 2, "--seed", 1, "--backend", side)
    assert swept.returncode == 0, swept.stdout

    model.Sqrt("x")
    run = compare_file(SIDES, model=model.save(path))
    assert (run.code, "the exact result is NaN" in run.report["reason"]) == (3, True)


@pytest.mark.parametrize("operator", ["Identity", "Tanh", "Relu", "Exp", "Neg"])
def test_an_empty_slice_may_be_concatenated(operator, tmp_path):
    """So is a rotation of all features exported, by a model that could rotate only some."""
    model = Model(x=["n", 4])
    rest = getattr(model, operator)(model.Slice("x", [4], [9], [1]))
    model.Concat(model.Neg("x"), rest, axis=1)
    run = run_on(model, tmp_path, data=np.ones((2, 4), np.float32))
    assert (run.code, logits_of(run).tolist()) == (0, [[-1] * 4] * 2)


def test_a_sum_of_one_term_calls_no_resizing(tmp_path):
    """oneDNN's writes past such an image."""
    model = Model(x=["n", 2, 1, 1])
    model.ReduceMean("x", axes=[2])
    run = compare_file(("reference", "onednn:layout=nchw"), model=model.save(tmp_path / "net.onnx"))
    assert run.code == 0, run.output + run.errors


def test_a_dilation_does_not_matter_to_a_window_of_one(tmp_path):
    model = Model(opset=19, x=["n", 16, 1, 3])
    model.AveragePool("x", kernel_shape=[1, 2], dilations=[3, 1])
    run = compare_file(SIDES, model=model.save(tmp_path / "net.onnx"))
    assert run.code == 0, run.output + run.errors
