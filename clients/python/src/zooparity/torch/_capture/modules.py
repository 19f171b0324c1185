"""Which module an operation belongs to, in the forward pass and in the backward one."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from zooparity.torch._capture.patches import patched
from zooparity.torch._case import Case, tensors_in

ROOT = "(model)"
_OWNER = "zooparity"


class ModuleCall(NamedTuple):
    """One call of a module."""

    layer: str
    # Its earlier calls in the step.
    number: int = 0


def plain_path(path: str) -> str:
    """A module has the same layer whether or not `torch.compile` has wrapped it."""
    return ".".join(part for part in path.split(".") if part != "_orig_mod")


def layers_of(case: Case) -> dict[int, str]:
    """By the module's id."""
    layers = {id(module): plain_path(path) or ROOT for path, module in case.module.named_modules()}
    return {**layers, id(case.loss): "(loss)" if "loss" in layers.values() else "loss"}


@contextmanager
def intercepting_calls(
    case: Case, around: Callable[[ModuleCall, Callable[..., Any], torch.nn.Module, Any, Any], Any]
) -> Iterator[None]:
    """Has around(scope, call, module, args, kwargs) make each call of the case's modules.

    Hooks would turn some modules from their fast paths, and would miss the model's own hooks.
    """
    layers, calls, original = layers_of(case), Counter[str](), torch.nn.Module.__call__

    def call(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if (layer := layers.get(id(module))) is None:
            return original(module, *args, **kwargs)
        calls[layer] += 1
        return around(ModuleCall(layer, calls[layer] - 1), original, module, args, kwargs)

    with patched(torch.nn.Module, "__call__", call):
        yield


class CallStack(threading.local):
    """The calls of modules that are under way. It is per thread: autograd has one for each GPU."""

    def __init__(self, parameters: dict[int, str], on_claim: Callable[[Any], None]) -> None:
        self.scopes: list[ModuleCall] = []
        # How many custom functions of autograd are under way.
        self.in_functions = 0
        self._parameters = parameters
        self._on_claim = on_claim

    def now(self) -> tuple[ModuleCall, bool]:
        """The call that is under way, and whether it is in its backward pass."""
        node = torch._C._current_autograd_node()
        if self.scopes or node is None:
            return (self.scopes or [ModuleCall(ROOT)])[-1], False
        if hasattr(node, "variable") and id(node.variable) in self._parameters:
            return ModuleCall(self._parameters[id(node.variable)], -1), True
        return node.metadata.get(_OWNER, ModuleCall(ROOT)), True

    def claim(self, values: Any) -> None:
        """Gives the current call the nodes of autograd that lead to `values` and have no owner."""
        nodes = [tensor.grad_fn for tensor in tensors_in(values)]
        while nodes and self.scopes:
            node = nodes.pop()
            if node is not None and _OWNER not in node.metadata:
                node.metadata[_OWNER] = self.scopes[-1]
                self._on_claim(node)
                nodes += [earlier for earlier, _ in node.next_functions]
