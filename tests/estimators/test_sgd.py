"""Minibatch SGD: the plain rule against a loop, and the defaults against the closed form."""

import json
import os
import re
import subprocess
import sys
import warnings

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lineal
from lineal import SGD, LinealError, LinealWarning
from lineal.cli.commands import app

may_stop_short = pytest.mark.filterwarnings("ignore:SGD did not")
STANDARD = {"learning_rate": 0.03, "batch_size": 10, "epochs": 3, "standardize": False}


@pytest.fixture(autouse=True)
def must_converge(request):
    if may_stop_short.mark not in request.node.own_markers:
        warnings.filterwarnings("error", "SGD did not")


def simple(n=503, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + 2 + rng.normal(size=n)


def houses(n=3000):
    rng = np.random.default_rng(1)
    area, year = rng.lognormal(7.5, 0.4, n), rng.integers(1900, 2020, n)
    code = rng.integers(0, 5, n)
    code[:3] = 5, 6, 6  # a level of one row, and one of two
    price = 3e5 + (100 + 10 * code) * area + 500 * (year - 1900) + 4e4 * code
    return {
        "price": price + rng.normal(0, 3e4, n),
        "area": area,
        "rooms": area / 400 + rng.normal(0, 0.1, n),
        "year": year,
        "district": np.array(list("abcdefg"))[code],
        "kind": rng.choice(["flat", "house", "loft"], n),
        "w": rng.lognormal(0, 1.5, n),
    }


def by_hand(X, y, weights=None, intercept=True, seed=0):
    rng = np.random.default_rng(seed)
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    w, b, history = rng.normal(0, 0.01, X.shape[1]), 0.0, []
    for _ in range(3):
        order = rng.permutation(len(y))
        for start in range(0, len(y), 10):
            rows = order[start : start + 10]
            psi = weights[rows] * (X[rows] @ w + b - y[rows])
            w, b = w - 0.03 * psi @ X[rows] / len(rows), b - 0.03 * psi.mean() * intercept
        history.append(np.mean(weights * (X @ w + b - y) ** 2) / 2)
    return np.r_[b, w] if intercept else w, history


def assert_converges(data, target, solver=None, **options):
    model = lineal.fit(data, target, solver=solver or SGD(), **options)
    exact = lineal.fit(data, target, **options)
    assert (model.terms, model.n) == (exact.terms, exact.n)
    assert model.loss == pytest.approx(exact.loss, rel=1e-5)
    assert model.r2 == pytest.approx(exact.r2, abs=1e-5)
    assert (np.abs(model.coef - exact.coef) < 0.05 * exact.se).all()
    return model


@may_stop_short
@pytest.mark.parametrize("d", [1, 5, 29])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_plain_steps_are_the_rule(d, weighted, intercept, form):
    X, y = simple(d=d)
    X[X < -0.3] = 0
    weights = np.linspace(1, 9, len(y)) if weighted else None
    solver = SGD(**STANDARD, seed=7)
    model = lineal.fit(form(X), y, solver=solver, weights=weights, intercept=intercept)
    coef, history = by_hand(X, y, weights, intercept, seed=7)
    assert_allclose(model.coef, coef, atol=1e-12)
    assert_allclose(model.history, history, rtol=1e-11)
    assert model.loss == pytest.approx(history[-1], rel=1e-11)


@may_stop_short
def test_plain_steps_on_categories_are_those_on_their_dummies():
    X, y = simple(d=1)
    x, g = X[:, 0], np.resize(["a", "b", "c"], len(y))
    model = lineal.fit({"x": x, "g": g, "y": y}, "y ~ x * g", solver=SGD(**STANDARD))
    dummies = np.c_[x, g == "b", g == "c", x * (g == "b"), x * (g == "c")]
    assert_allclose(model.coef, by_hand(dummies, y)[0], atol=1e-12)


def test_the_standard_example_over_many_seeds():
    for seed in range(100):
        X, y = lineal.synthetic_data([2, -3.4], 4.2, seed=seed)
        model = lineal.fit(X, y, solver=SGD(**STANDARD, seed=seed + 1000))
        assert_allclose(model.coef, [4.2, 2, -3.4], atol=0.01)
        assert model.loss == pytest.approx(5e-5, rel=0.2)
        assert model.history[0] > model.history[1] > model.history[2]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula",
    [
        "price ~ area + rooms + year + district",
        "price ~ area * kind + year * rooms + district",
        "price ~ year:kind + area",
        "price ~ 0 + district + area + year",
        "price ~ 0 + area + year",
        "log(price) ~ log(area) + year + I(year^2) + kind",
        "price ~ bs(area, df=5) + poly(year, 3) * kind",
        "price ~ 1",
    ],
)
def test_defaults_on_a_raw_table(formula, weights):
    assert_converges(houses(), formula, weights=weights)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * [1e-90, 1, 1e90],
        lambda X: X + 1e9,
        lambda X: X.astype(np.float32),
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: (X * 1000).astype(np.int32),
        lambda X: X > 0,
        lambda X: np.where(X > 2, np.nan, X),
        lambda X: sparse.csc_matrix(X.clip(0)),
        lambda X: sparse.coo_array(X + 1000),
    ],
)
def test_defaults_on_any_array(change):
    X, y = simple()
    assert_converges(change(X), y)


