"""A model trains as its file means it to, or the report says what changed."""

import json

import numpy as np
import onnx
import pytest
from driver import compare_file, entries, save_tensors
from onnx_models import Model, small_classifier

RANDOM = np.random.default_rng(2)
X, LABELS = RANDOM.normal(size=(4, 3)).astype(np.float32), [0, 1, 2, 1]
SGD = {"steps": 3, "lr": 0.5, "weight_decay": 0.1, "momentum": 0}


def random(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def expected_losses(forward, weights, rates=None, decays=None):
    """Of SGD on the cross-entropy, with gradients from finite differences."""

    def loss():
        logits = forward(X.astype(float), **weights)
        return np.mean(np.log(np.exp(logits).sum(1)) - logits[range(len(X)), LABELS])

    def gradient(array):
        slopes = np.zeros_like(array)
        for i in np.ndindex(array.shape):
            for sign in (1, -1):
                array[i] += sign * 1e-6
                slopes[i] += sign * loss() / 2e-6
                array[i] -= sign * 1e-6
        return slopes

    weights = {name: np.array(array, float) for name, array in weights.items()}
    losses = []
    for _ in range(SGD["steps"]):
        losses.append(loss())
        for name, slopes in [(name, gradient(array)) for name, array in weights.items()]:
            decay = SGD["weight_decay"] * (decays or {}).get(name, 1) * weights[name]
            weights[name] -= SGD["lr"] * (rates or {}).get(name, 1) * (slopes + decay)
    return losses


def train(path, sides=("reference", "onednn"), **flags):
    data = save_tensors(path.parent / "batch.safetensors", data=X, label=LABELS)
    run = compare_file(sides, model=path, data=data, **SGD, **flags)
    assert run.code == 0, run.output + run.errors
    return run


def assert_losses(run, expected, tolerance=1e-4):
    for side in run.report["sides"]:
        assert side["losses"] == pytest.approx(expected, rel=tolerance)


def note_with(run, words):
    """It is in the report and on the screen."""
    assert run.code == 0, run.output + run.errors
    [note] = [note for note in run.report["notes"] if words in note]
    assert " ".join(note.split()) in " ".join(run.output.split())
    return note


def save_symbol(folder, weights, layers, **attributes):
    """Each layer is an operator, its attributes and its weights' names, and reads the last."""
    names = ["data", *dict.fromkeys(name for _, _, *own in layers for name in own)]
    nodes = [{"op": "null", "name": n, "attrs": attributes.get(n, {}), "inputs": []} for n in names]
    for i, (op, attrs, *own) in enumerate(layers):
        inputs = [len(nodes) - 1 if i else 0, *map(names.index, own)]
        nodes.append(
            {"op": op, "name": f"l{i}", "attrs": attrs, "inputs": [[n, 0] for n in inputs]}
        )
    path = folder / "net-symbol.json"
    path.write_text(json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0]]}))
    return path, weights and save_tensors(folder / "weights.safetensors", **weights)


DENSE = ("FullyConnected", {"num_hidden": "3", "no_bias": "True"})
TANH = ("Activation", {"act_type": "tanh"})


def test_a_shared_onnx_weight_stays_tied_also_where_it_is_transposed(sides, tmp_path):
    model, weights = Model(x=["n", 3]), {"weight": random(3, 5), "bias": random(5)}
    weight, bias = (model.store(array, name) for name, array in weights.items())
    x = model.Tanh(model.Gemm("x", weight, bias))
    x = model.Gemm(model.Tanh(model.Add(x, bias)), weight, transB=1)
    model.MatMul(model.MatMul(x, weight), model.Transpose(weight))

    def forward(x, weight, bias):
        return np.tanh(np.tanh(x @ weight + bias) + bias) @ weight.T @ weight @ weight.T

    path, expected = model.save(tmp_path / "net.onnx"), expected_losses(forward, weights)
    run = train(path, ("reference", sides[1]))
    assert_losses(run, expected, 1e-3)
    assert run.report["notes"] == []


