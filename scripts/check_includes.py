#!/usr/bin/env python3
"""Checks the direction of includes: a folder may include only those that are built before it.

The order is read from the CMakeLists.txt files, so it is stated once.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = {".h", ".cc", ".cu", ".cuh"}
UNCHECKED = {"build", "cmake", "deploy", "docs", "tests"}
DECLARATION = re.compile(
    r"^\s*(?:add_subdirectory\((?P<folder>[\w/]+)\)"
    r"|(?:add_library|zooparity_library|zooparity_program|zooparity_worker)\()",
    re.MULTILINE,
)
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
BACKENDS = ("backends/reference/", "backends/onednn/", "backends/cudnn/")


def folders_in_order(folder: Path) -> Iterator[Path]:
    """Yields each folder where its CMakeLists.txt declares a target."""
    for match in DECLARATION.finditer((folder / "CMakeLists.txt").read_text()):
        if match["folder"]:
            yield from folders_in_order(folder / match["folder"])
        else:
            yield folder


def forbidden(source: str, included: str) -> str | None:
    """Gives the reason why two folders stay apart, whatever their order."""
    if source.startswith("judge/") and included.startswith(("models/", "backends/")):
        return "the judge knows no model and no backend"
    backend = next((name for name in BACKENDS if included.startswith(name)), None)
    if backend and not source.startswith(backend):
        return "a backend is reached only through its worker"
    return None


def problems(root: Path) -> Iterator[str]:
    order = list(dict.fromkeys(folders_in_order(root)))
    tops = [top for top in root.iterdir() if top.name not in UNCHECKED and top.name[0] != "."]
    for path in sorted(path for top in tops for path in top.rglob("*") if path.suffix in SUFFIXES):
        source = path.relative_to(root).as_posix()
        if path.parent not in order or source.startswith("proto/"):
            yield f"{source}: its folder is no C++ target"
            continue
        allowed = order[: order.index(path.parent) + 1]
        for included in INCLUDE.findall(path.read_text()):
            if not (root / included).is_file():
                continue
            if (root / included).parent not in allowed:
                yield f"{source} includes {included}, whose folder comes later"
            elif reason := forbidden(source, included):
                yield f"{source} includes {included}, but {reason}"


def main() -> int:
    found = list(problems(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
