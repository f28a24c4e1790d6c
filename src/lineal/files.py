"""Output files appear whole, or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lineal.errors import LinealError, printable

AnyPath = str | os.PathLike[str]


@contextmanager
def replacing(path: AnyPath) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once all is on disk."""
    given = Path(path).expanduser()
    target = given.resolve()
    draft = target.parent / f".lineal-{os.urandom(6).hex()}.tmp"
    try:
        if given.exists() and not given.is_file():  # a device or a pipe cannot be replaced
            with given.open("wb") as stream:
                yield stream
            return
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LinealError(
            f"Cannot write {printable(str(path))}: {error.strerror or error}. "
            "Check the folder and the free space."
        ) from None


def check_output(output: AnyPath, inputs: Iterable[AnyPath]) -> None:
    """Refuse, before the work starts, a path that cannot or must not be written."""
    path, name = Path(output).expanduser(), printable(str(output))
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise LinealError(f"Cannot write {name}: it must be a file in a folder that exists.")
    if path.is_file() and any(Path(i).exists() and path.samefile(i) for i in inputs):
        raise LinealError(
            f"{name} is also an input, and would be overwritten. Choose another name."
        )
