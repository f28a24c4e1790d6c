"""Rows meet the rows that the user meant, in every pass and from every source."""

import tempfile
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError, LinealWarning
from lineal.sklearn import LinearRegression

N = 600
rng = np.random.default_rng(0)
D = pd.DataFrame({"x": rng.normal(size=N), "w": rng.uniform(1, 2, N), "g": np.arange(N) % 30})
D["y"] = 2 * D.x + rng.normal(size=N)
MOVED = D.sort_values("x")
LINE = np.polyfit(D.x, D.y, 1)[::-1]


def model(**options):
    return lineal.fit(D, "y ~ x", **options)


CALLS = {
    "y": lambda d: lineal.fit(d[["x"]], D.y),
    "frame of y": lambda d: lineal.fit(d[["x"]], D[["y"]]),
    "weights": lambda d: lineal.fit(d, "y ~ x", weights=D.w),
    "cluster": lambda d: lineal.fit(d, "y ~ x", cluster=D.g),
    "groups": lambda d: lineal.cross_validate(d, "y ~ x", groups=D.g),
    "beside an array": lambda d: lineal.fit(d[["x"]].to_numpy(), d.y, weights=D.w),
    "dict": lambda d: lineal.fit({"x": d.x, "y": D.y}, "y ~ x"),
    "accumulator": lambda d: lineal.Accumulator().add(d[["x"]], D.y),
    "check": lambda d: model().check(d[["x"]], y=D.y),
    "diagnostics": lambda d: model().diagnostics(d[["x"]], y=D.y),
    "intervals": lambda d: model(weights="w").intervals(d, weights=D.w),
    "predict": lambda d: lineal.fit(D, "y ~ x + w").predict({"x": d.x, "w": D.w}),
    "dask": lambda d: lineal.fit(dd.from_pandas(d[["x"]], 2, sort=False), D.y),
    "dask y": lambda d: model().check(d[["x"]], y=dd.from_pandas(D.y, 2)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_indexes(call):
    with pytest.raises(LinealError, match=r"index.*another order.*\.loc.*\.to_numpy"):
        call(MOVED)
    with pytest.warns(LinealWarning, match="by position"):
        call(D.set_axis(D.index + 1))
    with warnings.catch_warnings():
        warnings.simplefilter("error", LinealWarning)
        call(D.set_axis(pd.Index(list(D.index), dtype="Int64")))


def test_the_remedies_work():
    assert_allclose(lineal.fit(MOVED[["x"]], D.y.loc[MOVED.index]).coef, LINE)
    by_position = np.polyfit(MOVED.x, D.y, 1)[::-1]
    assert_allclose(lineal.fit(MOVED[["x"]], D.y.to_numpy()).coef, by_position)
    assert_allclose(LinearRegression().fit(MOVED[["x"]], D.y).coef_, by_position[1:])


@pytest.mark.parametrize("keys", [["g"], ["g", "w"]])
def test_repeated_labels_and_several_levels(keys):
    with pytest.raises(LinealError, match="another order"):
        lineal.fit(MOVED.set_index(keys)[["x"]], D.set_index(keys).y)
    with pytest.warns(LinealWarning, match="by position"):
        assert_allclose(lineal.fit(D[["x"]], D.set_index(keys).y).coef, LINE)


LONG = [None if g == 3 else 1_500_000_000_000_000_000 + g for g in D.g.tolist()]


@pytest.mark.parametrize(
    "ids",
    [
        np.ma.masked_equal(D.g.to_numpy(), 3),
        np.ma.masked_equal(D.g.to_numpy().astype(str), "3"),
        pd.array(LONG, "Int64"),
        pd.Series(LONG, dtype="UInt64"),
        pd.Series(LONG, dtype="int64[pyarrow]"),
        pd.Series(LONG, dtype="Int64").astype("category"),
        pd.Series(LONG, dtype="Int64").to_frame(),
        pl.Series(LONG),
        pa.array(LONG),
        [np.nan if each is None else each for each in LONG],
    ],
)
def test_clusters_with_gaps(ids):
    wanted = lineal.fit(D[D.g != 3], "y ~ x", cluster="g")
    for found in (model(cluster=ids), lineal.fit(D[["x"]].to_numpy(), D.y, cluster=ids)):
        assert found.n == wanted.n
        assert_allclose(found.se, wanted.se)
    with pytest.raises(LinealError, match="group"):
        lineal.cross_validate(D, "y ~ x", groups=ids)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_dask_columns_persisted_apart(tmp_path, kind):
    for part in range(6):
        getattr(D[100 * part :][:100], f"to_{kind}")(tmp_path / f"{part}.{kind}", index=False)
    frame = getattr(dd, f"read_{kind}")(tmp_path / f"*.{kind}")
    X, y, w = dask.persist(frame[["x"]], frame.y, frame.w)
    assert_allclose(lineal.fit(X, y, weights=w).coef, model(weights="w").coef)
    for target in (frame.y, y, y.repartition(npartitions=1), da.from_array(D.y.to_numpy(), 77)):
        assert_allclose(lineal.fit(frame[["x"]], target).coef, LINE)


def test_dask_columns_that_cannot_be_paired():
    X, y = dd.from_pandas(MOVED[["x"]], 3, sort=False), dd.from_pandas(D.y, 4)
    with pytest.raises(LinealError, match=r"index.*to_dask_array"):
        lineal.fit(X, y)
    assert_allclose(lineal.fit(X, y.to_dask_array()).coef, np.polyfit(MOVED.x, D.y, 1)[::-1])
    with pytest.raises(LinealError, match="each of the 600 rows"):
        lineal.fit(X, dd.from_pandas(D.y[1:], 3))


def test_a_masked_dask_cluster():
    cluster = da.ma.masked_equal(da.from_array(D.g.to_numpy(), 250), 3)
    wanted = lineal.fit(D[D.g != 3], "y ~ x", cluster="g")
    for X in (dd.from_pandas(D[["x"]], 2), da.from_array(D[["x"]].to_numpy(), 100)):
        assert_allclose(lineal.fit(X, D.y.to_numpy(), cluster=cluster).se, wanted.se)


def test_a_dask_frame_whose_order_changes():
    frame = dd.from_pandas(D, 3).map_partitions(lambda part: part.sample(frac=1), meta=D[:0])
    assert_allclose(lineal.fit(frame[["x"]], frame.y).coef, LINE)
    for call in (
        lambda d: lineal.cross_validate(d, "y ~ x"),
        lambda d: lineal.fit(d, "y ~ x", penalty=lineal.Lasso()),
        lambda d: lineal.fit(d[["x"]], d.y.compute().to_numpy()),
        lambda d: model().check(d, y=d.y.compute().to_numpy()),
    ):
        with pytest.raises(LinealError, match="persist"):
            call(frame)
        call(frame.persist())


def restless(frame, runs):
    """A query that shuffles its rows anew in each run, and lists what it gave."""

    def shuffled(rows):
        runs.append(rows.sample(fraction=1, shuffle=True, seed=len(runs)))
        return runs[-1]

    return pl.DataFrame(frame).lazy().map_batches(shuffled, projection_pushdown=False)


@pytest.mark.parametrize("options", [{}, {"groups": "g"}, {"penalty": lineal.Lasso(folds=3)}])
def test_folds_of_a_query_whose_order_changes(options, tmp_path, monkeypatch, tune):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tune(stream_rows=250, stream_cells=1)
    runs, table = [], D.assign(k=pd.Categorical(list("abc") * 200))
    found = lineal.cross_validate(restless(table, runs), "y ~ x + k", 3, **options)
    scores = [lineal.cross_validate(run, "y ~ x + k", 3, **options).rmse for run in runs]
    assert np.isclose(scores, found.rmse, rtol=1e-10).any()
    assert not list(tmp_path.iterdir())


def test_a_total_in_a_query_whose_order_changes():
    table = D[:40].assign(y=D.y + 20, name=list("ab") * 20)
    table.loc[40] = {**table[["x", "w", "g", "y"]].sum(), "name": "Total"}
    with pytest.raises(LinealError, match="'Total'"):
        lineal.fit(restless(table, []), "y ~ w")


def test_arrays_beside_a_query():
    y, steady = D.y.to_numpy(), pl.DataFrame(D).lazy()
    assert_allclose(lineal.fit(steady.select("x"), y).coef, LINE)
    assert_allclose(model().diagnostics(steady, y=y)["residual"], y - model().predict(D))
    with pytest.raises(LinealError, match="another order"):
        lineal.fit(restless(D[["x"]], []), y)
    with pytest.raises(LinealError, match="another order"):
        model().check(restless(D, []), y=y)


def test_bfloat16_aliases():
    import torch

    X = torch.tensor(np.c_[D.x, D.w, 0.3 * D.x + 0.7 * D.w]).bfloat16()
    y = D.y.to_numpy()
    for found in (
        lineal.fit(X, y),
        lineal.fit(X, y, missing="impute"),
        lineal.Accumulator().add(X[:300], y[:300]).add(X[300:], y[300:]).fit(),
    ):
        assert np.isnan(found.coef).tolist() == [False, False, False, True]
        assert_allclose(found.coef[:3], lineal.fit(X[:, :2].double(), y).coef)
    honest = torch.tensor(rng.normal(size=(N, 50))).bfloat16()
    assert_allclose(lineal.fit(honest, y).se, lineal.fit(honest.double(), y).se)


@pytest.mark.parametrize("dtype", ["Sparse[float32]", "halffloat[pyarrow]", "bfloat16"])
def test_aliases_among_narrow_columns(dtype):
    import torch

    total = (0.3 * D.x + 0.7 * D.w).astype("float32")
    narrow = torch.tensor(total).bfloat16() if dtype == "bfloat16" else total.astype(dtype)
    data, formula = {"x": D.x, "w": D.w, "total": narrow, "y": D.y}, "y ~ x + w + total"
    for found in (lineal.fit(data, formula), lineal.Accumulator(formula).add(data).fit()):
        assert np.isnan(found.coef).tolist() == [False, False, False, True]


def test_losses_of_series_in_another_order():
    with pytest.raises(LinealError, match="another order"):
        lineal.squared_loss(MOVED.y, D.y)
