"""The point from which each term's part of a fit is measured."""

import numpy as np

from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Floats
from lineal.linalg.block import NO_TERM, ONES, Columns
from lineal.linalg.solution import Factorisation


def centre_of(model: Fitted) -> Floats:
    """Returns a value for each column of the design matrix, about the solution's shift.

    It is the training mean where the fit has kept that. Without a constant, it is the origin.
    """
    design, solution = model.design, model.solution
    if not design.has_constant:
        return -solution.shift
    if design.effects:
        return design.effects.means - solution.shift
    if isinstance(solution, Factorisation):
        return _training_means(solution)
    if solution.means is not None:
        return np.append(0.0, solution.means[1:])
    return _equal_levels(design.columns)


def _training_means(solution: Factorisation) -> Floats:
    """Returns the means, from the first row of the factor whose inverse is the whitener."""
    whitener, means = solution.whitener, np.zeros(len(solution.coef))
    means[0] = 1.0
    for term in np.flatnonzero(~np.isnan(solution.coef))[1:].tolist():
        means[term] = -(whitener[term, :term] @ means[:term]) / whitener[term, term]
    means[0] = 0.0
    return means


def _equal_levels(columns: Columns) -> Floats:
    """Returns a centre with numbers at the shift, and an equal share for each level."""
    centre = np.zeros(columns.size)
    for group, positions in zip(columns.groups, columns.positions, strict=True):
        if ONES in group.values:
            cells = positions[..., group.values.index(ONES)]
            centre[cells[cells != NO_TERM]] = 1 / cells.size
    return centre