def test_missing_values_and_weights_of_zero_count_nowhere():
    X, y = simple()
    weights = np.ones(len(y))
    X[0, 0], y[1], weights[2], y[2] = np.nan, np.nan, 0, 1e9
    with pytest.warns(LinealWarning, match="Dropped 2 rows"):
        assert assert_converges(X, y, weights=weights).n == 500
    with pytest.raises(LinealError, match="missing"):
        lineal.fit(X, y, solver=SGD(), missing="error")


@pytest.mark.parametrize(("n", "d"), [(2000, 30), (25_000, 40)])
@pytest.mark.parametrize("gap", [1e-2, 1e-5, 1e-6, 1e-8, 1e-10])
def test_a_flat_valley_is_not_taken_for_the_bottom(n, d, gap):
    X, y = simple(n, d)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    assert_converges(X, y)


@pytest.mark.parametrize("extra", [lambda X: 0 * X[:, 0] + 0.1, lambda X: X.sum(axis=1)])
def test_a_constant_or_dependent_column_leaves_the_fit_right(extra):
    X, y = simple()
    wider = np.c_[X, extra(X)]
    model = lineal.fit(wider, y, solver=SGD())
    assert_allclose(model.predict(wider), lineal.fit(X, y).predict(X), atol=1e-6)
    assert np.abs(model.coef).max() < 10


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_of_many_exact_fits_the_shortest_is_given(form):
    X, y = simple(15, 30)
    X = X + 1
    shortest = np.linalg.lstsq((X - X.mean(0)) / X.std(0), y - y.mean())[0] / X.std(0)
    assert_allclose(lineal.fit(form(X), y, solver=SGD()).coef[1:], shortest, atol=1e-9)


def test_fits_that_leave_no_residual():
    X, y = simple()
    assert_allclose(lineal.fit(X, X @ [1, 2, 3], solver=SGD()).coef, [0, 1, 2, 3], atol=1e-9)
    assert_allclose(lineal.fit(X, 0 * y + 7, solver=SGD()).coef, [7, 0, 0, 0], atol=1e-12)
    one = lineal.fit(X[:1], y[:1], solver=SGD())
    assert_allclose(one.predict(X[:1]), y[:1])
    assert np.isnan(one.sigma)
    assert "no more rows than terms" in " ".join(one.notes)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_values_whose_squares_do_not_fit_are_refused(scale):
    X, y = simple()
    for data in ((X * scale, y), (X, y * scale)):
        with pytest.raises(LinealError, match="Rescale"):
            lineal.fit(*data, solver=SGD())


def test_a_sorted_file_larger_than_the_buffer(tmp_path, tune):
    path, formula = tmp_path / "sorted.csv", "price ~ area * kind + year + district"
    pl.DataFrame(houses(6001)).sort("price").write_csv(path)
    held = lineal.fit(path, formula, weights="w", solver=SGD())
    tune(sgd_buffer_bytes=200_000)
    tune(sgd_buffer_pieces=12)  # fewer reads keep the test quick
    spooled = assert_converges(path, formula, weights="w")
    assert spooled.history[0] != held.history[0]


def sparse_data(n, d, per_row):
    rng = np.random.default_rng(0)
    columns = rng.permutation(np.resize(np.arange(d), n * per_row))
    entries = rng.normal(size=n * per_row), columns, np.arange(n + 1) * per_row
    X, w = sparse.csr_array(entries, shape=(n, d)), rng.normal(size=d)
    return X, X @ w + 3 + rng.normal(0, 0.01, n), w


