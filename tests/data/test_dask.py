"""On a real cluster of two worker processes, every result is the single-process one."""

import gzip
import json
import os

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from exact import assert_digits, exact_fit, with_ones
from numpy.testing import assert_allclose

import lineal
from lineal.cli.commands import app
from lineal.execution.dask import Cluster

N = 1200
FORMULA = "y ~ x * g + z"


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(autouse=True)
def small_shares(monkeypatch, tune, tmp_path):
    tune(share_bytes=25_000)
    monkeypatch.chdir(tmp_path)


def table(rows=N):
    """Each stretch of rows has a level of its own."""
    rng, i = np.random.default_rng(0), np.arange(rows)
    x, z, level = rng.normal(size=rows), rng.normal(size=rows), i * 4 // rows
    return pd.DataFrame(
        {
            "y": 2 * x - z + level + rng.normal(size=rows),
            "x": x,
            "z": np.where(i % 50 == 3, np.nan, z + 1000),
            "g": np.array(["d", "b", "c", "a"])[level],
            "firm": i // 7 % 40,
            "w": rng.integers(0, 9, rows) / 2,
        }
    )


def partitions(*frames):
    return dd.from_delayed([dask.delayed(f) for f in frames], frames[-1][:0], verify_meta=False)


def written(frame, name="d.csv"):
    frame.to_csv(name, index=False)
    return name


def assert_same(found, wanted):
    assert (found.terms, found.n, found.notes) == (wanted.terms, wanted.n, wanted.notes)
    for name in ("coef", "se", "r2", "loss"):
        assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-9, atol=1e-12)
    assert (found.alpha or 0) == pytest.approx(wanted.alpha or 0, rel=1e-10)


def same_refusal(client, data, formula, message):
    with pytest.raises(lineal.LinealError, match=message) as alone:
        lineal.fit(data, formula)
    with pytest.raises(lineal.LinealError) as spread_out:
        lineal.fit(data, formula, client=client)
    assert str(spread_out.value) == str(alone.value)


@pytest.mark.parametrize("connected", [True, False])
def test_arrays(client, connected):
    rng, options = np.random.default_rng(1), {"client": client if connected else None}
    X, w, groups = rng.normal(size=(N, 3)), rng.uniform(1, 3, N), np.arange(N) % 30
    y = X @ [1, 2, 3] + rng.normal(size=N)
    X += [1e9, 0, -1e5]
    lazy_X, lazy_y = da.from_array(X, ((0, 500, 0, 1, 699), 2)), da.from_array(y, 333)
    model = lineal.fit(lazy_X, lazy_y, weights=da.from_array(w, 700), **options)
    assert_digits(model, exact_fit(with_ones(X), y, w))
    assert_allclose(model.predict(lazy_X, **options), model.predict(X), rtol=1e-9, atol=1e-9)
    X[5, 1] = np.nan
    assert_same(
        lineal.fit(da.from_array(X, 500), y, cluster=da.from_array(groups, 400), **options),
        lineal.fit(X, y, cluster=groups),
    )
    assert_same(
        lineal.fit(da.from_array(X, 500), lazy_y[:, None], intercept=False, **options),
        lineal.fit(X, y, intercept=False),
    )


def test_arrays_large_enough_for_the_compiled_kernels(client):
    rng = da.random.default_rng(2)
    X = rng.normal(size=(60_000, 50), chunks=(20_000, 50))
    y = X @ np.arange(1, 51) + 5 + rng.normal(size=60_000, chunks=20_000)
    y[:9000] = np.nan  # a whole part of the first block
    assert_same(lineal.fit(X, y, client=client), lineal.fit(*dask.compute(X, y)))


def test_bad_arrays(client):
    X = np.random.default_rng(1).normal(size=(100, 2))
    y, lazy = X[:, 0].copy(), da.from_array(X, 30)
    for target in (y[1:], da.from_array(y[1:]), lazy):
        with pytest.raises(lineal.LinealError, match="each row"):
            lineal.fit(lazy, target, client=client)
    with pytest.raises(lineal.LinealError, match="does not go with Dask"):
        lineal.fit(lazy, y, noise="huber", client=client)
    X[64, 1] = np.inf
    with pytest.raises(lineal.LinealError, match=r"partition 2, row 4 .*'x2'.*infinite"):
        lineal.fit(da.from_array(X, 30), y, client=client)


