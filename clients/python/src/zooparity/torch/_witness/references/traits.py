"""What is known of an operator's kernels, whichever path its witness takes."""

from __future__ import annotations

from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import torch

from zooparity.torch._witness.calls import Invocation, is_inexact, tensors_of
from zooparity.torch._witness.references.base import Reference


def _of_whole_numbers(call: Invocation) -> str | None:
    return None if is_inexact(call.result) else "each kernel rounds to whole numbers in its own way"


def _of_storage(call: Invocation) -> str | None:
    is_plain = all(x.is_contiguous() and not x.storage_offset() for x in tensors_of(call.given))
    return None if is_plain else "it depends on how its operand is stored"


def _locates_in_own_type(call: Invocation) -> bool:
    """A GPU's kernel works out its coordinates in fp32, but for those of a bicubic's neighbours."""
    return bool(call.device_name == "cpu" or call.interpolation_mode == _BICUBIC)


def _points_by_pixel(call: Invocation) -> torch.Tensor:
    """Each counts by its weight. Under border padding, a corner gets all the points beyond it."""
    image, dy = call.get("input", call.get("self"))[:, :1], call.grad_output[:, :1]
    # cuDNN's kernel has these settings.
    padding, aligns = call.get("padding_mode", 0), call.get("align_corners", True)
    backward = getattr(torch.ops.aten, f"grid_sampler_{image.ndim - 2}d_backward")
    return backward(torch.ones_like(dy), image, call.grid, 0, padding, aligns, [True, False])[0]


_BICUBIC = 2
_FLAT_OPERANDS = "weight", "weight_buf", "dropout_state", "reserve", "workspace"
# Fields of Reference, by patterns of operators' names.
_TRAITS: dict[tuple[str, ...], dict[str, Any]] = {
    ("digamma", "polygamma"): {"keeps_inputs": True},
    ("log_sigmoid*", "floor_divide"): {"is_elementwise": True},
    ("div", "floor_divide", "remainder", "fmod", "round"): {"is_step_function": True},
    # Four sets move each point of a grid towards each corner of a cube.
    ("*grid_sampler*",): {"has_cells": True, "nudge_sets": 4},
    ("grid_sampler_?d",): {"keeps_inputs": True, "unless": _locates_in_own_type},
    ("grid_sampler_?d_backward", "cudnn_grid_sampler_backward"): {"additions": _points_by_pixel},
    # A bin follows from several roundings, whose nudges may undo each other.
    ("histc",): {"has_cells": True, "nudge_sets": 8},
    # By design these are series that are good to a few digits, which differ between devices.
    ("_dirichlet_grad", "_standard_gamma_grad"): {"approximation_units": 2**9},
    ("*_rnn", "*_rnn_*"): {"flat_operands": _FLAT_OPERANDS},
    ("*upsample*",): {"needs_reference": _of_whole_numbers},
    ("*strided*",): {"needs_reference": _of_storage},
}


@cache
def _traits_of(name: str) -> dict[str, Any]:
    rows = (row for patterns, row in _TRAITS.items() if any(fnmatchcase(name, x) for x in patterns))
    return {field: value for row in rows for field, value in row.items()}


def with_traits(path: Reference, call: Invocation) -> Reference:
    path = replace(path, **_traits_of(call.name))
    is_exception = path.unless is not None and path.unless(call)
    return replace(path, is_exact=False, keeps_inputs=False) if is_exception else path
