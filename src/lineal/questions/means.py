"""Adjusted means, and their differences in pairs, as emmeans gives them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lineal.errors import LinealError, check_choice, option, quoted
from lineal.estimators.retransformation import Inverse
from lineal.fitted.combinations import combine, estimates, products
from lineal.fitted.names import plain_name
from lineal.fitted.statistics import Fitted
from lineal.formula.parser import Node
from lineal.inference.distributions import t_multiplier
from lineal.linalg.arrays import Floats, Ints
from lineal.prediction.absorbed import NULL_ROUNDING
from lineal.prediction.predictor import Predictor
from lineal.questions import margin_tables as tables
from lineal.questions import studentized_range
from lineal.questions.focal import FocalVariables, names
from lineal.questions.reference_grid import Grid, reference_grid

_NO_ERRORS = "a mean has no error beside absorbed effects, though contrasts have"
_UNIDENTIFIED = "the fit does not identify the level of a mean, which the absorbed effects share"


class _Question(NamedTuple):
    columns: list[Node]
    by: list[Node]
    grid: Grid
    note: str | None


def _question(
    predictor: Predictor, data: Any, column: str | Sequence[str], by: str | Sequence[str]
) -> _Question:
    focals = FocalVariables(predictor.model.design)
    columns, groups = ([focals.find(name)[0] for name in names(each)] for each in (column, by))
    if not columns:
        raise LinealError("Name the column at whose levels to take the means.")
    for focal in (asked := [*columns, *groups]):
        if asked.count(focal) > 1:
            raise LinealError(f"{quoted(plain_name(focal))} is named twice. Name it once.")
        if not set(focal.columns).isdisjoint(focals.design.absorbed_columns):
            raise LinealError(
                f"{quoted(plain_name(focal))} is absorbed, so there are no means at its levels. "
                f"Ask for effects, with {option('by', plain_name(focal))}."
            )
    grid = reference_grid(predictor, focals, data, asked)
    return _Question(columns, groups, grid, tables.joined(map(focals.note_on_lags, columns)))


def _fits(model: Fitted, grid: Grid) -> tuple[Floats, list[str | None]]:
    """Returns the means on the formula's scale, and why any is NaN."""
    if not (effects := model.design.effects):
        fit, _, notes = combine(model, grid.matrix, constant=grid.offset)
        return fit, [n if math.isnan(f) else None for f, n in zip(fit, notes, strict=True)]
    # The absorbed levels count equally, as those of any other category do.
    fit = products(model, grid.matrix) + grid.offset + sum(e.estimates.mean() for e in effects.each)
    gaps = grid.matrix @ effects.null + sum(each.null.mean() for each in effects.each)
    sizes = np.abs(grid.matrix) @ np.abs(effects.null)
    known = np.abs(gaps) <= effects.slack + NULL_ROUNDING * sizes
    return np.where(known, fit, np.nan), [None if each else _UNIDENTIFIED for each in known]


@np.errstate(all="ignore")
def _undone(model: Fitted, inverse: Inverse | None, fit: Floats) -> tuple[Floats, Floats]:
    """Returns the means in the units asked for, and a column of their derivatives in the fit."""
    if inverse is None:
        return fit, np.ones((len(fit), 1))
    return inverse.mean(fit, model.correction), tables.rate(inverse, fit, model.correction)[:, None]


def means(
    predictor: Predictor,
    data: Any,
    column: str | Sequence[str],
    by: str | Sequence[str] = (),
    level: float = 0.95,
    scale: str = "target",
) -> pl.DataFrame:
    """Returns a row for each level in each group: `column`, `by`, and the mean's estimate."""
    model, inverse = predictor.model, tables.checked_inverse(predictor, level, scale)
    columns, groups, grid, note = _question(predictor, data, column, by)
    fit, reasons = _fits(model, grid)
    values, rates = _undone(model, inverse, fit)
    if model.design.absorbed:
        table = estimates(model, np.zeros_like(grid.matrix), level, values=values)
        table = tables.withdrawn(table, [_NO_ERRORS] * len(fit), tables.NUMBERS[1:])
    else:
        table = estimates(model, rates * grid.matrix, level, values=values)
    table = tables.noted(tables.withdrawn(table, reasons), note, "estimate")
    return tables.labelled(
        table, list(zip(map(plain_name, columns + groups), grid.levels, strict=True))
    )


