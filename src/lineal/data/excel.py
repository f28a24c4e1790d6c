"""A worksheet, whose cells are read as text, with every digit of its numbers."""

import functools
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lineal.data.arrays import row_ranges
from lineal.data.batch import RowPlaces
from lineal.data.cells import strings
from lineal.data.closing import Line, Lined
from lineal.data.csv.header import (
    HEAD_ROWS,
    Record,
    column_names,
    find_header,
    has_names,
    header_advice,
    header_notes,
    no_header,
    top_rows,
)
from lineal.data.faults import BadRow, Fault, cause_of
from lineal.data.merged import MergedCells, column_number, filled_down, pieces_of
from lineal.data.options import File
from lineal.data.source import SAMPLE_ROWS, Chunk, Partition
from lineal.data.spelling import filled, folded, in_formula, number_pattern
from lineal.errors import LinealError, file_option, listed, quoted, suggestion
from lineal.place import Place

MOST_UNPACKED_BYTES = 1 << 30
MOST_CELLS = 20_000_000

_FILLED = rb'"[^>]*(?<!/)>'  # a cell that is only formatted closes itself
_FAR_COLUMNS = re.compile(rb' r="([T-Z]|[A-Z]{2,3})[0-9]+' + _FILLED)
_FAR_ROWS = re.compile(rb' r="[A-Z]+([0-9]{4,10})' + _FILLED)
# Between a cell's type and its value stand at most a formula's two tags.
_ERROR_CELL = re.compile(rb"""( t=["']e["'][^<]*+(?:<[^<]*+){0,2}?<(?:\w+:)?v>)#[^<]*""")

_POINTED = r"^(?P<whole>-?[0-9]+)\.(?P<fraction>[0-9]+)(?:e(?P<exponent>[-+]?[0-9]+))?$"
_GROUPS_OR_COMMA = r",|\.[0-9]{3}\."
_ANY_NUMBER = f"{number_pattern('.')}|{number_pattern(',')}"
_POINT_OR_GROUP = r"^[^0-9]{0,4}[1-9][0-9]{0,2}\.[0-9]{3}[^0-9]{0,4}$"
_EARLY_DATE = r"^(?:1899|19[0-2][0-9])-[0-9]{2}-[0-9]{2} "  # as which a duration is shown
_MILLISECONDS_A_DAY = 86_400_000
_MOST_HEADINGS = 3  # words above the numbers: a name, and titles


