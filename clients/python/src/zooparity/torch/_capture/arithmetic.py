"""Estimates the multiplications and additions of an operator that has no rule.

An estimate errs upwards, so that the audited share of a step is not overstated.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import log2, prod
from typing import Any

from zooparity.torch._capture.events import FOREIGN, Event
from zooparity.torch._capture.versions import Operand, Unrecorded

Shape = tuple[int, ...]

# Words in the names of PyTorch's operators.
_MULTIPLY = {"mm", "bmm", "addmm", "addbmm", "baddbmm", "matmul", "linear", "trilinear", "conv"}
_MULTIPLY |= {"cdist", "pdist", "dist", "attention", "transformer"}
_FACTORIZE = {"linalg", "cholesky", "triangular", "geqrf", "ormqr", "lu"}
_SORT = {"fft", "sort", "topk", "unique", "unique2", "kthvalue", "median", "mode"}
# The taps of one element of the result, at most.
_TAPS = {"bicubic2d": 16, "grid": 16, "aa": 16}


def arithmetic_of(event: Event) -> float:
    inputs, results = [*_shapes_in(event.arguments)], [*_shapes_in(event.results)]
    shapes = [*inputs, *results] or [()]
    largest = max(shapes, key=prod)
    words = set(event.name.split("_"))
    passes = 2 if "backward" in words else 1
    # Nothing is known of it, so it may be a product along its longest axis.
    if event.name == FOREIGN or "::" in event.name:
        return max(2 * prod(largest) * max(largest, default=1), passes * _products(inputs))
    if count := _of_layer(event, words, shapes):
        return passes * count
    if words & _MULTIPLY and "upsample" not in words:
        return max(prod(largest), passes * _products(inputs))
    if words & _FACTORIZE and not words & {"norm", "cross"}:
        return 10 * prod(largest) * max(largest[-2:], default=1)
    if words & _SORT:
        return 5 * prod(largest) * max(log2(prod(largest) or 1), 1)
    window: list[int] = event.arguments.get("kernel_size") or []
    return prod(largest) * max(prod(window), *(2 * _TAPS.get(word, 0) for word in words), 1)


def _of_layer(event: Event, words: set[str], shapes: list[Shape]) -> int:
    """0 unless it is attention, a convolution or a recurrent layer."""
    named = {key: shape for key, value in event.arguments.items() for shape in _shapes_in(value)}
    weights = sum(
        prod(shape)
        for key, value in event.arguments.items()
        if "weight" in key
        for shape in _shapes_in(value)
    )
    if "qkv_weight" in named:
        queries = named.get("src") or named["query"]
        keys = named.get("key", queries)
        tokens = max(prod(queries[:-1]), prod(keys[:-1]))
        return 2 * tokens * weights + 5 * prod(queries) * keys[-2]
    if "query" in named and "key" in named:
        # Kernels differ on whether the heads or the positions come first.
        return 5 * prod(named["query"]) * max(named["key"][-3:-1])
    if "convolution" in words and "input" in named:
        return 2 * weights * max(prod(shape[2:]) for shape in shapes) * named["input"][0]
    if words & {"rnn", "lstm", "gru"} and "input" in named:
        return 2 * prod(named["input"][:-1]) * weights
    return 0


def _products(inputs: list[Shape]) -> int:
    """As if the largest operand were multiplied by each other matrix."""
    first, *others = sorted(inputs, key=prod, reverse=True) or [()]
    return sum(2 * prod(first) * max(shape[-2:]) for shape in others if len(shape) > 1)


def _shapes_in(value: Any) -> Iterator[Shape]:
    if isinstance(value, Operand | Unrecorded):
        yield value.shape
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _shapes_in(each)
