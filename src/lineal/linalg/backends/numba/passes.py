"""Lays out a block for the Numba kernels, and their output for the caller."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lineal.linalg.arrays import Array, Floats, aligned_zeros
from lineal.linalg.backends.numba.extended import extended_pass
from lineal.linalg.backends.numba.fitted import fitted_pass
from lineal.linalg.backends.numba.lengths import lengths_pass
from lineal.linalg.backends.numba.plain import plain_pass
from lineal.linalg.backends.numba.simd import LANES
from lineal.linalg.backends.numba.sparse import sparse_pass
from lineal.linalg.backends.numba.tiles import PADDING
from lineal.linalg.block import Block, LinearMap
from lineal.linalg.double_double import Double, two_sum
from lineal.linalg.origin import Origin
from lineal.linalg.pairings import Pairing

_NATIVE = tuple(map(np.dtype, (np.float64, np.float32, np.int64, np.int32)))
_NONE = np.empty(0)
_SPARE = 4  # the kernels work on panels of columns, and the last may overhang


@np.errstate(all="ignore")  # the caller looks at the sums instead
def products(
    block: Block, origin: Origin, pairings: Sequence[Pairing]
) -> tuple[Double, list[Double]]:
    """Returns the products of the dense columns, and a table for each pairing."""
    width = len(origin.shift) + 1
    numbers = in_kernel_dtype(block.numbers)
    data: Any = (numbers, block.target[:, None], _NONE if block.weights is None else block.weights)

    shapes = [pairing.shape(block.sizes) for pairing in pairings]
    cells = np.empty((len(pairings), len(block)), np.int32)
    jobs, ends = [], [0]
    for index, (pairing, shape) in enumerate(zip(pairings, shapes, strict=True)):
        cells[index] = block.cells(pairing.factors, block.sizes)
        pairs = [(left, right) for left in pairing.left for right in pairing.right]
        size = math.prod(shape[2:])
        jobs += [(index, *pair, ends[-1] + at * size) for at, pair in enumerate(pairs)]
        ends.append(ends[-1] + len(pairs) * size)
    by_cell = np.zeros((ends[-1], 2 + origin.extended))
    data += (block.slopes, cells, np.array(jobs, np.int64).reshape(-1, 4), by_cell)

    high, low = np.zeros((2, width + _SPARE, width + _SPARE))
    height = width + block.slopes.shape[1] + _SPARE
    shift = np.zeros(height)
    shift[1:width] = origin.shift
    if origin.scale is None:
        guess = _NONE if origin.guess is None else origin.guess.copy()
        tile = new_tile(height, 256 if width < 250 else 384)
        reach = _no_reach(width - 2)
        data += (shift, guess, tile, high, low, reach)
        plain_pass(*data)
        block.ranges = _ranges(reach) + origin.shift[:-1]
    else:
        tiles = new_tile(height, 256), new_tile(height, 256)
        data += (shift, origin.scale.copy(), *tiles, np.zeros((2, height)), high, low)
        extended_pass(*data)

    flat = Double(*two_sum(by_cell[:, 0], by_cell[:, 1:].sum(axis=1)))
    tables = [
        Double(flat.high[start:end].reshape(shape), flat.low[start:end].reshape(shape))
        for start, end, shape in zip(ends, ends[1:], shapes, strict=False)
    ]
    return Double(high[:width, :width], low[:width, :width]), tables


@np.errstate(all="ignore")  # the caller looks at the sums instead
def sparse_products(block: Block, origin: Origin) -> Double:
    """Returns the products of the columns of a sparse block."""
    matrix: Any = block.numbers
    width = len(origin.shift) + 1
    shift = np.append(0.0, origin.shift)
    # The ones, the target and any shifted column have a value in every row.
    full = np.union1d([0, width - 1], np.flatnonzero(shift))
    slots = np.zeros(width, np.intp)
    slots[full] = np.arange(len(full))
    columns = np.resize(full, width)
    sums = np.zeros((width * width, 2 + origin.extended))
    sparse_pass(
        matrix.indptr,
        matrix.indices,
        np.asarray(matrix.data, np.float64),
        block.target,
        _NONE if block.weights is None else block.weights,
        shift,
        _NONE if origin.guess is None else np.pad(origin.guess, 1),
        np.ones(width) if origin.scale is None else origin.scale,
        slots,
        columns,
        np.zeros((2, width)),
        sums,
    )
    half = Double(sums[:, 0], sums[:, 1:].sum(axis=1)).map(lambda part: part.reshape(width, width))
    total, diagonal = half + half.T, np.diag_indices(width)
    total[diagonal] = total[diagonal].map(lambda part: part / 2)
    return total


def whitened_lengths(whiten: LinearMap, block: Block) -> Floats:
    """Returns the length of each whitened row of a dense block."""
    width, step = block.numbers.shape[1] + 1, 128
    terms = slice(width - whiten.columns.size, width)  # the ones are always there
    lower, shift = np.zeros((width + width % 2,) * 2), np.zeros(width)
    lower[terms, terms], shift[terms] = whiten.matrix.T, 0 if whiten.shift is None else whiten.shift
    out = np.empty((1, len(block) + step))
    lengths_pass(in_kernel_dtype(block.numbers), shift, lower, new_tile(len(lower), step), out)
    lengths = out[0, : len(block)]
    return np.sqrt(lengths, out=lengths)


def fitted_and_ranges(numbers: Array, shift: Floats, coef: Floats) -> tuple[Floats, Floats]:
    """Returns each row's fitted value and each column's range.

    `shift` and `coef` begin with the intercept's. Without any `coef`, there are only ranges.
    """
    count, width = numbers.shape
    out, reach = np.empty((1, count * bool(len(coef)) + 2 * LANES)), _no_reach(width)
    tile = new_tile(width + 1, 16 * min(32, max(4, 128 // (width + 1))))
    fitted_pass(in_kernel_dtype(numbers), shift, coef, tile, reach, out)
    return out[0, :count], _ranges(reach) + shift[1:]


def _no_reach(width: int) -> Floats:
    reach = np.full((width, 2 * LANES), np.inf)
    reach[:, LANES:] = -np.inf
    return reach


def _ranges(reach: Floats) -> Floats:
    return np.array([reach[:, :LANES].min(axis=1), reach[:, LANES:].max(axis=1)])


def in_kernel_dtype(numbers: Array) -> Array:
    """Returns the numbers in a dtype for which the kernels are compiled."""
    if numbers.dtype in _NATIVE:
        return numbers
    return numbers.astype(np.float32 if numbers.itemsize < 4 else np.float64)


def new_tile(height: int, rows: int) -> Floats:
    """Returns a tile with a cache line of padding, so that its columns use different cache sets."""
    return aligned_zeros(height, rows + PADDING)
