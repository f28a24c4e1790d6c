"""Newton steps on standardised columns, by conjugate gradients with a pass for each product."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lineal.estimators.sgd.problem import Problem
from lineal.linalg.arrays import Floats
from lineal.linalg.krylov import ConjugateGradients

_SAMPLE_PASSES = 30
_MOST_PASSES = 2000  # of one solve


class Step(NamedTuple):
    """A Newton step. Lengths are root mean square shifts of the fit."""

    move: Floats
    distance: float  # a bound on the length from its start to the optimum
    shifts: Floats  # each parameter's part in that


class Hessian:
    """The Hessian of squared loss with each row's weight times `weights`, plus ½ `ridge` · θ².

    Only parameters where `free` is 1 move.
    """

    def __init__(
        self,
        problem: Problem,
        weights: Floats | None = None,
        ridge: Floats | float = 0.0,
        free: Floats | float = 1.0,
    ) -> None:
        self._problem, self._weights, self._ridge = problem, weights, ridge
        self._offset = problem.mean - problem.centre
        self._offset[-1] = 0.0
        # The variance of an uncentred constant is only rounding, and must not become its scale.
        diagonal = problem.variance + ridge
        sizes = np.sqrt(diagonal + 1e-8 * self._offset**2)
        self._scale = np.divide(free, sizes, out=np.zeros(problem.size), where=diagonal > 0)
        self._scale[-1] = problem.intercept
        self._solver = ConjugateGradients(self._product, problem.resolution)
        self.unresolved = np.zeros(problem.size)  # along which an eigenvalue may be smaller still
        self.singular = False  # known once `least_eigenvalue` is

    def _parameters(self, x: Floats) -> Floats:
        theta: Floats = x * self._scale
        theta[-1] -= self._offset @ theta
        return theta

    def _standardised(self, gradient: Floats) -> Floats:
        return np.asarray((gradient - self._offset * gradient[-1]) * self._scale)

    def _product(self, x: Floats, sampled: bool = False) -> tuple[float, Floats]:
        theta = self._parameters(x)
        squared, image = self._problem.hessian_product(theta, sampled, self._weights)
        held = self._ridge * theta
        return squared + float(held @ theta), self._standardised(image + held)

    @property
    def _most(self) -> int:
        return min(max(self._problem.passes_left, 1), _MOST_PASSES)

    @cached_property
    def least_eigenvalue(self) -> float:
        """The least eigenvalue, other than those of columns that are copies."""
        problem, active = self._problem, np.sign(self._scale)
        if problem.sample.rows < problem.rows:
            # What is flat on all rows is flat on a sample, which is far quicker to search.
            sample = ConjugateGradients(partial(self._product, sampled=True), problem.resolution)
            if (left := sample.probe(active, _SAMPLE_PASSES)) is not None and not left.any():
                return sample.least_eigenvalue
        if (left := self._solver.probe(active, self._most)) is not None:
            self.unresolved = np.abs(left)
        self.singular = left is None
        return self._solver.least_eigenvalue

    def step(self, gradient: Floats, least: float, done: Callable[[float, float], bool]) -> Step:
        """Returns the Newton step, solved until `done(length, error)`."""
        found = self._solver.solve(self._standardised(gradient), least, done, self._most)
        shifts = np.minimum(np.abs(found.x), found.length)
        if not shifts.any():
            shifts = np.abs(found.residual)
        if self.unresolved.any():
            return Step(self._parameters(found.x), math.inf, self.unresolved)
        return Step(self._parameters(found.x), math.hypot(found.length, found.error), shifts)