def test_the_last_row_of_an_array_is_never_a_total(client):
    X = np.random.default_rng(1).uniform(size=(50, 2))
    X[-1] = X[:-1].sum(axis=0)
    y = np.arange(50.0) % 7
    assert_same(lineal.fit(da.from_array(X, 20), y, client=client), lineal.fit(X, y))


@pytest.mark.parametrize("kind", ["csv", "gzip", "parquet", "list", "frame"])
def test_sources(client, kind):
    frame = table()
    data = written(frame)
    if kind == "gzip":
        with gzip.open(data := "d.csv.gz", "wt") as file:
            frame.to_csv(file, index=False)
    elif kind == "parquet":
        frame.to_parquet(data := "d.parquet", row_group_size=100)
    elif kind == "list":
        frame[900:].to_parquet("c.parquet")
        data = [written(frame[:0], "a.csv"), written(frame[:900], "b.csv"), "c.parquet"]
    elif kind == "frame":
        data = partitions(frame[:0], frame[:300], frame[:0], frame[300:301], frame[301:])
    model, whole = lineal.fit(data, FORMULA, client=client), lineal.fit(frame, FORMULA)
    assert_same(model, whole)
    assert_allclose(model.predict(data, client=client), whole.predict(frame), atol=1e-9)
    found, wanted = model.intervals(data, client=client), whole.intervals(frame)
    assert_allclose(found.drop("note"), wanted.drop("note"), atol=1e-9)
    assert found["note"].equals(wanted["note"])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y", {"weights": "w"}),
        ("y ~ bs(x, 5) + poly(w, 2) + scale(z) + factor(firm)", {}),
        (FORMULA, {"missing": "impute", "weights": np.arange(N) % 3}),
        (FORMULA, {"se": "hc3", "weights": "w"}),
        (FORMULA, {"cluster": "firm"}),
        (FORMULA, {"penalty": lineal.Ridge(0.1)}),
        (FORMULA, {"penalty": lineal.Lasso(folds=3)}),
    ],
)
@pytest.mark.parametrize("kind", ["csv", "frame"])
def test_options(client, kind, formula, options):
    frame = table()
    data = written(frame) if kind == "csv" else partitions(frame[:0], frame[:500], frame[500:])
    model = lineal.fit(data, formula, client=client, **options)
    assert_same(model, lineal.fit(frame, formula, **options))


@pytest.mark.parametrize(
    ("formula", "options"),
    [(FORMULA, {}), (FORMULA, {"groups": "firm"}), ("y ~ ns(x, 3) + g", {"weights": "w"})],
)
def test_cross_validation(client, formula, options):
    path = written(table())
    found = lineal.cross_validate(path, formula, folds=3, client=client, **options)
    wanted = lineal.cross_validate(path, formula, folds=3, **options)
    assert_allclose([found.rmse, found.r2], [wanted.rmse, wanted.r2], rtol=1e-10)


def test_a_first_partition_that_misses_its_labels(client):
    frame = table()
    frame.loc[:99, "g"] = None
    found = lineal.fit(partitions(frame[:100], frame[100:]), FORMULA, client=client)
    assert_same(found, lineal.fit(frame, FORMULA))
    with pytest.raises(lineal.LinealError, match="no usable rows"):
        lineal.fit(partitions(frame[:0], frame[:0]), FORMULA, client=client)


def test_a_frame_with_series_beside_it_and_categories(client):
    frame = table().astype({"g": pd.CategoricalDtype(list("cadb"))})
    lazy = dd.from_pandas(frame, npartitions=11)
    assert_same(
        lineal.fit(lazy[["x", "g"]], lazy["y"], weights=lazy["w"], client=client),
        lineal.fit(frame[["x", "g"]], frame["y"], weights=frame["w"]),
    )


