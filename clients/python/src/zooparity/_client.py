"""The calls of a zooparity service."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from zooparity._connection import Connection
from zooparity._credentials import find_tls, find_token
from zooparity._display import remember
from zooparity._errors import BadRequestError, Error, NoVerdictError, UnavailableError
from zooparity._flags import Flags, StrPath, build_request
from zooparity._outputs import prepare_outputs, write_json, write_whole
from zooparity._progress import OnProgress, showing
from zooparity._text import printable
from zooparity._uploads import upload_files
from zooparity._workflows import ABANDON_SECONDS, LARGEST_PAGE, Workflows
from zooparity.v1 import service_pb2 as api
from zooparity.v1.report_pb2 import Gate, Report

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Client(Workflows):
    """A connection to `zooparity serve`, made at the first call. Threads may share it.

    Args:
        address: HOST:PORT.
        token, token_file: a bearer token, or a file with one. Default: $ZOOPARITY_TOKEN.
        tls: use TLS, with gRPC's own root certificates unless `tls_ca` gives others.
        tls_ca, tls_cert, tls_key: PEM files, any of which turns TLS on; the last two are for
            mutual TLS. Defaults: $ZOOPARITY_TLS_CA, $ZOOPARITY_TLS_CERT, $ZOOPARITY_TLS_KEY.
        wait: seconds to wait for a server that is away. Default: 300 once it has answered, and 0
            before that.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:7460",
        *,
        token: str | None = None,
        token_file: StrPath | None = None,
        tls: bool = False,
        tls_ca: StrPath | None = None,
        tls_cert: StrPath | None = None,
        tls_key: StrPath | None = None,
        wait: float | None = None,
    ) -> None:
        self._connection = Connection(
            address, find_tls(tls, tls_ca, tls_cert, tls_key), find_token(token, token_file), wait
        )
        self._address = address
        self._stub = self._connection.stub

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Runs that were submitted go on."""
        self._connection.close()

    def compare(
        self,
        model: StrPath | None = None,
        *,
        json: StrPath | None = None,
        reproducers: StrPath | None = None,
        progress: OnProgress | bool = True,
        **flags: Unpack[Flags],
    ) -> Report:
        """Uploads the files, runs the comparison, and returns its report, whatever the verdict.

        KeyboardInterrupt, or an exception from `progress`, cancels the run.

        Args:
            model: a name of the zoo, an ONNX file or an MXNet symbol.
            json: also write the report to this file; "-" is standard output. An earlier file is
                removed first, so none is left if the call raises.
            reproducers: save each failing operation in this folder.
            progress: a callback; True for a line on a terminal; False for nothing.

        Raises:
            BadRequestError: the request or a file is bad.
            NoVerdictError: the run has no report, or the server is unavailable.
        """
        prepare_outputs(json, inputs=_inputs_of(model, flags))
        with showing(progress) as on_progress:
            run = self._run_to_end(self._prepare(model, flags, on_progress), on_progress)
        report = self._report_of(run, json)
        if reproducers is not None:
            try:
                self.save_reproducers(report, reproducers)
            except BadRequestError as error:
                # A server that is short of space must not cost the caller the report.
                if not self.run(report.run_id).reproducers_dropped:
                    raise
                warnings.warn(str(error), stacklevel=2)
        return report

    def submit(
        self,
        model: StrPath | None = None,
        *,
        progress: OnProgress | bool = True,
        **flags: Unpack[Flags],
    ) -> api.Run:
        """As `compare`, but returns as soon as the run is queued."""
        with showing(progress) as on_progress:
            request = self._prepare(model, flags, on_progress)
        return self._connection.call(self._stub.SubmitRun, request)

    def watch(self, run_id: str, *, progress: OnProgress | bool = True) -> api.Run:
        """Waits for a run to end, and returns it. An interruption leaves it running."""

        def follow(changes: Iterator[api.Run]) -> api.Run:
            for run in changes:
                if run.HasField("ended"):
                    return run
                on_progress(run.progress)
            raise NoVerdictError(f"the server stopped reporting on run {run_id}")

        request = api.WatchRunRequest(run_id=run_id)
        try:
            with showing(progress) as on_progress:
                return self._connection.stream(self._stub.WatchRun, request, follow)
        except UnavailableError as error:
            raise UnavailableError(f"lost sight of run {run_id}: {error}") from None

    def run(self, run_id: str) -> api.Run:
        """A run as it is now."""
        return self._connection.call(self._stub.GetRun, api.GetRunRequest(run_id=run_id))

    def report(self, run_id: str, *, json: StrPath | None = None) -> Report:
        """A finished run's report. For any other run it raises as `compare` does."""
        prepare_outputs(json)
        return self._report_of(self.run(run_id), json)

    def cancel(self, run_id: str) -> api.Run:
        """Stops a run, and returns it once it has ended. An ended run is left as it is."""
        return self._connection.call(self._stub.CancelRun, api.CancelRunRequest(run_id=run_id))

    def runs(
        self,
        *,
        model: str | None = None,
        verdict: Literal["pass", "fail", "over-budget", "inconclusive", "refused", "cancelled"]
        | None = None,
        gate: Literal["passed", "tolerated", "over-budget", "failed", "no-verdict"] | None = None,
        labels: Mapping[str, str] | None = None,
        suite: str | None = None,
        limit: int | None = 20,
    ) -> list[api.Run]:
        """The newest runs that match all that is given; with `limit=None`, all of them."""
        request = api.ListRunsRequest(
            model=model or "",
            verdict=(verdict or "").replace("-", "_"),
            labels=dict(labels or {}),
            suite=suite or "",
        )
        if gate is not None:
            try:
                request.gate = Gate.Value("GATE_" + gate.upper().replace("-", "_"))
            except ValueError:
                raise BadRequestError(
                    f"gate must be passed, tolerated, over-budget, failed or no-verdict: {gate!r}"
                ) from None
        runs: list[api.Run] = []
        while limit is None or len(runs) < limit:
            wanted = LARGEST_PAGE if limit is None else limit - len(runs)
            request.page_size = min(wanted, LARGEST_PAGE)
            page = self._connection.call(self._stub.ListRuns, request)
            runs += page.runs
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        return runs

    def diff(self, before: str, after: str) -> api.DiffRunsResponse:
        """What changed from one finished run to another, as `diff` and as `text`."""
        request = api.DiffRunsRequest(before=before, after=after)
        return self._connection.call(self._stub.DiffRuns, request)

    def save_reproducers(self, report: Report, folder: StrPath) -> list[Path]:
        """Saves each failing operation for `zooparity replay`, and returns the files."""
        names = dict.fromkeys(finding.reproducer for finding in report.findings)
        return [self._save_reproducer(report.run_id, name, folder) for name in names if name]

    def models(self, name: str = "") -> list[api.Model]:
        """The zoo; or the one model of that name, with its layers."""
        request = api.ListModelsRequest(name=name)
        return list(self._connection.call(self._stub.ListModels, request).models)

    def backends(self) -> list[api.BackendInfo]:
        """Each backend, its keys, and whether it can run on the server's machine."""
        request = api.ListBackendsRequest()
        return list(self._connection.call(self._stub.ListBackends, request).backends)

    def hosts(self) -> list[api.Host]:
        """The hosts of the server's fleet, by name; none if it has no fleet."""
        return list(self._connection.call(self._stub.ListHosts, api.ListHostsRequest()).hosts)

    def drain(self, host: str) -> api.Host:
        """The host finishes what it has, and then takes only the runs that name it."""
        return self._connection.call(self._stub.DrainHost, api.DrainHostRequest(name=host))

    def resume(self, host: str) -> api.Host:
        """Ends the draining of a host, and any suspicion of it."""
        request = api.DrainHostRequest(name=host, resume=True)
        return self._connection.call(self._stub.DrainHost, request)

    def _prepare(
        self, model: StrPath | None, flags: Flags, on_progress: OnProgress
    ) -> api.SubmitRunRequest:
        request = build_request(model, flags)
        if not flags.get("no_upload"):
            try:
                upload_files(self._connection, request.comparison, on_progress)
            except BadRequestError as error:
                self._refuse(request, error)
                raise
        return request

    def _refuse(self, request: api.SubmitRunRequest, error: Exception) -> None:
        """Tells the server of a suite's case that cannot run, or it would go on showing a pass."""
        if request.comparison.suite:
            refused = api.SubmitRunRequest(
                comparison=request.comparison, refusal=printable(str(error))
            )
            with suppress(Error):
                self._connection.call_once(self._stub.SubmitRun, refused, ABANDON_SECONDS)

    def _run_to_end(self, request: api.SubmitRunRequest, on_progress: OnProgress) -> api.Run:
        run_id = None
        try:
            run_id = self._connection.call(self._stub.SubmitRun, request).run_id
            return self.watch(run_id, progress=on_progress)
        except Error:
            raise
        except BaseException:
            self._abandon(request, run_id)
            raise

    def _abandon(self, request: api.SubmitRunRequest, run_id: str | None) -> None:
        call = self._connection.call_once
        with suppress(Error):
            # An interrupted submission may have arrived. Its request id leads to its run.
            run_id = run_id or call(self._stub.SubmitRun, request, ABANDON_SECONDS).run_id
            call(self._stub.CancelRun, api.CancelRunRequest(run_id=run_id), ABANDON_SECONDS)

    def _report_of(self, run: api.Run, json: StrPath | None) -> Report:
        if run.state == api.RUN_STATE_REFUSED:
            raise BadRequestError(run.reason)
        if run.state != api.RUN_STATE_FINISHED:
            reason = run.reason if run.HasField("ended") else "it has not ended"
            raise NoVerdictError(f"run {run.run_id} has no verdict: {reason}")
        request = api.GetReportRequest(run_id=run.run_id)
        report = self._connection.stream(self._stub.GetReport, request, _merged)
        if json is not None:
            write_json(report, json)
        remember(report, lambda html: self._render(run.run_id, html))
        return report

    def _render(self, run_id: str, html: bool) -> str:
        """A server that has gone since it sent the report is not waited for."""
        return self._connection.stream_once(
            self._stub.RenderReport,
            api.RenderReportRequest(run_id=run_id, html=html, server=self._address),
            lambda parts: b"".join(part.data for part in parts).decode(errors="replace"),
        )

    def _save_reproducer(self, run_id: str, name: str, folder: StrPath) -> Path:
        # The server chooses a name, and never a folder.
        path = Path(folder, Path(f"{run_id}-{name}").name)
        self._connection.stream(
            self._stub.GetReproducer,
            api.GetReproducerRequest(run_id=run_id, name=name),
            lambda parts: write_whole(path, (part.data for part in parts)),
        )
        return path


def _merged(parts: Iterator[Report]) -> Report:
    report = Report()
    for part in parts:
        report.MergeFrom(part)
    return report


def _inputs_of(model: StrPath | None, flags: Flags) -> list[str]:
    """Any value that might name a file, without the prefix of a side."""
    values = [model, *flags.values()]
    flat = [
        each for value in values for each in (value if isinstance(value, list | tuple) else [value])
    ]
    return [
        os.fspath(each).removeprefix("trace:")
        for each in flat
        if isinstance(each, str | os.PathLike)
    ]
