"""Direct calls of the flash and efficient kernels, in the terms of scaled dot product attention.

Their tensors have the positions before the heads, and may hold many sequences end to end.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from zooparity.torch._rules.base import Call, Operation, require, rule
from zooparity.torch._rules.products import attention, attention_backward
from zooparity.trace import Array

FORWARDS = "_flash_attention_forward", "_efficient_attention_forward"
BACKWARDS = "_flash_attention_backward", "_efficient_attention_backward"

_UNKNOWN_OPTIONS = "seqused_k", "alibi_slopes", "block_table", "seqlen_k", "window_size"
# The efficient kernel's numbers for the corner that a causal mask begins in.
_TOP_LEFT, _BOTTOM_RIGHT = 1, 2


def offsets_of(arguments: dict[str, Any]) -> list[Any]:
    """Where each sequence's queries begin, and its keys. None for a batch of equal lengths."""
    return [arguments.get(f"cum_seq_{x}", arguments.get(f"cu_seqlens_{x}")) for x in "qk"]


def sequences_of(arguments: dict[str, Any]) -> list[tuple[slice, slice]]:
    """The positions of each one's queries and keys. A batch of equal lengths counts as one."""
    require(all(arguments.get(each) is None for each in _UNKNOWN_OPTIONS))
    offsets = offsets_of(arguments)
    if offsets[0] is None:
        return [(slice(None), slice(None))]
    require(arguments.get("bias") is None and not arguments["dropout_p"])
    queries, keys = ([slice(*pair) for pair in pairwise(each.tolist())] for each in offsets)
    return list(zip(queries, keys, strict=True))


def heads_first(tensor: Any, positions: slice) -> Any:
    """A view of an array or of a tensor."""
    return (tensor[None] if tensor.ndim == 3 else tensor)[:, positions].swapaxes(1, 2)


def visible_keys(arguments: dict[str, Any], queries: int, keys: int) -> Array:
    """For each query. The flash kernel aligns the last query with the last key."""
    corner = arguments.get("custom_mask_type")
    ahead = np.arange(keys) - np.arange(queries)[:, None]
    ahead -= 0 if corner == _TOP_LEFT else keys - queries
    left, right = arguments.get("window_size_left"), arguments.get("window_size_right")
    if arguments.get("is_causal") or corner in (_TOP_LEFT, _BOTTOM_RIGHT):
        right = 0
    left, right = (np.inf if each is None or each < 0 else each for each in (left, right))
    return np.asarray((-left <= ahead) & (ahead <= right))


def _in_usual_terms(call: Call, queries: slice, keys: slice) -> dict[str, Any]:
    query = heads_first(call.query, queries)
    key, value = heads_first(call.key, keys), heads_first(call.value, keys)
    mask = call.arguments.get("bias")
    if not (is_visible := visible_keys(call.arguments, query.shape[2], key.shape[2])).all():
        mask = np.where(is_visible, 0 if mask is None else mask, -np.inf).astype(query.dtype)
    operands = {"query": query, "key": key, "value": value, "attn_mask": mask}
    return call.arguments | operands | {"is_causal": False}


def _log_sums_of(call: Call, log_sums: Array, number: int, queries: slice) -> Array:
    """The flash kernel has the sequences' end to end, and the efficient one has a row for each."""
    if offsets_of(call.arguments)[0] is None:
        return log_sums
    return log_sums[None, :, queries] if log_sums.ndim == 2 else log_sums[number : number + 1]


@rule("attention", *FORWARDS)
def _forward(call: Call) -> Iterator[Operation]:
    for number, (queries, keys) in enumerate(sequences_of(call.arguments)):
        y, log_sums = call.results[:2]
        results = [heads_first(y, queries), _log_sums_of(call, log_sums, number, queries)]
        yield from attention(Call(_in_usual_terms(call, queries, keys), results, call.types))


@rule("attention", *BACKWARDS)
def _backward(call: Call) -> Iterator[Operation]:
    dy = call.arguments.get("grad_out", call.arguments.get("grad_out_"))
    for number, (queries, keys) in enumerate(sequences_of(call.arguments)):
        arguments = _in_usual_terms(call, queries, keys) | {
            "grad_out": heads_first(dy, queries),
            "out": heads_first(call.out, queries),
            "logsumexp": _log_sums_of(call, call.logsumexp, number, queries),
        }
        results = [*map(heads_first, call.results[:3], (queries, keys, keys)), *call.results[3:]]
        yield from attention_backward(Call(arguments, results, call.types))
