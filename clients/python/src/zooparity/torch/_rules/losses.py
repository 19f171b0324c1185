"""Losses that are operators of their own. The cross-entropy is a log-softmax and the first."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np

from zooparity.torch._rules.base import Call, Operation, derived, rule
from zooparity.torch._rules.formulas import formula, formula_sum
from zooparity.trace import Array

# PyTorch's numbers for `reduction`.
_NONE, _MEAN = 0, 1


def _reduced(text: str, call: Call, names: Mapping[str, Any], count: Any) -> Operation:
    if call.reduction == _NONE:
        return formula(text, call.result, names)
    if call.reduction == _MEAN:
        text = f"({text}) / count"
    return formula_sum(text, call.result, {**names, "count": count})


def _classes(call: Call) -> tuple[int, Array, Array]:
    """The axis of the classes; and for each sample its class and weight, which is 0 if ignored."""
    target = np.asarray(call.target).astype(np.int64)
    target = target.reshape(call.self.shape[:1] + call.self.shape[2:] if call.self.ndim > 1 else ())
    counts = target != call.ignore_index
    classes = np.where(counts, target, 0)
    weights = np.where(counts, 1 if call.weight is None else np.asarray(call.weight)[classes], 0)
    return min(call.self.ndim - 1, 1), classes, weights.astype(call.self.dtype)


@rule("nll_loss", "nll_loss_forward", "nll_loss2d_forward")
def _nll_loss(call: Call) -> Iterator[Operation]:
    axis, classes, weights = _classes(call)
    picked = np.take_along_axis(call.self, np.expand_dims(classes, axis), axis).squeeze(axis)
    names = {"x": derived(picked, call.self), "weight": weights}
    total = call.results[1]
    if call.reduction == _MEAN:
        yield formula_sum("weight", total, names, name="total_weight")
    yield _reduced("where(weight, -x * weight, 0)", call, names, total)


@rule("nll_loss", "nll_loss_backward", "nll_loss2d_backward")
def _nll_loss_backward(call: Call) -> Iterator[Operation]:
    axis, classes, weights = _classes(call)
    dy, length = call.grad_output, call.self.shape[axis]
    names = {
        "class_": np.arange(length, dtype=np.int32).reshape(-1, *[1] * (call.self.ndim - axis - 1)),
        "target": np.expand_dims(classes.astype(np.int32), axis),
        "weight": np.expand_dims(weights, axis),
        "dy": np.expand_dims(dy, axis) if call.reduction == _NONE and axis else dy,
        "count": call.total_weight if call.reduction == _MEAN else 1,
    }
    text = "where(class_ == target, where(weight, -dy * weight / count, 0), 0)"
    yield formula(text, call.result, names)


def _count(call: Call) -> int:
    return prod(np.broadcast_shapes(call.self.shape, call.target.shape))


@rule("mse_loss")
def _mse_loss(call: Call) -> Iterator[Operation]:
    yield _reduced("(self - target) * (self - target)", call, call.arguments, _count(call))


@rule("mse_loss", "mse_loss_backward")
def _mse_loss_backward(call: Call) -> Iterator[Operation]:
    names = {**call.arguments, "scale": 2 / (_count(call) if call.reduction == _MEAN else 1)}
    yield formula("scale * (self - target) * grad_output", call.result, names)
