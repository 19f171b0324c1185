"""Generates zooparity.v1 from the repository's .proto files, whenever the package is built.

The stubs are written into src/, where an editable install and mypy find them too.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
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
        files = sorted(service.parent.glob("*.proto"))
        self._protoc(["--python_out=src", "--mypy_out=src"], protos, files)
        self._protoc(["--grpc_python_out=src", "--mypy_grpc_out=src"], protos, [service])
        with tempfile.TemporaryDirectory() as folder:
            descriptors = Path(folder, "descriptors")
            outputs = [f"--descriptor_set_out={descriptors}", "--include_imports"]
            self._protoc(outputs, protos, [service])
            command = [sys.executable, "generate_keywords.py", str(descriptors)]
            keywords = subprocess.check_output(command, cwd=self.root)
        Path(self.root, "src/zooparity/v1/report_pb2_keywords.py").write_bytes(keywords)

    def _is_in_sdist(self) -> bool:
        """An sdist has the stubs, and no .proto files."""
        return Path(self.root, "PKG-INFO").exists()

    def _protoc(self, outputs: list[str], protos: Path, files: list[Path]) -> None:
        command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}", *outputs]
        # protoc finds its plugins on the PATH, which lacks a venv that was not activated.
        path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        subprocess.run(
            [*command, *map(str, files)],
            cwd=self.root,
            env={**os.environ, "PATH": path},
            check=True,
        )
