"""Forward folds, against a loop of plain fits on the earlier rows."""

import datetime
import json
import warnings

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal import SGD, ElasticNet, Lasso, LinealError, LinealWarning, Ridge
from lineal.cli.commands import app

START = datetime.date(2020, 1, 1)


def table(times=60, each=3):
    """A drifting series, with its rows out of order."""
    rng, n = np.random.default_rng(0), times * each
    t, x, g = np.arange(n) // each, rng.normal(size=n), np.array(list("abc"))[np.arange(n) % 3]
    y = 40 + rng.normal(size=times).cumsum()[t] + 2 * x + (g == "b") + rng.normal(size=n) / 2
    columns = {"y": y, "t": t, "x": x, "z": rng.normal(size=n), "g": g, "w": rng.uniform(1, 3, n)}
    dates = [START + datetime.timedelta(day) for day in t.tolist()]
    return pl.DataFrame(columns | {"date": dates})[rng.permutation(n)]


def assert_as_looped(data, formula, folds=4, rtol=1e-6, **options):
    found = lineal.cross_validate(data, formula, folds, time="t", **options)
    errors, weights = [], []
    for fold in found.table().iter_rows(named=True):
        earlier = data.filter(pl.col("t") < fold["first"])
        model = lineal.fit(earlier, formula, time="t", **options)
        held = data["t"].is_between(fold["first"], fold["last"]).fill_null(False).to_numpy()
        error = (data["y"].to_numpy() - model.predict(data))[held]
        known = ~np.isnan(error)
        assert (fold["n"], fold["training_rows"]) == (known.sum(), model.n)
        errors += [*error[known]]
        weights += [*data["w"].to_numpy()[held][known]]
    mean = np.average(np.square(errors), weights=weights if "weights" in options else None)
    assert_allclose([found.n, found.target_rmse], [len(errors), mean**0.5], rtol)
    return found


@pytest.mark.parametrize("penalty", [None, Ridge(0.2), Lasso(0.05), Ridge(folds=3), Lasso(folds=4)])
@pytest.mark.parametrize(
    "formula", ["y ~ x + t + g", "log(y) ~ x + g", "sqrt(y) ~ x + z", "log(y) ~ x + ns(t, df=3)"]
)
def test_against_a_loop(formula, penalty):
    found = assert_as_looped(table(), formula, penalty=penalty, weights="w")
    assert found.table()["first", "last"].rows() == [(12, 23), (24, 35), (36, 47), (48, 59)]
    assert not found.notes


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"noise": "huber"}),
        ("y ~ x | g", {}),
        ("y ~ 1 | x ~ I(x + z)", {}),
        ("y ~ lag(y) + x", {"panel": "g"}),
        ("y ~ x + offset(z)", {"solver": SGD(), "rtol": 1e-3}),
    ],
)
def test_other_fits(formula, options):
    assert_as_looped(table(), formula, **options)


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ ns(x, df=3)"])
def test_missing_values(formula, missing):
    row = pl.int_range(180)
    gaps = (pl.when(row % step > 0).then(name) for step, name in ((7, "x"), (11, "y"), (31, "t")))
    assert_as_looped(table().with_columns(*gaps), formula, missing=missing)


def test_wide_rows(tune):
    tune(wide_columns=5)
    rng = np.random.default_rng(1)
    data = table(8, 2).select(
        "y", "t", "w", *(pl.Series(f"x{i}", rng.normal(size=16)) for i in range(20))
    )
    for penalty in (Ridge(1), Ridge(folds=2), Lasso(0.3)):
        assert_as_looped(data, "y ~ . - w", 3, 1e-5, penalty=penalty)


def test_a_time_is_never_split_and_the_rest_are_even():
    data = table().with_columns(pl.col("t").clip(30))
    found = lineal.cross_validate(data, "y ~ x", 3, time="t", where="t < 58")
    assert found.table()["training_rows", "n"].rows() == [(93, 27), (120, 27), (147, 27)]


