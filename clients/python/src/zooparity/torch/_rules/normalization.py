"""Batch, instance, layer and group norm. They differ only in the shapes of their operands."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from zooparity.torch._rules.base import NARROW_TYPES, Call, Operation, along, require, rule
from zooparity.torch._rules.formulas import formula, formula_sum
from zooparity.trace import Array


@dataclass
class _Shapes:
    x: tuple[int, ...]
    # Each has length 1 along the axes that it is shared over.
    statistics: tuple[int, ...]
    gamma: tuple[int, ...]


def _parameter(call: Call, name: str, shape: tuple[int, ...]) -> Array:
    given: Array | None = call.arguments.get(name)
    if given is None or given.size == 0:
        return np.full(shape, name == "weight", call.input.dtype)
    return given.reshape(shape)


def _forward(call: Call, shapes: _Shapes) -> Operation:
    y, mean, inverse = call.results[:3]
    # A kernel that stores its statistics in 16 bits has not used them so.
    require(call.types[1] not in NARROW_TYPES)
    return Operation(
        "normalize",
        [
            call.input.reshape(shapes.x),
            _parameter(call, "weight", shapes.gamma),
            _parameter(call, "bias", shapes.gamma),
        ],
        {
            "output": y.reshape(shapes.x),
            "mean": mean.reshape(shapes.statistics),
            "inverse_deviation": inverse.reshape(shapes.statistics),
        },
        {"epsilon": call.eps},
    )


def _backward(
    call: Call, shapes: _Shapes, mean: Array, inverse: Array, is_frozen: bool = False
) -> Iterator[Operation]:
    dx, dgamma, dbeta = (each if each is not None and each.size else None for each in call.results)
    x, dy = call.input.reshape(shapes.x), call.grad_out.reshape(shapes.x)
    mean, inverse = mean.reshape(shapes.statistics), inverse.reshape(shapes.statistics)
    gamma = _parameter(call, "weight", shapes.gamma)
    if dx is not None and is_frozen:
        names = {"dy": dy, "gamma": gamma, "variance": call.running_var.reshape(shapes.gamma)}
        text = f"dy * gamma / sqrt(variance + {call.eps!r})"
        yield replace(formula(text, dx.reshape(shapes.x), names), phase="backward_data")
    elif dx is not None:
        outputs = {"output": dx.reshape(shapes.x)}
        inputs = [x, dy, gamma, mean, inverse]
        yield Operation("normalize_backward_data", inputs, outputs, phase="backward_data")
    if dgamma is not None:
        outputs = {"weight_gradient": dgamma.reshape(shapes.gamma)}
        inputs = [x, dy, mean, inverse]
        yield _over_samples(Operation("normalize_backward_scale", inputs, outputs), dgamma)
    if dbeta is not None:
        shared = [axis for axis, length in enumerate(shapes.gamma) if length == 1]
        summed = formula_sum("dy", dbeta, {"dy": dy}, shared, "bias_gradient")
        yield _over_samples(summed, dbeta)


def _over_samples(operation: Operation, result: Array) -> Operation:
    """Beside fp32 weights, a GPU's batch norm and a CPU's layer norm still sum in 16 bits."""
    terms = max(operation.narrow_roundings, operation.inputs[0].size // result.size)
    return replace(
        operation, phase="backward_weights", narrow_roundings=terms, sums_in_operands_type=True
    )


def _of_batch_norm(call: Call) -> _Shapes:
    x = along(call.input, 1).shape
    channels = (1, x[1], *[1] * (len(x) - 2))
    return _Shapes(x, channels, channels)


@rule("batch_norm", "native_batch_norm", "_native_batch_norm_legit")
def _batch_norm(call: Call) -> Iterator[Operation]:
    shapes = _of_batch_norm(call)
    x = call.input.reshape(shapes.x)
    if not call.training:
        channels = shapes.x[1:2]
        inputs = [x, _parameter(call, "weight", channels), _parameter(call, "bias", channels)]
        inputs += [call.running_mean, call.running_var]
        outputs = {"output": call.result.reshape(shapes.x)}
        yield Operation("batch_norm_inference", inputs, outputs, {"epsilon": call.eps})
        return

    count = x.size // shapes.x[1]
    require(count > 1)
    yield _forward(call, shapes)
    if call.arguments.get("running_mean") is None:
        return
    mean, (new_mean, new_variance) = call.results[1], call.results[-2:]
    names = {**call.arguments, "mean": mean}
    text = "(1 - momentum) * running_mean + momentum * mean"
    yield replace(formula(text, new_mean, names, "running_mean"), phase="update")
    yield Operation(
        "running_variance",
        [x, mean.reshape(shapes.statistics), call.running_var.reshape(shapes.statistics)],
        {"running_variance": new_variance.reshape(shapes.statistics)},
        {"coefficients": [1 - call.momentum, call.momentum * count / (count - 1)]},
        phase="update",
    )


@rule("batch_norm", "native_batch_norm_backward")
def _batch_norm_backward(call: Call) -> Iterator[Operation]:
    if call.train:
        return _backward(call, _of_batch_norm(call), call.save_mean, call.save_invstd)
    inverse = 1 / np.sqrt(call.running_var.astype(np.float64) + call.eps)
    return _backward(call, _of_batch_norm(call), call.running_mean, inverse, is_frozen=True)


def _of_layer_norm(call: Call) -> _Shapes:
    width = int(np.prod(call.normalized_shape))
    rows = call.input.size // width
    return _Shapes((rows, width), (rows, 1), (1, width))


def _of_group_norm(call: Call) -> _Shapes:
    groups, members = call.group, call.C // call.group
    return _Shapes(
        (call.N, groups, members, call.HxW), (call.N, groups, 1, 1), (1, groups, members, 1)
    )


@rule("layer_norm", "native_layer_norm")
def _layer_norm(call: Call) -> Iterator[Operation]:
    yield _forward(call, _of_layer_norm(call))


@rule("layer_norm", "native_layer_norm_backward")
def _layer_norm_backward(call: Call) -> Iterator[Operation]:
    return _backward(call, _of_layer_norm(call), call.mean, call.rstd)


@rule("group_norm", "native_group_norm")
def _group_norm(call: Call) -> Iterator[Operation]:
    yield _forward(call, _of_group_norm(call))


@rule("group_norm", "native_group_norm_backward")
def _group_norm_backward(call: Call) -> Iterator[Operation]:
    return _backward(call, _of_group_norm(call), call.mean, call.rstd)


@rule("rms_norm", "_fused_rms_norm")
def _rms_norm(call: Call) -> Iterator[Operation]:
    """Only the true inverse r of the RMS equals r^3 times the mean square."""
    require(call.eps is not None and call.types[1] not in NARROW_TYPES)
    rows, width = _of_layer_norm(call).x
    y, inverse = call.results[0].reshape(rows, width), call.results[1].reshape(rows, 1)
    names = {
        "x": call.input.reshape(rows, width),
        "gamma": _parameter(call, "weight", (1, width)),
        "r": np.array(inverse),
        "eps": call.eps,
        "width": width,
    }
    text = "(x * x + eps) / width * r * r * abs(r)"
    yield formula_sum(text, inverse, names, [1], "inverse_deviation")
    yield formula("x * r * gamma", y, names)


def _other_axes(call: Call, v: Array) -> list[int]:
    require(v.ndim > 1)
    return [axis for axis in range(v.ndim) if axis != call.dim % v.ndim]


@rule("weight_norm", "_weight_norm_interface")
def _weight_norm(call: Call) -> Iterator[Operation]:
    """Only the true norm equals the sum of the squares over itself."""
    w, norm = call.results
    names = {"v": call.v, "g": call.g, "norm": norm}
    yield formula_sum("v * v / abs(norm)", norm, names, _other_axes(call, call.v), "norm")
    yield formula("v * g / norm", w, names)


@rule("weight_norm", "_weight_norm_interface_backward")
def _weight_norm_backward(call: Call) -> Iterator[Operation]:
    dv, dg = call.results
    v, norm = call.saved_v, call.saved_norms
    names = {"dw": call.grad_w, "v": v, "g": call.saved_g, "norm": norm, "dg": dg}
    yield formula_sum("dw * v / norm", dg, names, _other_axes(call, v), "scale_gradient")
    yield formula("g * (dw / norm - v * dg / norm / norm)", dv, names, "direction_gradient")
