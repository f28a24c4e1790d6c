"""Penalised minima, with the cases that scikit-learn adds: an alpha of 0, and positive ridge."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lineal.errors import LinealError
from lineal.fitting.job import Job
from lineal.numerics.arrays import Floats
from lineal.sklearn.data import Data, Line
from lineal.sklearn.least_squares import non_negative, plain_fit
from lineal.sklearn.losses import in_data_units, whole_loss
from lineal.solvers.penalised.fit import GAP
from lineal.solvers.penalised.quadratic import FromRows, FromSummary, Quadratic

_SETTLED_GAP = 1e-9  # of the target's variance
_APPROACH = 4.0 ** np.arange(12)[::-1]


def strengths(given: Any, name: str, allow_zero: bool = True) -> Floats:
    values = np.asarray(given, np.float64).ravel()
    allowed = np.isfinite(values) & (values >= 0 if allow_zero else values > 0)
    if not values.size or not allowed.all():
        bound = "of 0 or more" if allow_zero else "above 0"
        raise LinealError(f"{name} must hold one or more finite numbers {bound}.")
    return values


def path(
    loss: Quadratic, alphas: Floats, l1_ratio: float, positive: bool, gap: float = _SETTLED_GAP
) -> tuple[Floats, Floats]:
    """Scaled coefficients and their gaps. With an L1 term, `alphas` descend."""
    scaled, gaps = np.zeros((len(alphas), len(loss.scale))), np.zeros(len(alphas))
    sparse = alphas * l1_ratio > 0
    if sparse.any():
        scaled[sparse], gaps[sparse] = loss.path(alphas[sparse], l1_ratio, gap, positive)
    if not sparse.all():
        smooth = alphas[~sparse]
        scaled[~sparse] = _positive_ridge(loss, smooth) if positive else loss.path(smooth, 0, 0)[0]
    if not gaps.max() <= _SETTLED_GAP:
        warnings.warn(
            f"The fit did not converge: its duality gap is {gaps.max():.1g} of the target's "
            "variance. Use a larger alpha, or drop columns that are nearly copies.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return scaled, gaps * loss.variance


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
    alphas = alpha * _APPROACH  # each solution starts the next
    alphas = alphas[(alphas == alpha) | (alphas < (l1_ratio and loss.largest_alpha(l1_ratio)))]
    scaled, gaps = path(loss, alphas, l1_ratio, positive, GAP)
    return in_data_units(loss, scaled[-1:])[0], float(gaps[-1])


def _positive_ridge(loss: Quadratic, alphas: Floats) -> Floats:
    """The penalty counts as more rows, under a factor of the cross-products."""
    size = len(loss.scale)
    if size > Job().most_terms:
        raise LinealError(
            f"There are {size:,} terms, and memory allows {Job().most_terms:,} for positive=True "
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
