"""Convolutions and transposed convolutions of signals, images and volumes.

The judge convolves images. A signal is an image of one row. A volume is a batch of images, one for
each depth of the result, whose channels are those of all the slices under the filter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from zooparity.torch._rules.base import Call, Operation, derived, require, rule
from zooparity.torch._rules.formulas import formula_sum
from zooparity.trace import Array, Phase, window

_VOLUME_AXES = 5


def _images(array: Array) -> Array:
    if array.ndim == _VOLUME_AXES:
        return array.swapaxes(1, 2).reshape(-1, array.shape[1], *array.shape[3:])
    return array if array.ndim == 4 else array[:, :, None]


def _slices_under_filter(call: Call, volume: Array, depth: int, is_adjoint: bool) -> Array:
    """As images, for a result of that depth. Each channel becomes one for each tap."""
    places = np.arange(depth)[:, None]
    taps = np.arange(call.weight.shape[2]) * call.dilation[0] - call.padding[0]
    sources, gaps = (
        divmod(places - taps, call.stride[0]) if is_adjoint else (places * call.stride[0] + taps, 0)
    )
    is_inside = (gaps == 0) & (sources >= 0) & (sources < volume.shape[2])
    slices = np.where(is_inside[..., None, None], volume[:, :, sources * is_inside], 0)
    channels = volume.shape[1] * len(taps)
    return derived(slices.swapaxes(1, 2).reshape(-1, channels, *volume.shape[3:]), volume)


def _operands(opcode: str, call: Call, x: Array, other: Array, result: Array) -> list[Array]:
    """The same three for the judge. `other` is the filter, unless the result is its gradient."""
    if x.ndim != _VOLUME_AXES:
        return [_images(each) for each in (x, other, result)]
    rows, columns, _, *size = call.weight.shape
    if opcode == "convolution_backward_weights":
        slices = _slices_under_filter(call, x, other.shape[2], is_adjoint=False)
        return [slices, _images(other), result.reshape(rows, -1, *size)]
    is_adjoint = opcode != "convolution"
    filters = (
        other.swapaxes(1, 2).reshape(-1, columns, *size)
        if is_adjoint
        else other.reshape(rows, -1, *size)
    )
    return [_slices_under_filter(call, x, result.shape[2], is_adjoint), filters, _images(result)]


def _convolve(
    opcode: str, call: Call, inputs: list[Array], name: str, result: Array, phase: Phase | None
) -> Operation:
    def pair(values: Sequence[int], of_one_row: int) -> list[int]:
        return [of_one_row if call.weight.ndim == 3 else values[-min(len(values), 2)], values[-1]]

    require(3 <= call.weight.ndim == result.ndim <= _VOLUME_AXES)
    stride = pair(call.stride, 1)
    require(not call.transposed or np.less(pair(call.output_padding, 0), stride).all())
    size = pair(call.weight.shape[2:], 1)
    slides = window(size, stride, pair(call.padding, 0), pair(call.dilation, 1))
    x, other, image = _operands(opcode, call, inputs[0], inputs[1], result)
    attributes = {"window": slides, "groups": call.groups}
    operation = Operation(
        opcode, [x, other, *inputs[2:]], {name: image}, attributes, phase, is_product=True
    )
    # PyTorch's own kernels add each sample's, or each tap's, share to the stored result.
    shares = len(inputs[0]) if opcode.endswith("weights") else prod(call.weight.shape[2:])
    return replace(operation, narrow_roundings=max(operation.narrow_roundings, shares))


@rule("convolution", "convolution", "_convolution")
def _convolution(call: Call) -> Iterator[Operation]:
    inputs = [each for each in (call.input, call.weight, call.bias) if each is not None]
    opcode = "transposed_convolution" if call.transposed else "convolution"
    yield _convolve(opcode, call, inputs, "output", call.result, None)


@rule("convolution", "convolution_backward")
def _convolution_backward(call: Call) -> Iterator[Operation]:
    """A transposed convolution has the same passes, with its two images exchanged."""
    dx, dweight, dbias = (
        each if wanted else None
        for each, wanted in zip(call.results, call.output_mask, strict=True)
    )
    dy = call.grad_output
    if dx is not None:
        opcode = "convolution" if call.transposed else "convolution_backward_data"
        yield _convolve(opcode, call, [dy, call.weight], "output", dx, "backward_data")
    if dweight is not None:
        images = [dy, call.input] if call.transposed else [call.input, dy]
        opcode = "convolution_backward_weights"
        yield _convolve(opcode, call, images, "weight_gradient", dweight, "backward_weights")
    if dbias is not None:
        summed = formula_sum("dy", dbias, {"dy": _images(dy)}, (0, 2, 3), "bias_gradient")
        yield replace(summed, phase="backward_weights")
