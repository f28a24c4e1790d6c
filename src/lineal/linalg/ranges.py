"""The least and the greatest value of each column, as an array of shape (2, columns)."""

from typing import Any

import numpy as np

from lineal.linalg.arrays import Floats, is_sparse
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.tensors import is_tensor, library, on_host

_RUN_CELLS = 1024  # NumPy is slow along short rows, so several are taken as one
_TILE_CELLS = 1 << 16


def column_ranges(matrix: Any) -> Floats:
    """Returns those of a matrix that has rows.

    A NaN among the values is either passed over or given as both ends.
    """
    if is_tensor(matrix):
        return on_host(library(matrix).stack(matrix.aminmax(dim=0)))
    if is_sparse(matrix):
        return _sparse_ranges(matrix)
    rows, width = matrix.shape
    if suits_kernels(matrix.size, width):
        from lineal.linalg.backends.numba import passes

        return passes.fitted_and_ranges(matrix, np.zeros(width + 1), np.empty(0))[1]
    if rows == 1 or not width:
        return np.array([matrix[0], matrix[0]], np.float64)
    if abs(matrix.strides[0]) < abs(matrix.strides[1]) or matrix.size <= _RUN_CELLS:
        return _ends(matrix)
    if matrix.size <= _TILE_CELLS:
        return _ends(np.asfortranarray(matrix) if width < 16 else matrix)
    run = max(1, _RUN_CELLS // width)
    step, whole = run * max(16, _TILE_CELLS // (run * width)), rows - rows % run
    tiles = (matrix[start : min(start + step, whole)] for start in range(0, whole, step))
    found = [_ends(tile.reshape(-1, run * width)).reshape(-1, width) for tile in tiles]
    return _ends(np.concatenate([*found, matrix[whole:]]))


def _ends(matrix: Any) -> Floats:
    return np.array([np.minimum.reduce(matrix), np.maximum.reduce(matrix)], np.float64)


def _sparse_ranges(matrix: Any) -> Floats:
    rows, width = matrix.shape
    has_zeros = np.bincount(matrix.indices, minlength=width) < rows
    ends = np.where(has_zeros, 0.0, [[np.inf], [-np.inf]])
    with np.errstate(invalid="ignore"):
        np.minimum.at(ends[0], matrix.indices, values := np.asarray(matrix.data, np.float64))
        np.maximum.at(ends[1], matrix.indices, values)
    return ends


def joined_ranges(a: Floats | None, b: Floats | None) -> Floats | None:
    """Returns the ranges of two sets of rows together. None stands for no rows."""
    if a is None or b is None:
        return b if a is None else a
    return np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])])


def any_size_if_unknown(ranges: Floats) -> Floats:
    """Widens the range of a column that had no value in any used row, as a lagged one may not."""
    return np.where(np.isfinite(ranges), ranges, [[-1e300], [1e300]])
