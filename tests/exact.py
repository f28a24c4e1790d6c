"""Least squares in exact rational arithmetic: the independent answer."""

import math
from fractions import Fraction

import numpy as np


def _whole(column):
    """Whole numbers, and the power of two that they are to be divided by."""
    ratios = [value.as_integer_ratio() for value in np.asarray(column, float).tolist()]
    unit = max(below for _, below in ratios)
    return np.array([above * (unit // below) for above, below in ratios], object), unit


def _root(fraction):
    if not fraction:
        return 0.0
    half = (fraction.numerator.bit_length() - fraction.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(fraction / Fraction(4) ** half), half)


def exact_fit(design, y, weights=None, repeats=1):
    """Coefficients and standard errors, were the rows given `repeats` times."""
    count, size = design.shape
    columns = [_whole(column) for column in (*design.T, y)]
    w, w_unit = _whole(np.ones(count) if weights is None else weights)
    gram = [
        [Fraction(repeats * (a * w).dot(b), a_unit * b_unit * w_unit) for b, b_unit in columns]
        for a, a_unit in columns
    ]
    rows = [gram[i] + [Fraction(i == j) for j in range(size)] for i in range(size)]
    for i in range(size):
        rows[i] = [value / rows[i][i] for value in rows[i]]
        for k in set(range(size)) - {i}:
            rows[k] = [a - rows[k][i] * b for a, b in zip(rows[k], rows[i], strict=True)]
    coef = [row[size] for row in rows]
    rss = gram[size][size] - sum(c * g for c, g in zip(coef, gram[size], strict=False))
    variance = rss / (count * repeats - size)
    se = [_root(variance * rows[i][size + 1 + i]) for i in range(size)]
    return np.array([float(c) for c in coef]), np.array(se)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def assert_digits(model, exact, digits=10):
    coef, se = exact
    assert (np.abs(model.coef - coef) <= 10.0**-digits * np.maximum(np.abs(coef), se)).all()
    np.testing.assert_allclose(model.se, se, rtol=10.0**-digits)
