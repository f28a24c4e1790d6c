"""The Gaussian model's statistics and notes, against statsmodels and exact fractions."""

import dataclasses
import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.regression.linear_model import WLS

import lineal

rng = np.random.default_rng(1)
x, z, w = rng.normal(size=40), rng.normal(size=40), rng.uniform(0.5, 4, 40)
g = np.array(["a", "b", "c", "b"] * 10)
y = 1 + 2 * x + (g == "b") + rng.normal(size=40)
DATA = {"y": y, "x": x, "z": z, "g": g, "w": w}
SCALARS = "n rank df_resid sigma r2 adj_r2 f_statistic f_p_value loglik aic bic loss".split()  # noqa: SIM905


def assert_same_fit(one, other):
    for name in ["coef", "se", "p_values", *SCALARS]:
        assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("table", [False, True])
def test_statistics_match_statsmodels(table, intercept, weighted):
    X = np.column_stack([x, z, x * z])
    if table:
        formula = f"y ~ {int(intercept)} + x * z"
        model = lineal.fit(DATA, formula, weights="w" if weighted else None)
    else:
        model = lineal.fit(X, y, intercept=intercept, weights=w if weighted else None)
    weights = w if weighted else np.ones(40)
    peer = WLS(y, np.column_stack([np.ones(40), X]) if intercept else X, weights).fit()
    expected = {
        "coef": peer.params,
        "se": peer.bse,
        "t_values": peer.tvalues,
        "p_values": peer.pvalues,
        "n": 40,
        "rank": 3 + intercept,
        "df_resid": peer.df_resid,
        "sigma": math.sqrt(peer.scale),
        "r2": peer.rsquared,
        "adj_r2": peer.rsquared_adj,
        "f_statistic": peer.fvalue,
        "f_p_value": peer.f_pvalue,
        "loglik": peer.llf,
        "aic": peer.aic + 2,  # R counts sigma, and statsmodels does not
        "bic": peer.bic + math.log(40),
        "loss": peer.ssr / weights.sum() / 2,
    }
    for name, value in expected.items():
        assert_allclose(getattr(model, name), value, rtol=1e-10, err_msg=name)
    found = model.table(0.9)
    assert found.columns == ["term", "coef", "se", "t", "p", "lower", "upper"]
    assert_allclose(found.select("lower", "upper").to_numpy(), peer.conf_int(0.1), rtol=1e-10)
    assert any("uncentred" in note for note in model.notes) != intercept


def test_a_line_far_from_the_origin_matches_fractions():
    far = x + 1e9
    u, v = [Fraction(k) for k in far], [Fraction(k) for k in y]
    du, dv = [k - sum(u) / 40 for k in u], [k - sum(v) / 40 for k in v]
    uu, vv = sum(k * k for k in du), sum(k * k for k in dv)
    slope = sum(p * q for p, q in zip(du, dv, strict=True)) / uu
    rss = vv - slope * slope * uu
    model = lineal.fit(far[:, None], y)
    start = (sum(v) - slope * sum(u)) / 40
    assert_allclose(model.coef, [float(start), float(slope)], rtol=1e-12)
    assert_allclose([model.se[1], model.r2], [math.sqrt(rss / 38 / uu), float(1 - rss / vv)], 1e-12)
    assert_allclose(model.predict(far[:, None]), [float(start + slope * k) for k in u], atol=1e-12)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ poly(x, 2)", "y ~ ns(x, 3) + log(abs(z))"])
def test_a_row_of_weight_zero_counts_nowhere(formula):
    extra = {"y": [np.nan, 9], "x": [np.inf, 50], "z": [1, 0], "g": ["a", "A0"], "w": [0, 0]}
    padded = {name: np.concatenate([extra[name], DATA[name]]) for name in DATA}
    model = lineal.fit(padded, formula, weights="w")
    assert_same_fit(model, lineal.fit(DATA, formula, weights=w))
    assert model.notes == ["Left out 2 rows of weight 0."]


