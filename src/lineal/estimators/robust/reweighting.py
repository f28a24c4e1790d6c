"""The state of a Huber fit, which is a short series of weighted least-squares steps."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.design.cached import CachedDataset
from lineal.estimators.least_squares import rough_least_squares
from lineal.estimators.quantile.estimator import exact_fit
from lineal.estimators.quantile.rows import AllRows
from lineal.estimators.robust.noise import typical_size
from lineal.linalg.arrays import EPSILON, Floats
from lineal.linalg.row_products import fitted_values
from lineal.linalg.solution import Factorisation

MOST_STEPS = 300
TOLERANCE = 1e-11


class Iterate:
    """Coefficients with their residuals, in units where every row has weight 1.

    The intercept is that of the shifted columns and of the target less `centre`.
    """

    def __init__(self, rows: CachedDataset, start: Factorisation) -> None:
        self._rows, self._start, self._weights = rows, start, rows.weights
        self._given = rows.target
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
        """Computes the residuals afresh. Updated ones keep the rounding of their largest past."""
        now = replace(self._start, coef=self.coef, level=float(self.coef[0]))
        self.residuals = self._target - self._fitted(now)

    def _fitted(self, step: Factorisation) -> Floats:
        apply = partial(fitted_values, step.fitted(self._rows.columns))
        fitted: Floats = np.concatenate(list(self._rows.scan(apply)))
        fitted *= self._roots
        return fitted

    def step(self, weights: Floats, target: Floats) -> tuple[Factorisation, Floats]:
        """Returns a weighted least-squares fit to `target`, and its fitted values."""
        self._rows.weights, self._rows.target = weights * self._weights, target / self._roots
        found = rough_least_squares(self._rows)
        return found, self._fitted(found)

    def move(self, step: Factorisation, fitted: Floats, length: float) -> None:
        """Moves by `length` times the step, which takes `fitted` off the residuals."""
        coef = np.nan_to_num(step.coef)
        if self._rows.intercept:
            coef[0] = step.level + (self._start.shift - step.shift) @ coef
        self.coef = self.coef + length * coef
        self.residuals -= fitted

    def move_to_median(self) -> bool:
        """Moves to the least absolute residuals, and returns whether it got there."""
        self._rows.weights, self._rows.target = self._weights, self._given
        vertex = exact_fit(AllRows(self._rows, self._start), self._start, 0.5)
        self.coef, self.residuals = np.nan_to_num(vertex.coef), vertex.residuals / self.unit
        if self._rows.intercept:
            self.coef[0] = vertex.level - self.centre
        return vertex.optimal

    def lost_a_term(self, step: Factorisation) -> bool:
        """Whether its weights were so uneven that a step could not move some coefficient."""
        return step.rank < self._start.rank
