"""All that reproducers need of the compiler's private names."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

# The calls in a graph that begin and end a `with` block, by the names of their functions.
ENTERS = {"_enter_autocast": "torch.autocast", "_enter_inference_mode": "torch.inference_mode"}
EXITS = {"_exit_autocast", "_exit_inference_mode"}
SETS_GRAD = "_set_grad_enabled"
# For the text of a script.
MARK_STATIC = "torch._dynamo.mark_static"
# Those of the environment that may change what is compiled. The others hold paths and addresses.
VARIABLES = re.compile(r"TORCHINDUCTOR_(?!.*(DIR|PATH|CACHE|THREADS|REDIS))\w+")


class Culprit(NamedTuple):
    # As Finding.compiler_pass.
    name: str
    words: str


def name_of(function: Any) -> str:
    """As FX would write it."""
    name: str = torch.fx.node._get_qualified_name(function)
    return name.replace("_operator.", "operator.").removeprefix("builtins.")


def call_of(backend: Any) -> dict[str, Any] | None:
    """The keywords of torch.compile that give this backend. None for one of the user's."""
    if isinstance(backend, torch._TorchCompileInductorWrapper):
        return {"backend": backend.compiler_name, "options": backend.config}
    registry = torch._dynamo.backends.registry
    function = getattr(backend, "compiler_fn", backend)
    for name in torch.compiler.list_backends(exclude_tags=()):
        is_builtin = registry._BACKENDS.get(name) is None
        if is_builtin and registry.lookup_backend(name) is function and _is_pytorchs(function):
            return {"backend": name, **getattr(backend, "kwargs", {})}
    return None


def _is_pytorchs(function: Any) -> bool:
    """`aot_autograd` wraps the user's compilers in a class of PyTorch's."""
    inner = getattr(function, "kwargs", {}).get("fw_compiler", function)
    return str(getattr(inner, "__module__", "")).startswith(("torch.", "functools"))


def bisect(passes: Callable[[], bool | None]) -> Culprit | None:
    """`passes` compiles with Inductor, and gives None if that raises an error.

    The bisector puts other backends in its place, and then turns Inductor's passes off.
    """
    from torch._inductor.compiler_bisector import CompilerBisector

    def attempt() -> bool:
        # A stage that raises an error is not blamed, and nor is a pass that cannot be left out.
        outcome = passes()
        return not CompilerBisector.get_subsystem() if outcome is None else outcome

    # It begins by deleting its state, which would otherwise be that of the user's own bisection.
    CompilerBisector.in_process_cache = tempfile.mkdtemp()
    if (found := CompilerBisector.do_bisect(attempt)) is None:
        return None
    if found.subsystem is None:
        words = f"the fault begins with the stage {found.backend}; no single pass of it is to blame"
        return Culprit(found.backend, words)
    name = found.subsystem.removeprefix(f"{found.backend}_")
    if found.debug_info == found.subsystem:
        words = f"the fault goes away with the other value of {found.backend}'s setting {name}"
        return Culprit(f"{found.backend}: {name}", words)
    name += f" ({' '.join(found.debug_info.split())[:80]})" if found.debug_info else ""
    return Culprit(
        f"{found.backend}: {name}", f"the fault goes away without {found.backend}'s {name}"
    )
