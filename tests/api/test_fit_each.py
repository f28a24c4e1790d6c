"""A fit for each group. `lineal.fit` on the group's rows is the reference."""

import base64
import datetime
import hashlib
import io
import json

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
        ("y ~ ns(x, knots=c(0, 1), Boundary.knots=c(-3, 3))", {}),
        ("y ~ x | z ~ I(z + w / 9)", {}),
        ("log(y) ~ x + kind", {"quantile": 0.7, "weights": "w"}),
        ("y ~ x + z", {"solver": lineal.SGD()}),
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


@pytest.mark.parametrize("options", [{}, {"se": "hc1"}, {"se": "hac"}, {"quantile": 0.6}])
def test_a_model_withholds_what_the_set_does(options):
    d = shops()
    d = d[(d.shop > 0) | (d.kind != "a")]
    with pytest.warns(lineal.LinealWarning, match="lacks a"):
        models = lineal.fit_each(d, "y ~ x + kind", by="shop", **options)
    one = lineal.fit(own := d[d.shop == 0], "y ~ x + kind", **options)
    models[0].save(file := io.BytesIO())
    for model in (models[0], lineal.load(io.BytesIO(file.getvalue()))):
        shared = [models.terms.index(term) for term in model.terms]
        assert_allclose([model.coef, model.se], [models.coef[0, shared], models.se[0, shared]])
        assert np.isnan(model["Intercept"].coef) and "lacks a baseline" in str(model)
        assert_allclose(model.predict(own), one.predict(own))
        assert_allclose(model.importance(own)["importance"], one.importance(own)["importance"])


def test_a_model_of_too_few_rows_has_no_coefficients():
    d = shops()
    d.loc[:1, "shop"] = 9
    with pytest.warns(lineal.LinealWarning, match="too few rows"):
        model = lineal.fit_each(d, "y ~ x + z", by="shop")[9]
    assert np.isnan(model.coef).all() and "Too few rows" in str(model)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_date_and_boolean_keys(suffix, tmp_path):
    d, days = shops(), [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)]
    d = d.assign(day=[days[shop] for shop in d.shop], large=d.k > 1)
    getattr(d, f"to_{suffix}")(path := tmp_path / f"shops.{suffix}", index=False)
    lineal.fit_each(path, "y ~ x", by=["day", "large"]).save(tmp_path / "fits.json")
    models = lineal.load(tmp_path / "fits.json")
    assert models.keys == [(day, large) for day in days for large in (False, True)]
    assert models.table().dtypes[:2] == [pl.Date, pl.Boolean]
    one = lineal.fit(d[own := (d.shop == 2) & d.large], "y ~ x")
    assert_allclose(models[days[2], True].se, one.se, rtol=1e-10)
    assert_allclose(models.predict(path)[own], one.predict(d[own]), rtol=1e-10)


@pytest.mark.parametrize("options", [{}, {"cluster": "t"}])
def test_means_and_knots_are_of_all_the_rows(options):
    d = shops()
    d.loc[::9, "z"] = np.nan
    models = lineal.fit_each(d, "y ~ ns(x, 2) + z", by="shop", missing="impute", **options)
    filled = d.assign(z=d.z.fillna(d.z.mean()), gap=d.z.isna() * 1.0)[own := d.shop == 1]
    spline = f"ns(x, knots=c({d.x.median()}), Boundary.knots=c({d.x.min()}, {d.x.max()}))"
    one = lineal.fit(filled, f"y ~ {spline} + z + gap", **options)
    assert_allclose([models.coef[1], models.se[1]], [one.coef, one.se], rtol=1e-9)
    assert_allclose(models.predict(d)[own], one.predict(filled), rtol=1e-9)


