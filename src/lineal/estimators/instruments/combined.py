"""Evaluates combinations of the balanced columns on rows."""

import numpy as np

from lineal.estimators.instruments.products import Products
from lineal.linalg.arrays import Floats, row_norms
from lineal.linalg.block import Block, LinearMap
from lineal.linalg.double_double import Double, row_products, two_sum

_HARMLESS_CANCELLATION = 1e4


class Combined:
    """Maps a block to a column for each combination of the balanced columns.

    Each keeps twelve digits of its entry in `sizes`, in double-double if it has to.
    """

    def __init__(self, products: Products, combinations: Double, sizes: Floats) -> None:
        self._columns, self._combinations = products.columns, combinations
        self._shift, self._scale = products.shift, products.scale
        parts = row_norms(combinations.high * (products.norms + products.offsets))
        self._precise = bool(((parts > _HARMLESS_CANCELLATION * sizes) & (sizes > 0)).any())
        with np.errstate(all="ignore"):
            matrix = combinations.high.T * products.scale[:, None]
            matrix[0] -= products.shift @ matrix
        self._precise |= not np.isfinite(matrix).all()
        self._terms, self._target = LinearMap(self._columns, matrix[:-1], None), matrix[-1]

    def for_a_kernel(self) -> Floats | None:
        """Returns the rows that multiply [target, dense columns, 1], if that is all it takes."""
        if self._precise or self._columns.groups:
            return None
        terms = self._terms.matrix
        constant = terms[0] * self._columns.intercept
        return np.vstack([self._target, terms[self._columns.dense], constant]).T.copy()

    def __call__(self, block: Block) -> Floats:
        if self._precise:
            return np.concatenate([self._precisely(t) for t in block.tiles(len(self._shift))])
        found = self._terms(block)
        for index in np.flatnonzero(self._target):
            found[:, index] += self._target[index] * block.target
        return found

    def _precisely(self, tile: Block) -> Floats:
        given = np.column_stack([self._columns.expanded(tile), tile.target])
        balanced = Double(*two_sum(given, -self._shift)).map(lambda part: part * self._scale)
        return row_products(balanced, self._combinations).high
