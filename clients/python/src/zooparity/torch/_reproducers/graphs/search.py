"""A process of its own, which shrinks a graph and bisects the compiler.

A compiler with a fault may crash or hang. So the script and the answer are saved after each gain.
"""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import torch

from zooparity.torch import _pickling
from zooparity.torch._capture.modules import ROOT
from zooparity.torch._compiled.calls import common_layer
from zooparity.torch._compiled.private import reproducing
from zooparity.torch._reproducers.graphs import cutting
from zooparity.torch._reproducers.graphs.cutting import Cutter
from zooparity.torch._reproducers.graphs.graph import Graph
from zooparity.torch._reproducers.graphs.jobs import (
    MOST_BYTES,
    MOST_TRIES,
    NOT_SEEN_AGAIN,
    Answer,
    Job,
    Request,
)
from zooparity.torch._reproducers.graphs.script import GraphScript, Tolerance
from zooparity.torch._reproducers.graphs.trials import Failure, Trial
from zooparity.torch._workers.main import die_with_caller

# Rounding must not pass for the fault. A smaller graph keeps this ratio, or half of the last one.
_SAFE_RATIO = 2**10
# The shares of the time that is left, for shrinking and then for the bisector.
_TO_SHRINK, _TO_BISECT = 0.4, 0.85


