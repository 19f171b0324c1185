"""What a worker does for one comparison. The caller's process calls these methods by name."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from zooparity._errors import NoVerdictError
from zooparity.torch._capture import origins
from zooparity.torch._capture.events import StepResults
from zooparity.torch._capture.modules import ROOT, ModuleCall, intercepting_calls
from zooparity.torch._capture.progress import Place, ProgressFile, StreamProgress
from zooparity.torch._capture.recorder import Recorder
from zooparity.torch._capture.signatures import Signature, signatures_of
from zooparity.torch._capture.step_writer import StepWriter
from zooparity.torch._case import Case, SeededLoss, compact, map_tensors, tensors_in
from zooparity.torch._compiled.private import dynamo
from zooparity.torch._compiled.summary import Summary
from zooparity.torch._devices import Device, Settings
from zooparity.torch._reproducers.graphs.jobs import is_compiled, save_job
from zooparity.torch._reproducers.writing import scripts_for
from zooparity.torch._streaming.windows import Windows
from zooparity.torch._witness.calls import NoWitnessError
from zooparity.torch._witness.results import (
    Results,
    TrialRun,
    each_is_within,
    each_phase_is_within,
    have_same_shapes,
)
from zooparity.torch._witness.trial import (
    Tensors,
    Trial,
    as_arrays,
    gradients_path,
    perturbation_for,
    results_of,
)
from zooparity.torch._workers.stress import stressing
from zooparity.trace import Json, Writer

_WITHOUT_RECORDING = Place(op="a run without recording")


@dataclass
class StepFacts:
    """What the caller learns of a step, beside the trace."""

    signatures: dict[ModuleCall, Signature]
    # The layers that drew random numbers.
    random_layers: list[str]
    # As in StepWriter.
    narrow_formats: set[str]
    # As Side.compiled, of all steps so far.
    compiled: list[Json]
    seconds: float
    # As Windows.note.
    note: str


@dataclass(frozen=True)
class SavedModule:
    """One call of a module, in a file that `Session.save_modules` wrote."""

    layer: str
    path: Path
    in_eval: bool = False


@dataclass(frozen=True)
class Wanted:
    """A reproducer."""

    # The layer, the phase and the name of the wrong result.
    key: tuple[str, str, str]
    finding: list[str]
    path: Path
    # For the script of the call as it was recorded.
    unshrunk: Path
    # For a finding in compiled code: its graph, which the caller turns into the script.
    job: Path


class Session:
    def __init__(
        self,
        progress: ProgressFile,
        case: Path,
        trace: Path,
        device: Device,
        settings: Settings,
        will_repeat: bool,
        streams: bool,
    ) -> None:
        """With `streams`, the trace may lack the tensors of operations that have passed."""
        device.open()
        settings.apply()
        self._progress = progress
        self._trial = Trial(case, device, settings)
        self._device = device
        self._settings = settings
        self._case = Case.load(case, device)
        origins.note_all()
        restorable = self._case.tensors if will_repeat else []
        self._originals = [(tensor, tensor.detach().clone()) for tensor in restorable]
        self._has_run = False
        self._streams = streams
        self._trace = trace
        # The results of the first step, and the unit of the narrowest arithmetic so far.
        self._results: Tensors = {}
        self._unit = 0.0
        self._compiled = Summary()
        self._unwritten: list[tuple[Recorder, StepResults, float]] = []

    def describe(self) -> dict[str, str]:
        return self._settings.describe(self._device)

    def close(self) -> None:
        if "_writer" in vars(self):
            self._writer.leave_open()

    def record(self, step: int) -> None:
        """Runs a step, for `write_step`. Step 0 begins a run."""
        case = self._case if step else self._restored()
        with self._marking() as mark:
            recorder = Recorder(case, mark)
            if self._streams:
                precisions = self._settings.granted()
                recorder.windows = Windows(recorder, lambda _: precisions)
            began = time.perf_counter()
            with recorder.recording():
                outputs, loss = case.run(self._device, self._settings)
            results = recorder.read_results(outputs, loss)
            self._device.synchronize()
            judging = recorder.windows.seconds if recorder.windows else 0
            self._unwritten.append((recorder, results, time.perf_counter() - began - judging))
            # Copied while no other side is at work: PyTorch's threads are slow on a busy core.
            self._results = self._results or results_of(case, outputs)

    def write_step(self, step: int) -> StepFacts:
        """Appends the step that `record` ran to the trace.

        It is not written as it runs, because all of PyTorch's threads stall while one lacks a core.
        """
        return self._write_step(step)[0]

    def write_reproducers(self, step: int, wanted: list[Wanted]) -> bool:
        """In place of `write_step`. A finding that no script can show gets no file."""
        origins_by_key = self._write_step(step)[1].origins
        for each in (each for each in wanted if each.key in origins_by_key):
            origin, result = origins_by_key[each.key]
            if is_compiled(origin):
                save_job(origin, self._device, self._settings, each.job)
                continue
            scripts = scripts_for(origin, result, each.finding, self._device, self._settings)
            with suppress(NoWitnessError):
                for number, text in enumerate(scripts):
                    for path in [each.path] if number else [each.path, each.unshrunk]:
                        path.write_text(text, encoding="utf-8")
        return True

    def _write_step(self, step: int) -> tuple[StepFacts, StepWriter]:
        recorder, results, seconds = self._unwritten.pop()
        precisions = self._settings.granted()
        try:
            recorder.copy_to_host(self._writer.allot)
            step_writer = StepWriter(
                self._writer.step(step), lambda _: precisions, recorder.dropouts
            )
            step_writer.write(recorder.events, results)
            signatures = signatures_of(recorder.events, lambda _: precisions)
            step_writer.finish(seconds, signatures)
        except OSError:
            raise
        except Exception as error:
            raise NoVerdictError(f"the step could not be written down: {error!r}") from error
        self._unit = max([self._unit, *(each.unit for each in signatures.values())])
        self._compiled.add(results.graphs)
        facts = StepFacts(
            signatures,
            recorder.random_layers(),
            step_writer.narrow_formats,
            self._compiled.graphs(),
            seconds,
            recorder.windows.note if recorder.windows else "",
        )
        return facts, step_writer

    def run_without_recording(self) -> Json:
        """As the message UnrecordedTrial, for the first step."""
        perturbation = perturbation_for(self._unit)
        with self._at(_WITHOUT_RECORDING):
            again = self._trial.run()
            if _have_same_bits(again, self._results):
                return {"same_bits": True}
            recorded, plain = TrialRun(as_arrays(self._results)), TrialRun(as_arrays(again))
            pair = plain.values, recorded.values
            if have_same_shapes(*pair) and not each_phase_is_within(*pair, perturbation):
                plain.spreads = self._trial.spreads(plain.values, perturbation, pairs=1)
        return {
            "recorded": recorded.store(self._writer),
            "unrecorded": plain.store(self._writer),
            "perturbation": perturbation,
        }

    def run_as_captured(self) -> Json | None:
        """As the message ModuleTrial: the first step as it was written, and as Dynamo captured it.

        Both run eager kernels, so they usually have the same bits. The result is then None.
        """
        with self._at(_WITHOUT_RECORDING):
            trial, results, draws = replace(self._trial, with_buffers=True), [], []
            for way in (ways := (dynamo.eagerly, dynamo.without_backends)):
                with way():
                    results.append(trial.run())
                # Code that knows it is compiled may choose a kernel that draws other numbers.
                draws.append(_state_of_generator(self._device))
            if _have_same_bits(*results):
                return None
            perturbation = perturbation_for(self._unit)
            runs = [TrialRun(as_arrays(x), draws=y) for x, y in zip(results, draws, strict=True)]
            if not each_is_within(runs[0].values, runs[1].values, perturbation):
                for run, way in zip(runs, ways, strict=True):
                    with way():
                        run.spreads = trial.spreads(run.values, perturbation, pairs=2)
        return {
            "layer": ROOT,
            "perturbation": perturbation,
            "baseline": runs[0].store(self._writer, side="the code as it was written"),
            "side": runs[1].store(self._writer, side="the graphs that torch.compile captured"),
        }

    def save_modules(self, paths: dict[ModuleCall, Path]) -> None:
        """Saves each of these calls: the module as it is then, its inputs, and its gradients."""
        case = Case.load(self._trial.path, self._device)
        gradients: dict[ModuleCall, dict[int, torch.Tensor]] = {scope: {} for scope in paths}

        def keep(scope: ModuleCall, index: int, gradient: torch.Tensor | None) -> None:
            if gradient is not None and gradient.layout == torch.strided and not gradient.is_nested:
                gradients[scope][index] = gradient.detach().to("cpu", torch.float64, copy=True)

        def around(scope: ModuleCall, call: Any, module: Any, args: Any, kwargs: Any) -> Any:
            if scope in paths:
                own_args, own_kwargs = map_tensors(_as_leaf, (args, kwargs))
                loss = SeededLoss(case.seed)
                inner = Case(module, own_args, own_kwargs, loss, case.seed, is_inner=True)
                inner.autocast = self._settings.precisions.autocast
                inner.save(paths[scope])
            outputs = call(module, *args, **kwargs)
            for index, output in enumerate(tensors_in(outputs) if scope in paths else ()):
                if output.requires_grad and output.is_floating_point():
                    output.register_hook(partial(keep, scope, index))
            return outputs

        with self._at(_WITHOUT_RECORDING), intercepting_calls(case, around), dynamo.eagerly():
            case.run(self._device, self._settings)
        for scope, path in paths.items():
            torch.save(gradients[scope], gradients_path(path))

    def run_module(self, module: SavedModule, perturbation: float, pairs: int) -> TrialRun:
        with self._running(module) as trial:
            run = TrialRun(as_arrays(trial.run()), draws=trial.draws)
            if pairs:
                run.spreads = trial.spreads(run.values, perturbation, pairs)
            return run

    def finite_difference(self, module: SavedModule, directions: Results) -> Json:
        with self._running(module) as trial:
            return trial.finite_difference(directions)

    @cached_property
    def _writer(self) -> Writer:
        """Opened on first use: a worker that only runs modules must leave the trace alone."""
        return Writer(self._trace, append=True)

    @contextmanager
    def _running(self, module: SavedModule) -> Iterator[Trial]:
        with self._at(Place(module.layer, "", "a run of this module alone")):
            yield Trial(module.path, self._device, self._settings, module.in_eval)

    def _restored(self) -> Case:
        """The same objects run again, as in training, so a stale cache or a thread can show."""
        self._settings.apply()
        for tensor, original in self._originals if self._has_run else ():
            tensor.grad = None
            if tensor.shape != original.shape:
                tensor.data = original.clone()
            elif tensor.layout == torch.strided and not torch.equal(tensor, original):
                tensor.data.copy_(original)
        if self._has_run and self._case.training:
            self._case.begin_run(self._device)
            origins.note_all()
        self._has_run = True
        torch.manual_seed(self._case.seed)
        return self._case

    @contextmanager
    def _at(self, place: Place) -> Iterator[None]:
        """After an error the mark stays, so that the caller can place it."""
        self._progress.mark(place)
        yield
        self._device.synchronize()
        self._progress.mark(None)

    @contextmanager
    def _marking(self) -> Iterator[Callable[[Place], None]]:
        is_gpu = self._device.kind == "cuda"
        stream = StreamProgress(self._progress, self._device.name) if is_gpu else None

        def mark(place: Place) -> None:
            self._progress.mark(place)
            if stream:
                stream.mark(place)
            pause()

        try:
            with stressing(self._device) if self._case.stress else nullcontext(_go_on) as pause:
                yield mark
        finally:
            if stream:
                stream.close()
        self._progress.mark(None)
        self._progress.mark(None, of_device=True)


def _state_of_generator(device: Device) -> str:
    state = torch.cuda.get_rng_state() if device.kind == "cuda" else torch.get_rng_state()
    return hashlib.sha256(state.numpy()).hexdigest()


def _go_on() -> None:
    pass


def _have_same_bits(ours: Tensors, theirs: Tensors) -> bool:
    def outline(tensors: Tensors) -> list[object]:
        return [(key, each.shape, each.dtype, each.device) for key, each in tensors.items()]

    return outline(ours) == outline(theirs) and all(
        torch.equal(ours[key], theirs[key]) for key in ours
    )


def _as_leaf(tensor: torch.Tensor) -> torch.Tensor:
    """One that is a leaf already keeps its hooks."""
    return compact(tensor if tensor.is_leaf else tensor.detach().requires_grad_())
