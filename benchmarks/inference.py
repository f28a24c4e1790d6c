"""Robust errors, Huber's loss and prediction, on 1M x 20."""

import functools

import numpy as np
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import lineal
from benchmarks.harness import Race, case
from benchmarks.least_squares import arrays, frame_of
from benchmarks.tables import labelled

ROWS, WIDTH = 1_000_000, 20


def robust_errors(clustered):
    X, y = arrays(ROWS, WIDTH)
    groups = np.random.default_rng(1).integers(0, 1000, ROWS)
    with_ones, frame = sm.add_constant(X), frame_of(X, y).with_columns(g=groups).to_pandas()
    formula = "y ~ " + " + ".join(frame.columns[:WIDTH])
    ours, theirs, vcov = {"se": "hc3"}, {"cov_type": "HC3"}, "HC3"
    if clustered:
        ours, vcov = {"cluster": groups}, {"CRV1": "g"}
        theirs = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    adjustment = pyfixest.ssc(k_adj=clustered)  # by default it scales HC3 as others do HC1
    peers = {
        "statsmodels": lambda: sm.OLS(y, with_ones).fit(**theirs).bse,
        "pyfixest": lambda: pyfixest.feols(formula, frame, vcov=vcov, ssc=adjustment).se(),
    }
    return Race(lambda: lineal.fit(X, y, **ours).se, peers, {"fastest": 5})


case("inference: HC3 errors")(functools.partial(robust_errors, False))
case("inference: clustered errors")(functools.partial(robust_errors, True))


@case("inference: Huber")
def huber():
    X, y = arrays(ROWS, WIDTH, noise=0)
    y += np.random.default_rng(1).standard_t(3, ROWS)
    with_ones = sm.add_constant(X)
    peers = {"statsmodels RLM": lambda: sm.RLM(y, with_ones).fit().params}
    return Race(lambda: lineal.fit(X, y, noise="huber").coef, peers, {"fastest": 10})


@case("inference: intervals")
def intervals():
    X, y = arrays(ROWS, WIDTH)
    with_ones = sm.add_constant(X)
    ours, theirs = lineal.fit(X, y), sm.OLS(y, with_ones).fit()
    peers = {
        "statsmodels": lambda: theirs.get_prediction(with_ones).summary_frame()["obs_ci_upper"]
    }
    return Race(lambda: ours.intervals(X)["upper"].to_numpy(), peers, {"fastest": 5})


@case("inference: predict one row of an array")
def one_row():
    X, y = arrays(1000, 7)
    ours, theirs = lineal.fit(X, y), LinearRegression().fit(X, y)
    peers = {"scikit-learn": lambda: theirs.predict(X[:1])}
    return Race(lambda: ours.predict(X[:1]), peers, {"fastest": 2})


def one_row_of_a_table(limits):
    frame = labelled(1000, 3, district=5)
    formula, row = "y ~ x0 + x1 + x2 + district", frame.iloc[:1]
    ours, theirs = lineal.fit(frame, formula), smf.ols(formula, frame).fit()
    if limits:
        peer = {"statsmodels": lambda: theirs.get_prediction(row).summary_frame()["obs_ci_upper"]}
        return Race(lambda: ours.intervals(row)["upper"].to_numpy(), peer, {"fastest": 2})
    peer = {"statsmodels": lambda: theirs.predict(row)}
    return Race(lambda: ours.predict(row), peer, {"fastest": 2})


case("inference: predict one row of a frame")(functools.partial(one_row_of_a_table, False))
case("inference: limits for one row of a frame")(functools.partial(one_row_of_a_table, True))


@case("inference: predict")
def predict():
    X, y = arrays(ROWS, WIDTH)
    model = lineal.fit(X, y)

    def by_hand():
        assert np.isfinite(X).all()
        return X @ model.coef[1:] + model.coef[0]

    return Race(lambda: model.predict(X), {"X @ w + b, checked": by_hand}, {"fastest": 1})
