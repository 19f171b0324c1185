"""Runs a reference as it is written, and each of its operators once more in fp64.

The reference sees only tensors of its own types, so `.float()`, `finfo(x.dtype)` and autograd do
what they always do. Beside each storage lies a shadow in fp64. An operator's shadow is computed
from those of its operands, and is then rounded in the way of the run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map, tree_map_only

from zooparity.torch._capture.events import flattened
from zooparity.torch._capture.memory import is_recordable
from zooparity.torch._capture.operators import Interceptor, Operator, operator_of, with_lazy_views
from zooparity.torch._capture.storages import Storage, storage_of
from zooparity.torch._case import tensors_in
from zooparity.torch._devices import unfrozen_flags
from zooparity.torch._kernels.rounding import TF32, Format, Rounding
from zooparity.torch._witness.calls import NoWitnessError, is_inexact, unit_of, wide_type

# By the name of a product, the arguments that are its factors.
_FACTORS = {
    **dict.fromkeys(["mm", "bmm"], ("self", "mat2")),
    **dict.fromkeys(["baddbmm", "addbmm"], ("batch1", "batch2")),
    "addmm": ("mat1", "mat2"),
    "convolution": ("input", "weight"),
    "convolution_backward": ("grad_output", "input", "weight"),
}
_SOFTMAXES = {"_softmax", "_safe_softmax"}
# Terms cancel inside these, so their errors come from their decompositions.
_CANCEL_INSIDE = {
    *("native_layer_norm", "native_layer_norm_backward", "native_batch_norm_backward"),
    *("native_group_norm", "native_group_norm_backward", "_fused_rms_norm_backward"),
    *("_log_softmax", "_log_softmax_backward_data", "_softmax_backward_data"),
}
# Each element of their results is one of an operand's, or a constant.
_EXACT = {
    *("clone", "copy", "_to_copy", "cat", "stack", "flip", "roll", "repeat", "constant_pad_nd"),
    *("index", "index_select", "gather", "embedding", "masked_select", "where", "masked_fill"),
    *("amax", "amin", "max", "min", "maximum", "minimum", "sort", "topk", "tril", "triu"),
    *("neg", "abs", "sign", "sgn", "relu", "clamp", "clamp_min", "clamp_max", "hardtanh"),
    *("floor", "ceil", "round", "trunc", "threshold_backward", "slice_backward", "select_backward"),
    *("zeros", "ones", "full", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones"),
    *("new_full", "fill", "zero", "scalar_tensor", "arange", "max_pool2d_with_indices"),
}


class Shadows(Interceptor):
    """For one run. Products may round their factors to `factors`, as tensor cores do."""

    def __init__(self, rounding: Rounding, factors: Format | None = None) -> None:
        super().__init__()
        # That of the coarsest format which the run has rounded to.
        self.unit = 0.0
        # The most that any sum had.
        self.terms = 0.0
        self.has_products = False
        self._rounding = rounding
        self._factors = factors
        self._flat: dict[Storage, tuple[torch.dtype, Tensor]] = {}
        self._operators = 0
        self._unwritten: set[Storage] = set()
        # The results of softmaxes, and whether each has become a factor of a product.
        self._probabilities: dict[Storage, bool] = {}
        # By the storage of a cast to a narrower type: the shadows of its operand and its result.
        self._casts: dict[Storage, tuple[Tensor, Tensor]] = {}

    def of(self, tensor: Tensor) -> Tensor:
        """A view of the shadow. That of a storage which no operator wrote has its values."""
        with torch._C._DisableTorchDispatch():
            flat = self._storage_of(tensor)
            flat = flat.view(torch.complex128) if tensor.is_complex() else flat
            shadow = flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
            shadow = shadow.conj() if tensor.is_conj() else shadow
            return shadow._neg_view() if tensor.is_neg() else shadow

    def keep_only_stored(self, outputs: Any) -> None:
        """A kernel's backward pass may read its outputs, which have been rounded."""
        for storage in self._casts.keys() & map(storage_of, tensors_in(outputs)):
            before, after = self._casts[storage]
            with torch._C._DisableTorchDispatch(), suppress(RuntimeError):
                before.copy_(before.where((before - after).abs() > self.unit * after.abs(), after))

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        operator, kwargs = operator_of(function), kwargs or {}
        if operator.is_view or operator.allocates:
            returned = function(*args, **kwargs)
            if operator.allocates and is_recordable(returned) and returned.numel():
                self._unwritten.add(storage_of(returned))
            return returned
        arguments = operator.bind(args, kwargs)
        self._check(operator, arguments)
        for storage in [each for each in self._flat if each.expired()]:
            del self._flat[storage]
            self._casts.pop(storage, None)
        self._operators += 1
        with with_lazy_views():
            given = {*list(operator.parameters)[: len(args)], *kwargs}
            wide = {name: tree_map(self._widened, arguments[name]) for name in given}
            returned = function(*args, **kwargs)
            if operator.name == "_local_scalar_dense":
                return wide["self"].item() if is_inexact(args[0]) else returned
            results = _results_of(operator, returned, arguments)
            if any(isinstance(each, Tensor) for each in results):
                with _in_fp64():
                    self._shadow(function, arguments, wide, results)
        return returned

    def _check(self, operator: Operator, arguments: dict[str, Any]) -> None:
        if operator.draws(arguments):
            raise NoWitnessError(f"its reference draws random numbers, in {operator.name}")
        if not all(map(is_recordable, tensors_in(arguments))):
            raise NoWitnessError("its reference has a sparse, nested or quantised tensor")
        written = tensors_in([arguments[name] for name in operator.written])
        self._unwritten.difference_update(map(storage_of, written))
        unread = {*operator.unread, *["self"] * (arguments.get("beta") == 0)}
        read = tensors_in([value for name, value in arguments.items() if name not in unread])
        if not self._unwritten.isdisjoint(map(storage_of, read)):
            raise NoWitnessError(
                "its reference reads memory that no operator of PyTorch wrote, as a kernel's result"
            )

    def _storage_of(self, tensor: Tensor, is_new: bool = False) -> Tensor:
        part = tensor.dtype.to_real() if tensor.is_complex() else tensor.dtype
        storage, key = tensor.untyped_storage(), storage_of(tensor)
        length = storage.nbytes() // part.itemsize
        dtype, flat = self._flat.get(key, (None, None))
        if flat is None or dtype != part or len(flat) != length:
            if is_new:
                flat = torch.zeros(length, dtype=wide_type(part), device=tensor.device)
            else:
                own = torch.empty(0, dtype=part, device=tensor.device).set_(storage)
                flat = own.to(wide_type(part), copy=True)
            self._flat[key] = part, flat
        return flat

    def _widened(self, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return wide_type(value)
        return self.of(value) if isinstance(value, Tensor) else value

    def _shadow(
        self, function: Any, arguments: dict[str, Any], wide: dict[str, Any], results: list[Any]
    ) -> None:
        operator = operator_of(function)
        tensors = [each for each in results if isinstance(each, Tensor)]
        reals = [each for each in tensors if is_inexact(each)]
        computes = bool(reals) and operator.name not in _EXACT
        terms = _most_terms(function, arguments, tensors) if computes else 0
        self.terms = max(self.terms, terms)

        def computed(x: Tensor) -> Tensor:
            dtype = reals[0].dtype.to_real() if reals else torch.float32
            return _by_parts(x, lambda parts: self._rounding.computed(parts, dtype, terms))

        def nudged() -> dict[str, Any]:
            return dict(tree_map_only(Tensor, computed, wide))

        _state_defaults(operator, arguments, wide)
        self._round_factors(operator, arguments, wide)
        values = self._run(function, arguments, nudged() if computes else wide, results, computed)
        if self._rounding.is_random and not computes and tensors[-1].dtype == torch.int64:
            # Of equal keys, a kernel may choose any.
            is_choice = torch.Tag.pointwise not in function.tags and not operator.written
            if is_choice and operator.name != "_to_copy":
                values[-1] = self._run(function, arguments, nudged(), results, computed)[-1]
        if operator.name == "_softmax_backward_data":
            values[0] = values[0] + self._error_of_attention(arguments["output"], wide)
        for index, (result, value) in enumerate(zip(results, values, strict=False)):
            if isinstance(result, Tensor) and isinstance(value, Tensor):
                self._store(result, computed(value) if computes else value, index)
        if operator.name in _SOFTMAXES:
            self._probabilities[storage_of(results[0])] = False
        if operator.name == "_to_copy" and 0 < unit_of(arguments["self"].dtype) < unit_of(
            results[0].dtype
        ):
            self._casts[storage_of(results[0])] = wide["self"], self.of(results[0])

    def _run(
        self,
        function: Any,
        arguments: dict[str, Any],
        wide: dict[str, Any],
        results: list[Any],
        computed: Callable[[Tensor], Tensor],
    ) -> list[Any]:
        operator = operator_of(function)

        def attempt(implementation: Any, given: dict[str, Any]) -> list[Any]:
            names = [each.name for each in function._schema.arguments if not each.kwarg_only]
            args = [given[name] for name in names if name in given]
            kwargs = {name: each for name, each in given.items() if name not in names}
            values = _results_of(operator, implementation(*args, **kwargs), arguments | given)
            return [
                value.reshape(result.shape)
                if isinstance(value, Tensor) and isinstance(result, Tensor)
                else None
                for result, value in zip(results, values, strict=True)
            ]

        if self._rounding.is_random and operator.name in _CANCEL_INSIDE:
            with suppress(Exception), _Noise(computed):
                return attempt(torch._decomp.decomposition_table[function], wide)
        with suppress(Exception):
            return attempt(function, wide)

        # Rounding has tipped a mask that decides a shape. The reference's own choice then holds.
        def own_if_discrete(shadow: Any, own: Any) -> Any:
            return own.clone() if isinstance(own, Tensor) and not is_inexact(own) else shadow

        try:
            return attempt(
                function, {x: tree_map(own_if_discrete, wide[x], arguments[x]) for x in wide}
            )
        except Exception as error:
            raise NoWitnessError(
                f"its reference calls {operator.name}, which has no form for fp64"
            ) from error

    def _error_of_attention(self, output: Tensor, wide: dict[str, Any]) -> Tensor | float:
        """Fused attention takes each row's mean gradient from its rounded output."""
        if self._factors is None or not self._probabilities.get(storage_of(output)):
            return 0.0
        weights, axis = wide["output"], wide["dim"]
        typical = wide["grad_output"].square().mean(axis, keepdim=True).sqrt()
        size = typical * weights.norm(dim=axis, keepdim=True)
        return weights * self._rounding.error(size, self._factors)

    def _store(self, result: Tensor, value: Tensor, index: int) -> None:
        self.unit = max(self.unit, unit_of(result.dtype))
        if is_inexact(result) and result.dtype.to_real().itemsize < 8:
            value = self._stored(value, Format.of(result.dtype.to_real()), index)
        self._storage_of(result, is_new=True)
        self.of(result).copy_(value)

    def _stored(self, value: Tensor, to: Format, role: object) -> Tensor:
        self.unit = max(self.unit, 2.0 ** -(to.bits - (to is TF32)))
        place = self._operators, role
        return _by_parts(value, lambda parts: self._rounding.stored(parts, to, place))

    def _round_factors(
        self, operator: Operator, arguments: dict[str, Any], wide: dict[str, Any]
    ) -> None:
        for name in _FACTORS.get(operator.name, ()):
            self.has_products = True
            if self._factors is None or arguments[name].dtype != torch.float32:
                continue
            if (storage := storage_of(arguments[name])) in self._probabilities:
                # Fused attention keeps them in no wider format for its backward pass either.
                self._probabilities[storage] = True
                flat = self._storage_of(arguments[name])
                flat.copy_(self._stored(flat, self._factors, name))
            else:
                wide[name] = self._stored(wide[name], self._factors, name)


class _Noise(Interceptor):
    def __init__(self, computed: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._computed = computed

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        results, operator = function(*args, **(kwargs or {})), operator_of(function)
        is_exact = operator.is_view or operator.written or operator.name in _EXACT
        return results if is_exact else tree_map_only(Tensor, self._computed, results)


class _OnDevice(TorchFunctionMode):
    """A reference may name a GPU, or hold constants on one, and still runs where its inputs are."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function is Tensor.cuda:
            return args[0].to(self._device)
        devices = {each.device for each in tensors_in((args, kwargs)) if each.ndim}
        are_apart = len(devices) > 1 and function is not Tensor.copy_

        def moved(value: Any) -> Any:
            if isinstance(value, Tensor):
                return value.to(self._device) if are_apart and value.ndim else value
            names_gpu = isinstance(value, str | torch.device) and str(value).startswith("cuda")
            return self._device if names_gpu else value

        if are_apart or function is Tensor.to:
            args = tree_map(moved, args)
        return function(*args, **{name: moved(each) for name, each in (kwargs or {}).items()})


@contextmanager
def in_plain_operators(device: torch.device) -> Iterator[None]:
    """The settings of every run of a reference. The libraries' fused operators have no fp64."""
    libraries = torch.backends.cudnn, torch.backends.mkldnn

    def enable(flags: list[bool]) -> None:
        with unfrozen_flags():
            for library, flag in zip(libraries, flags, strict=True):
                library.enabled = flag

    were_enabled = [each.enabled for each in libraries]
    try:
        enable([False, False])
        with sdpa_kernel(SDPBackend.MATH), torch.inference_mode(False), _OnDevice(device):
            yield
    finally:
        enable(were_enabled)


@contextmanager
def with_default_type(dtype: torch.dtype) -> Iterator[None]:
    default = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(default)


@contextmanager
def _in_fp64() -> Iterator[None]:
    with with_default_type(torch.float64), torch._C.DisableTorchFunction():
        yield


def _by_parts(x: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    if x.is_complex():
        return torch.view_as_complex(change(torch.view_as_real(x.resolve_conj())).contiguous())
    return change(x.double().resolve_neg()) if x.is_floating_point() else x


def _results_of(operator: Operator, returned: Any, arguments: dict[str, Any]) -> list[Any]:
    """What an operator returns, and then what else it writes."""
    results = flattened(returned)
    written = tensors_in([arguments[name] for name in operator.writes(arguments)])
    return results + [each for each in written if not any(each is x for x in results)]


def _most_terms(function: Any, arguments: dict[str, Any], results: list[Tensor]) -> float:
    if torch.Tag.pointwise in function.tags:
        return 0
    least = min((each.numel() for each in results if each.numel()), default=1)
    return max((max([x.numel() / least, *x.shape]) for x in tensors_in(arguments)), default=0)


def _state_defaults(operator: Operator, arguments: dict[str, Any], wide: dict[str, Any]) -> None:
    """For the arguments whose meaning depends on the operand's type."""
    if "half_to_float" in wide:
        wide["half_to_float"] = False
    if operator.name == "_fused_rms_norm" and arguments["eps"] is None:
        wide["eps"] = torch.finfo(torch.promote_types(arguments["input"].dtype, torch.float32)).eps
