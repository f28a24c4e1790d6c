"""How much the residuals curve along one variable. A sample shows any curve that matters."""

import numpy as np
from scipy.special import chdtrc

from lineal.linalg.arrays import Array, Floats

_FEWEST_ROWS = 16


def curvature_along(x: Array, residuals: Floats) -> tuple[float, float]:
    """Returns the share of the residuals' squares that a cubic takes beyond a line, and its p."""
    if x.dtype == object or (known := np.isfinite(x)).sum() < _FEWEST_ROWS:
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
