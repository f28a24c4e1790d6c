"""Huber and Laplace fits, each as a short series of weighted least-squares problems."""

import math
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from lineal.blocks import Rows
from lineal.execution import progress
from lineal.execution.threads import single_threaded_blas
from lineal.numerics.arrays import EPSILON, Floats
from lineal.solvers.held_rows import HeldRows
from lineal.solvers.least_squares import least_squares, rough_least_squares
from lineal.solvers.noise import (
    HUBER_LIMIT,
    Noise,
    describe_noise,
    huber_loss,
    huber_pull,
    robust_scale,
)
from lineal.solvers.solution import Solution

_MOST_STEPS = 300
_TOLERANCE = 1e-11


def robust_fit(rows: Rows, noise: Noise) -> Solution:
    start = least_squares(rows)
    with ExitStack() as cleanup, single_threaded_blas(), np.errstate(all="ignore"):
        fit = _Fit(HeldRows(rows, cleanup), start)
        settled = not start.residual_norm or (_huber(fit) if noise == "huber" else _laplace(fit))
    rank = len(start.coef) - len(start.aliases)
    residual = float(np.linalg.norm(fit.residuals)) if start.residual_norm else 0.0
    gained = start.explained_norm**2 + start.residual_norm**2 - residual**2
    return replace(
        start,
        coef=np.where(np.isnan(start.coef), np.nan, fit.coef),
        level=fit.level,
        residual_norm=residual,
        explained_norm=math.copysign(math.sqrt(abs(gained)), gained),
        noise=describe_noise(noise, fit.residuals, rank, fit.floor, settled),
    )


class _Fit:
    """Coefficients with their residuals, in units where every row has weight 1."""

    def __init__(self, rows: HeldRows, start: Solution) -> None:
        self._rows, self._shift, self._weights = rows, start.shift, rows.weights
        self._roots = np.sqrt(rows.weights)
        self.coef, self.level = np.zeros(len(start.coef)), 0.0
        self.residuals = rows.target * self._roots
        self.floor = 1e3 * EPSILON * float(np.abs(self.residuals).mean())
        self.move(start, self._fitted(start), 1.0)

    def _fitted(self, step: Solution) -> Floats:
        apply = step.fitted(self._rows.columns())
        fitted: Floats = np.concatenate(list(self._rows.map(apply.in_tiles)))
        return fitted * self._roots

    def step(self, weights: Floats, target: Floats) -> tuple[Solution, Floats]:
        """A weighted least-squares fit to `target`, and its fitted values."""
        self._rows.weights, self._rows.target = weights * self._weights, target / self._roots
        found = rough_least_squares(self._rows)
        return found, self._fitted(found)

    def move(self, step: Solution, fitted: Floats, length: float) -> None:
        coef = np.nan_to_num(step.coef)
        self.coef = self.coef + length * coef
        self.level += length * (step.level + float((self._shift - step.shift) @ coef))
        self.residuals = self.residuals - length * fitted


def _huber(fit: _Fit) -> bool:
    """Newton's method, with the scale found again before each step.

    Newton would give outliers no weight, and reweighting would give them limit / |r|, which always
    descends. `caution` slides between the two, as in Levenberg's method.
    """
    caution = 0.05
    for number in range(_MOST_STEPS):
        progress.report(f"Huber step {number + 1}", None)
        residuals = fit.residuals
        if (scale := robust_scale(residuals)) <= fit.floor:
            return True
        limit, sizes = HUBER_LIMIT * scale, np.abs(residuals)
        weights = np.where(sizes <= limit, 1.0, caution * limit / sizes)
        step, fitted = fit.step(weights, huber_pull(residuals, limit) / weights)
        worse = huber_loss(residuals - fitted, limit) > huber_loss(residuals, limit) * (1 + 1e-13)
        if worse and caution < 1:
            caution = min(1.0, 8 * caution)
            continue
        fit.move(step, fitted, 1.0)
        caution = max(caution / 2, 0.005)
        if np.abs(fitted).max() <= 100 * _TOLERANCE * scale + fit.floor:
            return True
    return False


def _laplace(fit: _Fit) -> bool:
    """Portnoy and Koenker's interior-point method, with Mehrotra's corrector.

    The dual problem is to maximise yᵀa over 0 ≤ a ≤ 1 with Xᵀa = ½Xᵀ1. A residual is over − under,
    both positive, and the gap Σ a·under + (1 − a)·over bounds the distance from the optimum.
    """
    count = len(fit.residuals)
    a, b = np.full(count, 0.5), np.full(count, 0.5)  # b is 1 − a, kept apart for its small digits
    slack = float(np.abs(fit.residuals).mean())
    over, under = fit.residuals.clip(0) + slack, (-fit.residuals).clip(0) + slack
    for number in range(_MOST_STEPS):
        progress.report(f"Laplace step {number + 1}", None)
        gap = float(a @ under + b @ over)
        if gap <= _TOLERANCE * float(np.abs(fit.residuals).sum()) + count * fit.floor / 1e3:
            return True
        weights = 1 / (under / a + over / b)
        aim_under, aim_over = -under, -over  # at a gap of zero first, to see how far that gets
        for correcting in (False, True):
            target = aim_under - aim_over
            step, fitted = fit.step(weights, target)
            change = weights * (target - fitted)
            less, more = aim_under - under / a * change, aim_over + over / b * change
            primal = min(_room(a, change), _room(b, -change))
            dual = min(_room(under, less), _room(over, more))
            if not correcting:
                left = (a + primal * change) @ (under + dual * less)
                left += (b - primal * change) @ (over + dual * more)
                centre = (left / gap) ** 3 * gap / (2 * count)
                aim_under = (centre - change * less) / a - under
                aim_over = (centre + change * more) / b - over
        a, b = a + primal * change, b - primal * change
        under, over = under + dual * less, over + dual * more
        fit.move(step, fitted, dual)
    return False


def _room(values: Floats, change: Floats) -> float:
    """The longest step, up to 1, that keeps all the values positive."""
    return 0.9995 / max(0.9995, -float((change / values).min()))