@pytest.mark.parametrize("options", [{"weights": "w"}, {"se": "hc1"}, {"quantile": 0.6}])
def test_each_target_of_each_group(options):
    d = shops()
    d.loc[::7, "z"] = np.nan
    fits = lineal.fit_each(d, "cbind(log(y), z) ~ x + kind", by="shop", **options)
    fits.save(file := io.BytesIO())
    models = lineal.load(io.BytesIO(file.getvalue()))
    assert models.keys == [(shop, target) for shop in range(4) for target in ("log(y)", "z")]
    predicted = models.predict(d)
    for row, (shop, target) in enumerate(models):
        one = lineal.fit(own := d[d.shop == shop], f"{target} ~ x + kind", **options)
        assert_allclose([models.coef[row], models.se[row]], [one.coef, one.se], rtol=2e-10)
        assert_allclose(predicted[d.shop == shop, row % 2], one.predict(own), rtol=1e-7)


def packed(*values, kind="<f8"):
    return base64.b64encode(np.array(values, kind).tobytes()).decode()


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved.update(count=5),
        lambda saved: saved.update(by=[]),
        lambda saved: saved.update(errors="hc1"),
        lambda saved: saved["terms"].reverse(),
        lambda saved: saved["arrays"].pop("triangle"),
        lambda saved: saved["arrays"].update(coef=packed(1, 2, 3)),
        lambda saved: saved["arrays"].update(residual_norm=packed(-1)),
        lambda saved: saved["arrays"].update(reason=packed(9, kind="<i8")),
        lambda saved: saved["by"][0].update(codes=packed(0, 1, 2, 9, kind="<u4")),
    ],
)
def test_a_damaged_file_is_refused(damage):
    lineal.fit_each(shops(), "y ~ x", by="shop").save(file := io.BytesIO())
    saved = json.loads(file.getvalue())
    envelope = {key: saved.pop(key) for key in ("format", "version", "sha256")}

    def signed():
        return {"sha256": hashlib.sha256(json.dumps(saved, sort_keys=True).encode()).hexdigest()}

    assert signed()["sha256"] == envelope["sha256"]
    damage(saved)
    texts = [json.dumps(envelope | checksum | saved).encode() for checksum in ({}, signed())]
    for text in (*texts, file.getvalue()[:-50]):
        with pytest.raises(lineal.LinealError, match="is damaged"):
            lineal.load(io.BytesIO(text))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": ["shop", "shop"]}, "by=.* names 'shop' twice"),
        ({"by": "shop", "cluster": ["x", "shop"]}, "cluster=.* by=.* 'shop'.* only one cluster"),
    ],
)
def test_a_column_cannot_make_the_groups_twice(options, message):
    table = {"shop": [*"aabb"], "x": [1, 2, 3, 4], "y": [1, 2, 6, 8]}
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit_each(table, "y ~ 0 + x", **options)
    labelled = lineal.fit_each(table, "y ~ 0 + x", by=table["shop"])
    np.testing.assert_allclose(labelled.coef, [[1], [2]])


def test_times_with_a_fixed_offset_are_keys():
    days = pd.date_range("2020", periods=4, tz="+05:30")
    d = shops().assign(t=lambda d: days[d.shop])
    models = lineal.fit_each(d, "y ~ x", by="t")
    assert models.keys == list(days)
    assert_allclose(models.coef, lineal.fit_each(d, "y ~ x", by="shop").coef)


def test_a_tilde_in_a_targets_name():
    models = lineal.fit_each(shops().rename(columns={"z": "a~b"}), "cbind(y, `a~b`) ~ x")
    assert models["a~b"].formula == "`a~b` ~ x"


def test_the_summary_says_what_is_lacking():
    d = shops()
    models = lineal.fit_each(d.assign(x=d.x.mask(d.shop == 0)), "y ~ x", by="shop")
    assert "no fit from 0 usable rows" in str(models) and "nan" not in str(models)
    models = lineal.fit_each(d, "y ~ x", by="shop", penalty=lineal.Ridge(1))
    assert "hold out no rows" in models.notes[-1] and "held out" in models[0].notes[-1]
