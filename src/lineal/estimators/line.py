"""A fit as slopes and an intercept, with no NaN for an aliased term."""

from typing import NamedTuple

import numpy as np

from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Factorisation


class Line(NamedTuple):
    slopes: Floats
    intercept: float


def line_through_means(solution: Factorisation, intercept: bool, slopes: Floats) -> Line:
    """Returns the line with these slopes in place of the solution's, and their best intercept."""
    if not intercept:
        return Line(slopes, 0.0)
    factor, coef = solution.factor(), np.nan_to_num(solution.coef)
    means = solution.shift[1:] + factor[0, 1:] / factor[0, 0]
    return Line(slopes, float(coef[0] + means @ (coef[1:] - slopes)))


def centred_factor(solution: Factorisation, intercept: bool) -> Floats:
    """Returns R with RᵀR = XᵀX, for the weighted columns, centred if there is an intercept."""
    return solution.factor()[int(intercept) :, int(intercept) :]
