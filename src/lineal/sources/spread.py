"""A table whose shares are read by Dask workers. Each runs the ordinary table on its own share."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lineal.blocks import Combine, Result
from lineal.errors import LinealError, counted
from lineal.execution.cluster import Cluster, Item
from lineal.numerics.arrays import Array, Ints, Mask
from lineal.sources.batch import Batch, ColumnType
from lineal.sources.frames import Frame
from lineal.sources.options import File
from lineal.sources.partitions import Partition, Partitions
from lineal.sources.reader import Reader, Use
from lineal.sources.table import Table, joined_order, mismatch
from lineal.sources.totals import Totals

SHARE_BYTES = 64 << 20


class _Share(NamedTuple):
    start: int  # the number of its first row, where that is needed
    attached: Mapping[str, Array]
    reader: Reader


@dataclass
class _Outcome:
    results: list[Any]
    totals: list[tuple[int, Counter[str]]]  # the rows and the sums of each share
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
        return [
            reader.then(
                functools.partial(_Share, start, {n: v[start:stop] for n, v in attached.items()})
            )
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
        until: Callable[[Result], bool] | None = None,
    ) -> Generator[Result, None, None]:
        if not ahead and self._layout.files:  # the first rows of a file are at hand here
            yield from self.read(types, function, keep)
            return
        self._unchanged()
        shares, totals, self.blank_rows = self._shares(types), [], 0
        run = functools.partial(
            _read_share, dict(types), function, keep, self._numbering, self._only, combine, until
        )
        run = functools.partial(run, fitting=fitting and not self._totals_checked)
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
    keep: Sequence[str],
    numbering: bool,
    only: Callable[[Ints], Mask] | None,
    combine: Combine[Any],
    until: Callable[[Any], bool] | None,
    share: _Share,
    fitting: bool,
) -> _Outcome:
    table = _local(share).numbering(only) if numbering else _local(share)
    found = table.read(types, function, keep, check=Totals.check_subtotals if fitting else None)
    results = []
    for result in [functools.reduce(combine, found)] if combine else found:
        results.append(result)
        if until and until(result):
            break
    return _Outcome(results, [(table.totals.rows, table.totals.sums)], table.blank_rows)


def _merged(combine: Callable[[Any, Any], Any], a: _Outcome, b: _Outcome) -> _Outcome:
    return _Outcome(
        [combine(*a.results, *b.results)], a.totals + b.totals, a.blank_rows + b.blank_rows
    )


def _check_totals(
    types: Mapping[str, ColumnType],
    above: list[tuple[int, Counter[str]]],
    share: _Share,
) -> None:
    def check(totals: Totals) -> None:
        for rows, sums in above:
            totals.add_above(rows, sums)
        totals.check()

    list(_local(share).read(types, id, check=check))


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
