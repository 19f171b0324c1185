"""Which operations each call of a module was made of, in a form that sides can compare."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from zooparity.torch._capture.events import FOREIGN, FUNCTION, Event, map_leaves, operands_in
from zooparity.torch._capture.modules import ROOT, ModuleCall
from zooparity.torch._capture.versions import Operand, Version
from zooparity.torch._precision import FACTOR_UNITS, Precisions

# Which of these a module runs depends on layouts and devices, and changes no value.
_COPIES = {"clone", "_to_copy"}
_RESHAPES = {
    "view",
    "_unsafe_view",
    "_reshape_alias",
    "as_strided",
    "detach",
    "alias",
    "lift_fresh",
}
# Their signs, or the order of their values, are each library's own choice.
_DECOMPOSITIONS = {
    "linalg_svd",
    "linalg_eig",
    "linalg_eigh",
    "linalg_eigvals",
    "linalg_qr",
    "geqrf",
}


@dataclass
class Signature:
    digest: str = ""
    # The same without any length. And the lengths that values have decided up to the call's end.
    outline: str = ""
    decided_lengths: str = ""
    # It ran code that the audit cannot look into, so equal digests prove nothing.
    is_partly_hidden: bool = False
    # It has a decomposition, whose signs each library chooses freely.
    is_ambiguous: bool = False
    # A tensor that it took or handed on was corrupted, which is a finding already.
    touches_corruption: bool = field(default=False, compare=False)
    # Of its narrowest arithmetic.
    unit: float = 2.0**-24


def signatures_of(
    events: list[Event], precisions_of: Callable[[Event], Precisions]
) -> dict[ModuleCall, Signature]:
    """Each is of the call's own operations, without its children's.

    Call it once the events have been written, which names the random draws that they refer to.
    """
    signatures: dict[ModuleCall, Signature] = defaultdict(Signature)
    flows: dict[ModuleCall, dict[Version, int]] = defaultdict(dict)
    originals: dict[Version, Version] = {}
    read = (each for event in events for each in operands_in(event.arguments))
    corrupted = {each.version.settled() for each in read if each.was_changed}

    decided_lengths = ""

    def original(version: Version) -> Version:
        return originals.get(version.settled(), version.settled())

    for event in events:
        precisions = precisions_of(event)
        # As it stores a gradient, autograd copies it into its parameter's layout. Anything else
        # there is a hook, which any module may have set, and so counts as the whole model's.
        stores_gradient = event.scope.number < 0
        if not event.name or _only_reshapes(event) or (stores_gradient and event.name == "copy"):
            continue
        # An optimiser has one form for each kind of device, and cannot be run alone.
        if event.is_update:
            continue
        # A compiled graph is checked against its program, and modules are run alone uncompiled.
        if event.graph is not None:
            own = signatures[event.graph.scope]
            own.is_partly_hidden = True
            own.unit = max(own.unit, _unit_of(event, [*operands_in(event.results)], precisions))
            continue
        scope = ModuleCall(ROOT) if stores_gradient else event.scope
        signature, flow = signatures[scope], flows[scope]
        inputs, results = [*operands_in(event.arguments)], [*operands_in(event.results)]
        if event.name == FOREIGN:
            signature.is_partly_hidden |= bool(results[0].version.differs)
            continue
        signature.unit = max(signature.unit, _unit_of(event, results, precisions))
        types = {precisions.without_autocast(each.dtype) for each in [*inputs, *results]}
        if event.name in _COPIES and inputs and results and len(types) == 1:
            originals[results[0].version] = original(inputs[0].version)
            continue

        def describe(operand: Operand, flow: dict[Version, int] = flow) -> Any:
            version = original(operand.version)
            is_constant = version.given_as is not None and version.given_as[1] == "constant"
            # Only a side that runs alone frees its copies early.
            has_values = is_constant and not version.is_released
            values = np.ascontiguousarray(operand.array()).tobytes() if has_values else b""
            return (
                flow.setdefault(version, len(flow)),
                operand.shape,
                operand.offset,
                _hash_of(values),
                _parameter_of(version),
            )

        arguments = {
            key: precisions.without_autocast(value)
            for key, value in event.arguments.items()
            if key != "device"
        }
        described = [
            (key, map_leaves(describe, Operand, arguments[key])) for key in sorted(arguments)
        ]
        # Kernels differ in the state that they return beside their result.
        described += [("result", describe(result)) for result in results[:1]]
        described += [
            ("passed", (version and flow.setdefault(original(version), len(flow)), *rest))
            for version, *rest in event.passed
        ]
        signature.digest = _hash_of(repr([signature.digest, event.name, described]).encode())
        signature.outline = _hash_of(
            repr([signature.outline, event.name, _outline(described)]).encode()
        )
        if event.operator and event.operator.has_dynamic_shape:
            decided_lengths = _hash_of(repr([decided_lengths, [x.shape for x in results]]).encode())
        signature.decided_lengths = decided_lengths
        signature.touches_corruption |= any(
            each.version and each.version.settled() in corrupted for each in event.passed
        )
        signature.is_ambiguous |= event.name.lstrip("_") in _DECOMPOSITIONS
        signature.is_partly_hidden |= (
            event.name == FUNCTION or _is_custom(event.name) or event.returns_number
        )
    return dict(signatures)


def digests_by_layer(signatures: dict[ModuleCall, Signature]) -> dict[str, str]:
    """As TraceSummary.signatures."""
    digests: dict[str, str] = defaultdict(str)
    for scope, signature in sorted(signatures.items()):
        digests[scope.layer] = _hash_of((digests[scope.layer] + signature.digest).encode())
    return dict(digests)


def _outline(described: Any) -> Any:
    """Without whole numbers and constants, since any of them may follow from a length."""
    if isinstance(described, list | tuple):
        return [_outline(each) for each in described if type(each) is not int]
    is_digest = isinstance(described, str) and re.fullmatch("[0-9a-f]{32}", described)
    return None if is_digest else described


def _is_custom(name: str) -> bool:
    """PyTorch's own library of vision operators has a CPU kernel for each, which is a witness."""
    return "::" in name and not name.startswith("torchvision::")


def _parameter_of(version: Version) -> tuple[str, str] | None:
    """The layer and name of a parameter or a buffer. An input is known by how it is passed."""
    names = version.given_as
    is_input = names is not None and names[0] == ROOT and re.fullmatch(r"input\d*", names[1])
    return None if is_input else names


def _only_reshapes(event: Event) -> bool:
    """Autograd restores layouts with `as_strided`, but a model can pick elements with it."""
    is_strided = event.operator is not None and event.operator.full_name == "aten::as_strided"
    return event.name in _RESHAPES and (event.is_backward or not is_strided)


def _hash_of(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def _unit_of(event: Event, results: list[Operand], precisions: Precisions) -> float:
    narrow = precisions.of_operator(event.name, event.kernel, event.is_on_gpu)
    if narrow in FACTOR_UNITS and any(each.dtype == torch.float32 for each in results[:1]):
        return FACTOR_UNITS[narrow]
    reals = (each.dtype for each in results if each.dtype.is_floating_point)
    return float(max((torch.finfo(real).eps / 2 for real in reals), default=0))
