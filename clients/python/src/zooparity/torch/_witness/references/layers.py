"""Convolutions of any rank, norms, grouped products and nearest upsampling, by definition."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zooparity.torch._witness.calls import FP32_UNIT, Invocation, widened
from zooparity.torch._witness.references.base import (
    gradients,
    insist,
    reference,
    tensor_of,
)


def _taps(call: Invocation, weight: Tensor, places: Sequence[int]) -> Any:
    """Each tap of the filter, with the part of the padded image that it meets."""
    for tap in product(*map(range, weight.shape[2:])):
        window = []
        for axis, (offset, count) in enumerate(zip(tap, places, strict=True)):
            stride, dilation = (each[axis % len(each)] for each in (call.stride, call.dilation))
            window.append(
                slice(offset * dilation, offset * dilation + (count - 1) * stride + 1, stride)
            )
        yield weight[(..., *tap)].unflatten(0, (call.groups, -1)), (..., *window)


def _convolve(call: Invocation, x: Tensor, weight: Tensor, shape: Sequence[int]) -> Tensor:
    """To a result of that shape, as one product for each tap."""
    padding = [call.padding[axis % len(call.padding)] for axis in range(x.ndim - 2)]
    if not call.transposed:
        padded = functional.pad(x, [each for each in reversed(padding) for _ in "ab"])
        y = torch.zeros((), dtype=x.dtype)
        for matrices, window in _taps(call, weight, shape[2:]):
            y = y + matrices @ padded[window].flatten(2).unflatten(1, (call.groups, -1))
        return y.reshape(shape)
    lengths = [length + 2 * each for length, each in zip(shape[2:], padding, strict=True)]
    y, rows = x.new_zeros(*shape[:2], *lengths), x.flatten(2).unflatten(1, (call.groups, -1))
    for matrices, window in _taps(call, weight, x.shape[2:]):
        y[window] += (matrices.mT @ rows).reshape(*shape[:2], *x.shape[2:])
    return y[(..., *(slice(each, -each or None) for each in padding))]


def _by_channel(vector: Tensor, like: Tensor) -> Tensor:
    return vector.reshape(-1, *[1] * (like.ndim - 2))


def _other_axes(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


@reference("convolution", "_convolution")
def _convolution(call: Invocation) -> Tensor:
    y = _convolve(call, call.input, call.weight, call.result.shape)
    return y if call.bias is None else y + _by_channel(call.bias, y)


@reference("convolution_backward")
def _convolution_backward(call: Invocation) -> list[Any]:
    dy = call.grad_output
    found = gradients(lambda x, w: _convolve(call, x, w, dy.shape), [call.input, call.weight], dy)
    pairs = zip([*found, dy.sum(_other_axes(dy))], call.output_mask, strict=True)
    return [each if is_wanted else None for each, is_wanted in pairs]


def _error_of_mean(call: Invocation, mean: Tensor, inverse: Tensor) -> Tensor:
    """What rounding a norm's mean does to its result, in fp32 and as a subnormal in 16 bits.

    Nudges are relative, and they turn equal inputs into ones whose result is far less steep.
    """
    stored = torch.finfo(call.result.dtype)
    error = 2 * FP32_UNIT * mean.abs() + stored.eps * stored.smallest_normal / 2
    return error * inverse * torch.as_tensor(call.get("weight", 1)).abs().max()


def _error_by_channel(call: Invocation) -> Tensor:
    error = _error_of_mean(call, *_batch_norm(call)[1:3])
    return _by_channel(error, call.input).expand(call.input.shape)


def _error_by_row(call: Invocation) -> Tensor:
    rows = call.input.reshape(call.results[1].numel(), -1)
    return _error_of_mean(call, *_normalized(call, rows)[1:]).expand(rows.shape)


@reference("native_batch_norm", "_native_batch_norm_legit", hidden_error=_error_by_channel)
def _batch_norm(call: Invocation) -> list[Any]:
    x, axes = call.input, _other_axes(call.input)
    mean, variance = call.get("running_mean"), call.get("running_var")
    if call.training:
        mean = x.mean(axes)
        variance = (x - _by_channel(mean, x)).square().mean(axes)
    inverse = (variance + call.eps).rsqrt()
    scale = inverse * call.get("weight", 1)
    y = x * _by_channel(scale, x) + _by_channel(call.get("bias", 0) - mean * scale, x)
    values = [y, mean, inverse]
    if call.training and call.get("running_mean") is not None:
        count, kept = x.numel() / len(mean), 1 - call.momentum
        values += [None] * (len(call.results) - 5)
        values.append(kept * call.running_mean + call.momentum * mean)
        values.append(kept * call.running_var + call.momentum * variance * count / (count - 1))
    return values


@reference("native_batch_norm_backward")
def _batch_norm_backward(call: Invocation) -> list[Tensor]:
    x, dy, axes = call.input, call.grad_out, _other_axes(call.input)
    mean = call.save_mean if call.train else call.running_mean
    inverse = call.save_invstd if call.train else (call.running_var + call.eps).rsqrt()
    normal = (x - _by_channel(mean, x)) * _by_channel(inverse, x)
    dgamma, dbeta = (dy * normal).sum(axes), dy.sum(axes)
    if call.train:
        dy = dy - (_by_channel(dbeta, x) + normal * _by_channel(dgamma, x)) * len(mean) / x.numel()
    return [dy * _by_channel(inverse * call.get("weight", 1), x), dgamma, dbeta]


def _normalized(call: Invocation, rows: Tensor) -> list[Tensor]:
    """A kernel may scale the values and their mean before it subtracts them."""
    mean = rows.mean(1, keepdim=True)
    inverse = ((rows - mean).square().mean(1, keepdim=True) + call.eps).rsqrt()
    return [(rows * inverse - mean * inverse).reshape(call.input.shape), mean, inverse]


@reference("native_layer_norm", hidden_error=_error_by_row)
def _layer_norm(call: Invocation) -> list[Tensor]:
    y, *statistics = _normalized(call, call.input.reshape(-1, np.prod(call.normalized_shape)))
    return [y * call.get("weight", 1) + call.get("bias", 0), *statistics]


@reference("native_group_norm", hidden_error=_error_by_row)
def _group_norm(call: Invocation) -> list[Tensor]:
    y, *statistics = _normalized(call, call.input.reshape(call.N * call.group, -1))
    scale, shift = (torch.as_tensor(call.get(*each)) for each in (("weight", 1), ("bias", 0)))
    return [y * _by_channel(scale, y) + _by_channel(shift, y), *statistics]


@reference("_fused_rms_norm")
def _rms_norm(call: Invocation) -> list[Tensor]:
    axes = list(range(-len(call.normalized_shape), 0))
    eps = call.get("eps", min(torch.finfo(call.result.dtype).eps, 2 * FP32_UNIT))
    inverse = (call.input.square().mean(axes, keepdim=True) + eps).rsqrt()
    return [call.input * inverse * call.get("weight", 1), inverse]


@reference("_fused_rms_norm_backward")
def _rms_norm_backward(call: Invocation) -> list[Tensor]:
    width = int(np.prod(call.normalized_shape))
    inverse, dy = call.rstd.reshape(-1, 1), call.grad_out.reshape(-1, width)
    normal = call.input.reshape(-1, width) * inverse
    scaled = dy if call.weight is None else dy * call.weight.reshape(width)
    dx = inverse * (scaled - normal * (scaled * normal).mean(1, keepdim=True))
    return [dx, (dy * normal).sum(0)]


@reference("_grouped_mm")
def _grouped_product(call: Invocation) -> Tensor:
    """`offs` divides the axis that a matrix has in place of a batch. The rest stays as it is."""
    a, b = call.self, call.mat2
    insist(call.bias is None)
    if call.offs is None:
        return a @ b
    y, ends = widened(call.result), call.offs.tolist()
    for group, part in enumerate(map(slice, [0, *ends], ends)):
        if a.ndim == b.ndim:
            y[group] = a[:, part] @ b[part]
        elif a.ndim == 2:
            y[part] = a[part] @ b[group]
        else:
            y[:, part] = a[group] @ b[:, part]
    return y


@reference("_trilinear")
def _trilinear(call: Invocation) -> Tensor:
    operands = []
    for number in "123":
        x, rank = call.arguments[f"i{number}"], call.i1.ndim + len(call.expand1)
        for axis in sorted(each % rank for each in call.arguments[f"expand{number}"]):
            x = x.unsqueeze(axis)
        operands.append(x)
    terms: Tensor = operands[0] * operands[1] * operands[2]
    return terms.sum(call.sumdim) if call.sumdim else terms


@reference("_scaled_mm")
def _scaled_product(call: Invocation) -> Tensor:
    insist(call.scale_result is None and call.scale_a.numel() in (1, len(call.self)))
    y = call.self @ call.mat2 * call.scale_a.reshape(-1, 1) * call.scale_b.reshape(1, -1)
    return y + call.get("bias", 0)


@reference(*(f"upsample_nearest{n}d_backward" for n in "123"), method="the forward pass's adjoint")
@reference(
    *(f"_upsample_nearest_exact{n}d_backward" for n in "123"), method="the forward pass's adjoint"
)
def _nearest_backward(call: Invocation) -> Tensor:
    """Where rounding decides which pixel is nearest, the forward kernel has decided it."""
    lengths = call.input_size[2:]
    # Whole numbers below this are exact in the type that the kernel worked out its positions in.
    dtype = torch.float64 if call.result.dtype == torch.float64 else torch.float32
    insist(np.prod(lengths) < 1 / torch.finfo(dtype).eps)
    pixels = torch.arange(np.prod(lengths), dtype=dtype, device=call.device_name)
    scales = [value for name, value in call.arguments.items() if name.startswith("scales")]
    forward = getattr(torch.ops.aten, call.name.removesuffix("_backward")).default
    sources = forward(pixels.reshape(1, 1, *lengths), call.output_size, *scales).long().cpu()
    dx = np.zeros((np.prod(call.input_size[:2]), len(pixels)))
    np.add.at(dx.T, sources.numpy().ravel(), call.grad_output.reshape(len(dx), -1).numpy().T)
    return tensor_of(dx)


@reference(*(f"upsample_nearest{n}d" for n in "123"), is_exact=True)
@reference(*(f"_upsample_nearest_exact{n}d" for n in "123"), is_exact=True)
def _nearest(call: Invocation) -> Tensor:
    """Each position has two candidates, of which the one that fits the result better is right."""
    scales = [value for name, value in call.arguments.items() if name.startswith("scales")]
    own, offset = widened(call.result).numpy(), 0.5 * ("exact" in call.name)
    candidates = []
    for length, count, scale in zip(call.self.shape[2:], own.shape[2:], scales, strict=True):
        # Kernels differ on whether a scale counts if it leaves the length alone, or doubles it.
        steps = {1 / scale if scale else length / count}
        steps |= {length / count} if count in (length, 2 * length) else set()
        slips = 1 - 4 * FP32_UNIT, 1 + 4 * FP32_UNIT
        places = [(np.arange(count) + offset) * step * slip for step in steps for slip in slips]
        candidates.append(np.unique(np.minimum(places, length - 1).astype(int), axis=0))
    x, value = call.self.numpy(), None
    for sources in product(*candidates):
        picked = x[(..., *np.ix_(*sources))]
        value = picked if value is None else np.where(picked == own, picked, value)
    return tensor_of(value)


@reference("cudnn_grid_sampler")
def _cudnn_grid_sampler(call: Invocation) -> Tensor:
    return functional.grid_sample(call.self, call.grid, align_corners=True)


@reference("cudnn_grid_sampler_backward")
def _cudnn_grid_sampler_backward(call: Invocation) -> list[Any]:
    def sample(x: Tensor, grid: Tensor) -> Tensor:
        return functional.grid_sample(x, grid, align_corners=True)

    return gradients(sample, [call.self, call.grid], call.grad_output)


@reference("log_sigmoid_forward")
def _log_sigmoid(call: Invocation) -> Tensor:
    return tensor_of(-np.logaddexp(0, -call.self.numpy()))


@reference("log_sigmoid_backward")
def _log_sigmoid_backward(call: Invocation) -> Tensor:
    return call.grad_output * (-call.self).sigmoid()


@reference("native_dropout")
def _dropout(call: Invocation) -> Tensor:
    """The mask is a random draw, and so an input."""
    scale = 1 if call.train is False else 1 / (1 - call.p) if call.p < 1 else 0
    return call.input * call.results[1] * scale


@reference("rrelu_with_noise")
def _random_relu(call: Invocation) -> Tensor:
    slopes = widened(call.results[-1]) if call.training else (call.lower + call.upper) / 2
    return call.self.where(call.self > 0, call.self * slopes)
