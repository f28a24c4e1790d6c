"""The cross-products of every column, from which both stages follow."""

from dataclasses import dataclass

import numpy as np

from lineal.design.dataset import Dataset
from lineal.linalg.arrays import Floats
from lineal.linalg.balanced import balanced
from lineal.linalg.block import Columns, NotFinite
from lineal.linalg.double_double import Double, row_products
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin

_LEAST_NORM = 1e-120  # below this, float64 sums have lost digits to underflow


@dataclass(frozen=True)
class Products:
    """The sums of a pass, with the fields of their `Balanced` products.

    A *combination* is a row of coefficients on the balanced columns.
    """

    moments: Moments
    columns: Columns
    extended: bool  # whether the sums were taken in double-double
    gram: Double
    shift: Floats
    scale: Floats
    norms: Floats
    offsets: Floats
    tolerance: Floats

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
    found = balanced(moments, origin, dataset.columns, dataset.rounding)
    if not origin.extended and (found.norms / found.scale).min() < _LEAST_NORM:
        raise NotFinite
    return Products(moments, dataset.columns, origin.extended, *found)


def stacked(*combinations: Double) -> Double:
    """Returns the rows of all of them."""
    high, low = zip(*((each.high, each.low) for each in combinations), strict=True)
    return Double(np.vstack(high), np.vstack(low))
