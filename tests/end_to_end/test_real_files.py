"""Files that others wrote, unedited."""

import json
import shutil

import pytest
from driver import compare_file, entries, place, zooparity

# The step of this one meets a real fault of oneDNN, in some layouts.
LIVE_FAULT = "strided_1x1_few_channels.onnx"


@pytest.fixture(scope="module")
def batch(public_data):
    return public_data.parent / "exports/batch.safetensors"


@pytest.mark.parametrize("folder", ["exports", "cases", "modern_exports"])
def test_losses_are_pytorchs(folder, sides, public_data, batch):
    expected = json.loads((public_data.parent / folder / "expected.json").read_text())
    assert len(expected) >= 5
    for name, losses in expected.items():
        for key, flags in {
            "inference_loss": {"mode": "inference"},
            "training_losses": {"steps": 3, "lr": 0.01},
        }.items():
            if key not in losses:
                continue
            model = public_data.parent / folder / name
            run = compare_file(("reference", sides[1]), model=model, data=batch, **flags)
            assert run.code == 0, run.output + run.errors
            wanted = losses[key] if "steps" in flags else [losses[key]]
            for side, tolerance in zip(run.report["sides"], (1e-6, 1e-4), strict=True):
                assert side["losses"] == pytest.approx(wanted, abs=tolerance), name


def test_shapes_that_broke_libraries_train(sides, public_data, batch):
    for model in sorted((public_data.parent / "cases").glob("*.onnx")):
        if model.name != LIVE_FAULT:
            run = compare_file(sides, model=model, data=batch, steps=2)
            assert run.code == 0, run.output + run.errors


def test_the_live_fault_is_found_from_its_file(public_data, batch):
    sides = ("reference", "onednn:isa=avx2,layout=nhwc")
    run = compare_file(sides, model=public_data.parent / "cases" / LIVE_FAULT, data=batch)
    if run.code == 3:
        pytest.skip(run.report["reason"])
    assert run.code == 1
    assert place(run.report["findings"][0]) == (1, 0, "suspect", "PHASE_BACKWARD_WEIGHTS")


def test_an_export_with_folded_batch_norm_says_so(public_data, batch):
    exports = public_data.parent / "exports"
    # With NCHW and AVX-512 this model meets the live fault.
    sides = ("reference", "onednn")
    folded = compare_file(sides, model=exports / "resnet_basic_small.dynamo.onnx", batch=3)
    assert (folded.code, "has no batch norm" in folded.output) == (0, True)
    kept = compare_file(sides, model=exports / "resnet_basic_small.train.onnx", data=batch)
    assert kept.report["notes"] == []


def test_a_trained_model_names_three_photos(sides, public_data, tmp_path):
    # CIFAR-10's bird, cat and ship.
    photos = {
        2: "misc/kingfisher-2046453_640.jpg",
        3: "skimage/chelsea.png",
        8: "imagenet_classes/510/ship-1083562_640.jpg",
    }
    for label, photo in photos.items():
        (tmp_path / f"photos/{label}").mkdir(parents=True)
        shutil.copy(public_data / "photos" / photo, tmp_path / f"photos/{label}")
    zooparity("pack", tmp_path / "photos", tmp_path / "three.rec", "--labels-from-names")
    run = compare_file(
        sides,
        model=public_data / "mxnet/cifar_resnet20_v1-symbol.json",
        data=tmp_path / "three.rec",
        mode="inference",
        batch=3,
        image_size=32,
        resize="box",
        mean=".4914,.4822,.4465",
        std=".2023,.1994,.2010",
    )
    assert run.code == 0, run.output + run.errors
    for side in (0, 1):
        predictions = entries(run.report, "predictions", side=side)
        assert {entry["label"]: entry["predicted"] for entry in predictions} == {2: 2, 3: 3, 8: 8}
        chances = {entry["label"]: entry["probability"] for entry in predictions}
        assert chances == pytest.approx({2: 1.000, 3: 0.999, 8: 0.998}, abs=1e-3)


MODELS = [
    "mxnet/cifar_resnet20_v1-symbol.json",
    "mxnet/resnet-50-symbol.json",
    "mxnet/save_000800.json",
    "onnx_models/light_squeezenet.onnx",
]
LARGE_MODELS = [
    "mxnet/densenet-imagenet-169-0-symbol.json",
    "mxnet/resnet-152-symbol.json",
    "onnx_models/light_densenet121.onnx",
    "onnx_models/light_resnet50.onnx",
]


@pytest.mark.parametrize("model", MODELS)
def test_published_models_train(model, sides, public_data):
    run = compare_file(sides, model=public_data / model, batch=2, image_size=64)
    assert run.code == 0, run.output + run.errors
    assert run.report["comparison"]["loss"] == "LOSS_CROSS_ENTROPY"


@pytest.mark.full_size
@pytest.mark.parametrize("model", MODELS + LARGE_MODELS)
def test_published_models_train_at_full_size(model, gpu, public_data):
    run = compare_file(("onednn", "cudnn"), model=public_data / model)
    assert run.code == 0, run.output + run.errors
    print(model, [side["repeatability"]["worst_ratio"] for side in run.report["sides"]])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"model": "mxnet/resnet50_v1_int8-symbol.json"}, "_sg_mkldnn_conv, which is int8"),
        ({"model": "mxnet/legacy_ndarray.v0"}, "holds weights and no model"),
        ({"weights": "mxnet/legacy_ndarray.v0"}, "6 extra: 0, 1, 2"),
        ({"data": "rec/dali/train.rec"}, "Git LFS pointer"),
        ({"data": "rec/mlio/complete_records.pr"}, "SageMaker"),
    ],
)
def test_what_cannot_run_is_called_what_it_is(flags, words, public_data):
    run = compare_file(**{name: public_data / path for name, path in flags.items()})
    assert (run.code, words in run.errors) == (2, True), run.errors
