"""Sums of rows by their owners, such as clusters."""

import numpy as np

from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.backends.numba.passes import in_kernel_dtype, new_tile
from lineal.linalg.backends.numba.simd import (
    LANES,
    fma,
    inner,
    kernel,
    load,
    load_transposed,
    prefetch_near,
    splat,
    store,
)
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


@inner
def _add_tile(
    owners_in: Ints, start: int, rows: int, tile: Floats, first: int, sums: Floats
) -> None:
    """sums[owner] += tile[first:, r], for each row r."""
    width, stride, address = sums.shape[1], sums.strides[0], np.intp(sums.ctypes.data)
    last, done = len(owners_in) - 1, 0
    if width >= LANES:
        done = rows - rows % LANES
        for r in range(0, done, LANES):
            for k in range(LANES):
                ahead = (
                    address + owners_in[np.uintp(min(start + r + k + 2 * _AHEAD, last))] * stride
                )
                prefetch_near(ahead)
                prefetch_near(ahead + stride // 2)
                prefetch_near(ahead + stride - 8)
            for j in range(0, width - LANES + 1, LANES):
                square = load_transposed(tile, first + j, r)
                for k in range(LANES):
                    owner = owners_in[np.uintp(start + r + k)]
                    store(sums, owner, j, load(sums, owner, j) + square[k])
            for j in range(width - width % LANES, width):
                for k in range(LANES):
                    at, column = np.uintp(start + r + k), np.uintp(j)
                    sums[np.uintp(owners_in[at]), column] += tile[
                        np.uintp(first + j), np.uintp(r + k)
                    ]
    elif width == 2:  # one predictor, where a loop over the columns would cost more than they do
        done = rows
        for r in range(rows):
            prefetch_near(address + owners_in[np.uintp(min(start + r + 2 * _AHEAD, last))] * 16)
            row = np.uintp(owners_in[np.uintp(start + r)])
            sums[row, 0] += tile[np.uintp(first), np.uintp(r)]
            sums[row, 1] += 1.0
    for r in range(done, rows):
        ahead = address + owners_in[np.uintp(min(start + r + 2 * _AHEAD, last))] * stride
        prefetch_near(ahead)
        prefetch_near(ahead + stride - 8)
        row = np.uintp(owners_in[np.uintp(start + r)])
        for j in range(width):
            sums[row, np.uintp(j)] += tile[np.uintp(first + j), np.uintp(r)]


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

    `shift` and `coef` begin with the intercept's, for which `sums` may have no column. After the
    columns, the tile has a row of ones, and rows for the target and the weights, which are columns.
    """
    count, width, step = len(owners_in), numbers_in.shape[1], tile.shape[1] - PADDING
    for start in range(0, count, step):
        rows = min(step, count - start)
        fill(numbers_in, start, rows, shift, tile, 1)
        fill(target_in, start, rows, shift, tile, width + 2)
        if len(weights_in):
            fill(weights_in, start, rows, shift, tile, width + 3)
        for r in range(0, rows, LANES):
            fit = splat(coef[0])
            for j in range(1, width + 1):
                fit = fma(splat(coef[j]), load(tile, j, r), fit)
            factor = (load(tile, width + 2, r) - fit) * splat(scale) * load(tile, width + 3, r)
            store(tile, 0, r, factor)
            for j in range(1, width + 1):
                store(tile, j, r, load(tile, j, r) * factor)
        _add_tile(owners_in, start, rows, tile, width + 2 - sums.shape[1], sums)


def add_scores(
    sums: Floats, owners: Ints, block: Block, shift: Floats, coef: Floats, scale: float
) -> None:
    """Runs `scatter_scores` on a dense block."""
    weights = np.empty(0) if block.weights is None else block.weights
    tile = new_tile(len(coef) + 3, 16 * min(32, max(8, 96 // len(coef))))
    tile[len(coef) :] = 1.0
    data = in_kernel_dtype(block.numbers), block.target[:, None], weights[:, None]
    scatter_scores(owners, *data, np.pad(shift, (0, 3)), coef, scale, tile, sums)
