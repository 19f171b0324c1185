"""What PyTorch's schemas say of an operator, and what they leave out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from zooparity.torch._case import tensors_in
from zooparity.torch._compiled.private.dynamo import never_trace
from zooparity.torch._kernels.registry import REGISTERED

# Views that their schemas do not declare, and calls that touch no element.
_TOUCH_NOTHING = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "record_stream"}
_ALLOCATE = {
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
    "_cudnn_init_dropout_state",
}
# They return random numbers and compute nothing else, so their results count as inputs.
_DRAWS = {
    *("bernoulli", "binomial", "cauchy", "exponential", "geometric", "log_normal", "multinomial"),
    *("normal", "poisson", "rand", "randint", "randn", "random", "randperm", "uniform"),
    *("_sample_dirichlet", "_standard_gamma"),
}
# The compiler's forms of a draw.
_SYNONYMS = {"normal_functional": "normal", "prims::normal": "normal"}
# These never read `self`, in place or not.
_FILL_A_SHAPE = {"copy", "fill", "zero", "normal", "uniform"}
# In place, they take no more than the shape of `self`.
_OVERWRITE = {"copy", "fill", "zero", *_DRAWS}
# By a scatter's name, its values.
_SCATTERED = {"index_put": "values", "index_copy": "source", "scatter": "src"}
# They compute a number that is no tensor. PyTorch's others of that kind only describe their input.
_RETURN_A_NUMBER = {"_local_scalar_dense", "equal", "allclose"}
# The fused recurrent layers change these operands, although their schemas do not say so.
_SCRATCH = {"reserve", "dropout_state", "workspace"}
_BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}


class Interceptor(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """True would import the compiler, which takes seconds."""
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise compiled code would run eagerly under it, and for good."""
        return True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        never_trace(cls.__torch_dispatch__)


@contextmanager
def with_lazy_views() -> Iterator[None]:
    """PyTorch stops resolving these inside an interceptor, which makes a complex `pinv` wrong."""
    keys, allow = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with allow(keys.Conjugate, False), allow(keys.Negative, False), allow(keys.ZeroTensor, False):
        yield


@dataclass(frozen=True)
class Operator:
    # "add" for aten::add_.Tensor, and "library::name" outside ATen.
    name: str
    full_name: str
    # With their defaults.
    parameters: dict[str, Any]
    written: tuple[str, ...]
    unread: tuple[str, ...]
    # A kernel's own memory, which it may change.
    scratch: tuple[str, ...]
    is_view: bool
    allocates: bool
    is_random: bool
    # The values of its operands decide the shape of its result.
    has_dynamic_shape: bool
    # It is made of other operators on every device, which a recorder sees only with autograd on.
    is_composite: bool

    @property
    def only_draws(self) -> bool:
        return self.name.removesuffix("_like") in _DRAWS

    @property
    def computes_numbers(self) -> bool:
        """Whether a plain number that it returns is a result."""
        return self.name in _RETURN_A_NUMBER or "::" in self.name

    def draws(self, arguments: dict[str, Any]) -> bool:
        """Attention and recurrent layers do so only for their dropout."""
        is_idle = arguments.get("dropout_p", arguments.get("dropout")) == 0
        return self.is_random and not is_idle and arguments.get("train") is not False

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return {**self.parameters, **dict(zip(self.parameters, args, strict=False)), **kwargs}

    def unwritten(self, arguments: dict[str, Any], is_compiled: bool) -> list[torch.Tensor]:
        """The operands that may be fresh from `empty`, since it needs none of their elements."""
        if self.name == "convolution_backward":
            others = zip(("weight", "input"), arguments["output_mask"], strict=False)
            return [arguments[name] for name, is_wanted in others if not is_wanted]
        # The compiler turns each write to a part of a tensor into such a copy of the whole.
        if is_compiled and self.name.endswith("_scatter"):
            return [arguments["self"]]
        if self.name in REGISTERED:
            return list(tensors_in([arguments[name] for name in self.written]))
        if self.name == "_fused_sgd":
            return arguments["momentum_buffer_list"] if arguments["is_first_step"] else []
        adds = arguments.get("accumulate") or arguments.get("reduce")
        values = arguments.get(_SCATTERED.get(self.name, ""))
        if adds or not isinstance(values, torch.Tensor):
            return []
        return [arguments["self"]] if values.numel() >= arguments["self"].numel() else []

    def writes(self, arguments: dict[str, Any]) -> tuple[str, ...]:
        if self.name in _BATCH_NORMS and arguments["training"]:
            return "running_mean", "running_var"
        if self.name == "_cudnn_rnn_flatten_weight":
            return ("weight_arr",)
        return self.written


@cache
def operator_of(function: Any) -> Operator:
    schema = function._schema
    name = schema.name.removeprefix("aten::")
    name = name.removesuffix("_") if not name.endswith("__") else name
    name = _SYNONYMS.get(name, name)
    written = tuple(
        each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write
    )
    unread = [each.name for each in schema.arguments if each.is_out]
    takes_a_shape = "::" not in name and (name.endswith("_like") or name.startswith("new_"))
    takes_a_shape |= name in _FILL_A_SHAPE
    if (name.removeprefix("_foreach_") in _OVERWRITE and written) or takes_a_shape:
        unread.append("self")
    if name == "rrelu_with_noise":
        unread.append("noise")
    return Operator(
        name=name,
        full_name=schema.name,
        parameters={each.name: each.default_value for each in schema.arguments},
        written=written,
        unread=tuple(unread),
        scratch=tuple(each.name for each in schema.arguments if each.name in _SCRATCH)
        * name.startswith(("_cudnn_rnn", "mkldnn_rnn")),
        is_view=function.is_view
        or torch.Tag.inplace_view in function.tags
        or name in _TOUCH_NOTHING
        or function.namespace in ("prim", "profiler"),
        allocates=name in _ALLOCATE,
        is_random=torch.Tag.nondeterministic_seeded in function.tags,
        has_dynamic_shape=torch.Tag.dynamic_output_shape in function.tags or name.endswith("::nms"),
        is_composite=_is_composite(function),
    )


def _is_composite(function: Any) -> bool:
    def has(key: str) -> bool:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(function.name(), key))

    if not torch._C._dispatch_has_kernel(function.name()):
        return False
    own = "CPU", "CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"
    return has("CompositeImplicitAutograd") and not any(map(has, own))


def in_native_terms(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A library's batch norm is PyTorch's own, under other names."""
    if name.removesuffix("_backward") not in _BATCH_NORMS:
        return name, arguments
    synonyms = {
        "exponential_average_factor": "momentum",
        "epsilon": "eps",
        "grad_output": "grad_out",
        "save_var": "save_invstd",
    }
    native = {synonyms.get(key, key): value for key, value in arguments.items()}
    if not name.endswith("_backward"):
        return "native_batch_norm", native
    native.pop("reserveSpace", None)
    return "native_batch_norm_backward", {"train": True, "output_mask": [True] * 3, **native}


def kernel_of(name: str, arguments: dict[str, Any]) -> str:
    """For a convolution, the library that PyTorch hands it to."""
    if name not in ("convolution", "convolution_backward"):
        return ""
    keys = ("stride", "padding", "dilation", "transposed", "output_padding", "groups")
    operands = arguments["input"], arguments["weight"], arguments.get("bias")
    return str(torch._C._select_conv_backend(*operands, *map(arguments.get, keys)).name).lower()
