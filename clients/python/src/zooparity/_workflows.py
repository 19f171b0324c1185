"""The calls that take many runs: suites, sweeps and shrinking."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Literal

from zooparity import _suites
from zooparity._connection import Connection
from zooparity._errors import BadRequestError, Error, NoVerdictError, UnavailableError
from zooparity._files import local_files
from zooparity._flags import StrPath, build_request
from zooparity._outputs import prepare_outputs, write_json, write_text
from zooparity._progress import OnProgress, showing
from zooparity._uploads import upload_files
from zooparity.v1 import service_pb2 as api
from zooparity.v1.suite_pb2 import Outcome, Suite, SuiteReport
from zooparity.v1.sweep_pb2 import SweepReport

OutcomeWord = Literal["pass", "tolerated", "no-verdict", "refused", "over-budget", "fail"]

# Whoever interrupts a run does not want to wait for a server that is away.
ABANDON_SECONDS = 10
LARGEST_PAGE = 500


class Workflows:
    """That part of `Client`."""

    _connection: Connection
    _address: str

    def run_suite(
        self,
        suite: StrPath | Suite,
        *,
        only: str | Iterable[str] = (),
        backend: str | Iterable[str] | None = None,
        labels: Mapping[str, str] | None = None,
        baseline: StrPath | SuiteReport | None = None,
        baseline_branch: str | None = None,
        fail_on: Literal["any", "new"] = "any",
        request_id: str | None = None,
        no_upload: bool = False,
        json: StrPath | None = None,
        junit: StrPath | None = None,
        markdown: StrPath | None = None,
        progress: OnProgress | bool = True,
    ) -> api.SuiteResult:
        """Uploads the files, runs each case, and returns the result, whatever the gate says.

        `suite` is a YAML file or the message. The keywords are the flags of `zooparity suite`.
        KeyboardInterrupt, or an exception from `progress`, cancels the suite.
        """
        if fail_on not in ("any", "new"):
            raise BadRequestError(f"fail_on must be 'any' or 'new': {fail_on!r}")
        if baseline is not None and baseline_branch is not None:
            raise TypeError("give baseline or baseline_branch, not both")
        choice = api.RunSuiteRequest(
            only=[only] if isinstance(only, str) else only,
            overrides=build_request(None, {"backend": _listed(backend)}).comparison,
            labels=labels,
        )
        request = self._expand(suite, choice, baseline, (json, junit, markdown))
        if baseline_branch is not None:
            request.baseline_branch = baseline_branch
        request.fail_on_new = fail_on == "new"
        request.request_id = request_id or str(uuid.uuid4())
        request.server = self._address
        with showing(progress) as on_progress:
            if not no_upload:
                _suites.upload_cases(self._connection, request, on_progress)
            result = self._run_suite_to_end(request, on_progress).result
        if json is not None:
            write_json(result.report, json)
        for text, path in ((result.junit, junit), (result.markdown, markdown)):
            if path is not None:
                write_text(text, path)
        return result

    def watch_suite(self, suite_id: str, *, progress: OnProgress | bool = True) -> api.SuiteEvent:
        """Waits for a suite to end, and returns it as `suite` does. It goes on if interrupted."""
        with showing(progress) as on_progress:
            return self._connection.stream(
                self._connection.stub.WatchSuite,
                api.SuiteId(suite_id=suite_id),
                lambda events: _suites.follow(events, on_progress),
            )

    def suite(self, suite_id: str) -> api.SuiteEvent:
        """A suite as it is now: its state in `suite`, and its `result` so far."""
        return self._connection.call(self._connection.stub.GetSuite, api.SuiteId(suite_id=suite_id))

    def cancel_suite(self, suite_id: str) -> api.SuiteRun:
        """Stops a suite, and returns it once it has ended. An ended suite is left as it is."""
        request = api.SuiteId(suite_id=suite_id)
        return self._connection.call(self._connection.stub.CancelSuite, request)

    def suites(
        self,
        *,
        name: str | None = None,
        outcome: OutcomeWord | None = None,
        labels: Mapping[str, str] | None = None,
        limit: int | None = 20,
    ) -> list[api.SuiteRun]:
        """The newest suites that match all that is given; with `limit=None`, all of them."""
        request = api.ListSuitesRequest(name=name or "", labels=labels)
        if outcome is not None:
            try:
                request.outcome = Outcome.Value("OUTCOME_" + outcome.upper().replace("-", "_"))
            except ValueError:
                raise BadRequestError(
                    "outcome must be pass, tolerated, no-verdict, refused, over-budget or fail: "
                    + repr(outcome)
                ) from None
        suites: list[api.SuiteRun] = []
        while limit is None or len(suites) < limit:
            request.page_size = min(LARGEST_PAGE, limit - len(suites) if limit else LARGEST_PAGE)
            page = self._connection.call(self._connection.stub.ListSuites, request)
            suites += page.suites
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        return suites

    def sweep(
        self,
        model: StrPath | None = None,
        *,
        backend: str | Iterable[str] | None = None,
        seed: int | None = None,
        batch: int | None = None,
        image_size: int | None = None,
        classes: int | None = None,
        mode: Literal["training", "inference"] | None = None,
        repeat: int | None = None,
        stress: bool | None = None,
        timeout: float | None = None,
        seconds: float | None = None,
        layers: int | None = None,
        kind: str | Iterable[str] | None = None,
        progress: OnProgress | bool = True,
    ) -> SweepReport:
        """Audits each implementation on a model's operations or, without a model, on drawn ones.

        The keywords are the flags of `zooparity sweep`.
        """
        comparison = build_request(
            model,
            {
                "backend": _listed(backend),
                "seed": seed,
                "batch": batch,
                "image_size": image_size,
                "classes": classes,
                "mode": mode,
                "repeat": repeat,
                "stress": stress,
                "timeout": timeout,
            },
        ).comparison
        found: list[str] = []

        def follow(events: Iterator[api.SweepEvent]) -> SweepReport:
            # A second sweep might not meet the same race, and would then pass.
            if found:
                raise NoVerdictError(f"the server went away after run {found[0]} had found a bug")
            for event in events:
                if event.HasField("report"):
                    return event.report
                if event.HasField("bug"):
                    found.append(event.bug.run_id)
                else:
                    on_progress(event.progress)
            raise NoVerdictError("the server stopped reporting on the sweep")

        with showing(progress) as on_progress:
            upload_files(self._connection, comparison, on_progress)
            request = api.SweepRequest(
                comparison=comparison,
                random=model is None,
                seconds=seconds,
                layers=layers,
                kinds=_listed(kind),
            )
            return self._connection.stream(self._connection.stub.Sweep, request, follow)

    def shrink(
        self, run_id: str, reproducer: str = "", *, progress: OnProgress | bool = True
    ) -> api.Shrunk:
        """Finds the smallest shape at which an operation of a failed run still fails.

        `reproducer` is that of a finding, by default the first. The result names the run that has
        the smaller report and reproducer.
        """

        def follow(events: Iterator[api.ShrinkEvent]) -> api.Shrunk:
            for event in events:
                if event.HasField("shrunk"):
                    return event.shrunk
                on_progress(event.progress)
            raise NoVerdictError("the server stopped reporting on the shrinking")

        request = api.ShrinkRequest(run_id=run_id, reproducer=reproducer)
        with showing(progress) as on_progress:
            return self._connection.stream(self._connection.stub.Shrink, request, follow)

    def _expand(
        self,
        suite: StrPath | Suite,
        choice: api.RunSuiteRequest,
        baseline: StrPath | SuiteReport | None,
        outputs: tuple[StrPath | None, ...],
    ) -> api.RunSuiteRequest:
        """Gives the request its cases and baseline. Whatever happens, no earlier report is left."""
        inputs = [
            os.fspath(each) for each in (suite, baseline) if isinstance(each, str | os.PathLike)
        ]
        request = api.RunSuiteRequest()
        try:
            try:
                if isinstance(suite, Suite):
                    choice.suite.CopyFrom(suite)
                    expand = self._connection.stub.ExpandSuite
                    request.suite.CopyFrom(self._connection.call(expand, choice))
                else:
                    choice.path = os.fspath(suite)
                    request = _suites.expand_file(self._connection, choice)
                for case in request.suite.cases:
                    with suppress(BadRequestError):
                        inputs += local_files(case)
            finally:
                prepare_outputs(*outputs, inputs=set(inputs))
            if baseline is not None:
                request.baseline_report.CopyFrom(
                    baseline
                    if isinstance(baseline, SuiteReport)
                    else _suites.read_baseline(baseline)
                )
        except BadRequestError as error:
            _suites.refuse_cases(self._connection, request, error)
            raise
        return request

    def _run_suite_to_end(
        self, request: api.RunSuiteRequest, on_progress: OnProgress
    ) -> api.SuiteEvent:
        suite_id = _suites.submit(self._connection, request).suite_id
        try:
            return self.watch_suite(suite_id, progress=on_progress)
        except UnavailableError as error:
            raise UnavailableError(f"lost sight of suite {suite_id}: {error}") from None
        except BadRequestError as error:
            # A server without a state folder forgets its suites when it restarts.
            raise NoVerdictError(f"lost sight of suite {suite_id}: {error}") from None
        except Error:
            raise
        except BaseException:
            with suppress(Error):
                cancel = self._connection.stub.CancelSuite
                self._connection.call_once(cancel, api.SuiteId(suite_id=suite_id), ABANDON_SECONDS)
            raise


def _listed(words: str | Iterable[str] | None) -> list[str] | None:
    return None if words is None else [words] if isinstance(words, str) else list(words)
