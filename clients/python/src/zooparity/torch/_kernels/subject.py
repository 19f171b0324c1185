"""A kernel and its reference, and one call of either, forward and backward."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map_with_path

from zooparity._errors import BadRequestError
from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._kernels.buffers import Buffers, Placement, attached
from zooparity.torch._witness.calls import is_inexact
from zooparity.trace import Phase


class Key(NamedTuple):
    phase: Phase
    name: str


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @staticmethod
    def of(inputs: Any) -> Arguments:
        """As `compare` reads its inputs."""
        if isinstance(inputs, dict):
            return Arguments((), inputs)
        return Arguments(inputs if type(inputs) is tuple else (inputs,), {})

    def leaves(self) -> list[Any]:
        return [leaf for _, leaf in tree_flatten_with_path((self.args, self.kwargs))[0]]

    def tensors(self) -> list[Tensor]:
        return list({id(x): x for x in self.leaves() if isinstance(x, Tensor)}.values())

    def mapped(self, change: Callable[[Any], Any]) -> Arguments:
        """A tensor that is passed twice is changed once."""
        changed = {id(each): change(each) for each in self.tensors()}

        def leaf(_: Any, value: Any) -> Any:
            return changed[id(value)] if isinstance(value, Tensor) else change(value)

        return Arguments(*tree_map_with_path(leaf, (self.args, self.kwargs)))


@dataclass
class Call:
    """The tensors of one call, each by its name, and then its results."""

    arguments: Arguments
    tensors: dict[str, Tensor]
    leaves: dict[Key, Tensor]
    # One that is left out is None.
    outputs: dict[str, Tensor | None] = field(default_factory=dict)
    gradients: dict[Key, Tensor | None] = field(default_factory=dict)
    # Copies from the end of the forward pass, since the backward pass may write to either.
    left: dict[str, Tensor] = field(default_factory=dict)
    phase: Phase = "forward"

    def differentiate(self, given: dict[str, Tensor]) -> None:
        """`given` are the gradients of the outputs."""
        pairs = [(self.outputs.get(name), gradient) for name, gradient in given.items()]
        live = [(y, dy) for y, dy in pairs if y is not None and y.requires_grad]
        if live and self.leaves:
            self.phase = "backward_data"
            outputs, gradients = zip(*live, strict=True)
            leaves = list(self.leaves.values())
            found = torch.autograd.grad(outputs, leaves, gradients, allow_unused=True)
            self.gradients = dict(zip(self.leaves, found, strict=True))


class _Holder(nn.Module):
    """Lends other tensors to modules, for as long as some function runs."""

    def forward(self, work: Callable[[], None]) -> None:
        work()


class Subject:
    def __init__(self, kernel: Any, reference: Any) -> None:
        self.kernel, self.reference = callable_of(kernel), callable_of(reference)
        for role, function in (("kernel", self.kernel), ("reference", self.reference)):
            if hasattr(function, "warmup") and hasattr(function, "__getitem__"):
                raise BadRequestError(
                    f"the {role} is a bare Triton kernel; give a function that launches it"
                )
            if not callable(function):
                raise BadRequestError(f"the {role} must be a function, not {function!r}")
        self._holder = _Holder()
        # The parameters and buffers, and for each path in the holder the name of the one there.
        self.state: dict[str, Tensor] = {}
        self._names: dict[str, str] = {}
        self._adopt_state()

    def tensors_of(self, arguments: Arguments) -> dict[str, Tensor]:
        """The state, and the arguments by the names of the reference's parameters."""
        positional = list(_positional_names(self.reference))
        named = {
            positional[index] if index < len(positional) else f"input{index or ''}": value
            for index, value in enumerate(arguments.args)
        }
        found: dict[int, tuple[str, Tensor]] = {}
        for name, value in (named | arguments.kwargs).items():
            for path, leaf in tree_flatten_with_path(value)[0]:
                if isinstance(leaf, Tensor):
                    unique = f"{'input.' * (name in self.state)}{name}{keystr(path)}"
                    found.setdefault(id(leaf), (unique, leaf))
        tensors = dict(found.values()) | self.state
        for name, tensor in tensors.items():
            if not is_recordable(tensor) or tensor.device.type not in ("cpu", "cuda"):
                raise BadRequestError(f"{name} must be a plain, dense tensor on a CPU or with CUDA")
        return tensors

    def prepare(
        self,
        arguments: Arguments,
        differentiated: set[str],
        buffers: Buffers,
        place: Callable[[Tensor], Placement] = Placement.of,
    ) -> Call:
        """A call on copies, so that nothing of the user's changes."""
        originals, tensors, leaves = self.tensors_of(arguments), {}, {}
        for name, original in originals.items():
            is_state = name in self.state
            tensors[name] = buffers.copy(original, (Placement.of if is_state else place)(original))
            if name in differentiated:
                key = Key("backward_weights" if is_state else "backward_data", name)
                tensors[name], leaves[key] = attached(tensors[name])
        copies = {id(originals[name]): copy for name, copy in tensors.items()}
        copied = arguments.mapped(lambda x: copies[id(x)] if isinstance(x, Tensor) else x)
        return Call(copied, tensors, leaves)

    def run(
        self,
        function: Any,
        call: Call,
        mode: AbstractContextManager[Any],
        gradients_for: Callable[[Call], dict[str, Tensor]],
    ) -> None:
        """Fills in the call's results."""

        def work() -> None:
            with mode:
                call.outputs = _outputs_of(function(*call.arguments.args, **call.arguments.kwargs))
                present = {name: x for name, x in call.outputs.items() if x is not None}
                call.left = {x: y.detach().clone() for x, y in (call.tensors | present).items()}
            given = gradients_for(call)
            with mode:
                call.differentiate(given)

        lent = {path: call.tensors[name] for path, name in self._names.items()}
        with torch.set_grad_enabled(bool(call.leaves)):
            torch.func.functional_call(self._holder, lent, (work,))

    def _adopt_state(self) -> None:
        """The reference gets the kernel's values, so that neither needs to be a copy."""
        modules = {
            role: module
            for role, function in (("kernel", self.kernel), ("reference", self.reference))
            if isinstance(module := getattr(function, "__self__", function), nn.Module)
        }
        for role, module in modules.items():
            self._holder.add_module(role, module)
            parameters = dict(module.named_parameters())
            names = {name: name for name in parameters}
            if role == "reference" and "kernel" in modules:
                names = _paired(parameters, dict(modules["kernel"].named_parameters()))
            for name, tensor in [*parameters.items(), *module.named_buffers()]:
                shared = names.get(name, name)
                if self.state.get(shared, tensor).shape != tensor.shape:
                    shared = f"{role}.{name}"
                self.state.setdefault(shared, tensor)
                self._names[f"{role}.{name}"] = shared


