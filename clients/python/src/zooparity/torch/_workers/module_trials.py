"""Runs modules alone on two sides, and writes what each side computed into the traces.

The audit sees a wrong operation, and not a wrong choice of operations. So a module whose operations
differ between two sides, or are hidden, is run on both from the inputs that it had on the baseline.
The judge compares the results.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zooparity.torch._capture.modules import ROOT, ModuleCall
from zooparity.torch._capture.signatures import Signature
from zooparity.torch._witness.results import Results, TrialRun, each_is_within
from zooparity.torch._witness.trial import gradients_path, perturbation_for
from zooparity.torch._workers.process import Failure
from zooparity.torch._workers.session import SavedModule
from zooparity.torch._workers.side import Side

# Of perturbed runs, one up and one down.
_PAIRS = 2


class _NoResultsError(Exception):
    """Its text is ModuleTrial.failure."""


def run_modules_alone(sides: list[Side], folder: Path) -> None:
    """Call it after the last recorded step: from here on this process writes to the traces."""
    baseline = sides[0]
    for side in sides[1:]:
        calls = _in_doubt(baseline.signatures, side.signatures)
        paths = {call: folder / f"side-{side.index}-module-{n}" for n, call in enumerate(calls)}
        if paths and baseline.can_go_on and side.can_go_on:
            baseline.ask("save_modules", paths)
        for call, path in paths.items():
            # A side that has given up says why.
            if not baseline.can_go_on or not side.can_go_on:
                break
            try:
                _add_trial(baseline, side, SavedModule(call.layer, path))
            except _NoResultsError as error:
                side.module_trials.append({"layer": call.layer, "failure": str(error)})
            path.unlink(missing_ok=True)
            gradients_path(path).unlink(missing_ok=True)


def _in_doubt(
    ours: dict[ModuleCall, Signature], theirs: dict[ModuleCall, Signature]
) -> list[ModuleCall]:
    """Children before their parents. A call that only one side made shows in its parent."""
    calls = [
        call
        for call, signature in ours.items()
        if call in theirs
        and (
            _differ(signature, theirs[call])
            or signature.is_partly_hidden
            or theirs[call].is_partly_hidden
        )
    ]
    return sorted(calls, key=lambda call: (call.layer == ROOT, -call.layer.count(".")))


def _differ(ours: Signature, theirs: Signature) -> bool:
    """Rounding may tip a choice, such as how many boxes are kept, and so change later lengths.

    Each side's choice is audited. From there on, the same operators on other lengths are alike.
    """
    if ours.decided_lengths != theirs.decided_lengths:
        return ours.outline != theirs.outline
    return ours.digest != theirs.digest


def _add_trial(baseline: Side, side: Side, module: SavedModule) -> None:
    if not module.path.exists():
        raise _NoResultsError("it was not called in a run without recording")
    sides = baseline, side
    inner = [
        signature
        for each in sides
        for call, signature in each.signatures.items()
        if module.layer in (call.layer, ROOT) or call.layer.startswith(module.layer + ".")
    ]
    if any(signature.touches_corruption for signature in inner):
        raise _NoResultsError("a tensor in it was corrupted")
    perturbation = perturbation_for(max(signature.unit for signature in inner))

    ours, theirs = _run(sides, module)
    if not _drew_alike(ours, theirs):
        module = replace(module, in_eval=True)
        ours, theirs = _run(sides, module)
    trial: dict[str, Any] = {
        "layer": module.layer,
        "perturbation": perturbation,
        "in_eval": module.in_eval,
        "is_ambiguous": any(signature.is_ambiguous for signature in inner),
    }
    holders = [side]
    if _drew_alike(ours, theirs) and not each_is_within(ours.values, theirs.values, perturbation):
        ours, theirs = _run(sides, module, perturbation, _PAIRS)
        if _rounding_decides_a_shape(ours, theirs):
            raise _NoResultsError("rounding decides the shape of a result of it")
        if directions := _gradient_differences(ours.values, theirs.values):
            # The moved inputs may be outside the module's domain.
            with suppress(Failure):
                trial["finite_difference"] = baseline.ask("finite_difference", module, directions)
        # The fault may be the baseline's, whose trace must then show it by itself.
        holders.append(baseline)
    for holder in holders:
        runs = {
            role: run.store(holder.writer, side=each.name, side_index=each.index)
            for role, run, each in [("baseline", ours, baseline), ("side", theirs, side)]
        }
        holder.module_trials.append(trial | runs)


def _run(
    sides: tuple[Side, Side], module: SavedModule, perturbation: float = 0, pairs: int = 0
) -> tuple[TrialRun, TrialRun]:
    try:
        ours, theirs = (side.ask("run_module", module, perturbation, pairs) for side in sides)
    except Failure as failure:
        raise _NoResultsError(f"it raised {failure.first_line}") from failure
    if ours is None or theirs is None:
        raise _NoResultsError("a side did not get through it")
    return ours, theirs


def _rounding_decides_a_shape(ours: TrialRun, theirs: TrialRun) -> bool:
    """A spread is infinite throughout if a perturbed run gave the result another shape."""
    return any(
        key in theirs.values
        and values.shape != theirs.values[key].shape
        and any(
            run.spreads[key].size and np.isinf(run.spreads[key]).all() for run in (ours, theirs)
        )
        for key, values in ours.values.items()
    )


def _drew_alike(ours: TrialRun, theirs: TrialRun) -> bool:
    return ours.draws is not None and ours.draws == theirs.draws


def _gradient_differences(ours: Results, theirs: Results) -> Results:
    """Those that are not zero; none if one is not finite. A missing gradient counts as zero."""
    differences = {}
    for key, either in (ours | theirs).items():
        if not key.is_gradient:
            continue
        a, b = (each.get(key, np.zeros_like(either)) for each in (ours, theirs))
        if a.shape != b.shape or not (np.isfinite(a).all() and np.isfinite(b).all()):
            return {}
        if (a != b).any():
            differences[key] = b.astype(np.float64) - a
    return differences
