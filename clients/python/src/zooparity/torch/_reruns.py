"""The audit sees a wrong operation, and not a wrong choice of operations.

So a module whose operations differ between two sides, or are hidden, is run alone on both, from
the inputs that it had on the baseline.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from zooparity.torch._modules import ROOT, Visit
from zooparity.torch._process import Failure
from zooparity.torch._session import Alone, Probe
from zooparity.torch._side import Side
from zooparity.torch._signatures import Signature
from zooparity.torch._trials import MARGIN, Key, distance, norm, nudge_for
from zooparity.trace import Array, fault

# A result that a nudge moves by more than this share of itself is noise, and shows nothing.
_NOISE = 1 / 8
# Of nudges, one up and one down.
_PAIRS = 2
_NO_EVIDENCE = "nothing shows which side is right"


def rerun_modules(sides: list[Side], folder: Path) -> None:
    """Enters the outcomes in each side's facts, and the faults in those of the side to blame."""
    baseline = sides[0]
    for index, side in enumerate(sides[1:], 1):
        visits = _in_doubt(_signatures(baseline), _signatures(side))
        paths = {visit: folder / f"side-{index}-module-{n}" for n, visit in enumerate(visits)}
        if paths and baseline.can_go_on:
            baseline.ask("cut_out", paths)
        faulty: list[str] = []
        for visit, path in paths.items():
            # A side that has given up says why. And a child has shown why they would differ.
            if not baseline.can_go_on or not side.can_go_on:
                break
            if any(_contains(visit.layer, layer) for layer in faulty):
                continue
            if path.exists():
                outcome = _Rerun(baseline, side, Alone(visit.layer, path)).outcome()
            else:
                outcome = _undecided("it was not called in a run without recording")
            side.facts.setdefault("reruns", []).append({"layer": visit.layer, **outcome})
            if outcome["likeness"] == "LIKENESS_DIFFERENT":
                faulty.append(visit.layer)
            path.unlink(missing_ok=True)


def note_other_operations(sides: list[Side], changed: set[str], run: int) -> None:
    """Only the first run's modules are run alone. `changed` have run other operations since."""
    ours = sides[0].latest_signatures
    for side in sides[1:]:
        theirs, reruns = side.latest_signatures, side.facts.setdefault("reruns", [])
        noted = {each["layer"] for each in reruns if "reason" in each}
        differing = {
            visit.layer
            for visit in ours.keys() & theirs.keys()
            if ours[visit].digest != theirs[visit].digest
        }
        reason = f"in run {run} it ran other operations than at first, and than on the baseline"
        reruns += [
            {"layer": layer, **_undecided(reason)} for layer in sorted(changed & differing - noted)
        ]


def _signatures(side: Side) -> dict[Visit, Signature]:
    return side.first_step.signatures if side.first_step else {}


def _contains(outer: str, inner: str) -> bool:
    return outer in (inner, ROOT) or inner.startswith(outer + ".")


def _in_doubt(ours: dict[Visit, Signature], theirs: dict[Visit, Signature]) -> list[Visit]:
    """Children before their parents. A call that only one side made shows in its parent."""
    visits = [
        visit
        for visit, signature in ours.items()
        if visit in theirs
        and (
            signature.digest != theirs[visit].digest
            or signature.is_partly_hidden
            or theirs[visit].is_partly_hidden
        )
    ]
    return sorted(visits, key=lambda visit: (visit.layer == ROOT, -visit.layer.count(".")))


