"""Runs a script as Python would, and reports on its chosen steps. It needs no PyTorch itself."""

from __future__ import annotations

import builtins
import os
import runpy
import shutil
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn
from unittest.mock import patch

from zooparity._errors import BadRequestError, Error
from zooparity._text import printable
from zooparity.torch._live.options import Options, own_rank
from zooparity.torch._live.samples import Samples
from zooparity.torch._scratch import lack_of_room
from zooparity.v1.report_pb2 import VERDICT_FAIL, VERDICT_PASS, Report

if TYPE_CHECKING:
    from zooparity.torch._live.recording import Recording
    from zooparity.torch._live.steps import Steps

PASSED, FAILED, BAD_INPUT, NO_VERDICT = range(4)
_CODES = {VERDICT_PASS: PASSED, VERDICT_FAIL: FAILED}

# The end of the chosen steps, if they go on for as long as the script does.
ENDLESS = sys.maxsize

_NO_STEP = (
    "the script ran no step on its main thread: it called no module that has parameters, and no "
    "optimiser. If it starts its own processes, run it with torchrun -m zooparity.torch; for other "
    "code, use `with zooparity.torch.audit():`"
)


class _Stop(BaseException):
    """Ends the script. A trainer would catch an Exception, and may take SystemExit for its own."""


@dataclass
class ScriptAudit:
    # The script's path or the module's name, and then its arguments.
    command: list[str]
    is_module: bool
    chosen: range
    stops: bool
    options: Options
    scratch: Path
    # If set, each chosen step is judged alone.
    samples: Samples | None
    _steps: Steps | None = field(default=None, init=False)
    _report: Report | None = field(default=None, init=False)
    _code: int = field(default=NO_VERDICT, init=False)
    _is_running: bool = field(default=False, init=False)
    _script_failure: str | None = field(default=None, init=False)

    def run(self) -> int:
        """Returns the exit code."""
        process = os.getpid()
        _after_import("torch", self._watch)
        self._is_running = True
        try:
            with patch.object(os, "_exit", partial(self._exit_at_once, os._exit, process)):
                _run_as_main(self.command, self.is_module)
        except _Stop:
            pass
        except BaseException as error:
            # A forked child of the script has no report to give.
            if os.getpid() != process or isinstance(error, KeyboardInterrupt):
                raise
            self._script_failure = _shown(error)
        self._is_running = False
        if os.getpid() != process:
            return PASSED
        was_reported = self._report is not None
        if self._steps:
            self._steps.finish()
        elif not self._script_failure:
            _say("NO VERDICT: the script did not import PyTorch")
        if self._report and (self.samples or (was_reported and not self.stops)):
            self._say_verdict(self._report)
        if self._script_failure is None or self._code == FAILED:
            return self._code
        _say(f"the script {self._script_failure}")
        return NO_VERDICT if self._steps and self._steps.ended else BAD_INPUT

    def _exit_at_once(self, leave: Callable[[int], NoReturn], process: int, code: int) -> NoReturn:
        """The script's own 0 would read as a pass."""
        if os.getpid() == process:
            if self._report is None:
                _say("NO VERDICT: the script called os._exit before its steps were judged")
                if self.samples:
                    self.samples.withdraw_pass()
            shutil.rmtree(self.scratch, ignore_errors=True)
            code = self._code or (NO_VERDICT if code else PASSED)
        leave(code)

    def _watch(self) -> None:
        from zooparity.torch._live.recording import Recording
        from zooparity.torch._live.steps import Steps

        keeps_tensors = self.options.reproducers is not None
        recording = partial(Recording, self.scratch / "trace", keeps_tensors, self.options.streams)
        on_sample = self._on_sample if self.samples else None
        self._steps = Steps(self.chosen, recording, self._on_done, not self.stops, on_sample)
        self._steps.install()

    def _on_sample(self, recording: Recording) -> bool:
        assert self.samples is not None
        earlier = self.samples.decisive
        report = self.samples.judge(recording, [])
        # One that has no verdict would mostly repeat the first such.
        if report.verdict == VERDICT_PASS or self.samples.decisive is earlier:
            _say(f"{report.headline.word.upper()}: {report.headline.reason}")
        else:
            self._show(report)
        return not self.samples.has_failed

    def _on_done(self) -> None:
        assert self._steps is not None
        try:
            if self._steps.failure:
                raise self._steps.failure
            self._report = self._judge(self._steps)
        except (Error, OSError) as error:
            _say(f"NO VERDICT: {lack_of_room(error, self.scratch.parent) or error}")
            self._code = BAD_INPUT if isinstance(error, BadRequestError) else NO_VERDICT
            if self.samples:
                self.samples.withdraw_pass()
        else:
            self._code = _CODES.get(self._report.verdict, NO_VERDICT)
        if self.stops and self._is_running:
            raise _Stop

    def _show(self, report: Report) -> None:
        rank = own_rank()
        # In one piece, since the ranks share a terminal.
        stream = sys.stderr if self.options.json == "-" else sys.stdout
        stream.write(f"{report}\n" if rank is None else f"Rank {rank}:\n{report}\n")
        stream.flush()

    def _judge(self, steps: Steps) -> Report:
        from zooparity.torch._live.verdicts import report_of

        recording, samples = steps.recording, self.samples
        recording.gaps += self._gaps(steps)
        if samples is None:
            self._show(report := report_of(recording, self.options, self._notes(steps)))
            return report
        if (recording.gaps or recording.steps) and not samples.has_failed:
            if not recording.steps:
                recording.sample = None
            self._show(samples.judge(recording, []))
        samples.finish()
        assert samples.decisive is not None
        return samples.decisive

    def _gaps(self, steps: Steps) -> Iterator[str]:
        audited = steps.recording.steps + (self.samples.judged if self.samples else 0)
        if self._script_failure:
            yield f"the script {self._script_failure}"
            return
        if not steps.ended:
            yield _NO_STEP
        elif audited < (1 if self.chosen.stop == ENDLESS else len(self.chosen)):
            flags = f"--skip {self.chosen.start}"
            flags += f" --every {self.chosen.step}" if self.samples else ""
            flags += f" --steps {len(self.chosen)}" if self.chosen.stop != ENDLESS else ""
            needed = self.chosen[0 if self.chosen.stop == ENDLESS else -1] + 1
            yield f"the script ended after {_counted(steps.ended)}, and {flags} needs {needed}"
        if steps.is_training and not steps.has_updated:
            yield "the script trains, but no optimiser stepped in its process"

    def _notes(self, steps: Steps) -> list[str]:
        first = self.chosen.start
        notes = [f"Step 0 of this report is step {first} of the script."] if first else []
        if steps.ended and not steps.is_training:
            notes.append("The script uses no optimiser, so each call of its model began a step.")
        if steps.has_updated and (idle := len(steps.optimizers - steps.audited_optimizers)):
            notes.append(
                f"{idle} of the script's {len(steps.optimizers)} optimisers made no update in "
                "these steps. Each update ends a step, so raise --steps to audit theirs."
            )
        return notes

    def _say_verdict(self, report: Report) -> None:
        """Again at the end, since the script may have written pages after it."""
        first, last, headline = self.chosen[0], self.chosen[-1], report.headline
        if not self.samples:
            steps = f"step {first}" if first == last else f"steps {first} to {last}"
            _say(f"{headline.word.upper()} for {steps} of the script: {headline.reason}")
            return
        sample = _counted(self.samples.judged)
        if self.chosen.step > 1:
            sample = f"a sample of {sample}, one in {self.chosen.step}"
        reason = "no other was audited" if report.verdict == VERDICT_PASS else headline.reason
        _say(f"{headline.word.upper()} for {sample}: {reason}")
        if self._steps and (idle := len(self._steps.optimizers - self._steps.audited_optimizers)):
            _say(f"{idle} of the script's optimisers made no update in the sample")


