"""A client's files on a server that can read none of them."""

import re

import numpy as np
import pytest
from driver import Server, compare_file, pack_noise, save_tensors
from onnx_models import save_with_external_data, small_classifier


def uploaded(run):
    """The bytes that were sent, and those that the run needs."""
    assert run.code == 0, run.output + run.errors
    numbers = re.search(r"uploaded ([\d,]+) of ([\d,]+) bytes", run.errors).groups()
    return [int(number.replace(",", "")) for number in numbers]


def large_model(path):
    """Of 5 MiB: several chunks, and more than one message of gRPC holds."""
    model = small_classifier()
    hidden = model.MatMul(model.nodes[-1].output[0], model.weight(5, 1 << 17))
    model.MatMul(hidden, model.weight(1 << 17, 5))
    return save_with_external_data(model, path)


def test_files_travel_once_and_give_the_local_result(tmp_path):
    flags = {"model": large_model(tmp_path / "net.onnx"), "data": pack_noise(tmp_path), "batch": 2}
    with Server("--state", tmp_path / "state") as server:
        first = compare_file(**flags, server=server.address)
        sent, needed = uploaded(first)
        assert sent == needed > 5 << 20
        assert first.report["inputs_digest"] == compare_file(**flags).report["inputs_digest"]
        assert 'model="net.onnx"' in server.metrics()
    with Server("--state", tmp_path / "state") as server:
        assert uploaded(compare_file(**flags, server=server.address)) == [0, needed]
        with open(tmp_path / "net.data", "r+b") as data:
            data.write(bytes(4))
        assert uploaded(compare_file(**flags, server=server.address)) == [1 << 20, needed]


@pytest.mark.parametrize("has_index", [True, False])
def test_only_the_records_that_are_read_travel(has_index, server, tmp_path):
    data = pack_noise(tmp_path, classes=100)
    if not has_index:
        data.with_suffix(".idx").unlink()
    flags = {"data": data, "batch": 2, "steps": 2, "seeds": 2, "image_size": 32, "classes": 100}
    remote = compare_file(**flags, server=server.address)
    record = data.stat().st_size / 100
    assert 4 * record <= uploaded(remote)[1] <= 8.1 * record
    local = compare_file(**flags)
    assert [run.report["seeds"] for run in (remote, local)] == [local.report["seeds"]] * 2
    assert remote.report["inputs_digest"] == local.report["inputs_digest"]


def test_a_batch_and_weights_travel(server, tmp_path):
    model = small_classifier()
    run = compare_file(
        model=model.save(tmp_path / "net.onnx"),
        weights=save_tensors(tmp_path / "weights.safetensors", **model.stored),
        data=save_tensors(tmp_path / "batch.safetensors", data=np.ones((2, 3, 8, 8)), label=[0, 1]),
        server=server.address,
    )
    assert uploaded(run)[1] == sum(path.stat().st_size for path in tmp_path.iterdir())


def test_the_servers_own_files_must_lie_under_a_root(server, tmp_path):
    (tmp_path / "root").mkdir()
    inside = save_with_external_data(small_classifier(), tmp_path / "root/net.onnx")
    outside = small_classifier().save(tmp_path / "net.onnx")
    (tmp_path / "root/link.onnx").symlink_to(outside)
    with Server("--data-root", tmp_path / "root") as rooted:
        assert compare_file(model=inside, server=rooted.address, no_upload=True).code == 0
        for model, address in (
            (inside, server.address),
            (outside, rooted.address),
            (tmp_path / "root/link.onnx", rooted.address),
            (tmp_path / "root/../net.onnx", rooted.address),
        ):
            run = compare_file(model=model, server=address, no_upload=True)
            assert (run.code, "--data-root" in run.errors) == (2, True), run.errors


def test_an_upload_over_the_limit_names_it(tmp_path):
    with Server("--upload-limit", 2) as server:
        run = compare_file(model=large_model(tmp_path / "net.onnx"), server=server.address)
        assert (run.code, "--upload-limit" in run.errors) == (2, True), run.errors
        small = small_classifier().save(tmp_path / "small.onnx")
        assert compare_file(model=small, server=server.address).code == 0
