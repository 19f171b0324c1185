"""The check of the direction of includes must be able to fail."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def check(tree, source, included):
    folders = ["core", "backends/onednn", "judge", "server"]
    (tree / "CMakeLists.txt").write_text("".join(f"add_subdirectory({f})\n" for f in folders))
    for folder in folders:
        (tree / folder).mkdir(parents=True)
        (tree / folder / "CMakeLists.txt").write_text("zooparity_library(name)\n")
        (tree / folder / "a.h").touch()
    (tree / source).parent.mkdir(exist_ok=True)
    (tree / source).write_text(f'#include "{included}"\n')
    command = [ROOT / "scripts/check_includes.py", tree]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_folder_may_include_an_earlier_one(tmp_path):
    assert check(tmp_path, "server/b.cc", "core/a.h").returncode == 0


@pytest.mark.parametrize(
    ("source", "included", "complaint"),
    [
        ("core/b.cc", "judge/a.h", "comes later"),
        ("judge/b.cc", "backends/onednn/a.h", "knows no model and no backend"),
        ("server/b.cc", "backends/onednn/a.h", "only through its worker"),
        ("server/stray/b.cc", "core/a.h", "no C++ target"),
    ],
)
def test_any_other_include_is_named(tmp_path, source, included, complaint):
    done = check(tmp_path, source, included)
    assert done.returncode == 1
    assert source in done.stderr
    assert complaint in done.stderr
