"""The Python client's files, on a server that can read none of them."""

import json
import os
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
import zooparity
from driver import CPU_SIDES, compare_file, pack_noise, save_tensors
from onnx_models import save_with_external_data, small_classifier
from zooparity.testing import assert_parity


@pytest.fixture(scope="module")
def compare(server):
    with zooparity.Client(server.address) as client:
        yield lambda model, **flags: client.compare(model, backend=CPU_SIDES, seed=1, **flags)


class Sent(dict):
    """As a progress callback, it gathers the bytes that were sent of each file."""

    def __call__(self, progress):
        if progress.activity.startswith("uploading "):
            self[Path(progress.activity).name.removeprefix("uploading ")] = progress.done


def test_files_travel_once_and_give_the_command_lines_inputs(compare, server, tmp_path):
    model = small_classifier()
    hidden = model.MatMul(model.nodes[-1].output[0], model.weight(5, 1 << 16))
    model.MatMul(hidden, model.weight(1 << 16, 5))
    flags = {"model": save_with_external_data(model, tmp_path / "net.onnx"), "batch": 2}
    flags["data"] = pack_noise(tmp_path)
    # The index decides which records are the data.
    index = tmp_path / "noise.idx"
    index.write_text("".join(index.read_text().splitlines(keepends=True)[2:]))

    report = compare(**flags, progress=(sent := Sent()))
    assert_parity(report)
    assert sent == {path.name: path.stat().st_size for path in tmp_path.glob("*.*")}
    assert len(sent) == 4
    theirs = compare_file(**flags, server=server.address).report
    assert report.inputs_digest == theirs["inputs_digest"]

    assert compare(**flags, progress=(sent := Sent())).inputs_digest == report.inputs_digest
    assert sent == {}
    with open(tmp_path / "net.data", "r+b") as data:
        data.write(bytes(4))
    assert compare(**flags, progress=(sent := Sent())).inputs_digest != report.inputs_digest
    assert sent == {"net.data": 1 << 20}


def test_each_tensor_may_have_a_file_of_its_own(compare):
    model = small_classifier()
    offsets = onnx.numpy_helper.from_array(np.arange(5, dtype=np.float32), "offsets")
    model.Add(model.nodes[-1].output[0], model.Constant(value=offsets))
    Path("nets").mkdir()
    apart = {"all_tensors_to_one_file": False, "convert_attribute": True, "size_threshold": 0}
    model.save("nets/net.onnx", save_as_external_data=True, **apart)
    Path("nets/unrelated").write_text("stays here")
    report = compare("./nets/net.onnx")
    assert_parity(report)
    names = {Path(path).name for path in report.comparison.uploads}
    assert names == {"net.onnx", "conv.weight", "fc.weight", "offsets"}


def test_a_model_is_never_held_in_memory(compare):
    model = small_classifier()
    model.store(np.zeros(4 << 20, np.float32), "unused")
    model.save("net.onnx")
    tracemalloc.start()
    try:
        assert_parity(compare("net.onnx"))
        assert tracemalloc.get_traced_memory()[1] < os.path.getsize("net.onnx") / 2
    finally:
        tracemalloc.stop()


def test_a_batch_and_weights_travel(compare, server):
    model = small_classifier()
    files = {
        "model": model.save("net.onnx"),
        "weights": save_tensors("weights.safetensors", **model.stored),
        "data": save_tensors("batch.safetensors", data=np.ones((2, 3, 8, 8)), label=[0, 1]),
    }
    report = compare(**files)
    assert set(report.comparison.uploads) == set(files.values())
    theirs = compare_file(**files, server=server.address).report
    assert report.inputs_digest == theirs["inputs_digest"]


def test_a_symbol_takes_its_latest_parameters_along(compare):
    dense = {"op": "FullyConnected", "name": "fc", "inputs": [[0, 0, 0], [1, 0, 0]]}
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "fc_weight")]
    nodes.append({**dense, "attrs": {"num_hidden": "5", "no_bias": "True"}})
    symbol = {"nodes": nodes, "arg_nodes": [0, 1], "heads": [[2, 0, 0]]}
    Path("net-symbol.json").write_text(json.dumps(symbol))
    # A list of one array of 5 x 12 in fp32, and its name.
    header = struct.pack("<QQQIiI2qiii", 0x112, 0, 1, 0xF993FAC9, 0, 2, 5, 12, 1, 0, 0)
    values = np.linspace(-1, 1, 60, dtype="<f4").tobytes()
    Path("net-10.params").write_bytes(header + values + struct.pack("<QQ", 1, 9) + b"fc_weight")
    for other in ("net-9.params", "other-11.params"):
        Path(other).write_text("stays here")

    report = compare("net-symbol.json", image_size=2)
    assert_parity(report)
    assert set(report.comparison.uploads) == {"net-symbol.json", "net-10.params"}
    assert report.comparison.weights == "net-10.params"


@pytest.mark.parametrize("location", ["../private", "{folder}/private", "link", "a\0b"])
def test_a_model_cannot_send_a_file_from_outside_its_folder(location, compare, tmp_path):
    (tmp_path / "private").write_bytes(bytes(1000))
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets/link").symlink_to("../private")
    proto = small_classifier().proto()
    tensor = proto.graph.initializer[0]
    onnx.external_data_helper.set_external_data(tensor, location.format(folder=tmp_path))
    (tmp_path / "nets/net.onnx").write_bytes(proto.SerializeToString())
    seen = []
    with pytest.raises(zooparity.BadRequestError, match="must lie in the model's folder"):
        compare(tmp_path / "nets/net.onnx", progress=seen.append)
    assert {Path(progress.activity).name for progress in seen} == {"net.onnx"}


def test_a_model_hubs_links_are_followed(compare, tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    save_with_external_data(small_classifier(), tmp_path / "blobs/net.onnx")
    for name in ("net.onnx", "net.data"):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert_parity(compare(tmp_path / "snapshot/net.onnx"))


def test_a_bad_file_is_named(compare):
    whole = Path(small_classifier().save("net.onnx")).read_bytes()
    Path("cut.onnx").write_bytes(whole[: len(whole) // 2])
    save_with_external_data(small_classifier(), "lonely.onnx", "lost.data")
    Path("lost.data").unlink()
    Path("empty.rec").touch()
    Path("photos").mkdir()
    os.mkfifo("pipe")
    for flags, words in (
        ({"model": "cut.onnx"}, "cut.onnx: "),
        ({"model": "lonely.onnx"}, "lost.data: cannot read it"),
        ({"data": "empty.rec"}, "empty.rec: is empty"),
        ({"data": "photos"}, "photos: is a folder"),
        ({"weights": "pipe"}, "pipe: is a pipe"),
        ({"data": "absent.rec"}, "absent.rec: .* --data-root"),
        ({"no_upload": True}, "net.onnx: .* --data-root"),
    ):
        with pytest.raises(zooparity.BadRequestError, match=words):
            compare(**{"model": "net.onnx", **flags})


def test_a_file_that_changes_on_the_way_is_refused(compare):
    Path("weights.params").write_bytes(b"before")

    def change(_):
        Path("weights.params").write_bytes(b"after!")

    with pytest.raises(zooparity.BadRequestError, match="changed while it was being uploaded"):
        compare("resnet18_v1", weights="weights.params", progress=change)
