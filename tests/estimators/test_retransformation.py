"""The way back from a logarithm gives the training rows their true total."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

SOLVERS = [{}, {"penalty": lineal.Lasso(0.01)}, {"solver": lineal.SGD()}, {"se": "hc1"}]


def sales(n=300):
    rng = np.random.default_rng(3)
    x, w = rng.normal(size=n), rng.uniform(1, 3, n)
    return {"x": x, "w": w, "y": np.exp(5 + 0.3 * x + 0.3 * rng.normal(size=n))}


@pytest.mark.parametrize("options", SOLVERS)
@pytest.mark.parametrize("function", ["log", "log10", "log1p"])
def test_the_weighted_total_is_right(function, options, tmp_path):
    data = sales()
    data["y"][::2] *= 1e-4
    pl.DataFrame(data).write_csv(path := tmp_path / "sales.csv")
    model = lineal.fit(path, f"{function}(y) ~ x", weights="w", **options)
    assert_allclose(model.predict(data) @ data["w"], data["y"] @ data["w"], rtol=1e-12)
    model.save(tmp_path / "m.json")
    assert (lineal.load(tmp_path / "m.json").predict(data) == model.predict(data)).all()


def test_a_row_that_moves_the_factor_is_named():
    data = sales()
    assert not lineal.fit(data, "log(y) ~ x").notes
    data["y"][17] *= 100
    with pytest.warns(lineal.LinealWarning, match=r"-\d+% without row 17 "):
        lineal.fit(data, "log(y) ~ x")


def test_an_accumulator_says_that_it_assumes_gaussian_noise():
    model = lineal.Accumulator("log(y) ~ x").add(data := sales()).fit()
    assert_allclose(model.predict(data), np.exp(model.predict(data, scale="formula") + model.loss))
    assert "assume Gaussian noise" in model.notes[0]


@pytest.mark.parametrize("penalty", [None, lineal.Ridge(0.1)])
def test_leaving_one_of_many_rows_out_is_right_to_first_order(penalty, tune):
    exact = lineal.cross_validate(sales(4000), "log(y) ~ x", "loo", penalty=penalty, weights="w")
    tune(exact_one_out_rows=0)
    found = lineal.cross_validate(sales(4000), "log(y) ~ x", "loo", penalty=penalty, weights="w")
    assert_allclose(found.target_rmse, exact.target_rmse, rtol=1e-7)