class Sheet(Lined):
    """A worksheet's cells under its row of names, typed by the rules for text."""

    typed, is_copy = False, True
    separator = ","  # so that it shares a training file's spelling with CSV

    def __init__(
        self,
        name: str,
        cells: pl.DataFrame,
        doubtful: bool,
        merged: MergedCells,
        options: File,
        wanted: Collection[str],
    ) -> None:
        self.name, self._doubtful, self._opened = name, doubtful, (cells, merged, options, wanted)
        used = np.zeros((cells.width, cells.height), bool)
        for marks, column in zip(used, cells, strict=True):
            marks[:] = column.str.contains(r"\S").fill_null(False).to_numpy()
        if not len(rows := np.flatnonzero(used.any(axis=0))):
            raise LinealError(f"{name} is empty. Check that the export finished.")
        top = rows[rows < top_rows(options)].tolist() or rows[: top_rows(options)].tolist()
        records = [Record(row, row + 1, [cell or "" for cell in cells.row(row)]) for row in top]
        if not (header := find_header(records, wanted, options)):
            raise no_header(name, options)
        self._header_row, self.header = header.end_line, list(map(str.strip, header.fields))
        rows = rows[rows >= header.end_line]
        self._filled_rows = rows + 1
        rows = rows[: max(0, len(rows) - (options.footer or 0))]
        span = np.arange(header.end_line, rows.max(initial=0) + 1)
        rows = span if cells.width == 1 else rows  # in one column, a blank row is a missing cell
        while not self.header[-1] and not used[len(self.header) - 1, rows[:SAMPLE_ROWS]].any():
            self.header.pop()
        self.header = column_names(header, self.header, options, name)
        self.notes = header_notes(header, len(self.header), options)
        self.header_advice, self._has_header = header_advice(header, options), header.present
        self._too_wide = np.asarray(used[len(self.header) :, rows].any(axis=0))
        self._cells, self._numbers, self._blank_rows = cells[rows], rows + 1, len(span) - len(rows)
        self._repeated: dict[int, int] = {}  # by column, the first row that a merged cell fills
        if any(column.has_nulls() for column in self._cells[:, : len(self.header)]):
            for i, last_rows in merged.last_rows(cells.height, len(self.header)).items():
                whole, spanned = filled_down(self._cells.to_series(i), rows, last_rows)
                if len(spanned):
                    self._cells.replace_column(i, whole)
                    self._repeated[i] = int(spanned[0])

    def check_repeats(self, column: int) -> None:
        if (row := self._repeated.get(column)) is None:
            return
        raise Fault(
            f"{Place(self.name, 'row', int(self._numbers[row - 1]))}, column "
            f"{quoted(self.header[column])}: {quoted(self._cells[row, column])} is merged over "
            "several rows. It may hold for each of them, or be one figure for them all, such as a "
            "total.",
            "If it is one figure, make a table with a row for each group. If it names a group, "
            f"write factor({in_formula(self.header[column])}).",
            "its value in every row",
        )

    @property
    def points_by_default(self) -> bool:
        return not self._doubtful  # as 274.700 is, typed in a language that the sheet does not show

    @property
    def description(self) -> str:
        names = f"names in row {self._header_row}" if self._has_header else "no header"
        return f"Excel workbook; {names}"

    def sample(self, column: int) -> list[str]:
        return strings(self._cells.to_series(column)[:SAMPLE_ROWS])

    def partitions(
        self, columns: Sequence[int], plain: Collection[int] = ()
    ) -> Iterator[Partition]:
        for rows in row_ranges(self._cells.height, len(columns)):
            yield functools.partial(self._chunk, columns, rows)

    def _chunk(self, columns: Sequence[int], rows: slice) -> Chunk:
        cells, where = self._cells[rows], RowPlaces(self.name, self._numbers[rows])
        if (wide := self._too_wide[rows]).any():
            raise BadRow(
                f"{where(int(wide.argmax()))} has a value to the right of the names in row "
                f"{self._header_row}.",
                "Clear it, or give its column a name.",
            )
        blank = 0 if rows.start else self._blank_rows
        return Chunk(len(cells), {i: cells.to_series(i) for i in columns}, where, cells.row, blank)

    def lines(self) -> Iterator[Iterable[Line]]:
        yield self._lines()

    def _lines(self) -> Iterator[Line]:
        previous = self._header_row
        numbers = self._numbers.tolist()
        for number, wide, row in zip(numbers, self._too_wide, self._cells.iter_rows(), strict=True):
            if any(fields := [cell or "" for cell in row]):
                yield Line(Place(self.name, "row", number), fields, not wide, number > previous + 1)
                previous = number

    def footer_from(self, place: Place) -> int:
        return int((self._filled_rows >= place.number).sum())

    def with_footer(self, footer: int) -> "Sheet":
        cells, merged, options, wanted = self._opened
        options = replace(options, footer=footer)
        return Sheet(self.name, cells, self._doubtful, merged, options, wanted)


