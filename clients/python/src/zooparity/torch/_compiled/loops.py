"""Runs the loops of a kernel on whole arrays, in fp64.

This serves the witness of a kernel, and the replay of a graph. `RegionBuilder` replaces the
arithmetic on floats, so that the judge does it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from zooparity.torch._compiled import indexing, philox
from zooparity.torch._compiled.calls import Buffer
from zooparity.torch._compiled.indexing import Affine, Index
from zooparity.torch._compiled.plans import Instruction, Kernel, Loop
from zooparity.torch._witness.calls import FP32_UNIT, NoWitnessError, unit_of, wide_type
from zooparity.torch._witness.nudges import Nudges
from zooparity.trace import Array

COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_TESTS = {"isnan", "isinf", "signbit", "logical_and", "logical_or", "logical_not", "logical_xor"}
# They round nothing.
_SELECTIONS = {"where", "maximum", "minimum", "relu", "abs", "neg", "floor", "ceil", "trunc"}
_SELECTIONS |= {"round", "sign", "copysign", "identity", "fmaximum"}
# A kernel may work them out from a rounded quotient.
_BY_QUOTIENT = {"remainder", "fmod", "mod", "floordiv", "truncdiv"}


def _dividing(divide: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """A whole number may be divided by zero where a mask then drops the result."""
    return lambda x, y: divide(x, y if y.is_floating_point() else y.masked_fill(y == 0, 1))


# The others have the name of one of PyTorch's functions.
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(["truediv", "div_rn", "int_truediv"], lambda x, y: x.double() / y),
    **dict.fromkeys(["mul_rn", "dot"], torch.mul),
    "floordiv": _dividing(torch.floor_divide),
    "truncdiv": _dividing(lambda x, y: torch.div(x, y, rounding_mode="trunc")),
    "mod": _dividing(torch.fmod),
    "remainder": _dividing(torch.remainder),
    "fma": lambda x, y, z: x * y + z,
    "fmaximum": torch.fmax,
    "identity": lambda x: x,
    "where": lambda condition, yes, no: torch.where(condition.bool(), yes, no),
    "polygamma": lambda order, x: torch.polygamma(int(order.flatten()[0]), x),
    "and_": torch.bitwise_and,
    "or_": torch.bitwise_or,
    "xor": torch.bitwise_xor,
    "lshift": torch.bitwise_left_shift,
    "rshift": torch.bitwise_right_shift,
}


class Value(NamedTuple):
    # A tensor, with floats in fp64; or in a RegionBuilder, a node.
    data: Any
    dtype: torch.dtype
    # For a float that follows from indices alone, as a resizing's coordinates do: its value as the
    # kernel rounds it, and its value if the kernel fuses products and sums.
    literal: tuple[Tensor, Tensor] | None = None


class Interpreter:
    """`initial` gives the flat contents of a key before the launch, and None if there are none."""

    def __init__(
        self,
        buffers: Mapping[str, Buffer],
        sizes: Mapping[str, Any],
        initial: Callable[[Hashable], Any],
        is_on_gpu: bool,
        nudges: Nudges | None = None,
    ) -> None:
        # By key: the flat contents of what the kernel has written.
        self.written: dict[Hashable, Any] = {}
        self._buffers = buffers
        self._sizes = sizes
        self._initial = initial
        self._is_on_gpu = is_on_gpu
        self._nudges = nudges
        self._shape: tuple[int, ...] = ()
        self._kept_axes = 0

    def run(self, kernel: Kernel) -> None:
        """Raises NoWitnessError."""
        if kernel.loops is None:
            raise NoWitnessError("the compiler does not say what this kernel computes")
        for loop in kernel.loops:
            self._run_loop(loop)

    def _run_loop(self, loop: Loop) -> None:
        self._shape, self._kept_axes = (1,) * loop.axes, loop.axes - loop.reduced_axes
        self._run(loop.code, [])

    def _run(self, code: list[Instruction], given: list[Value]) -> Any:
        last_readers = {each: i for i, (_, operands, _) in enumerate(code) for each in operands}
        values: list[Any] = []
        for place, (op, operands, facts) in enumerate(code):
            if 0 in self._shape[: self._kept_axes]:
                return None
            facts = {k: getattr(torch, x) if k in ("type", "of") else x for k, x in facts.items()}
            inputs = [values[each] for each in operands]
            if op.startswith("index."):
                values.append(self._index(op.removeprefix("index."), inputs, **facts))
            elif op == "given":
                values.append(given[facts["place"]])
            elif method := getattr(self, f"_op_{op}", None):
                values.append(method(*inputs, **facts))
            else:
                values.append(self.apply(op, *inputs))
            for each in operands:
                values[each] = None if last_readers[each] == place else values[each]
        return values[-1]

    def _index(self, function: str, operands: list[Any], **facts: Any) -> Index:
        if function == "number":
            return facts["value"]
        if function == "size":
            if facts["name"] not in self._sizes:
                raise NoWitnessError(f"its size {facts['name']} is unknown")
            return self._sizes[facts["name"]]
        if function == "axis":
            axis, shape = facts["axis"], self._shape
            self._shape = (*shape[:axis], int(operands[0]), *shape[axis + 1 :])
            return Affine(0, tuple(int(each == axis) for each in range(len(shape))))
        if function == "value":
            index = self._concrete(operands[0]).long()
            return index + (index < 0) * operands[1] if facts["wraps"] else index
        return indexing.evaluate(function, operands, self._shape)

    # The arithmetic, which RegionBuilder replaces.

    def _compute(self, op: str, operands: list[Value], dtype: torch.dtype) -> Any:
        values, unit = [each.data for each in operands], min(unit_of(dtype), FP32_UNIT)
        if op in _BY_QUOTIENT:
            values[0] = self._nudged(values[0], unit)
        result = self._function(op)(*values).to(wide_type(dtype))
        return result if op in _SELECTIONS else self._nudged(result, unit)

    def _rounded(self, x: Value, dtype: torch.dtype) -> Any:
        is_coarser = unit_of(dtype) > unit_of(x.dtype) > 0
        return self._nudged(x.data.double(), unit_of(dtype) if is_coarser else 0)

    def _truncated(self, x: Value, dtype: torch.dtype) -> Any:
        return x.data.to(dtype)

    def _float(self, values: Tensor, dtype: torch.dtype) -> Any:
        if self._nudges is None:
            return values
        return values.where(values.to(dtype) == values, self._nudged(values, unit_of(dtype)))

    def _either(self, first: Tensor, second: Tensor, dtype: torch.dtype) -> Any:
        return second if self._nudges and self._nudges.sign < 0 else first

    def _concrete(self, x: Value) -> Tensor:
        return x.data

    def _reduced(self, kind: str, x: Value) -> Any:
        terms = self._rows(x.data)
        if not terms.shape[-1] and kind != "sum":
            raise NoWitnessError("it reduces no elements")
        if kind in ("sum", "prod"):
            terms = self._nudged(terms, min(unit_of(x.dtype), FP32_UNIT))
        if kind == "xor_sum":
            result = torch.from_numpy(np.bitwise_xor.reduce(terms.numpy(), -1, keepdims=True))
        else:
            result = getattr(terms, {"max": "amax"}.get(kind, kind))(-1, keepdim=True)
        return result.reshape(self._kept_shape())

    def _read(self, flat: Any, index: Affine | Tensor, dtype: torch.dtype) -> Any:
        if isinstance(index, Affine) and index.is_view_of(len(flat), self._shape):
            return flat.as_strided(index.shape_in(self._shape), index.strides, index.offset)
        # A position outside the buffer is under a mask.
        return flat[indexing.positions(index, self._shape).clamp(0, len(flat) - 1)]

    def _write(self, flat: Any, index: Affine | Tensor, x: Value, adds: bool) -> Any:
        if isinstance(index, Affine) and not adds and index.is_view_of(len(flat), self._shape):
            shape = index.shape_in(self._shape)
            values = x.data[tuple(slice(length) for length in shape)] if x.data.ndim else x.data
            return flat.as_strided_scatter(values.expand(shape), shape, index.strides, index.offset)
        places = indexing.positions(index, self._shape).clamp(0, len(flat) - 1)
        places, values = (each.expand(self._shape).flatten() for each in (places, x.data))
        if adds:
            return flat.index_add(0, places, self._nudged(values, unit_of(x.dtype)))
        # Of several values for one position, any may stay. NumPy keeps the last.
        order = slice(None, None, self._nudges.sign if self._nudges else 1)
        result = flat.clone()
        result.numpy()[places.numpy()[order]] = values.numpy()[order]
        return result

    def _blank(self, length: int, dtype: torch.dtype) -> Any:
        return torch.zeros(length, dtype=wide_type(dtype))

    def _nudged(self, x: Tensor, unit: float) -> Tensor:
        return self._nudges.tensor(x, unit) if self._nudges and unit else x

    # Helpers.

    @staticmethod
    def _function(op: str) -> Callable[..., Tensor]:
        function = (
            _FUNCTIONS.get(op) or getattr(torch, op, None) or getattr(torch.special, op, None)
        )
        if not callable(function):
            raise NoWitnessError(f"it has the operation {op}, which is unknown here")
        return function

    def _kept_shape(self) -> tuple[int, ...]:
        return self._shape[: self._kept_axes] + (1,) * (len(self._shape) - self._kept_axes)

    def _rows(self, x: Tensor) -> Tensor:
        """With the reduced axes as one."""
        kept, reduced = self._shape[: self._kept_axes], self._shape[self._kept_axes :]
        return x.expand(self._shape).reshape(math.prod(kept), math.prod(reduced))

    def apply(self, op: str, *operands: Value) -> Value:
        types = [each.dtype for each in operands[op == "where" :]]
        # Kernels compute the narrow formats in fp32.
        dtype = reduce(torch.promote_types, (_computed_in(each) for each in types))
        if op in COMPARISONS or op in _TESTS:
            dtype = torch.bool
        elif "truediv" in op and not dtype.is_floating_point:
            dtype = torch.float32
        literal = None
        if dtype.is_floating_point and all(each.literal for each in operands):
            pairs = zip(*(each.literal or () for each in operands), strict=True)
            rounded, fused = (self._function(op)(*each) for each in pairs)
            literal = rounded.to(dtype), fused
        return Value(self._compute(op, list(operands), dtype), dtype, literal)

    def number(self, value: float, dtype: torch.dtype) -> Value:
        return self._op_constant(value=value, type=dtype)

    def _known(self, values: Tensor, dtype: torch.dtype) -> Value:
        if not dtype.is_floating_point:
            return Value(values.to(dtype), dtype)
        rounded = values.to(_computed_in(dtype))
        return Value(self._float(values.double(), dtype), dtype, (rounded, rounded.double()))

    # The instructions that are more than a function of their operands' elements.

    def _op_constant(self, value: float, type: torch.dtype) -> Value:
        wide = torch.float64 if isinstance(value, float) or abs(value) >= 2**63 else torch.int64
        return self._known(torch.full([1] * len(self._shape), value, dtype=wide), type)

    def _op_index_expr(self, index: Index, type: torch.dtype) -> Value:
        return self._known(indexing.positions(index, self._shape), type)

    def _op_to_dtype(self, x: Value, type: torch.dtype) -> Value:
        if type.is_floating_point and not x.dtype.is_floating_point and isinstance(x.data, Tensor):
            return self._known(x.data, type)
        if type.is_floating_point:
            literal = x.literal and (x.literal[0].to(_computed_in(type)), x.literal[1])
            return Value(self._rounded(x, type), type, literal)
        if x.literal:
            rounded, fused = x.literal[0].to(type), x.literal[1].to(x.literal[0].dtype).to(type)
            is_sure = torch.equal(rounded, fused)
            return Value(rounded if is_sure else self._either(rounded, fused, type), type)
        return Value(self._truncated(x, type), type)

    def _op_bitcast(self, x: Value, type: torch.dtype, of: torch.dtype) -> Value:
        bits = self._concrete(x).to(of).view(type)
        return Value(bits.to(wide_type(type)), type)

    def _op_masked(self, mask: Value, x: Value, other: float) -> Value:
        return self.apply("where", mask, x, self.number(other, x.dtype))

    def _op_part(self, whole: list[Value], place: int) -> Value:
        return whole[place]

    def _op_results(self, *results: Value) -> list[Value]:
        return list(results)

    def _place_of(self, buffer: str, index: Index) -> tuple[Hashable, Affine | Tensor]:
        """A buffer that only the kernel's registers hold is its own key."""
        where = self._buffers.get(buffer, Buffer(buffer))
        return where.key, indexing.shifted(index, where.offset, len(self._shape))

    def _op_load(self, index: Index, buffer: str, type: torch.dtype) -> Value:
        key, place = self._place_of(buffer, index)
        flat = self.written[key] if key in self.written else self._initial(key)
        if flat is None:
            raise NoWitnessError(f"what it reads from {buffer} was not recorded")
        if not len(flat):
            return self.number(0, type)
        return Value(self._read(flat, place, type), type)

    def _op_store(
        self, index: Index, x: Value, buffer: str, type: torch.dtype, mode: str | None
    ) -> None:
        if mode not in (None, "atomic_add"):
            raise NoWitnessError(f"it stores by {mode}, which is unknown here")
        key, place = self._place_of(buffer, index)
        flat = self.written[key] if key in self.written else self._initial(key)
        if flat is None:
            end = place.span(self._shape)[1] if isinstance(place, Affine) else int(place.max())
            flat = self._blank(end + 1, type)
        self.written[key] = self._write(flat, place, self._op_to_dtype(x, type), mode is not None)

    def _op_reduce(self, x: Value, *others: Value, kind: str, type: torch.dtype) -> Any:
        """Only sums and maxima are primitives, since those are what the judge has rules for."""
        apply, real = self.apply, _computed_in(x.dtype)

        def total(terms: Value) -> Value:
            dtype = _computed_in(terms.dtype) if terms.dtype.is_floating_point else type
            return Value(self._reduced("sum", terms), dtype)

        def largest(terms: Value) -> Value:
            return Value(self._reduced("max", terms), terms.dtype)

        def reversed_order(terms: Value) -> Value:
            flips = {True: "neg", False: "bitwise_not"}
            return apply(flips[terms.dtype.is_floating_point], terms)

        if kind in ("max", "any"):
            return largest(x)
        if kind == "min":
            return reversed_order(largest(reversed_order(x)))
        if kind in ("argmax", "argmin"):
            x = x if kind == "argmax" else reversed_order(x)
            wins = apply("logical_or", apply("le", largest(x), x), apply("isnan", x))
            counts = self._shape[self._kept_axes :]
            places = torch.arange(math.prod(counts)).view((1,) * self._kept_axes + counts)
            place = others[0] if others else Value(places, torch.int64)
            last = self.number(math.prod(counts), torch.int64)
            return apply("neg", largest(apply("neg", apply("where", wins, place, last))))
        if kind == "online_softmax_reduce":
            top = largest(x)
            is_masked = apply("eq", top, self.number(-math.inf, real))
            shifted = apply("where", is_masked, self.number(0, real), apply("sub", x, top))
            return [top, total(apply("exp", shifted))]
        if kind.startswith("welford"):
            squares, weight = others or (self.number(0, real), self.number(1, real))
            weights = total(weight)
            divisor = apply("maximum", weights, self.number(1, real))
            mean = apply("truediv", total(apply("mul", x, weight) if others else x), divisor)
            spread = apply("square", apply("sub", x, mean))
            spread = apply("add", squares, apply("mul", spread, weight)) if others else spread
            return [mean, total(spread), weights]
        if kind in ("sum", "dot"):
            return total(x)
        if kind in ("prod", "xor_sum"):
            return Value(self._reduced(kind, x), _computed_in(type))
        raise NoWitnessError(f"it has the reduction {kind}, which is unknown here")

    def _op_scan(self, *operands: Value, code: list[Any]) -> list[Value]:
        """By doubling: each step joins every element with the one twice as far before it."""
        rows = [self._rows(self._concrete(each)) for each in operands]
        whole, combine = self._shape, [Instruction(*each) for each in code]
        self._shape, distance = (1, 1), 1
        while distance < rows[0].shape[1]:
            pairs = [(row[:, :-distance], row[:, distance:]) for row in rows]
            halves = [
                Value(pair[side], each.dtype)
                for side in (0, 1)
                for pair, each in zip(pairs, operands, strict=True)
            ]
            joined = self._run(combine, halves)
            rows = [
                torch.cat([row[:, :distance], each.data.to(row.dtype)], 1)
                for row, each in zip(rows, joined, strict=True)
            ]
            distance *= 2
        self._shape = whole
        return [Value(row.view(whole), x.dtype) for row, x in zip(rows, operands, strict=True)]

    def _op_sort(self, *operands: Value, stable: bool, descending: bool) -> list[Value]:
        rows = [self._rows(self._concrete(each)) for each in operands]
        if not stable and self._nudges and self._nudges.sign < 0:
            rows = [each.flip(1) for each in rows]
        order = rows[0].argsort(stable=True, dim=1, descending=descending)
        pairs = zip(rows, operands, strict=True)
        return [Value(row.gather(1, order).view(self._shape), x.dtype) for row, x in pairs]

    def _random_words(self, seed: Value, offset: Value) -> tuple[Array, Array]:
        return philox.words(int(seed.data.flatten()[0]), offset.data, self._is_on_gpu)

    def _uniforms(self, seed: Value, offset: Value) -> list[Value]:
        pair = (philox.uniform(each, self._is_on_gpu) for each in self._random_words(seed, offset))
        return [Value(each, torch.float32) for each in pair]

    def _op_rand(self, seed: Value, offset: Value) -> Value:
        return self._uniforms(seed, offset)[0]

    def _op_randn(self, seed: Value, offset: Value) -> Value:
        """By the transform of Box and Muller."""
        apply, (first, second) = self.apply, self._uniforms(seed, offset)

        def number(value: float) -> Value:
            return self.number(value, torch.float32)

        if self._is_on_gpu:
            first = apply("maximum", first, number(1e-7))
        else:
            first, second = (apply("sub", number(1), each) for each in (first, second))
        radius = apply("sqrt", apply("mul", number(-2), apply("log", first)))
        return apply("mul", radius, apply("cos", apply("mul", number(math.tau), second)))

    def _op_randint64(self, seed: Value, offset: Value, low: Value, high: Value) -> Value:
        first, second = self._random_words(seed, offset)
        drawn = (first | second << np.uint64(32)) % (high.data - low.data).numpy().astype(np.uint64)
        return Value(torch.as_tensor(drawn.astype(np.int64)) + low.data, torch.int64)


def _computed_in(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype
