"""How the residuals' size changes along one variable. A sample shows any change that matters."""

import math
from typing import NamedTuple

import numpy as np

from lineal.linalg.arrays import Array, Floats

_FEWEST_ROWS = 8
_SPREAD_OF_SIZES = 0.76  # the standard deviation of |noise| over its mean, for normal noise


class Contrast(NamedTuple):
    """How much larger the residuals are in the widest group than in the narrowest."""

    evidence: float = 0.0  # the ratio's logarithm, in standard errors
    ratio: float = 1.0  # of the mean absolute residuals
    wide: str = ""  # "high" or "low", or a label
    narrow: str = ""


def heteroskedasticity_along(x: Array, residuals: Floats) -> Contrast:
    """Compares the top and bottom quarters of a number, or the common levels of a label."""
    if x.dtype == object:
        labels, counts = np.unique(x, return_counts=True)
        common = labels[(counts >= max(20, len(x) // 100)) & (labels != "")]
        groups = {str(label): x == label for label in common}
    elif np.isfinite(x).any():
        low, high = np.nanquantile(x, [0.25, 0.75])
        groups = {"low": x <= low, "high": x >= high if high > low else x > high}
    else:
        return Contrast()
    sizes = {
        name: float(np.abs(residuals[rows]).mean())
        for name, rows in groups.items()
        if rows.sum() >= _FEWEST_ROWS
    }
    if len(sizes) < 2 or not max(sizes.values()):
        return Contrast()
    narrow, *_, wide = sorted(sizes, key=sizes.__getitem__)
    ratio = sizes[wide] / max(sizes[narrow], 1e-6 * sizes[wide])
    error = _SPREAD_OF_SIZES * math.sqrt(1 / groups[wide].sum() + 1 / groups[narrow].sum())
    # The extremes of many groups lie this much further apart than two do, by chance alone.
    picked = 2 * (math.sqrt(math.log(len(sizes))) - math.sqrt(math.log(2)))
    return Contrast(math.log(ratio) / error - picked, ratio, wide, narrow)
