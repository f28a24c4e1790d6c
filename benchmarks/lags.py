"""y ~ lag(x) on a shuffled panel, against making the lag first with pandas or Polars."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl

import lineal
from benchmarks.harness import Race, case

ROWS, PERIODS = 1_000_000, 20


@case("lags: a shuffled panel of 1M rows")
def panel():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(rng.permutation(ROWS), PERIODS)
    frame = pd.DataFrame({"firm": firm, "year": year, "x": rng.normal(size=ROWS)})
    frame["y"] = rng.normal(size=ROWS)
    table = pl.from_pandas(frame)

    def with_lineal():
        return lineal.fit(frame, "y ~ lag(x)", time="year", panel="firm").coef

    def with_pandas():
        lagged = frame.sort_values("year").groupby("firm").x.shift()
        return lineal.fit(frame.assign(before=lagged).dropna(), "y ~ before").coef

    def with_polars():
        lagged = pl.col("x").shift().over("firm", order_by="year")
        return lineal.fit(table.with_columns(before=lagged).drop_nulls(), "y ~ before").coef

    def peak():
        tracemalloc.start()
        with_lineal()
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"peak {size / ROWS:.0f} bytes a row"

    peers = {"lagged by pandas": with_pandas, "lagged by Polars": with_polars}
    return Race(with_lineal, peers, {}, remark=peak)
