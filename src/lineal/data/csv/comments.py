"""Lines that begin with #. Each is a comment, unless it reads as a row."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from lineal.data.csv.header import Record, holds_values, is_value, records
from lineal.data.csv.spaces import as_tabs
from lineal.data.csv.text import closed_quotes
from lineal.data.spelling import MISSING

# A # that is followed by a blank, or stands alone or in a run, is not part of a word.
DETACHED = rb"#+(?:[ \t][^\n]*|\r*)(?![^\n])"


def rewritten(piece: bytes, pattern: bytes, separator: str, new: Callable[[bytes], bytes]) -> bytes:
    """Replaces each line that has this pattern, with its end, unless it is inside quotes."""
    parts, start = [], 0
    for first, end in _lines(piece, pattern, separator) if b"#" in piece else ():
        parts += [piece[start:first], new(piece[first:end])]
        start = end
    return b"".join([*parts, piece[start:]]) if parts else piece


def _lines(piece: bytes, pattern: bytes, separator: str) -> Iterator[tuple[int, int]]:
    closed = closed_quotes(separator)
    outside = 0  # a place that is outside quotes
    for found in re.finditer(rb"\n[ \t]*" + pattern, b"\n" + piece):
        first, end = found.span()
        if piece.find(b'"', outside, first) >= 0:
            outside = closed.match(piece, outside, first).end()  # type: ignore[union-attr]
            if outside < first:
                continue
        # In a row, a quote may open a cell of several lines. In prose it may never be closed.
        outside = end if re.match(DETACHED, found[0].lstrip()) else first
        yield first, end


def line_end(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]


def fields_of(line: bytes, separator: str, aligned: bool) -> list[str]:
    return next(records((as_tabs(line) if aligned else line) or b"\n", separator)).fields


@dataclass(frozen=True)
class Comments:
    """Tells comments from rows, by what the first rows are like."""

    separator: str
    aligned: bool
    padded: bool  # whether the rows have a space after each separator, as prose has
    width: int
    rows: Sequence[Record]

    @functools.cached_property
    def numeric(self) -> frozenset[int]:
        """The columns of numbers or dates."""
        return frozenset(i for i in range(self.width) if holds_values(self.rows, i))

    def __getstate__(self) -> dict[str, object]:  # a row's place is sent without any cells
        return {"numeric": self.numeric} | self.__dict__ | {"rows": ()}

    def replaced(self, piece: bytes, new: Callable[[bytes], bytes]) -> bytes:
        if b"#" not in piece:
            return piece
        # Rows such as #1,5 may be all that there are, so the pattern passes over them.
        mark = rb" \t" if self.aligned else re.escape(self.separator).encode()
        pattern = rb"#(?![^\s#][^\n]*[%s] *[-+.]?[0-9])[^\n]*" % mark
        return rewritten(
            piece, pattern, self.separator, lambda line: line if self._is_row(line) else new(line)
        )

    def commented_out(self, piece: bytes) -> int | None:
        """Finds a row whose number has a # before it, which may or may not be meant as data."""
        if b"#" not in piece or 0 not in self.numeric or self.width == 1:
            return None
        start = b"#" if self.aligned else b"# +"
        found = _lines(piece, start + rb"[-+.]?[0-9][^\n]*", self.separator)
        return next((piece.count(b"\n", 0, first) for first, _ in found), None)

    def _is_row(self, line: bytes) -> bool:
        fields = [field.strip() for field in fields_of(line, self.separator, self.aligned)]
        first, full = fields[0], len(fields) == self.width
        if not first.startswith("#") or first.lower() in MISSING:
            return True
        if not re.match(DETACHED, line.lstrip()) and any(map(_is_cell, [first[1:], *fields[1:]])):
            return True
        labelled = 0 not in self.numeric
        cells = [fields[i] for i in self.numeric or range(self.width) if 0 < i < len(fields)]
        if self.aligned:  # where any prose has many fields
            return full and labelled and all(map(_is_cell, cells))
        if full and labelled:
            if self.separator.encode() + b" " not in line:
                return True
            if self.padded and not any(fields[i] for i in self.numeric):
                return True
        return len(fields) >= self.width - 1 and any(map(_is_cell, cells))


def _is_cell(field: str) -> bool:
    """Whether it is a number, a date or a mark for a missing one, and so no word of prose."""
    return is_value(field) or (bool(field) and field.lower() in MISSING)
