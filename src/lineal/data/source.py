"""What each format offers: a header, and partitions that any thread can turn into cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import polars as pl

from lineal.data.batch import ColumnType, Where
from lineal.data.cells import Cells, as_text, is_temporal, rows_of, stored_numbers
from lineal.linalg.arrays import Array, Floats
from lineal.place import IN_MEMORY

if TYPE_CHECKING:
    from lineal.data.formats.value_labels import ValueLabels

SAMPLE_ROWS = 1000


@dataclass
class Chunk:
    """The cells of one partition."""

    rows: int
    cells: dict[int, Cells]  # by position in the header
    where: Where
    fields: Callable[[int], Sequence[object]]  # all those of a row, wanted or not
    blank_rows: int = 0  # rows of bare separators that were passed over
    # For columns whose cells have lost their zone: each gives the clock times, if they are wanted.
    clocks: dict[int, Callable[[], Array]] = field(default_factory=dict)


Partition: TypeAlias = Callable[[], Chunk]


class Source(ABC):
    """One file or frame. It can be pickled, and a pass over it changes nothing in it.

    A format sets `name` and `header`, and defines `sample` and `partitions`. One that yields Arrow
    record batches needs still less: see `RecordBatches`.
    """

    name: str
    header: list[str]
    separator: str | None = None  # of a text file
    rows_in_memory = 0  # 0 for a file
    typed = True  # whether text that looks like a number was stored as text on purpose
    is_array = False  # and so is never searched for totals or codes
    is_copy = False  # whether only this process can read it
    notes: Sequence[str] = ()  # choices made in opening it
    header_advice = ""  # for when a column is not found
    index_columns: Collection[str] = ()  # those that hold a data frame's saved index
    mixed_columns: Collection[int] = ()  # whose digits are numbers, although stored as text

    @abstractmethod
    def sample(self, column: int) -> list[str]:
        """Returns the first cells of a column, as text."""

    @abstractmethod
    def partitions(
        self, columns: Sequence[int], plain: Collection[int] = ()
    ) -> Iterator[Partition]:
        """Yields one or more, in order. `plain` columns are likely to parse as numbers at once."""

    @property
    def subject(self) -> str:
        """The name, to begin a sentence. A path keeps its case."""
        return self.name.capitalize() if self.name == IN_MEMORY else self.name

    @property
    def description(self) -> str:
        return "a table with stored types"

    @property
    def points_by_default(self) -> bool:
        """Whether 1.234 is a fraction when no cell shows what it is."""
        return self.separator in (",", None) or len(self.header) == 1

    @property
    def file(self) -> "Source":
        """The source without any columns that its path adds."""
        return self

    def with_file(self, file: "Source") -> "Source":
        """Returns the same columns over another reading of its `file`."""
        return file

    def native_type(self, column: int) -> ColumnType | None:
        """Returns the stored type, or None for text, whose meaning has to be worked out."""
        return None

    def check_use(self, column: int, use: str) -> None:  # noqa: B027
        """Refuses a column that cannot be put to this `Use` as it stands."""

    def check_repeats(self, column: int) -> None:  # noqa: B027
        """Refuses to fit a column of amounts in which one cell stands for several rows."""

    def value_labels(self, column: int) -> "ValueLabels | None":
        """Returns the labels that stand for a column's stored codes, if any of them occurs."""
        return None

    def expect_labels(self, column: int) -> None:  # noqa: B027
        """Is told, before any pass, that a column of text will name levels or groups."""

    def kept(self, column: int) -> pl.Series | None:
        """Returns a whole column for the predictions, if its cells have lost their type."""
        return None

    def held(self, columns: Collection[int], paired: bool, cleanup: ExitStack) -> "Source":
        """Returns a source that gives these columns' rows in the same order in every pass."""
        return self

    def whole_numbers(self, columns: Sequence[int]) -> dict[int, Floats | None]:
        """Returns the first values of stored number columns, or None where any has a fraction."""
        found: dict[int, Floats | None] = {}
        for partition in self.partitions(columns):
            for column, cells in partition().cells.items():
                if column not in found and len(values := _first_values(cells)):
                    found[column] = values if (values == np.rint(values)).all() else None
            if len(found) == len(columns):
                break
        return dict.fromkeys(columns) | found

    def cut(self, size: int) -> list["Source"]:
        """Cuts it into consecutive shares of about `size` bytes, for other processes to read."""
        return [self]

    def ends_with_a_row(self) -> bool:
        """Whether a share ends where a row does."""
        return True

    def texts(self, column: int) -> Iterator[tuple[Where, pl.Series]]:
        """Yields one column as text without padding, for a search."""
        for partition in self.partitions([column]):
            chunk = partition()
            yield chunk.where, as_text(chunk.cells[column]).str.strip_chars()


def _first_values(cells: Cells) -> Floats:
    """Returns the numbers among the first cells, or from further down if those are all missing."""
    if is_temporal(cells):
        return np.full(1, np.nan)  # durations are no whole numbers
    for rows in (slice(SAMPLE_ROWS), slice(None)):
        values = stored_numbers(rows_of(cells, rows))
        if len(values := values[~np.isnan(values)]):
            break
    return values[:SAMPLE_ROWS].copy()
