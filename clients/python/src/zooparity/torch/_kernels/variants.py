"""The awkward shapes and strides that a kernel is tried on."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor

from zooparity.torch._capture.operators import Interceptor, operator_of
from zooparity.torch._case import tensors_in
from zooparity.torch._kernels.buffers import Buffers, Placement
from zooparity.torch._kernels.resizing import Lengths, Source
from zooparity.torch._kernels.shadows import in_plain_operators
from zooparity.torch._kernels.subject import Arguments, Subject

SHAPES = ("ones", "primes", "past_powers", "multiples", "long")
# A misaligned address may crash a kernel, so that comes last.
LAYOUTS = ("transposed", "sliced", "strided", "broadcast", "offset")

# A variant grows no further once a tensor of its reference has so many elements, or once the
# reference takes so many operators.
_MOST_ELEMENTS, _MOST_OPERATORS = 1 << 18, 500
_LONG = 256, 1024, 4096
_SHORT, _MEDIUM = (3, 5, 2, 6, 7), (31, 30, 32)
_WRITE_BY_INDEX = {"index_put", "index_copy", "scatter", "put"}


@dataclass(frozen=True)
class Variant:
    kind: str
    arguments: Arguments
    # Of each argument, and of each output's gradient.
    place: Callable[[Tensor], Placement] = Placement.of
    place_gradient: Callable[[Tensor], Placement] = Placement.of
    # What to try if the kernel refuses this one.
    others: Callable[[], Iterator[Variant]] = field(default=lambda: iter(()))


class _Probe(NamedTuple):
    arguments: Arguments
    elements: int
    operators: list[str]
    is_finite: bool


class _Meter(Interceptor):
    def __init__(self) -> None:
        super().__init__()
        self.elements = 0
        self.operators: list[str] = []

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        results = function(*args, **(kwargs or {}))
        self.operators.append(operator_of(function).name)
        self.elements = max([self.elements, *(x.numel() for x in tensors_in((args, results)))])
        return results


class Variants:
    """Each has inputs that the reference takes."""

    def __init__(self, subject: Subject, source: Source) -> None:
        self._subject, self._source = subject, source
        self._probes: dict[Any, _Probe | None] = {}
        self._writes_by_index = False
        self._given = self._run(source.given)
        if self._given:
            self._writes_by_index = not _WRITE_BY_INDEX.isdisjoint(self._given.operators)
        self._base = self._modest_lengths()

    def of_kind(self, kind: str) -> Iterator[Variant]:
        if kind in LAYOUTS:
            return self._laid_out(kind)
        if kind == "ones":
            # A reference that takes only 1 merely broadcasts it, against some tensor of its own.
            keys = [key for key in self._base if self._changed(self._base, key, _primes_near)]
            return self._variants(kind, [{**self._base, key: 1} for key in keys])
        if kind == "long":
            return (each for key in self._base for each in self._long(key))
        choose = {"primes": _primes_near, "past_powers": _past_power, "multiples": _multiples}[kind]
        return self._all_changed(kind, choose)

    def _modest_lengths(self) -> Lengths:
        """The given ones, halved until a run of the reference is cheap."""
        lengths, probe = dict(self._source.lengths), self._given
        if probe is None:
            return {}
        free, elements = set(lengths), probe.elements
        while elements > _MOST_ELEMENTS and (keys := [x for x in lengths if x in free]):
            key = max(keys, key=lengths.__getitem__)
            divisor = 8 if elements > 64 * _MOST_ELEMENTS and lengths[key] >= 1024 else 2
            shorter = {**lengths, key: lengths[key] // divisor}
            if lengths[key] > 16 and (probe := self._probe(shorter)):
                lengths, elements = shorter, probe.elements
            else:
                free.remove(key)
        return lengths

    def _changed(
        self, lengths: Lengths, key: Hashable, choose: Callable[[int], Iterator[int]]
    ) -> Lengths | None:
        """With the first choice that the reference takes. Equal lengths would hide a mix-up."""
        choices = [each for each in choose(lengths[key]) if each not in lengths.values()]
        return next((x for x in ({**lengths, key: n} for n in choices) if self._probe(x)), None)

    def _all_changed(self, kind: str, choose: Callable[[int], Iterator[int]]) -> Iterator[Variant]:
        def one_by_one() -> Iterator[Variant]:
            each = [self._changed(self._base, key, choose) for key in self._base]
            return self._variants(kind, [x for x in each if x and x != lengths])

        lengths = self._base
        for key in sorted(self._base, key=self._base.__getitem__, reverse=True):
            probe = self._probe(lengths)
            if probe and (lengths is self._base or probe.elements <= 2 * _MOST_ELEMENTS):
                lengths = self._changed(lengths, key, choose) or lengths
        if lengths is not self._base and (probe := self._probe(lengths)):
            yield Variant(kind, probe.arguments, others=one_by_one)

    def _long(self, key: Hashable) -> Iterator[Variant]:
        def rounder() -> Iterator[Variant]:
            """A power of two, beside the lengths that the kernel is known to take."""
            return self._variants("long", self._grown(self._base, key, [0]))

        # An error in a long sum shows better in many sums than in a few.
        short, choices = self._base, _SHORT if len(self._base) > 2 else _MEDIUM
        for other in self._base:
            if other != key and short[other] > max(choices):
                short = self._changed(short, other, lambda _: iter(choices)) or short
        for variant in self._variants("long", self._grown(short, key, [7, 6, 0])):
            yield replace(variant, others=rounder)

    def _grown(self, lengths: Lengths, key: Hashable, extras: list[int]) -> list[Lengths]:
        """The longest that is cheap enough, if any: a power of two, plus one of `extras`."""
        found: list[Lengths] = []
        for power in _LONG:
            longer = self._changed(lengths, key, partial(_past, power, extras))
            probe = self._probe(longer) if longer else None
            if not longer or not probe or (found and probe.elements > 4 * _MOST_ELEMENTS):
                break
            found = [longer]
            if probe.elements > _MOST_ELEMENTS or len(probe.operators) > _MOST_OPERATORS:
                break
        return found

    def _laid_out(self, kind: str) -> Iterator[Variant]:
        probe = self._probe(self._base)
        arguments = probe.arguments if probe else self._source.given

        def place(tensor: Tensor) -> Placement:
            return _placement(kind, tensor)

        if kind == "broadcast":
            yield Variant(kind, arguments, place_gradient=place)
        elif any(place(each) != Placement.of(each) for each in arguments.tensors()):
            yield Variant(kind, arguments, place, place)

    def _variants(self, kind: str, every: list[Lengths]) -> Iterator[Variant]:
        return (Variant(kind, probe.arguments) for probe in map(self._probe, every) if probe)

    def _probe(self, lengths: Lengths) -> _Probe | None:
        """None if the reference refuses such inputs, or only they make a result not finite."""
        changed = {key: n for key, n in lengths.items() if n != self._source.lengths[key]}
        if not changed:
            return self._given
        if (key := frozenset(changed.items())) not in self._probes:
            try:
                probe = self._run(self._source.resized(changed, self._writes_by_index))
            except Exception:
                probe = None
            is_valid = probe and self._given and probe.is_finite >= self._given.is_finite
            self._probes[key] = probe if is_valid else None
        return self._probes[key]

    def _run(self, arguments: Arguments) -> _Probe | None:
        subject, meter = self._subject, _Meter()
        tensors = subject.tensors_of(arguments).values()
        device, placed = device_of(tensors), arguments
        # On a GPU, an index out of range would end the context.
        if any(each.dtype in (torch.int32, torch.int64) for each in tensors):
            device = torch.device("cpu")
            placed = arguments.mapped(lambda x: x.cpu() if isinstance(x, Tensor) else x)
        try:
            call = subject.prepare(placed, set(), Buffers())
            with in_plain_operators(device):
                subject.run(subject.reference, call, meter, lambda _: {})
        except Exception:
            return None
        outputs = [call.left[name] for name, each in call.outputs.items() if each is not None]
        is_finite = all(each.abs().double().isfinite().all() for each in outputs if _is_real(each))
        return _Probe(arguments, meter.elements, meter.operators, is_finite)


def device_of(tensors: Any) -> torch.device:
    return next((each.device for each in tensors if each.is_cuda), torch.device("cpu"))


def _is_real(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.dtype.itemsize > 1)


def _primes_near(length: int) -> Iterator[int]:
    """Three primes, and then twice a prime, for a reference that splits the axis in halves."""

    def primes(first: int) -> Iterator[int]:
        odd = count(max(first, 3) | 1, 2)
        return (n for n in odd if all(n % d for d in range(3, math.isqrt(n) + 1, 2)))

    above = primes(length + 1)
    yield from (next(above) for _ in range(3))
    yield 2 * next(primes(length // 2 + 1))


def _past(power: int, extras: list[int], _: int) -> Iterator[int]:
    return (power + extra for extra in extras)


def _past_power(length: int) -> Iterator[int]:
    power = 1 << (length - 1).bit_length()
    yield from (power + 1, power + 2, 2 * power + 1)


def _multiples(length: int) -> Iterator[int]:
    """Triton compiles other code for multiples of 16. These are no multiples of 32."""
    if length >= 16:
        first = (length // 16 | 1) * 16
        yield from (max(first, 48), max(first, 48) + 32)


def _placement(kind: str, tensor: Tensor) -> Placement:
    shape, own = list(tensor.shape), Placement.of(tensor)
    if not shape or not tensor.numel() or (0 in own.strides and tensor.numel() > 1):
        return own

    def dense(lengths: list[int]) -> list[int]:
        return [math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))]

    if kind == "offset":
        return Placement(own.strides, own.offset + 1)
    if kind == "strided":
        return Placement(tuple(2 * stride for stride in dense(shape)), 0)
    if kind == "broadcast":
        # As the gradient of a sum is.
        return Placement((0, *dense(shape[1:])), 0)
    if len(shape) == 1:
        return own
    if kind == "sliced":
        return Placement(tuple(dense([*shape[:-1], shape[-1] + 16])), 0)
    *leading, column, row = dense([*shape[:-2], shape[-1], shape[-2]])
    return Placement((*leading, row, column), 0)
