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


def exact_robust_errors(design, y, kind, weights=None, clusters=None):
    """HC0 to HC3, or CR1. Each row's share is exact, and their squares are summed to 300 bits."""
    count, size = design.shape
    fractions = np.vectorize(lambda value: Fraction(float(value)), [object])
    X, y = fractions(design), fractions(y)
    weighted = X if weights is None else X * fractions(weights)[:, None]
    work = np.hstack([weighted.T @ X, fractions(np.eye(size))])
    for i in range(size):
        work[i] /= work[i, i]
        for k in set(range(size)) - {i}:
            work[k] -= work[k, i] * work[i]
    pulls = weighted @ work[:, size:]
    scores = pulls * (y - X @ (y @ pulls))[:, None]
    if kind == "cluster":
        groups = np.unique(clusters)
        squares = np.array([scores[clusters == g].sum(axis=0) for g in groups]) ** 2
        squares *= Fraction(len(groups) * (count - 1), (len(groups) - 1) * (count - size))
    else:
        freedom = 1 - (pulls * X).sum(axis=1)
        squares = scores**2 / freedom[:, None] ** {"hc2": 1, "hc3": 2}.get(kind, 0)
        squares *= Fraction(count, count - size) if kind == "hc1" else 1
    return np.array([_root(sum(map(_shortened, column))) for column in squares.T])


def _shortened(fraction):
    unit = Fraction(2) ** (
        fraction.numerator.bit_length() - fraction.denominator.bit_length() - 300
    )
    return round(fraction / unit) * unit
