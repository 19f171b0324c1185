"""Matrix products and attention."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from zooparity.torch._rules.base import Call, Operation, broadcast, require, rule
from zooparity.torch._rules.formulas import copy
from zooparity.trace import Array


def _product(call: Call, a: Array, b: Array, adds: bool = False) -> Iterator[Operation]:
    a = a.reshape(-1, *a.shape[-2:]) if a.ndim > 1 else a[None, None]
    b = b.reshape(-1, *b.shape[-2:]) if b.ndim > 1 else b[None, :, None]
    outputs = {"output": call.result.reshape(len(a), a.shape[1], b.shape[2])}
    if not adds:
        yield Operation("matrix_product", [a, b], outputs, is_product=True)
        return
    # With a beta of 0 the addend may hold anything.
    addend = call.self if call.beta else np.zeros((), a.dtype)
    inputs = [a, b, broadcast(addend, call.result.shape).reshape(outputs["output"].shape)]
    attributes = {"coefficients": [call.alpha, call.beta]}
    yield Operation("matrix_product_add", inputs, outputs, attributes, is_product=True)


rule("matrix_product", "mm", "bmm")(lambda call: _product(call, call.self, call.mat2))
rule("matrix_product", "mv")(lambda call: _product(call, call.self, call.vec))
rule("matrix_product", "dot")(lambda call: _product(call, call.self, call.tensor))
rule("matrix_product", "addmm")(lambda call: _product(call, call.mat1, call.mat2, adds=True))
rule("matrix_product", "addmv")(lambda call: _product(call, call.mat, call.vec, adds=True))
rule("matrix_product", "baddbmm")(lambda call: _product(call, call.batch1, call.batch2, adds=True))


@rule("matrix_product", "_grouped_mm")
def _grouped_product(call: Call) -> Iterator[Operation]:
    """`offs` divides the axis that a matrix has in place of a batch. The rest stays unwritten."""
    a, b, y = call.self, call.mat2, call.result
    require(call.bias is None)
    if call.offs is None:
        yield from _product(call, a, b)
        return
    ends = call.offs.tolist()
    require(ends[-1] > 0)
    for group, part in enumerate(map(slice, [0, *ends], ends)):
        if a.ndim == b.ndim:
            factors, result = [a[:, part], b[part]], y[group]
        elif a.ndim == 2:
            factors, result = [a[part], b[group]], y[part]
        else:
            factors, result = [a[group], b[:, part]], y[:, part]
        if factors[0].size and factors[1].size:
            inputs, outputs = [each[None] for each in factors], {"output": result[None]}
            yield Operation("matrix_product", inputs, outputs, is_product=True)
        elif result.size:
            yield copy(np.zeros((), y.dtype), result)


def _folded(array: Array, call: Call) -> Array:
    """Heads of queries that share one head of keys are so many more queries of that head."""
    return array.reshape(len(array), call.key.shape[1], -1, *array.shape[3:])


@lru_cache(maxsize=1)
def _causal_mask(queries: int, keys: int, dtype: Any) -> Array:
    return np.where(np.tri(queries, keys, dtype=bool), 0, -np.inf).astype(dtype)


def _attending(call: Call) -> tuple[list[Array], dict[str, Any]]:
    """The mask and the dropout's factors, as far as there are any; and the attributes."""
    query, key = call.query, call.key
    require(query.ndim == 4 and min(query.size, key.size) > 0)
    require(len(query) == len(key) and key.shape[:2] == call.value.shape[:2])
    sharing, remainder = divmod(query.shape[1], key.shape[1])
    require(remainder == 0)
    mask = call.arguments.get("attn_mask", call.arguments.get("attn_bias"))
    require(mask is None or mask.dtype.kind == "f")
    if call.is_causal:
        causal = _causal_mask(query.shape[2], key.shape[2], query.dtype)
        mask = causal if mask is None else np.where(causal, causal, mask).astype(query.dtype)
    masks = [] if mask is None else [mask[(None,) * (4 - mask.ndim)]]
    for each in masks if sharing > 1 else ():
        heads = query.shape[1] if each.shape[1] > 1 else sharing
        whole = broadcast(each, (len(each), heads, query.shape[2], each.shape[3]))
        masks = [whole.reshape(len(each), heads // sharing, -1, each.shape[3])]
    if call.dropout_p:
        masks = [*(masks or [np.zeros([1] * 4, query.dtype)]), _folded(call.dropout_factors, call)]
    return masks, {"coefficients": [query.shape[3] ** -0.5 if call.scale is None else call.scale]}


def _log_sums(array: Array, call: Call) -> Array:
    """A GPU pads them, or gives them an axis of length 1."""
    return _folded(array.reshape(*array.shape[:2], -1)[:, :, : call.query.shape[2]], call)


# An argument that no schema has: what a fused dropout multiplied each element by.
DROPOUT_FACTORS = "dropout_factors"
ATTENTIONS = (
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_cudnn_attention",
)


@rule("attention", *ATTENTIONS)
def attention(call: Call) -> Iterator[Operation]:
    masks, attributes = _attending(call)
    outputs = {"output": _folded(call.result, call)}
    # It is left out where no gradient is wanted.
    is_wanted = call.arguments.get("compute_log_sumexp", True)
    if is_wanted and call.results[1] is not None and call.results[1].size:
        outputs["log_sum"] = _log_sums(call.results[1], call)
    inputs = [_folded(call.query, call), call.key, call.value, *masks]
    yield Operation("attention", inputs, outputs, attributes, is_product=True)


@rule("attention", *(f"{name}_backward" for name in ATTENTIONS))
def attention_backward(call: Call) -> Iterator[Operation]:
    masks, attributes = _attending(call)
    dy = call.arguments.get("grad_out", call.arguments.get("grad_out_"))
    dquery, dkey, dvalue, *of_mask = call.results
    require(all(each is not None for each in call.results[:3]))
    require(all(each is None for each in of_mask))
    query, y, dy, dquery = (_folded(each, call) for each in (call.query, call.out, dy, dquery))
    inputs = [query, call.key, call.value, y, _log_sums(call.logsumexp, call), dy, *masks]
    outputs = {"query_gradient": dquery, "key_gradient": dkey, "value_gradient": dvalue}
    attributes["groups"] = call.query.shape[1] // call.key.shape[1]
    yield Operation("attention_backward", inputs, outputs, attributes, is_product=True)
