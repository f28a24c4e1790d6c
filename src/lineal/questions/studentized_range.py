"""The upper tail of the studentized range, on which Tukey's p-values and limits rest.

It is the tail of the range of some normal values, averaged over the distribution of the estimated
sigma. Both integrals are by the trapezoid rule, in logarithms, so that a small p keeps its digits.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import log_ndtr, logsumexp, stdtrit

from lineal.linalg.arrays import Floats

_NODES = chebyshev.chebpts1(13)
_WIDEST = 56.0  # the tail of a range beyond it is below the least float64
_DIRECT_VALUES = 200  # more are interpolated


class _Pieces:
    """A smooth function from 0 to `end`, as a polynomial on each stretch of some `width`."""

    def __init__(self, function: Callable[[Floats], Floats], end: float, width: float) -> None:
        points = (np.arange(int(end / width) + 1) + (_NODES[:, None] + 1) / 2) * width
        values = function(points.ravel()).reshape(points.shape)
        self._series, self._width = chebyshev.chebfit(_NODES, values, len(_NODES) - 1), width

    def __call__(self, x: Floats) -> Floats:
        piece, within = np.divmod(x / self._width, 1)
        series = self._series[:, piece.astype(np.intp)]
        return np.asarray(chebyshev.chebval(2 * within - 1, series, tensor=False))


@np.errstate(divide="ignore")
def _range_tail(means: int, widths: Floats) -> Floats:
    """The logarithm of the chance that some value is this far below the largest, z."""
    step = 0.1
    z = widths[:, None] / 2 + np.arange(-9, 9, step)
    below = log_ndtr(z)
    far = np.exp(log_ndtr(z - widths[:, None]) - below)
    some_far = np.log(-np.expm1((means - 1) * np.log1p(-far)))
    total = logsumexp((means - 1) * below - z * z / 2 + some_far, axis=1)
    return np.asarray(total + math.log(means * step / math.sqrt(math.tau)))


@lru_cache(16)
def _range_tails(means: int) -> _Pieces:
    return _Pieces(partial(_range_tail, means), _WIDEST, 0.5)


def _log_tail(means: int, df: float, q: Floats) -> Floats:
    """Integrates over u, the logarithm of the estimated sigma over the true one."""
    spread = 1 / math.sqrt(2 * df)
    step, reach = min(spread / 2, 0.03), 9 * spread

    def density(u: Floats) -> Floats:
        return df * (u - np.expm1(2 * u) / 2)

    whole = logsumexp(density(np.arange(-reach - 36 / df, reach, step)))
    # The integrand's peak lies between these two.
    low = -np.log1p(q * q / (2 * df)) / 2
    high = -np.log(np.maximum(1, q / (15 + math.sqrt(2 * df))))
    u = low[:, None] + np.arange(-reach - 36 / df, (high - low).max() + reach, step)
    tails = _range_tails(means)(np.minimum(q[:, None] * np.exp(u), _WIDEST))
    return np.asarray(logsumexp(density(u) + tails, axis=1) - whole)


def tail(q: Floats, means: int, df: float) -> Floats:
    """Returns the chance that the studentized range of so many means exceeds each of `q`."""
    largest = math.sqrt(2 * df * math.expm1(min(1500 / df, 200)))  # beyond it, p is all but 0
    found, known = np.where(q > largest, 0.0, np.nan), q <= largest
    if known.sum() > _DIRECT_VALUES:
        x = np.log1p(q[known])
        curve = _Pieces(lambda at: _log_tail(means, df, np.expm1(at)), x.max(), 0.125)
        found[known] = np.exp(curve(x))
    elif known.any():
        found[known] = np.exp(_log_tail(means, df, q[known]))
    return np.minimum(found, 1.0)


@lru_cache(64)
def critical_value(level: float, means: int, df: float) -> float:
    """Returns the value that it stays below with chance `level`."""
    # It lies between the limit for one pair and Bonferroni's for all of them.
    tails = (1 - level) / np.array([2, means * (means - 1)])
    low, high = -math.sqrt(2) * stdtrit(df, tails)
    for _ in range(12):
        trials = np.linspace(low, high, 17)
        passed = np.count_nonzero(tail(trials[1:-1], means, df) > 1 - level)
        low, high = trials[passed : passed + 2]
    return float(low)
