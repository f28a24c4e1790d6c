"""One pass over one source: its chunks become batches, and each tells what it found."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lineal.clock_key import clock_key
from lineal.data import cells
from lineal.data.batch import Batch, ColumnType, Combine, Only
from lineal.data.checks.summary import Searched, Summary
from lineal.data.checks.totals import texts_of
from lineal.data.faults import BadCell, Strays, joined_strays
from lineal.data.kinds import Use
from lineal.data.learned import Learned
from lineal.data.reader import Reader
from lineal.data.source import Chunk, Partition
from lineal.errors import LinealError, counted
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Array

Known = Mapping[str, Learned]  # by column

_NOTHING = Learned()


@dataclass(frozen=True)
class Request:
    """All that a pass needs, as a value that threads share and workers copy."""

    types: Mapping[str, ColumnType]  # of the source's own columns
    function: Callable[[Batch], Any]
    attached: Mapping[str, Array] = field(default_factory=dict)  # columns given as arrays
    keep: Mapping[str, bool] = field(default_factory=dict)  # with whether each has to become text
    searched: Searched = field(default_factory=Searched)
    numbered: bool = False
    only: Only = None
    ahead: bool = False  # whether to work on chunks before their results are asked for
    combine: Combine[Any] = None  # workers may join neighbouring results with this
    until: Callable[[Any], bool] | None = None  # and may stop at a result that ends a search
    first_row: int = 0  # the number of the row at which `attached` begin
    lenient: bool = False  # whether stray cells are missing, and counted


@dataclass(frozen=True)
class Findings:
    """What some rows of a file have shown. `a + b` stands for those of `a` and then of `b`."""

    summary: Summary = field(default_factory=Summary)
    learned: Known = field(default_factory=dict)
    blank_rows: int = 0
    last_fields: tuple[str, ...] = ()  # of a text file's last row with a number
    shares: tuple[int, ...] = ()  # the rows that each worker's task read
    strays: Mapping[str, Strays] = field(default_factory=dict)

    def __add__(self, later: "Findings") -> "Findings":
        return Findings(
            self.summary + later.summary,
            _joined(self.learned, later.learned),
            self.blank_rows + later.blank_rows,
            later.last_fields or self.last_fields,
            self.shares + later.shares,
            joined_strays(self.strays, later.strays),
        )


def _joined(known: Known, later: Known) -> Known:
    return {**known, **{name: known.get(name, _NOTHING) + each for name, each in later.items()}}


class Step(NamedTuple):
    """What a pass has of some neighbouring chunks."""

    results: list[Any]
    found: dict[int, Findings]  # by file, in order


class _Job(NamedTuple):
    partition: Partition
    start: int | None  # the number of its first row, where that is needed
    known: Known


def scan(
    reader: Reader, request: Request, known: Known, start: int = 0
) -> Iterator[tuple[list[Any], Findings]]:
    """Yields each chunk's result and findings in order. `start` numbers the source's first row."""
    task = _Task(reader, request, start)
    partitions = reader.source.partitions(task.columns, task.plain)
    placed: Iterator[tuple[Partition, int | None]] = ((each, None) for each in partitions)
    if request.attached or request.numbered or task.whole:
        placed = _counted(partitions, start)
    # Each job takes what is known by the time that it is handed out.
    jobs = (_Job(*each, known) for each in placed)
    alone = map(task.run, itertools.islice(jobs, int(task.may_search)))
    rest = ordered_map(task.run, jobs) if request.ahead else map(task.run, jobs)
    ending = None
    for chunk, found, result in itertools.chain(alone, rest):
        known, sums = _joined(known, found.learned), found.summary.sums
        if not reader.source.typed and sums and len(at := sums.ending()):
            ending = chunk, int(sums.marks[at[-1]])
        yield [result], found
    if ending:
        yield [], Findings(last_fields=texts_of(*ending))


def _counted(partitions: Iterator[Partition], start: int) -> Iterator[tuple[Partition, int]]:
    """Yields each partition with the number of its first row, by reading it first."""
    for partition in partitions:
        chunk = partition()
        yield functools.partial(lambda read: read, chunk), start
        start += chunk.rows


def look(reader: Reader, rows: Sequence[int], ask: Callable[[Chunk, int], Any]) -> list[Any]:
    """Returns what `ask` says of some rows, which are in order. Reads only up to the last."""
    found: list[Any] = []
    start = 0
    for partition in reader.source.partitions([]):
        chunk = partition()
        found += [ask(chunk, row - start) for row in rows if start <= row < start + chunk.rows]
        if (start := start + chunk.rows) > rows[-1]:
            break
    return found


def mismatch(name: str, values: Array, rows: str) -> LinealError:
    return LinealError(
        f"The array for {name} has {counted(len(values), 'value')}, and the data has {rows}. "
        "Give one value for each row."
    )


class _Task:
    """Turns the chunks of one source into batches. It never changes once it is made."""

    def __init__(self, reader: Reader, request: Request, start: int) -> None:
        source, types, keep = reader.source, request.types, request.keep
        self.reader, self.request, self.start = reader, request, start
        self.searched = Searched() if source.is_array else request.searched
        self.found = found = {name: reader.find(name) for name in (*types, *keep)}
        # Asking for the type also refuses lists and the like, which new rows may hold too.
        texts = [name for name in types if source.native_type(found[name]) is None]
        for name in (name for name, kind in types.items() if kind.kind == "number"):
            source.check_use(found[name], "number")
        self.whole = {n: whole for n in keep if (whole := source.kept(found[n])) is not None}
        self.columns = sorted({i for n, i in found.items() if n in types or n not in self.whole})
        kept = {found[name] for name in keep}
        self.plain = reader.plain_columns(
            {found[n]: k for n, k in types.items() if found[n] not in kept}
        )
        # Untidy text may start a search of the file, which the first chunk can make for them all.
        self.may_search = not source.rows_in_memory and any(
            types[name].kind in ("number", "date") and found[name] not in self.plain
            for name in texts
        )

    def run(self, job: _Job) -> tuple[Chunk, Findings, Any]:
        chunk, request, learned, strays = job.partition(), self.request, {}, {}
        batch = Batch(chunk.rows, {}, {}, set(), chunk.where)
        for name, kind in request.types.items():
            column = self.found[name]
            if kind.kind == "label":
                batch.labels[name] = cells.labels(chunk.cells[column], self.reader.markers)
                if batch.labels[name].codes.min(initial=0) < 0:
                    batch.gappy.add(name)
                if kind.value_labels:
                    from lineal.data.formats.value_labels import check_no_codes

                    check_no_codes(batch, name, kind.value_labels)
            elif (whole := self.reader.integers(chunk, column, kind)) is not None:
                batch.numbers[name] = whole
            else:
                before = job.known.get(name, _NOTHING)
                values, after, bad = self.reader.numbers(chunk, name, column, kind, before)
                batch.numbers[name] = values
                if len(bad):
                    # A word among codes is one more code: the fit starts again with them as text.
                    if not request.lenient or kind.code_width is not None:
                        raise BadCell.at(chunk.where, name, chunk.cells[column], int(bad[0]), kind)
                    strays[name] = Strays.of(chunk.cells[column], bad)
                clock = self.reader.clock_times(chunk, name, column, kind, after)
                if clock is not None:
                    batch.numbers[clock_key(name)] = clock
                if after is not _NOTHING:
                    learned[name] = after
        self._add_beside(batch, chunk, job.start or 0)
        summary = Summary.of(batch, self.searched)
        with np.errstate(all="ignore"):
            for name, values in batch.numbers.items():
                sound = name in batch.extremes or values.dtype.kind == "i"
                if not sound and not math.isfinite(values.sum()):
                    batch.gappy.add(name)
        chunk.cells, chunk.clocks = {}, {}
        if job.start is not None:
            batch.index = np.arange(job.start, job.start + batch.rows)
            batch = batch.take(np.flatnonzero(request.only(batch.index))) if request.only else batch
        found = Findings(summary, learned, chunk.blank_rows, strays=strays)
        return chunk, found, request.function(batch)

    def _add_beside(self, batch: Batch, chunk: Chunk, start: int) -> None:
        """Adds the columns that were given as arrays, and those that predictions keep."""
        first = start - self.request.first_row
        for name, values in self.request.attached.items():
            if len(values) < (stop := first + chunk.rows):
                raise mismatch(name, values, f"at least {stop:,} rows")
            batch.numbers[name] = np.asarray(values[first:stop], np.float64)
        for name, textual in self.request.keep.items():
            if name in self.whole:
                batch.kept[name] = self.whole[name].slice(start - self.start, chunk.rows)
            else:
                convert = cells.as_text if textual else cells.as_series
                batch.kept[name] = convert(chunk.cells[self.found[name]])


class Scheduler:
    """Runs passes over some sources on the threads of this process."""

    is_spread = False

    def __init__(self, readers: Sequence[Reader]) -> None:
        self.readers, self.rows_in_memory = readers, readers[0].source.rows_in_memory

    def column_type(self, name: str, use: Use) -> ColumnType:
        """Returns the type in the first source that shows one."""
        telling = (reader for reader in self.readers[:-1] if not reader.is_empty(name))
        self._check_value_labels(name)
        return next(telling, self.readers[-1]).column_type(name, use)

    def _check_value_labels(self, name: str) -> None:
        """Refuses codes that only some files label, which would be two sets of levels."""
        if not self.readers[1:]:
            return
        found = {each: each.source.value_labels(each.find(name)) for each in self.readers}
        labelled = next((each for each in found if found[each]), None)
        if not labelled or not (labels := found[labelled]):
            return
        for other in (each for each in found if not found[each]):
            if labels.has_codes_among(other.first_cells(other.find(name))):
                raise labels.mismatch(name, labelled.source.name, other.source.name)

    def run(self, request: Request, known: Sequence[Known]) -> Iterator[Step]:
        """Makes a pass, which starts from what is `known` of each file."""
        rows = 0
        for file, reader in enumerate(self.readers):
            for results, found in scan(reader, request, known[file], rows):
                rows += found.summary.rows
                yield Step(results, {file: found})
        check_lengths(request.attached, rows)

    def look(
        self, file: int, found: Findings, rows: Sequence[int], ask: Callable[[Chunk, int], Any]
    ) -> list[Any]:
        """Returns what `ask` says of some rows of a file that has been read to its end."""
        return look(self.readers[file], rows, ask)


def check_lengths(attached: Mapping[str, Array], rows: int) -> None:
    for name, values in attached.items():
        if len(values) != rows:
            raise mismatch(name, values, counted(rows, "row"))
