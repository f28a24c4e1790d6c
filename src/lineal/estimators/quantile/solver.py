"""The exact fit of a quantile, with Portnoy and Koenker's preprocessing.

A sample's fit tells on which side most rows will lie. Those become one linear term, and the
programme is solved on the rest. If every row is then on its side, the dual values prove the vertex
optimal for the whole table. If not, the strays join the rest.

Ties would stall the simplex method, so it works on targets with a slight jitter. That only chooses
the basis and the sides of tied rows: the vertex and its proof use the targets as they are.
"""

import math
from typing import NamedTuple

import numpy as np

from lineal.estimators.quantile.interior import near_optimum
from lineal.estimators.quantile.programme import Programme, typical_size
from lineal.estimators.quantile.rows import AllRows
from lineal.estimators.quantile.simplex import Simplex, TooFewRows, independent_rows
from lineal.estimators.quantile.uniqueness import is_unique
from lineal.execution import progress
from lineal.linalg.arrays import EPSILON, Floats, Ints, Mask, rough_median
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.double_double import Double
from lineal.linalg.solution import Factorisation

LEAST_SAMPLE = 1000
_JITTERS = (1e-10, 1e-10, 1e-12, 1e-14, 1e-14)  # of a typical residual, in successive attempts
_REACH = 3.0  # standard errors of the sample's fit, within which a row's side is in doubt
_INTERIOR_FROM_COLUMNS = 20
_SAMPLE_SLOPE = 0.1  # of the slope that chance leaves, below which a sample has no more to tell
_FLAT = 100  # roundings
_BLUR = 1024 * EPSILON


class Vertex(NamedTuple):
    """A fit that passes through as many rows as it has terms."""

    coef: Floats  # NaN where aliased
    level: float  # the intercept of the shifted columns
    residuals: Floats  # times √weight, and exactly 0 where they are within rounding of it
    optimal: bool = True
    unique: bool = True


def last_bit(coef: Floats, level: float, shift: Floats) -> float:
    """Returns how far the rounding of a typical row's values, as given, can move its residual."""
    return EPSILON * (abs(level) + float(np.abs(shift) @ np.abs(np.nan_to_num(coef))))


@np.errstate(all="ignore")
def solve(rows: AllRows, start: Factorisation, quantile: float) -> Vertex:
    """Returns the fit of least pinball loss. `start` is the least-squares solution."""
    if not start.rank:
        return Vertex(start.coef, 0.0, rows.data.target * rows.roots)
    return _Solver(rows, start, quantile).solve()


