"""The hooks of pytest. A report gains text and properties here, and never another outcome."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from zooparity._errors import Error
from zooparity._program import find_program
from zooparity._text import printable
from zooparity.torch._live.options import Options, labels_of
from zooparity.torch._triage.verdict import Verdict

if TYPE_CHECKING:
    from zooparity.torch._triage.seeds import Seeds

_CAUSE, _REASON = "zooparity", "zooparity_reason"
_OWN_PACKAGES = "zooparity", "zooparity.torch"
_MOST_RUNS = 10_000
_LONGEST_NAME = 120
# The time for all reruns of a test, in units of its own limit.
_TIMEOUT_FACTOR = 100


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._runs: int = config.getoption("zooparity_runs")
        self._folder: Path = config.invocation_params.dir / config.getoption("zooparity_reports")
        if not 1 <= self._runs <= _MOST_RUNS:
            raise pytest.UsageError(f"--zooparity-runs must be from 1 to {_MOST_RUNS}")
        try:
            find_program()
            self._options = Options(
                name="",
                unchecked=config.getoption("zooparity_unchecked"),
                server=config.getoption("zooparity_server"),
                labels=labels_of(config.getoption("zooparity_label")),
            ).prepared()
        except Error as error:
            raise pytest.UsageError(f"--zooparity: {error}") from error
        self._seeds: Seeds | None = None
        # The settings of pytest-timeout for the current test.
        self._timeout: Any = None
        self._is_in_test = self._is_rerunning = self._has_subtests = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        # The tests' own modules come first, as they may set variables that PyTorch reads.
        from zooparity.torch._triage.seeds import Seeds

        self._seeds, self._has_subtests = Seeds(), False
        try:
            with self._seeds.watching_entropy():
                return (yield)
        finally:
            self._timeout = None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any]
    ) -> Generator[None, object, object]:
        # A wider fixture is set up once, and a rerun must go on as if that had drawn its numbers.
        if self._seeds and fixturedef.scope == "function":
            self._seeds.checkpoint(fixturedef)
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        if self._seeds:
            self._seeds.checkpoint("call")
        self._is_in_test = True
        try:
            return (yield)
        finally:
            self._is_in_test = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # Only a subtest is reported while its test is still running.
        self._has_subtests |= self._is_in_test
        if report.failed and call.when == "call" and call.excinfo and not self._is_rerunning:
            _add(self._diagnose(item, call.excinfo), item, report)
        return report

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> None:
        self._timeout = settings

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        reports = [x for key, each in terminalreporter.stats.items() if "fail" in key for x in each]
        found = [(x.nodeid, dict(getattr(x, "user_properties", ()))) for x in reports]
        if lines := [
            f"{name} - {x[_CAUSE].upper()}: {x[_REASON]}" for name, x in found if _CAUSE in x
        ]:
            terminalreporter.section("zooparity")
            for line in dict.fromkeys(lines):
                terminalreporter.line(line)

    def _diagnose(self, item: pytest.Item, raised: pytest.ExceptionInfo[BaseException]) -> Verdict:
        from zooparity.torch._triage.diagnosis import Diagnosis
        from zooparity.torch._triage.reruns import Reruns, is_timeout

        if not isinstance(item, pytest.Function):
            return Verdict("no verdict", "only a test function or method can be run again")
        if self._has_subtests:
            return Verdict("no verdict", "a rerun would report its subtests twice; use parametrize")
        if any(x.frame.f_globals.get("__package__") in _OWN_PACKAGES for x in raised.traceback):
            return Verdict("no verdict", "zooparity raised this failure, which says what it found")
        if is_timeout(raised.value):
            return Verdict("no verdict", "it ran out of time, and a rerun might never end")
        if self._timeout is not None and not self._timeout.func_only:
            longer = self._timeout._replace(timeout=self._timeout.timeout * _TIMEOUT_FACTOR)
            item.ihook.pytest_timeout_cancel_timer(item=item)
            item.ihook.pytest_timeout_set_timer(item=item, settings=longer)
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and terminal.isatty:
            terminal.write_line(f"zooparity: rerunning {printable(item.nodeid)} under the audit")
        options = replace(self._options, name=item.nodeid)
        self._is_rerunning = True
        try:
            with (reruns := Reruns(item)).leaving_no_trace():
                folder = self._folder / _folder_name(item.nodeid)
                return Diagnosis(reruns, self._runs, options, folder).of(raised.value)
        except pytest.exit.Exception:
            raise
        # A timeout is raised as a failure. Whatever goes wrong, the session must go on.
        except (Exception, pytest.fail.Exception) as error:
            cause = str(error) if isinstance(error, Error) else repr(error)
            return Verdict("no verdict", cause)
        finally:
            self._is_rerunning = False


def _add(verdict: Verdict, item: pytest.Item, report: pytest.TestReport) -> None:
    lines = [printable(line) for line in (verdict.headline, *verdict.details)]
    failure: Any = report.longrepr
    if hasattr(failure, "addsection"):
        failure.addsection("zooparity", "\n".join(lines))
    else:
        report.longrepr = "\n".join([str(failure), *lines])
    # JUnit has this as the failure's message, which is all that some viewers show.
    if crash := getattr(failure, "reprcrash", None):
        crash.message += f"\nzooparity: {lines[0]}"
    properties = [(_CAUSE, verdict.cause), (_REASON, printable(verdict.reason))]
    for holder in (item, report):
        holder.user_properties[:] = [
            x for x in holder.user_properties if x[0] not in (_CAUSE, _REASON)
        ]
        holder.user_properties += properties


def _folder_name(test: str) -> str:
    """The digest keeps apart the tests whose names differ only in what is left out."""
    name = re.sub(r"\W+", "-", test.rpartition(".py::")[2], flags=re.ASCII).strip("-")
    return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(ascii(test).encode()).hexdigest()[:8]}"
