"""Formulas on pandas frames, whose labels are Python strings."""

import functools

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor

import lineal
from benchmarks.harness import Race, case
from benchmarks.least_squares import arrays, frame_of
from benchmarks.real_tables import mixed_table

STATSMODELS_ROWS = 100_000


def labelled(rows, width, **levels):
    frame, rng = frame_of(*arrays(rows, width)).to_pandas(), np.random.default_rng(1)
    for name, count in levels.items():
        codes = rng.integers(0, count, rows)
        names = np.array([f"{name}{i:04}" for i in range(count)], object)
        frame[name] = pd.Series(names[codes], dtype=object)
        frame["y"] += rng.standard_normal(count)[codes]
    return frame


def race(frame, formula, absorbed=None):
    """On x0's standard error. pyfixest may absorb categories, and then gives nothing on them."""

    def ours():
        model = lineal.fit(frame, formula)
        return model.se[model.terms.index("x0")]

    peers = {"pyfixest": lambda: pyfixest.feols(absorbed or formula, frame, vcov="iid").se()["x0"]}
    if len(frame) <= STATSMODELS_ROWS:
        peers["statsmodels"] = lambda: smf.ols(formula, frame).fit().bse["x0"]
    return Race(ours, peers, {"fastest": 2}, 1e-4)


def strings(rows):
    frame = labelled(rows, 3, city=33, kind=4)
    return race(frame, "y ~ x0 + x1 + x2 + city + kind", "y ~ x0 + x1 + x2 | city + kind")


for rows in (300, 20_000, 2_000_000):
    case(f"table of {rows:,} rows, two columns of strings")(functools.partial(strings, rows))


@case("table of 500k rows, gaps in 6% of them")
def gaps():
    frame = labelled(500_000, 7, city=33)
    frame.loc[::31, "x1"], frame.loc[::37, "city"] = np.nan, None
    numbers = " + ".join(frame.columns[:7])
    return race(frame, f"y ~ {numbers} + city", f"y ~ {numbers} | city")


def crossed(empty_cell):
    frame = labelled(500_000, 3, city=33, month=12)
    if empty_cell:
        frame = frame[(frame["city"] != "city0007") | (frame["month"] != "month0003")]
    return race(frame, "y ~ x0 + x1 + x2 + city * month", "y ~ x0 + x1 + x2 | city^month")


case("table of 500k rows, 33 x 12 levels crossed")(functools.partial(crossed, False))
case("table of 500k rows, 33 x 12 levels, an empty cell")(functools.partial(crossed, True))


@case("table of 500k rows, a slope for each of 12 levels")
def slopes():
    return race(labelled(500_000, 3, month=12), "y ~ x0 + x1 * month + x2")


@case("table of 500k rows, 2,000 levels")
def many_levels():
    frame = labelled(500_000, 3, shop=2000)
    found = race(frame, "y ~ x0 + x1 + x2 + shop", "y ~ x0 + x1 + x2 | shop")
    features = frame.drop(columns="y").astype({"shop": "category"})

    def by_glum():
        model = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True, robust=False)
        return model.fit(features, frame["y"]).std_errors(features, frame["y"])[1]

    found.peers["glum"], found.targets = by_glum, {"glum": 2}  # it gives every level's error too
    found.tolerance = 3e-3  # glum's differ by the root of rows over degrees of freedom
    return found


def splines(rows):
    return race(labelled(rows, 3), "y ~ x0 + bs(x1, df=7) + bs(x2, df=5)")


for rows in (1000, 1_000_000):
    case(f"table of {rows:,} rows, two splines")(functools.partial(splines, rows))


@case("one row from a dict, 80 mixed columns", first_call=True)
def one_row():
    """Against only building the frame that a peer would need, so the answers are its shape."""
    frame = mixed_table()
    model = lineal.fit(frame, "log(price) ~ .", missing="impute", penalty=lineal.Ridge(0.1))
    row = frame.iloc[3].to_dict()
    peers = {"a pandas frame of it": lambda: len(pd.DataFrame([row]))}
    return Race(lambda: len(model.predict(row)), peers, {"fastest": 1})
