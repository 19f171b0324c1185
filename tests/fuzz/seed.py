"""Writes the first inputs of each fuzzer into the folder that is named."""

import io
import json
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import save
from zooparity import trace

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests/end_to_end"))
from driver import part, png  # noqa: E402
from image_files import WEBP, WEBP_PIXELS, bmp, tiff  # noqa: E402
from onnx_models import Model, small_classifier  # noqa: E402


def onnx_files():
    """ONNX's cases, with all inputs but the first stored in the model; and two whole networks."""
    for folder in sorted((ROOT / ".deps/onnx_cases").iterdir()):
        model = onnx.load(folder / "model.onnx")
        for i, declared in list(enumerate(model.graph.input))[1:]:
            if declared.type.HasField("tensor_type"):
                model.graph.initializer.append(
                    onnx.load_tensor(folder / f"test_data_set_0/input_{i}.pb")
                )
        yield model.SerializeToString()
    model = Model(x=[1, 3, 8, 8])
    x = model.Mul("x", model.Sigmoid("x"))
    x = model.Mul(model.Mul(x, model.Add(model.Erf(model.Div(x, 2**0.5)), 1.0)), 0.5)
    batch = model.Unsqueeze(model.Gather(model.Shape(x), 0), [0])
    model.Softmax(model.Reshape(x, model.Concat(batch, [-1], axis=0)))
    yield model.proto().SerializeToString()
    external = small_classifier().proto()
    onnx.external_data_helper.set_external_data(external.graph.initializer[0], "data", 0, 432)
    yield external.SerializeToString()


def symbols():
    window = {"kernel": "(3, 3)", "stride": "(2, 2)", "pad": "(1, 1)"}
    operators = {
        "Convolution": {**window, "num_filter": "6", "num_group": "3", "dilate": "(1, 2)"},
        "Pooling": {**window, "pool_type": "avg", "pooling_convention": "full"},
        "FullyConnected": {"num_hidden": "4", "flatten": "True"},
        "BatchNorm": {"eps": "0.001", "fix_gamma": "False"},
        "LeakyReLU": {"act_type": "prelu"},
        "Reshape": {"shape": "(0, -4, 1, -1, -3)"},
        "Pad": {"mode": "edge", "pad_width": "(0, 0, 0, 0, 1, 1, 2, 2)"},
        "UpSampling": {"scale": "2", "sample_type": "nearest"},
        "_contrib_BilinearResize2D": {"height": "5", "scale_width": "0.5"},
        "slice_axis": {"axis": "1", "begin": "1", "end": "None"},
        "SwapAxis": {"dim1": "1", "dim2": "2"},
        "LRN": {"nsize": "3"},
        "_mul_scalar": {"scalar": "2"},
        **{op: {} for op in ("Concat", "add_n", "broadcast_mul", "Dropout", "transpose")},
    }
    for op, attributes in operators.items():
        nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "w", "b")]
        nodes[0]["attrs"] = {"__shape__": "(1, 3, 8, 8)"}
        inputs = [[i, 0, 0] for i in range(1 if op == "UpSampling" else 3)]
        nodes.append({"op": op, "name": "node", "attrs": attributes, "inputs": inputs})
        nodes.append({"op": "SoftmaxOutput", "name": "softmax", "inputs": [[3, 0, 0]]})
        yield json.dumps({"nodes": nodes, "heads": [[4, 0, 0]]}).encode()


ARRAYS = {"a": np.ones((2, 3), np.float16).T, "b": np.arange(3), "c": np.zeros((), np.float32)}


def zips():
    for write in (np.savez, np.savez_compressed):
        file = io.BytesIO()
        write(file, **ARRAYS)
        yield file.getvalue()


def params():
    for header in (struct.pack("<II", 1, 2), struct.pack("<IiIq", 0xF993FACA, 0, 1, 2)):
        array = header + struct.pack("<iii2f", 1, 0, 0, 1, 2)
        yield struct.pack("<QQQ", 0x112, 0, 1) + array + struct.pack("<QQ", 1, 5) + b"arg:w"


