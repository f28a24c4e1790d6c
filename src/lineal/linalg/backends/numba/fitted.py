"""Each row's fitted value and each column's range, from one reading of the rows."""

import numpy as np

from lineal.linalg.arrays import Array, Floats
from lineal.linalg.backends.numba.simd import LANES, fma, kernel, load, prefetch_near, splat, store
from lineal.linalg.backends.numba.tiles import PADDING, fill, widen


@kernel
def fitted_pass(
    numbers_in: Array, shift: Floats, coef: Floats, tile: Floats, reach: Floats, out: Floats
) -> None:
    """out[0, r] = coef · ([1, row r] − shift). Without any `coef`, it finds only the ranges."""
    count, step = len(numbers_in), tile.shape[1] - PADDING
    address, stride = np.intp(numbers_in.ctypes.data), numbers_in.strides[0]
    for start in range(0, count, step):
        rows = min(step, count - start)
        fill(numbers_in, start, rows, shift, tile, 1)
        widen(reach, tile, rows)
        ahead = address + (start + step) * stride
        for r in range(0, rows if len(coef) else 0, 2 * LANES):
            a = b = splat(coef[0])
            for j in range(1, len(coef)):
                for _ in range(LANES // 4):
                    prefetch_near(ahead)
                    ahead += 64
                by = splat(coef[j])
                a, b = fma(by, load(tile, j, r), a), fma(by, load(tile, j, r + LANES), b)
            store(out, 0, start + r, a)
            store(out, 0, start + r + LANES, b)
