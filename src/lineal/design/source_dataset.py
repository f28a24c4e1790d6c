"""The dataset that a design makes of a source: an array, a tensor, a frame or files."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeAlias, cast

import numpy as np

from lineal.data.batch import Batch, BatchSource, ColumnType, Combine, Labels, Pass, Result
from lineal.design.dataset import Dataset, Reduced, Renumber
from lineal.design.design import Design
from lineal.design.imputation import with_condition_shares, with_imputation
from lineal.design.key_columns import EXACT, check_time, refuse_long_times, types_to_read
from lineal.design.keys import Seen
from lineal.design.layout import Layout, Levels, Survey
from lineal.design.learning import with_learned
from lineal.design.selection import Missing, RowCounts, refuse_undefined, usable_rows
from lineal.errors import LinealError, data_changed
from lineal.execution.threads import ordered_map
from lineal.formula.conditions import clock_columns
from lineal.linalg.arrays import Floats
from lineal.linalg.block import Block, Columns, NotFinite
from lineal.linalg.ranges import column_ranges

_MOST_KEPT_BYTES = 64 << 20  # of batches, which spare later passes the reading

_Work: TypeAlias = Callable[[Block, Batch], Result]


def _of_block(function: Callable[[Block], Result], block: Block, batch: Batch) -> Result:
    return function(block)


def _with_columns(design: Design, block: Block, batch: Batch) -> tuple[Block, list[Floats]]:
    return block, [design.evaluate(variable, batch) for (variable,) in design.terms]


def _nothing(first: object, second: object) -> None:
    """The work and the merge of a pass that only finds the layout."""


def _with_unread_clocks(
    design: Design, types: Mapping[str, ColumnType]
) -> Mapping[str, ColumnType]:
    """Marks the dates whose clock times nothing reads, since those take time to work out."""
    if design.by_position:
        return types
    dates = {name for name, kind in types.items() if kind.kind == "date"}
    for expression in design.expressions if dates else ():
        dates.difference_update(clock_columns(expression))
    return {**types, **{name: replace(types[name], only_instants=True) for name in dates}}


class _Part(NamedTuple, Generic[Result]):
    """What a pass has of some neighbouring batches."""

    results: list[Result]  # one, unless no row was usable
    survey: Survey
    kept: tuple[Batch, ...] = ()  # in a first pass, the usable rows, unless they are too many
    size: int = 0  # their bytes


def _kept(first: _Part[Result], second: _Part[Result]) -> tuple[tuple[Batch, ...], int]:
    size = first.size + second.size
    return first.kept + second.kept if size <= _MOST_KEPT_BYTES else (), size


@dataclass(frozen=True, slots=True)
class _Reading:
    """Turns batches into blocks. Threads share it and workers copy it, so it never changes."""

    design: Design
    missing: Missing
    most_terms: int
    weighing: bool  # whether to sum the weight of each level
    keeping: bool  # whether batches are worth keeping, and are made in this process
    in_memory: bool
    layout: Layout | None = None  # after the first pass
    encoder: Design | None = None  # what makes the blocks, if they are to lack some terms

    def block(self, batch: Batch, keys: bool = False) -> tuple[Block, Batch, list[Levels]]:
        """Returns usable rows' block, their batch as imputed, and in a first pass their levels."""
        design, layout = self.design, self.layout
        block, filled, labels, undefined = (self.encoder or design).encode(batch)
        if undefined or (not layout and self._has_long_codes(filled)):
            refuse_long_times(design, filled)
            refuse_undefined(design, filled, undefined)
        if block.offset is not None:
            block.target = block.target - block.offset
        levels = []
        if labels and layout:
            block.codes = tuple(map(layout.design.known_codes, range(len(labels)), labels))
            block.sizes = tuple(map(len, layout.design.levels))
            if min(codes.min() for codes in block.codes) < 0:
                raise data_changed()
        elif labels:
            levels = [
                Levels.found(design, factor, each, block.weights, self.weighing)
                for factor, each in enumerate(labels)
            ]
            block.codes = tuple(map(design.codes, labels, (each.names for each in levels)))
            block.sizes = tuple(len(each.names) for each in levels)
            design.check_size(block.sizes, self.most_terms)
        if keys and layout:
            block.keys = {name: key.codes(batch, name, design) for name, key in layout.keys.items()}
        return block, filled, levels

    def _has_long_codes(self, batch: Batch) -> bool:
        coded = filter(batch.numbers.__contains__, self.design.coded)
        return any(max(map(abs, batch.range_of(name))) >= EXACT for name in coded)

    def _is_plain(self, batch: Batch) -> bool:
        """Whether making its block would show nothing of the layout, and raise no error."""
        design = self.design
        if batch.matrix is not None or design.factors or design.fills:
            return False
        nodes = design.target, *design.variables, *design.offsets
        return all(node.kind == "name" for node in nodes) and not self._has_long_codes(batch)

    def _part(
        self, function: _Work[Result], batch: Batch, counts: RowCounts, keys: bool
    ) -> _Part[Result]:
        if not batch.rows:
            return _Part([], Survey(counts))
        if function is _nothing and self._is_plain(batch):
            return self._surveyed(cast(Result, None), batch, counts, batch, [], None)
        block, filled, levels = self.block(batch, keys)
        result = function(block, batch)
        if self.layout:
            return _Part([result], Survey(counts))
        return self._surveyed(result, batch, counts, filled, levels, block.ranges)

    def _surveyed(
        self,
        result: Result,
        batch: Batch,
        counts: RowCounts,
        filled: Batch,
        levels: list[Levels],
        ranges: Floats | None,
    ) -> _Part[Result]:
        design = self.design
        if batch.matrix is None:
            ranges = np.array(list(map(filled.range_of, design.measured))).reshape(-1, 2).T
        elif ranges is None:
            ranges = column_ranges(batch.matrix)
        found = [Seen.found(batch, name, design) for name in design.keys]
        survey = Survey(counts, ranges, levels, found)
        if self.keeping and batch.matrix is None:
            return _Part([result], survey, (batch,), batch.size(self.in_memory))
        return _Part([result], survey)

    def run(
        self, function: _Work[Result], unchecked: bool, keys: bool, batch: Batch
    ) -> _Part[Result]:
        # Looking for gaps in a matrix takes as long as summing it, and the sums show them too.
        clean = self.layout and self.layout.counts.used == self.layout.counts.read
        if clean or (unchecked and batch.rows and self._hides_no_fault(batch)):
            try:
                return self._part(function, batch, RowCounts(batch.rows, batch.rows), keys)
            except NotFinite:
                pass
        return self._part(function, *usable_rows(batch, self.design, self.missing), keys)

    def _hides_no_fault(self, batch: Batch) -> bool:
        """Whether each fault that it may have would make a sum infinite or NaN."""
        weights, numbers = self.design.weights, batch.numbers
        if batch.matrix is None or (weights and not numbers[weights].min() > 0):
            return False
        return all(math.isfinite(numbers[name].sum()) for name in self.design.keys)

    def merged(
        self,
        merge: Callable[[Result, Result], Result],
        renumber: Renumber[Result] | None,
        first: _Part[Result],
        second: _Part[Result],
    ) -> _Part[Result]:
        survey = first.survey.joined(second.survey, self.design)
        sizes = [len(levels.names) for levels in survey.levels]
        if sizes:
            self.design.check_size(sizes, self.most_terms)
        results = []
        for part in (first, second):
            pairs = list(zip(part.survey.levels, survey.levels, strict=False))
            if renumber and any(own.names != both.names for own, both in pairs):
                places = [
                    self.design.codes(Labels(np.arange(len(own.names)), own.names), both.names)
                    for own, both in pairs
                ]
                results.append(renumber(part.results[0], places, sizes))
            else:
                results += part.results
        return _Part([merge(*results)] if results[1:] else results, survey, *_kept(first, second))