def is_function_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, torch.autograd.Function)


def callable_of(function: Any) -> Any:
    return function.apply if is_function_class(function) else function


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    named = owner if is_function_class(owner) else getattr(function, "func", function)
    name = getattr(named, "_qualname", None) or getattr(named, "__name__", type(named).__name__)
    return "kernel" if name == "<lambda>" else str(name)


def has_own_backward(outputs: dict[str, Tensor | None]) -> bool:
    """Whether somebody has written a gradient for any part of what led to these."""
    nodes, seen = [each.grad_fn for each in outputs.values() if each is not None], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            is_custom = isinstance(node, torch.autograd.function.BackwardCFunction)
            if (is_custom and node.name() != "_PlacedBackward") or "CppNode" in node.name():
                return True
            nodes += [earlier for earlier, _ in node.next_functions]
    return False


def has_other_leaves(call: Call) -> bool:
    """Whether the outputs depend on a tensor that takes a gradient, and that was not passed."""
    own = {each.untyped_storage().data_ptr() for each in call.tensors.values()}
    own |= {each.untyped_storage().data_ptr() for each in call.leaves.values()}
    nodes, seen = [each.grad_fn for each in call.outputs.values() if each is not None], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            leaf = getattr(node, "variable", None)
            if leaf is not None and leaf.untyped_storage().data_ptr() not in own:
                return True
            nodes += [earlier for earlier, _ in node.next_functions]
    return False


def is_differentiable(tensor: Tensor) -> bool:
    return is_inexact(tensor) and tensor.dtype.itemsize > 1


def _paired(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, str]:
    """For each of the reference's parameters, the name of the kernel's."""

    def shapes(parameters: dict[str, Any]) -> dict[str, list[int]]:
        return {name: list(each.shape) for name, each in parameters.items()}

    if shapes(ours) == shapes(theirs):
        return {name: name for name in ours}
    if list(shapes(ours).values()) == list(shapes(theirs).values()):
        return dict(zip(ours, theirs, strict=True))
    raise BadRequestError(
        "the two modules need parameters of the same shapes, with the same names or in the same "
        f"order: the kernel has {shapes(theirs)}, and the reference {shapes(ours)}"
    )


def _positional_names(function: Any) -> Iterator[str]:
    with suppress(TypeError, ValueError):
        plain = function.forward if isinstance(function, nn.Module) else function
        for each in inspect.signature(plain).parameters.values():
            if each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
                return
            # The name of a result begins with that word.
            yield f"input.{each.name}" if each.name.startswith("output") else each.name


def _outputs_of(returned: Any) -> dict[str, Tensor | None]:
    """A number counts as a tensor."""
    outputs: dict[str, Tensor | None] = {}
    parts = returned if isinstance(returned, tuple | list) else [returned]
    for index, part in enumerate(parts):
        for path, leaf in tree_flatten_with_path(part)[0]:
            name = f"output{index or ''}{keystr(path)}"
            if isinstance(leaf, bool | int | float):
                outputs[name] = torch.tensor(leaf, dtype=type(leaf))
            elif leaf is None or is_recordable(leaf):
                outputs[name] = leaf
            else:
                raise BadRequestError(
                    f"{name} is a {type(leaf).__name__}; a result must be a dense tensor or a "
                    "number, alone or in tuples, lists and dictionaries"
                )
    return outputs
