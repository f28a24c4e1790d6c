"""SGD with a penalty, where the duality gap bounds the distance from the optimum."""

import math

import numpy as np

from lineal.estimators.penalised.fit import PenaltyFit
from lineal.estimators.penalised.kernels import duality_gap
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.sgd.hessian import Hessian, Step
from lineal.estimators.sgd.outcome import Outcome
from lineal.estimators.sgd.problem import Engine, Point, Problem
from lineal.estimators.sgd.run import DIVERGED, PLAIN_EXCESS, Run, largest
from lineal.estimators.sgd.settings import SGD
from lineal.linalg.arrays import Floats

_MOST_TRIALS = 8  # of a line search


class PenalisedRun(Run):
    """A run on squared loss with an elastic net. Its moves keep to the current signs."""

    def __init__(
        self, problem: Problem, settings: SGD, engine: Engine, penalty: ElasticNet
    ) -> None:
        super().__init__(problem, settings, engine)
        self.penalty, alpha = penalty, float(penalty.alpha or 0)
        self.strengths = alpha * penalty.l1_ratio, alpha * (1.0 - penalty.l1_ratio)
        self.sizes = np.where(self.sd > 0, self.sd if penalty.standardize else 1.0, 1.0)
        self.l1, self.l2 = self.strengths[0] * self.sizes, self.strengths[1] * self.sizes**2
        self.l1[-1] = self.l2[-1] = 0.0
        # Levenberg's term: the L1 term can slope along columns that are copies of one another.
        self.damping = 1e-3

    def _objective(self, point: Point) -> float:
        return point.loss + float(self.l1 @ np.abs(point.theta) + self.l2 @ point.theta**2 / 2)

    def _gap(self, point: Point) -> float:
        """Returns the duality gap with the intercept at its best, plus the gain from that."""
        offset = float(point.gradient[-1])
        correlation = (
            (self.problem.mean - self.problem.centre) * offset - point.gradient
        ) / self.sizes
        scaled = (point.theta * self.sizes)[:-1]
        return (
            duality_gap(scaled, correlation[:-1], 2 * point.loss - offset**2, *self.strengths)
            + offset**2 / 2
        )

    def _slope(self, point: Point) -> Floats:
        """Returns the objective's steepest slope: 0 where the penalty holds a coefficient at 0."""
        smooth = point.gradient + self.l2 * point.theta
        held = np.sign(smooth) * (np.abs(smooth) - self.l1).clip(0)
        slope: Floats = np.where(point.theta == 0, held, smooth + self.l1 * np.sign(point.theta))
        return slope

    def _standard_error(self, point: Point) -> float:
        return super()._standard_error(point._replace(loss=self._objective(point)))

    def plain(self) -> tuple[Point, Floats]:
        point = self.problem.evaluate(self._random_start())
        ceiling = DIVERGED * point.loss
        for buffers in self.orders:
            theta = self.problem.epoch(
                self.engine, buffers, self.batch, self.rate, point.theta, penalty=(self.l1, self.l2)
            )
            if not (point := self.problem.evaluate(theta)).loss <= ceiling:
                raise self._diverged()
            self._record(point.loss)
        return point, self._penalised_shortfall(point)

    def _penalised_shortfall(self, point: Point) -> Floats:
        """Judges constant steps, by whether Newton steps from their end would gain much.

        The gap alone is first-order in the steps' noise, so it can clear a fit but not fail it.
        """
        objective, best = self._objective(point), point
        allowed = PLAIN_EXCESS * objective + super()._standard_error(point._replace(loss=0.0)) ** 2
        for _ in range(self.most_steps):
            gained = objective - self._objective(best)
            if gained + self._gap(best) <= allowed:
                return np.zeros(self.problem.size)
            if gained > allowed or self.problem.passes_left <= 0:
                break
            if not (reached := self._advance(best, self._newton_step(best, 0.0).move)):
                break
            best = reached
        return largest((np.abs(best.theta - point.theta) + 1e-300) * self.sd)

    def _free(self, point: Point, slope: Floats) -> Floats:
        """Returns 1 for each parameter that the penalty does not hold at 0."""
        return np.asarray((point.theta != 0) | (slope != 0) | (self.l1 == 0), np.float64)

    def _epoch(self, point: Point | None) -> Point:
        problem = self.problem
        if not point:
            point, stable = problem.start(self.origin, self.batch)
            self.rate = self.rate or stable
        # An epoch knows nothing of the ridge term, so its reach is capped at what that allows.
        travel = self.rate * problem.rows / self.batch / 2
        gain, slope = problem.gain / (1 + problem.gain * self.l2 * travel), self._slope(point)
        move = self._epoch_move(slope, gain * self._free(point, slope))
        return self._line_search(point, move)[1] or point

    def _newton_step(self, point: Point, allowed: float) -> Step:
        slope, distance = self._slope(point), math.sqrt(2 * max(self._gap(point), 0))
        shifts = self.problem.coordinate_shifts(point._replace(gradient=slope))
        free = self._free(point, slope)
        ridge = self.l2 + self.damping * np.append(np.where(self.sd > 0, self.sd, 1)[:-1] ** 2, 0)

        def done(length: float, error: float) -> bool:  # by the residual: the gap does the rest
            return error * math.sqrt(self.damping) <= length / 100

        # Passes over a small table cost little, so it gets a last step even when it has converged.
        while distance > (0 if self.problem.small else allowed):
            hessian = Hessian(self.problem, ridge=ridge, free=free)
            move = hessian.step(slope, self.damping, done).move
            # A coefficient may leave 0 only downhill.
            if not (uphill := (point.theta == 0) & (self.l1 > 0) & (move * slope > 0)).any():
                return Step(move, distance, shifts)
            free[uphill] = 0.0
        return Step(np.zeros(len(slope)), distance, shifts)

    def _advance(self, point: Point, move: Floats) -> Point | None:
        length, reached = self._line_search(point, move)
        self.damping = min(max(self.damping * (0.1 if length == 1 else 4), 1e-24), 1.0)
        return reached

    def _line_search(self, start: Point, move: Floats) -> tuple[float, Point | None]:
        """Backtracks to a lower objective. Coefficients that would change sign stop at 0."""
        signs = np.sign(np.where(start.theta == 0, -self._slope(start), start.theta))
        crossing = (start.theta * move < 0) & (self.l1 > 0)
        first = float((-start.theta[crossing] / move[crossing]).min(initial=1.0)) * (1 + 1e-12)
        lengths = 0.4 ** np.arange(_MOST_TRIALS)
        for length in sorted([*lengths, first] if first < 1 else lengths, reverse=True):
            theta = start.theta + length * move
            theta[(theta * signs <= 0) & (self.l1 > 0)] = 0.0
            trial = self.problem.evaluate(theta)
            # Exact for a quadratic, and unlike a difference of objectives it keeps its digits.
            slopes = start.gradient + trial.gradient + self.l2 * (start.theta + theta)
            rise = slopes @ (theta - start.theta) / 2 + self.l1 @ (abs(theta) - abs(start.theta))
            if rise < 0:
                return length, trial
        return 0.0, None

    def outcome(self, point: Point, shortfall: Floats) -> Outcome:
        gap = self._gap(point) / (self.problem.variance[-1] or 1.0)
        penalty = PenaltyFit.at_given_alpha(self.penalty, float(gap))
        return super().outcome(point, shortfall)._replace(penalty=penalty)
