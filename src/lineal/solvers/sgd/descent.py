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
from lineal.solvers.sgd.problem import SMALL_CELLS, Engine, Point, Problem, native_steps
from lineal.solvers.sgd.robust_descent import RobustRun
from lineal.solvers.sgd.run import DIVERGED, MOST_EPOCHS, SETTLED, Run
from lineal.solvers.sgd.settings import SGD
from lineal.solvers.sgd.valleys import largest
from lineal.solvers.solution import Solution

_SPENT = 1e-9  # of sigma: a gradient this faint leaves no valley to look for
_TOO_FLAT = 1e-13  # a curvature that differences of gradients cannot measure
_CROSSINGS = 5


def descend(
    rows: Rows, settings: SGD, noise: Noise, penalty: ElasticNet | None, device: str | None = None
) -> Solution:
    engine: Engine = native_steps
    if settings.engine == "torch":
        from lineal.solvers.sgd.torch_engine import TorchSteps

        engine = TorchSteps(device)
    with ExitStack() as cleanup, np.errstate(all="ignore"):
        if rows.cells_in_memory >= SMALL_CELLS:  # idle BLAS threads spin, and take cores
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
        epochs = self.settings.epochs or 0
        # Each loss is measured on one thread while another takes the next epoch's steps.
        for number, reached in enumerate(problem.pool.ahead(self._plain_steps(theta, epochs)), 1):
            point = problem.evaluate(reached, alone=problem.pool.overlaps and number < epochs)
            if not point.loss <= ceiling:
                raise self._diverged()
            self._record(point.loss)
        return point, self._far_from_settled(
            point, self._unit(point.loss) * math.sqrt(problem.rows)
        )

    def automatic(self) -> tuple[Point, Floats]:
        problem, settings = self.problem, self.settings
        point, stable = problem.start(self.origin, self.batch)
        self.rate, first_loss = self.rate or stable, point.loss
        extrapolation = Extrapolation(self.spread, problem.fuzz)
        extrapolation.add(point)
        # A valley hides until the steep directions are spent. So settled coefficients are believed
        # only when next to no gradient is left, or after a wait. A small table can wait longer.
        quiet, (least_wait, most_wait) = 0, (4, 40) if problem.small else (1, 10)
        checked, doubt, done = point, np.full(problem.size, np.inf), False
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
            done = quiet >= (least_wait if spent else most_wait)
            if (done := done or extrapolation.flattest < _TOO_FLAT) and not settings.epochs:
                break
        if doubt.max() > SETTLED:
            checked = problem.evaluate(point.theta)
        if not settings.epochs and (done or not settings.learning_rate):
            checked, unsettled = self._cross_valleys(checked)
        else:
            unsettled = np.where(doubt > (1 if settings.epochs else SETTLED), doubt, 0.0)
            if not unsettled.any():
                unsettled = self._left_in_valleys(
                    self._valleys(), checked, self._unit(checked.loss)
                )
        self.history[-1] = checked.loss
        return checked, unsettled

    def _cross_valleys(self, point: Point) -> tuple[Point, Floats]:
        """Goes the rest of the way, until a fresh gradient shows none left."""
        valleys = self._valleys()
        for _ in range(_CROSSINGS):
            allowed = SETTLED * self._unit(point.loss)
            way = valleys.way(point.gradient, allowed / 2)
            if way.length + way.unknown <= allowed:
                return point, np.zeros(self.problem.size)
            trial = self.problem.evaluate(point.theta + way.move)
            if not trial.loss <= point.loss + self._unit(point.loss) ** 2:
                break
            point = trial
            if way.unknown == math.inf:
                break
        return point, largest(way.shifts)
