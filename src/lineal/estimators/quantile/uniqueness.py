"""Whether an optimal vertex is the only optimum."""

import numpy as np

from lineal.estimators.quantile.rows import AllRows
from lineal.linalg.arrays import Floats, Ints

_ROUNDING = 1e-9


def is_unique(rows: AllRows, edges: Floats, tied: Ints, sides: Floats) -> bool:
    """Whether a vertex is the only optimum.

    Each column of `edges` is a direction in which the loss is flat, but for the tied rows. Those
    lie on the fit, and the loss rises if one leaves it against its side. So there are other optima
    just if some mix of the edges takes no tied row against its side.
    """
    if not len(tied):
        return False
    against = []
    for edge in edges.T:
        rates = rows.fitted(rows.to_coef @ (edge / np.linalg.norm(edge)))[tied] * sides
        rates /= rows.lengths[tied]
        rates[~(np.abs(rates) > _ROUNDING)] = 0.0
        if not (rates > 0).any():
            return False
        against.append(rates.astype(np.float32))
    matrix = np.array(against).T
    # A row that no edge takes towards its side rules out every edge that moves it.
    while (blocked := matrix[(matrix >= 0).all(axis=1)].any(axis=0)).any():
        matrix = matrix[:, ~blocked]
    if not matrix.shape[1]:
        return True
    from scipy.optimize import linprog

    matrix = np.unique(matrix, axis=0)
    found = linprog(-np.ones(matrix.shape[1]), matrix, np.full(len(matrix), 1e-7), bounds=(0, 1))
    return (found.fun or 0.0) > -0.5
