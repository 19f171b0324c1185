"""Turns a Python expression into the operations FORMULA and FORMULA_SUM."""

import ast
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from zooparity.torch._rules.base import Operation, broadcast, fitted, is_array, require
from zooparity.trace import Array

_SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "pow",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Eq: "==",
}


def formula(text: str, result: Array, names: Mapping[str, Any], name: str = "output") -> Operation:
    """`names` gives a number or an array for each name in `text`."""
    words, arrays = _compile(text, names)
    inputs = [fitted(broadcast(array, result.shape)) for array in arrays]
    return Operation("formula", inputs, {name: fitted(result)}, {"formula": words})


def formula_sum(
    text: str,
    result: Array,
    names: Mapping[str, Any],
    axes: Collection[int] | None = None,
    name: str = "output",
) -> Operation:
    """Over `axes`, or over all."""
    words, arrays = _compile(text, names)
    whole = np.broadcast_shapes(*(array.shape for array in arrays))
    summed = {axis % max(len(whole), 1) for axis in axes} if axes else range(len(whole))
    parts = [(length, axis in summed) for axis, length in enumerate(whole)]
    if len(parts) > 4:
        runs = groupby(parts, key=lambda part: part[1])
        parts = [(prod(length for length, _ in run), is_summed) for is_summed, run in runs]
    require(len(parts) <= 4)
    inputs = [broadcast(array, whole).reshape([length for length, _ in parts]) for array in arrays]
    kept = result.reshape([1 if is_summed else length for length, is_summed in parts])
    return Operation("formula_sum", inputs, {name: kept}, {"formula": words})


def copy(source: Array, result: Array, name: str = "output") -> Operation:
    return formula("x", result, {"x": source}, name)


def _compile(text: str, names: Mapping[str, Any]) -> tuple[str, list[Array]]:
    values = [names.get(name) for name in _names_in(text)]
    # As text, since 0.0 and -0.0 are equal.
    numbers = tuple(repr(float(x)) if isinstance(x, int | float) else None for x in values)
    words, of_arrays = _compile_with(text, numbers)
    arrays = [names.get(name) for name in of_arrays]
    require(arrays and all(map(is_array, arrays)))
    return words, [names[name] for name in of_arrays]


@lru_cache(maxsize=1 << 10)
def _compile_with(text: str, numbers: tuple[str | None, ...]) -> tuple[str, tuple[str, ...]]:
    """Returns the words, and the names that must be arrays. A step repeats few formulas."""
    known = {name: float(x) for name, x in zip(_names_in(text), numbers, strict=True) if x}
    arrays: list[str] = []
    return " ".join(_postfix(_parse(text), known, arrays)), tuple(arrays)


def _postfix(node: ast.expr, names: Mapping[str, float], arrays: list[str]) -> list[str]:
    """`names` has the numbers. It adds any other name that it meets to `arrays`."""
    operands, word = [], ""
    match node:
        case _ if (number := _number_of(node, names)) is not None:
            word = repr(number)
        case ast.Name(name):
            arrays += [] if name in arrays else [name]
            word = f"x{arrays.index(name)}"
        # A factor of 1 rounds nothing, and must not widen the bound.
        case ast.BinOp(left, ast.Mult(), right) if _number_of(left, names) == 1:
            operands = [right]
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
            operands, word = [left, right], _SYMBOLS[type(operator)]
        case ast.UnaryOp(ast.USub(), operand):
            operands, word = [operand], "neg"
        case ast.Call(ast.Name(function), arguments):
            operands, word = arguments, function
    words = [each for operand in operands for each in _postfix(operand, names, arrays)]
    return [*words, word] if word else words


def _number_of(node: ast.expr, names: Mapping[str, float]) -> float | None:
    value = names.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)
    return float(value) if isinstance(value, int | float) else None


@cache
def _names_in(text: str) -> tuple[str, ...]:
    return tuple({each.id for each in ast.walk(_parse(text)) if isinstance(each, ast.Name)})


@cache
def _parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
