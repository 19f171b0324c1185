"""Whether a graph's results share memory as its program's do.

A compiler may return a view where eager code has a copy, or a copy for a view. That changes no
value until somebody writes to one of the two, so only then does it count.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
import torch

from zooparity.torch._capture.events import Event, operands_in
from zooparity.torch._capture.versions import Operand
from zooparity.torch._compiled.calls import GraphCall, Key, Tape
from zooparity.torch._witness.testimony import Testimony
from zooparity.trace import Array


def wrong_aliases(call: GraphCall, events: list[Event]) -> Iterator[tuple[Key, Testimony]]:
    """`events` are those of the whole step."""
    assert call.eager is not None
    own, right = (_overlaps(tape, call.outputs) for tape in (call.compiled, call.eager))
    later = (each for each in islice(events, call.end, None) if not each.is_backward)
    written = {
        each.version.storage
        for event in (later if own != right else ())
        for each in operands_in(event.results)
        if each.version.differs
    }
    values = _values(call.compiled)
    for pair in sorted(own ^ right):
        if any(values[key].version.storage in written for key in pair):
            other = "another output" if pair[1].place < call.outputs else "an input"
            sharing = "shares" if pair in right else "shares no"
            method = f"the uncompiled program, in which it {sharing} memory with {other}"
            truth, measured = (torch.tensor([int(pair in each)]) for each in (right, own))
            yield pair[0], Testimony(None, truth, None, measured, "is_an_alias", method=method)


def _values(tape: Tape) -> dict[Key, Operand]:
    firsts = {key: operands[0] for key, operands in tape.probes().items() if key.kind == "value"}
    return {key: x for key, x in firsts.items() if isinstance(x, Operand) and 0 not in x.shape}


def _overlaps(tape: Tape, outputs: int) -> set[tuple[Key, Key]]:
    """The pairs of an output and a later value that have an element in common."""
    values, by_storage = _values(tape), defaultdict(list)
    for key, operand in values.items():
        by_storage[operand.version.storage].append(key)
    return {
        (first, second)
        for keys in by_storage.values()
        for first, second in combinations(keys, 2)
        if first.place < outputs and np.shares_memory(_bytes(values[first]), _bytes(values[second]))
    }


def _bytes(operand: Operand) -> Array:
    """The first of each element."""
    words = operand.version.settled().elements(torch.uint8).numpy()
    size = operand.dtype.itemsize
    strides = [stride * size for stride in operand.strides]
    return np.lib.stride_tricks.as_strided(words[operand.offset * size :], operand.shape, strides)
