"""The linear programme of a quantile, on some of the rows."""

from typing import NamedTuple

import numpy as np

from lineal.estimators.quantile.rows import Rows
from lineal.linalg.arrays import Floats

TINY = 1e-300  # keeps the gap between a row and the fit positive


class Programme(NamedTuple):
    """The problem of minimising Σ count · pinball(target − row · b) − pull · b over b.

    At the optimum each row has a dual value: count · quantile if it lies above the fit,
    count · (quantile − 1) if below, and between the two if on it. Σ dual · row + pull is then 0.
    """

    rows: Rows
    target: Floats
    counts: Floats
    lengths: Floats  # of the rows
    quantile: float
    pull: Floats  # Σ dual · row, over the other rows, whose sides are taken as known
    rounding: float  # of such a sum over all the rows


def typical_size(values: Floats) -> float:
    """Returns about the median size of the values that are not zero, or else 1."""
    sizes = np.abs(values[:: len(values) // 1024 + 1])
    if not sizes.any():
        sizes = np.abs(values)
    sizes = sizes[sizes > 0]
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]) if sizes.size else 1.0