def open_sheet(path: Path, name: str, options: File, wanted: Collection[str]) -> Sheet:
    """Opens the chosen sheet, or else the first that has the wanted columns."""
    import fastexcel

    def read(content: bytes) -> tuple[list[str], pl.DataFrame, bool, MergedCells]:
        book = fastexcel.read_excel(content)
        titles = list(_candidates(book, name, options.sheet, set(map(folded, wanted))))
        text, doubtful, first_column = _as_text(book, titles[0], options.decimal)
        merged = MergedCells(path, book.sheet_names.index(titles[0]), first_column)
        return titles, text, doubtful, merged

    try:
        if zipfile.is_zipfile(path):
            _check_size(path, name)
        try:
            titles, text, doubtful, merged = read(path.read_bytes())
        except fastexcel.FastExcelError as error:
            if "Unsupported cell error" not in str(error):
                raise
            titles, text, doubtful, merged = read(_with_older_errors(path))
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        raise LinealError(
            f"{name} cannot be read as a workbook; it may be truncated, damaged, locked or another "
            f"kind of archive ({cause_of(error)}). Save it as .xlsx or CSV."
        ) from None
    sheet = Sheet(f"{name}, sheet {quoted(titles[0])}", text, doubtful, merged, options, wanted)
    if titles[1:] and not has_names(sheet.header, wanted):
        sheet.header_advice += (
            f" The workbook also has {listed(map(quoted, titles[1:]), 25)}. Choose a sheet with "
            f"{file_option('sheet', titles[1])}."
        )
    if titles[1:]:
        sheet.notes = (
            *sheet.notes,
            f"Read sheet {quoted(titles[0])} of {name}, and not {listed(map(quoted, titles[1:]))}. "
            f"Choose with {file_option('sheet', titles[1])}.",
        )
    return sheet


def _with_older_errors(path: Path) -> bytes:
    """Returns the workbook with #N/A for each error, since its reader refuses any like #SPILL!."""
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy := io.BytesIO(), "w") as mended:
        for member in archive.infolist():
            content = _ERROR_CELL.sub(rb"\1#N/A", archive.read(member))
            mended.writestr(member.filename, content, zipfile.ZIP_DEFLATED, 1)
    return copy.getvalue()


