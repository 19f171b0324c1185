"""Judges one kernel against its reference, in the caller's own process."""

from __future__ import annotations

import secrets
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from zooparity._errors import BadRequestError
from zooparity._flags import StrPath
from zooparity._outputs import prepare_outputs, write_json
from zooparity._program import find_program
from zooparity.torch._capture.recorder import Recorder
from zooparity.torch._judging import judge_here
from zooparity.torch._kernels.reproducers import write_reproducers
from zooparity.torch._kernels.resizing import Maker, Resampler, Source
from zooparity.torch._kernels.simulation import settings_allow_tf32
from zooparity.torch._kernels.subject import Arguments, Subject, name_of
from zooparity.torch._kernels.trials import RefusalError, Trials
from zooparity.torch._kernels.variants import LAYOUTS, SHAPES, Variant, Variants, device_of
from zooparity.torch._keywords import make_folder
from zooparity.torch._live.conditions import ConditionsCache
from zooparity.torch._scratch import scratch_folder
from zooparity.trace import Writer
from zooparity.v1.report_pb2 import Report

# TF32 errs by no more than this share of a result, unless much cancels in it.
_LIKE_TF32 = 2.0**-7


def check_kernel(
    kernel: Callable[..., Any] | type[torch.autograd.Function],
    reference: Callable[..., Any],
    inputs: Any,
    *,
    variants: bool | Sequence[Any] = True,
    tf32: bool | None = None,
    seed: int | None = None,
    name: str | None = None,
    json: StrPath | None = None,
    html: StrPath | None = None,
    reproducers: StrPath | None = None,
) -> Report:
    """Judges a function against one in plain PyTorch, forward and backward.

    A finding raises nothing: pass the report to `zooparity.testing.assert_parity` for that.

    Args:
        kernel: any function, operator, module or autograd.Function.
        reference: takes the same arguments. The kernel may round wherever this does.
        inputs: the only argument, a tuple of arguments or a dictionary of keyword arguments; or a
            function that makes those, whose parameters with whole numbers as defaults are lengths.
        variants: whether to try other shapes and strides too; or a list, each entry of which is
            the name of a kind of variant, or more inputs.
        tf32: whether products of fp32 may round their factors to TF32, as `tl.dot` does unless
            told otherwise. Default: whether PyTorch's own matrix products may.
        seed: for the outputs' gradients, the variants and a function of inputs. Default: random.
        name: of the report. Default: the kernel's.
        json, html: files for the report.
        reproducers: a folder for a Python script of each kind of variant that has a finding.

    Raises:
        BadRequestError: an argument is bad, or either function fails on the given inputs.
        NoVerdictError: no judge could be had, or the disk is full.
    """
    if any(isinstance(each, Recorder) for each in _get_current_dispatch_mode_stack()):
        raise BadRequestError("this process is already being audited; audits do not nest")
    seed = secrets.randbits(32) if seed is None else seed
    if type(seed) is not int or not 0 <= seed < 2**64:
        raise BadRequestError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}")
    kinds, own = _chosen(variants)
    find_program()
    prepare_outputs(json, html)
    if reproducers is not None:
        make_folder(Path(reproducers))
    subject = Subject(kernel, reference)
    source = _source_of(inputs, subject, seed)
    device = device_of(subject.tensors_of(source.given).values())
    tf32 = settings_allow_tf32(device) if tf32 is None else tf32
    conditions = ConditionsCache().now(device)
    environment = conditions.settings.describe(conditions.device)
    if triton := sys.modules.get("triton"):
        environment["triton"] = triton.__version__

    has_gradients = torch.is_grad_enabled()
    with (
        scratch_folder() as scratch,
        judge_here([scratch / "trace"], [f"--html={html}"] if html else []) as judge,
        torch.inference_mode(False),
        torch.set_grad_enabled(has_gradients),
    ):
        side = f"torch:{conditions.device.text}"
        with Writer(scratch / "trace", side=side, environment=environment) as writer:
            trials = Trials(subject, writer.step(), seed, tf32)
            _Check(trials).run(source, kinds, own)
            trials.step.finish(faults=trials.faults)
            writer.summary |= {
                "model": name or name_of(subject.kernel),
                "seed": seed,
                "notes": list(dict.fromkeys(trials.notes)),
                "gap": "; ".join(dict.fromkeys(trials.gaps)),
            }
        report = judge()
    errors = [x.relative_error for x in report.findings if x.HasField("operation")]
    is_fp32 = all(x.dtype.itemsize != 2 for x in subject.tensors_of(source.given).values())
    if trials.has_products and is_fp32 and not tf32 and any(x < _LIKE_TF32 for x in errors):
        report.notes.append(
            "tl.dot rounds factors of fp32 to TF32, unless it is given input_precision='ieee'. If "
            "that is meant, give tf32=True."
        )
    if reproducers is not None:
        case = {"kernel": kernel, "reference": reference, "inputs": inputs, "tf32": tf32}
        write_reproducers(report, Path(reproducers), case | {"seed": seed}, own, has_gradients)
    if json is not None:
        write_json(report, json)
    return report


