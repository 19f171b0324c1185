"""Gives the replays of a graph and of its program the same random numbers.

The compiler draws other numbers than eager code does, and in another order. So in a replay a number
follows from its position alone, and each draw gets the same ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from zooparity.torch._capture.events import Event, operands_in
from zooparity.torch._compiled import philox
from zooparity.torch._compiled.calls import Tape
from zooparity.torch._rules.products import DROPOUT_FACTORS
from zooparity.torch._witness.calls import Invocation, NoWitnessError
from zooparity.trace import Array

# Inductor's operators for the seeds of its kernels, which a checkpoint calls as they are.
SEEDS = "prims::inductor_seed", "prims::inductor_seeds"


def words(positions: Tensor) -> tuple[Array, Array]:
    return philox.words(0, positions, is_on_gpu=False)


def uniform(positions: Tensor) -> Tensor:
    return (torch.as_tensor(words(positions)[0].astype(np.float64)) + 0.5) / 2**32


def normal(positions: Tensor) -> Tensor:
    return torch.special.ndtri(uniform(positions))


def _positions(shape: Any) -> Tensor:
    return torch.arange(int(np.prod(shape))).view(tuple(shape))


def _in_memory_order(like: Tensor) -> Tensor:
    dense = torch.empty_like(like, device="meta")
    return torch.arange(like.numel()).as_strided(dense.shape, dense.stride())


def shared(call: Invocation) -> list[Any] | None:
    """The results of an operator that the compiler would put into a kernel. None for any other."""
    kind, positions = call.name.removesuffix("_like"), _positions(call.result.shape)
    if kind != call.name or kind == "native_dropout":
        # The compiler fills a tensor that is like another in the order of that one's memory.
        positions = _in_memory_order(call.get("input", call.result))
    if kind == "native_dropout":
        kept = uniform(positions) > call.p
        return [call.input * kept * (1 / (1 - call.p) if call.p < 1 else 0), kept]
    if kind in ("rand", "uniform"):
        low = call.get("from", 0)
        return [low + uniform(positions) * (call.get("to", 1) - low)]
    if kind in ("randn", "normal"):
        return [call.get("mean", 0) + normal(positions) * call.get("std", 1)]
    if kind == "bernoulli":
        return [uniform(positions) < call.get("p", call.get("self"))]
    if _makes_seeds(call.name, call.arguments):
        return [call.result]
    if kind == "randint":
        low, (first, second) = call.get("low", 0), words(positions)
        drawn = (first | second << np.uint64(32)) % np.uint64(call.high - low)
        return [torch.as_tensor(drawn.astype(np.int64)) + low]
    return None


def _makes_seeds(name: str, arguments: dict[str, Any]) -> bool:
    ends = torch.iinfo(torch.int64)
    return name == "randint" and (arguments.get("low") == ends.min or arguments["high"] == ends.max)


def count(tape: Tape) -> int:
    """How many independent draws its results have, but for those inside generated kernels.

    All get the same numbers, so a replay cannot tell that two were merged, or one made twice.
    """
    results = {x.version.settled() for x in operands_in([*tape.probes().values()])}
    drawing = [
        each
        for each in tape.ancestors(results)
        if each.operator
        and each.operator.draws(each.arguments)
        and "backward" not in each.name
        and not _makes_seeds(each.name, each.arguments)
        and not (each.name == "native_dropout" and each.arguments["p"] in (0, 1))
    ]

    def is_repeat(event: Event) -> bool:
        """A checkpoint draws the same numbers again."""
        own = next(operands_in(event.results)).tensor()
        earlier = (x for x in tape.events() if x.name == event.name and not x.is_backward)
        return event.is_backward and any(
            own.equal(next(operands_in(x.results)).tensor()) for x in earlier
        )

    return sum(not is_repeat(each) for each in drawing)


def prepared(call: Invocation) -> Invocation:
    """For an operator that both run as it is."""
    if "dropout_p" in call.arguments:
        kept = uniform(_positions([*call.query.shape[:-1], call.key.shape[-2]])) > call.dropout_p
        return call.changed(**{DROPOUT_FACTORS: kept / (1 - call.dropout_p)})
    if call.name not in ("randperm", "multinomial", "poisson", "binomial", "random"):
        # The compiler may have its own formula for it.
        raise NoWitnessError(f"it draws random numbers in {call.name}")
    torch.manual_seed(0)
    return call.changed(generator=None) if "generator" in call.arguments else call
