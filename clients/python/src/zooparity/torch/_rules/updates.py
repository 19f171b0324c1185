"""What optimisers and gradient clipping are made of, beside plain arithmetic."""

from collections.abc import Iterator

import numpy as np

from zooparity.torch._rules.base import Call, Operation, require, rule
from zooparity.torch._rules.formulas import copy, formula, formula_sum


def _between(start: str, end: str, weight: float) -> str:
    """PyTorch interpolates from the nearer end."""
    if abs(weight) < 0.5:
        return f"{start} + weight * ({end} - {start})"
    return f"{end} - ({end} - {start}) * (1 - weight)"


@rule("lerp")
def _lerp(call: Call) -> Iterator[Operation]:
    require(isinstance(call.weight, int | float))
    yield formula(_between("self", "end", call.weight), call.result, call.arguments)


@rule("vector_norm", "linalg_vector_norm")
def _vector_norm(call: Call) -> Iterator[Operation]:
    """Only the true norm equals the sum of the squares over itself."""
    # The squares of a smaller norm's terms may underflow.
    require(call.ord == 2 and call.self.ndim > 0 and np.abs(call.result).min() > 2.0**-40)
    axes = {axis % call.self.ndim for axis in call.dim or range(call.self.ndim)}
    kept = [1 if axis in axes else length for axis, length in enumerate(call.self.shape)]
    # A result may not be an operand of its own operation, and a copy of it may.
    names = {"x": call.self, "norm": np.array(call.result).reshape(kept)}
    yield formula_sum("x * x / abs(norm)", call.result, names, axes)


def _fused_adam(is_decoupled: bool, call: Call) -> Iterator[Operation]:
    require(call.grad_scale is None and call.found_inf is None and len(set(call.types)) == 1)
    weight, gradient, mean, square, *largest = call.results
    step = float(call.state_steps)
    names = {
        **call.arguments,
        "weight": 1 - call.beta1,
        "mean": mean,
        "square": square,
        "largest": (largest or [square])[0],
        "beta1_power": call.beta1**step,
        "beta2_power": call.beta2**step,
    }
    g = "(-grads)" if call.maximize else "grads"
    g = g if is_decoupled or not call.weight_decay else f"({g} + weight_decay * self)"
    yield copy(call.grads, gradient, "gradient")
    # Kernels differ in the form of the mean, and this one has the terms of both.
    yield formula(f"exp_avgs - weight * exp_avgs + weight * {g}", mean, names, "mean")
    yield formula(f"beta2 * exp_avg_sqs + (1 - beta2) * {g} * {g}", square, names, "square")
    for each in largest:
        yield formula("max(max_exp_avg_sqs, square)", each, names, "largest_square")
    kept = "self * (1 - lr * weight_decay)" if is_decoupled else "self"
    change = "lr / (1 - beta1_power) * mean / (sqrt(largest) / sqrt(1 - beta2_power) + eps)"
    yield formula(f"{kept} - {change}", weight, names)


rule("fused_adam", "_fused_adam")(lambda call: _fused_adam(False, call))
rule("fused_adamw", "_fused_adamw")(lambda call: _fused_adam(True, call))
