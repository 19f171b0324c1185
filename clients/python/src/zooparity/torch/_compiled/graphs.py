"""The witness of a compiled graph, against the user's program.

If all its kernels were recorded, they are replayed in fp64, and so is the program. The two must
then agree far more closely than any rounding of the step would allow, at any depth. Otherwise the
recorded results themselves are set against the program, which is blunter.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from zooparity.torch._capture.events import operands_in
from zooparity.torch._capture.versions import Operand
from zooparity.torch._compiled import draws
from zooparity.torch._compiled.calls import GraphCall, Key, Tape
from zooparity.torch._compiled.noise import FactorUnit, own_rounding, spreads
from zooparity.torch._compiled.replay import Replay
from zooparity.torch._witness.calls import (
    FP32_UNIT,
    NoWitnessError,
    is_inexact,
    on_slow_paths,
    unit_of,
    widened,
)
from zooparity.torch._witness.nudges import NUDGE_UNITS
from zooparity.torch._witness.testimony import Testimony

OF_REPLAY = "the uncompiled program in fp64, against the compiled graph in fp64"
OF_RECORDING = "the uncompiled program in fp64"

_FP64_UNIT = 2.0**-53
# A result that is zero but for rounding is measured by this share of the largest of its kind.
_LEAST_SHARE = 2.0**-10
# Closer than this, two replays need no nudged runs: the judge allows four times as much without.
_AGREEMENT = 2.0**-35
# A larger element may be a mask, and so says nothing of how closely the others must agree.
_LEAST_MASK = 4096
# A compiled result gets a second opinion if its error is so many times that of the eager one.
_SUSPICIOUS = 32


@dataclass
class Result:
    key: Key
    testimony: Testimony
    # What the testimony's index refers to.
    operands: list[Operand]
    # It is surely wrong; and it is far enough off to be worth narrowing down.
    is_far: bool = False
    is_suspect: bool = False


def testify_to_graph(call: GraphCall, factor_unit: FactorUnit) -> list[Result]:
    """Sets `call.judged_whole_because`. Raises NoWitnessError."""
    if call.eager is None:
        raise NoWitnessError(call.failure)
    with on_slow_paths(), warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore")
        return _GraphWitness(call, call.eager, factor_unit).results()


def cut_gradients(call: GraphCall) -> Iterator[Result]:
    """The values that take no gradient although the program's do. No tape shows what they lose."""
    assert call.eager is not None
    for place in sorted(call.eager.differentiable - call.compiled.differentiable):
        testimony = Testimony(None, torch.ones(1), None, torch.zeros(1), "requires_grad")
        testimony.method = "the uncompiled program"
        yield Result(Key("value", place), testimony, [], is_far=True)


