"""A fit for each of several targets. `lineal.fit` on each one is the reference."""

import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from exact import assert_digits, exact_fit, with_ones
from numpy.testing import assert_allclose

import lineal
from lineal.api.targets import fitting
from lineal.data.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


def table(rows=1500):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    d["g"], d["h"] = np.sort(rng.choice(list("cab"), rows))[::-1], rng.integers(0, 70, rows)
    d["w"], d["k"], d["t"] = rng.uniform(0.5, 2, rows), rng.integers(0, 4, rows), np.arange(rows)
    for i, name in enumerate("abcd"):
        d[name] = 20 + i * d.x - d.z + (d.g == "b") + rng.normal(size=rows)
    return d


def assert_same(model, one):
    assert (model.terms, model.n) == (one.terms, one.n)
    close = np.abs(model.coef - one.coef) <= 1e-10 * np.fmax(np.abs(one.coef), one.se)
    assert (close | np.isnan(model.coef) & np.isnan(one.coef)).all()
    for name in ("se", "sigma", "r2", "loglik", "correction", "ranges"):
        assert_allclose(getattr(model, name), getattr(one, name), rtol=1e-10, err_msg=name)


def assert_each(models, singles):
    for row, (key, one) in enumerate(zip(models.keys, singles, strict=True)):
        assert_same(models[key], one)
        if models.terms == one.terms:
            assert_allclose(models.coef[row], models[key].coef, rtol=1e-13)
            assert_allclose(models.se[row], one.se, rtol=1e-10)
        else:  # it lacks a level
            assert np.isnan(models.coef[row]).any()
        assert models.n[row] == one.n


def check(data, targets, right, **options):
    models = lineal.fit_each(data, f"cbind({', '.join(targets)}) ~ {right}", **options)
    assert list(models.keys) == targets
    assert_each(models, [lineal.fit(data, f"{each} ~ {right}", **options) for each in targets])
    return models


@pytest.fixture
def alone(monkeypatch):
    """The targets that got a fit of their own."""
    names, fit = [], fitting.TargetFits.fit_alone

    def recorded(self, place, given, name):
        names.append(name)
        fit(self, place, given, name)

    monkeypatch.setattr(fitting.TargetFits, "fit_alone", recorded)
    return names


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + z", {}),
        ("0 + x + g", {"weights": "w"}),
        ("g * x + factor(h)", {"where": "z > -1"}),
        ("ns(x, df = 3) + offset(z / 10)", {"counts": "k"}),
        ("x + z + I(x - z) + g", {}),
        ("g + I(g == 'b') + x", {}),
        ("lag(a) + lag(b)", {"time": "t"}),
    ],
)
def test_targets_share_a_solve(right, options, alone):
    d, targets = table(), ["a", "log(b)", "sqrt(c)", "I(d > 20)"]
    models = check(d, targets, right, **options)
    assert not alone
    one = lineal.fit(d, f"log(b) ~ {right}", **options)
    assert_allclose(np.asarray(models.predict(d))[:, 1], one.predict(d), rtol=1e-10)


@pytest.mark.parametrize("options", [{}, {"missing": "impute"}, {"weights": "w"}])
def test_each_target_has_its_own_rows(options, alone):
    d = table()
    d.loc[::7, ["a", "c"]] = d.loc[5::11, "x"] = d.loc[d.g == "a", "d"] = np.nan
    d["e"] = d.b**2
    models = check(d, targets := ["a", "b", "log(c)", "d", "e"], "x + g", **options)
    singles = [lineal.fit(d, f"{each} ~ x + g", **options).predict(d) for each in targets]
    assert_allclose(models.predict(d).T, singles, rtol=1e-10)
    assert "Dropped" in " ".join(models["a"].notes) and "Dropped" in " ".join(models.notes)
    assert alone == ["d"]


