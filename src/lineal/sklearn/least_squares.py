"""Least squares as scikit-learn reports it: of least norm, or with no negative coefficient."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from lineal.model.model import Model
from lineal.numerics.arrays import Floats, invert_upper
from lineal.sklearn.data import Data, Line
from lineal.sklearn.losses import in_data_units, whole_loss
from lineal.solvers.penalised.quadratic import FromRows
from lineal.solvers.solution import Solution


class Plain(NamedTuple):
    line: Line
    rank: int
    singular: Floats  # of the centred and weighted columns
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
    singular = _padded(singular * np.sqrt(loss.weight), min(data.X.shape))
    return Plain(in_data_units(loss, slopes[None])[0], int(rank), singular, None)


def from_model(model: Model, positive: bool) -> Plain:
    solution, first = model.solution, int(model.design.intercept)
    factor, coef = triangle(solution), np.nan_to_num(solution.coef)
    centred, slopes = factor[first:, first:], coef[first:]
    if positive:
        slopes = non_negative(centred, centred @ slopes)
    elif solution.aliases:
        idle = np.linalg.qr(np.array([alias.relation[first:] for alias in solution.aliases]).T)[0]
        slopes = slopes - idle @ (slopes @ idle)
    intercept = 0.0
    if first:  # the line still passes through the means
        means = solution.shift[1:] + factor[0, 1:] / factor[0, 0]
        intercept = float(coef[0] + means @ (coef[1:] - slopes))
    singular = _padded(np.linalg.svdvals(centred), min(model.rows_read, len(slopes)))
    return Plain(Line(slopes, intercept), solution.rank - first, singular, model)


def triangle(solution: Solution) -> Floats:
    """R, with a row for each term that is not aliased, where RᵀR = XᵀX for the shifted columns."""
    assert solution.whitener is not None
    if not solution.aliases:
        return invert_upper(solution.whitener.T)
    kept = np.flatnonzero(~np.isnan(solution.coef))
    factor = np.zeros((len(kept), len(solution.coef)))
    factor[:, kept] = np.linalg.inv(solution.whitener[np.ix_(kept, kept)].T)
    for alias in solution.aliases:
        factor[:, alias.term] = -factor[:, kept] @ alias.relation[kept]
    return factor


def _padded(values: Any, length: int) -> Floats:
    return np.concatenate([values, np.zeros(length)])[:length]
