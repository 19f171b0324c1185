"""Needs MXNet 1.9.1, with NumPy below 1.24, OpenCV and safetensors; for its exporter, onnx 1.14."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from driver import CPU_SIDES, compare_file, logits_of, png, relative_error, save_tensors, zooparity

mx = pytest.importorskip("mxnet")


def predict(folder, images, **flags):
    data = save_tensors(folder / "batch.safetensors", data=images.asnumpy(), label=[1, 2])
    run = compare_file(data=data, mode="inference", keep_outputs=True, **flags)
    assert run.code == 0, run.output + run.errors
    return logits_of(run)


def export(name, folder):
    """The model, some images, and its logits for them."""
    mx.random.seed(1)
    model = mx.gluon.model_zoo.vision.get_model(name, classes=7)
    model.initialize(mx.init.MSRAPrelu())
    images = mx.nd.random.normal(shape=(2, 3, 224, 224))
    model(images)
    for key, parameter in model.collect_params().items():
        if "running" in key or (not key.endswith("weight") and parameter.grad_req != "null"):
            middle = 1 if key.endswith("var") else 0.6 if key.endswith("gamma") else 0
            parameter.set_data(mx.nd.random.uniform(middle - 0.2, middle + 0.2, parameter.shape))
    model.hybridize()
    expected = model(images).asnumpy()
    model.export(str(folder / "net"))
    return model, images, expected


@pytest.mark.parametrize(
    "name",
    [
        *("resnet18_v1", "resnet50_v1", "resnet18_v2", "resnet50_v2", "densenet121"),
        *("vgg11_bn", "alexnet", "squeezenet1.0", "mobilenet0.25", "mobilenetv2_0.5"),
    ],
)
def test_gluons_models(name, tmp_path):
    model, images, expected = export(name, tmp_path)
    model.save_parameters(str(tmp_path / "structural.params"))
    errors = [
        relative_error(predict(tmp_path, images, **flags), expected)
        for flags in (
            {"model": tmp_path / "net-symbol.json"},
            {"model": name, "weights": tmp_path / "net-0000.params"},
            {"model": name, "weights": tmp_path / "structural.params"},
        )
    ]
    print(f"{name}: logits within {max(errors):.1e}")
    assert max(errors) < 1e-5


def test_other_operators(tmp_path):
    sym = mx.sym
    x = sym.Convolution(sym.var("data"), kernel=(3, 2), num_filter=6, num_group=3, dilate=(2, 1))
    x = sym.LeakyReLU(sym.LRN(sym.BatchNorm(x), nsize=3, alpha=0.1), act_type="prelu")
    x = sym.Pooling(x, (3, 3), "avg", stride=(2, 2), pad=(1, 1), pooling_convention="full")
    x = sym.pad(1 - x * 0.5, mode="reflect", pad_width=(0, 0, 0, 0, 1, 2, 0, 1))
    x = sym.broadcast_mul(x, sym.hard_sigmoid(sym.Pooling(x, global_pool=True)))
    x = sym.UpSampling(sym.LeakyReLU(x), scale=2, sample_type="nearest")
    x = sym.contrib.BilinearResize2D(sym.clip(x, -1, 1), height=5, width=7)
    x = sym.reshape(sym.swapaxes(sym.reshape(x, (0, -4, 2, -1, -2)), 1, 2), (0, -3, -2))
    x = sym.add_n(sym.tanh(x), sym.LeakyReLU(x, act_type="gelu"), sym.softmax(x, axis=1))
    rows = sym.reshape(sym.minimum(x, 2) + sym.broadcast_like(sym.mean(x, 1, True), x), (0, 0, -1))
    x = sym.batch_dot(rows, rows, transpose_b=True)
    net = sym.FullyConnected(sym.slice_axis(x, 1, 1, None), num_hidden=5)
    executor = net.simple_bind(mx.cpu(), data=(2, 3, 14, 13))
    for array in [*executor.arg_dict.values(), *executor.aux_dict.values()]:
        array[:] = mx.nd.random.uniform(0.1 if array.ndim == 1 else -1, 1, array.shape)
    weights = {name: array for name, array in executor.arg_dict.items() if name != "data"}
    mx.model.save_checkpoint(str(tmp_path / "net"), 12, net, weights, executor.aux_dict)
    ours = predict(tmp_path, executor.arg_dict["data"], model=tmp_path / "net-symbol.json")
    assert relative_error(ours, executor.forward()[0].asnumpy()) < 1e-5


@pytest.fixture
def images(tmp_path):
    for number in range(6):
        (tmp_path / "images" / str(number)).mkdir(parents=True)
        (tmp_path / "images" / str(number) / "image.png").write_bytes(png(number))
    return tmp_path / "images"


def test_it_reads_what_we_pack(images, tmp_path):
    assert zooparity("pack", images, tmp_path / "ours.rec").returncode == 0
    records = mx.recordio.MXIndexedRecordIO(
        *(str(tmp_path / f"ours.{e}") for e in ("idx", "rec")), "r"
    )
    for key in range(6):
        header, image = mx.recordio.unpack(records.read_idx(key))
        assert (header.label, image) == (key, png(key))
    batch = mx.io.ImageRecordIter(
        path_imgrec=str(tmp_path / "ours.rec"), data_shape=(3, 48, 48), batch_size=6
    ).next()
    assert batch.label[0].asnumpy().tolist() == list(range(6))


@pytest.mark.parametrize(
    "options", [[], ["--pass-through"], ["--pack-label", "--encoding", ".png"], ["--color", "0"]]
)
def test_we_read_what_it_packs(options, images, tmp_path):
    """Through a model that only copies its input, our batch is that of MXNet's iterator."""
    im2rec = [sys.executable, Path(mx.__file__).parent / "tools/im2rec.py"]
    subprocess.run([*im2rec, "--list", "--recursive", tmp_path / "theirs", images], check=True)
    subprocess.run([*im2rec, *options, tmp_path / "theirs", images], check=True)
    path = tmp_path / "theirs.rec"
    batch = mx.io.ImageRecordIter(
        path_imgrec=str(path), data_shape=(3, 40, 40), batch_size=6
    ).next()
    mx.sym.flatten(mx.sym.var("data")).save(str(tmp_path / "copy.json"))
    run = compare_file(
        CPU_SIDES,
        model=tmp_path / "copy.json",
        data=path,
        preset="mxnet-test-training",
        loss="cross-entropy",
        batch=6,
        image_size=40,
        keep_outputs=True,
    )
    assert run.code == 0, run.output + run.errors
    assert np.array_equal(logits_of(run), batch.data[0].asnumpy().reshape(6, -1))
    labels = [entry["label"] for entry in run.report["predictions"] if entry["side"] == 0]
    assert labels == batch.label[0].asnumpy().tolist()


@pytest.mark.parametrize("name", ["resnet18_v1", "resnet18_v2", "densenet121", "mobilenetv2_0.25"])
def test_its_onnx_exports(name, tmp_path):
    pytest.importorskip("onnx")
    images, expected = export(name, tmp_path)[1:]
    files = [str(tmp_path / file) for file in ("net-symbol.json", "net-0000.params")]
    path = tmp_path / "net.onnx"
    mx.onnx.export_model(*files, [(1, 3, 224, 224)], [np.float32], str(path))
    error = relative_error(predict(tmp_path, images, model=path), expected)
    print(f"{name} through ONNX: logits within {error:.1e}")
    assert error < 1e-5
