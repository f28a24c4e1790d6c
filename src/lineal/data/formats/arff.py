"""ARFF, the format of Weka and OpenML: declared attributes, and then a row on each line."""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import polars as pl

from lineal.data.csv import text
from lineal.data.formats.spooled import Spooled
from lineal.errors import LinealError, counted
from lineal.linalg.arrays import Ints
from lineal.place import Place

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_FIELD = rf"{_QUOTED}|%.*|[^,\s%]+"  # or a comment
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+)", re.IGNORECASE)
_TYPES: dict[str, pl.DataType] = {
    **dict.fromkeys(("numeric", "real", "integer"), pl.Float64()),
    **dict.fromkeys(("string", "date"), pl.String()),
}
_CONVERT = "Save the table as CSV."


def _pieces(file: text.TextFile) -> Iterator[tuple[int, list[str]]]:
    """Yields runs of lines, each with the number of its first line."""
    for first, whole in file.whole_lines(_CONVERT):
        try:
            yield first, whole.decode().split("\n")
        except UnicodeError:
            raise file.not_text("UTF-8") from None


def _statements(file: text.TextFile) -> Iterator[tuple[int, str]]:
    """Yields each line that is neither blank nor a comment, with its number."""
    for first, lines in _pieces(file):
        for number, line in enumerate(map(str.strip, lines), first):
            if line and not line.startswith("%"):
                yield number, line


def is_arff(file: text.TextFile) -> bool:
    _, line = next(_statements(file), (0, ""))
    return bool(re.match(r"@relation\s", line, re.IGNORECASE))


def _fields(lines: list[str]) -> tuple[pl.Series, Ints]:
    """Returns the fields of all the lines, without their quotes, and the line of each."""
    found = (
        pl.DataFrame({"field": lines}, {"field": pl.String})
        .select(pl.col("field").str.extract_all(_FIELD))
        .with_row_index("line")
        .explode("field")
        .filter(~pl.col("field").str.starts_with("%"))
    )
    field = pl.col("field")
    inner = field.str.slice(1).str.head(-1).str.replace_all(r"""\\(['"\\%])""", "$1")
    plain = pl.when(field.str.contains(f"^(?:{_QUOTED})$")).then(inner).otherwise(field)
    cells = found.select(pl.when(field != "?").then(plain)).to_series()
    return cells, found["line"].to_numpy().astype(np.intp)


class Arff(Spooled):
    """An ARFF file. A nominal attribute is a category, in its declared order."""

    def __init__(self, file: text.TextFile, cleanup: ExitStack) -> None:
        super().__init__(file.name, [], cleanup)
        self._declared: list[pl.DataType] = []
        above = self._read_attributes(file)
        for piece, (first, lines) in enumerate(_pieces(file)):
            skipped = max(0, above + 1 - first)
            self._keep_rows(piece, first + skipped, lines[skipped:])

    @property
    def description(self) -> str:
        return "ARFF"

    def _read_attributes(self, file: text.TextFile) -> int:
        """Returns the number of the line that says @data."""
        for number, line in itertools.islice(_statements(file), 1, None):
            if self.header and re.fullmatch(r"@data\s*(%.*)?", line, re.IGNORECASE):
                return number
            name, kind = found.groups() if (found := _ATTRIBUTE.match(line)) else ("", "")
            if kind.startswith("{"):
                levels = _fields([kind[1:-1]])[0].drop_nulls().unique(maintain_order=True)
                self._declared.append(pl.Enum(levels))
            elif kind.lower() in _TYPES:
                self._declared.append(_TYPES[kind.lower()])
            else:
                raise LinealError(
                    f"{Place(self.name, 'line', number)} is not a numeric, nominal, string or "
                    f"date @attribute. Correct it, with quotes around a name that has a space. "
                    f"If it is relational, lineal cannot read it. {_CONVERT}"
                )
            self.header.append(_fields([name])[0].fill_null("?").str.join(",").item())
        raise LinealError(f"{self.name} has no @data line. Check that the export finished.")

    def _keep_rows(self, piece: int, first: int, lines: list[str]) -> None:
        (fields, numbers), width = _fields(lines), len(self.header)
        filled, counts = np.unique(numbers, return_counts=True)
        sparse = pl.Series(lines, dtype=pl.String).str.contains(r"^\s*\{").arg_true()
        if len(sparse):
            raise LinealError(
                f"{Place(self.name, 'line', first + sparse[0])} is a sparse row, which lineal "
                "does not read. Write every row in full, as Weka's SparseToNonSparse does."
            )
        if (ragged := counts != width).any():
            row = ragged.argmax()
            raise LinealError(
                f"{Place(self.name, 'line', first + int(filled[row]))} has "
                f"{counted(int(counts[row]), 'value')} for {counted(width, 'attribute')}. Write ? "
                "for a missing one, and put quotes around one that has a space or a comma."
            )
        columns = {}
        for column, dtype in enumerate(self._declared):
            cells = fields.gather_every(width, column)
            typed = cells.cast(dtype, strict=False)
            # A column with an undeclared value stays text, to be judged only if it is used.
            columns[column] = typed if typed.null_count() == cells.null_count() else cells
        self.keep(piece, len(filled), columns)
