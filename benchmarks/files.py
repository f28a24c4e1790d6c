"""Files. A case that says "process" times the whole of one."""

import functools
import gzip
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import lineal
from benchmarks.harness import Race, case, peak_mib, process
from benchmarks.least_squares import arrays, by_polars_ds, coef_with_errors, frame_of

COMMAND = Path(sys.executable).with_name("lineal")
FOLDER = tempfile.TemporaryDirectory()

POLARS_DS = """import sys, polars as pl, polars_ds as pds
t = pl.read_csv(sys.argv[1])
print(t.select(pds.lin_reg(*t.columns[:-1], target="y", add_bias=True)).item().to_list()[:-1])"""
SKLEARN = """import sys, pandas as pd
from sklearn.linear_model import LinearRegression
t = pd.read_csv(sys.argv[1])
print(LinearRegression().fit(t.drop(columns="y"), t["y"]).coef_.tolist())"""
STATSMODELS = """import sys, pandas as pd, statsmodels.formula.api as smf
fit = smf.ols("y ~ region + x0 + x1 + x2", pd.read_csv(sys.argv[1])).fit()
fit.summary()
print(fit.params.tolist()[1:])"""
PARSING = "import sys, numpy, polars; polars.read_csv(sys.argv[1]); print(0)"
PREDICTING = """import sys, polars as pl, statsmodels.api as sm
t = pl.read_csv(sys.argv[1]).to_numpy()
X = sm.add_constant(t[:, :-1])
found = sm.OLS(t[:1000, -1], X[:1000]).fit().get_prediction(X)
new, mean = found.conf_int(obs=True).T, found.conf_int().T
columns = found.predicted_mean, *new, *mean
names = "prediction", "lower", "upper", "mean_lower", "mean_upper"
pl.DataFrame(dict(zip(names, columns))).write_csv(sys.argv[2])"""
COPYING = """import os, sys, numpy, polars as pl
names = "prediction", "lower", "upper", "mean_lower", "mean_upper"
table = pl.read_csv(sys.argv[1]).select((pl.col("y") / 7).alias(name) for name in names)
with open(sys.argv[2], "wb") as file:
    table.write_csv(file)
    os.fsync(file.fileno())"""


def script(text, *arguments, env=None):
    return lambda: json.loads(process(sys.executable, "-c", text, *arguments, env=env))


def slopes_by_command(path, formula, env=None):
    return json.loads(process(COMMAND, "fit", path, formula, "--json", env=env))["coef"][1:]


def just_installed(run):
    def first_run():
        with tempfile.TemporaryDirectory() as empty:
            return run(os.environ | {"LINEAL_CACHE": empty})

    return first_run


@case("CSV 470 MB, process")
def large_file_race():
    path = Path(FOLDER.name, "large.csv")
    frame_of(*arrays(2_180_000, 10)).write_csv(path)
    peers = {"polars-ds": script(POLARS_DS, path), "pandas, scikit-learn": script(SKLEARN, path)}
    return Race(
        lambda: slopes_by_command(path, "y"),
        peers,
        {"polars-ds": 1.5, "pandas, scikit-learn": 3},
        floor=("importing NumPy and Polars, and parsing", script(PARSING, path)),
        remark=lambda: f"peak {peak_mib(COMMAND, 'fit', path, 'y'):.0f} MiB (target: under 400)",
    )


@case("CSV 1,300 rows, process")
def small_file_race():
    path = Path(FOLDER.name, "small.csv")
    region = np.random.default_rng(1).choice(["north", "south", "east", "west"], 1300)
    frame_of(*arrays(1300, 3)).with_columns(region=region).write_csv(path)
    ours = just_installed(functools.partial(slopes_by_command, path, "y ~ region + x0 + x1 + x2"))
    return Race(ours, {"statsmodels": script(STATSMODELS, path)}, {"statsmodels": 2})


def format_race(name, rows=1_500_000):
    path, frame = Path(FOLDER.name, name), frame_of(*arrays(rows, 7)).select(pl.all().round(4))
    options = {"separator": ";", "decimal_comma": True} if "semicolon" in name else {}
    read = functools.partial(pl.read_csv, path, **options)
    if name.endswith(".parquet"):
        frame.write_parquet(path)
        read = functools.partial(pl.read_parquet, path)
    elif name.endswith(".gz"):
        frame.write_csv(path.with_suffix(""))
        with path.with_suffix("").open("rb") as plain, gzip.open(path, "wb", 1) as packed:
            shutil.copyfileobj(plain, packed)
    else:
        frame.write_csv(path, **options)
    peers = {"polars-ds report": lambda: by_polars_ds(read())}
    return Race(
        lambda: coef_with_errors(path, "y")[1:], peers, {"fastest": 2}, floor=("parsing", read)
    )


for name in ("comma.csv", "semicolon.csv", "comma.csv.gz", "table.parquet"):
    case(f"file of 1.5M x 7, {name}")(functools.partial(format_race, name))


@case("file to file, 5M rows with intervals, process")
def prediction_race():
    data, model, out = (Path(FOLDER.name, name) for name in ("new.csv", "model.json", "out.csv"))
    frame = frame_of(*arrays(5_000_000, 3)).select(pl.all().round(4))
    frame.write_csv(data)
    lineal.fit(frame.head(1000), "y").save(model)

    def written(*command):
        process(*command)
        return pl.scan_csv(out).head(100).collect()["upper"].to_numpy()

    peers = {"Polars, statsmodels": lambda: written(sys.executable, "-c", PREDICTING, data, out)}
    floor = (
        "reading, and writing five columns to disk",
        lambda: written(sys.executable, "-c", COPYING, data, out),
    )
    ours = functools.partial(written, COMMAND, "predict", model, data, "-o", out)
    return Race(ours, peers, {"fastest": 2}, floor=floor)
