"""A table with a formula bound to it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.blocks import Block, Result
from lineal.design import functions
from lineal.design.binding import Formula, bind
from lineal.design.label_checks import label_notes
from lineal.design.levels import LevelFinder
from lineal.design.new_rows import Encoder
from lineal.design.table_rows import TableRows
from lineal.errors import LinealError, quoted
from lineal.fitting.job import Job
from lineal.numerics.arrays import Ints
from lineal.sources import arrays
from lineal.sources.batch import Batch, labels_of_numbers
from lineal.sources.opening import open_table
from lineal.sources.reader import StrayWord
from lineal.sources.table import Table

if TYPE_CHECKING:
    from lineal.fitting.inputs import AnyRows, Only


def with_table(
    data: Any, target: Any, job: Job, action: Callable[["TableInput"], Result]
) -> Result:
    formula = Formula.of(target, job.intercept) if isinstance(target, str) else None
    with open_table(data, formula.columns if formula else ()) as table:
        if formula is None:
            formula = Formula.of(table.attach("y", arrays.vector(target, "y")), job.intercept)
        source = TableInput(table, formula, job)
        while True:
            try:
                return action(source)
            except StrayWord as stray:
                # Codes under factor() may begin as numbers and go on with letters.
                if (retyped := source.design.with_labels_in(stray.column)) is None:
                    raise
                source.design = retyped


class TableInput:
    device = None

    def __init__(self, table: Table, formula: Formula, job: Job) -> None:
        def named(name: str, given: Any, convert: Callable[[Any, str], Any]) -> str | None:
            plain = given is None or isinstance(given, str)
            return given if plain else table.attach(name, convert(given, name))

        weights = named("weights", job.weights, arrays.vector)
        self._clusters = named("cluster", job.cluster, arrays.group_numbers)
        self._groups = named("groups", job.groups, arrays.group_numbers)
        design, self._notes = bind(
            formula, table, weights, [*filter(None, (self._clusters, self._groups))]
        )
        types = dict(design.types)
        if self._clusters is not None:
            types.setdefault(self._clusters, table.column_type(self._clusters, "factor"))
        self.design = replace(design, types=types, all_levels=job.penalty is not None)
        self._table = table
        steps = (step for v in (design.target, *design.variables) for step in v.walk())
        self.learns = job.missing == "impute" or any(map(functions.learns, steps))

    def rows(self, job: Job, only: "Only" = None) -> TableRows:
        table = self._table.numbering(only) if job.numbers_rows else self._table
        most = job.most_terms + (job.most_columns > job.most_terms) * self.design.dense_width
        return TableRows(
            table, self.design, job.missing, most, self._clusters, averaging=only is not None
        )

    def notes(self, rows: "AnyRows") -> list[str]:
        assert isinstance(rows, TableRows)
        return [*self._notes, *label_notes(rows.design, self._table)]

    def groups(self) -> Ints:
        name = str(self._groups)
        finder = LevelFinder(f"The column of groups, {quoted(name)},", self.design.merge_case)

        def codes(batch: Batch) -> Ints:
            if (gaps := batch.missing(name)).any():
                raise LinealError(
                    f"{batch.where(int(gaps.argmax()))}, column {quoted(name)}: the group is "
                    "missing. Give every row one."
                )
            return finder.codes(batch.labels.get(name) or labels_of_numbers(batch.numbers[name]))

        return np.concatenate(
            list(self._table.map({name: self._table.column_type(name, "factor")}, codes))
        )

    def held_out(
        self, trained: "AnyRows", only: "Only", function: Callable[[Block], Result]
    ) -> Iterator[Result]:
        assert isinstance(trained, TableRows)
        design = trained.design
        encode = Encoder(
            design, self.design.weights, {name: name for name in design.target.columns}
        )

        def run(batch: Batch) -> Result:
            rows = encode(batch)
            usable = np.isfinite(rows.block.target)
            if rows.unpriced is not None:
                usable &= ~rows.unpriced
            if rows.block.weights is not None:
                usable &= rows.block.weights > 0
            rows.block.index = batch.index
            return function(rows.block.take(usable))

        return self._table.numbering(only).map(design.types, run)
