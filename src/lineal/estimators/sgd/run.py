"""A run of SGD, whatever its loss: epochs, then Newton steps, under one stopping rule."""

import math
from abc import ABC, abstractmethod

import numpy as np

from lineal.errors import LinealError
from lineal.estimators.sgd.hessian import Hessian, Step
from lineal.estimators.sgd.outcome import Outcome
from lineal.estimators.sgd.problem import Engine, Point, Problem
from lineal.estimators.sgd.settings import SGD
from lineal.execution import progress
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import solution_at_shift

_MOST_EPOCHS = 500
_TOLERANCE = 0.02  # standard errors from the optimum
DIVERGED = 10  # times the first loss
PLAIN_EXCESS = 0.05  # share of the loss that plain steps may leave without a warning
_PASSES_FOR_AN_EPOCH = 50  # of conjugate gradients, on a large table whose epochs were given
_SMALLEST = 1e-140  # squares of less would underflow


class Run(ABC):
    """Runs the plain or the automatic method. Each loss supplies its epoch and Newton step.

    Both methods return the last point and each parameter's shortfall, which is 0 if it converged.
    """

    most_steps = 200  # of Newton's method

    def __init__(self, problem: Problem, settings: SGD, engine: Engine) -> None:
        if ((problem.reach > 0) & (problem.reach < _SMALLEST)).any():
            raise LinealError("A column varies by under 1e-140, too little for SGD. Rescale it.")
        self.problem, self.settings, self.engine = problem, settings, engine
        self.sd = np.sqrt(np.append(problem.variance[:-1], 1.0))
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
        self.tolerance = 1.0 if settings.epochs else _TOLERANCE
        self.hessian = Hessian(problem)  # of squared loss
        if settings.epochs and not problem.small:
            problem.passes_left = _PASSES_FOR_AN_EPOCH * (settings.epochs + 1)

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

    def _standard_error(self, point: Point) -> float:
        """Returns a standard error, as the shift that it makes in the fit; at least rounding."""
        size = math.sqrt(self.problem.variance[-1]) + 1e-6 * abs(self.problem.mean[-1])
        return max(math.sqrt(2 * max(point.loss, 0) / self.problem.rows), 1e-7 * size, 1e-300)

    def _epoch_move(self, gradient: Floats, gain: Floats | None = None) -> Floats:
        """Returns roughly Newton's move under squared loss, by a variance-reduced epoch."""
        zero = np.zeros(self.problem.size)
        anchor, buffers = Point(zero, 0.0, gradient), next(self.orders)
        moved = self.problem.epoch(
            self.engine, buffers, self.batch, self.rate, zero, anchor, falls=True, gain=gain
        )
        if not np.isfinite(moved).all():
            raise self._diverged()
        return moved

    def _random_start(self) -> Floats:
        problem, theta = self.problem, self.origin.copy()
        theta[:-1] = self.rng.normal(0, 0.01, problem.size - 1)
        if self.settings.standardize:
            theta[:-1] *= np.sqrt(problem.gain[:-1] * problem.variance[-1])
        return theta

    def _plain_shortfall(self, point: Point, sigma: float) -> Floats:
        """Judges constant steps, which never converge. They fall short if much loss is left, or
        if the rows that one coefficient matters to are off by more than the noise."""
        problem, allowed = self.problem, math.sqrt(PLAIN_EXCESS) * sigma
        shifts, unit = problem.coordinate_shifts(point), sigma / math.sqrt(problem.rows)
        far = (shifts > 4 * unit) & (shifts * problem.reach > sigma * np.sqrt(problem.variance))
        far[-1] = False
        if (shortfall := np.where(far | (shifts @ shifts > allowed**2), shifts, 0.0)).any():
            return shortfall
        step = self.hessian.step(
            point.gradient,
            self.hessian.least_eigenvalue,
            lambda length, error: not length <= allowed < math.hypot(length, error),
        )
        return largest(step.shifts) * (step.distance > allowed)

    @abstractmethod
    def plain(self) -> tuple[Point, Floats]:
        """Takes the given epochs at the given rate."""

    @abstractmethod
    def _epoch(self, point: Point | None) -> Point:
        """Takes an epoch from `point`, or the first one."""

    @abstractmethod
    def _newton_step(self, point: Point, allowed: float) -> Step:
        """Returns the Newton step, solved well enough to compare its distance with `allowed`."""

    @abstractmethod
    def _advance(self, point: Point, move: Floats) -> Point | None:
        """Returns a better point along `move`, or None if no more can be done."""

    def _newton_start(self, point: Point) -> Point:
        """Returns where the Newton steps begin, given where the epochs ended."""
        return point

    def _slope(self, point: Point) -> Floats:
        return point.gradient

    def _loss(self, point: Point) -> float:
        return point.loss

    def automatic(self) -> tuple[Point, Floats]:
        """Takes epochs while each halves the gradient, and then Newton steps until the optimum is
        within the tolerance. Given epochs all run, and each after the second allows a step."""
        given, point, size = self.settings.epochs, None, math.inf
        for _ in range(self.epochs):
            self._record(self._loss(point := self._epoch(point)))
            shifts = self.problem.coordinate_shifts(point._replace(gradient=self._slope(point)))
            before, size = size, float(np.linalg.norm(shifts))
            allowed = self.tolerance * self._standard_error(point)
            if not given and not allowed < size < before / 2:
                break
        assert point
        steps = min(self.most_steps, max(self.epochs - 2, 0))
        if not steps and max(before, size) > allowed:  # too few epochs to repay a search
            return point, largest(shifts)
        point = self._newton_start(point)
        for left in range(steps, -1, -1):
            allowed = self.tolerance * self._standard_error(point)
            step = self._newton_step(point, allowed)
            converged = step.distance <= allowed
            wanted = left and (step.move.any() or not converged)
            if reached := self._advance(point, step.move) if wanted else None:
                self.history.pop()
                self._record(self._loss(point := reached))
            if converged:
                return point, np.zeros(self.problem.size)
            if not reached or self.problem.passes_left <= 0:
                break
        return point, largest(step.shifts if step.shifts.any() else np.ones(self.problem.size))

    def outcome(self, point: Point, shortfall: Floats) -> Outcome:
        """Returns the solution at `point`, with the terms that fell short."""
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
            means=packer.means(problem.mean - problem.centre),
        )
        by_term = packer.by_term(shortfall)
        worst = np.argsort(-by_term, kind="stable")[: np.count_nonzero(by_term)]
        return Outcome(found, tuple(self.history), self.batch, self.rate, tuple(worst.tolist()))


def largest(shifts: Floats) -> Floats:
    """Returns the shifts worth naming, and 0 for the rest."""
    return np.where(shifts < shifts.max() / 10, 0.0, shifts)
