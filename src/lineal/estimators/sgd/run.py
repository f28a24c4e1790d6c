"""What every run of SGD has, whatever its loss: a start, a history and a verdict."""

import math
from abc import ABC, abstractmethod

import numpy as np

from lineal.errors import LinealError
from lineal.estimators.sgd.outcome import Outcome
from lineal.estimators.sgd.problem import Engine, Point, Problem
from lineal.estimators.sgd.settings import SGD
from lineal.estimators.sgd.valleys import Valleys, largest
from lineal.execution import progress
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import solution_at_shift

_MOST_EPOCHS = 500
SETTLED = 0.02  # of a standard error
DIVERGED = 10  # times the first loss
PLAIN_EXCESS = 0.05  # share of the loss that plain steps may leave without a warning
_MOST_PASSES = 2000  # of a search for valleys
_PASSES_FOR_AN_EPOCH = 50  # likewise, on a large table whose epochs were given
_SMALLEST = 1e-140  # squares of less would underflow


class Run(ABC):
    def __init__(self, problem: Problem, settings: SGD, engine: Engine) -> None:
        if ((problem.reach > 0) & (problem.reach < _SMALLEST)).any():
            raise LinealError("A column varies by under 1e-140, too little for SGD. Rescale it.")
        self.problem, self.settings, self.engine = problem, settings, engine
        self.spread = np.sqrt(np.append(problem.variance[:-1], 1.0))
        self.batch = min(
            problem.rows, int(settings.batch_size or np.clip(problem.rows // 2000, 8, 256))
        )
        self.rng = np.random.default_rng(settings.seed)
        self.epochs = settings.epochs or _MOST_EPOCHS
        self.draws = problem.pool.epochs(self.rng, self.batch, self.epochs)
        self.orders = problem.pool.ahead(self.draws)
        self.history: list[float] = []
        self.rate = float(settings.learning_rate or 0)
        self.origin = np.zeros(problem.size)
        self.origin[-1] = problem.mean[-1] if settings.standardize else 0.0

    def _record(self, loss: float) -> None:
        self.history.append(loss)
        done, planned = len(self.history), self.settings.epochs
        progress.report(f"Epoch {done}, loss {loss:.6g}", done / planned if planned else None)

    def _diverged(self) -> LinealError:
        stable = self.problem.start(self.origin, self.batch)[1]
        scaling = "" if self.settings.standardize else " Standardised columns allow larger steps."
        return LinealError(
            f"SGD diverged in epoch {len(self.history) + 1} at learning rate {self.rate:g}. Try a "
            f"learning rate of {min(stable, self.rate / 2):.2g}, or leave it unset.{scaling}"
        )

    def _unit(self, loss: float) -> float:
        """A standard error, as the shift in the fit that it makes; never finer than rounding."""
        spread = math.sqrt(self.problem.variance[-1]) + 1e-6 * abs(self.problem.mean[-1])
        return max(math.sqrt(2 * max(loss, 0) / self.problem.rows), 1e-7 * spread, 1e-300)

    def _valleys(self, ridge: Floats | float = 0.0) -> Valleys:
        epochs = _MOST_EPOCHS if self.problem.small else self.epochs
        return Valleys(self.problem, min(_MOST_PASSES, _PASSES_FOR_AN_EPOCH * (epochs + 1)), ridge)

    def _solve(self, gradient: Floats, gain: Floats | None = None) -> Floats:
        """Roughly the inverse Hessian of squared loss times `gradient`, by an epoch of steps."""
        zero = np.zeros(self.problem.size)
        anchor, buffers = Point(zero, 0.0, gradient), next(self.orders)
        moved = self.problem.epoch(
            self.engine, buffers, self.batch, self.rate, zero, anchor, falls=True, gain=gain
        )
        if not np.isfinite(moved).all():
            raise self._diverged()
        return -moved

    def _random_start(self) -> Floats:
        problem, theta = self.problem, self.origin.copy()
        theta[:-1] = self.rng.normal(0, 0.01, problem.size - 1)
        if self.settings.standardize:
            theta[:-1] *= np.sqrt(problem.gain[:-1] * problem.variance[-1])
        return theta

    def _far_from_settled(self, point: Point, sigma: float) -> Floats:
        """Constant steps never settle. They fall short if much loss is left, or if the rows that
        one coefficient matters to are off by more than the noise."""
        problem, valleys = self.problem, self._valleys()
        allowed = math.sqrt(PLAIN_EXCESS) * sigma
        misfit, unit = problem.misfit(point), sigma / math.sqrt(problem.rows)
        far = (misfit > 4 * unit) & (misfit * problem.reach > sigma * np.sqrt(problem.variance))
        far[-1] = False
        unsettled = np.where(far | (misfit @ misfit > allowed**2), misfit, 0.0)
        if unsettled.any():
            return unsettled
        way = valleys.way(point.gradient, 0.0, mark=allowed)
        return largest(way.shifts) * (math.hypot(way.length, way.unknown) > allowed)

    @staticmethod
    def _left_in_valleys(valleys: Valleys, point: Point, unit: float) -> Floats:
        """The parameters that are more than one standard error, `unit`, from their best."""
        way = valleys.way(point.gradient, unit / 10)
        if way.unknown > unit:
            return largest(way.shifts)
        return np.where(way.shifts > unit, way.shifts, 0.0)

    @abstractmethod
    def plain(self) -> tuple[Point, Floats]:
        """The last point, and for each parameter how unsettled it is, or 0."""

    @abstractmethod
    def automatic(self) -> tuple[Point, Floats]: ...

    def outcome(self, point: Point, unsettled: Floats) -> Outcome:
        problem, packer = self.problem, self.problem.packer
        found = solution_at_shift(
            packer.coefficients(point.theta),
            packer.by_term(problem.centre),
            problem.intercept,
            rows=problem.rows,
            weight=problem.weight,
            log_weights=problem.log_weights,
            variance=float(problem.variance[-1]),
            squares=2 * point.loss * problem.weight,
        )
        doubts = packer.by_term(unsettled)
        worst = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts)]
        return Outcome(found, tuple(self.history), self.batch, self.rate, tuple(worst.tolist()))