class _GraphWitness:
    def __init__(self, call: GraphCall, eager: Tape, factor_unit: FactorUnit) -> None:
        self._call, self._eager, self._factor_unit = call, eager, factor_unit
        self._recorded, self._of_eager = call.compiled.probes(), eager.probes()
        self._keys = [key for key in self._recorded | self._of_eager if self._is_result(key)]
        self._exact: dict[Key, Tensor] = {}
        # How many independent random draws the compiled graph has.
        self._drawn = 0
        # By the kind of key.
        self._largest: dict[str, float] = {}

    def results(self) -> list[Result]:
        if mismatches := [*self._mismatches()]:
            return mismatches[:1]
        program = Replay(self._eager).run()
        self._exact = {key: self._value_of(key, program.probes) for key in self._keys}
        if program.gap and any(map(self._is_lost, self._exact.items())):
            raise NoWitnessError(program.gap)
        for key, value in self._exact.items():
            self._largest[key.kind] = max(self._largest.get(key.kind, 0), _largest(value))
        try:
            replayed = self._replayed()
        except NoWitnessError as error:
            if self._draws():
                raise NoWitnessError(f"{error}, and it draws random numbers") from error
            results = self._of_recording(self._keys)
            hides = "a CUDA graph hides its kernels"
            self._call.judged_whole_because = (
                hides if self._call.program.uses_cuda_graphs else str(error)
            )
            return _until_far(results)
        results = _until_far(self._of_replay(replayed))
        if any(each.is_far for each in results):
            return results
        if self._drawn != (meant := draws.count(self._eager)):
            raise NoWitnessError(
                f"it has {self._drawn} independent random draws, and its program has {meant}"
            )
        if self._draws():
            return results
        return results + self._second_opinion()

    def _is_result(self, key: Key) -> bool:
        if key.kind == "gradient":
            # Autograd leaves out the gradients that nobody has asked for.
            is_zero = key in self._call.omitted or key.place in self._call.unreached
            return is_zero or key in self._recorded
        if key.kind == "inner" or key.place < self._call.outputs:
            return key.kind == "value"
        place = key.place - self._call.outputs
        pairs = (self._call.compiled, self._recorded), (self._eager, self._of_eager)
        return any(
            _version_of(tape.arguments[place]) is not _version_of(probes[key][0])
            for tape, probes in pairs
            if key in probes
        )

    def _mismatches(self) -> Iterator[Result]:
        """Of shapes and types."""
        for key in self._keys:
            ours, theirs = (probes.get(key) for probes in (self._recorded, self._of_eager))
            if not all(isinstance(each, Operand) for each in [*(ours or ()), *(theirs or ())]):
                raise NoWitnessError("it has a sparse, nested or quantised tensor")
            own, right = (_outline(each[0]) if each else [] for each in (ours, theirs))
            if own != right and (key.kind == "value" or (own and right)):
                length = max(len(own), len(right))
                own, right = ([*each, *[-1] * (length - len(each))] for each in (own, right))
                measured, value = torch.tensor(own), torch.tensor(right)
                testimony = Testimony(None, value, None, measured, "type_and_shape")
                testimony.method = "the uncompiled program"
                yield Result(key, testimony, [], is_far=True)

    def _value_of(self, key: Key, probes: dict[Key, Tensor]) -> Tensor:
        """A gradient that is left out is zero."""
        like = (self._recorded.get(key) or self._of_eager[key])[0]
        return probes[key] if key in probes else widened(torch.zeros(like.shape, dtype=like.dtype))

    def _as_recorded(self, key: Key, probes: dict[Key, list[Operand]]) -> Tensor:
        parts = [widened(each.tensor()) for each in probes.get(key, [])]
        return self._value_of(key, {key: sum(parts[1:], parts[0])} if parts else {})

    def _is_lost(self, pair: tuple[Key, Tensor]) -> bool:
        key, value = pair
        return bool((value.isnan() & ~self._as_recorded(key, self._recorded).isnan()).any())

    def _draws(self) -> bool:
        return any(x.operator and x.operator.draws(x.arguments) for x in self._eager.events())

    def _replayed(self) -> dict[Key, Tensor]:
        replay = Replay(self._call.compiled).run()
        values = {key: self._value_of(key, replay.probes) for key in self._keys}
        if replay.gap and any(map(self._is_lost, values.items())):
            raise NoWitnessError(replay.gap)
        self._drawn = draws.count(self._call.compiled) + len(replay.seeds)
        return values

    def _scale_of(self, key: Key) -> float:
        return max(_largest(self._exact[key]), _LEAST_SHARE * self._largest[key.kind])

    def _of_replay(self, replayed: dict[Key, Tensor]) -> list[Result]:
        results, apart = {}, []
        scales = {key: _largest(each, _LEAST_MASK) for key, each in self._exact.items()}
        kinds = {key.kind for key in scales}
        largest = {kind: max(x for key, x in scales.items() if key.kind == kind) for kind in kinds}
        for key, value in self._exact.items():
            least = _LEAST_SHARE * largest[key.kind]
            scale, unit = (max(scales[key], least), _FP64_UNIT) if is_inexact(value) else (0, 0)
            allowed = _AGREEMENT * value.abs().nan_to_num(0, 0).clamp(min=scale) if unit else 0
            if (_errors(replayed[key], value) > allowed).any():
                apart.append(key)
            spread = torch.full((), NUDGE_UNITS * unit * scale)
            testimony = Testimony(None, value, spread, replayed[key], method=OF_REPLAY, unit=unit)
            testimony.facts = {"reach": scale, "terms": 1}
            results[key] = Result(key, testimony, [])
        testimonies = self._nudged(apart, None)
        beyond = {
            key: replayed[key]
            for key, each in testimonies.items()
            if (_errors(replayed[key], each.value) > each.spread).any()
        }
        for key, moves in (own_rounding(self._call.compiled, beyond) if beyond else {}).items():
            testimonies[key].spread = moves + testimonies[key].spread
        for key, testimony in testimonies.items():
            testimony.measured, testimony.method = replayed[key], OF_REPLAY
            results[key] = _measured_result(key, testimony, [], replayed[key])
        return [each for each in results.values() if each.testimony.value.numel()]

    def _of_recording(self, keys: list[Key]) -> list[Result]:
        results = []
        for key, testimony in self._nudged(keys, self._factor_unit).items():
            operands, recorded = self._recorded.get(key, []), self._as_recorded(key, self._recorded)
            if len(operands) == 1:
                testimony.result = 0
            else:
                testimony.measured = recorded
            if recorded.numel():
                results.append(_measured_result(key, testimony, operands, recorded))
        return results

    def _nudged(self, keys: list[Key], factor_unit: FactorUnit | None) -> dict[Key, Testimony]:
        if not keys:
            return {}
        found = {key: self._exact[key] for key in keys if key in self._of_eager}
        moves, coarsest = spreads(self._eager, found, factor_unit)
        operands = operands_in([each.arguments for each in self._eager.events()])
        terms = max((max(each.shape, default=1) for each in operands), default=1)
        testimonies = {}
        for key in keys:
            value = self._exact[key]
            stored = unit_of((self._recorded.get(key) or self._of_eager[key])[0].dtype)
            stored = stored if factor_unit else min(stored, FP32_UNIT)
            unit = max(coarsest, stored) if is_inexact(value) else 0
            spread = moves.get(key, torch.zeros(value.shape))
            # Only a result that is zero in exact arithmetic may be all rounding.
            largest = self._largest[key.kind]
            is_zero = unit and _largest(value) <= _AGREEMENT * largest
            reach = (
                min(_largest(spread) / (NUDGE_UNITS * unit), largest or torch.inf) if is_zero else 0
            )
            testimonies[key] = Testimony(None, value, spread, method=OF_RECORDING, unit=unit)
            testimonies[key].facts = {"reach": reach, "terms": terms}
        return testimonies

    def _second_opinion(self) -> list[Result]:
        """A graph can be right in exact arithmetic, and still be far too sensitive to rounding."""

        def is_suspicious(key: Key) -> bool:
            exact = self._exact[key]
            if key not in self._recorded or not is_inexact(exact):
                return False
            own, of_eager = (self._as_recorded(key, x) for x in (self._recorded, self._of_eager))
            usual = _distance(of_eager, exact)
            usual += unit_of(self._recorded[key][0].dtype) * self._scale_of(key)
            return _distance(own, exact) > _SUSPICIOUS * usual

        results = self._of_recording([key for key in self._keys if is_suspicious(key)])
        for each in results:
            each.testimony.facts["is_second_opinion"] = True
        return [each for each in results if each.is_far][:1] or results[:1]


