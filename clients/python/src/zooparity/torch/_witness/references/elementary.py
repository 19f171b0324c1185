"""Functions that PyTorch cannot decompose further, running sums, transforms and conversions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from zooparity.torch._witness.calls import Invocation, is_inexact, unit_of, widened
from zooparity.torch._witness.nudges import NUDGE_UNITS
from zooparity.torch._witness.references.base import BY_NUMPY, exact, insist, reference, tensor_of

_OF_ONE = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "sqrt")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    "log1p": np.log1p,
    "abs": np.abs,
    "neg": np.negative,
    "angle": np.angle,
    "_conj_physical": np.conj,
    "conj_physical": np.conj,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "i0": np.i0,
    **{name: np.vectorize(getattr(math, name), [float]) for name in ("erf", "erfc", "lgamma")},
}
_OF_TWO = {
    "atan2": np.arctan2,
    "hypot": np.hypot,
    "mul": np.multiply,
    "logaddexp": np.logaddexp,
    "logaddexp2": np.logaddexp2,
}
_EXACT_OF_TWO = {
    **{name: getattr(np, name) for name in ("gcd", "lcm", "fmax", "fmin", "copysign")},
    **{name: getattr(np, name) for name in ("maximum", "minimum")},
    **{f"bitwise_{name}": getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor")},
}
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66}
# Beyond these, the sum for polygamma would be too long.
_HIGHEST_ORDER, _FARTHEST_POLE = 10, 100


def _operand(call: Invocation, name: str) -> Any:
    """In the kind of number that the operator computes in."""
    value = torch.as_tensor(call.arguments[name])
    if value.is_complex():
        return value.numpy()
    if isinstance(call.arguments[name], torch.Tensor) and not is_inexact(value):
        value = value.to(call.result.dtype.to_real())
    return (value.double() if is_inexact(call.result) else value.to(call.result.dtype)).numpy()


def _apply(function: Callable[..., Any], names: tuple[str, ...], call: Invocation) -> torch.Tensor:
    with np.errstate(all="ignore"):
        return tensor_of(function(*(_operand(call, name) for name in names)))


for _names, _table in ((("self",), _OF_ONE), (("self", "other"), _OF_TWO)):
    for _name, _function in _table.items():
        _enter = reference(
            _name, method=BY_NUMPY, follows_conventions=True, keeps_inputs=len(_names) == 1
        )
        _enter(partial(_apply, _function, _names))
for _name, _function in _EXACT_OF_TWO.items():
    exact(_name)(partial(_apply, _function, ("self", "other")))


@exact("__lshift__", "__rshift__", "__ilshift__", "__irshift__")
@exact("bitwise_left_shift", "bitwise_right_shift")
def _shift(call: Invocation) -> torch.Tensor:
    """Hardware differs on a shift by the type's width or more."""
    counts = _operand(call, "other")
    insist(np.all((counts >= 0) & (counts < 8 * call.result.dtype.itemsize)))
    shift = np.left_shift if "lshift" in call.name or "left" in call.name else np.right_shift
    return _apply(shift, ("self", "other"), call)


def _converts_an_operand(call: Invocation) -> bool:
    """A number, or a tensor of another type, may first be rounded to the result's type."""
    return any(
        getattr(call.given[x], "dtype", None) != call.result.dtype for x in ("self", "other")
    )


@reference(
    "remainder",
    "fmod",
    method=BY_NUMPY,
    follows_conventions=True,
    keeps_inputs=True,
    unless=_converts_an_operand,
)
def _remainder(call: Invocation) -> torch.Tensor:
    return _apply(getattr(np, call.name), ("self", "other"), call)


@reference("pow", method=BY_NUMPY, follows_conventions=True)
def _power(call: Invocation) -> torch.Tensor:
    return _apply(np.power, ("self", "exponent"), call)


@reference("div", "floor_divide", follows_conventions=True, keeps_inputs=True, has_stages=True)
def _whole_quotient(call: Invocation) -> torch.Tensor:
    """A kernel may round the quotient to its own type before it drops the fraction."""
    mode = call.get("rounding_mode", "floor" if call.name == "floor_divide" else None)
    insist(mode and is_inexact(call.result))
    quotient: torch.Tensor = call.self / call.other
    return quotient.floor() if mode == "floor" else quotient.trunc()


