"""Records a side once more, to turn its findings into scripts."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from zooparity.torch._devices import Device
from zooparity.torch._reproducers.graphs.findings import GraphReproducers
from zooparity.torch._reproducers.script import lines_of
from zooparity.torch._workers.process import Failure
from zooparity.torch._workers.session import Wanted
from zooparity.torch._workers.side import Side
from zooparity.v1.report_pb2 import Finding, Phase, Report

_MOST_FILES = 16
_LONGEST_LAYER = 80


def write_reproducers(
    report: Report,
    devices: list[Device],
    scratch: Path,
    folder: Path,
    timeout: float,
    has_setup: bool,
) -> None:
    """Sets `reproducer` in each finding that gets one. `scratch` still holds the case.

    With `has_setup`, a fault may need a patch that no script has, so none is tried out.
    """
    # By side and step. A finding that only repeats an earlier step's has no wording.
    wanted: dict[int, dict[int, list[tuple[Finding, Wanted]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    worded = [x for x in report.findings if x.HasField("operation") and x.HasField("wording")]
    for number, finding in enumerate(worded[:_MOST_FILES]):
        phase = Phase.Name(finding.phase).removeprefix("PHASE_").lower()
        layer = re.sub("[^A-Za-z0-9]", "_", finding.layer[:_LONGEST_LAYER])
        path = folder.absolute() / f"{number}-{layer}-{phase}.py"
        path.unlink(missing_ok=True)
        key = finding.layer, phase, finding.tensor
        script = Wanted(
            key, lines_of(finding), path, scratch / path.name, scratch / f"{number}.graph"
        )
        script.job.unlink(missing_ok=True)
        wanted[finding.side][finding.step].append((finding, script))

    graphs = GraphReproducers(scratch / "setup" if has_setup else None)
    for index, by_step in wanted.items():
        # Its trace has a name of its own, so that the one which was judged stays.
        side = Side(len(devices) + index, devices[index], scratch, timeout, will_repeat=False)
        try:
            with suppress(Failure):
                for step in range(max(by_step) + 1):
                    scripts = [script for _, script in by_step.get(step, [])]
                    if not side.record(step) or not side.ask("write_reproducers", step, scripts):
                        break
        finally:
            side.close()
        for finding, script in (each for pairs in by_step.values() for each in pairs):
            if script.job.exists():
                finding.reproducer = graphs.write(finding, script.job, script.path)
            elif script.path.exists():
                finding.reproducer = script.path.name
                if not has_setup:
                    _keep_one_that_fails(script, timeout)

    names = {(x.side, x.layer, x.phase, x.tensor): x.reproducer for x in worded}
    for each in report.findings:
        each.reproducer = names.get((each.side, each.layer, each.phase, each.tensor), "")


def _keep_one_that_fails(script: Wanted, timeout: float) -> None:
    """A smaller call may have failed only in the worker, by what earlier calls left in memory."""

    def fails(path: Path) -> bool:
        with suppress(subprocess.TimeoutExpired):
            run = subprocess.run([sys.executable, path], capture_output=True, timeout=timeout)
            return run.returncode != 0
        return True

    was_shrunk = script.path.read_bytes() != script.unshrunk.read_bytes()
    if was_shrunk and not fails(script.path):
        shutil.copyfile(script.unshrunk, script.path)
