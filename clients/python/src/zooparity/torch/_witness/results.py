"""The results of a run in which nothing is recorded, and their form in a trace."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from zooparity.trace import Array, Json, Phase, Writer

# Where the judge takes a value for a mask. Like the functions that use it, it only saves time.
_LEAST_MASK = 4096


class Key(NamedTuple):
    phase: Phase
    # Of an output or a part of the state, or of the tensor whose gradient it is.
    name: str
    # It is state that the module leaves behind, or a number that was returned outside any tensor.
    is_incidental: bool = False

    @property
    def is_gradient(self) -> bool:
        return self.phase.startswith("backward")


Results = dict[Key, Array]


@dataclass
class TrialRun:
    """As the message of that name in trace.proto."""

    values: Results
    # Empty unless it also ran on perturbed inputs.
    spreads: Results = field(default_factory=dict)
    draws: str | None = None

    def store(self, writer: Writer, **fields: Any) -> Json:
        """Writes its arrays, and returns the message."""
        values = writer.store_all(list(self.values.values()))
        spreads = writer.store_all(list(self.spreads.values())) or [0] * len(values)
        results = [
            {
                "phase": f"PHASE_{key.phase.upper()}",
                "name": key.name,
                "is_incidental": key.is_incidental,
                "type": f"DATA_TYPE_F{8 * array.itemsize}",
                "shape": array.shape,
                "values": position,
                "spread": spread,
            }
            for (key, array), position, spread in zip(
                self.values.items(), values, spreads, strict=True
            )
        ]
        return {"results": results, "draws": self.draws, **fields}


def norm(array: Array) -> float:
    flat = array.ravel("K")
    return float(np.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64)))


def distance(a: Array, b: Array) -> Array:
    """0 where both have the same value that is not finite, and infinite where only one has it."""
    with np.errstate(invalid="ignore", over="ignore"):
        apart: Array = np.abs(a - b)
    if np.isfinite(apart).all():
        return apart
    apart = np.nan_to_num(apart, copy=False, nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, apart)


def have_same_shapes(ours: Results, theirs: Results) -> bool:
    return ours.keys() == theirs.keys() and all(
        ours[key].shape == theirs[key].shape for key in ours
    )


# The next two only save time. Perturbed runs can only widen what the judge allows, so they are
# left out for results that differ by less than the perturbation itself. The judge still compares
# those results, and gives no verdict if it finds that it needed the runs.


def each_is_within(ours: Results, theirs: Results, perturbation: float) -> bool:
    """Whether each result is so close in its norm and in most elements, also without any mask."""

    def is_within(a: Array, b: Array) -> bool:
        apart, size = distance(a, b), perturbation * _magnitudes(a)
        most_are = 2 * np.count_nonzero(apart > size) <= np.count_nonzero(size)
        return bool(most_are) and norm(apart) <= norm(size)

    def is_within_unmasked(a: Array, b: Array) -> bool:
        unmasked = np.maximum(np.abs(a), np.abs(b)) < _LEAST_MASK
        return is_within(a, b) and (unmasked.all() or is_within(a[unmasked], b[unmasked]))

    return have_same_shapes(ours, theirs) and all(
        is_within_unmasked(ours[key], theirs[key]) for key in ours
    )


def each_phase_is_within(ours: Results, theirs: Results, perturbation: float) -> bool:
    """Whether the results of each phase, as one vector, are so close in the norm."""
    slack: dict[Phase, float] = {}
    for key, array in ours.items():
        size, apart = perturbation * norm(_magnitudes(array)), norm(distance(array, theirs[key]))
        slack[key.phase] = slack.get(key.phase, 0) + size * size - apart * apart
    return all(each >= 0 for each in slack.values())


def _magnitudes(array: Array) -> Array:
    magnitudes: Array = np.abs(array)
    magnitudes[~np.isfinite(magnitudes)] = 0
    return magnitudes
