"""Sides that fuse kernels, or compute in 16 bits."""

import json
from pathlib import Path

import pytest
from driver import compare, entries, zooparity


@pytest.mark.parametrize(
    ("model", "mode", "layer", "phase", "kernel"),
    [
        (
            "resnet50_v1",
            "inference",
            "stage2.block1.conv3",
            "forward",
            "convolution+batch_norm+add+relu",
        ),
        ("resnet50_v1", "training", "stage2.block1.bn1", "backward_data", "batch_norm+relu"),
        ("densenet121", "training", "stem.bn", "forward", "batch_norm+relu"),
        ("densenet121", "inference", "stem.conv", "forward", "convolution+batch_norm+relu"),
    ],
)
def test_a_fused_network_passes_and_a_fault_in_a_fused_kernel_is_placed(
    sides, model, mode, layer, phase, kernel
):
    fused = (sides[0], f"{sides[1]}:fuse=on")
    size = {"model": model, "mode": mode, "batch": 2, "image_size": 40}
    if model == "densenet121":
        size |= {"batch": 1, "image_size": 224}
    healthy = compare(fused, **size)
    assert healthy.code == 0, healthy.output
    assert entries(healthy.report, "audits", side=1, op=kernel)
    assert not entries(healthy.report, "audits", side=0, op=kernel)
    assert kernel in healthy.output
    assert healthy.report["sides"][1]["logits_relative_l2"][0] < 1e-3

    faulty = compare(fused, **size, inject=f"stray-element:layer={layer},phase={phase}")
    [finding] = faulty.report["findings"]
    assert (finding["side"], finding["op"]) == (1, kernel)
    assert finding["phase"] == f"PHASE_{phase.upper()}"
    assert layer in finding["fused_layers"]


@pytest.mark.parametrize(
    "side",
    [
        "onednn:fuse=on",
        "reference:dtype=bf16",
        "reference:dtype=f16",
        "cudnn:fuse=on",
        "cudnn:dtype=bf16",
        "cudnn:dtype=f16",
    ],
)
def test_each_kind_of_fault_is_caught(side, request):
    if side.startswith("cudnn"):
        request.getfixturevalue("gpu")
    done = zooparity("selftest", "--backend", side)
    assert done.returncode == 0, done.stdout


def test_a_processor_without_the_instructions_says_so():
    result = compare(["onednn", "onednn:isa=sse41,dtype=bf16"])
    assert result.code == 3
    assert "bf16 only with AVX-512, and here it has sse41" in result.report["reason"]


def test_a_side_of_16_bits_is_traced_and_dumped():
    side = "reference:dtype=f16,fuse=on"
    live = compare(["onednn", side], model="every_layer", record="traces", dump="stem.conv")
    assert live.code == 0, live.output
    done = zooparity("compare", "--backend", "trace:traces/side-1.trace", "--json", "-")
    fingerprints = [audit["fingerprint"] for audit in entries(live.report, "audits", side=1)]
    assert [audit["fingerprint"] for audit in json.loads(done.stdout)["audits"]] == fingerprints

    dump = Path("traces/side-1-step-0.safetensors").read_bytes()
    header = json.loads(dump[8 : 8 + int.from_bytes(dump[:8], "little")])
    assert header["stem.conv/backward_weights/weight_gradient"]["dtype"] == "F16"
