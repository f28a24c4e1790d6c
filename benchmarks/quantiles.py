"""Quantile 0.9. lineal and statsmodels also find standard errors, and quantreg does not."""

import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

import lineal
from benchmarks.harness import Race, Timed, case, process

_QUANTREG = """
suppressMessages(library(quantreg)); given <- commandArgs(TRUE)
A <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), ncol = as.integer(given[2]))
X <- A[, -1]; y <- A[, 1]
seconds <- Inf
for (i in 1:3) seconds <- min(seconds, system.time(
  fit <- suppressWarnings(rq.fit(X, y, 0.9, method = "pfn")))[["elapsed"]])
cat(seconds, sprintf("%.17g", fit$coefficients))
"""
TARGETS = {
    "normal": lambda X, noise: X.sum(axis=1) + noise,
    "skewed": lambda X, noise: X.sum(axis=1) + np.exp(2 * noise),
    "uneven spread": lambda X, noise: X.sum(axis=1) + np.exp(X[:, 0]) * noise,
    "tied": lambda X, noise: (X.sum(axis=1) / 20 + noise).round(),
}


def quantreg(A, y):
    with tempfile.TemporaryDirectory() as folder:
        np.vstack([y, A.T]).tofile(path := Path(folder, "rows"))
        script = Path(folder, "fit.R")
        script.write_text(_QUANTREG)
        seconds, *coef = map(float, process("Rscript", script, path, A.shape[1] + 1).split())
    return Timed(seconds, coef)


def race(rows, width, kind="normal", levels=0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    y = TARGETS[kind](X, rng.normal(size=rows))
    data, A = (X, y), sm.add_constant(X)
    if levels:
        codes = rng.integers(0, levels, rows)
        data = pd.DataFrame({"x": X[:, 0], "g": pd.Categorical(codes), "y": y}), "y ~ x + g"
        A = np.c_[A, np.eye(levels)[codes, 1:]]
    peers = {}
    if shutil.which("Rscript") and A.size < 3e6:  # larger ones take it many seconds
        peers["quantreg's pfn"] = functools.cache(lambda: quantreg(A, y))  # R does the repeating
    if A.size < 3e6 and kind == "normal":
        peers["statsmodels"] = lambda: sm.QuantReg(y, A).fit(0.9).params
    targets = {"quantreg's pfn": 2} | ({"statsmodels": 25} if rows == 200_000 else {})
    return Race(lambda: lineal.fit(*data, quantile=0.9).coef, peers, targets, 1e-2)


for kind in TARGETS:
    case(f"quantiles: 200k x 10, {kind}")(functools.partial(race, 200_000, 10, kind))
for name, shape in {
    "2,000 x 5": (2000, 5),
    "5M x 10": (5_000_000, 10),
    "50k x 100": (50_000, 100),
}.items():
    case(f"quantiles: {name}")(functools.partial(race, *shape))
case("quantiles: 200k rows, 50 levels")(functools.partial(race, 200_000, 1, levels=50))
