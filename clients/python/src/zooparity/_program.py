"""Finds the program `zooparity` on this machine."""

import os
import shutil
from functools import cache
from importlib.metadata import files

from zooparity._errors import UnavailableError


def find_program() -> str:
    """$ZOOPARITY_PROGRAM, or else the one that came in this package's wheel, or else the PATH's."""
    named = os.environ.get("ZOOPARITY_PROGRAM")
    program = shutil.which(named) if named else _installed_program() or shutil.which("zooparity")
    if program is None:
        raise UnavailableError(
            "the judge is the program zooparity: install the wheel that carries it, put it on the "
            "PATH, name it in $ZOOPARITY_PROGRAM, or give server="
        )
    return program


def _installed_program() -> str | None:
    """Its folder is on the PATH only while the environment is activated."""
    return (path := _path_in_wheel()) and shutil.which(path)


@cache
def _path_in_wheel() -> str | None:
    """Reading the package's metadata takes longer than a small audit does."""
    for file in files("zooparity") or []:
        if file.parts[-2:] == ("bin", "zooparity"):
            return os.path.normpath(file.locate())
    return None
