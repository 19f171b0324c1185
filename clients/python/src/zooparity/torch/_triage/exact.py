"""Runs code as it is, but without PyTorch's rounding.

Each storage gets a shadow in fp64. An operator runs as usual, which settles the types, layouts and
random draws, and then again on the shadows. Its results are replaced by the shadows' values,
rounded once. So the code sees the tensors that it expects, and no error passes from one operator
to the next.
"""

from __future__ import annotations

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.utils._pytree import tree_map

from zooparity.torch._capture.events import flattened
from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._capture.operators import Interceptor, Operator, operator_of
from zooparity.torch._capture.storages import storage_of
from zooparity.torch._case import tensors_in
from zooparity.torch._witness import references  # noqa: F401
from zooparity.torch._witness.calls import Invocation, on_slow_paths, split_arguments
from zooparity.torch._witness.references.base import BY_SLOW_PATH, REFERENCES

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_NARROW = torch.float32, torch.bfloat16, torch.float16
# Equal to within fp64's rounding must count as equal, and so these see the rounded values.
_AS_STORED = {"eq", "ne", "equal", "allclose", "_local_scalar_dense", "nextafter"}
_NOISE = 2.0**-40
_SHADOWS_BETWEEN_SWEEPS = 64


class ExactArithmetic(Interceptor):
    def __init__(self) -> None:
        super().__init__()
        # The operators that have no form for fp64.
        self.still_rounding: set[str] = set()
        # Whether any result had digits that its own type has not; and whether any was in fp64.
        self.has_removed_rounding = self.computes_in_fp64 = False
        self._process = os.getpid()
        self._inputs = hashlib.blake2b()
        self._shadows: dict[Any, torch.Tensor] = {}
        self._known: set[Any] = set()
        self._next_sweep = _SHADOWS_BETWEEN_SWEEPS

    @property
    def inputs_digest(self) -> bytes:
        """Of the random draws, and of each tensor that no operator made."""
        return self._inputs.digest()

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        operator, kwargs = operator_of(function), kwargs or {}
        if os.getpid() != self._process:
            # No audit has seen a child's work, so fp64 would hide a fault there.
            return function(*args, **kwargs)
        if not all(map(is_recordable, tensors_in((args, kwargs)))):
            self.still_rounding.update([] if operator.is_view else [operator.name])
            return function(*args, **kwargs)
        if operator.is_composite:
            with self:
                return function._op_dk(_COMPOSITE, *args, **kwargs)
        if operator.is_view:
            return function(*args, **kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            return self._run(function, operator, args, kwargs)

    def _run(self, function: Any, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        given = operator.bind(args, kwargs)
        read = (
            [] if operator.allocates else [x for k, x in given.items() if k not in operator.unread]
        )
        for tensor in tensors_in(read):
            if storage_of(tensor) not in self._known:
                self._note_input(tensor)
        is_exempt = operator.allocates or operator.only_draws or operator.name in _AS_STORED
        # cuDNN may lay out weights of another type in another way.
        is_exempt |= operator.name == "_cudnn_rnn_flatten_weight"
        is_narrow = any(each.dtype in _NARROW for each in tensors_in(given))
        # Before the operator changes any of them in place.
        wide = (
            {key: tree_map(self._widened, value) for key, value in given.items()}
            if not is_exempt
            else {}
        )

        returned = function(*args, **kwargs)

        written = [given[name] for name in operator.writes(given)]
        results = [*flattened(returned), *flattened(written)]
        tensors = [each for each in tensors_in(results) if is_recordable(each)]
        self._known.update(map(storage_of, tensors))
        if operator.only_draws:
            for tensor in tensors[:1]:
                self._note_input(tensor)
        if operator.name == "copy" and given["self"].dtype == torch.uint8:
            self._copy_shadow(given["src"], given["self"])
        if is_exempt or not tensors:
            return returned
        if not is_narrow and not any(each.dtype in _NARROW for each in tensors):
            self.computes_in_fp64 |= tensors[0].dtype == torch.float64
            self.still_rounding.update([operator.name] if tensors[0].is_complex() else [])
            return returned
        try:
            exact = self._compute(function, operator, wide, results)
        except Exception:
            self.still_rounding.add(operator.name)
            return returned
        for result, value in zip(results, exact, strict=False):
            if isinstance(result, torch.Tensor) and isinstance(value, torch.Tensor):
                self._store(result, value)
        return returned

    def _compute(
        self, function: Any, operator: Operator, wide: dict[str, Any], results: list[Any]
    ) -> list[Any]:
        """Returns a list like `results`. It raises if there is no way to."""
        name = operator.name
        if name == "native_dropout" and operator.draws(wide) and wide["p"] < 1:
            self._note_input(results[1])
            return [wide["input"] * results[1] / (1 - wide["p"])]
        if operator.draws(wide) or function.namespace == "c10d":
            raise NotImplementedError
        if name in REFERENCES and REFERENCES[name].method == BY_SLOW_PATH:
            return _by_reference(name, function, wide, results)
        if "half_to_float" in wide:
            wide["half_to_float"] = False
        if "non_blocking" in wide:
            wide["non_blocking"] = False
        args, kwargs = split_arguments(function, wide)
        if any(each.name == "dtype" for each in function._schema.arguments if each.kwarg_only):
            # A factory's default type would be fp32.
            kwargs["dtype"] = kwargs["dtype"] or self._widened(getattr(results[0], "dtype", None))
        operands = [wide["self"].abs()] if name == "sub" and torch.is_tensor(wide["self"]) else []
        values = flattened(function(*args, **kwargs))
        for size in operands:
            values[0].masked_fill_(values[0].abs() < _NOISE * size, 0)
        return [*values, *flattened([wide[each] for each in operator.writes(wide)])]

    def _widened(self, value: Any) -> Any:
        """A copy, which an operator may write to."""
        if isinstance(value, torch.dtype):
            return torch.float64 if value in _NARROW else value
        if not isinstance(value, torch.Tensor):
            return value
        if value.dtype not in _NARROW:
            return value.clone()
        wide = value.double()
        if (shadow := self._shadow_of(value)) is not None and not value.is_neg():
            # An element that has been written since, as by NumPy or a draw, has no more digits.
            torch.where(shadow.to(value.dtype) == value, shadow, wide, out=wide)
        return wide

    def _store(self, result: torch.Tensor, value: torch.Tensor) -> None:
        # Bytes are a kernel's workspace, and values may decide a shape.
        if result.dtype == torch.uint8 or result.numel() != value.numel() or not result.numel():
            return
        value = value.reshape(result.shape).to(result.device)
        result.copy_(value)
        if result.dtype in _NARROW:
            # An overflow is no rounding, so it stays one.
            value = torch.where(result.isinf(), result, value)
            if not self.has_removed_rounding:
                self.has_removed_rounding = bool(((value != result) & ~value.isnan()).any())
            shadow = self._shadow_of(result)
            (self._new_shadow(result) if shadow is None else shadow).copy_(value)

    def _shadow_of(self, tensor: torch.Tensor) -> torch.Tensor | None:
        flat = self._shadows.get(storage_of(tensor))
        if flat is None or flat.numel() != tensor.untyped_storage().nbytes() // tensor.itemsize:
            return None
        return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _new_shadow(self, tensor: torch.Tensor) -> torch.Tensor:
        if len(self._shadows) >= self._next_sweep:
            self._shadows = {key: each for key, each in self._shadows.items() if not key.expired()}
            self._next_sweep = len(self._shadows) + _SHADOWS_BETWEEN_SWEEPS
        count = tensor.untyped_storage().nbytes() // tensor.itemsize
        flat = torch.full([count], torch.nan, dtype=torch.float64, device=tensor.device)
        self._shadows[storage_of(tensor)] = flat
        return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _copy_shadow(self, source: Any, destination: torch.Tensor) -> None:
        """`copy.deepcopy` copies a storage as bytes."""
        if torch.is_tensor(source) and (flat := self._shadows.get(storage_of(source))) is not None:
            self._shadows[storage_of(destination)] = flat.to(destination.device, copy=True)

    def _note_input(self, tensor: torch.Tensor) -> None:
        self._known.add(storage_of(tensor))
        plain = tensor.resolve_conj().resolve_neg().cpu().flatten().clone()
        self._inputs.update(plain.view(torch.uint8).numpy().tobytes() if plain.numel() else b"")


def _by_reference(name: str, function: Any, wide: dict[str, Any], results: list[Any]) -> list[Any]:
    """Fused attention and recurrent layers have no kernels for fp64."""
    on_host = tree_map(lambda x: x.detach().cpu() if isinstance(x, torch.Tensor) else x, wide)
    call = Invocation.from_tensors(name, function, on_host, results, "cpu")

    def compute() -> list[Any]:
        with on_slow_paths():
            return flattened(REFERENCES[name].compute(call))

    # A reference may need autograd, which is off on this thread.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(compute).result()
