"""Least squares as scikit-learn reports it: of least norm, or with no negative coefficient."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from lineal.estimators.penalised.from_rows import FromRows
from lineal.linalg.arrays import Floats
from lineal.model import Model
from lineal.sklearn.data import Data, Line
from lineal.sklearn.losses import lines_of, whole_loss


class Plain(NamedTuple):
    line: Line
    rank: int
    singular: Callable[[], Floats]  # of the centred and weighted columns; an SVD, so on demand
    model: Model | None


def non_negative(factor: Floats, target: Floats) -> Floats:
    """Minimises |factor·w − target| over w ≥ 0."""
    if not factor.size:
        return np.zeros(factor.shape[1])
    sizes = np.linalg.norm(factor, axis=0)
    sizes[sizes == 0] = 1.0
    found = nnls(factor / sizes, target, maxiter=30 * len(sizes))[0]
    return np.asarray(found / sizes, np.float64)


def plain_fit(data: Data, target: Any, positive: bool) -> Plain:
    if data.spare_rows >= 0:
        return from_model(data.model(target), positive)
    # With no standard errors to give, a matrix of terms by terms would be wasted.
    loss = whole_loss(data, target)
    assert isinstance(loss, FromRows)
    slopes, _, rank, singular = np.linalg.lstsq(loss.design, loss.target)
    if positive:
        slopes = non_negative(loss.design, loss.target)
    padded = partial(_padded, singular * np.sqrt(loss.weight), min(data.X.shape))
    return Plain(lines_of(loss, loss.coefficients(slopes[None]))[0], int(rank), padded, None)


def from_model(model: Model, positive: bool) -> Plain:
    solution, first = model.solution, int(model.design.intercept)
    if positive or solution.aliases:
        line = _constrained(model, positive)
    else:
        line = Line(solution.coef[first:], float(solution.coef[0]) if first else 0.0)
    return Plain(line, solution.rank - first, partial(_singular_values, model), model)


def _constrained(model: Model, positive: bool) -> Line:
    """The best line with no negative slope or, of all the best lines, that of least norm."""
    solution, first = model.solution, int(model.design.intercept)
    factor, coef = _factor(model), np.nan_to_num(solution.coef)
    centred, slopes = factor[first:, first:], coef[first:]
    if positive:
        slopes = non_negative(centred, centred @ slopes)
    else:
        idle = np.linalg.qr(np.array([alias.relation[first:] for alias in solution.aliases]).T)[0]
        slopes = slopes - idle @ (slopes @ idle)
    if not first:
        return Line(slopes, 0.0)
    means = solution.shift[1:] + factor[0, 1:] / factor[0, 0]  # the line still passes through them
    return Line(slopes, float(coef[0] + means @ (coef[1:] - slopes)))


def _singular_values(model: Model) -> Floats:
    first = int(model.design.intercept)
    centred = _factor(model)[first:, first:]
    return _padded(np.linalg.svdvals(centred), min(model.rows_read, centred.shape[1]))


def _padded(values: Any, length: int) -> Floats:
    return np.concatenate([values, np.zeros(length)])[:length]


def _factor(model: Model) -> Floats:
    assert model.estimate.leverage
    return model.estimate.leverage.factor()
