"""Restates a kernel as a region, whose arithmetic on floats the judge does by its rules.

Whole numbers that follow from recorded ones are exact, and are worked out here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from zooparity.torch._capture.versions import Operand
from zooparity.torch._compiled import indexing
from zooparity.torch._compiled.calls import Buffer
from zooparity.torch._compiled.indexing import Affine
from zooparity.torch._compiled.loops import Interpreter, Value
from zooparity.torch._compiled.plans import Loop
from zooparity.torch._rules.base import NoRuleError, derived, fitted, require
from zooparity.trace import Array, Json

_TYPES = {torch.float64: "F64", torch.float32: "F32", torch.bfloat16: "BF16", torch.float16: "F16"}
_LARGEST_WHOLE = 2**53

_WORDS = {
    **{"add": "+", "sub": "-", "mul": "*", "mul_rn": "*", "dot": "*", "pow": "pow"},
    **{"truediv": "/", "div_rn": "/", "int_truediv": "/", "maximum": "max", "minimum": "min"},
    **{"lt": "<", "le": "<=", "eq": "==", "neg": "neg", "abs": "abs", "where": "where"},
    **{name: name for name in ("sqrt", "exp", "log", "erf", "sin", "cos", "tanh", "sigmoid")},
    **{name: name for name in ("log1p", "expm1", "floor", "isnan")},
}
# The other operations, in postfix. Their operands are x, y and z.
_FORMULAS = {
    "identity": "x",
    "gt": "y x <",
    "ge": "y x <=",
    "ne": "x y == 0 1 where",
    "relu": "x 0 max",
    "square": "x x *",
    "fma": "x y * z +",
    "reciprocal": "1 x /",
    "rsqrt": "1 x sqrt /",
    "ceil": "x neg floor neg",
    "trunc": "x 0 < x neg floor neg x floor where",
    "sign": "0 x < 1 x 0 < -1 0 where where",
    "isinf": "x abs inf ==",
    "exp2": f"x {math.log(2)} * exp",
    "log2": f"x log {1 / math.log(2)} *",
    "log10": f"x log {1 / math.log(10)} *",
    "logical_not": "x 0 1 where",
    "logical_and": "x y 1 0 where 0 where",
    "logical_or": "x 1 y 1 0 where where",
    "logical_xor": "x y 0 1 where y 1 0 where where",
}
_ON_TRUTHS = {"and_": "logical_and", "or_": "logical_or", "xor": "logical_xor"}
_ON_TRUTHS |= {f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor", "not")}
_ON_TRUTHS |= {"add": "logical_or", "mul": "logical_and"}
_ARITIES = {**dict.fromkeys(["+", "-", "*", "/", "max", "<", "<=", "=="], 2), "where": 3}


@dataclass(frozen=True, eq=False)
class Node:
    """As the message Region.Node."""

    word: str
    operands: tuple[Node, ...]
    shape: tuple[int, ...]
    type: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    # For an input.
    array: Array | None = None
    # For the choice between two whole numbers: the one that serves as an index.
    index: Tensor | None = None

    def __len__(self) -> int:
        return math.prod(self.shape)


class _Flat:
    """A recorded storage, of which only the parts that are read become inputs."""

    def __init__(self, operand: Operand) -> None:
        self.operand = operand

    def __len__(self) -> int:
        return self.operand.shape[0]


class RegionBuilder(Interpreter):
    """`before` and `after` give the recorded storage of a key as a flat operand, or None.

    `array_of` makes the array of an operand that holds floats.
    """

    def __init__(
        self,
        buffers: Mapping[str, Buffer],
        sizes: Mapping[str, Any],
        before: Callable[[Hashable], Operand | None],
        after: Callable[[Hashable], Operand | None],
        is_on_gpu: bool,
        array_of: Callable[[Operand], Array],
    ) -> None:
        super().__init__(buffers, sizes, self._contents, is_on_gpu)
        self._before, self._after, self._array_of = before, after, array_of
        self._nodes: dict[Hashable, Node] = {}
        self._stores_left: list[Hashable] = []
        # The keys that a loop without a rule has written.
        self._lost: set[Hashable] = set()

    def build(self, loops: list[Loop]) -> None:
        self._stores_left = [self._key_of(loop.buffer) for loop in loops]
        for loop in loops:
            try:
                self._run_loop(loop)
            except NoRuleError:
                self._lost.add(self._stores_left[0])
            # Only now, since a loop may overwrite the buffer that it reads.
            self._stores_left.pop(0)

    def result(self, buffer: str, operand: Operand) -> Node | None:
        """What a part of the buffer's storage should be. None if the rules do not cover it."""
        key = self._key_of(buffer)
        if key in self._lost or key not in self.written:
            return None
        try:
            flat = self._node_of(self.written[key], operand.dtype)
        except NoRuleError:
            return None
        return self._view(flat, operand.shape, Affine(operand.offset, operand.strides))

    def _key_of(self, buffer: str) -> Hashable:
        return self._buffers.get(buffer, Buffer(buffer)).key

    def _contents(self, key: Hashable) -> Any:
        if operand := self._before(key):
            return _Flat(operand) if operand.dtype.is_floating_point else operand.tensor().cpu()
        operand = self._after(key)
        return operand and self._blank(operand.shape[0], operand.dtype)

    def _op_load(self, index: Any, buffer: str, type: torch.dtype) -> Value:
        key, place = self._place_of(buffer, index)
        require(type in _TYPES or not type.is_floating_point)
        is_final = key not in self._stores_left and (key in self.written or key in self._lost)
        # A stored whole number is the one that the kernel went on with, however a tie was tipped.
        stored = self._after(key) if is_final and not type.is_floating_point else None
        if stored is not None:
            return Value(super()._read(stored.tensor().cpu(), place, type), type)
        require(key not in self._lost)
        return super()._op_load(index, buffer, type)

    # Nodes.

    def _node(self, word: str, operands: Any, shape: Any, dtype: torch.dtype, **facts: Any) -> Node:
        require(dtype in _TYPES or not (dtype.is_floating_point or dtype.is_complex))
        require(0 not in shape)
        fields = word, tuple(operands), tuple(shape), _TYPES.get(dtype, "I64")
        key = fields, repr(facts)
        return self._nodes.setdefault(key, Node(*fields, facts))

    def _input(self, array: Array, shape: Any, dtype: torch.dtype) -> Node:
        require(array.size)
        return Node("input", (), tuple(shape), _TYPES.get(dtype, "I64"), array=fitted(array))

    def _node_of(self, data: Any, dtype: torch.dtype) -> Node:
        if isinstance(data, Node):
            return data
        if isinstance(data, _Flat):
            return self._recorded(data.operand)
        if not data.is_floating_point() and data.dtype.itemsize == 8 and data.numel():
            require(data.double().abs().max() < _LARGEST_WHOLE)
        if data.numel() == 1:
            return self._node("number", (), data.shape, dtype, number=float(data))
        return self._input(data.numpy(), data.shape, dtype)

    def _recorded(self, operand: Operand) -> Node:
        key = operand.version, operand.dtype, operand.shape, operand.strides, operand.offset
        if key not in self._nodes:
            axes = [axis for axis, length in enumerate(operand.shape) if length > 1]
            squeezed = replace(
                operand,
                shape=tuple(operand.shape[axis] for axis in axes),
                strides=tuple(operand.strides[axis] for axis in axes),
            )
            self._nodes[key] = self._input(self._array_of(squeezed), operand.shape, operand.dtype)
        return self._nodes[key]

    def _word(self, word: str, operands: list[Node], dtype: torch.dtype) -> Node:
        shape = torch.broadcast_shapes(*(each.shape for each in operands))
        return self._node(word, operands, shape, dtype)

    def _view(self, flat: Node, shape: tuple[int, ...], index: Affine) -> Node:
        facts = {"offset": index.offset, "strides": index.strides}
        return self._node("view", [flat], shape, _dtype_of(flat), **facts)

    def _expanded(self, x: Node, shape: tuple[int, ...]) -> Node:
        if x.shape == shape:
            return x
        own = x.shape or (1,) * len(shape)
        strides = [math.prod(own[axis + 1 :]) * (n > 1) for axis, n in enumerate(own)]
        return self._view(x, shape, Affine(0, tuple(strides)))

    # The arithmetic.

    def _compute(self, op: str, operands: list[Value], dtype: torch.dtype) -> Any:
        is_whole = not dtype.is_floating_point
        if is_whole and all(isinstance(each.data, Tensor) for each in operands):
            return super()._compute(op, operands, dtype)
        if all(each.dtype == torch.bool for each in operands):
            op = _ON_TRUTHS.get(op, op)
        # Short integers wrap round.
        require(op not in ("add", "sub", "mul") or not is_whole or dtype.itemsize > 2)
        nodes = [self._node_of(each.data, each.dtype) for each in operands]
        if op in _WORDS:
            return self._word(_WORDS[op], nodes, dtype)
        require(op in _FORMULAS)
        stack: list[Node] = []
        for word in _FORMULAS[op].split():
            if word in "xyz":
                stack.append(nodes["xyz".index(word)])
            elif word in _WORDS.values():
                count = _ARITIES.get(word, 1)
                stack[-count:] = [self._word(word, stack[-count:], dtype)]
            else:
                stack.append(self._node("number", (), (), dtype, number=float(word)))
        return stack[0]

    def _rounded(self, x: Value, dtype: torch.dtype) -> Any:
        node = self._node_of(x.data, x.dtype)
        keeps = x.dtype == dtype or (
            x.dtype.is_floating_point and x.dtype.itemsize < dtype.itemsize
        )
        return node if keeps else self._word("round", [node], dtype)

    def _truncated(self, x: Value, dtype: torch.dtype) -> Any:
        if isinstance(x.data, Tensor):
            return super()._truncated(x, dtype)
        if dtype == torch.bool and x.dtype != torch.bool:
            return self.apply("ne", x, self.number(0, x.dtype)).data
        require(not x.dtype.is_floating_point or dtype.itemsize > 2)
        return self.apply("trunc", x).data if x.dtype.is_floating_point else x.data

    def _float(self, values: Tensor, dtype: torch.dtype) -> Any:
        computed = torch.float64 if dtype == torch.float64 else torch.float32
        node = self._node_of(values.to(computed), computed)
        is_exact = torch.equal(values.to(dtype).to(computed), values.to(computed))
        return node if is_exact else self._word("round", [node], dtype)

    def _either(self, first: Tensor, second: Tensor, dtype: torch.dtype) -> Any:
        nodes = [self._node_of(each, dtype) for each in (first, second)]
        return replace(self._word("either", nodes, dtype), index=first)

    def _concrete(self, x: Value) -> Tensor:
        data = x.data.index if isinstance(x.data, Node) else x.data
        require(isinstance(data, Tensor) and not x.dtype.is_floating_point)
        return data

    def _op_bitcast(self, x: Value, type: torch.dtype, of: torch.dtype) -> Value:
        require(not type.is_floating_point)
        return super()._op_bitcast(x, type, of)

    def _reduced(self, kind: str, x: Value) -> Any:
        if isinstance(x.data, Tensor) and not x.dtype.is_floating_point:
            return super()._reduced(kind, x)
        require(kind in ("sum", "max"))
        terms = self._expanded(self._node_of(x.data, x.dtype), self._shape)
        return self._node(kind.replace("max", "largest"), [terms], self._kept_shape(), x.dtype)

    def _read(self, flat: Any, index: Affine | Tensor, dtype: torch.dtype) -> Any:
        if isinstance(flat, Tensor):
            return super()._read(flat, index, dtype)
        if isinstance(index, Affine) and index.is_view_of(len(flat), self._shape):
            shape = index.shape_in(self._shape)
            if isinstance(flat, Node):
                return self._view(flat, shape, index)
            geometry = {"shape": shape, "strides": index.strides, "offset": index.offset}
            return self._recorded(replace(flat.operand, **geometry))
        places = indexing.positions(index, self._shape).clamp(0, len(flat) - 1)
        if isinstance(flat, Node):
            return self._node("take", [flat, self._positions(places)], places.shape, dtype)
        array = self._array_of(flat.operand)
        return self._input(derived(array[places.numpy(), ...], array), places.shape, dtype)

    def _write(self, flat: Any, index: Affine | Tensor, x: Value, adds: bool) -> Any:
        is_blank = isinstance(flat, Node) and flat.word == "number"
        is_known = isinstance(x.data, Tensor) and isinstance(flat, Tensor)
        if is_known and not x.dtype.is_floating_point and (isinstance(index, Affine) or adds):
            return super()._write(flat, index, x, adds)
        base, values = (self._node_of(each, x.dtype) for each in (flat, x.data))
        base = self._node("number", (), (), x.dtype, number=0.0) if is_blank else base
        if isinstance(index, Affine) and not adds and index.is_view_of(len(flat), self._shape):
            values = self._expanded(values, index.shape_in(self._shape))
            facts = {"offset": index.offset, "strides": index.strides}
            return self._node("place", [base, values], [len(flat)], x.dtype, **facts)
        places = indexing.positions(index, self._shape).clamp(0, len(flat) - 1)
        operands = [self._expanded(each, self._shape) for each in (self._positions(places), values)]
        return self._node("add_at" if adds else "put", [base, *operands], [len(flat)], x.dtype)

    def _blank(self, length: int, dtype: torch.dtype) -> Any:
        if not dtype.is_floating_point:
            return super()._blank(length, dtype)
        return self._node("number", (), [length], dtype, number=0.0)

    def _positions(self, places: Tensor) -> Node:
        return self._node_of(places.int() if places.max() < 2**31 else places, torch.int64)


def _dtype_of(node: Node) -> torch.dtype:
    return next((dtype for dtype, name in _TYPES.items() if name == node.type), torch.int64)


def serialized(results: list[Node]) -> tuple[Json, list[Array], float]:
    """The message Region with the nodes that these need; its inputs; and its arithmetic."""
    places: dict[Node, int] = {}
    nodes: list[Json] = []
    inputs: list[Array] = []
    stack = [*reversed(results)]
    while stack:
        node = stack[-1]
        if waiting := [each for each in node.operands if each not in places]:
            stack += waiting
        elif stack.pop() not in places:
            facts = dict(node.facts)
            if node.array is not None:
                facts["number"] = len(inputs)
                inputs.append(node.array)
            places[node] = len(nodes)
            operands = [places[each] for each in node.operands]
            described = {"word": node.word, "operands": operands, "shape": node.shape}
            nodes.append({**described, "type": f"DATA_TYPE_{node.type}", **facts})
    arithmetic = sum(len(each) for each in places if each.word in _WORDS.values())
    region = {"nodes": nodes, "results": [places[each] for each in results]}
    return region, inputs, float(max(arithmetic, sum(map(len, results))))
