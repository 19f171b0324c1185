"""The identity of a storage, which keeps none of its memory alive."""

from __future__ import annotations

import torch
from torch.multiprocessing.reductions import StorageWeakRef

_FEWEST_TO_SWEEP = 1 << 12
# What StorageWeakRef.expired comes to. Each window asks it of all storages.
_has_expired = torch.UntypedStorage._expired


class Storage:
    """There is one for each storage, so it is compared and hashed as quickly as any object."""

    __slots__ = ("_reference",)

    def __init__(self, storage: torch.UntypedStorage) -> None:
        # While it is kept, no other storage can take this one's address.
        self._reference = StorageWeakRef(storage)

    def expired(self) -> bool:
        return bool(_has_expired(self._reference.cdata))


class _Storages:
    def __init__(self) -> None:
        self._by_address: dict[int, Storage] = {}
        self._sweep_at = _FEWEST_TO_SWEEP

    def of(self, tensor: torch.Tensor) -> Storage:
        storage = tensor.untyped_storage()
        if known := self._by_address.get(storage._cdata):
            return known
        if len(self._by_address) >= self._sweep_at:
            for address, each in list(self._by_address.items()):
                if each.expired():
                    self._by_address.pop(address, None)
            self._sweep_at = max(_FEWEST_TO_SWEEP, 2 * len(self._by_address))
        return self._by_address.setdefault(storage._cdata, Storage(storage))


storage_of = _Storages().of
