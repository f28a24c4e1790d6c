"""A Parquet file. Arrow decodes it page by page, where Polars would hold whole row groups."""

import copy
import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from lineal.execution import progress
from lineal.sources.batch import ColumnType
from lineal.sources.queries import Query
from lineal.sources.store import SAMPLE_ROWS, Store

_BUFFER_BYTES = 1 << 16  # for each column
_MOST_SHARES_OF_A_GROUP = 8  # each must decode the rows of its group that come before it


class Parquet(Query):
    _faults = (*Query._faults, pa.ArrowException)

    def __init__(self, path: Path, name: str) -> None:
        self._path, self.name = path.absolute(), name
        with self._reading(), path.open("rb") as file:
            self._footer = pq.read_metadata(self._path)
            groups = map(self._footer.row_group, range(self._footer.num_row_groups))
            self._edges = [0, *itertools.accumulate(group.num_rows for group in groups)]
            super().__init__(pl.LazyFrame(schema=pl.read_parquet_schema(file)), name)
            self._orders = self._pandas_orders()
        self._end = self._edges[-1]  # of a share, in the whole

    def _pandas_orders(self) -> dict[str, tuple[str, ...]]:
        """pandas writes all of a column's categories, in order, as each group's dictionary."""
        described = (self._footer.schema.to_arrow_schema().pandas_metadata or {}).get("columns", ())
        counts = {
            c.get("field_name"): (c.get("metadata") or {}).get("num_categories") for c in described
        }
        names = [n for n in self.header if counts.get(n) and self._schema[n] == pl.Categorical]
        for batch in self._batches(names, 0, self._edges[-1], SAMPLE_ROWS) if names else ():
            found = {name: tuple(batch[name].dictionary.to_pylist()) for name in names}
            return {name: order for name, order in found.items() if len(order) == counts[name]}
        return {}

    def native_type(self, column: int) -> ColumnType | None:
        found, order = super().native_type(column), self._orders.get(self.header[column])
        return replace(found, order=order) if found and order else found

    def cut(self, size: int) -> list[Store]:
        step, cuts = max(1, size // (8 * len(self.header))), [0]
        for start, stop in itertools.pairwise(self._edges):
            count = min(_MOST_SHARES_OF_A_GROUP, (stop - start) // step)
            cuts += [start + (stop - start) * piece // count for piece in range(1, count)]
            if stop - cuts[-1] >= step or cuts[-1] < stop == self._end:
                cuts.append(stop)
        shares: list[Store] = []
        for span in itertools.pairwise(cuts):
            shares.append(share := copy.copy(self))
            share._first_row, share._end = span
        return shares

    def _batches(self, names: list[str], start: int, stop: int, step: int) -> Iterator[Any]:
        groups = range(bisect_right(self._edges, start) - 1, bisect_left(self._edges, stop))
        options = {"buffer_size": _BUFFER_BYTES, "page_checksum_verification": True}
        with pq.ParquetFile(self._path, metadata=self._footer, pre_buffer=False, **options) as file:
            at = self._edges[groups.start]
            for batch in file.iter_batches(step, groups, names) if start < stop else ():
                if at + len(batch) > start:
                    yield batch[max(0, start - at) : stop - at]
                if (at := at + len(batch)) >= stop:
                    return
        if start < stop:
            raise self._damaged("it has fewer rows than its footer says")

    def _typed(self, batch: Any, names: list[str]) -> pl.DataFrame:
        return pl.DataFrame([pl.Series(n, batch[n]).cast(self._schema[n]) for n in names])

    def _slice(self, columns: Sequence[int], start: int, rows: int) -> pl.DataFrame:
        names, stop = [self.header[column] for column in columns], min(start + rows, self._end)
        step = SAMPLE_ROWS if not start else 16 * SAMPLE_ROWS
        found = [self._typed(batch, names) for batch in self._batches(names, start, stop, step)]
        return pl.concat(found) if found else super()._slice(columns, 0, 0)

    def _frames(self, columns: Sequence[int], step: int) -> Iterator[pl.DataFrame]:
        names, done = [self.header[column] for column in columns], self._first_row
        for batch in self._batches(names, done, self._end, step):
            yield self._typed(batch, names)
            progress.report(f"Reading {self.name}", (done := done + len(batch)) / self._end)
