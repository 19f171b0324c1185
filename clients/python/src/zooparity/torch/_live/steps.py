"""Finds the steps of a script that it knows nothing about, and records the chosen ones.

A step ends when an optimiser's `step` returns. Until a script begins to train, a step runs from one
call of its model to the next. Training discards such steps, which were only a trial run.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import torch
from torch.nn import Module
from torch.optim import Optimizer

from zooparity._errors import Error
from zooparity.torch._capture import patches
from zooparity.torch._compiled.private import dynamo
from zooparity.torch._live.recording import Recording

# So many calls of a model without gradients, before a sampled step's first with them, are an
# evaluation. Fewer may be a teacher's, and belong to the step.
_CALLS_OF_EVALUATION = 8


class Steps:
    """`on_done` is called once the last chosen step has been written, or could not be.

    With `on_sample`, each step gets a recording of its own, which that is given when the step has
    stopped. It ends the step, and returns whether to go on.
    """

    def __init__(
        self,
        chosen: range,
        new_recording: Callable[[], Recording],
        on_done: Callable[[], None],
        waits_for_optimizer: bool,
        on_sample: Callable[[Recording], bool] | None = None,
    ) -> None:
        self.chosen = chosen
        self.ended = 0
        self.is_training = False
        # Those that exist, and those that have ended a recorded step.
        self.optimizers, self.audited_optimizers = WeakSet[Optimizer](), WeakSet[Optimizer]()
        self.has_updated = False
        # What has kept a step from being written. It must not reach the script.
        self.failure: Exception | None = None
        self._new_recording = new_recording
        self.recording = self._new_recording()
        self._on_done, self._on_sample = on_done, on_sample
        self._waits_for_optimizer = waits_for_optimizer
        self._owner = os.getpid(), threading.get_ident()
        self._is_done = self._has_had_enough = False
        self._calls = self._updates = 0
        # Of the step under way: whether it has begun to train, and its calls of a model until then.
        self._has_trained, self._calls_before = False, 0
        self._model: object = None
        self._call = Module.__call__

    def install(self) -> None:
        initialize = Optimizer.__init__
        zero_grad, wrap_step = Optimizer.zero_grad, Optimizer.profile_hook_step

        def watched_call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
            return self._call_module(module, args, kwargs)

        @functools.wraps(initialize)
        def watched_initialize(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
            initialize(optimizer, *args, **kwargs)
            if self._is_in_charge():
                self._on_optimizer(optimizer)

        @functools.wraps(zero_grad)
        def watched_zero_grad(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
            if self._is_in_charge() and all(x.grad is None for x in _parameters_of(optimizer)):
                self._begin_training()
            zero_grad(optimizer, *args, **kwargs)

        dynamo.observe()
        dynamo.before_graphs.append(self._on_graph)
        self._patch_of_calls = patches.apply(Module, "__call__", watched_call)
        patches.apply(Optimizer, "zero_grad", watched_zero_grad)
        Optimizer.__init__ = watched_initialize
        # An optimiser's hooks would not do: they run inside the step, and cannot be changed there.
        Optimizer.profile_hook_step = staticmethod(lambda step: self._watched(wrap_step(step)))

    def finish(self) -> None:
        """Call it when the script has ended."""
        if self._is_done:
            return
        # What follows an optimiser's last step is no step, unless it is a sample that has trained.
        is_step = not self.has_updated or (self._on_sample and self._has_trained)
        if self.recording.recorder and is_step:
            self._on_sample = None
            self._end()
        self.recording.abandon_step()
        self._conclude()

    def _is_in_charge(self) -> bool:
        """A recording cannot begin or end on another thread, or inside a backward pass."""
        is_owner = self._owner == (os.getpid(), threading.get_ident())
        return is_owner and not self._is_done and torch._C._current_graph_task_id() == -1

    def _call_module(self, module: Module, args: Any, kwargs: Any) -> Any:
        if not self._is_in_charge():
            return self.recording.call_module(self._call, module, args, kwargs)
        if not self._calls and next(module.parameters(), None) is not None:
            self._on_model(module)
        self._calls += 1
        try:
            return self.recording.call_module(self._call, module, args, kwargs)
        finally:
            self._calls -= 1

    def _on_graph(self, program: object, arguments: Any) -> None:
        """The calls of the modules inside a compiled function are not seen."""
        has_weights = any(isinstance(each, torch.nn.Parameter) for each in arguments)
        if has_weights and self._is_in_charge() and not self._calls and not self._updates:
            self._on_model(program)

    def _on_model(self, module: object) -> None:
        if self.optimizers and torch.is_grad_enabled():
            self._begin_training()
            self._has_trained = True
            return
        if self.is_training:
            # An evaluation between skipped steps may be of any length.
            self._leave_out_evaluation()
            return
        if module is self._model:
            self._end()
            may_train = self._waits_for_optimizer or self.optimizers
            if self._has_had_enough or (self._has_all_steps() and not may_train):
                self._conclude()
        self._model = module if self._model is None else self._model
        self._begin()

    def _leave_out_evaluation(self) -> None:
        """A sample's recording begins with the update before it, and so may meet one."""
        if not (self._on_sample and self.recording.recorder) or self._has_trained:
            return
        self._calls_before += 1
        if self._calls_before >= _CALLS_OF_EVALUATION:
            self.recording.abandon_step()
            self.recording.notes.append(
                "The script called a model many times without gradients before this step. That is "
                "taken for an evaluation, and the audit begins after it."
            )

    def _on_optimizer(self, optimizer: Optimizer) -> None:
        self.optimizers.add(optimizer)
        # There may be no module, whose call would begin the step.
        if not any(isinstance(each, torch.nn.Parameter) for each in _parameters_of(optimizer)):
            self._begin_training()

    def _begin_training(self) -> bool:
        """Returns whether a recording has begun now."""
        if not self.is_training:
            self.recording.abandon_step()
            self.recording, self.failure = self._new_recording(), None
            self.is_training, self.ended, self._model = True, 0, None
        return self._begin()

    def _watched(self, step: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(step)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or self._updates or not self._is_in_charge():
                return step(*args, **kwargs)
            has_closure = any(map(callable, [*args[1:], *kwargs.values()]))
            if self._begin_training() and not has_closure:
                self.recording.gaps.append(
                    "the first step called no module, so it was noticed only at its update; "
                    "give --skip 1 to audit a whole step"
                )
            self._updates += 1
            try:
                result = step(*args, **kwargs)
            finally:
                self._updates -= 1
            self.has_updated = True
            self.audited_optimizers.update(args[:1] if self.recording.recorder else ())
            self._end()
            if self._has_all_steps():
                self._conclude()
            self._begin()
            return result

        return watched

    def _has_all_steps(self) -> bool:
        return self.ended > self.chosen[-1] or self.failure is not None or self._has_had_enough

    def _begin(self) -> bool:
        """Returns whether a recording has begun now."""
        if self.recording.recorder or self._has_all_steps() or self.ended not in self.chosen:
            return False
        if self._on_sample:
            self.recording.sample = {"step": self.ended, "every": self.chosen.step}
        self.recording.begin_step()
        return True

    def _end(self) -> None:
        self.ended += 1
        self._has_trained, self._calls_before = False, 0
        try:
            if self.recording.recorder and self._on_sample:
                self.recording.stop_step()
                self._has_had_enough = not self._on_sample(self.recording)
                self.recording = self._new_recording()
            else:
                self.recording.end_step()
        except (Error, OSError) as error:
            self.failure = error

    def _conclude(self) -> None:
        self._is_done = True
        patches.undo(self._patch_of_calls)
        self._on_done()


def _parameters_of(optimizer: Optimizer) -> list[torch.Tensor]:
    return [each for group in optimizer.param_groups for each in group["params"]]
