"""Saves what a worker needs, closures and the classes of a script included."""

from __future__ import annotations

import marshal
import pkgutil
import warnings
from operator import attrgetter
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import torch
from torch.nn.attention import SDPBackend
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import PackedSequence
from torch.utils.serialization import config

from zooparity._errors import BadRequestError
from zooparity.torch._compiled.private.dynamo import compiled_anew

Hooks = tuple[list[Any], list[Any]]


def save(value: Any, path: Path, tensors: list[torch.Tensor] | None = None) -> None:
    """`tensors` is filled with those that the value holds, as it goes."""

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, torch.Tensor) and tensors is not None:
                tensors.append(part)
            return compiled_anew(part) or _reduced(part) or super().reducer_override(part)

    pickle = SimpleNamespace(Pickler=Pickler, __name__="pickle")
    try:
        # Loading does not look at the checksums, which take half of the time. And given a path,
        # PyTorch would not say why a write has failed.
        with config.patch("save.compute_crc32", False), path.open("wb") as file:
            torch.save(value, file, pickle_module=pickle)
    except (BadRequestError, OSError):
        raise
    except Exception as error:
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise BadRequestError(
            f"the model, its inputs and its loss must be picklable, to run apart: {error}. "
            "Whatever is defined in an importable module is sent by its name."
        ) from error


def load(path: Path, device: str) -> Any:
    """The CPU gets memory of the usual kind. A GPU can copy straight from the file."""
    return torch.load(path, map_location=device, weights_only=False, mmap=device != "cpu")


def hooks_of(tensor: torch.Tensor) -> Hooks:
    """Those of `register_hook`, and those of `register_post_accumulate_grad_hook`."""
    if not tensor.requires_grad:
        return [], []
    early, late = tensor._backward_hooks or {}, tensor._post_accumulate_grad_hooks or {}
    return list(early.values()), list(late.values())


def _add_hooks(tensor: torch.Tensor, hooks: Hooks) -> None:
    for hook in hooks[0]:
        tensor.register_hook(hook)
    for hook in hooks[1]:
        tensor.register_post_accumulate_grad_hook(hook)


def _reduced(part: Any) -> Any:
    """For what pickle would refuse, or get wrong."""
    if isinstance(part, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise BadRequestError(
            "TorchScript cannot be recorded; give the module that it was made from"
        )
    if torch.nn.parameter.is_lazy(part):
        raise BadRequestError("a lazy module has no weights yet; call the model once first")
    # PyTorch drops a tensor's hooks. As its state they are saved after it, and so may refer to it.
    if isinstance(part, torch.Tensor) and any(hooks := hooks_of(part)):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "backward hook .* will not be serialized")
            rebuild, arguments = part.__reduce_ex__(torch.serialization.DEFAULT_PROTOCOL)
        return rebuild, arguments, hooks, None, None, _add_hooks
    # A module refuses to be pickled with a parametrisation, and forgets that it was compiled.
    if isinstance(part, torch.nn.Module) and (
        parametrize.is_parametrized(part) or part._compiled_call_impl is not None
    ):
        return object.__new__, (type(part),), vars(part)
    # An optimiser saves only some of its attributes. A scheduler's `step` refers to the original.
    if isinstance(part, torch.optim.Optimizer):
        state = {key: x for key, x in vars(part).items() if key != "step" or compiled_anew(x)}
        return object.__new__, (type(part),), state
    # Such as torch.ops and torch.backends.cudnn.
    if isinstance(part, ModuleType) and type(part) is not ModuleType:
        return pkgutil.resolve_name, (part.__name__,)
    if isinstance(part, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return attrgetter(str(part)), (torch.ops,)
    # cloudpickle may drop the name of its file, which a finding's source needs.
    if isinstance(part, CodeType):
        return marshal.loads, (marshal.dumps(part),)
    if isinstance(part, SDPBackend):
        return attrgetter(f"nn.attention.SDPBackend.{part.name}"), (torch,)
    if isinstance(part, PackedSequence):
        return _packed, (part.data, part.batch_sizes.tolist(), *part[2:])
    return None


def _packed(data: torch.Tensor, batch_sizes: list[int], *indices: Any) -> PackedSequence:
    """Its sizes must stay on the CPU."""
    return PackedSequence(data, torch.tensor(batch_sizes), *indices)
