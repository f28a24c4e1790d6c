"""The loss for far more columns than rows, where no matrix of terms by terms would fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineal.estimators.penalised.descent import l1_path
from lineal.estimators.penalised.quadratic import Quadratic, nonzero_spectrum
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
    def mean(self) -> Floats:
        """The mean of each column, or 0 without an intercept."""
        mean: Floats = self.weights / self.weights.sum() @ self.design * self.intercept
        return mean

    def strips(self, mean: Floats) -> Iterator[tuple[slice, Floats]]:
        """Yields a few columns at a time, less `mean`. Each strip overwrites the one before."""
        memory = np.empty((len(self.design), min(len(mean), _STRIP_COLUMNS)))
        for start in range(0, len(mean), _STRIP_COLUMNS):
            part = mean[cut := slice(start, start + _STRIP_COLUMNS)]
            yield cut, np.subtract(self.design[:, cut], part, out=memory[:, : len(part)])

    def products(self, mean: Floats, scale: Floats) -> Floats:
        """Returns the products between rows, with the columns less `mean` and times `scale`."""
        total = np.zeros((len(self.design),) * 2)
        for cut, strip in self.strips(mean):
            strip *= scale[cut]
            total += strip @ strip.T
        return total

    @cached_property
    def gram(self) -> Floats:
        """The products between rows, with the columns centred."""
        return self.products(self.mean, np.ones(len(self.mean)))


class FromRows(Quadratic):
    """The loss on the rows numbered in `used`. Ridge reads them in strips, and needs no copy."""

    def __init__(self, rows: WideRows, used: Ints, standardize: bool) -> None:
        self._rows, self._used, self._standardize = rows, used, standardize
        self.weights = rows.weights[used]
        weight = float(self.weights.sum())
        self._unit_weights = np.zeros(len(rows.target))
        self._unit_weights[used] = self.weights / weight
        self.root_weights = np.sqrt(self._unit_weights[used])  # whose squares sum to 1
        self.mean = np.append(self._unit_weights @ rows.design, self._unit_weights @ rows.target)
        self.mean *= rows.intercept
        self.target = (rows.target[used] - self.mean[-1]) * self.root_weights
        strips = rows.strips(self.mean[:-1])
        by_strip = [self._unit_weights @ np.square(strip, out=strip) for _, strip in strips]
        self._variances = np.concatenate(by_strip)
        variances = np.append(self._variances, self.target @ self.target)
        super().__init__(rows.intercept, rows.shift, weight, self.mean, variances, standardize)

    @cached_property
    def design(self) -> Floats:
        """The rows, centred, scaled and weighted, so that the loss is ½|target − design·w|²."""
        design = self._rows.design[self._used]
        design -= self.mean[:-1]
        design *= self.root_weights[:, None]
        design *= self.scale
        return design

    @cached_property
    def cross(self) -> Floats:  # type: ignore[override]
        return np.asarray(self.target @ self.design, np.float64)

    def factored(self) -> tuple[Floats, Floats]:
        return self.design, self.target

    def _row_gram(self, rows: Ints) -> Floats:
        """Returns the products between these rows, centred and scaled."""
        if not self._can_share_gram():
            gram = self._rows.products(self.mean[:-1], self.scale)
        elif len(self._used) == len(self._unit_weights):
            gram = self._rows.gram
        else:
            means = self._rows.gram @ self._unit_weights * self.intercept
            gram = self._rows.gram - means - (means - self._unit_weights @ means)[:, None]
        return np.asarray(gram[np.ix_(rows, rows)], np.float64)

    def _can_share_gram(self) -> bool:
        """Whether this fold can take its products from those of all the rows.

        Unscaled folds differ only in their means, which can come off afterwards if that cancels no
        digits.
        """
        if self._standardize:
            return False
        offset = self.mean[:-1] - self._rows.mean
        total, ignored = self._variances.sum(), self._variances[self.scale == 0].sum()
        return bool(offset @ offset <= total and ignored <= EPSILON * total)

    def _spectrum(self, gram: Floats) -> tuple[Floats, Floats]:
        return nonzero_spectrum(gram * np.outer(self.root_weights, self.root_weights))

    @cached_property
    def row_spectrum(self) -> tuple[Floats, Floats]:
        """Eigenvalues and eigenvectors of the products between the rows of `design`."""
        return self._spectrum(self._row_gram(self._used))

    @property
    def eigenvalues(self) -> Floats:
        return self.row_spectrum[0]

    def _duals(self, values: Floats, vectors: Floats, alphas: Floats) -> Floats:
        """Returns ridge's dual coefficients for each alpha: the slopes as a sum of rows."""
        duals: Floats = (self.target @ vectors / (values + alphas[:, None])) @ vectors.T
        return duals * self.root_weights

    def from_duals(self, duals: Floats) -> Floats:
        """Returns the scaled coefficients for each row of dual ones."""
        padded = np.zeros((len(duals), len(self._unit_weights)))
        padded[:, self._used] = duals
        sums = padded @ self._rows.design - np.outer(duals.sum(axis=1), self.mean[:-1])
        return np.asarray(sums * self.scale, np.float64)

    def ridge_errors(self, alphas: Floats, held: Ints) -> tuple[Floats, Floats]:
        """Returns for each alpha the errors on the `held` rows, and the dual coefficients."""
        gram, count = self._row_gram(np.append(self._used, held)), len(self._used)
        duals = self._duals(*self._spectrum(gram[:count, :count]), alphas)
        return duals @ gram[:count, count:] - (self._rows.target[held] - self.mean[-1]), duals

    def _ridge(self, alphas: Floats) -> Floats:
        return self.from_duals(self._duals(*self.row_spectrum, alphas))

    def _descend(
        self, penalties: Floats, positive: bool, tolerance: float
    ) -> tuple[Floats, Floats]:
        path, gaps = np.zeros((len(penalties), len(self.scale))), np.zeros(len(penalties))
        for step, penalty in enumerate(penalties):
            path[step] = path[step - 1]
            gaps[step] = self._improve(path[step], penalty, positive, tolerance)
        return path, gaps

    def _improve(self, coef: Floats, penalty: Floats, positive: bool, tolerance: float) -> float:
        """Solves on a working set, which grows until no column outside violates optimality."""
        active, l1 = coef != 0, penalty[0]
        negative_gradient = self.cross - (self.design[:, active] @ coef[active]) @ self.design
        for _ in range(_MOST_ROUNDS):
            scores = negative_gradient if positive else np.abs(negative_gradient)
            violations = np.where(coef == 0, scores - l1, 0)
            added = np.argsort(-violations)[: max(_NEW_COLUMNS, np.count_nonzero(coef) // 2)]
            working_set = np.union1d(np.flatnonzero(coef), added)
            part, found = self.design[:, working_set], coef[working_set]
            gram, cross = part.T @ part, self.cross[working_set]
            (found,), (gap,) = l1_path(
                gram, cross, self.variance, found, penalty[None], positive, tolerance
            )
            coef[working_set] = found
            negative_gradient = (self.target - part @ found) @ self.design
            outside = np.delete(negative_gradient, working_set)
            if (outside if positive else np.abs(outside)).max(initial=0) <= l1:
                return float(gap)
        return np.inf
