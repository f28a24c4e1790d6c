"""Computes lag and diff within a table, and gives their values to each batch by row number."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lineal.data import distinct
from lineal.data.batch import (
    Batch,
    ColumnType,
    Labels,
    Only,
    Pass,
    Result,
    number_label,
)
from lineal.data.table import Table
from lineal.data.texts import Texts
from lineal.design.design import Design
from lineal.design.label_checks import check_ids
from lineal.design.needs import Lack, lack_key, needs_of, ordering_columns
from lineal.design.selection import refuse_long_codes
from lineal.design.series import NO_ROW, Series, joined_ids
from lineal.errors import LinealError, option, quoted
from lineal.formula import functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Array, Floats
from lineal.place import Place, describe_places

_NUMBER = ColumnType("number")


class ShiftedTable:
    """A table whose batches also hold each shift's values, and the `Lack` of each row.

    They are attached to the table, which sends a Dask worker only those of its own rows.
    """

    def __init__(self, table: Table, attached: Mapping[str, str]) -> None:
        self.table = table
        self.attached = attached  # from the names in a batch to those in the table
        self.name, self.is_spread = table.name, table.is_spread
        self.rows_in_memory = table.rows_in_memory

    def has(self, name: str) -> bool:
        return self.table.has(name)

    def numbering(self, only: Only) -> "ShiftedTable":
        return ShiftedTable(self.table.numbering(only), self.attached)

    def _with_shifts(self, types: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
        return {**types, **dict.fromkeys(self.attached.values(), _NUMBER)}

    def map(
        self, types: Mapping[str, ColumnType], function: Callable[[Batch], Result], **options: Any
    ) -> Pass[Result]:
        run = partial(_renaming, self.attached, function)
        found = self.table.map(self._with_shifts(types), run, **options)
        return Pass(
            found,
            lambda: {name: kind for name, kind in found.types.items() if name in types},
            lambda: found.blank_rows,
        )

    def first(
        self, types: Mapping[str, ColumnType], function: Callable[[Batch], Result | None]
    ) -> Result | None:
        run = partial(_renaming, self.attached, function)
        return self.table.first(self._with_shifts(types), run)


def _renaming(
    names: Mapping[str, str], function: Callable[[Batch], Result], batch: Batch
) -> Result:
    for name, held in names.items():
        batch.numbers[name] = batch.numbers.pop(held)
        if held in batch.gappy:
            batch.gappy.add(name)
    return function(batch)


def check_shifts(design: Design) -> None:
    """Refuses a lag or a difference that the fit's options or its argument leave undefined."""
    for shift in design.shifts:
        if design.time is None:
            raise LinealError(
                f"{shift.text} needs the order of the rows. Name the column that gives it with "
                f"{option('time')} and, if there are several series, theirs with {option('panel')}."
            )
        if design.counts is not None:
            raise LinealError(
                f"{shift.text} does not go with {option('counts')}: identical rows would repeat a "
                f"time. To weight the rows, use {option('weights')}."
            )
        if shift.text in design.types:
            raise LinealError(f"{shift.text} is also the name of a column in use. Rename that.")
        for node in filter(functions.learns, shift.walk()):
            raise LinealError(
                f"{node.value}() learns from the rows that are left after {shift.value}(), so it "
                f"cannot stand inside it. Write {node.value}({shift.value}(...))."
            )


class _Values(NamedTuple):
    values: Floats  # NaN wherever there is a lack
    lacks: Array


class _Part(NamedTuple):
    """What a pass holds of one batch."""

    times: Floats | None
    panels: Floats | Labels | None
    arguments: list[_Values]


@dataclass(frozen=True)
class _Reading:
    """Takes from a batch the arguments of some shifts and, if `placing`, its times and panels."""

    design: Design
    arguments: Sequence[Node]
    placing: bool
    renamed: Mapping[str, str]

    def __call__(self, batch: Batch) -> _Part:
        design = self.design
        batch.numbers |= {name: batch.numbers[source] for name, source in self.renamed.items()}
        arguments = [self._argument(node, batch) for node in self.arguments]
        if not self.placing:
            return _Part(None, None, arguments)
        times = batch.numbers[str(design.time)]
        if not arguments and design.where is not None:  # no other row's time matters then
            times = np.where(design.meets(batch), times, np.nan)
        if design.panel is None:
            return _Part(times, None, arguments)
        if design.panel in batch.labels:
            return _Part(times, design.matchable(batch.labels[design.panel]), arguments)
        refuse_long_codes(batch, design.panel)
        return _Part(times, batch.numbers[design.panel], arguments)

    def _argument(self, node: Node, batch: Batch) -> _Values:
        values = self.design.evaluate(node, batch)
        lacks = np.zeros(batch.rows, np.uint8)
        if (finite := np.isfinite(values)).all():
            return _Values(values, lacks)
        columns, shifts = needs_of([node], self.design)
        lacks[:] = Lack.UNDEFINED
        for name in columns:
            lacks[batch.missing(name)] = Lack.MISSING
        for shift in shifts:
            np.maximum(lacks, batch.numbers[lack_key(shift)].astype(np.uint8), out=lacks)
        lacks[finite] = Lack.NONE
        return _Values(np.where(finite, values, np.nan), lacks)


