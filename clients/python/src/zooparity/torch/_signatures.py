"""Which operations each call of a module was made of, in a form that sides can compare."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from zooparity.torch._devices import Settings
from zooparity.torch._memory import Operand, Version
from zooparity.torch._modules import Visit
from zooparity.torch._recorder import FOREIGN, FUNCTION, Event, map_leaves, operands_in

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
_PRODUCTS = {"mm": "matmul", "bmm": "matmul", "addmm": "matmul", "convolution": "convolution"}


@dataclass
class Signature:
    digest: str = ""
    # It ran code that the audit cannot look into, so equal digests prove nothing.
    is_partly_hidden: bool = False
    # It has a decomposition, whose signs each library chooses freely.
    is_ambiguous: bool = False
    # Of its narrowest arithmetic.
    unit: float = 2.0**-24


def signatures_of(events: list[Event], settings: Settings) -> dict[Visit, Signature]:
    """Each is of the call's own operations, without its children's."""
    signatures: dict[Visit, Signature] = defaultdict(Signature)
    flows: dict[Visit, dict[Version, int]] = defaultdict(dict)
    originals: dict[Version, Version] = {}
    for event in events:
        if not event.name or event.name in _RESHAPES or event.visit.number < 0:
            continue
        signature, flow = signatures[event.visit], flows[event.visit]
        inputs, results = [*operands_in(event.arguments)], [*operands_in(event.results)]
        if event.name == FOREIGN:
            signature.is_partly_hidden |= bool(results[0].version.differs)
            continue
        signature.unit = max(signature.unit, _unit_of(event, results, settings))
        if event.name in _COPIES and inputs and results and inputs[0].dtype == results[0].dtype:
            source = inputs[0].version.settled()
            originals[results[0].version] = originals.get(source, source)
            continue

        def describe(operand: Operand, flow: dict[Version, int] = flow) -> Any:
            version = operand.version.settled()
            version = originals.get(version, version)
            is_constant = version.given_as is not None and version.given_as[1] == "constant"
            values = np.ascontiguousarray(operand.array()).tobytes() if is_constant else b""
            return (
                flow.setdefault(version, len(flow)),
                operand.shape,
                operand.offset,
                _hash_of(values),
            )

        arguments = {key: value for key, value in event.arguments.items() if key != "device"}
        described = [
            (key, map_leaves(describe, Operand, arguments[key])) for key in sorted(arguments)
        ]
        # Kernels differ in the state that they return beside their result.
        described += [("result", describe(result)) for result in results[:1]]
        signature.digest = _hash_of(repr([signature.digest, event.name, described]).encode())
        signature.is_ambiguous |= bool(re.search("svd|eig|qr", event.name))
        signature.is_partly_hidden |= event.name == FUNCTION or "::" in event.name
    return dict(signatures)


def _hash_of(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def _unit_of(event: Event, results: list[Operand], settings: Settings) -> float:
    if event.name in _PRODUCTS and settings.tf32[_PRODUCTS[event.name]]:
        return 2.0**-10
    reals = (each.dtype for each in results if each.dtype.is_floating_point)
    return float(max((torch.finfo(real).eps / 2 for real in reals), default=0))
