"""The squared length of each whitened row."""

import numpy as np

from lineal.linalg.arrays import Array, Floats
from lineal.linalg.backends.numba.simd import (
    LANES,
    fma,
    kernel,
    load,
    prefetch,
    splat,
    store,
)
from lineal.linalg.backends.numba.tiles import PADDING, fill


@kernel
def lengths_pass(
    numbers_in: Array, shift: Floats, lower: Floats, tile: Floats, out: Floats
) -> None:
    """out[0, r] = ‖lower @ ([1, row r] − shift)‖². `lower` is triangular, and has an even size."""
    count, step, zero = len(numbers_in), tile.shape[1] - PADDING, splat(0.0)
    address, stride = np.intp(numbers_in.ctypes.data), numbers_in.strides[0]
    for r in range(step):
        tile[0, r] = 1.0
    for start in range(0, count, step):
        fill(numbers_in, start, min(step, count - start), shift, tile, 1)
        ahead = address + (start + step) * stride
        for r in range(0, step, 4 * LANES):
            s, t, u = r + LANES, r + 2 * LANES, r + 3 * LANES
            a = b = c = d = zero
            for i in range(0, len(lower), 2):
                for _ in range(LANES):
                    prefetch(ahead)
                    ahead += 64
                ax = bx = cx = dx = ay = by = cy = dy = zero
                for j in range(i + 2):
                    x, y = splat(lower[i, j]), splat(lower[i + 1, j])
                    ax, ay = fma(x, load(tile, j, r), ax), fma(y, load(tile, j, r), ay)
                    bx, by = fma(x, load(tile, j, s), bx), fma(y, load(tile, j, s), by)
                    cx, cy = fma(x, load(tile, j, t), cx), fma(y, load(tile, j, t), cy)
                    dx, dy = fma(x, load(tile, j, u), dx), fma(y, load(tile, j, u), dy)
                a, b = fma(ax, ax, fma(ay, ay, a)), fma(bx, bx, fma(by, by, b))
                c, d = fma(cx, cx, fma(cy, cy, c)), fma(dx, dx, fma(dy, dy, d))
            store(out, 0, start + r, a)
            store(out, 0, start + s, b)
            store(out, 0, start + t, c)
            store(out, 0, start + u, d)
