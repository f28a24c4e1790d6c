"""A number for each row: its fitted value, or its whitened length, which gives its leverage."""

import numpy as np

from lineal.linalg.arrays import Floats, is_sparse, row_norms
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.block import Block, LinearMap


def _is_large_and_dense(block: Block) -> bool:
    numbers = block.numbers
    return not (block.groups or is_sparse(numbers)) and suits_kernels(
        numbers.size, numbers.shape[1]
    )


def fitted_values(line: LinearMap, block: Block) -> Floats:
    """Returns `line(block)`. A kernel also leaves the columns' ranges on the block."""
    if not _is_large_and_dense(block):
        direct = line.shift is None and block.numbers.dtype == np.float64
        return line(block) if direct else line.in_tiles(block)
    from lineal.linalg.backends.numba import passes

    terms = slice(1 - line.columns.intercept, None)
    coef, shift = np.zeros((2, block.numbers.shape[1] + 1))
    coef[terms], shift[terms] = line.matrix, 0 if line.shift is None else line.shift
    fitted, block.ranges = passes.fitted_and_ranges(block.numbers, shift, coef)
    return fitted


def whitened_lengths(whiten: LinearMap, block: Block) -> Floats:
    """Returns the length of each row of `whiten(block)`, whose matrix is upper triangular."""
    size = whiten.columns.size
    if _is_large_and_dense(block):
        from lineal.linalg.backends.numba import passes

        return passes.whitened_lengths(whiten, block)
    return np.concatenate([row_norms(whiten(tile)) for tile in block.tiles(size)])
