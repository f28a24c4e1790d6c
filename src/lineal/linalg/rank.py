"""When a column counts as a combination of earlier ones."""

import numpy as np

from lineal.linalg.arrays import EPSILON, Floats, Ints, invert_upper, row_squares
from lineal.linalg.block import Columns
from lineal.linalg.gram import by_term, indicators

# A column this near to the span of others, relative to its spread, is in it: numbers saved with
# 15 digits are that far off, and its coefficient would have no two digits right.
RESOLUTION = 1e-14
ROUNDINGS = 2.0  # epsilons of its inputs within which a column counts as dependent
NEGLIGIBLE = 1e3 * RESOLUTION  # a part of a relation that only fits rounding noise
_RIDGE = 1e-12  # just enough for Cholesky to pass a dependent column


def tolerances(
    columns: Columns, rounding: Floats | float, offsets: Floats, norms: Floats
) -> Floats:
    """How far each column, and the target, may be from what it stands for."""
    rounded = np.maximum(by_term(columns, rounding), EPSILON * ~indicators(columns))
    return np.asarray((offsets + norms) * rounded * ROUNDINGS + RESOLUTION * norms)


def suspects(inflation: Floats) -> Ints:
    """Returns the terms of which the earlier ones leave less than a faint ridge does."""
    return np.flatnonzero(_RIDGE * inflation > 0.5)


@np.errstate(all="ignore")
def inflations(gram: Floats) -> Floats:
    """Returns how many times the earlier terms shrink each one's square, about; 0 if unknown."""
    norms = np.sqrt(gram.diagonal())
    unit = np.where(norms > 0, norms, 1.0)
    scaled = gram / unit / unit[:, None]
    scaled[np.diag_indices(len(norms))] += _RIDGE
    try:
        inverse = invert_upper(np.asarray(np.linalg.cholesky(scaled, upper=True), np.float64))
    except np.linalg.LinAlgError:
        return np.zeros(len(norms))
    return row_squares(inverse.T)
