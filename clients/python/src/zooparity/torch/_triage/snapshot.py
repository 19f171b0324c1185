"""Undoes what reruns do to the tensors that outlive a test, such as a shared model's weights."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from zooparity.torch._capture.storages import storage_of
from zooparity.torch._live.recorder import existing_tensors_and_modules, is_plain

_MOST_BYTES = 1 << 30


@contextmanager
def keeping_tensors() -> Iterator[None]:
    """Each gets its values and its gradient back. If there are too many, the largest do not."""
    with torch._C.DisableTorchFunction():
        tensors = existing_tensors_and_modules()[0]
        tensors = [x for x in tensors if not torch.nn.parameter.is_lazy(x) and is_plain(x)]
        gradients = [(each, each.grad) for each in tensors if each.is_leaf and each.requires_grad]
        tensors += [gradient for _, gradient in gradients if is_plain(gradient)]
        storages = {storage_of(each): each.untyped_storage() for each in tensors}
    copies, room = [], _MOST_BYTES
    for storage in sorted(storages.values(), key=lambda each: each.nbytes()):
        if (room := room - storage.nbytes()) >= 0:
            copies.append((storage, _bytes_of(storage).to("cpu", copy=True)))
    try:
        yield
    finally:
        for storage, copy in copies:
            # A file that is mapped for reading must not be written to.
            if storage.nbytes() == len(copy) and not torch.equal(_bytes_of(storage).cpu(), copy):
                _bytes_of(storage).copy_(copy)
        for leaf, gradient in gradients:
            # A rerun may have moved it to another device or type.
            with suppress(RuntimeError):
                leaf.grad = gradient


def _bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
