"""The closed form. lineal's time includes standard errors and input checks."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import pyfixest
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression

import lineal
from benchmarks.harness import Race, case


def arrays(rows, width, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width))
    return X, X @ rng.standard_normal(width) + noise * rng.standard_normal(rows)


def frame_of(X, y):
    return pl.DataFrame(X, [f"x{i}" for i in range(X.shape[1])], orient="row").with_columns(y=y)


def coef_with_errors(*arguments, **options):
    model = lineal.fit(*arguments, **options)
    assert model.se[0] > 0
    return model.coef


def by_statsmodels(with_ones, y):
    result = sm.OLS(y, with_ones).fit()
    assert result.bse[0] > 0
    return result.params[1:]


def by_polars_ds(frame, **options):
    """Its report, which has standard errors too. The intercept comes last."""
    report = polars_ds.lin_reg_report(*frame.columns[:-1], target="y", add_bias=True, **options)
    return frame.select(report).to_series().struct.field("beta").to_numpy()[:-1]


def by_glum(X, y):
    model = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True, gradient_tol=1e-8)
    return model.fit(X, y).coef_


def array_race(rows, width, targets):
    X, y = arrays(rows, width)
    X -= X.mean(axis=0)  # so that bare NumPy, which fits no intercept, finds the same slopes
    with_ones, frame = sm.add_constant(X), frame_of(X, y)
    regression = polars_ds.lin_reg(*frame.columns[:-1], target="y", add_bias=True)
    peers = {
        "bare NumPy": lambda: np.linalg.solve(X.T @ X, X.T @ y),
        "scikit-learn": lambda: LinearRegression().fit(X, y).coef_,
        "statsmodels": lambda: by_statsmodels(with_ones, y),
        "polars-ds": lambda: frame.select(regression).item().to_numpy()[:-1],
        "glum": lambda: by_glum(X, y),
    }
    floor = ("X.T @ X", lambda: X.T @ X) if width >= 100 else None
    return Race(lambda: coef_with_errors(X, y)[1:], peers, targets, floor=floor)


for name, *shape in [
    ("array 10M x 2", 10_000_000, 2, {"bare NumPy": 3}),
    ("array 2M x 20", 2_000_000, 20, {"bare NumPy": 2}),
    ("array 500k x 100", 500_000, 100, {"bare NumPy": 2}),
    ("array 40k x 900", 40_000, 900, {"bare NumPy": 1}),
    ("array 1,000 x 2", 1000, 2, {"statsmodels": 1.5}),
]:
    case(name, first_call=True)(functools.partial(array_race, *shape))


@case("array 100 x 3,000", first_call=True)
def wide_race():
    """By fitted values, since the coefficients are not unique. The target is to be within 5x."""
    X, y = arrays(100, 3000)

    def ours():
        coef = np.nan_to_num(lineal.fit(X, y).coef)
        return coef[0] + X @ coef[1:]

    return Race(ours, {"lstsq": lambda: X @ np.linalg.lstsq(X, y)[0]}, {"lstsq": 0.2})


@case("frame 500k x 10, categories of 200 and 12 levels")
def frame_race():
    X, y = arrays(500_000, 10)
    rng, frame = np.random.default_rng(1), frame_of(X, y).to_pandas()
    numbers = list(frame.columns[:-1])
    for name, levels in (("city", 200), ("month", 12)):
        codes = rng.integers(0, levels, len(y))
        frame[name] = pd.Categorical.from_codes(codes, [f"{name}{i:03}" for i in range(levels)])
        frame["y"] += rng.standard_normal(levels)[codes]
    features, formula = frame.drop(columns="y"), f"y ~ {' + '.join(numbers)}"
    peers = {
        "glum": lambda: by_glum(features, frame["y"])[:10],
        "pyfixest": lambda: pyfixest.feols(f"{formula} | city + month", frame).coef(),
    }
    return Race(
        lambda: coef_with_errors(frame, f"{formula} + city + month")[1:11], peers, {"glum": 6}
    )