@reference("sinc", follows_conventions=True, keeps_inputs=True)
def _sinc(call: Invocation) -> torch.Tensor:
    angle = call.self * math.pi
    return (angle.sin() / angle).where(angle != 0, 1)


@reference("polygamma", method=BY_NUMPY)
def _polygamma(call: Invocation) -> torch.Tensor:
    """By Euler and Maclaurin's formula for the sum of (x + k) ** -(n + 1) over all k from 0 on."""
    x, n = call.self.double().numpy(), call.n
    insist(1 <= n <= _HIGHEST_ORDER and np.isfinite(x).all() and x.min() > -_FARTHEST_POLE)
    count = max(0, math.ceil(4 * _HIGHEST_ORDER - x.min()))
    with np.errstate(all="ignore"):
        rest = x + count
        total = rest**-n / n + rest ** -(n + 1) / 2
        for order, bernoulli in _BERNOULLI.items():
            total += bernoulli / order * math.comb(n + order - 1, n) * rest ** -(n + order)
        for step in reversed(range(count)):
            total += (x + step) ** -(n + 1)
        value = (-1) ** (n + 1) * math.factorial(n) * total
        # The kernel for n = 1 rounds pi x, and so gives at a pole the value of a point beside it.
        given, own = call.given["self"].double().numpy(), call.result.double().numpy()
        is_beside = own * (NUDGE_UNITS * unit_of(torch.float32) * given) ** 2 >= 1
    return tensor_of(np.where((n == 1) & (given < 0) & (given % 1 == 0) & is_beside, own, value))


@reference("add", "sub", method=BY_NUMPY, follows_conventions=True)
def _add(call: Invocation) -> torch.Tensor:
    other = _operand(call, "other")
    other = other if call.alpha == 1 else other * np.asarray(call.alpha).astype(other.dtype)
    with np.errstate(all="ignore"):
        return tensor_of(
            (np.add if call.name == "add" else np.subtract)(_operand(call, "self"), other)
        )


@reference("mm", "bmm", method=BY_NUMPY)
def _product(call: Invocation) -> torch.Tensor:
    with np.errstate(all="ignore"):
        return tensor_of(call.self.numpy() @ call.mat2.numpy())


@reference("sum", "prod", method=BY_NUMPY, follows_conventions=True)
def _reduce(call: Invocation) -> torch.Tensor:
    axes = call.get("dim", [])
    axes = tuple(axes) if isinstance(axes, list) else (axes,)
    with np.errstate(all="ignore"):
        return tensor_of(
            getattr(np, call.name)(np.atleast_1d(_operand(call, "self")), axes or None)
        )


@reference("var", "std", "var_mean", "std_mean", method=BY_NUMPY, follows_conventions=True)
def _variance(call: Invocation) -> list[torch.Tensor]:
    x, axes = np.atleast_1d(call.self.numpy()), tuple(call.dim) if call.dim else None
    with np.errstate(all="ignore"):
        variance = x.var(axes, ddof=call.get("correction", 1))
    return [tensor_of(variance ** (0.5 if "std" in call.name else 1)), tensor_of(x.mean(axes))]


@reference("linalg_vector_norm", "norm", method=BY_NUMPY, keeps_inputs=True)
def _vector_norm(call: Invocation) -> torch.Tensor:
    insist(call.self.isfinite().all() and call.get("dtype") is None)
    return _norm_of(call.self, call.get("ord", call.get("p", 2)), call.get("dim"))


@reference("dist", method=BY_NUMPY, keeps_inputs=True, has_stages=True)
def _distance(call: Invocation) -> torch.Tensor:
    insist(call.self.isfinite().all() and call.other.isfinite().all())
    insist(call.given["self"].dtype == call.given["other"].dtype)
    return _norm_of(call.self - call.other, call.p, None)


def _norm_of(x: torch.Tensor, order: float, axes: list[int] | None) -> torch.Tensor:
    sizes = np.abs(np.atleast_1d(x.numpy()))
    count = len(axes) if axes else sizes.ndim
    moved = np.moveaxis(sizes, axes or range(count), range(count))
    with np.errstate(all="ignore"):
        return tensor_of(np.linalg.norm(moved.reshape(-1, *moved.shape[count:]), order, 0))