@pytest.mark.parametrize("formula", ["log(y) ~ x + g", "y ~ ns(x, df=3)"])
def test_sources(formula, tmp_path, tune):
    import dask.dataframe as dd

    data, options = table(), {"folds": 3, "penalty": Ridge(folds=2)}
    wanted = lineal.cross_validate(data, formula, time="date", **options).table()
    assert wanted["first"][0] == START + datetime.timedelta(15)
    data.write_csv(tmp_path / "d.csv")
    tune(piece_bytes=3000)
    for source, time in [
        (tmp_path / "d.csv", "date"),
        (data.lazy(), data["date"].to_numpy()),
        (dd.from_pandas(data.to_pandas(), npartitions=3, sort=False), "date"),
    ]:
        found = lineal.cross_validate(source, formula, time=time, **options).table()
        assert found["first", "last", "n"].equals(wanted["first", "last", "n"])
        assert_allclose(found["target_rmse"], wanted["target_rmse"], 1e-8)


def test_arrays_and_clock_times():
    data = table()
    hours = np.datetime64("2020-01-01T00") + data["t"].to_numpy()
    found = lineal.cross_validate(
        data["x", "z"].to_numpy(), data["y"].to_numpy(), 4, time=hours.astype("datetime64[us]")
    )
    assert found.rmse == pytest.approx(lineal.cross_validate(data, "y ~ x + z", 4, time="t").rmse)
    assert found.table()["first"][0] == datetime.datetime(2020, 1, 1, 12)


@pytest.mark.parametrize("x", ["x", "scale(x)"])
def test_an_early_fold_with_few_rows_is_left_out(x):
    with pytest.warns(LinealWarning, match=r"leaves out folds 1 and 2 \(6 rows\).*fewer than two"):
        found = assert_as_looped(table(18, 1), f"y ~ {x} + z + w", 5)
    assert found.table()["fold"].to_list() == [3, 4, 5]
    with pytest.raises(LinealError, match="No forward fold can be scored"):
        lineal.cross_validate(table(9, 1), f"y ~ {x} + z + w", 2, time="t")


@pytest.mark.parametrize("x", ["x", "scale(x)"])
def test_few_times(x):
    found = assert_as_looped(table(4, 30), f"y ~ {x}", 10, penalty=Ridge())
    assert found.n == 60 and "only 4 distinct times" in found.notes[0]
    assert "fold 1 (30 rows)" in found.notes[1] and "single time" in found.notes[1]


