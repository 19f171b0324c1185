"""Pairs the gradients that pass a node of autograd with the operators that made the node."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from zooparity.torch._capture.events import Event, Node, flattened
from zooparity.torch._capture.modules import ModuleCall
from zooparity.torch._capture.versions import Operand

# Their backward pass is autograd's own, run again or passed through; or that of a random draw.
_NO_FORMULA = {"CheckpointFunction", "BackwardHookFunction", "_Dirichlet"}
# By design, the gradients of these are no derivative, or are one only along the matrices of some
# form. A library's rule for fake quantisation is a straight-through estimator.
_NO_DERIVATIVE = re.compile(
    "ctc_loss|embedding|fake_quant|linalg_(?!vector_norm|cross)|cholesky|_solve|lu_unpack|ormqr"
)


class Nodes:
    """`events` is the recorder's list, and `read` makes an operand of a tensor."""

    def __init__(self, events: list[Event], read: Callable[[torch.Tensor], Any]) -> None:
        self.finished: list[Node] = []
        self._events = events
        self._read = read
        # The numbers of the nodes whose autograd.Function was seen being called.
        self._functions: set[int] = set()
        # By the number and the name of its node: an operator, and its operands by their edges.
        self._waiting: dict[tuple[int, str], tuple[Event, dict[Any, Any]]] = {}

    @staticmethod
    def edges_of(inputs: Sequence[torch.Tensor]) -> dict[Any, torch.Tensor]:
        """Call it before the operator runs, which may change an input in place."""
        if not torch.is_grad_enabled():
            return {}
        return {
            edge_of(each.grad_fn, each.output_nr) if each.grad_fn else id(each): each
            for each in inputs
            if each.requires_grad
        }

    def note_operator(self, event: Event, operands: dict[Any, Any]) -> None:
        """For one that has no rule. `operands` are by the keys that `edges_of` gave."""
        if operands and not _NO_DERIVATIVE.search(event.name):
            key = (
                torch.autograd._get_sequence_nr() - 1,
                event.name.removesuffix("_forward").replace("_", ""),
            )
            self._waiting[key] = event, operands

    def watch_operator(self, node: Any) -> None:
        """Call it once for each node of the graph."""
        name = re.sub(r"Backward\d*$", "", node.name()).lower()
        if (waiting := self._waiting.pop((node._sequence_nr(), name), None)) is None:
            return
        event, operands = waiting
        inputs = [
            each and operands.get(edge_of(each, number)) for each, number in node.next_functions
        ]
        reals = [
            each
            for each in flattened(event.results)
            if isinstance(each, Operand) and each.dtype.is_floating_point
        ]
        forward = Node(event.name, event.scope, event.source, False, [event])
        self._watch(node, replace(forward, inputs=inputs, outputs=reals))

    def watch_function(self, forward: Node, results: Any) -> None:
        """For a call of an autograd.Function. `forward` has all its tensors among the `inputs`."""
        tensors = [each for each in flattened(results) if isinstance(each, torch.Tensor)]
        made = [
            each
            for each in tensors
            if isinstance(each.grad_fn, torch.autograd.function.FunctionCtx)
        ]
        self._functions.update(each.grad_fn._sequence_nr() for each in made)
        if not made or forward.name in _NO_FORMULA:
            return
        node = made[0].grad_fn
        outputs = {each.output_nr: self._read(each) for each in made if each.grad_fn is node}
        edges = [each for each, _ in node.next_functions]
        if len(edges) == len(forward.inputs):
            forward.inputs = [edge and x for edge, x in zip(edges, forward.inputs, strict=True)]
            forward.outputs = [outputs.get(number) for number in range(max(outputs) + 1)]
            self._watch(node, forward)

    def watch_if_unseen(self, node: Any, scope: ModuleCall) -> None:
        """A function whose call the recorder missed gets a node without inputs, once it runs."""
        name = node.name().removesuffix("Backward")
        if node._sequence_nr() not in self._functions and name not in _NO_FORMULA:
            reason = "its `apply` was bound to a name earlier, which hides it in this PyTorch"
            self.watch_unseen(node, Node(name, scope, "", True, [], unseen_because=reason))

    def watch_unseen(self, node: Any, described: Node) -> None:
        node.register_prehook(lambda _: self.finished.append(described))

    def _watch(self, node: Any, forward: Node) -> None:
        began: list[tuple[int, list[Any]]] = []

        def enter(given: Sequence[Any]) -> None:
            began.append((len(self._events), self._read_all(given)))

        def leave(made: Sequence[Any], _: Any) -> None:
            first, given = began.pop()
            outputs = [
                (y, dy)
                for y, dy in zip(forward.outputs, given, strict=False)
                if y is not None and dy is not None and y.shape == dy.shape
            ]
            # PyTorch's own formulas leave out the gradients that nobody has asked for.
            inputs = [
                (x, dx)
                for x, dx in zip(forward.inputs, self._read_all(made), strict=False)
                if x is not None and 0 not in x.shape and (dx is not None or forward.is_custom)
            ]
            if inputs and outputs:
                done = replace(forward, backward=self._events[first:])
                done.inputs, done.input_gradients = map(list, zip(*inputs, strict=True))
                done.outputs, done.output_gradients = map(list, zip(*outputs, strict=True))
                self.finished.append(done)

        node.register_prehook(enter)
        node.register_hook(leave)

    def _read_all(self, gradients: Sequence[Any]) -> list[Any]:
        with torch._C._DisableTorchDispatch():
            return [each if each is None else self._read(each) for each in gradients]


def edge_of(node: Any, number: int) -> Any:
    return id(node.variable) if hasattr(node, "variable") else (node._sequence_nr(), number)
