"""where= against the fit of the rows that pandas chooses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

WHERE = "year > 2 & state != 'TX'"


@pytest.fixture
def d():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.uniform(1, 5, 400), "year": rng.integers(0, 9, 400) * 1.0})
    d["state"], d["w"] = rng.choice(["CA", "NY", "TX"], 400), rng.uniform(1, 2, 400)
    d["y"] = d.x + rng.normal(size=400)
    d.loc[d.year == 0, "x"], d.loc[d.year == 1, "x"], d.loc[d.year == 2, "x"] = -1, np.inf, np.nan
    d.loc[d.state == "TX", "w"] = -1
    return d


def chosen(d):
    return d[(d.year > 2) & (d.state != "TX")]


@pytest.mark.parametrize("formula", ["y ~ log(x) + state", "y ~ ns(x, 3) + scale(year)"])
@pytest.mark.parametrize("source", ["pandas", "lazy", "csv", "parquet"])
def test_it_equals_the_fit_of_the_chosen_rows(d, formula, source, tmp_path, tune):
    tune(piece_bytes=2000)
    d.to_csv(tmp_path / "d.csv", index=False)
    d.to_parquet(tmp_path / "d.parquet")
    data = {"pandas": d, "lazy": pl.from_pandas(d).lazy()}.get(source, tmp_path / f"d.{source}")
    ours = lineal.fit(data, formula, where=WHERE, weights="w", missing="error")
    theirs = lineal.fit(chosen(d), formula, weights="w")
    assert (ours.terms, ours.n) == (theirs.terms, theirs.n)
    assert_allclose([ours.coef, ours.se], [theirs.coef, theirs.se], rtol=1e-9)
    assert_allclose(ours.ranges, theirs.ranges)
    assert ours.notes == [f"Left out {400 - ours.n} rows for which the condition is false."]


def test_imputed_means_come_from_the_chosen_rows(d):
    d.loc[::9, "x"] = np.nan
    ours = lineal.fit(d, "y ~ x", where=WHERE, missing="impute")
    assert_allclose(ours.coef, lineal.fit(chosen(d), "y ~ x", missing="impute").coef)


def test_a_condition_is_missing_only_where_it_is_undecided(d):
    d = chosen(d).assign(a=1.0, b=np.nan)
    d.iloc[:5, d.columns.get_loc("a")] = 0
    with pytest.warns(lineal.LinealWarning, match="5 rows for which the condition is missing"):
        assert lineal.fit(d, "y ~ x", where="a > 0 | b > 0", missing="error").n == len(d) - 5


def test_messages(d, tmp_path):
    with pytest.raises(lineal.LinealError, match="none of its 400 rows meets the condition"):
        lineal.fit(d, "y ~ ns(x, 2)", where="year > 99")
    with pytest.raises(lineal.LinealError, match="must be a condition as text"):
        lineal.fit(d, "y ~ x", where=d.year > 2)
    (tmp_path / "d.csv").write_text("x,y\n-1,1\n-2,2\n1,3\n-4,5\n2,4\n")
    with pytest.raises(lineal.LinealError, match="line 5: log"):
        lineal.fit(tmp_path / "d.csv", "y ~ log(x)", where="y > 2")


def test_checks_apply_it_and_predictions_do_not(d, tmp_path):
    lineal.fit(d, "y ~ x", where=WHERE, weights="w").save(tmp_path / "m.json")
    ours, theirs = lineal.load(tmp_path / "m.json"), lineal.fit(chosen(d), "y ~ x", weights="w")
    assert str(ours.check(d)) == str(theirs.check(chosen(d)))
    rows = ours.diagnostics(d).to_numpy()
    assert_allclose(rows[chosen(d).index], theirs.diagnostics(chosen(d)))
    assert np.isnan(rows).all(axis=1).sum() == 400 - ours.n
    assert_allclose(ours.predict(d), theirs.predict(d))
    assert_allclose(ours.predict({"x": 2}), theirs.predict({"x": 2}))
    with pytest.raises(lineal.LinealError, match="No usable row meets the model's condition"):
        ours.check(d[d.year < 2])


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ scale(x)"])
def test_cross_validation(d, formula):
    d["firm"] = np.where(d.state == "TX", np.nan, d.year)
    for options in ({"folds": 3, "groups": "firm"}, {"folds": "loo"})[: 1 + (formula == "y ~ x")]:
        ours = lineal.cross_validate(d, formula, where=WHERE, **options)
        theirs = lineal.cross_validate(chosen(d), formula, **options)
        assert (ours.n, ours.rmse) == (theirs.n, pytest.approx(theirs.rmse))


def test_an_array(d):
    X, y = chosen(d)[["x", "year"]].to_numpy(), chosen(d).y.to_numpy()
    late = X[:, 1] > 5
    assert_allclose(lineal.fit(X, y, where="x2 > 5").coef, lineal.fit(X[late], y[late]).coef)


def test_totals_and_codes_matter_only_in_the_rows_that_are_used(d, tmp_path, tune):
    tune(piece_bytes=2000)
    d, path = chosen(d), tmp_path / "d.csv"
    total = pd.DataFrame({"state": ["Total"], "x": [d.x.sum()], "y": [d.y.sum()]})
    pd.concat([d, total])[["state", "x", "y"]].to_csv(path, index=False)
    assert lineal.fit(path, "y ~ x", where="state != 'Total'").n == len(d)
    with pytest.raises(lineal.LinealError, match="is a row of totals"):
        lineal.fit(path, "y ~ x", where="x > 3")
    d.assign(x=d.x.where(np.arange(len(d)) % 10 > 0, -999)).to_csv(path, index=False)
    assert lineal.fit(path, "y ~ x", where="x > 0").n == len(d) * 9 // 10
    with pytest.raises(lineal.LinealError, match="-999"):
        lineal.fit(path, "y ~ x", where="year > 3")
