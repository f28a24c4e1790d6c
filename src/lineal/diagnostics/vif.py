"""Variance inflation factors and the condition number, from the fit's factor and without rows."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lineal.errors import warn
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Floats, Ints, row_norms
from lineal.linalg.solution import Factorisation
from lineal.linalg.triangular import invert_upper
from lineal.notes import Unavailable

if TYPE_CHECKING:
    import polars as pl


def _unit_rows(matrix: Floats) -> Floats:
    unit: Floats = matrix / np.abs(matrix).max(axis=1, keepdims=True, initial=0)  # safe to square
    return unit / row_norms(unit)[:, None]


def factor_of(model: Fitted) -> Factorisation | Unavailable:
    """Returns the factorisation of the model's columns, as any absorbed effects leave them."""
    estimate = model.estimated
    if estimate.instruments:
        return Unavailable(f"the errors of {estimate.method} depend on its instruments")
    if model.design.absorbed:
        covariance = estimate.covariance
        return covariance if isinstance(covariance, Unavailable) else covariance.bread
    return estimate.leverage


def warn_if_unavailable(model: Fitted, lack: str) -> None:
    """Warns with `lack` and the reason, if the model has no factorisation."""
    if isinstance(factor := factor_of(model), Unavailable):
        remedy = "See first_stage()" if model.estimated.instruments else "Fit by least squares"
        warn(f"{lack}: {factor.reason}." + (f" {remedy}." if model.terms else ""))


def _directions(model: Fitted, centred: bool) -> tuple[Ints, Floats]:
    """The estimated terms, and for each a unit vector; their products are the columns' cosines."""
    solution = factor_of(model)
    assert solution
    kept = np.flatnonzero(~np.isnan(solution.coef))
    factor = invert_upper(solution.whitener[np.ix_(kept, kept)].T).T
    if model.design.intercept and centred:
        kept, factor = kept[1:], factor[1:, 1:]
    elif model.design.intercept:
        factor[:, 0] += solution.shift[kept] * factor[0, 0]
    return kept, _unit_rows(factor)


def _inflation(directions: Floats) -> Floats:
    if not len(directions):
        return np.empty(0)
    return row_norms(invert_upper(np.asarray(np.linalg.qr(directions.T, mode="r")))) ** 2


def variance_inflation(model: Fitted) -> "pl.DataFrame":
    """Returns 1 / (1 − R²) of each term on the others; NaN if aliased, or without leverage."""
    import polars as pl

    factors, start = np.full(len(model.coef), np.nan), int(model.design.intercept)
    if factor_of(model) and model.rank:
        kept, directions = _directions(model, centred=True)
        factors[kept] = _inflation(directions)
    elif model.terms and isinstance(covariance := model.estimated.covariance, Unavailable):
        warn(f"There are no variances to inflate: {covariance.reason}. Fit by least squares.")
    else:
        warn_if_unavailable(model, "There are no inflation factors")
    columns = {"term": model.terms[start:], "vif": factors[start:]}
    return pl.DataFrame(columns, {"term": pl.String, "vif": pl.Float64})


def condition_number(model: Fitted) -> float:
    """Returns the condition number of the estimated columns, weighted and of unit length."""
    if not factor_of(model) or not model.rank:
        return math.nan
    return float(np.linalg.cond(_directions(model, centred=False)[1]))


def _main_effects(model: Fitted) -> Iterator[tuple[range, bool]]:
    """The first term that uses each column, and whether it is a number."""
    design, seen = model.design, set[str]()
    for (variable, *others), span in zip(design.terms, design.spans.values(), strict=True):
        if not others and seen.isdisjoint(variable.columns):
            seen.update(variable.columns)
            yield (span, False) if design.is_factor(variable) else (span[:1], True)


def main_effect_inflation(model: Fitted) -> dict[int, float]:
    """Returns number terms' VIFs, without the powers and interactions that overlap by design."""
    if not factor_of(model) or not model.rank:
        return {}
    effects = list(_main_effects(model))
    kept, directions = _directions(model, centred=True)
    chosen = np.isin(kept, [term for span, _ in effects for term in span])
    factors = dict(zip(kept[chosen].tolist(), _inflation(directions[chosen]).tolist(), strict=True))
    return {t: factors[t] for span, numeric in effects for t in span if numeric and t in factors}
