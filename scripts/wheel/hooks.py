"""Has hatchling build the wheel that carries the program.

The wheel is the Python client, and an installation whose prefix is the Python environment. So the
command `zooparity` is the program itself, with no Python in front of it.
"""

import os
import platform
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.core import load_toml
from hatchling.metadata.plugin.interface import MetadataHookInterface

CLIENT = "clients/python"
CUDA_EXTRA = ["nvidia-cudnn-cu13>=9,<10", "cuda-toolkit[cublas,cudart,nvrtc]==13.*"]


class ClientMetadata(MetadataHookInterface):
    """The release, the dependencies and the rest are written once, in the client's file."""

    def update(self, metadata: dict[str, Any]) -> None:
        client = load_toml(os.path.join(self.root, CLIENT, "pyproject.toml"))["project"]
        if unlisted := client.keys() - metadata.keys() - set(metadata["dynamic"]):
            raise ValueError(f"add {sorted(unlisted)} to project.dynamic in pyproject.toml")
        metadata.update({key: client[key] for key in client.keys() - metadata.keys()})
        metadata["optional-dependencies"]["cuda"] = CUDA_EXTRA


class ProgramHook(BuildHookInterface):  # type: ignore[type-arg]
    def dependencies(self) -> list[str]:
        return self._stubs_hook().dependencies()

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError(f"only the client can be edited in place: pip install -e {CLIENT}")
        # pip isolates its build with these, and CMake would then not find cuDNN's wheel.
        isolation = ("PYTHONPATH", "PYTHONNOUSERSITE")
        environment = {name: value for name, value in os.environ.items() if name not in isolation}
        setup = ["scripts/setup", "--no-install"]
        if code := subprocess.run(setup, cwd=self.root, env=environment).returncode:
            # It has said why, and a traceback would bury that.
            sys.exit(code)
        self._stubs_hook().initialize(version, build_data)

        self._prefix = Path(tempfile.mkdtemp(prefix="wheel-", dir=Path(self.root, "build")))
        bundle = [sys.executable, "scripts/wheel/bundle.py", "build", str(self._prefix)]
        subprocess.run(bundle, cwd=self.root, check=True)
        build_data["shared_scripts"] = {str(self._prefix / "bin/zooparity"): "zooparity"}
        build_data["shared_data"] = {
            str(self._prefix / folder): folder for folder in ("lib/zooparity", "libexec", "share")
        }
        # The bundled libraries are the building system's, and so may need all of its glibc.
        _, glibc = platform.libc_ver()
        build_data["tag"] = f"py3-none-manylinux_{glibc.replace('.', '_')}_{platform.machine()}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._prefix)

    def _stubs_hook(self) -> BuildHookInterface[Any]:
        root = os.path.join(self.root, CLIENT)
        hook: BuildHookInterface[Any] = runpy.run_path(f"{root}/hatch_build.py")["StubsHook"](
            root, {}, self.build_config, self.metadata, self.directory, self.target_name
        )
        return hook
