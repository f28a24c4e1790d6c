"""Of all the least-squares solutions of rank-deficient data, that of least norm."""

import numpy as np

from lineal.estimators.line import Line, line_through_means
from lineal.estimators.penalised.from_rows import FromRows
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Factorisation


def least_norm_line(solution: Factorisation, intercept: bool) -> Line:
    """Returns the solution's line, with the null space projected out of its slopes."""
    first = int(intercept)
    if not solution.aliases:
        return Line(solution.coef[first:], float(solution.coef[0]) if intercept else 0.0)
    relations = np.array([alias.relation[first:] for alias in solution.aliases])
    null_space, slopes = np.linalg.qr(relations.T)[0], np.nan_to_num(solution.coef[first:])
    return line_through_means(solution, intercept, slopes - null_space @ (slopes @ null_space))


def wide_least_norm(loss: FromRows) -> tuple[Floats, int, Floats]:
    """Returns scaled coefficients, the rank and the singular values, by an SVD of the rows."""
    scaled, _, rank, singular_values = np.linalg.lstsq(loss.design, loss.target)
    return np.asarray(scaled, np.float64), int(rank), singular_values * np.sqrt(loss.weight)
