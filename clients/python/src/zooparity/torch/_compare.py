"""The public calls."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from zooparity import testing
from zooparity._client import Client
from zooparity._errors import BadRequestError
from zooparity._flags import Flags, StrPath
from zooparity._outputs import prepare_outputs, write_json
from zooparity.torch._case import Case
from zooparity.torch._devices import Device
from zooparity.torch._judging import judge_here, judge_there
from zooparity.torch._scratch import move, scratch_folder
from zooparity.torch._training import MakeOptimizer, Training
from zooparity.torch._workers.reproducing import write_reproducers
from zooparity.torch._workers.series import Series
from zooparity.torch._workers.side import end_idle_workers, trace_name
from zooparity.v1.report_pb2 import VERDICT_PASS, Report

_MOST_SIDES = 8
_MOST_REPEATS = _MOST_STEPS = 10_000


def compare(
    model: Callable[..., Any],
    inputs: Any,
    loss: Callable[[Any], torch.Tensor] | None = None,
    devices: Sequence[str | torch.device] = ("cpu", "cuda"),
    *,
    optimizer: MakeOptimizer | None = None,
    steps: int = 1,
    clip_grad_norm: float | None = None,
    grad_scaler: bool = False,
    seed: int | None = None,
    repeat: int = 1,
    timeout: float = 300,
    setup: Callable[[], object] | None = None,
    unchecked: str | Sequence[str] = (),
    server: Client | str | None = None,
    name: str | None = None,
    labels: Mapping[str, str] | None = None,
    suite: str | None = None,
    json: StrPath | None = None,
    html: StrPath | None = None,
    record: StrPath | None = None,
    dump: str | Sequence[str] = (),
    reproducers: StrPath | None = None,
) -> Report:
    """Runs a copy of the model forward and backward on each device, and audits every operation.

    Args:
        model: a module, or a plain function. A function may run the backward pass itself.
        inputs: a tuple of the model's arguments, a dictionary of its keywords, or the only one.
        loss: maps the model's output to a scalar. Default: a seeded gradient of each output.
        devices: the first is the baseline.
        optimizer: makes one from the model's parameters. Each step then ends with its update.
        steps: of each run, all on the same inputs.
        clip_grad_norm: the largest norm of all the gradients, before the update.
        grad_scaler: whether the loss is scaled by torch.amp.GradScaler.
        timeout: seconds without progress until a side counts as hung.
        setup: runs in each worker before the model is loaded there.
        unchecked: operators, paths of modules, or shell patterns of either, that may stay
            unchecked in a pass. Anything else that is unchecked leaves the run without a verdict.
        name, labels, suite: what a server's history and metrics know the run by.
        json, html: files for the report.
        record: a folder for the traces, and for the tensors that `dump` chooses.
        reproducers: a folder for a Python script of each wrong operator, which needs only PyTorch.

    Raises:
        BadRequestError: an argument is bad, or the model itself raises on the baseline.
        NoVerdictError: no judge could be had, or the disk is full.
    """
    # The reports may be meant to lie in one of these.
    for each in (record, reproducers):
        if each is not None:
            _make_folder(Path(each))
    prepare_outputs(json, html)
    if not callable(model) or isinstance(model, type):
        given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise BadRequestError(f"the model must be a torch.nn.Module or a function, not {given}")
    training = Training.of(optimizer, clip_grad_norm, grad_scaler)
    if suite and (server is None or seed is None):
        raise BadRequestError("suite= is for a server's trends, and needs server= and seed=")
    if server is not None and (html or dump):
        raise BadRequestError("html= and dump= need a judge on this machine, and so no server")
    name = name or getattr(model, "__name__", type(model).__name__)
    seed = secrets.randbits(32) if seed is None else seed
    sides = [Device.parse(device) for device in _listed(devices)]
    _check_range("the number of devices", len(sides), 1, _MOST_SIDES)
    _check_range("seed", seed, 0, 2**64 - 1)
    _check_range("steps", steps, 1, _MOST_STEPS)
    _check_range("repeat", repeat, 1, _MOST_REPEATS)
    _check_range("timeout", timeout, 0.1, 604_800)
    patterns = _listed(unchecked) if isinstance(unchecked, str | Iterable) else [unchecked]
    if not all(isinstance(each, str) and each for each in patterns):
        raise BadRequestError(f'unchecked takes names such as "my::op", not {unchecked!r}')

    with scratch_folder() as scratch:
        folder = scratch if record is None else record
        traces = [Path(folder, trace_name(index)) for index in range(len(sides))]
        if server is None:
            flags = [f"--label={label}={value}" for label, value in (labels or {}).items()]
            flags += [f"--unchecked={pattern}" for pattern in patterns]
            flags += [f"--dump={pattern}" for pattern in _listed(dump)]
            flags += [
                f"--{flag}={path}" for flag, path in (("html", html), ("dump-to", record)) if path
            ]
            judging = judge_here(traces, flags)
        else:
            naming = Flags(labels=labels, suite=suite, case_name=suite and name, seed=seed)
            judging = judge_there(server, traces, naming | Flags(unchecked=patterns))
        with judging as judge:
            series = Series(Case.of(model, inputs, loss, seed, training), scratch, name, setup)
            for written, trace in zip(
                series.record(sides, steps, repeat, timeout), traces, strict=True
            ):
                move(written, trace)
            report = judge()
            if reproducers is not None and report.findings:
                end_idle_workers()
                write_reproducers(report, sides, scratch, Path(reproducers), timeout)
    if report.verdict != VERDICT_PASS:
        # Whatever went wrong may have left them in any state.
        end_idle_workers()
    if json is not None:
        write_json(report, json)
    return report


def assert_parity(*arguments: Any, least_coverage: float = 0, **keywords: Any) -> Report:
    """Calls `compare`, and raises AssertionError unless the verdict is a pass.

    `least_coverage` is the share of each side's arithmetic that must have been audited.
    """
    __tracebackhide__ = True
    report = compare(*arguments, **keywords)
    testing.assert_parity(report, least_coverage=least_coverage)
    return report


def _make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadRequestError(f"cannot make the folder {path}: {error.strerror}") from error


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | torch.device) else list(values)


def _check_range(name: str, value: float, least: float, most: float) -> None:
    if not isinstance(value, type(least) | int) or not least <= value <= most:
        raise BadRequestError(f"{name} must be from {least} to {most}, not {value!r}")
