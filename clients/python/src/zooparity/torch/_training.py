"""What follows the backward pass in a training step."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch

from zooparity._errors import BadRequestError

MakeOptimizer = Callable[[Iterable[torch.nn.Parameter]], torch.optim.Optimizer]


@dataclass(frozen=True)
class Training:
    """As the keywords of `compare`."""

    optimizer: MakeOptimizer
    clip_grad_norm: float | None
    grad_scaler: bool

    @staticmethod
    def of(optimizer: object, clip_grad_norm: object, grad_scaler: bool) -> Training | None:
        if optimizer is None:
            if clip_grad_norm is not None or grad_scaler:
                raise BadRequestError("clip_grad_norm= and grad_scaler= need optimizer=")
            return None
        if not callable(optimizer):
            raise BadRequestError(
                "optimizer must be a function that makes one, such as "
                f"lambda parameters: torch.optim.AdamW(parameters), not {type(optimizer).__name__}"
            )
        if clip_grad_norm is None:
            return Training(optimizer, None, grad_scaler)
        if not isinstance(clip_grad_norm, int | float) or not clip_grad_norm > 0:
            raise BadRequestError(f"clip_grad_norm must be above 0, not {clip_grad_norm!r}")
        return Training(optimizer, clip_grad_norm, grad_scaler)


class Trainer:
    """The optimiser and the scaler of one run, which keep their state from step to step."""

    def __init__(self, training: Training, module: torch.nn.Module, device_kind: str) -> None:
        self._training = training
        self._module = module
        self._optimizer = training.optimizer(module.parameters())
        if isinstance(self._optimizer, torch.optim.LBFGS):
            raise ValueError("LBFGS needs a closure, so give your whole step as the model")
        self._scaler = torch.amp.GradScaler(device_kind, enabled=training.grad_scaler)

    def scaled(self, loss: torch.Tensor) -> torch.Tensor:
        return self._scaler.scale(loss)

    def update(self) -> None:
        if self._training.clip_grad_norm is not None:
            self._scaler.unscale_(self._optimizer)
            torch.nn.utils.clip_grad_norm_(self._module.parameters(), self._training.clip_grad_norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()
