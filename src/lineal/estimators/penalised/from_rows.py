"""The loss for far more columns than rows, where no matrix of terms by terms would fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineal.estimators.penalised.descent import coordinate_descent
from lineal.estimators.penalised.quadratic import Quadratic
from lineal.linalg.arrays import EPSILON, Floats, Ints

_MOST_ROUNDS = 300
_NEW_COLUMNS = 100
_STRIP_COLUMNS = 1024


@dataclass(frozen=True)
class WideRows:
    """All the rows, taken about `shift`. Every fold reads them, and none changes them."""

    design: Floats
    target: Floats
    weights: Floats
    intercept: bool
    shift: Floats

    @cached_property
    def products(self) -> Floats:
        return self.design @ self.design.T


class FromRows(Quadratic):
    """On the rows numbered in `used`. Ridge reads them in strips, and so needs no copy."""

    def __init__(self, rows: WideRows, used: Ints, standardize: bool) -> None:
        self._rows, self._used, self._standardize = rows, used, standardize
        weight = float(rows.weights[used].sum())
        self._shares = np.zeros(len(rows.target))
        self._shares[used] = rows.weights[used] / weight
        self._roots = np.sqrt(self._shares[used])
        self.mean = np.append(self._shares @ rows.design, self._shares @ rows.target)
        self.mean *= rows.intercept
        self.target = (rows.target[used] - self.mean[-1]) * self._roots
        spreads = [self._shares @ np.square(strip, out=strip) for _, strip in self._strips()]
        self._spread = np.concatenate(spreads)
        spread = np.append(self._spread, self.target @ self.target)
        super().__init__(rows.intercept, rows.shift, weight, self.mean, spread, standardize)

    def _strips(self, rows: Ints | slice = slice(None)) -> Iterator[tuple[slice, Floats]]:
        """Centred copies of a few columns at a time."""
        design, mean = self._rows.design, self.mean[:-1]
        for start in range(0, len(mean), _STRIP_COLUMNS):
            cut = slice(start, start + _STRIP_COLUMNS)
            yield cut, design[rows, cut] - mean[cut]

    @cached_property
    def design(self) -> Floats:
        """Centred, scaled and weighted, so that the loss is ½|target − design·w|²."""
        design = self._rows.design[self._used]
        design -= self.mean[:-1]
        design *= self._roots[:, None]
        design *= self.scale
        return design

    @cached_property
    def cross(self) -> Floats:  # type: ignore[override]
        return np.asarray(self.target @ self.design, np.float64)

    def _products(self, rows: Ints) -> Floats:
        """Between these rows, centred and scaled."""
        if self._shares_products():
            means = self._rows.products @ self._shares * self.intercept
            centred = self._rows.products - means - (means - self._shares @ means)[:, None]
            return np.asarray(centred[np.ix_(rows, rows)], np.float64)
        total = np.zeros((len(rows), len(rows)))
        for cut, strip in self._strips(rows):
            strip *= self.scale[cut]
            total += strip @ strip.T
        return total

    def _shares_products(self) -> bool:
        """Unscaled folds differ only in their means, which can come off afterwards if that cancels
        no digits. It blurs the eigenvalues that are zero, so the fit on all the rows abstains."""
        if self._standardize or len(self._used) == len(self._shares):
            return False
        total, ignored = self._spread.sum(), self._spread[self.scale == 0].sum()
        return bool(self.mean[:-1] @ self.mean[:-1] <= total and ignored <= EPSILON * total)

    def _spectrum(self, products: Floats) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(products * np.outer(self._roots, self._roots))
        real = values > 8 * EPSILON * values[-1]
        return values[real], vectors[:, real]

    @cached_property
    def row_spectrum(self) -> tuple[Floats, Floats]:
        """Eigenvalues and eigenvectors of the products between the rows of `design`."""
        return self._spectrum(self._products(self._used))

    @property
    def eigenvalues(self) -> Floats:
        return self.row_spectrum[0]

    def _duals(self, values: Floats, vectors: Floats, alphas: Floats) -> Floats:
        """Ridge's coefficients are a sum of rows. For each alpha, how much of each."""
        duals: Floats = (self.target @ vectors / (values + alphas[:, None])) @ vectors.T
        return duals * self._roots

    def from_duals(self, duals: Floats) -> Floats:
        """Scaled coefficients."""
        padded = np.zeros((len(duals), len(self._shares)))
        padded[:, self._used] = duals
        sums = padded @ self._rows.design - np.outer(duals.sum(axis=1), self.mean[:-1])
        return np.asarray(sums * self.scale, np.float64)

    def ridge_misses(self, alphas: Floats, held: Ints) -> tuple[Floats, Floats]:
        """For each alpha, the errors on other rows and the duals, without any coefficients."""
        products, count = self._products(np.append(self._used, held)), len(self._used)
        duals = self._duals(*self._spectrum(products[:count, :count]), alphas)
        return duals @ products[:count, count:] - (self._rows.target[held] - self.mean[-1]), duals

    def _ridge(self, alphas: Floats) -> Floats:
        return self.from_duals(self._duals(*self.row_spectrum, alphas))

    def _improve(
        self, coef: Floats, l1: float, l2: float, positive: bool, tolerance: float
    ) -> float:
        """Solves on the columns in use and those that pull hardest, until no other pulls."""
        pull, gap = self.cross - (self.design[:, coef != 0] @ coef[coef != 0]) @ self.design, np.inf
        for _ in range(_MOST_ROUNDS):
            excess = np.where(coef == 0, (pull if positive else np.abs(pull)) - l1, 0)
            added = np.argsort(-excess)[: max(_NEW_COLUMNS, np.count_nonzero(coef) // 2)]
            used = np.union1d(np.flatnonzero(coef), added)
            part, found = self.design[:, used], coef[used]
            gap = coordinate_descent(
                part.T @ part, self.cross[used], self.variance, found, l1, l2, positive, tolerance
            )
            coef[used] = found
            pull = (self.target - part @ found) @ self.design
            if np.delete(pull if positive else np.abs(pull), used).max(initial=0) <= l1:
                return gap
        return np.inf
