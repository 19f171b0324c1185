"""Factorisations and solvers, by their residuals.

A right result may be far from the exact one if the matrix is ill-conditioned, and signs and pivots
are each library's own choice. But it always solves a problem that is near the given one.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from zooparity.torch._witness.calls import Invocation, NoWitnessError, widened
from zooparity.torch._witness.references.base import Property, reference, tensor_of

_BY_RESIDUAL = "the residual in fp64"


def _own(call: Invocation) -> list[Any]:
    """The recorded results, in fp64."""
    if not all(
        each.isfinite().all() for each in call.arguments.values() if isinstance(each, Tensor)
    ):
        raise NoWitnessError("its matrix is not finite")
    return [widened(each) for each in call.results]


def _largest(matrices: Tensor) -> Tensor:
    return matrices.abs().amax((-2, -1), keepdim=True)


def _product(name: str, a: Tensor, b: Tensor, value: Tensor, *covered: int) -> Property:
    scale = _largest(a.abs() @ b.abs()).nan_to_num(0, 0)
    return Property(name, a @ b, value, torch.maximum(scale, _largest(value)), covered)


def _identity(length: int, like: Tensor) -> Tensor:
    return torch.eye(length, dtype=like.dtype)


def _orthonormal(name: str, columns: Tensor, *covered: int) -> Property:
    return _product(name, columns.mH, columns, _identity(columns.shape[-1], columns), *covered)


def _unchanged(name: str, own: Tensor, tidied: Tensor, *covered: int) -> Property:
    """For the zeros, the ones and the signs that the form of a factor prescribes."""
    return Property(name, own, tidied, None, covered)


def _succeeded(info: Tensor, index: int) -> Property:
    if info.any():
        raise NoWitnessError("it reports that its matrix is singular or not positive definite")
    return _unchanged("info", info, torch.zeros_like(info), index)


def _hermitian(a: Tensor, upper: bool) -> Tensor:
    half = a.triu(1) if upper else a.tril(-1)
    return half + half.mH + torch.diag_embed(a.diagonal(0, -2, -1).real)


def _solves(a: Tensor, x: Tensor, b: Tensor, left: bool = True) -> Property:
    if x.ndim < a.ndim or x.ndim == 1:
        x, b = x[..., None], b[..., None]
    if not x.isfinite().all() and (np.linalg.cond(a.numpy()) > 2**20).any():
        raise NoWitnessError("its matrix is singular")
    return _product("residual", *((a, x) if left else (x, a)), b, 0)


def _unpacked(lu: Tensor, pivots: Tensor) -> tuple[Tensor, Tensor]:
    """The lower factor with its rows in the order of the matrix, and the upper one."""
    rows, rank = lu.shape[-2], min(lu.shape[-2:])
    lower = lu[..., :rank].tril(-1) + torch.eye(rows, rank)
    planes = lower.reshape(-1, rows, rank).numpy().copy()
    for plane, swaps in zip(planes, pivots.reshape(-1, rank).tolist(), strict=True):
        for row, other in reversed([*enumerate(swaps)]):
            pair = [row, min(max(other - 1, 0), rows - 1)]
            plane[pair] = plane[pair[::-1]]
    return tensor_of(planes).reshape(lower.shape), lu[..., :rank, :].triu()


def _factors(a: Tensor, own: list[Any], first: int, may_transpose: bool = False) -> Property:
    lower, upper = _unpacked(own[first], own[first + 1])
    # Some operators factorise the transpose, where that saves a copy.
    if may_transpose and (lower @ upper - a.mT).norm() < (lower @ upper - a).norm():
        a = a.mT
    return _product("factors", lower, upper, a, first, first + 1)


@reference("linalg_lu_factor_ex", method=_BY_RESIDUAL)
def _lu_factor(call: Invocation) -> list[Any]:
    own = _own(call)
    zeros = own[0].diagonal(0, -2, -1) == 0
    first_zero = (zeros.int().argmax(-1) + 1) * zeros.any(-1)
    return [_factors(call.A, own, 0), _unchanged("info", own[2], first_zero, 2)]


@reference("linalg_lu", method=_BY_RESIDUAL)
def _lu(call: Invocation) -> list[Any]:
    order, lower, upper = _own(call)
    properties = [
        _unchanged("lower", lower, lower.tril(-1) + torch.eye(*lower.shape[-2:]), 1),
        _unchanged("upper", upper, upper.triu(), 2),
        _product("factors", order @ lower if call.pivot else lower, upper, call.A),
    ]
    if call.pivot:
        ones = (order == 1).double()
        properties.append(
            _unchanged("order", order @ ones.mT.to(order), torch.eye(ones.shape[-1]), 0)
        )
    return properties


@reference("_linalg_det", "_linalg_slogdet", method="NumPy, and the residual in fp64")
def _determinant(call: Invocation) -> list[Any]:
    """It is the product of the pivots, once those are shown to be right."""
    own = _own(call)
    lu, pivots = own[-2:]
    diagonal = lu.diagonal(0, -2, -1)
    parity = 1 - 2 * ((pivots != torch.arange(1, lu.shape[-1] + 1)).sum(-1) % 2)
    factors = _factors(call.A, own, len(own) - 2, may_transpose=True)
    if call.name == "_linalg_det":
        value = tensor_of(np.prod(diagonal.numpy(), -1)) * parity
        return [Property("determinant", own[0], value, value.abs(), (0,)), factors]
    sign, logarithms = diagonal.sgn().prod(-1) * parity, diagonal.abs().log()
    scale = logarithms.abs().nan_to_num(0, 0).sum(-1) + 1
    return [
        Property("sign", own[0], sign, sign.abs(), (0,)),
        Property("logarithm", own[1], logarithms.sum(-1), scale, (1,)),
        factors,
    ]


@reference("_linalg_solve_ex", method=_BY_RESIDUAL)
def _solve(call: Invocation) -> list[Any]:
    own = _own(call)
    return [
        _succeeded(own[3], 3),
        _solves(call.A, own[0], call.B, call.left),
        _factors(call.A, own, 1, may_transpose=True),
    ]


@reference("linalg_inv_ex", method=_BY_RESIDUAL)
def _inverse(call: Invocation) -> list[Any]:
    x, info = _own(call)
    return [_succeeded(info, 1), _solves(call.A, x, _identity(x.shape[-1], x))]


@reference("linalg_lu_solve", method=_BY_RESIDUAL)
def _lu_solve(call: Invocation) -> list[Any]:
    lower, upper = _unpacked(call.LU, call.pivots)
    a, (x,) = lower @ upper, _own(call)
    return [_solves(a.mH if call.adjoint else a, x, call.B, call.left)]


def _triangle(a: Tensor, call: Invocation) -> Tensor:
    if not call.get("unitriangular"):
        return a.triu() if call.upper else a.tril()
    return (a.triu(1) if call.upper else a.tril(-1)) + _identity(a.shape[-1], a)


@reference("linalg_solve_triangular", method=_BY_RESIDUAL)
def _solve_triangular(call: Invocation) -> list[Any]:
    return [_solves(_triangle(call.self, call), _own(call)[0], call.B, call.left)]


@reference("triangular_solve", method=_BY_RESIDUAL)
def _triangular_solve(call: Invocation) -> list[Any]:
    a, (x, copy) = _triangle(call.A, call), _own(call)
    return [
        _solves(a.mT if call.transpose else a, x, call.self),
        _unchanged("copy", copy, call.A, 1),
    ]


@reference("linalg_cholesky_ex", "cholesky", method=_BY_RESIDUAL)
def _cholesky(call: Invocation) -> list[Any]:
    factor, *info = _own(call)
    checks = [_succeeded(each, 1) for each in info]
    lower = factor.mH if call.upper else factor
    tidied = lower.tril(-1) + torch.diag_embed(lower.diagonal(0, -2, -1).real.abs())
    a = _hermitian(call.self, call.upper)
    return [_product("factors", lower, lower.mH, a, 0), _unchanged("form", lower, tidied), *checks]


@reference("cholesky_solve", "_cholesky_solve_helper", "cholesky_inverse", method=_BY_RESIDUAL)
def _cholesky_solve(call: Invocation) -> list[Any]:
    factor, (x,) = _triangle(call.get("input2", call.get("A", call.self)), call), _own(call)
    a = factor.mH @ factor if call.upper else factor @ factor.mH
    return [_solves(a, x, _identity(a.shape[-1], a) if "inverse" in call.name else call.self)]


@reference("linalg_qr", method=_BY_RESIDUAL)
def _qr(call: Invocation) -> list[Any]:
    q, r = _own(call)
    form = _unchanged("form", r, r.triu(), 1)
    if call.mode == "r":
        return [_product("factors", r.mH, r, call.A.mH @ call.A), form]
    return [_product("factors", q, r, call.A, 0), _orthonormal("orthogonality", q), form]


def _spectrum(own: Tensor, right: Any, index: int) -> Property:
    value = tensor_of(right)
    return Property("values", own, value, value.abs().amax(-1, keepdim=True), (index,))


@reference("_linalg_eigh", method="NumPy, and the residual in fp64")
def _eigh(call: Invocation) -> list[Any]:
    (values, vectors), a = _own(call), _hermitian(call.A, call.UPLO.upper() == "U")
    properties = [_spectrum(values, np.linalg.eigvalsh(a.numpy()), 0)]
    if call.compute_v:
        properties.append(_product("factors", vectors * values[..., None, :], vectors.mH, a, 1))
        properties.append(_orthonormal("orthogonality", vectors))
    return properties


@reference("_linalg_svd", method="NumPy, and the residual in fp64")
def _svd(call: Invocation) -> list[Any]:
    u, values, vh = _own(call)
    properties = [_spectrum(values, np.linalg.svd(call.A.numpy(), compute_uv=False), 1)]
    if call.compute_uv:
        rank = values.shape[-1]
        scaled = u[..., :rank] * values[..., None, :]
        properties.append(_product("factors", scaled, vh[..., :rank, :], call.A))
        properties += [_orthonormal("left", u, 0), _orthonormal("right", vh.mH, 2)]
    return properties


@reference("linalg_eig", "linalg_eigvals", "_linalg_eigvals", method=_BY_RESIDUAL)
def _eig(call: Invocation) -> list[Any]:
    """Eigenvalues come in any order. The sums of their powers are the traces of the matrix's."""
    (values, *rest), a = _own(call), call.self.to(torch.complex128)
    size = torch.linalg.matrix_norm(a).clamp(min=1e-300)[..., None]
    power, traces, sums = a / size[..., None], [], []
    for exponent in range(1, min(a.shape[-1], 4) + 1):
        traces.append(power.diagonal(0, -2, -1).sum(-1))
        sums.append(((values / size) ** exponent).sum(-1))
        power = power @ a / size[..., None]
    properties = [Property("traces", torch.stack(sums), torch.stack(traces), torch.ones(()), (0,))]
    for vectors in rest:
        lengths = vectors.abs().square().sum(-2)
        properties.append(_product("residual", a, vectors, vectors * values[..., None, :], 1))
        properties.append(Property("lengths", lengths, torch.ones(()), torch.ones(())))
    if not rest:
        # Each makes the matrix singular.
        shifted = a[..., None, :, :] - values[..., None, None] * _identity(a.shape[-1], a)
        least = tensor_of(np.linalg.svd(shifted.numpy(), compute_uv=False)[..., -1])
        properties.append(Property("residual", least, torch.zeros(()), size))
    return properties


