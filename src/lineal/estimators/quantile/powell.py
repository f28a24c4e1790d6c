"""Powell's kernel sandwich, whose errors hold when the spread varies from row to row."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from lineal.estimators.least_squares import least_squares
from lineal.estimators.quantile.rows import AllRows
from lineal.estimators.quantile.solver import last_bit
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Factorisation
from lineal.notes import Unavailable

_NORMAL = NormalDist()
_LEAST_TAIL_ROWS = 10
_MOST_TIED = 0.1  # of the rows in the tail
_FAR = 20.0  # bandwidths; the kernel is 1e-87 there, and must stay positive
_TIES = Unavailable("so many rows lie exactly on the fit that the noise has no density there")


def quantiles(values: Floats, counts: Floats | None, shares: Sequence[float]) -> list[float]:
    """Returns `np.quantile` of each value repeated by its count. The shares must ascend."""
    if counts is not None:
        order = values.argsort()
        ends = counts[order].cumsum()
        places = np.array(shares) * (ends[-1] - 1)
        low, high = values[order[ends.searchsorted([np.floor(places), np.ceil(places)], "right")]]
        return list((low + places % 1 * (high - low)).tolist())
    rest, skipped, found = values.copy(), 0, []
    for share in shares:  # NumPy partitions at one place much faster than at several
        place, part = divmod(share * (len(values) - 1), 1)
        rest.partition(int(place) - skipped)
        rest, skipped = rest[int(place) - skipped :], int(place)
        found.append(float(rest[0] + part * (rest[1:].min() - rest[0]) if part else rest[0]))
    return found


def _hall_sheather(quantile: float, rows: int) -> float:
    """The width of their band of quantiles about this one, in standard normal noise."""
    point = _NORMAL.inv_cdf(tail := min(quantile, 1 - quantile))
    shape = 1.5 * _NORMAL.pdf(point) ** 2 / (2 * point**2 + 1)
    reach = (_NORMAL.inv_cdf(0.975) ** 2 * shape / rows) ** (1 / 3)
    while reach >= tail:
        reach /= 2
    return _NORMAL.inv_cdf(tail + reach) - _NORMAL.inv_cdf(tail - reach)


def powell_root(
    rows: AllRows, solution: Factorisation, residuals: Floats, quantile: float
) -> Floats | Unavailable:
    """Returns the whitened root of q(1 − q) · H⁻¹ XᵀX H⁻¹, where H = Σ density · x xᵀ.

    It uses up the rows: their weights and targets are replaced.
    """
    data, count = rows.data, solution.rows
    tail = solution.df_resid * min(quantile, 1 - quantile)
    if tail < _LEAST_TAIL_ROWS - 1e-9:
        return Unavailable(
            f"they need {_LEAST_TAIL_ROWS} rows to spare on each side of the fit, and at this "
            "quantile there are too few"
        )
    # Decimals that tie as written may differ in their last bits.
    blur = last_bit(solution.coef, solution.level, solution.shift)
    tied = rows.counts[np.abs(residuals) <= blur * rows.roots].sum() - solution.rank
    low, high = quantiles(residuals, data.counts, (0.25, 0.75))
    if tied > _MOST_TIED * tail or low == high:
        return _TIES
    scaled = (residuals / (high - low)).clip(-1e100, 1e100)
    gaps = scaled - np.average(scaled, weights=data.counts)
    deviation = math.sqrt(np.average(gaps * gaps, weights=data.counts) * count / (count - 1))
    width = _hall_sheather(quantile, count) * min(deviation, 1 / 1.34)
    data.target = (scaled / width).clip(-_FAR, _FAR)
    data.weights = data.weights * np.exp(-0.5 * data.target**2)
    weighted = least_squares(data)
    if weighted.rank != solution.rank:
        return Unavailable("the rows near the fit do not determine every term")
    to_coef = rows.to_coef.copy()
    if data.intercept:
        to_coef[0] += (weighted.shift - solution.shift) @ to_coef
    half = np.linalg.inv(weighted.factor() @ to_coef)
    factor = math.sqrt(math.tau * quantile * (1 - quantile)) * width * (high - low)
    root = np.zeros_like(solution.whitener)
    root[rows.kept[:, None], rows.kept] = half @ half.T * factor
    return root
