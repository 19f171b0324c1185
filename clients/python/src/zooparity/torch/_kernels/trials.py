"""Runs a kernel and its reference on each variant, and writes both down for the judge."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zooparity._errors import BadRequestError
from zooparity.torch._capture.versions import NARROW_NAMES
from zooparity.torch._generators import seeded
from zooparity.torch._kernels.buffers import Buffers
from zooparity.torch._kernels.shadows import Shadows
from zooparity.torch._kernels.simulation import Simulation, factors_for, simulate
from zooparity.torch._kernels.subject import (
    Call,
    Key,
    Subject,
    has_other_leaves,
    has_own_backward,
    is_differentiable,
    name_of,
)
from zooparity.torch._kernels.variants import Variant, device_of
from zooparity.torch._rules.base import fitted
from zooparity.torch._witness.calls import NoWitnessError
from zooparity.torch._witness.testimony import Testimony, as_reals
from zooparity.trace import Array, Json, Phase, Step, fault

_PRECISIONS: dict[float, Any] = {
    2.0**-8: "bf16",
    2.0**-11: "f16",
    2.0**-10: "tf32",
    2.0**-24: "fp32",
    0: "integer",
}
_LONGEST_CAUSE = 200

_OTHER_LEAVES = (
    "the reference uses a tensor that requires a gradient and is neither an input nor a parameter "
    "of it, so that gradient cannot be checked; pass the tensor as an input, or detach it"
)


class RefusalError(Exception):
    """The kernel or the reference raised an error, and the device is still sound."""

    def __init__(self, role: str, error: Exception) -> None:
        super().__init__(f"{type(error).__name__}: {_last_line(error)}".rstrip(": "))
        self.role = role


@dataclass
class Trials:
    subject: Subject
    step: Step
    seed: int
    tf32: bool
    # The names of the tensors whose gradients are judged. If `is_guess`, the user asked for none.
    differentiated: set[str] = field(default_factory=set)
    is_guess: bool = False

    faults: list[Json] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_crashed: bool = False
    has_products: bool = False
    # Whether some result of the reference was other than zero.
    has_substance: bool = False
    _latest: tuple[Any, Simulation[Key], dict[str, Tensor]] | None = None

    def choose_gradients(self, given: Variant) -> None:
        """Those that the inputs require. Without any, all that a custom backward pass gives."""
        tensors = self.subject.tensors_of(given.arguments)
        if not torch.is_grad_enabled():
            return
        self.differentiated = {name for name, each in tensors.items() if each.requires_grad}
        if self.differentiated:
            return
        self.is_guess = True
        names = {name for name, each in tensors.items() if is_differentiable(each)}
        names -= self.subject.state.keys()
        device = device_of(tensors.values())

        def ones(call: Call) -> dict[str, Tensor]:
            outputs = call.outputs if has_own_backward(call.outputs) else {}
            _wait_for(device)
            return {x: torch.ones_like(y) for x, y in outputs.items() if y is not None}

        call = self.subject.prepare(given.arguments, names, buffers := Buffers())
        try:
            seeded(lambda: self.subject.run(self.subject.kernel, call, buffers, ones), self.seed)
            _wait_for(device)
        except Exception as error:
            try:
                self._note_error(error, self.label_of(given), call.phase, device)
            except RefusalError as refusal:
                # An error of the forward pass comes again in the run that counts.
                if call.phase != "forward":
                    self.notes.append(f"The backward pass raised {refusal}")
            return
        self.differentiated = {key.name for key, x in call.gradients.items() if x is not None}

    def label_of(self, variant: Variant) -> str:
        def described(name: str, tensor: Tensor) -> str:
            placement = variant.place(tensor)
            dense = torch.empty(tensor.shape, device="meta").stride()
            text = f"{name} {_listed(tensor.shape)}"
            text += f" strides {_listed(placement.strides)}" * (placement.strides != dense)
            return text + f" offset {placement.offset}" * bool(placement.offset)

        tensors = self.subject.tensors_of(variant.arguments).items()
        parts = [described(name, each) for name, each in tensors if name not in self.subject.state]
        return f"{variant.kind}: {', '.join(parts)}".rstrip(": ")

    def run(self, variant: Variant, is_derived: bool) -> None:
        """Raises RefusalError. One that `is_derived` leaves no gap if its spread is too wide."""
        label, subject = self.label_of(variant), self.subject
        tensors = subject.tensors_of(variant.arguments)
        device = device_of(tensors.values())
        try:
            simulation, given = self._simulate(variant, tensors)
        except (BadRequestError, MemoryError):
            raise
        except NoWitnessError as error:
            raise BadRequestError(f"the kernel cannot be checked, because {error}") from error
        except Exception as error:
            raise RefusalError("reference", error) from error
        self.has_products |= simulation.has_products

        buffers, incoming = Buffers(), dict[str, Tensor]()
        call = subject.prepare(variant.arguments, self.differentiated, buffers, variant.place)

        def gradients_for(call: Call) -> dict[str, Tensor]:
            _wait_for(device)
            # Gradients of other shapes or types would be no fault of the backward pass.
            if not any(_mismatches(simulation, call)):
                for name, each in given.items():
                    incoming[name] = buffers.copy(each, variant.place_gradient(each))
            return incoming

        try:
            seeded(lambda: subject.run(subject.kernel, call, buffers, gradients_for), self.seed)
            _wait_for(device)
        except (BadRequestError, MemoryError):
            raise
        except Exception as error:
            return self._note_error(error, label, call.phase, device)
        for name, detail in _mismatches(simulation, call):
            self._note_fault("wrong", label, Key("forward", name), detail)
        self._note_strays(label, call, buffers, incoming)
        self._write(label, simulation, call, tensors, is_derived)
        if not is_derived:
            self._note_unjudged(simulation, call, tensors, bool(incoming))

    def _simulate(
        self, variant: Variant, tensors: dict[str, Tensor]
    ) -> tuple[Simulation[Key], dict[str, Tensor]]:
        """Also returns the gradient of each output. Variants that differ in layout share both."""
        is_broadcast = variant.kind == "broadcast"
        if self._latest and self._latest[0] is variant.arguments and not is_broadcast:
            return self._latest[1:]
        given: dict[str, Tensor] = {}

        def run(shadows: Shadows) -> dict[Key, Tensor]:
            def gradients_for(call: Call) -> dict[str, Tensor]:
                shadows.keep_only_stored(call.outputs)
                if has_other_leaves(call) and _OTHER_LEAVES not in self.gaps:
                    self.gaps.append(_OTHER_LEAVES)
                for name, each in call.outputs.items():
                    if each is not None and each.requires_grad and name not in given:
                        given[name] = self._drawn(name, each, is_broadcast)
                return {name: each.clone() for name, each in given.items()}

            call = self.subject.prepare(variant.arguments, self.differentiated, Buffers())
            versions = {name: each._version for name, each in call.tensors.items()}
            self.subject.run(self.subject.reference, call, shadows, gradients_for)
            # A batch norm changes its statistics without telling autograd.
            written = {
                name
                for name, each in call.tensors.items()
                if each._version != versions[name] or not _has_same_bits(each, tensors[name])
            }
            results = {
                Key("forward", name): each
                for name, each in call.left.items()
                if name in call.outputs or name in written
            }
            return results | _gradients_of(call)

        factors = factors_for(tensors.values(), self.tf32)
        simulation = simulate(run, device_of(tensors.values()), factors)
        if not is_broadcast:
            self._latest = variant.arguments, simulation, given
        return simulation, given

    def _drawn(self, name: str, output: Tensor, is_broadcast: bool) -> Tensor:
        generator = torch.Generator().manual_seed(self.seed ^ zlib.crc32(name.encode()))
        wide = torch.complex64 if output.is_complex() else torch.float32
        drawn = torch.randn(output.shape, generator=generator, dtype=wide, device="cpu")
        # A scalar that is near zero would leave a 16-bit gradient few digits.
        drawn = drawn if drawn.numel() > 1 else drawn.sgn() * (1.25 + drawn.abs())
        drawn = drawn[:1].expand_as(drawn) if is_broadcast and drawn.ndim else drawn
        return drawn.to(output).contiguous()

    def _note_error(self, error: Exception, label: str, phase: Phase, device: torch.device) -> None:
        try:
            _wait_for(device)
        except RuntimeError as sticky:
            self.has_crashed = True
            cause = str(sticky).partition("\n")[0]
            self.notes.append("This process can use the GPU no more, so no other variant was run.")
            return self._note_fault("crashed", label, Key(phase, ""), cause)
        # Autograd itself refuses these.
        if "returned an invalid gradient" in str(error) or "incorrect number of grad" in str(error):
            return self._note_fault("wrong", label, Key(phase, ""), _last_line(error))
        raise RefusalError("kernel", error) from error

    def _note_fault(self, kind: str, label: str, key: Key, detail: str) -> None:
        op = name_of(self.subject.kernel)
        self.faults.append(fault(kind, label, key.phase, detail, tensor=key.name, op=op))

    def _note_strays(
        self, label: str, call: Call, buffers: Buffers, incoming: dict[str, Tensor]
    ) -> None:
        tensors = {Key("forward", x): y for x, y in call.outputs.items() if y is not None}
        tensors |= _gradients_of(call)
        tensors |= {Key(call.phase, name): each for name, each in call.tensors.items()}
        tensors |= {Key(call.phase, f"{x}.gradient"): y for x, y in incoming.items()}
        for key, tensor in tensors.items():
            if strays := buffers.stray_elements(tensor):
                detail = f"the kernel wrote outside {key.name}, to {strays} of the elements there"
                self._note_fault("overrun", label, key, detail)

    def _write(
        self,
        label: str,
        simulation: Simulation[Key],
        call: Call,
        tensors: dict[str, Tensor],
        is_derived: bool,
    ) -> None:
        step, mismatched = self.step, dict(_mismatches(simulation, call))
        inputs = [
            step.given(label, name, _array_of(each), narrow=NARROW_NAMES.get(each.dtype))
            for name, each in tensors.items()
            if each.numel()
        ]
        results = {Key("forward", name): each for name, each in call.left.items()}
        for key, leaf in call.leaves.items() if call.gradients else ():
            gradient = call.gradients[key]
            dense = torch.zeros_like(leaf) if gradient is None else gradient.to_dense()
            results[Key(key.phase, f"{key.name}.gradient")] = dense
        for key, result in results.items():
            if key.name in mismatched or not result.numel():
                continue
            recorded = result.detach().cpu()
            if key in simulation.results:
                testimony = simulation.testimony(key, recorded, is_second_opinion=is_derived)
                self.has_substance |= bool(testimony.value.nan_to_num(0, 0, 0).any())
            elif key.phase != "forward":
                method = "the reference, which does not depend on it"
                testimony = Testimony(None, torch.zeros_like(recorded), method=method)
            else:
                continue
            self._write_result(label, key, recorded, testimony, inputs)

    def _write_result(
        self, label: str, key: Key, recorded: Tensor, testimony: Testimony, inputs: list[int]
    ) -> None:
        testimony.measured, testimony.name = recorded, key.name
        operation, step = testimony.operation([], [], recorded.numel()), self.step
        narrow = NARROW_NAMES.get(recorded.dtype)
        step.operation(
            "witnessed",
            [*map(step.witness, operation.witness), *inputs],
            [step.result(label, key.phase, key.name, _array_of(recorded), narrow=narrow)],
            family=name_of(self.subject.kernel),
            precision=_PRECISIONS.get(testimony.unit, "fp64"),
            source=_source_of(self.subject.kernel),
            **operation.attributes,
        )

    def _note_unjudged(
        self, simulation: Simulation[Key], call: Call, tensors: dict[str, Tensor], had_dy: bool
    ) -> None:
        judged = {key.name for key in simulation.results}
        if extra := [x for x, y in call.outputs.items() if y is not None and x not in judged]:
            self.gaps.append(f"the reference has no result for the kernel's {', '.join(extra)}")
        changed = [x for x, y in tensors.items() if not _has_same_bits(call.tensors[x], y)]
        if changed := [name for name in changed if name not in judged]:
            self.notes.append(
                f"The kernel overwrites {', '.join(changed)}, and the reference does not. What it "
                "leaves there is not judged."
            )
        if had_dy and not call.gradients:
            self.gaps.append(
                "an input requires a gradient, but the kernel's results have none; to check only "
                "the forward pass, call check_kernel under torch.no_grad()"
            )
        elif not call.gradients and not self.faults:
            self.notes.append("Only the forward pass was checked, since no input has a gradient.")
        elif self.is_guess and call.gradients:
            self.notes.append(
                "No input requires a gradient, so those that the kernel gives were checked: "
                f"{', '.join(sorted(self.differentiated))}."
            )


def _mismatches(simulation: Simulation[Key], call: Call) -> Iterator[tuple[str, str]]:
    """The name of each result that is not of the reference's shape and type, and how."""
    for (phase, name), expected in simulation.results.items():
        if phase != "forward":
            continue
        if (result := call.left.get(name)) is None:
            yield name, f"the kernel returns no {name}, and the reference does"
        elif result.shape != expected.value.shape:
            shapes = _listed(result.shape), _listed(expected.value.shape)
            yield name, f"its shape is {shapes[0]}, and the reference's is {shapes[1]}"
        elif result.dtype != expected.dtype:
            yield name, f"its type is {result.dtype}, and the reference's is {expected.dtype}"


