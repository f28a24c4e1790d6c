"""Compressed files, and zip archives of one table."""

import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

from lineal.data.formats.folders import tables_among
from lineal.errors import LinealError, listed, printable, quoted

MOST_UNPACKED_BYTES = 1 << 30

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
_XOPEN_FORMATS: dict[str, Any] = {"gzip": "gz", "bzip2": "bz2", "xz": "xz", "zstd": "zst"}
_IN_A_WORKBOOK = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}


def packing_of(head: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head)), None)


def is_archive(path: Path, name: str) -> bool:
    """Whether a zip file holds files of the user's, and not the parts of a workbook."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _IN_A_WORKBOOK.isdisjoint(archive.namelist())
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return name.lower().endswith(".zip")


@contextmanager
def unpacked(file: BufferedReader, name: str) -> Iterator[Any]:
    """Gives a stream of what a file holds, which is the file itself unless it is packed."""
    if file.tell() or not (kind := packing_of(file.peek(10))):
        yield file
        return
    try:
        if kind == "zip":
            with zipfile.ZipFile(file) as archive, _only_table(archive, name) as stream:
                yield stream
        else:
            from xopen import xopen

            with xopen(file, "rb", threads=0, format=_XOPEN_FORMATS[kind]) as stream:
                yield stream
    except LinealError:
        raise
    except MemoryError:
        raise LinealError(
            f"There is too little memory to unpack {name}. Unpack it first."
        ) from None
    except Exception:  # each decompressor has errors of its own
        raise LinealError(
            f"{name} is {'an' if kind == 'xz' else 'a'} {kind} file that is truncated or damaged. "
            "Copy it again."
        ) from None


def _only_table(archive: zipfile.ZipFile, name: str) -> Any:
    files = [member.filename for member in archive.infolist() if not member.is_dir()]
    tables = files if len(files) == 1 else tables_among(each.removeprefix("./") for each in files)
    if not tables:
        raise LinealError(f"{name} is a zip archive that holds no table. Check what was packed.")
    if tables[1:]:
        raise LinealError(
            f"{name} is a zip archive of several files: {listed(map(quoted, tables))}. Unpack it, "
            "and name the file or the folder to read."
        )
    try:
        return archive.open(tables[0] if tables[0] in files else f"./{tables[0]}")
    except RuntimeError:
        raise LinealError(
            f"{name} is a zip archive with a password, or with a rare kind of compression. "
            "Unpack it first."
        ) from None


@contextmanager
def keeping(name: str) -> Iterator[None]:
    """Explains a failure to write a temporary file."""
    try:
        yield
    except OSError as error:
        raise LinealError(
            f"Cannot keep the rows of {name} in {printable(tempfile.gettempdir())}: "
            f"{error.strerror or error}. Set TMPDIR to a folder with more room."
        ) from None


def temporary_path(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lineal-")), "input")


def copy_of(pieces: Iterator[bytes], name: str, cleanup: ExitStack) -> Path:
    """Writes what can be read only once, or only in order, to a temporary file."""
    with keeping(name):
        file = cleanup.enter_context((path := temporary_path(cleanup)).open("wb"))
    for piece in pieces:
        with keeping(name):
            file.write(piece)
            file.flush()
    file.close()
    return path


def unpacked_pieces(path: Path, name: str) -> Iterator[bytes]:
    """Yields the contents of a packed file, up to the limit."""
    size = 0
    with path.open("rb") as file, unpacked(file, name) as stream:
        while piece := stream.read(1 << 20):
            if (size := size + len(piece)) > MOST_UNPACKED_BYTES:
                raise LinealError(
                    f"{name} unpacks to more than {MOST_UNPACKED_BYTES >> 20:,} MB, and is not "
                    "text, which is streamed. Unpack it first."
                )
            yield piece
