"""Runs the epochs, and judges where they ended. docs/sgd.md explains the method."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from lineal.blocks import Rows
from lineal.errors import LinealError
from lineal.execution import progress
from lineal.numerics.arrays import Floats
from lineal.solvers.sgd.extrapolation import Extrapolation
from lineal.solvers.sgd.problem import Engine, Point, Problem, native_steps
from lineal.solvers.sgd.settings import SGD
from lineal.solvers.solution import Solution, Training

MOST_EPOCHS = 500
_SETTLED = 0.02  # of a standard error
_SPENT = 1e-9  # of sigma: a gradient this faint leaves no valley to look for
_SMALL_CELLS = 1_000_000
_SMALLEST = 1e-140  # squares of less would underflow
_DIVERGED = 10  # times the first loss
_PLAIN_EXCESS = 0.05  # share of the loss that plain steps may leave without a warning


def descend(rows: Rows, settings: SGD, device: str | None = None) -> Solution:
    engine: Engine = native_steps
    if settings.engine == "torch":
        from lineal.solvers.sgd.torch_engine import TorchSteps

        engine = TorchSteps(device)
    with ExitStack() as cleanup, np.errstate(all="ignore"):
        run = _Run(Problem(rows, settings.standardize, cleanup), settings, engine)
        point, unsettled = run.plain() if settings.is_plain else run.automatic()
    return run.solution(point, unsettled)


class _Run:
    def __init__(self, problem: Problem, settings: SGD, engine: Engine) -> None:
        if ((problem.reach > 0) & (problem.reach < _SMALLEST)).any():
            raise LinealError("A column varies by under 1e-140, too little for SGD. Rescale it.")
        self.problem, self.settings, self.engine = problem, settings, engine
        self.spread = np.sqrt(np.append(problem.variance[:-1], 1.0))
        self.batch = min(
            problem.rows, int(settings.batch_size or np.clip(problem.rows // 2000, 8, 256))
        )
        self.rng = np.random.default_rng(settings.seed)
        self.orders = problem.pool.epochs(self.rng, self.batch)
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

    def _plain_steps(self, theta: Floats, epochs: int) -> Iterator[Floats]:
        for buffers in itertools.islice(self.orders, epochs):
            with np.errstate(all="ignore"):
                theta = self.problem.epoch(
                    self.engine, buffers, self.batch, lambda s: 0 * s + self.rate, theta
                )
            yield theta

    def plain(self) -> tuple[Point, Floats]:
        problem, theta = self.problem, self.origin.copy()
        noise = self.rng.normal(0, 0.01, problem.size - 1)
        if self.settings.standardize:
            noise *= np.sqrt(problem.gain[:-1] * problem.variance[-1])
        theta[:-1] = noise
        # At least the first loss, by Minkowski's inequality, and found without a pass.
        sizes = np.sqrt(problem.variance + (problem.mean - problem.centre - self.origin) ** 2)
        ceiling = _DIVERGED * (np.abs(noise) @ sizes[:-1] + sizes[-1]) ** 2 / 2
        extrapolation = Extrapolation(self.spread)
        epochs = self.settings.epochs or 0
        # Each loss is measured on one thread while another takes the next epoch's steps.
        for number, reached in enumerate(problem.pool.ahead(self._plain_steps(theta, epochs)), 1):
            point = problem.evaluate(reached, alone=problem.pool.overlaps and number < epochs)
            if not point.loss <= ceiling:
                raise self._diverged()
            self._record(point.loss)
            extrapolation.add(point)
        # Constant steps never settle. They fall short if much loss is left, or if the rows that
        # one coefficient matters to are off by more than the noise.
        misfit, unit = problem.misfit(point), self._unit(point.loss)
        sigma = unit * math.sqrt(problem.rows)
        far = (misfit > 4 * unit) & (misfit * problem.reach > sigma * np.sqrt(problem.variance))
        far[-1] = False
        excess = (misfit**2).sum() > _PLAIN_EXCESS * sigma**2
        if not excess and len(self.history) > 3:  # fewer moves than that show no valley
            best = extrapolation.best(point)
            if 2 * (point.loss - best.loss) > _PLAIN_EXCESS * sigma**2:
                shifts = np.abs(best.theta - point.theta) * self.spread
                return point, np.where(shifts >= shifts.max() / 10, shifts, 0.0)
        return point, np.where(far | excess, misfit, 0.0)

    def automatic(self) -> tuple[Point, Floats]:
        problem, settings = self.problem, self.settings
        point, stable = problem.start(self.origin, self.batch)
        self.rate, first_loss = self.rate or stable, point.loss
        extrapolation = Extrapolation(self.spread)
        extrapolation.add(point)
        # A valley hides until the steep directions are spent. So settled coefficients are believed
        # only when next to no gradient is left, or after a wait. A small table can wait longer.
        small = problem.rows * problem.size < _SMALL_CELLS
        quiet, (least_wait, most_wait) = 0, (4, 40) if small else (1, 10)
        checked, doubt = point, np.full(problem.size, np.inf)
        for _ in range(settings.epochs or MOST_EPOCHS):
            buffers = next(self.orders)
            trial = problem.evaluate(
                problem.epoch(
                    self.engine,
                    buffers,
                    self.batch,
                    lambda s: self.rate * (1 - s),
                    point.theta,
                    point,
                )
            )
            if not trial.loss <= _DIVERGED * first_loss:
                if settings.learning_rate:
                    raise self._diverged()
                self.rate /= 4
                self._record(point.loss)
                continue
            extrapolation.add(trial)
            best, unit = extrapolation.best(trial), self._unit(trial.loss)
            misfit = problem.misfit(best)
            left = misfit / math.sqrt(extrapolation.flattest)
            doubt = np.maximum(np.abs(best.theta - point.theta) * self.spread, left) / unit
            if trial.loss > point.loss + unit**2:  # the steps were too long
                self.rate *= 1 if settings.learning_rate else 0.7
            point, checked = best, trial
            self._record(point.loss)
            quiet = quiet + 1 if doubt.max() <= _SETTLED else 0
            spent = misfit.max() <= _SPENT * unit * math.sqrt(problem.rows)
            if quiet >= (least_wait if spent else most_wait) and not settings.epochs:
                break
        if doubt.max() > _SETTLED:
            checked = problem.evaluate(point.theta)
        self.history[-1] = checked.loss
        return checked, np.where(doubt > (1 if settings.epochs else _SETTLED), doubt, 0.0)

    def solution(self, point: Point, unsettled: Floats) -> Solution:
        problem, packer = self.problem, self.problem.packer
        coef, shift = packer.coefficients(point.theta), packer.by_term(problem.centre)
        level = float(point.theta[-1])
        coef[0] -= shift @ coef
        squares = 2 * point.loss * problem.weight
        explained = float(problem.variance[-1]) * problem.weight - squares
        doubts = packer.by_term(unsettled)
        worst = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts)]
        return Solution(
            coef,
            shift,
            level,
            problem.rows,
            problem.weight,
            problem.log_weights,
            math.sqrt(squares),
            math.copysign(math.sqrt(abs(explained)), explained) if problem.variance[-1] else 0.0,
            None,
            np.full(len(coef), np.nan),
            training=Training(tuple(self.history), self.batch, self.rate, tuple(worst.tolist())),
        )
