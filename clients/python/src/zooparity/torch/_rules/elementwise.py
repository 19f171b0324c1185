"""Arithmetic, selections and activations, element by element; and their sums."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from zooparity.torch._rules.base import (
    NARROW_TYPES,
    Call,
    Operation,
    Types,
    along,
    as_stored,
    broadcast,
    fitted,
    is_array,
    require,
    rule,
)
from zooparity.torch._rules.formulas import formula, formula_sum

# Each formula is in the names of the operator's arguments.
_FORMULAS: dict[Types, dict[str, str]] = {
    "whole": {
        "add": "self + alpha * other",
        "sub": "self - alpha * other",
        "rsub": "other - alpha * self",
        "mul": "self * other",
        "neg": "-self",
        "abs": "abs(self)",
    },
    "real": {
        "div": "self / other",
        "reciprocal": "1 / self",
        "pow": "self ** exponent",
        "rsqrt": "1 / sqrt(self)",
        **{name: f"{name}(self)" for name in ("sqrt", "exp", "log", "erf", "sin", "cos")},
        "addcmul": "self + value * tensor1 * tensor2",
        "addcdiv": "self + value * tensor1 / tensor2",
        "sigmoid_backward": "grad_output * output * (1 - output)",
        "tanh_backward": "grad_output * (1 - output * output)",
    },
}
_SELECTIONS = {
    "eq": "self == other",
    "ne": "1 - (self == other)",
    "lt": "self < other",
    "le": "self <= other",
    "gt": "other < self",
    "ge": "other <= self",
    "sgn": "(0 < self) - (self < 0)",
    "sign": "(0 < self) - (self < 0)",
    "logical_not": "self == 0",
    "logical_and": "where(self, 1 - (other == 0), 0)",
    "logical_or": "where(self, 1, 1 - (other == 0))",
    "where": "where(condition, self, other)",
    "masked_fill": "where(mask, value, self)",
    "maximum": "max(self, other)",
    "minimum": "min(self, other)",
    "clamp": "min(max(self, min), max)",
    "clamp_min": "max(self, min)",
    "clamp_max": "min(self, max)",
    "hardtanh": "min(max(self, min_val), max_val)",
    "threshold": "where(self <= threshold, value, self)",
}
_ACTIVATIONS = {
    "sigmoid": "SIGMOID",
    "tanh": "TANH",
    "silu": "SILU",
    "gelu": "GELU",
    "leaky_relu": "LEAKY_RELU",
    "hardswish": "HARD_SWISH",
    "hardsigmoid": "HARD_SIGMOID",
}


def _compute(text: str, call: Call) -> Iterator[Operation]:
    require(call.arguments.get("rounding_mode") is None)
    yield formula(text, call.result, call.arguments)


def _select(text: str, call: Call) -> Iterator[Operation]:
    """PyTorch rounds a number to the tensors' type before it compares or copies it."""
    reals = set(call.types) - {"int64", "bool"}
    require(len(reals) <= 1 and all("float" in each for each in reals))
    real = reals.pop() if reals else "float64"
    arrays = [each for each in call.arguments.values() if is_array(each)]
    require(real not in NARROW_TYPES or "int64" not in call.types)
    names = {"min": -np.inf, "max": np.inf}
    for name, value in call.arguments.items():
        if isinstance(value, int | float):
            require(call.types[0] != "int64" or isinstance(value, int))
            require("bool" not in call.types[1:2] or name != "value" or value in (0, 1))
            names[name] = float(as_stored(value, real))
            # Some 16-bit kernels compare with the number as it was given.
            if real in NARROW_TYPES and names[name] != value and name != "value":
                require(not any((each == names[name]).any() for each in arrays))
        elif value is not None:
            names[name] = value
    yield formula(text, call.result, names)


def _activation(function: str, call: Call) -> dict[str, Any]:
    if function == "GELU" and call.approximate == "tanh":
        function = "GELU_TANH"
    if function == "HARD_SIGMOID":
        return {"function": function, "alpha": 1 / 6, "beta": 0.5}
    return {"function": function, "alpha": call.arguments.get("negative_slope", 0)}


def _activate(function: str, call: Call) -> Iterator[Operation]:
    attributes = {"activation": _activation(function, call)}
    yield Operation("activation", [fitted(call.self)], {"output": fitted(call.result)}, attributes)


def _activate_backward(function: str, call: Call) -> Iterator[Operation]:
    x, dy = (fitted(broadcast(each, call.result.shape)) for each in (call.self, call.grad_output))
    attributes = {"activation": _activation(function, call)}
    yield Operation("activation_backward", [x, x, dy], {"output": fitted(call.result)}, attributes)


def _enter_tables() -> None:
    for types, table in _FORMULAS.items():
        for name, text in table.items():
            rule(name.removesuffix("_backward"), name, types=types)(partial(_compute, text))
    for name, text in _SELECTIONS.items():
        rule(name, types="any")(partial(_select, text))
    for name, function in _ACTIVATIONS.items():
        rule(name)(partial(_activate, function))
        if f"{name}_backward" not in _FORMULAS["real"]:
            rule(name, f"{name}_backward")(partial(_activate_backward, function))


_enter_tables()


@rule("relu")
def _relu(call: Call) -> Iterator[Operation]:
    yield Operation("relu", [fitted(call.self)], {"output": fitted(call.result)})


@rule("relu", "threshold_backward")
def _relu_backward(call: Call) -> Iterator[Operation]:
    return _select("where(self <= threshold, 0, grad_output)", call)


@rule("hardtanh", "hardtanh_backward")
def _hardtanh_backward(call: Call) -> Iterator[Operation]:
    return _select("where(self <= min_val, 0, where(max_val <= self, 0, grad_output))", call)


@rule("dropout", "native_dropout")
def _dropout(call: Call) -> Iterator[Operation]:
    require(call.train is not False and call.p < 1)
    # The mask is a random draw, and so an input.
    y, mask = call.results
    yield formula("input * mask / kept", y, {**call.arguments, "mask": mask, "kept": 1 - call.p})


@rule("dropout", "native_dropout_backward")
def _dropout_backward(call: Call) -> Iterator[Operation]:
    return _compute("grad_output * mask * scale", call)


@rule("sum", types="whole")
def _sum(call: Call) -> Iterator[Operation]:
    require(call.types[0] != "int64" or not call.types[1].startswith("float"))
    yield formula_sum("self", call.result, call.arguments, call.arguments.get("dim"))


@rule("mean")
def _mean(call: Call) -> Iterator[Operation]:
    names = {"x": call.self, "count": call.self.size // call.result.size}
    yield formula_sum("x / count", call.result, names, call.arguments.get("dim"))


def _softmax(opcode: str, call: Call) -> Iterator[Operation]:
    yield Operation(opcode, [along(call.self, call.dim)], {"output": along(call.result, call.dim)})


def _softmax_backward(opcode: str, call: Call) -> Iterator[Operation]:
    y, dy, dx = (along(each, call.dim) for each in (call.output, call.grad_output, call.result))
    yield Operation(f"{opcode}_backward", [y, dy], {"output": dx})


rule("softmax", "_softmax", "_safe_softmax")(partial(_softmax, "softmax"))
rule("softmax", "_softmax_backward_data")(partial(_softmax_backward, "softmax"))
rule("log_softmax", "_log_softmax")(partial(_softmax, "log_softmax"))
rule("log_softmax", "_log_softmax_backward_data")(partial(_softmax_backward, "log_softmax"))