def test_dropped_rows_are_counted_named_and_warned_of():
    gappy = DATA | {"x": [None, None, *x[2:]], "g": ["a", None, None, *g[3:]], "z": z * np.nan}
    with pytest.warns(lineal.LinealWarning) as caught:
        model = lineal.fit(gappy, "y ~ x + g")
    assert model.notes == ["Dropped 3 rows with missing values: 'x' in 2 and 'g' in 2."]
    assert [(str(c.message), c.filename) for c in caught] == [(model.notes[0], __file__)]
    assert_same_fit(model, lineal.fit({k: v[3:] for k, v in DATA.items()}, "y ~ x + g"))


def test_a_clean_fit_is_silent():
    with warnings.catch_warnings(action="error"):
        assert lineal.fit(DATA, "y ~ x + g").notes == []


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (0.1 * x - z, "k is a combination of x and z"),
        (x + 3, "k is a combination of Intercept and x"),
        (x * 0 + 0.1, "k is constant"),
        (x * 0, "k is 0 in every row"),
    ],
)
def test_the_later_of_dependent_columns_is_aliased(column, reason):
    with pytest.warns(lineal.LinealWarning, match=f"Aliased 1 term.*: {reason}.$"):
        model = lineal.fit(DATA | {"k": column}, "y ~ x + z + k")
    assert np.isnan([model.coef[3], model.se[3], model.p_values[3]]).all()
    without = lineal.fit(DATA, "y ~ x + z")
    assert_allclose([model.coef[:3], model.se[:3]], [without.coef, without.se], rtol=1e-11)
    for name in SCALARS:
        assert getattr(model, name) == pytest.approx(getattr(without, name), rel=1e-10)


def test_an_exact_fit_reports_no_rounding_noise():
    model = lineal.fit(x[:, None], 0.3 + 0.7 * x)
    assert_allclose(model.coef, [0.3, 0.7], rtol=1e-14)
    assert (model.sigma, model.r2, model.loss, *model.se) == (0, 1, 0, 0, 0)
    assert np.isnan([*model.p_values, model.f_statistic, model.loglik, model.aic, model.bic]).all()
    assert "fit is exact" in model.notes[0]


@pytest.mark.parametrize("value", [0.1, 0.0])
def test_a_constant_target_has_no_r2(value):
    model = lineal.fit(DATA | {"y": np.full(40, value)}, "y ~ x + g", weights="w")
    assert_allclose(model.coef, [value, 0, 0, 0], atol=1e-17)
    assert np.isnan([model.r2, model.adj_r2, model.f_statistic, *model.p_values]).all()
    assert "target is constant" in model.notes[0]


def test_more_terms_than_rows():
    model = lineal.fit([[1.0, 5, 2], [3.0, 4, 7]], [2.0, 8.0])
    assert_allclose(model.coef, [-1, 3, np.nan, np.nan], rtol=1e-14)
    assert (model.rank, model.df_resid) == (2, 0)
    assert np.isnan([model.sigma, model.adj_r2, model.loglik, *model.se, *model.limits()[0]]).all()
    assert "leaves out x2 and x3" in model.notes[0]
    assert "no residual degrees of freedom" in model.notes[1]


def test_the_mean_alone():
    model = lineal.fit(DATA, "y ~ 1")
    assert_allclose([*model.coef, *model.se], [y.mean(), y.std(ddof=1) / math.sqrt(40)], 1e-13)
    assert (model.r2, model.adj_r2) == (0, 0)
    assert math.isnan(model.f_statistic)
    assert "F is undefined" in model.notes[0]


def test_nothing_but_an_aliased_term():
    model = lineal.fit(np.zeros((40, 1)), y, intercept=False)
    assert (model.rank, model.r2) == (0, 0)
    assert model.sigma == pytest.approx(math.sqrt(y @ y / 40), rel=1e-13)
    assert_array_equal(model.predict([[0.0], [1.0]]), [0, np.nan])


def test_a_factor_of_one_level_is_noted():
    with pytest.warns(lineal.LinealWarning, match="g is 'a' in every row"):
        model = lineal.fit(DATA | {"g": ["a"] * 40}, "y ~ x + g")
    assert_same_fit(model, lineal.fit(DATA, "y ~ x"))


def test_a_model_is_immutable():
    model = lineal.fit(DATA, "y ~ x")
    with pytest.raises(ValueError, match="read-only"):
        model.coef[0] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.coef = None
    model.terms.clear()
    assert model.terms == ["Intercept", "x"]
