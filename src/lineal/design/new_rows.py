"""Rows to predict: every one becomes numbers, and those that cannot be priced say why."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.blocks import Block, Result
from lineal.design import functions
from lineal.design.array_rows import ArrayDesign
from lineal.design.design import Design, title
from lineal.design.levels import recode
from lineal.design.syntax import Node
from lineal.design.tally import weightless_rows
from lineal.errors import LinealError, counted, listed, quoted, warn
from lineal.execution.cluster import is_dask
from lineal.execution.threads import ordered_map
from lineal.numerics.arrays import Floats, Ints, Mask
from lineal.sources import arrays
from lineal.sources.batch import Batch, ColumnType, Labels

if TYPE_CHECKING:
    import polars as pl

    from lineal.sources.table import Table

_UNSEEN = -2


class RowNotes:
    """The first thing that was noted of each row."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.texts: list[str | None] = [None]

    @cached_property
    def codes(self) -> Ints:
        return np.zeros(self.rows, np.int32)

    def add(self, rows: Mask, text: str) -> None:
        self.add_each(rows, np.zeros(self.rows, np.int32), [text])

    def add_each(self, rows: Mask, which: Ints, texts: Sequence[str]) -> None:
        fresh = rows & (self.codes == 0)
        self.codes[fresh] = which[fresh] + len(self.texts)
        self.texts += texts

    def series(self) -> "pl.Series":
        import polars as pl

        if len(self.texts) == 1:
            return pl.Series("note", dtype=pl.String).clear(self.rows)
        return pl.Series("note", self.texts, pl.String).gather(self.codes)


@dataclass
class NewRows:
    block: Block  # its weights are NaN where unknown
    notes: RowNotes
    unpriced: Mask | None = None
    kept: dict[str, Any] = field(default_factory=dict)
    averaged: Mask | np.bool_ = np.False_  # priced although a level is unseen
    where: Callable[[int], str] = str  # names a row; slow, and only while the source is open
    batch: Batch | None = None  # a table's columns, as they were read

    def refuse(self, rows: Mask, text: str | None = None) -> None:
        if rows.any():
            if text:
                self.notes.codes[rows if self.unpriced is None else rows & ~self.unpriced] = 0
                self.notes.add(rows, text)
            self.unpriced = rows if self.unpriced is None else self.unpriced | rows


@dataclass(frozen=True)
class Request:
    """What is wanted beside the predictors."""

    weighted: bool = False
    weights: Any = None  # a column's name or an array, instead of the model's own column
    keep: Sequence[str] = ()
    observed: bool = False  # the target, and the weights of a weighted model, must be there
    y: Any = None  # a column's name or an array, instead of the target's own column
    client: Any = None


def map_new_rows(
    design: Design | ArrayDesign, data: Any, function: Callable[[NewRows], Result], request: Request
) -> Iterator[Result]:
    """Rows of an array come unchecked: a value that is not finite shows in the result."""
    with open_new_rows(design, data, function, request) as results:
        yield from results


@contextmanager
def open_new_rows(
    design: Design | ArrayDesign, data: Any, function: Callable[[NewRows], Result], request: Request
) -> Iterator[Iterator[Result]]:
    """`map_new_rows`, with the source held open after the last result, to name rows."""
    if isinstance(design, ArrayDesign):
        if arrays.is_array(data):
            yield _map_array(design, data, function, request)
            return
        design = _by_names(design)
    elif arrays.is_array(data) and not all(re.fullmatch("x[0-9]+", n) for n in design.inputs):
        raise LinealError(
            f"This model finds its columns by name ({listed(map(quoted, design.inputs))}), and an "
            "array has no names. Pass a data frame or a dict of columns."
        )
    elif arrays.is_array(data) and design.formula in ("y ~ .", "y ~ 0 + ."):
        _check_width(arrays.matrix(data).shape[1], len(design.inputs))
    if is_dask(data) and not hasattr(data, "columns") and data.ndim == 2:
        _check_width(data.shape[1], len(design.inputs))
    from lineal.sources.opening import open_table

    with open_table(data, design.inputs, request.client) as table:
        types = {name: design.types[name] for name in design.inputs}
        weights = _weight_column(design, table, request)
        if weights is not None:
            types.setdefault(weights, design.types.get(weights, ColumnType("number")))
        elif request.observed and request.weighted:
            raise _no_weights()
        target = _target_columns(design, table, request.y) if request.observed else {}
        for name in target.values():
            types.setdefault(name, design.types.get(name, ColumnType("number")))
        encode = Encoder(design, weights, target)
        results = table.map(types, lambda batch: function(encode(batch)), request.keep)
        with closing(results):
            yield results
        for note in table.notes:
            warn(note)
        if table.blank_rows:
            warn(
                f"Skipped {counted(table.blank_rows, 'row')} of {table.name} with only separators."
            )


def _weight_column(design: Design, table: "Table", request: Request) -> str | None:
    if isinstance(request.weights, str):
        return request.weights
    if request.weights is not None:
        return table.attach("weights", arrays.vector(request.weights, "weights"))
    return (
        design.weights
        if request.weighted and design.weights and table.has(design.weights)
        else None
    )


def _no_weights() -> LinealError:
    return LinealError(
        "This model was fitted with weights, and the data comes without. Pass them as weights= "
        "(--weights COLUMN)."
    )


