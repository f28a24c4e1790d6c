"""Least squares as scikit-learn reports it, with a rank and singular values."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lineal.estimators.least_norm import least_norm_line, wide_least_norm
from lineal.estimators.line import Line, centred_factor
from lineal.estimators.non_negative import non_negative_least_squares, non_negative_line
from lineal.estimators.penalised.from_rows import FromRows
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Factorisation
from lineal.model import Model
from lineal.sklearn.data import Data


class Plain(NamedTuple):
    """One target's fit with no penalty."""

    line: Line
    rank: int
    singular: Callable[[], Floats]  # of the centred and weighted columns; an SVD, so on demand
    model: Model | None


def plain_fit(data: Data, target: Floats, positive: bool) -> Plain:
    """Fits one target: with no negative slope if `positive`, and else with least norm."""
    if data.spare_rows >= 0:
        return from_model(data.model(target), positive)
    # With no standard errors to give, a matrix of terms by terms would be wasted.
    loss = data.loss(data.rows(target))
    assert isinstance(loss, FromRows)
    scaled, rank, singular = wide_least_norm(loss)
    if positive:
        scaled = non_negative_least_squares(*loss.factored())
    line = loss.lines(loss.coefficients(scaled[None]))[0]
    return Plain(line, rank, partial(_padded, singular, min(data.X.shape)), None)


def from_model(model: Model, positive: bool) -> Plain:
    """Returns what `plain_fit` does, from a least-squares model."""
    solution, intercept = model.estimated.leverage, model.design.intercept
    assert solution
    line = (non_negative_line if positive else least_norm_line)(solution, intercept)
    singular = partial(_singular_values, solution, intercept, model.rows_read)
    return Plain(line, solution.rank - intercept, singular, model)


def _singular_values(solution: Factorisation, intercept: bool, rows: int) -> Floats:
    factor = centred_factor(solution, intercept)
    return _padded(np.linalg.svdvals(factor), min(rows, factor.shape[1]))


def _padded(values: Any, length: int) -> Floats:
    return np.concatenate([values, np.zeros(length)])[:length]
