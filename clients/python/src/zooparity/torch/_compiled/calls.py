"""What the recorder keeps of compiled code: each call of a graph, and each launch of a kernel."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from zooparity.torch._capture.events import Event, FusedOperation, Node, operands_in
from zooparity.torch._capture.modules import ROOT, ModuleCall
from zooparity.torch._capture.versions import Operand, Version
from zooparity.torch._compiled.plans import Kernel, Origin, Program
from zooparity.torch._witness.calls import unit_of

_CPU = torch.device("cpu")


class Buffer(NamedTuple):
    """Where one of a kernel's buffers begins. Those that share memory have the same key."""

    key: Hashable
    offset: int = 0


@dataclass(eq=False)
class Launch:
    kernel: Kernel
    # The lengths that are dynamic, by their symbols.
    sizes: dict[str, Any]
    device: torch.device = _CPU
    # Those that are in memory. The others stay in registers.
    buffers: dict[str, Buffer] = field(default_factory=dict)
    # By key: whole storages, as flat operands. One that held nothing is not in `before`.
    before: dict[Hashable, Operand] = field(default_factory=dict)
    after: dict[Hashable, Operand] = field(default_factory=dict)
    # By buffer: what it stored, and the layer that this belongs to.
    results: dict[str, Operand] = field(default_factory=dict)
    layers: dict[str, str] = field(default_factory=dict)


class Key(NamedTuple):
    """A tensor at the border of a graph."""

    # "value" is of an output, or of an argument after the call. Outputs are counted first.
    # "gradient" is of an argument. "inner" is the part of a value's gradient that the graph made.
    kind: str
    place: int
    # Which of the call's backward passes.
    backward: int = 0


class Probe(NamedTuple):
    """In a tape: the operand is that tensor now. Several with one key add up."""

    key: Key
    operand: Operand


class Seed(NamedTuple):
    """In a tape: the operand is the whole gradient of a value, for which `key` is "inner"."""

    key: Key
    operand: Operand


@dataclass
class Tape:
    """All that one call of a graph did, forward and backward, in order."""

    entries: list[Event | Probe | Seed] = field(default_factory=list)
    # Operands, or whatever else was passed.
    arguments: list[Any] = field(default_factory=list)
    # For a seed whose value is also used inside the graph: the part that came from outside.
    from_outside: dict[Key, Operand] = field(default_factory=dict)
    # The places of the values that a gradient can pass through.
    differentiable: set[int] = field(default_factory=set)

    def events(self) -> list[Event]:
        return [each for each in self.entries if isinstance(each, Event)]

    def has_corrupted_input(self) -> bool:
        """Its results then come from other values than the recorded ones."""
        read = [self.arguments, *(each.arguments for each in self.events())]
        return any(each.was_changed for each in operands_in(read))

    def ancestors(self, versions: set[Version], through_masks: bool = True) -> list[Event]:
        """In order: the events that these settled versions are computed by."""
        found, versions = [], set(versions)
        for event in reversed(self.events()):
            if any(each.version.settled() in versions for each in operands_in(event.results)):
                found.append(event)
                read = (
                    x for x in operands_in(event.arguments) if through_masks or unit_of(x.dtype)
                )
                versions |= {each.version.settled() for each in read}
        return found[::-1]

    def probes(self) -> dict[Key, list[Operand]]:
        probes: dict[Key, list[Operand]] = {}
        for each in self.entries:
            if isinstance(each, Probe):
                probes.setdefault(each.key, []).append(each.operand)
        return probes


@dataclass(eq=False)
class GraphCall:
    program: Program
    scope: ModuleCall
    source: str
    # By Origin.path.
    layers: dict[str, str]
    is_grad_enabled: bool
    # By the kind of device.
    autocasts: dict[str, torch.dtype]
    compiled: Tape = field(default_factory=Tape)
    outputs: int = 0
    # How many events the step had when the call returned.
    end: int = 0
    # For each argument: its device, whether it takes a gradient, and whether it is a leaf.
    traits: list[tuple[torch.device, bool, bool] | None] = field(default_factory=list)
    # The ids of autograd's passes, in the order in which they reached it.
    backward_passes: list[int] = field(default_factory=list)
    # The gradients for which a custom node gave None, which stands for zeros.
    omitted: set[Key] = field(default_factory=set)
    # By their places: the arguments that take a gradient, but that autograd's graph does not reach.
    unreached: set[int] = field(default_factory=set)
    # The same call of the program, without the compiler; and its autograd.Functions.
    eager: Tape | None = None
    functions: list[Node] = field(default_factory=list)
    # Those of its backward passes that have a reference, and gave None for a gradient. No replay
    # follows such a gradient, so they are audited by themselves.
    incomplete_gradients: list[Event] = field(default_factory=list)
    # Why there is no such tape.
    failure: str = ""
    # Why it is judged only as a whole, once that is known.
    judged_whole_because: str = ""

    def __post_init__(self) -> None:
        # It stands for the whole call wherever an event is needed.
        self.event = Event("compiled_graph", self.scope, False, source=self.source, graph=self)
        self.event.kernel = self.program.compiler

    def fused(self, origins: list[Origin]) -> list[FusedOperation]:
        """What a rewrite has put in may have a line and no module, or neither."""
        paths = self.program.paths_by_source
        return [
            FusedOperation(op, self.layer_at(path or paths.get(source, "")), source)
            for op, path, source in origins
        ]

    def layer_at(self, path: str) -> str:
        return self.layers.get(path, self.scope.layer)


def common_layer(layers: list[str]) -> str:
    """The innermost module that holds them all."""
    shared = []
    for parts in zip(*(each.split(".") for each in layers), strict=False):
        if len(set(parts)) > 1:
            break
        shared.append(parts[0])
    return ".".join(shared) or ROOT
