"""Has traces judged: by a server, or else by the command line."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from zooparity._client import Client
from zooparity._errors import BadRequestError, NoVerdictError, UnavailableError
from zooparity._flags import Flags
from zooparity.torch._process import with_huge_pages
from zooparity.v1.report_pb2 import Report

_BAD_INPUT = 2


def find_program() -> str:
    program = shutil.which(os.environ.get("ZOOPARITY_PROGRAM", "zooparity"))
    if program is None:
        raise UnavailableError(
            "the judge is the program zooparity: put it on the PATH, name it in "
            "$ZOOPARITY_PROGRAM, or give server="
        )
    return program


def judge_here(traces: Sequence[Path], flags: Sequence[str]) -> Report:
    sides = [f"--backend=trace:{trace}" for trace in traces]
    command = [find_program(), "compare", "--protobuf=-", *sides, *flags]
    done = subprocess.run(
        command, env=with_huge_pages(), stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    # After a signal it may be cut short, and still parse.
    if done.stdout and done.returncode >= 0:
        return Report.FromString(done.stdout)
    cause = done.stderr.decode(errors="replace").strip() or f"exit code {done.returncode}"
    raise (BadRequestError if done.returncode == _BAD_INPUT else NoVerdictError)(cause)


def judge_there(server: Client | str, traces: Sequence[Path], flags: Flags) -> Report:
    with Client(server) if isinstance(server, str) else nullcontext(server) as client:
        return client.compare(**(flags | Flags(backend=[f"trace:{trace}" for trace in traces])))
