"""Every source with every solver, penalty, noise and error type works, or is refused up front."""

import itertools

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from scipy import sparse

import lineal

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 2))
Y = X @ [2.0, -3.0] + 4 + 0.1 * RNG.normal(size=240)
GROUPS = np.arange(240) % 40
TABLE = pl.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "y": Y, "g": GROUPS})

SOLVERS = [None, lineal.SGD()]
PENALTIES = [None, lineal.Ridge(1e-3), lineal.Lasso(folds=3)]
NOISES = ["gaussian", "huber", "laplace"]
ERRORS = ["classical", "hc3", "cluster"]


def source(kind, folder):
    if kind in ("array", "sparse"):
        return (X if kind == "array" else sparse.csr_array(X)), Y, GROUPS
    TABLE.write_csv(folder / "t.csv")
    TABLE.write_parquet(folder / "t.parquet")
    data = {
        "polars": TABLE,
        "lazy": TABLE.lazy(),
        "pandas": TABLE.to_pandas(),
        "arrow": TABLE.to_arrow(),
        "csv": folder / "t.csv",
        "parquet": folder / "t.parquet",
        "dask": dd.from_pandas(TABLE.to_pandas(), 2),
    }
    return data[kind], "y ~ x1 + x2", "g"


def reason_to_refuse(kind, solver, penalty, noise, errors):
    if errors != "classical" and (solver or penalty or noise != "gaussian"):
        return "standard errors"
    if penalty and noise != "gaussian":
        return "squared loss"
    return "Dask" if kind == "dask" and (solver or noise != "gaussian") else None


@pytest.mark.parametrize(
    "kind", ["array", "sparse", "polars", "lazy", "pandas", "arrow", "csv", "parquet", "dask"]
)
def test_grid(kind, tmp_path):
    data, target, groups = source(kind, tmp_path)
    for choice in itertools.product(SOLVERS, PENALTIES, NOISES, ERRORS):
        solver, penalty, noise, errors = choice
        options = {"solver": solver, "penalty": penalty, "noise": noise}
        options |= {"cluster": groups} if errors == "cluster" else {"se": errors}
        if reason := reason_to_refuse(kind, *choice):
            with pytest.raises(lineal.LinealError, match=reason):
                lineal.fit(data, target, **options)
            continue
        model = lineal.fit(data, target, **options)
        np.testing.assert_allclose(model.coef, [4, 2, -3], atol=0.03, err_msg=str(choice))
        assert not any("converge" in note for note in model.notes), choice
        model.save(tmp_path / "model.json")
        loaded = lineal.load(tmp_path / "model.json")
        assert str(loaded) == str(model)
        assert loaded.intervals(data).equals(model.intervals(data)), choice
        if errors == "classical" and kind in ("array", "sparse", "csv"):
            assert 0.08 < lineal.cross_validate(data, target, 2, **options).rmse < 0.12, choice
