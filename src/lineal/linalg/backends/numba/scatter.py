"""Sums of rows by their owners, such as clusters."""

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.backends.numba.passes import _aligned_tile, _native
from lineal.linalg.backends.numba.simd import LANES, fma, kernel, load, prefetch_near, splat, store
from lineal.linalg.backends.numba.tiles import PADDING, fill
from lineal.linalg.block import Block

_AHEAD = 16  # rows; with many owners, each row's sums would otherwise wait for memory


@kernel
def scatter(owners_in: Ints, rows_in: Floats, factors_in: Floats, sums: Floats) -> None:
    """sums[owners[r]] += factors[r] · rows[r]."""
    count, address = len(owners_in), np.intp(sums.ctypes.data)
    for r in range(count):
        prefetch_near(address + owners_in[min(r + _AHEAD, count - 1)] * sums.strides[0])
        owner, factor = np.uintp(owners_in[r]), factors_in[r]
        for j in range(sums.shape[1]):
            sums[owner, j] += factor * rows_in[r, j]


@kernel
def scatter_scores(
    owners_in: Ints,
    numbers_in: Array,
    target_in: Floats,
    weights_in: Floats,
    shift: Floats,
    coef: Floats,
    scale: float,
    tile: Floats,
    sums: Floats,
) -> None:
    """Adds scale · weight · residual · ([1, row] − shift), and then 1, to each owner's sums.

    `shift` and `coef` begin with the intercept's, for which `sums` may have no column.
    """
    count, width, step = len(owners_in), numbers_in.shape[1], tile.shape[1] - PADDING
    first, address = sums.shape[1] - 1 - width, np.intp(sums.ctypes.data)
    for start in range(0, count, step):
        rows = min(step, count - start)
        fill(numbers_in, start, rows, shift, tile, 1)
        for r in range(0, rows, LANES):
            fit = splat(coef[0])
            for j in range(1, width + 1):
                fit = fma(splat(coef[j]), load(tile, j, r), fit)
            store(tile, 0, r, fit)
        for r in range(rows):
            at = np.uintp(start + r)
            ahead = (
                address + owners_in[np.uintp(min(start + r + _AHEAD, count - 1))] * sums.strides[0]
            )
            for offset in range(0, sums.strides[0] - 8, 64):
                prefetch_near(ahead + offset)
            prefetch_near(ahead + sums.strides[0] - 8)
            owner, factor = np.uintp(owners_in[at]), (target_in[at] - tile[0, r]) * scale
            if len(weights_in):
                factor *= weights_in[at]
            if first:
                sums[owner, 0] += factor
            for j in range(width):
                sums[owner, np.uintp(first + j)] += factor * tile[j + 1, r]
            sums[owner, np.uintp(first + width)] += 1.0


def add_scores(
    sums: Floats, owners: Ints, block: Block, shift: Floats, coef: Floats, scale: float
) -> None:
    """Runs `scatter_scores` on a dense block."""
    weights = np.empty(0) if block.weights is None else block.weights
    tile = _aligned_tile(len(coef), 16 * min(32, max(4, 128 // len(coef))))
    data = owners.astype(np.intp, copy=False), _native(block.numbers), block.target, weights
    scatter_scores(*data, shift, coef, scale, tile, sums)