def test_tied_convolutions_stay_equal_in_16_bits_and_with_momentum(sides, tmp_path):
    model = Model(x=["n", 8, 6, 6])
    weight = model.weight(8, 8, 3, 3, name="weight")
    x = model.Conv(model.Relu(model.Conv("x", weight, name="first")), weight, name="second")
    model.classify(x, 8)
    both = (sides[1], "reference:dtype=f16,fuse=on")
    run = compare_file(both, model=model.save(tmp_path / "net.onnx"), steps=2, momentum=0.9)
    assert run.code == 0, run.output + run.errors
    apart = entries(run.report, "divergences", step=1, phase="PHASE_UPDATE", tensor="weight")
    distances = {entry["layer"]: entry["relative_l2"] for entry in apart}
    assert 0 < distances["first"] == pytest.approx(distances["second"], rel=1e-6)
    assert distances["first"] < 1e-2


def test_a_constant_that_an_exporter_may_have_merged_is_untied_and_noted(tmp_path):
    model, first, second = Model(x=["n", 3]), random(3, 3), random(3, 3)
    bias = model.store(np.zeros(3), "bias")
    x = model.Tanh(model.Gemm("x", model.store(first, "a.weight"), bias))
    model.Gemm(x, model.store(second, "b.weight"), bias)
    run = train(model.save(tmp_path / "net.onnx"))
    weights = {"a": first, "b": second, "c": np.zeros(3), "d": np.zeros(3)}
    assert_losses(run, expected_losses(lambda x, a, b, c, d: np.tanh(x @ a + c) @ b + d, weights))
    assert note_with(run, "untied").endswith(": bias.")


def with_buffers():
    model = Model(x=["n", 3])
    weights = {"w": random(3, 3), "gain": np.float32(1.5), "offset": random(3), "mix": random(3, 3)}
    for name, array in weights.items():
        model.store(array, name)
    model.MatMul(model.Add(model.Mul(model.MatMul("x", "w"), "gain"), "offset"), "mix")
    return model.proto(), weights, lambda x, w, gain, offset, mix: (x @ w * gain + offset) @ mix


@pytest.mark.parametrize(
    "entry",
    ["\nx_{1}: {0} target='{1}'", "InputSpec(kind=<InputKind.{0}: 2>, arg=A(), target='{1}'), "],
)
def test_pytorchs_signature_says_what_is_trained(entry, tmp_path):
    proto, weights, forward = with_buffers()
    kinds = {"w": "PARAMETER", "gain": "PARAMETER", "offset": "BUFFER", "mix": "CONSTANT_TENSOR"}
    proto.graph.metadata_props.add(
        key="pkg.torch.export.ExportedProgram.graph_signature",
        value="".join(entry.format(kind, name) for name, kind in kinds.items()),
    )
    onnx.save(proto, tmp_path / "net.onnx")
    run = train(tmp_path / "net.onnx")
    assert_losses(run, expected_losses(forward, weights, rates={"offset": 0, "mix": 0}))
    assert run.report["notes"] == []


def save_as_folded(model, path, parameters, sources):
    """With the metadata of PyTorch's default exporter. `sources` is by initializer."""
    proto = model.proto()
    proto.graph.metadata_props.add(
        key="pkg.torch.export.ExportedProgram.graph_signature",
        value="".join(f"\np_{name}: PARAMETER target='{name}'" for name in parameters),
    )
    for name, names in sources.items():
        proto.graph.value_info.add(name=name).metadata_props.add(
            key="pkg.onnxscript.optimizer.folded_from", value=repr(names)
        )
    onnx.save(proto, path)
    return path


def test_what_the_exporter_has_folded_is_trained_as_its_sources_are(tmp_path):
    model = Model(x=["n", 3])
    w, cosines = random(3, 3), random(3)
    x = model.MatMul("x", model.store(w, "w"))
    x = model.Mul(model.Mul(x, model.store(cosines, "cos")), model.store([0.5], "val_1"))
    model.MatMul(x, model.store(w.T, "val_2"))
    sources = {"cos": ["arange", "val_0"], "val_1": ["val_0"], "val_2": ["w"]}
    run = train(save_as_folded(model, tmp_path / "net.onnx", ["w"], sources))
    assert_losses(run, expected_losses(lambda x, w: (x @ w * cosines / 2) @ w.T, {"w": w}))
    assert run.report["notes"] == []


def test_a_parameter_that_the_exporter_has_folded_is_noted(tmp_path):
    model = Model(x=["n", 3])
    w = random(3, 3)
    x = model.Mul(model.MatMul("x", model.store(w, "w")), model.store(1 + random(3), "val_1"))
    model.MatMul(x, model.store(abs(w), "val_2"))
    sources = {"val_1": ["gain", "val_0"], "val_2": ["w"]}
    run = train(save_as_folded(model, tmp_path / "net.onnx", ["w", "gain"], sources))
    assert note_with(run, "is folded").endswith(": gain.")
    assert note_with(run, "untied").endswith(": w.")


