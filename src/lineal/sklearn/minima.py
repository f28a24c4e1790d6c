"""Penalised minima, with the cases that scikit-learn adds: an alpha of 0, and positive ridge."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lineal.errors import LinealError
from lineal.estimators.estimator import most_terms
from lineal.estimators.penalised.fit import solve_at
from lineal.estimators.penalised.from_rows import FromRows
from lineal.estimators.penalised.quadratic import CONVERGED_GAP, FromSummary, Quadratic
from lineal.linalg.arrays import Floats
from lineal.sklearn.data import Data, Line
from lineal.sklearn.least_squares import non_negative, plain_fit
from lineal.sklearn.losses import lines_of, whole_loss


def strengths(given: Any, name: str, allow_zero: bool = True) -> Floats:
    values = np.asarray(given, np.float64).ravel()
    allowed = np.isfinite(values) & (values >= 0 if allow_zero else values > 0)
    if not values.size or not allowed.all():
        bound = "of 0 or more" if allow_zero else "above 0"
        raise LinealError(f"{name} must hold one or more finite numbers {bound}.")
    return values


def path(loss: Quadratic, alphas: Floats, l1_ratio: float = 0.0, positive: bool = False) -> Floats:
    """Coefficients about the loss's shift, for each alpha. With an L1 term, `alphas` descend."""
    scaled, sparse = np.zeros((len(alphas), len(loss.scale))), alphas * l1_ratio > 0
    if sparse.any():
        scaled[sparse], gaps = loss.path(alphas[sparse], l1_ratio, CONVERGED_GAP, positive)
        _warn_if_unsettled(gaps.max())
    if not sparse.all():
        smooth = alphas[~sparse]
        scaled[~sparse] = _positive_ridge(loss, smooth) if positive else loss.path(smooth, 0, 0)[0]
    return loss.coefficients(scaled)


def minimum(
    data: Data,
    target: Any,
    alpha: float,
    l1_ratio: float,
    positive: bool,
    loss: Quadratic | None = None,
) -> tuple[Line, float]:
    """Also the duality gap. `alpha` is on the scale of the mean loss."""
    if not alpha:
        return plain_fit(data, target, positive).line, 0.0
    loss = loss or whole_loss(data, target)
    if positive and not l1_ratio:
        return lines_of(loss, path(loss, np.array([alpha]), positive=True))[0], 0.0
    coef, gap = solve_at(loss, alpha, l1_ratio, positive)
    _warn_if_unsettled(gap)
    return lines_of(loss, coef[None])[0], gap * loss.variance


def _warn_if_unsettled(gap: float) -> None:
    if not gap <= CONVERGED_GAP:
        warnings.warn(
            f"The fit did not converge: its duality gap is {gap:.1g} of the target's "
            "variance. Use a larger alpha, or drop columns that are nearly copies.",
            ConvergenceWarning,
            stacklevel=3,
        )


def _positive_ridge(loss: Quadratic, alphas: Floats) -> Floats:
    """The penalty counts as more rows, under a factor of the cross-products."""
    size = len(loss.scale)
    if size > most_terms():
        raise LinealError(
            f"There are {size:,} terms, and memory allows {most_terms():,} for positive=True "
            "without an L1 term. Use ElasticNet with a small l1_ratio."
        )
    if isinstance(loss, FromRows):
        factor, target = loss.design, loss.target
    else:
        assert isinstance(loss, FromSummary)
        values, vectors = loss.spectrum
        factor, target = (vectors * np.sqrt(values)).T, loss.cross @ vectors / np.sqrt(values)
    target = np.append(target, np.zeros(size))
    stacks = (np.vstack([factor, np.eye(size) * root]) for root in np.sqrt(alphas))
    return np.array([non_negative(stack, target) for stack in stacks])