class _Solver:
    def __init__(self, rows: AllRows, start: Factorisation, quantile: float) -> None:
        self._rows, self._quantile, self._rank = rows, quantile, start.rank
        self._count, self._rng = len(rows.roots), np.random.default_rng(0)
        # Least squares is no guide beside wild targets, so this starts from a median.
        intercept = rows.columns.intercept
        self._centre = float(rough_median(rows.data.target, 1024)) if intercept else 0.0
        self._target = (rows.data.target - self._centre) * rows.roots
        self._column_norms = np.hypot.reduce(np.abs(start.factor()), axis=0)
        spread = math.sqrt(quantile * (1 - quantile))
        self._chance = math.sqrt(start.rows) * spread  # the loss's slope, in a sample of one row
        self._rounding = 32 * EPSILON * self._chance
        # A sample of this size leaves as many rows in doubt.
        balanced = (2 * _REACH * self._count * spread * math.sqrt(self._rank)) ** (2 / 3)
        least = max(math.sqrt(10 * self._count * self._rank), 30 * self._rank, LEAST_SAMPLE)
        self._size = int(max(balanced, least))

    def solve(self) -> Vertex:
        residuals = self._target
        for number, share in enumerate(_JITTERS):
            target = residuals / typical_size(residuals)
            jitter = self._rng.uniform(-share, share, self._count)
            jitter *= np.abs(target) + 1  # or a large target would round it away
            target += jitter
            vertex, settled = self._attempt(target, again=number > 0)
            if settled:
                return vertex
            residuals = vertex.residuals
        return vertex

    def _attempt(self, target: Floats, again: bool) -> tuple[Vertex, bool]:
        """Returns a vertex, and False if the jitter or rounding misled it."""
        rows, size = self._rows, self._size
        if 2 * size < self._count:
            target -= rows.fitted(rows.to_coef @ self._sample_fit(target))
        distances = np.abs(target) / rows.lengths
        doubtful, basis = _nearest(distances, size), None
        while True:
            progress.report("Fitting the quantile", None)
            chosen, above = np.flatnonzero(doubtful), target > 0
            pull = np.zeros(self._rank)
            if len(chosen) < self._count:
                duals = np.subtract(self._quantile, ~above, dtype=np.float64)
                duals *= rows.counts
                duals[chosen] = 0.0
                pull = rows.sums(duals)
            try:
                simplex = self._start(chosen, target, rows.counts[chosen], pull, basis)
                converged = simplex.solve()
            except TooFewRows:
                if len(chosen) == self._count:
                    raise
                doubtful |= _nearest(distances, size := 2 * size)
                continue
            vertex = self._through(chosen[simplex.basis], simplex.edges)
            above[chosen] = simplex.sides > 0
            strays = ((vertex.residuals > 0) != above) & (vertex.residuals != 0)
            if again:  # decimals that tie as written may be a last bit apart, on either side
                blur = 16 * last_bit(vertex.coef, vertex.level, rows.shift)
                strays &= np.abs(vertex.residuals) > blur * rows.roots
            if not converged or strays[chosen].any():
                return vertex._replace(optimal=False), not converged
            if not strays.any():
                unique = self._is_unique(simplex, chosen[simplex.basis], vertex.residuals, above)
                return vertex._replace(unique=unique), True
            if np.count_nonzero(strays) > size // 4:
                doubtful, basis = doubtful | _nearest(distances, size := 2 * size), None
            else:
                doubtful, basis = doubtful | strays, chosen[simplex.basis]

    def _sample_fit(self, target: Floats) -> Floats:
        """Returns the whitened coefficients of a rough fit to a sample.

        Rows of high leverage are drawn more often, so that no rare level is missed.
        """
        rows, size = self._rows, self._size
        shares = np.square(rows.lengths)
        shares += self._rank / rows.total
        shares *= rows.counts
        shares /= 2 * self._rank
        draws = self._rng.random(self._count)
        while True:
            chosen = np.flatnonzero(draws < size * shares)
            counts = rows.counts[chosen] / np.minimum(size * shares[chosen], 1.0)
            try:
                simplex = self._start(chosen, target, counts, np.zeros(self._rank))
                simplex.descend(_SAMPLE_SLOPE * self._chance / math.sqrt(size))
                return simplex.coef
            except TooFewRows:
                if len(chosen) == self._count:
                    raise
                size *= 2

    def _start(
        self, chosen: Ints, target: Floats, counts: Floats, pull: Floats, basis: Ints | None = None
    ) -> Simplex:
        rows, lengths = self._rows.take(chosen), self._rows.lengths[chosen]
        near = target[chosen]
        programme = Programme(rows, near, counts, lengths, self._quantile, pull, self._rounding)
        if basis is not None:
            basis = chosen.searchsorted(basis)
        else:
            if len(self._rows.columns.dense) >= _INTERIOR_FROM_COLUMNS:
                near = near_optimum(programme)
            basis = independent_rows(rows, np.argsort(np.abs(near) / lengths))
        return Simplex(programme, basis, suits_kernels(self._count * self._rank))

    def _through(self, basis: Ints, edges: Floats) -> Vertex:
        """Solves the basis rows as they were given, refining in double-double."""
        rows, order = self._rows, basis.argsort()
        block, intercept = rows.data.take(basis[order]), rows.columns.intercept
        matrix, edges = Double(rows.columns.expanded(block).T), edges[:, order]
        coef, roots = Double(np.zeros(rows.columns.size)), rows.roots[basis[order]]
        coef.high[0], shift = self._centre, Double(rows.shift)
        for _ in range(3):
            left = Double(block.target) - (matrix * coef[:, None]).folded()
            step = Double(rows.to_coef @ (edges @ (left.high * roots)))
            if intercept:
                step[:1] = step[:1] - (shift * step)[:, None].folded()
            coef = coef + step
        about, level = coef.high.copy(), 0.0
        if intercept:
            at_shift = coef[:1] + (shift * coef)[:, None].folded()
            level, about[0] = (
                at_shift.high[0],
                (at_shift - Double(np.array([self._centre]))).high[0],
            )
        residuals = self._target - rows.fitted(about)
        rounding = 8 * EPSILON * float(self._column_norms @ np.abs(about))
        self._clear_rounding(residuals, about, rounding)
        residuals[basis] = 0.0
        found = np.full(len(about), np.nan)
        found[rows.kept] = coef.high[rows.kept]
        # What refinement leaves of a coefficient that is exactly 0.
        found[np.abs(found) * self._column_norms <= EPSILON * rounding] = 0.0
        return Vertex(found, float(level), residuals)

    def _clear_rounding(self, residuals: Floats, about: Floats, rounding: float) -> None:
        """Zeroes the residuals that are within rounding of 0.

        `rounding` goes by whole columns, and one wild row can raise it above all the residuals.
        So a residual must also be negligible beside the parts of its own row.
        """
        rows = self._rows
        near = np.flatnonzero(np.abs(residuals) <= rounding * rows.lengths)
        sizes = np.abs(residuals[near]) - _BLUR * rounding * rows.lengths[near]
        doubtful = sizes > _BLUR * (
            np.abs(self._target[near]) + abs(self._centre) * rows.roots[near]
        )
        doubtful[doubtful] = sizes[doubtful] > _BLUR * rows.magnitudes(about, near[doubtful])
        residuals[near[~doubtful]] = 0.0

    def _is_unique(self, simplex: Simplex, basis: Ints, residuals: Floats, above: Mask) -> bool:
        slopes, sides = simplex.slack()
        if not (flat := slopes <= _FLAT * self._rounding).any():
            return True
        tied = np.setdiff1d(np.flatnonzero(residuals == 0), basis, assume_unique=True)
        edges = -(simplex.edges * sides)[:, flat]
        return is_unique(self._rows, edges, tied, np.where(above[tied], 1.0, -1.0))


def _nearest(distances: Floats, size: int) -> Mask:
    """Marks about so many of the least distances, or all if that is half of them."""
    if 2 * size >= len(distances):
        return np.ones(len(distances), bool)
    return distances <= np.partition(distances, size)[size]  # type: ignore[no-any-return]
