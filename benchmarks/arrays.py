"""Arrays of every shape, layout and condition, beside the peers that give standard errors."""

import functools

import numpy as np
import polars_ds
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import sparse
from sklearn.linear_model import LinearRegression

import lineal
import lineal.sklearn
from benchmarks.harness import Race, case
from benchmarks.least_squares import (
    arrays,
    by_polars_ds,
    by_statsmodels,
    coef_with_errors,
    frame_of,
)

STATSMODELS_CELLS = 3_000_000  # beyond this it is never the fastest, and takes long to lose
REPORT_ROWS = 5_000_000  # polars-ds' report takes seconds beyond this, and minutes at 20M
SHAPES = [
    *[(100, 1), (100, 7), (3000, 3), (5000, 33), (2000, 300), (10_000, 64), (30_000, 7)],
    *[(150_000, 3), (60_000, 300), (300_000, 64), (400_000, 33), (3_000_000, 7)],
    *[(20_000_000, 1), (20_000_000, 3)],
]
LAYOUTS = {
    "Fortran order": np.asfortranarray,
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "float32": lambda X: X.astype(np.float32),
    "int64": lambda X: (X * 100).astype(np.int64),
    "int8": lambda X: (X * 10).astype(np.int8),
}


def race(X, y):
    frame = frame_of(X.astype(np.float64), y)
    peers = {"polars-ds report": lambda: by_polars_ds(frame)}
    if len(X) > REPORT_ROWS:
        regression = polars_ds.lin_reg(*frame.columns[:-1], target="y", add_bias=True)
        peers = {"polars-ds, no errors": lambda: frame.select(regression).item().to_numpy()[:-1]}
    if X.size <= STATSMODELS_CELLS:
        with_ones = sm.add_constant(X.astype(np.float64))
        peers["statsmodels"] = lambda: by_statsmodels(with_ones, y)
    return Race(lambda: coef_with_errors(X, y)[1:], peers, {"fastest": 2})


def estimator_race(X, y, tolerance=1e-6):
    """By predictions, since aliased columns leave a choice of coefficients."""
    peers = {"scikit-learn": lambda: LinearRegression().fit(X, y).predict(X[:50])}
    ours = lineal.sklearn.LinearRegression
    return Race(lambda: ours().fit(X, y).predict(X[:50]), peers, {"fastest": 2}, tolerance)


for rows, width in SHAPES:
    case(f"shape {rows:,} x {width}")(lambda shape=(rows, width): race(*arrays(*shape)))
for rows, width in [(100, 3), (5000, 33), (2000, 300), (300_000, 64)]:
    build = functools.partial(lambda *shape: estimator_race(*arrays(*shape)), rows, width)
    case(f"LinearRegression {rows:,} x {width}")(build)


def laid_out(arrange):
    X, y = arrays(400_000, 33)
    return race(arrange(X), y)


for name, arrange in LAYOUTS.items():
    case(f"layout 400k x 33, {name}")(functools.partial(laid_out, arrange))


@case("layout 400k x 33, weights")
def weighted():
    X, y = arrays(400_000, 33)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    glum = GeneralizedLinearRegressor(family="normal", alpha=0, gradient_tol=1e-8)
    peers = {  # polars-ds takes no weights on Polars 2
        "glum": lambda: glum.fit(X, y, weights).coef_,
        "scikit-learn": lambda: LinearRegression().fit(X, y, weights).coef_,
    }
    return Race(lambda: coef_with_errors(X, y, weights=weights)[1:], peers, {"fastest": 2})


@case("layout 400k x 33, 3% of rows with gaps")
def gappy():
    X, y = arrays(400_000, 33)
    X[np.random.default_rng(1).random(X.shape) < 0.001] = np.nan
    frame = frame_of(X, y).fill_nan(None)
    peers = {"polars-ds report": lambda: by_polars_ds(frame, null_policy="skip")}
    return Race(lambda: coef_with_errors(X, y)[1:], peers, {"fastest": 2})


def sparse_race(rows, width, density):
    """scikit-learn iterates to about six digits, and gives no standard errors."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, width), density=density, format="csr", rng=rng)
    y = X @ rng.standard_normal(width) + rng.standard_normal(rows)
    peers = {"scikit-learn": lambda: LinearRegression().fit(X, y).coef_}
    return Race(lambda: coef_with_errors(X, y)[1:], peers, {"fastest": 2}, 1e-3)


case("sparse 500k x 300, 1% filled")(functools.partial(sparse_race, 500_000, 300, 0.01))
case("sparse 200k x 64, 10% filled")(functools.partial(sparse_race, 200_000, 64, 0.1))


def precise_race(rows, width, gap):
    X, y = arrays(rows, width)
    X[:, -1] = X[:, 0] + X[:, 1] + gap * X[:, -1]
    y = X @ np.ones(width) + np.random.default_rng(1).standard_normal(rows)
    peers = {"scikit-learn": lambda: LinearRegression().fit(X, y).predict(X[:50])}
    return Race(lambda: lineal.fit(X, y).predict(X[:50]), peers, {"fastest": 2})


for rows, width in [(1000, 7), (20_000, 33), (3_000_000, 7), (300_000, 64), (30_000, 300)]:
    for kind, gap in (("aliased", 0), ("ill-conditioned", 1e-5)):
        case(f"precise {rows:,} x {width}, {kind}", first_call=rows == 20_000)(
            functools.partial(precise_race, rows, width, gap)
        )
