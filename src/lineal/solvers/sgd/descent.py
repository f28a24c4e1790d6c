"""Runs the epochs, and judges where they ended. docs/sgd.md explains the method."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from lineal.blocks import Rows
from lineal.execution.threads import single_threaded_blas
from lineal.numerics.arrays import Floats
from lineal.solvers.noise import Noise
from lineal.solvers.penalised.settings import ElasticNet
from lineal.solvers.sgd.extrapolation import Extrapolation
from lineal.solvers.sgd.penalised_descent import PenalisedRun
from lineal.solvers.sgd.problem import Engine, Point, Problem, native_steps
from lineal.solvers.sgd.robust_descent import RobustRun
from lineal.solvers.sgd.run import DIVERGED, MOST_EPOCHS, PLAIN_EXCESS, SETTLED, Run
from lineal.solvers.sgd.settings import SGD
from lineal.solvers.solution import Solution

_SPENT = 1e-9  # of sigma: a gradient this faint leaves no valley to look for
_SMALL_CELLS = 1_000_000


def descend(
    rows: Rows, settings: SGD, noise: Noise, penalty: ElasticNet | None, device: str | None = None
) -> Solution:
    engine: Engine = native_steps
    if settings.engine == "torch":
        from lineal.solvers.sgd.torch_engine import TorchSteps

        engine = TorchSteps(device)
    with ExitStack() as cleanup, np.errstate(all="ignore"):
        if rows.cells_in_memory >= _SMALL_CELLS:  # idle BLAS threads spin, and take cores
            cleanup.enter_context(single_threaded_blas())
        given = Problem(rows, settings.standardize, cleanup, bool(penalty)), settings, engine
        run: Run
        if penalty:
            run = PenalisedRun(*given, penalty)
        else:
            run = _GaussianRun(*given) if noise == "gaussian" else RobustRun(*given, noise)
        point, unsettled = run.plain() if settings.is_plain else run.automatic()
    return run.solution(point, unsettled)


class _GaussianRun(Run):
    def _plain_steps(self, theta: Floats, epochs: int) -> Iterator[Floats]:
        for buffers in itertools.islice(self.orders, epochs):
            with np.errstate(all="ignore"):
                theta = self.problem.epoch(self.engine, buffers, self.batch, self.rate, theta)
            yield theta

    def plain(self) -> tuple[Point, Floats]:
        problem, theta = self.problem, self._random_start()
        # At least the first loss, by Minkowski's inequality, and found without a pass.
        sizes = np.sqrt(problem.variance + (problem.mean - problem.centre - self.origin) ** 2)
        ceiling = DIVERGED * (np.abs(theta[:-1]) @ sizes[:-1] + sizes[-1]) ** 2 / 2
        extrapolation = Extrapolation(self.spread)
        epochs = self.settings.epochs or 0
        # Each loss is measured on one thread while another takes the next epoch's steps.
        for number, reached in enumerate(problem.pool.ahead(self._plain_steps(theta, epochs)), 1):
            point = problem.evaluate(reached, alone=problem.pool.overlaps and number < epochs)
            if not point.loss <= ceiling:
                raise self._diverged()
            self._record(point.loss)
            extrapolation.add(point)
        sigma = self._unit(point.loss) * math.sqrt(problem.rows)
        unsettled = self._far_from_settled(point, sigma)
        if not unsettled.any() and len(self.history) > 3:  # fewer moves than that show no valley
            best = extrapolation.best(point)
            if 2 * (point.loss - best.loss) > PLAIN_EXCESS * sigma**2:
                shifts = np.abs(best.theta - point.theta) * self.spread
                return point, np.where(shifts >= shifts.max() / 10, shifts, 0.0)
        return point, unsettled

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
                    self.rate,
                    point.theta,
                    point,
                )
            )
            if not trial.loss <= DIVERGED * first_loss:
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
            quiet = quiet + 1 if doubt.max() <= SETTLED else 0
            spent = misfit.max() <= _SPENT * unit * math.sqrt(problem.rows)
            if quiet >= (least_wait if spent else most_wait) and not settings.epochs:
                break
        if doubt.max() > SETTLED:
            checked = problem.evaluate(point.theta)
        self.history[-1] = checked.loss
        return checked, np.where(doubt > (1 if settings.epochs else SETTLED), doubt, 0.0)
