"""The range and the sum of squares of each stretch of a column, from one reading of it."""

import numpy as np

from lineal.linalg.arrays import Floats
from lineal.linalg.backends.numba.simd import (
    LANES,
    fma,
    kernel,
    lane_sum,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
)


@kernel
def _measure(column_in: Floats, length: int, lanes: Floats, out: Floats) -> None:
    rows, address = column_in.shape[1], np.intp(column_in.ctypes.data)
    for stretch in range(out.shape[1]):
        start = stretch * length
        stop = min(start + length, rows)
        whole = stop - (stop - start) % (2 * LANES)
        low = high = splat(column_in[0, start])
        first = second = splat(0.0)
        for row in range(start, whole, 2 * LANES):
            for line in range(LANES // 4):
                prefetch(address + 8 * row + 64 * line + 4096)
            a, b = load(column_in, 0, row), load(column_in, 0, row + LANES)
            low, high = minimum(low, minimum(a, b)), maximum(high, maximum(a, b))
            first, second = fma(a, a, first), fma(b, b, second)
        store(lanes, 0, 0, low)
        store(lanes, 1, 0, high)
        least, greatest, squares = lanes[0, 0], lanes[1, 0], lane_sum(first) + lane_sum(second)
        for lane in range(1, LANES):
            least, greatest = min(least, lanes[0, lane]), max(greatest, lanes[1, lane])
        for row in range(whole, stop):
            value = column_in[0, row]
            least, greatest = min(least, value), max(greatest, value)
            squares += value * value
        out[0, stretch], out[1, stretch], out[2, stretch] = least, greatest, squares


def stretches(column: Floats, length: int) -> Floats:
    """Returns the least values, the greatest and the sums of squares, of a contiguous column.

    Only the sums show a NaN.
    """
    out = np.empty((3, -(-len(column) // length)))
    _measure(column[None], length, np.empty((2, LANES)), out)
    return out