@dataclass
class _Rerun:
    baseline: Side
    side: Side
    alone: Alone

    def outcome(self) -> dict[str, object]:
        """As the message Rerun."""
        sides = self.baseline, self.side
        inner = [
            signature
            for side in sides
            for visit, signature in _signatures(side).items()
            if _contains(self.alone.layer, visit.layer)
        ]
        if any(signature.touches_corruption for signature in inner):
            return _undecided("a tensor in it was corrupted")
        nudge = nudge_for(max(signature.unit for signature in inner))
        # More nudges can only allow more, so they are not run if none is enough.
        for pairs in (0, _PAIRS):
            try:
                ours, theirs = (side.ask("probe", self.alone, nudge, pairs) for side in sides)
            except Failure as failure:
                return _undecided("it raised " + failure.summary.partition("\n")[0])
            if ours is None or theirs is None:
                return _undecided("a side did not get through it")
            if ours.draws is None or ours.draws != theirs.draws:
                return self._without_draws()
            shares = _shares(ours, theirs)
            if not (apart := [key for key, share in shares.items() if share > 1]):
                break
        if apart and any(signature.is_ambiguous for signature in inner):
            return _undecided("a decomposition in it has more than one right result")
        if apart:
            return self._explain(apart[0], ours, theirs, shares[apart[0]])
        main = {key for key in ours.values if not key.is_side_result} or set(ours.values)
        outputs = {key for key in main if key.phase == "forward"}
        if (outputs or main).isdisjoint(shares):
            return _undecided("it has no output that stands out from rounding")
        return {"likeness": "LIKENESS_WITHIN_ROUNDING", "ratio": max(shares.values())}

    def _without_draws(self) -> dict[str, object]:
        if self.alone.in_eval:
            return _undecided("the sides draw other random numbers in it")
        outcome = replace(self, alone=replace(self.alone, in_eval=True)).outcome()
        if outcome["likeness"] == "LIKENESS_WITHIN_ROUNDING":
            return _undecided(
                "it agrees in eval mode, but in training the sides draw other random numbers"
            )
        return outcome

    def _explain(self, key: Key, ours: Probe, theirs: Probe, share: float) -> dict[str, object]:
        a, b = _paired(ours.values, theirs.values, key)
        if a.shape != b.shape:
            return self._blame(None, key, f"has the shapes {a.shape} and {b.shape}; {_NO_EVIDENCE}")
        apart = norm(distance(a, b)) / max(norm(a), norm(b))
        culprit, why = self._culprit(key, a, b)
        what = f"differs by {apart:.2g}, {share:.3g} times what rounding explains; {why}"
        return {**self._blame(culprit, key, what, relative_error=apart), "ratio": share}

    def _culprit(self, key: Key, a: Array, b: Array) -> tuple[Side | None, str]:
        """The outputs agree if a gradient is asked about, so their slope can settle it."""
        direction = b.astype(np.float64) - a
        if key.is_gradient and np.isfinite(direction).all():
            slope = self.baseline.ask("slope", self.alone, key, direction)
            errors = [abs(float((each * direction).sum()) - (slope or 0)) for each in (a, b)]
            if slope is not None and MARGIN * min(errors) < max(errors):
                culprit = self.baseline if errors[0] > errors[1] else self.side
                return culprit, "finite differences of the forward pass bear the other side out"
        # An infinity may be meant, as in a mask.
        if np.isnan(a).any() != np.isnan(b).any():
            return self.baseline if np.isnan(a).any() else self.side, "only this side has NaN in it"
        return None, _NO_EVIDENCE

    def _blame(self, culprit: Side | None, key: Key, what: str, **fields: Any) -> dict[str, object]:
        """With no culprit, the finding names both sides."""
        tensor = f"{key.name}_gradient" if key.is_gradient else key.name
        if culprit is None:
            fields["other_side"] = 0
            where = f"on {self.baseline.name} and {self.side.name}"
        else:
            where = f"as on {(self.side if culprit is self.baseline else self.baseline).name}"
        detail = f"run alone from the same inputs {where}, its {tensor} {what}"
        layer, faults = self.alone.layer, (culprit or self.side).faults
        if not any(each["layer"] == layer for each in faults):
            faults.append(
                fault("wrong", layer, key.phase, detail, tensor=tensor, op="module", **fields)
            )
        return {"likeness": "LIKENESS_DIFFERENT"}


def _undecided(reason: str) -> dict[str, object]:
    return {"likeness": "LIKENESS_UNSPECIFIED", "reason": reason}


def _paired(ours: dict[Key, Array], theirs: dict[Key, Array], key: Key) -> tuple[Array, Array]:
    """A gradient that one side lacks is zero there."""
    zeros = np.zeros_like(ours[key] if key in ours else theirs[key])
    return ours.get(key, zeros), theirs.get(key, zeros)


def _shares(ours: Probe, theirs: Probe) -> dict[Key, float]:
    """Without the results that are noise."""
    shares = {}
    for key in {**ours.values, **theirs.values}:
        a, b = _paired(ours.values, theirs.values, key)
        if a.shape != b.shape:
            shares[key] = np.inf
            continue
        spread = np.maximum(*_paired(ours.spreads, theirs.spreads, key))
        if (share := _share(a, b, spread)) is not None:
            shares[key] = share
    return shares


def _share(a: Array, b: Array, spread: Array) -> float | None:
    """How far apart they are, as a share of what is allowed; None for noise.

    A few tipped ties can dwarf all else in a norm, so the typical element is tested too.
    """
    apart = distance(a, b)
    if not apart.any():
        return 0
    size = max(norm(np.nan_to_num(each, posinf=0, neginf=0)) for each in (a, b))
    if not norm(spread) <= _NOISE * size:
        return None
    moved = spread > 0
    typical = float(np.median(apart[moved] / spread[moved])) if moved.sum() >= 16 else 0
    return max(norm(apart) / norm(spread) if moved.any() else np.inf, typical) / MARGIN