def records():
    image = struct.pack("<IfQQ", 0, 1, 1, 0) + b"image..."
    keys = struct.pack("<IfQQ2f", 2, 0, 0, 1, 3, 4)
    yield part(image) + part(image, 1) + part(b"", 2) + part(b"end", 3) + part(keys)


def images():
    yield png(1, size=8)
    yield from (WEBP, bmp(WEBP_PIXELS), tiff(WEBP_PIXELS, 2), tiff(WEBP_PIXELS.astype(np.uint16)))
    yield from (path.read_bytes()[:4000] for path in (ROOT / "../shared").rglob("codec*/*.jpg"))


def steps():
    """One for each kind of operation that only a trace has, and for some of the others."""
    x, group, channel, rows = (2, 4, 3, 3), (2, 4, 1, 1), (1, 4, 1, 1), (2, 4, 3)
    window, table = (
        trace.window((2, 2)),
        {"ends": [1, 2, 3], "sources": [2, 1, 0], "weights": [1] * 3},
    )
    for opcode, inputs, outputs, attributes in [
        ("formula", [x, x], [x], {"formula": "x0 x1 2 pow x0 where exp"}),
        ("formula_sum", [x], [channel], {"formula": "x0 abs"}),
        (
            "transposed_convolution",
            [x, (4, 1, 2, 2), (2,)],
            [(2, 2, 4, 4)],
            {"window": window, "groups": 2},
        ),
        ("matrix_product_add", [rows, (2, 3, 3), rows], [rows], {"coefficients": [1, 2]}),
        ("normalize", [x, channel, channel], [x, group, group], {"epsilon": 1}),
        ("normalize_backward_data", [x, x, channel, group, group], [x], {}),
        ("normalize_backward_scale", [x, x, group, group], [channel], {}),
        ("running_variance", [x, channel, channel], [channel], {"coefficients": [1, 2]}),
        ("attention", [x, x, x, group], [x, rows], {"coefficients": [1]}),
        ("attention_backward", [x, x, x, x, rows, x], [x, x, x], {"coefficients": [1]}),
        ("resample", [rows], [rows], {"axis_tables": [{}, {}, table]}),
        ("max_pool_backward", [x, (2, 4, 2, 2), (2, 4, 2, 2)], [x], {"window": window}),
        ("cross_entropy", [(2, 4), (2,)], [(2, 4), (1,)], {}),
    ]:
        with tempfile.NamedTemporaryFile() as file, trace.Writer(file.name) as writer:
            step = writer.step()
            given = [step.given("a", "x", np.zeros(shape)) for shape in inputs]
            made = [
                step.result("a", "forward", str(n), np.zeros(each))
                for n, each in enumerate(outputs)
            ]
            step.operation(opcode, given, made, **attributes)
            step.finish()
            yield file.read().partition(b"STEP")[2][12:].rstrip(b"\0")


SEEDS = {
    "onnx": onnx_files(),
    "symbol": symbols(),
    "safetensors": [save({name: array.copy() for name, array in ARRAYS.items()})],
    "params": params(),
    "npz": zips(),
    "recordio": records(),
    "index": [b"0\t0\n1\t16\n", 'key;offset\r\n"1";32\r\n'.encode("utf-8-sig")],
    "list": [b"0\t1.0\t2\tcats/a b.jpg\n# note\n1,2,c.png\n"],
    "image": images(),
    "reproducer": [path.read_bytes() for path in (ROOT / "tests/end_to_end/data").glob("*.zpr")],
    "trace": [path.read_bytes() for path in (ROOT / "tests/end_to_end/data").glob("*.trace")],
    "step": steps(),
}

if __name__ == "__main__":
    for parser, seeds in SEEDS.items():
        folder = Path(sys.argv[1]) / parser
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            if len(seed) < 40_000:
                (folder / f"seed{number}").write_bytes(seed)
