"""`Model.importance`: how much each input column moves the fit.

Hold a row's other columns, and let this one run over its values in the data. The importance is
the standard deviation of the fit, in the root mean square over the rows.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lineal.data.opening import can_be_read_again
from lineal.errors import LinealError, counted, quoted, warn
from lineal.fitted.statistics import Fitted
from lineal.formula.parser import Node
from lineal.linalg.arrays import Array, Floats, Ints, is_sparse
from lineal.prediction.new_data import Request, map_new_rows
from lineal.prediction.new_rows import NewRows
from lineal.prediction.predictor import Predictor
from lineal.questions.interactions import (
    Interaction,
    Product,
    Sides,
    as_products,
    coefficient_tables,
)
from lineal.questions.permutation import DistinctRows, Permutation
from lineal.questions.scatter import Scatter
from lineal.questions.tally import Tally
from lineal.questions.term_parts import TermParts


class _Sums(NamedTuple):
    alone: Scatter  # of what each input adds through the terms that hold no other
    sides: dict[str, Sides]
    sample: DistinctRows | None

    def merged(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.alone.merged(other.alone),
            {name: sides.merged(other.sides[name]) for name, sides in self.sides.items()},
            self.sample.merged(other.sample) if self.sample and other.sample else None,
        )


class _OfArray:
    """Finds importances where each column is a term, and so needs only its own scatter."""

    def __init__(self, model: Fitted) -> None:
        self._sizes = np.abs(np.nan_to_num(model.solution.coef[model.design.intercept :]))

    def sums(self, rows: NewRows, used: Ints | slice, counts: Floats | None) -> _Sums:
        block = rows.block.take(used)
        if is_sparse(block.numbers):
            return _Sums(Scatter.of_sparse(block.numbers), {}, None)
        tiles = block.tiles(len(self._sizes) + 1)
        found = (Scatter.of(np.ascontiguousarray(tile.numbers.T), tile.counts) for tile in tiles)
        return _Sums(functools.reduce(Scatter.merged, found), {}, None)

    def importances(self, sums: _Sums) -> Floats:
        return self._sizes * sums.alone.deviation


class _OfFormula:
    """Sorts the terms by how they hold each column: alone, in a product, or inseparably."""

    def __init__(self, model: Fitted) -> None:
        self._model, self._split, design = model, TermParts(model), model.design
        self._places = {name: place for place, name in enumerate(design.inputs)}
        self._alone: list[tuple[int, int]] = []  # a part, and its input
        self._inseparable: set[str] = set()
        products: dict[str, list[Product]] = {}
        for part, (columns, variables, table) in enumerate(self._terms(), 1):
            if len(columns) == 1:
                self._alone.append((part, self._places[columns.pop()]))
            elif table is None or table.any():
                if table is None or (found := as_products(variables, table)) is None:
                    self._inseparable |= columns
                    continue
                for product in found:
                    for name in {name for v in product.variables for name in v.columns}:
                        products.setdefault(name, []).append(product)
        products = {n: each for n, each in products.items() if n not in self._inseparable}
        self._variables = {v for each in products.values() for p in each for v in p.variables}
        self._interactions = {name: Interaction(name, each) for name, each in products.items()}

    def _terms(self) -> Iterator[tuple[set[str], tuple[Node, ...], Floats | None]]:
        """Yields the columns, variables and coefficients of each part after the baseline."""
        design = self._model.design
        tables = coefficient_tables(design, np.nan_to_num(self._model.solution.coef))
        for term, table in (*tables.items(), *(((o,), np.ones(1)) for o in design.offsets)):
            yield {name for variable in term for name in variable.columns}, term, table
        for names in design.absorbed:
            yield set(names), (), None

    def _values(self, variable: Node, rows: NewRows) -> Array:
        design, count = self._model.design, len(rows.block)
        if variable in design.factors:
            return rows.block.codes[design.factors.index(variable)]
        values = design.evaluate(variable, rows.filled or rows.batch)
        return values if values.ndim == 2 else np.broadcast_to(values, count)[:, None]

    def sums(self, rows: NewRows, used: Ints | slice, counts: Floats | None) -> _Sums:
        design, parts = self._model.design, self._split(rows)[:, used]
        alone = np.zeros((len(self._places), parts.shape[1]))
        for part, place in self._alone:
            alone[place] += parts[part]
        values = {variable: self._values(variable, rows)[used] for variable in self._variables}
        sides = {
            name: interaction.sides(values, alone[self._places[name]], counts)
            for name, interaction in self._interactions.items()
        }
        sample = None
        if self._inseparable:
            batch = rows.batch if isinstance(used, slice) else rows.batch.take(used)
            sample = DistinctRows.of(
                batch, counts, None if design.counts in design.inputs else design.counts
            )
        return _Sums(Scatter.of(alone, counts), sides, sample)

    def importances(self, sums: _Sums) -> Floats:
        found = sums.alone.deviation
        for name, sides in sums.sides.items():
            found[self._places[name]] = sides.deviation
        if sums.sample:
            permutation = Permutation(self._model, sums.sample)
            for name in self._inseparable:
                found[self._places[name]] = permutation.deviation(name)
        return found


def importance(predictor: Predictor, data: Any, selected: bool = True) -> pl.DataFrame:
    """Returns each input column and its importance, largest first.

    If `selected`, only the rows that meet the model's condition count, unless none does.
    """
    model, design = predictor.model, predictor.model.design
    plan = _OfArray(model) if design.by_position else _OfFormula(model)

    def run(rows: NewRows) -> tuple[_Sums | None, Tally]:
        predictor.fitted(rows)
        counts, met = rows.block.counts, np.ones(len(rows.block), bool)
        if rows.unmet is not None:
            met = ~rows.unmet
        if counts is not None:
            rows.refuse(np.isnan(counts), f"missing value in {quoted(design.counts)}")
        lost = np.zeros_like(met) if rows.refused is None else rows.refused & met
        usable = met & ~lost if counts is None else met & ~lost & (counts > 0)
        used = slice(None) if usable.all() else np.flatnonzero(usable)
        counts = None if counts is None else counts[used]
        sums = plan.sums(rows, used, counts) if usable.any() else None
        tally = Tally()
        tally.add("met", met)
        tally.add("lost", lost, rows)
        return sums, tally

    total, tally = None, Tally()
    request = Request(counted=design.counts is not None, selected=selected and bool(design.where))
    for sums, more in map_new_rows(design, data, run, request):
        total = total.merged(sums) if total and sums else total or sums
        tally = tally.merged(more)
    lost, reason = tally.rows["lost"], tally.first.get("lost")
    if selected and design.where and not tally.rows["met"]:
        text = f"No row meets the model's condition, {design.where.text}"
        if not can_be_read_again(data):
            raise LinealError(f"{text}. To use all the rows, pass them as a file or a frame.")
        warn(f"{text}, so importance is over all of them.")
        return importance(predictor, data, selected=False)
    if total is None:
        why = f" (the first: {reason})" if reason else ""
        raise LinealError(f"Importance needs rows that can be predicted, and there are none{why}.")
    if lost:
        warn(
            f"Importance leaves out {counted(lost, 'row')} that could not be predicted "
            f"(the first: {reason})."
        )
    sizes = plan.importances(total)
    order = np.argsort(-sizes, kind="stable")  # and not by Polars, whose threads a fork loses
    names = pl.Series([design.inputs[i] for i in order], dtype=pl.String)
    return pl.DataFrame({"column": names, "importance": sizes[order]})