def test_categories_that_each_partition_finds_for_itself(client):
    frame, kinds = table().assign(k=12 - np.arange(N) // 200), {"g": "category", "k": "category"}
    lazy = dd.from_pandas(frame, npartitions=4).astype(kinds)
    found = lineal.fit(lazy, "y ~ g + x:k", client=client)
    assert_same(found, lineal.fit(frame.astype(kinds), "y ~ g + x:k"))


def test_columns_of_other_shapes_and_types():
    frame = table()
    lazy, y = dd.from_pandas(frame, npartitions=3), frame["y"].to_numpy()
    for target in (da.from_array(y, 500), lazy[["y"]]):
        assert_same(lineal.fit(lazy[["x"]], target), lineal.fit(frame[["x"]], y))
    signs = frame[["x"]].to_numpy() > 0
    assert_same(lineal.fit(da.from_array(signs, 500), y), lineal.fit(signs, y))
    for data, target in [(lazy["x"], y), (lazy[["x"]], da.from_array(y[1:])), (lazy, lazy)]:
        with pytest.raises(lineal.LinealError, match="shape"):
            lineal.fit(data, target)


def test_decimal_commas_that_only_a_later_share_shows(client, tune):
    frame = table()[["y", "x", "firm"]]
    frame.loc[:1000, "x"] = frame["x"][:1001].round()
    frame.to_csv("d.csv", sep=";", decimal=",", float_format="%.15g", index=False)
    tune(piece_bytes=4096)
    tune(share_bytes=10_000)
    found, wanted = lineal.fit("d.csv", "y", client=client), lineal.fit("d.csv", "y")
    assert_same(found, wanted)
    assert found.design.types == wanted.design.types


def test_labels_that_differ_in_case_between_partitions(client):
    frame = table()
    frame.loc[1100:, "g"] = "D"
    same_refusal(client, written(frame), FORMULA, "line 1102")


def test_quoted_line_breaks_across_a_cut(client):
    frame = table(300).assign(remark='so\n1,2,3,a,5,6,""\n' * 20)
    found = lineal.fit(written(frame), FORMULA, client=client)
    assert_same(found, lineal.fit(frame, FORMULA))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,oops,3,a,5,6", "d.csv, line 1101.*oops"),
        ("1,inf,3,a,5,6", "d.csv, line 1101.*inf"),
        ("1,2,3,a,5,6,7", "d.csv, line 1101 has too many fields"),
        ('1,2,3,"a,5,6', "d.csv, line 1101.*quote"),
    ],
)
def test_bad_input_names_its_file_and_line(client, row, message, tmp_path):
    lines = table().to_csv(index=False).splitlines()
    lines[1100] = row
    (tmp_path / "d.csv").write_text("\n".join(lines))
    same_refusal(client, [written(table(), "good.csv"), "d.csv"], FORMULA, message)


def test_knots_that_take_further_passes(client, tune):
    frame, formula = table(), "y ~ bs(x, 5) + ns(z, 2)"
    whole = lineal.fit(frame, formula)
    tune(sketch_capacity=100)
    assert_same(lineal.fit(written(frame), formula, client=client), whole)


def test_bad_input_in_parquet(client):
    frame = table()
    frame.loc[1100, "x"] = np.inf
    frame.to_parquet("d.parquet")
    same_refusal(client, "d.parquet", FORMULA, "d.parquet, row 1101")


def test_subtotals(client):
    frame = table().assign(y=lambda rows: rows["y"] + 50)
    for start, stop in ((0, 30), (31, 70)):
        frame.loc[stop, ["y", "x", "z"]] = frame[start:stop][["y", "x", "z"]].sum()
        frame.loc[stop, "g"] = "Subtotal"
    same_refusal(client, written(frame), FORMULA, "line 32 is a row of subtotals")
    assert lineal.fit(lineal.File("d.csv", footer=0), "y ~ x", client=client).n == N
    with pytest.raises(lineal.LinealError, match=r"partition 1, row 30 .* subtotals"):
        lineal.fit(partitions(table(), frame), FORMULA, client=client)


