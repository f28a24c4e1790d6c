"""Quantile fits, against quantreg, linear programming and exact fractions."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from exact import with_ones
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import lineal

i = np.arange(1, 301)
DATA = pd.DataFrame({"x": i * 37 % 101 / 10, "z": np.cos(i), "w": 1.0 + i % 4})
DATA["y"] = 1 + 2 * DATA.x - DATA.z - (1 + DATA.x) * np.log1p(-(i * i * 13 % 307 + 0.5) / 307)
# rq(y ~ x + z, tau, weights = sqrt(w)): coefficients, se = "ker", and 1 - rho / rho of y ~ 1.
# Its rho ignores the weights, so that is left out where there are any.
QUANTREG = {
    (0.1, None): (
        [1.067194532277, 2.124302201609, -1.04884578091],
        [0.4313210657009, 0.1001823107146, 0.4027715759358, 0.5951429006508],
    ),
    (0.5, None): (
        [1.584483051124, 2.886481721346, -0.8925618152489],
        [0.6241954716562, 0.1464841423093, 0.5494981035656, 0.5091219074462],
    ),
    (0.5, "w"): (
        [1.517229421528, 2.881646393638, -1.042187543647],
        [0.5786045944129, 0.1474519329186, 0.5366726530452],
    ),
    (0.9, "w"): (
        [5.766663944874, 3.58222640607, -2.559623160781],
        [0.8819991218381, 0.2050360027554, 0.7867324335081],
    ),
}


def codes(model):
    return {note.code for note in model.coded_notes}


def pinball(residuals, quantile):
    return residuals * (quantile - (residuals < 0))


def assert_optimal(model, A, y):
    q, residuals = model.quantile, y - A @ np.nan_to_num(model.coef)
    near = residuals.clip(-50, 50)  # the optimum depends only on the signs of the far ones
    least = -linprog(-near, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=(q - 1, q)).fun
    assert pinball(near, q).sum() == pytest.approx(least, rel=1e-9, abs=1e-10)
    assert (np.abs(residuals) < 1e-10).sum() >= model.rank
    assert model.estimated.converged


def spreading(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 4, n)
    return pd.DataFrame({"x": x, "y": 5 + x + (0.2 + x) * rng.exponential(size=n)})


@pytest.mark.parametrize(("quantile", "weights"), QUANTREG)
def test_agrees_with_quantreg(quantile, weights):
    model = lineal.fit(DATA, "y ~ x + z", quantile=quantile, weights=weights)
    coef, rest = QUANTREG[quantile, weights]
    assert_allclose(model.coef, coef, rtol=1e-11)
    assert_allclose([*model.se, model.pseudo_r1][: len(rest)], rest, rtol=1e-10)


def test_likelihood_and_laplace():
    assert lineal.fit(DATA, "y ~ x + z", quantile=0.9).loglik == pytest.approx(-1111.677445202)
    ours, median = (lineal.fit(DATA, "y", **o) for o in ({"noise": "laplace"}, {"quantile": 0.5}))
    assert_array_equal([ours.coef, ours.se], [median.coef, median.se])


@pytest.mark.parametrize("quantile", [0.001, 0.5, 0.9])
@pytest.mark.parametrize(
    "case", ["spread", "sorted", "discrete", "grid", "zeros", "wild", "close", "wide", "levels"]
)
def test_hard_tables_reach_a_vertex_of_least_loss(case, quantile, tune):
    tune(quantile_sample=50)
    rng, n = np.random.default_rng(1), 3000
    X = rng.normal(size=(n, 22 if case == "wide" else 3))
    noise = rng.standard_t(2, n)
    y = X.sum(axis=1) + noise
    if case == "spread":
        y = noise * np.exp(2 * X[:, 0])
    elif case == "sorted":
        X, y = X[y.argsort()], np.sort(y)
    elif case == "discrete":
        y = (y / 5).round().clip(-1, 1)
    elif case == "grid":
        X, y = X.round() / 10, y.round() / 10
    elif case == "zeros":
        y[:2500] = 0
    elif case == "wild":
        y[:2], y[2] = 1e30, -1e20
    elif case == "close":
        y = X.sum(axis=1) + 1e-9 * noise
    data = X, y
    if case == "levels":
        g = np.r_[30, 31, 31, rng.integers(0, 30, n - 3)]
        data = {"x": X[:, 0], "g": g, "y": y}, "y ~ x + factor(g)"
        X = np.c_[X[:, 0], np.eye(32)[g, 1:]]
    assert_optimal(model := lineal.fit(*data, quantile=quantile), with_ones(X), y)
    tune(compiled_cells=0)
    compiled = lineal.fit(*data, quantile=quantile)
    assert_allclose(compiled.coef, model.coef, rtol=1e-12, atol=1e-14)
    assert compiled.notes == model.notes


def test_ten_digits_far_from_the_origin_in_any_order():
    d = spreading(9000) + np.array([1e7, 0.0])
    model = lineal.fit(d, "y ~ x", quantile=0.75)
    basis = np.abs(d.y - model.predict(d)).nsmallest(2).index
    (x0, y0), (x1, y1) = (map(Fraction, d.loc[row]) for row in basis)
    slope = (y1 - y0) / (x1 - x0)
    assert_allclose(model.coef, [float(y0 - slope * x0), float(slope)], rtol=1e-14)
    other = lineal.fit(d.sort_values("y"), "y ~ x", quantile=0.75)
    assert_allclose([other.coef, other.se], [model.coef, model.se], rtol=1e-11)


def test_a_note_just_where_other_vertices_are_as_good():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(60):
        X, y = rng.integers(0, 3, (10, 2)).astype(float), rng.integers(0, 3, 10).astype(float)
        A = with_ones(X)
        bases = (list(rows) for rows in itertools.combinations(range(10), 3))
        fits = [np.linalg.solve(A[b], y[b]) for b in bases if abs(np.linalg.det(A[b])) > 0.1]
        losses = np.abs(y - fits @ A.T).sum(axis=1)
        several = np.ptp(np.array(fits)[losses < losses.min() + 1e-9], axis=0).max() > 1e-9
        assert ("not-unique" in codes(lineal.fit(X, y, quantile=0.5))) == several
        seen.add(several)
    assert len(seen) == 2


@pytest.mark.parametrize("quantile", [0.5, 0.8])
def test_counts_are_repeated_rows(quantile):
    d = DATA.assign(k=1 + i % 3)
    ours = lineal.fit(d, "y ~ x", counts="k", weights="w", quantile=quantile)
    long = lineal.fit(d.loc[d.index.repeat(d.k)], "y ~ x", weights="w", quantile=quantile)
    for name in ("coef", "se", "n", "sigma", "pinball", "pseudo_r1", "loglik", "r2"):
        assert_allclose(getattr(ours, name), getattr(long, name), rtol=1e-10, err_msg=name)
    assert np.isfinite(ours.se).all()


def test_a_spooled_file_with_gaps_and_a_coarser_term(tmp_path, tune):
    tune(piece_bytes=30000, cached_bytes=20000, quantile_sample=50)
    d = spreading(4001)
    d = d.assign(town=[f"t{k % 4}" for k in d.index], north=d.index % 4 // 2)
    d.loc[5:9, "x"] = np.nan
    d.to_csv(tmp_path / "d.csv", index=False)
    ours = lineal.fit(tmp_path / "d.csv", "y ~ north + x + town", quantile=0.9)
    plain = lineal.fit(d.dropna(), "y ~ x + town", quantile=0.9)
    assert_allclose(np.delete([ours.coef, ours.se], 1, 1), [plain.coef, plain.se], rtol=1e-9)
    assert np.isnan(ours.coef[1])


def test_errors_are_withheld_with_the_reason():
    for formula, quantile, reason in [("y ~ x", 0.999, "too few"), ("w ~ x", 0.6, "no density")]:
        model = lineal.fit(DATA, formula, quantile=quantile)
        assert reason in model.notes[0] and np.isnan(model.se).all()
    assert_array_equal(model.coef, [3, 0])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        *(({"quantile": q}, "strictly between") for q in (0, 1, 90, np.nan, "0.9", [0.1, 0.9])),
        ({"noise": "huber"}, "chooses the loss"),
        ({"noise": "laplace"}, "chooses the loss"),
        ({"solver": lineal.SGD()}, "solved exactly"),
        ({"cluster": "w"}, "correlated rows"),
        ({"se": "hc3"}, "errors of its own"),
        ({"penalty": lineal.Ridge()}, "squared loss"),
    ],
)
def test_refusals_come_before_reading(options, reason):
    with pytest.raises(lineal.LinealError, match=reason):
        lineal.fit("absent.csv", "y ~ x", **{"quantile": 0.9} | options)


def test_what_follows_a_fit_speaks_of_the_quantile(tmp_path):
    d, new = spreading(2000), spreading(2000, 1)
    model = lineal.fit(d, "log(y) ~ x", quantile=0.9)
    predicted = np.exp(model.coef[0] + model.coef[1] * new.x)
    assert_allclose(model.predict(new), predicted, rtol=1e-12)
    assert_allclose(model.effects(new)["estimate"], predicted.mean() * model.coef[1])
    assert_allclose(model.estimate("2 * x")["se"], 2 * model.se[1])
    score = model.score(new)
    assert score.pinball == pytest.approx(pinball(new.y - predicted, 0.9).mean())
    assert score.below == pytest.approx((new.y < predicted).mean())
    mean = lineal.fit(d, "y ~ x")
    assert "Pinball" in repr(scores := lineal.scores([mean, model], new))
    assert scores.table()["quantile"].to_list() == [None, 0.9]
    model.save(tmp_path / "m.json")
    assert str(lineal.load(tmp_path / "m.json")) == str(model)
    for shown, method in [(model, "regression at"), (lineal.side_by_side([model]), "quantile")]:
        text = repr(shown)
        assert f"{method} 0.9" in text and "Pseudo-R¹" in text and "R²" not in text
    model.report(d, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Rows below the prediction" in page and "0.9 quantile of log(y)" in page


def test_cross_validation_is_that_of_separate_fits():
    d, errors = DATA.assign(g=i % 3), []
    for g in range(3):
        model = lineal.fit(d[d.g != g], "y ~ x + z", quantile=0.83)
        errors += list(d.y[d.g == g] - model.predict(d[d.g == g]))
    found = lineal.cross_validate(d, "y ~ x + z", 3, groups="g", quantile=0.83)
    assert found.pinball == pytest.approx(pinball(np.array(errors), 0.83).mean())
    assert found.below == pytest.approx(np.mean(np.array(errors) < 0))
    assert "pinball loss" in repr(found) and "pinball loss" in found._repr_html_()


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_checks_raise_only_true_alarms(quantile):
    d, new = spreading(2000), spreading(2000, 1)
    model = lineal.fit(d, "y ~ x", quantile=quantile)
    assert model.check(d).findings == model.check(new).findings == []
    assert model.check(d).tests["statistic"][-1] == pytest.approx(2, abs=0.15)  # Durbin-Watson
    assert "too low" in model.check(new.assign(y=new.y + 2)).findings[0]
    bent = d.assign(y=d.y + 3 * d.x**2)
    assert "curve" in lineal.fit(bent, "y ~ x", quantile=quantile).check(bent).findings[0]


@pytest.mark.parametrize("huge", [1e13, 1e15, 1e19])
@pytest.mark.parametrize("rows", [400, 6000])
def test_one_huge_row_hides_no_residual(huge, rows):
    """That row pins the slope at 2, which leaves the quantile of what is left of the others."""
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    y = 1 + 2 * x + noise
    x[7], y[7] = huge, 2 * huge
    model = lineal.fit(x[:, None], y, quantile=0.75)
    left = np.delete(y - 2 * x, 7)
    level = np.quantile(left, 0.75, method="inverted_cdf")
    assert_allclose(model.coef, [level, 2], rtol=1e-10)
    assert_allclose(model.pinball, pinball(left - level, 0.75).sum() / rows, rtol=1e-10)
    assert np.isfinite(model.se).all() and model.se[0] > 0
