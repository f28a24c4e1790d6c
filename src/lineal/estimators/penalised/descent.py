"""The least of a quadratic with an L1 term, by sweeps over the columns and jumps between them."""

import numpy as np

from lineal.linalg.arrays import Floats

_SWEEPS = 40  # between attempts to solve for the active columns at once
_MOST_ROUNDS = 300


def coordinate_descent(
    gram: Floats,
    cross: Floats,
    variance: float,
    coef: Floats,
    l1: float,
    l2: float,
    positive: bool,
    tolerance: float,
) -> float:
    """Improves `coef` in place, and returns the duality gap."""
    from lineal.estimators.penalised.kernels import descend

    correlation, gap = np.empty(len(coef)), np.inf
    for _ in range(_MOST_ROUNDS):
        gap = descend(
            gram, cross, variance, l1, l2, bool(positive), tolerance, _SWEEPS, coef, correlation
        )
        if gap <= tolerance:
            break
        _jump(gram, cross, coef, l1, l2)
    return gap


def _jump(gram: Floats, cross: Floats, coef: Floats, l1: float, l2: float) -> None:
    """Solves for the active columns with their signs fixed, where single steps would crawl."""
    for _ in range(20):
        active = np.flatnonzero(coef)
        held = coef[active]
        matrix = gram[np.ix_(active, active)] + l2 * np.eye(len(active))
        downhill = cross[active] - l1 * np.sign(held) - matrix @ held
        move = np.linalg.solve(matrix + 1e-13 * np.diag(matrix.diagonal()), downhill)
        crossing = np.divide(-held, move, out=np.full(len(held), np.inf), where=held * move < 0)
        length = crossing.min(initial=1.0)
        coef[active] = np.where(crossing <= length, 0.0, held + length * move)
        if length == 1:
            return
