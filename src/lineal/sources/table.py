"""One or more files, or a frame, as a table that yields typed batches."""

import copy
import functools
import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from lineal.blocks import Combine, Result
from lineal.errors import LinealError, counted
from lineal.execution.threads import ordered_map
from lineal.numerics.arrays import Array, Ints, Mask
from lineal.sources import cells
from lineal.sources.arrays import rounding_of
from lineal.sources.batch import Batch, ColumnType
from lineal.sources.kinds import nearly_unique
from lineal.sources.reader import Reader, Use
from lineal.sources.spelling import folded, is_plain_number
from lineal.sources.store import Chunk, Part, as_text
from lineal.sources.totals import Step, Totals

_Job = tuple[Part, Mapping[str, Array], int | None]

_IDENTIFIER_ROWS = 500_000


class Table:
    is_spread = False
    as_is = False  # whether to look for no totals and no codes for missing values

    def __init__(
        self,
        readers: Sequence[Reader],
        unchanged: Callable[[], None] = lambda: None,
        first_row: int = 0,
    ) -> None:
        self.readers = readers
        self.options = readers[0].options
        self.header = readers[0].store.header
        self.name = readers[0].store.name + (" and the other files" if readers[1:] else "")
        self.rows_in_memory = readers[0].store.cells_per_column
        self.blank_rows = 0
        self._unchanged = unchanged
        self._first_row = first_row  # of a share, in the whole
        self.totals = Totals(readers[0])  # of the file last read
        self._attached: dict[str, Array] = {}
        self._types: dict[tuple[str, Use], ColumnType] = {}
        self._totals_checked = False
        self._numbering = False
        self._only: Callable[[Ints], Mask] | None = None

    def numbering(self, only: Callable[[Ints], Mask] | None) -> "Table":
        """A view whose batches know their rows' numbers, and hold `only` some of them."""
        view = copy.copy(self)
        view._numbering, view._only = True, only
        return view

    def attach(self, name: str, values: Array) -> str:
        """Add a column that the user gave as an array. Returns a name that is free."""
        while self.has(name):
            name += "_"
        self._attached[name] = values
        return name

    def position(self, name: str) -> int | None:
        return None if name in self._attached else self.readers[0].find(name)

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.header)

    def column_type(self, name: str, use: Use) -> ColumnType:
        if name in self._attached:
            return ColumnType("number", rounding=rounding_of(self._attached[name]))
        telling = (reader for reader in self.readers[:-1] if not reader.is_empty(name))
        if (name, use) not in self._types:
            self._types[name, use] = next(telling, self.readers[-1]).column_type(name, use)
        return self._types[name, use]

    @property
    def notes(self) -> list[str]:
        return [note for reader in self.readers for note in reader.store.notes]

    def is_identifier(self, name: str) -> bool:
        """Whether a column is text that is nearly unique for each row."""
        kind, reader = self.column_type(name, "any"), self.readers[0]
        if kind.kind != "label" or kind.order is not None:
            return False
        sample = list(filter(None, reader.store.sample(reader.find(name))))
        if sample and not nearly_unique(len(set(sample)), len(sample)):
            return False
        # A category of many levels also begins without repeats.
        distinct, filled = set[str](), 0
        for codes, values in self.map({name: kind}, lambda batch: batch.labels[name], ahead=False):
            distinct.update(values[code] for code in np.unique(codes[codes >= 0]).tolist())
            if (filled := filled + int((codes >= 0).sum())) >= _IDENTIFIER_ROWS:
                break
        return nearly_unique(len(distinct), filled)

    def as_learned(self, name: str, kind: ColumnType) -> ColumnType:
        if name in self._attached:
            return kind
        learned = [reader.as_learned(name, kind) for reader in self.readers]
        spelled = next((each for each in learned if each.spelling), kind)
        return replace(spelled, unit=max(filter(None, (k.unit for k in learned)), default=None))

    def place_of_rarer(self, name: str, labels: Sequence[str]) -> str:
        """Where the least common of some labels first stands, for a message."""

        def rows_of(batch: Batch, label: str) -> Ints:
            codes, values = batch.labels[name]
            return np.flatnonzero(np.isin(codes, np.flatnonzero(np.array(values, object) == label)))

        types = {name: ColumnType("label")}
        counts = np.sum(list(self.map(types, lambda b: [len(rows_of(b, x)) for x in labels])), 0)
        rarest = labels[int(counts.argmin())]

        def place(batch: Batch) -> str:
            """As text, since what can name any row holds them all, and a worker would send it."""
            return "".join(map(batch.where, rows_of(batch, rarest)[:1].tolist()))

        with closing(self.map(types, place, ahead=self.is_spread, until=bool)) as places:
            return next(filter(None, places))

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
        """Results for each batch, in order.

        For `fitting`, rows of totals are refused. Threads work `ahead` unless told not to.
        A table that is spread over workers may `combine` neighbouring results there, and
        may read a share only `until` a result ends the caller's search.
        """
        check = Totals.check if fitting and not self._totals_checked else None
        yield from self.read(types, function, keep, ahead, check)
        self._totals_checked |= fitting

    def read(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        keep: Sequence[str] = (),
        ahead: bool = False,
        check: Callable[[Totals], None] | None = None,
    ) -> Generator[Result, None, None]:
        """In this process. Totals are searched for only to `check` them, after each file."""
        own = {name: kind for name, kind in types.items() if name not in self._attached}
        attached = {name: self._attached[name] for name in types if name not in own}
        offset, self.blank_rows = 0, 0
        self._unchanged()
        for reader in self.readers:
            task = _Task(reader, own, keep, self._only)
            parts = reader.store.parts(task.columns, task.plain)
            jobs: Iterator[_Job] = ((part, {}, None) for part in parts)
            if attached or self._numbering:
                jobs = _numbered(parts, offset, attached, self._first_row)
            self.totals = totals = Totals(reader)
            try:
                run = functools.partial(task.run, function)
                for step, result in ordered_map(run, jobs) if ahead else map(run, jobs):
                    totals.add(step, searching=check is not None)
                    self.blank_rows += step.chunk.blank_rows
                    yield result
            except LinealError:
                self._unchanged()  # a file that is being written also looks malformed
                raise
            offset += totals.rows
            if check:
                check(totals)
        self._unchanged()
        for name, values in attached.items():
            if len(values) != offset:
                raise mismatch(name, values, counted(offset, "row"))


