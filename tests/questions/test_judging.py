"""`explain`, `importance` and `score`, against their definitions by way of `predict`."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal.cli.commands import app
from lineal.questions.scoring import scores

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


def rows(n=40, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.uniform(1, 3, (n, 3)), columns=["x", "z", "w"])
    d["g"], d["h"] = rng.choice(list("abc"), n), rng.choice(list("uv"), n)
    d["k"] = rng.integers(1, 4, n)
    return d.assign(y=d.x * d.z + (d.g == "b") + rng.uniform(0, 2, n))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ ns(x, df=3) * g + z:h + offset(w)", {}),
        ("y ~ g * h + x * z + I(x^2)", {"penalty": lineal.Lasso(0.01)}),
        ("y ~ 0 + I(x / z - w) + g", {}),
        ("y ~ log(x + z) + x:g + w", {}),
        ("y ~ x * z | g + h", {}),
        ("y ~ x | g:h", {}),
    ],
)
def test_parts_and_importance(formula, options):
    model = lineal.fit(d := rows(), formula, **options)
    parts = model.explain(d)
    assert_allclose(parts.sum_horizontal(), model.predict(d, scale="formula"), rtol=1e-11)
    assert_allclose(model.explain(d.iloc[3].to_dict()).row(0), parts.row(3), atol=1e-12)
    for name, found in model.importance(d).iter_rows():
        pairs = d.loc[d.index.repeat(len(d))].assign(**{name: np.tile(d[name], len(d))})
        fits = model.predict(pairs, scale="formula").reshape(len(d), -1)
        assert found == pytest.approx(np.sqrt(fits.var(axis=1).mean()), rel=1e-9)


def test_the_baseline_is_the_mean_fit_and_refused_rows_are_nan():
    d = rows().rename(columns={"z": "baseline"})
    model = lineal.fit(d, "y ~ x * g + baseline", weights="w")
    with pytest.warns(lineal.LinealWarning, match="1 row could not"):
        parts = model.explain(d.head(2).assign(g=["a", "new"]))
    assert parts.columns == ["baseline", "x", "g", "`baseline`", "x:g"]
    assert parts["baseline"][0] == pytest.approx(np.average(d.y, weights=d.w))
    assert np.isnan(parts.row(1)).all()


def test_importance_far_from_the_origin_in_pieces_and_with_counts(tune):
    d, formula = rows(200), "y ~ x + I(x^2) + z * g"
    d["x"] = (d.x * 10).round()
    whole = d.loc[d.index.repeat(d.k)]
    expected = lineal.fit(whole, formula).importance(whole)
    tune(block_rows=64)
    far = d.assign(x=d.x + 1e6, z=d.z * 1e3)[::-1]
    found = lineal.fit(far, formula, counts="k").importance(far)
    assert_allclose(found["importance"], expected["importance"], rtol=1e-6)


@pytest.mark.parametrize(
    ("effects", "options"), [("| g", {}), ("+ g", {"penalty": lineal.Ridge(0.1)})]
)
def test_other_baselines_do_not_depend_on_the_origin(effects, options):
    tables = (d := rows()), d.assign(x=d.x + 1000)
    near, far = (lineal.fit(t, f"y ~ x {effects}", **options).explain(t) for t in tables)
    assert_allclose(near.to_numpy(), far.to_numpy(), atol=1e-8)


@pytest.mark.parametrize("options", [{"penalty": lineal.Ridge(0.1)}, {"solver": lineal.SGD()}])
def test_saved_fits_without_a_factorisation_keep_their_means(options, tmp_path):
    lineal.fit(d := rows(), "y ~ x * g + z:h + w", **options).save(tmp_path / "m.json")
    parts = lineal.load(tmp_path / "m.json").explain(d)
    assert_allclose(parts.drop("baseline").mean().row(0), 0, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"counts": "k"}])
@pytest.mark.parametrize(
    "formula",
    ["y ~ x * h + I(z^2) | g", "y ~ x * z + offset(w) | g + h", "y ~ 1 | g:h", "y ~ x + h | g + h"],
)
def test_beside_absorbed_effects_the_baseline_is_the_mean_fit(formula, options, tmp_path):
    (d := rows()).to_csv(tmp_path / "d.csv", index=False)
    weights = d[next(iter(options.values()))] if options else None
    for data in (d, tmp_path / "d.csv"):
        lineal.fit(data, formula, **options).save(tmp_path / "m.json")
        parts = (model := lineal.load(tmp_path / "m.json")).explain(d)
        assert_allclose(parts.sum_horizontal(), model.predict(d), rtol=1e-11)
        baseline, *means = np.average(parts.drop("offset(w)", strict=False), 0, weights)
        offset = d.w if "offset" in formula else 0
        assert baseline == pytest.approx(np.average(d.y - offset, weights=weights), rel=1e-10)
        assert_allclose(means, 0, atol=1e-9)


def test_arrays():
    X, y = (d := rows())[["x", "z"]].to_numpy(), d.y.to_numpy()
    model = lineal.fit(X, y)
    assert_allclose(model.explain(X).to_numpy()[:, 1:], (X - X.mean(0)) * model.coef[1:])
    assert_allclose(model.importance(X).sort("column")["importance"], X.std(0) * model.coef[1:])
    assert model.score(X, y).r2 == pytest.approx(model.r2)


@pytest.mark.parametrize(
    ("target", "options"),
    [("y", {"se": "hc3"}), ("log(y)", {}), ("sqrt(y)", {}), ("y", {"weights": "w"})],
)
def test_score(target, options):
    model, new = lineal.fit(rows(15), f"{target} ~ x + z + g", **options), rows(300, 1)
    new.loc[:1, "y"] = [0, -1]
    found, limits = model.score(new, level=0.7), model.intervals(new, 0.7).to_pandas()
    errors, w = limits.prediction - new.y, new.w if "weights" in options else None
    means = [np.average(each, weights=w) for each in (errors**2, abs(errors), errors)]
    assert_allclose([found.rmse**2, found.mae, found.bias], means)
    assert found.coverage == new.y.between(limits.lower, limits.upper).mean()


def test_score_with_counts_a_condition_and_a_large_target(tune):
    tune(block_rows=64)
    d = rows(300).assign(y=lambda d: d.y + 1e9)
    model = lineal.fit(d, "y ~ x", counts="k", where="z > 2")
    with pytest.warns(lineal.LinealWarning, match=f"Left out {(d.z <= 2).sum()} rows outside"):
        found = model.score(d)
    assert (found.n, found.r2) == (model.n, pytest.approx(model.r2, abs=1e-6))
    assert scores([model], d, all_rows=True)["1"].n == d.k.sum()


def test_several_models_and_the_commands(tmp_path, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    a, b = (lineal.fit(rows(), formula) for formula in ("y ~ x", "log(y) ~ z + g"))
    new = rows(50, 1)
    new.loc[0, "x"], new.loc[1, "g"], new.loc[2, "y"] = np.nan, "new", np.nan
    a.save("a.json"), b.save("b.json"), new.to_csv("d.csv", index=False)
    found = json.loads(run("score", "a.json", "b.json", "d.csv", "--json"))
    assert found["n"] == [47, 47]
    assert_allclose(found["rmse"], [a.score(new[3:]).rmse, b.score(new[3:]).rmse])
    assert "Left out 1 row that another of the models cannot score." in found["notes"]
    assert "on the same 47 rows" in run("score", "a.json", "b.json", "d.csv")
    assert "<table>" in a.score(new)._repr_html_()
    ranked = json.loads(run("importance", "b.json", "d.csv", "--json"))
    assert_allclose(ranked["importance"], b.importance(new)["importance"])
    run("explain", "a.json", "d.csv", "--keep", "h", "-o", "e.parquet")
    assert pl.read_parquet("e.parquet").columns == ["h", "baseline", "x"]
    with pytest.raises(lineal.LinealError, match="different targets"):
        scores([a, lineal.fit(rows(), "z ~ x")], new)


def test_dollar_signs_in_a_score_are_no_tex_in_a_notebook():
    d = rows().rename(columns={"y": "$ in $1000"})
    shown = lineal.fit(d, "`$ in $1000` ~ x").score(d)._repr_html_()
    assert shown.startswith('<div class="tex2jax_ignore mathjax_ignore">')
    assert "$ in $1000" in shown


def test_nor_are_those_in_many_fits_windows_or_folds():
    d, formula = rows().rename(columns={"y": "$ in $1000"}), "`$ in $1000` ~ x"
    sets = lineal.fit_each(d, formula, by=np.arange(len(d)) % 2)
    for result in (sets, lineal.rolling(d, formula, window=9), lineal.cross_validate(d, formula)):
        assert result._repr_html_().startswith('<div class="tex2jax_ignore mathjax_ignore">')
