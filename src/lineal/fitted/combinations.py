"""Linear combinations of the coefficients, with the model's own errors.

A `matrix` has a row for each combination and a column for each term. Absorbed effects have no
column, so with them a row can only stand for a difference within their levels.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lineal.errors import listed
from lineal.fitted.statistics import Fitted
from lineal.inference import distributions
from lineal.inference.estimable import broken_relations
from lineal.inference.wald import combined, whitened_rows, why_withheld
from lineal.linalg.arrays import Floats
from lineal.notes import Unavailable

if TYPE_CHECKING:
    import polars as pl


class Combinations(NamedTuple):
    """An entry for each row. Its note says why its estimate, its error or its test is NaN."""

    estimate: Floats
    se: Floats
    notes: list[str | None]


@np.errstate(all="ignore")
def estimates(
    model: Fitted,
    matrix: Floats,
    level: float = 0.95,
    *,
    values: Floats | None = None,
    constant: Floats | float = 0.0,
) -> "pl.DataFrame":
    """Returns a row for each of `matrix`: estimate, se, t, p, lower, upper, note.

    The estimate is matrix @ coef + constant. For the delta method, `values` stand in for that
    product, and the rows are their gradients.
    """
    import polars as pl

    multiplier = distributions.t_multiplier(level, model.df_tests)
    estimate, se, notes = combine(model, matrix, values=values, constant=constant)
    t = estimate / np.where(se > 0, se, np.nan)
    return pl.DataFrame(
        {
            "estimate": estimate,
            "se": se,
            "t": t,
            "p": distributions.t_p_values(t, model.df_tests),
            "lower": estimate - multiplier * se,
            "upper": estimate + multiplier * se,
            "note": pl.Series(notes, dtype=pl.String),
        }
    )


@np.errstate(all="ignore")
def combine(
    model: Fitted, matrix: Floats, *, values: Floats | None = None, constant: Floats | float = 0.0
) -> Combinations:
    """Returns the first two columns of `estimates` and its notes, without Polars."""
    estimate = (products(model, matrix) if values is None else values) + constant
    notes = unidentified(model, matrix)
    for row in np.flatnonzero(~(np.isfinite(matrix).all(axis=1) & np.isfinite(estimate))):
        notes[row] = "a value in it is missing, infinite or too large"
    refused = np.array([note is not None for note in notes], bool)
    se, reasons = _errors(model, np.where(refused[:, None], 0.0, matrix))
    estimate[refused] = se[refused] = np.nan
    return Combinations(estimate, se, [a or b for a, b in zip(notes, reasons, strict=True)])


def products(model: Fitted, matrix: Floats) -> Floats:
    """Returns matrix @ coef without cancellation, and with an aliased coefficient as 0."""
    return combined(model.solution, model.design.intercept, matrix)


def unidentified(model: Fitted, matrix: Floats) -> list[str | None]:
    """Returns, for each row that the fit does not identify, the reason."""
    notes: list[str | None] = [None] * len(matrix)
    if not (aliases := model.solution.aliases):
        return notes
    geometry = found.bread if (found := model.estimated.covariance) else model.solution
    broken = broken_relations(model.solution, model.design.intercept, matrix, geometry)
    names = np.array([model.design.names[alias.term] for alias in aliases], object)
    for row in np.flatnonzero(broken.any(axis=1)):
        terms = names[broken[row]]
        which = f"{listed(terms, 3)} {'is' if len(terms) == 1 else 'are'} aliased"
        notes[row] = f"the fit does not identify it, since {which}"
    return notes


def _errors(model: Fitted, matrix: Floats) -> tuple[Floats, list[str | None]]:
    se = np.full(len(matrix), np.nan)
    if isinstance(covariance := model.covariance, Unavailable):
        return se, [covariance.reason] * len(matrix)
    if np.isnan(covariance.root).any():
        return se, ["the standard errors are undefined"] * len(matrix)
    rows = whitened_rows(covariance.bread, model.design.intercept, matrix)
    units = np.abs(rows).max(axis=1, initial=0.0)  # a column's own may be too extreme to square
    se = covariance.errors(rows / np.where(units > 0, units, 1.0)[:, None]) * units
    withheld = np.asarray(matrix[:, list(covariance.withheld)].any(axis=1))
    se[withheld] = np.nan

    def reason(row: int) -> str | None:
        if withheld[row]:
            return why_withheld(covariance)
        if math.isnan(se[row]):
            return "it depends on a row of leverage 1"
        if se[row]:
            return None
        return "its standard error is 0" if units[row] else "it is fixed, and not estimated"

    return se, list(map(reason, range(len(matrix))))
