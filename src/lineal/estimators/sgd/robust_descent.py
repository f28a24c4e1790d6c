"""SGD for Huber and Laplace noise. Both clip each residual, Laplace at next to nothing."""

import math
from dataclasses import replace

import numpy as np

from lineal.estimators.robust import noise as losses
from lineal.estimators.sgd.hessian import Hessian, Step
from lineal.estimators.sgd.outcome import Outcome
from lineal.estimators.sgd.problem import Engine, Point, Problem
from lineal.estimators.sgd.run import DIVERGED, Run
from lineal.estimators.sgd.settings import SGD
from lineal.linalg.arrays import Floats

_LAPLACE_WIDTH = 0.004  # scales, over which the corner of the absolute value is rounded
_LEAST_DAMPING = 0.001
_LAPLACE_MARGIN = 0.01  # the share of the distance that a Newton step is trusted to cover
_MOST_TRIALS = 30  # of a line search


class RobustRun(Run):
    """A run on Huber's loss, whose limit shrinks for Laplace noise. It holds the residuals."""

    def __init__(
        self, problem: Problem, settings: SGD, engine: Engine, noise: losses.Noise
    ) -> None:
        super().__init__(problem, settings, engine)
        self.noise = noise
        self.residuals = np.empty(problem.rows)  # at the point last measured
        # Medians, since one wild target would set a mean, and with it every tolerance.
        if problem.intercept and settings.standardize:
            self.origin[-1] = np.median(problem.sample.target)
        self._measure(self.origin, 1.0)
        self.size = losses.typical_size(self.residuals) / losses.QUARTILE
        self.root_weight = math.sqrt(problem.weight / problem.rows)
        self.floor = 1e-9 * self.size + 1e-14 * abs(self.origin[-1]) * self.root_weight + 1e-150
        self.width, self.damping = losses.HUBER_LIMIT, 0.05  # the limit is `width` scales
        self.limit = self.width * self.size
        self.last_width = self.width if noise == "huber" else _LAPLACE_WIDTH

    def _measure(self, theta: Floats, limit: float) -> Point:
        gradient = self.problem.evaluate(theta, limit=limit, residuals=self.residuals).gradient
        loss = losses.huber_loss(self.residuals, limit) * self.problem.rows / self.problem.weight
        return Point(theta, loss, gradient)

    def _scale(self) -> float:
        return max(losses.robust_scale(self.residuals), self.floor)

    def _loss(self, point: Point | None = None) -> float:
        return losses.mean_loss(self.noise, self.residuals, self._scale())

    def _standard_error(self, point: Point) -> float:
        least = 100 * self.floor / self.root_weight
        return max(self._scale() / math.sqrt(self.problem.weight), least)

    def plain(self) -> tuple[Point, Floats]:
        problem, theta = self.problem, self._random_start()
        size = self.size / self.root_weight if self.settings.standardize else 1.0
        if self.settings.standardize and problem.variance[-1]:
            theta[:-1] *= size / math.sqrt(problem.variance[-1])
        self._measure(theta, 1.0)
        ceiling = DIVERGED * float(np.abs(self.residuals).mean())
        for buffers in self.orders:
            limit, rate = losses.HUBER_LIMIT * self._scale(), self.rate
            if self.noise == "laplace":
                limit, rate = self.floor, self.rate * size / self.floor
            theta = problem.epoch(self.engine, buffers, self.batch, rate, theta, limit=limit)
            self._measure(theta, limit)
            if not np.abs(self.residuals).mean() <= ceiling:
                raise self._diverged()
            self._record(self._loss())
        limit = losses.HUBER_LIMIT * self._scale() if self.noise == "huber" else self.floor
        point = self._measure(theta, limit)
        psi = losses.huber_psi(self.residuals, limit)
        return point, self._plain_shortfall(point, math.sqrt(psi @ psi / problem.weight))

    def _rescaled(self, theta: Floats) -> Point:
        """Measures the point under the limit that the last residuals give."""
        self.limit = self.width * self._scale()
        return self._measure(theta, self.limit)

    def _epoch(self, point: Point | None) -> Point:
        if not point:
            self.rate = self.rate or self.problem.start(self.origin, self.batch)[1]
            point = self._rescaled(self.origin)
        return self._rescaled(self._line_search(point, self._epoch_move(point.gradient))[1])

    def _newton_step(self, point: Point, allowed: float) -> Step:
        # Newton gives outliers no weight, and reweighting limit / |r|. Damping lies between.
        weights = self.limit / np.abs(self.residuals).clip(self.limit)
        weights[weights < 1] *= self.damping
        share = float(weights.mean())  # of squared loss's curvature
        least = self.hessian.least_eigenvalue * share * self.damping
        # Where only outliers curve the loss, their weights overstate it and the step falls short.
        margin = share * (math.sqrt(self.damping) if self.noise == "huber" else _LAPLACE_MARGIN)
        step = Hessian(self.problem, weights).step(
            point.gradient, least, lambda length, error: error <= max(length, allowed * margin) / 10
        )
        if self.hessian.unresolved.any():
            return step._replace(distance=math.inf, shifts=self.hessian.unresolved)
        if self.width == self.last_width:
            return step._replace(distance=step.distance / margin)
        # Laplace's corner is sharpened once a step would shift the fit by little of the limit.
        near = self.limit * math.sqrt(share) / self.root_weight / 4
        if step.distance <= max(near, allowed * share):
            self.width = max(self.width / 4, self.last_width)
        return step._replace(distance=math.inf)

    def _advance(self, point: Point, move: Floats) -> Point | None:
        length, theta = self._line_search(point, move)
        self.damping *= 0.5 if length >= 1 else 1 / max(length, 0.1)
        self.damping = min(max(self.damping, _LEAST_DAMPING), 1.0)
        return self._rescaled(theta)

    def _line_search(self, start: Point, move: Floats) -> tuple[float, Floats]:
        """Returns a length near the least loss along `move`, and the parameters there.

        It goes by slopes, since beside one wild residual two losses differ only in rounding.
        """
        low, high, length = 0.0, math.inf, 1.0
        first = falling = rising = float(start.gradient @ move)
        for _ in range(_MOST_TRIALS if first < 0 else 0):
            trial = self._measure(start.theta + length * move, self.limit)
            slope = float(trial.gradient @ move)
            if abs(slope) <= -first / 4 and trial.loss <= start.loss * (1 + 1e-13):
                return length, trial.theta
            if slope < 0:
                low, falling = length, slope
            else:
                high, rising = length, slope
            if high == math.inf:
                length *= 3
            else:
                length = low + (high - low) * min(0.9, max(0.1, falling / (falling - rising)))
        return low, self._measure(start.theta + low * move, self.limit).theta

    def outcome(self, point: Point, shortfall: Floats) -> Outcome:
        squared = float(self.residuals @ self.residuals) / (2 * self.problem.weight)
        found = super().outcome(point._replace(loss=squared), shortfall)
        noise = losses.describe_noise(self.noise, self.residuals, 0, 0.0, True)
        return found._replace(noise=replace(noise, unit_error=None))
