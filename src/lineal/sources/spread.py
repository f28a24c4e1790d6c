"""A table whose shares are read by Dask workers. Each runs the ordinary table on its own share."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lineal.blocks import Combine, Result
from lineal.errors import LinealError, counted
from lineal.execution.cluster import Cluster
from lineal.numerics.arrays import Array, Ints, Mask
from lineal.sources import arrays
from lineal.sources.batch import Batch, ColumnType
from lineal.sources.frames import Frame
from lineal.sources.options import File
from lineal.sources.reader import Reader
from lineal.sources.table import Table, mismatch

SHARE_BYTES = 64 << 20
_HEAD_ROWS = 10_000


class _Share(NamedTuple):
    reader: Reader
    start: int  # the number of its first row, where that is needed
    attached: Mapping[str, Array]


@dataclass
class _Outcome:
    results: list[Any]
    totals: list[tuple[int, Counter[str]]]  # the rows and the sums of each share
    blank_rows: int


@dataclass
class _Layout:
    """Found once, and shared by the views of a table."""

    readers: list[Any]  # delayed, one for each share
    files: list[range] = field(default_factory=list)  # the shares of each
    counts: list[int] | None = None


class SpreadTable(Table):
    is_spread = True

    def __init__(self, local: Table, cluster: Cluster, layout: _Layout) -> None:
        self.__dict__.update(local.__dict__)
        self.rows_in_memory = 0
        self._cluster, self._layout = cluster, layout

    def _shares(self, types: Mapping[str, ColumnType]) -> list[Any]:
        layout, attached = self._layout, {n: v for n, v in self._attached.items() if n in types}
        starts = [0] * (len(layout.readers) + 1)
        if attached or self._numbering:
            layout.counts = layout.counts or list(self._cluster.map(_count_rows, layout.readers))
            starts = [0, *itertools.accumulate(layout.counts)]
        for name, values in attached.items():
            if len(values) != starts[-1]:
                raise mismatch(name, values, counted(starts[-1], "row"))
        share = self._cluster.dask.delayed(_share)
        return [
            share(reader, start, {name: values[start:stop] for name, values in attached.items()})
            for reader, (start, stop) in zip(
                layout.readers, itertools.pairwise(starts), strict=True
            )
        ]

    def map(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        keep: Sequence[str] = (),
        fitting: bool = False,
        ahead: bool = True,
        combine: Combine[Result] = None,
    ) -> Generator[Result, None, None]:
        if not ahead and self._layout.files:  # the first rows of a file are at hand here
            yield from super().map(types, function, keep, ahead=False)
            return
        self._unchanged()
        shares, totals, self.blank_rows = self._shares(types), [], 0
        run = functools.partial(
            _read_share, dict(types), function, keep, self._numbering, self._only, combine
        )
        merge = functools.partial(_merged, combine) if combine else None
        for outcome in self._cluster.map(run, shares, merge, ahead):
            totals += outcome.totals
            self.blank_rows += outcome.blank_rows
            yield from outcome.results
        self._unchanged()
        if fitting and not self._totals_checked:
            for file in self._layout.files or [range(len(shares))]:
                last = max((i for i in file if totals[i][0]), default=file[-1])
                above = [totals[i] for i in range(file.start, last)]
                check = functools.partial(_check_totals, dict(types), above)
                list(self._cluster.map(check, [shares[last]]))
            self._totals_checked = True


def _share(reader: Reader, start: int, attached: Mapping[str, Array]) -> Callable[[], _Share]:
    """Wrapped, so that Dask does not take it apart."""
    return lambda: _Share(reader, start, attached)


def _local(share: _Share) -> Table:
    table = Table([share.reader], first_row=share.start)
    table._attached = dict(share.attached)
    return table


def _count_rows(reader: Reader) -> int:
    return sum(Table([reader]).map({}, operator.attrgetter("rows"), ahead=False))


def _read_share(
    types: Mapping[str, ColumnType],
    function: Callable[[Batch], Any],
    keep: Sequence[str],
    numbering: bool,
    only: Callable[[Ints], Mask] | None,
    combine: Combine[Any],
    share: Callable[[], _Share],
) -> _Outcome:
    table = _local(share()).numbering(only) if numbering else _local(share())
    found = table.map(types, function, keep, ahead=False)
    results = [functools.reduce(combine, found)] if combine else list(found)
    return _Outcome(results, [(table.totals.rows, table.totals.sums)], table.blank_rows)


def _merged(combine: Callable[[Any, Any], Any], a: _Outcome, b: _Outcome) -> _Outcome:
    return _Outcome(
        [combine(*a.results, *b.results)], a.totals + b.totals, a.blank_rows + b.blank_rows
    )


def _check_totals(
    types: Mapping[str, ColumnType],
    above: list[tuple[int, Counter[str]]],
    share: Callable[[], _Share],
) -> None:
    table = _local(share())
    list(table.map(types, id, ahead=False))
    for rows, sums in above:
        table.totals.add_above(rows, sums)
    table.totals.check()


def spread_files(local: Table, cluster: Cluster) -> SpreadTable:
    """Large files are cut, by size alone, unless a cut would fall inside a quoted field."""
    layout = _Layout([])
    for reader in local.readers:
        if reader.store.is_copy:
            raise LinealError(
                f"Workers cannot reach {reader.store.name}. Save it as CSV or Parquet in a folder "
                "that they share, or leave out the client."
            )
        whole = [cluster.dask.delayed(reader, traverse=False)]
        cut = [
            cluster.dask.delayed(reader.on(s), traverse=False)
            for s in reader.store.cut(SHARE_BYTES)
        ]
        shares = cut if cut[1:] and all(cluster.map(_is_whole, cut[:-1])) else whole
        layout.files.append(range(len(layout.readers), len(layout.readers) + len(shares)))
        layout.readers += shares
    return SpreadTable(local, cluster, layout)


def _is_whole(reader: Reader) -> bool:
    return reader.store.ends_with_a_row()


@dataclass(frozen=True)
class Partitions:
    """A Dask frame or array as delayed tables, with any Dask columns that go beside it."""

    parts: list[Any]

    @classmethod
    def of(cls, data: Any, beside: Mapping[str, Any]) -> "Partitions":
        dask = Cluster().dask
        if hasattr(data, "npartitions") and hasattr(data, "columns"):
            return cls(data.assign(**beside).to_delayed())
        if getattr(data, "ndim", 0) != 2:
            raise LinealError("A Dask array for X must have the shape (rows, columns).")
        columns = []
        for name, column in beside.items():
            column = column.to_dask_array() if hasattr(column, "to_dask_array") else column
            if column.shape[1:] not in ((), (1,)) or abs(column.shape[0] - data.shape[0]) > 0:
                raise LinealError(
                    f"{name} has shape {column.shape}, and needs one value for each row."
                )
            unknown = np.isnan(column.shape[0] + data.shape[0])
            if unknown and column.numblocks[0] != data.numblocks[0]:
                raise LinealError(
                    f"X and {name} have blocks of unknown sizes. Call compute_chunk_sizes()."
                )
            columns.append(
                (column if unknown else column.rechunk({0: data.chunks[0]})).to_delayed().ravel()
            )
        blocks = data.rechunk({1: -1}).to_delayed().ravel()
        return cls(
            [
                dask.delayed(_as_columns)(list(beside), *each)
                for each in zip(blocks, *columns, strict=True)
            ]
        )


def _as_columns(names: list[str], block: Any, *beside: Any) -> dict[str, Array]:
    columns = {f"x{i}": column for i, column in enumerate(arrays.matrix(block).T, 1)}
    return columns | {name: np.ravel(column) for name, column in zip(names, beside, strict=True)}


def _head(part: Any) -> Any:
    if isinstance(part, dict):
        return {name: column[:_HEAD_ROWS].copy() for name, column in part.items()}
    return part.iloc[:_HEAD_ROWS]


def _reader(part: Any, number: int) -> Reader:
    store = Frame(part)
    store.name = f"partition {number}"
    return Reader(store, File(()))


def spread_collection(data: Any, cluster: Cluster) -> SpreadTable:
    """Columns are typed from the first rows, which are all that comes to this process."""
    parts = (data if isinstance(data, Partitions) else Partitions.of(data, {})).parts
    for head in cluster.map(_head, parts, ahead=False):
        if (store := Frame(head)).cells_per_column:
            break
    readers = [cluster.dask.delayed(_reader)(part, number) for number, part in enumerate(parts)]
    return SpreadTable(Table([Reader(store, File(()))]), cluster, _Layout(readers))