def _version_of(operand: object) -> object:
    return operand.version.settled() if isinstance(operand, Operand) else None


def _outline(operand: Operand) -> list[int]:
    """The bits of its mantissa, or of a whole number; and then its shape."""
    unit = unit_of(operand.dtype)
    return [
        round(1 / unit).bit_length() - 1 if unit else 8 * operand.dtype.itemsize,
        *operand.shape,
    ]


def _largest(values: Tensor, least_mask: float = 1e30) -> float:
    """Of the elements that are no mask."""
    sizes = (values if is_inexact(values) else values.double()).abs().nan_to_num(0, 0)
    return float(sizes.masked_fill(sizes > least_mask, 0).max()) if sizes.numel() else 0.0


def _errors(own: Tensor, exact: Tensor) -> Tensor:
    """Infinite where only one is finite."""
    if not is_inexact(exact):
        return (own != exact).double()
    is_same = (own == exact) | (own.isnan() & exact.isnan())
    return (own - exact).abs().nan_to_num(torch.inf, torch.inf).masked_fill(is_same, 0)


def _distance(own: Tensor, exact: Tensor) -> float:
    return float(_errors(own, exact).max()) if exact.numel() else 0.0


def _measured_result(
    key: Key, testimony: Testimony, operands: list[Operand], own: Tensor
) -> Result:
    is_suspect = _is_beyond(own, testimony, 1 / 16)
    return Result(
        key, testimony, operands, is_suspect and _is_beyond(own, testimony, 1), is_suspect
    )


def _is_beyond(own: Tensor, testimony: Testimony, share: float) -> bool:
    """With a share of 1, it is several times beyond what the judge allows."""
    assert testimony.spread is not None
    unit, value = testimony.unit, testimony.value
    bounds = testimony.spread / NUDGE_UNITS + (unit * value.abs() if unit else 0)
    bounds = bounds.nan_to_num(0, 0) + bounds.nan_to_num(0, 0).square().mean().sqrt()
    limit = 32 if unit > FP32_UNIT else 2**12 if unit == FP32_UNIT else 2**22
    is_known = value.isfinite() & own.isfinite()
    drift = testimony.facts["terms"] * min(unit, FP32_UNIT) * value.abs() if unit else 0
    least = 2**-14 if unit > FP32_UNIT else 2**-100 if unit else 0
    return bool((is_known & (_errors(own, value) > share * (limit * bounds + drift + least))).any())


def _until_far(results: list[Result]) -> list[Result]:
    """One fault spoils most later results. The first that is surely wrong stands for them."""
    first = next((each for each in results if each.is_far), None)
    return [first] if first else results
