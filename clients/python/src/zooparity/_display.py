"""Makes a Report print as its summary, and show as its page in a notebook.

The wording is the program's. A report that came from a server has it from that server, and any
other from the program on this machine.
"""

import hashlib
import html
import os
import subprocess
import sys
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from zooparity._errors import Error, NoVerdictError
from zooparity._outputs import write_json
from zooparity._program import find_program
from zooparity._text import printable
from zooparity.v1.report_pb2 import Report, Verdict

_MOST_CHARACTERS = 64 << 20

# A message of protobuf takes neither attributes nor weak references. So texts are kept by the
# report's digest and whether they are HTML, and a changed report does not show its old one.
_texts: OrderedDict[tuple[bytes, bool], str] = OrderedDict()
_lock = threading.Lock()


def remember(report: Report, fetch: Callable[[bool], str]) -> None:
    """Fetches now what may be shown later, when the client is closed. `fetch(True)` is the page."""
    digest = _digest(report)
    in_notebook = "ipykernel" in sys.modules or "marimo" in sys.modules
    for as_html in (False, True) if in_notebook else (False,):
        # The caller has the report, and must not lose it for the want of its text.
        with suppress(Error):
            _keep(digest, as_html, fetch(as_html))


def install() -> None:
    methods = {
        "__str__": _summary,
        "__repr__": _one_line,
        "_repr_html_": _page,
        "_repr_pretty_": _pretty,
    }
    for name, method in methods.items():
        setattr(Report, name, method)


def _digest(report: Report) -> bytes:
    return hashlib.sha256(report.SerializeToString(deterministic=True)).digest()


def _keep(digest: bytes, as_html: bool, text: str) -> None:
    with _lock:
        _texts[digest, as_html] = text
        while len(_texts) > 1 and sum(map(len, _texts.values())) > _MOST_CHARACTERS:
            _texts.popitem(last=False)


def render(report: Report, as_html: bool) -> str:
    if (text := _texts.get((_digest(report), as_html))) is not None:
        return text
    command = [find_program(), "render", *(["--html"] if as_html else [])]
    with tempfile.TemporaryDirectory() as folder:
        write_json(report, Path(folder, "report.json"))
        done = subprocess.run([*command, f"{folder}/report.json"], capture_output=True)
    if done.returncode != 0:
        cause = done.stderr.decode(errors="replace").replace(f"{folder}/report.json", "this")
        raise NoVerdictError(cause.strip())
    return done.stdout.decode(errors="replace")


def _one_line(report: Report) -> str:
    verdict = Verdict.Name(report.verdict) if report.verdict in Verdict.values() else report.verdict
    return f"<Report {report.run_id!r}: {verdict}, {report.reason!r}>"


def _summary(report: Report) -> str:
    try:
        # print() adds the last line's end.
        text = render(report, as_html=False).removesuffix("\n")
    except (Error, OSError) as error:
        return f"{_one_line(report)}\nThere is no summary: {printable(str(error))}"
    # PyTorch's traces are deleted unless they were asked for, and the command would need them.
    sides = (each.partition("trace:") for each in report.comparison.backends)
    if any(not before and not os.path.exists(path) for before, _, path in sides):
        return text.rpartition("\n\nTo repeat ")[0] or text
    return text


def _page(report: Report) -> str | None:
    """In a frame, so that the page's scripts and styles and the notebook's stay apart."""
    try:
        page = render(report, as_html=True)
    except (Error, OSError):
        return None
    return (
        '<iframe title="zooparity report" sandbox="allow-scripts" '
        f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(page)}"></iframe>'
    )


def _pretty(report: Report, printer: Any, _cycle: bool) -> None:
    printer.text(_summary(report))
