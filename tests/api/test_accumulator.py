"""An accumulator equals one fit on all the rows, however they arrive."""

import json
import pickle
import random
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact import assert_digits, exact_fit, with_ones
from numpy.testing import assert_allclose, assert_array_equal
from tampering import sealed, tampered

import lineal
from lineal import Accumulator, LinealError

SAVED = Path(__file__).parents[1] / "saved"
N = 240


def arrays(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 3))
    return X, X @ [1, -2, 0.5] + 3 + rng.normal(size=N), rng.uniform(0.1, 5, N)


def table(seed=0):
    X, y, w = arrays(seed)
    i = np.arange(N)
    return pd.DataFrame(
        {
            "y": y + i // 60 + 20,
            "x": X[:, 0],
            "z": X[:, 1] + 1e6,
            "g": np.array(["d", "b", "c", "a"])[i // 60],
            "h": np.array(["u", "v", "w"])[i % 3],
            "k": np.array([10, 9, 100])[i // 7 % 3],
            "flag": i % 5 > 2,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(i * 7 % 50, "D"),
            "w": w,
        }
    )


def splits(seed):
    """Runs of rows in a random order, among them an empty one and one of a single row."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(N) if seed % 2 else np.arange(N)
    runs = np.split(rows, np.sort([0, 1, 2, *rng.integers(0, N, 4)]))
    return [runs[i] for i in rng.permutation(len(runs))] if seed else runs


def accumulated(formula, frame, seed, **options):
    running = Accumulator(formula)
    for rows in splits(seed):
        running.add(frame.iloc[rows], **options)
    return running


def assert_same(found, wanted):
    assert found.terms == wanted.terms
    assert (found.n, found.rank, found.df_resid) == (wanted.n, wanted.rank, wanted.df_resid)
    assert_array_equal(np.isnan(found.coef), np.isnan(wanted.coef))
    reach = 1e-10 * np.fmax(np.abs(wanted.coef), wanted.se)
    assert not (np.abs(found.coef - wanted.coef) > reach).any()
    for name in ("se", "sigma", "r2", "loglik", "loss"):
        assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-10, atol=0)


def saved(running, folder):
    running.save(folder / "a.json")
    return (folder / "a.json").read_bytes()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: (X, y),
        lambda X, y: (X + np.array([1e9, -1e12, 0]), y + 1e10),
        lambda X, y: (X * [1e-200, 1e-150, 1e-170], y * 1e-160),
        lambda X, y: (X * [1e200, 1e150, 1], y * 1e140),
        lambda X, y: (np.maximum(X, 0) * 1e-200, y * 1e-100),
        lambda X, y: (X * np.logspace(-8, 8, N)[:, None], y),
        lambda X, y: (np.linspace(100, 101, N)[:, None] ** [1, 2, 3], y),
        lambda X, y: (X, X @ [1, 2, 3] + y * 1e-9),
    ],
)
def test_arrays_against_exact_arithmetic(change, weighted, seed):
    X, y, w = arrays(seed)
    X, y = change(X, y)
    running = Accumulator()
    for rows in splits(seed):
        running.add(X[rows], y[rows], weights=w[rows] if weighted else None)
    assert running.n == N
    assert_digits(running.fit(), exact_fit(with_ones(X), y, w if weighted else None))


def test_no_intercept_gaps_and_weights_of_zero():
    X, y, w = arrays()
    X[:2, 1], y[50:60], w[100:130] = np.nan, np.nan, 0
    running = Accumulator(intercept=False)
    for rows in splits(0):
        running.add(X[rows], y[rows], weights=w[rows])
    whole = lineal.fit(X, y, weights=w, intercept=False)
    assert_same(running.fit(), whole)
    assert running.fit().notes == whole.notes


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "formula",
    [
        "y",
        "y ~ 1",
        "log(y) ~ x * g + z + I(x^2)",
        "y ~ g * h + flag:z",
        "y ~ 0 + g:h + x:factor(k) + day",
        "y ~ C(g, ref = 'c') + factor(k, ref = 100)",
        "y ~ x + I(2 * x) + g + flag + factor(k) + k",
    ],
)
def test_tables_equal_one_fit(formula, seed):
    frame, options = table(seed), {"weights": "w"} if seed else {}
    found = accumulated(formula, frame, seed, **options).fit()
    whole = lineal.fit(frame, formula, **options)
    assert_same(found, whole)
    assert_allclose(found.intervals(frame)["upper"], whole.intervals(frame)["upper"], rtol=1e-9)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize("seed", [0, 2])
def test_slopes_by_level_against_exact_arithmetic(unit, seed):
    frame = table()
    frame.loc[:1, "x"] = 0.0
    frame["x"] *= unit
    dummies = (frame["g"].to_numpy()[:, None] == np.array(list("abcd"))) * 1.0
    design = with_ones(np.hstack([dummies[:, 1:], dummies * frame[["x"]].to_numpy()]))
    model = accumulated("y ~ g + g:x", frame, seed).fit()
    assert_digits(model, exact_fit(design, frame["y"]))


@pytest.mark.parametrize("seed", [0, 2])
@pytest.mark.parametrize("column", ["y", "x", "g", "flag", "day"])
@pytest.mark.parametrize("kind", ["dict", "polars", "csv"])
def test_batches_that_miss_a_whole_column(column, kind, seed, tmp_path):
    columns = {name: values.tolist() for name, values in table().items()}
    columns["day"] = [day.date() for day in columns["day"]]
    columns[column][:2] = None, None
    formula = "y ~ x + g + flag + day"
    running = Accumulator(formula)
    for rows in splits(seed):
        batch = {name: [values[i] for i in rows] for name, values in columns.items()}
        if kind == "csv":
            pl.DataFrame(batch).write_csv(tmp_path / "b.csv")
        running.add({"dict": batch, "polars": pl.DataFrame(batch), "csv": tmp_path / "b.csv"}[kind])
    model, whole = running.fit(), lineal.fit(pl.DataFrame(columns), formula)
    assert_same(model, whole)
    assert model.notes[0] == f"Dropped 2 rows with missing values: '{column}' in 2."


def test_fitting_at_any_time_and_a_baseline_that_comes_late(tmp_path):
    frame, formula = table(), "y ~ x + C(g, ref = 'c')"
    running = Accumulator(formula)
    with pytest.raises(LinealError, match="no usable rows"):
        running.fit()
    running.add(frame[:100])
    with pytest.raises(LinealError, match="no level 'c'"):
        running.fit()
    running.save(tmp_path / "a.json")
    running = Accumulator.load(tmp_path / "a.json").add(frame[100:150])
    assert_same(running.fit(), lineal.fit(frame[:150], formula))
    assert_same(running.add(frame[150:]).fit(), lineal.fit(frame, formula))
    running.fit().save(tmp_path / "m.json")
    assert_array_equal(
        lineal.load(tmp_path / "m.json").predict(frame), running.fit().predict(frame)
    )


def test_categorical_orders(tmp_path):
    frame = table()
    ordered = frame.assign(g=pd.Categorical(frame["g"], list("cadb")))
    accumulated("y ~ g", ordered, 2).save(tmp_path / "a.json")
    model = Accumulator.load(tmp_path / "a.json").add(ordered[:0]).fit()
    assert list(model.terms) == ["Intercept", "g[a]", "g[d]", "g[b]"]
    assert_same(model, lineal.fit(ordered, "y ~ g"))
    halves = [ordered[:100], frame[100:].astype({"g": "category"})]
    for first, second in (halves, halves[::-1]):
        assert_same(Accumulator("y ~ g").add(first).add(second).fit(), lineal.fit(frame, "y ~ g"))


@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_without_weights_has_weights_of_one(order):
    frame, running = table(), Accumulator("y ~ x")
    frame.loc[:99, "w"] = 1.0
    for batch, weights in [(frame[:100], None), (frame[100:], "w")][::order]:
        running.add(batch, weights=weights)
    model, whole = running.fit(), lineal.fit(frame, "y ~ x", weights="w")
    assert_same(model, whole)
    assert_allclose(model.intervals(frame)["upper"], whole.intervals(frame)["upper"], rtol=1e-10)


@pytest.mark.parametrize(
    "penalty",
    [lineal.Ridge(0.3), lineal.Lasso(0.05), lineal.ElasticNet(0.1, 0.3, standardize=False)],
)
@pytest.mark.parametrize("formula", ["y ~ x + z + g * h", "y ~ 0 + x + h:x"])
def test_penalties(penalty, formula):
    frame = table()
    model = accumulated(formula, frame, 1, weights="w").fit(penalty)
    whole = lineal.fit(frame, formula, weights="w", penalty=penalty)
    assert (model.terms, model.alpha) == (whole.terms, whole.alpha)
    assert_allclose(model.coef, whole.coef, rtol=1e-8, atol=1e-10)
    assert_allclose([model.loss, model.r2], [whole.loss, whole.r2], rtol=1e-9)
    assert_allclose(model.predict(frame), whole.predict(frame), rtol=1e-8, atol=1e-9)
    assert model.intervals(frame[:2])["upper"].is_nan().all()
    assert "Intercept" in str(model) or "0 +" in formula


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_a_penalty_in_extreme_units(unit):
    X, y, _ = arrays()
    wanted = lineal.fit(X, y, penalty=lineal.Ridge(0.3)).coef / [1, unit, unit, unit]
    assert_allclose(Accumulator().add(X * unit, y).fit(lineal.Ridge(0.3)).coef, wanted, rtol=1e-9)
    with pytest.raises(LinealError, match="Rescale"):
        Accumulator().add(X * unit**2, y).fit(lineal.Ridge(0.3))


def test_a_penalty_needs_its_strength():
    with pytest.raises(LinealError, match="Give alpha"):
        Accumulator().add(*arrays()[:2]).fit(lineal.Lasso())


@pytest.mark.parametrize("order", [1, -1])
def test_merging_after_pickling(order, tmp_path):
    frame, formula = table(), "y ~ x * g + z + factor(k):h"
    parts = [Accumulator(formula).add(frame.iloc[rows], weights="w") for rows in splits(2)]
    first, *others = pickle.loads(pickle.dumps([*parts, Accumulator(formula)][::order]))
    for other in others:
        before = saved(other, tmp_path)
        first.merge(other)
        assert saved(other, tmp_path) == before
    assert_same(first.fit(), lineal.fit(frame, formula, weights="w"))


def test_merging_what_does_not_match():
    frame, (X, y, _) = table(), arrays()
    each = [
        Accumulator("y ~ x").add(frame),
        Accumulator("y ~ z").add(frame),
        Accumulator("y ~ x").add(frame.assign(x=frame["g"])),
        Accumulator().add(X, y),
        Accumulator().add(X[:, :2], y),
        Accumulator(intercept=False).add(X, y),
    ]
    for ours in each:
        for theirs in [frame, *(other for other in each if other is not ours)]:
            with pytest.raises(LinealError):
                ours.merge(theirs)
        assert ours.n == N
    with pytest.raises(LinealError, match="different formulas"):
        Accumulator("y ~ z").merge(each[0])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.assign(x=np.where(f.index == 200, np.inf, 1)), "row 100.*infinite"),
        (lambda f: f.assign(y=-1.0), "log"),
        (lambda f: f.assign(w=-1.0), "negative"),
        (lambda f: f.assign(x="many"), "many|text"),
        (lambda f: f.assign(g="D"), "letter case"),
        (lambda f: f.drop(columns="x"), "'x'"),
    ],
)
def test_a_refused_batch_changes_nothing(spoil, message, tmp_path):
    frame, formula = table(), "log(y) ~ x + g"
    running = Accumulator(formula).add(frame[:100], weights="w")
    before = saved(running, tmp_path)
    with pytest.raises(LinealError, match=message):
        running.add(spoil(frame[100:]), weights="w")
    assert saved(running, tmp_path) == before
    running.add(frame[100:], weights="w")
    assert_same(running.fit(), lineal.fit(frame, formula, weights="w"))


def test_refused_arrays_change_nothing(tmp_path):
    X, y, _ = arrays()
    running = Accumulator().add(X, y)
    before = saved(running, tmp_path)
    for batch in [(X[:, :2], y), (X, y[1:]), (X, y * np.inf), (X,), (X[0], y[0])]:
        with pytest.raises(LinealError):
            running.add(*batch)
    assert saved(running, tmp_path) == before


def test_labels_are_checked_as_in_one_fit():
    running = Accumulator("y ~ g").add({"y": [1, 2], "g": ["oops", "oops"]})
    assert "explains nothing" in running.fit().notes[0]
    with pytest.raises(LinealError, match="'oops' is not a number"):
        running.add({"y": [1, 2, 3], "g": [1.5, 2.5, 3.5]}).fit()


def test_categories_of_numbers_go_by_value():
    frame, running = table(), Accumulator("y ~ k")
    for rows in (slice(7), slice(7, 14), slice(14, N)):
        running.add(frame[rows].astype({"k": "category"}))
    assert_same(running.fit(), lineal.fit(frame.astype({"k": "category"}), "y ~ k"))


def test_a_dot_does_not_pass_over_a_new_column():
    frame = table()
    running = Accumulator("y ~ .").add(frame[["y", "x"]]).add(frame[["x", "y"]])
    with pytest.raises(LinealError, match="same columns"):
        running.add(frame[["y", "x", "z"]])
    assert running.n == 2 * N


@pytest.mark.parametrize(
    "formula", ["y ~ bs(x, 5)", "y ~ g:ns(x, 3)", "y ~ poly(x, 2)", "scale(y) ~ x"]
)
def test_formulas_that_need_all_the_rows(formula):
    with pytest.raises(LinealError, match=r"learns from all the rows.*lineal\.fit"):
        Accumulator(formula)


@pytest.mark.parametrize("formula", [None, "y", "y ~ 1", "log(y) ~ g * z + h:flag + factor(k)"])
def test_saving_keeps_every_bit(formula, tmp_path):
    frame, (X, y, w) = table(), arrays()
    running = Accumulator(formula)
    for rows in splits(0):
        before = saved(running, tmp_path)
        loaded = Accumulator.load(tmp_path / "a.json")
        assert saved(loaded, tmp_path) == before
        for each in (running, loaded):
            each.add(*([frame.iloc[rows]] if formula else [X[rows], y[rows]]), weights=w[rows])
        assert saved(loaded, tmp_path) == saved(running, tmp_path)
    assert_array_equal(loaded.fit().coef, running.fit().coef)


def test_the_first_version_still_loads():
    source = runpy.run_path(str(SAVED / "rewrite.py"))
    data, running = pd.DataFrame(source["data"]), Accumulator.load(SAVED / "accumulator-v1.json")
    for rows in (data, pd.concat([data, data])):
        assert_same(running.fit(), lineal.fit(rows, source["running_formula"], weights="w"))
        running.add(data, weights="w")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "damaged"),
        (lambda text: text.replace(b'"rows": 60', b'"rows": 59'), "checksum does not match"),
        (lambda text: text.replace(b'"version": 1', b'"version": 99'), "newer.*99.*Upgrade"),
        (lambda text: (SAVED / "model-v1.json").read_bytes(), "not a lineal accumulator"),
    ],
)
def test_damaged_and_newer_files(damage, message, tmp_path):
    (tmp_path / "a.json").write_bytes(damage((SAVED / "accumulator-v1.json").read_bytes()))
    with pytest.raises(LinealError, match=message):
        Accumulator.load(tmp_path / "a.json")


def test_changed_fields_with_a_valid_checksum(tmp_path):
    rng, original = random.Random(8), json.loads((SAVED / "accumulator-v1.json").read_text())
    data = runpy.run_path(str(SAVED / "rewrite.py"))["data"]
    used = 0
    for _ in range(500):
        sealed(tampered(original, rng), tmp_path / "a.json")
        try:
            running = Accumulator.load(tmp_path / "a.json")
            str(running.fit()).encode()
            running.add(data, weights="w").fit(lineal.Ridge(1.0))
            used += 1
        except LinealError:
            pass
    assert 30 < used < 300


def test_a_huge_row_does_not_pass_for_an_exact_fit():
    X, y, _ = arrays()
    assert len(Accumulator().add(X, 1 + X[:, 0]).fit().notes) == 1
    X[0, 0] = y[0] = 1e17
    with pytest.warns(lineal.LinealWarning, match="may only look exact"):
        Accumulator().add(X, y).fit()
