"""The least of a quadratic with an L1 term, at each of a series of penalties."""

import numpy as np

from lineal.linalg.arrays import Floats, aligned_zeros

_SWEEPS = 10  # of coordinate descent, before Newton steps take over on a few columns
_MOST_ROUNDS = 100_000  # of Newton steps, which also end when they gain nothing


def l1_path(
    gram: Floats,
    cross: Floats,
    variance: float,
    start: Floats,
    penalties: Floats,
    positive: bool,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Returns the coefficients and the duality gap for each falling row (l1, l2) of `penalties`."""
    from lineal.estimators.penalised.kernels import WORK_ROWS, descend
    from lineal.linalg.backends.numba.simd import LANES

    size = len(start)
    path, gaps = np.empty((len(penalties), size)), np.empty(len(penalties))
    # Every row starts on a cache line. Pages that the factor never reaches are never mapped.
    rows = aligned_zeros(size + WORK_ROWS, (size // LANES + 2) * LANES)
    limits = bool(positive), float(tolerance), _SWEEPS, _MOST_ROUNDS
    scratch = rows[WORK_ROWS:], rows[:WORK_ROWS], np.empty(size, np.int64)
    descend(gram, cross, variance, penalties, *limits, start.copy(), path, gaps, *scratch)
    return path, gaps
