"""Average effects. The long numbers are those of R's marginaleffects."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from margin_data import agree, same, table
from numpy.testing import assert_allclose
from scipy import sparse, stats

import lineal
from lineal.cli.commands import app

D = table()


def moved(model, data, **columns):
    return model.predict(data.with_columns(**columns)).mean()


def test_every_effect_with_weights_and_robust_errors():
    model = lineal.fit(D, "y ~ ns(x, df=3) * d + poly(z, 2) * g + x:z", weights="w", se="hc1")
    found = model.effects(D)
    assert found["column"].to_list() == ["x", "d", "z", "g", "g"]
    assert found["contrast"].to_list() == ["slope", "1 - 0", "slope", "b - a", "c - a"]
    agree(found, 1e-6, estimate=[0.520102594, 0.481086618, 0.337484294, 0.460542954, 1.04108914])
    agree(found, 1e-4, se=[0.09053477, 0.144190311, 0.05949721, 0.140181469, 0.174584186])
    with pytest.warns(lineal.LinealWarning, match="lacks the model's weights"):
        model.effects(D.drop("w", "y"))
    with pytest.warns(lineal.LinealWarning, match="lacks the model's weights"):
        lineal.fit(D, "y ~ x", weights=D["w"].to_numpy()).effects(D)


def test_a_logged_target_in_its_own_units_and_in_percent():
    model = lineal.fit(D, "log(y) ~ log(x) * g + d * h + I(z^2)")
    found, factor = model.effects(D, ["d", "g", "x"], by="h"), np.exp(model.correction)
    assert found["h"].to_list() == ["u", "v"] * 4
    sizes = [0.96427852, -0.35057869, 0.410901589, 0.362518365, 0.872741063, 0.769684559]
    errors = [0.175481119, 0.210110899, 0.140766834, 0.125448849, 0.175346268, 0.155221169]
    agree(found, 1e-4, estimate=factor * np.array([*sizes, 0.499880909, 0.44277705]))
    agree(found, 1e-4, se=factor * np.array([*errors, 0.04845021, 0.04445754]))
    coef = dict(zip(model.terms, model.coef, strict=True))
    agree(found[:2], percent=100 * np.expm1([coef["d"], coef["d"] + coef["d:h[v]"]]))
    agree(found[:1], percent_lower=100 * np.expm1(model.limits()[0][model.terms.index("d")]))


@pytest.mark.parametrize(
    "right",
    [
        "log(x) + log1p(x):z + log2(x):d + log10(x):w + log(x, 3):k",
        "sqrt(x) + exp(-x) + abs(x - 3) + sin(x) + cos(2 * x) + asinh(x) + clip(x, 2, 4)",
        "I(z / x * 2 - x^3) + I(2^x) + I(x^x) + I((x > 3) * (x - 3))",
        "bs(x, df=5) * g + scale(x):z",
        "ns(log(x), knots=1, Boundary.knots=c(0.5, 1.4)) + offset(log(x)) + x:I(x^2):h",
        "poly(x, 3):poly(z, 2):g",
    ],
)
@pytest.mark.parametrize("target", ["y", "log10(y)", "sqrt(y)"])
def test_slopes_and_differences_are_those_of_the_predictions(target, right):
    model, step = lineal.fit(D, f"{target} ~ {right} + g"), 1e-6
    up, down = (moved(model, D, x=pl.col("x") + each) for each in (step, -step))
    a, b, c = (moved(model, D, g=pl.lit(level)) for level in "abc")
    agree(model.effects(D, ["x", "g"]), 1e-6, estimate=[(up - down) / (2 * step), b - a, c - a])


@pytest.mark.parametrize("target", ["log2(y)", "log1p(y)", "sqrt(y)"])
def test_errors_are_those_of_the_delta_method(target):
    model = lineal.fit(D, f"{target} ~ 0 + g + x * d + z", cluster="firm")

    def at(change):
        solution = replace(model.solution, coef=model.coef + change)
        other = replace(model, estimated=replace(model.estimated, solution=solution))
        return other.effects(D)["estimate"].to_numpy()

    gradient = np.array([at(step) - at(-step) for step in 1e-5 * np.eye(len(model.coef))]) / 2e-5
    agree(model.effects(D), 1e-6, se=np.sqrt(np.diag(gradient.T @ model.vcov() @ gradient)))


def test_steps_booleans_shares_and_dates():
    day = pl.lit(date(2020, 1, 1)) + pl.duration(days=pl.int_range(len(D)) // 3)
    d = D.with_columns(day=day, on=pl.col("d") > 0, share=pl.col("z").clip(0, 1))
    right = 'I(x > 3) + I(h == "v") + on + share + factor(k) + day + factor(month(day))'
    model = lineal.fit(d, f"y ~ {right}")
    found = model.effects(d, [*model.design.inputs, "month(day)"])
    assert found.select("column", "contrast").rows() == [
        ("x > 3", "1 - 0"), ('h == "v"', "1 - 0"), ("on", "True - False"), ("share", "slope"),
        ("k", "2 - 1"), ("k", "3 - 1"), ("day", "slope"),
        ("month(day)", "2 - 1"), ("month(day)", "3 - 1"),
    ]  # fmt: skip
    agree(found, estimate=model.coef[1:], se=model.se[1:])
    assert found["note"][6] == "per day; without the steps of month(day)"
    assert_allclose(model.contrasts(d, "month(day)")["estimate"][:2], -model.coef[-2:])


def test_each_lag_is_a_predictor():
    d = D.with_row_index("t")
    model = lineal.fit(d, "y ~ x + lag(x) + diff(z)", time="t")
    found = model.effects(d, ["x", "z"])
    assert found["column"].to_list() == ["x", "lag(x)", "diff(z)"]
    assert found["note"][0] == "with lag(x) held fixed"
    agree(found, estimate=model.coef[1:], se=model.se[1:])


def test_absorbed_effects_and_instruments():
    d = D.with_columns(size=pl.col("firm") ** 2, far=pl.col("x") + 1000)
    absorbed = lineal.fit(d, "log(y) ~ far * d + size | firm")
    dummies = lineal.fit(d, "log(y) ~ far * d + factor(firm)")
    same(*(m.effects(d, ["far", "d"], scale="formula") for m in (absorbed, dummies)))
    found, wanted = (m.effects(d, ["far", "d"]) for m in (absorbed, dummies))
    agree(found, estimate=wanted["estimate"])
    agree(found, 0.05, se=wanted["se"])
    assert "does not identify" in absorbed.effects(d, "size")["note"][0]
    model = lineal.fit(d.with_columns(v=pl.col("x") + pl.col("w")), "y ~ z | x ~ v")
    agree(model.effects(d), estimate=model.coef[1:], se=model.se[1:])


def test_the_rows_are_those_that_the_fit_would_use(tmp_path, tune):
    tune(piece_bytes=2000)
    d, formula = D.with_columns(pl.when(pl.col("w") > 0.6).then("y")), "log(y) ~ g * I(x^2) + d"
    d.write_csv(path := tmp_path / "d.csv")
    rows = (
        d.drop_nulls()
        .filter(pl.col("z") > -1)
        .with_columns(pl.col("k").repeat_by("k"))
        .explode("k")
    )
    wanted = lineal.fit(rows, formula).effects(rows, by=["firm", "g"])
    assert wanted["firm"].unique(maintain_order=True).to_list() == list(map(str, range(12)))
    model = lineal.fit(d, formula, counts="k", where="z > -1")
    for data in (path, d.to_pandas(), d.lazy()):
        with pytest.warns(lineal.LinealWarning, match="missing value in 'y'"):
            same(model.effects(data, by=["firm", "g"]), wanted)
    with pytest.raises(lineal.LinealError, match="no rows for this model"):
        model.effects(d.filter(pl.col("z") < -1))


def test_dask():
    dd = pytest.importorskip("dask.dataframe")
    model, spread = lineal.fit(D, "log(y) ~ g * x + d"), dd.from_pandas(D.to_pandas(), 3)
    same(model.effects(spread, by="h"), model.effects(D, by="h"))
    same(model.means(spread, "g"), model.means(D, "g"))


def test_imputed_columns():
    d = D.with_columns(pl.when(pl.col("k") > 1).then("d"), pl.when(pl.col("w") > 1).then("g"))
    model = lineal.fit(d, "y ~ d + g", missing="impute")
    found = model.effects(d)
    assert found["contrast"].to_list() == ["1 - 0", "b - a", "c - a", "(missing) - a"]
    agree(found, estimate=model.coef[1:5])
    assert model.effects(d, "g", by="d")["d"][:3].to_list() == ["0", "1", "(missing)"]


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, lambda X: pl.DataFrame(X, ["x1", "x2"])]
)
def test_arrays(form):
    X = D.select("x", "d").to_numpy()
    model = lineal.fit(X, D["y"].to_numpy())
    found = model.effects(form(X))
    assert found.select("column", "contrast").rows() == [("x1", "slope"), ("x2", "1 - 0")]
    agree(found, estimate=model.coef[1:], se=model.se[1:])
    agree(model.contrasts(form(X), "x2"), estimate=-model.coef[2])


@pytest.mark.parametrize(
    "options", [{"penalty": lineal.Ridge(0.01)}, {"solver": lineal.SGD(seed=0)}]
)
def test_a_penalised_or_sgd_fit_has_estimates_and_no_errors(options):
    model = lineal.fit(D, "log(y) ~ g * x", **options)
    found = model.effects(D, "g")
    a, b, c = (moved(model, D, g=pl.lit(level)) for level in "abc")
    agree(found, estimate=[b - a, c - a])
    for each in found, model.means(D, "g"), model.contrasts(D, "g"):
        assert each["se"].is_nan().all() and each["estimate"].is_finite().all() and each["note"][0]


def test_no_predictors_and_a_group_named_as_a_result():
    assert lineal.fit(D, "log(y) ~ 1").effects(D).is_empty()
    found = lineal.fit(D, "y ~ x").effects(D.rename({"h": "t"}), by="t")
    assert found.columns[:4] == ["column", "contrast", "input_t", "estimate"]


@pytest.mark.parametrize("command", ["means", "contrasts", "effects"])
def test_the_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    D.write_csv("d.csv")
    (model := lineal.fit(D, "log(y) ~ g * h + x")).save("m.json")
    arguments = [command, "m.json", "d.csv", "g", "--by", "h", "--level", "0.9"]
    shown = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout
    wanted = getattr(model, command)(D, "g", "h", level=0.9)
    agree(pl.DataFrame(json.loads(shown)), lower=wanted["lower"])
    assert CliRunner().invoke(app, arguments).stdout.split()[:8] == wanted.columns[:8]


@pytest.mark.parametrize("formula", ["log(y) ~ x * d", "log10(y) ~ x * d + I(2 * z + 1) + z"])
def test_a_percent_is_the_effect_as_a_share_of_the_mean_prediction(formula):
    model = lineal.fit(D, formula)
    found = model.effects(D, ["x", "d"])
    means = [model.predict(D).mean(), moved(model, D, d=0)]
    assert_allclose(found["percent"], 100 * found["estimate"].to_numpy() / means)


def test_the_interval_of_a_percent_is_by_the_delta_method():
    x, d, y = (D[name].to_numpy().astype(float) for name in "xdy")
    X = np.column_stack([x**0, x, d, x * d])
    coef, squares, *_ = np.linalg.lstsq(X, np.log(y))
    covariance = squares / (len(x) - 4) * np.linalg.inv(X.T @ X)

    def in_logs(b):
        off, on = (np.exp((b[1] + b[3] * at) * x + b[2] * at).mean() for at in (0, 1))
        return np.array([np.average(b[1] + b[3] * d, weights=np.exp(X @ b)), np.log(on / off)])

    steps = 1e-6 * np.eye(4)
    gradient = np.array([in_logs(coef + h) - in_logs(coef - h) for h in steps]).T / 2e-6
    errors = np.sqrt(np.diag(gradient @ covariance @ gradient.T))
    slope, ratio = in_logs(coef) + stats.t.ppf(0.975, len(x) - 4) * errors
    found = lineal.fit(D, "log(y) ~ x * d").effects(D)
    assert_allclose(found["percent_upper"], [100 * slope, 100 * np.expm1(ratio)], rtol=1e-6)


def test_the_percent_of_a_plain_term_is_exact_beside_absorbed_effects():
    model = lineal.fit(D, "log(y) ~ x + d | g")
    x, d = model.limits()[1]
    assert_allclose(model.effects(D)["percent_upper"], [100 * x, 100 * np.expm1(d)])


def test_fixed_effects_alone_leave_no_effect_to_give():
    assert lineal.fit(D, "y ~ 1 | g").effects(D).is_empty()