@dataclass
class _Check:
    trials: Trials
    checked: list[str] = field(default_factory=list)
    # The labels of the variants that the kernel refused, by its error.
    refused: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def run(self, source: Source, kinds: list[str], own: list[Any]) -> None:
        trials, given = self.trials, Variant("given", source.given)
        trials.choose_gradients(given)
        asked = [Variant(f"own{x or ''}", Arguments.of(each)) for x, each in enumerate(own)]
        for variant in [given, *asked]:
            if not trials.has_crashed:
                self._run_asked(variant)
        if not trials.has_substance and not trials.faults:
            trials.gaps.append(
                "the reference gives nothing but zeros or values that are not finite for these "
                "inputs, so a kernel that computes nothing would pass"
            )
        if kinds and not trials.has_crashed:
            derived = Variants(trials.subject, source)
            self._run_derived(each for kind in kinds for each in derived.of_kind(kind))
            trials.notes.extend(self._summary(kinds))

    def _run_asked(self, variant: Variant) -> None:
        try:
            self.trials.run(variant, is_derived=False)
        except RefusalError as error:
            label = self.trials.label_of(variant)
            if variant.kind == "given" or error.role == "reference":
                cause = f"the {error.role} fails on its inputs ({label}) with {error}"
                raise BadRequestError(cause) from error.__cause__
            self.trials.gaps.append(f"the kernel refused inputs ({label}) with {error}")

    def _run_derived(self, variants: Iterable[Variant]) -> None:
        for variant in variants:
            label = self.trials.label_of(variant)
            is_idle = variant.kind == "broadcast" and not self.trials.differentiated
            if is_idle or any(label in each for each in [self.checked, *self.refused.values()]):
                continue
            try:
                self.trials.run(variant, is_derived=True)
                self.checked += [] if self.trials.has_crashed else [label]
            except RefusalError as error:
                if error.role == "kernel":
                    self.refused[str(error)].append(label)
                    self._run_derived(variant.others())
            if self.trials.has_crashed:
                return

    def _summary(self, kinds: list[str]) -> Iterator[str]:
        tried = [label.partition(":")[0] for label in self.checked]
        if tried:
            count = f"{len(tried)} variants were" if len(tried) > 1 else "1 variant was"
            yield f"Besides the given inputs, {count} checked: {', '.join(dict.fromkeys(tried))}."
        for cause, labels in self.refused.items():
            yield f"Not checked, since the kernel refused them with {cause} ({'; '.join(labels)})."
        has_shapes = any(kind in SHAPES for kind in tried) or self.refused
        if not has_shapes and not self.trials.has_crashed and not set(SHAPES).isdisjoint(kinds):
            yield (
                "No other lengths were found that the reference takes. To try some, give `inputs` "
                "as a function of its lengths, or list more inputs in `variants`."
            )


def _chosen(variants: bool | Sequence[Any]) -> tuple[list[str], list[Any]]:
    """The kinds of variants to derive, and the user's own inputs."""
    every = [*SHAPES, *LAYOUTS]
    if isinstance(variants, bool):
        return every * variants, []
    if not isinstance(variants, list | tuple):
        raise BadRequestError(f"variants takes True, False or a list, not {variants!r}")
    named = [each for each in variants if isinstance(each, str)]
    if unknown := [each for each in named if each not in every]:
        raise BadRequestError(f"no variant is named {unknown[0]!r}; there are {', '.join(every)}")
    return [x for x in every if x in named], [x for x in variants if not isinstance(x, str)]


def _source_of(inputs: Any, subject: Subject, seed: int) -> Source:
    if callable(inputs):
        return Maker(inputs, seed)
    given = Arguments.of(inputs)
    subject.tensors_of(given)
    fixed = {length for each in subject.state.values() for length in each.shape}
    return Resampler(given, fixed, seed)
