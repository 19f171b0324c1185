"""The public calls."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from zooparity import testing
from zooparity._client import Client
from zooparity._display import render
from zooparity._errors import BadRequestError
from zooparity._flags import StrPath
from zooparity._outputs import prepare_outputs, write_json, write_text
from zooparity.torch._case import Case
from zooparity.torch._comparison import Comparison
from zooparity.torch._devices import Device
from zooparity.torch._generators import seeded
from zooparity.torch._keywords import make_folder, patterns_of
from zooparity.torch._seeds import compare_seeds
from zooparity.torch._training import MakeOptimizer, Training
from zooparity.v1.report_pb2 import Report

_MOST_SIDES = 8
_MOST_REPEATS = _MOST_STEPS = _MOST_SEEDS = 10_000
_REPEATS_UNTIL_FAIL = 1024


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
    seeds: int | None = None,
    repeat: int = 1,
    until_fail: bool = False,
    stress: bool = False,
    explain: bool = False,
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
        seeds: how many consecutive seeds to compare. `inputs` may then be a function that draws
            them. The report is that of the first seed that does not pass.
        until_fail: ends the repeats or the seeds soon after a fault is found.
        stress: disturbs the timing of the recorded steps.
        explain: adds to the report where the difference between the sides comes from.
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
            make_folder(Path(each))
    prepare_outputs(json, html)
    if not callable(model) or isinstance(model, type):
        given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise BadRequestError(f"the model must be a torch.nn.Module or a function, not {given}")
    training = Training.of(optimizer, clip_grad_norm, grad_scaler)
    if suite and (server is None or seed is None):
        raise BadRequestError("suite= is for a server's trends, and needs server= and seed=")
    makes_inputs, seeds = seeds is not None and callable(inputs), 1 if seeds is None else seeds
    _check_range("seeds", seeds, 1, _MOST_SEEDS)
    if server is not None and (html or dump or explain or until_fail):
        raise BadRequestError(
            "html=, dump=, explain= and until_fail= need a judge on this machine, and so no server"
        )
    if seeds > 1 and (record or dump):
        raise BadRequestError("record= and dump= keep one seed's tensors, and so take no seeds=")
    name = name or str(
        getattr(model, "__name__", type(getattr(model, "_orig_mod", model)).__name__)
    )
    seed = secrets.randbits(32) if seed is None else seed
    sides = [Device.parse(device) for device in _listed(devices)]
    _check_range("the number of devices", len(sides), 1, _MOST_SIDES)
    _check_range("seed", seed, 0, 2**64 - seeds)
    _check_range("steps", steps, 1, _MOST_STEPS)
    _check_range("repeat", repeat, 1, _MOST_REPEATS)
    _check_range("timeout", timeout, 0.1, 604_800)
    patterns = patterns_of(unchecked)

    is_endless = until_fail and repeat == seeds == 1
    comparison = Comparison(
        name=name,
        sides=sides,
        steps=steps,
        repeat=_REPEATS_UNTIL_FAIL if is_endless else repeat,
        until_fail=until_fail,
        explain=explain,
        timeout=timeout,
        setup=setup,
        unchecked=patterns,
        server=server,
        labels=labels,
        suite=suite,
        record=None if record is None else Path(record),
        dump=_listed(dump),
        reproducers=None if reproducers is None else Path(reproducers),
    )

    def case_of(seed: int) -> Case:
        given = seeded(inputs, seed) if makes_inputs else inputs
        return replace(Case.of(model, given, loss, seed, training), stress=stress)

    if seeds == 1:
        report = comparison.run(case_of(seed))
    else:
        report = compare_seeds(comparison, case_of, range(seed, seed + seeds))
    if html is not None:
        write_text(render(report, as_html=True), html)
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


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | torch.device) else list(values)


def _check_range(name: str, value: float, least: float, most: float) -> None:
    if not isinstance(value, type(least) | int) or not least <= value <= most:
        raise BadRequestError(f"{name} must be from {least} to {most}, not {value!r}")
