"""What each kind of storage offers: its header, and its cells in chunks."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from lineal.data.batch import ColumnType, Labels
from lineal.linalg.arrays import Array, Floats
from lineal.place import IN_MEMORY, Place

SAMPLE_ROWS = 1000

Cells: TypeAlias = "Array | Labels | pl.Series"


@dataclass
class Chunk:
    rows: int
    cells: dict[int, Cells]  # by position in the header
    where: Callable[[int], Place]
    fields: Callable[[int], Sequence[object]]  # all those of a row, wanted or not
    blank_rows: int = 0  # rows of bare separators that were passed over


Part: TypeAlias = Callable[[], Chunk]


class Store(ABC):
    name: str
    header: list[str]
    separator: str | None = None  # of a text file
    cells_per_column = 0  # for data in memory
    typed = True  # whether text that looks like a number was stored as text on purpose
    is_copy = False  # whether it is read from a temporary file
    notes: Sequence[str] = ()  # choices made in opening it
    index_columns: Collection[str] = ()  # those that hold a data frame's saved index

    @property
    def subject(self) -> str:
        """The name, to begin a sentence. A path keeps its case."""
        return self.name.capitalize() if self.name == IN_MEMORY else self.name

    def place(self, row: int, from_zero: bool = False) -> Place:
        return Place(self.name, "row", row, from_zero)

    @property
    def description(self) -> str:
        return "a table with stored types"

    @property
    def points_by_default(self) -> bool:
        """Whether 1.234 is a fraction when no cell shows what it is."""
        return self.separator in (",", None) or len(self.header) == 1

    def native_type(self, column: int) -> ColumnType | None:
        """None for text, whose meaning has to be worked out."""
        return None

    @abstractmethod
    def sample(self, column: int) -> list[str]:
        """The first cells of a text column."""

    @abstractmethod
    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        """`plain` columns are likely to hold tidy numbers, and may be parsed as such at once."""

    def whole_numbers(self, columns: Sequence[int]) -> list[Floats | None]:
        """The first values of stored number columns, where all are whole. One read serves all."""
        known = self._whole_numbers
        waiting = sorted(set(columns) - set(known))
        for part in self.parts(waiting) if waiting else ():
            chunk = part()
            for column in waiting:
                if len(values := first_values(chunk.cells[column])):
                    known.setdefault(column, values if (values == np.rint(values)).all() else None)
            if all(column in known for column in waiting):
                break
        return [known.setdefault(column, None) for column in columns]

    @functools.cached_property
    def _whole_numbers(self) -> dict[int, Floats | None]:
        return {}

    def cut(self, size: int) -> list["Store"]:
        """Consecutive shares of about `size` bytes, which another process can read."""
        return [self]

    def ends_with_a_row(self) -> bool:
        """Whether a share ends where a row does."""
        return True

    def texts(self, column: int) -> Iterator[tuple[Chunk, pl.Series]]:
        """One column as text without padding, for a search."""
        for part in self.parts([column]):
            chunk = part()
            yield chunk, as_text(chunk.cells[column]).str.strip_chars()


def first_values(cells: Cells) -> Floats:
    """Of a stored number column: those among its first cells, or from further down if none is."""
    assert not isinstance(cells, Labels)
    if isinstance(cells, pl.Series) and not cells.dtype.is_numeric():
        return np.full(1, np.nan)  # durations, which are no whole numbers
    for rows in (slice(SAMPLE_ROWS), slice(None)):
        some = cells[rows]
        values = np.asarray(some.cast(pl.Float64) if isinstance(some, pl.Series) else some, float)
        if len(values := values[~np.isnan(values)]):
            break
    return values[:SAMPLE_ROWS].copy()


def as_text(cells: Cells) -> pl.Series:
    if isinstance(cells, Labels):
        return pl.Series([*cells.values, None], dtype=pl.String).gather(cells.codes)
    return pl.Series(cells).cast(pl.String)
