"""Huber regression, by damped Newton steps."""

import numpy as np

from lineal.estimators.robust import reweighting
from lineal.estimators.robust.noise import HUBER_LIMIT, huber_psi, huber_rise, robust_scale
from lineal.estimators.robust.reweighting import TOLERANCE, Iterate
from lineal.execution import progress


def fit_huber(fit: Iterate) -> bool:
    """Moves `fit` to the least Huber loss, and returns whether it converged.

    The scale is found again before each step. Newton would give outliers no weight, and reweighting
    would give them limit / |r|, which always descends. `damping` slides between the two, as in
    Levenberg's method.
    """
    damping, travelled, used = 0.05, 0.0, 0.0
    earlier = 0.0, 0.0
    for number in range(reweighting.MOST_STEPS):
        progress.report(f"Huber step {number + 1}", None)
        if travelled > 1e3 * (scale := robust_scale(fit.residuals)):
            fit.measure()
            scale, travelled = robust_scale(fit.residuals), 0.0
        if scale <= fit.floor:  # as the limit shrinks to nothing, the loss becomes Laplace's
            return fit.move_to_median()
        used, earlier = _next_scale(used, scale, *earlier), (used, scale)
        residuals, limit = fit.residuals, HUBER_LIMIT * used
        sizes, psi = np.abs(residuals), huber_psi(residuals, limit)
        far = np.flatnonzero(sizes > limit)
        weights = np.ones(len(sizes))
        weights[far] = damping * limit / sizes[far]
        step, fitted = fit.step(weights, psi / weights)
        largest, tolerance = max(fitted.max(), -fitted.min()), 100 * TOLERANCE
        if largest <= tolerance * max(sizes.max(), scale) + fit.floor and bool(
            (np.abs(fitted) <= tolerance * np.maximum(sizes, scale) + fit.floor / 1e3).all()
        ):
            fit.move(step, fitted, 1.0)
            return not fit.lost_a_term(step)
        # A full step should gain half of its slope. Far less means that it overshot.
        length, slope = 1.0, float(psi @ fitted)
        while length > 1e-3 and huber_rise(residuals, fitted, limit) > -length * slope / 4:
            length, fitted = length / 2, fitted / 2
        fit.move(step, fitted, length)
        damping = max(damping / 2, 0.005) if length == 1 else min(damping / length, 1.0)
        travelled += length * float(largest)
    return False


def _next_scale(used: float, found: float, used_before: float, found_before: float) -> float:
    """The scale that would lead to itself, by the secant through the last two steps.

    On skewed data, the scale that a step finds is only a little nearer to it than the one it used.
    """
    if used == used_before or abs(found - used) > found / 10 or not used_before:
        return found
    slope = min(max((found - found_before) / (used - used_before), -0.5), 0.5)
    return used + (found - used) / (1 - slope)
