"""The loss on some training rows, in standardised columns, and its penalised minima."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from lineal.estimators.line import Line
from lineal.estimators.non_negative import non_negative_ridge
from lineal.estimators.penalised.descent import l1_path
from lineal.linalg.arrays import EPSILON, Floats, row_squares
from lineal.linalg.block import Columns
from lineal.linalg.gram import by_term, gram_matrix
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin
from lineal.linalg.triangular import invert_upper, upper_cholesky

CONVERGED_GAP = 1e-9  # the largest duality gap, over the target's variance, of a converged fit
_MOST_INFLATION = 1e3  # of a variance, up to which a ridge solve needs no spectrum


def nonzero_spectrum(gram: Floats) -> tuple[Floats, Floats]:
    """Returns the eigenvalues that are more than rounding, and their eigenvectors."""
    values, vectors = np.linalg.eigh(gram)
    nonzero = values > 8 * EPSILON * values[-1]
    return values[nonzero], vectors[:, nonzero]


def column_scales(shift: Floats, mean: Floats, variances: Floats, standardize: bool) -> Floats:
    """Returns what each column is multiplied by before a penalty; 0 for a constant.

    What varies by no more than the rounding of its sums, or of its values, is constant.
    """
    varies = variances > 16 * EPSILON * mean**2 + (4 * EPSILON * shift) ** 2
    return np.asarray(varies / np.sqrt(np.where(varies & standardize, variances, 1)))


class Quadratic(ABC):
    """The weighted mean of ½(ŷ − y)², as a function of the scaled columns' coefficients.

    `mean` and `variances` are of each term's column and then the target, taken about `shift`.
    """

    cross: Floats  # the mean product of each scaled column with the target

    def __init__(
        self,
        intercept: bool,
        shift: Floats,
        weight: float,
        mean: Floats,
        variances: Floats,
        standardize: bool,
    ) -> None:
        self.intercept, self.shift, self.weight, self.mean = intercept, shift, weight, mean
        scales = column_scales(shift, mean, variances, standardize)
        self.scale, self.variance = scales[:-1], float(variances[-1]) if scales[-1] else 0.0

    def coefficients(self, scaled: Floats) -> Floats:
        """Returns each row of `scaled` in the data's units, with the level at `shift` first."""
        coef = scaled * self.scale
        if self.intercept:
            coef[:, 0] = self.shift[-1] + self.mean[-1] - coef @ self.mean[:-1]
        return coef

    def lines(self, coef: Floats) -> list[Line]:
        """Returns a line for each row that `coefficients` gave."""
        intercepts = (coef[:, 0] - coef @ self.shift[:-1]) * self.intercept
        return list(map(Line, coef[:, int(self.intercept) :], intercepts.tolist()))

    def largest_alpha(self, l1_ratio: float) -> float:
        """Returns the least alpha at which every coefficient is 0."""
        return float(np.abs(self.cross).max()) / l1_ratio

    def path(
        self, alphas: Floats, l1_ratio: float, tolerance: float, positive: bool = False
    ) -> tuple[Floats, Floats]:
        """Returns scaled coefficients for each alpha, and each duality gap over the variance.

        With an L1 term the alphas must descend, since each fit starts from the one before.
        """
        if not l1_ratio:
            return self._without_l1(alphas, positive), np.zeros(len(alphas))
        path, gaps = np.zeros((len(alphas), len(self.scale))), np.zeros(len(alphas))
        done = np.count_nonzero(alphas)
        if done and self.variance:
            penalties = np.outer(alphas[:done], (float(l1_ratio), 1 - l1_ratio))
            path[:done], gaps[:done] = self._descend(penalties, positive, tolerance * self.variance)
            gaps /= self.variance
        if done < len(alphas):
            path[done:] = self._without_l1(alphas[done:], positive)
        return path, gaps

    def _without_l1(self, alphas: Floats, positive: bool) -> Floats:
        return non_negative_ridge(*self.factored(), alphas) if positive else self._ridge(alphas)

    @abstractmethod
    def factored(self) -> tuple[Floats, Floats]:
        """Returns A and b such that the loss is ½|b − A·w|², up to a constant."""

    @property
    @abstractmethod
    def eigenvalues(self) -> Floats:
        """The eigenvalues of the scaled columns' covariance, less those that are only rounding."""

    @abstractmethod
    def _ridge(self, alphas: Floats) -> Floats:
        """Returns ridge's scaled coefficients for each alpha."""

    @abstractmethod
    def _descend(
        self, penalties: Floats, positive: bool, tolerance: float
    ) -> tuple[Floats, Floats]:
        """Returns the scaled coefficients and the duality gap for each row (l1, l2)."""


class FromSummary(Quadratic):
    """The loss as a Gram matrix, from the rows' sums of products."""

    def __init__(
        self, moments: Moments, origin: Origin, columns: Columns, standardize: bool
    ) -> None:
        weight = float(moments.dense.high[0, 0])
        products = gram_matrix(moments, columns).high / weight
        mean = products[0] * columns.intercept
        centred = products - mean[:, None] * mean
        shift = by_term(columns, origin.shift)
        super().__init__(
            columns.intercept, shift, weight, mean, np.maximum(centred.diagonal(), 0), standardize
        )
        self.gram = np.ascontiguousarray(centred[:-1, :-1] * self.scale * self.scale[:, None])
        self.cross = centred[-1, :-1] * self.scale * bool(self.variance)

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        """λ and V with Vᵀ·gram·V = diag(λ) and VᵀV = I, for the directions that the data spans."""
        norms = np.sqrt(self.gram.diagonal())
        if (norms[norms > 0] > norms.max() / 2).all():
            return nonzero_spectrum(self.gram)
        # Through a factor of the correlations, since unscaled columns may differ by many orders.
        inverse_norms = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
        values, vectors = nonzero_spectrum(self.gram * inverse_norms * inverse_norms[:, None])
        order = np.argsort(-norms)  # graded, the SVD keeps the small ones' digits
        factor = (vectors * np.sqrt(values) * norms[:, None])[order]
        left_vectors, singular_values, _ = np.linalg.svd(factor, full_matrices=False)
        return singular_values**2, left_vectors[np.argsort(order)]

    @property
    def eigenvalues(self) -> Floats:
        return self.spectrum[0]

    def factored(self) -> tuple[Floats, Floats]:
        values, vectors = self.spectrum
        return (vectors * np.sqrt(values)).T, self.cross @ vectors / np.sqrt(values)

    def _cholesky_ridge(self, alpha: float) -> Floats | None:
        """Solves for one alpha, or returns None if columns nearly depend on others.

        Rounding would then fill the directions that the data does not span.
        """
        matrix = self.gram + np.diag(np.where(self.scale > 0, alpha, 1.0))
        if (factor := upper_cholesky(matrix)) is None:
            return None
        inverse = invert_upper(factor)
        if not (row_squares(inverse) * matrix.diagonal()).max() <= _MOST_INFLATION:
            return None
        coef: Floats = inverse @ (self.cross @ inverse)
        return coef

    def _ridge(self, alphas: Floats) -> Floats:
        single = len(alphas) == 1 and "spectrum" not in vars(self)
        if single and (coef := self._cholesky_ridge(alphas[0])) is not None:
            return coef[None]
        values, vectors = self.spectrum
        path: Floats = (self.cross @ vectors / (values + alphas[:, None])) @ vectors.T
        return path

    def _descend(
        self, penalties: Floats, positive: bool, tolerance: float
    ) -> tuple[Floats, Floats]:
        start = np.zeros(len(self.cross))
        return l1_path(self.gram, self.cross, self.variance, start, penalties, positive, tolerance)
