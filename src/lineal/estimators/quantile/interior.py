"""An interior-point method, which comes near the optimum in a few steps however many terms."""

import numpy as np

from lineal.estimators.quantile.programme import Programme, typical_size
from lineal.linalg.arrays import Floats
from lineal.linalg.block import NotFinite

_MOST_STEPS = 50
_WILD = 1e3  # typical residuals; only the side of such a row matters
_NEAR = 0.02  # a gap, in typical residuals, at which the nearest rows are about the basis


def near_optimum(programme: Programme) -> Floats:
    """Returns the residuals near the optimum, by Mehrotra's predictor and corrector.

    A dual value is `a` above its lower bound and `b` below its upper one. A residual is
    over − under, both positive, and the gap Σ a·under + b·over bounds the distance to go.
    This is only a start for the simplex method, so where a step fails it returns what it has.
    """
    rows, target, counts, _, quantile, pull, _ = programme
    residuals = (target / typical_size(target)).clip(-_WILD, _WILD)
    a = counts * (0.5 if pull.any() else 1 - quantile)
    b, lacking = counts - a, pull + rows.sums(a - counts * (1 - quantile))
    slack = float(np.abs(residuals).mean())
    over, under = residuals.clip(0) + slack, (-residuals).clip(0) + slack
    typical_count, first_gap = float(counts.mean()), float(a @ under + b @ over)
    for _ in range(_MOST_STEPS):
        gap = float(a @ under + b @ over)
        if not _NEAR * typical_count * typical_size(residuals) < gap < 1e3 * first_gap:
            break
        falls, rises = under / a, over / b
        weights = 1 / (falls + rises)
        try:
            inverse = np.linalg.inv(rows.gram(weights))
        except (np.linalg.LinAlgError, NotFinite):
            break
        aim_under, aim_over = -under, -over  # at a gap of zero first, to see how far that gets
        for correcting in (False, True):
            aim = aim_under - aim_over
            fitted = rows.times(inverse @ (rows.sums(weights * aim) + lacking))
            change = weights * (aim - fitted)
            less, more = aim_under - falls * change, aim_over + rises * change
            primal = min(_step_to_boundary(a, change), _step_to_boundary(b, -change))
            dual = min(_step_to_boundary(under, less), _step_to_boundary(over, more))
            if not correcting:
                left = (a + primal * change) @ (under + dual * less)
                left += (b - primal * change) @ (over + dual * more)
                centre = (left / gap) ** 3 * gap / (2 * len(a))
                aim_under = (centre - change * less) / a - under
                aim_over = (centre + change * more) / b - over
        if not np.isfinite(fitted.sum()):
            break
        a, b, lacking = a + primal * change, b - primal * change, (1 - primal) * lacking
        under, over, residuals = under + dual * less, over + dual * more, residuals - dual * fitted
    return residuals


def _step_to_boundary(values: Floats, change: Floats) -> float:
    """Returns the longest step, up to 1, that keeps all the values positive."""
    return 0.9995 / max(0.9995, -float((change / values).min()))
