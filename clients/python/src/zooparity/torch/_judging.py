"""Has traces judged: by a server, or else by the command line."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from subprocess import PIPE, Popen

from zooparity._client import Client
from zooparity._errors import BadRequestError, Error, NoVerdictError
from zooparity._flags import Flags, build_request
from zooparity._program import find_program
from zooparity._releases import compare_releases
from zooparity.torch._activity import activity
from zooparity.torch._workers.process import with_huge_pages
from zooparity.v1.report_pb2 import Report

_BAD_INPUT = 2

# Gives the report, once the traces are whole.
Judge = Callable[[], Report]


@contextmanager
def judge_here(traces: Sequence[Path], flags: Sequence[str]) -> Iterator[Judge]:
    """The program starts now, and waits to be asked."""
    sides = [f"--backend=trace:{trace}" for trace in traces]
    command = [find_program(), "compare", "--after-input", "--protobuf=-", *sides, *flags]
    with Popen(command, env=with_huge_pages(), stdin=PIPE, stdout=PIPE, stderr=PIPE) as program:

        def report() -> Report:
            with activity("judging"):
                output, errors = program.communicate(b"\n")
            complaints = errors.decode(errors="replace").strip()
            # After a signal it may be cut short, and still parse.
            if output and program.returncode >= 0:
                judged = Report.FromString(output)
                compare_releases(command[0], judged.zooparity_version)
                # The report is whole, but a file of it may be lost.
                for lost in re.findall("(?m)^zooparity: (cannot write .*)", complaints):
                    warnings.warn(lost, stacklevel=2)
                return judged
            cause = (
                complaints or f"{command[0]} gave no report, and the exit code {program.returncode}"
            )
            raise (BadRequestError if program.returncode == _BAD_INPUT else NoVerdictError)(cause)

        try:
            yield report
        finally:
            program.kill()


@contextmanager
def judge_there(server: Client | str, traces: Sequence[Path], flags: Flags) -> Iterator[Judge]:
    flags = flags | Flags(backend=[f"trace:{trace}" for trace in traces])
    was_asked = False

    def connected() -> AbstractContextManager[Client]:
        return Client(server) if isinstance(server, str) else nullcontext(server)

    def report() -> Report:
        nonlocal was_asked
        was_asked = True
        with connected() as client:
            return client.compare(**flags)

    try:
        yield report
    except Exception as error:
        if not was_asked:
            with suppress(Error), connected() as client:
                client._refuse(build_request(None, flags), error)
        raise
