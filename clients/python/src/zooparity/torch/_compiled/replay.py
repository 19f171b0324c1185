"""Runs a tape again in fp64, from its first inputs on. No rounding of the step is left in it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only

from zooparity.torch._capture.events import FOREIGN, Event, flattened, operands_in
from zooparity.torch._capture.versions import Operand, Unrecorded, Version
from zooparity.torch._compiled import draws
from zooparity.torch._compiled.calls import Key, Launch, Probe, Seed, Tape
from zooparity.torch._compiled.loops import Interpreter
from zooparity.torch._rules.products import ATTENTIONS
from zooparity.torch._witness.calls import Invocation, NoWitnessError, wide_type, widened
from zooparity.torch._witness.nudges import Nudges
from zooparity.torch._witness.operators import decomposition_of
from zooparity.torch._witness.references.base import REFERENCES

# PyTorch's CPU kernels for these are missing, or leave another state than a GPU's do.
_BY_REFERENCE = {"native_batch_norm", *ATTENTIONS, *(f"{name}_backward" for name in ATTENTIONS)}


class Replay:
    """`observe` is shown each value that an event computes."""

    def __init__(self, tape: Tape, observe: Callable[[Event, Tensor], None] | None = None) -> None:
        self.probes: dict[Key, Tensor] = {}
        # Why some values are NaN in place of what they should be, if so.
        self.gap = ""
        self.nudges_of_kernels: Nudges | None = None
        # Those that generated kernels have drawn from.
        self.seeds: set[int] = set()
        self._tape = tape
        self._observe = observe
        # By storage and type: the version that the values stand for, and those.
        self._memory: dict[Any, tuple[Version, Tensor]] = {}
        given = [*tape.arguments, *(x.operand for x in tape.entries if isinstance(x, Seed))]
        self._inputs = {each.version.settled() for each in operands_in(given)}

    def run(self) -> Replay:
        """Raises NoWitnessError."""
        for entry in self._tape.entries:
            if isinstance(entry, Event):
                self._replay(entry)
            elif not isinstance(entry.operand, Operand):
                raise NoWitnessError("it has a sparse, nested or quantised tensor")
            elif isinstance(entry, Probe):
                self.probes[entry.key] = self._read(entry.operand) + self.probes.get(
                    entry.key, False
                )
            elif outside := self._tape.from_outside.get(entry.key):
                self._write(entry.operand, widened(outside.tensor()) + self.probes[entry.key])
        return self

    def _replay(self, event: Event) -> None:
        results = flattened(event.results)
        if event.name == FOREIGN:
            if results[0].version.differs:
                self._lose(results[0], "it runs code that the recorder cannot see")
        elif event.launch is not None:
            self._launch(event, event.launch)
        elif any(isinstance(each, Unrecorded) for each in results):
            raise NoWitnessError(
                "it has a sparse, nested or quantised tensor, or one of a subclass"
            )
        elif any(isinstance(each, Operand) and 0 not in each.shape for each in results):
            self._operate(event, results)

    def _operate(self, event: Event, results: list[Any]) -> None:
        if event.name == "_local_scalar_dense":
            # The operators that use the number have it as it was in the step.
            recorded, own = event.arguments["self"].tensor(), self._read(event.arguments["self"])
            if not torch.equal(widened(recorded), own):
                raise NoWitnessError("it computes with a number that it takes out of a tensor")
        arguments = tree_map(
            lambda each: self._read(each) if isinstance(each, Operand) else widened(each),
            event.arguments,
        )
        if arguments.get("pin_memory"):
            arguments["pin_memory"] = False
        if "self" in arguments and arguments["self"] is None:
            # The operator takes no more than a shape from it.
            arguments["self"] = torch.zeros(results[0].shape, dtype=wide_type(results[0].dtype))
        shapes = [x.tensor() if isinstance(x, Operand) else x for x in results]
        call = Invocation(event.name, event.function, arguments, shapes, arguments, "cpu")
        values = [*self._evaluate(event, call), *[None] * len(results)]
        for place, (result, value) in enumerate(zip(results, values, strict=False)):
            if not isinstance(result, Operand) or 0 in result.shape:
                continue
            if isinstance(value, Tensor) and value.numel() == np.prod(result.shape):
                self._write(result, value.reshape(result.shape))
                if self._observe:
                    self._observe(event, value)
            elif place:
                self._lose(result, f"{event.name} has a state of its own")
            else:
                raise NoWitnessError(f"{event.name} gives another shape in fp64")

    def _evaluate(self, event: Event, call: Invocation) -> list[Any]:
        if event.operator and event.operator.draws(event.arguments):
            if (drawn := draws.shared(call)) is not None:
                return drawn
            call = draws.prepared(call)
        if "strided" not in event.name:
            # A kernel that is wrong for other strides would be so in fp64 too.
            call = call.changed(**tree_map_only(Tensor, Tensor.contiguous, call.arguments))
        if event.name == "copy":
            return [torch.as_tensor(call.src).expand(call.result.shape)]
        paths: list[Callable[[], list[Any]]] = [call.run]
        if event.name in REFERENCES:
            is_first = event.name in _BY_REFERENCE or "::" in event.name
            paths.insert(not is_first, lambda: flattened(REFERENCES[event.name].compute(call)))
        if decomposition := decomposition_of(call):
            paths.append(lambda: call.run(decomposition))
        for path in paths:
            try:
                return path()
            except MemoryError:
                raise
            except Exception:
                continue
        raise NoWitnessError(f"{event.name} in it has no form for fp64 on the CPU")

    def _launch(self, event: Event, launch: Launch) -> None:
        needed = {launch.buffers[x].key for x in launch.kernel.read if x in launch.buffers}

        def initial(key: Hashable) -> Tensor | None:
            if key in needed and key in launch.before:
                return self._flat(launch.before[key])
            if key in launch.after:
                return self._base(launch.after[key], launch.before.get(key))
            return None

        interpreter = _WithSharedDraws(
            launch.buffers, launch.sizes, initial, event.is_on_gpu, self.nudges_of_kernels
        )
        interpreter.observe = self._observe and partial(self._observe, event)
        interpreter.seeds = self.seeds
        interpreter.run(launch.kernel)
        for key, operand in launch.after.items():
            self._memory[_key_of(operand)] = operand.version.settled(), interpreter.written[key]
        for result in launch.results.values() if self._observe else ():
            self._observe(event, self._read(result))  # type: ignore[misc]

    # Memory.

    def _flat(self, operand: Operand) -> Tensor:
        version, key = operand.version.settled(), _key_of(operand)
        if key not in self._memory or self._memory[key][0] is not version:
            dtype = operand.dtype.to_real()
            is_given = version in self._inputs or version.given_as
            flat = widened(version.elements(dtype)) if is_given else self._twin_of(version, dtype)
            self._memory[key] = version, flat
        return self._memory[key][1]

    def _twin_of(self, version: Version, dtype: torch.dtype) -> Tensor:
        """A checkpoint or an offload hands the backward pass copies of the saved values."""
        bits = version.elements(torch.uint8)
        for (_, other_type), (other, flat) in self._memory.items():
            if other_type == dtype and torch.equal(bits, other.elements(torch.uint8)):
                return flat
        reason = "it reads a value that was computed apart from it"
        if not dtype.is_floating_point:
            raise NoWitnessError(reason)
        self.gap = self.gap or reason
        return torch.full([len(bits) // dtype.itemsize], torch.nan)

    def _base(self, result: Operand, before: Operand | None = None) -> Tensor:
        """The storage that a result is written into."""
        version, dtype = result.version.settled(), result.dtype.to_real()
        length = version.nbytes // dtype.itemsize
        _, flat = self._memory.get(_key_of(result), (None, None))
        if flat is None and before and before.version.settled() in self._inputs:
            flat = self._flat(before)
        is_usable = flat is not None and len(flat) == length
        return flat if is_usable else torch.zeros(length, dtype=wide_type(dtype))

    def _read(self, operand: Operand) -> Tensor:
        if 0 in operand.shape or not operand.version.settled().is_written:
            return torch.zeros(operand.shape, dtype=wide_type(operand.dtype))
        tensor = _view(self._flat(operand), operand)
        tensor = tensor.conj() if operand.is_conjugated else tensor
        return -tensor if operand.is_negated else tensor.resolve_conj()

    def _write(self, result: Operand, value: Tensor | float) -> None:
        before = next((x for x in operands_in(self._tape.arguments) if _share(x, result)), None)
        flat = self._base(result, before).clone()
        value = torch.as_tensor(value).expand(result.shape)
        # An axis that is repeated is written once.
        once = tuple(slice(None if stride else 1) for stride in result.strides)
        _view(flat, result)[once].copy_((value.conj() if result.is_conjugated else value)[once])
        self._memory[_key_of(result)] = result.version.settled(), flat

    def _lose(self, result: Operand, reason: str) -> None:
        if result.dtype.is_floating_point or result.dtype.is_complex:
            self.gap = self.gap or reason
            self._write(result, torch.nan)
        elif reason.endswith("cannot see"):
            raise NoWitnessError(reason)
        else:
            # Such as the state of a generator. Whole numbers have no rounding to take out.
            self._inputs.add(result.version.settled())


class _WithSharedDraws(Interpreter):
    # It is shown each value inside the kernel.
    observe: Callable[[Tensor], None] | None = None
    seeds: set[int]

    def apply(self, op: str, *operands: Any) -> Any:
        result = super().apply(op, *operands)
        if self.observe:
            self.observe(result.data)
        return result

    def _random_words(self, seed: Any, offset: Any) -> Any:
        self.seeds.add(int(seed.data.flatten()[0]))
        return draws.words(offset.data)

    def _uniforms(self, seed: Any, offset: Any) -> Any:
        self.seeds.add(int(seed.data.flatten()[0]))
        return [offset._replace(data=draws.uniform(offset.data), dtype=torch.float32)]

    def _op_randn(self, seed: Any, offset: Any) -> Any:
        self.seeds.add(int(seed.data.flatten()[0]))
        return offset._replace(data=draws.normal(offset.data), dtype=torch.float32)


def _share(first: Operand, second: Operand) -> bool:
    return first.version.storage == second.version.storage and first.dtype == second.dtype


def _key_of(operand: Operand) -> Hashable:
    return operand.version.storage, operand.dtype.to_real()


def _view(flat: Tensor, operand: Operand) -> Tensor:
    if operand.dtype.is_complex:
        flat = torch.view_as_complex(flat[: len(flat) // 2 * 2].view(-1, 2))
    return flat.as_strided(operand.shape, operand.strides, operand.offset)
