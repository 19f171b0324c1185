"""Attention, and the fused paths of PyTorch's transformer layers, as the slow path has them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from zooparity.torch._rules.products import ATTENTIONS, DROPOUT_FACTORS
from zooparity.torch._rules.sequences import (
    BACKWARDS,
    FORWARDS,
    heads_first,
    sequences_of,
    visible_keys,
)
from zooparity.torch._witness.calls import Invocation, NoWitnessError, widened
from zooparity.torch._witness.references.base import BY_SLOW_PATH, gradients, insist, reference


def _additive(mask: Tensor, hides: bool) -> Tensor:
    """`hides` is the truth value that hides a key, in a mask of booleans."""
    if mask.dtype != torch.bool:
        return mask
    return torch.zeros(mask.shape).masked_fill(mask == hides, -torch.inf)


def _attend(call: Invocation, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> list[Tensor]:
    if call.dropout_p and DROPOUT_FACTORS not in call.arguments:
        raise NoWitnessError("the mask of its dropout is unknown")
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    scores = q @ k.mT * call.get("scale", q.shape[-1] ** -0.5)
    if mask is not None:
        scores = scores + _additive(mask, hides=False)
    if call.is_causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:]).triu(1).bool(), -torch.inf)
    # A row that is masked whole attends to nothing.
    is_empty = (scores == -torch.inf).all(-1, keepdim=True)
    weights = scores.masked_fill(is_empty, 0).softmax(-1).masked_fill(is_empty, 0)
    return [(weights * call.get(DROPOUT_FACTORS, 1)) @ v]


def _operands(call: Invocation) -> list[Any]:
    return [call.query, call.key, call.value, call.get("attn_mask", call.get("attn_bias"))]


@reference(*ATTENTIONS, method=BY_SLOW_PATH, has_stages=True)
def _attention(call: Invocation) -> list[Tensor]:
    return _attend(call, *_operands(call))


@reference(*(f"{name}_backward" for name in ATTENTIONS), method=BY_SLOW_PATH, has_stages=True)
def _attention_backward(call: Invocation) -> list[Any]:
    dy = call.get("grad_out", call.get("grad_out_"))
    return gradients(lambda *operands: _attend(call, *operands), _operands(call), [dy])


def _attend_sequences(
    call: Invocation, y: Tensor, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None
) -> Tensor:
    """Positions that belong to no sequence stay as they are in `y`."""
    y, uncaused = widened(y), call.changed(is_causal=False)
    for queries, keys in sequences_of(call.arguments):
        parts = heads_first(q, queries), heads_first(k, keys), heads_first(v, keys)
        is_visible = visible_keys(call.arguments, parts[0].shape[2], parts[1].shape[2])
        mask = _additive(torch.from_numpy(is_visible), hides=False) + (0 if bias is None else bias)
        heads_first(y, queries).copy_(_attend(uncaused, *parts, mask)[0])
    return y


@reference(*FORWARDS, method=BY_SLOW_PATH, has_stages=True)
def _sequences(call: Invocation) -> Tensor:
    return _attend_sequences(call, call.result, call.query, call.key, call.value, call.get("bias"))


@reference(*BACKWARDS, method=BY_SLOW_PATH, has_stages=True)
def _sequences_backward(call: Invocation) -> list[Any]:
    dy = call.get("grad_out", call.get("grad_out_"))
    operands = call.query, call.key, call.value, call.get("bias")
    return gradients(lambda *each: _attend_sequences(call, call.out, *each), operands, dy)


def _multi_head(call: Invocation, inputs: list[Tensor], heads: int) -> tuple[Tensor, Tensor]:
    parts = zip(inputs, call.qkv_weight.chunk(3), call.qkv_bias.chunk(3), strict=True)
    q, k, v = (
        functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2) for each in parts
    )
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if call.mask is not None:
        mask = _additive(call.mask, hides=True)
        # Type 1 is a mask of each sample's padding.
        insist(mask.ndim == 4 or call.mask_type in (0, 1))
        scores = scores + (mask[:, None, None] if mask.ndim == 2 and call.mask_type == 1 else mask)
    weights = scores.softmax(-1)
    joined = (weights @ v).transpose(1, 2).flatten(2)
    return functional.linear(joined, call.proj_weight, call.proj_bias), weights


@reference("_native_multi_head_attention", method=BY_SLOW_PATH, has_stages=True)
def _multi_head_attention(call: Invocation) -> list[Tensor]:
    y, weights = _multi_head(call, [call.query, call.key, call.value], call.num_head)
    return [y, weights.mean(1) if call.average_attn_weights else weights]


@reference("_transformer_encoder_layer_fwd", method=BY_SLOW_PATH, has_stages=True)
def _encoder_layer(call: Invocation) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        return _multi_head(call, [x] * 3, call.num_heads)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, call.ffn_weight_1, call.ffn_bias_1)
        hidden = functional.gelu(hidden) if call.use_gelu else hidden.relu()
        return functional.linear(hidden, call.ffn_weight_2, call.ffn_bias_2)

    def norm(x: Tensor, number: int) -> Tensor:
        scale, shift = call.get(f"norm_weight_{number}"), call.get(f"norm_bias_{number}")
        return functional.layer_norm(x, x.shape[-1:], scale, shift, call.eps)

    x = call.src
    for number, block in ((1, attend), (2, feed_forward)):
        x = x + block(norm(x, number)) if call.norm_first else norm(x + block(x), number)
    return x
