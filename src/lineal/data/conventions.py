"""Settles the decimal mark or date order of each text column, or says that nothing does."""

import functools
import re

import polars as pl

from lineal.data import dotted_months, spelling
from lineal.data.batch import ColumnType, Where
from lineal.data.options import File
from lineal.data.source import Source
from lineal.errors import LinealError, file_option, quoted

_ISO_DATE = re.compile("[0-9]{4}-([0-9]{2})-([0-9]{2})")
_ORDERED_DATE = re.compile("([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]")


class Conventions:
    """The decimal marks and date orders of one source's text columns.

    Each answer depends on the source and the options alone, and not on what has been read.
    """

    def __init__(self, source: Source, options: File) -> None:
        self._source, self._options = source, options
        self._sampled: dict[int, set[str]] = {}

    def points_are_decimal(self, column: int, kind: ColumnType) -> bool:
        """Whether the first rows are reason enough to read 1.234 without looking further."""
        if self._options.decimal:
            return self._options.decimal == "."
        marks = self._marks_in_sample(column) or self._marks_in_file
        by_default = self._source.points_by_default and kind.spelling != ","
        return marks == {"."} or (not marks and by_default)

    def commas_are_decimal(self, column: int) -> bool:
        """Whether the option or the column's own first cells prove it."""
        given = self._options.decimal
        return given == "," if given else self._marks_in_sample(column) == {","}

    def settle(self, column: int, kind: ColumnType) -> str | None:
        """Finds the column's decimal mark or date order, by reading until some cell proves it."""
        if kind.kind == "date":
            self._refuse_half_converted(column)
        return self._given(kind) or self._search(column, kind)

    def _refuse_half_converted(self, column: int) -> None:
        """Refuses what a spreadsheet makes of dates in an order that is not its own.

        It converts those with a day up to 12, wrongly, and leaves the others as text.
        """
        converted, left = dict[int, str](), dict[int, tuple[Where, int, str]]()  # by month meant
        for where, written in self._source.texts(column):
            text = written.str.extract("^([-/.0-9]+)")  # times of day would make each cell distinct
            for cell in text.drop_nulls().unique(maintain_order=True):
                if iso := _ISO_DATE.match(cell):
                    if int(iso[2]) > 12:
                        return
                    if iso[1] != iso[2]:
                        converted.setdefault(int(iso[2]), iso[0])
                elif ordered := _ORDERED_DATE.match(cell):
                    month, day = sorted(map(int, ordered.groups()))
                    if day <= 12 and day != month:
                        return
                    if day > 12 and month not in left:
                        left[month] = where, int(text.index_of(cell) or 0), cell
        for month in filter(converted.__contains__, left):
            where, row, cell = left[month]
            raise LinealError(
                f"{where(row)}, column {quoted(self._source.header[column])}: {quoted(cell)} is "
                f"text, and every date whose day is 12 or less, such as {converted[month]}, is a "
                "real date. A spreadsheet has probably swapped their days and months. Read the "
                "file that it came from, or write all the dates one way."
            )

    def remembered(self, column: int, kind: ColumnType, settled: str | None) -> str | None:
        """Returns the spelling that a model should keep, once the column has been read."""
        if kind.kind not in ("number", "date") or self._source.native_type(column):
            return None
        found = self._given(kind) or settled
        if found or kind.kind == "date" or self._source.typed:
            return found
        marks = self._marks_in_sample(column) or self._marks_in_file
        return next(iter(marks)) if len(marks) == 1 else None

    def _given(self, kind: ColumnType) -> str | None:
        return self._options.dates if kind.kind == "date" else self._options.decimal

    def _marks_in_sample(self, column: int) -> set[str]:
        """Returns the decimal mark of the first cell that can be read only one way."""
        if column not in self._sampled:
            sample = () if self._source.native_type(column) else self._source.sample(column)
            markers = self._options.missing_markers
            cells = (cell for cell in map(str.strip, sample) if cell not in markers)
            found = (marks for marks in map(spelling.decimal_marks, cells) if len(marks) == 1)
            self._sampled[column] = next(found, set())
        return self._sampled[column]

    @functools.cached_property
    def _marks_in_file(self) -> set[str]:
        marks: set[str] = set()
        for column in filter(self._is_text, range(len(self._source.header))):
            first = spelling.filled(self._source.sample(column)[:20], self._options.missing_markers)
            are_numbers = 2 * sum(map(spelling.is_number, first)) >= len(first) > 0
            if are_numbers and not dotted_months.are_possible(first):
                marks |= self._marks_in_sample(column)
        return marks

    def _is_text(self, column: int) -> bool:
        try:
            return self._source.native_type(column) is None
        except LinealError:  # a column that is not in use may hold anything
            return False

    def _search(self, column: int, kind: ColumnType) -> str | None:
        dates = kind.kind == "date"
        readings = spelling.date_orders if dates else spelling.decimal_marks
        telling = r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.]" if dates else "[.,]"
        doubt: tuple[Where, int, str] | None = None
        whole = padded = False
        for where, text in self._source.texts(column):
            marked = text.str.contains(telling) & ~text.is_in(self._options.missing_markers)
            whole |= bool(text.str.contains("^-?[1-9][0-9]{0,2}$").any())
            for cell in text.filter(marked).unique(maintain_order=True):
                if len(found := readings(cell)) == 1:
                    if found == {","} and self.points_are_decimal(column, kind):
                        self._refuse_points(column, cell)
                    return found.pop()
                if found:
                    doubt = doubt or (where, int(text.index_of(cell) or 0), cell)
                    padded |= cell.endswith("0")
        if doubt is None:
            return None
        where, row, cell = doubt
        by_context = self._order_by_context if dates else self._mark_by_context
        if settled := by_context(cell, kind):
            return settled
        # Beside 950, the 0 of 1,200 is not a decimal: a format would pad both or neither.
        if not dates and whole and padded:
            return "." if "," in cell else ","
        one, other = (("dates", "dmy"), "mdy") if dates else (("decimal", "."), "','")
        ways = "day first or month first" if dates else "with a decimal mark or with thousands"
        advice = ""
        if dates and spelling.may_be_year_first(cell):
            ways = f"year first, {ways}"
            advice = " If the year is first, write it with four digits."
        remedy = f"Say which with {file_option(*one)}, or {other}."
        if not self._options.path:
            remedy = f"Convert the column to {'dates' if dates else 'numbers'} first."
        raise LinealError(
            f"{where(row)}, column {quoted(self._source.header[column])}: {quoted(cell)} is "
            f"ambiguous. It can be read {ways}, and no other cell settles it. {remedy}{advice}"
        )

    def _refuse_points(self, column: int, proof: str) -> None:
        """Refuses a point that other chunks may have read as decimal, before a comma turned up."""
        for where, text in self._source.texts(column):
            plain = text.cast(pl.Float64, strict=False).is_not_null()
            rows = (plain & text.str.contains(".", literal=True)).arg_true()
            if len(rows):
                remedy = f" or, if points mark thousands, say so with {file_option('decimal', ',')}"
                raise LinealError(
                    f"{where(rows[0])}, column {quoted(self._source.header[column])}: "
                    f"{quoted(text[rows[0]])} is ambiguous beside {quoted(proof)}. Write them one "
                    f"way{remedy if self._options.path else ''}."
                )

    def _order_by_context(self, cell: str, kind: ColumnType) -> str | None:
        """Returns the training file's order, unless this table looks to be from another country."""
        separator = self._source.separator
        if separator and separator == kind.separator:
            return kind.spelling
        other_file = separator not in (None, kind.separator or ",") and self._source.header[1:]
        dotted = kind.spelling == "mdy" and "." in cell[:3]
        return None if other_file or dotted else kind.spelling

    def _mark_by_context(self, cell: str, kind: ColumnType) -> str | None:
        if len(self._marks_in_file) == 1:
            return next(iter(self._marks_in_file))
        alike = kind.separator == self._source.separator or len(self._source.header) == 1
        if kind.spelling and alike:
            return kind.spelling
        return "." if "." in cell and self._source.points_by_default else None
