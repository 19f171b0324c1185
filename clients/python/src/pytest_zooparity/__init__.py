"""The options of `pytest --zooparity`.

pytest loads this wherever the client is installed. It stands outside the package `zooparity`, so
that a run without the option imports neither gRPC nor PyTorch.
"""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("zooparity", "telling rounding from a bug in PyTorch").addoption
    add(
        "--zooparity",
        action="store_true",
        help="rerun each failing test under the audit, and add the verdict to its failure",
    )
    add(
        "--zooparity-runs",
        type=int,
        default=5,
        metavar="N",
        help="audited reruns before a failure counts as not repeated [5]",
    )
    add(
        "--zooparity-unchecked",
        action="append",
        default=[],
        metavar="GLOB",
        help="let such an operator or module stay unchecked",
    )
    add(
        "--zooparity-reports",
        default="zooparity-reports",
        metavar="DIR",
        help="the folder for each bug's report and reproducers [zooparity-reports]",
    )
    add("--zooparity-server", metavar="HOST:PORT", help="also send each audit to this server")
    add(
        "--zooparity-label",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a label of the runs there",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("zooparity"):
        from zooparity.torch._triage.plugin import Plugin

        config.pluginmanager.register(Plugin(config), "zooparity-reruns")
