"""Stores with types that are read as a stream, such as a Polars lazy frame."""

import functools
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from lineal.errors import LinealError, printable
from lineal.sources.batch import ColumnType
from lineal.sources.frames import type_of
from lineal.sources.store import IN_MEMORY, SAMPLE_ROWS, Chunk, Part, Store, as_text

_LEAST_PART_ROWS = 8192
_PART_CELLS = 1 << 20


class Stream(Store):
    _first_row = 0  # of a share, in the whole
    _faults: tuple[type[BaseException], ...] = (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
    )

    @abstractmethod
    def _slice(self, columns: Sequence[int], start: int, rows: int) -> list[pl.Series]: ...

    @abstractmethod
    def _runs(self, columns: Sequence[int], step: int) -> Iterator[list[pl.Series]]:
        """All the rows, about `step` at a time."""

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except self._faults as error:
            raise self._damaged(printable(str(error).partition("\n")[0][:200])) from None

    def _damaged(self, cause: str) -> LinealError:
        return LinealError(
            f"{self.subject} cannot be read; it may be cut short or damaged ({cause}). "
            "Copy or export it again."
        )

    def sample(self, column: int) -> list[str]:
        with self._reading():
            first = self._slice([column], self._first_row, SAMPLE_ROWS)
        return as_text(first[0]).fill_null("").to_list()

    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        start, step = self._first_row, max(_LEAST_PART_ROWS, _PART_CELLS // max(8, len(columns)))
        with self._reading():
            for run in self._runs(columns or [0], step):
                yield functools.partial(self._chunk, run, columns, start)
                start += len(run[0])
            if start == self._first_row:  # no rows still have columns
                yield functools.partial(self._chunk, self._slice(columns or [0], 0, 0), columns, 0)

    def _chunk(self, run: list[pl.Series], columns: Sequence[int], start: int) -> Chunk:
        return Chunk(
            len(run[0]),
            dict(zip(columns, run, strict=False)),
            lambda row: f"{self.subject}, row {start + row + 1:,}",
            lambda row: self._row(start + row),
        )

    def _row(self, row: int) -> tuple[object, ...]:
        with self._reading():
            return tuple(
                cells.to_list()[0] for cells in self._slice(range(len(self.header)), row, 1)
            )


class Query(Stream):
    name = IN_MEMORY

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query = query
        with self._reading():
            self._schema = query.collect_schema()
        self.header = self._schema.names()

    def native_type(self, column: int) -> ColumnType | None:
        return type_of(self._schema[self.header[column]], self.header[column])

    def _slice(self, columns: Sequence[int], start: int, rows: int) -> list[pl.Series]:
        return self._query.select(pl.nth(*columns)).slice(start, rows).collect().get_columns()

    def _runs(self, columns: Sequence[int], step: int) -> Iterator[list[pl.Series]]:
        for frame in self._query.select(pl.nth(*columns)).collect_batches(chunk_size=step):
            yield frame.get_columns()
