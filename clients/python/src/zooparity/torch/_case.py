"""A module with its inputs and its loss, in a file from which any worker gets a copy of its own."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_is_leaf, tree_leaves, tree_map_only

from zooparity.torch import _pickling
from zooparity.torch._capture.patches import patched
from zooparity.torch._compiled.private import dynamo
from zooparity.torch._devices import Device, Settings
from zooparity.torch._function import Function
from zooparity.torch._training import Trainer, Training

_CONTAINERS = {list, tuple, dict}
_SCALARS = {int, float, bool, str, type(None)}


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """In containers, and in plain objects such as a distribution."""
    found: list[torch.Tensor] = []
    _gather_tensors((value,), found, set())
    return iter(found)


def _gather_tensors(parts: Iterable[Any], found: list[torch.Tensor], seen: set[int]) -> None:
    for part in parts:
        # The first three are nearly all that an operator gets, and PyTorch's own walk is slow.
        if (kind := type(part)) in _SCALARS:
            continue
        if isinstance(part, torch.Tensor):
            found.append(part)
        elif kind in _CONTAINERS:
            _gather_tensors(part.values() if isinstance(part, dict) else part, found, seen)
        elif not tree_is_leaf(part):
            _gather_tensors(tree_leaves(part), found, seen)
        elif _is_plain_object(part) and id(part) not in seen:
            seen.add(id(part))
            _gather_tensors(vars(part).values(), found, seen)


def is_real_number(value: Any) -> bool:
    """Whether it holds floats outside any tensor."""
    return (
        isinstance(value, float | np.floating | np.ndarray) and np.asarray(value).dtype.kind == "f"
    )


def _is_plain_object(value: Any) -> bool:
    return hasattr(value, "__dict__") and not callable(value) and not isinstance(value, ModuleType)


def map_tensors(change: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    """A tensor that is given twice stays one tensor. Attention looks for that."""
    # Tensors hash by their identity.
    return tree_map_only(torch.Tensor, cache(change), value)


def compact(tensor: torch.Tensor) -> torch.Tensor:
    """A batch that is a slice of a whole data set should not take that along."""
    if tensor.layout != torch.strided or tensor.untyped_storage().nbytes() <= 8 * tensor.nbytes:
        return tensor
    # A hook may refer to the tensor itself, and so cannot move to a copy.
    if any(_pickling.hooks_of(tensor)):
        return tensor
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


class SeededLoss(torch.nn.Module):
    """The sum of each output times a seeded tensor, which is thus that output's gradient.

    `real` has the gradients that some outputs got in a whole step, by their index. The seeded
    tensor is then as large as that gradient, and is added to it, so that a backward pass which
    clips or overflows does so here too.
    """

    def __init__(self, seed: int, real: Mapping[int, torch.Tensor] | None = None) -> None:
        super().__init__()
        self.seed = seed
        self.real = real or {}

    def forward(self, outputs: Any) -> torch.Tensor | None:
        terms = [
            (output * self.weights(index, output)).sum()
            for index, output in enumerate(tensors_in(outputs))
            if output.is_floating_point() and output.numel()
        ]
        return sum(terms[1:], terms[0]) if terms else None

    def weights(self, index: int, output: torch.Tensor) -> torch.Tensor:
        values = np.random.default_rng([self.seed, index]).standard_normal(output.shape)
        values = np.asarray(values / np.sqrt(output.numel()), np.float32)
        weights = torch.from_numpy(values)
        real = self.real.get(index)
        if real is not None and real.shape == output.shape and 0 < real.norm() < torch.inf:
            weights = real + weights * real.norm()
        return weights.to(output.dtype).to(output.device, non_blocking=True)


class Loss(torch.nn.Module):
    """Makes a function a layer like any other."""

    def __init__(self, function: Callable[[Any], torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, outputs: Any) -> torch.Tensor:
        loss = self.function(outputs)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            given = tuple(loss.shape) if isinstance(loss, torch.Tensor) else type(loss).__name__
            raise TypeError(f"the loss must be a tensor of one element, not {given}")
        return loss


@dataclass
class Case:
    module: torch.nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    loss: torch.nn.Module
    seed: int
    # It was cut out of a model, so its inputs were no leaves, and it may change them in place.
    is_inner: bool = False
    # The type that autocast gave some of its inputs, where it was cut out.
    autocast: torch.dtype | None = None
    training: Training | None = None
    is_updating: bool = False
    # As the keyword of `compare`.
    stress: bool = False
    # The options of torch.compile that the caller has set.
    compiler_settings: dict[str, Any] = field(default_factory=dynamo.changed_settings)
    # Every tensor of the above, however deep in a closure. Saving fills it, so it comes last.
    tensors: list[torch.Tensor] = field(default_factory=list)

    @staticmethod
    def of(model: Any, inputs: Any, loss: Any, seed: int, training: Training | None) -> Case:
        inputs = map_tensors(compact, inputs)
        model = model if isinstance(model, torch.nn.Module) else Function(model, inputs)
        objective = SeededLoss(seed) if loss is None else Loss(loss)
        if isinstance(inputs, Mapping):
            return Case(model, (), dict(inputs), objective, seed, training=training)
        args = inputs if type(inputs) is tuple else (inputs,)
        return Case(model, args, {}, objective, seed, training=training)

    @staticmethod
    def empty() -> Case:
        return Case(torch.nn.Module(), (), {}, torch.nn.Module(), 0, compiler_settings={})

    def digest(self) -> str:
        """Of the tensors that were saved."""
        digest = hashlib.sha256()
        for tensor in self.tensors:
            if tensor.layout == torch.strided:
                flat = tensor.detach().cpu().resolve_conj().resolve_neg().reshape(-1).contiguous()
                # One element is contiguous whatever its stride.
                digest.update(flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy())
        return digest.hexdigest()[:32]

    def save(self, path: Path) -> None:
        self.tensors.clear()
        _pickling.save(self, path, self.tensors)

    @staticmethod
    def load(path: Path, device: Device) -> Case:
        """On the device, with every generator seeded."""
        case: Case = _pickling.load(path, device.name)
        case.module.to(device.name)
        if device.is_fp64:
            for real in (tensor for tensor in case.tensors if tensor.is_floating_point()):
                real.data = real.data.double()
        if device.options.get("layout") == "nhwc":
            for image in (tensor for tensor in case.tensors if tensor.ndim == 4):
                image.data = image.data.contiguous(memory_format=torch.channels_last)
        if device.options.get("compile") == "on" and not device.is_fp64 and not case.is_inner:
            case._compile()
        random.seed(case.seed)
        np.random.seed(case.seed % 2**32)
        torch.manual_seed(case.seed)
        case.begin_run(device)
        return case

    def _compile(self) -> None:
        """What the caller has compiled keeps the caller's options."""
        module = self.module
        model = module.function if isinstance(module, Function) else module
        if dynamo.compiled_anew(model) or module._compiled_call_impl is not None:
            return
        if isinstance(module, Function):
            module.function = torch.compile(model)
        else:
            self.module = torch.compile(model)

    def begin_run(self, device: Device) -> None:
        """Gives it a new optimiser, if it has one."""
        self._trainer = Trainer(self.training, self.module, device.kind) if self.training else None

    def run(self, device: Device, settings: Settings) -> tuple[Any, torch.Tensor | None]:
        """One step. Returns the outputs and the loss, and leaves the gradients in the tensors."""
        # A module that is run alone is compared between two sides as the user wrote it.
        is_eager = device.is_eager or self.is_inner
        with dynamo.eagerly() if is_eager else dynamo.with_settings(self.compiler_settings):
            return self._step(device, settings)

    def _step(self, device: Device, settings: Settings) -> tuple[Any, torch.Tensor | None]:
        args, kwargs = self.args, self.kwargs
        if self.is_inner:
            narrow = None if self.autocast is settings.precisions.autocast else self.autocast
            self._passed = args, kwargs = map_tensors(
                lambda each: each.float() if each.dtype is narrow else each.clone(), (args, kwargs)
            )
        if self._trainer:
            self.module.zero_grad()
        with settings.casting(device):
            outputs, has_gradients = self._call_model(args, kwargs)
            loss = None if has_gradients else self.loss(outputs)
        if loss is not None and loss.requires_grad:
            (self._trainer.scaled(loss) if self._trainer else loss).backward()
        elif self._trainer and not has_gradients:
            raise ValueError("optimizer= needs a loss that has a gradient")
        if self._trainer:
            self.is_updating = True
            self._trainer.update()
            self.is_updating = False
        return outputs, loss

    def _call_model(self, args: Any, kwargs: Any) -> tuple[Any, bool]:
        """Also returns whether it is a function that has run the backward pass itself."""
        if not isinstance(self.module, Function):
            return self.module(*args, **kwargs), False
        passes, backward = [], torch.autograd.backward

        def counted(*args: Any, **kwargs: Any) -> None:
            passes.append(backward(*args, **kwargs))

        with patched(torch.autograd, "backward", counted):
            return self.module(*args, **kwargs), bool(passes)

    def named_state(self) -> dict[str, torch.Tensor]:
        """After `run`, for an inner case: each tensor that the module could have changed."""
        state = {f"input{index}": each for index, each in enumerate(tensors_in(self._passed))}
        state |= dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        for path, module in self.module.named_modules():
            for name, value in vars(module).items():
                if isinstance(value, torch.Tensor):
                    state[f"{path}.{name}".lstrip(".")] = value
        return state

    def named_inputs(self) -> dict[str, torch.Tensor]:
        inputs = {id(tensor): tensor for tensor in tensors_in((self.args, self.kwargs))}
        return {f"input{index}": tensor for index, tensor in enumerate(inputs.values())}
