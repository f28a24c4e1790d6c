"""Estimates how far rounding has moved robust errors, to first order.

A robust error can be far below the classical one, and then suffers more from each source: the
residuals, which cancel in a close fit; the whitener, whose products with the rows cancel if the
columns are nearly dependent; and the square root of the summed scores.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineal.inference.covariance import NEGLIGIBLE, unit_readers
from lineal.inference.scores import residual_unit
from lineal.linalg.arrays import EPSILON, Floats, Mask, row_norms
from lineal.linalg.block import Columns
from lineal.linalg.sketches import MANY_TERMS, probes, sketched
from lineal.linalg.solution import Factorisation
from lineal.linalg.triangular import solve_lower

_TYPICAL_NOISE = 4e-16  # of a sum of products; the solver's `PLAIN_NOISE` allows for more


class Squared(NamedTuple):
    """Products from which a root was taken, in some orthonormal basis or in the whitened one."""

    diagonal: Floats
    lacking: Floats | None  # what the root's square lacks of them, beyond rounding
    basis: Floats | None = None


def _column_norms(solution: Factorisation) -> Floats:
    """Returns the norms of the shifted and weighted columns. For many terms they are estimated."""
    if len(solution.coef) < MANY_TERMS:
        factor = solution.factor()
    else:
        kept, lower = ~np.isnan(solution.coef), solution.whitener
        lower = lower[np.ix_(kept, kept)] if solution.aliases else lower
        found = solve_lower(lower, probes(len(lower))).T
        factor = np.zeros((len(found), len(kept)))
        factor[:, kept] = found
        for alias in solution.aliases:
            factor[:, alias.term] = -found @ alias.relation[kept]
    return np.asarray(np.hypot.reduce(factor, axis=0, initial=0.0))


class Rounding:
    """Estimates the relative error of robust errors. Sizes are in the target's own units."""

    def __init__(self, solution: Factorisation, columns: Columns) -> None:
        norms = _column_norms(solution)
        parts = math.hypot(*(solution.fitted(columns).matrix * norms).tolist())
        self.norms = np.append(norms, math.hypot(parts, solution.residual_norm))  # target last
        self.of_a_residual = EPSILON * self.norms[-1] / math.sqrt(solution.rows)
        self.sigma = solution.residual_norm / math.sqrt(solution.df_resid)
        self.condition = condition = float(row_norms(solution.whitener * norms).max())
        summed = min(_TYPICAL_NOISE * condition * condition, solution.error / 4)
        self.of_the_whitener = EPSILON * condition + summed
        self._unit = residual_unit(solution)
        self._kept = ~np.isnan(solution.coef)
        self.readers = unit_readers(solution, columns.intercept)
        self.cancellation = 1.0  # of the terms that take the intercept from the shift to 0
        if columns.intercept:
            sizes = np.abs(solution.shift) * np.nan_to_num(solution.unit_se)
            self.cancellation += float(sizes.sum() / solution.unit_se[0])

    def overall(self, noise: float) -> float:
        """Estimates it for an error of the classical size, given the noise in the scores."""
        return noise / self.sigma + self.of_the_whitener if self.sigma else 0.0

    def of_plain(
        self,
        root: Floats,
        squared: Squared | None,
        noise: float,
        misfit: Floats,
        doubted: Sequence[int],
    ) -> float:
        """Estimates it after float64 passes, for a root in the residuals' unit.

        The `doubted` terms have a warning of their own. The scores are off by `noise` in any
        direction, and by `misfit` along one.
        """
        readers, (errors, counts) = self.readers, self._errors(root, doubted)
        moved = self.of_the_whitener * row_norms(readers @ (root @ sketched(root.T)))
        moved += (noise + np.abs(readers @ misfit)) / self._unit * errors
        if squared:
            readers = readers if squared.basis is None else readers @ squared.basis
            moved += 2 * EPSILON * ((readers * readers) @ squared.diagonal)
            if squared.lacking is not None:
                moved += np.abs(np.vecdot(readers @ squared.lacking, readers)) / 2
        overall = self.overall(noise + math.hypot(*misfit.tolist()))
        return max(overall, float((moved[counts] / errors[counts] ** 2).max(initial=0.0)))

    def of_precise(self, root: Floats, doubted: Sequence[int], levels: bool) -> float:
        """Estimates it after double-double passes.

        Only the root itself is still rounded to float64, and what corrects the `levels`.
        """
        errors, counts = self._errors(root, doubted)
        errors[0] /= self.cancellation if levels else 1.0
        return float(2 * EPSILON * np.abs(root).max() / errors[counts].min(initial=np.inf))

    def of_subtracting(self, root: Floats, gross: Floats, doubted: Sequence[int]) -> float:
        """How many times an error grows where a variance is what is left of a `gross` one."""
        errors, counts = self._errors(root, doubted)
        before = row_norms(self.readers @ sketched(gross))
        return float((before[counts] / errors[counts]).max(initial=1.0)) ** 2

    def _errors(self, root: Floats, doubted: Sequence[int]) -> tuple[Floats, Mask]:
        """Each term's, over its classical one for a sigma of 1, and whether its digits count."""
        errors = row_norms(self.readers @ sketched(root))
        counts = self._kept & (errors > NEGLIGIBLE * max(root.max(), -root.min()))
        counts[list(doubted)] = False
        return errors, counts
