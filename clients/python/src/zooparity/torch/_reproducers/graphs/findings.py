"""In the caller's process: gives the findings in compiled code their scripts and their facts."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from zooparity.torch import _pickling
from zooparity.torch._activity import activity
from zooparity.torch._reproducers.graphs.jobs import Answer, Request
from zooparity.torch._reproducers.script import lines_of
from zooparity.v1.report_pb2 import Finding

_MOST_SEARCHES = 4
# The search keeps to its own limits, but cannot end a compilation or a kernel that is under way.
_MOST_SECONDS = 900


class GraphReproducers:
    """For the findings of one report. Those of one kernel share a script."""

    def __init__(self, setup: Path | None = None) -> None:
        self._setup = setup
        self._answers: dict[object, tuple[Answer, str]] = {}

    def write(self, finding: Finding, job: Path, path: Path) -> str:
        """`job` is the file of `save_job`. Returns the name of the script, if there is one."""
        key = finding.side, finding.implementation, finding.source
        if key not in self._answers and len(self._answers) == _MOST_SEARCHES:
            return ""
        if key not in self._answers:
            with tempfile.TemporaryDirectory(prefix="zooparity-") as folder:
                suspects = {(each.layer, each.source) for each in finding.fused_operations}
                answers = Path(folder, "answers")
                with activity("shrinking a compiled graph"):
                    answer = _search(
                        Request(
                            job, self._setup, lines_of(finding), finding.layer, suspects, answers
                        )
                    )
                if answer.script:
                    shutil.copyfile(answer.script, path)
            self._answers[key] = answer, path.name if answer.script else ""
        answer, name = self._answers[key]
        finding.compiler_pass = answer.compiler_pass
        for fact, text in answer.facts:
            finding.wording.facts.add(name=fact, text=text)
        return name


def _search(request: Request) -> Answer:
    if isinstance(refusal := _pickling.load(request.job, "cpu"), Answer):
        return refusal
    _pickling.save(request, path := request.answers.with_name("request"))
    _run("-m", "zooparity.torch._reproducers.graphs.search", path)
    if not request.answers.exists():
        return Answer.refusal("the process that tried its graph crashed or hung")
    answers: list[Answer] = _pickling.load(request.answers, "cpu")
    written = [each for each in answers if each.script] or answers
    first, last = written[0], written[-1]
    # A smaller graph may have failed only by what earlier tries left in memory. With `setup`, a
    # fault may need a patch that no script has.
    is_lost = first is not last and last.script and not request.setup and not _run(last.script)
    return first if is_lost else last


def _run(*arguments: Any) -> int:
    """Returns Python's exit code. The compiler's own processes end with it."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    quiet: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, env=environment, start_new_session=True, **quiet) as process:
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_MOST_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode
