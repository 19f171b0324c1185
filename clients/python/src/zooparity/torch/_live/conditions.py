"""The device and the settings of each operator. A program may change them as it runs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import torch
from torch.backends import cudnn, mkldnn

from zooparity.torch._devices import Device, Settings
from zooparity.torch._precision import Precisions

_BACKENDS, _OPERATORS = zip(*product(("mkldnn", "cuda"), ("conv", "matmul", "rnn")), strict=True)


@dataclass(frozen=True, eq=False)
class Conditions:
    device: Device
    settings: Settings

    @cached_property
    def precisions(self) -> Precisions:
        return self.settings.granted()


class ConditionsCache:
    """Reading all settings takes longer than a small operator does."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Conditions] = {}

    def now(self, device: torch.device) -> Conditions:
        # The properties of `torch.backends` call these, and take several times as long.
        key = (
            device,
            torch._C._get_mkldnn_enabled(),
            torch._C._get_cudnn_enabled(),
            torch._C._get_cublas_allow_bf16_reduced_precision_reduction(),
            torch._C._get_cublas_allow_fp16_reduced_precision_reduction(),
            *map(torch._C._get_fp32_precision_getter, _BACKENDS, _OPERATORS),
        )
        if key not in self._known:
            side = Device.parse(side_of(device))
            self._known[key] = Conditions(side, Settings.of_caller(side))
        return self._known[key]


def side_of(device: torch.device) -> str:
    """As `devices` of `compare` would spell it."""
    if device.type != "cuda":
        return "cpu" if mkldnn.enabled else "cpu:onednn=off"
    keys = [str(device.index)] if device.index else []
    keys += [] if cudnn.enabled else ["cudnn=off"]
    return f"cuda:{','.join(keys)}".rstrip(":")
