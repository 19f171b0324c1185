"""A client of the zooparity service.

with zooparity.Client("127.0.0.1:7460") as client:
    report = client.compare("resnet18_v1", backend=["onednn", "cudnn"], seed=1)
"""

from importlib import import_module
from types import ModuleType

from zooparity import _display
from zooparity._client import Client
from zooparity._errors import (
    BadRequestError,
    Error,
    NotAuthenticatedError,
    NoVerdictError,
    UnavailableError,
)
from zooparity._flags import Flags
from zooparity._releases import RELEASE, ReleaseWarning
from zooparity.v1.report_pb2 import (
    GATE_FAILED,
    GATE_NO_VERDICT,
    GATE_OVER_BUDGET,
    GATE_PASSED,
    GATE_TOLERATED,
    VERDICT_FAIL,
    VERDICT_INCONCLUSIVE,
    VERDICT_PASS,
    Finding,
    Report,
)
from zooparity.v1.service_pb2 import Progress, Run, SuiteResult, SuiteRun
from zooparity.v1.suite_pb2 import (
    OUTCOME_FAIL,
    OUTCOME_NO_VERDICT,
    OUTCOME_OVER_BUDGET,
    OUTCOME_PASS,
    OUTCOME_REFUSED,
    OUTCOME_TOLERATED,
    Suite,
)

__version__ = RELEASE

_display.install()

__all__ = [
    "GATE_FAILED",
    "GATE_NO_VERDICT",
    "GATE_OVER_BUDGET",
    "GATE_PASSED",
    "GATE_TOLERATED",
    "OUTCOME_FAIL",
    "OUTCOME_NO_VERDICT",
    "OUTCOME_OVER_BUDGET",
    "OUTCOME_PASS",
    "OUTCOME_REFUSED",
    "OUTCOME_TOLERATED",
    "VERDICT_FAIL",
    "VERDICT_INCONCLUSIVE",
    "VERDICT_PASS",
    "BadRequestError",
    "Client",
    "Error",
    "Finding",
    "Flags",
    "NoVerdictError",
    "NotAuthenticatedError",
    "Progress",
    "ReleaseWarning",
    "Report",
    "Run",
    "Suite",
    "SuiteResult",
    "SuiteRun",
    "UnavailableError",
]


def __getattr__(name: str) -> ModuleType:
    """These need PyTorch or NumPy, and are imported when they are first used."""
    if name in ("torch", "trace"):
        return import_module(f"zooparity.{name}")
    raise AttributeError(f"module 'zooparity' has no attribute {name!r}")
