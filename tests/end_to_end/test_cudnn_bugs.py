"""Nothing is planted here: cuDNN's own bugs, which cudnn_edges shows with the library alone."""

import numpy as np
import pytest
from driver import REAL_BUGS, TINY, compare, compare_file, save_tensors, zooparity
from onnx_models import Model


@pytest.fixture(scope="module", autouse=True)
def _where_they_were_seen(gpu):
    facts = compare(("onednn", "cudnn"), **TINY).report["sides"][1]["environment"]
    if (facts["library"], facts["compute_capability"]) != ("cuDNN 9.19.0", "9.0"):
        pytest.skip("another release or GPU has other engines")


@pytest.mark.parametrize("file", sorted(REAL_BUGS.glob("cudnn_*.zpr")), ids=lambda file: file.stem)
def test_each_reproducer_in_the_docs_fails(file):
    done = zooparity("replay", file, "--timeout", 120)
    assert done.returncode == 1, done.stdout


def test_an_overflow_that_comes_out_as_zero_is_a_finding():
    model = Model(x=["n", 3, 64, 64])
    weight = 100 * model.random.normal(size=(6, 3, 7, 7))
    model.classify(model.Conv("x", weight, name="stem", strides=[2, 2], pads=[3] * 4), 6)
    images = 40 * model.random.normal(size=(2, 3, 64, 64)).astype(np.float32)
    files = {
        "model": model.save("net.onnx"),
        "data": save_tensors("batch.safetensors", data=images, label=[0, 1]),
    }
    assert compare_file(("onednn", "reference:dtype=f16"), **files).code == 3
    [finding] = compare_file(("onednn", "cudnn:dtype=f16"), **files).report["findings"]
    assert (finding["layer"], finding["kind"]) == ("stem", "FINDING_KIND_WRONG")
    assert finding["worst_value"] == 0
    assert finding["worst_exact"] < -65504
