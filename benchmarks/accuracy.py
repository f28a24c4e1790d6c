"""Correct digits of the worst coefficient, by exact arithmetic: python -m benchmarks.accuracy."""

import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars_ds
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import lineal
from benchmarks.harness import process
from benchmarks.least_squares import frame_of
from tests.exact import exact_fit, with_ones

ROWS = 2000
LM = """m <- matrix(readBin(commandArgs(TRUE), "double", 1e6), {rows})
cat(sprintf("%.17g", coef(lm(m[, 1] ~ m[, -1]))))"""


def designs(rng):
    Z = rng.standard_normal((ROWS, 4))
    yield "independent columns", Z, 1
    yield "a close fit, noise 1e-8", Z, 1e-8
    yield "units from 1e-9 to 1e9", Z * [1e-9, 1e-3, 1e3, 1e9], 1
    yield "an hour of Unix seconds", Z * [1000, 1, 1, 1] + [1.7e9, 0, 0, 0], 1
    yield "columns that agree to 5 digits", Z[:, :1] + 1e-5 * Z, 1
    yield "columns that agree to 9 digits", Z[:, :1] + 1e-9 * Z, 1
    yield "a cubic in the year", rng.uniform(1990, 2020, (ROWS, 1)) ** [1, 2, 3], 1
    yield "powers 1 to 10", rng.uniform(-9, -3, (ROWS, 1)) ** np.arange(1, 11), 1


def by_r(X, y):
    with tempfile.TemporaryDirectory() as folder:
        np.vstack([y, X.T]).tofile(path := Path(folder, "columns"))
        found = process("Rscript", "-e", LM.format(rows=ROWS).replace("\n", "; "), path)
    return [float(cell.replace("NA", "nan")) for cell in found.split()]


def by_sklearn(X, y):
    model = LinearRegression().fit(X, y)
    return [model.intercept_, *model.coef_]


def by_polars_ds(X, y):
    frame = frame_of(X, y)
    regression = polars_ds.lin_reg(*frame.columns[:-1], target="y", add_bias=True)
    found = frame.select(regression).item()
    return [] if found is None else np.roll(found.to_numpy(), 1)


ENTRANTS = {
    "lineal": lambda X, y: lineal.fit(X, y).coef,
    **({"R's lm": by_r} if shutil.which("Rscript") else {}),
    "statsmodels": lambda X, y: sm.OLS(y, with_ones(X)).fit().params,
    "scikit-learn": by_sklearn,
    "polars-ds": by_polars_ds,
}


def digits(found, coef, se):
    if not len(found):
        return "no answer"
    if np.isnan(found).any():
        return "drops a term"
    error = np.max(np.abs(found - coef) / np.maximum(np.abs(coef), se))
    return f"{max(0, -np.log10(max(error, 1e-16))):.1f}"


def main():
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    print("| Design |", " | ".join(ENTRANTS), "|")
    for name, X, noise in designs(rng):
        y = 1 + ((X - X.mean(axis=0)) / X.std(axis=0)).sum(axis=1)
        y += noise * rng.standard_normal(ROWS)
        exact = exact_fit(with_ones(X), y)
        cells = (digits(np.array(fit(X, y)), *exact) for fit in ENTRANTS.values())
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
