"""The length of each whitened row: its leverage, and the standard error of its prediction."""

import numpy as np

from lineal.linalg.arrays import Floats, is_sparse, row_norms
from lineal.linalg.block import Block, LinearMap
from lineal.linalg.moments import BLAS_FROM_WIDTH, COMPILED_FROM_CELLS


def whitened_lengths(whiten: LinearMap, block: Block) -> Floats:
    """The map's matrix is upper triangular."""
    size = whiten.columns.size
    narrow = size < BLAS_FROM_WIDTH and not whiten.columns.groups and not is_sparse(block.numbers)
    if narrow and block.numbers.size >= 2 * COMPILED_FROM_CELLS:  # only a large job has such blocks
        from lineal.linalg.backends.numba import passes

        return passes.whitened_lengths(whiten, block)
    return np.concatenate([row_norms(whiten(tile)) for tile in block.tiles(size)])
