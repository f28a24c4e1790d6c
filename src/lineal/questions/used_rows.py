"""One pass over the rows that a fit would use, with their weights and their groups."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lineal.data import arrays
from lineal.data.batch import Batch, ColumnType, Labels, Result, clean_label, labels_of_numbers
from lineal.data.opening import open_table
from lineal.design.design import Design
from lineal.design.levels import MISSING_LEVEL, in_order
from lineal.design.needs import lack_key, needs_of
from lineal.errors import LinealError, counted, quoted, warn
from lineal.execution.forks import needs_polars, polars_is_lost
from lineal.formula import functions
from lineal.formula.evaluation import Scope
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, Ints, Mask, is_sparse
from lineal.linalg.block import Block
from lineal.prediction.new_data import Request, held_open, map_new_rows
from lineal.prediction.new_rows import NewRows
from lineal.prediction.predictor import Predictor
from lineal.prediction.records import as_columns
from lineal.questions.tally import Tally

Group = tuple[str, ...]  # a label for each column of `by`
_Orders = Mapping[str, tuple[str, ...] | None]  # the order that the data stores for each of them


class _MatrixColumns(Mapping[str, Floats]):
    """An array's columns as x1, x2 and so on. A sparse one is filled in a column at a time."""

    def __init__(self, matrix: Any, names: Sequence[str]) -> None:
        self._matrix = matrix.tocsc() if is_sparse(matrix) else matrix
        self._places = {name: place for place, name in enumerate(names)}

    def __getitem__(self, name: str) -> Floats:
        place = self._places[name]
        column = self._matrix[:, place : place + 1]
        return np.asarray(column.toarray() if is_sparse(column) else column, np.float64)[:, 0]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


@dataclass(frozen=True)
class UsedRows:
    """The rows of a batch that a fit would use."""

    block: Block
    scope: Scope  # with any missing values imputed
    fit: Floats  # on the formula's scale
    counts: Floats
    weights: Floats | None  # times the counts; None if the model has weights and the rows none
    groups: Ints  # each row's place among `labels`
    labels: list[Group]
    types: list[ColumnType]  # of the columns of `by`, which order their labels

    def observed(self, name: str) -> Mask | slice:
        """Returns the rows in which a column was not imputed."""
        gaps = self.scope.numbers.get(functions.gap_key(name))
        return slice(None) if gaps is None else gaps == 0


def map_used_rows(
    predictor: Predictor, data: Any, function: Callable[[UsedRows], Result], by: Sequence[str] = ()
) -> Iterator[Result]:
    """Yields the function's result for each batch that has such rows, and raises if none has.

    The target, the weights, the counts and the condition each count where the data has them.
    """
    design = predictor.model.design
    keep = [name for name in by if name not in design.inputs]
    reader = design if design.weights is None else replace(design, weights=None)
    found, left_out = False, Tally()
    with _opened(design, data, keep) as table:
        request, orders = Request(keep=keep), {}
        if not arrays.is_array(table):
            observed = all(map(table.has, design.target.columns))
            also = list(filter(None, [design.weights]))
            request = Request(keep=keep, observed=observed, also=also, counted=True, selected=True)
            orders = {name: table.stored_order(name) for name in filter(table.has, keep)}
        run = partial(_run, predictor, function, {name: orders.get(name) for name in by})
        for results, lost in map_new_rows(reader, table, run, request):
            left_out = left_out.merged(lost)
            found = found or bool(results)
            yield from results
    count = left_out.rows["lost"]
    lost_rows = f"{counted(count, 'row')} (the first: {left_out.first.get('lost')})"
    if not found:
        why = f"it cannot use {lost_rows}" if count else "none is left to average over"
        raise LinealError(f"The data has no rows for this model: {why}. Pass rows like its own.")
    if count:
        warn(f"The averages leave out {lost_rows}.")


def _opened(design: Design, data: Any, keep: Sequence[str]) -> AbstractContextManager[Any]:
    if design.shifts or arrays.is_array(data):
        return held_open([design], data, {name: name for name in keep})
    return open_table(as_columns(data, [*design.types, *keep]), design.inputs)


@np.errstate(all="ignore")  # a value that is not finite shows in the result
def _run(
    predictor: Predictor, function: Callable[[UsedRows], Result], by: _Orders, rows: NewRows
) -> tuple[list[Result], Tally]:
    model, batch, block = predictor.model, rows.batch, rows.block
    design, fit = model.design, predictor.fitted(rows)
    counts = batch.numbers.get(design.counts or "", np.ones(batch.rows))
    weights = _weights(design, batch, counts) if model.weighted else counts
    used, lost = _usable(design, rows, counts if weights is None else weights)
    if not used.any():
        return [], lost
    if design.fills is not None and batch.gappy and batch.matrix is None:
        batch = design.encode(batch).batch
    scope = _scope(design, batch)
    columns = [_labels(design, rows.batch, scope, name, order) for name, order in by.items()]
    labels = [each for each, _ in columns]
    if not used.all():
        kept = np.flatnonzero(used)
        scope, block, fit = _scope(design, batch.take(kept)), block.take(kept), fit[kept]
        counts, weights = counts[kept], None if weights is None else weights[kept]
        labels = [each.take(kept) for each in labels]
    groups, types = _grouped(labels, len(fit)), [kind for _, kind in columns]
    return [function(UsedRows(block, scope, fit, counts, weights, *groups, types))], lost


