"""One or more files, or a frame, as a table that yields typed batches."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.data import cells
from lineal.data.arrays import rounding_of
from lineal.data.batch import Batch, ColumnType, Combine, Pass, Result
from lineal.data.checks.codes import Ends
from lineal.data.checks.summary import Searched, Summary
from lineal.data.checks.totals import check_totals, texts_of
from lineal.data.kept import kept_cells, unlike, whole_column
from lineal.data.kinds import nearly_unique
from lineal.data.reader import Reader, Use
from lineal.data.spelling import folded, is_plain_number
from lineal.data.store import Chunk, Part, as_text
from lineal.errors import LinealError, counted
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Array, Floats, Ints, Mask
from lineal.place import Place

_Job = tuple[Part, Mapping[str, Array], int | None]

_IDENTIFIER_ROWS = 500_000
_NOTHING = Searched()


class Table:
    is_spread = False
    as_is = False  # whether to look for no totals and no codes for missing values
    weights: str | None = None  # a column; rows without weight may hold codes
    levels: Collection[str] = ()  # columns whose numbers only name levels or clusters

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
        self._attached: dict[str, Array] = {}
        self._types: dict[tuple[str, Use], ColumnType] = {}
        self._searched: set[str] = set()  # for totals and codes; views share it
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

    def place_of_rarer(self, name: str, labels: Sequence[str]) -> Place | str:
        """Where the least common of some labels first stands, for a message."""

        def rows_of(batch: Batch, label: str) -> Ints:
            codes, values = batch.labels[name]
            return np.flatnonzero(np.isin(codes, np.flatnonzero(np.array(values, object) == label)))

        types = {name: ColumnType("label")}
        counts = np.sum(list(self.map(types, lambda b: [len(rows_of(b, x)) for x in labels])), 0)
        rarest = labels[int(counts.argmin())]
        return self._first_place(types, lambda batch: rows_of(batch, rarest))

    def _first_place(self, types: Mapping[str, ColumnType], rows: Callable[[Batch], Ints]) -> Place:
        def place(batch: Batch) -> Place | None:
            return next(map(batch.where, rows(batch)[:1].tolist()), None)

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
    ) -> Pass[Result]:
        results = self._map(types, function, keep, fitting, ahead, combine, until)
        return Pass(results, lambda: {n: self.as_learned(n, kind) for n, kind in types.items()})

    def first(
        self, types: Mapping[str, ColumnType], function: Callable[[Batch], Result | None]
    ) -> Result | None:
        results = self.map(types, function, ahead=False, until=lambda found: found is not None)
        with closing(results):
            return next((found for found in results if found is not None), None)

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
        """Results for each batch, in order.

        For `fitting`, totals and codes are refused. Threads work `ahead` unless told not to.
        A table that is spread over workers may `combine` neighbouring results there, and
        may read a share only `until` a result ends the caller's search.
        """
        searched, ends = self._unsearched(types if fitting else {}), []

        def judge(reader: Reader, summary: Summary) -> None:
            if searched.columns:
                check_totals(summary, reader, functools.partial(look, reader))
                ends.append(summary.ends)

        kept = self._kept(keep)
        yield from self.read(types, function, kept, ahead, searched, judge)
        self._check_codes(types, ends)
        self._searched.update(searched.columns)

    def _kept(self, names: Sequence[str]) -> dict[str, bool]:
        """For each column, whether it has to become text."""
        mixed = unlike(self.readers, names)
        return {name: name in mixed for name in names}

    def _unsearched(self, types: Mapping[str, ColumnType]) -> Searched:
        columns = tuple(
            name
            for name, kind in (() if self.as_is else types.items())
            if kind.kind == "number"
            and name not in self.levels
            and name not in self._attached
            and name not in self._searched
        )
        return Searched(columns, self.weights if self.weights in types else None)

    def _check_codes(
        self, types: Mapping[str, ColumnType], files: Sequence[Mapping[str, Ends]]
    ) -> None:
        whole = copy.copy(self)
        whole._numbering, whole._only = False, None
        weights = self.weights if self.weights in types else None
        for name in dict.fromkeys(name for file in files for name in file):
            column = {each: types[each] for each in (name, weights) if each}
            ends = sum((file[name] for file in files if name in file), Ends())
            if ends.is_doubtful:
                exactly = functools.partial(_exact_ends, name, weights)
                ends = sum(whole.map(column, exactly, combine=operator.add), Ends())
            if codes := ends.codes():
                place = whole._first_place(
                    column, functools.partial(_rows_with, name, weights, codes[0])
                )
                raise ends.refusal(place, name, in_file=bool(self.options.path))

    def read(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        keep: Mapping[str, bool] | None = None,
        ahead: bool = False,
        searched: Searched = _NOTHING,
        finish: Callable[[Reader, Summary], None] = lambda reader, summary: None,
    ) -> Generator[Result, None, None]:
        """In this process. `finish` gets each file, with a summary of its `searched` columns."""
        own = {name: kind for name, kind in types.items() if name not in self._attached}
        attached = {name: self._attached[name] for name in types if name not in own}
        offset, self.blank_rows = 0, 0
        self._unchanged()
        for reader in self.readers:
            task = _Task(reader, own, keep or {}, self._only, searched, self._first_row)
            parts = reader.store.parts(task.columns, task.plain)
            jobs: Iterator[_Job] = ((part, {}, None) for part in parts)
            if attached or self._numbering or task.whole:
                jobs = _numbered(parts, offset, attached, self._first_row)
            total, ending = Summary(), None
            try:
                run = functools.partial(task.run, function)
                for chunk, summary, result in ordered_map(run, jobs) if ahead else map(run, jobs):
                    total += summary
                    if not reader.store.typed and summary.sums and len(at := summary.sums.ending()):
                        ending = chunk, int(summary.sums.marks[at[-1]])
                    self.blank_rows += chunk.blank_rows
                    yield result
            except LinealError:
                self._unchanged()  # a file that is being written also looks malformed
                raise
            offset += total.rows
            finish(reader, replace(total, last_fields=texts_of(*ending)) if ending else total)
        self._unchanged()
        for name, values in attached.items():
            if len(values) != offset:
                raise mismatch(name, values, counted(offset, "row"))


def look(reader: Reader, rows: Sequence[int], ask: Callable[[Chunk, int], Any]) -> list[Any]:
    """What `ask` says of some rows, which are in order. Reads no further than the last."""
    found: list[Any] = []
    start = 0
    for part in reader.store.parts([]):
        chunk = part()
        found += [ask(chunk, row - start) for row in rows if start <= row < start + chunk.rows]
        if (start := start + chunk.rows) > rows[-1]:
            break
    return found


def _weighted(name: str, weights: str | None, batch: Batch) -> Floats:
    values = batch.numbers[name]
    return np.where(batch.numbers[weights] > 0, values, np.nan) if weights else values


def _exact_ends(name: str, weights: str | None, batch: Batch) -> Ends:
    return Ends.of(_weighted(name, weights, batch))


def _rows_with(name: str, weights: str | None, value: float, batch: Batch) -> Ints:
    return np.flatnonzero(_weighted(name, weights, batch) == value)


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
        keep: Mapping[str, bool],
        only: Callable[[Ints], Mask] | None,
        searched: Searched,
        first_row: int,
    ) -> None:
        is_array = reader.options.footer == 0 and not reader.options.path
        self.searched = _NOTHING if is_array else searched
        self.reader, self.types, self.only = reader, types, only
        self.found = {name: reader.find(name) for name in (*types, *keep)}
        self.keep, self.first_row = keep, first_row
        for name in types:  # refuses lists and the like, which new rows may hold too
            reader.store.native_type(self.found[name])
        whole = {name: whole_column(reader.store, self.found[name]) for name in keep}
        self.whole = {name: column for name, column in whole.items() if column is not None}
        self.columns = sorted(
            {i for n, i in self.found.items() if n in types or n not in self.whole}
        )
        kept = {self.found[name] for name in keep}
        kinds = {self.found[name]: kind for name, kind in types.items()}
        self.plain = reader.plain_columns({i: kind for i, kind in kinds.items() if i not in kept})

    def run(self, function: Callable[[Batch], Result], job: _Job) -> tuple[Chunk, Summary, Result]:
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
        for name, textual in self.keep.items():
            if name in self.whole:
                batch.kept[name] = self.whole[name].slice(
                    (job[2] or 0) - self.first_row, chunk.rows
                )
            else:
                stored = chunk.cells[self.found[name]]
                batch.kept[name] = as_text(stored) if textual else kept_cells(stored)
        searched = {name: batch.numbers[name] for name in self.searched.columns}
        summary = Summary.of(chunk.rows, searched, batch.numbers.get(self.searched.weights or ""))
        batch.gappy |= summary.gappy
        with np.errstate(all="ignore"):
            for name, values in batch.numbers.items():
                if name not in searched and not math.isfinite(values.sum()):
                    batch.gappy.add(name)
        chunk.cells = {}
        if job[2] is not None:
            batch.index = np.arange(job[2], job[2] + batch.rows)
            batch = batch.take(np.flatnonzero(self.only(batch.index))) if self.only else batch
        return chunk, summary, function(batch)
