"""One file or frame: which column a name means, what type it has, and its cells as numbers."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from lineal.data import cells, codes, spelling
from lineal.data.batch import ColumnType, StrayWord, number_label
from lineal.data.conventions import Conventions
from lineal.data.kinds import Use, are_compact_dates, has_long_codes, kind_of_text
from lineal.data.options import File
from lineal.data.store import SAMPLE_ROWS, Chunk, Store, as_text
from lineal.data.units import Units, unit_of
from lineal.errors import LinealError, file_option, listed, quoted, suggestion
from lineal.linalg.arrays import Floats
from lineal.place import Place

__all__ = ["Reader", "Use"]


class Reader:
    def __init__(self, store: Store, options: File) -> None:
        self.store, self.options = store, options
        # A text file has no nulls: what is missing in it was left empty.
        self.markers = options.missing_markers | (frozenset() if store.typed else {""})
        self._numeric_markers = [float(m) for m in self.markers if spelling.is_plain_number(m)]
        self._exact: dict[str, list[int]] = {}
        for index, name in enumerate(store.header):
            self._exact.setdefault(name.strip(), []).append(index)
        self._conventions = Conventions(store, options)
        self._tidy_marks: dict[int, str | None] = {}
        self._units = Units(store, self.markers)

    def on(self, share: Store) -> "Reader":
        """For a share of the file. Spellings are still settled by the whole of it."""
        reader = copy.copy(self)
        reader.store = share
        return reader

    def find(self, name: str) -> int:
        header = self.store.header
        found = self._exact.get(name.strip()) or [
            i for i, other in enumerate(header) if spelling.folded(other) == spelling.folded(name)
        ]
        if len(found) > 1 and header.count(name) == 1:
            return header.index(name)
        if len(found) > 1:
            raise LinealError(
                f"{self.store.subject} has more than one column {quoted(name)} (numbers "
                f"{listed(str(i + 1) for i in found)}). Give them different names."
            )
        if not found:
            hint = " A formula uses ~, as in y ~ x." if " = " in name else suggestion(name, header)
            raise LinealError(
                f"{self.store.subject} has no column {quoted(name)}.{hint} "
                f"Its columns are {listed(map(quoted, header), 25)}."
            )
        return found[0]

    def _sample(self, column: int) -> list[str]:
        """The first cells that say something, however far down they are."""
        if found := spelling.filled(self.store.sample(column), self.markers):
            return found
        for _, text in self.store.texts(column):
            if found := spelling.filled(
                text.drop_nulls().unique(maintain_order=True), self.markers
            ):
                return found[:SAMPLE_ROWS]
        return []

    def is_empty(self, name: str) -> bool:
        """Whether the column gives no sign of its type."""
        column = self.find(name)
        return self.store.native_type(column) is None and not self._sample(column)

    def column_type(self, name: str, use: Use) -> ColumnType:
        column = self.find(name)
        found = self.store.native_type(column)
        if found is None:
            # Whole numbers that a frame holds as text, with no "?" to explain it, are codes.
            marks = (spelling.MISSING | self.markers) - {""}
            are_codes = self.store.typed and marks.isdisjoint(
                cell.strip().lower() for cell in set(self.store.sample(column))
            )
            found = ColumnType(kind_of_text(sample := self._sample(column), use, are_codes))
            if found.kind == "number" and sample:
                decimal = "," if self._conventions.commas_are_decimal(column) else "."
                found = replace(found, unit=unit_of(sample, decimal))
                if use == "factor" and codes.twins(self.as_codes(name, dict.fromkeys(sample))):
                    return ColumnType("label")
        elif found.kind == "number" and use != "factor" and self._has_compact_dates(column):
            return ColumnType("date")
        if use == "factor" and found.kind == "number" and has_long_codes(self.store.sample(column)):
            return ColumnType("label")
        return ColumnType("number") if use == "number" and found.kind == "label" else found

    def _has_compact_dates(self, column: int) -> bool:
        (values,) = self.store.whole_numbers([column])
        if values is None or values.max() < 1e7:
            return False
        distinct = np.setdiff1d(values, self._numeric_markers).tolist()
        return are_compact_dates(list(map(number_label, distinct)))

    def as_codes(self, name: str, texts: Iterable[str] | None = None) -> list[str]:
        """Cells of a text column, by default its first, with a point for its decimal mark."""
        column = self.find(name)
        texts = self._sample(column) if texts is None else texts
        if self._conventions.commas_are_decimal(column):
            return [cell.replace(".", "").replace(",", ".") for cell in texts]
        return list(texts)

    def plain_columns(self, kinds: Mapping[int, ColumnType]) -> set[int]:
        """Those that a parser of 1234.5, or else one of 1234,5, is likely to read, and rightly."""
        marks = {
            column: self._tidy_mark(column)
            for column, kind in (() if self.store.typed else kinds.items())
            if kind.kind == "number" and not (kind.unit and kind.unit.sign == "%")
            if kind.code_width is None
        }
        conventions = self._conventions
        commas = {
            i for i, mark in marks.items() if mark == "," and conventions.commas_are_decimal(i)
        }
        # A marker such as -9,9 is found only as text.
        if commas and not any("," in marker for marker in self.markers):
            return commas | {i for i, mark in marks.items() if mark == ""}
        return {
            i
            for i, mark in marks.items()
            if mark in ("", ".") and conventions.points_are_decimal(i, kinds[i])
        }

    def _tidy_mark(self, column: int) -> str | None:
        """The first cells' decimal mark if all are bare numbers, or "" if they are whole ones."""
        if column not in self._tidy_marks:
            bare = spelling.bare_numbers(list(filter(None, self.store.sample(column))))
            self._tidy_marks[column] = bare[0] if bare else None
        return self._tidy_marks[column]

    def as_learned(self, name: str, kind: ColumnType) -> ColumnType:
        """With the spelling and the unit that reading it has shown."""
        column = self.find(name)
        found = self._conventions.learned(column, kind)
        unit = kind.unit and self._units.learned(column, kind.unit)
        return replace(kind, spelling=found, separator=found and self.store.separator, unit=unit)

    def numbers(self, chunk: Chunk, name: str, column: int, kind: ColumnType) -> Floats:
        stored = chunk.cells[column]
        if not cells.is_text(stored):
            values = cells.stored_numbers(stored)
            if kind.kind == "date" and not cells.is_dates(stored):
                values = self._compact_days(chunk, name, values)
            elif kind.kind != "date" and cells.is_dates(stored) and not np.isnan(values).all():
                raise LinealError(
                    f"Column {quoted(name)} of {self.store.name} must hold numbers, as it did "
                    "when it was first read. Convert it."
                )
        else:
            if kind.code_width is not None:
                self._check_codes(chunk, name, column, kind.code_width)
            try:
                values = self._from_text(chunk, column, kind)
            except cells.Unreadable as found:
                raise self._stray(chunk.where(found.row), name, found.cell, kind) from None
        if self._numeric_markers and kind.kind == "number":
            values = np.where(np.isin(values, self._numeric_markers), np.nan, values)
        if kind.unit and kind.unit.sign == "%":
            self._units.check_bare(chunk, column, values, kind.unit)
        if kind.kind == "boolean" and (other := ~np.isin(values, (0, 1)) & ~np.isnan(values)).any():
            row = int(other.argmax())
            raise self._stray(chunk.where(row), name, f"{values[row]:g}", kind)
        return values

    def _compact_days(self, chunk: Chunk, name: str, values: Floats) -> Floats:
        days = cells.compact_days(values)
        if (wrong := np.isnan(days) & ~np.isnan(values)).any():
            wrong &= ~np.isin(values, self._numeric_markers)
        if wrong.any():
            row = int(wrong.argmax())
            error = StrayWord(
                f"{chunk.where(row)}, column {quoted(name)}: {number_label(float(values[row]))} "
                "is not a date such as 20240131, and the column must hold dates, as it did when "
                "it was first read. Convert it, or set it to missing."
            )
            error.column = name
            raise error
        return days

    def _check_codes(self, chunk: Chunk, name: str, column: int, width: int) -> None:
        """As with a word, the fit starts again with the column as text."""
        text = as_text(chunk.cells[column]).str.strip_chars()
        if self._conventions.commas_are_decimal(column):
            text = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        if self._numeric_markers:
            text = text.replace(list(self.markers), None)
        if (row := codes.first_misfit(text, width)) is not None:
            error = StrayWord(
                f"{chunk.where(row)}, column {quoted(name)}: the code {quoted(text[row])} is "
                "written unlike those above it. Use the column only as a category."
            )
            error.column = name
            raise error

    def _from_text(self, chunk: Chunk, column: int, kind: ColumnType) -> Floats:
        text, conventions = as_text(chunk.cells[column]), self._conventions

        def read(untidy: pl.Series) -> Floats:
            if kind.kind == "boolean":
                return cells.read_booleans(untidy)
            if kind.kind == "date":
                ordered = untidy.str.contains("^[0-9]{1,2}[-/.][0-9]").any()
                order = ordered and conventions.settle(column, kind)
                return cells.read_dates(untidy, order or "dmy")
            marked = untidy.str.contains("[.,]").any()
            values = cells.read_numbers(
                untidy, (marked and conventions.settle(column, kind)) or "."
            )
            known = ~np.isnan(values)
            self._units.check_signs(chunk, column, untidy.filter(known), values[known], kind.unit)
            return values

        plain = kind.kind == "number"
        if plain and text.str.contains("[.,]").any():
            commas = text.str.contains(",", literal=True).any()
            if commas or not conventions.points_are_decimal(column, kind):
                plain = conventions.settle(column, kind) != ","
        return cells.text_numbers(text, self.markers, plain, read)

    def _stray(self, place: Place, name: str, cell: str, kind: ColumnType) -> LinealError:
        expected = {"date": "a date", "boolean": "true or false"}.get(kind.kind, "a number")
        is_word = False
        if kind.kind == "number" and spelling.decimal_marks(cell):
            remedy = "Its decimal mark differs from the column's; write them all one way."
        elif spelling.is_total(cell) and not self.store.typed:
            footer = file_option("footer", (self.options.footer or 0) + 1)
            remedy = f"If this is a final row of totals, skip it with {footer}."
        elif spelling.has_unit(cell):
            remedy, is_word = "Take the unit or flag out of the cells.", True
        else:
            marker = (
                "set it to missing"
                if self.store.cells_per_column
                else (f"call it missing with {file_option('na', cell[:40])}")
            )
            remedy = f"Correct it, delete the row if it holds units or a heading, or {marker}."
            is_word = True
        error = StrayWord(
            f"{place}, column {quoted(name)}: {quoted(cell)} is not {expected}. {remedy}"
        )
        error.column, error.is_word = name, is_word
        return error
