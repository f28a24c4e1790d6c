"""What each kind of storage offers: its header, and its cells in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from lineal.numerics.arrays import Array
from lineal.sources.batch import ColumnType, Labels

SAMPLE_ROWS = 1000
IN_MEMORY = "the data"

Cells: TypeAlias = "Array | Labels | pl.Series"


@dataclass
class Chunk:
    rows: int
    cells: dict[int, Cells]  # by position in the header
    where: Callable[[int], str]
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

    @property
    def subject(self) -> str:
        """The name, to begin a sentence. A path keeps its case."""
        return self.name.capitalize() if self.name == IN_MEMORY else self.name

    @property
    def description(self) -> str:
        return "a table with stored types"

    def native_type(self, column: int) -> ColumnType | None:
        """None for text, whose meaning has to be worked out."""
        return None

    @abstractmethod
    def sample(self, column: int) -> list[str]:
        """The first cells of a text column."""

    @abstractmethod
    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        """`plain` columns are likely to hold tidy numbers, and may be parsed as such at once."""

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


def as_text(cells: Cells) -> pl.Series:
    if isinstance(cells, Labels):
        return pl.Series([*cells.values, None], dtype=pl.String).gather(cells.codes)
    return pl.Series(cells).cast(pl.String)