@reference("cumsum", "cumprod", "logcumsumexp", "_logcumsumexp", method=BY_NUMPY)
def _accumulate(call: Invocation) -> torch.Tensor:
    function = {"cumsum": np.add, "cumprod": np.multiply}.get(call.name, np.logaddexp)
    with np.errstate(all="ignore"):
        return tensor_of(function.accumulate(np.atleast_1d(_operand(call, "self")), call.dim))


@reference("_fft_r2c", "_fft_c2c", "_fft_c2r", method=BY_NUMPY)
def _fourier(call: Invocation) -> torch.Tensor:
    x, axes = call.self.numpy(), call.dim
    lengths = [(call.result if call.name == "_fft_c2r" else x).shape[axis] for axis in axes]
    y: Any
    if call.name == "_fft_c2r":
        y = np.fft.irfftn(x, lengths, axes, norm="forward")
    elif call.get("onesided"):
        y = np.fft.rfftn(x, lengths, axes)
    elif call.get("forward", True):
        y = np.fft.fftn(x, lengths, axes)
    else:
        y = np.fft.ifftn(x, lengths, axes, norm="forward")
    # PyTorch counts: no scaling, by the root of the length, by the length.
    return tensor_of(y / math.prod(lengths) ** (call.normalization / 2))


@exact("copy", "_to_copy", "clone", "lift_fresh_copy")
def _convert(call: Invocation) -> torch.Tensor:
    source = torch.as_tensor(call.get("src", call.self))
    if is_inexact(source) and not is_inexact(call.result) and call.result.dtype != torch.bool:
        # A real number beyond the type's range becomes whatever the hardware makes of it.
        limits, real = torch.iinfo(call.result.dtype), source.real.trunc()
        fits = (real >= limits.min) & (real < float(limits.max) + 1)
        return torch.where(fits, real.to(call.result.dtype), call.result)
    return source.expand(call.result.shape)


@exact("zero", "zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones")
@exact("full", "full_like", "new_full", "fill", "scalar_tensor")
def _fill(call: Invocation) -> torch.Tensor:
    value = call.get("fill_value", call.get("value", call.get("s", int("ones" in call.name))))
    return torch.as_tensor(value).expand(call.result.shape)


@exact("cat", "stack")
def _join(call: Invocation) -> torch.Tensor:
    parts = [each.numpy() for each in call.tensors if each.numel()]
    return tensor_of((np.concatenate if call.name == "cat" else np.stack)(parts, call.dim))


@exact("complex")
def _complex(call: Invocation) -> torch.Tensor:
    parts = np.stack(np.broadcast_arrays(call.real.numpy(), call.imag.numpy()), -1)
    return torch.view_as_complex(tensor_of(parts))


@exact("where")
def _where(call: Invocation) -> torch.Tensor:
    return tensor_of(np.where(call.condition.numpy(), call.self.numpy(), call.other.numpy()))


@exact("nan_to_num")
def _nan_to_num(call: Invocation) -> torch.Tensor:
    insist(call.self.is_floating_point())
    limits = torch.finfo(call.result.dtype)
    high, low = call.get("posinf", limits.max), call.get("neginf", limits.min)
    return tensor_of(np.nan_to_num(call.self.numpy(), True, call.get("nan", 0.0), high, low))


@exact("nextafter")
def _next_after(call: Invocation) -> torch.Tensor:
    """Floats of one sign are ordered as their bits are."""
    dtype = call.result.dtype
    x, towards = torch.broadcast_tensors(call.self.to(dtype), call.other.to(dtype))
    whole = {2: torch.int16, 4: torch.int32, 8: torch.int64}[dtype.itemsize]
    grows = (x == 0) | ((towards > x) == (x > 0))
    size = (x.abs().contiguous().view(whole) + 2 * grows.to(whole) - 1).view(dtype)
    moved = torch.where(x == towards, towards, size.copysign(torch.where(x == 0, towards, x)))
    return widened(moved.masked_fill(x.isnan() | towards.isnan(), torch.nan))
