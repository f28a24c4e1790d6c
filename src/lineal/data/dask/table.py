"""A table whose shares are read by Dask workers. Each runs the ordinary table on its own share."""

import functools
import itertools
import operator
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lineal.data.batch import Batch, ColumnType, Combine, Result
from lineal.data.checks.summary import Searched, Summary
from lineal.data.checks.totals import check_totals
from lineal.data.dask.partitions import Partition, Partitions
from lineal.data.frames import Frame
from lineal.data.options import File
from lineal.data.reader import Reader, Use
from lineal.data.store import Chunk
from lineal.data.table import Table, joined_order, look, mismatch
from lineal.errors import LinealError, counted
from lineal.execution.dask import Cluster, Item
from lineal.linalg.arrays import Array, Ints, Mask

SHARE_BYTES = 64 << 20


class _Share(NamedTuple):
    start: int  # the number of its first row, where that is needed
    attached: Mapping[str, Array]
    file: int | None  # its number, unless this is a partition
    reader: Reader


@dataclass
class _Outcome:
    results: list[Any]
    rows: list[int]  # of each share
    summaries: dict[int, Summary]  # by file
    blank_rows: int


@dataclass
class _Layout:
    """Found once, and shared by the views of a table."""

    readers: list[Item]  # one for each share
    files: list[range] = field(default_factory=list)  # the shares of each
    counts: list[int] | None = None
    unordered: Collection[str] = ()  # categorical columns whose categories differ by partition


class SpreadTable(Table):
    is_spread = True

    def __init__(self, local: Table, cluster: Cluster, layout: _Layout) -> None:
        self.__dict__.update(local.__dict__)
        # A guess from the first rows, so that large collections get the compiled kernels.
        self.rows_in_memory *= len(layout.readers)
        self._cluster, self._layout = cluster, layout

    def column_type(self, name: str, use: Use) -> ColumnType:
        if self._layout.files or name in self._attached:
            return super().column_type(name, use)
        if (name, use) not in self._types:
            head = self.readers[0]
            kind, ask = head.column_type(name, use), functools.partial(_type_shown, name, use)
            shown = filter(None, self._cluster.map(ask, self._layout.readers))
            if head.is_empty(name):
                kind = next(shown, kind)
            elif kind.kind == "label" and self.header[head.find(name)] in self._layout.unordered:
                orders: list[tuple[str, ...] | None] = [each.order for each in shown if each.order]
                kind = replace(kind, order=functools.reduce(joined_order, orders or [()]))
            self._types[name, use] = kind
        return self._types[name, use]

    def _shares(self, types: Mapping[str, ColumnType]) -> list[Item]:
        layout, attached = self._layout, {n: v for n, v in self._attached.items() if n in types}
        starts = [0] * (len(layout.readers) + 1)
        if attached or self._numbering:
            layout.counts = layout.counts or list(self._cluster.map(_count_rows, layout.readers))
            starts = [0, *itertools.accumulate(layout.counts)]
        for name, values in attached.items():
            if len(values) != starts[-1]:
                raise mismatch(name, values, counted(starts[-1], "row"))
        files = {share: number for number, file in enumerate(layout.files) for share in file}
        shares = []
        for i, (start, stop) in enumerate(itertools.pairwise(starts)):
            own = {name: values[start:stop] for name, values in attached.items()}
            shares.append(
                layout.readers[i].then(functools.partial(_Share, start, own, files.get(i)))
            )
        return shares

    def _map(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        keep: Sequence[str] = (),
        fitting: bool = False,
        ahead: bool = True,
        combine: Combine[Result] = None,
        until: Callable[[Result], bool] | None = None,
    ) -> Generator[Result, None, None]:
        kept = self._kept(keep)
        if not ahead and self._layout.files:  # the first rows of a file are at hand here
            yield from self.read(types, function, kept)
            return
        self._unchanged()
        searched = self._unsearched(types if fitting else {})
        run = functools.partial(
            _read_share, dict(types), function, kept, self._numbering, self._only, combine, until
        )
        run = functools.partial(run, searched=searched)
        merge = functools.partial(_merged, combine) if combine else None
        rows: list[int] = []
        summaries: dict[int, Summary] = {}
        self.blank_rows = 0
        for outcome in self._cluster.map(run, self._shares(types), merge, ahead):
            rows += outcome.rows
            summaries = _joined(summaries, outcome.summaries)
            self.blank_rows += outcome.blank_rows
            yield from outcome.results
        self._unchanged()
        for number, file in enumerate(self._layout.files or [range(len(rows))]):
            again = functools.partial(self._look, {share: rows[share] for share in file})
            check_totals(summaries[number], self.readers[number], again)
        self._check_codes(types, [summary.ends for summary in summaries.values()])
        self._searched.update(searched.columns)

    def _look(
        self, sizes: Mapping[int, int], rows: Sequence[int], ask: Callable[[Chunk, int], Any]
    ) -> list[Any]:
        """`look` for a file whose shares have these `sizes`. Only those with a row are read."""
        start, items = 0, []
        for share, size in sizes.items():
            if own := [row - start for row in rows if start <= row < start + size]:
                items.append(
                    self._layout.readers[share].then(functools.partial(look, rows=own, ask=ask))
                )
            start += size
        return [answer for answers in self._cluster.map(list, items) for answer in answers]


