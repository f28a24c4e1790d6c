"""The rows of a delimited file as pieces of bytes, and the line on which each row stands."""

import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lineal.data.csv import text
from lineal.data.csv.comments import Comments, line_end
from lineal.data.csv.footer import with_whole_footer, without_footer
from lineal.data.csv.header import Record, is_blank, records
from lineal.data.csv.spaces import as_tabs, without_blank_lines
from lineal.data.csv.text import TextFile, count_byte, whole_records
from lineal.place import Place

_COMMENT = "\x01#"  # stands for one in a single column, where a blank line would be a row


@dataclass(frozen=True)
class Body:
    """What lies between the header and the footer."""

    text: TextFile
    separator: str
    width: int = 0  # fields in a row
    lines_above: int = 0
    footer: int = 0
    comments: Comments | None = None
    aligned: bool = False  # whether runs of blanks separate the fields, and stand for tabs

    def joined(self) -> Iterator[tuple[bytes, bool]]:
        """Yields one or more pieces, none tiny, so that the header and footer each lie in one.

        Each comes with whether it is the last.
        """
        pieces = self._large_pieces()
        return with_whole_footer(pieces, self.footer, self.separator) if self.footer else pieces

    def _large_pieces(self) -> Iterator[tuple[bytes, bool]]:
        held = b""
        for piece in whole_records(self.text.pieces(), self.separator, self.text.name):
            if held and len(piece) >= text.PIECE_BYTES >> 6 and piece.endswith(b"\n"):
                yield held, False
                held = b""
            held += piece
        yield held, True

    def pieces(self) -> Iterator[bytes]:
        for number, (piece, last) in enumerate(self.joined()):
            yield self.rows_of(piece, not number, last)

    def rows_of(self, piece: bytes, first: bool, last: bool) -> bytes:
        """Takes the header off the first piece, and the footer and blank lines off the last."""
        if first:
            lines = io.TextIOWrapper(io.BytesIO(piece), "latin-1", newline="")
            piece = piece[sum(map(len, itertools.islice(lines, self.lines_above))) :]
        if last:
            piece = without_footer(piece, self.footer, self.separator)
            if piece.endswith((b"\n\n", b"\n\r\n", b"\x1a")):
                piece = piece.rstrip(b"\r\n\x1a")
        return piece

    def lined(self, piece: bytes) -> bytes:
        """Returns a piece as plain delimited text, in which each row is still on its line."""
        piece = self.comments.replaced(piece, self._placeholder) if self.comments else piece
        return as_tabs(piece) if self.aligned else piece

    def compact(self, piece: bytes) -> bytes:
        """Returns the same rows without the lines of comments, for Polars."""
        piece = self.comments.replaced(piece, lambda line: b"") if self.comments else piece
        return without_blank_lines(as_tabs(piece)) if self.aligned else piece

    def _placeholder(self, comment: bytes) -> bytes:
        return (_COMMENT.encode() if self.width == 1 else b"") + line_end(comment)

    def data_records(self, piece: bytes, strict: bool = False) -> Iterator[Record]:
        for row in records(piece, self.separator, strict):
            if not is_blank(row.fields):
                if row.fields != [_COMMENT]:
                    yield row
            elif self.width == 1:  # here a blank line is a missing cell
                yield row._replace(fields=[""])

    def record(self, piece: bytes, tidy: bool, row: int) -> Record:
        """Returns one row of a piece, which Polars has parsed if it is `tidy`."""
        found = self.data_records(piece)
        if tidy and self.width > 1:  # Polars keeps a row of padding or of empty quotes
            found = (each for each in records(piece, self.separator) if len(each.fields) > 1)
        # If the file has lost the row since, the pass goes on to say that it changed.
        return next(itertools.islice(found, row, None), Record(0, 0, []))

    def trimmed(self, piece: bytes) -> bytes:
        return piece.rstrip(b" \t\r\n" + self.separator.encode())

    def seek(self, number: int) -> tuple[bytes, int]:
        """Reads up to a piece, and returns it with the number of its first line."""
        before = replace(self.text, start=0, stop=self.text.start).pieces()
        pieces = self.pieces()
        above = itertools.chain(before, itertools.islice(pieces, number))
        line = self.lines_above + sum(count_byte(piece, "\n") for piece in above) + 1
        return next(pieces, b""), line


@dataclass(frozen=True)
class LinePlaces:
    """Names the rows of a piece by reading it again: lines are counted only for a message."""

    body: Body
    piece: int
    tidy: bool

    def __call__(self, offset: int) -> Place:
        piece, line = self.body.seek(self.piece)
        row = self.body.record(self.body.lined(piece), self.tidy, offset)
        return Place(self.body.text.name, "line", line + row.first_line)
