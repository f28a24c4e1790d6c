"""A table with a formula bound to it."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.data import arrays
from lineal.data.batch import (
    Batch,
    BatchSource,
    ColumnType,
    Labels,
    Result,
    StrayWord,
    labels_of_numbers,
)
from lineal.data.checks.audit import Auditor
from lineal.data.checks.summary import Condition
from lineal.data.dask.partitions import Partitions
from lineal.data.opening import open_table
from lineal.data.spelling import folded, in_formula
from lineal.data.table import Table
from lineal.data.texts import Texts
from lineal.design.binding import Formula, bind, rebind
from lineal.design.code_columns import code_type
from lineal.design.design import Design
from lineal.design.label_checks import check_ids, label_notes
from lineal.design.layout import Layout
from lineal.design.levels import recode
from lineal.design.needs import needs_of
from lineal.design.shifts import check_shifts, with_shifts
from lineal.design.time_gaps import gap_notes
from lineal.errors import LinealError, listed, option, quoted
from lineal.execution.dask import is_dask
from lineal.formula.checks import check_types
from lineal.inference.choice import ColumnNames
from lineal.inference.covariance import SERIAL
from lineal.jobs.group_keys import stored_type
from lineal.jobs.input import Input
from lineal.jobs.job import MOST_CLUSTERS, Job
from lineal.jobs.spread_formula import spread_design
from lineal.linalg.arrays import Ints
from lineal.notes import Note


def with_table(
    data: Any,
    target: Any,
    beside: Mapping[str, Any],
    job: Job,
    action: Callable[[Input], Result],
) -> Result:
    """Runs `action` on the open table. `beside` has, by role, the columns given as arrays."""
    if is_dask(data):
        job.check_dask()
        data, target, job = _with_dask_columns(data, target, beside, job)
    else:
        target = own_column(data, target)
    formula = Formula.of(target, job.intercept) if isinstance(target, str) else None
    if formula and formula.options:
        job = replace(job, method=job.method | formula.options)
    with open_table(data, formula.columns if formula else (), job.client) as table:
        if formula is None:
            formula = Formula.of(table.attach("y", arrays.vector(target, "y")), job.intercept)
        source = table_input(table, formula, job)
        while True:
            try:
                return action(source)
            except StrayWord as stray:
                # Codes under factor() may begin as numbers and go on with letters.
                retyped = source.design.with_labels_in(stray.column)
                if retyped and stray.column not in (retyped.counts, retyped.time):
                    source.design = retyped
                    continue
                if stray.is_word:
                    advice = _other_reading(stray.column, source.design, table)
                    stray.args = (f"{stray} {advice}".strip(),)
                raise


def _other_reading(column: str, design: Design, table: Table) -> str:
    if column == design.time:
        return "A time must be a number or a date."
    if column in design.target.columns:
        has_labels = table.column_type(column, "any").kind == "label"
        return "A target must be numbers: lineal does not classify." if has_labels else ""
    if column not in design.inputs:
        return ""
    return f"If the column is a category, write factor({in_formula(column)})."


def own_column(data: Any, target: Any) -> Any:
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
    method = job.method | {role: names.pop(role) for role in job.method if role in names}
    return parts, target, replace(job, method=method, **names)  # type: ignore[arg-type]


def table_input(table: Table, formula: Formula, job: Job) -> Input:
    def named(name: str, given: Any, convert: Callable[[Any, str], Any]) -> str | None:
        plain = given is None or isinstance(given, str)
        return given if plain else table.attach(name, convert(given, name))

    weights = named("weights", job.weights, arrays.vector)
    groups = named("groups", job.groups, arrays.group_numbers)
    counts = named("counts", job.method.get("counts"), arrays.vector)
    time, time_type = _time_column(table, job.method.get("time"))
    panel = named("panel", job.method.get("panel"), arrays.group_numbers)
    if not isinstance(clusters := job.cluster, ColumnNames):
        _refuse_many_names(table, clusters)
        clusters = tuple(filter(None, [named("cluster", job.cluster, arrays.group_numbers)]))
    if not isinstance(by := job.by, ColumnNames):
        by = tuple(filter(None, [named("by", job.by, arrays.vector)]))
    for role, given_names in (("cluster", clusters), ("by", by)):
        _refuse_joined_names(table, role, given_names)
    coded = [*by, *clusters, *filter(None, (groups, panel)), *formula.absorbed_columns]
    reserved = [*coded, *filter(None, (counts, time))]
    if job.like is None:
        # A batch is too few rows to tell an identifier from a category.
        design, on_columns = bind(
            formula, table, weights, reserved, not job.in_batches, where=job.where
        )
    else:
        design, on_columns = rebind(job.like, formula, table, weights), []
    codes = {
        name: code_type(table, name, table.column_type(name, "factor"))
        for name in coded
        if name == groups or name not in design.types
    }
    if by and design.shifts and time and not panel:
        panel = _series_of_groups(by, design)
    roles = {"time": time, "panel": panel, "counts": counts}
    design = replace(design, clusters=tuple(clusters), by=tuple(by), **roles)  # type: ignore[arg-type]
    types = dict(design.types)
    types |= {name: codes[name] for name in design.keys if name in codes and name not in types}
    if counts is not None:
        types[counts] = table.column_type(counts, "number")
    if time is not None:
        types[time] = time_type
    retyped = not design.compared.keys().isdisjoint((counts, time))
    design = replace(design, types=types)
    for expression in design.expressions if retyped else ():  # it was bound as labels
        check_types(expression, lambda name: types[name].kind)
    check_shifts(design)
    levels = design.types.keys() - {weights, counts, *design.target.columns, *design.measured}
    auditor = None if job.as_is else Auditor(weights, levels, _condition(design))
    table = table.audited(auditor, [*design.types])
    # Only plain least squares, with no totals to go back to, is the same in any order.
    plain = job.as_is and not (job.method or job.held_out or job.missing == "impute")
    names = [*design.types, *reserved]
    spread = None if job.spread is None else spread_design(job.spread, table, design, reserved)
    names += filter(table.has, spread.inputs if spread else ())
    if not plain or design.transforms or None in map(table.position, names):
        table = table.in_one_order(names)

    @functools.cache
    def rows() -> tuple[BatchSource, list[Note]]:
        """The table with its lags, and notes on them. A repeated time is refused here."""
        if not (design.shifts or (time and panel)):
            return table, []
        shifted, series = with_shifts(table, given.design, design.shifts, fitting=True)
        return shifted if design.shifts else table, [*gap_notes(design, series)]

    def notes(layout: Layout) -> list[Note]:
        found = layout.design
        for name, key in layout.keys.items():
            check_ids(name, key.index.values, found.types[name], table)
        texts = dict.fromkeys((*on_columns, *table.notes, *label_notes(found, table)))
        on_cells = [Note.warning("columns", text) for text in texts]
        return [*on_cells, *rows()[1], *_idle_panel_notes(found, job)]

    def read_groups() -> Ints:
        assert groups is not None
        try:
            return _group_numbers(rows()[0], groups, codes[groups], given.design, table)
        except StrayWord:  # codes may begin as numbers and go on with letters
            return _group_numbers(rows()[0], groups, ColumnType("label"), given.design, table)

    given = Input(job, lambda _: rows()[0], design, read_groups, notes)  # its types may yet change
    given.spread, given.has = spread, table.has
    given.stored = lambda: [stored_type(table, name) for name in by]
    return given


def _idle_panel_notes(design: Design, job: Job) -> Iterator[Note]:
    """Warns those who expect `panel` to give fixed effects or clusters, as it does elsewhere."""
    if (panel := design.panel) is None or job.held_out or job.method.get("se") in SERIAL:
        return
    if design.shifts or panel in (*design.absorbed_columns, *design.inputs, *design.by):
        return
    name = panel if isinstance(job.method.get("panel"), str) else "firm"
    remedy = f"For fixed effects, write | {in_formula(name)} after the terms."
    if panel not in design.clusters:
        remedy += f" For clustered errors, give {option('cluster', name)}."
    yield Note.warning(
        "idle-panel",
        f"{option('panel')} changes nothing in this fit: it only tells the series apart for lags, "
        f"for errors over time and for check. {remedy}",
    )


def _series_of_groups(by: Sequence[str], design: Design) -> str:
    """Without a panel, each group is a series."""
    if by[1:]:
        raise LinealError(
            f"With several columns in {option('by')}, {design.shifts[-1].text} needs to know "
            f"which rows make a series. Name one column that tells them apart in {option('panel')}."
        )
    return by[0]


def _condition(design: Design) -> Condition | None:
    """The search for totals and codes comes before lags are given, so it knows none of them."""
    if design.where is None or needs_of([design.where], design).shifts:
        return None
    return Condition(design.where.columns, design.meets)


def _time_column(table: Table, given: Any) -> tuple[str | None, ColumnType]:
    """Returns the name and type of the times. An array of them may hold dates, as a column may."""
    if given is None or isinstance(given, str):
        return given, ColumnType("number") if given is None else table.column_type(given, "number")
    given = given.compute() if is_dask(given) else given
    given = given.squeeze(1) if np.shape(given)[1:] == (1,) and arrays.is_array(given) else given
    with open_table({"time": given}) as own:
        kind = own.column_type("time", "number")
        parts = list(own.map({"time": kind}, lambda batch: batch.numbers["time"]))
    return table.attach("time", np.concatenate([np.empty(0), *parts])), kind


def _refuse_joined_names(table: Table, role: str, names: Sequence[str]) -> None:
    """Refuses one name, such as "firm,year", that stands for several columns."""
    for name in names:
        parts = [part.strip() for part in re.split("[,+]", name)]
        if parts[1:] and not table.has(name) and all(map(table.has, parts)):
            raise LinealError(
                f"There is no column {quoted(name)}. For several, give {option(role, parts)}."
            )


def _refuse_many_names(table: Table, cluster: Any) -> None:
    """A list is a label for each row, unless it reads as a list of the table's columns."""
    if not isinstance(cluster, list | tuple) or len(cluster) > len(table.header) + MOST_CLUSTERS:
        return
    names = {name for name in cluster if isinstance(name, str)}
    if len(names) == len(cluster) and any(map(table.has, names)):
        raise LinealError(
            f"{option('cluster')} names {len(names)} columns ({listed(map(quoted, cluster))}), and "
            f"takes at most {MOST_CLUSTERS}. Leave out any whose groups lie within another's."
        )


