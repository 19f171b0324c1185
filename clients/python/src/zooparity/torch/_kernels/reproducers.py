"""Scripts that check a kernel again, on the variants in which it was wrong."""

from __future__ import annotations

import os
import sys
import textwrap
from pathlib import Path
from typing import Any

from zooparity._errors import BadRequestError
from zooparity.torch import _pickling
from zooparity.torch._kernels.variants import LAYOUTS, SHAPES
from zooparity.v1.report_pb2 import Report

_CASE = "case.pt"
_SCRIPT = """
import sys
from pathlib import Path

import torch
import zooparity.torch

sys.path += {paths!r}
# The kernel, the reference and the inputs. What a module defines is loaded from that module.
case, own = torch.load(Path(__file__).with_name({case!r}), weights_only=False)
with torch.set_grad_enabled({has_gradients}):
    report = zooparity.torch.check_kernel(**case, variants={variants})
print(report)
sys.exit(1 if report.findings else 0)
"""


def write_reproducers(
    report: Report, folder: Path, case: dict[str, Any], own: list[Any], has_gradients: bool
) -> None:
    """Sets `reproducer` in each finding. `case` has the arguments of `check_kernel`."""
    if not report.findings:
        return
    try:
        _pickling.save((case, own), folder / _CASE)
    except BadRequestError as error:
        (folder / _CASE).unlink(missing_ok=True)
        report.notes.append(
            f"There are no reproducers, since the kernel could not be saved: {error.__cause__}. "
            "Define it in an importable module."
        )
        return
    paths = [os.path.abspath(each) for each in sys.path if not each.startswith(sys.prefix)]
    written = set()
    for finding in report.findings:
        kind = finding.layer.partition(":")[0]
        finding.reproducer = f"{kind}.py"
        if kind in written:
            continue
        written.add(kind)
        variants = (
            repr([kind]) if kind in SHAPES + LAYOUTS else "own" * (kind != "given") or "False"
        )
        notes = [finding.layer, finding.detail, "It exits with 1 while the fault is there."]
        # Comments, since a name could end a string.
        header = "".join(f"# {line}\n" for note in notes for line in textwrap.wrap(note, 98))
        body = _SCRIPT.format(
            paths=paths, case=_CASE, has_gradients=has_gradients, variants=variants
        )
        (folder / finding.reproducer).write_text(header + body, encoding="utf-8")
