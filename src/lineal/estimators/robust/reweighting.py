"""Huber and Laplace fits, each as a short series of weighted least-squares problems."""

import math
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from lineal.design.cached import CachedDataset
from lineal.design.dataset import Dataset
from lineal.estimators.least_squares import rough_least_squares
from lineal.estimators.robust.noise import (
    HUBER_LIMIT,
    Noise,
    NoiseFit,
    describe_noise,
    huber_pull,
    huber_rise,
    robust_scale,
    typical_size,
)
from lineal.execution import progress
from lineal.execution.threads import single_threaded_blas
from lineal.linalg.arrays import EPSILON, Floats
from lineal.linalg.solution import Factorisation, signed_root

_MOST_STEPS = 300
_MOST_ROUNDS = 40
_TOLERANCE = 1e-11


def robust_fit(
    dataset: Dataset, start: Factorisation, noise: Noise
) -> tuple[Factorisation, NoiseFit]:
    """Returns the solution under this noise, found from the least-squares one."""
    with ExitStack() as cleanup, single_threaded_blas(), np.errstate(all="ignore"):
        fit = _Fit(CachedDataset(dataset, cleanup), start)
        converged = not start.residual_norm or (_huber(fit) if noise == "huber" else _laplace(fit))
    residual = float(np.linalg.norm(fit.residuals)) if start.residual_norm else 0.0
    before = start.residual_norm / fit.unit
    gained = (start.explained_norm / fit.unit) ** 2 + before**2 - residual**2
    residuals = fit.residuals if start.residual_norm else np.zeros(start.rows)
    found = replace(
        start,
        residual_norm=residual * fit.unit,
        explained_norm=signed_root(gained) * fit.unit,
    )
    described = describe_noise(noise, residuals, start.rank, fit.floor, converged, fit.unit)
    if not start.residual_norm:
        return found, described
    level, coef = fit.coef[0] + fit.centre, fit.coef.copy()
    if dataset.intercept:
        coef[0] = level - start.shift @ coef
    coef[np.isnan(start.coef)] = np.nan
    return replace(found, coef=coef, level=float(level) if dataset.intercept else 0.0), described


class _Fit:
    """Coefficients with their residuals, in units where every row has weight 1.

    The intercept is that of the shifted columns and of the target less `centre`.
    """

    def __init__(self, rows: CachedDataset, start: Factorisation) -> None:
        self._rows, self._start, self._weights = rows, start, rows.weights
        self.unit = start.residual_norm / math.sqrt(start.rows) or 1.0  # keeps squares in range
        self._roots = np.sqrt(rows.weights) / self.unit
        # Medians, so that no wild target decides what counts as rounding.
        sample = slice(None, None, start.rows // 4096 + 1)
        self.centre = float(np.median(rows.target[sample])) if rows.intercept else 0.0
        self._target = (rows.target - self.centre) * self._roots
        self.floor = 1e3 * EPSILON * typical_size(self._target)
        self.floor += EPSILON * abs(self.centre) * float(np.median(self._roots[sample]))
        self.coef = np.nan_to_num(start.coef)
        if rows.intercept:
            self.coef[0] = start.level - self.centre
        self.measure()

    def measure(self) -> None:
        """Residuals that were only updated keep the rounding of the largest that they have been."""
        now = replace(self._start, coef=self.coef, level=float(self.coef[0]))
        self.residuals = self._target - self._fitted(now)

    def _fitted(self, step: Factorisation) -> Floats:
        apply = step.fitted(self._rows.columns)
        fitted: Floats = np.concatenate(list(self._rows.scan(apply.in_tiles)))
        return fitted * self._roots

    def step(self, weights: Floats, target: Floats) -> tuple[Factorisation, Floats]:
        """A weighted least-squares fit to `target`, and its fitted values."""
        self._rows.weights, self._rows.target = weights * self._weights, target / self._roots
        found = rough_least_squares(self._rows)
        return found, self._fitted(found)

    def move(self, step: Factorisation, fitted: Floats, length: float) -> None:
        """By `length` times the step, which takes `fitted` off the residuals."""
        coef = np.nan_to_num(step.coef)
        if self._rows.intercept:
            coef[0] = step.level + (self._start.shift - step.shift) @ coef
        self.coef = self.coef + length * coef
        self.residuals -= fitted

    def lost_a_term(self, step: Factorisation) -> bool:
        """Whether its weights were so uneven that a step could not move some coefficient."""
        return step.rank < self._start.rank


def _huber(fit: _Fit) -> bool:
    """Newton's method, with the scale found again before each step.

    Newton would give outliers no weight, and reweighting would give them limit / |r|, which always
    descends. `caution` slides between the two, as in Levenberg's method.
    """
    caution, travelled = 0.05, 0.0
    for number in range(_MOST_STEPS):
        progress.report(f"Huber step {number + 1}", None)
        if travelled > 1e3 * (scale := robust_scale(fit.residuals)):
            fit.measure()
            scale, travelled = robust_scale(fit.residuals), 0.0
        if scale <= fit.floor:  # as the limit shrinks to nothing, the loss becomes Laplace's
            return _laplace(fit)
        residuals, limit = fit.residuals, HUBER_LIMIT * scale
        sizes, pulls = np.abs(residuals), huber_pull(residuals, limit)
        far = np.flatnonzero(sizes > limit)
        weights = np.ones(len(sizes))
        weights[far] = caution * limit / sizes[far]
        step, fitted = fit.step(weights, pulls / weights)
        largest, tolerance = max(fitted.max(), -fitted.min()), 100 * _TOLERANCE
        if largest <= tolerance * max(sizes.max(), scale) + fit.floor and bool(
            (np.abs(fitted) <= tolerance * np.maximum(sizes, scale) + fit.floor / 1e3).all()
        ):
            fit.move(step, fitted, 1.0)
            return not fit.lost_a_term(step)
        # A full step should gain half of its slope. Far less means that it overshot.
        length, slope = 1.0, float(pulls @ fitted)
        while length > 1e-3 and huber_rise(residuals, fitted, limit) > -length * slope / 4:
            length, fitted = length / 2, fitted / 2
        fit.move(step, fitted, length)
        caution = max(caution / 2, 0.005) if length == 1 else min(caution / length, 1.0)
        travelled += length * float(largest)
    return False


def _laplace(fit: _Fit) -> bool:
    """A solve is only as precise as its largest residuals. But only their signs matter, so any
    wild ones are then clipped, and it is repeated."""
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
        cap = max(1e3 * _TOLERANCE * float(sizes.sum()), 10 * typical)
    return False


def _interior_point(fit: _Fit) -> bool:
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
        fit.move(step, dual * fitted, dual)
    return False


def _room(values: Floats, change: Floats) -> float:
    """The longest step, up to 1, that keeps all the values positive."""
    return 0.9995 / max(0.9995, -float((change / values).min()))
