"""R quotes each label and writes a missing one as a bare NA. Parsers lose that difference."""

import itertools
import re

import polars as pl

from lineal.data.csv.header import records
from lineal.data.csv.text import QUOTED

_QUOTED = re.compile(QUOTED)
_QUOTED_NA = re.compile(rb'"NA"(?<!""NA")(?!")')
_LABEL = "\x01NA"  # stands for a quoted NA while a piece is parsed


def quoted_columns(piece: bytes, separator: str, rows: int, quoted_names: bool) -> frozenset[int]:
    """Finds the columns whose first cells are all quoted, but for gaps and NA.

    Of a column that has nothing else, the header tells.
    """
    if not quoted_names and b'"' not in piece:
        return frozenset()
    top = b"\n".join(piece.split(b"\n", rows)[:rows])
    found = (row.fields for row in records(_QUOTED.sub(b"\x01", top), separator))
    return frozenset(
        number
        for number, cells in enumerate(itertools.zip_longest(*found, fillvalue=""))
        if all(cell.strip() in ("", "NA", "\x01") for cell in cells)
        and (quoted_names or "\x01" in map(str.strip, cells))
    )


def marked(piece: bytes) -> bytes:
    return _QUOTED_NA.sub(f'"{_LABEL}"'.encode(), piece)


def restored(cells: pl.Series, quoted: bool, marks: bool) -> pl.Series:
    """Makes a bare NA missing in a `quoted` column, and takes any `marks` off again."""
    if cells.dtype != pl.String:
        return cells
    if quoted and (bare := cells == "NA").any():
        cells = cells.set(bare.fill_null(False), None)
    return cells.str.replace_all(_LABEL, "NA", literal=True) if marks else cells
