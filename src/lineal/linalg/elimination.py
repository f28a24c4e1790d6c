"""Factors cross-products in double-double, and decides their rank."""

import math

import numpy as np

from lineal.linalg.arrays import Floats
from lineal.linalg.double_double import Double, row_products

_MOST_SINGLY = 12  # rows that are quicker one at a time than by sliced matrix products
_MOST_IN_KERNEL = 400


class Elimination:
    """Cholesky in double-double on [G | I], in formula order, passing over dependent columns.

    A finished row holds the factor on the left and its inverse on the right. A dependent row is
    zeroed, and its right half, which says how it depends on earlier ones, kept in `relations`.
    The target comes last, so its relation is the fit.
    """

    def __init__(self, gram: Double, tolerance: Floats, most_rank: int, compiled: bool) -> None:
        self._compiled = compiled
        self.size = len(tolerance)
        self.work = Double(
            np.hstack([gram.high, np.eye(self.size)]),
            np.hstack([gram.low, np.zeros_like(gram.low)]),
        )
        self.tolerance, self.rank_left = tolerance, most_rank
        self.relations: dict[int, Double] = {}
        self.slack: dict[int, float] = {}
        self.residual = 0.0
        self._eliminate(0, self.size)

    def _eliminate(self, start: int, stop: int) -> None:
        if self._compiled and stop - start <= _MOST_IN_KERNEL:
            self._eliminate_in_kernel(start, stop)
            return
        if stop - start <= _MOST_SINGLY:
            for index in range(start, stop):
                if self._finish(index) and index + 1 < stop:
                    below, band = slice(index + 1, stop), slice(index + 1, self.size + index + 1)
                    update = self.work[index, below, None] * self.work[index, band]
                    self.work[below, band] = self.work[below, band] - update
            return
        middle = (start + stop) // 2
        band = slice(middle, self.size + middle)
        self._eliminate(start, middle)
        done = self.work[start:middle]
        update = row_products(done[:, middle:stop].T, done[:, band].T)
        self.work[middle:stop, band] = self.work[middle:stop, band] - update
        self._eliminate(middle, stop)

    def _eliminate_in_kernel(self, index: int, stop: int) -> None:
        from lineal.linalg.backends.numba.elimination import eliminate

        while index < stop:
            most = min(stop, self.size - 1, index + self.rank_left)
            left = int(eliminate(self.work.high, self.work.low, self.tolerance, index, stop, most))
            self.rank_left -= left - index
            if left < stop:
                self._finish(left, dependent=left < most)
            index = left + 1

    def _finish(self, index: int, dependent: bool = False) -> bool:
        """Returns whether the column is independent."""
        row = self.work[index]
        row[:index] = Double(0.0)
        pivot, relation = row[index].map(float), row[self.size :]
        slack = math.sqrt((tolerance := relation.high * self.tolerance).dot(tolerance))
        independent = not dependent and self.rank_left > 0 and pivot.high > slack * slack
        if independent and index < self.size - 1:
            self.work[index] = row * pivot.sqrt().reciprocal()
            self.rank_left -= 1
            return True
        self.residual = math.sqrt(pivot.high) if independent else 0.0
        self.relations[index], self.slack[index] = relation.map(np.copy), slack
        self.work[index] = Double(0.0)
        return False
