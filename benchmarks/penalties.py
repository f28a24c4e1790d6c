"""Penalty paths, cross-validation and the scikit-learn estimators, against their namesakes."""

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit, cross_val_score

import lineal
import lineal.sklearn
from benchmarks.harness import Race, case, process
from benchmarks.least_squares import arrays
from benchmarks.real_tables import mixed_table, sales_table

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


def dummies(table):
    """The matrix that a user would prepare for scikit-learn, and the target."""
    inputs = table.drop(columns="price")
    numbers = inputs.select_dtypes("number")
    gaps = numbers.isna().loc[:, lambda frame: frame.any()]
    levels = pd.get_dummies(inputs.drop(columns=numbers.columns).fillna("missing"))
    X = np.hstack([numbers.fillna(numbers.mean()), gaps, levels], dtype=float)
    return (X - X.mean(axis=0)) / X.std(axis=0), np.log(table["price"].to_numpy())


def fit_table(table, penalty):
    return lineal.fit(table, "log(price) ~ .", penalty=penalty, missing="impute")


def peer_for(table, penalty, folds):
    """The estimator with lineal's grid. Its ridge weighs alpha against a sum, and not a mean."""
    alphas = fit_table(table, penalty).cv_curve()["alpha"].to_numpy()
    if penalty.l1_ratio:
        return linear_model.LassoCV(alphas=alphas, cv=folds)
    return linear_model.RidgeCV(alphas * len(table))


# The peers get their dummies ready made and scaled on all the rows, and RidgeCV leaves out one row
# at a time. So they may choose a neighbouring alpha.
NEAR_ALPHA = 0.02


def path_on_table(make, penalty):
    X, y = dummies(table := make())
    peer = peer_for(table, penalty, PredefinedSplit(lineal.fold_numbers(len(y), 10)))
    peers = {type(peer).__name__: lambda: peer.fit(X, y).score(X, y)}
    return Race(lambda: fit_table(table, penalty).r2, peers, {"fastest": 2}, NEAR_ALPHA)


def nested_on_table(penalty):
    X, y = dummies(table := mixed_table())
    peer, folds = peer_for(table, penalty, 10), PredefinedSplit(lineal.fold_numbers(len(y), 10))

    def ours():
        scores = lineal.cross_validate(table, "log(price) ~ .", penalty=penalty, missing="impute")
        return scores.rmse

    def theirs():
        scores = cross_val_score(peer, X, y, cv=folds, scoring="neg_mean_squared_error")
        return np.sqrt(-scores.mean())

    return Race(ours, {f"10 x {type(peer).__name__}": theirs}, {"fastest": 2}, NEAR_ALPHA)


case("penalties: lasso path, 1,500 rows, 5 numbers and 10 factors", first_call=True)(
    functools.partial(path_on_table, sales_table, lineal.Lasso())
)
for name, penalty in (("lasso", lineal.Lasso()), ("ridge", lineal.Ridge())):
    case(f"penalties: {name} path, 1,460 x 80 mixed with gaps", first_call=True)(
        functools.partial(path_on_table, mixed_table, penalty)
    )
    case(f"penalties: 10 folds around the {name} path, 1,460 x 80 mixed with gaps")(
        functools.partial(nested_on_table, penalty)
    )

_FITS = """
import warnings, lineal
from benchmarks.real_tables import mixed_table
warnings.simplefilter("ignore")
table = mixed_table()
for _ in range(5):
    model = lineal.fit(table, "log(price) ~ .", penalty=lineal.Ridge(), missing="impute")
print(model.alpha)
"""


@case("penalties: two processes at once, five ridge paths each, 1,460 x 80 mixed")
def busy_machine():
    def both(**settings):
        with ThreadPoolExecutor(2) as pool:
            run = functools.partial(process, sys.executable, "-c", env=os.environ | settings)
            return np.array(list(pool.map(run, [_FITS] * 2)), float)

    one_thread = functools.partial(both, OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    return Race(both, {"with one BLAS thread": one_thread}, {"fastest": 1})
