"""bundle.py BUILD PREFIX: installs a build, with the shared libraries that a bare system lacks.

auditwheel would rename the libraries, and `library=` and the choice among glibc-hwcaps/ both go by
their names. It would also put a Python script in front of the program. Renaming is not needed here,
since no library is loaded into a process that is not zooparity's own.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from notices import write_notices

LIBRARIES = "lib/zooparity"
# Every manylinux system has the first ones. NVIDIA's are found when the backend starts.
LEFT_OUT = re.compile(
    r"ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z)\.so\.\d+"
    r"|lib(cudart|cublas|cublasLt|cudnn)\.so\.\d+"
)


def output_of(*command: str | Path) -> str:
    # Or the libraries of whatever environment is active would be bundled.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    return subprocess.check_output(command, env=environment, text=True)


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def libraries_of(binary: Path, prefix: Path) -> dict[str, Path]:
    """Those that it needs from outside the prefix, directly or not, by their sonames."""
    found = dict(re.findall(r"^\t(\S+) => (/.*) \(0x", output_of("ldd", binary), re.MULTILINE))
    libraries: dict[str, Path] = {}
    pending = [binary]
    while pending:
        for soname in output_of("patchelf", "--print-needed", pending.pop()).split():
            # A worker in a folder that is named for a library serves only the user's build of it.
            if LEFT_OUT.fullmatch(soname) or soname in libraries or soname == binary.parent.name:
                continue
            if soname not in found:
                sys.exit(f"{binary} needs {soname}, which is not installed")
            libraries[soname] = Path(found[soname]).resolve()
            pending.append(libraries[soname])
    return {name: file for name, file in libraries.items() if not file.is_relative_to(prefix)}


def search_path(binary: Path, prefix: Path) -> str:
    """Its own relative folders come first, as oneDNN's has a newer libstdc++ and libgomp."""

    def relative(folder: str) -> str:
        return f"$ORIGIN/{os.path.relpath(prefix / folder, binary.parent)}"

    old = output_of("patchelf", "--print-rpath", binary).strip().split(":")
    folders = [*(folder for folder in old if folder.startswith("$ORIGIN")), relative(LIBRARIES)]
    if binary.parent.name == "cuda":
        # Where conda and NVIDIA's installers put CUDA. Neither is always known to ldconfig.
        folders += [relative("lib"), "/usr/local/cuda/lib64"]
    return ":".join(dict.fromkeys(folders))


def main(build: Path, prefix: Path) -> None:
    output_of("cmake", "--install", build, "--prefix", prefix, "--component", "product")
    binaries = [path for path in sorted(prefix.rglob("*")) if path.is_file() and is_elf(path)]
    bundled: dict[str, Path] = {}
    for binary in binaries:
        output_of("strip", "--strip-unneeded", binary)
        bundled |= libraries_of(binary, prefix)
    for soname, file in bundled.items():
        binaries.append(shutil.copyfile(file, prefix / LIBRARIES / soname))
    for binary in binaries:
        # As DT_RUNPATH, which yields to the LD_LIBRARY_PATH that `library=` sets.
        output_of("patchelf", "--set-rpath", search_path(binary, prefix), binary)
    write_notices(build, prefix, list(bundled.values()))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
