"""Which of the recorder's copies a streamed step still needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from zooparity.torch._capture.arithmetic import arithmetic_of
from zooparity.torch._capture.events import FOREIGN, EarlyPass, Event, operands_in
from zooparity.torch._capture.lowering import family_of
from zooparity.torch._capture.memory import Memory
from zooparity.torch._capture.versions import Version
from zooparity.torch._rules.base import Operation

# So that a bad GPU cannot vouch for itself, the host audits some of what it passed once more: one
# operator of each family, as far as these limits for the step and for one operator allow.
_SAMPLE_BYTES = 32 << 20
_MOST_BYTES, _MOST_ARITHMETIC = 8 << 20, 2**28
# The digest of its result picks one operator in so many, so the sample varies with the data.
_ONE_IN = 4


class Retention:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        # Results that are left to the operator's own gradient, as max pooling's indices are.
        self._states: dict[Version, Event] = {}
        self._sampled: set[str] = set()
        self._sample_bytes = 0

    def keep(self, event: Event) -> None:
        """Its tensors go into the trace."""
        # The others only mark a call, or note whether a tensor has changed.
        if event.results and (event.name != FOREIGN or event.results[0].version.differs):
            self._memory.keep(_versions_of(event))

    def note_pass(self, event: Event, operations: list[Operation], passes: list[Any]) -> None:
        if self._is_sampled(event, passes[0]["results"][0]):
            self.keep(event)
        else:
            event.early_passes = [*map(EarlyPass, operations, passes)]

    def note_states(self, event: Event, operations: list[Operation]) -> None:
        outputs = (array for each in operations for array in each.outputs.values())
        audited = {getattr(array, "source").version for array in outputs}  # noqa: B009
        for result in operands_in(event.results):
            if result.version not in audited and 0 not in result.shape:
                self._states[result.version] = event

    def note_reader(self, reader: Event) -> None:
        """A state that anything else reads gets a witness, which needs its operator's tensors."""
        for operand in operands_in(reader.arguments) if self._states else ():
            event = self._states.get(operand.version.settled())
            if event and not family_of(reader).startswith(family_of(event)):
                self.keep(event)

    def release(self, waiting: Iterable[Version]) -> None:
        """Frees the copies that neither these, nor the trace, nor a later operator can need."""
        latest = self._memory.live_versions()
        live = {each.settled() for each in latest}
        self._states = {state: x for state, x in self._states.items() if state in live}
        held = (each for event in self._states.values() for each in _versions_of(event))
        self._memory.release_except([*latest, *waiting, *held])

    def release_all_others(self) -> None:
        """After the step: leaves only what the trace needs."""
        self._memory.release_except([])

    def _is_sampled(self, event: Event, result: Any) -> bool:
        family = family_of(event)
        if (
            not result["on_gpu"]
            or family in self._sampled
            or int(result["fingerprint"]) // 64 % _ONE_IN
        ):
            return False
        size = sum(each.nbytes for each in set(_versions_of(event)))
        is_small = size <= min(_MOST_BYTES, _SAMPLE_BYTES - self._sample_bytes)
        if not is_small or arithmetic_of(event) > _MOST_ARITHMETIC:
            return False
        self._sampled.add(family)
        self._sample_bytes += size
        return True


def _versions_of(event: Event) -> Iterator[Version]:
    return (each.version for each in operands_in([event.arguments, event.results]))
