"""What a worker does for one comparison. The caller's process calls these methods by name."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from zooparity._errors import NoVerdictError
from zooparity.torch import _origins
from zooparity.torch._case import Case, SeededLoss, compact, map_tensors
from zooparity.torch._devices import Device, Settings
from zooparity.torch._modules import Visit, visiting
from zooparity.torch._recorder import Ending, Recorder
from zooparity.torch._signatures import Signature, signatures_of
from zooparity.torch._trail import Place, StreamTrail, Trail
from zooparity.torch._transcript import Transcript
from zooparity.torch._trials import (
    MARGIN,
    Key,
    Results,
    Tensors,
    Trial,
    as_arrays,
    distance,
    norm,
    nudge_for,
    results_of,
)
from zooparity.trace import Array, Json, Writer

WITHOUT_RECORDING = Place(op="a run without recording")


@dataclass
class StepFacts:
    """What the caller learns of a step, beside the trace."""

    signatures: dict[Visit, Signature]
    # The layers that drew random numbers.
    random_layers: list[str]
    # As in Transcript and in Recorder.
    narrow_formats: set[str]
    compiled_layer: str | None
    seconds: float


@dataclass(frozen=True)
class Alone:
    """A module that was cut out."""

    layer: str
    path: Path
    in_eval: bool = False


@dataclass
class Probe:
    values: Results
    spreads: Results
    # As SharedDraws has them; None if an operator drew numbers of its own.
    draws: object


class Session:
    def __init__(
        self,
        trail: Trail,
        case: Path,
        trace: Path,
        device: Device,
        settings: Settings,
        will_repeat: bool,
    ) -> None:
        device.open()
        settings.apply()
        self._trail = trail
        self._trial = Trial(case, device, settings)
        self._device = device
        self._settings = settings
        self._case = Case.load(case, device)
        _origins.note_all()
        restorable = self._case.tensors if will_repeat else []
        self._originals = [(tensor, tensor.detach().clone()) for tensor in restorable]
        self._has_run = False
        self._writer = Writer(trace, append=True)
        # The results of the first step, and the unit of the narrowest arithmetic so far.
        self._results: Tensors = {}
        self._unit = 0.0
        self._unwritten: list[tuple[Recorder, Ending, float]] = []

    def describe(self) -> dict[str, str]:
        return self._settings.describe(self._device)

    def close(self) -> None:
        self._writer.leave_open()

    def record(self) -> None:
        """Runs a step, for `write_down`."""
        case = self._restored()
        with self._marking() as mark:
            recorder = Recorder(case, mark)
            began = time.perf_counter()
            with recorder.recording():
                outputs, loss = case.run(self._device, self._settings)
            ending = recorder.conclude(outputs, loss)
            self._device.synchronize()
            self._unwritten.append((recorder, ending, time.perf_counter() - began))
            # Here, while no other side is at work: PyTorch's threads are slow if one has to wait.
            self._results = self._results or results_of(case, outputs)

    def write_down(self) -> StepFacts:
        """Appends it to the trace."""
        recorder, ending, seconds = self._unwritten.pop()
        precisions = self._settings.granted()
        try:
            recorder.bring_home(self._writer.allot)
            transcript = Transcript(self._writer.step(), precisions)
            transcript.write(recorder.events, ending, seconds)
        except OSError:
            raise
        except Exception as error:
            raise NoVerdictError(f"the step could not be written down: {error!r}") from error
        signatures = signatures_of(recorder.events, precisions)
        self._unit = max([self._unit, *(each.unit for each in signatures.values())])
        return StepFacts(
            signatures,
            recorder.random_layers(),
            transcript.narrow_formats,
            recorder.compiled_layer,
            seconds,
        )

    def check_without_recording(self) -> Json:
        """As the message Unrecorded."""
        recorded, nudge = self._results, nudge_for(self._unit)
        with self._at(WITHOUT_RECORDING):
            again = self._trial.run()
            if _outline(again) != _outline(recorded):
                return {"likeness": "LIKENESS_DIFFERENT", "relative_l2": 1}
            unequal = [key for key in again if not torch.equal(again[key], recorded[key])]
            then, now = (
                as_arrays({key: each[key] for key in unequal}) for each in (recorded, again)
            )
            apart = _norms_by_phase({key: distance(now[key], then[key]) for key in unequal})
            if not any(apart.values()):
                return {"likeness": "LIKENESS_SAME_BITS"}
            plain = as_arrays(again)
            # More nudges can only allow more, so they are not run if none is enough.
            spreads = (_norms_by_phase(self._trial.spread(plain, nudge, pairs)) for pairs in (0, 1))
            is_within = any(
                all(apart[phase] <= MARGIN * spread[phase] for phase in apart) for spread in spreads
            )
        return {
            "likeness": "LIKENESS_WITHIN_ROUNDING" if is_within else "LIKENESS_DIFFERENT",
            "relative_l2": math.hypot(*apart.values())
            / (math.hypot(*map(norm, plain.values())) or 1),
        }

    def cut_out(self, paths: dict[Visit, Path]) -> None:
        """Saves each of these calls as a case: the module as it is then, and its inputs."""
        case = Case.load(self._trial.path, self._device)

        def around(visit: Visit, call: Any, module: Any, args: Any, kwargs: Any) -> Any:
            if visit in paths:
                own_args, own_kwargs = map_tensors(_as_leaf, (args, kwargs))
                loss = SeededLoss(case.seed)
                inner = Case(module, own_args, own_kwargs, loss, case.seed, is_inner=True)
                inner.save(paths[visit])
            return call(module, *args, **kwargs)

        with self._at(WITHOUT_RECORDING), visiting(case, around):
            case.run(self._device, self._settings)

    def probe(self, alone: Alone, nudge: float, pairs: int) -> Probe:
        with self._running(alone) as trial:
            values = as_arrays(trial.run())
            return Probe(values, trial.spread(values, nudge, pairs), trial.draws)

    def slope(self, alone: Alone, key: Key, direction: Array) -> float:
        with self._running(alone) as trial:
            return trial.slope(key, direction)

    @contextmanager
    def _running(self, alone: Alone) -> Iterator[Trial]:
        with self._at(Place(alone.layer, "", "a run of this module alone")):
            yield Trial(alone.path, self._device, self._settings, alone.in_eval)

    def _restored(self) -> Case:
        """The same objects run again, as in training, so a stale cache or a thread can show."""
        self._settings.apply()
        for tensor, original in self._originals if self._has_run else ():
            tensor.grad = None
            if tensor.shape != original.shape:
                tensor.data = original.clone()
            elif tensor.layout == torch.strided and not torch.equal(tensor, original):
                tensor.data.copy_(original)
        self._has_run = True
        torch.manual_seed(self._case.seed)
        return self._case

    @contextmanager
    def _at(self, place: Place) -> Iterator[None]:
        """An error leaves the mark, for the caller to read."""
        self._trail.mark(place)
        yield
        self._device.synchronize()
        self._trail.mark(None)

    @contextmanager
    def _marking(self) -> Iterator[Callable[[Place], None]]:
        is_gpu = self._device.kind == "cuda"
        stream = StreamTrail(self._trail, self._device.name) if is_gpu else None

        def mark(place: Place) -> None:
            self._trail.mark(place)
            if stream:
                stream.mark(place)

        try:
            yield mark
        finally:
            if stream:
                stream.close()
        self._trail.mark(None)
        self._trail.mark(None, of_device=True)


def _outline(tensors: Tensors) -> list[object]:
    return [(key, tensor.shape, tensor.dtype, tensor.device) for key, tensor in tensors.items()]


def _norms_by_phase(results: Results) -> dict[str, float]:
    norms: dict[str, float] = {}
    for key, array in results.items():
        norms[key.phase] = math.hypot(norms.get(key.phase, 0), norm(array))
    return norms


def _as_leaf(tensor: torch.Tensor) -> torch.Tensor:
    return compact(tensor.detach().requires_grad_(tensor.requires_grad))