def joined_order(a: tuple[str, ...] | None, b: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Categorical dtypes that disagree have no order of their own, unless both go by value."""
    if a == b:
        return a
    if a and b and all(map(is_plain_number, a + b)):
        by_value = tuple(sorted({*a, *b}, key=lambda level: (float(level), level)))
        if all(list(each) == sorted(each, key=float) for each in (a, b)):
            return by_value
    return ()


def mismatch(name: str, values: Array, rows: str) -> LinealError:
    return LinealError(
        f"The array for {name} has {counted(len(values), 'value')}, and the data has {rows}. "
        "Give one value for each row."
    )


def _numbered(
    parts: Iterator[Part], offset: int, attached: Mapping[str, Array], first_row: int
) -> Iterator[_Job]:
    """Each part with its start and its share of the attached arrays, by reading it first."""
    for part in parts:
        chunk = part()
        rows = slice(offset, offset := offset + chunk.rows)
        for name, values in attached.items():
            if len(values) < offset:
                raise mismatch(name, values, f"at least {offset:,} rows")
        shares = {name: values[rows] for name, values in attached.items()}
        yield functools.partial(_as_it_is, chunk), shares, first_row + rows.start


def _as_it_is(chunk: Chunk) -> Chunk:
    return chunk


class _Task:
    """Turns the chunks of one reader into batches."""

    def __init__(
        self,
        reader: Reader,
        types: Mapping[str, ColumnType],
        keep: Sequence[str],
        only: Callable[[Ints], Mask] | None,
    ) -> None:
        self.reader, self.types, self.only = reader, types, only
        self.found = {name: reader.find(name) for name in (*types, *keep)}
        self.keep = keep
        for name in types:  # refuses lists and the like, which new rows may hold too
            reader.store.native_type(self.found[name])
        self.columns = sorted(set(self.found.values()))
        kept = {self.found[name] for name in keep}
        kinds = {self.found[name]: kind for name, kind in types.items()}
        self.plain = reader.plain_columns({i: kind for i, kind in kinds.items() if i not in kept})

    def run(self, function: Callable[[Batch], Result], job: _Job) -> tuple[Step, Result]:
        chunk = job[0]()
        batch = Batch(chunk.rows, {}, {}, set(), chunk.where)
        for name, kind in self.types.items():
            column = self.found[name]
            if kind.kind == "label":
                batch.labels[name] = cells.labels(chunk.cells[column], self.reader.markers)
                if batch.labels[name].codes.min(initial=0) < 0:
                    batch.gappy.add(name)
            else:
                batch.numbers[name] = self.reader.numbers(chunk, name, column, kind)
        batch.numbers |= {name: np.asarray(values, np.float64) for name, values in job[1].items()}
        batch.kept = {name: as_text(chunk.cells[self.found[name]]) for name in self.keep}
        sums = {}
        with np.errstate(all="ignore"):
            for name, values in batch.numbers.items():
                total = float(values.sum())
                if not math.isfinite(total):
                    batch.gappy.add(name)
                    total = float(np.nansum(values))
                if chunk.rows and name in self.types and self.types[name].kind == "number":
                    sums[name] = total
        step, chunk.cells = Step(chunk, dict(batch.numbers), sums), {}
        if job[2] is not None:
            batch.index = np.arange(job[2], job[2] + batch.rows)
            batch = batch.take(np.flatnonzero(self.only(batch.index))) if self.only else batch
        return step, function(batch)
