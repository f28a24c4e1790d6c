"""`FormulaRegressor`, inside scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr

import lineal
from lineal import LinealError
from lineal.sklearn import FormulaRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.random(90), "y": RNG.random(90), "g": ["a", "b", "c"] * 30})
X.index = RNG.permutation(90) + 5
Y, WEIGHTS = X.x + 2 * X.y + (X.g == "b") + RNG.normal(0, 0.1, 90), RNG.uniform(1, 3, 90)
DUMMIES = pd.get_dummies(X, drop_first=True)


@pytest.mark.parametrize("formula", ["~ .", "~ x + y + g", "~ x + y | g"])
@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas, lambda x: pa.table(dict(x))])
def test_weights_and_a_column_named_y(formula, table):
    fitted = FormulaRegressor(formula).fit(data := table(X), Y.to_numpy(), sample_weight=WEIGHTS)
    expected = linear_model.LinearRegression().fit(DUMMIES, Y, WEIGHTS).predict(DUMMIES)
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(data), expected)
    assert list(fitted.feature_names_in_) == ["x", "y", "g"] and fitted.n_features_in_ == 3
    assert isinstance(fitted.model_, lineal.Model) and data.shape == (90, 3)


def test_shuffled_folds():
    options = {"cv": KFold(3, shuffle=True, random_state=0), "params": {"sample_weight": WEIGHTS}}
    expected = cross_val_score(linear_model.LinearRegression(), DUMMIES, Y, **options)
    for data in (X, pl.from_pandas(X)):
        assert_allclose(cross_val_score(FormulaRegressor(), data, Y, **options), expected)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_a_pipeline(output):
    pipeline = make_pipeline(StandardScaler().set_output(transform=output), FormulaRegressor())
    expected = linear_model.LinearRegression().fit(DUMMIES, Y).predict(DUMMIES)
    assert_allclose(pipeline.fit(DUMMIES, Y).predict(DUMMIES), expected)


def test_a_search_over_formulas_and_penalties():
    start = FormulaRegressor("~ x", penalty=lineal.Ridge(1.0, folds=3))
    grid = {"formula": ["~ x", "~ ."], "penalty__alpha": [10.0, 1e-3], "missing": ["impute"]}
    best = GridSearchCV(start, grid, cv=2, error_score="raise").fit(X, Y).best_estimator_
    assert (best.formula, best.model_.alpha) == ("~ .", 1e-3)
    assert clone(best).get_params() == best.get_params()
    assert best.get_params()["penalty__folds"] == 3 and start.penalty.alpha == 1
    assert "Ridge" in repr(best) and "Ridge" in estimator_html_repr(best)
    assert start.set_params(penalty__alpha=2, penalty=lineal.Lasso()).penalty == lineal.Lasso(2)


def test_refusals():
    for mistake, message in [
        (lambda: FormulaRegressor(penalti=None), "Did you mean 'penalty'"),
        (lambda: FormulaRegressor().set_params(penalty__alpha=1), "penalty=None has no"),
        (lambda: FormulaRegressor("y ~ x").fit(X, Y), "Begin it with ~"),
        (lambda: FormulaRegressor().fit(X, Y.sort_index()), "in another order"),
        (lambda: FormulaRegressor().fit(X, Y.to_numpy()[1:]), "89"),
        (lambda: FormulaRegressor("~ log(y)").fit(X[["x"]], Y), "no column 'y'"),
        (lambda: FormulaRegressor(weights="x").fit(X, Y, WEIGHTS), "not both"),
    ]:
        with pytest.raises(LinealError, match=message):
            mistake()
    with pytest.raises(NotFittedError):
        FormulaRegressor().predict(X)
