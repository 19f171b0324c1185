"""Convolutions, matrix products and attention."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zooparity.torch._rules.base import Call, Operation, broadcast, require, rule
from zooparity.torch._rules.formulas import formula_sum
from zooparity.trace import Array, Phase, window


def _image(array: Array) -> Array:
    """A signal is an image of one row."""
    require(array.ndim in (3, 4))
    return array if array.ndim == 4 else array[:, :, None]


def _convolve(
    opcode: str, call: Call, inputs: list[Array], name: str, result: Array, phase: Phase | None
) -> Operation:
    def pair(values: Sequence[int], of_one_row: int) -> list[int]:
        return [values[0] if call.weight.ndim == 4 else of_one_row, values[-1]]

    stride = pair(call.stride, 1)
    require(not call.transposed or np.less(pair(call.output_padding, 0), stride).all())
    size = _image(call.weight).shape[2:]
    slides = window(size, stride, pair(call.padding, 0), pair(call.dilation, 1))
    inputs = [_image(each) if each.ndim > 1 else each for each in inputs]
    attributes = {"window": slides, "groups": call.groups}
    operation = Operation(
        opcode, inputs, {name: _image(result)}, attributes, phase, is_product=True
    )
    # PyTorch's own kernels add each sample's, or each tap's, share to the stored result.
    shares = len(inputs[0]) if opcode.endswith("weights") else int(np.prod(size))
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
        summed = formula_sum("dy", dbias, {"dy": _image(dy)}, (0, 2, 3), "bias_gradient")
        yield replace(summed, phase="backward_weights")


def _product(call: Call, a: Array, b: Array, adds: bool = False) -> Iterator[Operation]:
    a = a.reshape(-1, *a.shape[-2:]) if a.ndim > 1 else a[None, None]
    b = b.reshape(-1, *b.shape[-2:]) if b.ndim > 1 else b[None, :, None]
    outputs = {"output": call.result.reshape(len(a), a.shape[1], b.shape[2])}
    if not adds:
        yield Operation("matrix_product", [a, b], outputs, is_product=True)
        return
    # With a beta of 0 the addend may hold anything.
    addend = call.self if call.beta else np.zeros((), a.dtype)
    inputs = [a, b, broadcast(addend, call.result.shape).reshape(outputs["output"].shape)]
    attributes = {"coefficients": [call.alpha, call.beta]}
    yield Operation("matrix_product_add", inputs, outputs, attributes, is_product=True)


rule("matrix_product", "mm", "bmm")(lambda call: _product(call, call.self, call.mat2))
rule("matrix_product", "mv")(lambda call: _product(call, call.self, call.vec))
rule("matrix_product", "dot")(lambda call: _product(call, call.self, call.tensor))
rule("matrix_product", "addmm")(lambda call: _product(call, call.mat1, call.mat2, adds=True))
rule("matrix_product", "addmv")(lambda call: _product(call, call.mat, call.vec, adds=True))
rule("matrix_product", "baddbmm")(lambda call: _product(call, call.batch1, call.batch2, adds=True))


def _folded(array: Array, call: Call) -> Array:
    """Heads of queries that share one head of keys are so many more queries of that head."""
    return array.reshape(len(array), call.key.shape[1], -1, *array.shape[3:])


def _attending(call: Call) -> tuple[list[Array], dict[str, Any]]:
    """The mask, as a list of one or none; and the attributes."""
    query, key = call.query, call.key
    require(call.dropout_p == 0 and query.ndim == 4 and min(query.size, key.size) > 0)
    require(len(query) == len(key) and key.shape[:2] == call.value.shape[:2])
    sharing, remainder = divmod(query.shape[1], key.shape[1])
    require(remainder == 0)
    mask = call.arguments.get("attn_mask", call.arguments.get("attn_bias"))
    require(mask is None or mask.dtype.kind == "f")
    if call.is_causal:
        is_seen = np.tri(query.shape[2], key.shape[2], dtype=bool)
        mask = np.where(is_seen, 0 if mask is None else mask, -np.inf).astype(query.dtype)
    masks = [] if mask is None else [mask[(None,) * (4 - mask.ndim)]]
    for each in masks if sharing > 1 else ():
        heads = query.shape[1] if each.shape[1] > 1 else sharing
        whole = broadcast(each, (len(each), heads, query.shape[2], each.shape[3]))
        masks = [whole.reshape(len(each), heads // sharing, -1, each.shape[3])]
    return masks, {"coefficients": [query.shape[3] ** -0.5 if call.scale is None else call.scale]}


def _log_sums(array: Array, call: Call) -> Array:
    """A GPU pads them, or gives them an axis of length 1."""
    return _folded(array.reshape(*array.shape[:2], -1)[:, :, : call.query.shape[2]], call)


ATTENTIONS = (
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_cudnn_attention",
)


@rule("attention", *ATTENTIONS)
def _attention(call: Call) -> Iterator[Operation]:
    masks, attributes = _attending(call)
    outputs = {"output": _folded(call.result, call)}
    # It is left out where no gradient is wanted.
    is_wanted = call.arguments.get("compute_log_sumexp", True)
    if is_wanted and call.results[1] is not None and call.results[1].size:
        outputs["log_sum"] = _log_sums(call.results[1], call)
    inputs = [_folded(call.query, call), call.key, call.value, *masks]
    yield Operation("attention", inputs, outputs, attributes, is_product=True)


@rule("attention", *(f"{name}_backward" for name in ATTENTIONS))
def _attention_backward(call: Call) -> Iterator[Operation]:
    masks, attributes = _attending(call)
    dy = call.arguments.get("grad_out", call.arguments.get("grad_out_"))
    dquery, dkey, dvalue, *of_mask = call.results
    require(all(each is not None for each in call.results[:3]))
    require(all(each is None for each in of_mask))
    query, y, dy, dquery = (_folded(each, call) for each in (call.query, call.out, dy, dquery))
    inputs = [query, call.key, call.value, y, _log_sums(call.logsumexp, call), dy, *masks]
    outputs = {"query_gradient": dquery, "key_gradient": dkey, "value_gradient": dvalue}
    yield Operation("attention_backward", inputs, outputs, attributes, is_product=True)
