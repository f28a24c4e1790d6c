"""One or more files, or a frame, as named and typed columns that can be read in batches."""

import copy
import functools
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lineal.data import dotted_months
from lineal.data.arrays import rounding_of
from lineal.data.batch import Batch, ColumnType, Combine, Only, Pass, Result
from lineal.data.cells import as_series
from lineal.data.checks.audit import Auditor
from lineal.data.checks.codes import Ends
from lineal.data.checks.dittos import ditto_note, has_dittos
from lineal.data.checks.summary import Searched, Summary
from lineal.data.checks.totals import check_totals
from lineal.data.faults import BadCell, BadRow, Strays, TotalRow, joined_strays, stray_note
from lineal.data.kinds import Use, nearly_unique
from lineal.data.learned import Learned
from lineal.data.reader import Reader
from lineal.data.remedies import advise
from lineal.data.scan import Findings, Known, Request, Scheduler
from lineal.data.spelling import folded, is_plain_number
from lineal.data.units import check_currencies
from lineal.errors import LinealError
from lineal.execution.forks import polars_is_lost
from lineal.linalg.arrays import Array, Ints
from lineal.place import Place

_IDENTIFIER_ROWS = 500_000


class Table:
    """Names and types the columns, has its scheduler make each pass, and merges the findings.

    `unchanged` raises if a file has changed since it was opened.
    """

    def __init__(
        self, scheduler: Scheduler, cleanup: ExitStack, unchanged: Callable[[], None] = lambda: None
    ) -> None:
        self._scheduler, self._cleanup, self._unchanged = scheduler, cleanup, unchanged
        self.readers, self.is_spread = scheduler.readers, scheduler.is_spread
        self.rows_in_memory, first = scheduler.rows_in_memory, scheduler.readers[0]
        self.options, self.case = first.options, first.options.case
        self.header = first.source.header
        self.takes_options = bool(first.options.path)
        self.name = first.source.name + (" and the other files" if self.readers[1:] else "")
        self._auditor: Auditor | None = Auditor()
        self._numbered = False
        self._only: Only = None
        self._is_trial = False
        self._fitted: Collection[str] = ()  # the columns of a fit, of which a pass may read few
        # Views share these.
        self.strays: dict[str, Strays] = {}  # that were read as missing
        self.dittos: list[str] = []  # notes on fitted columns whose gaps may mean "as above"
        self._attached: dict[str, Array] = {}
        self._types: dict[tuple[str, Use], ColumnType] = {}
        self._known: list[Known] = [{}] * len(self.readers)  # saves later passes their searches

    def numbering(self, only: Only) -> "Table":
        """Returns a view whose batches know their rows' numbers, and hold `only` some of them."""
        view = copy.copy(self)
        view._numbered, view._only = True, only
        return view

    def audited(self, auditor: Auditor | None, fitted: Collection[str] = ()) -> "Table":
        """Returns a view whose passes for fitting have this auditor, or take the rows as is."""
        view = copy.copy(self)
        view._auditor, view._fitted = auditor, fitted
        if not (first := self.readers[0]).source.typed:
            own = (name for name in fitted if name not in self._attached)
            gappy = (name for name in own if has_dittos(first.source.sample(first.find(name))))
            self.dittos[:] = map(ditto_note, gappy)
        return view

    def in_one_order(self, names: Iterable[str]) -> "Table":
        """Returns a view in which these columns' rows come in the same order in every pass."""
        positions, source = set(map(self.position, names)), self.readers[0].source
        held = source.held(
            [i for i in positions if i is not None], None in positions, self._cleanup
        )
        if held is source:
            return self
        view = copy.copy(self)
        view._scheduler = Scheduler([Reader(held, self.options)])
        return view

    def attach(self, name: str, values: Array) -> str:
        """Adds a column that the user gave as an array, and returns a name for it that is free."""
        while self.has(name):
            name += "_"
        self._attached[name] = values
        return name

    def position(self, name: str) -> int | None:
        return None if name in self._attached else self.readers[0].find(name)

    def has(self, name: str) -> bool:
        return name in self.header or folded(name) in map(folded, self.header)

    def column_type(self, name: str, use: Use) -> ColumnType:
        if name in self._attached:
            return ColumnType("number", rounding=rounding_of(self._attached[name]))
        if (name, use) not in self._types:
            kind = self._scheduler.column_type(name, use)
            is_text = kind.kind == "number" and kind.unit is not None
            self._types[name, use] = self._months_or(kind, name, use) if is_text else kind
        return self._types[name, use]

    def _months_or(self, number: ColumnType, name: str, use: Use) -> ColumnType:
        """Reads on, through all the parts, if a column's first numbers may be months."""
        heads = (each.first_cells(each.find(name)) for each in self.readers)
        if not dotted_months.may_begin(first := next(filter(None, heads), [])):
            return number
        as_text = {name: ColumnType("label")}
        parts = self.map(as_text, lambda batch: batch.labels[name].used(), ahead=self.is_spread)
        with closing(parts):
            cells = dotted_months.telling_cells(parts, self.options)
        months, given = ColumnType("label" if use == "factor" else "date"), self.options
        if dotted_months.are_proven(cells):
            return months
        if given.decimal == "." or not dotted_months.are_in_doubt(cells):
            return number
        if given.dates or given.decimal or use == "factor":
            return months
        place = self.place_of_rarer(name, first[:1])
        raise dotted_months.ambiguity(place, name, first[0], self.takes_options)

    def stored_order(self, name: str) -> tuple[str, ...] | None:
        """Returns the order of a column's categories, if it is stored as a categorical."""
        stored = self.readers[0].source.native_type(self.readers[0].find(name))
        return self.column_type(name, "any").order if stored and stored.order is not None else None

    @property
    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(note for each in self.readers for note in each.source.notes))
        if self.strays:
            notes.append(stray_note(self.strays))
        return notes + self.dittos

    def is_identifier(self, name: str) -> bool:
        """Whether a column is text that is nearly unique for each row."""
        kind, reader = self.column_type(name, "any"), self.readers[0]
        if kind.kind != "label" or kind.order is not None:
            return False
        sample = list(filter(None, reader.source.sample(reader.find(name))))
        if sample and not nearly_unique(len(set(sample)), len(sample)):
            return False
        # A category of many levels also begins without repeats.
        distinct, filled = set[str](), 0
        for labels in self.map({name: kind}, lambda batch: batch.labels[name], ahead=False):
            distinct.update(labels.used())
            if (filled := filled + int((labels.codes >= 0).sum())) >= _IDENTIFIER_ROWS:
                break
        return nearly_unique(len(distinct), filled)

    def place_of_rarer(self, name: str, labels: Sequence[str]) -> Place:
        """Returns where the least common of some labels first stands, for a message."""

        def rows_of(batch: Batch, label: str) -> Ints:
            codes, values = batch.labels[name]
            return np.flatnonzero(np.isin(codes, np.flatnonzero(np.array(values, object) == label)))

        types = {name: ColumnType("label")}
        counts = np.sum(list(self.map(types, lambda b: [len(rows_of(b, x)) for x in labels])), 0)
        rarest = labels[int(counts.argmin())]
        return self.first_place(types, lambda batch: rows_of(batch, rarest))

    def first_place(self, types: Mapping[str, ColumnType], rows: Callable[[Batch], Ints]) -> Place:
        """Returns where the first of the rows stands that a function picks from each batch."""

        def place(batch: Batch) -> Place | None:
            return next(map(batch.where, rows(batch)[:1].tolist()), None)

        with closing(self.map(types, place, ahead=self.is_spread, until=bool)) as places:
            return next(filter(None, places))

    def map(
        self,
        types: Mapping[str, ColumnType],
        function: Callable[[Batch], Result],
        keep: Sequence[str] = (),
        *,
        fitting: bool = False,
        ahead: bool = True,
        combine: Combine[Result] = None,
        until: Callable[[Result], bool] | None = None,
    ) -> Pass[Result]:
        """Gives the function's result for each batch, in order. `Request` explains the options."""
        attached = {name: self._attached[name] for name in types if name in self._attached}
        own = {name: kind for name, kind in types.items() if name not in attached}
        searched = (
            self._auditor.to_search(types, attached) if fitting and self._auditor else Searched()
        )
        kept = {name: self._differs_by_file(name) for name in keep}
        rows = self._numbered, self._only
        request = Request(own, function, attached, kept, searched, *rows, ahead, combine, until)
        if self._is_trial or self.options.stray:
            request = replace(request, lenient=True)
        found: dict[int, Findings] = {}
        return Pass(
            self._results(request, types, found),
            lambda: {**types, **{n: self._as_learned(n, kind, found) for n, kind in own.items()}},
            lambda: sum(each.blank_rows for each in found.values()),
        )

    def first(
        self, types: Mapping[str, ColumnType], function: Callable[[Batch], Result | None]
    ) -> Result | None:
        results = self.map(types, function, ahead=False, until=lambda found: found is not None)
        with closing(results):
            return next((found for found in results if found is not None), None)

    def _results(
        self, request: Request, types: Mapping[str, ColumnType], found: dict[int, Findings]
    ) -> Generator[Any, None, None]:
        """Yields the results of a pass, merges its findings into `found`, and judges them."""
        ends: dict[str, Ends] = {}
        strays: Mapping[str, Strays] = {}

        def finish(file: int) -> None:
            summary, reader = found[file].summary, self.readers[file]
            look = functools.partial(self._scheduler.look, file, found[file])
            check_totals(summary, found[file].last_fields, reader, look)
            for name in request.searched.columns:
                reader.source.file.check_repeats(reader.find(name))
            ends.update(
                {n: ends[n] + each if n in ends else each for n, each in summary.ends.items()}
            )
            found[file] = replace(found[file], summary=Summary())  # there may be many files

        self._unchanged()
        try:
            for step in self._scheduler.run(request, self._known):
                for file, more in step.found.items():
                    if file and file not in found and request.searched.columns:
                        finish(file - 1)
                    found[file] = found[file] + more if file in found else more
                    for name in more.learned:
                        check_currencies(name, found[file].learned[name], types[name].unit)
                    strays = joined_strays(strays, more.strays)
                    self._known[file] = {**self._known[file], **found[file].learned}
                for name, each in strays.items():  # every whole pass counts the same
                    if each.count > self.strays.get(name, Strays()).count:
                        self.strays[name] = each
                yield from step.results
            if request.searched.columns:
                finish(len(self.readers) - 1)
        except LinealError as error:
            self._unchanged()  # a file that is being written also looks malformed
            if isinstance(error, BadCell | BadRow | TotalRow):
                is_code = isinstance(error, BadCell) and types[error.column].code_width is not None
                if not (self._is_trial or is_code or polars_is_lost()):
                    advise(error, self.readers, functools.partial(self._trial, request.types))
            raise
        self._unchanged()
        if self._auditor and ends:
            whole = copy.copy(self)
            whole._numbered, whole._only = False, None
            self._auditor.clear(whole, types, ends, self.options)

    def _trial(
        self, types: Mapping[str, ColumnType], readers: Sequence[Reader] | None
    ) -> tuple["Table", Mapping[str, ColumnType]]:
        """Returns a table that counts stray cells, and the types of all the columns in use."""
        trial = Table(Scheduler(readers) if readers else self._scheduler, self._cleanup)
        trial._is_trial = True
        trial._auditor = copy.deepcopy(self._auditor) if self._fitted else None
        found = dict(types)
        for (name, use), kind in self._types.items():
            if name not in self._fitted:
                continue
            if (name, "factor") in self._types:
                found[name] = ColumnType("label")
            elif found.setdefault(name, kind) == kind and readers:
                found[name] = trial.column_type(name, use)  # closing lines may have swayed it
        return trial, found

    def _as_learned(self, name: str, kind: ColumnType, found: Mapping[int, Findings]) -> ColumnType:
        learned = [
            self.readers[file].as_learned(name, kind, each.learned.get(name, Learned()))
            for file, each in found.items()
        ]
        spelled = next((each for each in learned if each.spelling), kind)
        unit = max(filter(None, (each.unit for each in learned)), default=None)
        return spelled if unit is spelled.unit else replace(spelled, unit=unit)

    def _differs_by_file(self, name: str) -> bool:
        """Whether a kept column has several types, and so can only be joined as text."""

        def dtype(reader: Reader) -> object:
            if not reader.source.typed:
                return pl.String()
            column = reader.find(name)
            return as_series(next(reader.source.partitions([column]))().cells[column]).dtype

        return bool(self.readers[1:]) and len(set(map(dtype, self.readers))) > 1


def joined_order(a: tuple[str, ...] | None, b: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Joins two orders of categories. If they disagree there is none, unless both go by value."""
    if a == b:
        return a
    if a and b and all(map(is_plain_number, a + b)):
        by_value = tuple(sorted({*a, *b}, key=lambda level: (float(level), level)))
        if all(list(each) == sorted(each, key=float) for each in (a, b)):
            return by_value
    return ()
