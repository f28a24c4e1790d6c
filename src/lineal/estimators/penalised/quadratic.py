"""The loss on some training rows, in standardised columns, and its penalised minima."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from lineal.estimators.penalised.descent import coordinate_descent
from lineal.linalg.arrays import EPSILON, Floats, invert_upper, row_squares
from lineal.linalg.block import Columns
from lineal.linalg.gram import by_term, gram_matrix
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin

CONVERGED_GAP = 1e-9  # the largest duality gap, over the target's variance, of a converged fit
_MOST_INFLATION = 1e3  # of a variance, up to which a ridge solve needs no spectrum


class Quadratic(ABC):
    """`mean` is of each term's column and then the target, taken about `shift`."""

    cross: Floats  # the mean product of each scaled column with the target

    def __init__(
        self,
        intercept: bool,
        shift: Floats,
        weight: float,
        mean: Floats,
        spread: Floats,
        standardize: bool,
    ) -> None:
        self.intercept, self.shift, self.weight, self.mean = intercept, shift, weight, mean
        # What varies by no more than the rounding of its sums, or of its values, is constant.
        varies = spread > 16 * EPSILON * mean**2 + (4 * EPSILON * shift) ** 2
        self.variance = float(spread[-1]) if varies[-1] else 0.0
        self.scale: Floats = varies[:-1] / np.sqrt(np.where(varies & standardize, spread, 1))[:-1]

    def coefficients(self, scaled: Floats) -> Floats:
        """A row for each row of `scaled`, in the data's units, with the level at `shift` first."""
        coef = scaled * self.scale
        if self.intercept:
            coef[:, 0] = self.shift[-1] + self.mean[-1] - coef @ self.mean[:-1]
        return coef

    def largest_alpha(self, l1_ratio: float) -> float:
        """The least at which every coefficient is 0."""
        return float(np.abs(self.cross).max()) / l1_ratio

    def path(
        self, alphas: Floats, l1_ratio: float, tolerance: float, positive: bool = False
    ) -> tuple[Floats, Floats]:
        """Scaled coefficients for each alpha, largest first, and each gap over the variance."""
        if not l1_ratio:
            return self._ridge(alphas), np.zeros(len(alphas))
        path, gaps = np.zeros((len(alphas), len(self.scale))), np.zeros(len(alphas))
        for step, alpha in enumerate(alphas.tolist() if self.variance else ()):
            path[step] = path[step - 1]
            strengths = alpha * l1_ratio, alpha * (1 - l1_ratio)
            gap = self._improve(path[step], *strengths, positive, tolerance * self.variance)
            gaps[step] = gap / self.variance
        return path, gaps

    @property
    @abstractmethod
    def eigenvalues(self) -> Floats:
        """Of the scaled columns' covariance, without those that are only rounding."""

    @abstractmethod
    def _ridge(self, alphas: Floats) -> Floats: ...

    @abstractmethod
    def _improve(
        self, coef: Floats, l1: float, l2: float, positive: bool, tolerance: float
    ) -> float: ...


class FromSummary(Quadratic):
    def __init__(
        self, moments: Moments, origin: Origin, columns: Columns, standardize: bool
    ) -> None:
        weight = float(moments.dense.high[0, 0])
        products = gram_matrix(moments, columns).high / weight
        mean = products[0] * columns.intercept
        centred = products - np.outer(mean, mean)
        shift = by_term(columns, origin.shift)
        super().__init__(
            columns.intercept, shift, weight, mean, centred.diagonal().clip(0), standardize
        )
        self.gram = np.ascontiguousarray(centred[:-1, :-1] * self.scale * self.scale[:, None])
        self.cross = centred[-1, :-1] * self.scale * bool(self.variance)

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        """λ and V with Vᵀ·gram·V = diag(λ) and VᵀV = I, for the directions that the data spans."""
        # Through a factor of the correlations, since unscaled columns may differ by many orders.
        sizes = np.sqrt(self.gram.diagonal())
        unit = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        values, vectors = np.linalg.eigh(self.gram * unit * unit[:, None])
        real = values > 8 * EPSILON * values[-1]
        if np.ptp(sizes[sizes > 0] if real.any() else [1.0]) < 1e-9 * sizes.max(initial=1e-300):
            return values[real] * sizes.max() ** 2, vectors[:, real]
        order = np.argsort(-sizes)  # graded, the SVD keeps the small ones' digits
        factor = (vectors[:, real] * np.sqrt(values[real]) * sizes[:, None])[order]
        axes, roots, _ = np.linalg.svd(factor, full_matrices=False)
        return roots**2, axes[np.argsort(order)]

    @property
    def eigenvalues(self) -> Floats:
        return self.spectrum[0]

    def _direct_ridge(self, alpha: float) -> Floats | None:
        """By Cholesky, unless columns nearly depend on others: rounding would then fill the
        directions that the data does not span."""
        matrix = self.gram + np.diag(np.where(self.scale > 0, alpha, 1.0))
        try:
            inverse = invert_upper(np.asarray(np.linalg.cholesky(matrix, upper=True), np.float64))
        except np.linalg.LinAlgError:
            return None
        if not (row_squares(inverse) * matrix.diagonal()).max() <= _MOST_INFLATION:
            return None
        coef: Floats = inverse @ (self.cross @ inverse)
        return coef

    def _ridge(self, alphas: Floats) -> Floats:
        lone = len(alphas) == 1 and "spectrum" not in vars(self)
        if lone and (coef := self._direct_ridge(alphas[0])) is not None:
            return coef[None]
        values, vectors = self.spectrum
        path: Floats = (self.cross @ vectors / (values + alphas[:, None])) @ vectors.T
        return path

    def _improve(
        self, coef: Floats, l1: float, l2: float, positive: bool, tolerance: float
    ) -> float:
        return coordinate_descent(
            self.gram, self.cross, self.variance, coef, l1, l2, positive, tolerance
        )
