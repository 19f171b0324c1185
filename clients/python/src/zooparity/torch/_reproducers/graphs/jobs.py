"""What passes between the process that recorded a graph, the caller, and the search."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from zooparity.torch import _pickling
from zooparity.torch._capture.events import Event
from zooparity.torch._devices import Device, Settings
from zooparity.torch._reproducers.graphs.cutting import Cutter
from zooparity.torch._reproducers.graphs.graph import Graph
from zooparity.torch._reproducers.graphs.reading import graph_of
from zooparity.torch._witness.calls import NoWitnessError

# Each try is a compilation.
MOST_TRIES = 40
# Of the values that a script holds, seeded ones apart.
MOST_BYTES = 64 << 20

NOT_SEEN_AGAIN = "smallest graph", "none; in a new process, its script did not show the fault"


@dataclass(frozen=True)
class Job:
    graph: Graph
    # Those of the recorded graph.
    operations: int
    device: Device
    settings: Settings
    libraries: list[str]


@dataclass(frozen=True)
class Request:
    job: Path
    # The file of `compare`'s argument of that name.
    setup: Path | None
    # The finding in words, its layer, and the layer and source of each operation that it names.
    finding: list[str]
    layer: str
    suspects: set[tuple[str, str]]
    # It gets a list of Answers, each better than the one before. Their scripts lie beside it.
    answers: Path
    # By time.monotonic(). The search is killed then.
    deadline: float


@dataclass(frozen=True)
class Answer:
    # As in the message Finding.
    facts: list[tuple[str, str]]
    compiler_pass: str = ""
    script: Path | None = None

    @staticmethod
    def refusal(reason: str) -> Answer:
        return Answer([("no reproducer", reason)])


def is_compiled(origin: Any) -> bool:
    """Whether it is a generated kernel or a whole graph, and no library's operator in one."""
    graph = origin.graph if isinstance(origin, Event) else None
    return graph is not None and (origin.launch is not None or origin is graph.event)


def save_job(origin: Any, device: Device, settings: Settings, path: Path) -> None:
    """Where the graph was recorded. The file gets a Job, or the Answer that says why there is none.

    Random draws and the user's own operators are cut out here, and their results become inputs.
    """
    job: Job | Answer
    try:
        with torch.enable_grad(), torch.random.fork_rng([device.name] * (device.kind == "cuda")):
            graph, objects = graph_of(origin.graph)
            cutter = Cutter(graph, device.name, objects)
            cut = cutter.cut({x.name for x in graph.statements if not x.is_foreign} - cutter.random)
        libraries = sorted(torch.ops.loaded_libraries)
        job = Job(cut, len(graph.statements), device, settings, libraries)
    except NoWitnessError as error:
        job = Answer.refusal(str(error))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        job = Answer.refusal(f"its graph cannot be run alone: {cause}")
    _pickling.save(job, path)
