"""SGD with a penalty, which stops by the duality gap."""

import math
from functools import partial

import numpy as np

from lineal.estimators.penalised.fit import PenaltyFit
from lineal.estimators.penalised.kernels import duality_gap
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.sgd.extrapolation import Extrapolation
from lineal.estimators.sgd.outcome import Outcome
from lineal.estimators.sgd.problem import Engine, Point, Problem
from lineal.estimators.sgd.quasi_newton import QuasiNewton
from lineal.estimators.sgd.run import DIVERGED, PLAIN_EXCESS, Run
from lineal.estimators.sgd.settings import SGD
from lineal.estimators.sgd.valleys import largest
from lineal.linalg.arrays import Floats

_GAP = 1e-6  # of the objective


class PenalisedRun(Run):
    def __init__(
        self, problem: Problem, settings: SGD, engine: Engine, penalty: ElasticNet
    ) -> None:
        super().__init__(problem, settings, engine)
        self.penalty, alpha = penalty, float(penalty.alpha or 0)
        self.strengths = alpha * penalty.l1_ratio, alpha * (1.0 - penalty.l1_ratio)
        self.sizes = np.where(self.spread > 0, self.spread if penalty.standardize else 1.0, 1.0)
        self.l1, self.l2 = self.strengths[0] * self.sizes, self.strengths[1] * self.sizes**2
        self.l1[-1] = self.l2[-1] = 0.0

    def _objective(self, point: Point) -> float:
        return point.loss + float(self.l1 @ np.abs(point.theta) + self.l2 @ point.theta**2 / 2)

    def _gap(self, point: Point) -> float:
        """With the intercept at its best, and what it takes to get there added."""
        offset = float(point.gradient[-1])
        pull = ((self.problem.mean - self.problem.centre) * offset - point.gradient) / self.sizes
        scaled = (point.theta * self.sizes)[:-1]
        return (
            duality_gap(scaled, pull[:-1], 2 * point.loss - offset**2, *self.strengths)
            + offset**2 / 2
        )

    def _slope(self, point: Point) -> Floats:
        """The objective's steepest slope: 0 where the penalty holds a coefficient at 0."""
        smooth = point.gradient + self.l2 * point.theta
        held = np.sign(smooth) * (np.abs(smooth) - self.l1).clip(0)
        slope: Floats = np.where(point.theta == 0, held, smooth + self.l1 * np.sign(point.theta))
        return slope

    def _proximal_steps(self, point: Point) -> Floats:
        """How far the fit would shift if each parameter alone went to its best value."""
        problem, theta = self.problem, point.theta
        gradient = point.gradient - (problem.mean - problem.centre) * point.gradient[-1]
        free, curvature = self.spread**2 * theta - gradient, self.spread**2 + self.l2
        shrunk = np.sign(free) * (np.abs(free) - self.l1).clip(0)
        best = np.divide(shrunk, curvature, out=theta.copy(), where=curvature > 0)
        steps: Floats = np.abs(best - theta) * np.sqrt(curvature)
        steps[-1] = abs(point.gradient[-1])
        return steps

    def plain(self) -> tuple[Point, Floats]:
        point = self.problem.evaluate(self._random_start())
        ceiling = DIVERGED * point.loss
        extrapolation = Extrapolation(self.spread, self.problem.fuzz)
        for buffers in self.orders:
            theta = self.problem.epoch(
                self.engine, buffers, self.batch, self.rate, point.theta, penalty=(self.l1, self.l2)
            )
            if not (point := self.problem.evaluate(theta)).loss <= ceiling:
                raise self._diverged()
            self._record(point.loss)
            extrapolation.add(point._replace(gradient=point.gradient + self.l2 * theta))
        return point, self._left_by_plain_steps(point, extrapolation)

    def _left_by_plain_steps(self, point: Point, extrapolation: Extrapolation) -> Floats:
        """The gap is first-order in the steps' noise, so it can clear a fit but not fail it."""
        objective, steps = self._objective(point), self._proximal_steps(point)
        allowed = PLAIN_EXCESS * objective + self._unit(0.0) ** 2
        if self._gap(point) <= allowed:
            return np.zeros(len(steps))
        if steps @ steps / 2 > allowed:
            return steps
        # Along a valley no parameter gains alone. The epochs' moves keep to the L1 term's corners,
        # and Newton's move finds the valleys that they have not entered.
        slope = self._slope(point)
        for move in (
            extrapolation.best(Point(point.theta, objective, slope)).theta - point.theta,
            self._valleys(self.l2).way(slope, math.sqrt(allowed) / 4).move,
        ):
            across = self.problem.evaluate(point.theta + move)  # the way may lead through 0
            trial = min(across, self._search(point, slope, move) or point, key=self._objective)
            if objective - self._objective(trial) > allowed:
                return largest(np.abs(trial.theta - point.theta) * self.spread)
        return np.zeros(len(steps))

    def automatic(self) -> tuple[Point, Floats]:
        """Quasi-Newton steps that stay among the current signs, as in OWL-QN."""
        problem, memory = self.problem, QuasiNewton()
        point, stable = problem.start(self.origin, self.batch)
        self.rate = self.rate or stable
        # An epoch knows nothing of the ridge term, so its reach is capped at what that allows.
        gain = problem.gain / (
            1 + problem.gain * self.l2 * self.rate * problem.rows / self.batch / 2
        )
        floor = self._unit(0.0) ** 2
        for _ in range(self.epochs):
            slope = self._slope(point)
            free = ((point.theta != 0) | (slope != 0) | (self.l1 == 0)) * 1.0
            direction = memory.direction(slope, partial(self._solve, gain=gain * free), free)
            trial = self._search(point, slope, direction) or self._search(
                point, slope, -stable * gain * slope
            )
            if trial:
                move = trial.theta - point.theta
                memory.add(move, trial.gradient - point.gradient + self.l2 * move)
            self._record((point := trial or point).loss)
            settled = self._gap(point) <= _GAP * self._objective(point) + floor
            if (settled or not trial) and not self.settings.epochs:
                break
        short = self._gap(point) > 1e-3 * self._objective(point) + floor
        return point, problem.misfit(point._replace(gradient=self._slope(point))) * short

    def _search(self, start: Point, slope: Floats, direction: Floats) -> Point | None:
        signs = np.where(start.theta == 0, -np.sign(slope), np.sign(start.theta))
        for length in 0.4 ** np.arange(8):
            theta = start.theta + length * direction
            theta[(theta * signs <= 0) & (self.l1 > 0)] = 0.0
            if self._objective(trial := self.problem.evaluate(theta)) < self._objective(start):
                return trial
        return None

    def outcome(self, point: Point, unsettled: Floats) -> Outcome:
        gap = self._gap(point) / (self.problem.variance[-1] or 1.0)
        given = (
            float(self.penalty.alpha or 0),
            float(self.penalty.l1_ratio),
            bool(self.penalty.standardize),
        )
        penalty = PenaltyFit(*given, float(gap), np.empty(0))
        return super().outcome(point, unsettled)._replace(penalty=penalty)