@pytest.mark.parametrize("x", ["x", "scale(x)"])
def test_what_the_earlier_rows_lack_is_noted(x):
    data = table().with_columns(g=pl.when(pl.col("t") >= 58).then(pl.lit("New")).otherwise("g"))
    found = lineal.cross_validate(data, f"y ~ {x} + g", 4, time="t")
    earlier, held = data.filter(pl.col("t") < 48), data.filter(pl.col("t") >= 48)
    model = lineal.fit(earlier, "y ~ x + g")
    average = np.mean([model.predict(held.with_columns(g=pl.lit(g))) for g in "abc"], axis=0)
    errors = held["y"].to_numpy() - np.where(held["g"] == "New", average, model.predict(held))
    assert found.by_fold[-1]["rmse"] == pytest.approx(np.mean(errors**2) ** 0.5)
    (note,) = found.notes
    assert "In fold 4, 6 of the 36 rows have a level" in note
    (note,) = lineal.cross_validate(data, f"y ~ {x} + I(t > 50) + I(2 * x)", 4, time="t").notes
    assert "In fold 4, a term varies" in note


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"folds": "loo"}, "number of times less one"),
        ("y ~ x", {"groups": "g"}, "either whole groups or later times"),
        ("y ~ x | g + t", {}, "fit a trend"),
        ("y ~ x", {"where": "t == 3"}, "at least two times"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(LinealError, match=message):
        lineal.cross_validate(table(), formula, time="t", **options)


@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_alpha_and_intervals_come_from_forward_errors(ratio):
    data, formula = table(), "y ~ x + z + t"

    def errors(alpha):
        found = []
        for first in (15, 30, 45):
            held = data.filter(pl.col("t").is_between(first, first + 14))
            fit = lineal.fit(
                data.filter(pl.col("t") < first), formula, penalty=ElasticNet(alpha, ratio)
            )
            found += [*held["y"].to_numpy() - fit.predict(held)]
        return np.abs(found)

    model = lineal.fit(data, formula, time="t", penalty=ElasticNet(None, ratio, folds=3))
    curve = model.cv_curve()
    assert model.alpha == curve["alpha"][curve["mse"].arg_min()]
    for alpha, mse in curve["alpha", "mse"][::33].rows():
        assert mse == pytest.approx(np.mean(errors(alpha) ** 2), rel=1e-4)
    limits = model.intervals(data[:1], 0.9)
    reach = np.sort(errors(model.alpha))[int(np.ceil(136 * 0.9)) - 1]
    assert limits["upper"][0] - limits["prediction"][0] == pytest.approx(reach, rel=1e-4)
    assert "by forward cross-validation" in str(model)


def test_sgd_takes_the_forward_alpha():
    closed, sgd, shuffled = (
        lineal.fit(table(), "y ~ x + date", penalty=Ridge(), **options)
        for options in ({"time": "t"}, {"time": "t", "solver": SGD()}, {"solver": SGD()})
    )
    assert closed.alpha == sgd.alpha != shuffled.alpha
    assert 'time="date"' in " ".join(shuffled.notes) and "shuffled" not in " ".join(sgd.notes)


def test_one_time_gives_a_penalty_no_folds(tmp_path):
    data = table(2, 30)
    lineal.fit(data, "y ~ x", time="t", penalty=Ridge()).save(tmp_path / "m.json")
    assert lineal.load(tmp_path / "m.json").cv_curve()["se"].max() == 0
    with pytest.raises(LinealError, match="at least two times"):
        lineal.fit(data, "y ~ x", time="t", where="t == 0", penalty=Ridge())
    model = lineal.fit(data, "y ~ x", time="t", where="t == 0", penalty=Ridge(1))
    assert model.intervals(data[:1])["upper"].is_nan().all()


@pytest.mark.parametrize("options", [{"folds": 10}, {"folds": "loo"}, {"groups": "t"}])
def test_a_date_brings_the_forward_score(options):
    data, formula = table(), "y ~ x + poly(date, 3)"
    with pytest.warns(LinealWarning, match="Forward in 'date' the RMSE is"):
        found = lineal.cross_validate(data, formula, **options)
    assert found.forward == lineal.cross_validate(data, formula, time="date")
    assert "\nForward  " in str(found) and found._repr_html_().count("<table>") >= 3
    assert lineal.cross_validate(data, "y ~ x + t").forward is None


def test_a_forward_score_that_is_as_good_or_missing_is_no_warning():
    with warnings.catch_warnings(action="error"):
        assert lineal.cross_validate(table(), "z ~ x + date").forward
        found = lineal.cross_validate(table(1, 40), "y ~ x + date")
    assert not found.forward and "at least two times" in found.forward.reason
    assert "There is no forward score" in str(found)


def test_the_command(tmp_path):
    table().write_csv(path := tmp_path / "d.csv")

    def scores(*flags):
        line = ["fit", str(path), "y ~ x + date", "--cv", "4", "--json", *flags]
        return json.loads(CliRunner().invoke(app, line, catch_exceptions=False).stdout)["cv"]

    forward = scores("--time", "date")
    assert forward["by_fold"][0]["first"] == "2020-01-13" and scores()["forward"] == forward
    with pytest.raises(LinealError, match="--seed"):
        scores("--time", "date", "--seed", "3")


def test_on_workers(tmp_path, tune):
    from distributed import Client, LocalCluster

    table().write_csv(path := tmp_path / "d.csv")
    tune(share_bytes=5000)
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50, "processes": True}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for formula in ("log(y) ~ x + g", "y ~ ns(x, df=3)"):
            found = lineal.cross_validate(path, formula, 2, time="date", client=client)
            wanted = lineal.cross_validate(path, formula, 2, time="date")
            assert_allclose([found.n, found.target_rmse], [wanted.n, wanted.target_rmse], 1e-9)
