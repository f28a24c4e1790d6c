"""A weighted sum of the columns of poly(), bs() or ns(), as polynomials in their argument."""

import itertools
from fractions import Fraction

import numpy as np

from lineal.export.expression import Piecewise, Polynomial
from lineal.formula import bases
from lineal.linalg.arrays import Floats


def combination(function: str, state: bases.State, weights: Floats) -> Piecewise:
    if function == "poly":
        return Piecewise((), (_newton_form(state, weights),))
    knots = sorted(set(state))
    inner = [_piece(function, state, weights, a, b - a, 3) for a, b in itertools.pairwise(knots)]
    if function == "bs":  # the cubic at each end goes on
        last = _piece(function, state, weights, knots[-1], knots[-2] - knots[-1], 3)
        return Piecewise(tuple(knots[1:]), (*inner, last))
    span = knots[-1] - knots[0]
    before = _piece(function, state, weights, knots[0], -span, 1)
    after = _piece(function, state, weights, knots[-1], span, 1)
    return Piecewise(tuple(knots), (before, *inner, after))


def _piece(
    function: str, knots: bases.State, weights: Floats, start: float, step: float, degree: int
) -> Polynomial:
    """Interpolates the spline from `start` towards `start + step`."""
    points = np.arange(degree + 1) / (degree + 1) * np.sign(step)
    moved = tuple(knot - start for knot in knots)  # so that the points lose no digits
    values = bases.apply(function, moved, points * abs(step)) @ weights
    powers = np.vander(points[1:], degree + 1)[:, :-1]
    coef = *np.linalg.solve(powers, values[1:] - values[0]).tolist(), float(values[0])
    return Polynomial(start, abs(step), (0.0,) * degree, coef)


def _newton_form(state: bases.State, weights: Floats) -> Polynomial:
    """Returns a weighted sum of orthogonal polynomials in Newton's form.

    Plain powers would cancel at a high degree, and SQL cannot write the recurrence briefly.
    """
    degree = len(weights)
    centre, unit = state[1], state[degree + 1]
    centres = [(Fraction(a) - Fraction(centre)) / Fraction(unit) for a in state[1 : degree + 1]]
    spreads = [Fraction(b) / Fraction(unit) for b in state[degree + 1 :]]
    # Exact coefficients of the powers of t, the highest first.
    earlier, powers, current = np.zeros((3, degree + 1), object)
    current[-1] = Fraction(1 / np.sqrt(state[0]))
    for k, weight in enumerate(weights.tolist()):
        following = np.roll(current, -1) - centres[k] * current - spreads[k - 1] * earlier
        earlier, current = current, following / spreads[k]
        powers = powers + Fraction(weight) * current
    jacobi = np.diag(np.array(centres, float)) + np.diag(np.array(spreads[:-1], float), -1)
    nodes, coef, quotient = _leja_order(np.linalg.eigvalsh(jacobi)), [], powers.tolist()
    for node in map(Fraction, nodes):
        for k in range(1, len(quotient)):
            quotient[k] += node * quotient[k - 1]
        coef.append(float(quotient.pop()))
    return Polynomial(centre, unit, tuple(nodes[::-1]), (float(quotient[0]), *coef[::-1]))


def _leja_order(points: Floats) -> list[float]:
    """Starts nearest to 0, and takes next the point that is furthest from all those taken."""
    taken, distances = [float(points[np.abs(points).argmin()])], np.ones(len(points))
    while len(taken) < len(points):
        distances *= np.abs(points - taken[-1])
        taken.append(float(points[distances.argmax()]))
    return taken
