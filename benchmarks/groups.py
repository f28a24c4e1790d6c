"""Times a fit for each group against polars-ds: python -m benchmarks.groups"""

import tempfile
import timeit
import warnings
from functools import partial

import numpy as np
import polars as pl
import polars_ds as pds

import lineal

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)


def race(title, groups, width=5, peer=True, file=None):
    names, X = [f"x{i}" for i in range(width)], rng.normal(size=(width, len(groups)))
    y = X.sum(axis=0) + rng.normal(size=len(groups))
    data = pl.DataFrame({"g": groups, "y": y, **dict(zip(names, X, strict=True))})
    if file:
        data.write_parquet(file)
    runs = {"lineal": partial(lineal.fit_each, file or data, "y ~ .", by="g")}
    if peer:
        fit = pds.lin_reg(*names, target="y", add_bias=True)
        runs["polars-ds"] = lambda: data.group_by("g").agg(fit)
    times = (
        f"{n} {min(timeit.repeat(r, number=1, repeat=3)) * 1e3:.0f} ms" for n, r in runs.items()
    )
    print(f"{title}: {', '.join(times)}", flush=True)


even = np.arange(10_000).repeat(200)
race("10,000 groups of 200 rows by 5, sorted", even)
race("shuffled", rng.permutation(even))
race("text keys", pl.Series(even).cast(pl.String) + "s")
race("very uneven", np.minimum(rng.zipf(1.3, len(even)), 10_000), peer=False)
race("a million groups of 5 rows by 2", np.arange(1_000_000).repeat(5), 2, peer=False)
with tempfile.TemporaryDirectory() as folder:
    race("a Parquet file", even, peer=False, file=f"{folder}/groups.parquet")
