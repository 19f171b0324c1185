"""Saves and restores the global random generators."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch


@dataclass(frozen=True)
class States:
    """Of the global generators."""

    python: Any
    numpy: Any
    cpu: torch.Tensor
    # Empty while CUDA has not started.
    gpus: list[torch.Tensor]

    @staticmethod
    def now() -> States:
        gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        return States(random.getstate(), np.random.get_state(False), torch.get_rng_state(), gpus)

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(self.cpu)
        if self.gpus:
            torch.cuda.set_rng_state_all(self.gpus)
        elif torch.cuda.is_initialized():
            for generator in torch.cuda.default_generators:
                generator.manual_seed(generator.initial_seed())


def seeded(make: Callable[[], Any], seed: int) -> Any:
    """Calls it with each generator seeded, and then gives the caller's states back."""
    states = States.now()
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.manual_seed(seed)
        return make()
    finally:
        states.restore()
        if not states.gpus:
            # They had no state to save. `torch.manual_seed` gives them the same seed as the CPU.
            torch.cuda.manual_seed_all(torch.initial_seed())
