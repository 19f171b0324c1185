"""A model hub's folder as the weights. tests/frameworks has the libraries' own names."""

import json
from pathlib import Path

import pytest
import zooparity
from driver import CPU_SIDES, compare_file, save_tensors
from onnx_models import small_classifier


@pytest.fixture
def weights():
    """Other than those of net.onnx, which it saves. They are also in plain.safetensors."""
    model = small_classifier()
    model.save("net.onnx")
    Path("snapshot").mkdir()
    Path("snapshot/config.json").write_text("{}")
    doubled = {name: 2 * array for name, array in model.stored.items()}
    save_tensors("plain.safetensors", **doubled)
    return doubled


def save_shards(weights):
    Path("snapshot/model.safetensors.index.json").write_text("{}")
    for number, (name, array) in enumerate(weights.items(), 1):
        save_tensors(f"snapshot/model-{number:05}-of-00002.safetensors", **{name: array})


def run_with(weights, **flags):
    return compare_file(model="net.onnx", weights=weights, **flags)


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_folder_gives_its_weights_to_every_client(is_sharded, weights, server):
    if is_sharded:
        save_shards(weights)
    else:
        # As in the hub's cache.
        Path("snapshot/model.safetensors").symlink_to("../plain.safetensors")
    expected = run_with("plain.safetensors").report["sides"][0]["losses"]
    assert expected != run_with(None).report["sides"][0]["losses"]
    for address in (None, server.address):
        assert run_with("snapshot/", server=address).report["sides"][0]["losses"] == expected
    with zooparity.Client(server.address) as client:
        report = client.compare("net.onnx", weights="snapshot", backend=CPU_SIDES, seed=1)
    assert list(report.sides[0].losses) == pytest.approx(expected)


def test_a_folder_without_all_its_weights_is_refused(weights):
    run = run_with("snapshot")
    assert (run.code, "has no model.safetensors" in run.errors) == (2, True)
    save_shards(weights)
    Path("snapshot/model-00002-of-00002.safetensors").unlink()
    run = run_with("snapshot")
    assert (run.code, "1 missing: fc.weight" in run.errors) == (2, True)


@pytest.mark.parametrize(
    ("model", "config", "words"),
    [
        ("vit_b_32", {"num_attention_heads": 8}, "num_attention_heads is 8, where vit_b_32 has 12"),
        ("swin_t", {"hidden_act": "relu"}, 'its hidden_act is "relu"'),
        ("resnet50", {"downsample_in_bottleneck": True}, "its downsample_in_bottleneck is true"),
        ("efficientnet_b0", {"architecture": "tf_efficientnet_b0"}, "pads as TensorFlow does"),
        # These two get as far as the weights.
        ("resnet18", {"hidden_act": "relu", "architecture": "resnet18"}, "missing"),
        ("convnext_tiny", {"layer_norm_eps": 1e-12}, "missing"),
    ],
)
def test_the_settings_must_be_those_of_the_zoos_model(model, config, words, weights, server):
    save_shards(weights)
    Path("snapshot/config.json").write_text(json.dumps(config))
    for address in (None, server.address):
        run = compare_file(model=model, weights="snapshot", server=address)
        assert (run.code, words in run.errors) == (2, True)
    with zooparity.Client(server.address) as client, pytest.raises(zooparity.Error, match=words):
        client.compare(model, weights="snapshot", backend=CPU_SIDES)
