"""Runs a case with nothing recorded, and measures how much rounding could move its results.

No bound can be derived for a whole module. So it is run again on inputs that are nudged by many
roundings, both ways: whatever tie a rounding could tip, one of the two nudges tips as well.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from zooparity.torch._case import Case, SeededLoss, tensors_in
from zooparity.torch._devices import Device, Settings
from zooparity.torch._draws import SharedDraws
from zooparity.trace import Array

# Two results may be this many times as far apart as a nudge moves either.
MARGIN = 4
# The phase of a buffer, and how the name of an output that is no tensor begins.
UPDATE, PLAIN_OUTPUT = "update", "number"


class Key(NamedTuple):
    phase: str
    # Of an output, or of the tensor whose gradient it is.
    name: str

    @property
    def is_gradient(self) -> bool:
        return self.phase.startswith("backward")

    @property
    def is_side_result(self) -> bool:
        """It is compared, but is often constant, and so its agreement says nothing of the rest."""
        return self.phase == UPDATE or (
            self.phase == "forward" and self.name.startswith(PLAIN_OUTPUT)
        )


Results = dict[Key, Array]
Tensors = dict[Key, torch.Tensor]


def nudge_for(unit: float) -> float:
    """An fp32 sum errs by many units. Narrower formats are summed in fp32."""
    return max(2.0**-16, 4 * unit)


def results_of(case: Case, outputs: Any) -> Tensors:
    """Copies, on their device."""
    tensors = {
        Key("forward", f"output{index or ''}"): output
        for index, output in enumerate(tensors_in(outputs))
    }
    for phase, leaves in _leaves(case).items():
        gradients = ((name, leaf.grad) for name, leaf in leaves.items() if leaf.grad is not None)
        tensors |= {Key(phase, name): gradient for name, gradient in gradients}
    return {key: _dense(tensor) for key, tensor in tensors.items() if not tensor.is_quantized}


def _side_results_of(case: Case, outputs: Any) -> Tensors:
    """What a module leaves in its buffers, and the numbers that it returns outside tensors."""
    tensors = {Key(UPDATE, name): each for name, each in case.module.named_buffers()}
    for index, leaf in enumerate(tree_leaves(outputs)):
        if (
            isinstance(leaf, float | np.floating | np.ndarray)
            and np.asarray(leaf).dtype.kind == "f"
        ):
            tensors[Key("forward", f"{PLAIN_OUTPUT}{index}")] = torch.tensor(np.array(leaf))
    return {
        key: _dense(each) for key, each in tensors.items() if each.numel() and not each.is_quantized
    }


def as_arrays(tensors: Tensors) -> Results:
    return {key: np.atleast_1d(tensor.cpu().numpy()) for key, tensor in tensors.items()}


def norm(array: Array) -> float:
    flat = array.ravel("K")
    return float(np.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64)))


def distance(a: Array, b: Array) -> Array:
    """0 where both have the same value that is not finite, and infinite where only one has it."""
    with np.errstate(invalid="ignore", over="ignore"):
        apart: Array = np.abs(a - b)
    if np.isfinite(apart).all():
        return apart
    apart = np.nan_to_num(apart, copy=False, nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, apart)


@dataclass
class Trial:
    path: Path
    device: Device
    settings: Settings
    in_eval: bool = False
    # Of the latest run of an inner case, as in Probe.
    draws: object = None

    def run(self, nudge: float = 0, stream: int = 0) -> Tensors:
        case = self._load()
        generator = torch.Generator().manual_seed(stream)
        for tensor in case.tensors if nudge else ():
            _nudge(tensor, nudge, generator)
        outputs = self._outputs_of(case)
        return results_of(case, outputs) | (
            _side_results_of(case, outputs) if case.is_inner else {}
        )

    def spread(self, results: Results, nudge: float, pairs: int) -> Results:
        """For each element, the most that a nudge moves it."""
        spreads = {key: nudge * np.abs(np.nan_to_num(array)) for key, array in results.items()}
        for stream in range(pairs):
            for sign in (1, -1):
                nudged = as_arrays(self.run(sign * nudge, stream))
                for key, array in results.items():
                    is_alike = key in nudged and nudged[key].shape == array.shape
                    moved = distance(nudged[key], array) if is_alike else np.inf
                    spreads[key] = np.maximum(spreads[key], moved)
        return spreads

    def slope(self, key: Key, direction: Array) -> float:
        """Of the seeded loss, as the leaf `key` moves along `direction`: a central difference."""
        losses = []
        for sign in (1, -1):
            case = self._load()
            leaf = _leaves(case)[key.phase][key.name]
            size = 2.0**-7 * (norm(_dense(leaf).cpu().numpy()) or 1) / norm(direction)
            leaf.data += torch.from_numpy(sign * size * direction).reshape(leaf.shape).to(leaf)
            outputs = self._outputs_of(case)
            weights = SeededLoss(case.seed).weights
            losses.append(
                sum(
                    float((output.detach().double() * weights(index, output)).sum())
                    for index, output in enumerate(tensors_in(outputs))
                    if output.is_floating_point() and output.numel()
                )
            )
        return (losses[0] - losses[1]) / (2 * size)

    def _load(self) -> Case:
        self.settings.apply()
        case = Case.load(self.path, self.device)
        if self.in_eval:
            case.module.eval()
        return case

    def _outputs_of(self, case: Case) -> Any:
        if not case.is_inner:
            return case.run(self.device, self.settings)[0]
        with SharedDraws() as shared:
            outputs, _ = case.run(self.device, self.settings)
        self.draws = None if shared.missed_any else shared.draws
        return outputs


def _leaves(case: Case) -> Mapping[str, Mapping[str, torch.Tensor]]:
    """By the phase of their gradients."""
    inputs = {name: each for name, each in case.named_inputs().items() if each.is_leaf}
    return {"backward_data": inputs, "backward_weights": dict(case.module.named_parameters())}


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    dense = tensor.to_padded_tensor(0) if tensor.is_nested else tensor.to_dense()
    dense = torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense
    return dense.detach().to(torch.promote_types(dense.dtype, torch.float32), copy=True)


def _nudge(tensor: torch.Tensor, size: float, generator: torch.Generator) -> None:
    """Within its own range, so that it stays a probability, a variance or a mask."""
    if not tensor.is_floating_point() or tensor.layout != torch.strided or tensor.numel() < 2:
        return
    values = tensor.detach()
    # Zeros move too, or a tie among them would hold.
    scale = values.abs() + values.abs().mean().nan_to_num().clamp(max=1)
    noise = torch.randn(values.shape, generator=generator).to(values)
    nudged = (values + size * noise * scale).clamp(values.min(), values.max())
    tensor.data = torch.empty_like(values).copy_(nudged.where(nudged.isfinite(), values))
