"""What a report says of the compiled code that a side ran."""

from __future__ import annotations

from typing import Any

from zooparity.torch._capture.events import FOREIGN
from zooparity.torch._compiled.calls import GraphCall
from zooparity.torch._compiled.plans import Program
from zooparity.trace import Json


class Summary:
    def __init__(self) -> None:
        self._graphs: dict[Program, dict[str, Any]] = {}

    def add(self, calls: list[GraphCall]) -> None:
        """For the calls of a step that has been written. A graph is counted in its first step."""
        earlier = set(self._graphs)
        for call in calls:
            described = {"layer": call.scope.layer, "source": call.source, "calls": 0, "kernels": 0}
            graph = self._graphs.setdefault(call.program, described)
            graph["compiler"] = call.program.compiler
            if call.judged_whole_because:
                graph["judged_whole_because"] = call.judged_whole_because
            if call.program not in earlier:
                events = call.compiled.events()
                graph["calls"] += 1
                graph["kernels"] += sum(bool(x.results) and x.name != FOREIGN for x in events)

    def graphs(self) -> list[Json]:
        """As Side.compiled."""
        return list(self._graphs.values())
