"""Saves what a worker needs, closures and the classes of a script included."""

from __future__ import annotations

import pkgutil
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import torch
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import PackedSequence
from torch.utils.serialization import config

from zooparity._errors import BadRequestError


def save(value: Any, path: Path, found: list[torch.Tensor] | None = None) -> None:
    """Each tensor is appended to `found` as it is saved."""

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, torch.Tensor) and found is not None:
                found.append(part)
            return _reduced(part) or super().reducer_override(part)

    pickle = SimpleNamespace(Pickler=Pickler, __name__="pickle")
    try:
        # Loading does not look at the checksums, which take half of the time.
        with config.patch("save.compute_crc32", False):
            torch.save(value, path, pickle_module=pickle)
    except (BadRequestError, OSError):
        raise
    except Exception as error:
        raise BadRequestError(
            f"the model, its inputs and its loss must be picklable, to run apart: {error}. "
            "Whatever is defined in an importable module is sent by its name."
        ) from error


def load(path: Path, device: str) -> Any:
    """The CPU gets memory of the usual kind. A GPU can copy straight from the file."""
    return torch.load(path, map_location=device, weights_only=False, mmap=device != "cpu")


def _reduced(part: Any) -> Any:
    """For what pickle would refuse, or get wrong."""
    if isinstance(part, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise BadRequestError(
            "TorchScript cannot be recorded; give the module that it was made from"
        )
    if torch.nn.parameter.is_lazy(part):
        raise BadRequestError("a lazy module has no weights yet; call the model once first")
    if isinstance(part, torch.nn.Module) and parametrize.is_parametrized(part):
        return object.__new__, (type(part),), vars(part)
    # Such as torch.ops and torch.backends.cudnn.
    if isinstance(part, ModuleType) and type(part) is not ModuleType:
        return pkgutil.resolve_name, (part.__name__,)
    if isinstance(part, PackedSequence):
        return _packed, (part.data, part.batch_sizes.tolist(), *part[2:])
    return None


def _packed(data: torch.Tensor, batch_sizes: list[int], *indices: Any) -> PackedSequence:
    """Its sizes must stay on the CPU."""
    return PackedSequence(data, torch.tensor(batch_sizes), *indices)
