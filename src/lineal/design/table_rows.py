"""The usable rows of a table, as blocks."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from lineal.blocks import Block, Columns, Combine, Result
from lineal.design import functions
from lineal.design.code_columns import code_type
from lineal.design.design import Design, title
from lineal.design.imputation import with_imputation
from lineal.design.learning import added, with_learned
from lineal.design.levels import LevelFinder, label_counts
from lineal.design.syntax import Node
from lineal.design.tally import Tally, refuse_infinite, usable_rows, weightless_rows
from lineal.errors import LinealError, quoted
from lineal.moments.ranges import joined_ranges
from lineal.numerics.arrays import Floats
from lineal.sources.batch import Batch, Labels, labels_of_numbers
from lineal.sources.reader import StrayWord
from lineal.sources.spelling import LOST_BY_PANDAS
from lineal.sources.table import Table

_FIRST_ROWS = 8192


class TableRows:
    def __init__(
        self,
        table: Table,
        design: Design,
        missing: str,
        most_terms: int,
        clusters: str | None = None,
        averaging: bool = False,
    ) -> None:
        self.table, self.missing, self.most_terms = table, missing, most_terms
        self.intercept = design.intercept
        self.tally = Tally()
        self.ranges: Floats | None = None  # of the measured inputs, once the rows have been read
        self._clusters, self.target = clusters, design.target
        self._averaging = averaging or missing == "impute"  # whether new levels will be priced
        self._cluster_finder = LevelFinder(f"The cluster column {clusters}", design.merge_case)
        if (
            clusters is not None
            and clusters not in design.inputs
            and design.with_labels_in(clusters)
        ):
            kind = code_type(table, clusters, design.types[clusters])
            design = replace(design, types={**design.types, clusters: kind})
        self._design = design = with_imputation(design, table) if missing == "impute" else design
        design.check_size([1] * len(design.factors), most_terms)
        self.cells_in_memory = table.rows_in_memory * (
            design.dense_width + 2 + 4 * len(design.factors)
        )
        self.rounding = design.rounding
        self._finders = [LevelFinder(title(factor), design.merge_case) for factor in design.factors]
        self._design = with_learned(design, table, self._refuse_valueless)
        if table.is_spread and (design.factors or clusters is not None):
            self._find_levels()

    def __getstate__(self) -> dict[str, object]:
        """Workers make blocks of their own batches, and need no table."""
        return {name: value for name, value in vars(self).items() if name != "table"}

    def _find_levels(self) -> None:
        """Workers share no memory, so they must be told the levels before they number them."""

        def survey(batch: Batch) -> list[Counter[str]]:
            usable = self._usable(batch)[0]
            values = self._design.values(usable)
            found = [self._design.labels(factor, usable, values) for factor in self._design.factors]
            if self._clusters is not None:
                found.append(self._cluster_labels(usable, self._clusters))
            return [label_counts(labels) for labels in found]

        for found in self.table.map(self._design.types, survey, combine=added):
            for finder, counts in zip([*self._finders, self._cluster_finder], found, strict=False):
                finder.add(counts)

    def _refuse_valueless(self, inside: Node, learned: functions.Learned) -> NoReturn:
        """Say why a transform found nothing to learn from."""

        def check(batch: Batch) -> Tally:
            usable, tally = self._usable(batch)
            values = functions.evaluate(inside, usable.numbers, learned)
            _refuse_undefined(inside, values, usable, learned)
            return tally

        total = Tally()
        for tally in self.table.map(self._design.types, check):
            total.add(tally)
        raise total.nothing_usable(self.table.name)

    def _usable(self, batch: Batch) -> tuple[Batch, Tally]:
        weights = self._design.weights
        if not batch.gappy and (weights is None or batch.numbers[weights].min(initial=1) > 0):
            return batch, Tally(batch.rows, batch.rows)
        weightless = np.zeros(batch.rows, bool)
        if weights is not None:
            weightless = weightless_rows(batch.numbers[weights], weights, batch.where)
        gappy = [name for name in self._design.types if name in batch.gappy]
        for name in filter(batch.numbers.__contains__, gappy):
            refuse_infinite(batch.numbers[name], ~weightless, name, batch.where)
        gaps = {name: batch.missing(name) for name in gappy}
        needed = (*self._design.target.columns, weights, self._clusters)
        imputed = {n: gaps.pop(n) for n in gappy if self.missing == "impute" and n not in needed}
        usable, tally = usable_rows(gaps, weightless, self.missing == "error", batch.where)
        tally.imputed += Counter({n: int((rows & usable).sum()) for n, rows in imputed.items()})
        return self._design.imputed(batch.take(np.flatnonzero(usable))), tally

    def _block(self, batch: Batch) -> Block:
        design = self._design
        values = design.values(batch)
        target = functions.evaluate(design.target, batch.numbers, design.learned)
        for variable, computed in (*values.items(), (design.target, target)):
            if variable.kind != "name":
                _refuse_undefined(variable, computed, batch, design.learned)
        for factor in filter(functions.is_factor_call, design.factors):
            if factor.parts[0].kind == "name":
                _refuse_long_codes(batch, factor.parts[0].value)
        codes = [
            finder.codes(design.labels(factor, batch, values))
            for factor, finder in zip(design.factors, self._finders, strict=True)
        ]
        sizes = [len(finder) for finder in self._finders]
        if sizes:
            design.check_size(sizes, self.most_terms)
        block = design.block(batch.rows, values, codes)
        block.target, block.sizes = target, tuple(sizes)
        block.weights = None if design.weights is None else batch.numbers[design.weights]
        block.where, block.index = batch.where, batch.index
        return block

    def _cluster_labels(self, batch: Batch, name: str) -> Labels:
        _refuse_long_codes(batch, name)
        return batch.labels.get(name) or labels_of_numbers(batch.numbers[name])

    def first(self) -> Block:
        def start(batch: Batch) -> tuple[Block | None, Tally]:
            usable, tally = self._usable(batch)
            if not usable.rows:
                return None, tally
            spread = np.arange(0, usable.rows, usable.rows // _FIRST_ROWS or 1)
            # What names the rows holds all of them, and a worker would send that back.
            return replace(self._block(usable.take(spread)), where=None), tally

        total, types = Tally(), self._design.types
        results = self.table.map(types, start, ahead=False, until=lambda r: r[0] is not None)
        with closing(results):
            for block, tally in results:
                if block is not None:
                    return block
                total.add(tally)
        raise total.nothing_usable(self.table.name)

    def map(
        self,
        function: Callable[[Block], Result],
        trust: bool = False,
        combine: Combine[Result] = None,
    ) -> Iterator[Result]:
        def run(batch: Batch) -> tuple[list[Result], Tally]:
            usable, tally = self._usable(batch)
            if not usable.rows:
                return [], tally
            block = self._block(usable)
            if self.ranges is None:
                columns = (usable.numbers[name] for name in self._design.measured)
                tally.ranges = np.array([(c.min(), c.max()) for c in columns]).reshape(-1, 2).T
            if self._clusters is not None and not trust:  # the sums that are trusted need none
                block.clusters = self._cluster_finder.codes(
                    self._cluster_labels(usable, self._clusters)
                )
            for factor, codes in enumerate(block.codes if self._averaging else ()):
                found = enumerate(np.bincount(codes, block.weights).tolist())
                tally.level_weights.update({(factor, code): weight for code, weight in found})
            return [function(block)], tally

        def both(a: tuple[list[Result], Tally], b: tuple[list[Result], Tally]) -> Any:
            assert combine
            (tally := Tally()).add(a[1])
            tally.add(b[1])
            return [combine(*a[0], *b[0])] if a[0] and b[0] else a[0] + b[0], tally

        total, merge = Tally(), both if combine else None
        for results, tally in self.table.map(self._design.types, run, fitting=True, combine=merge):
            total.add(tally)
            yield from results
        self.tally, self.ranges = total, joined_ranges(self.ranges, total.ranges)

    def design_as_found(self) -> Design:
        """With all that was learned, and the levels in the order of this object's codes."""
        design = self._design
        types = {name: self.table.as_learned(name, kind) for name, kind in design.types.items()}
        types = {
            n: k if k.code_width is None else replace(k, code_width=None) for n, k in types.items()
        }
        for factor, finder in zip(design.factors, self._finders, strict=True):
            name = factor.columns[0]
            if name in self.tally.missing and not LOST_BY_PANDAS.isdisjoint(finder.numbers):
                types[name] = replace(types[name], had_gaps=True)
        weights = design.weights if design.weights and self.table.has(design.weights) else None
        return replace(
            design,
            levels=[finder.found() for finder in self._finders],
            types=types,
            weights=weights,
        )

    @cached_property
    def design(self) -> Design:
        """Known once the rows have been read through."""
        found = self.design_as_found()
        levels = found.ordered_levels()
        return replace(found, levels=levels, shares=self._shares(levels) if self._averaging else ())

    def _shares(self, levels: list[list[str]]) -> list[list[float]]:
        shares = []
        for factor, (finder, names) in enumerate(zip(self._finders, levels, strict=True)):
            found = np.array([self.tally.level_weights[factor, finder.numbers[n]] for n in names])
            shares.append((found / found.sum()).tolist())
        return shares

    def columns(self) -> Columns:
        """For this object's blocks, whose codes are in the order of discovery."""
        columns = self.design.columns
        if not columns.size:
            raise LinealError("The formula leaves no terms. Keep the intercept, or add a column.")
        orders = [
            np.argsort([finder.numbers[level] for level in levels])
            for finder, levels in zip(self._finders, self.design.levels, strict=True)
        ]
        positions = [
            table[np.ix_(*(orders[factor] for factor in group.factors))]
            for group, table in zip(columns.groups, columns.positions, strict=True)
        ]
        return replace(columns, positions=tuple(positions), shares=())


@np.errstate(all="ignore")
def _refuse_undefined(
    variable: Node, values: Floats, batch: Batch, learned: functions.Learned
) -> None:
    if not math.isfinite(values.sum()) and not np.isfinite(values).all():
        row = int(np.nonzero(~np.isfinite(values))[0][0])
        cells = {name: batch.numbers[name][row : row + 1] for name in variable.columns}
        why = functions.why_undefined(variable, cells, learned)
        raise LinealError(
            f"{batch.where(row)}: {why}. Correct or remove such rows, or change the formula."
        )


def _refuse_long_codes(batch: Batch, name: str) -> None:
    """float64 would merge them. As with a word, the fit starts again with the column as text."""
    if name in batch.numbers and (long := np.abs(batch.numbers[name]) >= 2.0**53).any():
        error = StrayWord(
            f"{batch.where(int(long.argmax()))}, column {quoted(name)}: this code has too many "
            "digits to be a number too. Use the column only as a category."
        )
        error.column = name
        raise error
