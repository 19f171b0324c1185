"""The temporary files of a comparison, and what is said when a disk has no room for them."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from zooparity._errors import NoVerdictError

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def lack_of_room(error: BaseException, folder: object) -> str | None:
    """What to tell the user, if the error is that a temporary file in `folder` could not grow."""
    if not isinstance(error, OSError) or error.errno not in _NO_ROOM:
        return None
    return (
        f"cannot write in {folder}: {os.strerror(error.errno)}; "
        "free some space there, or set TMPDIR to a folder that has more"
    )


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Deleting an open file is quick. Its gigabytes are freed when it is closed, by a thread."""
    try:
        with tempfile.TemporaryDirectory(prefix="zooparity-") as folder, ExitStack() as files:
            yield Path(folder)
            for path in Path(folder).iterdir():
                files.enter_context(path.open("rb"))
            close_all = files.pop_all().close
    except OSError as error:
        if cause := lack_of_room(error, tempfile.gettempdir()):
            raise NoVerdictError(cause) from error
        raise
    threading.Thread(target=close_all).start()


def move(source: Path, destination: Path) -> None:
    """Out of the scratch folder. A file at the destination stays until this one is whole."""
    if source == destination:
        return
    staged = destination.with_name(f".{destination.name}.part")
    try:
        shutil.move(source, staged)
        staged.replace(destination)
    except OSError as error:
        staged.unlink(missing_ok=True)
        raise NoVerdictError(f"cannot write {destination}: {error.strerror}") from error
