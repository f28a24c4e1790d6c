"""A fit for each group. `lineal.fit` on the group's rows is the reference."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import lineal


def shops(rows=600):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    d["shop"], d["kind"] = rng.integers(4, size=rows), rng.choice([*"abc"], rows)
    d["w"], d["k"], d["t"] = rng.uniform(1, 9, rows), rng.integers(1, 4, rows), np.arange(rows)
    return d.assign(y=9 + d.x * d.shop / 4 + rng.normal(size=rows))


def agree(d, formula, source=None, client=None, **options):
    models = lineal.fit_each(source or d, formula, by="shop", client=client, **options)
    models.save(file := io.BytesIO())
    loaded, predicted = lineal.load(io.BytesIO(file.getvalue())), models.predict(d)
    assert_array_equal(loaded.predict(d), predicted)
    assert loaded.table().equals(models.table()) and repr(loaded) == repr(models)
    for row, key in enumerate(models):
        one = lineal.fit(own := d[d.shop == key], formula, **options)
        assert_allclose([models.coef[row], models.se[row]], [one.coef, one.se], rtol=2e-10)
        assert_allclose([loaded[key].coef, loaded[key].se], [one.coef, one.se], rtol=2e-10)
        assert_allclose([models.n[row], models.r2[row]], [one.n, one.r2], rtol=1e-9)
        assert_allclose(predicted[d.shop == key], one.predict(own), rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ 0 + x + offset(z)", {"weights": "w", "where": "z < 1"}),
        ("log(y) ~ x * kind + offset(z / 9)", {"counts": "k"}),
        ("y ~ x + I(2 * x) + shop + z", {}),
        ("y ~ I(kind == 'a') + kind + x", {"se": "hc0"}),
        ("y ~ x + kind", {"se": "hc3", "counts": "k"}),
        ("y ~ 0 + x + z", {"se": "hc1", "weights": "w"}),
        ("y ~ x + kind", {"penalty": lineal.Ridge(0.1)}),
        ("y ~ x + z", {"penalty": lineal.Lasso(0.05)}),
        ("y ~ x + z", {"penalty": lineal.Ridge()}),
        ("y ~ x + kind", {"cluster": "k"}),
        ("y ~ x | kind", {}),
        ("y ~ x", {"noise": "huber"}),
    ],
)
def test_as_single_fits(formula, options, tune):
    tune(group_piece_cells=1000)
    d = shops()
    d.loc[5, "x"] = np.nan
    agree(d, formula, **options)


@pytest.mark.parametrize("se", ["classical", "hc2"])
def test_hard_groups_in_pieces_of_a_file(se, tmp_path, tune):
    tune(piece_bytes=4000)
    d = shops()
    d.loc[d.shop == 0, "x"] += 1e7
    d.loc[d.shop == 1, "z"] *= 1e-130
    d.loc[d.shop == 2, "y"] = d.y * 1e-7 + d.x + d.z
    d.loc[d.index[d.shop == 3][0], "z"] = 1e4
    d.to_csv(path := tmp_path / "shops.csv", index=False)
    agree(d, "y ~ x + z", path, se=se)


def test_on_dask(tmp_path):
    (d := shops()).to_parquet(path := tmp_path / "shops.parquet", row_group_size=200)
    local = {"processes": True, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, **local) as cluster, Client(cluster) as client:
        agree(d, "log(y) ~ x + kind", path, client, se="hc1")


@pytest.mark.parametrize("options", [{}, {"se": "hac"}])
def test_groups_that_lack_something(options):
    d = shops()
    d.loc[0, "shop"], d.loc[1, ["shop", "y"]] = 4, (5, np.nan)
    some = d[~((d.shop == 0) & (d.kind == "a") | (d.shop == 1) & (d.kind == "c"))]
    with pytest.warns(lineal.LinealWarning, match="1 of 6 fits .'4'.: too few rows"):
        models = lineal.fit_each(some, "y ~ x + kind", by="shop", **options)
    known = [[0, 1, 0, 0], [1, 1, 1, 0], [1] * 4, [1] * 4, [0] * 4, [0] * 4]
    assert_array_equal(np.isfinite(models.coef), known)
    assert models.table()["note"].null_count() == 8
    assert_array_equal(np.isfinite(models.predict(d))[2:], d.index.isin(some.index)[2:])


def test_keys_keep_their_types():
    d = shops().assign(shop=lambda d: pd.Categorical(d.shop * 5))
    models = lineal.fit_each(d, "y ~ x", by=["shop", "kind"])
    assert models.keys == [(shop, kind) for shop in (0, 5, 10, 15) for kind in "abc"]
    assert models.table().dtypes[:2] == [pl.Int64, pl.String]
    own = d[(d.shop == 10) & (d.kind == "b")]
    assert_allclose(models.predict(own), lineal.fit(own, "y ~ x").predict(own))
    with pytest.warns(lineal.LinealWarning, match="not among the training rows"):
        assert np.isnan(models.predict({"x": 1, "shop": 7, "kind": "a"})).all()


def test_arrays_and_lags():
    d = shops()
    X, labels = d[["x", "z"]].to_numpy(), d.kind.to_numpy()
    models, own = lineal.fit_each(X, d.y.to_numpy(), by=labels), labels == "b"
    assert_allclose(models.predict(X, by=labels)[own], lineal.fit(X[own], d.y[own]).predict(X[own]))
    agree(d.assign(t=d.groupby("shop").cumcount()), "y ~ lag(x)", time="t")
