"""Data with known coefficients."""

import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from lineal.data.arrays import vector
from lineal.errors import LinealError, check_whole, quoted
from lineal.linalg.arrays import Floats

_BLOCK_CELLS = 1 << 19


def synthetic_blocks(
    w: Any, b: float, n: int, noise: float, seed: int | None
) -> Iterator[tuple[Floats, Floats]]:
    """Yields `synthetic_data` in consecutive blocks of rows."""
    coef = np.asarray(vector(np.atleast_1d(w), "w"), np.float64)
    check_whole("n", n, 1)
    if seed is not None:
        check_whole("seed", seed, 0)
    if not isinstance(noise, numbers.Real) or not 0 <= noise < math.inf:
        raise LinealError(f"noise is {quoted(noise)}; give a standard deviation, 0 or more.")
    if not isinstance(b, numbers.Real) or not np.isfinite([b, *coef]).all():
        raise LinealError("w and b must be finite numbers.")
    rng, step = np.random.default_rng(seed), _BLOCK_CELLS // (len(coef) + 1) + 1
    for start in range(0, n, step):
        X = rng.standard_normal((min(step, n - start), len(coef)))
        yield X, X @ coef + b + noise * rng.standard_normal(len(X))


def synthetic_data(
    w: Any, b: float, n: int = 1000, noise: float = 0.01, seed: int | None = None
) -> tuple[Floats, Floats]:
    """Generate standard normal predictors X, and a target y = Xw + b + noise.

    Args:
        w: The true coefficients, one for each column of X.
        b: The true intercept.
        n: The number of rows.
        noise: The standard deviation of the normal noise.
        seed: Fixes the random numbers.

    Returns:
        The arrays X and y.

    Examples:
        >>> X, y = synthetic_data([2, -3.4], 4.2, seed=0)
        >>> X.shape, y.shape
        ((1000, 2), (1000,))
    """
    features, targets = zip(*synthetic_blocks(w, b, n, noise, seed), strict=True)
    return np.concatenate(features), np.concatenate(targets)
