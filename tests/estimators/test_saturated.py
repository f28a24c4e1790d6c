"""Far more columns than rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lineal

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 90)) * np.geomspace(1e-3, 1e3, 90) + RNG.normal(size=90)
Y = RNG.normal(size=12)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, RNG.uniform(1, 9, 12)])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_leading_terms_pass_through_every_row(intercept, weights, kind):
    model = lineal.fit(kind(X), Y, intercept=intercept, weights=weights)
    square = np.column_stack([np.ones(12), X])[:, 1 - intercept :][:, :12]
    assert_allclose(model.coef[:12], np.linalg.solve(square, Y), rtol=1e-8)
    assert np.isnan(model.coef[12:]).all()
    assert (model.rank, model.df_resid) == (12, 0)
    assert_allclose(model.predict(X), Y, atol=1e-9)
    assert "x90" in str(model)


def test_only_mixtures_of_the_training_rows_are_predicted(tmp_path):
    lineal.fit(X, Y).save(tmp_path / "model.json")
    mixed = 0.3 * X[0] + 0.7 * X[5]
    moved = mixed + 1e-4 * np.eye(90)[60]
    found = lineal.load(tmp_path / "model.json").predict(np.array([mixed, moved]))
    assert_allclose(found, [0.3 * Y[0] + 0.7 * Y[5], np.nan], atol=1e-9)


@pytest.mark.parametrize("change", ["copied columns", "repeated row", "gap"])
def test_it_agrees_with_the_products_of_all_columns(change):
    wide = X.copy()
    if change == "copied columns":
        wide[:, 3:9] = 2 * wide[:, :1]
    else:
        wide[4] = wide[7] if change == "repeated row" else np.nan
    accumulator = lineal.Accumulator()
    accumulator.add(wide, Y)
    model, whole = lineal.fit(wide, Y), accumulator.fit()
    assert_allclose(model.coef, whole.coef, rtol=1e-9)
    assert_allclose(model.predict(wide), whole.predict(wide), atol=1e-9)
