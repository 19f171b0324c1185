"""How the kernel behind an operation may round, as the trace states it."""

from __future__ import annotations

from typing import Any

import torch

from zooparity.torch._capture.events import Event, operands_in
from zooparity.torch._capture.versions import NARROW_NAMES
from zooparity.torch._precision import Precisions
from zooparity.torch._rules.base import Operation

# These may use Winograd's transform or an FFT, and PyTorch does not say when.
_KERNELS_THAT_TRANSFORM = ("cudnn", "miopen", "nnpack", "winograd")
_PRECISIONS = {2.0**-8: "bf16", 2.0**-11: "f16", 2.0**-10: "tf32", 2.0**-24: "fp32"}


def factor_format_of(event: Event, precisions: Precisions) -> str:
    """The format that its products may round their factors to."""
    first = next(operands_in(event.results), None)
    if first is None or first.dtype != torch.float32:
        return "fp32"
    return precisions.of_operator(event.name, event.kernel, event.is_on_gpu)


def arithmetic_keywords(
    operation: Operation, event: Event, precisions: Precisions
) -> dict[str, Any]:
    """Those of Step.operation."""
    transforms = operation.is_product and event.kernel.startswith(_KERNELS_THAT_TRANSFORM)
    algorithm = {"algorithm": "unstated" if transforms else "direct"}
    return algorithm | _formats_of(operation, event, precisions)


def _formats_of(operation: Operation, event: Event, precisions: Precisions) -> dict[str, Any]:
    if operation.opcode == "witnessed":
        unit = operation.attributes["witness"]["unit"]
        return {"precision": _PRECISIONS.get(unit, "fp64" if unit else "integer")}
    if operation.opcode == "region":
        return {}
    if operation.is_product and (narrow := factor_format_of(event, precisions)) != "fp32":
        return {"factors": narrow}
    source = getattr(next(iter(operation.outputs.values())), "source", None)
    if operation.sums_in_operands_type:
        source = getattr(operation.inputs[0], "source", None)
    if source is None or source.dtype not in NARROW_NAMES:
        return {}
    narrow = NARROW_NAMES[source.dtype]
    is_strict = precisions.promises_fp32_sums(event.name, narrow, event.is_on_gpu)
    return {"precision": narrow, "narrow_roundings": 0 if is_strict else operation.narrow_roundings}
