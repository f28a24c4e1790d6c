"""Output files appear whole, or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lineal.errors import LinealError, printable

AnyPath = str | os.PathLike[str]


def expanded(path: AnyPath) -> Path:
    """As a shell does it: an unknown ~user stays, where Path.expanduser would raise."""
    if not isinstance(path, str | os.PathLike):
        raise LinealError(f"The path is a {type(path).__name__}. Give the name of the file.")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _resolved(path: AnyPath) -> Path:
    if "\0" in os.fspath(path):
        raise LinealError(f"Cannot write {printable(str(path))}: a name cannot hold a null byte.")
    return Path(os.path.realpath(expanded(path)))  # Path.resolve raises on a loop of links


@contextmanager
def replacing(path: AnyPath) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once all is on disk."""
    given, target = expanded(path), _resolved(path)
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
    path, name = expanded(output), printable(str(output)) or "''"
    if path.is_dir() or not _resolved(output).parent.is_dir():
        raise LinealError(f"Cannot write {name}: it must be a file in a folder that exists.")
    if path.is_file() and any(i.exists() and path.samefile(i) for i in map(expanded, inputs)):
        raise LinealError(
            f"{name} is also an input, and would be overwritten. Choose another name."
        )
