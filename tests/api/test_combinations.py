"""Every source with every solver, penalty, noise and error type works, or is refused up front."""

import importlib.util
import itertools

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from scipy import sparse

import lineal
import lineal.sklearn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 2))
Y = X @ [2.0, -3.0] + 4 + 0.1 * RNG.normal(size=240)
GROUPS = np.arange(240) % 40
TABLE = pl.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "y": Y, "g": GROUPS})

SOLVERS = [None, lineal.SGD()]
PENALTIES = [None, lineal.Ridge(1e-3), lineal.Lasso(folds=3), lineal.ElasticNet(1e-3)]
NOISES = ["gaussian", "huber", "laplace"]
ERRORS = ["classical", "hc0", "hc1", "hc2", "hc3", "cluster"]
ARRAYS = ["array", "sparse", "tensor", "dask array"]
TABLES = ["dict", "polars", "lazy", "pandas", "arrow", "csv", "parquet", "excel", "dask frame"]


def source(kind, folder):
    if kind == "tensor":
        return pytest.importorskip("torch").tensor(X), Y, GROUPS
    if kind == "dask array":
        return da.from_array(X, (120, 2)), da.from_array(Y, 120), da.from_array(GROUPS, 120)
    if kind in ARRAYS:
        return (X if kind == "array" else sparse.csr_array(X)), Y, GROUPS
    TABLE.write_csv(folder / "t.csv")
    TABLE.write_parquet(folder / "t.parquet")
    TABLE.write_excel(folder / "t.xlsx")
    data = {
        "dict": TABLE.to_dict(as_series=False),
        "polars": TABLE,
        "lazy": TABLE.lazy(),
        "pandas": TABLE.to_pandas(),
        "arrow": TABLE.to_arrow(),
        "csv": folder / "t.csv",
        "parquet": folder / "t.parquet",
        "excel": folder / "t.xlsx",
        "dask frame": dd.from_pandas(TABLE.to_pandas(), 2),
    }
    return data[kind], "y ~ x1 + x2", "g"


def reason_to_refuse(kind, solver, penalty, noise, errors):
    if errors != "classical" and (solver or penalty or noise != "gaussian"):
        return "standard errors"
    if penalty and noise != "gaussian":
        return "squared loss"
    return "Dask" if "dask" in kind and (solver or noise != "gaussian") else None


def choices():
    yield from itertools.product(SOLVERS, PENALTIES, NOISES, ERRORS)
    if importlib.util.find_spec("torch"):  # its steps are slow, so it meets each option once
        solver = lineal.SGD(engine="torch", batch_size=60)
        yield from ((solver, penalty, "gaussian", "classical") for penalty in PENALTIES)
        yield from ((solver, None, noise, "classical") for noise in NOISES[1:])
        yield from ((solver, None, "gaussian", errors) for errors in ERRORS[1:])


@pytest.mark.parametrize("kind", ARRAYS + TABLES)
def test_grid(kind, tmp_path):
    data, target, groups = source(kind, tmp_path)
    for choice in choices():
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
        if errors == "classical" and (solver is None or solver.engine == "native"):
            assert 0.08 < lineal.cross_validate(data, target, 2, **options).rmse < 0.12, choice


def readers(X, y, w):
    """A few numbers from each thing that reads blocks."""
    for options in [
        {"penalty": lineal.Ridge(0.1)},
        {"penalty": lineal.Lasso(folds=3)},
        {"noise": "huber"},
        {"noise": "laplace"},
        {"se": "hc3"},
        {"cluster": GROUPS},
    ]:
        model = lineal.fit(X, y, weights=w, **options)
        tied = options.get("noise") == "laplace"  # on indicators, many fits are as good
        yield model.estimate.settings["objective"] if tied else [*model.coef, *model.se, model.r2]
        yield lineal.cross_validate(X, y, 2, weights=w, **options).rmse
    for penalty in (None, lineal.Ridge(0.1)):
        yield lineal.cross_validate(X, y, "loo", weights=w, penalty=penalty).rmse
        yield lineal.Accumulator().add(X, y, weights=w).add(X[:50], y[:50]).fit(penalty).coef
    if not np.isnan(y).any():
        for name in ("LinearRegression", "RidgeCV", "LassoCV"):
            yield getattr(lineal.sklearn, name)().fit(X, y, w).coef_


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, bool])
def test_sparse_blocks_give_the_dense_answer(dtype, large, tune):
    rng = np.random.default_rng(1)
    dense = rng.uniform(1, 100, (240, 20)) * (rng.random((240, 20)) < [0.8, *[0.1] * 19])
    dense, w = dense.astype(dtype), None
    y = dense @ rng.normal(size=20) + rng.normal(size=240)
    if dtype in (np.float32, np.int8):
        w = rng.uniform(-0.1, 2, 240).clip(0)
    if dtype == np.float32:
        dense[::31, 2] = y[5::47] = np.nan
    expected = list(readers(dense, y, w))
    if large:
        tune(compiled_cells=0)
    for found, wanted in zip(readers(sparse.csr_matrix(dense), y, w), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-9)