def _check_size(path: Path, name: str) -> None:
    """Refuses a workbook too large to hold. A sheet is a rectangle up to its farthest cell."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise LinealError(
                f"{name} unpacks to more than {MOST_UNPACKED_BYTES >> 20:,} MB. Save it as CSV, "
                "which is streamed."
            )
        for member in archive.infolist():
            rows, columns = 999, 19  # either is too few to pass the limit alone
            for text in pieces_of(archive, member):
                rows = max([rows, *map(int, set(_FAR_ROWS.findall(text)))])
                columns = max([columns, *map(column_number, set(_FAR_COLUMNS.findall(text)))])
                if rows * columns > MOST_CELLS:
                    raise LinealError(
                        f"{name} has a sheet that spans more than {MOST_CELLS:,} cells. Clear "
                        "any stray cell far from the table, or save it as CSV."
                    )


def _candidates(book: Any, name: str, chosen: str | int | None, wanted: set[str]) -> Iterator[str]:
    titles: list[str] = book.sheet_names
    if chosen is not None:
        by_number = {str(number): title for number, title in enumerate(titles, 1)}
        by_name = {folded(title): title for title in titles} if isinstance(chosen, str) else {}
        if not (found := (by_number | by_name).get(folded(str(chosen)))):
            raise LinealError(
                f"{name} has no sheet {quoted(chosen)}.{suggestion(str(chosen), titles)} "
                f"Its sheets are {listed(map(quoted, titles), 25)}."
            )
        yield found
        return
    used, fitting = [], []
    for title in titles if titles[1:] else ():
        head = book.load_sheet(title, header_row=None, n_rows=HEAD_ROWS, dtypes="string")
        if head.visible == "visible" and head.height:
            used.append(title)
            if wanted <= {folded(cell) for row in head.to_polars().rows() for cell in row if cell}:
                fitting.append(title)
    if not titles:
        raise LinealError(f"{name} has no sheets. Check that the export finished.")
    yield from fitting or used or titles


def _as_text(book: Any, title: str, decimal: str | None) -> tuple[pl.DataFrame, bool, int]:
    """Returns the cells, and whether any was typed as text with a point that may mark thousands.

    Last comes the number of empty columns to their left.
    """
    offsets: list[int] = []

    @functools.cache
    def load(kind: str) -> list[pl.Series]:
        sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind)
        offsets.extend(column.absolute_index for column in sheet.selected_columns[:1])
        return list(sheet.to_polars().get_columns())

    columns = list(map(_with_every_digit, load("string"), load("float")))
    durations = {}
    for i, column in enumerate(columns):
        if column.str.contains(_EARLY_DATE).any():
            lengths = load("duration")[i].dt.total_milliseconds()
            days = pl.Series(lengths.to_numpy() / _MILLISECONDS_A_DAY, nan_to_null=True)
            if _are_durations(book, title, i, days):
                durations[i] = days.is_not_null()
                columns[i] = days.cast(pl.String).zip_with(durations[i], column).alias(column.name)

    def stored(i: int) -> pl.Series:
        """Marks stored numbers. Only they convert to booleans; text that looks alike does not."""
        return load("boolean")[i].is_not_null() | durations.get(i, False)

    doubtful = any(
        _may_have_thousands(column) and (column.str.contains(_POINT_OR_GROUP) & ~stored(i)).any()
        for i, column in enumerate(columns)
    )
    commas = doubtful or decimal == "," or any(map(_has_numbers_with_commas, columns))
    for i, column in enumerate(columns):
        if _may_be_misread(column, commas):
            columns[i] = _unmistakable(column, stored(i), commas)
    return pl.DataFrame(columns), doubtful, min(offsets, default=0)


def _are_durations(book: Any, title: str, column: int, days: pl.Series) -> bool:
    """Whether cells are times without a date, or have a format for elapsed time such as [h]:mm."""
    if (row := days.arg_max()) is None:
        return False
    if (days < 1).any() and (days < 366).all():
        return True
    longest = book.load_sheet(title, header_row=None, skip_rows=row, n_rows=1)
    return bool(longest.selected_columns[column].dtype == "duration")


def _may_have_thousands(column: pl.Series) -> bool:
    """Rules out most columns of stored numbers, which differ in length and never end in 0."""
    grouped = column.filter(column.str.contains(_POINT_OR_GROUP))
    if grouped.is_empty():
        return False
    return grouped.str.contains("[^1-9]$").any() or (
        column.filter(column.str.contains(_POINTED)).str.contains(_POINT_OR_GROUP).all()
    )


def _with_every_digit(shown: pl.Series, exact: pl.Series) -> pl.Series:
    """Restores the digits of numbers, which come as text rounded to nine decimals."""
    rounded = (shown.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(rounded, shown) if rounded.any() else shown


def _has_numbers_with_commas(column: pl.Series) -> bool:
    return column.filter(column.str.contains(_GROUPS_OR_COMMA)).str.contains(_ANY_NUMBER).any()


def _may_be_misread(column: pl.Series, commas: bool) -> bool:
    """Whether a stored number's point could pass for thousands, or sway how text is read."""
    pointed = column.filter(column.str.contains(_POINTED))
    if pointed.is_empty() or not (commas or pointed.str.contains(number_pattern(",")).all()):
        return False
    # Labels, such as 1.5 among A and B, keep their spelling.
    cells = pl.Series(filled(column.drop_nulls().unique(), frozenset()))
    return 2 * cells.str.contains(_ANY_NUMBER).sum() >= len(cells) - _MOST_HEADINGS


def _unmistakable(column: pl.Series, stored: pl.Series, commas: bool) -> pl.Series:
    """Rewrites stored numbers: 1.125 as 1.1250 or, beside decimal `commas`, as 1125e-3."""
    parts = column.str.extract_groups(_POINTED).struct.unnest()
    whole, fraction, exponent = (parts[name] for name in ("whole", "fraction", "exponent"))
    shift = exponent.cast(pl.Int64).fill_null(0) - fraction.str.len_bytes().cast(pl.Int64)
    spelled = whole + fraction + "e" + shift.cast(pl.String) if commas else column + "0"
    return spelled.zip_with(stored & whole.is_not_null(), column).alias(column.name)
