"""CSV and its relatives. Polars parses tidy pieces; the csv module takes the rest, line by line."""

import copy
import csv
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from lineal.data.closing import Line, Lined
from lineal.data.csv import bare_na
from lineal.data.csv.body import Body, LinePlaces
from lineal.data.csv.comments import Comments, line_end
from lineal.data.csv.header import (
    column_names,
    header_advice,
    header_notes,
    is_blank,
    records,
    top_rows,
)
from lineal.data.csv.layout import Layout, check_names_fit
from lineal.data.csv.lines import footer_from, lines_of
from lineal.data.csv.separator import find_layout
from lineal.data.csv.text import TextFile, count_byte, whole_records
from lineal.data.faults import BadRow
from lineal.data.options import File
from lineal.data.source import SAMPLE_ROWS, Chunk, Partition, Source
from lineal.errors import LinealError, counted
from lineal.place import Place

_SAMPLE_CELLS = 200_000
_SAMPLED_PIECES = 3
_TYPED_ROWS = 30
_MOST_SHARED_FOOTER = 1000  # lines, which have to lie in the last share
_COMPRESSED = (b"x", b"(", b"\x1f")  # Polars unpacks what begins as zlib, zstd or gzip does: x^2
_BLANK_CELL = "Write NA in each blank cell, and put quotes around a value that has a space in it."

_Types = Mapping[int, type[pl.DataType]]  # of the columns that are not parsed as text


