"""Pooling: a strength for each term."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal

POOLING = lineal.Pooling()


def shops(n=600, seed=0):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=60)
    shop, x = (60 * rng.random(n) ** 3).astype(int), rng.uniform(0, 6, n)
    y = effects[shop] + np.sin(x) + rng.normal(size=n)
    return pd.DataFrame({"shop": [f"s{i:02}" for i in shop], "x": x, "y": y})


def test_a_category_is_a_random_effect():
    smf, d = pytest.importorskip("statsmodels.formula.api"), shops()
    mixed = smf.mixedlm("y ~ 1", d, groups="shop").fit(reml=True)
    model = lineal.fit(d, "y ~ shop", penalty=POOLING)
    assert_allclose(model.predict(d), mixed.fittedvalues, atol=0.01)


def test_numbers_share_the_strength_of_bayesian_ridge():
    linear, rng = pytest.importorskip("sklearn.linear_model"), np.random.default_rng(0)
    X = rng.normal(size=(200, 20)) * np.logspace(-3, 3, 20)
    Z = X / X.std(axis=0)
    y = Z @ rng.normal(0, 0.2, 20) + rng.normal(size=200)
    want = linear.BayesianRidge().fit(Z, y).coef_
    assert_allclose(lineal.fit(X, y, penalty=POOLING).coef[1:] * X.std(axis=0), want, atol=0.003)


@pytest.mark.parametrize("spline", ["ns", "bs"])
def test_spare_knots_cost_little(spline):
    rng = np.random.default_rng(0)
    x, grid = rng.uniform(0, 6, 300), np.linspace(0.2, 5.8, 100)
    d = {"x": x, "y": np.sin(x) + 0.5 * rng.normal(size=300)}
    pooled, plain = (
        np.std(
            lineal.fit(d, f"y ~ {spline}(x, df=40)", penalty=p).predict({"x": grid}) - np.sin(grid)
        )
        for p in (POOLING, None)
    )
    assert pooled < 0.6 * plain


def test_units_and_the_order_of_variables_change_nothing():
    d = shops().assign(w=np.random.default_rng(1).uniform(1, 3, 600))
    first = lineal.fit(d, "y ~ shop + ns(x, df=3):shop", penalty=POOLING, weights="w")
    other = d.assign(x=d.x * 1e6, y=d.y * 1e-5, w=d.w * 1e4)
    second = lineal.fit(other, "y ~ ns(x, df=3):shop + shop", penalty=POOLING, weights="w")
    assert_allclose(second.predict(other) * 1e5, first.predict(d), atol=1e-6)


def test_it_streams_saves_and_covers(tmp_path):
    d, new, formula = shops(2000), shops(4000, 1), "y ~ shop + ns(x, df=8)"
    d.to_csv(tmp_path / "d.csv", index=False)
    model = lineal.fit(tmp_path / "d.csv", formula, penalty=POOLING)
    assert_allclose(model.coef, lineal.fit(d, formula, penalty=POOLING).coef, atol=1e-8)
    model.save(tmp_path / "m.json")
    score = lineal.load(tmp_path / "m.json").score(new)
    assert 0.93 < score.coverage < 0.97
    assert np.isnan(model.p_values).all()
    folds = lineal.cross_validate(d, formula, folds=5, penalty=POOLING)
    assert folds.rmse == pytest.approx(score.rmse, rel=0.05)


@pytest.mark.parametrize(
    ("formula", "y", "want"),
    [
        ("y ~ x", 2 * np.arange(50.0) + 1, [1, 2]),
        ("y ~ 0 + x", 2 * np.arange(50.0), [2]),
        ("y ~ x", np.full(50, 3.0), [3, 0]),
        ("y ~ 1", np.arange(50.0), [24.5]),
    ],
)
def test_exact_and_empty_fits(formula, y, want):
    model = lineal.fit({"x": np.arange(50.0), "y": y}, formula, penalty=POOLING)
    assert_allclose(model.coef, want, atol=1e-7)


def test_each_group_learns_its_own():
    d = shops().assign(half=np.arange(600) % 2)
    models = lineal.fit_each(d, "y ~ x + shop", by="half", penalty=POOLING)
    alone = lineal.fit(d, "y ~ x + shop", where="half == 1", penalty=POOLING)
    assert_allclose(models[1].predict(d[1::2]), alone.predict(d[1::2]), atol=1e-8)


def test_it_is_refused_where_it_cannot_go():
    with pytest.raises(lineal.LinealError, match="does not go with pooling"):
        lineal.fit(shops(), "y ~ x", penalty=POOLING, solver=lineal.SGD())
    with pytest.raises(lineal.LinealError, match="folds of the rows"):
        lineal.Accumulator("y ~ x").add(shops()).fit(POOLING)
    with pytest.raises(lineal.LinealError, match="folds"):
        lineal.Pooling(folds=1)
