"""Sums of rows by their owners, such as clusters."""

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.backends.numba.simd import kernel, prefetch_near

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
