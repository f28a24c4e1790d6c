"""A Polars lazy frame, streamed."""

import functools
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from lineal.errors import LinealError, printable
from lineal.sources.batch import ColumnType
from lineal.sources.frames import type_of
from lineal.sources.store import IN_MEMORY, SAMPLE_ROWS, Chunk, Part, Store, as_text

_LEAST_PART_ROWS = 8192
_PART_CELLS = 1 << 20


class Query(Store):
    _faults: tuple[type[BaseException], ...] = (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
    )

    def __init__(self, query: pl.LazyFrame, name: str = IN_MEMORY) -> None:
        self.name, self._query = name, query
        with self._reading():
            self._schema = query.collect_schema()
        self.header = self._schema.names()
        self._first_row = 0  # of a share, in the whole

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

    def native_type(self, column: int) -> ColumnType | None:
        return type_of(self._schema[self.header[column]], self.header[column])

    def sample(self, column: int) -> list[str]:
        with self._reading():
            first = self._slice([column], self._first_row, SAMPLE_ROWS)
        return as_text(first.to_series()).fill_null("").to_list()

    def parts(self, columns: Sequence[int], plain: Collection[int] = ()) -> Iterator[Part]:
        start, step = self._first_row, max(_LEAST_PART_ROWS, _PART_CELLS // max(8, len(columns)))
        with self._reading():
            for frame in self._frames(columns or [0], step):
                yield functools.partial(self._chunk, frame, columns, start)
                start += frame.height
            if start == self._first_row:  # no rows still have columns
                yield functools.partial(self._chunk, self._slice(columns or [0], 0, 0), columns, 0)

    def _slice(self, columns: Sequence[int], start: int, rows: int) -> pl.DataFrame:
        return self._query.select(pl.nth(*columns)).slice(start, rows).collect()

    def _frames(self, columns: Sequence[int], step: int) -> Iterator[pl.DataFrame]:
        yield from self._query.select(pl.nth(*columns)).collect_batches(chunk_size=step)

    def _chunk(self, frame: pl.DataFrame, columns: Sequence[int], start: int) -> Chunk:
        return Chunk(
            frame.height,
            dict(zip(columns, frame.get_columns(), strict=False)),
            lambda row: f"{self.subject}, row {start + row + 1:,}",
            lambda row: self._slice(range(len(self.header)), start + row, 1).row(0),
        )
