"""Estimates how far rounding has moved robust errors, to first order.

A robust error can be far below the classical one, and then suffers more from each source: the
residuals, which cancel in a close fit; the whitener, whose products with the rows cancel if the
columns are nearly dependent; and the square root of the summed scores.
"""

import math
from collections.abc import Sequence

import numpy as np

from lineal.inference.covariance import NEGLIGIBLE, whitened
from lineal.inference.scores import residual_unit
from lineal.linalg.arrays import EPSILON, Floats, row_norms, row_squares
from lineal.linalg.block import Columns
from lineal.linalg.solution import Factorisation

_PLAIN_NOISE = 4e-16  # of a sum of products, as is typical; the solver's estimate allows for more


class Rounding:
    """Sizes are in the target's own units."""

    def __init__(self, solution: Factorisation, columns: Columns) -> None:
        norms = np.hypot.reduce(solution.factor(), axis=0, initial=0.0)
        parts = math.hypot(*(solution.fitted(columns).matrix * norms).tolist())
        self.norms = np.append(
            norms, math.hypot(parts, solution.residual_norm)
        )  # with the target's
        self.of_a_residual = EPSILON * self.norms[-1] / math.sqrt(solution.rows)
        self.sigma = solution.residual_norm / math.sqrt(solution.df_resid)
        condition = float(row_norms(solution.whitener * norms).max())
        summed = min(_PLAIN_NOISE * condition * condition, solution.error / 4)
        self.of_the_whitener = EPSILON * condition + summed
        self._unit = residual_unit(solution)
        self._kept = ~np.isnan(solution.coef)
        unit_se = np.where(self._kept, solution.unit_se, 1.0)
        self.readers = whitened(solution, columns.intercept) / unit_se[:, None]

    def overall(self, noise: float) -> float:
        """For an error of the classical size, given the noise in the scores."""
        return noise / self.sigma + self.of_the_whitener if self.sigma else 0.0

    def of_plain(
        self, root: Floats, meat: Floats, noise: float, misfit: Floats, doubted: Sequence[int]
    ) -> float:
        """For a root of `meat` by eigenvectors. The `doubted` terms have a warning of their own.

        The scores are off by `noise` in any direction, and by `misfit` along one.
        """
        root = root / self._unit
        readers = self._readers(root, doubted)
        parts = readers @ root
        variances = row_squares(parts)
        moved = np.abs(np.vecdot(readers @ meat, readers) - variances) / 2
        moved += 2 * EPSILON * (readers * readers) @ meat.diagonal()
        moved += self.of_the_whitener * row_norms(parts * row_norms(root.T))
        moved += (noise + np.abs(readers @ misfit)) / self._unit * np.sqrt(variances)
        overall = self.overall(noise + math.hypot(*misfit.tolist()))
        return max(overall, float((moved / variances).max(initial=0.0)))

    def of_precise(self, root: Floats, doubted: Sequence[int]) -> float:
        """Only the root itself is still rounded to float64."""
        root = root / self._unit
        errors = row_norms(self._readers(root, doubted) @ root)
        return float(2 * EPSILON * np.abs(root).max() / errors.min(initial=np.inf))

    def _readers(self, root: Floats, doubted: Sequence[int]) -> Floats:
        counts = self._kept & (row_norms(self.readers @ root) > NEGLIGIBLE * np.abs(root).max())
        counts[list(doubted)] = False
        return np.asarray(self.readers[counts])
