"""The part of the recorder that follows custom functions of autograd, forward and backward."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch.autograd.function import BackwardCFunction, _SingleLevelFunction

from zooparity.torch._capture.events import FUNCTION, Event, Node, operands_in
from zooparity.torch._capture.versions import Version
from zooparity.torch._case import tensors_in
from zooparity.torch._kernels.restating import restate

if TYPE_CHECKING:
    from zooparity.torch._capture.recorder import Recorder

_APPLY_IS_BUILT_IN = not isinstance(vars(torch.autograd.Function)["apply"], classmethod)
# The class whose `apply` sees each call. Unless that is built in, Function.apply calls its base's,
# even where it was bound to a name before.
OWNER_OF_APPLY: Any = torch.autograd.Function if _APPLY_IS_BUILT_IN else _SingleLevelFunction


class Functions:
    def __init__(self, recorder: Recorder) -> None:
        # That of the autograd.Function which is being called, where the compiler has restated it.
        self.restated_name = ""
        # As in GraphCall.
        self.incomplete_gradients: list[Event] = []
        self._recorder = recorder
        # By their results.
        self._casts: dict[Version, Event] = {}

    def note_cast(self, event: Event) -> None:
        self._casts.update((result.version, event) for result in operands_in(event.results))

    def forget_casts(self) -> None:
        self._casts.clear()

    def call(self, function: Any, apply: Any, args: Any, kwargs: Any) -> Any:
        recorder = self._recorder
        if recorder.compiled.current() is not None:
            return apply(*args, **kwargs)
        name, (scope, _) = self.restated_name or function.__qualname__, recorder.stack.now()
        operands = self._enter(name, (args, kwargs))
        first, results = len(recorder.events), None
        try:
            results = apply(*args, **kwargs)
        finally:
            self._leave((args, kwargs, results))
        if restate(recorder, function, (args, kwargs), operands, results, first):
            return results
        tape = self._casts_before(recorder.events[first:]) + recorder.events[first:]
        # PyTorch makes such a function for each custom operator that has a gradient.
        if name.startswith("GeneratedBackwardFor"):
            name = next((each.name for each in tape if "::" in each.name), name)
        forward = Node(name.rpartition(".")[2], scope, recorder.sources.now(True), True, tape)
        forward.inputs = [operands[id(each)] for each in args if isinstance(each, torch.Tensor)]
        with torch._C._DisableTorchDispatch():
            recorder.nodes.watch_function(forward, results)
        return results

    def watch_node(self, node: Any) -> None:
        """Call it once for each node of autograd's graph."""
        recorder = self._recorder
        if recorder.compiled.call_of(node) is not None:
            return
        if node.name() == "CompiledFunctionBackward":
            reason, scope = "its forward pass ran before the recording", recorder.stack.now()[0]
            unseen = Node("compiled_graph", scope, "", True, [], unseen_because=reason)
            return recorder.nodes.watch_unseen(node, unseen)
        recorder.nodes.watch_operator(node)
        if _APPLY_IS_BUILT_IN and isinstance(node, BackwardCFunction):
            recorder.nodes.watch_if_unseen(node, recorder.stack.now()[0])
        if isinstance(node, BackwardCFunction) or "CppNode" in node.name():
            # A hook that held its node would keep the graph alive.
            name = node.name()

            def enter(given: Any) -> None:
                self._enter(name, given)

            node.register_prehook(enter)
            node.register_hook(lambda made, given: self._leave((made, given)))

    def _casts_before(self, tape: list[Event]) -> list[Event]:
        """Autocast keeps its copy of a weight, so these operators may read an earlier cast."""
        operands = (each for event in tape for each in operands_in(event.arguments))
        read = dict.fromkeys(each.version.earliest() for each in operands)
        casts = [self._casts[x] for x in read if x in self._casts and self._casts[x] not in tape]
        sources = {x: [each.version for each in operands_in(x.arguments)] for x in casts}
        # A source whose copy has been freed no longer exists, and so is no input of the function.
        casts = [x for x in casts if not any(each.is_released for each in sources[x])]
        self._recorder.memory.keep(each for x in casts for each in sources[x])
        return casts

    def _enter(self, name: str, values: Any) -> dict[int, Any]:
        """Returns the operand of each tensor, by its id."""
        recorder, tensors = self._recorder, list(tensors_in(values))
        with torch._C._DisableTorchDispatch():
            inputs = [recorder.read(tensor) for tensor in tensors]
        arguments = {"name": name, "inputs": inputs}
        scope, is_backward = recorder.stack.now()
        recorder.events.append(Event(FUNCTION, scope, is_backward, arguments))
        recorder.stack.in_functions += 1
        recorder.mark_outside_operators(name)
        return dict(zip(map(id, tensors), inputs, strict=True))

    def _leave(self, values: Any) -> None:
        with torch._C._DisableTorchDispatch():
            self._recorder.note_foreign_writes(values)
        self._recorder.stack.in_functions -= 1
