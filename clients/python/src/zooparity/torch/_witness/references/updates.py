"""The fused optimisers, for one parameter each, and the two operators of GradScaler."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from zooparity.torch._witness.calls import Invocation
from zooparity.torch._witness.references.base import exact, reference


def _written(call: Invocation, **values: Any) -> list[Any]:
    """In the order of the results. An overflow of the gradients leaves everything as it was."""
    is_skipped = bool(call.get("found_inf", 0))
    return [
        call.arguments[name] if is_skipped else value
        for name, value in values.items()
        if call.get(name) is not None
    ]


def _gradients(call: Invocation) -> tuple[Tensor, Tensor]:
    """The gradient as it is stored again, and the direction of the update with any decay."""
    unscaled = call.grads / call.get("grad_scale", 1)
    decay = 0 if call.name == "_fused_adamw" else call.weight_decay
    return unscaled, (-unscaled if call.maximize else unscaled) + decay * call.self


@reference("_fused_adam", "_fused_adamw")
def _adam(call: Invocation) -> list[Any]:
    stored, gradient = _gradients(call)
    # A step is a count, which no rounding moves.
    step, beta1, beta2 = float(call.given["state_steps"]), call.given["beta1"], call.given["beta2"]
    mean = beta1 * call.exp_avgs + (1 - beta1) * gradient
    square = largest = beta2 * call.exp_avg_sqs + (1 - beta2) * gradient * gradient
    if call.amsgrad:
        largest = torch.maximum(square, call.max_exp_avg_sqs)
    kept = 1 - call.lr * call.weight_decay if call.name == "_fused_adamw" else 1
    deviation = (largest / (1 - beta2**step)).sqrt() + call.eps
    weight = kept * call.self - call.lr * mean / deviation / torch.tensor(1 - beta1**step)
    return _written(
        call, self=weight, grads=stored, exp_avgs=mean, exp_avg_sqs=square, max_exp_avg_sqs=largest
    )


@reference("_fused_sgd")
def _sgd(call: Invocation) -> list[Any]:
    stored, gradient = _gradients(call)
    velocity = gradient
    if call.momentum_buffer_list is not None:
        if not call.is_first_step:
            velocity = call.momentum * call.momentum_buffer_list + (1 - call.dampening) * gradient
        gradient = gradient + call.momentum * velocity if call.nesterov else velocity
    weight = call.self - call.lr * gradient
    values = _written(call, self=weight, grads=stored)
    if len(call.results) > 2:
        # Before the first step the buffer holds nothing, and a skipped step leaves it so.
        is_skipped = bool(call.get("found_inf", 0))
        values.append(call.get("momentum_buffer_list") if is_skipped else velocity)
    return values


@reference("_fused_adagrad")
def _adagrad(call: Invocation) -> list[Any]:
    stored, gradient = _gradients(call)
    sums = call.state_sums + gradient * gradient
    rate = call.lr / (1 + (float(call.given["state_steps"]) - 1) * call.lr_decay)
    weight = call.self - rate * gradient / (sums.sqrt() + call.eps)
    steps = {"state_steps": call.state_steps} if len(call.results) > 3 else {}
    return _written(call, self=weight, grads=stored, state_sums=sums, **steps)


@exact("non_finite_check")
def _non_finite_check(call: Invocation) -> Tensor:
    """The half of _amp_foreach_non_finite_check_and_unscale_ that is no product."""
    is_finite = all(each.isfinite().all() for each in call.self)
    return call.found_inf if is_finite else torch.ones(())


@reference("_amp_update_scale")
def _update_scale(call: Invocation) -> list[Tensor]:
    if call.found_inf:
        return [call.self * call.scale_backoff_factor, torch.zeros(())]
    if call.growth_tracker + 1 != call.growth_interval:
        return [call.self, call.growth_tracker + 1]
    grown = call.self * call.scale_growth_factor
    return [grown.where(grown.float().isfinite(), call.self), torch.zeros(())]
