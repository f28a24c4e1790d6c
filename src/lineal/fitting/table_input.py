"""A table with a formula bound to it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.blocks import Block, Result
from lineal.design import functions
from lineal.design.binding import Formula, bind, rebind
from lineal.design.code_columns import code_type
from lineal.design.design import Design
from lineal.design.label_checks import label_notes
from lineal.design.levels import LevelFinder
from lineal.design.new_rows import Encoder
from lineal.design.table_rows import TableRows
from lineal.errors import LinealError, quoted
from lineal.execution.cluster import is_dask
from lineal.fitting.job import Job
from lineal.numerics.arrays import Ints
from lineal.sources import arrays
from lineal.sources.batch import Batch, ColumnType, Labels, labels_of_numbers
from lineal.sources.opening import open_table
from lineal.sources.order import hold_order
from lineal.sources.partitions import Partitions
from lineal.sources.reader import StrayWord
from lineal.sources.spelling import folded, in_formula
from lineal.sources.table import Table

if TYPE_CHECKING:
    from lineal.fitting.inputs import AnyRows, Only


def with_table(
    data: Any,
    target: Any,
    beside: Mapping[str, Any],
    job: Job,
    action: Callable[["TableInput"], Result],
) -> Result:
    """`beside` has, by role, the columns that were given as arrays."""
    if (job.client is not None or is_dask(data)) and (job.solver or job.noise != "gaussian"):
        raise LinealError(
            "SGD and the Huber and Laplace fits take their rows in one process, and do not run on "
            "Dask. Fit them from the files, without a client."
        )
    if is_dask(data):
        data, target, job = _with_dask_columns(data, target, beside, job)
    else:
        target = _own_column(data, target)
    formula = Formula.of(target, job.intercept) if isinstance(target, str) else None
    with open_table(data, formula.columns if formula else (), job.client) as table:
        table.as_is = job.as_is
        if formula is None:
            formula = Formula.of(table.attach("y", arrays.vector(target, "y")), job.intercept)
        source = TableInput(table, formula, job)
        while True:
            try:
                return action(source)
            except StrayWord as stray:
                # Codes under factor() may begin as numbers and go on with letters.
                if retyped := source.design.with_labels_in(stray.column):
                    source.design = retyped
                    continue
                if stray.is_word:
                    stray.args = (f"{stray} {_other_reading(stray.column, source.design)}".strip(),)
                raise


def _other_reading(column: str, design: Design) -> str:
    if column in design.target.columns:
        return "A target must be numbers: lineal does not classify."
    if column not in design.inputs:
        return ""
    return f"If the column is a category, write factor({in_formula(column)})."


def _own_column(data: Any, target: Any) -> Any:
    """The name of `frame[name]` given as the target, which would otherwise explain itself."""
    name = getattr(target, "name", None)
    if not isinstance(name, str) or "~" in name or not hasattr(data, "to_dict"):
        return target
    same = list(getattr(data, "columns", ())).count(name) == 1 and type(data[name]) is type(target)
    return name if same and data[name].equals(target) else target


def _with_dask_columns(
    data: Any, target: Any, beside: Mapping[str, Any], job: Job
) -> tuple[Any, Any, Job]:
    """Dask arrays that go with the data become its columns, and so stay on the workers."""
    taken = {folded(str(name)) for name in getattr(data, "columns", ())}
    names = {
        role: role + "_" * (role in taken) for role, column in beside.items() if is_dask(column)
    }
    parts = Partitions.of(data, {name: beside[role] for role, name in names.items()}, job.client)
    parts = parts.in_one_order(job.client, job.numbers_rows or len(names) < len(beside))
    target = names.pop("y", target)
    return parts, target, replace(job, **names)  # type: ignore[arg-type]


class TableInput:
    device = None

    def __init__(self, table: Table, formula: Formula, job: Job) -> None:
        def named(name: str, given: Any, convert: Callable[[Any, str], Any]) -> str | None:
            plain = given is None or isinstance(given, str)
            return given if plain else table.attach(name, convert(given, name))

        weights = named("weights", job.weights, arrays.vector)
        self._clusters = named("cluster", job.cluster, arrays.group_numbers)
        self._groups = named("groups", job.groups, arrays.group_numbers)
        reserved = [*filter(None, (self._clusters, self._groups))]
        if job.like is None:
            # A batch is too few rows to tell an identifier from a category.
            design, self._notes = bind(formula, table, weights, reserved, not job.in_batches)
        else:
            design, self._notes = rebind(job.like, formula, table, weights), []
        types = dict(design.types)
        if self._clusters is not None:
            types.setdefault(self._clusters, table.column_type(self._clusters, "factor"))
        if (groups := self._groups) is not None:
            self._group_type = code_type(table, groups, table.column_type(groups, "factor"))
        self.design = replace(design, types=types, all_levels=job.penalty is not None)
        self._table, table.weights = table, weights
        numbers = (design.target, *(v for v in design.variables if not design.is_factor(v)))
        table.levels = types.keys() - {weights, *(name for v in numbers for name in v.columns)}
        steps = (step for v in (design.target, *design.variables) for step in v.walk())
        self.learns = job.missing == "impute" or any(map(functions.learns, steps))
        # Only plain least squares, with no totals to go back to, is the same in any order.
        passes = self.learns or job.numbers_rows or job.robust_errors or job.solver
        names = [*types, *reserved]
        if passes or not job.as_is or job.noise != "gaussian" or None in map(table.position, names):
            hold_order(table, names)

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

        def labels(batch: Batch) -> Labels:
            if (gaps := batch.missing(name)).any():
                raise LinealError(
                    f"{batch.where(int(gaps.argmax()))}, column {quoted(name)}: the group is "
                    "missing. Give every row one."
                )
            return batch.labels.get(name) or labels_of_numbers(batch.numbers[name])

        try:
            found = list(self._table.map({name: self._group_type}, labels))
        except StrayWord:  # codes may begin as numbers and go on with letters
            found = list(self._table.map({name: ColumnType("label")}, labels))
        return np.concatenate([finder.codes(each) for each in found])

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
