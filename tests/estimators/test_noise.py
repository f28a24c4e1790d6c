"""Huber and Laplace fits, against statsmodels, linear programming and their own optimality."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from exact import with_ones
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import lineal
from lineal.cli.commands import app

both = pytest.mark.parametrize("noise", ["huber", "laplace"])
FORMULA = "y ~ a + b + kind + a:kind"


def make(n=301, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, 3 + X @ [1, 2] + rng.standard_t(3, n)


def table():
    X, y = make()
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "kind": rng.choice(list("pqr"), len(y))})
    dummies = np.column_stack([d.kind == "q", d.kind == "r"])
    return d.assign(w=rng.uniform(0.3, 3, len(y))), np.hstack([X, dummies, dummies * X[:, :1]])


def least_absolute(A, y):
    """The least sum of absolute residuals and its coefficients, from the dual problem."""
    found = linprog(-y, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=(-1, 1))
    return -found.fun, -found.eqlin.marginals


def rlm(A, y):
    return sm.RLM(y, A, sm.robust.norms.HuberT()).fit(tol=1e-13, conv="coefs", maxiter=500)


def assert_optimal(model, X, y):
    A = with_ones(X)
    residuals = y - A @ np.nan_to_num(model.coef)
    assert not any("converge" in note for note in model.notes)
    if model.noise == "huber" and model.sigma:
        assert model.sigma == pytest.approx(np.median(np.abs(residuals)) / 0.6744897501960817)
        assert_allclose(A.T @ (residuals / model.sigma).clip(-1.345, 1.345), 0, atol=1e-6)
    else:
        near = residuals.clip(-50, 50)  # the optimum depends only on the signs of the far ones
        assert np.abs(near).sum() == pytest.approx(least_absolute(A, near)[0], rel=1e-9, abs=1e-9)


@both
@pytest.mark.parametrize("source", ["array", "frame", "file", "spool"])
@pytest.mark.parametrize("weighted", [False, True])
def test_fits_match_the_references(noise, source, weighted, tmp_path, tune):
    d, X = table()
    roots = np.sqrt(d.w.to_numpy()) if weighted else np.ones(len(d))
    tune(piece_bytes=8000)
    if source == "spool":
        tune(cached_bytes=5000)
    d.to_csv(tmp_path / "d.csv", index=False)
    data = {"array": (X, d.y), "frame": (d, FORMULA)}.get(source, (tmp_path / "d.csv", FORMULA))
    model = lineal.fit(*data, weights=d.w.to_numpy() if weighted else None, noise=noise)
    A, y = with_ones(X) * roots[:, None], d.y.to_numpy() * roots
    if noise == "huber":
        expected = rlm(A, y)
        assert_allclose(model.coef, expected.params, atol=1e-8)
        assert_allclose([*model.se, model.sigma], [*expected.bse, expected.scale], rtol=1e-7)
    else:
        assert_allclose(model.coef, least_absolute(A, y)[1], atol=1e-7)
    residuals = y - A @ model.coef
    assert model.loss == pytest.approx(residuals @ residuals / (roots @ roots) / 2, rel=1e-9)
    spread = np.cov(d.y, aweights=roots**2, ddof=0)
    assert model.r2 == pytest.approx(1 - 2 * model.loss / spread, rel=1e-9)


@both
def test_without_an_intercept(noise):
    X, y = make()
    expected = rlm(X, y).params if noise == "huber" else least_absolute(X, y)[1]
    assert_allclose(lineal.fit(X, y, intercept=False, noise=noise).coef, expected, atol=1e-7)


@both
@pytest.mark.parametrize("case", ["tiny", "ties", "zeros", "contaminated", "rare", "all but one"])
def test_hard_cases_reach_the_optimum(noise, case):
    for seed in range(4):
        X, y = make(6 if case == "tiny" else 200, seed)
        if case == "ties":
            X, y = X.round(), (y / 3).round()
        elif case == "zeros":
            y[:140] = 0
        elif case == "contaminated":
            y[:80] += 100
        elif case == "rare":
            X = np.column_stack([X, np.eye(4)[[1, 2, 2, 3, 3, 3, *[0] * 194], 1:]])
            y[:5] += [50, 1e4, -3e4, -1e5, 100]
        elif case == "all but one":
            y = 3 + X @ [1, 2] + 5 * (np.arange(200) == 0)
        assert_optimal(lineal.fit(X, y, noise=noise), X, y)


@both
@pytest.mark.parametrize("wild", [1e9, 1e15, 1e30])
def test_how_far_an_outlier_lies_does_not_matter(noise, wild):
    X, y = make()
    expected, found = (
        lineal.fit(X, np.where(np.arange(len(y)) < 20, far, y), noise=noise) for far in (100, wild)
    )
    assert_allclose(found.coef, expected.coef, atol=1e-7)
    assert_allclose([*found.se, found.sigma], [*expected.se, expected.sigma], rtol=1e-6)


@both
def test_offsets_units_and_aliases(noise):
    X, y = (np.round(values * 1024) / 1024 for values in make())
    expected = lineal.fit(X, y, noise=noise)
    far = lineal.fit(X + 2.0**30, y + 2.0**40, noise=noise)
    assert_allclose(far.coef[1:], expected.coef[1:], rtol=1e-5)
    assert_allclose(far.se[1:], expected.se[1:], rtol=1e-3)
    for unit in (1e-170, 1e140):
        scaled = lineal.fit(X, y * unit, noise=noise)
        assert_allclose([scaled.coef / unit, scaled.se / unit], [expected.coef, expected.se], 1e-6)
        assert scaled.r2 == pytest.approx(expected.r2)
    aliased = lineal.fit(np.column_stack([X, X.sum(axis=1)]), y, noise=noise)
    assert_allclose(aliased.coef, [*expected.coef, np.nan], rtol=1e-7)
    assert_allclose(aliased.se, [*expected.se, np.nan], rtol=1e-6)


@both
def test_errors_are_withheld_where_they_cannot_be_estimated(noise):
    X, y = make()
    cases = [(X.round(), X.round() @ [1, 2]), (X, np.where(np.arange(len(y)) % 4, 0, y))]
    if noise == "laplace":
        cases += [(X[:22], y[:22]), (X.round(), y.round())]
    for case in cases:
        model = lineal.fit(*case, noise=noise)
        assert np.isnan([*model.se, *model.p_values, model.f_statistic]).all()
        assert any("Standard errors and intervals are withheld" in note for note in model.notes)
    for option in ({"se": "hc3"}, {"cluster": np.arange(len(y)) % 40}):
        with pytest.raises(lineal.LinealError, match="standard errors of its own"):
            lineal.fit(X, y, noise=noise, **option)


def test_rows_that_the_fit_passes_through_do_not_hide_the_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 60)), rng.normal(size=100)
    assert 0.7 < lineal.fit(X, y, noise="laplace").sigma < 2
    with pytest.warns(lineal.LinealWarning, match="sigma is 0"):
        lineal.fit(X[:, :1], np.where(y > 1, y, 0), noise="huber")


@both
def test_stopping_short_is_warned_of(noise, tune):
    tune(reweighting_steps=2, quantile_pivots=0)
    with pytest.warns(lineal.LinealWarning, match="did not converge"):
        lineal.fit(*make(), noise=noise)


@both
def test_limits_cover_the_truth(noise):
    covered = []
    for seed in range(120):
        lower, upper = lineal.fit(*make(150, seed), noise=noise).limits()
        covered.append((lower <= [3, 1, 2]) & (upper >= [3, 1, 2]))
    # On so few rows Powell's kernel is wide, and its errors are too large, as quantreg's are.
    assert 0.92 <= np.mean(covered) <= (0.98 if noise == "huber" else 0.998)


@both
def test_predictions_threads_saving_and_the_command_line(noise, tmp_path, monkeypatch, tune):
    monkeypatch.chdir(tmp_path)
    tune(piece_bytes=8000)
    d, X = table()
    d.assign(y=np.exp(d.y)).to_csv("d.csv", index=False)
    formula = FORMULA.replace("y", "log(y)")
    monkeypatch.setenv("LINEAL_THREADS", "1")
    model = lineal.fit("d.csv", formula, noise=noise)
    found = model.intervals(d)
    assert_allclose(found["prediction"], np.exp(with_ones(X) @ model.coef), rtol=1e-10)
    assert found["lower"].is_nan().all()
    assert (found["mean_lower"] < found["prediction"]).all()
    monkeypatch.setenv("LINEAL_THREADS", "3")
    arguments = ["fit", "d.csv", formula, "--noise", noise, "--json", "-o", "m.json"]
    assert_array_equal(json.loads(CliRunner().invoke(app, arguments).stdout)["se"], model.se)
    assert lineal.load("m.json").intervals(d).equals(found)
    assert str(lineal.load("m.json")) == str(model)


@both
@pytest.mark.parametrize("engine", ["native", "torch"])
def test_sgd_reaches_the_same_fit(noise, engine):
    if engine == "torch":
        pytest.importorskip("torch")
    d, X = table()
    expected = lineal.fit(d, FORMULA, weights="w", noise=noise)
    solver = lineal.SGD(engine=engine, batch_size=64)
    model = lineal.fit(d, FORMULA, weights="w", noise=noise, solver=solver)
    assert model.estimated.converged
    assert (np.abs(model.coef - expected.coef) <= expected.se * (0.01, 0.3)[noise != "huber"]).all()
    sizes = np.abs(d.y - with_ones(X) @ model.coef) * np.sqrt(d.w)
    psi = np.minimum(sizes, 1.345 * model.sigma)
    loss = psi * (sizes - psi / 2) if noise == "huber" else sizes
    assert model.history[-1] == pytest.approx(loss.mean(), rel=1e-9)
    assert np.isnan(model.se).all()


@both
@pytest.mark.parametrize("wild", [100, 1e12, 1e30])
@pytest.mark.parametrize("solver", [lineal.SGD(), lineal.SGD(0.01, 16, 60)], ids=["auto", "plain"])
def test_sgd_is_not_swayed_by_how_far_an_outlier_lies(noise, wild, solver):
    X, y = make()
    y[:20] = wild
    expected, model = (lineal.fit(X, y, noise=noise, solver=s) for s in (None, solver))
    assert (np.abs(model.coef - expected.coef) <= 0.5 * expected.se).all()
    assert model.estimated.converged


@both
def test_sgd_follows_a_valley_or_says_that_it_stopped_short(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 300)
    X, y = x[:, None] ** np.arange(1, 6), np.sin(4 * x) + 0.1 * rng.standard_t(3, 300)
    expected, model = (lineal.fit(X, y, noise=noise, solver=s) for s in (None, lineal.SGD()))
    assert (np.abs(model.coef - expected.coef) <= 0.5 * expected.se).all()
    for hasty in (lineal.SGD(epochs=2), lineal.SGD(1e-4, 32, 2)):
        assert not lineal.fit(X, y, noise=noise, solver=hasty).estimated.converged
