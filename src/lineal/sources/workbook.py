"""A worksheet, read as the CSV that it would be saved as, but with every digit of its numbers."""

import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from lineal.errors import LinealError, listed, printable, quoted, suggestion
from lineal.sources.delimited import Delimited
from lineal.sources.header import records
from lineal.sources.options import File, option
from lineal.sources.spelling import folded

MOST_UNPACKED_BYTES = 1 << 30
MOST_CELLS = 30_000_000
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_FILLED = rb'"[^>]*(?<!/)>'  # a cell that is only formatted closes itself
_FAR_COLUMNS = re.compile(rb'c r="([A-Z]{2,3})[0-9]+' + _FILLED)
_FAR_ROWS = re.compile(rb'c r="[A-Z]+([0-9]{4,10})' + _FILLED)


class Sheet(Delimited):
    def _place(self, piece_number: int, line: int) -> str:
        """A row of the sheet takes several lines where a cell has line breaks."""
        with self.text.path.open("rb") as file:
            above = b"".join(itertools.islice(file, self._line_number(piece_number, line) - 1))
        return f"{self.name}, row {sum(1 for _ in records(above, ',')) + 1}"

    @property
    def description(self) -> str:
        return f"Excel workbook; names in row {self.header_line}"


def open_sheet(
    path: Path, name: str, options: File, wanted: Collection[str], folder: Path
) -> Sheet:
    """The chosen sheet, or else the first that has the wanted columns."""
    import fastexcel

    try:
        if zipfile.is_zipfile(path):
            _check_size(path, name)
        book = fastexcel.read_excel(path.read_bytes())
        titles = list(_candidates(book, name, options.sheet, set(map(folded, wanted))))
        _write_csv(book, titles[0], folder / "sheet.csv")
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        cause = printable(str(error).partition("\n")[0][:120])
        raise LinealError(
            f"{name} cannot be read as a workbook; it may be truncated, damaged, locked or another "
            f"kind of archive ({cause}). Save it again, or as CSV."
        ) from None
    as_csv = replace(options, separator=",", encoding="utf_8")
    sheet = Sheet(folder / "sheet.csv", f"{name}, sheet {quoted(titles[0])}", as_csv, wanted)
    if titles[1:]:
        sheet.notes = (
            f"Read sheet {quoted(titles[0])} of {name}, and not {listed(map(quoted, titles[1:]))}. "
            f"Choose with {option('sheet', titles[1])}.",
        )
    return sheet


def _check_size(path: Path, name: str) -> None:
    """The reader holds the whole rectangle in memory, up to the farthest cell."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise LinealError(
                f"{name} unpacks to more than {MOST_UNPACKED_BYTES >> 20:,} MB. Save it as CSV, "
                "which is streamed."
            )
        for member in archive.infolist():
            rows, columns, tail = 999, 26, b""
            with archive.open(member) as file:
                while more := file.read(1 << 22):
                    text, tail = tail + more, more[-200:]
                    rows = max([rows, *map(int, set(_FAR_ROWS.findall(text)))])
                    columns = max([columns, *map(_column_number, set(_FAR_COLUMNS.findall(text)))])
                    if rows * columns > MOST_CELLS:
                        raise LinealError(
                            f"{name} has a sheet that spans more than {MOST_CELLS:,} cells. Clear "
                            "any stray cell far from the table, or save it as CSV."
                        )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))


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
    filled, fitting = [], []
    for title in titles if titles[1:] else ():
        head = book.load_sheet(title, header_row=None, n_rows=120, dtypes="string")
        if head.visible == "visible" and head.height:
            filled.append(title)
            if wanted <= {folded(cell) for row in head.to_polars().rows() for cell in row if cell}:
                fitting.append(title)
    if not titles:
        raise LinealError(f"{name} has no sheets. Check that the export finished.")
    yield from fitting or filled or titles


def _write_csv(book: Any, title: str, path: Path) -> None:
    text, numbers = (
        book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind).to_polars()
        for kind in ("string", "float")
    )
    for shown, exact in zip(text.get_columns(), numbers.get_columns(), strict=True):
        # As text, a number comes rounded to nine decimals.
        rounded = (shown.cast(pl.Float64, strict=False) != exact).fill_null(False)
        text = text.with_columns(exact.cast(pl.String).zip_with(rounded, shown).alias(shown.name))
    text.write_csv(path, include_header=False)
