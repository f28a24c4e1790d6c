"""Each row's residual, leverage and influence."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.design.design import Design
from lineal.errors import counted, quoted, warn
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import EPSILON, Floats, Ints
from lineal.linalg.block import Block
from lineal.prediction.new_data import Request, map_new_rows
from lineal.prediction.new_rows import NewRows
from lineal.prediction.predictor import Predictor

if TYPE_CHECKING:
    import polars as pl


COLUMNS = ("fitted", "residual", "leverage", "studentized", "cooks_distance")
OVER_SPREAD = "over_spread"  # with `spread=`: the residual over its own sigma, or NaN

_LEVERAGE_SLACK = 1e-10  # the accuracy that the solver promises

Values = dict[str, Any]  # arrays of one length


@dataclass
class Totals:
    """Sums that tell whether these are the rows that the model was fitted on."""

    rows: int = 0
    residual: float = 0.0  # sums of weighted squares, in units of `Influence.unit`
    target: float = 0.0

    def add(self, values: Values) -> None:
        scaled, size, counts = values["scaled"], values["size"], values.get("count")
        self.rows += len(scaled) if counts is None else int(counts.sum())
        self.residual += float(scaled @ (scaled if counts is None else scaled * counts))
        self.target += float(size @ (size if counts is None else size * counts))


class Influence:
    """Computes the residuals, leverages, studentized residuals and Cook's distances of rows."""

    def __init__(self, model: Fitted) -> None:
        self.model, self._predictor = model, Predictor(model)
        self.expected = model.estimated.typical_error.size
        # Residuals are divided by this before any power is taken, so that none overflows.
        self.unit = model.sigma if model.sigma > 0 else self.expected or 1.0

    @np.errstate(all="ignore")
    def __call__(self, rows: NewRows) -> tuple[Ints, Block, Values]:
        """Which rows are usable, and their numbers and measures.

        Those of a row with a count are of one of its copies.
        """
        fitted, block = self._predictor.fitted(rows), rows.block
        weights = np.ones(len(block)) if block.weights is None else block.weights
        if block.counts is not None:
            weights = weights / block.counts  # NaN for a count of 0
        residual = block.target - fitted
        sigmas = self._predictor.sigmas(rows, fitted) if self._predictor.sigmas else None
        used = np.flatnonzero(np.isfinite(residual * weights) & ~rows.averaged)
        if len(used) < len(block):
            block, fitted, residual = block.take(used), fitted[used], residual[used]
            weights = weights[used]
        root = np.sqrt(weights)
        factor = root / self.unit
        values = {"actual": block.target, "fitted": fitted, "residual": residual}
        values |= {"scaled": residual * factor, "size": block.target * factor, "root_weight": root}
        if sigmas is not None:
            values[OVER_SPREAD] = residual * root / sigmas[used]
        if block.counts is not None:
            values["count"] = block.counts
        return used, block, values | self._influence(values["scaled"], block, weights)

    def _influence(self, scaled: Floats, block: Block, weights: Floats) -> Values:
        model, df = self.model, self.model.df_resid
        studentized = cooks = np.full(len(block), np.nan)
        leverage = weights * self._predictor.unit_errors(block) ** 2
        leverage[np.abs(leverage - 1) < _LEVERAGE_SLACK] = 1.0
        if model.estimated.leverage and model.sigma > 0:
            free = np.where(leverage < 1, 1 - leverage, np.nan)
            standardized = scaled / np.sqrt(free)
            if not model.estimated.projection:  # leaving a row out has a formula only for squares
                studentized = standardized
            else:
                squares = standardized * standardized
                cooks = squares * leverage / free / model.rank
                if df > 1:
                    studentized = standardized * np.sqrt((df - 1) / (df - squares))
        return {"leverage": leverage, "studentized": studentized, "cooks_distance": cooks}

    def mismatch(self, totals: Totals) -> str | None:
        """Returns a sentence if the rows are evidently not the training data."""
        solution = self.model.solution
        expected = solution.residual_norm / self.unit
        # An exact fit may have been called so within the rounding of float32 inputs.
        slack = 1e-4 * expected + math.sqrt(totals.target) * (64 * EPSILON if expected else 1e-5)
        if totals.rows != solution.rows:
            why = f"it has {counted(totals.rows, 'usable row')}, and the fit had {solution.rows:,}"
            if counts := self.model.design.counts:
                why += f", by the counts in a column {quoted(counts)}"
        elif abs(math.sqrt(totals.residual) - expected) > slack:
            why = "its residuals differ from the fit's"
        else:
            return None
        if not self.model.estimated.leverage:
            return f"This is not the data that the model was fitted on: {why}."
        return (
            f"This is not the data that the model was fitted on: {why}. Leverage, studentized "
            "residuals and Cook's distances hold only for that data."
        )


def reading(model: Fitted, all_rows: bool) -> Design:
    """Returns the design by which to read the rows: for `all_rows`, without its condition."""
    return replace(model.design, where=None) if all_rows else model.design


def row_diagnostics(
    model: Fitted, data: Any, y: Any = None, weights: Any = None, all_rows: bool = False
) -> "pl.DataFrame":
    """A row for each row of `data`, on the formula's scale; all NaN where it is not usable."""
    import polars as pl

    influence, totals, parts = Influence(model), Totals(), []

    def run(rows: NewRows) -> tuple[Floats, Values]:
        used, _, values = influence(rows)
        table = np.full((len(COLUMNS), len(rows.block)), np.nan)
        table[:, used] = [values[name] for name in COLUMNS]
        return table, values

    request = Request(model.weighted, weights, observed=True, y=y)
    for table, values in map_new_rows(reading(model, all_rows), data, run, request):
        parts.append(table)
        totals.add(values)
    if mismatch := influence.mismatch(totals):
        warn(mismatch)
    whole = np.concatenate([np.empty((len(COLUMNS), 0)), *parts], axis=1)
    return pl.DataFrame(dict(zip(COLUMNS, whole, strict=True)))
