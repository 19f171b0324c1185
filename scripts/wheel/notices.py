"""Collects the notices of other people's code in a bundle: shared libraries, and headers."""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

NOTICES = "share/doc/zooparity/THIRD-PARTY-NOTICES.txt"
COMMON_LICENSES = Path("/usr/share/common-licenses")
PREAMBLE = """\
This build of zooparity contains the following software, under the terms below. Shared libraries are
unchanged but for their search paths and symbol tables, and can be replaced in lib/zooparity. The
source of a system package is had with `apt-get source NAME=VERSION` on {system}.
"""

# A title and a text.
Notice = tuple[str, str]


def read(path: Path) -> str:
    return path.read_text(errors="replace")


def headers_of(build: Path) -> set[Path]:
    """The system's headers that the product was compiled with."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    objects = (each for each in listing.split("\n\n") if not each.startswith("tests/"))
    return {Path(path) for each in objects for path in re.findall(r" (/usr/include/\S+)", each)}


def owners_of(files: Iterable[Path]) -> dict[Path, str]:
    """dpkg knows some of the files in /usr/lib by their older place in /lib."""
    names = {name: file for file in files for name in (str(file), str(file).removeprefix("/usr"))}
    query = subprocess.run(["dpkg-query", "-S", *names], capture_output=True, text=True)
    found = re.findall(r"^([^\s,]+)(?:, \S+)*: (/.*)$", query.stdout, re.MULTILINE)
    return {names[name]: package for package, name in found}


def system_notices(build: Path, libraries: list[Path]) -> Iterator[Notice]:
    # The web pages' script is compiled in.
    script = Path(setting(build, "DROPZONE_SCRIPT") or "")
    owners = owners_of([*libraries, *headers_of(build), script])
    if unknown := [str(file) for file in libraries if file not in owners]:
        sys.exit(f"no package owns {', '.join(unknown)}, so its notice cannot be bundled")
    form = "${Package} ${source:Package}=${source:Version}\n"
    listing = subprocess.check_output(
        ["dpkg-query", "-W", "-f", form, *set(owners.values())], text=True
    )
    by_source: dict[str, list[str]] = {}
    for line in sorted(listing.splitlines()):
        package, source = line.split()
        by_source.setdefault(source, []).append(package)
    for source, packages in sorted(by_source.items()):
        texts = dict.fromkeys(read(Path("/usr/share/doc", name, "copyright")) for name in packages)
        yield f"{source} ({', '.join(packages)})", "\n".join(texts)


def setting(build: Path, name: str) -> str | None:
    found = re.search(rf"^{name}:\w+=(.+)$", read(build / "CMakeCache.txt"), re.MULTILINE)
    return found[1] if found else None


def onednn_notices(build: Path) -> Iterator[Notice]:
    """Of a oneDNN that is not the system's, and of the runtime libraries that came with it."""
    root = Path(setting(build, "ONEDNN_ROOT") or "")
    files = [*root.glob("share/doc/dnnl/[LT]*"), *root.glob("share/licenses/*/*")]
    if not files:
        sys.exit(f"{root} has no share/doc/dnnl/LICENSE, so oneDNN's notice cannot be bundled")
    packages = (json.loads(read(path)) for path in sorted(root.glob("conda-meta/*.json")))
    origins = [f"{each['name']} {each['version']}, {each['license']}" for each in packages]
    title = "oneDNN" + (f", from conda-forge ({'; '.join(origins)})" if origins else "")
    texts = dict.fromkeys(map(read, sorted(files)))
    yield title, "\n".join([*texts, f"GCC's libraries: see {COMMON_LICENSES}/GPL-3\n"])


def cuda_notices(build: Path) -> Iterator[Notice]:
    """The judge links CUDA's runtime statically."""
    runtime = setting(build, "CUDA_cudart_static_LIBRARY")
    if runtime is None or setting(build, "ZOOPARITY_CUDA") == "OFF":
        return
    toolkit = Path(runtime).parents[1]
    # The library is in lib/, or in targets/PLATFORM/lib/.
    files = [
        *toolkit.glob("EULA.txt"),
        *toolkit.glob("../../EULA.txt"),
        *toolkit.glob("*/nvidia_cuda_runtime-*/licenses/*"),
        *Path("/usr/share/doc").glob("cuda-cudart-*/copyright"),
    ]
    text = read(files[0]) if files else "Under the CUDA Toolkit's End User License Agreement.\n"
    yield "NVIDIA CUDA Runtime", text


def write_notices(build: Path, prefix: Path, libraries: list[Path]) -> None:
    notices = [*system_notices(build, libraries), *cuda_notices(build)]
    if (prefix / "lib/zooparity/onednn").exists():
        notices += onednn_notices(build)
    # Debian's notices refer to these instead of quoting them.
    cited = set(re.findall(r"common-licenses/([\w.-]*\w)", "".join(text for _, text in notices)))
    licenses = [COMMON_LICENSES / name for name in sorted(cited)]
    notices += [(str(path), read(path)) for path in licenses if path.exists()]
    system = re.findall(r'^PRETTY_NAME="(.*)"', read(Path("/etc/os-release")), re.MULTILINE)[0]
    sections = [f"\n{'=' * 80}\n{title}\n{'=' * 80}\n\n{text}" for title, text in notices]
    (prefix / NOTICES).write_text(PREAMBLE.format(system=system) + "".join(sections))
