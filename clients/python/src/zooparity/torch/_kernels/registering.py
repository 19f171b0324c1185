"""Makes a user's reference the witness of a custom operator, and of its gradient."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from zooparity._errors import BadRequestError
from zooparity.torch._capture.events import flattened
from zooparity.torch._capture.operators import operator_of
from zooparity.torch._case import tensors_in
from zooparity.torch._kernels.buffers import attached
from zooparity.torch._kernels.registry import (
    REGISTERED,
    Registration,
    name_of_function,
    name_of_gradient,
)
from zooparity.torch._kernels.shadows import Shadows, with_default_type
from zooparity.torch._kernels.simulation import (
    METHOD,
    Run,
    factors_for,
    in_fp64,
    settings_allow_tf32,
    simulate,
)
from zooparity.torch._kernels.subject import is_function_class
from zooparity.torch._witness.calls import Invocation, NoWitnessError, split_arguments
from zooparity.torch._witness.references.base import REFERENCES, Reference
from zooparity.torch._witness.testimony import Testimony

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def register_reference(op: Any, reference: Function, *, tf32: bool | None = None) -> Function: ...


@overload
def register_reference(op: Any, *, tf32: bool | None = None) -> Callable[[Function], Function]: ...


def register_reference(op: Any, reference: Any = None, *, tf32: bool | None = None) -> Any:
    """Has each audit judge a custom operator, and its gradient, against plain PyTorch.

    Without `reference` it is a decorator. A later call for the same operator replaces this one.

    Args:
        op: an operator, its name such as "my::op", or a subclass of autograd.Function.
        reference: takes the same arguments. It may leave out results that only the operator's own
            backward pass reads. The operator may round wherever this does.
        tf32: as for `check_kernel`.

    Raises:
        BadRequestError: there is no such operator, or it cannot have a reference.
    """
    name = _name_of(op)

    def enter(function: Function) -> Function:
        if not callable(function):
            raise BadRequestError(f"a reference must be a function, not {function!r}")
        restore({name: Registration(function, tf32)})
        return function

    return enter if reference is None else enter(reference)


def restore(registrations: Mapping[str, Registration]) -> None:
    """Enters them in this process, which need not know their operators yet."""
    for name, registration in registrations.items():
        REGISTERED[name] = registration
        for key, is_gradient in ((name, False), (name_of_gradient(name), True)):
            witness = _Witness(registration, is_gradient)
            REFERENCES[key] = Reference(witness.compute, METHOD, testify=witness.testify)


def _name_of(op: Any) -> str:
    if is_function_class(owner := getattr(op, "__self__", op)):
        return name_of_function(owner)
    found = getattr(op, "_opoverload", op)
    if isinstance(op, str):
        library, _, name = op.partition("::")
        found = getattr(getattr(torch.ops, library), name, None) if library and name else None
    packet = getattr(found, "overloadpacket", found)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        raise BadRequestError(
            f"{op!r} is no operator that is defined, and no autograd.Function; for a plain "
            "function, use check_kernel, or wrap it with torch.library.custom_op"
        )
    operators = [operator_of(getattr(packet, each)) for each in packet.overloads()]
    if "::" not in operators[0].name:
        raise BadRequestError(f"{packet} is PyTorch's own, and is audited without a reference")
    if all(each.is_composite for each in operators):
        raise BadRequestError(
            f"{operators[0].full_name} is registered for no device, so PyTorch shows only the "
            "operators inside it; register its kernel for CUDA or the CPU"
        )
    return operators[0].name


@dataclass(frozen=True)
class _Witness:
    """docs/internals/kernels.md describes the calls of a function and of a backward pass."""

    registration: Registration
    is_gradient: bool

    def compute(self, call: Invocation) -> list[Tensor | None]:
        """From the call's arguments in fp64, which may have been moved off the recorded ones."""
        with with_default_type(torch.float32):
            values = in_fp64(self._run(call, torch.device("cpu")), torch.device("cpu"))
        return [values.get(index) for index in range(max([len(call.results) - 1, *values]) + 1)]

    def testify(self, call: Invocation) -> list[Testimony]:
        device, tf32 = torch.device(call.device_name), self.registration.tf32
        tf32 = settings_allow_tf32(device) if tf32 is None else tf32
        try:
            with with_default_type(torch.float32):
                # Under autocast, only the results may show that the factors had 16 bits.
                factors = factors_for(tensors_in([call.given, call.results]), tf32)
                simulation = simulate(self._run(call, device), device, factors)
        except (NoWitnessError, MemoryError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            raise NoWitnessError(f"its reference failed with {cause}") from error
        testimonies = []
        for index, expected in simulation.results.items():
            result = call.results[index] if index < len(call.results) else None
            if not isinstance(result, Tensor):
                raise NoWitnessError("its reference returns more results than it does")
            if result.shape != expected.value.shape:
                axes = max(result.ndim, expected.value.ndim)
                right, own = (
                    torch.tensor([*each.shape, *[-1] * (axes - each.ndim)])
                    for each in (expected.value, result)
                )
                covered = (index,) if result.numel() else ()
                testimonies.append(Testimony(None, right, None, own, "shape", covered, METHOD))
            elif result.numel():
                testimonies.append(simulation.testimony(index, result))
                testimonies[-1].result = index
        if not testimonies:
            raise NoWitnessError("its reference gives no result")
        return testimonies

    def _run(self, call: Invocation, device: torch.device) -> Run[int]:
        def run(shadows: Shadows) -> dict[int, Tensor]:
            def copied(given: Any, wide: Any) -> Any:
                if not isinstance(given, Tensor):
                    return device if isinstance(given, torch.device) else given
                copy = wide.detach().to(device, given.dtype, copy=True)
                shadows.of(copy).copy_(wide.detach())
                return copy

            arguments = tree_map(copied, call.given, call.arguments)
            if self.is_gradient:
                return self._gradients(arguments, shadows)
            with torch.no_grad():
                return self._results(call, arguments, shadows)

        return run

    def _results(
        self, call: Invocation, arguments: dict[str, Any], shadows: Shadows
    ) -> dict[int, Tensor]:
        """By their places among the call's results, which end with what it writes."""
        if call.function is None:
            args, kwargs = arguments["args"], arguments["kwargs"]
            tensors = list(tensors_in((args, kwargs)))
            written = [tensors[each] for each in arguments["written"]]
        else:
            args, kwargs = split_arguments(call.function, arguments)
            written = list(tensors_in([arguments[x] for x in operator_of(call.function).written]))
        versions = {id(each): each._version for each in written}
        with shadows:
            returned = flattened(self.registration.reference(*args, **kwargs))
        results = {x: y for x, y in enumerate(returned) if isinstance(y, Tensor)}
        if call.function is not None and not call.function._schema.returns:
            results = {}
        if call.function is not None and any(x.alias_info for x in call.function._schema.returns):
            written = [x for x in written if not any(x is y for y in returned)]
        for index, each in enumerate(written, max(len(call.results) - len(written), 0)):
            # An operator declares what it writes, and a function may only use it as scratch.
            if call.function is not None or each._version != versions[id(each)]:
                results[index] = each
        return results

    def _gradients(self, arguments: dict[str, Any], shadows: Shadows) -> dict[int, Tensor]:
        tensors = list(tensors_in((arguments["args"], arguments["kwargs"])))
        pairs = {id(tensors[each]): attached(tensors[each]) for each in arguments["wanted"]}
        args, kwargs = tree_map(
            lambda x: pairs[id(x)][0] if id(x) in pairs else x,
            (arguments["args"], arguments["kwargs"]),
        )
        leaves = [leaf for _, leaf in pairs.values()]
        with torch.enable_grad(), shadows:
            outputs = flattened(self.registration.reference(*args, **kwargs))
        shadows.keep_only_stored(outputs)
        live = []
        for index, dy in enumerate(arguments["gradients"]):
            y = outputs[index] if index < len(outputs) else None
            if dy is not None and isinstance(y, Tensor) and y.requires_grad:
                live.append((y, dy))
            elif dy is not None and not isinstance(y, Tensor) and dy.any():
                raise NoWitnessError("its reference leaves out a result that has a gradient")
        if not live:
            raise NoWitnessError("its reference has no gradient")
        with shadows:
            ys, dys = zip(*live, strict=True)
            found = torch.autograd.grad(ys, leaves, dys, materialize_grads=True)
        return dict(enumerate(found))