def _cutoff(call: Invocation) -> float:
    """The share of the largest singular value below which one counts as zero, by default."""
    return float(torch.finfo(call.result.dtype).eps * max(call.self.shape[-2:]))


@reference("linalg_pinv", method="NumPy")
def _pseudoinverse(call: Invocation) -> Tensor:
    a = _hermitian(call.self, upper=False) if call.hermitian else call.self
    u, values, vh = map(tensor_of, np.linalg.svd(a.numpy(), full_matrices=False))
    atol = torch.as_tensor(call.get("atol", 0.0))
    rtol = torch.as_tensor(call.get("rtol", _cutoff(call) * (atol <= 0)))
    is_kept = values > torch.maximum(atol, rtol * values[..., 0])[..., None]
    return vh.mH * torch.where(is_kept, 1 / values, 0)[..., None, :] @ u.mH


@reference("linalg_lstsq", method="NumPy")
def _least_squares(call: Invocation) -> list[Any]:
    a, b, cutoff = call.self, call.b, call.get("rcond", _cutoff(call))
    b = b[..., None] if call.result.ndim < a.ndim else b
    x = tensor_of(np.linalg.pinv(a.numpy(), max(cutoff, 0))) @ b
    values = tensor_of(np.linalg.svd(a.numpy(), compute_uv=False))
    rank = (values > cutoff * values[..., :1]).sum(-1)
    if (rank < values.shape[-1]).any() and call.driver not in ("gelsd", "gelss"):
        raise NoWitnessError("its matrix has no full rank, which its driver only estimates")
    return [x, (a @ x - b).abs().square().sum(-2), rank, values]
