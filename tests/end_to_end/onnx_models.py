"""Small ONNX models, written as an exporter might."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Model:
    """An operator is a method: `model.Relu("x", name="relu")` gives the name of its output."""

    def __init__(self, opset=17, **inputs):
        self.opset = opset
        self.inputs = inputs or {"x": ["n", 3, 8, 8]}
        # The names of the inputs that hold int64.
        self.integers = set()
        self.nodes = []
        self.stored = {}
        self.random = np.random.default_rng(1)

    def __getattr__(self, operator):
        def add(*inputs, name="", **attributes):
            output = f"t{len(self.nodes)}"
            names = [each if isinstance(each, str) else self.store(each) for each in inputs]
            self.nodes.append(helper.make_node(operator, names, [output], name, **attributes))
            return output

        return add

    def store(self, values, name=None):
        array = np.asarray(values)
        name = name or f"c{len(self.stored)}"
        self.stored[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def weight(self, *shape, name=None):
        return self.store(self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:])), name)

    def classify(self, x, channels):
        pooled = self.Flatten(self.GlobalAveragePool(x))
        return self.Gemm(pooled, self.weight(5, channels, name="fc.weight"), name="fc", transB=1)

    def proto(self, *outputs):
        def declare(name, shape):
            kind = onnx.TensorProto.INT64 if name in self.integers else onnx.TensorProto.FLOAT
            return helper.make_tensor_value_info(name, kind, shape)

        graph = helper.make_graph(
            self.nodes,
            "graph",
            [declare(name, shape) for name, shape in self.inputs.items()],
            [declare(name, None) for name in outputs or self.nodes[-1].output],
            [numpy_helper.from_array(array, name) for name, array in self.stored.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])

    def save(self, path, *outputs, **options):
        onnx.save(self.proto(*outputs), path, **options)
        return path


def small_classifier(**inputs):
    model = Model(**inputs)
    channels = model.inputs["x"][1]
    x = model.Conv("x", model.weight(4, channels, 3, 3, name="conv.weight"), name="conv")
    model.classify(model.Relu(x, name="relu"), 4)
    return model


def save_with_external_data(model, path, location="net.data"):
    return model.save(path, save_as_external_data=True, location=location, size_threshold=0)
