"""What the recorder keeps of a step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from zooparity.torch._capture.modules import ModuleCall
from zooparity.torch._capture.operators import Operator
from zooparity.torch._capture.versions import Operand, Version
from zooparity.torch._rules.base import Operation

# Memory that was written out of the recorder's sight: by an extension, by NumPy, on another thread.
FOREIGN = "foreign_code"
# The call of a module or its return, on either side of it; and that of a custom autograd function.
CALL, FUNCTION = "(call)", "(function)"
# One that a compiler generated.
KERNEL = "compiled_kernel"

_SEQUENCES = list, tuple
_CONTAINERS = list, tuple, dict
# Most arguments of an operator. A look in this set is quicker than `isinstance`.
_SCALARS = {int, float, bool, str, type(None)}


class Passed(NamedTuple):
    """A tensor that goes into a module or comes out of it. Its values are not looked at."""

    version: Version | None
    shape: tuple[int, ...]
    requires_grad: bool


class FusedOperation(NamedTuple):
    """As the message of that name."""

    op: str
    layer: str
    source: str


class GeneratorState(NamedTuple):
    device: Any
    state: Any


class EarlyPass(NamedTuple):
    """An operation that passed while the step was running. It has outlines for its arrays."""

    operation: Operation
    # As the message Pass.
    answer: Any


class Mask(NamedTuple):
    """Of the elements that a dropout could have dropped from its result."""

    kept_share: float
    elements: int
    chance: float
    # How far the chance that the kernel draws with may be from the one that it was given.
    slack: float


@dataclass(eq=False)
class Event:
    name: str
    scope: ModuleCall
    is_backward: bool
    # Each tensor is an Operand.
    arguments: dict[str, Any] = field(default_factory=dict)
    # What it returned, and then what else it wrote.
    results: list[Any] = field(default_factory=list)
    operator: Operator | None = None
    # The overload that takes `arguments`, if there is one.
    function: Any = None
    # If those two restate the call: the operator that really ran, and arguments for it.
    whole: tuple[Any, dict[str, Any]] | None = None
    kernel: str = ""
    # As in the message Finding.
    source: str = ""
    is_on_gpu: bool = False
    # From before the call, if it draws numbers inside a GPU's kernel.
    generator: GeneratorState | None = None
    # It belongs to the optimiser, or works on finished gradients.
    is_update: bool = False
    passed: list[Passed] = field(default_factory=list)
    # The module returned a float outside any tensor, which Python may have computed unseen.
    returns_number: bool = False
    # In compiled code: its GraphCall, the user's operations that it stands for, and for a generated
    # kernel its Launch.
    graph: Any = None
    fused: list[FusedOperation] = field(default_factory=list)
    launch: Any = None
    # The test of a derivative may run it again, and so needs its tensors even if it passes.
    is_replayed: bool = False
    early_passes: list[EarlyPass] = field(default_factory=list)
    mask: Mask | None = None


@dataclass(eq=False)
class Node:
    """A node of autograd: a forward pass, and the gradients that went through it."""

    name: str
    scope: ModuleCall
    source: str
    # It is an autograd.Function, and not one of PyTorch's own formulas.
    is_custom: bool
    # The operators of its two passes.
    tape: list[Event]
    backward: list[Event] = field(default_factory=list)
    # Those that take part in the gradient. A gradient of None is zero.
    inputs: list[Any] = field(default_factory=list)
    input_gradients: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    output_gradients: list[Any] = field(default_factory=list)
    # Why it has neither, if its forward pass was not recorded.
    unseen_because: str = ""


@dataclass
class StepResults:
    loss: Operand | None
    logits: Operand | None
    # After each backward pass: the version of each parameter and input, and that of its gradient.
    gradients: list[tuple[Version, Version]]
    nodes: list[Node]
    # Each is a GraphCall.
    graphs: list[Any]


def operands_in(value: Any) -> Iterator[Operand]:
    found: list[Operand] = []
    kind = type(value)
    _gather_operands(value.values() if kind is dict else value if kind is list else (value,), found)
    return iter(found)


def _gather_operands(values: Any, found: list[Operand]) -> None:
    for each in values:
        if (kind := type(each)) is Operand:
            found.append(each)
        elif kind not in _SCALARS and isinstance(each, _CONTAINERS):
            _gather_operands(each.values() if isinstance(each, dict) else each, found)


def map_leaves(change: Callable[[Any], Any], kind: type, value: Any) -> Any:
    """`kind` is no plain number or string."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, _SEQUENCES):
        return [x if type(x) in _SCALARS else map_leaves(change, kind, x) for x in value]
    return change(value) if isinstance(value, kind) else value


def flattened(values: Any) -> list[Any]:
    """An operator's results in one list, with None for those that it left out."""
    if not isinstance(values, _SEQUENCES):
        return [values]
    return [each for value in values for each in flattened(value)]
