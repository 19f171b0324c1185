"""What is known of compiled code, in plain data that needs none of the compiler's classes."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch


class Origin(NamedTuple):
    """One of the user's operations."""

    op: str
    # The module as the compiled function reaches it, such as "L['self'].blocks[0]".
    path: str
    # As in the message Finding.
    source: str


class Instruction(NamedTuple):
    """One operation of Inductor's loop-level IR. Index arithmetic has names such as "index.Add"."""

    op: str
    # Earlier instructions.
    operands: list[int]
    facts: dict[str, Any]


@dataclass(frozen=True)
class Loop:
    """It fills one buffer. Its last instruction is the store."""

    origins: list[Origin]
    # They begin with "index.axis" for each axis, and the lengths that those read.
    code: list[Instruction]
    axes: int
    # The last so many axes are reduced, scanned or sorted along.
    reduced_axes: int

    @property
    def buffer(self) -> str:
        return str(self.code[-1].facts["buffer"])


@dataclass(frozen=True)
class Kernel:
    name: str
    # In the order in which they take effect. None if the compiler does not say what it computes.
    loops: list[Loop] | None
    origins: list[Origin]
    # For each buffer: the variables of the generated Python code that may hold it, best first.
    variables: dict[str, list[str]]
    # The buffers that it fills, and those of them that it changes only in part.
    written: list[str]
    mutated: list[str]
    # Those that it reads, if only under a mask, although nothing ever fills them.
    blank: list[str]

    @cached_property
    def read(self) -> list[str]:
        """The buffers whose values from before the launch it needs."""
        filled: set[str] = set()
        read = []
        for loop in self.loops or ():
            buffers = (each.facts.get("buffer") for each in loop.code[:-1])
            read += [each for each in buffers if each and each not in filled]
            filled |= {loop.buffer} - {*self.mutated}
        return list(dict.fromkeys(read))


@dataclass(frozen=True)
class Note:
    """What generated code tells the recorder as it runs.

    It comes before and after each launch. That of a library's operator has only origins, and the
    one after a launch has nothing.
    """

    kernel: Kernel | None
    origins: list[Origin]

    @staticmethod
    @lru_cache(maxsize=1 << 14)
    def parse(text: str) -> Note:
        fields = json.loads(text)
        origins = [Origin(*each) for each in fields.pop("origins", ())]
        if not fields:
            return Note(None, origins)
        loops = fields.pop("loops")
        return Note(
            Kernel(loops=loops and [*map(_loop, loops)], origins=origins, **fields), origins
        )


def _loop(fields: dict[str, Any]) -> Loop:
    origins = [Origin(*each) for each in fields["origins"]]
    return Loop(origins, [Instruction(*each) for each in fields["code"]], *fields["axes"])


@dataclass(frozen=True, eq=False)
class Program:
    """The user's code as the compiler was given it."""

    graph: torch.fx.GraphModule
    # The last arguments of `graph`, which the compiled code holds for itself.
    state: list[torch.Tensor]
    origins: dict[torch.fx.Node, Origin]
    # Its name, and the function from a graph and example inputs to compiled code.
    compiler: str
    backend: Any
    uses_cuda_graphs: bool
    # The compiler's options that differed from their defaults, by their module.
    settings: dict[str, dict[str, Any]]
    # Why the graph could not be copied, and is empty.
    failure: str = ""

    @cached_property
    def paths_by_source(self) -> dict[str, str]:
        """For the lines that only one module has."""
        pairs = {(each.source, each.path) for each in self.origins.values()}
        counts = Counter(source for source, _ in pairs)
        return {source: path for source, path in pairs if counts[source] == 1}

    @property
    def source(self) -> str:
        return next((each.source for each in self.origins.values() if each.source), "")
