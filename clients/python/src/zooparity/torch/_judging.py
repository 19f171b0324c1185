"""Has traces judged: by a server, or else by the command line."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from google.protobuf import json_format

from zooparity._client import Client
from zooparity._errors import BadRequestError, NoVerdictError, UnavailableError
from zooparity._flags import Flags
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
    command = [find_program(), "compare", "--json=-", *sides, *flags]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.stdout:
        return json_format.Parse(done.stdout, Report(), ignore_unknown_fields=True)
    cause = done.stderr.decode(errors="replace").strip() or f"exit code {done.returncode}"
    raise (BadRequestError if done.returncode == _BAD_INPUT else NoVerdictError)(cause)


def judge_there(server: Client | str, traces: Sequence[Path], flags: Flags) -> Report:
    with Client(server) if isinstance(server, str) else nullcontext(server) as client:
        return client.compare(**(flags | Flags(backend=[f"trace:{trace}" for trace in traces])))
