"""Finds out which elements a fused kernel dropped, so that its results can be audited.

Such a kernel keeps no mask. It is called again from the same state of its generator, on operands
that copy the mask into the result.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from zooparity.torch._capture.events import Event, Mask, map_leaves
from zooparity.torch._capture.memory import Memory
from zooparity.torch._capture.versions import Operand, Version
from zooparity.torch._rules.products import ATTENTIONS, DROPOUT_FACTORS
from zooparity.torch._rules.sequences import FORWARDS, offsets_of, visible_keys
from zooparity.torch._witness.calls import split_arguments

_RECURRENT = "_cudnn_rnn"
_KERNELS = {*ATTENTIONS, *FORWARDS, *(x.removesuffix("_forward") for x in FORWARDS), _RECURRENT}
# By cuDNN's mode: biases that make a cell forget its state, and the gate that takes the input.
_GATES = [0], [0], [30, -30, 0, 30], [0, -30, 0]
_INPUT_GATE = 0, 0, 2, 2
# A kernel draws numbers of fp32, or if it is fused perhaps only 8 bits for each element.
_SLACK, _FUSED_SLACK = 2.0**-23, 2.0**-8


class FusedDropouts:
    """For the events of one step, in their order."""

    def __init__(self) -> None:
        # By the result of the forward pass, which the backward pass is given.
        self._factors: dict[Version, Operand] = {}

    def restore(self, event: Event, memory: Memory | None = None) -> None:
        """Gives an event with dropout its `mask`, where that is possible.

        A fused one also gets the argument DROPOUT_FACTORS, which `memory` holds on the GPU if it is
        given. A backward pass gets the factors of its forward pass, so any other mask is a fault.
        """
        if event.name == "native_dropout":
            event.mask = event.mask or _returned_mask(event)
        rate = _rate_of(event) if event.name.removesuffix("_backward") in _KERNELS else 0
        if not 0 < rate < 1 or DROPOUT_FACTORS in event.arguments:
            return
        if event.name.endswith("_backward"):
            result = event.arguments.get("out", event.arguments.get("output"))
            if isinstance(result, Operand) and result.version.settled() in self._factors:
                event.arguments[DROPOUT_FACTORS] = self._factors[result.version.settled()]
            return
        if (found := _probed(event)) is None:
            return
        kept, counts = found
        counts = counts.to(kept.device).expand_as(kept)
        count = int(counts.sum())
        event.mask = Mask(int((kept & counts).sum()) / count, count, 1 - rate, _FUSED_SLACK)
        factors = kept.float().contiguous() / (1 - rate)
        names = event.scope.layer, "dropout.draw"
        operand = memory.adopt(factors, names) if memory else Memory().adopt(factors.cpu(), names)
        event.arguments[DROPOUT_FACTORS] = self._factors[event.results[0].version] = operand

    def versions(self) -> list[Version]:
        """Of the factors, which a backward pass may yet need."""
        return [each.version for each in self._factors.values()]


def _returned_mask(event: Event) -> Mask | None:
    """None if it has no choice, and must keep or drop each element."""
    rate, mask = event.arguments["p"], event.results[1]
    is_recorded = isinstance(mask, Operand) and 0 not in mask.shape
    if event.arguments["train"] is False or not 0 < rate < 1 or not is_recorded:
        return None
    kept = mask.packed()
    return Mask(int(kept.sum()) / kept.numel(), kept.numel(), 1 - rate, _SLACK)


def _rate_of(event: Event) -> float:
    arguments = event.arguments
    if "dropout_p" in arguments:
        return float(arguments["dropout_p"])
    return float(arguments["dropout"]) if arguments["train"] and arguments["num_layers"] > 1 else 0


def _probed(event: Event) -> tuple[Tensor, Tensor] | None:
    """Whether each element was kept, and whether it counts."""
    if event.generator is None or not isinstance(event.results[0], Operand):
        return None
    if event.name in FORWARDS and offsets_of(event.arguments)[0] is not None:
        return None
    gpu = event.generator.device
    with torch.random.fork_rng([gpu]), torch.autocast("cuda", enabled=False), torch.no_grad():
        return _of_recurrent(event, gpu) if event.name == _RECURRENT else _of_attention(event, gpu)


def _call(event: Event, arguments: dict[str, Any]) -> Tensor:
    args, kwargs = split_arguments(event.function, arguments)
    result: Tensor = event.function(*args, **kwargs)[0]
    return result


def _of_attention(event: Event, gpu: torch.device) -> tuple[Tensor, Tensor]:
    """With equal scores, a value that is 1 in a single feature shows where its key was kept."""

    def zeros(like: Operand) -> Tensor:
        empty = torch.empty_strided(like.shape, like.strides, dtype=like.dtype, device=gpu)
        empty.untyped_storage().fill_(0)
        return empty

    assert event.generator is not None
    arguments = {key: map_leaves(zeros, Operand, each) for key, each in event.arguments.items()}
    positions = 1 if event.name in FORWARDS else 2
    keys, features = arguments["value"].shape[positions], arguments["value"].shape[3]
    parts = []
    for first in range(0, keys, features):
        value = arguments["value"].new_zeros(arguments["value"].shape)
        value.diagonal(-first, positions, 3).fill_(256)
        torch.cuda.set_rng_state(event.generator.state, gpu)
        parts.append(_call(event, arguments | {"value": value}) != 0)
    kept = torch.cat(parts, 3)[..., :keys].movedim(positions, 2)
    if event.name in FORWARDS:
        return kept, torch.from_numpy(visible_keys(arguments, *kept.shape[2:]))
    everywhere = torch.ones(kept.shape[2:], dtype=torch.bool, device=gpu)
    return kept, everywhere.tril() if arguments["is_causal"] else everywhere


def _of_recurrent(event: Event, gpu: torch.device) -> tuple[Tensor, Tensor] | None:
    """By the layer and the direction that read them, the masks of the layer below.

    Layers draw in turn, so each call with two layers gives the next one's. cuDNN does not promise
    that. It is checked by a call with all layers, which must keep exactly what each mask keeps.
    """
    state, layers = event.arguments["dropout_state"].tensor(), event.arguments["num_layers"]
    directions = range(1 + event.arguments["bidirectional"])
    # By the direction that is read, and then by layer. The last axis has the readers.
    seen = []
    for source in directions:
        advancing, sources = state.to(gpu), [source for _ in directions]
        seen.append(torch.stack([_passes(event, 2, sources, advancing) for _ in range(1, layers)]))
    parts = [each.chunk(len(directions), -1) for each in seen]
    straight = torch.cat([parts[each][each] for each in directions], -1)
    if not torch.equal(_passes(event, layers, [*directions], state.to(gpu)), straight.all(0)):
        return None
    kept = torch.stack([torch.cat(masks, -1) for masks in zip(*parts, strict=True)], 1)
    # The two directions need not be independent, so only one counts.
    return kept, (torch.tensor(directions) == 0).view(-1, *[1] * (kept.ndim - 2))


def _passes(event: Event, layers: int, sources: list[int], state: Tensor) -> Tensor:
    """Where a constant gets through so many layers. Each direction hands on its source's output."""
    given = event.arguments
    directions, hidden = 1 + given["bidirectional"], given["hidden_size"]
    width, gates = given["proj_size"] or hidden, _GATES[given["mode"]]
    first_row, weights = _INPUT_GATE[given["mode"]] * hidden, []
    for layer in range(layers):
        for direction in range(directions):
            columns = directions * width if layer else given["input"].shape[-1]
            matrix = torch.zeros(len(gates) * hidden, columns)
            bias = torch.tensor(gates, dtype=matrix.dtype).repeat_interleave(hidden)
            if layer:
                matrix[first_row:, sources[direction] * width :][:width, :width].fill_diagonal_(4)
            else:
                bias[first_row : first_row + hidden] = 1
            weights += [matrix, torch.zeros(len(matrix), width), bias, torch.zeros_like(bias)]
            weights += [torch.eye(width, hidden)] if given["proj_size"] else []

    def zeros(like: Operand | None, *first: int) -> Tensor | None:
        shape = like and (*first, *like.shape[len(first) :])
        return like and torch.zeros(shape, dtype=like.dtype, device=state.device)

    weights = [each.to(state.device, given["input"].dtype) for each in weights]
    per_direction = len(weights) // (layers * directions)
    sizes = given["input"].shape[-1], given["mode"], hidden, given["proj_size"], layers
    changed = {
        "input": zeros(given["input"]),
        "hx": zeros(given["hx"], layers * directions),
        "cx": zeros(given["cx"], layers * directions),
        "weight": weights,
        "weight_stride0": per_direction,
        "weight_buf": torch._cudnn_rnn_flatten_weight(
            weights, per_direction, *sizes, given["batch_first"], given["bidirectional"]
        ),
        "num_layers": layers,
        "dropout_state": state,
    }
    return (_call(event, given | changed) > 0.1).cpu()
