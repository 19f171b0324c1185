"""A client of the zooparity service.

with zooparity.Client("127.0.0.1:7460") as client:
    report = client.compare("resnet18_v1", backend=["onednn", "cudnn"], seed=1)
"""

from importlib.metadata import version

from zooparity._client import Client
from zooparity._errors import (
    BadRequestError,
    Error,
    NotAuthenticatedError,
    NoVerdictError,
    UnavailableError,
)
from zooparity._flags import Flags
from zooparity.v1.report_pb2 import (
    VERDICT_FAIL,
    VERDICT_INCONCLUSIVE,
    VERDICT_PASS,
    Finding,
    Report,
)
from zooparity.v1.service_pb2 import Progress, Run

__version__ = version("zooparity")

__all__ = [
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
    "Report",
    "Run",
    "UnavailableError",
]
