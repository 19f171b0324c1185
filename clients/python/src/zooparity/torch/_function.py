"""Lets a plain function serve as the model."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from zooparity.torch._compiled.private.dynamo import compiled_anew


class Function(torch.nn.Module):
    """The modules that the function refers to are its children, under the names it has for them."""

    def __init__(self, function: Callable[..., Any], inputs: Any) -> None:
        super().__init__()
        self.function = _by_value(function)
        given = {f"input{index}": each for index, each in enumerate(tree_leaves(inputs))}
        for name, value in [*_variables_of(function), *given.items()]:
            if isinstance(value, torch.nn.Module) and value not in self.children():
                self.add_module(f"{name}_" if hasattr(self, name) else name, value)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def _variables_of(function: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(function, partial):
        yield from _variables_of(function.func)
        yield from ((f"argument{index}", each) for index, each in enumerate(function.args))
        yield from function.keywords.items()
    elif isinstance(function, MethodType):
        owner = function.__self__
        is_module = isinstance(owner, torch.nn.Module)
        yield from [("self", owner)] if is_module else getattr(owner, "__dict__", {}).items()
    elif isinstance(function, FunctionType):
        found = inspect.getclosurevars(inspect.unwrap(function))
        yield from [*found.nonlocals.items(), *found.globals.items()]


def _by_value(function: Any) -> Any:
    """Pickled by its name, a function would find other copies of its global modules."""
    if not isinstance(function, FunctionType) or compiled_anew(function):
        return function
    uses = inspect.getclosurevars(function).globals.values()
    if not any(isinstance(each, torch.nn.Module | torch.Tensor) for each in uses):
        return function
    parts = function.__globals__, function.__name__, function.__defaults__, function.__closure__
    copy = FunctionType(function.__code__, *parts)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
