"""Coordinate descent on cross-products, and the duality gap that says when to stop."""

import numpy as np

from lineal.linalg.arrays import Floats
from lineal.linalg.backends.numba.simd import inner, kernel


@inner
def _gap(
    coef: Floats, correlation: Floats, squares: float, l1: float, l2: float, positive: bool
) -> float:
    """Returns a bound on the objective's distance from its least.

    `correlation` is Xᵀr / n, the loss's negative gradient, and `squares` the mean squared residual.
    The ridge term counts as more rows, and the residuals, scaled to be feasible, are the dual
    point.
    """
    largest = size = along = total = 0.0
    for j in range(len(coef)):
        net = correlation[j] - l2 * coef[j]
        largest = max(largest, net if positive else abs(net))
        size, along, total = size + abs(coef[j]), along + net * coef[j], total + net * net
        squares += l2 * coef[j] ** 2
    if l1 == 0:
        return total / (2 * l2)
    scale = min(1.0, l1 / largest) if largest > 0 else 1.0
    return squares * (1 - scale) ** 2 / 2 + l1 * size - scale * along


@kernel
def duality_gap(
    coef_in: Floats, correlation_in: Floats, squares: float, l1: float, l2: float
) -> float:
    """Returns the duality gap of coefficients of either sign."""
    return _gap(coef_in, correlation_in, squares, l1, l2, False)


@kernel
def descend(
    gram: Floats,
    cross: Floats,
    variance: float,
    l1: float,
    l2: float,
    positive: bool,
    tolerance: float,
    sweeps: int,
    coef: Floats,
    correlation: Floats,
) -> float:
    """Improves `coef` in place, and returns the gap. `correlation` is scratch space."""
    size, gap = len(coef), np.inf
    for k in range(size):
        correlation[k] = cross[k]
    for j in range(size):
        for k in range(size if coef[j] else 0):
            correlation[k] -= gram[j, k] * coef[j]
    for _ in range(sweeps):
        for j in range(size):
            free = correlation[j] + gram[j, j] * coef[j]
            shrunk = max(free - l1, 0.0) - (0.0 if positive else max(-free - l1, 0.0))
            change = (shrunk / (gram[j, j] + l2) if gram[j, j] > 0 else 0.0) - coef[j]
            if change:
                coef[j] += change
                for k in range(size):
                    correlation[k] -= gram[j, k] * change
        explained = 0.0
        for j in range(size):
            explained += coef[j] * (cross[j] + correlation[j])
        gap = _gap(coef, correlation, max(variance - explained, 0.0), l1, l2, positive)
        if gap <= tolerance:
            break
    return gap
