"""Least absolute deviations, by an interior-point method."""

import math

import numpy as np

from lineal.estimators.robust import reweighting
from lineal.estimators.robust.noise import robust_scale
from lineal.estimators.robust.reweighting import TOLERANCE, Iterate
from lineal.execution import progress
from lineal.linalg.arrays import Floats

_MOST_ROUNDS = 40


def fit_laplace(fit: Iterate) -> bool:
    """Moves `fit` to the least absolute residuals, and returns whether it converged.

    A solve is only as precise as its largest residuals. But only their signs matter, so any wild
    ones are then clipped, and it is repeated.
    """
    cap = math.inf
    for _ in range(_MOST_ROUNDS):
        clipped = np.abs(fit.residuals) > cap
        fit.residuals = fit.residuals.clip(-cap, cap)
        signs = np.sign(fit.residuals[clipped])
        converged = _interior_point(fit) and bool((fit.residuals[clipped] * signs > 0).all())
        sizes = np.abs(fit.residuals)
        fit.measure()
        typical = max(robust_scale(fit.residuals), 100 * fit.floor)
        if not converged or sizes.mean() <= 100 * typical:
            return converged
        cap = max(1e3 * TOLERANCE * float(sizes.sum()), 10 * typical)
    return False


def _interior_point(fit: Iterate) -> bool:
    """Runs Portnoy and Koenker's interior-point method, with Mehrotra's corrector.

    The dual problem is to maximise yᵀa over 0 ≤ a ≤ 1 with Xᵀa = ½Xᵀ1. A residual is over − under,
    both positive, and the gap Σ a·under + (1 − a)·over bounds the distance from the optimum.
    """
    count = len(fit.residuals)
    a, b = np.full(count, 0.5), np.full(count, 0.5)  # b is 1 − a, kept apart for its small digits
    slack = float(np.abs(fit.residuals).mean())
    over, under = fit.residuals.clip(0) + slack, (-fit.residuals).clip(0) + slack
    for number in range(reweighting.MOST_STEPS):
        progress.report(f"Laplace step {number + 1}", None)
        gap = float(a @ under + b @ over)
        if gap <= TOLERANCE * float(np.abs(fit.residuals).sum()) + count * fit.floor / 1e3:
            return True
        weights = 1 / (under / a + over / b)
        aim_under, aim_over = -under, -over  # at a gap of zero first, to see how far that gets
        for correcting in (False, True):
            target = aim_under - aim_over
            step, fitted = fit.step(weights, target)
            change = weights * (target - fitted)
            less, more = aim_under - under / a * change, aim_over + over / b * change
            primal = min(_step_to_boundary(a, change), _step_to_boundary(b, -change))
            dual = min(_step_to_boundary(under, less), _step_to_boundary(over, more))
            if not correcting:
                left = (a + primal * change) @ (under + dual * less)
                left += (b - primal * change) @ (over + dual * more)
                centre = (left / gap) ** 3 * gap / (2 * count)
                aim_under = (centre - change * less) / a - under
                aim_over = (centre + change * more) / b - over
        a, b = a + primal * change, b - primal * change
        under, over = under + dual * less, over + dual * more
        fit.move(step, dual * fitted, dual)
    return False


def _step_to_boundary(values: Floats, change: Floats) -> float:
    """Returns the longest step, up to 1, that keeps all the values positive."""
    return 0.9995 / max(0.9995, -float((change / values).min()))
