"""A rule that passes everything raises no false alarm either. So each must see a small fault.

Which faults must be seen follows from the recorded tensors alone, and from nothing that the judge
says of its own bounds.
"""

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

TYPES = {"BOOL": "?", "F32": "f4", "F64": "f8", "I32": "i4", "I64": "i8"}
UNIT = 2.0**-24


class RecordedStep:
    """The first step of a trace."""

    def __init__(self, path):
        self.data, self.start = path.read_bytes(), 16
        while (head := struct.unpack_from("<4sIQ", self.data, self.start))[0] != b"STEP":
            self.start += 16 + head[2] + -head[2] % 16
        self.json = self.data[self.start + 16 : self.start + 16 + head[2]]
        step = json.loads(self.json)
        self.tensors, self.operations = step["program"]["tensors"], step["program"]["operations"]
        self.placements = step["placements"]

    def values(self, index):
        tensor, placement = self.tensors[index], self.placements[index]
        dtype = np.dtype(TYPES[tensor["type"].removeprefix("DATA_TYPE_")])
        offset = placement["buffer"] + placement["offset"] * dtype.itemsize
        strides = [stride * dtype.itemsize for stride in placement["strides"]]
        return np.ndarray(tensor["shape"], dtype, self.data, offset, strides)

    def key(self, index):
        return tuple(self.tensors[index][field] for field in ("layer", "phase", "name"))

    def write_with(self, replacements, path):
        """The readers of a result are views, which go on seeing its right values."""
        step = json.loads(self.json)
        path.write_bytes(self.data[: self.start])
        with Writer(path, append=True) as writer:
            for index, values in replacements.items():
                strides = [stride // values.itemsize for stride in values.strides]
                step["placements"][index] = {"buffer": writer.store(values), "strides": strides}
            writer.write_json(b"STEP", step)


def scaled(values):
    return values * values.dtype.type(1.001)


def with_one_stray_element(values):
    values.flat[values.size // 2] += 0.05 * np.abs(values[np.isfinite(values)]).max(initial=0)
    return values


def lost_in_cancellation(step, operation, output):
    """How far a right result may be off because its terms cancel; 0 for most operations."""
    inputs = [np.abs(step.values(each), dtype=np.float64) for each in operation["inputs"]]
    opcode, outputs = operation["opcode"], [step.values(each) for each in operation["outputs"]]
    if opcode == "FORMULA_SUM" and len(inputs) == 1:
        # Each of n additions rounds a partial sum, and such errors add up as a random walk does.
        # A flat tensor has no samples whose own sums would limit how far the partial sums drift.
        terms, results = inputs[0], outputs[0].size
        units = (16 if terms.ndim == 1 else 4) * np.sqrt(terms.size / results)
        return units * UNIT * terms.sum() / results
    if opcode == "NORMALIZE" and output == operation["outputs"][0]:
        # A lone value is its own mean, and a kernel may scale both before it subtracts them.
        scaled_mean = inputs[0].max() * inputs[1].max() * outputs[2].max()
        return 16 * UNIT * scaled_mean if inputs[0].size == outputs[1].size else 0
    largest = max(1, *(each.max() for each in inputs)) if inputs else 1
    if opcode.startswith("NORMALIZE_BACKWARD"):
        # One or two values normalise to constants, so their gradient is nothing but rounding.
        return 16 * UNIT * largest if inputs[0].size <= 2 * inputs[-1].size else 0
    # Libraries compute a small sigmoid as the difference of two numbers near 1.
    return 16 * UNIT * largest if operation["family"] in ("sigmoid", "silu") else 0


@pytest.mark.parametrize("spoil", [scaled, with_one_stray_element])
@pytest.mark.parametrize("name", ["unet", "vit_b_16", *OPERATORS])
def test_each_operation_is_caught(name, spoil, tmp_path):
    if name in OPERATORS:
        case = samples_of(OPERATORS[name].split(), torch.float32, "cpu"), ()
    else:
        case = networks.network(name)
    assert_parity(*case, devices=["cpu"], seed=1, record=tmp_path, unchecked="*")
    step = RecordedStep(tmp_path / "side-0.trace")

    # One output of an operation may explain another, as a wrong mean does a wrong deviation from
    # it. So each turn spoils at most one output of each.
    expected, caught = set(), set()
    for turn in range(max(len(operation["outputs"]) for operation in step.operations)):
        spoilt = {}
        for operation in step.operations:
            for output in operation["outputs"][turn : turn + 1]:
                right = step.values(output)
                if operation["opcode"] in ("OPAQUE", "WITNESSED") or right.dtype.kind != "f":
                    continue
                spoilt[output] = spoil(right.copy())
                finite = np.isfinite(right)
                fault = np.abs(spoilt[output][finite] - right[finite]).max(initial=0)
                if fault > lost_in_cancellation(step, operation, output):
                    expected.add(step.key(output))
        if not spoilt:
            continue
        step.write_with(spoilt, tmp_path / "spoilt.trace")
        report = compare_file([f"trace:{tmp_path}/spoilt.trace"], model=None, seed=None).report
        caught |= set(map(step.key, spoilt)) & {
            (audit["layer"], audit["phase"], audit["tensor"])
            for audit in report["audits"]
            if audit["outcome"] == "AUDIT_OUTCOME_BEYOND_BOUND"
        }
    assert len(expected) > 100
    assert expected - caught == set()