def _scope(design: Design, batch: Batch) -> Scope:
    scope = design.scope(batch)
    if batch.matrix is None:
        return scope
    return scope._replace(numbers=_MatrixColumns(batch.matrix, design.inputs))


def _weights(design: Design, batch: Batch, counts: Floats) -> Floats | None:
    weights = batch.numbers.get(design.weights or "")
    return None if weights is None else weights * counts


def _usable(design: Design, rows: NewRows, weights: Floats) -> tuple[Mask, Tally]:
    """Returns the rows to use, and tells of those that were wanted and have a fault."""
    batch = rows.batch
    for shift in needs_of([design.target], design).shifts:
        if lack_key(shift) in batch.numbers:
            rows.refuse_first(shift)
    for name in filter(batch.gappy.__contains__, functions.reads(design.target)):
        rows.refuse(batch.missing(name), f"missing value in {quoted(name)}")
    rows.refuse(~(weights >= 0) | (weights == math.inf), "missing, negative or infinite weight")
    if isinstance(rows.averaged, np.ndarray):
        rows.refuse(rows.averaged, "unseen level")
    used, tally = weights > 0, Tally()
    if rows.refused is None:
        return used, tally
    by_design = rows.first if rows.unmet is None else rows.first | rows.unmet
    tally.add("lost", rows.refused & ~by_design & (weights != 0), rows)
    return used & ~rows.refused, tally


def _labels(
    design: Design, batch: Batch, scope: Scope, name: str, order: tuple[str, ...] | None
) -> tuple[Labels, ColumnType]:
    if name in design.inputs:
        kind = design.types[name]
        if name not in batch.labels:
            values = batch.numbers.get(name, scope.numbers[name])
            return labels_of_numbers(values, kind.kind), kind
        labels = batch.labels[name]
        for index, factor in enumerate(design.factors):
            if functions.bare(factor) == Node("name", name):
                levels = design.levels[index]
                codes = np.maximum(design.known_codes(index, labels), -1)
                return Labels(codes, levels), replace(kind, order=tuple(levels))
        return design.matchable(labels), kind
    return _labels_of_series(batch.kept[name], order)


def _labels_of_series(series: Any, order: tuple[str, ...] | None) -> tuple[Labels, ColumnType]:
    import polars as pl

    if series.dtype.is_float():
        return labels_of_numbers(series.cast(pl.Float64).to_numpy()), ColumnType("number")
    if polars_is_lost():
        raise needs_polars(f"Grouping by {quoted(series.name)}", "Ask in the parent process")
    distinct = series.drop_nulls().unique()
    codes = series.replace_strict(distinct, range(len(distinct)), default=-1, return_dtype=pl.Int32)
    texts = [clean_label(str(value)) or MISSING_LEVEL for value in distinct]
    if series.dtype == pl.Datetime:  # pandas holds a plain date as midnight
        texts = [text.removesuffix(" 00:00:00") for text in texts]
    return Labels(codes.fill_null(-1).to_numpy(), texts), ColumnType("label", order=order)


def _grouped(columns: Sequence[Labels], rows: int) -> tuple[Ints, list[Group]]:
    groups, labels = np.zeros(rows, np.intp), list[Group]([()])
    for codes, values in columns:
        texts = [MISSING_LEVEL, *values]
        cells = groups * len(texts) + codes + 1
        if len(labels) * len(texts) <= 4 * rows:  # which saves a sort
            occurs = np.bincount(cells) > 0
            present, groups = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[cells]
        else:
            present, groups = np.unique(cells, return_inverse=True)
        pairs = (divmod(cell, len(texts)) for cell in present.tolist())
        labels = [(*labels[earlier], texts[code]) for earlier, code in pairs]
    return groups, labels


def in_level_order(groups: Sequence[Group], types: Sequence[ColumnType]) -> list[Group]:
    """Sorts groups as a fit orders the levels of each column."""
    ranks = []
    for labels, kind in zip(zip(*groups, strict=True), types, strict=True):
        ranks.append({label: i for i, label in enumerate(in_order(labels, kind, None, False))})
    return sorted(groups, key=lambda group: [r[g] for r, g in zip(ranks, group, strict=True)])
