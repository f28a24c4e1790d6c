"""Ridge, lasso and elastic net, against scikit-learn and the optimality conditions."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

import lineal
from lineal import SGD, ElasticNet, Lasso, LinealError, LinealWarning, Ridge

each_ratio = pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
both_scalings = pytest.mark.parametrize("standardize", [True, False])


def arrays(n=200, p=6, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))) * rng.uniform(0.5, 3, p) + 1
    return X, 2 + X[:, :3] @ [1.5, -2, 0.5] + rng.normal(size=n), rng.uniform(0.2, 3, n)


def table(n=300):
    X, y, w = arrays(n)
    g = np.random.default_rng(1).choice(list("abcd"), n)
    return pl.DataFrame({"y": y + 2 * (g == "b"), "x": X[:, 0], "z": X[:, 1], "g": g, "w": w})


def scales(X, w, intercept=True, standardize=True):
    centred = X - np.average(X, 0, w) * intercept
    return np.sqrt(np.average(centred**2, 0, w)) if standardize else np.ones(X.shape[1])


def reference(X, y, alpha, ratio, w=None, intercept=True, standardize=True):
    w = np.ones(len(y)) if w is None else w
    scale = scales(X, w, intercept, standardize)
    if ratio:
        other = linear_model.ElasticNet(alpha, l1_ratio=ratio, tol=1e-13, max_iter=100_000)
    else:
        other = linear_model.Ridge(alpha * w.sum(), solver="svd")
    other.set_params(fit_intercept=intercept).fit(X / scale, y, w)
    return np.append([other.intercept_] * intercept, other.coef_ / scale)


def assert_optimal(model, X, y, ratio, standardize=True, tolerance=1e-6):
    X, y, slopes = X - X.mean(axis=0), y - y.mean(), model.coef[1:]
    scale = scales(X, None, True, standardize)
    negative_gradient = (y - X @ slopes) @ X / len(y) - model.alpha * (
        1 - ratio
    ) * slopes * scale**2
    l1 = model.alpha * ratio * scale
    excess = np.where(
        slopes == 0, (abs(negative_gradient) - l1).clip(0), negative_gradient - l1 * np.sign(slopes)
    )
    assert_allclose(excess / X.std(axis=0) / y.std(), 0, atol=tolerance)
    assert not any("converge" in note for note in model.notes)


@each_ratio
@both_scalings
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_against_scikit_learn(ratio, standardize, intercept, weighted):
    X, y, w = arrays()
    w = w if weighted else None
    penalty = ElasticNet(0.2, ratio, standardize=standardize)
    model = lineal.fit(X, y, penalty=penalty, weights=w, intercept=intercept)
    assert_allclose(model.coef, reference(X, y, 0.2, ratio, w, intercept, standardize), atol=1e-6)
    squares = np.average((y - model.predict(X)) ** 2, weights=w)
    assert model.loss == pytest.approx(squares / 2)
    assert model.r2 == pytest.approx(1 - squares / scales(y[:, None], w, intercept)[0] ** 2)
    assert model.alpha == 0.2
    assert np.isnan([*model.se, *model.p_values, model.sigma, model.aic, model.f_statistic]).all()


@each_ratio
@both_scalings
def test_offsets_and_mixed_units(ratio, standardize):
    X, y, _ = arrays()
    X = X * [1e-6, 1, 1e7, 1e3, 1e-3, 1] + [0, 1.7e9, 0, 1e12, 0, 0]
    model = lineal.fit(X, y + 1e8, penalty=ElasticNet(0.05, ratio, standardize=standardize))
    assert_optimal(model, X, y, ratio, standardize)
    assert model.predict(X).mean() - 1e8 == pytest.approx(y.mean(), abs=1e-5)


@each_ratio
@both_scalings
def test_constant_and_repeated_columns(ratio, standardize):
    X, y, w = arrays()
    penalty = ElasticNet(0.1, ratio, standardize=standardize)
    model = lineal.fit(np.column_stack([X, [0.1] * 200, [0] * 200]), y, weights=w, penalty=penalty)
    assert_allclose(model.coef[:7], reference(X, y, 0.1, ratio, w, True, standardize), atol=1e-6)
    assert model.coef[7:].tolist() == [0, 0]
    X = np.column_stack([X, X[:, 0], X[:, 0] + X[:, 1]])
    assert_optimal(lineal.fit(X, y, penalty=penalty), X, y, ratio, standardize)


@each_ratio
def test_a_constant_target(ratio):
    model = lineal.fit(arrays()[0], np.full(200, 0.3), penalty=ElasticNet(None, ratio))
    assert model.coef.tolist() == [0.3] + [0] * 6
    assert lineal.plot_path(model).axes and lineal.plot_cv_curve(model).axes


@pytest.mark.parametrize("size", [1e-170, 1e170])
@pytest.mark.parametrize("p", [6, 1100])
def test_units_that_cannot_be_squared_are_refused(size, p):
    X, y, _ = arrays(20, p)
    X[:, 0] *= size
    with pytest.raises(LinealError, match="Rescale"):
        lineal.fit(X, y, penalty=Ridge(0.1))


@each_ratio
def test_tiny_samples(ratio):
    X, y, _ = arrays(3, 3)
    assert lineal.fit(X[:1], y[:1], penalty=ElasticNet(1, ratio)).coef.tolist() == [y[0], 0, 0, 0]
    with pytest.raises(LinealError, match="two folds"):
        lineal.fit(X[:1], y[:1], penalty=ElasticNet(None, ratio))
    for n in (2, 3):
        model = lineal.fit(X[:n], y[:n], penalty=ElasticNet(None, ratio))
        assert_optimal(model, X[:n], y[:n], ratio)
        with pytest.warns(LinealWarning, match="held-out errors are too few"):
            assert model.intervals(X)["lower"].is_nan().all()


@each_ratio
@pytest.mark.parametrize("p", [200, 1200])
def test_more_columns_than_rows(ratio, p):
    X, y, _ = arrays(20, p)
    for alpha in (0.05, None):
        assert_optimal(lineal.fit(X, y, penalty=ElasticNet(alpha, ratio, folds=3)), X, y, ratio)


@each_ratio
@both_scalings
@pytest.mark.parametrize("intercept", [True, False])
def test_the_form_by_rows_agrees_with_that_by_terms(ratio, standardize, intercept, tune):
    X, y, w = arrays(24, 40)
    X[:, 5], X[1:, 6] = 0.7, 0  # constant in all rows, and in one fold's training rows
    penalty = ElasticNet(None, ratio, standardize=standardize, folds=3)
    by_terms = lineal.fit(X, y, weights=w, penalty=penalty, intercept=intercept)
    tune(wide_columns=10)
    by_rows = lineal.fit(X, y, weights=w, penalty=penalty, intercept=intercept)
    assert_allclose(by_rows.cv_curve()["mse"], by_terms.cv_curve()["mse"], rtol=1e-4)
    assert_allclose(by_rows.coef, by_terms.coef, atol=1e-6)
    assert_allclose(by_rows.estimated.intervals.sizes, by_terms.estimated.intervals.sizes, 0, 1e-4)


@both_scalings
@pytest.mark.parametrize("case", ["plain", "offset", "heavy row", "wild row"])
def test_the_wide_ridge_curve_against_refits(case, standardize):
    X, y, w = arrays(18, 1100)
    X += 1e6 * (case == "offset")
    w[2] *= 1e6 if case == "heavy row" else 1
    X[2] *= 1e4 if case == "wild row" else 1
    model = lineal.fit(X, y, weights=w, penalty=Ridge(standardize=standardize, folds=3))
    path, folds = model.estimated.path, lineal.fold_numbers(18, 3)
    for step in (0, 50, 99):
        errors = np.empty(18)
        for held in (folds == fold for fold in range(3)):
            share = w[~held] / w[~held].sum()
            Z, centred = X - X[0], y - share @ y[~held]
            Z -= share @ Z[~held]
            Z /= np.sqrt(share @ Z[~held] ** 2) if standardize else 1
            u, s, vt = np.linalg.svd(Z[~held] * np.sqrt(share)[:, None], full_matrices=False)
            effects = (centred[~held] * np.sqrt(share)) @ u * s / (s**2 + path.alphas[step])
            errors[held] = Z[held] @ (effects[:-1] @ vt[:-1]) - centred[held]
        rtol = 1e-6 if "row" in case else 1e-10  # products between rows square the condition
        assert_allclose(path.errors[step], np.average(errors**2, weights=w), rtol)


def test_an_accumulated_close_fit_keeps_the_digits_of_its_loss():
    X = arrays()[0]
    y = X.sum(axis=1) + 1e-7 * np.sin(np.arange(len(X)))
    model = lineal.Accumulator().add(X, y).fit(Ridge(1e-9))
    assert_allclose(model.loss, np.mean((y - X @ model.coef[1:] - model.coef[0]) ** 2) / 2, 1e-6)


def test_very_wide_ridge_builds_no_matrix_of_terms():
    X, y, _ = arrays(30, 20_000)
    tracemalloc.start()
    model = lineal.fit(X, y, penalty=Ridge(folds=3))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000**2 / 20
    assert_optimal(model, X, y, 0.0)
    with pytest.raises(LinealError, match="2,000 terms"):
        lineal.plot_path(model)


@each_ratio
@pytest.mark.parametrize("shape", [(200, 6), (30, 1100)])
def test_sparse_input(ratio, shape):
    X, y, _ = arrays(*shape)
    X[abs(X) < 1.5] = 0
    penalty = ElasticNet(0.1, ratio, folds=3)
    dense, model = (lineal.fit(data, y, penalty=penalty) for data in (X, sparse.csr_array(X)))
    assert_allclose(model.coef, dense.coef, atol=1e-9)
    assert_allclose(model.intervals(sparse.csr_array(X))["upper"], dense.intervals(X)["upper"])


@each_ratio
def test_every_level_is_penalised(ratio):
    data = table()
    X = np.column_stack([data["x"], *(data["g"] == level for level in "abcd")])
    model = lineal.fit(data, "y ~ x + g", penalty=ElasticNet(0.1, ratio))
    assert model.terms == ["Intercept", "x", "g[a]", "g[b]", "g[c]", "g[d]"]
    coef = reference(X, data["y"].to_numpy(), 0.1, ratio)
    assert_allclose(model.predict(data), coef[0] + X @ coef[1:], atol=1e-6)


@each_ratio
@pytest.mark.parametrize("formula", ["y ~ x * g", "y ~ 0 + x + g", "y ~ g * h"])
def test_the_baseline_does_not_matter(ratio, formula):
    data = table().with_columns(h=pl.col("z") > 1)
    renamed = data.with_columns(pl.col("g").replace("a", "e"), ~pl.col("h"))
    penalty = ElasticNet(None, ratio, folds=3)
    first, second = (lineal.fit(each, formula, penalty=penalty) for each in (data, renamed))
    assert first.alpha == pytest.approx(second.alpha)
    assert_allclose(first.predict(data), second.predict(renamed), atol=1e-5)


@each_ratio
def test_the_curve_and_path_against_refits(ratio):
    X, y, w = arrays(60)
    X[3, 0], w[8] = np.nan, 0
    model = lineal.fit(X, y, weights=w, penalty=ElasticNet(None, ratio, folds=4, seed=3))
    used = ~np.isin(np.arange(60), [3, 8])
    X, y, w, folds = X[used], y[used], w[used], lineal.fold_numbers(60, 4, 3)[used]
    curve, path = model.cv_curve(), model.path()
    assert model.alpha == curve["alpha"][curve["mse"].arg_min()]
    for alpha, mse, _, nonzero in curve[5::30].iter_rows():
        errors = np.empty(len(y))
        for held in (folds == k for k in range(4)):
            coef = reference(X[~held], y[~held], alpha, ratio, w[~held])
            errors[held] = y[held] - coef[0] - X[held] @ coef[1:]
        assert mse == pytest.approx(np.average(errors**2, weights=w), rel=1e-5)
        coef = reference(X, y, alpha, ratio, w)
        assert_allclose(path.filter(alpha=alpha)["coef"], coef, atol=1e-4)
        assert nonzero == np.count_nonzero(coef[1:])
    assert curve["nonzero"][0] == (0 if ratio else 6)


def test_chunking_and_threads(tmp_path, monkeypatch, tune):
    data = table().sort("g")
    data.write_csv(tmp_path / "d.csv")
    whole = lineal.fit(data, "y ~ x + z + g", penalty=Lasso())
    tune(piece_bytes=2000)
    found = []
    for threads in "13":
        monkeypatch.setenv("LINEAL_THREADS", threads)
        found.append(lineal.fit(tmp_path / "d.csv", "y ~ x + z + g", penalty=Lasso()))
    assert_array_equal(found[0].coef, found[1].coef)
    assert_allclose(found[0].cv_curve()["mse"], whole.cv_curve()["mse"], rtol=1e-7)
    assert_allclose(found[0].intervals(data)["upper"], whole.intervals(data)["upper"], atol=1e-6)


def test_intervals_are_a_rank_of_the_held_out_errors():
    X, y, _ = arrays(99)
    folds, errors = lineal.fold_numbers(99), []
    for held in (folds == k for k in range(10)):
        coef = reference(X[~held], y[~held], 0.3, 0.0)
        errors += list(abs(y[held] - coef[0] - X[held] @ coef[1:]))
    limits = lineal.fit(X, y, penalty=Ridge(0.3)).intervals(X, 0.9)
    assert_allclose(limits["upper"] - limits["prediction"], sorted(errors)[89])
    assert limits["mean_lower"].is_nan().all()


@pytest.mark.parametrize(("n", "p", "slack"), [(300, 150, 0.04), (60_000, 4, 0.015)])
def test_intervals_cover_new_rows(n, p, slack):
    X, _, w = arrays(n + 10_000, p)
    y = X[:, 0] + np.random.default_rng(2).standard_t(4, len(X)) / np.sqrt(w)
    model = lineal.fit(X[:n], y[:n], weights=w[:n], penalty=Ridge())
    lower, upper = model.intervals(X[n:], 0.9, weights=w[n:])["lower", "upper"].to_numpy().T
    assert np.mean((lower < y[n:]) & (y[n:] < upper)) == pytest.approx(0.9, abs=slack)


def test_a_log_target():
    data = table().with_columns(price=(pl.col("y") / 5).exp())
    model = lineal.fit(data, "log(price) ~ x + z", penalty=Lasso(0.01))
    own, logs = model.intervals(data), model.intervals(data, scale="formula")
    medians = np.exp(logs["prediction"].to_numpy())
    assert_allclose(own["prediction"], medians * data["price"].sum() / medians.sum())
    assert_allclose(own["lower"], np.exp(logs["lower"]))


def test_no_convergence_is_warned_of(tune):
    X, y, _ = arrays()
    tune(descent_rounds=0, descent_sweeps=1)
    with pytest.warns(LinealWarning, match="duality gap"):
        lineal.fit(X, y, penalty=Lasso(0.01))
    with pytest.warns(LinealWarning, match="did not converge in 10 folds"):
        lineal.cross_validate(X, y, penalty=Lasso(0.01))


@each_ratio
@both_scalings
@pytest.mark.parametrize("plain", [False, True])
def test_sgd_reaches_the_closed_form(ratio, standardize, plain):
    data, penalty = table(2000), ElasticNet(0.1, ratio, standardize=standardize)
    options = {"weights": "w", "penalty": penalty}
    exact = lineal.fit(data, "y ~ x + z + g", **options)
    model = lineal.fit(
        data, "y ~ x + z + g", solver=SGD(0.02, 100, 60) if plain else SGD(), **options
    )
    assert_allclose(model.coef, exact.coef, atol=0.06 if plain else 0.005)
    assert not any("converge" in note for note in model.notes)


@each_ratio
def test_sgd_that_stops_short_says_so(ratio):
    X, y, _ = arrays(2000)
    with pytest.warns(LinealWarning, match="did not converge"):
        lineal.fit(X, y, penalty=ElasticNet(0.1, ratio), solver=SGD(0.001, 100, 2))
    # Along a valley, no coefficient gains by moving alone.
    valley = np.column_stack([X[:, 0], X[:, 0] + 0.03 * X[:, 1]])
    with pytest.warns(LinealWarning, match="did not converge"):
        lineal.fit(valley, y, penalty=ElasticNet(1e-5, ratio), solver=SGD(0.02, 100, 20))


@pytest.mark.parametrize("alpha", [0.001, 0.01, 0.1])
def test_the_noise_of_plain_steps_raises_no_alarm(alpha):
    X, y = lineal.synthetic_data([2, -3.4, 0, 0], 4.2, seed=0)
    model = lineal.fit(X, y, penalty=Lasso(alpha), solver=SGD(0.03, 10, 10))
    assert_allclose(model.coef, reference(X, y, alpha, 1.0), atol=0.003)
    assert not any("converge" in note for note in model.notes)


def test_sgd_with_a_chosen_alpha():
    X, y, _ = arrays()
    exact, model = (lineal.fit(X, y, penalty=Lasso(), solver=s) for s in (None, SGD()))
    assert model.alpha == exact.alpha
    assert_allclose(model.coef, exact.coef, atol=0.005)


@each_ratio
def test_sgd_on_torch(ratio):
    pytest.importorskip("torch")
    X, y, _ = arrays()
    for settings, slack in [((0.02, 50, 5), 1e-9), ((None, 50), 0.005)]:
        native, torch = (
            lineal.fit(X, y, penalty=ElasticNet(0.1, ratio), solver=SGD(*settings, engine=engine))
            for engine in ("native", "torch")
        )
        assert_allclose(torch.coef, native.coef, atol=slack)


@pytest.mark.parametrize(
    "options",
    [{"penalty": Lasso()}, {"penalty": Ridge(1)}, {"penalty": ElasticNet(0.1), "solver": SGD()}],
)
def test_saving_is_exact(options, tmp_path):
    data = table()
    model = lineal.fit(data, "y ~ x * g", weights="w", **options)
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert (str(loaded), loaded.alpha) == (str(model), model.alpha)
    assert_array_equal(loaded.coef, model.coef)
    assert loaded.intervals(data).equals(model.intervals(data))
    if options["penalty"].alpha is None:
        assert loaded.path().equals(model.path()) and loaded.cv_curve().equals(model.cv_curve())


def test_the_plots_show_the_tables():
    X, y, _ = arrays()
    model = lineal.fit(X, y, penalty=Lasso())
    chosen, curve, _ = lineal.plot_cv_curve(model).axes[0].lines
    assert chosen.get_xdata()[0] == model.alpha
    assert_array_equal(curve.get_xydata(), model.cv_curve()["alpha", "mse"])
    axes = lineal.plot_path(model).axes[0]
    for line, label in zip(axes.lines[1:], axes.get_legend().get_texts(), strict=True):
        rows = model.path().filter(term=label.get_text())
        assert_array_equal(line.get_xydata(), rows["alpha", "coef"])
    assert lineal.plot_coefficients(model).axes[0].get_xlabel() == "Coefficient"
    for plot in (lineal.plot_path, lineal.plot_cv_curve):
        with pytest.raises(LinealError, match="alpha=None"):
            plot(lineal.fit(X, y, penalty=Lasso(0.1)))


def test_the_report(tmp_path):
    X, y, _ = arrays(40, 320)
    model = lineal.fit(X[:, ::-1], y, penalty=Lasso(folds=3))
    model.report(X[:, ::-1], tmp_path / "r.html", y)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert 'alt="Coefficient path"' in page and 'alt="Cross-validation curve"' in page
    assert f"<b>{np.sqrt(model.cv_curve()['mse'].min()):#.3g}</b>held out" in page
    assert f"<b>{np.count_nonzero(model.coef[1:])}</b>in use, of 320" in page
    assert ">x319<" in page and f"{np.sum(model.coef == 0)} terms at 0" in page
    assert "SGD" not in page and "sigmas" not in page


def test_checks_and_tests_blame_the_penalty():
    data = table()
    model = lineal.fit(data, "y ~ x + z + g", penalty=Ridge())
    checks = model.check(data)
    assert checks.findings == [] and "penalised fit has no leverage" in checks.notes[0]
    rows = model.diagnostics(data)
    assert_allclose(rows["residual"], data["y"] - model.predict(data), atol=1e-12)
    assert rows["leverage"].is_nan().all()
    notes = {*model.term_tests()["note"], model.test("x = 0").note, model.f_test.note}
    assert notes == {"a penalised fit gives no standard errors"}
    with pytest.warns(LinealWarning, match="a penalised fit gives no standard errors"):
        assert model.vif()["vif"].is_nan().all()
    with pytest.raises(LinealError, match="a penalised fit is not least squares"):
        lineal.compare(lineal.fit(data, "y ~ x"), model)
    with pytest.raises(LinealError, match="penalised"):
        lineal.plot_influence(model, data)


def test_new_rows_are_held_to_the_held_out_error():
    X, y, _ = arrays(600, 150)
    model = lineal.fit(X[:100], y[:100], penalty=Ridge(0.01))
    assert "too many terms" in model.check(X[:100], y[:100]).tests["note"][0]
    assert not any("errors here" in each for each in model.check(X[100:], y[100:]).findings)
    noisier = y[100:] + 20 * (-1) ** np.arange(len(y) - 100)
    assert "those on held-out rows" in model.check(X[100:], noisier).findings[0]


@pytest.mark.parametrize(
    "options",
    [{"alpha": 0}, {"alpha": np.nan}, {"alpha": "1"}, {"l1_ratio": 2}, {"folds": 1}, {"seed": -1}],
)
def test_bad_settings(options):
    with pytest.raises(LinealError, match=next(iter(options))):
        ElasticNet(**options)
