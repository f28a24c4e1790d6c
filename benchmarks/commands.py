"""Penalties, SGD and robust errors from a CSV file, as whole processes against a peer's script."""

import functools
import json
from pathlib import Path

import numpy as np

from benchmarks.files import COMMAND, FOLDER, PARSING, script
from benchmarks.harness import Race, case, process
from benchmarks.least_squares import arrays, frame_of

ROWS, WIDTH = 200_000, 20
FORMULA = "y ~ " + " + ".join(f"x{i}" for i in range(WIDTH))

# Each peer reads with Polars, which is quicker than pandas.
READING = """import sys, polars as pl
t = pl.read_csv(sys.argv[1])
X, y = t.drop("y", "g").to_numpy(), t["y"].to_numpy()
"""
LASSO = """from sklearn.linear_model import LassoCV
scale = X.std(axis=0)
print((LassoCV(cv=10).fit(X / scale, y).coef_ / scale).tolist())"""
SGD = """from sklearn.linear_model import SGDRegressor
print(SGDRegressor(penalty=None, max_iter=5, tol=None, random_state=0).fit(X, y).coef_.tolist())"""
STATSMODELS = """from statsmodels.regression.linear_model import OLS
from statsmodels.tools import add_constant
print(OLS(y, add_constant(X)).fit({}).bse[1:].tolist())"""
CLUSTERED = 'cov_type="cluster", cov_kwds={"groups": t["g"].to_numpy()}'
POLARS_DS = """import sys, polars as pl, polars_ds as pds
t = pl.read_csv(sys.argv[1]).drop("g")
report = pds.lin_reg_report(*t.columns[:-1], target="y", add_bias=True, std_err="hc3")
print(t.select(report).to_series().struct.field("hc3_se").to_list()[:-1])"""


@functools.cache
def table():
    path, groups = (
        Path(FOLDER.name, "commands.csv"),
        np.random.default_rng(1).integers(0, 999, ROWS),
    )
    frame_of(*arrays(ROWS, WIDTH)).with_columns(g=groups).write_csv(path, float_precision=4)
    return path


def race(flags, field, peers, tolerance=1e-6):
    def ours():
        report = process(COMMAND, "fit", table(), FORMULA, "--json", *flags.split())
        return json.loads(report)[field][1:]

    peers = {name: script(text, table()) for name, text in peers.items()}
    floor = "importing NumPy and Polars, and parsing", script(PARSING, table())
    return Race(ours, peers, {"fastest": 2}, tolerance, floor)


@case("command: lasso with alpha chosen, 200k x 20, process")
def lasso():
    return race("--penalty lasso", "coef", {"LassoCV": READING + LASSO}, 1e-2)


@case("command: 5 epochs of SGD, 200k x 20, process")
def sgd():
    return race("--solver sgd --epochs 5", "coef", {"SGDRegressor": READING + SGD}, 0.05)


@case("command: HC3 errors, 200k x 20, process")
def hc3():
    statsmodels = READING + STATSMODELS.format('cov_type="HC3"')
    return race("--se hc3", "se", {"polars-ds": POLARS_DS, "statsmodels": statsmodels})


@case("command: clustered errors, 200k x 20, process")
def clustered():
    return race("--cluster g", "se", {"statsmodels": READING + STATSMODELS.format(CLUSTERED)})
