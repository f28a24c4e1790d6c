"""Times y ~ lag(x) on a shuffled panel, against making the lag first with pandas or Polars.

Run it on one thread, since it counts processor time:
LINEAL_THREADS=1 POLARS_MAX_THREADS=1 OMP_NUM_THREADS=1 python -m benchmarks.lags
"""

import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl

import lineal

ROWS, PERIODS = 1_000_000, 20

rng = np.random.default_rng(0)
firm, year = np.divmod(rng.permutation(ROWS), PERIODS)
frame = pd.DataFrame({"firm": firm, "year": year, "x": rng.normal(size=ROWS)})
frame["y"] = rng.normal(size=ROWS)
table = pl.from_pandas(frame)


def with_lineal():
    return lineal.fit(frame, "y ~ lag(x)", time="year", panel="firm")


def with_pandas():
    lagged = frame.sort_values("year").groupby("firm").x.shift()
    return lineal.fit(frame.assign(before=lagged).dropna(), "y ~ before")


def with_polars():
    lagged = pl.col("x").shift().over("firm", order_by="year")
    return lineal.fit(table.with_columns(before=lagged).drop_nulls(), "y ~ before")


for way in (with_lineal, with_pandas, with_polars):
    seconds = []
    for _ in range(5):
        start = time.process_time()
        model = way()
        seconds.append(time.process_time() - start)
    print(f"{way.__name__}: {1000 * min(seconds):.0f} ms, slope {model.coef[1]:.12f}")

tracemalloc.start()
with_lineal()
print(f"Peak: {tracemalloc.get_traced_memory()[1] / ROWS:.0f} bytes a row")
