"""Nothing is planted here: cuDNN's own bugs, which cudnn_edges shows with the library alone."""

import json

import numpy as np
import pytest
from driver import REAL_BUGS, TINY, compare, compare_file, save_tensors, zooparity
from onnx_models import Model


@pytest.fixture(scope="module", autouse=True)
def _where_they_were_seen(gpu):
    facts = compare(("onednn", "cudnn"), **TINY).report["sides"][1]["environment"]
    if (facts["library"], facts["compute_capability"]) != ("cuDNN 9.19.0", "9.0"):
        pytest.skip("another release or GPU has other engines")


EARLY_ROUNDING = {"REDUCED_PRECISION"}
# The kernel reads memory that is not its own, and what it finds there decides between the two.
STRAY_READ = {"WRONG", "NON_FINITE"}
# By reproducer: the kernel that has the bug, and the kinds of finding that show it. A crash, or a
# finding in another kernel, would be a different fault.
BUGS = {
    "1x1": ("engine58", EARLY_ROUNDING),
    "1x1_data_gradient": ("engine63", EARLY_ROUNDING),
    "1x1_weight_gradient": ("engine62", EARLY_ROUNDING),
    "1x1_with_bias": ("engine39", EARLY_ROUNDING),
    "data_gradient": ("engine2", EARLY_ROUNDING),
    "depthwise_weight_gradient": ("engine61", EARLY_ROUNDING),
    "grouped_weight_gradient": ("engine4", {"WRONG"}),
    "lost_overflow": ("engine47", {"WRONG"}),
    "max_pool_gradient": ("pooling", EARLY_ROUNDING),
    "nchw_to_one_pixel": ("engine72", STRAY_READ),
    "nchw_with_bias": ("engine52", STRAY_READ),
    "nchw_with_clip": ("engine7", STRAY_READ),
    "nchw_with_sum_and_clip": ("engine7", STRAY_READ),
    "rounds_before_bias": ("engine26", EARLY_ROUNDING),
}


@pytest.mark.parametrize("file", sorted(REAL_BUGS.glob("cudnn_*.zpr")), ids=lambda file: file.stem)
def test_each_reproducer_in_the_docs_shows_its_bug(file):
    kernel, kinds = BUGS[file.stem.removeprefix("cudnn_")]
    done = zooparity("replay", file, "--timeout", 120, "--json", "-")
    assert done.returncode == 1, done.stderr
    [finding] = json.loads(done.stdout)["findings"]
    assert finding["implementation"].split(":")[:2] == ["cudnn", kernel]
    assert finding["kind"].removeprefix("FINDING_KIND_") in kinds, finding["description"]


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
