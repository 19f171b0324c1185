"""The witness of a random draw: its range, and a few means whose expectations are known.

The distribution function turns each value into a uniform number from 0 to 1. The judge holds the
means of functions of those to Hoeffding's inequality.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from zooparity.torch._capture.events import Mask
from zooparity.torch._witness.calls import Invocation, NoWitnessError, on_slow_paths
from zooparity.torch._witness.testimony import Testimony

_QUANTILES = torch.tensor([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98], dtype=torch.float64)
_METHOD = "the distribution's range and moments"


@dataclass
class _Distribution:
    # The chance of a value of at most x.
    below: Callable[[Tensor], Tensor]
    least: float | Tensor = -math.inf
    most: float | Tensor = math.inf
    is_discrete: bool = False


def _normal(call: Invocation) -> _Distribution:
    mean, deviation = call.get("mean", 0.0), call.get("std", 1.0)
    if call.result.is_complex():
        deviation = deviation / math.sqrt(2)

    def below(x: Tensor) -> Tensor:
        x = x.clamp(min=0).log() if call.name == "log_normal" else x
        return torch.special.ndtr(((x - mean) / deviation).nan_to_num(math.inf))

    return _Distribution(below, 0 if call.name == "log_normal" else -math.inf)


def _uniform(call: Invocation) -> _Distribution:
    low, high = call.get("from", 0.0), call.get("to", 1.0)
    return _Distribution(lambda x: ((x - low) / (high - low)).nan_to_num(1).clamp(0, 1), low, high)


def _whole(call: Invocation) -> _Distribution:
    dtype = call.result.dtype
    if dtype.is_floating_point:
        end = 2 / torch.finfo(dtype).eps + 1
    else:
        end = 2 if dtype == torch.bool else torch.iinfo(dtype).max + 1
    low, high = call.get("low", call.get("from", 0)), call.get("high", call.get("to", end))
    low, high = float(low), float(high)
    return _Distribution(lambda x: ((x + 1 - low) / (high - low)).clamp(0, 1), low, high - 1, True)


def _bernoulli(p: float | Tensor) -> _Distribution:
    p = torch.as_tensor(p).double()
    return _Distribution(lambda x: (1 - p * (x < 1)) * (x >= 0), p.floor(), p.ceil(), True)


def _multinomial(call: Invocation) -> _Distribution:
    sums = torch.nn.functional.pad(call.self.cumsum(-1) / call.self.sum(-1, keepdim=True), (1, 0))
    last = call.self.shape[-1] - 1
    return _Distribution(lambda x: sums.gather(-1, x.long().clamp(-1, last) + 1), 0, last, True)


_DISTRIBUTIONS: dict[str, Callable[[Invocation], _Distribution]] = {
    **dict.fromkeys(["normal", "randn", "log_normal"], _normal),
    **dict.fromkeys(["uniform", "rand"], _uniform),
    **dict.fromkeys(["randint", "random"], _whole),
    "bernoulli": lambda call: _bernoulli(call.get("p", call.get("self"))),
    "native_dropout": lambda call: _bernoulli(1.0 if call.train is False else 1 - call.p),
    "multinomial": _multinomial,
    "exponential": lambda call: _Distribution(lambda x: -(-call.lambd * x.clamp(min=0)).expm1(), 0),
    "cauchy": lambda call: _Distribution(
        lambda x: 0.5 + ((x - call.median) / call.sigma).atan() / math.pi
    ),
    "geometric": lambda call: _Distribution(
        lambda x: 1 - (1 - call.p) ** x.clamp(min=0), 1, is_discrete=True
    ),
    "poisson": lambda call: _Distribution(
        lambda x: torch.special.gammaincc((x + 1).clamp(min=1), call.self) * (x >= 0),
        0,
        is_discrete=True,
    ),
    "_standard_gamma": lambda call: _Distribution(
        lambda x: torch.special.gammainc(call.self, x.clamp(min=0)), 0
    ),
}


def testify_to_draw(call: Invocation) -> list[Testimony]:
    """The draw is the last result. Raises NoWitnessError."""
    drawn, name = call.results[-1], call.name.removesuffix("_like")
    with on_slow_paths():
        x = torch.view_as_real(drawn).double() if drawn.is_complex() else drawn.double()
        if name == "randperm":
            return [_exactly("sorted", x.sort().values, torch.arange(len(x)).to(drawn.dtype))]
        if name == "binomial":
            shares, chances = x / call.count.clamp(min=1), call.prob * (call.count > 0)
            return _of_shares(shares.flatten()[None], chances.expand_as(x).flatten()[None])
        if name == "_sample_dirichlet":
            chances = call.self / call.self.sum(-1, keepdim=True)
            # The likeliest component of each draw counts as one more.
            likeliest = chances.argmax(-1, keepdim=True)
            pair = (torch.cat([each, each.gather(-1, likeliest)], -1) for each in (x, chances))
            return _of_shares(*(each.reshape(-1, each.shape[-1]).T for each in pair))
        if name not in _DISTRIBUTIONS:
            raise NoWitnessError("its distribution is unknown")
        distribution = _DISTRIBUTIONS[name](call)
        testimonies = [_of_range(x, distribution, drawn.dtype)]
        if name == "multinomial" and not call.replacement:
            repeats = (x.sort().values.diff() == 0).sum()
            testimonies.append(_exactly("repeats", repeats, torch.zeros(())))
            # Only the first of each row has the given chances.
            x = x[..., :1]
        return [*testimonies, _of_moments(x, distribution, drawn.dtype)]


def testify_to_mask(mask: Mask) -> Testimony:
    chance, slack, share = torch.tensor(
        [mask.chance, mask.slack, mask.kept_share], dtype=torch.float64
    )
    facts = {"samples": mask.elements}
    return Testimony(None, chance, slack, share, "kept_share", method=_METHOD, facts=facts)


def _exactly(name: str, measured: Tensor, value: Tensor) -> Testimony:
    return Testimony(None, value, None, measured, name, method=_METHOD)


def _eps_of(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).eps) if dtype.is_floating_point or dtype.is_complex else 0.0


def _of_range(x: Tensor, distribution: _Distribution, dtype: torch.dtype) -> Testimony:
    """A bound may be rounded as the values are."""
    least, most = (torch.as_tensor(each) for each in (distribution.least, distribution.most))
    slack = 0 if distribution.is_discrete and not _eps_of(dtype) else _eps_of(dtype)
    fits = (x >= least - slack * least.abs().nan_to_num(0, 0)) & (
        x <= most + slack * most.abs().nan_to_num(0, 0)
    )
    if distribution.is_discrete:
        fits &= x == x.round()
    return _exactly("outside_the_range", (~fits).sum(), torch.zeros(()))


def _of_shares(shares: Tensor, chances: Tensor) -> list[Testimony]:
    """Each row is of independent numbers from 0 to 1, with these expectations."""
    outside = _exactly("outside_the_range", (~(shares - 0.5).abs().le(0.5)).sum(), torch.zeros(()))
    # The slack is for their rounding.
    slack = torch.full((len(shares),), 2.0**-8)
    means = Testimony(None, chances.mean(1), slack, shares.mean(1), "means", method=_METHOD)
    means.facts["samples"] = shares.shape[1]
    return [outside, means]


def _of_moments(x: Tensor, distribution: _Distribution, dtype: torch.dtype) -> Testimony:
    eps = _eps_of(dtype)
    if distribution.is_discrete:
        # A value stands for a whole step of the distribution function, and takes a random point.
        low, high = distribution.below(x - 1), distribution.below(x)
        blur = 0.0 if not eps or x.abs().max() <= 1 / eps else 4 * eps
    else:
        # Likewise for all the real numbers that could have been rounded to it.
        step = 2 * eps * x.abs() + torch.finfo(dtype).tiny
        low, high = distribution.below(x - step), distribution.below(x + step)
        blur = float((high - low).nan_to_num(0).mean())
    points = torch.rand(x.shape, generator=torch.Generator().manual_seed(0x5EED0FD1CE))
    uniform = (low + points * (high - low)).nan_to_num(0.5).flatten()
    means = [uniform.mean(), (2 * uniform - 1).square().mean()]
    means += [(uniform <= each).double().mean() for each in _QUANTILES]
    value = torch.cat([torch.tensor([1 / 2, 1 / 3]), _QUANTILES])
    # A generator has no more bits than its format, and rounds its parameters to that.
    slack = torch.full(value.shape, 4 * blur + max(eps, 2.0**-23))
    testimony = Testimony(None, value, slack, torch.stack(means), "moments", method=_METHOD)
    testimony.facts["samples"] = x.numel()
    return testimony
