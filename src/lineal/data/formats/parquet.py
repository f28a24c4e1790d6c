"""A Parquet file. Arrow decodes it page by page, where Polars would hold whole row groups."""

import copy
import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from lineal.data.record_batches import RecordBatches
from lineal.data.source import SAMPLE_ROWS, Source
from lineal.execution import progress

_BUFFER_BYTES = 1 << 16  # for each column
_MOST_SHARES_OF_A_GROUP = 8  # each must decode the rows of its group that come before it


class Parquet(RecordBatches):
    """A Parquet file, or a share of its rows."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self.name = path.absolute(), name
        self._footer: Any = None
        with self._reading(), self._opened() as file:
            super().__init__(name, file.schema_arrow)
            self._footer = file.metadata
            groups = map(self._footer.row_group, range(self._footer.num_row_groups))
            self._edges = [0, *itertools.accumulate(group.num_rows for group in groups)]
            self._end = self._edges[-1]  # of a share, in the whole
            self._orders = self._pandas_orders(
                lambda columns: self._between(columns, 0, self._end, SAMPLE_ROWS)
            )

    def _opened(self) -> Any:
        return pq.ParquetFile(
            self._path,
            metadata=self._footer,
            pre_buffer=False,
            buffer_size=_BUFFER_BYTES,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # nanoseconds would wrap around outside 1677 to 2262
        )

    def cut(self, size: int) -> list[Source]:
        step, cuts = max(1, size // (8 * len(self.header))), [0]
        for start, stop in itertools.pairwise(self._edges):
            count = min(_MOST_SHARES_OF_A_GROUP, (stop - start) // step)
            cuts += [start + (stop - start) * piece // count for piece in range(1, count)]
            if stop - cuts[-1] >= step or cuts[-1] < stop == self._end:
                cuts.append(stop)
        shares: list[Source] = []
        for span in itertools.pairwise(cuts):
            shares.append(share := copy.copy(self))
            share.first_row, share._end = span
        return shares

    def _between(
        self, columns: Sequence[int], start: int, stop: int, step: int
    ) -> Iterator[list[Any]]:
        if start >= stop:
            return
        groups = range(bisect_right(self._edges, start) - 1, bisect_left(self._edges, stop))
        names = [self._names[column] for column in columns]
        # Arrow selects by name, and gives every column that has it.
        twins = [self.schema.get_all_field_indices(self._names[i]).index(i) for i in columns]
        with self._opened() as file:
            at = self._edges[groups.start]
            for batch in file.iter_batches(step, groups, list(dict.fromkeys(names))):
                if at + len(batch) > start:
                    rows = batch[max(0, start - at) : stop - at]
                    find = batch.schema.get_all_field_indices
                    yield [rows[find(name)[twin]] for name, twin in zip(names, twins, strict=True)]
                if (at := at + len(batch)) >= stop:
                    return
        raise self._damaged("it has fewer rows than its footer says")

    def batches(self, columns: Sequence[int], rows: int) -> Iterator[list[Any]]:
        done = self.first_row
        for arrays in self._between(columns, done, self._end, rows):
            yield arrays
            progress.report(f"Reading {self.name}", (done := done + len(arrays[0])) / self._end)
        pa.default_memory_pool().release_unused()  # no other allocator could use what it keeps

    def slice(self, columns: Sequence[int], start: int, rows: int) -> list[pl.Series]:
        step, stop = 16 * SAMPLE_ROWS if start else SAMPLE_ROWS, min(start + rows, self._end)
        return self._joined(columns, list(self._between(columns, start, stop, step)))
