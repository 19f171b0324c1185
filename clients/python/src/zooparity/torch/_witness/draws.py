"""Gives a module that is run alone the same random numbers on every device: those of the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from zooparity.torch._capture.operators import Interceptor, operator_of, with_lazy_views


class SharedDraws(Interceptor):
    def __init__(self) -> None:
        super().__init__()
        # The kind and the shape of each. Two runs that differ in these had other numbers.
        self.draws: list[tuple[str, tuple[int, ...]]] = []
        # An operator drew numbers of its own, which the other side cannot share.
        self.missed_any = False

    @contextmanager
    def without_fused_dropout(self, module: torch.nn.Module) -> Iterator[None]:
        """A fused kernel takes no numbers from outside. Its rate must be the same on both sides."""
        attend = functional.scaled_dot_product_attention

        def undropped(
            query: Any,
            key: Any,
            value: Any,
            attn_mask: Any = None,
            dropout_p: float = 0,
            *rest: Any,
            **keywords: Any,
        ) -> Any:
            self.draws += [(f"fused dropout of {dropout_p}", ())] if dropout_p else []
            return attend(query, key, value, attn_mask, 0.0, *rest, **keywords)

        with ExitStack() as stack:
            stack.enter_context(patch.object(functional, "scaled_dot_product_attention", undropped))
            for each in module.modules():
                if isinstance(each, torch.nn.RNNBase):
                    stack.enter_context(patch.object(each, "dropout", 0.0))
            yield

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        operator, kwargs = operator_of(function), kwargs or {}
        arguments = operator.bind(args, kwargs)
        with with_lazy_views():
            result = function(*args, **kwargs)
        if not operator.draws(arguments):
            return result
        if operator.name == "native_dropout" and arguments["p"] < 1:
            return self._dropout(arguments["input"], 1 - arguments["p"])
        kind = operator.name.removesuffix("_like")
        if not operator.only_draws or arguments.get("generator"):
            self.missed_any = True
            return result

        on_cpu, keywords = tree_map_only(torch.Tensor, _on_cpu, (args, kwargs))
        if "device" in keywords:
            keywords["device"] = torch.device("cpu")
        return result.copy_(self._draw(kind, result.shape, lambda: function(*on_cpu, **keywords)))

    def _dropout(self, x: torch.Tensor, kept: float) -> tuple[torch.Tensor, torch.Tensor]:
        """As the CPU does it."""
        mask = self._draw("bernoulli", x.shape, lambda: _on_cpu(x).bernoulli_(kept)).to(x.device)
        return x * mask / kept, mask.bool()

    def _draw(self, kind: str, shape: torch.Size, draw: Any) -> torch.Tensor:
        """A side on the CPU has already advanced its generator, and one on a GPU has not."""
        self.draws.append((kind, tuple(shape)))
        torch.default_generator.manual_seed(len(self.draws))
        return draw()


def _on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
