"""One file or frame: which column a name means, what type it has, and its cells as numbers."""

import copy
import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from lineal.data import cells, clocks, codes, parsing, periods, spelling, units
from lineal.data.batch import ColumnType, Labels, StrayWord, number_label
from lineal.data.conventions import Conventions
from lineal.data.kinds import Use, are_compact_dates, has_long_codes, kind_of_text
from lineal.data.learned import Learned
from lineal.data.options import File
from lineal.data.source import SAMPLE_ROWS, Chunk, Source
from lineal.data.spelling import stata_hint
from lineal.errors import LinealError, file_option, listed, quoted, suggestion
from lineal.execution.forks import needs_polars, polars_is_lost
from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.float32 import as_stored

_FEW_CELLS = 256
_PLAIN_EXAMPLES = {"number": "1234.5", "date": "2024-01-31", "boolean": "true"}


class Reader:
    """Types a source's columns and converts its chunks. Threads share it, and workers copy it."""

    def __init__(self, source: Source, options: File) -> None:
        self.source, self._whole, self.options = source, source, options
        # A text file has no nulls: what is missing in it was left empty.
        self.markers = options.missing_markers | (frozenset() if source.typed else {""})
        numbers = map(float, filter(spelling.is_plain_number, self.markers))
        self._numeric_markers = [each for number in numbers for each in as_stored(number)]
        self._exact: dict[str, list[int]] = {}
        for index, name in enumerate(source.header):
            self._exact.setdefault(name.strip(), []).append(index)
        self._conventions = Conventions(source, options)
        self._tidy_marks: dict[int, str | None] = {}
        self._whole_numbers: dict[int, Floats | None] = {}

    def on(self, share: Source) -> "Reader":
        """Returns a reader of a share of the file. The whole still settles its spellings."""
        reader = copy.copy(self)
        reader.source = share
        return reader

    def find(self, name: str) -> int:
        header = self.source.header
        found = self._exact.get(name.strip()) or [
            i for i, other in enumerate(header) if spelling.folded(other) == spelling.folded(name)
        ]
        if len(found) > 1 and header.count(name) == 1:
            return header.index(name)
        if len(found) > 1:
            raise LinealError(
                f"{self.source.subject} has more than one column {quoted(name)} (numbers "
                f"{listed(str(i + 1) for i in found)}). Give them different names."
            )
        if not found:
            hint = " A formula uses ~, as in y ~ x." if " = " in name else ""
            hint = hint or stata_hint(name, header) or suggestion(name, header)
            raise LinealError(
                f"{self.source.subject} has no column {quoted(name)}.{hint} "
                f"Its columns are {listed(map(quoted, header), 25)}.{self.advice([name])}"
            )
        return found[0]

    def advice(self, absent: Iterable[str]) -> str:
        """Says how the first row may have been misread, after a message on `absent` columns."""
        if self.source.header_advice or self.source.typed or self.options.header is False:
            return self.source.header_advice
        if self.options.names or not any(re.fullmatch("x[0-9]+", name) for name in absent):
            return ""
        return (
            f" If those are data, say so with {file_option('header', False)}. If not, replace "
            "them with --names (in Python, names=[...])."
        )

    def first_cells(self, column: int) -> list[str]:
        """Returns the first cells that say something, however far down they are."""
        if found := spelling.filled(self.source.sample(column), self.markers):
            return found
        for partition in self.source.partitions([column]):
            text = partition().cells[column]
            text = text.unique(maintain_order=True) if isinstance(text, pl.Series) else text
            if found := spelling.filled(dict.fromkeys(cells.strings(text)), self.markers):
                return found[:SAMPLE_ROWS]
        return []

    def is_empty(self, name: str) -> bool:
        """Whether the column gives no sign of its type."""
        column = self.find(name)
        return self.source.native_type(column) is None and not self.first_cells(column)

    def column_type(self, name: str, use: Use) -> ColumnType:
        column = self.find(name)
        self.source.check_use(column, use)
        found = self.source.native_type(column)
        if found is None:
            if use != "factor" and self._has_periods(column):
                return ColumnType("date")
            # Whole numbers that a frame holds as text, with no "?" to explain it, are codes.
            marks = (spelling.MISSING | self.markers) - {""}
            on_purpose = self.source.typed and column not in self.source.mixed_columns
            are_codes = on_purpose and marks.isdisjoint(
                cell.strip().lower() for cell in set(self.source.sample(column))
            )
            sample = self.first_cells(column)
            found = ColumnType(kind_of_text(sample, use, are_codes))
            if found.kind == "label" and use == "factor":
                self.source.expect_labels(column)
            if found.kind == "number" and sample:
                decimal = "," if self._conventions.commas_are_decimal(column) else "."
                found = replace(found, unit=units.unit_of(sample, decimal))
                if use == "factor" and codes.twins(self.as_codes(name, dict.fromkeys(sample))):
                    return ColumnType("label")
        elif found.kind == "number" and use != "factor" and self._has_compact_dates(column):
            return ColumnType("date")
        if use == "factor" and found.kind == "number" and self._has_long_codes(column):
            return ColumnType("label")
        return ColumnType("number") if use == "number" and found.kind == "label" else found

    def _has_long_codes(self, column: int) -> bool:
        if self.source.rows_in_memory and self.source.native_type(column):
            self.look_ahead([column])  # which is quicker than spelling the cells
            values = self._whole_numbers[column]
            if values is not None and np.abs(values).max() < 1e14:
                return False
        return has_long_codes(self.source.sample(column))

    def _has_periods(self, column: int) -> bool:
        first = self.source.sample(column) if self.source.rows_in_memory else ()
        return isinstance(next(filter(None, first), None), periods.Period)

    def look_ahead(self, columns: Iterable[int]) -> None:
        """Reads the first values of stored number columns, which typing needs, all at once."""
        if waiting := sorted({*columns} - self._whole_numbers.keys()):
            self._whole_numbers |= self.source.whole_numbers(waiting)

    def _has_compact_dates(self, column: int) -> bool:
        self.look_ahead([column])
        values = self._whole_numbers[column]
        if values is None or values.max() < 1e7:
            return False
        distinct = np.setdiff1d(values, self._numeric_markers).tolist()
        return are_compact_dates(list(map(number_label, distinct)))

    def as_codes(self, name: str, texts: Iterable[str] | None = None) -> list[str]:
        """Returns cells of a text column, by default its first, with a decimal point."""
        column = self.find(name)
        texts = self.first_cells(column) if texts is None else texts
        if self._conventions.commas_are_decimal(column):
            return [cell.replace(".", "").replace(",", ".") for cell in texts]
        return list(texts)

    def plain_columns(self, kinds: Mapping[int, ColumnType]) -> set[int]:
        """Returns the columns that a parser of 1234.5, or else of 1234,5, should read rightly."""
        marks = {
            column: self._tidy_mark(column)
            for column, kind in (() if self.source.typed else kinds.items())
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
        """Returns the first cells' decimal mark if all are bare numbers, or "" if all are whole."""
        if column not in self._tidy_marks:
            bare = spelling.bare_numbers(list(filter(None, self.source.sample(column))))
            self._tidy_marks[column] = bare[0] if bare else None
        return self._tidy_marks[column]

    def as_learned(self, name: str, kind: ColumnType, learned: Learned) -> ColumnType:
        """Adds to a type the spelling and the unit that reading has shown."""
        found = self._conventions.remembered(self.find(name), kind, learned.spelling)
        unit = kind.unit and units.learned_unit(kind.unit, learned)
        return replace(kind, spelling=found, separator=found and self.source.separator, unit=unit)

    def integers(self, chunk: Chunk, column: int, kind: ColumnType) -> Array | None:
        """Returns ids as they are stored or written, if they are integers without a gap."""
        if not kind.only_names or kind.kind != "number" or self._numeric_markers:
            return None
        if kind.unit and kind.unit.sign:
            return None
        stored = chunk.cells[column]
        if isinstance(stored, pl.Series) and kind.code_width is not None and not stored.has_nulls():
            written = codes.as_integers(stored, kind.code_width)
            stored = stored if written is None else written
        if isinstance(stored, pl.Series) and stored.dtype in (pl.Int32, pl.Int64):
            return None if stored.has_nulls() else stored.to_numpy()
        plain = type(stored) is np.ndarray and stored.dtype in (np.int32, np.int64)
        return np.asarray(stored) if plain else None

    def numbers(
        self, chunk: Chunk, name: str, column: int, kind: ColumnType, learned: Learned
    ) -> tuple[Floats, Learned, Ints]:
        """Returns a chunk's column as float64, and adds what it shows to what was `learned`.

        Last come the rows of stray cells, which are NaN.
        """
        stored, strays, compact = chunk.cells[column], parsing.NO_ROWS, False
        if not cells.is_text(stored):
            values, are_dates = cells.stored_numbers(stored), cells.stored_kind(stored) == "date"
            compact = kind.kind == "date" and not are_dates
            if kind.kind != "date" and are_dates and not np.isnan(values).all():
                raise LinealError(
                    f"Column {quoted(name)} of {self.source.name} must hold numbers, as it did "
                    "when it was first read. Convert it."
                )
        elif (
            kind.code_width is not None
            and isinstance(stored, pl.Series)
            and (whole := codes.as_integers(stored, kind.code_width)) is not None
        ):
            values = cells.stored_numbers(whole)
        else:
            if kind.code_width is not None:
                self._check_codes(chunk, name, column, kind.code_width)
            values, learned, strays = self._from_text(chunk, name, column, kind, learned)
        if self._numeric_markers and (compact or kind.kind == "number"):
            values = np.where(np.isin(values, self._numeric_markers), np.nan, values)
        if kind.unit and kind.unit.sign == "%":
            native = self.source.native_type(column) is not None
            units.check_bare(name, stored, chunk.where, values, kind.unit, native)
        if compact or kind.kind == "boolean":
            given = ~np.isnan(values) & ~np.isin(values, self._numeric_markers)
            if compact:
                values = parsing.compact_days(values)
            else:
                values = np.where((values == 0) | (values == 1), values, np.nan)
            strays = np.union1d(strays, np.flatnonzero(given & np.isnan(values)))
        return values, learned, strays

    def clock_times(
        self, chunk: Chunk, name: str, column: int, kind: ColumnType, learned: Learned
    ) -> Floats | None:
        """Returns what the clock showed, in days since 1970, if the column's times have a zone."""
        if kind.kind != "date" or kind.only_instants:
            return None
        lost = chunk.clocks.get(column)
        if (local := lost() if lost else clocks.of_cells(chunk.cells[column])) is None:
            return None
        return self.numbers(replace(chunk, cells={column: local}), name, column, kind, learned)[0]

    def _check_codes(self, chunk: Chunk, name: str, column: int, width: int) -> None:
        """Refuses a code of another width, so that the fit starts again with it as text."""
        text = cells.as_text(chunk.cells[column]).str.strip_chars()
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

    def _from_plain_text(
        self, chunk: Chunk, name: str, column: int, kind: ColumnType
    ) -> Floats | None:
        """Reads a few distinct cells faster than Polars can, or any number once it is lost."""
        text, lost = chunk.cells[column], polars_is_lost()
        if not isinstance(text, Labels) or not (lost or len(text.values) <= _FEW_CELLS):
            return None
        doubtful = kind.kind == "number" and "." in "".join(text.values)
        doubtful = doubtful and not self._conventions.points_are_decimal(column, kind)
        found = [
            None if doubtful and "." in cell else parsing.plain_value(cell, kind.kind)
            for cell in (map(str.strip, text.values) if lost else text.values)
        ]
        untidy = np.array([*(value is None for value in found), False])[text.codes]
        if not untidy.any():
            return np.array([*found, np.nan], np.float64)[text.codes]
        if not lost:
            return None
        row = int(untidy.argmax())
        raise needs_polars(
            f"{chunk.where(row)}, column {quoted(name)}: to make out "
            f"{quoted(text.values[text.codes[row]])}, lineal",
            f"Write it plainly, like {_PLAIN_EXAMPLES[kind.kind]}",
        )

    def _from_text(
        self, chunk: Chunk, name: str, column: int, kind: ColumnType, learned: Learned
    ) -> tuple[Floats, Learned, Ints]:
        stored = chunk.cells[column]
        if kind.kind == "date" and isinstance(stored, Labels) and periods.are_all(stored.values):
            return periods.days_of(stored.values)[stored.codes], learned, parsing.NO_ROWS
        if (found := self._from_plain_text(chunk, name, column, kind)) is not None:
            return found, learned, parsing.NO_ROWS
        text, conventions = cells.as_text(chunk.cells[column]), self._conventions

        def settled() -> str | None:
            nonlocal learned
            if not learned.settled:
                learned += Learned(True, conventions.settle(column, kind))
            return learned.spelling

        def read(untidy: pl.Series) -> Floats:
            nonlocal learned
            if kind.kind == "boolean":
                return parsing.read_booleans(untidy)
            if kind.kind == "date":
                ordered = untidy.str.contains("^[0-9]{1,2}[-/.][0-9]").any()
                return parsing.read_dates(untidy, (ordered and settled()) or "dmy")
            marked = untidy.str.contains("[.,]").any()
            values = parsing.read_numbers(untidy, (marked and settled()) or ".")
            known = ~np.isnan(values)
            search = functools.partial(units.check_percentages, self._whole, column, self.markers)
            signed = untidy.filter(known), values[known]
            learned = units.read_signs(name, text, chunk.where, *signed, kind.unit, learned, search)
            return values

        plain = kind.kind == "number"
        if plain and text.str.contains("[.,]").any():
            commas = text.str.contains(",", literal=True).any()
            if commas or not conventions.points_are_decimal(column, kind):
                plain = settled() != ","
        values, strays = parsing.text_numbers(text, self.markers, plain, read)
        return values, learned, strays
