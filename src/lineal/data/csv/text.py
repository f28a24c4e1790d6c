"""A text file as UTF-8, in pieces that end where a record ends."""

import codecs
import io
import itertools
import re
import sys
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lineal.data.formats.packing import packing_of, unpacked
from lineal.errors import LinealError, file_option
from lineal.execution import progress

PIECE_BYTES = 8 << 20
MOST_LINE_BYTES = 32 << 20

QUOTED = rb'"(?:[^"]++|"")*+"'  # a cell, with its quotes

# In order of preference: Windows-1252 decodes almost anything, and UTF-8 hardly ever by chance.
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be"]


def count_byte(data: bytes, byte: str) -> int:
    """Counts a byte several times faster than bytes.count, and outside the interpreter lock."""
    view, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(view[at : at + step] == ord(byte))) for at in range(0, len(view), step)
    )


def _is_wide(raw: bytes) -> bool:
    """Whether text is UTF-16, which has a NUL in each digit. A stray NUL is only damage."""
    marked = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return raw[:1024].count(0) > (0 if marked else len(raw[:1024]) // 16)


def _rest_of_line(file: BinaryIO, size: int) -> int:
    """Measures the line that the next piece would cut, so that one read can take both."""
    start = file.tell()
    file.seek(start + size)
    rest = len(file.readline(PIECE_BYTES))
    file.seek(start)
    return rest


@dataclass(frozen=True)
class TextFile:
    """A text file in any encoding and compression, or a range of its bytes."""

    path: Path
    name: str
    encoding: str | None  # None while all is ASCII
    top_lines: int  # that the first piece should hold
    start: int = 0  # the bytes to read
    stop: int = sys.maxsize

    def with_encoding(self) -> "TextFile":
        """Returns a copy that knows its encoding, unless all of it is ASCII."""
        raw = () if self.encoding else self._raw_pieces()
        found = (self._detect(piece, not number) for number, piece in enumerate(raw))
        return replace(self, encoding=next(filter(None, found), self.encoding))

    def pieces(self) -> Iterator[bytes]:
        """Yields UTF-8 that may be cut anywhere, though mostly at the end of a line."""
        encoding, decoder, first, bare_returns = self.encoding, None, True, False
        for piece in self._raw_pieces():
            encoding = encoding or self._detect(piece, first)
            if encoding and encoding != "utf_8":
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                try:
                    piece = decoder.decode(piece).encode()
                except UnicodeError:
                    raise self.not_text(encoding) from None
            if first:
                piece = piece.removeprefix(codecs.BOM_UTF8)
                first, bare_returns = False, b"\r\n" not in piece[:65536] and b"\r" in piece[:65536]
            yield piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if bare_returns else piece

    def whole_lines(self, remedy: str) -> Iterator[tuple[int, bytes]]:
        """Yields runs of whole lines, each with the number of its first line."""
        rest, first = b"", 1
        for piece in itertools.chain(self.pieces(), [b"\n"]):
            whole, newline, rest = (rest + piece).rpartition(b"\n")
            if len(rest) > MOST_LINE_BYTES:
                raise LinealError(
                    f"{self.name} has a line longer than {MOST_LINE_BYTES >> 20} MB. {remedy}"
                )
            yield first, whole
            first += count_byte(whole, "\n") + len(newline)

    def _raw_pieces(self) -> Iterator[bytes]:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            file.seek(self.start)
            with unpacked(file, self.name) as stream:
                for number in itertools.count():
                    # Each look at the top reads the first two pieces, so they are small.
                    step = PIECE_BYTES >> 3 if number < 2 else PIECE_BYTES
                    step += _rest_of_line(file, step) if stream is file else 0
                    if file.tell() >= self.stop or not (piece := stream.read(step)):
                        break
                    if not number and count_byte(piece, "\n") < self.top_lines:
                        piece += stream.read(PIECE_BYTES >> 1)
                    progress.report(f"Reading {self.name}", file.tell() / max(size, 1))
                    if not piece.endswith(b"\n"):
                        piece += stream.readline(PIECE_BYTES)
                    for _ in range(3):  # half a character would not look like UTF-8
                        if b"\x80" <= stream.peek(1)[:1] < b"\xc0":
                            piece += stream.read(1)
                    yield piece[: len(piece) - max(0, file.tell() - self.stop)]

    def line_ends(self, size: int) -> list[int]:
        """Finds line starts about `size` apart, or none if the file cannot be entered."""
        found = []
        with self.path.open("rb") as file:
            if (
                _is_wide(head := file.read(1024))
                or packing_of(head)
                or self.encoding not in (None, *_NARROW)
            ):
                return []
            for offset in range(size, self.path.stat().st_size - size // 2, size):
                file.seek(offset)
                if file.readline(size // 4).endswith(b"\n"):
                    found.append(file.tell())
        return found

    def _detect(self, raw: bytes, first: bool) -> str | None:
        wide = first and _is_wide(raw)
        if not wide and raw.isascii():
            return None
        from charset_normalizer import from_bytes

        lines = itertools.islice(itertools.filterfalse(bytes.isascii, io.BytesIO(raw)), 500)
        matches = from_bytes(
            raw[: min(len(raw), 65536) // 2 * 2] if wide else b"".join(lines),
            cp_isolation=_WIDE if wide else _NARROW,
            threshold=1e9,
            preemptive_behaviour=False,
        )
        if not matches:
            raise self.not_text("UTF-8, UTF-16 or Windows-1252")
        # The library ranks by how much the text looks like prose, which a table does not.
        found = [match.encoding for match in matches]
        return found[0] if wide else min(found, key=_NARROW.index)

    def not_text(self, expected: str) -> LinealError:
        return LinealError(
            f"{self.name} is not {expected} text throughout. Save it as UTF-8, or name its "
            f"encoding, as in {file_option('encoding', 'latin1')}."
        )


def _may_end_in_quotes(data: bytes, end: int, separator: str) -> bool:
    """Whether a cell's quotes may still be open at `end`.

    Counting quotes would not tell, since some may be inch marks. The last lone one does.
    """
    for _ in range(1000):
        end = data.rfind(b'"', 0, end)
        if end <= 0:
            return end == 0
        if data[end - 1] != ord('"'):
            return chr(data[end - 1]) in separator + "\r\n "
        end -= 1
    return True


def closed_quotes(separator: str) -> re.Pattern[bytes]:
    """Matches text up to the first quote that opens a cell and is not closed."""
    opening = rb"(?<![^%s\r\n ])" % re.escape(separator).encode()
    return re.compile(rb'(?:[^"]++|%s%s|(?!%s)")*+' % (opening, QUOTED, opening))


def whole_records(
    pieces: Iterator[bytes], separator: str, name: str
) -> Generator[bytes, None, bool]:
    """Cut again so that no piece ends inside a line or inside quotes. The last may be unclosed.

    Returns whether it was closed.
    """
    closed = closed_quotes(separator)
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
