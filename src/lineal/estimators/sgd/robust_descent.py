"""SGD for Huber and Laplace noise. Both clip each row's pull, Laplace at next to nothing."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.estimators.robust import noise as losses
from lineal.estimators.sgd.outcome import Outcome
from lineal.estimators.sgd.problem import Engine, Point, Problem
from lineal.estimators.sgd.quasi_newton import QuasiNewton
from lineal.estimators.sgd.run import DIVERGED, SETTLED, Run
from lineal.estimators.sgd.settings import SGD
from lineal.linalg.arrays import Floats

_SMOOTHING = (1.0, 0.2, 0.05, 0.01)  # Laplace's corner is rounded over this many scales, in turn
_QUIET_EPOCHS = 3
_VALLEY_EPOCHS = (6, 40)  # for a large table and a small one
_NARROW = 1e-6  # a curvature too slight for an epoch of steps to show
_SPENT = 1e-9  # scales


class RobustRun(Run):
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

    def _measure(self, theta: Floats, limit: float) -> Point:
        gradient = self.problem.evaluate(theta, limit=limit, residuals=self.residuals).gradient
        loss = losses.huber_loss(self.residuals, limit) * self.problem.rows / self.problem.weight
        return Point(theta, loss, gradient)

    def _scale(self) -> float:
        return max(losses.robust_scale(self.residuals), self.floor)

    def _record_loss(self) -> None:
        self._record(losses.mean_loss(self.noise, self.residuals, self._scale()))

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
            self._record_loss()
        limit = losses.HUBER_LIMIT * self._scale() if self.noise == "huber" else self.floor
        point = self._measure(theta, limit)
        pulls = losses.huber_psi(self.residuals, limit)
        return point, self._far_from_settled(point, math.sqrt(pulls @ pulls / problem.weight))

    def automatic(self) -> tuple[Point, Floats]:
        """Quasi-Newton steps, with the scale found again before each."""
        problem, settings = self.problem, self.settings
        self.rate = self.rate or problem.start(self.origin, self.batch)[1]
        widths = [losses.HUBER_LIMIT] if self.noise == "huber" else list(_SMOOTHING)
        memory, valleys = QuasiNewton(), self._valleys()
        narrow = valleys.flattest() < _NARROW
        # A valley hides until the steep directions are spent, so the last width waits for one.
        wait = _VALLEY_EPOCHS[problem.small]
        point, quiet = Point(self.origin, 0.0, self.origin), 0
        for _ in range(self.epochs):
            scale = self._scale()
            last = self._measure(point.theta, limit := widths[0] * scale)
            # Only the rows within the limit curve the loss.
            inside = max(float((np.abs(self.residuals) <= limit).mean()), 1e-3)
            unit = max(scale / math.sqrt(problem.weight), 100 * self.floor / self.root_weight)
            within = SETTLED * unit * inside / 100
            solve = partial(valleys.solve, within=within) if narrow else self._solve
            direction = memory.direction(last.gradient, solve, stretch=1 / inside)
            point = self._search(last, direction, limit)
            self._record_loss()
            doubt = np.abs(direction) * self.spread / unit
            if narrow:  # there, long moves hardly shift the fit
                doubt = doubt.clip(max=math.sqrt(problem.curve(direction, False)[0]) / unit)
            if not narrow or doubt.max() > SETTLED / 10:  # less would teach it only rounding
                memory.add(point.theta - last.theta, point.gradient - last.gradient)
            quiet = quiet + 1 if doubt.max() <= (SETTLED if self.noise == "huber" else 0.1) else 0
            if quiet >= _QUIET_EPOCHS and widths[1:]:
                widths, quiet = widths[1:], 0
                memory = QuasiNewton()
            elif quiet >= _QUIET_EPOCHS and not settings.epochs:
                spent = problem.misfit(point).max() <= _SPENT * unit * math.sqrt(problem.rows)
                if spent or quiet >= wait:
                    break
        short = doubt > 1 if settings.epochs and not widths[1:] else quiet < _QUIET_EPOCHS
        if (unsettled := np.where(short, doubt, 0.0)).any():
            return point, unsettled
        return point, self._left_in_valleys(valleys, point, unit * inside)

    def _search(self, start: Point, direction: Floats, limit: float) -> Point:
        for length in 0.4 ** np.arange(25):
            trial = self._measure(start.theta + length * direction, limit)
            rise = trial.loss - start.loss
            if abs(rise) <= 1e-13 * start.loss:  # lost in rounding, which the slopes are not
                rise = float((start.gradient + trial.gradient) @ direction)
            if rise <= 0:
                return trial
        return self._measure(start.theta, limit)

    def outcome(self, point: Point, unsettled: Floats) -> Outcome:
        squared = float(self.residuals @ self.residuals) / (2 * self.problem.weight)
        found = super().outcome(point._replace(loss=squared), unsettled)
        noise = losses.describe_noise(self.noise, self.residuals, 0, 0.0, True)
        return found._replace(noise=replace(noise, unit_error=None))