class _Search:
    def __init__(self, job: Job, request: Request) -> None:
        self._job, self._request = job, request
        self._script = GraphScript(job.device, job.settings)
        self._best: tuple[Trial, Failure] | None = None
        self._answers: list[Answer] = []
        # Of the last try, if it raised one.
        self._error = ""
        self._tried: set[object] = set()
        self._tries_left = MOST_TRIES
        self._deadline = math.inf

    def run(self) -> None:
        whole = self._job.graph
        suspects = self._request.suspects
        places = [i for i, x in enumerate(whole.statements) if (x.layer, x.source) in suspects]
        if not self._take(self._starts(places)):
            return self._give_up()
        self._deadline = self._after(_TO_SHRINK)
        self._take(cutting.seeded(self._graph))
        while self._take(self._smaller()):
            pass
        self._tries_left, self._deadline = 2, math.inf
        self._take(cutting.seeded(self._graph))
        return self._bisect()

    def _after(self, share: float) -> float:
        return (now := time.monotonic()) + share * (self._request.deadline - now)

    @property
    def _graph(self) -> Graph:
        assert self._best is not None
        return self._best[0].graph

    def _starts(self, places: list[int]) -> Iterator[Graph]:
        """The lines that the finding names, the lines around them, and then the whole graph."""
        whole = self._job.graph
        names = [each.name for each in whole.statements]
        if places:
            cutter = Cutter(whole, self._job.device.name)
            named, around = (
                [names[i] for i in places],
                names[max(places[0] - 8, 0) : places[-1] + 9],
            )
            yield from (cutter.cut(each) for each in (named, around) if each != names)
        yield whole

    def _smaller(self) -> Iterator[Graph]:
        assert self._best is not None
        graph, cutter = self._graph, Cutter(self._graph, self._job.device.name)
        cuts = cutting.smaller(cutter, self._best[1].result)
        return (each for each in cuts if each.statements and _size_of(each) < _size_of(graph))

    def _take(self, graphs: Iterable[Graph]) -> bool:
        """Goes on from the first that fails, if any does."""
        with self._noting_errors():
            for graph in graphs:
                if self._tries_left <= 0 or time.monotonic() > self._deadline:
                    return False
                with self._noting_errors():
                    if found := self._tried_out(graph):
                        self._best = found
                        self._save()
                        return True
        return False

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """A cut may leave a graph that PyTorch refuses."""
        try:
            yield
        except Exception as error:
            self._error = f"{type(error).__name__}: {error}".strip().partition("\n")[0]

    def _tried_out(self, graph: Graph) -> tuple[Trial, Failure] | None:
        key = (
            self._script.code(graph),
            *((x.values.drawn, x.requires_grad) for x in graph.tensors()),
        )
        if key in self._tried:
            return None
        self._tried.add(key)
        best, before = self._best or (None, None)
        trial = Trial(graph, self._script)
        # Seeded values may leave a function's domain.
        if best and best.is_finite and not trial.is_finite:
            return None
        self._tries_left -= 1
        failure, self._error = trial.failure(), ""
        least = min(before.ratio / 2, _SAFE_RATIO) if before else 0
        return (trial, failure) if failure and failure.ratio >= least else None

    def _bisect(self) -> None:
        assert self._best is not None
        trial, failure = self._best
        deadline = self._after(_TO_BISECT)

        def passes() -> bool | None:
            if time.monotonic() > deadline:
                raise TimeoutError("it ran out of time")
            with suppress(Exception):
                return not trial.has(failure)
            return None

        # A fault that comes and goes would lead the bisector anywhere.
        if trial.graph.compiler.keywords["backend"] == repr("inductor") and failure.is_in_each_run:
            try:
                culprit = reproducing.bisect(passes)
            except Exception as error:
                cause = str(error).partition("\n")[0]
                culprit = reproducing.Culprit("", f"no answer: {cause}")
            self._save(culprit or reproducing.Culprit("", "no answer: no stage failed under it"))

    def _save(self, culprit: reproducing.Culprit | None = None) -> None:
        assert self._best is not None
        graph, failure = self._graph, self._best[1]
        layer = common_layer([each.layer for each in graph.statements if each.layer])
        size = f"{len(graph.statements)} of {self._job.operations} operations"
        is_narrower = layer not in (ROOT, self._request.layer) and (
            self._request.layer in (ROOT, common_layer([layer, self._request.layer]))
        )
        facts = [("smallest graph", size + f", all in {layer}" * is_narrower)]
        facts += [("bisector", culprit.words)] if culprit else []
        answer = Answer(facts, culprit.name if culprit else "")
        self._write(graph, {failure.result: failure.tolerance}, answer)

    def _give_up(self) -> None:
        whole = self._job.graph
        if self._error:
            self._add(Answer.refusal(f"its graph cannot be run alone: {self._error}"))
        elif left_out := ", ".join(whole.compiler.left_out):
            self._add(Answer.refusal(f"it does not fail without {left_out}, which no script holds"))
        else:
            self._write(whole, Trial(whole, self._script).tolerances(), Answer([NOT_SEEN_AGAIN]))

    def _write(self, graph: Graph, tolerances: dict[str, Tolerance], answer: Answer) -> None:
        flats = {id(x.values.flat): x.values.flat for x in graph.tensors() if not x.values.drawn}
        if sum(each.nbytes for each in flats.values()) > MOST_BYTES:
            return self._add(Answer.refusal(f"its values take more than {MOST_BYTES >> 20} MB"))
        notes = [*self._request.finding, *(f"{name}: {text}" for name, text in answer.facts)]
        notes += [f"left out: the setting {each}" for each in graph.compiler.left_out]
        path = self._request.answers.with_name(f"{len(self._answers)}.py")
        path.write_text(self._script.text(graph, tolerances, notes), encoding="utf-8")
        return self._add(replace(answer, script=path))

    def _add(self, answer: Answer) -> None:
        self._answers.append(answer)
        staged = self._request.answers.with_suffix(".part")
        _pickling.save(self._answers, staged)
        staged.replace(self._request.answers)


def _size_of(graph: Graph) -> tuple[int, int, int]:
    return len(graph.statements), len(graph.outputs), sum(x.requires_grad for x in graph.tensors())


def main(request: Request) -> None:
    job: Job = _pickling.load(request.job, "cpu")
    # The compiler counts some of its defaults as changed.
    own = job.graph.compiler
    changed = {name: x for name, x in own.settings.items() if repr(resolve_name(name)) != x}
    job = replace(job, graph=replace(job.graph, compiler=replace(own, settings=changed)))
    for library in job.libraries:
        torch.ops.load_library(library)
    if request.setup and (prepare := _pickling.load(request.setup, "cpu")[0]):
        prepare()
    _Search(job, request).run()


if __name__ == "__main__":
    die_with_caller(sys.stdin.fileno())
    main(_pickling.load(Path(sys.argv[1]), "cpu"))
