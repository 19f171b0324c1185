"""Runs a graph as its script would, and tells whether the compiler gets it wrong.

The judge has already found the fault. The measurements here only decide whether a smaller graph
still shows it, and how much of an error its script must put down to rounding.
"""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from zooparity.torch._capture.operators import Interceptor, operator_of
from zooparity.torch._compiled.noise import divides, only_selects
from zooparity.torch._precision import FACTOR_UNITS, Precisions
from zooparity.torch._reproducers.graphs.graph import Graph, made
from zooparity.torch._reproducers.graphs.script import RUNS, GraphScript, Tolerance
from zooparity.torch._reproducers.operands import Stated
from zooparity.torch._witness.calls import FP32_UNIT, is_inexact, unit_of
from zooparity.torch._witness.nudges import Nudges

# A kernel in fp32 or fp64 may need many units, as for a long sum. One in 16 bits rounds once.
_UNITS_OF_WIDE_TYPES = {FP32_UNIT: 2**6, 2.0**-53: 2**20}
# An error counts as a fault from so many times its least tolerance.
_LEAST_RATIO = 1.25
_MOST_SLACK = 64
# The first finds a few wrong elements. The second is less moved by one tie that tips.
_NORMS = math.inf, 2


@dataclass(frozen=True)
class Failure:
    # Its name in the script.
    result: str
    tolerance: Tolerance
    # The error over the least tolerance.
    ratio: float
    is_in_each_run: bool


class Trial:
    """Any method raises what PyTorch raises for the graph."""

    def __init__(self, graph: Graph, script: GraphScript) -> None:
        self.graph, self._script = graph, script
        scope = self._loaded()
        self._errors_of = scope["errors_of"]
        self._eager: dict[str, Tensor] = scope["results_of"](scope["program"])
        self._eager = {name: each for name, each in self._eager.items() if each.numel()}
        self.is_finite = all(each.cfloat().isfinite().all() for each in self._eager.values())
        # By result and norm: twice the most that nudges after each operator move it.
        self._least = {(name, norm): 0.0 for name in self._eager for norm in _NORMS}
        for seed, sign in ((seed, sign) for seed in range(2) for sign in (1, -1)):
            with _Noise(Nudges(seed, sign), script.settings.granted()):
                moved = scope["results_of"](scope["program"])
            for name in self._eager:
                for norm, move in self._errors(moved[name], name).items():
                    self._least[name, norm] = max(self._least[name, norm], 2 * move)

    def tolerances(self) -> dict[str, Tolerance]:
        """For all results, if none is known to be wrong."""
        return {name: Tolerance(math.inf, self._floor(name, math.inf)) for name in self._eager}

    def failure(self) -> Failure | None:
        """Compiles the graph, and gives its worst result if that is wrong."""
        runs, worst = self._compiled_runs(), None
        of_runs = {name: [self._errors(run[name], name) for run in runs] for name in self._eager}
        for name, norm in self._least:
            errors, floor = [each[norm] for each in of_runs[name]], self._floor(name, norm)
            ratio = max(errors) / floor if floor else math.inf * bool(max(errors))
            if ratio > (2 * worst.ratio if worst else _LEAST_RATIO):
                limit = floor * min(math.sqrt(ratio), _MOST_SLACK)
                worst = Failure(name, Tolerance(norm, limit), ratio, min(errors) > limit)
        return worst

    def has(self, failure: Failure) -> bool:
        """Compiles the graph again, and checks it as its script does."""
        norm, limit = failure.tolerance
        runs = self._compiled_runs()
        return any(self._errors(x[failure.result], failure.result)[norm] > limit for x in runs)

    def _compiled_runs(self) -> list[dict[str, Tensor]]:
        torch.compiler.reset()
        scope = self._loaded()
        return [scope["results_of"](scope["compiled"]) for _ in range(RUNS)]

    def _floor(self, name: str, norm: float) -> float:
        """A kernel may flush what is too small for its type to zero."""
        want = self._eager[name]
        tiny = float(torch.finfo(want.dtype).tiny) if is_inexact(want) else 0
        return float(self._least[name, norm] + tiny * want.numel() ** (1 / norm))

    def _errors(self, got: Tensor, name: str) -> dict[float, float]:
        """By norm."""
        want = self._eager[name]
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return dict.fromkeys(_NORMS, math.inf)
        if want.element_size() > 1 and torch.equal(got, want):
            return dict.fromkeys(_NORMS, 0.0)
        errors = self._errors_of(*(x.to(self._script.device.name) for x in (got, want))).flatten()
        return {norm: float(errors.norm(norm)) for norm in _NORMS}

    def _loaded(self) -> dict[str, Any]:
        device = self._script.device.name
        # The compiler imports the module of what it compiles.
        sys.modules["reproducer"] = module = ModuleType("reproducer")
        scope = vars(module)
        scope["inputs"] = partial(made, self.graph.inputs, device)
        scope["output_gradients"] = partial(made, self.graph.gradients, device)
        exec(self._script.code(self.graph), scope)
        return scope


class _Noise(Interceptor):
    """Nudges the results of each operator that rounds, and the operands of sums and remainders."""

    supports_higher_order_operators = True

    def __init__(self, nudges: Nudges, precisions: Precisions) -> None:
        super().__init__()
        self._nudges, self._precisions = nudges, precisions

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not hasattr(function, "_schema"):
            # The body of a higher-order operator runs unseen.
            return tree_map(self._nudged, function(*tree_map(self._nudged, args), **kwargs))
        operator = operator_of(function)
        bound = operator.bind(args, kwargs)
        written = tree_leaves([bound[each] for each in operator.writes(bound)])
        is_exact = operator.is_view or operator.allocates or only_selects(operator.name, bound)
        if not is_exact and torch.Tag.pointwise not in function.tags:
            nudged = partial(self._nudged, name=operator.name)
            args = tree_map(lambda x: x if any(x is y for y in written) else nudged(x), args)
        elif divides(operator.name, bound):
            args = args[0], self._nudged_number(self._nudged(args[1])), *args[2:]
        results = function(*args, **kwargs)
        if operator.name in ("_to_copy", "copy"):
            is_exact = _keeps(args[operator.name == "copy"], results)
        for each in (
            () if is_exact else {id(x): x for x in tree_leaves([results, written])}.values()
        ):
            self._nudge(each)
        return results

    def _nudged_number(self, value: Any) -> Any:
        if not isinstance(value, float):
            return value
        unit = FP32_UNIT * _UNITS_OF_WIDE_TYPES[FP32_UNIT]
        return float(self._nudges.tensor(torch.tensor(value), unit))

    def _nudged(self, value: Any, name: str = "") -> Any:
        """A copy with the same strides."""
        if not is_inexact(value):
            return value
        narrow = self._precisions.of_operator(name, "", value.is_cuda)
        copy = Stated.of(value)
        self._nudge(copy.flat, FACTOR_UNITS.get(narrow, 0) * (value.dtype == torch.float32))
        return copy.tensor()

    def _nudge(self, value: Any, least_unit: float = 0) -> None:
        if is_inexact(value) and value.numel() and value.element_size() > 1:
            unit = unit_of(value.dtype)
            unit = max(unit * _UNITS_OF_WIDE_TYPES.get(unit, 1), least_unit)
            moves = self._nudges.moves(value, unit).add_(1).to(value.device)
            moved = value * moves
            value.copy_(moved.where(moved.to(value.dtype).isfinite(), value))


def _keeps(source: Any, result: Tensor) -> bool:
    """Whether a cast rounds nothing."""
    source = torch.as_tensor(source)
    return source.dtype == result.dtype or bool((result.to(source) == source).all())
