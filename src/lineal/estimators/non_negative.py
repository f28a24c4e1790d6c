"""Least squares and ridge with no negative slope."""

import numpy as np

from lineal.errors import LinealError
from lineal.estimators.estimator import most_terms
from lineal.estimators.line import Line, centred_factor, line_through_means
from lineal.linalg.arrays import Floats
from lineal.linalg.solution import Factorisation


def non_negative_least_squares(factor: Floats, target: Floats) -> Floats:
    """Returns the w ≥ 0 that minimises |factor·w − target|."""
    from scipy.optimize import nnls  # slow to load, and most penalised fits never need it

    if not factor.size:
        return np.zeros(factor.shape[1])
    norms = np.linalg.norm(factor, axis=0)
    norms[norms == 0] = 1.0
    scaled = nnls(factor / norms, target, maxiter=30 * len(norms))[0]
    return np.asarray(scaled / norms, np.float64)


def non_negative_line(solution: Factorisation, intercept: bool) -> Line:
    """Returns the best line with no negative slope, from the unconstrained solution."""
    factor = centred_factor(solution, intercept)
    target = factor @ np.nan_to_num(solution.coef[int(intercept) :])
    return line_through_means(solution, intercept, non_negative_least_squares(factor, target))


def non_negative_ridge(factor: Floats, target: Floats, alphas: Floats) -> Floats:
    """Returns for each alpha the w ≥ 0 that minimises |factor·w − target|² + alpha·|w|²."""
    size = factor.shape[1]
    if size > most_terms():
        raise LinealError(
            f"There are {size:,} terms, and memory allows {most_terms():,} for positive=True "
            "without an L1 term. Use ElasticNet with a small l1_ratio."
        )
    target = np.append(target, np.zeros(size))  # the penalty counts as more rows
    augmented = (np.vstack([factor, np.eye(size) * root]) for root in np.sqrt(alphas))
    return np.array([non_negative_least_squares(each, target) for each in augmented])
