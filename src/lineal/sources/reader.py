"""One file or frame: which column a name means, what type it has, and how its cells are spelled."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from lineal.errors import LinealError, listed, quoted, suggestion
from lineal.numerics.arrays import Floats
from lineal.sources import cells, spelling
from lineal.sources.batch import ColumnType, Kind
from lineal.sources.options import File, option
from lineal.sources.store import SAMPLE_ROWS, Chunk, Store, as_text

Use = Literal["number", "factor", "any"]  # what a formula does with a column

_LEAST_DISTINCT_WITH_UNIT = 20


class StrayWord(LinealError):
    """A word in a column that began as numbers."""

    column = ""


def mostly_numbers(values: Iterable[str]) -> bool:
    numbers = [spelling.is_number(value) for value in values]
    return 2 * sum(numbers) >= len(numbers) > 0


class Reader:
    def __init__(self, store: Store, options: File) -> None:
        self.store, self.options = store, options
        self.markers = options.missing_markers
        self._numeric_markers = [float(m) for m in self.markers if spelling.is_plain_number(m)]
        self._exact: dict[str, list[int]] = {}
        for index, name in enumerate(store.header):
            self._exact.setdefault(name.strip(), []).append(index)
        self._spellings: dict[int, str | None] = {}
        self._lock = threading.RLock()

    def find(self, name: str) -> int:
        header = self.store.header
        found = self._exact.get(name.strip()) or [
            i for i, other in enumerate(header) if spelling.folded(other) == spelling.folded(name)
        ]
        if len(found) > 1 and header.count(name) == 1:
            return header.index(name)
        if len(found) > 1:
            raise LinealError(
                f"{self.store.name} has more than one column {quoted(name)} (numbers "
                f"{listed(str(i + 1) for i in found)}). Give them different names."
            )
        if not found:
            raise LinealError(
                f"{self.store.name} has no column {quoted(name)}.{suggestion(name, header)} "
                f"Its columns are {listed(map(quoted, header), 25)}."
            )
        return found[0]

    def _texts(self, column: int) -> Iterator[tuple[Chunk, pl.Series]]:
        for part in self.store.parts([column]):
            chunk = part()
            yield chunk, as_text(chunk.cells[column]).str.strip_chars()

    def _sample(self, column: int) -> list[str]:
        """The first cells that say something, however far down they are."""
        if found := spelling.filled(self.store.sample(column), self.markers):
            return found
        for _, text in self._texts(column):
            if found := spelling.filled(
                text.drop_nulls().unique(maintain_order=True), self.markers
            ):
                return found[:SAMPLE_ROWS]
        return []

    def column_type(self, name: str, use: Use) -> ColumnType:
        column = self.find(name)
        found = self.store.native_type(column)
        if found is None:
            found = ColumnType(self._kind_of_text(name, self._sample(column), use))
        return ColumnType("number") if use == "number" and found.kind == "label" else found

    def _kind_of_text(self, name: str, sample: list[str], use: Use) -> Kind:
        distinct = set(sample)
        if distinct and {cell.lower() for cell in distinct} <= spelling.BOOLEANS.keys():
            return "boolean"
        if all(map(spelling.is_plain_number, distinct)):
            whole = all(map(str.isdigit, distinct))
            if whole and len(distinct) >= 5 and all(map(spelling.is_date, distinct)):
                return "date"
            # Whole numbers that a frame holds as text, with no "?" to explain it, are codes.
            gaps = spelling.MISSING & {
                c.strip().lower() for c in self.store.sample(self.find(name))
            }
            codes = self.store.typed and whole and bool(distinct) and gaps <= {""}
            long = use == "factor" and whole and any(len(cell) > 15 for cell in distinct)
            return "label" if codes or long else "number"
        numbers = set(filter(spelling.is_number, distinct))
        if numbers == distinct:
            return "number"
        dates = set(filter(spelling.is_date, distinct - numbers))
        if use == "factor":
            return "date" if dates == distinct else "label"
        for kind, matching in (("date", dates), ("number", numbers)):
            share = sum(cell in matching for cell in sample) / len(sample)
            if max(share, len(matching) / len(distinct)) >= 0.5:
                return "date" if kind == "date" else "number"
        with_unit = sum(map(spelling.has_unit, distinct))
        return (
            "number"
            if with_unit >= max(_LEAST_DISTINCT_WITH_UNIT, 0.9 * len(distinct))
            else "label"
        )

    def is_plain(self, column: int, kind: ColumnType) -> bool:
        """Whether a parser that knows only 1234.5 is likely to succeed, and then be right."""
        if kind.kind != "number" or self.store.typed:
            return False
        sample = [cell for cell in self.store.sample(column) if cell]
        tidy = all(map(spelling.is_plain_number, sample))
        return tidy and self._points_are_decimal(column, kind)

    def _points_are_decimal(self, column: int, kind: ColumnType) -> bool:
        if self.options.decimal:
            return self.options.decimal == "."
        marks = self._marks_in_sample(column) or self._marks_in_file
        return marks == {"."} or (not marks and self._point_by_default and kind.spelling != ",")

    @property
    def _point_by_default(self) -> bool:
        return self.store.separator in (",", None) or len(self.store.header) == 1

    def _marks_in_sample(self, column: int) -> set[str]:
        """The decimal mark of the first cell that can be read only one way."""
        if self.store.native_type(column) is None:
            for cell in self.store.sample(column):
                if len(marks := spelling.decimal_marks(cell.strip())) == 1:
                    return marks
        return set()

    @functools.cached_property
    def _marks_in_file(self) -> set[str]:
        columns = range(len(self.store.header)) if not self.store.typed else ()
        numeric = (
            c
            for c in columns
            if mostly_numbers(spelling.filled(self.store.sample(c)[:20], self.markers))
        )
        return set().union(*map(self._marks_in_sample, numeric))

    def _settle(self, name: str, kind: ColumnType) -> str | None:
        """The column's decimal mark or date order, by reading on until some cell proves it."""
        column = self.find(name)
        with self._lock:
            if column not in self._spellings:
                self._spellings[column] = self._search(name, column, kind)
            return self._spellings[column]

    def _search(self, name: str, column: int, kind: ColumnType) -> str | None:
        dates = kind.kind == "date"
        if given := (self.options.dates if dates else self.options.decimal):
            return given
        readings = spelling.date_orders if dates else spelling.decimal_marks
        telling = r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.]" if dates else "[.,]"
        doubt: tuple[Callable[[int], str], int, str] | None = None
        whole = padded = False
        for chunk, text in self._texts(column):
            marked = text.str.contains(telling).fill_null(False)
            whole |= bool(text.str.contains("^-?[0-9]+$").any())
            for cell in text.filter(marked).unique(maintain_order=True):
                if len(found := readings(cell)) == 1:
                    return found.pop()
                if found:
                    doubt = doubt or (chunk.where, int(text.index_of(cell) or 0), cell)
                    padded |= cell.endswith("0")
        if doubt is None:
            return None
        where, row, cell = doubt
        if dates:
            settled = kind.spelling
        else:
            # Beside 950, the 0 of 1,200 is not a decimal: a format would pad both or neither.
            thousands = whole and padded and ("," in cell or not self._point_by_default)
            settled = (
                ("." if "," in cell else ",") if thousands else self._mark_by_context(cell, kind)
            )
        if settled:
            return settled
        one, other = (("dates", "dmy"), "mdy") if dates else (("decimal", "."), "','")
        ways = "day first or month first" if dates else "with a decimal mark or with thousands"
        raise LinealError(
            f"{where(row)}, column {quoted(name)}: {quoted(cell)} is ambiguous. It can be read "
            f"{ways}, and no other cell settles it. Say which with {option(*one)}, or {other}."
        )

    def _mark_by_context(self, cell: str, kind: ColumnType) -> str | None:
        if len(self._marks_in_file) == 1:
            return next(iter(self._marks_in_file))
        if kind.spelling and (
            kind.separator == self.store.separator or len(self.store.header) == 1
        ):
            return kind.spelling
        return "." if "." in cell and self._point_by_default else None

    def as_learned(self, name: str, kind: ColumnType) -> ColumnType:
        """With the spelling that reading it has shown."""
        column = self.find(name)
        found = self._spellings.get(column)
        if kind.kind == "number" and not found and not self.store.typed:
            marks = self._marks_in_sample(column) or self._marks_in_file
            found = self.options.decimal or (next(iter(marks)) if len(marks) == 1 else None)
        return replace(kind, spelling=found, separator=found and self.store.separator)

    def numbers(self, chunk: Chunk, name: str, column: int, kind: ColumnType) -> Floats:
        stored = chunk.cells[column]
        if not cells.is_text(stored):
            values = cells.stored_numbers(stored)
            if cells.is_dates(stored) != (kind.kind == "date") and not np.isnan(values).all():
                wanted = "dates" if kind.kind == "date" else "numbers"
                raise LinealError(
                    f"Column {quoted(name)} of {self.store.name} must hold {wanted}, as it did "
                    "when it was first read. Convert it."
                )
        else:
            try:
                values = self._from_text(as_text(stored), name, column, kind)
            except cells.Unreadable as found:
                raise self._stray(chunk.where(found.row), name, found.cell, kind) from None
        if self._numeric_markers:
            values = np.where(np.isin(values, self._numeric_markers), np.nan, values)
        if kind.kind == "boolean" and (other := ~np.isin(values, (0, 1)) & ~np.isnan(values)).any():
            row = int(other.argmax())
            raise self._stray(chunk.where(row), name, f"{values[row]:g}", kind)
        return values

    def _from_text(self, text: pl.Series, name: str, column: int, kind: ColumnType) -> Floats:
        def read(untidy: pl.Series) -> Floats:
            if kind.kind == "boolean":
                return cells.read_booleans(untidy)
            if kind.kind == "date":
                ordered = untidy.str.contains("^[0-9]{1,2}[-/.][0-9]").any()
                return cells.read_dates(untidy, (ordered and self._settle(name, kind)) or "dmy")
            signs = untidy.str.extract(f"({spelling.CURRENCY})").drop_nulls().unique().sort()
            if len(signs) > 1:
                raise LinealError(
                    f"Column {quoted(name)} of {self.store.name} mixes currencies "
                    f"({listed(signs)}). Convert them to one."
                )
            marked = untidy.str.contains("[.,]").any()
            return cells.read_numbers(untidy, (marked and self._settle(name, kind)) or ".")

        plain = kind.kind == "number" and not (
            text.str.contains("[.,]").any() and self._mark(name, column, kind, text) == ","
        )
        return cells.text_numbers(text, self.markers, plain, read)

    def _mark(self, name: str, column: int, kind: ColumnType, text: pl.Series) -> str | None:
        if not text.str.contains(",", literal=True).any() and self._points_are_decimal(
            column, kind
        ):
            return "."
        return self._settle(name, kind)

    def _stray(self, place: str, name: str, cell: str, kind: ColumnType) -> LinealError:
        expected = {"date": "a date", "boolean": "true or false"}.get(kind.kind, "a number")
        if kind.kind == "number" and spelling.is_number(cell):
            remedy = "Its decimal mark differs from the column's; write them all one way."
        elif spelling.has_unit(cell):
            remedy = "Take the unit out of the cells."
        else:
            marker = (
                "set it to missing"
                if self.store.cells_per_column
                else (f"call it missing with {option('na', cell[:40])}")
            )
            remedy = (
                f"Correct it, delete the row if it holds units or a heading, or {marker}. "
                f"If the column is a category, write factor({name}) in the formula."
            )
        error = StrayWord(
            f"{place}, column {quoted(name)}: {quoted(cell)} is not {expected}. {remedy}"
        )
        error.column = name
        return error
