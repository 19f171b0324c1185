"""ONNX's Einsum, against NumPy's."""

import numpy as np
import pytest
from driver import logits_of, relative_error, run_on
from onnx_models import Model


def run_of(equation, shapes, folder, side="onednn"):
    """The first operand is the model's input, and the others are weights."""
    model = Model(x=list(shapes[0]))
    model.Einsum("x", *(model.weight(*shape) for shape in shapes[1:]), equation=equation)
    x = model.random.normal(size=shapes[0]).astype(np.float32)
    return run_on(model, folder, ("reference", side), data=x), [x, *model.stored.values()]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("nhwpqc->nchpwq", [(2, 3, 4, 2, 5, 3)]),
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ibh,hnd->ibnd", [(2, 3, 4), (4, 5, 6)]),
        ("i, j -> ji", [(3,), (4,)]),
        ("bij,bkl->bk", [(2, 3, 4), (2, 5, 6)]),
        ("...ij,...jk", [(2, 3, 4, 5), (1, 5, 6)]),
        ("cB,Ba", [(2, 3), (3, 4)]),
        ("bi,oij,bj->bo", [(2, 3), (4, 3, 5), (2, 5)]),
        ("ibici,c->bi", [(3, 2, 3, 4, 3), (4,)]),
        ("ij,ij->", [(3, 4), (3, 4)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("bij,ijk->bk", [(2, 3, 1), (1, 5, 4)]),
    ],
)
def test_it_gives_numpys_result_and_its_gradients_pass(equation, shapes, sides, tmp_path):
    run, operands = run_of(equation, shapes, tmp_path, sides[1])
    assert run.code == 0, run.output + run.errors
    expected = np.einsum(equation, *operands)
    assert logits_of(run, 1).shape == expected.shape
    assert relative_error(logits_of(run, 1), expected) < 1e-5


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        ("ij->i", "with a malformed equation"),
        ("i..j,jk", "with a malformed equation"),
        ("ijk,jk", '"ijk" does not fit 2x3'),
        ("ji,jk", "cannot sum 2 against 3"),
        ("ii,jk", "has no such diagonal"),
        ("ij,jk->iz", "one that no input has"),
        ("ij,jk->ii", "has an axis twice"),
    ],
)
def test_a_wrong_equation_is_refused(equation, words, tmp_path):
    run, _ = run_of(equation, [(2, 3), (3, 4)], tmp_path)
    assert run.code == 2
    assert words in run.errors