def test_a_difference_loses_only_its_own_first_row():
    assert list(check(table(), ["diff(a)", "b", "diff(c)"], "x", time="t").n) == [1499, 1500, 1499]


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + g", {"se": "hc3"}),
        ("x", {"cluster": "h"}),
        ("x + g", {"penalty": lineal.Ridge()}),
        ("x | h", {}),
    ],
)
def test_other_estimators_read_a_file_once(right, options, tmp_path, tune, monkeypatch):
    tune(piece_bytes=40_000, held_bytes=30_000, kept_bytes=0)
    d = table()
    d.loc[::9, "b"] = np.nan
    d.to_csv(path := tmp_path / "d.csv", index=False)
    passes, read = [], Table.map
    monkeypatch.setattr(Table, "map", lambda *a, **k: passes.append(a[1]) or read(*a, **k))
    models = lineal.fit_each(path, f"cbind(a, b, c) ~ {right}", **options)
    assert sum("x" in types for types in passes) == 1
    for key in "abc":
        one = lineal.fit(path, f"{key} ~ {right}", **options)
        assert_allclose([models[key].coef, models[key].se], [one.coef, one.se], rtol=1e-10)
    models.save(tmp_path / "m.json")
    assert_allclose(lineal.load(tmp_path / "m.json").predict(d)[:, 2], one.predict(d), rtol=1e-10)


def test_a_file_streams_in_one_pass(tmp_path, tune, monkeypatch):
    tune(piece_bytes=20_000, kept_bytes=0)
    table().to_csv(path := tmp_path / "d.csv", index=False)
    check(path, ["a", "b"], "g * x + factor(h)")
    passes, read = [], Table.map
    monkeypatch.setattr(Table, "map", lambda *a, **k: passes.append(k) or read(*a, **k))
    lineal.fit_each(path, "cbind(a, b) ~ g + x")
    assert sum(each.get("ahead", True) for each in passes) == 1


@pytest.mark.parametrize("order", "CF")
def test_only_hard_targets_are_fitted_alone(order, alone):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(6000, 3)) + np.array([0, 1e3, 0])
    line, noise = X @ [1.5, 2, -1], rng.normal(size=(6, 6000))
    columns = [line + noise[0], 1e9 + noise[1], 1e-60 * noise[2], line - 2e3 + 1e-3 * noise[3]]
    columns += [line + 1e-9 * noise[4], line, np.full(6000, 3.0), 1e170 * noise[5]]
    Y = np.array(np.transpose(columns), order=order)
    models = lineal.fit_each(X, Y)
    assert alone == [f"Y[:, {place}]" for place in (4, 5, 6, 7)]
    assert_each(models, [lineal.fit(X, y) for y in Y.T])


@pytest.mark.parametrize("closeness", [1e-2, 1e-4, 1e-8])
def test_ill_conditioned_terms_keep_ten_digits(closeness):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 1)) + closeness * rng.normal(size=(300, 3))
    Y = X @ rng.normal(size=(3, 60)) + rng.normal(size=(300, 60)) * np.geomspace(1e-6, 10, 60)
    models = lineal.fit_each(X, Y)
    for row in range(0, 60, 6):
        assert_digits(models[row], exact_fit(with_ones(X), Y[:, row]), 10)


