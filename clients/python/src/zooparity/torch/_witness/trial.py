"""Runs a case with nothing recorded, and measures how far rounding could move its results.

No bound can be derived for a whole module, so it is run again on inputs that are perturbed by many
roundings. They are perturbed in both directions: a ReLU input near zero then flips in at least one
run, and the spread includes that flip.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from zooparity.torch._capture.modules import plain_path
from zooparity.torch._case import Case, SeededLoss, is_real_number, tensors_in
from zooparity.torch._devices import Device, Settings
from zooparity.torch._witness.draws import SharedDraws
from zooparity.torch._witness.results import Key, Results, distance, norm
from zooparity.trace import Json, Phase

Tensors = dict[Key, torch.Tensor]

# A finite difference moves no input or weight by more than this share of its norm.
_DIFFERENCE_STEP = 2.0**-7


def perturbation_for(unit: float) -> float:
    """For arithmetic with that unit of rounding. A sum, in fp32 or better, errs by many units."""
    return max(2.0**-16, 4 * unit)


def gradients_path(module: Path) -> Path:
    """The file beside a saved module that has the gradients which its outputs got in the step."""
    return module.with_suffix(".gradients")


def results_of(case: Case, outputs: Any) -> Tensors:
    """Copies of the outputs and the gradients, on their device."""
    tensors = {
        Key("forward", f"output{index or ''}"): output
        for index, output in enumerate(tensors_in(outputs))
    }
    for phase, leaves in _leaves(case).items():
        gradients = ((name, leaf.grad) for name, leaf in leaves.items() if leaf.grad is not None)
        tensors |= {Key(phase, name): gradient for name, gradient in gradients}
    return {key: _dense(tensor) for key, tensor in tensors.items() if not tensor.is_quantized}


def _incidental_results_of(case: Case, outputs: Any) -> Tensors:
    """The state that a module leaves behind, and the numbers that it returns outside tensors."""
    tensors = {Key("update", name, True): each for name, each in case.named_state().items()}
    for index, leaf in enumerate(tree_leaves(outputs)):
        if is_real_number(leaf):
            tensors[Key("forward", f"number{index}", True)] = torch.tensor(np.array(leaf))
    return {
        key: _dense(each) for key, each in tensors.items() if each.numel() and not each.is_quantized
    }


def as_arrays(tensors: Tensors) -> Results:
    return {key: np.atleast_1d(tensor.cpu().numpy()) for key, tensor in tensors.items()}


@dataclass
class Trial:
    path: Path
    device: Device
    settings: Settings
    in_eval: bool = False
    # Whether the buffers that a whole step leaves are among its results.
    with_buffers: bool = False
    # Of the latest run of a module alone, as TrialRun.draws.
    draws: str | None = None

    def run(self, perturbation: float = 0, stream: int = 0) -> Tensors:
        case = self._load()
        generator = torch.Generator().manual_seed(stream)
        for tensor in case.tensors if perturbation else ():
            _perturb(tensor, perturbation, generator)
        outputs = self._outputs_of(case)
        incidental = _incidental_results_of(case, outputs) if case.is_inner else {}
        for name, buffer in case.module.named_buffers() if self.with_buffers else ():
            if buffer.numel() and not buffer.is_quantized:
                incidental[Key("update", plain_path(name), True)] = _dense(buffer)
        return results_of(case, outputs) | incidental

    def spreads(self, results: Results, perturbation: float, pairs: int) -> Results:
        """For each element, the most that it moves in so many pairs of perturbed runs."""
        spreads = {key: np.zeros_like(array) for key, array in results.items()}
        for stream in range(pairs):
            for sign in (1, -1):
                moved = as_arrays(self.run(sign * perturbation, stream))
                for key, array in results.items():
                    is_alike = key in moved and moved[key].shape == array.shape
                    apart = distance(moved[key], array) if is_alike else np.inf
                    np.maximum(spreads[key], apart, out=spreads[key])
        return spreads

    def finite_difference(self, directions: Results) -> Json:
        """As the message FiniteDifference. `directions` are by the gradient of each leaf."""
        losses = []
        for sign in (1, -1):
            case = self._load()
            leaves = _leaves(case)
            moves = [(leaves[key.phase][key.name], each) for key, each in directions.items()]
            step = _DIFFERENCE_STEP * min(
                (norm(_dense(leaf).cpu().numpy()) or 1) / norm(each) for leaf, each in moves
            )
            for leaf, direction in moves:
                leaf.data += torch.from_numpy(sign * step * direction).reshape(leaf.shape).to(leaf)
            assert isinstance(case.loss, SeededLoss)
            weights = case.loss.weights
            losses.append(
                sum(
                    float((output.detach().double() * weights(index, output)).sum())
                    for index, output in enumerate(tensors_in(self._outputs_of(case)))
                    if output.is_floating_point() and output.numel()
                )
            )
        return {"step": step, "loss_ahead": losses[0], "loss_behind": losses[1]}

    def _load(self) -> Case:
        self.settings.apply()
        case = Case.load(self.path, self.device)
        if case.is_inner:
            case.loss = SeededLoss(case.seed, torch.load(gradients_path(self.path)))
        if self.in_eval:
            case.module.eval()
        return case

    def _outputs_of(self, case: Case) -> Any:
        if not case.is_inner:
            return case.run(self.device, self.settings)[0]
        with SharedDraws() as shared, shared.without_fused_dropout(case.module):
            outputs, _ = case.run(self.device, self.settings)
        self.draws = None if shared.missed_any else repr(shared.draws)
        return outputs


def _leaves(case: Case) -> Mapping[Phase, Mapping[str, torch.Tensor]]:
    """By the phase of their gradients."""
    inputs = {name: each for name, each in case.named_inputs().items() if each.is_leaf}
    return {"backward_data": inputs, "backward_weights": dict(case.module.named_parameters())}


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    dense = tensor.to_padded_tensor(0) if tensor.is_nested else tensor.to_dense()
    dense = torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense
    wide = torch.float64 if dense.dtype == torch.float64 else torch.float32
    return dense.detach().as_subclass(torch.Tensor).to(wide, copy=True)


def _perturb(tensor: torch.Tensor, size: float, generator: torch.Generator) -> None:
    """Keeps it within its own range, so that it stays a probability, a variance or a mask."""
    if not tensor.is_floating_point() or tensor.layout != torch.strided or tensor.numel() < 2:
        return
    values = tensor.detach()
    # Zeros move too, or a tie among them would hold.
    scale = values.abs() + values.abs().mean().nan_to_num().clamp(max=1)
    noise = torch.randn(values.shape, generator=generator).to(values)
    moved = (values + size * noise * scale).clamp(values.min(), values.max())
    tensor.data = torch.empty_like(values).copy_(moved.where(moved.isfinite(), values))
