"""Each row's fitted value and its error, by the fit that it belongs to."""

import numpy as np

from lineal.estimators.each.fits import Fits, unpacked
from lineal.linalg.arrays import Floats, Ints, Mask, row_norms
from lineal.linalg.block import Block, Columns, LinearMap
from lineal.linalg.rank import RELATION_TOLERANCE


class Lines:
    """What predictions need of some fits. A row may break the relation of a `free` term."""

    def __init__(self, fits: Fits, columns: Columns, free: Ints | None = None) -> None:
        self._columns, self._shift = columns, fits.shift
        self._bound = np.isnan(fits.solutions)
        self._coef = np.where(self._bound, 0.0, fits.solutions)
        if columns.intercept:
            self._coef[:, 0] = fits.level
        self._coef[~(fits.weight > 0)] = np.nan
        self._bound[~(fits.weight > 0)] = False
        if free is not None:
            self._bound[:, free] = False
        self._aliased = np.flatnonzero(self._bound.any(axis=0)).tolist()
        self._relations = (fits.triangle, fits.slack) if self._aliased else None

    def of_all(self, block: Block) -> Floats | None:
        """Returns every fit's value for every row, if one product gives them."""
        if self._aliased or (self._shift != self._shift[0]).any():
            return None
        return LinearMap(self._columns, self._coef.T, self._shift[0]).in_tiles(block)

    @np.errstate(all="ignore")
    def of_own(self, block: Block, owners: Ints) -> tuple[Floats, Mask]:
        """Returns the values, and marks the rows that their fits do not identify."""
        columns = self._columns
        fitted, outside = np.empty(len(block)), np.zeros(len(block), bool)
        # A new level may stand for the average of the levels.
        averaged = LinearMap(columns, np.eye(columns.size), None) if columns.shares else None
        for rows, tile in block.tiles_with_spans(4 * columns.size):
            own = owners[rows]
            matrix = (averaged or columns.expanded)(tile) - self._shift[own]
            fitted[rows] = np.einsum("ij,ij->i", matrix, self._coef.take(own, 0))
            for term in self._aliased:
                outside[rows] |= self._breaks(matrix, own, term)
        return fitted, outside

    def _breaks(self, matrix: Floats, owners: Ints, term: int) -> Mask:
        assert self._relations
        triangle, slack = self._relations
        broken: Mask = self._bound[owners, term]
        own, first = owners[broken], term * (term + 1) // 2
        parts = matrix[broken, : term + 1] * triangle[own, first : first + term + 1]
        allowed = slack[own, term] + RELATION_TOLERANCE * np.abs(parts).sum(axis=1)
        broken[broken.copy()] = np.abs(parts.sum(axis=1)) > allowed
        return broken


@np.errstate(all="ignore")
def errors_of_own(
    fits: Fits, columns: Columns, block: Block, owners: Ints, sigma: Floats
) -> Floats:
    """Returns the standard error of each row's fitted value. `sigma` is by row."""
    errors = np.empty(len(block))
    for rows, tile in block.tiles_with_spans(columns.size**2):
        own = owners[rows]
        matrix = columns.expanded(tile) - fits.shift[own]
        whitened = np.einsum("ijk,ik->ij", unpacked(fits.triangle[own]), matrix)
        whitened[np.isnan(fits.solutions[own])] = 0.0  # those rows of the triangle hold relations
        if fits.root is None:
            errors[rows] = row_norms(whitened) * sigma[rows]
        else:
            errors[rows] = np.hypot.reduce(np.einsum("ij,ijk->ik", whitened, fits.root[own]), 1)
    return errors