def _gradients_of(call: Call) -> dict[Key, Tensor]:
    return {
        Key(key.phase, f"{key.name}.gradient"): each.to_dense()
        for key, each in call.gradients.items()
        if each is not None
    }


def _has_same_bits(a: Tensor, b: Tensor) -> bool:
    def bits(tensor: Tensor) -> Tensor:
        flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device=tensor.device)
        return flat.copy_(tensor.detach().reshape(-1)).view(torch.uint8)

    return bool(torch.equal(bits(a), bits(b)))


def _array_of(tensor: Tensor) -> Array:
    array = fitted(as_reals(tensor.cpu()))
    is_single = (tensor.is_floating_point() or tensor.is_complex()) and (
        tensor.dtype.to_real().itemsize < 8
    )
    return array.astype(np.float32) if is_single else array


def _source_of(function: Any) -> str:
    owner = getattr(function, "__self__", function)
    code = getattr(getattr(owner, "forward", function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else ""


def _wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def _listed(numbers: Any) -> str:
    return f"[{','.join(map(str, numbers))}]"


def _last_line(error: Exception) -> str:
    """Triton's errors begin with the kernel's source."""
    lines = str(error).strip().splitlines() or [""]
    return lines[-1 if "triton" in type(error).__module__ else 0][:_LONGEST_CAUSE]
