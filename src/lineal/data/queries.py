"""A Polars lazy frame, read as a stream."""

import copy
import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack

import polars as pl

from lineal.data.columns import with_unwrapped
from lineal.data.frame_spool import FrameSpool
from lineal.data.record_batches import RecordBatches, partition_rows
from lineal.data.source import Partition
from lineal.errors import LinealError
from lineal.place import IN_MEMORY


class Query(RecordBatches):
    """A lazy frame, whose query runs again in each pass.

    A query may give its rows in another order each time it runs, unless they are `held`.
    """

    name = IN_MEMORY
    _spool: FrameSpool
    _spooled: Sequence[int] = ()  # columns

    def __init__(self, query: pl.LazyFrame) -> None:
        with self._reading():
            self._query = with_unwrapped(query)
            super().__init__(IN_MEMORY, self._query.collect_schema())

    def held(self, columns: Collection[int], paired: bool, cleanup: ExitStack) -> "Query":
        """Runs the query once, and returns a copy that reads these columns from a temporary file.

        Arrays that are `paired` with the rows were made from an earlier run, so a second run
        must show that the order is always the same.
        """
        held, columns = copy.copy(self), sorted(columns) or [0]
        held._spool, held._spooled = FrameSpool("the lazy frame", cleanup), columns
        with self._reading():
            for frame in self._frames(columns):
                held._spool.add(frame)
            if paired and _digest(held._frames(columns)) != _digest(self._frames(columns)):
                raise LinealError(
                    "The lazy frame gives other rows, or another order, each time it runs, so an "
                    "array cannot be paired with it. Make the array a column of the query, or fix "
                    "the order with sort() or maintain_order=True."
                )
        return held

    def _frames(self, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        if {*columns} <= {*self._spooled}:
            for piece in range(len(self._spool)):
                frame = self._spool.read(piece)
                yield frame[:, list(map(self._spooled.index, columns))]
        else:
            chosen = self._query.select(pl.nth(*columns))
            yield from chosen.collect_batches(chunk_size=partition_rows(columns))

    def batches(self, columns: Sequence[int], rows: int) -> Iterator[list[pl.Series]]:
        return (frame.get_columns() for frame in self._frames(columns))

    def partitions(
        self, columns: Sequence[int], plain: Collection[int] = ()
    ) -> Iterator[Partition]:
        # Rows that are read for their places alone are the held ones too.
        return super().partitions(columns or self._spooled, plain)

    def slice(self, columns: Sequence[int], start: int, rows: int) -> list[pl.Series]:
        return self._query.select(pl.nth(*columns)).slice(start, rows).collect().get_columns()

    def _fields(self, cells: dict[int, pl.Series], start: int, row: int) -> tuple[object, ...]:
        """Finds the row that has these cells, even if it has since left its place."""
        alike = [pl.nth(i).eq_missing(pl.lit(c.slice(row, 1)).first()) for i, c in cells.items()]
        with self._reading():
            for rows in (self._query.slice(start + row, 1), self._query):
                if len(found := rows.filter(alike).head(1).collect()):
                    return found.row(0)
        return tuple(cells[i][row] if i in cells else None for i in range(len(self.header)))


def _digest(frames: Iterator[pl.DataFrame]) -> bytes:
    """Hashes the rows and their order, however they are cut into frames."""
    digest = hashlib.sha256()
    for frame in frames:
        # Sums that threads make differ in their last digits.
        digest.update(frame.cast({pl.Float64: pl.Float32}).hash_rows().to_numpy().tobytes())
    return digest.digest()
