"""Cross-products of CSR rows, at a cost that goes by their entries and not by their cells."""

import math

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.backends.numba.extended import add_product, exact_product
from lineal.linalg.backends.numba.simd import (
    fma,
    kernel,
    two_sum,
)


@kernel
def sparse_pass(
    starts_in: Ints,
    indices_in: Ints,
    values_in: Floats,
    target_in: Floats,
    weights_in: Floats,
    shift_in: Floats,
    guess_in: Floats,
    scale_in: Floats,
    slots: Ints,
    columns: Ints,
    row: Floats,
    sums: Floats,
) -> None:
    """Adds each pair of a row's entries once, on either side of the diagonal."""
    width, extended = len(slots), sums.shape[1] == 3
    y = slots[width - 1]
    for r in range(len(target_in)):
        for a in range(y):
            row[0, a] = 0.0 if a else 1.0
        row[0, y], count = target_in[r], y + 1
        for entry in range(starts_in[r], starts_in[r + 1]):
            column = indices_in[entry] + 1
            if slots[column]:
                row[0, slots[column]] = values_in[entry]
            else:
                row[0, count], columns[count] = values_in[entry], column
                count += 1
        fitted = 0.0
        for a in range(count):
            by = scale_in[columns[a]]
            row[0, a], row[1, a] = two_sum(row[0, a] * by, -shift_in[columns[a]] * by)
            if len(guess_in):
                fitted = fma(guess_in[columns[a]], row[0, a], fitted)
        row[0, y] -= fitted
        if len(weights_in):
            root = math.sqrt(weights_in[r])
            rest = fma(-root, root, weights_in[r]) / (2 * root)
            for a in range(count):
                row[0, a], row[1, a] = exact_product(row[0, a], row[1, a], root, rest)
        for a in range(count):
            first, value, tail = columns[a] * width, row[0, a], row[1, a]
            for b in range(a + 1):
                at = np.uintp(first + columns[b])
                if extended:
                    add_product(sums, at, value, tail, row[0, b], row[1, b])
                else:
                    sums[at, 0], error = two_sum(sums[at, 0], value * row[0, b])
                    sums[at, 1] += error
