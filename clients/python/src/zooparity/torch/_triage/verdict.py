"""What is added to a test's failure."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Cause = Literal["bug", "rounding", "elsewhere", "not repeated", "no verdict"]


@dataclass
class Verdict:
    cause: Cause
    reason: str
    details: list[str] = field(default_factory=list)

    @property
    def headline(self) -> str:
        return f"{self.cause.upper()}: {self.reason}"
