"""A rule that passes everything raises no false alarm either. So each must see a small fault."""

import json
import struct

import networks
import numpy as np
import pytest
import torch
from driver import compare_file
from test_operators import OPERATORS, samples_of
from zooparity.torch import assert_parity
from zooparity.trace import Writer

TYPES = {"DATA_TYPE_F32": np.float32, "DATA_TYPE_F64": np.float64, "DATA_TYPE_I32": np.int32}


def read_step(data):
    """The first, and where its record begins."""
    start = 16
    while (head := struct.unpack_from("<4sIQ", data, start))[0] != b"STEP":
        start += 16 + head[2] + -head[2] % 16
    return json.loads(data[start + 16 : start + 16 + head[2]]), start


def spoil_every_result(path, spoil):
    """Their readers are views, which go on seeing the right values."""
    data = path.read_bytes()
    step, start = read_step(data)
    path.write_bytes(data[:start])
    with Writer(path, append=True) as writer:
        for tensor, placement in zip(step["program"]["tensors"], step["placements"], strict=True):
            dtype = np.dtype(TYPES[tensor["type"]])
            if "origin" in tensor or dtype.kind != "f":
                continue
            offset = placement["buffer"] + placement["offset"] * dtype.itemsize
            strides = [stride * dtype.itemsize for stride in placement["strides"]]
            spoilt = spoil(np.ndarray(tensor["shape"], dtype, data, offset, strides).copy())
            strides = [stride // dtype.itemsize for stride in spoilt.strides]
            placement.update(buffer=writer.store(spoilt), offset=0, strides=strides)
        writer.write_json(b"STEP", step)


def scaled(values):
    return values * values.dtype.type(1.001)


def with_one_stray_element(values):
    values.flat[values.size // 2] += 0.05 * np.abs(values[np.isfinite(values)]).max(initial=0)
    return values


@pytest.mark.parametrize("spoil", [scaled, with_one_stray_element])
@pytest.mark.parametrize("name", ["unet", "vit_b_16", *OPERATORS])
def test_each_operation_is_caught(name, spoil, tmp_path):
    if name in OPERATORS:
        case = samples_of(OPERATORS[name].split(), torch.float32, "cpu"), ()
    else:
        case = networks.network(name)
    healthy = assert_parity(*case, devices=["cpu"], seed=1, record=tmp_path, unchecked="*")
    spoil_every_result(tmp_path / "side-0.trace", spoil)
    report = compare_file([f"trace:{tmp_path}/side-0.trace"], model=None, seed=None).report

    spoilt = [
        (before, after["outcome"] == "AUDIT_OUTCOME_BEYOND_BOUND")
        for before, after in zip(healthy.audits, report["audits"], strict=True)
        if int(after["fingerprint"]) != before.fingerprint and not before.trivial
    ]
    # A wrong mean, which is caught, explains a wrong deviation from it.
    missed = [
        audit for audit, is_caught in spoilt if not is_caught and "inverse" not in audit.tensor
    ]
    assert len(spoilt) > 50
    if name in OPERATORS:
        # Some samples cancel to nearly nothing, and the report says how little it could see there.
        missed = [audit for audit in missed if audit.smallest_scale < 1e-3]
    assert missed == []
