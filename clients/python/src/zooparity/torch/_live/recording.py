"""Steps that are recorded in this process, their trace, and the reproducers of their findings."""

from __future__ import annotations

import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zooparity._errors import BadRequestError, NoVerdictError
from zooparity.torch._activity import activity
from zooparity.torch._capture.events import Event, Node, StepResults, operands_in
from zooparity.torch._capture.modes import without_modes
from zooparity.torch._capture.modules import ROOT
from zooparity.torch._capture.patches import patched
from zooparity.torch._capture.signatures import signatures_of
from zooparity.torch._capture.step_writer import StepWriter
from zooparity.torch._capture.versions import Operand, Version
from zooparity.torch._compiled.private import dynamo
from zooparity.torch._compiled.summary import Summary
from zooparity.torch._live.apart import apart
from zooparity.torch._live.collector import keeping_objects_young
from zooparity.torch._live.conditions import Conditions, ConditionsCache
from zooparity.torch._live.layers import Layers
from zooparity.torch._live.recorder import OTHER_THREAD, LiveRecorder
from zooparity.torch._reproducers.graphs.findings import GraphReproducers
from zooparity.torch._reproducers.graphs.jobs import is_compiled, save_job
from zooparity.torch._reproducers.script import lines_of
from zooparity.torch._reproducers.writing import scripts_for
from zooparity.torch._rules.base import Operation
from zooparity.torch._scratch import scratch_folder
from zooparity.torch._streaming.windows import Windows
from zooparity.torch._witness.calls import NoWitnessError
from zooparity.trace import Json, Phase, Writer
from zooparity.v1 import report_pb2
from zooparity.v1.report_pb2 import Finding, Report

_MOST_REPRODUCERS = 16
_LONGEST_LAYER = 80

# The layer, the phase and the name of a result.
_Key = tuple[str, str, str]

# The recorder patches what all threads share.
_one_at_a_time = threading.Lock()


class _StepWriter(StepWriter):
    """Also writes down the work of other threads, and knows a weight that the step has made."""

    def _add(self, event: Event, phase: Phase) -> None:
        if event.name != OTHER_THREAD:
            return super()._add(event, phase)
        attributes = {"arithmetic": 1.0, "reason": event.arguments["reason"]}
        unseen = Operation("opaque", [], {"unrecorded": np.zeros(1, np.float32)}, attributes)
        self._write(unseen, event, phase, OTHER_THREAD)

    def _change(self, version: Version, reader: Event, phase: Phase) -> Json:
        change = super()._change(version, reader, phase)
        if version.given_as and change["layer"] == ROOT != version.given_as[0]:
            # A weight belongs to its layer, although the recorded code has made or copied it.
            layer, name = version.given_as
            owner = {"layer": layer, "tensor": name, "phase": change["reader_phase"], "op": ""}
            change = {**change, **owner}
        at = str(change["phase"]).removeprefix("PHASE_").lower()
        self.origins.setdefault((change["layer"], at, change["tensor"]), (reader, None))
        return change


@dataclass
class _WrittenStep:
    narrow_formats: set[str]
    conditions: dict[_Key, Conditions] = field(default_factory=dict)
    # What each result came from. It holds the step's tensors, and is kept only for reproducers.
    origins: dict[_Key, tuple[Event | Node, Operand | None]] = field(default_factory=dict)


