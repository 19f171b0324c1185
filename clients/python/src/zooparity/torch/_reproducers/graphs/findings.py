"""In the caller's process: gives the findings in compiled code their scripts and their facts."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from zooparity.torch import _pickling
from zooparity.torch._activity import activity
from zooparity.torch._capture.events import KERNEL
from zooparity.torch._reproducers.graphs.jobs import Answer, Request
from zooparity.torch._reproducers.script import lines_of
from zooparity.v1.report_pb2 import Finding

# For all the graphs of a report: shrinking, bisecting, and trying out their scripts.
_MOST_SECONDS = 240
_LEAST_SECONDS = 30


class GraphReproducers:
    """For the findings of one report. Those of one fault share a script."""

    def __init__(self, setup: Path | None = None) -> None:
        self._setup = setup
        self._seconds_left: float = _MOST_SECONDS
        self._answers: list[tuple[Finding, Answer, str]] = []

    def write(self, finding: Finding, job: Path, path: Path) -> str:
        """`job` is the file of `save_job`. Returns the name of the script, if there is one."""
        known = next((x for x in self._answers if _is_same_fault(x[0], finding)), None)
        if known is None:
            answer = self._answer(finding, job, path)
            self._answers.append(known := (finding, answer, path.name if answer.script else ""))
        _, answer, name = known
        finding.compiler_pass = answer.compiler_pass
        for fact, text in answer.facts:
            finding.wording.facts.add(name=fact, text=text)
        return name

    def _answer(self, finding: Finding, job: Path, path: Path) -> Answer:
        if self._seconds_left < _LEAST_SECONDS:
            return Answer.refusal(f"earlier findings used up the {_MOST_SECONDS} s for graphs")
        deadline = time.monotonic() + self._seconds_left
        words = lines_of(finding), finding.layer, _lines_in(finding)
        with tempfile.TemporaryDirectory(prefix="zooparity-") as folder:
            with activity("shrinking a compiled graph"):
                answer = _search(Request(job, self._setup, *words, Path(folder, "all"), deadline))
            if answer.script:
                shutil.copyfile(answer.script, path)
        self._seconds_left = deadline - time.monotonic()
        return answer


def _lines_in(finding: Finding) -> set[tuple[str, str]]:
    return {(each.layer, each.source) for each in finding.fused_operations}


def _is_same_fault(first: Finding, later: Finding) -> bool:
    """Whether they are results of one kernel, or the later one is of a graph that has it."""
    is_same_kernel = (first.implementation, first.source) == (later.implementation, later.source)
    follows = later.op != KERNEL and bool(_lines_in(first)) and _lines_in(first) <= _lines_in(later)
    return first.side == later.side and (is_same_kernel or follows)


def _search(request: Request) -> Answer:
    if isinstance(refusal := _pickling.load(request.job, "cpu"), Answer):
        return refusal
    _pickling.save(request, path := request.answers.with_name("request"))
    log = request.answers.with_name("log")
    code = _run(request.deadline, log, "-m", "zooparity.torch._reproducers.graphs.search", path)
    if not request.answers.exists():
        last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
        end = f"failed: {last_words}" if code > 0 else "crashed"
        end = "ran out of time" if time.monotonic() >= request.deadline else end
        return Answer.refusal(f"the process that tried its graph {end}")
    answers: list[Answer] = _pickling.load(request.answers, "cpu")
    written = [each for each in answers if each.script] or answers
    first, last = written[0], written[-1]
    # A smaller graph may have failed only by what earlier tries left in memory. With `setup`, a
    # fault may need a patch that no script has.
    is_in_doubt = first is not last and last.script and not request.setup
    return first if is_in_doubt and _run(request.deadline, log, last.script) == 0 else last


def _run(deadline: float, log: Path, *arguments: Any) -> int:
    """Returns Python's exit code. The compiler's own processes end with it."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # The search ends when its standard input is closed.
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [sys.executable, *arguments],
            env=environment,
            stderr=errors,
            start_new_session=True,
            **pipes,
        ) as process,
    ):
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode
