"""SGD for squared loss. docs/internals/sgd.md explains the method."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from lineal.estimators.sgd.hessian import Step
from lineal.estimators.sgd.pool import Buffers
from lineal.estimators.sgd.problem import Point
from lineal.estimators.sgd.run import DIVERGED, Run
from lineal.execution.threads import ordered_map
from lineal.linalg.arrays import Floats

_PRECISION = 1e-5  # standard errors, to which a default run solves for its Newton step
_AMPLE = 20  # rates that add up to this shrink an error of curvature 1 by e⁻²⁰


class GaussianRun(Run):
    """A run on squared loss."""

    most_steps = 5  # one is exact, and the rest only remove its rounding

    def _loss_bound(self, theta: Floats) -> float:
        """Returns a bound on the loss, by Minkowski's inequality and without a pass."""
        problem = self.problem
        sizes = np.sqrt(problem.variance + (problem.mean - problem.centre - self.origin) ** 2)
        return float(np.abs(theta[:-1]) @ sizes[:-1] + sizes[-1]) ** 2 / 2

    def _plain_points(self, theta: Floats) -> Iterator[Point]:
        """Yields the point after each epoch. One thread steps, while one other measures the last
        loss and draws the next order. A third would only take turns with the steps."""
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
        sigma = self._standard_error(point) * math.sqrt(problem.rows)
        return point, self._plain_shortfall(point, sigma)

    def _steps(self, anchor: Point | None) -> Floats:
        """Takes an epoch at a falling rate, from the `anchor` or else from the origin."""
        problem, rate, halves = self.problem, self.rate, False
        if self.settings.standardize and not self.settings.learning_rate:
            travel = rate * problem.rows / self.batch / 2  # the sum of the epoch's rates
            halves = problem.can_halve and travel / 2 >= _AMPLE
            if not anchor:  # longer steps would only add noise
                rate *= min(1.0, _AMPLE * (1 + halves) / travel)
        theta, order = anchor.theta if anchor else self.origin, next(self.orders)
        return problem.epoch(
            self.engine, order, self.batch, rate, theta, anchor, falls=True, halves=halves
        )

    def _epoch(self, point: Point | None) -> Point:
        # The first has no anchor: one so far from the least loss would add noise, and cost a pass.
        problem, bound = self.problem, self._loss_bound(self.origin)
        if self.settings.learning_rate:
            if not (point := problem.evaluate(self._steps(point))).loss <= DIVERGED * bound:
                raise self._diverged()
            return point
        if not point:
            self.rate = problem.likely_rate(self.batch)
            point, self.rate = problem.start(self._steps(None), self.batch)
            # A long row outside the sample can have upset the steps.
            return point if point.loss <= bound else problem.evaluate(self.origin)
        if self._no_worse(trial := problem.evaluate(self._steps(point)), point):
            return trial
        self.rate /= 2
        return point

    def _no_worse(self, trial: Point, point: Point) -> bool:
        return trial.loss <= point.loss + self._standard_error(point) ** 2

    def _newton_start(self, point: Point) -> Point:
        # Where many fits are as good, steps from 0 find the shortest, whatever the epochs did.
        if not self.settings.epochs and self.hessian.least_eigenvalue and self.hessian.singular:
            return self.problem.evaluate(self.origin)
        return point

    def _newton_step(self, point: Point, allowed: float) -> Step:
        within = allowed / 10 if self.settings.epochs else _PRECISION * self._standard_error(point)
        least = self.hessian.least_eigenvalue
        return self.hessian.step(point.gradient, least, lambda _, error: error <= within)

    def _advance(self, point: Point, move: Floats) -> Point | None:
        trial = self.problem.evaluate(point.theta + move)
        return trial if self._no_worse(trial, point) else None
