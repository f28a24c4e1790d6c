"""Triangular factors, solves and inverses.

Large ones go by halves, in NumPy: importing SciPy's would cost more than it saves.
"""

import math
from contextlib import suppress

import numpy as np

from lineal.linalg.arrays import Floats

_SOUND_PIVOT = 1e-4  # of the largest; a smaller one may be nothing but rounding
_SOLVED_AT_ONCE = 128


def upper_cholesky(matrix: Floats) -> Floats | None:
    """Returns an upper triangular R with RᵀR = matrix, or None unless it is positive definite."""
    try:
        return np.asarray(np.linalg.cholesky(matrix, upper=True), np.float64)
    except np.linalg.LinAlgError:
        return None


def invert_upper(upper: Floats) -> Floats:
    """Returns the inverse of an upper triangular matrix."""
    half = len(upper) // 2
    if half < 32:
        return np.asarray(np.linalg.inv(upper), np.float64)
    inverse = np.zeros(upper.shape)
    first = inverse[:half, :half] = invert_upper(upper[:half, :half])
    second = inverse[half:, half:] = invert_upper(upper[half:, half:])
    inverse[:half, half:] = -(first @ upper[:half, half:]) @ second
    return inverse


def solve_upper(upper: Floats, right: Floats) -> Floats:
    """Solves upper · x = right, by back substitution."""
    if len(upper) <= _SOLVED_AT_ONCE:
        return np.asarray(np.linalg.solve(upper, right), np.float64)
    half = len(upper) // 2
    last = solve_upper(upper[half:, half:], right[half:])
    first = solve_upper(upper[:half, :half], right[:half] - upper[:half, half:] @ last)
    return np.concatenate([first, last])


def solve_lower(lower: Floats, right: Floats) -> Floats:
    """Solves lower · x = right, by forward substitution."""
    if len(lower) <= _SOLVED_AT_ONCE:  # reversed, so that no rows are exchanged
        return solve_upper(lower[::-1, ::-1], right[::-1])[::-1]
    half = len(lower) // 2
    first = solve_lower(lower[:half, :half], right[:half])
    last = solve_lower(lower[half:, half:], right[half:] - lower[half:, :half] @ first)
    return np.concatenate([first, last])


def triangle(rows: Floats) -> Floats:
    """A square R with RᵀR = rowsᵀ·rows, which keeps the digits that squaring would lose."""
    upper = np.asarray(np.linalg.qr(rows, mode="r"))
    return np.pad(upper, ((0, upper.shape[1] - len(upper)), (0, 0)))


def square_root(products: Floats) -> tuple[Floats, Floats | None]:
    """A square R with RRᵀ = products. If they are nearly singular, also what RRᵀ lacks of them."""
    empty = np.flatnonzero(products.diagonal() == 0)  # as for aliased terms
    filled = products.copy()
    filled[empty, empty] = top = products.diagonal().max(initial=0.0)
    with suppress(np.linalg.LinAlgError):
        root = np.asarray(np.linalg.cholesky(filled), np.float64)
        if (root.diagonal() > _SOUND_PIVOT * math.sqrt(top)).all():
            root[empty, empty] = 0.0
            return root, None
    values, vectors = np.linalg.eigh(products)
    root = vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0.0))
    return root, products - root @ root.T
