"""Paths on awkward designs: correlated or dependent columns, and many factors."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import ElasticNet, Lasso

pytestmark = pytest.mark.filterwarnings("error:.*converge")


def design(kind):
    rng = np.random.default_rng(0)
    rows, width = (40, 90) if kind == "wide" else (150, 40)
    X = 0.05 * rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    if kind == "copies":
        X[:, 20:] = -X[:, :20]
    elif kind == "dummies":
        X[:, 4:] = np.eye(4)[rng.integers(0, 4, (rows, 9))].reshape(rows, -1)
    elif kind == "powers":
        X = rng.random((rows, 1)) ** np.arange(1, width + 1)
    return X, X[:, :8] @ rng.normal(size=8) + 0.1 * rng.normal(size=rows)


def relative_gap(X, y, slopes, alpha, ratio):
    """The primal objective less the dual, from the rows, over the target's variance."""
    n, w = len(y), slopes * X.std(axis=0)
    Z = np.vstack([(X - X.mean(0)) / X.std(0), np.sqrt(n * alpha * (1 - ratio)) * np.eye(len(w))])
    target = np.append(y - y.mean(), np.zeros(len(w)))
    residuals = target - Z @ w
    dual = residuals * min(1, n * alpha * ratio / abs(residuals @ Z).max())
    primal = residuals @ residuals / (2 * n) + alpha * ratio * abs(w).sum()
    return (primal - (dual @ target - dual @ dual / 2) / n) / y.var()


@pytest.mark.parametrize("ratio", [0.1, 0.9, 1.0])
@pytest.mark.parametrize("kind", ["correlated", "copies", "dummies", "powers", "wide"])
def test_the_whole_path_keeps_its_duality_gap(kind, ratio):
    X, y = design(kind)
    model = lineal.fit(X, y, penalty=ElasticNet(None, ratio, folds=3))
    path = model.path().partition_by("alpha")
    assert len(path) == 100
    for step in path:
        assert relative_gap(X, y, step["coef"].to_numpy()[1:], step["alpha"][0], ratio) < 1.001e-9
    assert relative_gap(X, y, model.coef[1:], model.alpha, ratio) < 2e-13


def test_a_tiny_alpha_with_more_columns_than_rows():
    X, y = design("wide")
    slopes = lineal.fit(X, y, penalty=Lasso(1e-6)).coef[1:]
    assert relative_gap(X, y, slopes, 1e-6, 1.0) < 1e-12
    assert np.count_nonzero(slopes) == len(y) - 1


def many_factors(rows=400):
    """A table of 12 factors and 71 terms, and its design matrix."""
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, 5, (12, rows)), rng.normal(size=rows) + 1e3
    levels = np.eye(5)[codes]
    X = np.column_stack([x, rng.normal(size=(rows, 4)), *levels, levels[0] * x[:, None]])
    columns = dict(zip("xabcd", X.T, strict=False))
    columns |= {f"g{j}": np.array(list("pqrst"))[each] for j, each in enumerate(codes)}
    y = X[:, :30] @ rng.normal(size=30) + rng.normal(size=rows)
    return pl.DataFrame({"y": y, **columns}), X


@pytest.mark.parametrize("ratio", [0.0, 0.5])
@pytest.mark.parametrize("intercept", [True, False])
def test_many_factors_agree_with_their_dummies(ratio, intercept, tmp_path, tune):
    data, X = many_factors()
    data.write_csv(file := tmp_path / "d.csv")
    tune(piece_bytes=20_000)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(X))
    options = {"penalty": ElasticNet(None, ratio, folds=4), "weights": weights}
    formula = f"y ~ {int(intercept)} + . + x:g0"
    y = data["y"].to_numpy()
    expected = lineal.fit(X, y, intercept=intercept, **options)
    for source in (data, file):
        model = lineal.fit(source, formula, **options)
        assert_allclose(model.cv_curve()["mse"], expected.cv_curve()["mse"], rtol=1e-6)
        assert_allclose(model.predict(data), expected.predict(X), rtol=1e-8)
    scores = lineal.cross_validate(data, formula, folds=3, **options)
    plain = lineal.cross_validate(X, y, folds=3, intercept=intercept, **options)
    assert scores.rmse == pytest.approx(plain.rmse, rel=1e-7)


def test_leaving_one_out_with_many_factors():
    data, X = many_factors(120)
    y, penalty = data["y"].to_numpy(), lineal.Ridge(0.1)
    scores = lineal.cross_validate(data, "y ~ . + x:g0", folds="loo", penalty=penalty)
    assert scores.rmse == pytest.approx(lineal.cross_validate(X, y, "loo", penalty=penalty).rmse)
