"""Several targets on the same rows. lineal's fit_each also gives standard errors."""

import functools

import numpy as np
from sklearn import linear_model

import lineal
import lineal.sklearn
from benchmarks.harness import Race, case


def data(rows, targets, order):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 20))
    Y = X @ rng.normal(size=(20, targets)) + rng.normal(size=(rows, targets))
    return np.asarray(X, order=order), np.asarray(Y, order=order)


def each(rows, targets, order, goal):
    X, Y = data(rows, targets, order)

    def ours():
        models = lineal.fit_each(X, Y)
        assert models.se.shape == (targets, 21)
        return models.coef[:, 1:]

    peers = {"scikit-learn": lambda: linear_model.LinearRegression().fit(X, Y).coef_}
    floor = "bare NumPy", lambda: np.linalg.solve(X.T @ X, X.T @ Y)
    return Race(ours, peers, {"scikit-learn": goal}, floor=floor)


def estimator(name, goal):
    X, Y = data(100_000, 200, "C")
    peers = {"scikit-learn": lambda: getattr(linear_model, name)().fit(X, Y).coef_}
    return Race(lambda: getattr(lineal.sklearn, name)().fit(X, Y).coef_, peers, {"fastest": goal})


for rows, targets, order, goal in [
    (100_000, 200, "C", 12),
    (100_000, 200, "F", 12),
    (100_000, 3, "C", 2),
    (200, 5000, "C", 2),
]:
    case(f"targets: {targets:,} of {rows:,} x 20, {order} order")(
        functools.partial(each, rows, targets, order, goal)
    )
for name, goal in [("LinearRegression", 12), ("Ridge", 2)]:
    case(f"targets: 200 of 100,000 x 20, {name}")(functools.partial(estimator, name, goal))