class Recording:
    """`begin_step` and `end_step` alternate on one thread, and `close` completes the trace."""

    def __init__(
        self, trace: Path, keeps_tensors: bool, streams: bool, records_datasets: bool = False
    ) -> None:
        """With `streams`, the trace may lack the tensors of operations that have passed.

        `records_datasets` is for the work of a DataLoader that has no workers.
        """
        self.trace = trace
        self.recorder: LiveRecorder | None = None
        self.operators = 0
        # Why there can be no pass.
        self.gaps: list[str] = []
        # For the report.
        self.notes: list[str] = []
        self.random_layers: list[str] = []
        # Those narrower than fp32 that results were rounded to, or factors may have been.
        self.narrow_formats: set[str] = set()
        self.has_started_processes = False
        # As the message Sample.
        self.sample: Json | None = None
        self._older_threads: list[str] = []
        self._compiled = Summary()
        self._compiles_again = dynamo.observe()
        self._keeps_tensors = keeps_tensors
        self._streams = streams
        self._records_datasets = records_datasets
        self._layers = Layers()
        self._received: set[Any] = set()
        self._steps: list[_WrittenStep] = []
        self._recorders: list[LiveRecorder] = []
        self._sides: dict[str, Conditions] = {}
        self._collectives = Counter[str]()
        # These last until the step has stopped, and until it has been written.
        self._open, self._unwritten = ExitStack(), ExitStack()
        self._began = 0.0
        # With the seconds that it took.
        self._stopped: tuple[LiveRecorder, float] | None = None
        Writer(trace).leave_open()

    @property
    def steps(self) -> int:
        return len(self._steps)

    def begin_step(self) -> None:
        """The caller passes each call of a module to `call_module`."""
        if not _one_at_a_time.acquire(blocking=False):
            raise BadRequestError("this process is already being audited; audits do not nest")
        with ExitStack() as unwritten, ExitStack() as stack:
            stack.callback(_one_at_a_time.release)
            unwritten.enter_context(keeping_objects_young())
            recorder = LiveRecorder(self._layers, self._received, self._records_datasets)
            if self._streams:
                recorder.windows = Windows(recorder, recorder.precisions_of)
            stack.enter_context(recorder.recording())
            self._open, self.recorder = stack.pop_all(), recorder
            self._unwritten = unwritten.pop_all()
        self._began = time.perf_counter()

    def call_module(self, call: Any, module: torch.nn.Module, args: Any, kwargs: Any) -> Any:
        if (recorder := self.recorder) is None:
            return call(module, *args, **kwargs)
        return recorder.call_module(call, module, args, kwargs)

    @contextmanager
    def intercepting_calls(self) -> Iterator[None]:
        original = torch.nn.Module.__call__

        def call(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            return self.call_module(original, module, args, kwargs)

        with patched(torch.nn.Module, "__call__", call):
            yield

    # A step may end inside a compiled function.
    @dynamo.never_trace
    def stop_step(self) -> None:
        """Records no more of a step that is under way. It must still be ended or abandoned."""
        if (recorder := self.recorder) is not None:
            seconds = time.perf_counter() - self._began
            seconds -= recorder.windows.seconds if recorder.windows else 0
            self._stopped, self.recorder = (recorder, seconds), None
            self._open.close()

    def abandon_step(self) -> None:
        with self._taking_step() as stopped:
            if stopped:
                stopped[0].abandon()
                stopped[0].release()

    @dynamo.never_trace
    def end_step(self) -> None:
        """Writes the step, if there is one. Raises NoVerdictError, or OSError for a full disk."""
        with self._taking_step() as stopped:
            if stopped:
                self._end_step(*stopped)

    @contextmanager
    def _taking_step(self) -> Iterator[tuple[LiveRecorder, float] | None]:
        with self._unwritten:
            self.stop_step()
            stopped, self._stopped = self._stopped, None
            yield stopped

    def _end_step(self, recorder: LiveRecorder, seconds: float) -> None:
        try:
            results = recorder.finish()
            with torch._C.DisableTorchFunction(), without_modes():
                for gpu in {each.device.hardware for each in recorder.conditions.values()}:
                    if gpu[0] == "cuda":
                        torch.cuda.synchronize(gpu[1])
                recorder.copy_to_host(lambda sizes: [np.empty(size, np.uint8) for size in sizes])
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            raise NoVerdictError(f"the recording could not be read back: {cause}") from error
        with activity(f"writing down {len(recorder.events)} operators of step {self.steps}"):
            self._steps.append(self._write(recorder, results, seconds))
        self._note_facts(recorder)
        self._recorders.append(recorder)
        if not self._keeps_tensors:
            self.release()

    def release(self) -> None:
        """Frees the tensors of the steps so far, which can then get no reproducers."""
        while self._recorders:
            self._recorders.pop().release()

    def close(self, model: str, seed: int, notes: list[str]) -> None:
        if not self.operators and not self.gaps:
            self.gaps.append("no operator of PyTorch ran on the thread that was recorded")
        sides = self._sides or {"cpu": ConditionsCache().now(torch.device("cpu"))}
        environment: dict[str, str] = {}
        # A GPU's facts replace those of its host.
        for _, each in sorted(sides.items()):
            environment |= each.settings.describe(each.device)
        with Writer(self.trace, append=True) as writer:
            if not self._steps:
                writer.step().finish()
            writer.summary = {
                "side": {
                    "backend": f"torch:{'+'.join(sorted(sides))}",
                    "environment": environment,
                    "compiled": self._compiled.graphs(),
                    "sample": self.sample,
                },
                "model": model,
                "seed": seed,
                "notes": [*notes, *self._notes()],
                "gap": "; ".join(dict.fromkeys(self.gaps)),
            }

    def side_of(self, finding: Finding) -> str | None:
        """The device and the settings that its operator ran with."""
        steps = self._steps[finding.step : finding.step + 1]
        found = steps[0].conditions.get(_key_of(finding)) if steps else None
        return found.device.text if found else None

    def write_reproducers(self, report: Report, folder: Path) -> None:
        """Sets `reproducer` in each finding that gets one."""
        worded = [x for x in report.findings if x.HasField("operation") and x.HasField("wording")]
        names: dict[_Key, str] = {}
        graphs = GraphReproducers()
        for number, finding in enumerate(worded[:_MOST_REPRODUCERS]):
            key, step = _key_of(finding), self._steps[finding.step]
            if key not in step.origins or key not in step.conditions:
                continue
            layer = re.sub("[^A-Za-z0-9]", "_", finding.layer[:_LONGEST_LAYER])
            path = folder / f"{number}-{layer}-{key[1]}.py"
            path.unlink(missing_ok=True)
            conditions = step.conditions[key]
            if is_compiled(origin := step.origins[key][0]):
                with scratch_folder() as scratch, suppress(NoVerdictError):
                    job = scratch / "graph"
                    apart(partial(save_job, origin, conditions.device, conditions.settings, job))
                    names[key] = graphs.write(finding, job, path)
                continue
            work = partial(_write_reproducer, *step.origins[key], conditions, finding, path)
            # A smaller call may crash. The script from before it is then kept.
            with activity("writing reproducers", number, len(worded)), suppress(NoVerdictError):
                apart(work)
            names[key] = path.name if path.exists() else ""
        for each in report.findings:
            each.reproducer = names.get(_key_of(each), "")

    def _write(self, recorder: LiveRecorder, results: StepResults, seconds: float) -> _WrittenStep:
        def write() -> tuple[set[str], dict[_Key, tuple[int, int]], list[str]]:
            torch.set_default_dtype(torch.float32)
            writer = Writer(self.trace, append=True)
            step_writer = _StepWriter(
                writer.step(self.steps), recorder.precisions_of, recorder.dropouts
            )
            step_writer.write(recorder.events, results)
            # They serve to set one trace against another, which a streamed one cannot be.
            signatures = (
                {} if self._streams else signatures_of(recorder.events, recorder.precisions_of)
            )
            step_writer.finish(seconds, signatures)
            writer.leave_open()
            # An object from before the fork has the same id in both processes.
            ids = {key: (id(a), id(b)) for key, (a, b) in step_writer.origins.items()}
            return step_writer.narrow_formats, ids, [x.judged_whole_because for x in results.graphs]

        formats, ids, reasons = apart(write)
        for call, reason in zip(results.graphs, reasons, strict=True):
            call.judged_whole_because = reason
        self._compiled.add(results.graphs)
        step = _WrittenStep(formats)
        origins: dict[int, Event | Node] = {id(each): each for each in recorder.events}
        origins |= {id(each): each for each in results.nodes}
        origins |= {id(each.event): each.event for each in results.graphs}
        operands = {id(x): x for each in recorder.events for x in operands_in(each.results)}
        for key, (of_origin, of_operand) in ids.items():
            if (origin := origins.get(of_origin)) is None:
                continue
            events = origin.tape if isinstance(origin, Node) else [origin]
            if isinstance(origin, Event) and origin.graph is not None:
                events += origin.graph.compiled.events()
            if ran := [recorder.conditions[x] for x in events if x in recorder.conditions]:
                step.conditions[key] = ran[0]
            if self._keeps_tensors:
                step.origins[key] = origin, operands.get(of_operand)
        return step

    def _note_facts(self, recorder: LiveRecorder) -> None:
        computing = [each for each in recorder.conditions if each.results]
        self.operators += len(computing)
        self.random_layers += recorder.random_layers()
        self.narrow_formats |= self._steps[-1].narrow_formats
        types = {each.dtype for event in computing for each in operands_in(event.results)}
        for name, dtype in (("bf16", torch.bfloat16), ("f16", torch.float16)):
            self.narrow_formats |= {name} if dtype in types else set()
        self._collectives += recorder.collectives
        self.notes += [recorder.windows.note] if recorder.windows else []
        self.has_started_processes |= recorder.has_started_processes
        self._older_threads = self._older_threads or recorder.older_threads
        # The host makes inputs and counts steps for a GPU. Only running a layer makes it a side.
        on_gpu_or_in_layer = [x for x in computing if x.is_on_gpu or x.is_backward or x.kernel]
        for event in on_gpu_or_in_layer or computing:
            conditions = recorder.conditions[event]
            self._sides.setdefault(conditions.device.text, conditions)

    def _notes(self) -> Iterator[str]:
        for narrow in sorted({each for step in self._steps for each in step.narrow_formats}):
            yield (
                f"PyTorch's settings let some products round their factors to {narrow}, and they "
                "are judged so."
            )
        yield from filter(None, dict.fromkeys(self.notes))
        if self._compiles_again and self._compiled.graphs():
            yield "Code that was compiled before the first audit has been compiled again for it."
        if self.has_started_processes:
            yield "The code started other processes, and their work is not audited."
        if self._older_threads:
            yield (
                f"Other threads were running already, such as {self._older_threads[0]!r}. Their "
                "work is not audited, and may have gone unnoticed."
            )
        if self._collectives:
            yield (
                f"What the collectives brought counts as an input: {', '.join(self._collectives)}. "
                "Their own arithmetic is not audited."
            )


def _key_of(finding: Finding) -> _Key:
    phase = report_pb2.Phase.Name(finding.phase).removeprefix("PHASE_").lower()
    return finding.layer, phase, finding.tensor


def _write_reproducer(
    origin: Event | Node, result: Any, conditions: Conditions, finding: Finding, path: Path
) -> None:
    device, settings = conditions.device, conditions.settings
    own = ConditionsCache().now(torch.device(device.name)).settings
    # Applying settings spells them anew, so those of a program that has kept them are left alone.
    differs = (own.precisions, own.onednn, own.cudnn) != (
        settings.precisions,
        settings.onednn,
        settings.cudnn,
    )
    with ExitStack() as stack, suppress(NoWitnessError):
        if differs:
            stack.callback(own.apply)
            settings.apply()
        for text in scripts_for(origin, result, lines_of(finding), device, settings):
            path.write_text(text, encoding="utf-8")