def contrasts(
    predictor: Predictor,
    data: Any,
    column: str | Sequence[str],
    by: str | Sequence[str] = (),
    adjust: str = "tukey",
    level: float = 0.95,
    scale: str = "target",
) -> pl.DataFrame:
    """Returns a row for each pair of levels in each group: contrast, `by`, and its estimate."""
    model, inverse = predictor.model, tables.checked_inverse(predictor, level, scale)
    check_choice("adjust", adjust, ("tukey", "holm", "none"))
    columns, groups, grid, note = _question(predictor, data, column, by)
    labels = list(zip(*grid.levels[: len(columns)], strict=True))
    size = len(set(labels))
    starts = np.arange(0, len(labels), size)[:, None]
    earlier, later = ((starts + each).ravel() for each in np.triu_indices(size, 1))
    pairs = _Pairs(model, earlier, later, len(starts), adjust, level)
    table = on_formula = pairs.table(grid.matrix, grid.offset, None)
    if inverse:
        fit, reasons = _fits(model, grid)
        values, rates = _undone(model, inverse, fit)
        # Absorbed effects move with the coefficients, so as to keep the level of the fit.
        matrix = grid.matrix - grid.matrix.mean(axis=0) if model.design.absorbed else grid.matrix
        table = pairs.table(rates * matrix, np.zeros(len(fit)), values)
        each = zip(tables.refusals(on_formula), earlier.tolist(), later.tolist(), strict=True)
        table = tables.withdrawn(table, [why or reasons[a] or reasons[b] for why, a, b in each])
        if model.design.absorbed:
            table = tables.noted(table, tables.GIVEN_EFFECTS, "se")
    table = tables.with_percent(table, on_formula, predictor.inverse)
    table = tables.noted(table, note, "estimate")
    texts = list(map(", ".join, labels))
    named = [
        f"{texts[a]} - {texts[b]}" for a, b in zip(earlier.tolist(), later.tolist(), strict=True)
    ]
    within = zip(groups, grid.levels[len(columns) :], strict=True)
    more = [(plain_name(focal), [levels[a] for a in earlier.tolist()]) for focal, levels in within]
    return tables.labelled(table, [("contrast", named), *more])


class _Pairs(NamedTuple):
    """Differences of means in pairs. Those of a group that can be tested are one family."""

    model: Fitted
    earlier: Ints
    later: Ints
    families: int
    adjust: str
    level: float

    @np.errstate(all="ignore")
    def table(self, matrix: Floats, offset: Floats, values: Floats | None) -> pl.DataFrame:
        def piece(run: slice) -> pl.DataFrame:
            a, b = self.earlier[run], self.later[run]
            given = None if values is None else values[a] - values[b]
            rows, constant = matrix[a] - matrix[b], offset[a] - offset[b]
            return estimates(self.model, rows, self.level, values=given, constant=constant)

        table = pl.concat(map(piece, tables.pieces(len(self.earlier), matrix.shape[1])))
        return table if self.adjust == "none" else self._adjusted(table)

    def _adjusted(self, table: pl.DataFrame) -> pl.DataFrame:
        estimate, se, t, p = (table[name].to_numpy().copy() for name in tables.NUMBERS[:4])
        df = self.model.df_tests
        multipliers = np.full(len(t), t_multiplier(self.level, df))
        for family in np.arange(len(t)).reshape(self.families, len(t) // self.families):
            if len(tested := family[np.isfinite(t[family])]) < 2:
                continue
            if self.adjust == "tukey":
                count = len(np.union1d(self.earlier[tested], self.later[tested]))
                p[tested] = studentized_range.tail(math.sqrt(2) * np.abs(t[tested]), count, df)
                critical = studentized_range.critical_value(self.level, count, df)
                multipliers[tested] = critical / math.sqrt(2)
            else:  # Holm's steps give no limits, so those are Bonferroni's
                rising = tested[np.argsort(p[tested], kind="stable")]
                steps = np.maximum.accumulate(p[rising] * np.arange(len(rising), 0, -1))
                p[rising] = np.minimum(steps, 1.0)
                multipliers[tested] = t_multiplier(1 - (1 - self.level) / len(tested), df)
        reach = multipliers * se
        return tables.changed(table, {"p": p, "lower": estimate - reach, "upper": estimate + reach})
