"""The cross-products of every column, from which both stages follow."""

import math
from dataclasses import dataclass

import numpy as np

from lineal.design.dataset import Dataset
from lineal.linalg.arrays import Floats, power_of_two_above
from lineal.linalg.block import Columns, NotFinite
from lineal.linalg.double_double import Double, row_products
from lineal.linalg.gram import by_term, gram_matrix, slopes_by_term
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin
from lineal.linalg.rank import tolerances

_LEAST_SQUARE = 1e-240  # below this, float64 sums have lost digits to underflow


@dataclass(frozen=True)
class Products:
    """Of the *balanced* columns, (column − shift) · scale, whose weighted norms are about 1.

    Each array has an entry for each term, and then for the target. A *combination* is a row of
    coefficients on these columns.
    """

    moments: Moments
    columns: Columns
    extended: bool  # whether the sums were taken in double-double
    gram: Double
    shift: Floats
    scale: Floats
    norms: Floats
    offsets: Floats  # the norms of the shifts
    tolerance: Floats  # how far each column may be from what it stands for

    @property
    def weight(self) -> float:
        return float(self.moments.dense.high[0, 0])

    def squares(self, combinations: Double) -> Double:
        """Returns the weighted sum of squares of each combination."""
        return (row_products(combinations, self.gram) * combinations).T.folded()

    def lengths(self, combinations: Double) -> Floats:
        """Returns their roots, or 0 where rounding in the data could account for them."""
        found = np.sqrt(self.squares(combinations).high.clip(0))
        slack = np.linalg.norm(combinations.high * self.tolerance, axis=1)
        return np.where(found > slack, found, 0.0)


def products_of(dataset: Dataset, origin: Origin, moments: Moments) -> Products:
    """Balances the sums of a pass. Raises `NotFinite` if the squares are out of float64's range."""
    columns = dataset.columns
    gram, width = gram_matrix(moments, columns), len(origin.shift) + 1
    scale = np.ones(columns.size + 1)
    if origin.scale is not None:
        scale = by_term(columns, origin.scale[1:width], 1.0)
        scale = slopes_by_term(columns, scale, origin.scale[width:])
    elif gram.high.diagonal().min() < _LEAST_SQUARE:
        raise NotFinite
    balance = 1 / power_of_two_above(np.sqrt(gram.high.diagonal()))
    gram = gram.map(lambda part: part * balance * balance[:, None])
    shift, scale = by_term(columns, origin.shift), scale * balance
    norms = np.sqrt(gram.high.diagonal())
    offsets = np.abs(shift) * scale * math.sqrt(moments.dense.high[0, 0])
    tolerance = tolerances(columns, dataset.rounding, offsets, norms)
    return Products(
        moments, columns, origin.extended, gram, shift, scale, norms, offsets, tolerance
    )


def stacked(*combinations: Double) -> Double:
    """Returns the rows of all of them."""
    high, low = zip(*((each.high, each.low) for each in combinations), strict=True)
    return Double(np.vstack(high), np.vstack(low))
