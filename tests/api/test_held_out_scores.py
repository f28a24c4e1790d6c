"""A model's own fit, repeated in folds for its report."""

import io

import numpy as np
import polars as pl
import pytest

import lineal
from lineal import SGD, Lasso, Ridge
from lineal.formatting import number
from lineal.validation.held_out import held_out_scores

rng = np.random.default_rng(0)
D = pl.DataFrame({name: rng.uniform(1, 3, 120) for name in ("x", "z", "w", "e")})
D = (
    D.with_columns(
        y=pl.col("x") + pl.col("z") + pl.col("e"), t=pl.int_range(120) // 6, g=pl.int_range(120) % 6
    )
    .with_columns(pl.when(pl.int_range(120) % 17 > 0).then("x"))
    .drop("e")
)


@pytest.mark.parametrize(
    ("formula", "options", "folds"),
    [
        ("log(y) ~ x + ns(z, df=3)", {"weights": "w", "where": "z > 1.1"}, {}),
        ("y", {"missing": "impute"}, {}),
        ("y ~ 0 + x", {"noise": "huber"}, {}),
        ("y ~ x + z", {"penalty": Lasso(folds=3, seed=4)}, {}),
        ("y ~ x + z", {"penalty": Ridge(0.5, standardize=False)}, {}),
        ("y ~ x + z", {"solver": SGD(0.01, 8, 2, seed=3), "penalty": Ridge(folds=2)}, {}),
        ("y ~ lag(z) + x", {"time": "t", "panel": "g"}, {}),
        ("y ~ .", {"cluster": "g"}, {"groups": "g", "folds": 6}),
        ("y ~ . | g | x ~ w", {"cluster": "g"}, {}),
    ],
)
def test_it_repeats_the_fit(formula, options, folds, tmp_path):
    lineal.fit(D, formula, **options).save(tmp_path / "m.json")
    D.write_csv(tmp_path / "d.csv")
    found = held_out_scores(lineal.load(tmp_path / "m.json"), tmp_path / "d.csv")
    wanted = lineal.cross_validate(D, formula, **options, **folds)
    assert found, found
    assert (found.method, found.n) == (wanted.method, wanted.n)
    assert found.target_rmse == pytest.approx(wanted.target_rmse)


def test_arrays():
    X, y, w = D["z", "t"].to_numpy(), D["y"].to_numpy(), D["w"].to_numpy()
    model = lineal.fit(X, y, weights=w, intercept=False)
    assert held_out_scores(model, X, y, w) == lineal.cross_validate(
        X, y, weights=w, intercept=False
    )
    assert not held_out_scores(model, X, y)


def test_reasons(tune):
    model, once = lineal.fit(D, "y ~ x"), io.BytesIO(D.write_csv().encode())
    assert "only once" in held_out_scores(model, once).reason and once.tell() == 0
    assert "not the table" in held_out_scores(model, D[:50]).reason
    assert "copies" in held_out_scores(lineal.fit(D, "y ~ x", counts="g"), D).reason
    assert "absorbed" in held_out_scores(lineal.fit(D, "y ~ x | t", time="t"), D).reason
    tune(held_out_work=1000)
    assert "would take long" in held_out_scores(model, D).reason


def test_the_report_shows_them(tmp_path):
    lineal.fit(D, "y ~ x").report(D, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "10-fold" in page and number(lineal.cross_validate(D, "y ~ x").rmse, 3) in page
