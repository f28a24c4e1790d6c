"""Cells of an .xlsx sheet that are merged down a column, and show one value in several rows."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from lineal.data.faults import cause_of
from lineal.errors import LinealError
from lineal.linalg.arrays import Ints

_PIECE_BYTES = 1 << 22
_OVERLAP_BYTES = 200  # more than a tag takes
_MOST_INDEX_BYTES = 1 << 24  # of the parts that list the sheets

_SHEET = re.compile(r"""<(?:\w+:)?sheet\s[^<]*?:id=["']([^"'<]*)""")
_RELATIONSHIP = re.compile(r"<(?:\w+:)?Relationship(\s[^<]*)")
_ATTRIBUTE = re.compile(r"""\s(Id|Target)=["']([^"']*)""")
_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})([0-9]{1,7}):[A-Z]+([0-9]{1,7})["']""")


def column_number(letters: bytes) -> int:
    """Returns 1 for A, and 27 for AA."""
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))


def pieces_of(archive: zipfile.ZipFile, member: str | zipfile.ZipInfo) -> Iterator[bytes]:
    """Yields a part of a workbook in pieces that overlap, so that each tag is whole in one."""
    with archive.open(member) as file:
        tail = b""
        while more := file.read(_PIECE_BYTES):
            yield tail + more
            tail = more[-_OVERLAP_BYTES:]


@dataclass(frozen=True)
class MergedCells:
    """Where a sheet lists its merged cells, which the library that reads it does not report."""

    path: Path
    sheet: int  # from 0
    first_column: int  # of the cells that were read, from 0

    def last_rows(self, height: int, width: int) -> dict[int, Ints]:
        """Returns, by column, the last row of the merged cell that begins in each row, or 0."""
        found: dict[int, Ints] = {}
        for letters, first, last in self._ranges():
            column, top = column_number(letters) - 1 - self.first_column, int(first) - 1
            if 0 <= column < width and 0 <= top < height and top < int(last) - 1:
                if column not in found:
                    found[column] = np.zeros(height, np.int32)
                found[column][top] = int(last) - 1
        return found

    def _ranges(self) -> Iterator[tuple[bytes, bytes, bytes]]:
        if not zipfile.is_zipfile(self.path):
            return
        try:
            with zipfile.ZipFile(self.path) as archive:
                if part := self._part(archive):
                    for piece in pieces_of(archive, part):
                        yield from dict.fromkeys(_MERGE.findall(piece))
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise LinealError(
                f"The workbook changed while it was being read ({cause_of(error)}). Work on a copy."
            ) from None

    def _part(self, archive: zipfile.ZipFile) -> str | None:
        """Returns the name of the sheet's XML, or None in another kind of workbook."""
        names = {name.lower(): name for name in archive.namelist()}

        def text(name: str) -> str:
            if name not in names:
                return ""
            with archive.open(names[name]) as file:
                return file.read(_MOST_INDEX_BYTES).decode(errors="replace")

        wanted = _SHEET.findall(text("xl/workbook.xml"))[self.sheet : self.sheet + 1]
        for tag in _RELATIONSHIP.findall(text("xl/_rels/workbook.xml.rels")):
            link = dict(_ATTRIBUTE.findall(tag))
            if link.get("Id") in wanted:
                target = link.get("Target", "").lower()
                return names.get(target.lstrip("/")) or names.get(posixpath.join("xl", target))
        return None


def filled_down(cells: pl.Series, rows: Ints, last_rows: Ints) -> tuple[pl.Series, Ints]:
    """Repeats each merged cell in the empty ones that it spans. `rows` are the cells' own.

    Also returns the positions that were filled. A cell that begins above the rows is a heading.
    """
    last, empty = last_rows[rows], cells.is_null().to_numpy()
    own = np.arange(len(rows))
    top = np.maximum.accumulate(np.where(last > 0, own, 0))
    spanned = empty & ~empty[top] & (rows <= last[top])
    return cells.gather(np.where(spanned, top, own)), np.flatnonzero(spanned)
