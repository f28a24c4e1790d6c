"""Steps of Cholesky's elimination in double-double."""

import math

from lineal.linalg.arrays import Floats
from lineal.linalg.backends.numba.extended import exact_product, plus_product
from lineal.linalg.backends.numba.simd import (
    LANES,
    fma,
    inlined,
    kernel,
    load,
    splat,
    store,
    two_sum,
)


@inlined
def squared_slack(high: Floats, i: int, tolerance: Floats) -> float:
    """Returns the square of what the columns' rounding alone could leave of column i."""
    squares = 0.0
    for j in range(i + 1):
        part = high[i, len(tolerance) + j] * tolerance[j]
        squares += part * part
    return squares


@inlined
def normalise_row(high: Floats, low: Floats, i: int, end: int) -> None:
    """Divides row i, from its pivot up to `end`, by the pivot's square root."""
    root = 1 / math.sqrt(high[i, i])
    # One Newton step takes it to double-double.
    square, square_low = exact_product(root, 0.0, root, 0.0)
    unit, unit_low = exact_product(square, square_low, high[i, i], low[i, i])
    root, root_low = two_sum(root, root * fma(-0.5, unit_low, (1 - unit) / 2))
    for j in range(i, end):
        value, rest = exact_product(high[i, j], low[i, j], root, root_low)
        high[i, j], low[i, j] = two_sum(value, rest)


@kernel
def eliminate(
    high: Floats, low: Floats, tolerance_in: Floats, start: int, stop: int, most: int
) -> float:
    """Finishes rows of [G | I] from `start`, each time updating the others up to `stop`.

    Returns the first row that it left: one that depends on the earlier ones, or else `most`.
    """
    size = len(tolerance_in)
    for i in range(start, most):
        if not high[i, i] > squared_slack(high, i, tolerance_in):
            return float(i)
        end = size + i + 1
        for j in range(i):
            high[i, j] = low[i, j] = 0.0
        normalise_row(high, low, i, end)
        for k in range(i + 1, stop):
            by, by_low = -high[i, k], -low[i, k]
            whole = end - (end - k) % LANES
            for j in range(k, whole, LANES):
                new, new_low = plus_product(
                    load(high, k, j),
                    load(low, k, j),
                    splat(by),
                    splat(by_low),
                    load(high, i, j),
                    load(low, i, j),
                )
                store(high, k, j, new)
                store(low, k, j, new_low)
            for j in range(whole, end):
                high[k, j], low[k, j] = plus_product(
                    high[k, j], low[k, j], by, by_low, high[i, j], low[i, j]
                )
    return float(most)
