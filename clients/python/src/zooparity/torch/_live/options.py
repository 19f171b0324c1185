"""What the user asks of an audit, apart from the code to record. It needs no PyTorch."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from zooparity._client import Client
from zooparity._errors import BadRequestError
from zooparity._flags import StrPath
from zooparity._outputs import prepare_outputs
from zooparity._program import find_program
from zooparity.torch._keywords import make_folder, patterns_of
from zooparity.torch._packages import lacking_packages


@dataclass(frozen=True)
class Options:
    """As the keywords of `audit`."""

    name: str
    unchecked: str | Sequence[str] = ()
    server: Client | str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    suite: str | None = None
    json: StrPath | None = None
    html: StrPath | None = None
    record: StrPath | None = None
    reproducers: StrPath | None = None

    @property
    def streams(self) -> bool:
        """Whether the report is all that is wanted, and nobody else is to judge the trace."""
        return self.server is None and self.record is None

    def prepared(self) -> Options:
        """Refuses bad options before any work is done, and gives each rank its own files."""
        if lack := lacking_packages():
            raise BadRequestError(lack)
        patterns = patterns_of(self.unchecked)
        if self.suite and self.server is None:
            raise BadRequestError("a suite is for a server's trends, and needs a server")
        if self.server is None or self.html:
            find_program()
        rank = own_rank()
        prepared = replace(
            self,
            name=self.name if rank is None or not self.suite else f"{self.name}.rank{rank}",
            unchecked=patterns,
            labels={**self.labels, **({} if rank is None else {"rank": rank})},
            json=_file_of(self.json, rank),
            html=_file_of(self.html, rank),
            record=_folder_of(self.record, rank),
            reproducers=_folder_of(self.reproducers, rank),
        )
        if prepared.json == prepared.html and prepared.json not in (None, "-", Path(os.devnull)):
            raise BadRequestError(f"the JSON and the HTML report cannot both be {prepared.json}")
        prepare_outputs(prepared.json, prepared.html)
        return prepared


def labels_of(flags: Iterable[str]) -> dict[str, str]:
    if bad := [each for each in flags if "=" not in each]:
        raise BadRequestError(f"a label is KEY=VALUE, not {bad[0]!r}")
    return dict(each.split("=", 1) for each in flags)


def own_rank() -> str | None:
    """None unless a launcher such as torchrun has started several processes."""
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "1")
    return rank if rank.isdecimal() and size != "1" else None


def _file_of(given: StrPath | None, rank: str | None) -> StrPath | None:
    """It is absolute, because the audited code may change the working directory."""
    if given is None or given == "-":
        return given
    path = Path(given).absolute()
    return path if rank is None else path.with_name(f"{path.stem}.rank{rank}{path.suffix}")


def _folder_of(given: StrPath | None, rank: str | None) -> Path | None:
    if given is None:
        return None
    path = Path(given, "" if rank is None else f"rank{rank}").absolute()
    make_folder(path)
    return path
