"""The scheduler that has Dask workers make a pass. Each scans its own share in the usual way."""

import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lineal.data.batch import ColumnType
from lineal.data.checks.totals import check_totals
from lineal.data.dask.partitions import PartitionFrame, Partitions
from lineal.data.frames import Frame
from lineal.data.kinds import Use
from lineal.data.options import File
from lineal.data.reader import Reader
from lineal.data.scan import Findings, Known, Request, Scheduler, Step, check_lengths, look, scan
from lineal.data.source import Chunk
from lineal.data.table import joined_order
from lineal.errors import LinealError
from lineal.execution.dask import Cluster, Item
from lineal.linalg.arrays import Array

SHARE_BYTES = 64 << 20


class _Share(NamedTuple):
    start: int  # the number of its first row, where that is needed
    attached: Mapping[str, Array]
    file: int
    known: Known
    reader: Reader


class _Workers(Scheduler):
    """`shares` has, for each of the readers here, those that the workers make."""

    is_spread = True

    def __init__(
        self, readers: Sequence[Reader], cluster: Cluster, shares: list[list[Item]]
    ) -> None:
        super().__init__(readers)
        self._cluster, self._shares = cluster, shares
        self._all = [share for file in shares for share in file]
        # A guess from the first rows, so that large collections get the compiled kernels.
        self.rows_in_memory *= len(self._all)

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(self._cluster.map(_count_rows, self._all))]

    def _spread(self, request: Request, known: Sequence[Known]) -> Iterator[Step]:
        counted = request.attached or request.numbered
        starts = self._starts if counted else [0] * (len(self._all) + 1)
        check_lengths(request.attached, starts[-1])
        files, items = [file for file, each in enumerate(self._shares) for _ in each], []
        for share, file, (start, stop) in zip(
            self._all, files, itertools.pairwise(starts), strict=True
        ):
            own = {name: values[start:stop] for name, values in request.attached.items()}
            items.append(share.then(functools.partial(_Share, start, own, file, known[file])))
        read = functools.partial(_read_share, replace(request, attached={}, ahead=False))
        merge = functools.partial(_merged, request.combine) if request.combine else None
        return self._cluster.map(read, items, merge, request.ahead)

    def look(
        self, file: int, found: Findings, rows: Sequence[int], ask: Callable[[Chunk, int], Any]
    ) -> list[Any]:
        start, items = 0, []
        for share, size in zip(self._shares[file], found.shares, strict=True):
            if own := [row - start for row in rows if start <= row < start + size]:
                items.append(share.then(functools.partial(look, rows=own, ask=ask)))
            start += size
        return [answer for answers in self._cluster.map(list, items) for answer in answers]


class SpreadFiles(_Workers):
    """Has workers read files.

    Large files are cut, by size alone, unless a cut would fall inside a quoted field.
    """

    def __init__(self, readers: Sequence[Reader], cluster: Cluster) -> None:
        shares = []
        for reader in readers:
            if reader.source.is_copy:
                raise LinealError(
                    f"Workers cannot reach {reader.source.name}. Save it as CSV or Parquet in a "
                    "folder that they share, or leave out the client."
                )
            cut = [_given(reader.on(share)) for share in reader.source.cut(SHARE_BYTES)]
            sound = cut[1:] and all(cluster.map(_is_whole, cut[:-1]))
            shares.append(cut if sound else [_given(reader)])
        super().__init__(readers, cluster, shares)

    def run(self, request: Request, known: Sequence[Known]) -> Iterator[Step]:
        # The first rows of a file are at hand here.
        return self._spread(request, known) if request.ahead else super().run(request, known)


class SpreadCollection(_Workers):
    """Has workers read a Dask frame or array.

    Columns are typed from the first rows, which are all that comes to this process.
    """

    def __init__(self, data: Any, cluster: Cluster) -> None:
        data = data if isinstance(data, Partitions) else Partitions.of(data, {})
        for head in cluster.map(operator.methodcaller("head"), data.parts, ahead=False):
            if (source := Frame(head)).rows_in_memory:
                break
        shares = [part.then(functools.partial(_reader, i)) for i, part in enumerate(data.parts)]
        super().__init__([Reader(source, File(()))], cluster, [shares])
        self._unordered: Collection[str] = data.unordered  # whose categories differ by partition

    def column_type(self, name: str, use: Use) -> ColumnType:
        head = self.readers[0]
        kind, ask = head.column_type(name, use), functools.partial(_type_shown, name, use)
        shown = filter(None, self._cluster.map(ask, self._all))
        if head.is_empty(name):
            return next(shown, kind)
        if kind.kind == "label" and head.source.header[head.find(name)] in self._unordered:
            orders: list[tuple[str, ...] | None] = [each.order for each in shown if each.order]
            return replace(kind, order=functools.reduce(joined_order, orders or [()]))
        return kind

    def run(self, request: Request, known: Sequence[Known]) -> Iterator[Step]:
        return self._spread(request, [{}])  # each partition settles its own spelling


def _type_shown(name: str, use: Use, reader: Reader) -> ColumnType | None:
    return None if reader.is_empty(name) else reader.column_type(name, use)


def _count_rows(reader: Reader) -> int:
    return sum(partition().rows for partition in reader.source.partitions([]))


def _read_share(request: Request, share: _Share) -> Step:
    request = replace(request, attached=share.attached, first_row=share.start)
    results: list[Any] = []
    reader, found = share.reader, Findings()
    for more, findings in scan(reader, request, share.known, share.start):
        results, found = results + more, found + findings
        if request.combine and results[1:]:
            results = [request.combine(*results)]
        if request.until and any(map(request.until, more)):
            break
    if isinstance(reader.source, PartitionFrame):  # often a file of its own, with its own totals
        check_totals(found.summary, (), reader, functools.partial(look, reader))
    return Step(results, {share.file: replace(found, shares=(found.summary.rows,))})


def _merged(combine: Callable[[Any, Any], Any], a: Step, b: Step) -> Step:
    found = {file: a.found.get(file, Findings()) + each for file, each in b.found.items()}
    return Step([combine(*a.results, *b.results)], a.found | found)


def _given(reader: Reader) -> Item:
    return Item(lambda: reader)


def _is_whole(reader: Reader) -> bool:
    return reader.source.ends_with_a_row()


def _reader(number: int, source: PartitionFrame) -> Reader:
    source.name = f"partition {number}"
    return Reader(source, File(()))
