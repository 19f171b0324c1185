"""Tokens, and the positions and indices that an ONNX model computes from them."""

import numpy as np
import onnx
import pytest
from driver import compare_file, layers_of, logits_of, place, run_on, save_tensors
from onnx_models import Model

SIDES = ("reference", "onednn")
TYPES = onnx.TensorProto
TOKENS = np.array([[3, 8, 0, 5], [7, 1, 1, 2]])


def of_tokens(*shape):
    model = Model(tokens=["n", *shape])
    model.integers = {"tokens"}
    return model


def assert_gives(run, expected):
    assert run.code == 0, run.output + run.errors
    for side in (0, 1):
        assert np.array_equal(logits_of(run, side), expected)


def test_16_bits_keep_a_large_token_whole(tmp_path):
    model = of_tokens(3)
    table = np.arange(70_000.0)[:, None] % 251
    model.Gather(table, model.Slice("tokens", [1], [3], [1]))
    tokens = np.array([[0, 69_999, 2_049], [0, 257, 12_345]])
    sides = ("reference:dtype=bf16", "reference:dtype=f16")
    assert_gives(run_on(model, tmp_path, sides, tokens=tokens), table[tokens[:, 1:]])


@pytest.mark.parametrize("kind", ["integers", "weight", "input"])
@pytest.mark.parametrize(
    "form", [{}, {"exclusive": 1}, {"reverse": 1}, {"reverse": 1, "exclusive": 1}]
)
def test_a_cumulative_sum_is_numpys(kind, form, sides, tmp_path):
    model = Model(x=["n", 2, 5, 4])
    terms = np.arange(40).reshape(1, 2, 5, 4)
    operand = {"integers": terms, "weight": terms.astype(float), "input": "x"}[kind]
    model.Add("x", model.Cast(model.CumSum(operand, -2, **form), to=TYPES.FLOAT))
    sums = terms[:, :, ::-1].cumsum(2)[:, :, ::-1] if "reverse" in form else terms.cumsum(2)
    run = run_on(model, tmp_path, ("reference", sides[1]), data=terms.astype(np.float32))
    assert_gives(run, terms + sums - terms * form.get("exclusive", 0))


def positions_as_in_roberta(length, rows):
    """Tokens of 1 are padding. A table of types is read at each position, too."""
    model = of_tokens(length)
    is_word = model.Cast(model.Not(model.Equal("tokens", 1)), to=TYPES.INT32)
    counted = model.Cast(model.Mul(model.CumSum(is_word, 1), is_word), to=TYPES.INT64)
    positions = model.Add(counted, 1)
    table = model.store(model.random.integers(3, size=(2, rows)), "types")
    types = model.GatherElements(table, positions, axis=1)
    model.Add(
        model.Gather(np.arange(float(rows))[:, None] % 61, positions, name="positions"),
        model.Gather([[0.0], [64.0], [128.0]], types, name="types"),
    )
    return model


def test_positions_that_are_counted_from_tokens_stay_whole_in_16_bits(tmp_path):
    model = positions_as_in_roberta(3_000, 3_002)
    tokens = model.random.integers(9, size=(2, 3_000))
    run = run_on(model, tmp_path, ("reference:dtype=bf16", "onednn"), tokens=tokens)
    positions = (tokens != 1).cumsum(1) * (tokens != 1) + 1
    types = np.take_along_axis(model.stored["types"], positions, 1)
    assert_gives(run, (positions % 61 + 64 * types)[..., None])


def test_a_fault_is_placed_behind_counted_positions(tmp_path):
    path = positions_as_in_roberta(6, 8).save(tmp_path / "net.onnx")
    fault = "scaled-output:side=1,layer=positions,phase=backward_weights"
    run = compare_file(SIDES, model=path, batch=2, inject=fault)
    assert place(run.report["findings"][0]) == (1, 0, "positions", "PHASE_BACKWARD_WEIGHTS")


@pytest.mark.parametrize("axis", [0, 1])
def test_elements_of_a_table_are_picked_by_computed_indices(axis, tmp_path):
    model = of_tokens(4)
    model.GatherElements(model.weight(5, 5, name="table"), model.Sub("tokens", 4), axis=axis)
    table = model.stored["table"][:, :4] if axis == 0 else model.stored["table"][:2]
    expected = np.take_along_axis(table, TOKENS - 4, axis)
    assert_gives(run_on(model, tmp_path, tokens=TOKENS), expected)


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_slices_of_any_axis_are_picked_by_computed_indices(axis, is_computed, sides, tmp_path):
    model = of_tokens(4)
    table = model.weight(5, 6, 7, name="table")
    model.Gather(model.Relu(table) if is_computed else table, model.Sub("tokens", 4), axis=axis)
    values = model.stored["table"].clip(0 if is_computed else None, 99)
    run = run_on(model, tmp_path, ("reference", sides[1]), tokens=TOKENS)
    assert_gives(run, values.take(TOKENS - 4, axis))


