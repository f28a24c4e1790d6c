"""Penalty paths, cross-validation and the scikit-learn estimators, against their namesakes."""

import functools

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit, cross_val_score

import lineal
import lineal.sklearn
from benchmarks.harness import Race, case
from benchmarks.least_squares import arrays

ROWS, WIDTH = 200_000, 50
NAMESAKES = [name for name in lineal.sklearn.__all__ if hasattr(linear_model, name)]


def namesakes(name, shape, target, tolerance=1e-6, **options):
    X, y = arrays(*shape)

    def run(module):
        fitted = getattr(module, name)(**options).fit(X, y)
        return np.append(fitted.coef_, fitted.intercept_)

    peers = {f"scikit-learn {name}": lambda: run(linear_model)}
    return Race(lambda: run(lineal.sklearn), peers, {"fastest": target}, tolerance)


# scikit-learn's coordinate descent stops at a duality gap of 1e-4, and lineal's at 1e-13.
DESCENT = 1e-3


@case("penalties: 10-fold lasso path, 200k x 50")
def lasso_path():
    return namesakes("LassoCV", (ROWS, WIDTH), 15, DESCENT, cv=10)


@case("penalties: ridge over 50 strengths, 200k x 50")
def ridge_path():
    return namesakes("RidgeCV", (ROWS, WIDTH), 15, alphas=np.geomspace(1e-3, 1e3, 50))


@case("penalties: 10-fold least squares, 200k x 50")
def least_squares():
    X, y = arrays(ROWS, WIDTH)
    folds = PredefinedSplit(lineal.fold_numbers(ROWS, 10))

    def ours():
        return [fold["rmse"] for fold in lineal.cross_validate(X, y, folds=10).by_fold]

    def theirs():
        estimator = linear_model.LinearRegression()
        return -cross_val_score(estimator, X, y, cv=folds, scoring="neg_root_mean_squared_error")

    return Race(ours, {"cross_val_score": theirs}, {"fastest": 50})


@case("penalties: LinearRegression, 2M x 20")
def linear_regression():
    return namesakes("LinearRegression", (2_000_000, 20), 15)


for name in ("LinearRegression", "Ridge"):
    case(f"penalties: {name}, 2,000 x 300")(functools.partial(namesakes, name, (2000, 300), 2))

for name in NAMESAKES:
    tolerance = 1e-6 if name.startswith(("Linear", "Ridge")) else DESCENT
    case(f"penalties: {name}, 1,000 x 10")(
        functools.partial(namesakes, name, (1000, 10), 2, tolerance)
    )
