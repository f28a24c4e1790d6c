"""An array is taken as it stands, also where it is read as a table."""

import numpy as np

import lineal


def test_an_array_is_not_searched_for_codes():
    X = np.random.default_rng(1).uniform(0, 6, (120, 2)).round(2)
    X[::8] = -200
    assert lineal.fit(X, "x2 ~ x1").n == 120
    assert lineal.fit(X[:, :1], X[:, 1], missing="impute").n == 120