@pytest.mark.parametrize("is_spelt_out", [False, True])
def test_weight_norm_trains_no_square(is_spelt_out, tmp_path):
    """Small squares would turn negative under their root."""
    model = Model(x=["n", 3])
    v, g = random(3, 3) / 10, random(1, 3)
    model.store(v, "v")
    if is_spelt_out:
        norm = model.Sqrt(model.ReduceSum(model.Pow("v", 2.0), [0]))
    else:
        norm = model.ReduceL2("v", axes=[0])
    model.MatMul("x", model.Mul("v", model.Div(model.store(g, "g"), norm)))
    run = train(model.save(tmp_path / "net.onnx"))
    if is_spelt_out:
        folded = v * g / np.linalg.norm(v, axis=0)
        assert_losses(run, expected_losses(lambda x, w: x @ w, {"w": folded}))
        assert note_with(run, "is folded")
    else:
        weights = {"v": v, "g": g}
        assert_losses(
            run, expected_losses(lambda x, v, g: x @ (v * g / np.linalg.norm(v, axis=0)), weights)
        )


def test_a_marked_parameter_is_trained_wherever_it_stands(tmp_path):
    model = Model(x=["n", 3])
    weights = {"shift": random(1, 3), "p": 2 + abs(random(3))}
    x = model.Add("x", model.store(weights["shift"], "view"))
    model.Mul(model.Tanh(model.Div(x, model.store(weights["p"], "p"))), "p")
    path = save_as_folded(model, tmp_path / "net.onnx", weights, {"view": ["shift", "val_0"]})
    expected = expected_losses(lambda x, shift, p: np.tanh((x + shift) / p) * p, weights)
    assert_losses(train(path), expected)


@pytest.mark.parametrize("operator", ["Div", "Min", "Clip", "Pow"])
def test_a_weight_that_is_also_read_as_a_constant_is_noted(operator, tmp_path):
    model = Model(x=["n", 3])
    x = model.Mul(model.MatMul("x", model.weight(3, 3)), model.store([2.0], "gain.weight"))
    getattr(model, operator)(x, "gain.weight")
    run = train(model.save(tmp_path / "net.onnx"))
    assert note_with(run, "keep their first values").endswith(": gain.weight.")


def test_a_parameter_that_the_exporter_has_merged_is_noted(tmp_path):
    model = Model(x=["n", 3])
    model.MatMul(model.MatMul("x", model.weight(3, 3, name="a")), "a")
    run = train(save_as_folded(model, tmp_path / "net.onnx", ["a", "clone"], {}))
    assert note_with(run, "merged these parameters").endswith(": clone.")


def test_a_scalar_that_is_folded_away_is_noted(tmp_path):
    model = Model(x=["n", 3])
    model.Mul(model.MatMul("x", model.weight(3, 3)), model.Exp(model.store(0.5, "temperature")))
    run = train(model.save(tmp_path / "net.onnx"))
    assert note_with(run, "held fixed").endswith(": temperature.")


def test_without_a_signature_the_guesses_are_noted(tmp_path):
    proto, weights, forward = with_buffers()
    onnx.save(proto, tmp_path / "net.onnx")
    run = train(tmp_path / "net.onnx")
    assert_losses(run, expected_losses(forward, weights, rates={"gain": 0}))
    assert note_with(run, "buffers, and they are trained").endswith(": mix, offset, w.")
    assert note_with(run, "held fixed").endswith(": gain.")
    assert train(tmp_path / "net.onnx", mode="inference").report["notes"] == []


