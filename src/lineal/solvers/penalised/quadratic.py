"""The loss on some training rows, in standardised columns, and its penalised minima."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from lineal.blocks import Columns
from lineal.moments.gram import by_term, gram_matrix
from lineal.moments.origin import Origin
from lineal.moments.summary import Moments
from lineal.numerics.arrays import EPSILON, Floats

_SWEEPS = 40  # between attempts to solve for the active columns at once
_MOST_ROUNDS = 300
_NEW_COLUMNS = 100


class Quadratic(ABC):
    """`mean` is of each term's column and then the target, taken about `shift`."""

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
        self.cross: Floats = np.empty(0)  # the mean product of each scaled column with the target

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

    def _ridge(self, alphas: Floats) -> Floats:
        values, vectors = self.spectrum
        path: Floats = (self.cross @ vectors / (values + alphas[:, None])) @ vectors.T
        return path

    def _improve(
        self, coef: Floats, l1: float, l2: float, positive: bool, tolerance: float
    ) -> float:
        return _coordinate_descent(
            self.gram, self.cross, self.variance, coef, l1, l2, positive, tolerance
        )


class FromRows(Quadratic):
    """For far more columns than rows, where no matrix of terms by terms would fit."""

    def __init__(
        self,
        design: Floats,
        target: Floats,
        weights: Floats,
        intercept: bool,
        shift: Floats,
        standardize: bool,
    ) -> None:
        """`design` and `target` are taken about `shift`, and `design` is overwritten."""
        share = weights / weights.sum()
        mean = np.append(share @ design, share @ target) * intercept
        design -= mean[:-1]
        design *= np.sqrt(share)[:, None]
        self.design, self.target = design, (target - mean[-1]) * np.sqrt(share)
        spread = np.append(np.einsum("ij,ij->j", design, design), self.target @ self.target)
        super().__init__(intercept, shift, float(weights.sum()), mean, spread, standardize)
        design *= self.scale
        self.cross = self.target @ design

    @cached_property
    def row_spectrum(self) -> tuple[Floats, Floats]:
        """Eigenvalues and eigenvectors of the products between rows."""
        values, vectors = np.linalg.eigh(self.design @ self.design.T)
        real = values > 8 * EPSILON * values[-1]
        return values[real], vectors[:, real]

    def _ridge(self, alphas: Floats) -> Floats:
        values, vectors = self.row_spectrum
        path: Floats = (
            (self.target @ vectors / (values + alphas[:, None])) @ vectors.T @ self.design
        )
        return path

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
            gap = _coordinate_descent(
                part.T @ part, self.cross[used], self.variance, found, l1, l2, positive, tolerance
            )
            coef[used] = found
            pull = (self.target - part @ found) @ self.design
            if np.delete(pull if positive else np.abs(pull), used).max(initial=0) <= l1:
                return gap
        return np.inf


def _coordinate_descent(
    gram: Floats,
    cross: Floats,
    variance: float,
    coef: Floats,
    l1: float,
    l2: float,
    positive: bool,
    tolerance: float,
) -> float:
    from lineal.solvers.penalised.kernels import descend

    pull, gap = np.empty(len(coef)), np.inf
    for _ in range(_MOST_ROUNDS):
        gap = descend(gram, cross, variance, l1, l2, bool(positive), tolerance, _SWEEPS, coef, pull)
        if gap <= tolerance:
            break
        _jump(gram, cross, coef, l1, l2)
    return gap


def _jump(gram: Floats, cross: Floats, coef: Floats, l1: float, l2: float) -> None:
    """Correlated columns make single steps crawl. With the signs fixed, the least is one solve."""
    for _ in range(20):
        active = np.flatnonzero(coef)
        held = coef[active]
        matrix = gram[np.ix_(active, active)] + l2 * np.eye(len(active))
        pull = cross[active] - l1 * np.sign(held) - matrix @ held
        move = np.linalg.solve(matrix + 1e-13 * np.diag(matrix.diagonal()), pull)
        crossing = np.divide(-held, move, out=np.full(len(held), np.inf), where=held * move < 0)
        length = crossing.min(initial=1.0)
        coef[active] = np.where(crossing <= length, 0.0, held + length * move)
        if length == 1:
            return
