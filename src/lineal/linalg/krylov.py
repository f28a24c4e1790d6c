"""Conjugate gradients with reorthogonalisation, for a matrix known only by its products.

The matrix H is positive semidefinite, with a diagonal of about 1 or less. Lengths are in its norm,
√(xᵀHx). The caller gives xᵀHx as a sum of squares and not as x · Hx, so that a direction keeps its
curvature down to 1e-24.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lineal.linalg.arrays import Floats

Product = Callable[[Floats], tuple[float, Floats]]  # x to xᵀHx and Hx

_BASIS_CELLS = 2_000_000
_VANISHED = 1e-4  # also the chance that a random start has less than that along an eigenvector
_RESTARTS = 8


class Solve(NamedTuple):
    """An approximate minimum of ½xᵀHx + gᵀx."""

    x: Floats
    length: float
    error: float  # a bound on the length of what is missing from x
    residual: Floats  # Hx + g


@functools.lru_cache(1)
def _random_start(size: int) -> Floats:
    return np.random.default_rng(0).standard_normal(size)


class ConjugateGradients:
    """Keeps its directions, so a later solve with the same matrix takes few products or none.

    A direction x whose length is below |x · `resolution`| counts as null.
    """

    def __init__(self, product: Product, resolution: Floats) -> None:
        self._product, self._resolution, size = product, resolution, len(resolution)
        room = min(size + 1, 500, max(8, _BASIS_CELLS // size))
        self._basis, self._images = np.empty((2, room, size))  # of length 1, and H times them
        self._count = 0
        self.least_eigenvalue = 1.0  # the least that has been met

    def solve(
        self, gradient: Floats, least: float, done: Callable[[float, float], bool], most: int
    ) -> Solve:
        """Iterates until `done(length, error)`, or for `most` steps.

        The error rests on `least`, the least eigenvalue. Anything far below it is taken for null.
        """
        for x, squared, residual in itertools.islice(self._iterates(gradient, least / 100), most):
            found = Solve(x, math.sqrt(squared), math.sqrt(residual @ residual / least), residual)
            if done(found.length, found.error):
                break
        return found

    def probe(self, active: Floats, most: int) -> Floats | None:
        """Finds `least_eigenvalue` by minimising xᵀHx from a random start where `active` is 1.

        The start cannot vanish until every eigenvalue has been met. Returns zeros if it did, None
        if a null vector is left, and otherwise what is left after `most` steps.
        """
        start = _random_start(len(active)) * active
        left: Floats | None = start
        for _ in range(_RESTARTS):  # each finds the gradient afresh, for its next nine digits
            squared, gradient = self._product(start)
            if self._is_null(start, squared):
                left = None if start.any() else start
                break
            faint = max(1e-18 * float(gradient @ gradient), 1e-26 * squared)
            for x, gained, residual in self._iterates(gradient, 0.0):
                rest, most = start + x, most - 1
                vanished = rest @ rest <= _VANISHED**2
                spent = residual @ residual <= faint or self._is_null(rest, squared - gained)
                if vanished or spent or most <= 0:
                    break
            left = start = rest * (not vanished)
            if vanished or most <= 0:
                break
        if self._count:
            basis = self._basis[: self._count]
            ritz = 1 / np.linalg.eigvalsh(basis @ basis.T)[-1]
            self.least_eigenvalue = min(self.least_eigenvalue, ritz)
        return left

    def _is_null(self, x: Floats, squared: float) -> bool:
        rounding = x * self._resolution
        return not squared > rounding @ rounding

    def _iterates(self, residual: Floats, floor: float) -> Iterator[tuple[Floats, float, Floats]]:
        """Yields ever better x, with xᵀHx and the residual, until a curvature is below `floor`."""
        x, squared = np.zeros(len(residual)), 0.0
        while True:
            basis, images = self._basis[: self._count], self._images[: self._count]
            # Rounding along large eigenvalues dwarfs a small one, and a sweep removes only most.
            sweeps = range(1 if self.least_eigenvalue > 1e-4 else 5)
            for _ in sweeps:
                steps = basis @ residual
                x, residual = x - steps @ basis, residual - steps @ images
                squared += float(steps @ steps)
            yield x, squared, residual
            direction = residual
            for _ in sweeps:
                direction = direction - (images @ direction) @ basis
            if not residual.any():
                return
            if not abs(direction @ residual / (residual @ residual) - 1) < 0.1:
                continue  # the residual is mostly rounding along the known directions
            direction /= math.sqrt(direction @ direction)
            curvature, image = self._product(direction)
            if curvature < floor or self._is_null(direction, curvature):
                return
            # Once the room is full, the last place serves the usual short recurrence.
            self._count = min(self._count + 1, len(self._basis))
            self._basis[self._count - 1] = direction / math.sqrt(curvature)
            self._images[self._count - 1] = image / math.sqrt(curvature)
            self.least_eigenvalue = min(self.least_eigenvalue, curvature)
