"""Prepares a suite for a server, and follows it there."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from google.protobuf import json_format

from zooparity._connection import Connection
from zooparity._errors import BadRequestError, Error, NoVerdictError, reading
from zooparity._files import named_files, open_file
from zooparity._flags import StrPath
from zooparity._progress import OnProgress
from zooparity._text import printable
from zooparity._uploads import upload_files
from zooparity.v1 import service_pb2 as api
from zooparity.v1.report_pb2 import Comparison
from zooparity.v1.suite_pb2 import SuiteReport

# Those that YAML allows.
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


def expand_file(connection: Connection, choice: api.RunSuiteRequest) -> api.RunSuiteRequest:
    """Has the server read the YAML file at `choice.path`, and returns a request with its cases.

    The server is not trusted to say which files to upload, so the YAML must name each of them.
    """
    with open_file(choice.path) as file:
        choice.files[choice.path] = text = file.read()
    suite = connection.call(connection.stub.ExpandSuite, choice)
    folder = os.path.join(os.path.dirname(choice.path), "")
    for path in {path for case in suite.cases for path in named_files(case)}:
        written = path.removeprefix(folder)
        is_as_written = os.path.normpath(os.path.join(folder, written)) == os.path.normpath(path)
        if not is_as_written or not any(written.encode(each) in text for each in _ENCODINGS):
            raise BadRequestError(
                f"the server asked for {path!r}, which {choice.path} does not name"
            )
    return api.RunSuiteRequest(suite=suite)


def upload_cases(
    connection: Connection, request: api.RunSuiteRequest, on_progress: OnProgress
) -> None:
    """A case with a file that cannot be sent is refused, and the others still run."""
    uploaded: dict[tuple[str, ...], Comparison] = {}
    for index, case in enumerate(request.suite.cases):
        files = (case.model, case.weights, *named_files(case))
        try:
            if files not in uploaded:
                upload_files(connection, case, on_progress)
                uploaded[files] = case
            case.uploads.update(dict(uploaded[files].uploads))
        except BadRequestError as error:
            request.refusals[index] = printable(str(error))


def read_baseline(path: StrPath) -> SuiteReport:
    with reading(os.fspath(path)):
        text = Path(path).read_bytes()
    try:
        report = json_format.Parse(text, SuiteReport(), ignore_unknown_fields=True)
    except (json_format.ParseError, UnicodeDecodeError) as error:
        raise BadRequestError(f"{path}: is not a suite's report in JSON: {error}") from None
    if not report.cases:
        raise BadRequestError(f"{path}: is not a suite's report, since it has no cases")
    return report


def follow(events: Iterator[api.SuiteEvent], on_progress: OnProgress) -> api.SuiteEvent:
    """Returns the last event, without waiting for a status that would tell of the gate."""
    for event in events:
        suite = event.suite
        if suite.suite_id and event.HasField("result"):
            return event
        if suite.suite_id:
            number = min(suite.ended_cases + 1, suite.cases)
            activity = f"case {number} of {suite.cases}: {suite.progress.activity}"
            on_progress(api.Progress(activity=activity, done=suite.ended_cases, total=suite.cases))
    raise NoVerdictError("the server stopped reporting on the suite")


def submit(connection: Connection, request: api.RunSuiteRequest) -> api.SuiteRun:
    def first(events: Iterator[api.SuiteEvent]) -> api.SuiteRun:
        for event in events:
            if event.HasField("suite"):
                return event.suite
        raise NoVerdictError("the server did not say what became of the suite")

    return connection.stream(connection.stub.RunSuite, request, first)


def refuse_cases(connection: Connection, request: api.RunSuiteRequest, error: Exception) -> None:
    """Tells the server of a suite that cannot begin, or it would go on showing its last pass."""
    with suppress(Error):
        for case in request.suite.cases:
            refused = api.SubmitRunRequest(comparison=case, refusal=printable(str(error)))
            with suppress(BadRequestError):
                connection.call(connection.stub.SubmitRun, refused)
