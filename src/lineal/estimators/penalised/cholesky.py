"""For kernels: an upper Cholesky factor that gains and loses columns.

Its rows are padded to whole vectors, with one to spare. What lies outside the triangle is never
cleared, and must only be finite. Right-hand sides are rows of `work`, which is as wide.
"""

import math

from lineal.linalg.arrays import Floats
from lineal.linalg.backends.numba.simd import LANES, fma, inner, lane_sum, load, splat, store

GIVEN, HALFWAY, SOLVED = range(3)  # rows of `work`


@inner
def forward(factor: Floats, count: int, work: Floats) -> float:
    """Solves factorᵀ·HALFWAY = GIVEN, which it spoils. Returns the solution's squared length."""
    squares = 0.0
    for i in range(count):
        value = work[HALFWAY, i] = work[GIVEN, i] * (1 / factor[i, i])
        squares += value * value
        for k in range(i - i % LANES, count, LANES):
            store(work, GIVEN, k, fma(splat(-value), load(factor, i, k), load(work, GIVEN, k)))
    return squares


@inner
def backward(factor: Floats, count: int, work: Floats) -> None:
    """Solves factor·SOLVED = HALFWAY."""
    for k in range(0, count, LANES):
        store(work, SOLVED, k, splat(0.0))
    for i in range(count - 1, -1, -1):
        total = splat(0.0)
        # From the far end, whose values have been known for longest.
        for k in range(count - 1 - (count - 1) % LANES, i - LANES, -LANES):
            total = fma(load(factor, i, k), load(work, SOLVED, k), total)
        work[SOLVED, i] = (work[HALFWAY, i] - lane_sum(total)) * (1 / factor[i, i])


@inner
def remove(factor: Floats, count: int, column: int) -> None:
    """Closes the gap that a column leaves, and restores the triangle by Givens rotations."""
    for i in range(count):
        for k in range(max(column, i - 1), count - 1, LANES):
            store(factor, i, k, load(factor, i, k + 1))
    for i in range(column, count - 1):
        length = math.sqrt(factor[i, i] ** 2 + factor[i + 1, i] ** 2)
        cosine, sine = factor[i, i] / length, factor[i + 1, i] / length
        for k in range(i - i % LANES, count - 1, LANES):
            upper, lower = load(factor, i, k), load(factor, i + 1, k)
            store(factor, i, k, fma(splat(cosine), upper, splat(sine) * lower))
            store(factor, i + 1, k, fma(splat(cosine), lower, splat(-sine) * upper))
