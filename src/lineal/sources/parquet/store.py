"""A Parquet file as a store. Polars decodes it in slices, since streaming reads far ahead."""

import copy
import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from lineal.execution import progress
from lineal.sources.parquet import thrift
from lineal.sources.parquet.pages import Column, Footer
from lineal.sources.queries import LEAST_PART_ROWS, Query
from lineal.sources.store import Store

_PARTS_IN_A_READ = 4
_SMALL_GROUP_ROWS = 1 << 15  # up to here, finding the pages costs more than it saves

_Span = tuple[int, int]


class Parquet(Query):
    def __init__(self, path: Path, name: str) -> None:
        self._path = path.absolute()
        super().__init__(pl.scan_parquet(self._path, glob=False, hive_partitioning=False), name)
        with self._reading(), path.open("rb") as file:
            self._end = self._query.select(pl.len()).collect().item()  # of a share, in the whole
            # Tiny groups take longer to list than to read, and cost little to straddle.
            footer = Footer.of(file, most_groups=self._end // LEAST_PART_ROWS)
        self._footer = footer if sum(footer.rows) == self._end else Footer()
        self._edges = [0, *itertools.accumulate(self._footer.rows or [self._end])]

    def cut(self, size: int) -> list[Store]:
        shares: list[Store] = []
        for span in _spans(self._edges, max(1, size // (8 * len(self.header)))):
            shares.append(share := copy.copy(self))
            share._first_row, share._end = span
        return shares

    def _slice(self, columns: Sequence[int], start: int, rows: int) -> pl.DataFrame:
        stop = min(start + rows, self._end)
        return next(self._read(columns, [(start, stop)]))

    def _frames(self, columns: Sequence[int], step: int) -> Iterator[pl.DataFrame]:
        done, end, edges = self._first_row, self._end, self._edges
        between = edges[bisect_right(edges, done) : bisect_left(edges, end)]
        for frame in self._read(columns, _spans([done, *between, end], _PARTS_IN_A_READ * step)):
            yield from (frame[start:stop] for start, stop in _spans([0, frame.height], step))
            progress.report(f"Reading {self.name}", (done := done + frame.height) / end)

    def _large_group(self, span: _Span) -> int | None:
        """The row group of which these rows are only a piece."""
        group = bisect_right(self._edges, span[0]) - 1
        rows = self._footer.rows[group] if group < len(self._footer.rows) else 0
        piece = rows > max(_SMALL_GROUP_ROWS, span[1] - span[0])
        return group if piece and span[1] <= self._edges[group + 1] else None

    def _read(self, columns: Sequence[int], spans: Iterable[_Span]) -> Iterator[pl.DataFrame]:
        for group, run in itertools.groupby(spans, self._large_group):
            if group is None:
                for start, stop in run:
                    yield Query._slice(self, columns, start, stop - start)
                continue
            try:
                yield from self._by_pages(columns, group, run)
            except thrift.MALFORMED:
                raise self._damaged("its pages do not match its footer") from None

    def _by_pages(
        self, columns: Sequence[int], group: int, spans: Iterable[_Span]
    ) -> Iterator[pl.DataFrame]:
        names, first = [self.header[column] for column in columns], self._edges[group]
        with self._path.open("rb") as file:
            found = self._footer.columns(file, group)
            paged = {n: found[n] for n in names if n in found and self._keeps_type(n, found[n])}
            others = [column for column in columns if self.header[column] not in paged]
            held = {name: pl.Series(name, dtype=self._schema[name]) for name in paged}
            for start, stop in spans:
                rows, cells = (start - first, stop - first), {}
                scans = [
                    pl.scan_parquet(column.file_of(*rows))
                    for column in paged.values()
                    if column.position < rows[1]
                ]
                for (new,) in pl.collect_all(scans):
                    held[new.name].append(new.cast(self._schema[new.name]))
                del scans
                for name, column in paged.items():
                    wanted = held[name].tail(column.position - rows[0])
                    cells[name] = wanted.head(stop - start)
                    held[name] = wanted.slice(stop - start)
                if others:
                    cells |= Query._slice(self, others, start, stop - start).to_dict()
                yield pl.DataFrame([cells[name] for name in names])

    def _keeps_type(self, name: str, column: Column) -> bool:
        """Whether a cast restores what only Arrow's schema says. It cannot rescale a duration."""
        bare, stored = pl.read_parquet_schema(column.file_of(0, 0))[name], self._schema[name]
        if bare == pl.String:
            return stored in (pl.String, pl.Categorical, pl.Enum)
        return bare == stored or (bare == pl.Datetime and stored == pl.Datetime)


def _spans(edges: Sequence[int], most: int) -> Iterator[_Span]:
    """Of at `most` so many rows: whole groups together, or equal pieces of one.

    A slice that straddled groups would be joined from pieces of ever-changing sizes, which the
    allocator cannot use again.
    """
    start = edges[0]
    for stop, following in itertools.zip_longest(edges[1:], edges[2:]):
        if stop > start and (following is None or following - start > most):
            pieces = -((start - stop) // most)
            cuts = (start + (stop - start) * piece // pieces for piece in range(pieces + 1))
            yield from itertools.pairwise(cuts)
            start = stop