def _group_numbers(
    rows: BatchSource, name: str, kind: ColumnType, design: Design, table: Table
) -> Ints:
    def labels(batch: Batch) -> Labels:
        met = design.meets(batch)
        # The fit drops a row that lacks one of its keys, such as its cluster.
        if name not in design.keys and (gaps := batch.missing(name) & met).any():
            raise LinealError(
                f"{batch.where(int(gaps.argmax()))}, column {quoted(name)}: the group is "
                "missing. Give every row one."
            )
        codes, values = batch.labels.get(name) or labels_of_numbers(batch.numbers[name])
        return design.matchable(Labels(np.where(met, codes, -1), values))

    numbers: dict[str, int] = {}
    parts = []
    judged = {each: design.types[each] for each in design.where.columns} if design.where else {}
    for found in rows.map({name: kind} | judged, labels):
        for label in found.values:
            numbers.setdefault(label, len(numbers))
        parts.append(recode(found, numbers))
    groups = np.concatenate(parts)
    if kind.kind == "label":
        used = np.flatnonzero(np.bincount(groups + 1)[1:])
        check_ids(name, Texts.of(numbers).take(used), kind, table)
    # A row that the condition leaves out joins the first group, and so takes up no fold.
    return np.where(groups < 0, groups[(groups >= 0).argmax()], groups)