def test_a_sparse_matrix_of_100_000_columns():
    X, y, w = sparse_data(300_000, 100_000, 5)
    model = lineal.fit(X, y, solver=SGD())
    assert_allclose(model.coef, np.r_[3, w], atol=0.05)
    residual = y - model.predict(X)
    assert model.loss == pytest.approx(np.mean(residual**2) / 2)
    assert np.abs(X.T @ residual).max() < 1e-3
    assert "To list all" in str(model)
    with pytest.raises(LinealError, match=r"lineal\.SGD"):
        lineal.fit(X, y)


def test_sparse_input_is_the_same_as_dense():
    X, y, _ = sparse_data(400, 12, 3)  # some rows hold a column twice
    model, dense = lineal.fit(X, y), lineal.fit(X.toarray(), y)
    assert_allclose(model.coef, dense.coef, rtol=1e-11)
    assert_allclose(model.se, dense.se, rtol=1e-9)
    assert_allclose(model.predict(X), dense.predict(X.toarray()), atol=1e-11)
    assert_allclose(model.intervals(X)["upper"], dense.intervals(X.toarray())["upper"], atol=1e-11)
    assert_converges(X, y)


@may_stop_short
@pytest.mark.parametrize(
    "settings",
    [
        STANDARD,
        {"learning_rate": 5.0, "epochs": 3},
        {"learning_rate": 50.0},
        {"learning_rate": 1e300, "batch_size": 1, "epochs": 3},
    ],
)
def test_divergence_suggests_a_rate_that_works(settings):
    data, formula = houses(), "price ~ area + year + district"
    with pytest.raises(LinealError, match="diverged") as caught:
        lineal.fit(data, formula, solver=SGD(**settings))
    rate = float(re.search(r"Try a learning rate of (\S+),", str(caught.value))[1])
    model = lineal.fit(data, formula, solver=SGD(**settings | {"learning_rate": rate}))
    assert model.r2 > 0.3


@pytest.mark.parametrize("settings", [{"epochs": 1}, {"learning_rate": 1e-4, "epochs": 3}])
def test_stopping_short_is_a_note_and_a_warning(settings):
    with pytest.warns(LinealWarning, match="did not converge") as caught:
        model = lineal.fit(*simple(), solver=SGD(**settings))
    assert str(caught[0].message) in model.notes
    assert "did not converge" in str(model)


def test_newton_steps_finish_what_a_useless_rate_leaves():
    assert_converges(*simple(), solver=SGD(learning_rate=1e-30))


@pytest.mark.parametrize("noise", ["huber", "laplace"])
def test_robust_newton_steps_weigh_the_right_rows_of_a_spooled_file(noise, tmp_path, tune):
    path, formula = tmp_path / "d.csv", "price ~ area + rooms + kind"
    pl.DataFrame(houses(1000)).write_csv(path)
    tune(sgd_buffer_bytes=30_000)
    tune(sgd_buffer_pieces=3)
    exact, model = (
        lineal.fit(path, formula, weights="w", noise=noise, solver=s) for s in (None, SGD())
    )
    assert (np.abs(model.coef - exact.coef) < (0.01 if noise == "huber" else 0.3) * exact.se).all()


def test_plain_steps_warn_of_a_rare_level_that_the_loss_hides():
    X, y = simple(20_000, 1)
    data = {"x": X[:, 0], "g": np.where(np.arange(len(y)) < 2, "rare", "common"), "y": y}
    y[:2] += 8
    with pytest.warns(LinealWarning, match=r": g\[rare\] had not converged"):
        model = lineal.fit(data, "y ~ x + g", solver=SGD(0.003, 10, 3, standardize=False))
    assert model.loss < 1.01 * assert_converges(data, "y ~ x + g").loss


def test_plain_steps_warn_of_a_valley_that_single_coefficients_hide():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 3000))
    with pytest.warns(LinealWarning, match="x[12] and x[12] had not converged"):
        lineal.fit(np.c_[a, a + 0.01 * b], a + b + 0.1 * noise, solver=SGD(0.01, epochs=20))