def _type_shown(name: str, use: Use, reader: Reader) -> ColumnType | None:
    return None if reader.is_empty(name) else reader.column_type(name, use)


def _local(share: _Share) -> Table:
    table = Table([share.reader], first_row=share.start)
    table._attached = dict(share.attached)
    return table


def _count_rows(reader: Reader) -> int:
    return sum(Table([reader]).read({}, operator.attrgetter("rows")))


def _read_share(
    types: Mapping[str, ColumnType],
    function: Callable[[Batch], Any],
    keep: Mapping[str, bool],
    numbering: bool,
    only: Callable[[Ints], Mask] | None,
    combine: Combine[Any],
    until: Callable[[Any], bool] | None,
    share: _Share,
    searched: Searched,
) -> _Outcome:
    table = _local(share).numbering(only) if numbering else _local(share)
    summaries = [Summary()]

    def finish(reader: Reader, summary: Summary) -> None:
        if share.file is None:  # a partition is often a file of its own, with its own totals
            check_totals(summary, reader, functools.partial(look, reader))
        summaries.append(summary)

    found = table.read(types, function, keep, searched=searched, finish=finish)
    results = []
    for result in [functools.reduce(combine, found)] if combine else found:
        results.append(result)
        if until and until(result):
            break
    summary = summaries[-1]
    return _Outcome(results, [summary.rows], {share.file or 0: summary}, table.blank_rows)


def _joined(a: dict[int, Summary], b: dict[int, Summary]) -> dict[int, Summary]:
    return a | {file: a.get(file, Summary()) + summary for file, summary in b.items()}


def _merged(combine: Callable[[Any, Any], Any], a: _Outcome, b: _Outcome) -> _Outcome:
    return _Outcome(
        [combine(*a.results, *b.results)],
        a.rows + b.rows,
        _joined(a.summaries, b.summaries),
        a.blank_rows + b.blank_rows,
    )


def spread_files(local: Table, cluster: Cluster) -> SpreadTable:
    """Large files are cut, by size alone, unless a cut would fall inside a quoted field."""
    layout = _Layout([])
    for reader in local.readers:
        if reader.store.is_copy:
            raise LinealError(
                f"Workers cannot reach {reader.store.name}. Save it as CSV or Parquet in a folder "
                "that they share, or leave out the client."
            )
        whole = [_given(reader)]
        cut = [_given(reader.on(store)) for store in reader.store.cut(SHARE_BYTES)]
        shares = cut if cut[1:] and all(cluster.map(_is_whole, cut[:-1])) else whole
        layout.files.append(range(len(layout.readers), len(layout.readers) + len(shares)))
        layout.readers += shares
    return SpreadTable(local, cluster, layout)


def _given(reader: Reader) -> Item:
    return Item(lambda: reader)


def _is_whole(reader: Reader) -> bool:
    return reader.store.ends_with_a_row()


def _reader(number: int, store: Partition) -> Reader:
    store.name = f"partition {number}"
    return Reader(store, store.options)


def spread_collection(data: Any, cluster: Cluster) -> SpreadTable:
    """Columns are typed from the first rows, which are all that comes to this process."""
    data = data if isinstance(data, Partitions) else Partitions.of(data, {})
    parts = data.parts
    for head in cluster.map(operator.methodcaller("head"), parts, ahead=False):
        if (store := Frame(head)).cells_per_column:
            break
    readers = [part.then(functools.partial(_reader, number)) for number, part in enumerate(parts)]
    return SpreadTable(
        Table([Reader(store, File(()))]), cluster, _Layout(readers, unordered=data.unordered)
    )
