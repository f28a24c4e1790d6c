"""Steps of Cholesky's elimination in double-double."""

import math

from lineal.linalg.arrays import Floats
from lineal.linalg.backends.numba.extended import exact_product, plus_product
from lineal.linalg.backends.numba.simd import LANES, fma, kernel, load, splat, store, two_sum


@kernel
def eliminate(
    high: Floats, low: Floats, tolerance_in: Floats, start: int, stop: int, most: int
) -> float:
    """Finishes rows of [G | I] from `start`, each time updating the others up to `stop`.

    Returns the first row that it left: one that depends on the earlier ones, or else `most`.
    """
    size = len(tolerance_in)
    for i in range(start, most):
        end, slack = size + i + 1, 0.0
        for j in range(i + 1):
            part = high[i, size + j] * tolerance_in[j]
            slack += part * part
        pivot = high[i, i]
        if not pivot > slack:
            return float(i)
        # One Newton step takes 1/√pivot to double-double.
        root = 1 / math.sqrt(pivot)
        square, square_low = exact_product(root, 0.0, root, 0.0)
        unit, unit_low = exact_product(square, square_low, pivot, low[i, i])
        root, root_low = two_sum(root, root * fma(-0.5, unit_low, (1 - unit) / 2))
        for j in range(i):
            high[i, j] = low[i, j] = 0.0
        for j in range(i, end):
            value, rest = exact_product(high[i, j], low[i, j], root, root_low)
            high[i, j], low[i, j] = two_sum(value, rest)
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