@pytest.mark.parametrize("kind", [np.asarray, np.float32, pd.DataFrame, scipy.sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_arrays_with_gaps_and_weights(kind, intercept, alone):
    rng = np.random.default_rng(3)
    X, Y, weights = rng.normal(size=(700, 3)), rng.normal(size=(700, 300)), rng.integers(0, 3, 700)
    X[4, 1] = Y[10:20, :2] = Y[30:60, 2] = np.nan
    options = {"weights": weights, "intercept": intercept}
    models = lineal.fit_each(X := kind(X), Y, **options)
    assert alone in (["Y[:, 2]"], ["y3"])
    for place in (0, 1, 2, 3, 299):
        assert_same(models[place], lineal.fit(X, Y[:, place], **options))


def test_a_dot_and_a_frame_of_targets_leave_out_every_target():
    d = table()[["x", "g", "a", "b"]]
    for models in (
        lineal.fit_each(d, "cbind(a, b) ~ ."),
        lineal.fit_each(d, d[["a", "b"]]),
        lineal.fit_each(d[["x", "g"]], d[["a", "b"]]),
    ):
        assert list(models.keys) == ["a", "b"]
        assert_each(models, [lineal.fit(d, f"{key} ~ x + g") for key in "ab"])


def test_one_target_and_a_boolean_array():
    d = table()
    check(d, ["log(a)"], "x")
    X = d[["x", "z"]].to_numpy() > 0
    assert_each(lineal.fit_each(X, d[["a", "b"]]), [lineal.fit(X, d[key]) for key in "ab"])


def test_an_empty_target_stops_nothing():
    d = table().assign(b=np.nan)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        models = lineal.fit_each(d, "cbind(a, b, c) ~ x")
    assert list(models.n) == [1500, 0, 1500] and np.isnan(models.coef[1]).all() and caught
    assert np.isnan(np.asarray(models.predict(d))[:, 1]).all()


def test_the_set_is_saved(tmp_path):
    d = table()
    d.loc[d.g == "a", "c"] = np.nan
    models = lineal.fit_each(d, "cbind(a, log(b), c) ~ x + g")
    models.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert loaded.table().equals(models.table())
    assert_allclose(loaded.predict(d), models.predict(d), rtol=0)


def test_groups_and_targets():
    d = table()
    d.loc[:30, "a"] = np.nan
    models = lineal.fit_each(d, "cbind(b, log(a)) ~ x", by="g")
    dotted = lineal.fit_each(d[["a", "b", "x", "g"]], "cbind(b, log(a)) ~ .", by="g")
    assert_allclose(dotted.coef, models.coef, rtol=1e-12)
    for Y, keys in ((d[["b", "c"]], ["b", "c"]), (d[["b", "c"]].to_numpy(), [0, 1])):
        beside = lineal.fit_each(d[["x", "g"]], Y, by="g")
        assert list(beside.keys) == [(g, key) for g in "abc" for key in keys]
        assert_allclose(beside.predict(d)[:, 0], models.predict(d)[:, 0], rtol=1e-10)
    assert list(models.keys) == [(g, target) for g in "abc" for target in ("b", "log(a)")]
    for row, (g, target) in enumerate(models.keys):
        one = lineal.fit(d[d.g == g], f"{target} ~ x")
        assert_allclose([models.coef[row], models.se[row]], [one.coef, one.se], rtol=1e-10)
    assert_allclose(np.asarray(models.predict(d))[d.g == "c", 1], one.predict(d[d.g == "c"]))


def test_dask():
    d = table()
    d.loc[::5, ["a", "b"]] = np.nan
    X, Y = d[["x", "z"]].to_numpy(), d[["c", "d"]].to_numpy()
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        frame = dd.from_pandas(d, npartitions=3)
        models = lineal.fit_each(frame, "cbind(a, log(b), c) ~ x + g", client=client)
        arrays = lineal.fit_each(da.from_array(X, 500), da.from_array(Y, 700), client=client)
    assert_each(models, [lineal.fit(d, f"{each} ~ x + g") for each in models.keys])
    assert_allclose(arrays.se[1], lineal.fit(X, Y[:, 1]).se, rtol=1e-10)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("cbind(a, a) ~ x", "written twice"),
        ("cbind(a, u = b) ~ x", "Leave out u ="),
        ("cbind(a, b) + c ~ x", "whole left side"),
        ("cbind(a, b) ~ b + x", "cannot also be a term"),
        ("cbind(a, log(z)) ~ x", "row.*log"),
        ("cbind(a, g) ~ x", "'g'"),
        ("cbind(a, nope) ~ x", "nope"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit_each(table(), formula)


def test_bad_arrays_and_a_single_fit():
    X, Y = np.random.default_rng(4).normal(size=(2, 20, 2))
    for arguments in ((X, Y), (table(), "cbind(a, b) ~ x")):
        with pytest.raises(lineal.LinealError, match="fit_each"):
            lineal.fit(*arguments)
    with pytest.raises(lineal.LinealError, match="each of the 20"):
        lineal.fit_each(X, Y[1:])
    Y[3, 1] = np.inf
    with pytest.raises(lineal.LinealError, match=r"target Y\[:, 1\].*infinite"):
        lineal.fit_each(X, Y)


@pytest.mark.parametrize(
    "options", [{"counts": np.ones(9)}, {"where": "x1 > 0"}, {"missing": "impute"}], ids=min
)
def test_a_sparse_matrix_names_the_option_that_needs_a_table(options):
    X, Y = scipy.sparse.csr_array(np.eye(9, 2)), np.arange(18.0).reshape(9, 2)
    for fit, target in ((lineal.fit, Y[:, 0]), (lineal.fit_each, Y)):
        with pytest.raises(lineal.LinealError, match=f"{min(options)}=.* needs a dense array"):
            fit(X, target, **options)
