"""Generates zooparity.v1 from the repository's .proto files, whenever the package is built.

The stubs are written into src/, where an editable install and mypy find them too.
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The first of them sets the lower bounds of the dependencies in pyproject.toml.
GENERATORS = ["grpcio-tools==1.76.0", "mypy-protobuf==5.1.0"]


class StubsHook(BuildHookInterface):  # type: ignore[type-arg]
    def dependencies(self) -> list[str]:
        return [] if self._is_in_sdist() else GENERATORS

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if self._is_in_sdist():
            return
        protos = Path(self.root, "../../proto").resolve()
        service = protos / "zooparity/v1/service.proto"
        if not service.is_file():
            raise FileNotFoundError(f"{service} is missing; build from a whole checkout")
        for stale in Path(self.root).glob("src/zooparity/v1/*_pb2*"):
            stale.unlink()
        self._generate(["python", "mypy"], protos, sorted(service.parent.glob("*.proto")))
        self._generate(["grpc_python", "mypy_grpc"], protos, [service])

    def _is_in_sdist(self) -> bool:
        """An sdist has the stubs, and no .proto files."""
        return Path(self.root, "PKG-INFO").exists()

    def _generate(self, plugins: list[str], protos: Path, files: list[Path]) -> None:
        outputs = [f"--{plugin}_out=src" for plugin in plugins]
        command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}", *outputs]
        # protoc finds its plugins on the PATH, which lacks a venv that was not activated.
        path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        subprocess.run(
            [*command, *map(str, files)],
            cwd=self.root,
            env={**os.environ, "PATH": path},
            check=True,
        )
