"""A text file as UTF-8, in pieces that end where a record ends."""

import codecs
import itertools
import re
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import igzip, isal_zlib

from lineal.errors import LinealError, file_option
from lineal.execution import progress

PIECE_BYTES = 8 << 20
MOST_LINE_BYTES = 32 << 20

# In order of preference: Windows-1252 decodes almost anything, and UTF-8 hardly ever by chance.
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be"]


def count_byte(data: bytes, byte: str) -> int:
    """Several times faster than bytes.count, and outside the interpreter lock."""
    view, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(view[at : at + step] == ord(byte))) for at in range(0, len(view), step)
    )


def _is_wide(raw: bytes) -> bool:
    """UTF-16 has a NUL in each digit and separator; a stray one is only damage."""
    marked = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return raw[:1024].count(0) > (0 if marked else len(raw[:1024]) // 16)


def _rest_of_line(file: BinaryIO, size: int) -> int:
    """After the next piece. Knowing it first saves copying the piece to add it."""
    start = file.tell()
    file.seek(start + size)
    rest = len(file.readline(PIECE_BYTES))
    file.seek(start)
    return rest


class TextFile:
    def __init__(self, path: Path, name: str, encoding: str | None, top_lines: int) -> None:
        self.path, self.name = path.absolute(), name
        self.start, self.stop = 0, sys.maxsize  # the bytes to read
        self.encoding = encoding  # stays open while all is ASCII
        self._top_lines = top_lines  # that the first piece should hold

    def pieces(self) -> Iterator[bytes]:
        """Cut anywhere, though mostly at the end of a line."""
        decoder, first, bare_returns = None, True, False
        for raw in self._raw_pieces():
            if self.encoding is None and (not raw.isascii() or (first and _is_wide(raw))):
                self.encoding = self._detect(raw)
            piece = raw
            if self.encoding not in (None, "utf_8"):
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                try:
                    piece = decoder.decode(raw).encode()
                except UnicodeError:
                    raise self.not_text() from None
            if first:
                piece = piece.removeprefix(codecs.BOM_UTF8)
                first, bare_returns = False, b"\r\n" not in piece[:65536] and b"\r" in piece[:65536]
            yield piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if bare_returns else piece

    def _raw_pieces(self) -> Iterator[bytes]:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            file.seek(self.start)
            stream = (
                igzip.GzipFile(fileobj=file)
                if not self.start and file.peek(2)[:2] == b"\x1f\x8b"
                else file
            )
            try:
                for number in itertools.count():
                    # Each look at the top reads the first two pieces, so they are small.
                    step = PIECE_BYTES >> 3 if number < 2 else PIECE_BYTES
                    step += _rest_of_line(file, step) if stream is file else 0
                    if file.tell() >= self.stop or not (piece := stream.read(step)):
                        break
                    if not number and count_byte(piece, "\n") < self._top_lines:
                        piece += stream.read(PIECE_BYTES >> 1)
                    progress.report(f"Reading {self.name}", file.tell() / max(size, 1))
                    if not piece.endswith(b"\n"):
                        piece += stream.readline(PIECE_BYTES)
                    for _ in range(3):  # half a character would not look like UTF-8
                        if b"\x80" <= stream.peek(1)[:1] < b"\xc0":
                            piece += stream.read(1)
                    yield piece[: len(piece) - max(0, file.tell() - self.stop)]
            except (EOFError, igzip.BadGzipFile, isal_zlib.error):
                raise LinealError(
                    f"{self.name} is a gzip file that is truncated or damaged. Copy it again."
                ) from None

    def line_ends(self, size: int) -> list[int]:
        """Offsets about `size` apart at which a line starts; none if the file cannot be entered."""
        found = []
        with self.path.open("rb") as file:
            if (
                _is_wide(head := file.read(1024))
                or head.startswith(b"\x1f\x8b")
                or self.encoding not in (None, *_NARROW)
            ):
                return []
            for offset in range(size, self.path.stat().st_size - size // 2, size):
                file.seek(offset)
                if file.readline(size // 4).endswith(b"\n"):
                    found.append(file.tell())
        return found

    def _detect(self, raw: bytes) -> str:
        from charset_normalizer import from_bytes

        if wide := _is_wide(raw):
            sample = raw[: min(len(raw), 65536) // 2 * 2]
        else:
            sample = b"\n".join([line for line in raw.splitlines() if not line.isascii()][:500])
        matches = from_bytes(
            sample,
            cp_isolation=_WIDE if wide else _NARROW,
            threshold=1e9,
            preemptive_behaviour=False,
        )
        if not matches:
            raise self.not_text()
        # The library ranks by how much the text looks like prose, which a table does not.
        found = [match.encoding for match in matches]
        return found[0] if wide else min(found, key=_NARROW.index)

    def not_text(self) -> LinealError:
        expected = self.encoding or "UTF-8, UTF-16 or Windows-1252"
        return LinealError(
            f"{self.name} is not {expected} text throughout. Save it as UTF-8, or name its "
            f"encoding, as in {file_option('encoding', 'latin1')}."
        )


def _may_end_in_quotes(data: bytes, end: int, separator: str) -> bool:
    """Counting quotes would not tell, since some may be inch marks. The last lone one does."""
    for _ in range(1000):
        end = data.rfind(b'"', 0, end)
        if end <= 0:
            return end == 0
        if data[end - 1] != ord('"'):
            return chr(data[end - 1]) in separator + "\r\n "
        end -= 1
    return True


def whole_records(
    pieces: Iterator[bytes], separator: str, name: str
) -> Generator[bytes, None, bool]:
    """Cut again so that no piece ends inside a line or inside quotes. The last may be unclosed.

    Returns whether it was closed.
    """
    opening = rb"(?<![^%s\r\n ])" % re.escape(separator).encode()
    closed = re.compile(rb'(?:[^"]++|%s"(?:[^"]++|"")*+"|(?!%s)")*+' % (opening, opening))
    rest = b""
    for piece in pieces:
        data = rest + piece
        end = data.rfind(b"\n") + 1
        if _may_end_in_quotes(data, end, separator):
            while (stop := closed.match(data, 0, end).end()) < end:  # type: ignore[union-attr]
                end = data.rfind(b"\n", 0, stop) + 1
        if len(data) - end > MOST_LINE_BYTES:
            raise LinealError(
                f"{name} has a line longer than {MOST_LINE_BYTES >> 20} MB, or a quote that is "
                "never closed. Check that it is a table saved as CSV."
            )
        rest = data[end:]
        if end:
            yield data[:end]
    if rest:
        yield rest
    return not rest
