"""Names the modules that a program calls, without being told which of them is the model."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch
from torch.nn import Module

from zooparity.torch._capture.modules import ROOT, plain_path
from zooparity.torch._capture.patches import patched


class Layers:
    """The first model that is called has the paths of `named_modules`, as in a comparison.

    So has a model with the same paths on another side. Any other gets the name of its variable
    or its class in front.
    """

    def __init__(self) -> None:
        # Both are by id, since a module may define its own equality.
        self._modules = weakref.WeakValueDictionary[int, Module]()
        self._names: dict[int, tuple[weakref.ref[Module], str]] = {}
        self._first_paths: list[str] | None = None
        self._first_sides: set[str] = set()
        self._prefixes: set[str] = set()

    def note(self, modules: Iterable[Module]) -> None:
        """Any of these may be the parent of a module that is called later."""
        self._modules.update({id(each): each for each in modules})

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Notes the modules that are made or copied meanwhile."""

        def noting(name: str) -> Any:
            original = getattr(Module, name)

            def method(module: Module, /, *args: Any, **kwargs: Any) -> None:
                original(module, *args, **kwargs)
                self._modules[id(module)] = module

            return patched(Module, name, method)

        with noting("__init__"), noting("__setstate__"):
            yield

    def known(self, module: Module) -> str | None:
        reference, name = self._names.get(id(module), (None, None))
        return name if reference and reference() is module else None

    def name(self, module: Module, caller: str | None, side: str) -> str:
        """`caller` is the layer whose call is under way, if any."""
        if (name := self.known(module)) is not None:
            return name
        root = self.outermost(module)
        modules = [(plain_path(path), each) for path, each in root.named_modules()]
        paths = list(dict(modules))
        prefix = self.known(root) or self._prefix_for(root, paths, caller, side)
        for path, each in modules:
            if self.known(each) is None:
                name = ".".join(part for part in (prefix, path) if part and part != ROOT)
                self._names[id(each)] = weakref.ref(each), name or ROOT
        return self._names[id(module)][1]

    def outermost(self, module: Module) -> Module:
        """A trainer may call the children of a model, and never the model itself."""
        parents = {
            id(child): parent
            for parent in reversed(list(self._modules.values()))
            for child in vars(parent).get("_modules", {}).values()
        }
        while (parent := parents.pop(id(module), None)) is not None:
            module = parent
        return module

    def _prefix_for(self, root: Module, paths: list[str], caller: str | None, side: str) -> str:
        if caller is not None:
            # It was made for this one call, as a loss often is.
            return type(root).__name__ if caller == ROOT else f"{caller}.{type(root).__name__}"
        if self._first_paths is None and len(paths) > 1:
            self._first_paths = paths
        if paths == self._first_paths and side not in self._first_sides:
            self._first_sides.add(side)
            return ROOT
        if (variable := _variable_of(root)) is None and next(root.parameters(), None) is None:
            return type(root).__name__
        prefix = stem = variable or type(root).__name__
        number = 1
        while prefix in self._prefixes or prefix in (self._first_paths or ()):
            prefix = f"{stem}#{(number := number + 1)}"
        self._prefixes.add(prefix)
        return prefix


def _variable_of(module: Module) -> str | None:
    """In the outermost frame that has it, where it is no mere parameter of a helper."""
    frame: FrameType | None = sys._getframe()
    found = None
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in (torch.__name__, "zooparity"):
            names = (name for name, value in list(frame.f_locals.items()) if value is module)
            found = next((name for name in names if name.isidentifier() and name != "self"), found)
        frame = frame.f_back
    return found
