"""Array types, and small operations on them that NumPy lacks."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def as_matrix(columns: Sequence[Floats]) -> Floats | None:
    """Returns columns as a matrix, without a copy.

    None unless they are evenly spaced columns of one array, as a frame's often are.
    """
    if len(columns) < 2 or (first := columns[0]).base is None:
        return None
    if any(each.base is not first.base or each.strides != first.strides for each in columns):
        return None
    gaps = set(np.diff([each.ctypes.data for each in columns]).tolist())
    if len(gaps) > 1:
        return None
    shape, strides = (len(first), len(columns)), (*first.strides, gaps.pop())
    return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)


def power_of_two_above(values: Floats) -> Floats:
    """A scale that multiplies without rounding; 1 for zero."""
    return np.ldexp(1.0, np.minimum(np.frexp(values)[1], 1023))


def row_norms(matrix: Floats) -> Floats:
    norms: Floats = np.sqrt(row_squares(matrix))
    return norms


def row_squares(matrix: Floats) -> Floats:
    """Returns each row's sum of squares.

    vecdot starts more quickly, and einsum copes better with a layout by column.
    """
    by_row = matrix.flags.c_contiguous or len(matrix) < 100
    squares: Floats = np.vecdot(matrix, matrix) if by_row else np.einsum("ij,ij->i", matrix, matrix)
    return squares


def aligned_zeros(rows: int, columns: int) -> Floats:
    """Returns zeros that start on a cache line, so that no vector register's load straddles two."""
    memory = np.zeros(rows * columns + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + rows * columns].reshape(rows, columns)


def rough_median(values: Array, rows: int = 31) -> Any:
    """Returns the median along the first axis of about so many rows. It is one of the values."""
    sample = np.sort(values[:: len(values) // rows + 1], axis=0)
    return sample[len(sample) // 2]


def places_by_code(codes: Ints) -> list[Ints]:
    """Returns the places of each distinct code, with the codes and the places in rising order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(order) else []