def with_shifts(
    table: Table,
    design: Design,
    shifts: Sequence[Node],
    renamed: Mapping[str, str] | None = None,
    fitting: bool = False,
) -> tuple[ShiftedTable, Series]:
    """Returns the table with these shifts, inner ones first, and refuses a repeated time.

    It takes a pass for each depth of nesting. `renamed` maps a column to the one that holds it.
    """
    attached, series, waiting = dict[str, str](), None, list(shifts)
    while waiting or series is None:
        ready = [n for n in waiting if not any(inner in waiting for inner in n.parts[0].walk())]
        arguments = list(dict.fromkeys(shift.parts[0] for shift in ready))
        source = ShiftedTable(table, dict(attached))
        parts = _read(source, _Reading(design, arguments, series is None, renamed or {}))
        series = series or _series(table, design, parts, bool(shifts), fitting)
        for place, argument in enumerate(arguments):
            given = _joined([part.arguments[place] for part in parts])
            for shift in (each for each in ready if each.parts[0] == argument):
                names = shift.text, lack_key(shift)
                for name, values in zip(names, _shifted(shift, given, series), strict=True):
                    attached[name] = table.attach(name, values)
        waiting = [shift for shift in waiting if shift not in ready]
    return ShiftedTable(table, attached), series


def _read(source: ShiftedTable, reading: _Reading) -> list[_Part]:
    design, renamed = reading.design, reading.renamed
    names = needs_of(reading.arguments, design).columns
    if reading.placing:
        names += ordering_columns(design)
        if not reading.arguments and design.where is not None:
            names += design.where.columns
    types = {renamed.get(name, name): design.types[name] for name in names}
    reading = replace(reading, renamed={n: renamed[n] for n in names if n in renamed})
    return list(source.map(types, reading))


def _joined(parts: Sequence[_Values]) -> _Values:
    """All the rows, and after them one that stands for `NO_ROW`."""
    last = _Values(np.array([np.nan]), np.array([Lack.EARLIER_ROW], np.uint8))
    return _Values(*map(np.concatenate, zip(*parts, last, strict=True)))


def _shifted(shift: Node, given: _Values, series: Series) -> _Values:
    earlier = series.earlier(functions.count(shift))
    values = given.values.take(earlier)
    lacks = np.zeros(len(values), np.uint8)
    gaps = np.flatnonzero(np.isnan(values))
    lacks[gaps] = given.lacks[earlier[gaps]]
    if shift.value == "diff":
        with np.errstate(over="ignore"):
            np.subtract(given.values[:NO_ROW], values, out=values)
        np.maximum(given.lacks[:NO_ROW], lacks, out=lacks)
    lacks *= series.placed  # the others are named for their missing time or panel
    return _Values(values, lacks)


def _series(
    table: Table, design: Design, parts: Sequence[_Part], shifted: bool, fitting: bool
) -> Series:
    time = str(design.time)
    times = np.concatenate([np.empty(0), *(p.times for p in parts if p.times is not None)])
    panels = None
    if design.panel and parts:
        panels, ids = joined_ids([part.panels for part in parts])
        if fitting and isinstance(ids, Texts):  # a misspelled id has no lag, and would be dropped
            used = ids.take(np.flatnonzero(distinct.used(panels, len(ids))))
            check_ids(design.panel, used, design.types[design.panel], table)
    series = Series(times, panels, (kind := design.types[time]).kind == "date")
    if (rows := series.first_repeat()) is None:
        return series

    def places(batch: Batch) -> list[Place]:
        return list(map(batch.where, range(batch.rows)))

    found = table.numbering(partial(np.isin, test_elements=rows)).map({time: kind}, places)
    both = describe_places([place for each in found for place in each])
    problem = (
        f"The time {number_label(float(times[rows[0]]), kind.kind)} of {quoted(time)} is repeated"
    )
    if design.panel:
        problem += f" within one {quoted(design.panel)}"
        remedy = "Remove one of the rows, or give a panel that tells them apart."
    else:
        remedy = f"If the rows are several series, name their column with {option('panel')}."
    if shifted and design.where is not None:
        remedy += f" Rows that {option('where')} leaves out count too, as they give lags."
    raise LinealError(f"{problem}: {both}. {remedy}")
