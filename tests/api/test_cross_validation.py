"""Cross-validation, against refitting each fold."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import lineal
from lineal import SGD, ElasticNet, Lasso, LinealError, LinealWarning, Ridge
from lineal.cli.commands import app
from lineal.estimators.folds import grouped

PENALTIES = [None, Ridge(0.2), Lasso(0.05), ElasticNet(0.1, standardize=False)]


def table(n=80):
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(size=n), rng.uniform(1, 9, n), rng.choice(list("bcd"), n)
    y = 9 + 2 * x - 0.3 * z + (g == "c") + rng.normal(size=n) / 2
    return pl.DataFrame({"y": y, "x": x, "z": z, "g": g, "w": rng.uniform(0.2, 3, n)})


def refitted(data, formula, folds, scale="target", **options):
    predicted = np.empty(len(data))
    for held in (folds == k for k in np.unique(folds)):
        model = lineal.fit(data.filter(~held), formula, **options)
        predicted[held] = model.intervals(data.filter(held), scale=scale)["prediction"]
    return predicted


def scores(actual, predicted, weights=None):
    errors = np.asarray(actual) - predicted
    used = np.isfinite(errors)
    actual, errors = np.asarray(actual)[used], errors[used]
    weights = None if weights is None else np.asarray(weights)[used]
    mse = np.average(errors**2, weights=weights)
    variance = np.average((actual - np.average(actual, weights=weights)) ** 2, weights=weights)
    return [used.sum(), np.sqrt(mse), np.average(abs(errors), weights=weights), 1 - mse / variance]


def assert_as_refitted(data, formula, folds=4, rtol=1e-7, **options):
    numbers = np.arange(len(data)) if folds == "loo" else lineal.fold_numbers(len(data), folds, 5)
    found = lineal.cross_validate(data, formula, folds, 5, **options)
    weights = data["w"] if "weights" in options else None
    expected = scores(data["y"], refitted(data, formula, numbers, **options), weights)
    assert_allclose([found.n, found.target_rmse, found.target_mae, found.target_r2], expected, rtol)
    return found


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays_against_scikit_learn(form):
    data, folds = table(), lineal.fold_numbers(80)
    X, y = data["x", "z"].to_numpy(), data["y"].to_numpy()
    predicted = cross_val_predict(LinearRegression(), X, y, cv=PredefinedSplit(folds))
    found = lineal.cross_validate(form(X), y)
    assert_allclose([found.n, found.rmse, found.mae, found.r2], scores(y, predicted))
    by_fold = [scores(y[folds == k], predicted[folds == k]) for k in range(10)]
    assert_allclose(found.table()["n", "rmse", "mae", "r2"], by_fold)
    assert lineal.cross_validate(form(X), y, seed=1).rmse != found.rmse
    for options in ({"folds": "loo"}, {"folds": "loo", "penalty": Ridge(1)}, {"penalty": Ridge()}):
        expected = lineal.cross_validate(data, "y ~ x + z", **options).rmse
        assert lineal.cross_validate(form(X), y, **options).rmse == pytest.approx(expected)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("formula", ["y ~ x * g + z", "y ~ 0 + x + z", "log(y) ~ x + g"])
def test_against_refits(penalty, formula):
    assert_as_refitted(table(), formula, penalty=penalty, rtol=1e-6)
    assert_as_refitted(table(), formula, penalty=penalty, weights="w", rtol=1e-6)


@pytest.mark.parametrize("options", [{"noise": "huber"}, {"solver": SGD()}])
def test_fits_that_have_no_shortcut(options):
    assert_as_refitted(table(), "log(y) ~ x + z", rtol=1e-3, **options)


@pytest.mark.parametrize("penalty", [Ridge(folds=3), Lasso(folds=4, seed=5)])
@pytest.mark.parametrize("formula", ["log(y) ~ x + g", "log(y) ~ scale(x) + g"])
def test_alpha_is_chosen_inside_the_folds(penalty, formula):
    data, folds, predicted = table(), lineal.fold_numbers(80, 4, 5), np.empty(80)
    for held in (folds == k for k in range(4)):
        # Rows of weight 0 keep their numbers, and so the inner folds.
        model = lineal.fit(data, formula, weights=data["w"].to_numpy() * ~held, penalty=penalty)
        predicted[held] = model.predict(data.filter(held))
    found = lineal.cross_validate(data, formula, 4, 5, weights="w", penalty=penalty)
    assert found.target_rmse == pytest.approx(scores(data["y"], predicted, data["w"])[1])


def test_two_folds_inside_two_folds():
    found = lineal.cross_validate(table(), "y ~ x + z + g", 2, penalty=Ridge(folds=2))
    assert found.rmse == pytest.approx(0.5, abs=0.1)


def test_a_log_target_has_both_scales():
    data, folds = table(), lineal.fold_numbers(80, 4, 5)
    found = assert_as_refitted(data, "log(y) ~ x")
    logs = refitted(data, "log(y) ~ x", folds, "formula")
    assert found.rmse == pytest.approx(scores(np.log(data["y"]), logs)[1])
    assert "Target's units" in str(found)


@pytest.mark.parametrize("penalty", PENALTIES[:3])
def test_offsets_and_redundant_columns(penalty):
    data = table().with_columns(t=pl.col("z") * 60 + 1.7e9, c=0.1, twice=2 * pl.col("x"))
    data = data.with_columns(pl.col("y") + 1e7)
    assert_as_refitted(data, "y ~ x + t + c + twice", penalty=penalty, rtol=1e-6)


@pytest.mark.parametrize("penalty", PENALTIES[:3])
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_missing_values(penalty, missing):
    row = pl.int_range(80)
    data = table().with_columns(
        pl.when(row % 7 > 0).then("x"), pl.when(row % 9 > 0).then("g"), pl.when(row != 1).then("y")
    )
    found = assert_as_refitted(data, "y ~ x + z + g", penalty=penalty, missing=missing, rtol=1e-6)
    assert found.n == (79 if missing == "impute" else len(data.drop_nulls()))


@pytest.mark.parametrize("term", ["ns(z, df=3)", "bs(z, df=5)", "poly(z, 2)", "scale(z)"])
def test_bases_are_learned_inside_the_folds(term):
    assert_as_refitted(table(), f"y ~ x + {term}", penalty=Ridge(0.3, standardize=False))


@pytest.mark.parametrize("penalty", PENALTIES[:3])
@pytest.mark.parametrize(
    ("level", "folds", "x"), [("a", 4, "x"), ("e", 4, "x"), ("a", "loo", "x"), ("a", 4, "scale(x)")]
)
def test_a_lone_level_is_priced_at_the_average(penalty, level, folds, x):
    data = table(12)
    data[7, "g"] = level
    numbers = np.arange(12) if folds == "loo" else lineal.fold_numbers(12, 4)
    predicted = refitted(data, "y ~ x + g", numbers, penalty=penalty)
    for row in np.flatnonzero(np.isnan(predicted)):
        others = data.filter(numbers != numbers[row])
        model = lineal.fit(others, "y ~ x + g", penalty=penalty)
        predicted[row] = model.predict(others.with_columns(x=data["x"][int(row)])).mean()
    found = lineal.cross_validate(data, f"y ~ {x} + g", folds, penalty=penalty)
    assert_allclose([found.n, found.rmse], [12, scores(data["y"], predicted)[1]], 1e-6)


@pytest.mark.parametrize("penalty", [*PENALTIES[:3], Ridge(0.2, standardize=False)])
@pytest.mark.parametrize("formula", ["log(y) ~ x + g", "y ~ 0 + x + z"])
def test_leave_one_out(penalty, formula):
    assert_as_refitted(table(20), formula, "loo", 1e-6, penalty=penalty, weights="w")


@pytest.mark.parametrize("penalty", PENALTIES[:2])
def test_leave_one_out_with_an_extreme_row(penalty):
    data = table(20)
    data[4, "z"] = 1e7
    assert_as_refitted(data, "y ~ x + z", "loo", 1e-6, penalty=penalty)


@pytest.mark.parametrize("p", [200, 1100])
@pytest.mark.parametrize("folds", [3, "loo"])
def test_wide_data(p, folds):
    X = np.random.default_rng(0).normal(size=(9, p))
    y, predicted = X[:, 0] + X[:, 1], np.empty(9)
    numbers = np.arange(9) if folds == "loo" else lineal.fold_numbers(9, 3)
    for held in (numbers == k for k in np.unique(numbers)):
        predicted[held] = lineal.fit(X[~held], y[~held], penalty=Ridge(1, folds=2)).predict(X[held])
    found = lineal.cross_validate(X, y, folds, penalty=Ridge(1))
    assert found.rmse == pytest.approx(scores(y, predicted)[1])


def test_groups_stay_whole():
    sites = np.random.default_rng(1).integers(0, 8, 80)
    data = table().drop("w", "g").with_columns(site=pl.Series([f"s{k}" for k in sites]))
    found = lineal.cross_validate(data, "y", 8, groups="site")
    assert found.rmse == pytest.approx(scores(data["y"], refitted(data, "y ~ x + z", sites))[1])
    folds = grouped(3, 2, sites).of(np.arange(80))
    assert len({*zip(sites, folds, strict=True)}) == 8
    expected = scores(data["y"], refitted(data, "y ~ x + z", folds))[1]
    for given in [(data, "y", 3, 2, "site"), (data["x", "z"].to_numpy(), data["y"], 3, 2, sites)]:
        assert lineal.cross_validate(*given).rmse == pytest.approx(expected)
    with pytest.raises(LinealError, match="there are 8"):
        lineal.cross_validate(data, "y", 9, groups="site")


@pytest.mark.parametrize(
    "options",
    [{}, {"folds": 3, "groups": "g"}, {"folds": "loo"}, {"folds": 2, "penalty": Ridge(folds=3)}],
)
def test_chunking_and_threads(options, tmp_path, monkeypatch, tune):
    data = table(200).with_columns(pl.when(pl.int_range(200) % 11 > 0).then("x"))
    data.write_csv(tmp_path / "d.csv")
    whole = lineal.cross_validate(data, "y ~ x + g", **options)
    tune(piece_bytes=2000)
    found = []
    for threads in "13":
        monkeypatch.setenv("LINEAL_THREADS", threads)
        found.append(lineal.cross_validate(tmp_path / "d.csv", "y ~ x + g", **options).table())
    assert found[0].equals(found[1])
    assert_allclose(found[0], whole.table(), 1e-9)


def test_folds_are_even_and_follow_no_period():
    folds = lineal.fold_numbers(100_003)
    assert np.ptp(np.bincount(folds)) == 1
    assert_allclose(np.bincount(folds[::10]), 1000, rtol=0.15)
    assert folds[:50].tolist() == lineal.fold_numbers(50).tolist()


def test_more_folds_than_rows():
    with pytest.warns(LinealWarning, match="Only 6 of the 10 folds"):
        found = lineal.cross_validate(table(6), "y ~ x")
    assert found.rmse == pytest.approx(lineal.cross_validate(table(6), "y ~ x", "loo").rmse)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (20, {"folds": 1}, "from 2"),
        (20, {"folds": 10**10}, "too many"),
        (20, {"weight": "w"}, "no option 'weight'. Did you mean 'weights'"),
        (20, {"held_out": True}, "no option"),
        (20, {"folds": "loo", "groups": "g"}, "number of groups"),
        (1, {}, "two folds"),
        (1, {"folds": "loo"}, "two folds"),
        (2001, {"folds": "loo", "penalty": Lasso(1)}, "separate fits"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(LinealError, match=message):
        lineal.cross_validate(table(rows), "y ~ x", **options)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().write_csv("d.csv")
    return lambda line: (
        CliRunner().invoke(app, ["fit", "d.csv", *line.split()], catch_exceptions=False).stdout
    )


@pytest.mark.parametrize(
    ("flags", "penalty"),
    [
        ("lasso --folds 3", Lasso(folds=3, seed=2)),
        ("ridge --alpha 0.5 --no-standardize", Ridge(0.5, standardize=False, seed=2)),
        ("elastic-net --alpha 0.1 --l1-ratio 0.2", ElasticNet(0.1, 0.2, seed=2)),
    ],
)
def test_the_command(command, flags, penalty):
    printed = command(f"y --json --cv 4 --seed 2 --penalty {flags}")
    found, model = (
        json.loads(printed, parse_constant=pytest.fail),
        lineal.fit("d.csv", "y", penalty=penalty),
    )
    assert (found["coef"], found["alpha"]) == (model.coef.tolist(), model.alpha)
    assert set(found["p_values"]) == {None}
    assert found["cv"]["rmse"] == lineal.cross_validate("d.csv", "y", 4, 2, penalty=penalty).rmse


def test_the_command_scores_the_model_that_it_prints(command):
    found = json.loads(command("y --json --cv 3 --groups g"))
    assert found["terms"] == ["Intercept", "x", "z", "w"]
    assert (
        found["cv"]["rmse"] == lineal.cross_validate("d.csv", "y ~ x + z + w", 3, groups="g").rmse
    )
    assert str(lineal.cross_validate("d.csv", "y", "loo")) in command("y --cv loo")


@pytest.mark.parametrize("flags", ["--alpha 1", "--folds 5", "--cv 1", "--cv x", "--groups g"])
def test_the_command_refuses(command, flags):
    with pytest.raises(LinealError, match=flags.split()[0]):
        command(f"y {flags}")


def test_standard_input_serves_the_fit_the_score_and_the_report(command):
    line = "-m lineal fit - y~x --penalty ridge --cv 3 --json --report r.html"
    done = subprocess.run(
        [sys.executable, *line.split()],
        input=Path("d.csv").read_bytes(),
        capture_output=True,
        check=True,
    )
    expected = lineal.cross_validate("d.csv", "y ~ x", 3, penalty=Ridge())
    assert json.loads(done.stdout)["cv"]["rmse"] == expected.rmse
    assert "Choosing the penalty" in Path("r.html").read_text(encoding="utf-8")
