"""Penalised fits as scikit-learn asks for them: alpha may be 0, and its warning is raised."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from lineal.estimators.line import Line
from lineal.estimators.penalised.fit import solve_at
from lineal.estimators.penalised.quadratic import CONVERGED_GAP, Quadratic
from lineal.linalg.arrays import Floats
from lineal.sklearn.data import Data
from lineal.sklearn.least_squares import plain_fit


def path(loss: Quadratic, alphas: Floats, l1_ratio: float = 0.0, positive: bool = False) -> Floats:
    """Returns coefficients about the loss's shift for each alpha. With L1, alphas descend."""
    scaled, gaps = loss.path(alphas, l1_ratio, CONVERGED_GAP, positive)
    _warn_if_unconverged(gaps.max())
    return loss.coefficients(scaled)


def minimum(
    data: Data,
    target: Floats,
    alpha: float,
    l1_ratio: float,
    positive: bool,
    loss: Quadratic | None = None,
) -> tuple[Line, float]:
    """Returns one target's line and its duality gap. `alpha` is on the scale of the mean loss."""
    if not alpha:
        return plain_fit(data, target, positive).line, 0.0
    loss = loss or data.loss(data.rows(target))
    coef, gap = solve_at(loss, alpha, l1_ratio, positive)
    _warn_if_unconverged(gap)
    return loss.lines(coef[None])[0], gap * loss.variance


def _warn_if_unconverged(gap: float) -> None:
    if not gap <= CONVERGED_GAP:
        warnings.warn(
            f"The fit did not converge: its duality gap is {gap:.1g} of the target's "
            "variance. Use a larger alpha, or drop columns that are nearly copies.",
            ConvergenceWarning,
            stacklevel=3,
        )
