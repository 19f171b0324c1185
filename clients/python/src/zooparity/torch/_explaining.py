"""Adds the extra sides to an explanation: the same steps in fp64, and with a setting switched."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from zooparity._errors import Error
from zooparity.torch._devices import Device
from zooparity.torch._judging import judge_here
from zooparity.torch._scratch import scratch_folder
from zooparity.torch._workers.series import Series
from zooparity.v1 import report_pb2 as api

_FP64 = Device("fp64", "cpu", {}, is_fp64=True)


def explain(
    report: api.Report, series: Series, sides: list[Device], traces: list[Path], timeout: float
) -> None:
    """The judge has already compared the sides with each other. No verdict is taken from here."""
    found, steps = list(report.explanation.contrasts), report.comparison.steps
    extras = [(_FP64, range(len(sides))), *_switched(report, sides)]
    for device, others in extras:
        try:
            with scratch_folder() as folder:
                alone = replace(series, folder=folder, has_fault=None)
                [trace] = alone.record([device], steps, 1, timeout)
                for other in others:
                    pair = [trace, traces[other]] if device.is_fp64 else [traces[other], trace]
                    found += _contrasts(pair, device, report.explanation)
        except Error as error:
            report.explanation.gaps.append(f"{device.text}: {error}".partition("\n")[0])
    ordered = api.Explanation(contrasts=sorted(found, key=lambda each: each.step))
    report.explanation.ClearField("contrasts")
    report.explanation.MergeFrom(ordered)


def _switched(report: api.Report, sides: list[Device]) -> Iterator[tuple[Device, range]]:
    """Each side with TF32 turned, and without its key `dtype`; and the side to set it against."""
    for index, side in enumerate(sides if len(sides) > 1 else ()):
        other = int(index == 0)
        if "dtype" in side.options:
            options = {key: value for key, value in side.options.items() if key != "dtype"}
        elif side.kind == "cuda":
            uses_tf32 = "tf32" in report.sides[index].environment.get("math", "")
            options = side.options | {"math": "fp32" if uses_tf32 else "tf32"}
        else:
            continue
        if all((each.name, each.options) != (side.name, options) for each in sides):
            parts = [*side.name.split(":")[1:], *map("=".join, options.items())]
            text = f"{side.kind}:{','.join(parts)}".rstrip(":")
            yield Device(text, side.name, options), range(other, other + 1)


def _contrasts(pair: list[Path], device: Device, whole: api.Explanation) -> list[api.Contrast]:
    with judge_here(pair, ["--explain"]) as judge:
        report = judge()
    gaps = report.explanation.gaps or ([] if report.explanation.contrasts else [report.reason])
    whole.gaps.extend(f"{device.text}: {gap}" for gap in gaps)
    for each in report.explanation.contrasts:
        each.kind = api.CONTRAST_KIND_FP64 if device.is_fp64 else api.CONTRAST_KIND_SWITCHED
        each.ClearField("flips")
    return list(report.explanation.contrasts)