def test_a_row_of_totals(client):
    frame = table()
    frame.loc[N] = frame.sum(numeric_only=True)
    frame.loc[N, "g"] = "Total"
    same_refusal(client, written(frame), FORMULA, "line 1202 is a row of totals")
    found = lineal.fit(lineal.File("d.csv", footer=1), FORMULA, client=client)
    assert_same(found, lineal.fit(frame[:N], FORMULA))


def test_a_file_that_workers_cannot_see(client, monkeypatch):
    def vanishing(self, *arguments):
        os.rename("d.csv", "elsewhere.csv")  # noqa: PTH104
        return compute(self, *arguments)

    compute = Cluster._compute
    monkeypatch.setattr(Cluster, "_compute", vanishing)
    with pytest.raises(lineal.LinealError, match=r"worker cannot read .*d\.csv"):
        lineal.fit(written(table()), FORMULA, client=client)


def test_the_command_line(client, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    path, there = written(table()), ("--scheduler", client.scheduler.address)
    printed = json.loads(run("fit", path, FORMULA, "--json", "-o", "m.json", *there))
    whole = lineal.fit(path, FORMULA)
    assert_allclose(printed["coef"], whole.coef, rtol=1e-9)
    run("predict", "m.json", path, "-o", "p.csv", "--keep", "g", *there)
    assert_allclose(pd.read_csv("p.csv")["upper"], whole.intervals(path)["upper"], atol=1e-9)
    assert pd.read_csv("p.csv")["g"].tolist() == table()["g"].tolist()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("csv", {"se": "hc3"}),
        ("frame", {"cluster": "firm"}),
        ("frame", {"penalty": lineal.Ridge(0.1, folds=3)}),
    ],
)
def test_only_summaries_come_back(client, kind, options, monkeypatch, tune):
    def measured(self, tasks):
        for result in compute(self, tasks):
            sizes.append(len(cloudpickle.dumps(result)))
            yield result

    compute, totals = Cluster._compute, []
    monkeypatch.setattr(Cluster, "_compute", measured)
    for rows in (40_000, 100_000):  # both beyond the samples that type columns and centre sums
        frame, sizes = table(rows), []
        frame.loc[rows - 5, "g"] = "alone"  # a row of leverage 1, which HC errors name
        tune(share_bytes=35 * rows)
        data = written(frame) if kind == "csv" else dd.from_pandas(frame, npartitions=2)
        assert lineal.fit(data, "y ~ x + g", client=client, **options).n == rows
        totals.append(sum(sizes))
    assert totals[1] < totals[0] + 60_000  # less than a byte for each further row


def test_a_worker_killed_in_mid_fit(client, tmp_path):
    frame, marker = table(), tmp_path / "killed"

    def part(start):
        if start == 900 and not marker.exists():
            marker.touch()
            os._exit(1)
        return frame[start : start + 100]

    data = dd.from_map(part, range(0, N, 100), meta=frame[:0])
    found = lineal.fit(data, "y ~ x + z", client=client)
    assert marker.exists()
    assert_same(found, lineal.fit(frame, "y ~ x + z"))
    client.wait_for_workers(2)
    assert (lineal.fit(data, "y ~ x + z", client=client).coef == found.coef).all()


def test_an_alias_is_confirmed_on_the_workers(client, monkeypatch, tune):
    tune(share_bytes=400_000)
    monkeypatch.delattr("lineal.estimators.least_squares.solve_extended")
    path = written(table(20_000).assign(twice=lambda frame: 2 * frame["x"]))
    found = lineal.fit(path, "y ~ x + g + twice", client=client)
    assert np.isnan(found.coef).tolist() == [False] * 5 + [True]
    assert_same(found, lineal.fit(path, "y ~ x + g + twice"))


@pytest.mark.parametrize("penalty", [None, lineal.Ridge(0.1)])
def test_leaving_out_each_row(client, penalty):
    path, options = written(table()), {"folds": "loo", "penalty": penalty}
    found = lineal.cross_validate(path, FORMULA, client=client, **options)
    assert found.rmse == pytest.approx(lineal.cross_validate(path, FORMULA, **options).rmse, 1e-10)
