"""Each cluster's sums of instruments times residuals, where both are combinations of columns."""

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.backends.numba.passes import in_kernel_dtype, new_tile
from lineal.linalg.backends.numba.simd import LANES, fma, kernel, load, prefetch_near, splat, store
from lineal.linalg.backends.numba.tiles import PADDING, fill
from lineal.linalg.block import Block

_AHEAD = 16  # rows; with many owners, each row's sums would otherwise wait for memory


@kernel
def scatter_moments(
    owners_in: Ints,
    numbers_in: Array,
    target_in: Floats,
    weights_in: Floats,
    shift: Floats,
    matrix: Floats,
    leading: float,
    tile: Floats,
    mapped: Floats,
    sums: Floats,
) -> None:
    """With m = matrix · [target, row, 1], adds weight · residual · instrument, and then 1.

    The `leading` entries of m are the instruments, and they vary fastest among an owner's sums.
    """
    count, width, step = len(owners_in), numbers_in.shape[1] + 1, tile.shape[1] - PADDING
    instruments, address = int(leading), np.intp(sums.ctypes.data)
    residuals = len(matrix) - instruments
    for start in range(0, count, step):
        rows = min(step, count - start)
        fill(numbers_in, start, rows, shift, tile, 1)
        for r in range(rows):
            tile[0, r] = target_in[np.uintp(start + r)]
        for i in range(len(matrix)):
            for r in range(0, rows, 2 * LANES):
                a = b = splat(matrix[i, width])
                for j in range(width):
                    by = splat(matrix[i, j])
                    a, b = fma(by, load(tile, j, r), a), fma(by, load(tile, j, r + LANES), b)
                store(mapped, i, r, a)
                store(mapped, i, r + LANES, b)
        for r in range(rows):
            at, ahead = np.uintp(start + r), np.uintp(min(start + r + _AHEAD, count - 1))
            prefetch_near(address + owners_in[ahead] * sums.strides[0])
            owner, weight = np.uintp(owners_in[at]), weights_in[at] if len(weights_in) else 1.0
            for i in range(residuals):
                factor = weight * mapped[np.uintp(instruments + i), r]
                for j in range(instruments):
                    sums[owner, np.uintp(i * instruments + j)] += factor * mapped[j, r]
            sums[owner, np.uintp(residuals * instruments)] += 1.0


def moment_sums(matrix: Floats, instruments: int, key: str, count: int, block: Block) -> Floats:
    """Returns those of a dense block, with a row for each cluster."""
    sums = np.zeros((count, (len(matrix) - instruments) * instruments + 1))
    height = matrix.shape[1] - 1
    step = 16 * min(32, max(4, 128 // height))
    weights = np.empty(0) if block.weights is None else block.weights
    owners = block.keys[key].astype(np.intp, copy=False)
    data = owners, in_kernel_dtype(block.numbers), block.target, weights, np.zeros(height), matrix
    tiles = new_tile(height, step), new_tile(len(matrix), step)
    scatter_moments(*data, float(instruments), *tiles, sums)
    return sums
