"""Cross-products of columns that are scaled to a norm of about 1, as elimination needs them."""

import math
from typing import NamedTuple

import numpy as np

from lineal.errors import LinealError
from lineal.linalg.arrays import Floats, power_of_two_above
from lineal.linalg.block import Columns
from lineal.linalg.double_double import Double
from lineal.linalg.gram import by_term, gram_matrix, slopes_by_term
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin
from lineal.linalg.rank import tolerances


class Balanced(NamedTuple):
    """The products of the columns (column − shift) · scale, for each term and then the target."""

    gram: Double
    shift: Floats
    scale: Floats  # powers of two
    norms: Floats
    offsets: Floats  # the norms of the shifts
    tolerance: Floats  # how far each column may be from what it stands for


@np.errstate(over="ignore")
def balanced(
    moments: Moments, origin: Origin, columns: Columns, rounding: Floats | float
) -> Balanced:
    """Returns the balanced products of sums that were taken about `origin`."""
    gram, width = gram_matrix(moments, columns), len(origin.shift) + 1
    scale = balance = 1 / power_of_two_above(np.sqrt(gram.high.diagonal()))
    if origin.scale is not None:
        given = by_term(columns, origin.scale[1:width], 1.0)
        scale = slopes_by_term(columns, given, origin.scale[width:]) * balance
    if np.isinf(scale).any():
        raise LinealError("A column's values are too small for float64, below 1e-300. Rescale it.")
    gram = gram.map(lambda part: part * balance * balance[:, None])
    shift, norms = by_term(columns, origin.shift), np.sqrt(gram.high.diagonal())
    offsets = np.abs(shift) * scale * math.sqrt(moments.dense.high[0, 0])
    tolerance = tolerances(columns, rounding, offsets, norms)
    return Balanced(gram, shift, scale, norms, offsets, tolerance)