def pooled_as_in_clip():
    """Each sequence is represented by its highest token."""
    model = of_tokens(4)
    states = model.Tanh(model.Gather(model.weight(9, 3, name="table"), "tokens"))
    places = model.Concat([[0], [-1]], model.ArgMax("tokens", axis=1), axis=1)
    model.GatherND(states, places, name="pooled")
    return model


def test_a_pooled_token_gets_the_gradient(tmp_path):
    model = pooled_as_in_clip()
    data = save_tensors(tmp_path / "batch.safetensors", tokens=TOKENS, label=[2, 0])
    flags = {"data": data, "steps": 2, "lr": 1, "weight_decay": 0}
    run = compare_file(SIDES, model=model.save(tmp_path / "net.onnx"), **flags)
    assert run.code == 0, run.output + run.errors
    rows, truth = model.stored["table"][[8, 7]].astype(float), np.eye(3)[[2, 0]]
    for loss in run.report["sides"][1]["losses"]:
        chances = np.exp(np.tanh(rows)) / np.exp(np.tanh(rows)).sum(1, keepdims=True)
        assert loss == pytest.approx(-(truth * np.log(chances)).sum() / 2, rel=1e-5)
        rows -= (chances - truth) / 2 / np.cosh(rows) ** 2


@pytest.mark.parametrize("phase", ["forward", "backward_data"])
def test_a_fault_is_placed_at_a_pooled_token(phase, tmp_path):
    path = pooled_as_in_clip().save(tmp_path / "net.onnx")
    data = save_tensors(tmp_path / "batch.safetensors", tokens=TOKENS)
    run = compare_file(SIDES, model=path, data=data)
    layer = [name for name, op in layers_of(run).items() if op == "embedding"][-1]
    fault = f"scaled-output:side=1,layer={layer},phase={phase}"
    run = compare_file(SIDES, model=path, data=data, inject=fault)
    assert place(run.report["findings"][0]) == (1, 0, layer, f"PHASE_{phase.upper()}")


def test_the_place_of_a_16_bit_maximum_is_not_rounded(tmp_path):
    model = Model(x=["n", 1_000])
    places = model.ArgMax(model.MatMul("x", np.eye(1_000)), axis=1, keepdims=0)
    model.Gather(np.arange(1_000.0)[:, None] % 61, places)
    x = np.eye(1_000, dtype=np.float32)[[1, 602]]
    run = run_on(model, tmp_path, ("reference:dtype=bf16", "onednn"), data=x)
    assert_gives(run, [[1], [602 % 61]])


def test_a_class_for_each_sample_is_embedded(tmp_path):
    model = of_tokens()
    model.Gather(model.weight(9, 2, 3, name="table"), "tokens", name="classes")
    run = run_on(model, tmp_path, tokens=TOKENS[0])
    assert_gives(run, model.stored["table"][TOKENS[0]])
    seeded = compare_file(SIDES, model=tmp_path / "net.onnx")
    assert (seeded.code, layers_of(seeded)["classes"]) == (0, "embedding")


def test_a_sequence_that_is_longer_than_the_table_of_positions_is_refused(tmp_path):
    model = positions_as_in_roberta(4, 5)
    assert run_on(model, tmp_path, tokens=np.minimum(TOKENS, [9, 9, 9, 1])).code == 0
    run = run_on(model, tmp_path, tokens=TOKENS)
    assert (run.code, "the index 5 is outside a table of 5 rows" in run.errors) == (2, True)


@pytest.mark.parametrize(
    ("compute", "words"),
    [
        (lambda m: m.Gather(np.arange(9), m.Add("tokens", 5)), "the index 13 is outside a table"),
        (lambda m: m.GatherND(np.ones((9, 8, 9, 9)), "tokens"), "the index 8 is outside a table"),
        (lambda m: m.Sub(m.Add(m.Mul("tokens", 2**25), 1), "tokens"), "gets 100663297 from"),
        (lambda m: m.Cast(m.Sub("tokens", 3), to=TYPES.UINT8), "gets -3 from this batch"),
        (lambda m: m.ReduceMean("tokens", axes=[1]), "of integers is not supported"),
    ],
)
def test_integers_that_floats_cannot_stand_for_are_refused(compute, words, tmp_path):
    model = of_tokens(4)
    model.Mul(model.Cast(compute(model), to=TYPES.FLOAT), model.weight(4))
    run = run_on(model, tmp_path, tokens=TOKENS)
    assert run.code == 2
    assert words in run.errors


def test_a_huge_integer_may_become_a_float(tmp_path):
    model = of_tokens(4)
    model.Cast(model.Mul("tokens", -(10**12)), to=TYPES.FLOAT)
    model.Mul(model.nodes[-1].output[0], model.weight(4))
    assert run_on(model, tmp_path, tokens=TOKENS).code == 0
