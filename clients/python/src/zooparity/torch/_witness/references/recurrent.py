"""The fused recurrent layers of oneDNN and cuDNN, and the fused cells of a GPU, by slow paths."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from zooparity.torch._rules.products import DROPOUT_FACTORS
from zooparity.torch._witness.calls import Invocation, NoWitnessError
from zooparity.torch._witness.references.base import (
    BY_SLOW_PATH,
    exact,
    gradients,
    insist,
    reference,
)

# In the order of the argument `mode`.
_LAYERS = torch.rnn_relu, torch.rnn_tanh, torch.lstm, torch.gru
_GATES = 1, 1, 4, 3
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


def _all_layers(call: Invocation, x: Tensor, h: Tensor, c: Any, *weights: Tensor) -> list[Tensor]:
    drops = call.dropout and call.train and call.num_layers > 1
    if drops and DROPOUT_FACTORS not in call.arguments:
        raise NoWitnessError("the masks of its dropout are unknown")
    directions, count, finals = 1 + call.bidirectional, call.weight_stride0, []
    for layer in range(call.num_layers):
        own = slice(layer * directions, (layer + 1) * directions)
        states = (h[own], c[own]) if call.mode == _LSTM else h[own]
        matrices = _as_matrices(call, weights[own.start * count : own.stop * count])
        # Each direction has a mask of its own, and so its share is taken from a run of its own.
        inputs = x * call.dropout_factors[layer - 1] if drops and layer else [x]
        runs = [_both_directions(call, each, states, matrices) for each in inputs]
        x = torch.cat([run[0].chunk(len(runs), -1)[index] for index, run in enumerate(runs)], -1)
        for index, run in enumerate(runs):
            finals.append([each.chunk(len(runs))[index] for each in run[1:]])
    return [x, *map(torch.cat, zip(*finals, strict=True))]


def _as_matrices(call: Invocation, weights: Sequence[Tensor]) -> list[Tensor]:
    """Autocast hands them over as columns."""
    rows = _GATES[call.mode] * call.hidden_size
    shapes = [(rows, -1)] * 2 + [(rows,)] * 2 * (call.weight_stride0 >= 4)
    shapes += [(call.proj_size, -1)] * (call.proj_size > 0)
    return [each.reshape(shape) for each, shape in zip(weights, cycle(shapes))]


def _both_directions(call: Invocation, x: Tensor, states: Any, weights: list[Tensor]) -> Any:
    shared = states, weights, call.weight_stride0 >= 4, 1, 0.0, False, call.bidirectional
    if call.batch_sizes:
        return _LAYERS[call.mode](x, torch.tensor(call.batch_sizes), *shared)
    return _LAYERS[call.mode](x, *shared, call.batch_first)


@reference("_cudnn_rnn", method=BY_SLOW_PATH, has_stages=True)
def _cudnn(call: Invocation) -> list[Tensor]:
    return _all_layers(call, call.input, call.hx, call.cx, *call.weight)


@reference("_cudnn_rnn_backward", method=BY_SLOW_PATH, has_stages=True)
def _cudnn_backward(call: Invocation) -> list[Any]:
    return gradients(
        lambda *operands: _all_layers(call, *operands),
        [call.input, call.hx, call.cx, *call.weight],
        [call.grad_output, call.grad_hy, call.grad_cy],
    )


@exact("_cudnn_rnn_flatten_weight")
def _flattened_weights(call: Invocation) -> list[Tensor | None]:
    """It moves each weight into one buffer, whose layout is cuDNN's own business."""
    return [None, *call.weight_arr]


def _gates(call: Invocation, side: str, count: int) -> tuple[Tensor, ...]:
    return tuple((call.arguments[f"{side}_gates"] + call.get(f"{side}_bias", 0)).chunk(count, 1))


@reference("_thnn_fused_lstm_cell")
def _lstm_cell(call: Invocation) -> list[Tensor]:
    """The workspace holds the four gates."""
    i, f, g, o = map(torch.add, _gates(call, "input", 4), _gates(call, "hidden", 4))
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    c = f * call.cx + i * g
    return [o * c.tanh(), c, torch.cat([i, f, g, o], 1)]


@reference("_thnn_fused_lstm_cell_backward_impl")
def _lstm_cell_backward(call: Invocation) -> list[Tensor]:
    i, f, g, o = call.workspace.chunk(4, 1)
    dh, squashed = call.get("grad_hy", 0), call.cy.tanh()
    dc = dh * o * (1 - squashed * squashed) + call.get("grad_cy", 0)
    parts = dc * g * i * (1 - i), dc * call.cx * f * (1 - f), dc * i * (1 - g * g)
    gates = torch.cat([*parts, dh * squashed * o * (1 - o)], 1)
    return [gates, dc * f, gates.sum(0)]


@reference("_thnn_fused_gru_cell")
def _gru_cell(call: Invocation) -> list[Tensor]:
    """The workspace holds the three gates, the state, and the state's share of the last gate."""
    (xr, xz, xn), (hr, hz, hn) = _gates(call, "input", 3), _gates(call, "hidden", 3)
    r, z = (xr + hr).sigmoid(), (xz + hz).sigmoid()
    n = (xn + r * hn).tanh()
    return [n + z * (call.hx - n), torch.cat([r, z, n, call.hx, hn], 1)]


@reference("_thnn_fused_gru_cell_backward")
def _gru_cell_backward(call: Invocation) -> list[Tensor]:
    r, z, n, h, hn = call.workspace.chunk(5, 1)
    dz, dn = call.grad_hy * (h - n) * z * (1 - z), call.grad_hy * (1 - z) * (1 - n * n)
    dr = dn * hn * r * (1 - r)
    of_input, of_state = torch.cat([dr, dz, dn], 1), torch.cat([dr, dz, dn * r], 1)
    return [of_input, of_state, call.grad_hy * z, of_input.sum(0), of_state.sum(0)]
