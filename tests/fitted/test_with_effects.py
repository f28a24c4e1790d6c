"""What a model says of its absorbed effects, against the same effects as dummies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal

rng = np.random.default_rng(0)
D = pd.DataFrame(rng.normal(size=(200, 3)), columns=["y", "x", "z"]).assign(
    firm=np.arange(200) % 20,
    year=rng.integers(0, 4, 200),
    g=rng.choice(list("abc"), 200),
    w=rng.uniform(1, 2, 200),
)
D["y"] += 5 + D.x + D.firm / 10
DUMMIES = "y ~ factor(firm) + factor(year)"


def both(terms, **options):
    absorbed = lineal.fit(D, f"y ~ {terms} | firm + year", weights="w", **options)
    return absorbed, lineal.fit(D, f"{DUMMIES} + {terms}", weights="w", **options)


def test_measures_of_fit_count_the_effects():
    model, dummies = both("x + g")
    for name in ("r2", "adj_r2", "sigma", "df_resid", "loglik", "aic", "bic"):
        assert_allclose(getattr(model, name), getattr(dummies, name), rtol=1e-10, err_msg=name)
    bare = lineal.fit(D, DUMMIES, weights="w")
    assert_allclose(model.within_r2, 1 - dummies.loss / bare.loss)
    assert_allclose(model.f_test[:3], lineal.compare(bare, dummies)[:3])
    assert_allclose(model.term_tests()["f"], dummies.term_tests()["f"][2:])
    assert np.isnan(dummies.within_r2)
    assert "uncentred" not in str(model)
    assert f"within {model.within_r2:.4f}" in str(model)
    assert "Absorbed        firm (20 levels) and year (4 levels)" in str(model)


@pytest.mark.parametrize(
    ("small", "large", "options"),
    [("x", "x + z + g", {}), ("x", "x + z", {"se": "hc1"}), ("x", "ns(x, 3)", {}), ("1", "x", {})],
)
def test_models_with_the_same_effects_compare(small, large, options):
    ours, theirs = map(lineal.compare, both(small, **options), both(large, **options))
    assert_allclose(ours[:3], theirs[:3])


def test_models_with_other_effects_do_not():
    with pytest.raises(lineal.LinealError, match="Only one of the models absorbs 'year'"):
        lineal.compare(lineal.fit(D, "y ~ x | firm"), lineal.fit(D, "y ~ x + z | firm + year"))
