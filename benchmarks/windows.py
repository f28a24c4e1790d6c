"""Times rolling fits, with standard errors, against polars-ols without them."""

import numpy as np
import polars as pl

import lineal
from benchmarks.harness import Race, case

ROWS = 1_000_000


def table(rows, width, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    names = [f"x{j + 1}" for j in range(width)]
    y = X.sum(axis=1) + noise * rng.normal(size=rows)
    return X, y, pl.DataFrame(X, names).with_columns(y=y), names


def peer(frame, names, window, over=None):
    import polars_ols

    settings = polars_ols.RollingKwargs(window_size=window, min_periods=min(window, 250))
    fit = polars_ols.compute_rolling_least_squares(
        "y", *names, add_intercept=True, mode="coefficients", rolling_kwargs=settings
    )
    fit = fit.over(over) if over else fit
    return lambda: np.roll(list(frame.select(fit).item(-1, 0).values()), 1)


def race(rows, width, window, noise=1.0, arrays=False, target=None):
    X, y, frame, names = table(rows, width, noise)
    data = (X, y) if arrays else (frame, "y")
    return Race(
        lambda: lineal.rolling(*data, window=window, min_rows=250).coef[-1].copy(),
        {"polars-ols": peer(frame, names, 250)} if target or width > 5 else {},
        {"polars-ols": target} if target else {},
    )


case("windows: 250, 1M x 5, arrays")(lambda: race(ROWS, 5, 250, arrays=True, target=15))
case("windows: 250, 1M x 5, frame")(lambda: race(ROWS, 5, 250, target=15))
case("windows: 100,000, 1M x 5")(lambda: race(ROWS, 5, 100_000))
case("windows: expanding, 1M x 5")(lambda: race(ROWS, 5, None))
case("windows: every window hard, 1M x 5")(lambda: race(ROWS, 5, 250, noise=1e-8))
case("windows: 30 columns, window of 250, 100k rows")(lambda: race(100_000, 30, 250))


@case("windows: 90d of hourly rows, 1M x 5")
def by_time():
    frame = table(ROWS, 5)[2]
    frame = frame.with_columns(at=np.arange(ROWS).astype("M8[h]").astype("M8[us]"))
    return Race(lambda: lineal.rolling(frame, "y", window="90d", time="at").coef[-1].copy(), {}, {})


@case("windows: 5,000 panels of 200 rows by 5, window of 60")
def panels():
    frame, names = table(ROWS, 5)[2:]
    frame = frame.with_columns(firm=np.arange(ROWS) // 200)
    return Race(
        lambda: lineal.rolling(frame, "y", window=60, panel="firm").coef[-1].copy(),
        {"polars-ols": peer(frame, names, 60, "firm")},
        {},
    )
