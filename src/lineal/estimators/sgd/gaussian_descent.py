"""SGD for squared loss. docs/sgd.md explains the method."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from lineal.estimators.sgd.extrapolation import Extrapolation
from lineal.estimators.sgd.pool import Buffers
from lineal.estimators.sgd.problem import Point
from lineal.estimators.sgd.run import DIVERGED, SETTLED, Run
from lineal.estimators.sgd.valleys import largest
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Floats

_SPENT = 1e-9  # of sigma: a gradient this faint is not worth another epoch
_TOO_FLAT = 1e-13  # a curvature that differences of gradients cannot measure
_CROSSINGS = 5
_AMPLE = 20  # rates that add up to this shrink an error of curvature 1 by e⁻²⁰


class GaussianRun(Run):
    def _loss_bound(self, theta: Floats) -> float:
        """At least the loss, by Minkowski's inequality, and found without a pass."""
        problem = self.problem
        sizes = np.sqrt(problem.variance + (problem.mean - problem.centre - self.origin) ** 2)
        return float(np.abs(theta[:-1]) @ sizes[:-1] + sizes[-1]) ** 2 / 2

    def _plain_points(self, theta: Floats) -> Iterator[Point]:
        """One thread steps, while one other measures the last loss and draws the next order. A
        third would take turns with the steps, which are what the run waits for."""
        problem = self.problem

        def prepare(last: Floats | None) -> tuple[list[Point], Buffers | None]:
            points = [] if last is None else [problem.evaluate(last, alone=True)]
            return points, next(self.draws, None)

        def step(buffers: Buffers, start: Floats) -> Floats:
            return problem.epoch(self.engine, buffers, self.batch, self.rate, start)

        def run(job: Callable[[], Any]) -> Any:
            with np.errstate(all="ignore"):  # each thread has its own
                return job()

        if not problem.pool.overlaps:
            for order in self.draws:
                yield problem.evaluate(theta := step(order, theta))
            return
        buffers, last = next(self.draws, None), None
        while buffers:
            jobs: list[Callable[[], Any]] = [partial(prepare, last), partial(step, buffers, theta)]
            (points, buffers), theta = ordered_map(run, jobs)
            last = theta
            yield from points
        yield problem.evaluate(theta)

    def plain(self) -> tuple[Point, Floats]:
        problem, theta = self.problem, self._random_start()
        ceiling = DIVERGED * self._loss_bound(theta)
        for point in self._plain_points(theta):
            if not point.loss <= ceiling:
                raise self._diverged()
            self._record(point.loss)
        sigma = self._unit(point.loss) * math.sqrt(problem.rows)
        return point, self._far_from_settled(point, sigma)

    def _epoch(self, anchor: Point | None, flattest: float) -> Floats:
        """At a falling rate, from the `anchor` or else from the origin."""
        problem, rate, halves = self.problem, self.rate, False
        if self.settings.standardize and not self.settings.learning_rate:
            travel = rate * problem.rows / self.batch / 2  # the sum of the epoch's rates
            halves = problem.can_halve and travel / 2 * flattest >= _AMPLE
            if not anchor:  # longer steps would only add noise
                rate *= min(1.0, _AMPLE * (1 + halves) / travel)
        theta = anchor.theta if anchor else self.origin
        return problem.epoch(
            self.engine,
            next(self.orders),
            self.batch,
            rate,
            theta,
            anchor,
            falls=True,
            halves=halves,
        )

    def _first_epoch(self, ceiling: float) -> Point:
        """It has no anchor: one so far from the least loss would add noise, and cost a pass."""
        problem = self.problem
        if self.settings.learning_rate:
            if not (point := problem.evaluate(self._epoch(None, 1.0))).loss <= ceiling:
                raise self._diverged()
            return point
        self.rate = problem.likely_rate(self.batch)
        point, self.rate = problem.start(self._epoch(None, 1.0), self.batch)
        # A long row outside the sample can have upset the steps.
        return point if point.loss <= ceiling / DIVERGED else problem.evaluate(self.origin)

    def automatic(self) -> tuple[Point, Floats]:
        problem, settings = self.problem, self.settings
        ceiling = DIVERGED * self._loss_bound(self.origin)
        point = measured = self._first_epoch(ceiling)
        self._record(point.loss)
        extrapolation = Extrapolation(self.spread, problem.fuzz)
        extrapolation.add(point)
        doubt, done = self._doubt(self.origin, point, 1.0, self._unit(point.loss)), False
        quiet, (least_wait, most_wait) = 0, (4, 40) if problem.small else (1, 10)
        while len(self.history) < self.epochs and (settings.epochs or not done):
            trial = problem.evaluate(self._epoch(point, extrapolation.flattest))
            if not trial.loss <= ceiling:
                if settings.learning_rate:
                    raise self._diverged()
                self.rate /= 4
                self._record(point.loss)
                continue
            extrapolation.add(trial)
            best, unit = extrapolation.best(trial), self._unit(trial.loss)
            doubt = self._doubt(point.theta, best, extrapolation.flattest, unit)
            if trial.loss > point.loss + unit**2 and not settings.learning_rate:
                self.rate *= 0.7  # the steps were too long
            point, measured = best, trial
            self._record(point.loss)
            quiet = quiet + 1 if doubt.max() <= SETTLED else 0
            spent = problem.misfit(best).max() <= _SPENT * unit * math.sqrt(problem.rows)
            done = quiet >= (least_wait if spent else most_wait)
            done |= extrapolation.flattest < _TOO_FLAT
        if doubt.max() > SETTLED and point is not measured:
            measured = problem.evaluate(point.theta)
        if not settings.epochs and (done or not settings.learning_rate):
            measured, unsettled = self._cross_valleys(measured)
        else:
            unsettled = np.where(doubt > (1 if settings.epochs else SETTLED), doubt, 0.0)
            if not unsettled.any():
                unit = self._unit(measured.loss)
                unsettled = self._left_in_valleys(self._valleys(), measured, unit)
        self.history[-1] = measured.loss
        return measured, unsettled

    def _doubt(self, before: Floats, point: Point, flattest: float, unit: float) -> Floats:
        """The larger of each parameter's last move and what its gradient promises, in `unit`s."""
        promised = self.problem.misfit(point) / math.sqrt(flattest)
        return np.asarray(np.maximum(np.abs(point.theta - before) * self.spread, promised) / unit)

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
