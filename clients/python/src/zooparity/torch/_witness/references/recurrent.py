"""The fused recurrent layers of oneDNN and cuDNN, by PyTorch's own loop over the time steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from zooparity.torch._witness.calls import Invocation, NoWitnessError
from zooparity.torch._witness.references.base import BY_SLOW_PATH, gradients, insist, reference

# In the order of the argument `mode`.
_LAYERS = torch.rnn_relu, torch.rnn_tanh, torch.lstm, torch.gru
_LSTM = 2


def _one_layer(call: Invocation, x: Tensor, *rest: Tensor) -> list[Tensor]:
    """`rest` are two weights, two biases and the two states."""
    insist(call.mode == _LSTM and not call.batch_sizes)
    weights = rest[: 4 if call.has_biases else 2]
    states = [each.reshape(1, x.shape[1], -1) for each in rest[4:]]
    x = x.flip(0) if call.reverse else x
    y, h, c = torch.lstm(x, states, weights, call.has_biases, 1, 0.0, False, False, False)
    return [y.flip(0) if call.reverse else y, h, c]


@reference("mkldnn_rnn_layer", method=BY_SLOW_PATH, has_stages=True)
def _onednn(call: Invocation) -> list[Tensor]:
    weights = [call.arguments[f"weight{number}"] for number in range(4)]
    return _one_layer(call, call.input, *weights, call.hx_, call.cx_)


@reference("mkldnn_rnn_layer_backward", method=BY_SLOW_PATH, has_stages=True)
def _onednn_backward(call: Invocation) -> list[Any]:
    weights = [call.arguments[f"weight{number}"] for number in range(1, 5)]
    found = gradients(
        lambda *operands: _one_layer(call, *operands),
        [call.input, *weights, call.hx_, call.cx_tmp],
        [call.grad_output, call.grad_hy, call.grad_cy],
    )
    return found if call.has_biases else [*found[:3], None, None, *found[5:]]


def _all_layers(
    call: Invocation, x: Tensor, h: Tensor, c: Any, *weights: Tensor
) -> Sequence[Tensor]:
    if call.dropout and call.train and call.num_layers > 1:
        raise NoWitnessError("it draws its dropout inside the kernel")
    has_biases = call.weight_stride0 >= 4
    shared = (h, c) if call.mode == _LSTM else h, weights, has_biases, call.num_layers, 0.0, False
    layer = _LAYERS[call.mode]
    if call.batch_sizes:
        return list(layer(x, torch.tensor(call.batch_sizes), *shared, call.bidirectional))
    return list(layer(x, *shared, call.bidirectional, call.batch_first))


@reference("_cudnn_rnn", method=BY_SLOW_PATH, has_stages=True)
def _cudnn(call: Invocation) -> Sequence[Tensor]:
    return _all_layers(call, call.input, call.hx, call.cx, *call.weight)


@reference("_cudnn_rnn_backward", method=BY_SLOW_PATH, has_stages=True)
def _cudnn_backward(call: Invocation) -> list[Any]:
    return gradients(
        lambda *operands: _all_layers(call, *operands),
        [call.input, call.hx, call.cx, *call.weight],
        [call.grad_output, call.grad_hy, call.grad_cy],
    )
