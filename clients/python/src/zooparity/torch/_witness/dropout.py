"""Finds out which elements a fused kernel dropped, so that its results can be audited.

Such a kernel keeps no mask. It is called again from the same state of its generator, on operands
that copy the mask into the result.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from zooparity.torch._capture.events import Event, map_leaves
from zooparity.torch._capture.memory import Operand, Version, operand_of
from zooparity.torch._rules.products import ATTENTIONS, DROPOUT_FACTORS
from zooparity.torch._witness.calls import split_arguments

_RECURRENT = "_cudnn_rnn"
# By cuDNN's mode: biases that make a cell forget its state, and the gate that takes the input.
_GATES = [0], [0], [30, -30, 0, 30], [0, -30, 0]
_INPUT_GATE = 0, 0, 2, 2


@dataclass(frozen=True)
class Mask:
    # For the elements that had a say in the result: whether each was kept.
    kept: Tensor
    chance: float


class FusedDropouts:
    """For the events of one step, in their order."""

    def __init__(self) -> None:
        # By the result of the forward pass, which the backward pass is given.
        self._factors: dict[Version, Operand] = {}

    def restore(self, event: Event) -> Mask | None:
        """Gives an event with fused dropout the argument DROPOUT_FACTORS, where that is possible.

        A backward pass gets the factors of its forward pass, so any other mask is a fault.
        """
        name = event.name.removesuffix("_backward")
        rate = _rate_of(event) if name in (*ATTENTIONS, _RECURRENT) else 0
        if not 0 < rate < 1:
            return None
        if name != event.name:
            result = event.arguments.get("out", event.arguments.get("output"))
            if isinstance(result, Operand) and result.version.settled() in self._factors:
                event.arguments[DROPOUT_FACTORS] = self._factors[result.version.settled()]
            return None
        if (found := _probed(event)) is None:
            return None
        kept, counts = found
        factors = kept.float().contiguous() / (1 - rate)
        version = Version(factors.flatten(), (event.scope.layer, "dropout.draw"))
        event.arguments[DROPOUT_FACTORS] = operand_of(factors, version)
        self._factors[event.results[0].version] = event.arguments[DROPOUT_FACTORS]
        return Mask(kept[counts.expand_as(kept)], 1 - rate)


def _rate_of(event: Event) -> float:
    arguments = event.arguments
    if "dropout_p" in arguments:
        return float(arguments["dropout_p"])
    return float(arguments["dropout"]) if arguments["train"] and arguments["num_layers"] > 1 else 0


def _probed(event: Event) -> tuple[Tensor, Tensor] | None:
    """Whether each element was kept, and whether it counts."""
    if event.generator is None or not isinstance(event.results[0], Operand):
        return None
    gpu = event.generator.device
    with (
        torch.random.fork_rng([gpu]),
        torch.autocast("cuda", enabled=False),
        torch.no_grad(),
        warnings.catch_warnings(),
    ):
        # PyTorch warns of weights that are not in one buffer.
        warnings.simplefilter("ignore")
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
    keys, features = arguments["value"].shape[2:]
    parts = []
    for first in range(0, keys, features):
        value = arguments["value"].new_zeros(arguments["value"].shape)
        value.diagonal(-first, 2, 3).fill_(256)
        torch.cuda.set_rng_state(event.generator.state, gpu)
        parts.append((_call(event, arguments | {"value": value}) != 0).cpu())
    kept = torch.cat(parts, 3)[..., :keys]
    everywhere = torch.ones(kept.shape[2:], dtype=torch.bool)
    return kept, everywhere.tril() if arguments["is_causal"] else everywhere


def _of_recurrent(event: Event, gpu: torch.device) -> tuple[Tensor, Tensor] | None:
    """Layers draw in turn, so each call with two layers gives the next mask.

    cuDNN does not promise that. It is checked by a call with all layers, which must keep exactly
    what each of the masks keeps.
    """
    state = event.arguments["dropout_state"].tensor()
    advancing, layers = state.to(gpu), event.arguments["num_layers"]
    kept = torch.stack([_passes(event, 2, advancing) for _ in range(layers - 1)])
    is_consistent = torch.equal(_passes(event, layers, state.to(gpu)), kept.all(0))
    return (kept, torch.tensor(True)) if is_consistent else None


def _passes(event: Event, layers: int, state: Tensor) -> Tensor:
    """Where a constant gets through so many layers that each hand on their input."""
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
                matrix[first_row:, direction * width :][:width, :width].fill_diagonal_(4)
            else:
                bias[first_row : first_row + hidden] = 1
            weights += [matrix, torch.zeros(len(matrix), width), bias, torch.zeros_like(bias)]
            weights += [torch.eye(width, hidden)] if given["proj_size"] else []

    def zeros(like: Operand | None, *first: int) -> Tensor | None:
        shape = like and (*first, *like.shape[len(first) :])
        return like and torch.zeros(shape, dtype=like.dtype, device=state.device)

    changed = {
        "input": zeros(given["input"]),
        "hx": zeros(given["hx"], layers * directions),
        "cx": zeros(given["cx"], layers * directions),
        "weight": [each.to(state.device, given["input"].dtype) for each in weights],
        "weight_stride0": len(weights) // (layers * directions),
        "weight_buf": None,
        "num_layers": layers,
        "dropout_state": state,
    }
    return (_call(event, given | changed) > 0.1).cpu()
