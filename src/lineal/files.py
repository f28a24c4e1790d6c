"""Reads and writes paths and open files. A file at a path appears whole, or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO

from lineal.errors import LinealError, printable

AnyPath = str | os.PathLike[str]
PathOrFile = AnyPath | IO[Any]  # open in binary or in text mode

_PIECE_BYTES = 1 << 20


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


def name_of(file: PathOrFile) -> str:
    """Names a path or an open file in a message."""
    name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    return printable(str(name)) if isinstance(name, str | os.PathLike) else "<open file>"


def write_whole(file: PathOrFile, data: bytes) -> None:
    """Writes UTF-8 to a path, or where an open file stands. That file stays open."""
    given: Any = file
    if not hasattr(given, "write"):
        with replacing(given) as stream:
            stream.write(data)
        return
    try:
        try:
            given.write(data)
        except TypeError:  # no one class or attribute marks every file of text
            given.write(data.decode())
    except (OSError, ValueError) as error:
        raise LinealError(
            f"Cannot write {name_of(file)}: {error}. Check that it is open for writing."
        ) from None


def read_whole(file: PathOrFile, most: int) -> bytes | None:
    """Reads a path, or the rest of an open file. Returns None for more than `most` bytes."""
    given: Any = file
    path = None if hasattr(given, "read") else expanded(given)
    try:
        if path is None:
            return _rest_of(given, most)
        with path.open("rb") as stream:
            return None if path.stat().st_size > most else _rest_of(stream, most)
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise LinealError(f"Cannot read {name_of(file)}: {cause}.") from None


def _rest_of(stream: IO[Any], most: int) -> bytes | None:
    pieces = list[bytes]()
    while piece := stream.read(min(_PIECE_BYTES, most + 1)):
        pieces.append(piece.encode() if isinstance(piece, str) else piece)
        if (most := most - len(pieces[-1])) < 0:
            return None
    return b"".join(pieces)


def check_output(output: AnyPath, inputs: Iterable[AnyPath]) -> None:
    """Refuse, before the work starts, a path that cannot or must not be written."""
    path, name = expanded(output), printable(str(output)) or "''"
    if path.is_dir() or not _resolved(output).parent.is_dir():
        raise LinealError(f"Cannot write {name}: it must be a file in a folder that exists.")
    if path.is_file() and any(i.exists() and path.samefile(i) for i in map(expanded, inputs)):
        raise LinealError(
            f"{name} is also an input, and would be overwritten. Choose another name."
        )
