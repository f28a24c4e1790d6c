"""When a column counts as a combination of earlier ones."""

import numpy as np

from lineal.linalg.arrays import EPSILON, Floats, Ints, row_squares
from lineal.linalg.block import Columns
from lineal.linalg.gram import by_term, indicators
from lineal.linalg.triangular import invert_upper, upper_cholesky

# A column this near to the span of others, relative to its spread, is in it: numbers saved with
# 15 digits are that far off, and its coefficient would have no two digits right.
RESOLUTION = 1e-14
ROUNDINGS = 2.0  # epsilons of its inputs within which a column counts as dependent
NEGLIGIBLE = 1e3 * RESOLUTION  # a part of a relation that only fits rounding noise
RELATION_TOLERANCE = 1e-9  # of the sizes of its parts, within which a new row keeps a relation
_RIDGE = 1e-12  # just enough for Cholesky to pass a dependent column


def roundings(columns: Columns, rounding: Floats | float) -> Floats:
    """Returns the relative precision of each term's column and of the target; 0 for a dummy."""
    return np.asarray(np.maximum(by_term(columns, rounding), EPSILON * ~indicators(columns)))


def tolerances(
    columns: Columns, rounding: Floats | float, offsets: Floats, norms: Floats
) -> Floats:
    """How far each column, and the target, may be from what it stands for."""
    rounded = roundings(columns, rounding)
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
    factor = upper_cholesky(scaled)
    return np.zeros(len(norms)) if factor is None else row_squares(invert_upper(factor).T)
