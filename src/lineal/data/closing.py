"""Finds where a table ends, if notes or a second table stand below it."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from lineal.data import spelling
from lineal.data.cells import is_text
from lineal.data.csv.header import is_value
from lineal.data.source import Partition, Source
from lineal.errors import LinealError
from lineal.place import Place

TOTALS = "totals"

_FIRST_CELLS = 5
_LEAST_TABLE_ROWS = 5
_SECOND_TABLE = "a second table"

_Kind = Literal["data", "broken", "names", "note", "total", "empty"]


class Line(NamedTuple):
    """A line of a table, split into its fields."""

    place: Place
    fields: Sequence[str]
    fits: bool  # whether it has the table's columns
    after_gap: bool


class Lined(Source):
    """A source from whose end `footer` takes lines."""

    @abstractmethod
    def lines(self) -> Iterator[Iterable[Line]]:
        """Yields the lines of each partition, parsed only on demand, or all of them at once."""

    @abstractmethod
    def footer_from(self, place: Place) -> int:
        """Returns the footer that begins at this line."""

    @abstractmethod
    def with_footer(self, footer: int) -> "Lined":
        """Returns the same file, without this many lines at its end."""


class Closing(NamedTuple):
    """The lines at the end of a table that are not data."""

    place: Place  # of the first line that is not data
    content: str


def find_closing(source: Lined) -> Closing | None:
    """Finds a second table, or else the lines at the end that are not data.

    A second table has a row of names, after a gap or a title. Names alone are a repeated header.
    """
    valued = [i for i in range(len(source.header)) if _begins_with_values(source.sample(i))]
    first = valued[:1]
    labels = [None if i in valued else _labels(source, i) for i in range(len(source.header))]
    start: Closing | None = None  # of the lines since the last row of data
    title: Place | None = None  # a row that is empty but for its labels
    others = 0  # rows of another width since the start
    for partition, lines in zip(source.partitions(first, first), source.lines(), strict=False):
        if not start and not title and first and _is_all_data(partition, first[0]):
            continue
        for line in (rest := iter(lines)):
            kind = _kind(line, valued, len(source.header))
            is_apart = bool(start) or line.after_gap
            if kind == "data" or _is_cut_short(line, kind, is_apart, labels):
                start, title, others = None, None, 0
            elif kind == "names" and (start or title or line.after_gap):
                content = _SECOND_TABLE
                if others < _LEAST_TABLE_ROWS and not _heads(line, rest):
                    content = "closing notes"
                return Closing(start.place if start else title or line.place, content)
            elif start:
                others += kind == "broken"
            elif line.after_gap or kind in ("note", "total") or _is_prose(line, kind, len(labels)):
                start = Closing(line.place, TOTALS if kind == "total" else "closing notes")
            else:
                title = line.place if _is_title(line) else None
    if not start:
        return None
    return start._replace(content=_SECOND_TABLE) if others >= _LEAST_TABLE_ROWS else start


def _labels(source: Lined, column: int) -> Collection[str]:
    return {cell.strip() for cell in source.sample(column)}


def _is_cut_short(
    line: Line, kind: _Kind, is_apart: bool, labels: Sequence[Collection[str] | None]
) -> bool:
    """Whether a line is the start of a row of data, which no footer may take.

    `labels` has those of each column's first rows, or None for a column of values.
    """
    if len(line.fields) >= len(labels):
        return False
    pairs = list(zip(map(str.strip, line.fields), labels, strict=False))
    values = spelling.filled((cell for cell, each in pairs if each is None), frozenset())
    known = [cell in each for cell, each in pairs if each is not None]
    follows = kind == "broken" and not is_apart
    return all(map(_is_value, values)) and (follows or (bool(known) and all(known)))


def _is_prose(line: Line, kind: _Kind, width: int) -> bool:
    """Whether a line that is no row begins as a note does, or lacks the table's columns."""
    is_misfit = not line.fits and (kind == "names" or len(line.fields) < width)
    return is_misfit or spelling.is_note(line.fields[0].strip())


def _heads(names: Line, below: Iterable[Line]) -> bool:
    """Whether a line of words has a row under it, and so is no sentence."""
    for line in below:
        cells = [cell for cell in map(str.strip, line.fields) if cell]
        if len(line.fields) == len(names.fields) or 2 * sum(map(_is_value, cells)) >= len(cells):
            return True
    return names.fits


def _is_value(cell: str) -> bool:
    return is_value(cell) or spelling.is_period(cell) or cell.lower() in spelling.BOOLEANS


def _begins_with_values(sample: Sequence[str]) -> bool:
    first = spelling.filled(sample, frozenset())[:_FIRST_CELLS]
    return 2 * sum(map(_is_value, first)) > len(first)


def _is_all_data(partition: Partition, column: int) -> bool:
    """Whether every row has a number in the column, which saves reading them one by one."""
    with suppress(LinealError):
        cells = partition().cells[column]
        return not is_text(cells) and not getattr(cells, "has_nulls", bool)()
    return False


def _is_title(line: Line) -> bool:
    return bool(line.fields[0].strip()) and not any(map(str.strip, line.fields[1:]))


def _kind(line: Line, valued: Sequence[int], width: int) -> _Kind:
    cells = [line.fields[i].strip() for i in valued if i < len(line.fields)]
    if line.fits and any(map(spelling.is_total, cells)):
        return "total"
    if any(map(_is_value, cells)) or (line.fits and not valued):
        return "data" if line.fits else "broken"
    words = spelling.filled(cells, frozenset())
    if line.fits and not words:
        return "empty" if _is_title(line) else "data"
    if width == 1 and line.fits:
        return "empty"
    filled = list(filter(None, map(str.strip, line.fields)))
    named = sum(any(map(str.isalpha, cell)) for cell in words) == len(cells)
    if named and len(set(filled)) == len(filled) > 1:
        return "names"
    return "data" if line.fits and not _is_title(line) else "note"