class SourceDataset(Dataset):
    """The usable rows of a source, encoded by a design.

    Making it takes the passes in which imputation and transforms learn, if there are any.
    With `averaging`, the design learns what it needs to give a new level the levels' average.
    A design that is `settled` has learned its means and knots already, from more rows than these.
    """

    def __init__(
        self,
        source: BatchSource,
        design: Design,
        missing: Missing,
        most_terms: int,
        averaging: bool = False,
        settled: bool = False,
    ) -> None:
        check_time(design, source)
        if missing == "impute" and not settled:
            design = with_imputation(design, source)
        design.check_size([1] * len(design.factors), most_terms)
        if not settled:
            design = with_condition_shares(with_learned(design, source, missing), source)
        self.source, self.intercept, self.rounding = source, design.intercept, design.rounding
        self.cells_in_memory = source.rows_in_memory * (
            design.dense_width + 2 + 4 * len(design.factors)
        )
        weighing = averaging or missing == "impute"
        self._reading = _Reading(
            design, missing, most_terms, weighing, not source.is_spread, source.rows_in_memory > 0
        )
        self._types: Mapping[str, ColumnType] = _with_unread_clocks(design, types_to_read(design))
        self._kept: tuple[Batch, ...] = ()
        self._sample: tuple[Batch, Block] | None = None

    @property
    def design(self) -> Design:
        """The design as it stands before the first pass, without levels."""
        return self._reading.design

    @property
    def layout(self) -> Layout:
        return self._reading.layout or self._reduce(_nothing, _nothing, None, False, False).layout

    @property
    def columns(self) -> Columns:
        design = self._reading.design
        columns = super().columns if design.factors else design.columns
        if not columns.size:
            raise LinealError("The formula leaves no terms. Keep the intercept, or add a column.")
        return columns

    def sample(self) -> Block:
        reading = self._reading

        def start(batch: Batch) -> tuple[Batch, Block] | None:
            batch = usable_rows(batch, reading.design, reading.missing)[0]
            if not batch.rows:
                return None
            return (batch := batch.thinned()), reading.block(batch)[0]

        self._sample = self._sample or self.source.first(self._types, start)
        if self._sample is None:  # and then the pass raises first, with the counts
            raise self.layout.counts.nothing_usable(self.source.name)
        batch, block = self._sample
        return reading.block(batch)[0] if block.codes and reading.layout else block

    def _needs_layout(self, keys: bool, renumbers: bool) -> bool:
        return keys or bool(self._reading.design.factors and not renumbers)

    def scan(
        self, function: Callable[[Block], Result], *, unchecked: bool = False, keys: bool = False
    ) -> Iterator[Result]:
        if self._needs_layout(keys, False):
            _ = self.layout
        design, whole = self._reading.design, _Part[Result]([], Survey(RowCounts()))
        work = functools.partial(_of_block, function)
        with closing(parts := self._parts(work, unchecked, keys)):
            for part in parts:
                whole = _Part([], whole.survey.joined(part.survey, design), *_kept(whole, part))
                yield from part.results
        self._finish(whole, parts)

    @property
    def has_plain_terms(self) -> bool:
        """Whether each term is a column of numbers, as it is read."""
        design = self.design
        if design.by_position or design.factors or design.fills is not None:
            return False
        return all(len(term) == 1 and term[0].kind == "name" for term in design.terms)

    def scan_apart(self) -> Iterator[tuple[Block, list[Floats]]]:
        """Yields blocks with keys and no numbers, and beside each its plain terms, uncopied."""
        reading = replace(self._reading, layout=self.layout, encoder=replace(self.design, terms=[]))
        work = functools.partial(_with_columns, self.design)
        with closing(parts := self._parts(work, False, True, reading=reading)):
            for part in parts:
                yield from part.results

    def _parts(
        self,
        function: _Work[Result],
        unchecked: bool,
        keys: bool,
        combine: Combine[_Part[Result]] = None,
        reading: _Reading | None = None,
    ) -> Pass[_Part[Result]]:
        reading = reading or self._reading
        run = functools.partial(reading.run, function, unchecked, keys)
        if self._kept:
            return Pass(ordered_map(run, self._kept))
        return self.source.map(self._types, run, fitting=not reading.layout, combine=combine)

    def reduce(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        *,
        renumber: Renumber[Result] | None = None,
        unchecked: bool = False,
        keys: bool = False,
    ) -> Reduced[Result]:
        if self._needs_layout(keys, renumber is not None):
            _ = self.layout
        work = functools.partial(_of_block, function)
        return self._reduce(work, merge, renumber, unchecked, keys)

    def reduce_batches(
        self,
        function: _Work[Result],
        merge: Callable[[Result, Result], Result],
        renumber: Renumber[Result] | None = None,
        *,
        apart: bool = False,
    ) -> Reduced[Result]:
        """As `reduce`, but the function also gets the batch that each block was made of.

        With `apart`, plain terms stay in the batch, and the block has no numbers.
        """
        if self._needs_layout(False, renumber is not None):
            _ = self.layout
        reading = self._reading
        if apart and self.has_plain_terms:
            reading = replace(reading, encoder=replace(self.design, terms=[]))
        return self._reduce(function, merge, renumber, False, False, reading)

    def _reduce(
        self,
        function: _Work[Result],
        merge: Callable[[Result, Result], Result],
        renumber: Renumber[Result] | None,
        unchecked: bool,
        keys: bool,
        reading: _Reading | None = None,
    ) -> Reduced[Result]:
        both = functools.partial(self._reading.merged, merge, renumber)
        with closing(parts := self._parts(function, unchecked, keys, both, reading)):
            whole = functools.reduce(both, parts)
        layout = self._finish(whole, parts)
        return Reduced(whole.results[0], layout)

    def _finish(self, whole: _Part[Result], ended: Pass[_Part[Result]]) -> Layout:
        reading, survey = self._reading, whole.survey
        if not survey.counts.used:
            raise survey.counts.nothing_usable(self.source.name)
        if reading.layout:
            return reading.layout
        design = reading.design
        if design.weights and not self.source.has(design.weights):  # they came as an array
            design = replace(design, weights=None)
        layout = survey.layout(design, ended.types, reading.weighing)
        self._reading = replace(reading, keeping=False, layout=layout)
        self._kept = whole.kept
        return layout