@may_stop_short
@pytest.mark.parametrize("settings", [{"epochs": 3}, STANDARD])
def test_the_seed_fixes_the_model_whatever_the_threads(settings, monkeypatch):
    X, y = simple(150_000, 12)
    fits = []
    for threads, seed in (("1", 3), ("4", 3), ("4", 4)):
        monkeypatch.setenv("LINEAL_THREADS", threads)
        fits.append(lineal.fit(X, y, solver=SGD(**settings, seed=seed)))
    assert_array_equal(fits[0].coef, fits[1].coef)
    assert fits[0].history == fits[1].history != fits[2].history


def test_plain_steps_beside_a_second_thread_are_the_rule(tune):
    tune(sgd_overlap_rows=1)
    model, (coef, history) = lineal.fit(*simple(), solver=SGD(**STANDARD)), by_hand(*simple())
    assert_allclose(np.r_[model.coef, model.history], np.r_[coef, history], atol=1e-12)


@pytest.mark.parametrize("long_row", [1, 1e4])
def test_a_large_sorted_array_whose_epochs_run_in_halves(long_row):
    X, y = simple(120_001, 5)
    X, y = X[np.argsort(y)], np.sort(y)
    X[1] *= long_row  # which the sample does not hold
    assert_converges(X, y)


def test_history_has_a_loss_for_each_epoch():
    model = assert_converges(*simple(), solver=SGD(epochs=17))
    assert len(model.history) == 17
    assert model.history[-1] == pytest.approx(model.loss)
    assert (np.diff(model.history) < 1e-12).all()


def test_inference_is_nan_and_the_summary_says_why():
    X, y = simple()
    model = lineal.fit(X, y, solver=SGD())
    limits = model.intervals(X)
    assert np.isnan([model.se, model.p_values]).all()
    assert np.isnan(limits["lower", "upper", "mean_lower", "mean_upper"].to_numpy()).all()
    assert_allclose(limits["prediction"], lineal.fit(X, y).predict(X), atol=1e-6)
    for text in (str(model), model._repr_html_()):
        assert "detects no aliasing" in " ".join(text.split())


def test_save_and_load(tmp_path):
    data = houses()
    with pytest.warns(LinealWarning, match="did not converge"):
        model = lineal.fit(data, "log(price) ~ area * kind + district", solver=SGD(epochs=1))
    model.save(tmp_path / "m.json")
    with warnings.catch_warnings(action="error"):
        loaded = lineal.load(tmp_path / "m.json")
    assert (loaded.history, loaded.notes, str(loaded)) == (model.history, model.notes, str(model))
    assert_array_equal(loaded.predict(data), model.predict(data))


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 0},
        {"learning_rate": np.nan},
        {"learning_rate": "0.1"},
        {"batch_size": 0},
        {"epochs": 2.5},
        {"seed": -1},
        {"engine": "jax"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(LinealError, match=next(iter(settings))):
        SGD(**settings)


@pytest.fixture
def command(tmp_path):
    X, y = lineal.synthetic_data([2, -3.4], 4.2, seed=0)
    pl.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "y": y}).write_csv(tmp_path / "d.csv")
    return ["fit", str(tmp_path / "d.csv"), "y", "--solver", "sgd", "--json"]


def test_the_command_takes_the_settings(command):
    options = ["--learning-rate", "0.03", "--batch-size", "10", "--epochs", "3", "--seed", "5"]
    result = CliRunner().invoke(app, [*command, *options, "--no-standardize"])
    printed = json.loads(result.stdout)
    coef, history = by_hand(*lineal.synthetic_data([2, -3.4], 4.2, seed=0), seed=5)
    assert_allclose(printed["coef"], coef, atol=1e-12)
    assert_allclose(printed["history"], history, rtol=1e-9)
    assert printed["se"] == [None] * 3
    assert not result.stderr


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_the_command_shows_the_loss_on_a_terminal(command):
    eager = "from lineal.cli import main, output; output._QUIET_SECONDS = 0; main()"
    ours, theirs = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", eager, *command],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100"},
    ) as process:
        os.close(theirs)
        shown = b""
        try:
            while more := os.read(ours, 4096):
                shown += more
        except OSError:  # how Linux says that the other end closed
            pass
        os.close(ours)
        history = json.load(process.stdout)["history"]
    assert f"Epoch {len(history)}, loss {history[-1]:.6g}" in shown.decode()