def _target_columns(design: Design, table: "Table", y: Any) -> dict[str, str]:
    """For each column that the target is made of, the one that holds it here."""
    names = design.target.columns
    if y is None:
        if absent := [name for name in names if not table.has(name)]:
            raise LinealError(
                f"Residuals need the target, and {table.name} has no column {quoted(absent[0])}. "
                "Use the data that the model was fitted on, or pass the values as y."
            )
        return {name: name for name in names}
    if len(names) > 1:
        raise LinealError(
            f"y cannot stand for {design.target.text}, which has several columns. Leave y out."
        )
    return {names[0]: y if isinstance(y, str) else table.attach("y", arrays.vector(y, "y"))}


def _by_names(design: ArrayDesign) -> Design:
    names = design.names[design.intercept :]
    terms = [(Node("name", name),) for name in names]
    types = dict.fromkeys(names, ColumnType("number"))
    return Design(design.formula, design.target, design.intercept, terms, types)


def _map_array(
    design: ArrayDesign, data: Any, function: Callable[[NewRows], Result], request: Request
) -> Iterator[Result]:
    numbers = arrays.matrix(data)
    count, width = numbers.shape
    _check_width(width, design.width)
    if request.keep or isinstance(request.weights, str):
        raise LinealError(
            "An array has no named columns for keep or weights to name. Pass a table."
        )
    weights = target = None
    if request.observed:
        if request.y is None or isinstance(request.y, str):
            raise LinealError("Residuals need the target. Pass it as an array, in y.")
        if request.weighted and request.weights is None:
            raise _no_weights()
        target = arrays.vector(request.y, "y", count)
    if request.weights is not None:
        given = np.asarray(arrays.vector(request.weights, "weights", count), np.float64)
        weights = _known_weights(given, "weights", _array_row)

    def run(rows: slice) -> Result:
        block = Block(numbers[rows], np.empty(0), None if weights is None else weights[rows])
        if target is not None:
            block.target = np.asarray(target[rows], np.float64)
        return function(
            NewRows(block, RowNotes(len(block)), where=lambda row: _array_row(rows.start + row))
        )

    return ordered_map(run, arrays.row_ranges(count, arrays.cells_in_a_row(numbers)))


def _check_width(width: int, fitted: int) -> None:
    if width != fitted:
        raise LinealError(
            f"X has {counted(width, 'column')}, and the model was fitted on {fitted:,}. "
            "Pass the same columns in the same order."
        )


def _array_row(row: int) -> str:
    return f"Row {row} (counting from 0)"


def _known_weights(weights: Floats, name: str, where: Callable[[int], str]) -> Floats:
    return np.where(weightless_rows(weights, name, where) | np.isinf(weights), np.nan, weights)


class Encoder:
    def __init__(self, design: Design, weights: str | None, target: dict[str, str]) -> None:
        self.design, self.weights, self.target = design, weights, target

    def __call__(self, batch: Batch) -> NewRows:
        design, imputing, given = self.design, self.design.fills is not None, batch
        batch = design.imputed(batch)
        values = design.values(batch)
        labels = [design.labels(factor, batch, values) for factor in design.factors]
        codes = [self._codes(each, index) for index, each in enumerate(labels)]
        # One past a factor's last level stands the average of its levels.
        averaging = bool(design.shares)
        stand_ins = [len(levels) * averaging for levels in design.levels]
        usable = [np.where(each < 0, s, each) for each, s in zip(codes, stand_ins, strict=True)]
        block = design.block(batch.rows, values, usable)
        if self.weights is not None:
            block.weights = _known_weights(given.numbers[self.weights], self.weights, batch.where)
        if self.target:
            columns = {name: given.numbers[source] for name, source in self.target.items()}
            block.target = functions.evaluate(design.target, columns, design.learned)
        rows = NewRows(block, RowNotes(batch.rows), kept=batch.kept, where=batch.where, batch=given)
        for name in filter(batch.gappy.__contains__, design.inputs):
            if not imputing:
                rows.refuse(batch.missing(name), f"missing value in {quoted(name)}")
            if name in batch.numbers:
                rows.refuse(np.isinf(batch.numbers[name]), f"infinite value in {quoted(name)}")
        for variable, computed in values.items():
            if variable.kind != "name":
                finite = np.isfinite(computed)
                finite = finite if finite.ndim == 1 else np.asarray(finite.all(axis=1))
                rows.refuse(~finite, f"undefined value of {variable.text}")
        for factor, found, numbers in zip(design.factors, labels, codes, strict=True):
            if (unseen := numbers == _UNSEEN).any():
                outcome = ": priced at the average of the levels" * averaging
                texts = [
                    f"unseen level {quoted(v)} of {title(factor)}{outcome}" for v in found.values
                ]
                rows.notes.add_each(unseen, found.codes, texts)
                if averaging:
                    rows.averaged = rows.averaged | unseen
                else:
                    rows.refuse(unseen)
        for name in filter(given.gappy.__contains__, design.inputs if imputing else ()):
            rows.notes.add(given.missing(name), f"imputed a missing value in {quoted(name)}")
        return rows

    def _codes(self, labels: Labels, factor: int) -> Ints:
        if self.design.merge_case:
            labels = Labels(labels.codes, [value.casefold() for value in labels.values])
        return recode(labels, self.design.level_numbers[factor], _UNSEEN)