class Delimited(Lined):
    """A text file of rows, whose fields are separated by a character or by blanks."""

    typed = False
    separator: str

    def __init__(self, path: Path, name: str, options: File, wanted: Collection[str]) -> None:
        self.name, self._opened = name, (path, options, wanted)
        text = TextFile(path.absolute(), name, options.encoding, top_rows(options))
        head, whole = next(Body(text, ",").joined())
        text = text if head.isascii() else text.with_encoding()  # or each pass would seek it
        if b"\0" in head[:65536]:
            raise LinealError(
                f"{name} holds NUL bytes, so it is damaged or not a text file. "
                "Save it as CSV or Parquet."
            )
        layout = find_layout(head, name, options, wanted)
        check_names_fit(layout, name)
        self.separator, header, self._width = layout.separator, layout.header, layout.width
        typed = layout.rows[:_TYPED_ROWS]
        comments = Comments(self.separator, layout.aligned, layout.padded, self._width, typed)
        above, footer = header.end_line, options.footer or 0
        self._body = Body(
            text, self.separator, self._width, above, footer, comments, layout.aligned
        )
        self._has_header = header.present
        has_labels = bool(layout.grid) and len(comments.numeric) < self._width
        self._check_grid(layout, has_labels)
        self._grid = layout.grid if has_labels else None
        self.header_line, mark = header.first_line + 1, re.escape(self.separator).encode()
        self._bare_row = re.compile(rb'(?m)^[ "]*%s[ "%s]*\r?$' % (mark, mark))
        self.header = [field.strip() for field in header.fields[: self._width]]
        if footer:  # which may begin in the first piece
            head, whole = next(self._body.joined())
        first = self._body.compact(self._body.rows_of(head, True, whole))
        full = self._first_rows(first, whole)
        self._sample = list(zip(*full, strict=True))  # by column
        while self.header[1:] and not self.header[-1]:
            if not is_blank(self.sample(len(self.header) - 1)):
                break
            self.header.pop()
        header = header._replace(fields=header.fields[: self._width])
        self.header = column_names(header, self.header, options, name)
        self.notes = header_notes(header, len(self.header), options)
        if layout.row_names:
            self.notes.append(
                "The header has no name over the first column, so that is read as row names."
            )
        self.header_advice = header_advice(header, options)
        names = head.split(b"\n", self.header_line)[: self.header_line][-1].lstrip()
        quoted_names = header.present and names.startswith(b'"')
        self._quoted = bare_na.quoted_columns(first, self.separator, len(full), quoted_names)

    def _first_rows(self, first: bytes, is_all: bool) -> list[list[str]]:
        """Returns the whole rows by which columns are typed, from the `first` piece onwards."""
        later = () if is_all else itertools.islice(self._body.pieces(), 1, _SAMPLED_PIECES)
        pieces = itertools.chain([first], map(self._body.compact, later))
        rows = itertools.islice(
            itertools.chain.from_iterable(map(self._body.data_records, pieces)),
            min(SAMPLE_ROWS, max(50, _SAMPLE_CELLS // self._width)),
        )
        return [row.fields for row in rows if len(row.fields) == self._width]

    def _check_grid(self, layout: Layout, has_labels: bool) -> None:
        """Refuses a fixed-width table with more columns than any of its rows has cells."""
        grid, doubtful = layout.grid, has_labels or not layout.header.present
        even = layout.agreeing == 1 and len(layout.rows) > 2  # or else a row's length will tell
        if grid and len(grid.starts) > self._width and doubtful and even:
            raise self._shifted(Place(self.name, "line", grid.rarest + 1))

    @property
    def description(self) -> str:
        encoding = (self._body.text.with_encoding().encoding or "ascii").replace("_", "-").upper()
        separator = "spaces" if self._body.aligned else repr(self.separator)
        names = f"names on line {self.header_line}" if self._has_header else "no header"
        return (
            f"{encoding.replace('CP1252', 'Windows-1252')} text, separated by {separator}; {names}"
        )

    def sample(self, column: int) -> list[str]:
        return list(self._sample[column]) if self._sample else []

    def cut(self, size: int) -> list[Source]:
        shares: list[Source] = []
        if (body := self._body).footer > _MOST_SHARED_FOOTER:
            return [self]
        for start, stop in itertools.pairwise([0, *body.text.line_ends(size), body.text.stop]):
            shares.append(share := copy.copy(self))
            share._body = replace(
                body,
                text=replace(body.text, start=start, stop=stop),
                lines_above=0 if start else body.lines_above,
                footer=body.footer if stop == body.text.stop else 0,
            )
        return shares

    def ends_with_a_row(self) -> bool:
        pieces = whole_records(self._body.text.pieces(), self.separator, self.name)
        try:
            while True:
                next(pieces)
        except StopIteration as end:
            return bool(end.value)
        except LinealError:  # it may have begun inside quotes; a real fault shows in the whole
            return False

    def partitions(
        self, columns: Sequence[int], plain: Collection[int] = ()
    ) -> Iterator[Partition]:
        # Polars takes one decimal mark for all columns, so beside commas the others must be whole.
        commas = {column for column in plain if "," in "".join(self.sample(column))}
        types = {i: pl.Int64 if commas and i not in commas else pl.Float64 for i in plain}
        for number, piece in enumerate(self._body.pieces()):
            if piece or not number:  # a header alone still has columns
                yield functools.partial(self._read, piece, number, columns, types, bool(commas))

    def _read(
        self, raw: bytes, number: int, columns: Sequence[int], types: _Types, commas: bool
    ) -> Chunk:
        self._check_lines(raw, number)
        piece = self._body.compact(raw)
        labels = self._quoted.intersection(columns).difference(types)
        parsed = bare_na.marked(piece) if labels else piece
        frame = self._parse(parsed, columns, types, commas)
        if frame is None and types:
            frame = self._parse(parsed, columns, {}, False)
        if frame is not None and self._is_regular(parsed, frame):
            tidy, count, blank = True, frame.height, 0
            cells = {column: frame[str(column)] for column in columns}
        else:
            lined = self._body.lined(raw)
            rows = self._checked_rows(bare_na.marked(lined) if labels else lined, number)
            tidy, count = False, len(rows)
            blank = len(self._bare_row.findall(self._body.trimmed(piece)))
            cells = {i: pl.Series([row[i] for row in rows], dtype=pl.String) for i in columns}
        if labels:
            marks = len(parsed) > len(piece)
            cells = {i: bare_na.restored(cells[i], i in labels, marks) for i in columns}
        fields = functools.partial(self._fields, piece, tidy, count)
        return Chunk(count, {**cells}, LinePlaces(self._body, number, tidy), fields, blank)

    def _check_lines(self, piece: bytes, number: int) -> None:
        """Refuses a line that has the right number of fields, but may not mean them."""
        if not (comments := self._body.comments) or not (self._grid or b"#" in piece):
            return
        piece = comments.replaced(piece, line_end)
        if (line := comments.commented_out(piece)) is not None:
            raise LinealError(
                f"{self._place(number, line)} is a row of numbers after a #. Delete the line if it "
                "is a comment, or the # if it is data."
            )
        if self._grid and (line := self._grid.first_shifted(piece)) is not None:
            raise self._shifted(self._place(number, line))

    def _shifted(self, place: Place) -> LinealError:
        return BadRow(
            f"{place} does not line up with the other rows, so its cells would be read into the "
            "wrong columns.",
            _BLANK_CELL,
        )

    def _fields(self, piece: bytes, tidy: bool, count: int, row: int) -> list[str]:
        tail = self._body.trimmed(piece).rpartition(b"\n")[2] if row == count - 1 else None
        if tail is None or tail.count(b'"') % 2:
            return self._body.record(piece, tidy, row).fields
        return next(records(tail or b"\n", self.separator)).fields

    def _parse(
        self, piece: bytes, columns: Sequence[int], types: _Types, commas: bool
    ) -> pl.DataFrame | None:
        # The last field shows whether a row is short, so it is always read.
        chosen = sorted({*columns, *range(len(self.header), self._width), self._width - 1})
        # With decimal commas, Polars still reads 1.234 as a fraction. So points must be elsewhere.
        points = count_byte(piece, ".") if commas and b"." in piece else 0
        if piece[-64:].replace(self.separator.encode(), b" ").split()[-1:] == [b'"']:
            return None  # Polars panics if a number is a lone quote
        guarded = piece.startswith(_COMPRESSED)
        try:
            frame = pl.read_csv(
                b"\n" + piece if guarded else piece,
                skip_lines=int(guarded),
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
        """Whether every row is whole. Polars pads short rows, and may accept long ones."""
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
        """Whether a quote follows padding, and so would stay in the cell for Polars."""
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
            for row in self._body.data_records(re.sub(padding, b'"', piece), strict=True):
                if not self._fits(row.fields):
                    raise self._ragged(self._place(number, row.first_line), len(row.fields))
                rows.append(row.fields)
                line = row.end_line
        except UnicodeError:
            raise self._body.text.not_text("UTF-8") from None
        except csv.Error:
            raise BadRow(
                f"{self._place(number, line)}: a quote opens a field and does not close it at the "
                "field's end.",
                'Close it, and write a quote inside a field as "".',
            ) from None
        return rows

    def _fits(self, fields: list[str]) -> bool:
        # A row may lack the trailing separator, if that cannot hide a lost field.
        full = len(fields) == len(self.header) and bool(fields[-1].strip())
        return (full or len(fields) == self._width) and is_blank(fields[len(self.header) :])

    def lines(self) -> Iterator[Iterable[Line]]:
        return lines_of(self._body, self._fits)

    def footer_from(self, place: Place) -> int:
        return footer_from(self._body, place.number)

    def with_footer(self, footer: int) -> "Delimited":
        path, options, wanted = self._opened
        return Delimited(path, self.name, replace(options, footer=footer), wanted)

    def _ragged(self, place: Place, fields: int) -> LinealError:
        if fields >= self._width:
            problem, mark = "too many", "a space" if self._body.aligned else repr(self.separator)
            remedy = f"Put quotes around a value that has {mark} in it."
        else:
            problem, remedy = "too few", "Complete the row, or delete it."
            if self._body.aligned:
                remedy += " Write NA in each blank cell."
        top = "header" if self._has_header else "table that begins"
        return BadRow(
            f"{place} has {problem} fields: {fields}, where the {top} on line "
            f"{self.header_line} has {counted(len(self.header), 'column')}.",
            remedy,
        )

    def _place(self, piece: int, line: int) -> Place:
        return Place(self.name, "line", self._body.seek(piece)[1] + line)
