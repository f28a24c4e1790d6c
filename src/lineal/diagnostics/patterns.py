"""How much the residuals spread or bend along one variable. A sample shows any that matters."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from lineal.linalg.arrays import Array, Floats

_FEWEST_ROWS = 8
_SPREAD_OF_SIZES = 0.76  # the standard deviation of |noise| over its mean, for normal noise


class Contrast(NamedTuple):
    evidence: float = 0.0  # the ratio's logarithm, in standard errors
    ratio: float = 1.0  # of the mean absolute residuals
    wide: str = ""  # "high" or "low", or a label
    narrow: str = ""


def spread_along(x: Array, residuals: Floats) -> Contrast:
    """Between the top and bottom quarters of a number, or the common levels of a label."""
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


def bend_along(x: Array, residuals: Floats) -> tuple[float, float]:
    """The share of the residuals' squares that a cubic takes beyond a line, and its p-value."""
    if x.dtype == object or (known := np.isfinite(x)).sum() < 2 * _FEWEST_ROWS:
        return 0.0, 1.0
    # Clipping keeps a few wild rows from passing for a curve.
    x, residuals = (np.clip(v[known], *np.quantile(v[known], [0.01, 0.99])) for v in (x, residuals))
    # Predictions that are equal but for rounding must count as one value.
    x = np.round(2 * (x - x.min()) / (np.ptp(x) or 1.0) - 1, 6)
    degree = min(3, len(np.unique(x)) - 1)
    if degree < 2:
        return 0.0, 1.0
    basis = np.linalg.qr(np.vander(x, degree + 1, increasing=True))[0]
    line, curves = basis[:, :2], basis[:, 2:]
    rest = residuals - line @ (line.T @ residuals)
    if not rest @ rest > 1e-12 * (residuals @ residuals):
        return 0.0, 1.0
    # A score test with each row's own variance, which uneven spread does not mislead.
    scores = curves * rest[:, None]
    effects = scores.sum(axis=0)
    statistic = effects @ np.linalg.pinv(scores.T @ scores) @ effects
    return float(effects @ effects / (rest @ rest)), float(chdtrc(degree - 1, statistic))
