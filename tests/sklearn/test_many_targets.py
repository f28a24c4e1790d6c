"""A 2-D y gives what each of its columns gives alone."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import lineal
from lineal.sklearn import ElasticNet, LinearRegression, Ridge, RidgeCV


def data(copied=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4)) * [1, 10, 0.1, 1] + 5
    X[:, 3] = X[:, 0] if copied else X[:, 3]
    Y = X @ rng.normal(size=(4, 5)) + rng.normal(size=(500, 5)) * [1, 1e-3, 0, 1, 1]
    return X, Y + np.array([0, 0, 0, 1e6, 0]), rng.integers(0, 3, 500)


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "estimator",
    [
        LinearRegression(),
        Ridge(3.0),
        Ridge(0.0),
        Ridge(positive=True),
        ElasticNet(0.1),
        RidgeCV(alpha_per_target=True),
    ],
    ids=repr,
)
def test_each_column_as_alone(estimator, intercept, copied):
    X, Y, weights = data(copied)
    Y[:, 4] = 7.0 if copied else Y[:, 4]
    estimator = clone(estimator).set_params(fit_intercept=intercept)
    whole = clone(estimator).fit(X, Y, weights)
    for place, y in enumerate(Y.T):
        one = clone(estimator).fit(X, y, weights)
        assert_allclose(whole.coef_[place], one.coef_, rtol=1e-8, atol=1e-9)
        assert_allclose(whole.predict(X)[:, place], one.predict(X), rtol=1e-8, atol=1e-8)


def test_models_come_when_asked_for_and_keep_no_rows():
    X, Y, _ = data()
    stored = pickle.dumps(LinearRegression().fit(X, Y))
    assert len(stored) < X.nbytes
    fitted = pickle.loads(stored)
    assert_allclose(fitted.model_[1].se, lineal.fit(X, Y[:, 1]).se, rtol=1e-10)
    assert fitted.fit(X[:50], Y[:50]).model_[0].n == 50


@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge()], ids=repr)
def test_a_gap_in_one_target_is_refused(estimator):
    X, Y, _ = data()
    Y[3, 1] = np.nan
    with pytest.raises(ValueError, match="Input y contains NaN"):
        estimator.fit(X, Y)