def test_what_else_changes_in_an_onnx_file_is_noted(tmp_path):
    model = Model(x=[1, 3, 8, 8])
    blur = model.store(np.tile(np.outer([1, 2, 1], [1, 2, 1]) / 16, (3, 1, 1, 1)), "blur.weight")
    masked = model.Mul(model.weight(3, 3, 1, 1, name="conv.weight"), model.weight(3, 3, 1, 1))
    x = model.Conv(model.Conv("x", masked), blur, group=3)
    x = model.BatchNormalization(x, *(np.full(3, n) for n in (1.0, 0.0, 0.0, 1.0)), name="norm")
    scores = model.Softmax(model.classify(x, 3), name="last")
    proto = model.proto(scores, x, model.ArgMax(scores))
    proto.graph.output[2].type.tensor_type.elem_type = onnx.TensorProto.INT64
    onnx.save(proto, tmp_path / "net.onnx")
    run = compare_file(model=tmp_path / "net.onnx", loss="cross-entropy")
    assert "blur.weight" in note_with(run, "buffers")
    assert "conv.weight" in note_with(run, "is folded")
    assert "norm" in note_with(run, "exported for inference")
    assert "last" in note_with(run, "takes the place of the last softmax")
    assert x in note_with(run, "takes only the first")
    assert note_with(run, "they are integers")
    assert note_with(run, "fixes its batch at 1, and is run at 10")


@pytest.mark.parametrize(
    ("kind", "words"),
    [(np.float16, "fp16, which is widened"), (np.float64, "fp64, which is rounded")],
)
def test_another_number_format_is_noted_wherever_it_comes_from(kind, words, tmp_path):
    model = small_classifier()
    path = model.save(tmp_path / "net.onnx")
    assert "fp32" not in str(compare_file(model=path).report["notes"])
    model.stored = {name: array.astype(kind) for name, array in model.stored.items()}
    weights = save_tensors(tmp_path / "weights.safetensors", **model.stored)
    assert "of weights" in note_with(compare_file(model=path, weights=weights), words)
    data = save_tensors(tmp_path / "batch.safetensors", data=random(2, 3, 8, 8).astype(kind))
    assert "of data" in note_with(compare_file(model=path, data=data), words)
    assert "model's file" in note_with(compare_file(model=model.save(path)), words)
    symbol, _ = save_symbol(
        tmp_path, None, [("Cast", {"dtype": kind.__name__}), (*DENSE, "weight")]
    )
    assert note_with(train(symbol), words)


def test_quantised_weights_are_noted(tmp_path):
    path, weights = save_symbol(
        tmp_path, {"weight": np.eye(3, dtype=np.int8)}, [(*DENSE, "weight")]
    )
    assert note_with(train(path, weights=weights), "stored as integers").endswith(": weight.")


def test_a_symbol_keeps_its_ties_and_multipliers(tmp_path):
    weights = {"a": np.full((3, 3), 0.5, np.float32), "b": random(3, 3), "c": random(3, 3)}
    path, file = save_symbol(
        tmp_path,
        weights,
        [(*DENSE, "a"), TANH, (*DENSE, "b"), (*DENSE, "a"), (*DENSE, "c")],
        a={"__lr_mult__": "0.5", "__wd_mult__": "3"},
        b={"lr_mult": "0"},
    )
    expected = expected_losses(
        lambda x, a, b, c: np.tanh(x @ a.T) @ b.T @ a.T @ c.T, weights, {"a": 0.5, "b": 0}, {"a": 3}
    )
    assert_losses(train(path, weights=file), expected)


def test_seeded_copies_of_a_tied_weight_start_equal(tmp_path):
    path, _ = save_symbol(tmp_path, None, [(*DENSE, "weight"), TANH, (*DENSE, "weight")])
    run = train(path, ("reference", "reference:dtype=bf16"))
    apart = entries(run.report, "divergences", step=2, phase="PHASE_UPDATE", tensor="weight")
    first, second = (entry["relative_l2"] for entry in apart)
    assert first == second > 0


def test_a_batch_norm_with_global_statistics_keeps_them(tmp_path):
    weights = {"gamma": random(3), "beta": random(3), "mean": random(3), "var": 1 + random(3) ** 2}
    options = {"use_global_stats": "True", "fix_gamma": "False", "eps": "0.01"}
    loss = ("SoftmaxOutput", {"smooth_alpha": "0.1"})
    path, file = save_symbol(tmp_path, weights, [("BatchNorm", options, *weights), loss])
    expected = expected_losses(
        lambda x, gamma, beta, mean, var: (x - mean) / np.sqrt(var + 0.01) * gamma + beta,
        weights,
        rates={"mean": 0, "var": 0},
    )
    run = train(path, weights=file)
    assert_losses(run, expected)
    assert note_with(run, "keep their stored statistics").endswith(": l0.")
    assert note_with(run, "smooth_alpha").endswith(": l1.")
    assert entries(train(path, weights=file, mode="inference").report, "audits", op="batch_norm")