def _counted(steps: int) -> str:
    return f"{steps} step{'s' * (steps != 1)}"


def _say(text: str) -> None:
    rank = own_rank()
    sys.stderr.write(f"zooparity{'' if rank is None else f' (rank {rank})'}: {printable(text)}\n")


def _shown(error: BaseException) -> str | None:
    """Prints what Python would. Returns how the script failed, if it did."""
    if isinstance(error, SystemExit):
        if not isinstance(error.code, int | None):
            print(error.code, file=sys.stderr)
        code = error.code if isinstance(error.code, int | None) else 1
        return f"exited with {code}" if code else None
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    return f"raised {type(error).__name__}"


def _run_as_main(command: list[str], is_module: bool) -> None:
    sys.argv = list(command)
    if is_module:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
        return
    # Unlike that of `runpy`, this module stays, for the script's threads and exit handlers.
    path, main = os.path.abspath(command[0]), ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    sys.modules["__main__"] = main
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def _after_import(package: str, action: Callable[[], None]) -> None:
    """The script imports it, after setting any variables that it reads, such as OMP_NUM_THREADS."""

    class Finder(MetaPathFinder):
        is_searching = False

        def find_spec(
            self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
        ) -> ModuleSpec | None:
            if name != package or self.is_searching:
                return None
            self.is_searching = True
            try:
                spec: Any = find_spec(name)
            finally:
                self.is_searching = False
            if spec is None:
                return None
            execute = spec.loader.exec_module

            # A library may ask for the spec only to see whether the package is there.
            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                sys.meta_path.remove(self)
                action()

            spec.loader.exec_module = execute_and_act
            return spec  # type: ignore[no-any-return]

    if package in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, Finder())
