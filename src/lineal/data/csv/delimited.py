"""CSV and its relatives. Polars parses tidy pieces; the csv module takes the rest, line by line."""

import copy
import csv
import functools
import io
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from lineal.data.csv import text
from lineal.data.csv.header import Record, find_layout, is_blank, records, top_rows
from lineal.data.csv.text import TextFile, count_byte, whole_records
from lineal.data.options import File
from lineal.data.store import SAMPLE_ROWS, Cells, Chunk, Part, Store
from lineal.errors import LinealError, counted, file_option
from lineal.place import Place

_SAMPLE_CELLS = 200_000
_SAMPLED_PIECES = 3

_Types = Mapping[int, type[pl.DataType]]  # of the columns that are not parsed as text


class Delimited(Store):
    typed = False
    separator: str

    def __init__(self, path: Path, name: str, options: File, wanted: Collection[str]) -> None:
        self.name, self._footer = name, options.footer or 0
        self.text = TextFile(path, name, options.encoding, top_rows(options))
        head, whole = next(self._joined(","))
        if b"\0" in head[:65536]:
            raise LinealError(
                f"{name} holds NUL bytes, so it is damaged or not a text file. "
                "Save it as CSV or Parquet."
            )
        self.separator, header, self._width = find_layout(head, name, options, wanted)
        self.header_line, self._lines_above = header.first_line + 1, header.end_line
        self.header = [field.strip() for field in header.fields[: self._width]]
        later = itertools.islice(self._pieces(), 1, _SAMPLED_PIECES)
        pieces = itertools.chain([self._rows_of(head, True, whole)], () if whole else later)
        rows = itertools.islice(
            itertools.chain.from_iterable(map(self._data_records, pieces)),
            min(SAMPLE_ROWS, max(50, _SAMPLE_CELLS // self._width)),
        )
        full = [row.fields for row in rows if len(row.fields) == self._width]
        self._sample = list(zip(*full, strict=True))  # by column
        while not self.header[-1] and is_blank(self.sample(len(self.header) - 1)):
            self.header.pop()

    @property
    def description(self) -> str:
        encoding = (self.text.encoding or "ascii").replace("_", "-").upper()
        return (
            f"{encoding.replace('CP1252', 'Windows-1252')} text, separated by {self.separator!r}; "
            f"names on line {self.header_line}"
        )

    def sample(self, column: int) -> list[str]:
        return list(self._sample[column]) if self._sample else []

    def cut(self, size: int) -> list[Store]:
        shares: list[Store] = []
        ends = [0, *self.text.line_ends(size), self.text.stop]
        for start, stop in itertools.pairwise(ends):
            share = copy.copy(self)
            share.text = copy.copy(self.text)
            share.text.start, share.text.stop = start, stop
            share._lines_above *= not start
            share._footer *= stop == ends[-1]
            shares.append(share)
        return shares

    def ends_with_a_row(self) -> bool:
        pieces = whole_records(self.text.pieces(), self.separator, self.name)
        try:
            while True:
                next(pieces)
        except StopIteration as end:
            return bool(end.value)
        except LinealError:  # it may have begun inside quotes; a real fault shows in the whole
            return False

    def _joined(self, separator: str) -> Iterator[tuple[bytes, bool]]:
        """At least one piece, and none tiny, so that the header and the footer each lie in one.

        Each comes with whether it is the last.
        """
        held = b""
        for piece in whole_records(self.text.pieces(), separator, self.name):
            if held and len(piece) >= text.PIECE_BYTES >> 6 and piece.endswith(b"\n"):
                yield held, False
                held = b""
            held += piece
        yield held, True

    def _pieces(self) -> Iterator[bytes]:
        for number, (piece, last) in enumerate(self._joined(self.separator)):
            yield self._rows_of(piece, not number, last)

    def _rows_of(self, piece: bytes, first: bool, last: bool) -> bytes:
        """The rows of data: after the header, and before the footer and any blank lines."""
        if first:
            lines = io.TextIOWrapper(io.BytesIO(piece), "latin-1", newline="")
            piece = piece[sum(map(len, itertools.islice(lines, self._lines_above))) :]
        if last:
            for _ in range(self._footer):
                piece = self._trimmed(piece).rpartition(b"\n")[0]
            if piece.endswith((b"\n\n", b"\n\r\n", b"\x1a")):
                piece = piece.rstrip(b"\r\n\x1a")
        return piece

    def _data_records(self, piece: bytes, strict: bool = False) -> Iterator[Record]:
        for row in records(piece, self.separator, strict):
            if not is_blank(row.fields):
                yield row
            elif self._width == 1:  # here a blank line is a missing cell
                yield row._replace(fields=[""])

    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        # Polars takes one decimal mark for all columns, so beside commas the others must be whole.
        commas = {column for column in plain if "," in "".join(self.sample(column))}
        types = {i: pl.Int64 if commas and i not in commas else pl.Float64 for i in plain}
        for number, piece in enumerate(self._pieces()):
            if piece or not number:  # a header alone still has columns
                yield functools.partial(self._read, piece, number, columns, types, bool(commas))

    def _read(
        self, piece: bytes, number: int, columns: Sequence[int], types: _Types, commas: bool
    ) -> Chunk:
        frame = self._parse(piece, columns, types, commas)
        if frame is None and types:
            frame = self._parse(piece, columns, {}, False)
        cells: dict[int, Cells]
        if frame is not None and self._is_regular(piece, frame):
            tidy, count, blank = True, frame.height, 0
            cells = {column: frame[str(column)] for column in columns}
        else:
            rows = self._checked_rows(piece, number)
            tidy, count, blank = False, len(rows), len(self._bare_row.findall(self._trimmed(piece)))
            cells = {i: pl.Series([row[i] for row in rows], dtype=pl.String) for i in columns}

        def record(row: int) -> Record:
            found = self._data_records(piece)
            if tidy and self._width > 1:  # Polars keeps a row of padding or of empty quotes
                found = (r for r in records(piece, self.separator) if len(r.fields) > 1)
            return next(itertools.islice(found, row, None))

        def fields(row: int) -> list[str]:
            tail = self._trimmed(piece).rpartition(b"\n")[2] if row == count - 1 else None
            if tail is None or tail.count(b'"') % 2:
                return record(row).fields
            return next(records(tail or b"\n", self.separator)).fields

        return Chunk(
            count, cells, lambda row: self._place(number, record(row).first_line), fields, blank
        )

    def _trimmed(self, piece: bytes) -> bytes:
        return piece.rstrip(b" \t\r\n" + self.separator.encode())

    @functools.cached_property
    def _bare_row(self) -> re.Pattern[bytes]:
        separator = re.escape(self.separator).encode()
        return re.compile(rb'(?m)^[ "]*%s[ "%s]*\r?$' % (separator, separator))

    def _parse(
        self, piece: bytes, columns: Sequence[int], types: _Types, commas: bool
    ) -> pl.DataFrame | None:
        # The last field shows whether a row is short, so it is always read.
        chosen = sorted({*columns, *range(len(self.header), self._width), self._width - 1})
        # With decimal commas, Polars still reads 1.234 as a fraction. So points must be elsewhere.
        points = count_byte(piece, ".") if commas and b"." in piece else 0
        try:
            frame = pl.read_csv(
                piece,
                has_header=False,
                separator=self.separator,
                decimal_comma=commas,
                schema={str(i): types.get(i, pl.String) for i in range(self._width)},
                columns=chosen if len(chosen) < self._width and not points else None,
            )
        except pl.exceptions.PolarsError:
            return None
        texts = (column for column in frame if column.dtype == pl.String)
        if points and points != sum(
            each.str.count_matches(".", literal=True).sum() for each in texts
        ):
            return None
        return frame

    def _is_regular(self, piece: bytes, frame: pl.DataFrame) -> bool:
        """Polars pads short rows, and accepts long ones when only some columns are read."""
        unnamed = range(len(self.header), self._width)
        if any(frame[str(column)].null_count() < frame.height for column in unnamed):
            return False
        if self._has_padded_quote(piece):
            return False
        if not frame[str(self._width - 1)].null_count():
            if frame.width == self._width:
                return True
            if count_byte(piece, self.separator) == frame.height * (self._width - 1):
                return True
        elif all(column.null_count() for column in frame) and self._bare_row.search(piece):
            return False
        view = np.frombuffer(piece if piece.endswith(b"\n") else piece + b"\n", np.uint8)
        ends = (view == ord(self.separator)) | (view == ord("\n"))
        if b'"' in piece:
            ends &= ~np.logical_xor.accumulate(view == ord('"'))
        found = view[ends]
        return len(found) == frame.height * self._width and bool(
            (found[self._width - 1 :: self._width] == ord("\n")).all()
        )

    def _has_padded_quote(self, piece: bytes) -> bool:
        """Polars would keep such quotes as part of the cell."""
        at = piece.find(b' "') if b'"' in piece else -1
        while at >= 0:
            start = at
            while start and piece[start - 1] == ord(" "):
                start -= 1
            if not start or chr(piece[start - 1]) in self.separator + "\n":
                return self.separator != " "
            at = piece.find(b' "', at + 2)
        return False

    def _checked_rows(self, piece: bytes, number: int) -> list[list[str]]:
        padding = rb'" +(?=[%s\r\n]|$)' % re.escape(self.separator).encode()
        rows, line = [], 0
        try:
            for row in self._data_records(re.sub(padding, b'"', piece), strict=True):
                # A row may lack the trailing separator, if that cannot hide a lost field.
                full = len(row.fields) == len(self.header) and row.fields[-1].strip()
                fits = full or len(row.fields) == self._width
                if not fits or not is_blank(row.fields[len(self.header) :]):
                    raise self._ragged(self._place(number, row.first_line), len(row.fields))
                rows.append(row.fields)
                line = row.end_line
        except UnicodeError:
            raise self.text.not_text() from None
        except csv.Error:
            raise LinealError(
                f"{self._place(number, line)}: a quote opens a field and does not close it at the "
                'field\'s end. Close it, and write a quote inside a field as "".'
            ) from None
        return rows

    def _ragged(self, place: Place, fields: int) -> LinealError:
        if fields >= self._width:
            problem = "too many"
            remedy = f"Put quotes around a value that has {self.separator!r} in it."
        else:
            problem = "too few"
            footer = file_option("footer", self._footer + 1)
            remedy = f"Complete the row or, if it is a closing note, skip it with {footer}."
        return LinealError(
            f"{place} has {problem} fields: {fields}, where the header on line "
            f"{self.header_line} has {counted(len(self.header), 'column')}. {remedy}"
        )

    def _place(self, piece_number: int, line: int) -> Place:
        return Place(self.name, "line", self._line_number(piece_number, line))

    def _line_number(self, piece_number: int, line: int) -> int:
        """Lines are counted only when a message needs one."""
        earlier = itertools.islice(self._pieces(), piece_number)
        above = self._lines_above + sum(count_byte(piece, "\n") for piece in earlier)
        before = copy.copy(self.text)
        before.start, before.stop = 0, self.text.start
        return sum(count_byte(piece, "\n") for piece in before.pieces()) + above + line + 1
