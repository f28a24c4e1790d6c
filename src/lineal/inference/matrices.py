"""Matrix operations that spare robust errors the cubic costs of a model with many terms."""

import math
from contextlib import suppress

import numpy as np

from lineal.linalg.arrays import Floats, Ints
from lineal.linalg.backends.choice import suits_kernels

MANY_TERMS = 400
_PROBES = 64
_SOUND_PIVOT = 1e-4  # of the largest; a smaller one may be nothing but rounding
_SOLVED_AT_ONCE = 128


def probes(count: int) -> Floats:
    """A fixed matrix that shortens long rows, and keeps their lengths to within about a third."""
    return np.random.default_rng(0).standard_normal((count, _PROBES)) / math.sqrt(_PROBES)


def sketched(matrix: Floats) -> Floats:
    """The matrix, or if its rows are long, short ones of about the same lengths."""
    return matrix if matrix.shape[1] < MANY_TERMS else matrix @ probes(matrix.shape[1])


def solve_upper(upper: Floats, right: Floats) -> Floats:
    """Back substitution by halves; importing SciPy's would cost more than it saves."""
    if len(upper) <= _SOLVED_AT_ONCE:
        return np.asarray(np.linalg.solve(upper, right), np.float64)
    half = len(upper) // 2
    last = solve_upper(upper[half:, half:], right[half:])
    first = solve_upper(upper[:half, :half], right[:half] - upper[:half, half:] @ last)
    return np.concatenate([first, last])


def solve_lower(lower: Floats, right: Floats) -> Floats:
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


def add_rows(sums: Floats, owners: Ints, rows: Floats, factors: Floats, job_cells: int) -> None:
    """Adds each row, times its factor, to its owner's row of `sums`, in order."""
    if suits_kernels(job_cells):
        from lineal.linalg.backends.numba.scatter import scatter

        scatter(owners.astype(np.intp, copy=False), rows, factors, sums)
    else:
        np.add.at(sums, owners, rows * factors[:, None])
