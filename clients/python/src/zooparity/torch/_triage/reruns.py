"""Runs a test again, between its first failure and its teardown, and out of the reports' sight."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Literal

import pytest

from zooparity._errors import NoVerdictError
from zooparity.torch._capture.modes import without_modes
from zooparity.torch._generators import States
from zooparity.torch._triage.failures import first_line
from zooparity.torch._triage.snapshot import keeping_tensors

_When = Literal["setup", "call", "teardown"]


class Reruns:
    """Each leaves the test set up, so that pytest's own teardown can follow any of them."""

    def __init__(self, item: pytest.Function) -> None:
        self._item = item

    @contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        """The report, and later tests, get what they would have got without the reruns."""
        item, states = self._item, States.now()
        output, properties = list(item._report_sections), list(item.user_properties)
        try:
            with warnings.catch_warnings(record=True), keeping_tensors():
                yield
        finally:
            item._report_sections[:], item.user_properties[:] = output, properties
            states.restore()

    def run(self, around: Callable[[], AbstractContextManager[object]]) -> BaseException | None:
        """Returns what the test raised. Its own fixtures are made anew, inside `around`."""
        item, hooks = self._item, self._item.ihook
        # The fixtures of the class, the module and the session stay.
        teardown = partial(hooks.pytest_runtest_teardown, item=item, nextitem=item.parent)
        calls = [_call(teardown, "teardown")]
        item._initrequest()
        if item.cls is not None:
            vars(item).pop("_instance", None)
            item._obj = None

        def perform(hook: Callable[..., None], when: _When) -> None:
            calls.append(_call(partial(hook, item=item), when))
            # A case of unittest hands over its exception only here.
            with without_modes():
                hooks.pytest_runtest_makereport(item=item, call=calls[-1])

        try:
            with around():
                perform(hooks.pytest_runtest_setup, "setup")
                if not any(each.excinfo for each in calls):
                    perform(hooks.pytest_runtest_call, "call")
        finally:
            if len(calls) == 1:
                perform(hooks.pytest_runtest_setup, "setup")
        for call in calls:
            if call.excinfo and is_timeout(call.excinfo.value):
                raise NoVerdictError("its reruns ran out of time")
            if call.excinfo and call.when != "call":
                raise NoVerdictError(
                    f"it cannot be run again, as its {call.when} raised "
                    f"{first_line(call.excinfo.value)}"
                )
        return calls[-1].excinfo.value if calls[-1].excinfo else None


def is_timeout(error: BaseException) -> bool:
    """As pytest-timeout raises it."""
    return isinstance(error, pytest.fail.Exception) and str(error).startswith("Timeout")


def _call(hook: Callable[[], None], when: _When) -> pytest.CallInfo[None]:
    return pytest.CallInfo.from_call(hook, when, (pytest.exit.Exception, KeyboardInterrupt))
