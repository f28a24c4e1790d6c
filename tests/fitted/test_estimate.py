"""One coefficient by name, and linear combinations, against statsmodels and exact answers."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lineal
from lineal.fitted.combinations import estimates

NUMBERS = ["estimate", "se", "t", "p", "lower", "upper"]


@pytest.fixture(scope="module")
def d():
    rng = np.random.default_rng(0)
    x, z, e = rng.normal(size=(3, 160))
    columns = {"g": rng.choice(list("abc"), 160), "firm": np.arange(160) % 40, "t": np.arange(160)}
    return pd.DataFrame({"y": 1 + x - z + e, "x": x, "z": z, "s": x + z, **columns})


def numbers(table):
    return table.select(NUMBERS).to_numpy()


def test_a_coefficient_is_its_row_of_the_table(d):
    model = lineal.fit(d.rename(columns={"z": "<z>"}), "y ~ x + `<z>` + g", se="hc1")
    assert model["<z>"]._asdict() == model.table().row(2, named=True)
    assert repr(model["x"]).split()[:7] == model.table().columns
    assert "&lt;z&gt;" in model["<z>"]._repr_html_()
    for name, message in [("X", "mean 'x'"), ("g", r"g\[b\]"), ("g[a]", "baseline"), (0, "name")]:
        with pytest.raises(lineal.LinealError, match=message):
            model[name]


def test_a_model_is_no_sequence(d):
    model = lineal.fit(d, "y ~ x")
    assert not isinstance(model, Iterable | Sequence) and not np.iterable(model)
    assert np.array([model, model]).shape == (2,)
    assert pd.DataFrame({"m": [model, model]})["m"][1] is model
    assert pd.Series(model, index=[1, 2])[2] is model
    assert "x" in model and "z" not in model and 0 not in model
    with pytest.raises(TypeError, match="not iterable"):
        iter(model)


@pytest.mark.parametrize("se", ["classical", "hc3"])
def test_combinations_in_every_spelling(d, se):
    kind = "HC3" if se == "hc3" else "nonrobust"
    fitted = smf.ols("y ~ x + z", d).fit(cov_type=kind, use_t=True)
    model, matrix = lineal.fit(d, "y ~ x + z", se=se), np.array([[0, 1, 2], [1, -0.5, 0.5]])
    expected = fitted.t_test(matrix).summary_frame(alpha=0.1)
    texts = ["x + 2 * z", "Intercept - (x - z) / 2"]
    named = {"z": matrix[:, 2], "x": matrix[:, 1], "Intercept": matrix[:, 0]}
    frames = pd.DataFrame(named), pl.DataFrame(named)
    for given in (
        texts,
        ", ".join(texts),
        np.array(texts),
        matrix,
        matrix.tolist(),
        named,
        *frames,
    ):
        assert_allclose(numbers(model.estimate(given, level=0.9)), expected, rtol=1e-10)
    for given in (matrix[0], {"z": 2, "x": 1}, pd.Series({"z": 2, "x": 1}), "`z` * 2 - -x"):
        assert_allclose(numbers(model.estimate(given, 0.9)), expected[:1], rtol=1e-10)
    assert model.estimate(texts)["combination"].to_list() == texts
    assert model.estimate(model.estimate(matrix)["combination"]).equals(model.estimate(matrix))
    among = matrix @ fitted.cov_params().to_numpy() @ matrix.T
    assert_allclose(matrix @ model.vcov() @ matrix.T, among, rtol=1e-10)
    assert_allclose(model.test(matrix, [1, 2]).f, fitted.f_test((matrix, [1, 2])).fvalue)
    assert model.test(matrix) == model.test(texts)


def test_constants_and_the_delta_method(d):
    model = lineal.fit(d, "y ~ x + z")
    row, x = model.estimate("x - 1").row(0, named=True), model["x"]
    assert_allclose([row["estimate"], row["se"], row["p"]], [x.coef - 1, x.se, model.test("x=1").p])
    grown = estimates(model, np.array([[0, np.exp(x.coef), 0]]), values=np.exp([x.coef]))
    assert_allclose(grown.row(0)[:2], np.exp(x.coef) * np.array([1, x.se]))


def test_names_with_commas_and_baselines(d):
    model = lineal.fit(d, "y ~ x * g + lag(z, 2)", time="t")
    table = model.estimate("lag(z, 2) + g[a], x + x:g[a], g[b] - g[a], g[a]")
    assert_allclose(table["estimate"], [*(model[n].coef for n in ("lag(z, 2)", "x", "g[b]")), 0])
    assert table["note"].to_list() == [None, None, None, "it is fixed, and not estimated"]
    assert_allclose(model.test("g[a] = g[b] = g[c]").f, model.test("g[a], g[b], g[c]").f)


@pytest.mark.parametrize("options", [{}, {"se": "hc3"}, {"noise": "huber"}])
@pytest.mark.parametrize("tail", ["", " + factor(firm)"])
def test_only_what_is_identified_has_an_estimate(d, options, tail):
    model = lineal.fit(d, f"y ~ x + z + s{tail}", **options)
    other = lineal.fit(d, f"y ~ x + z{tail}", **options)
    found = model.estimate(["x + s", "x - z", "x", "s", "1e-30 * s"])
    assert_allclose(numbers(found)[:2], numbers(other.estimate("x, x - z")), rtol=1e-7)
    assert np.isnan(numbers(found)[2:]).all()
    assert set(found["note"][2:]) == {"the fit does not identify it, since s is aliased"}
    assert_allclose(model.test("x + s = 1").f, other.test("x = 1").f, rtol=1e-7)
    assert "aliased" in model.test("s = 0").note and np.isnan(model.test("x = 0").f)


def test_aliases_within_absorbed_effects(d):
    data = d.assign(s=d.x + d.firm, size=d.firm**2)
    found = lineal.fit(data, "y ~ x + s + size | firm").estimate("x + s, x, size")
    assert_allclose(numbers(found)[0], lineal.fit(d, "y ~ x | firm")["x"][1:], rtol=1e-9)
    assert np.isnan(numbers(found)[1:]).all()


@pytest.mark.parametrize("se", ["classical", "hc1"])
def test_a_far_origin_and_extreme_units_lose_no_digits(d, se):
    near = d.assign(x=(d.x * 64).round())
    expected = lineal.fit(near, "y ~ x", se=se)
    far = lineal.fit(near.assign(x=near.x + 2.0**42), "y ~ x", se=se)
    assert_allclose(numbers(far.estimate([1, 2.0**42]))[0], expected["Intercept"][1:], rtol=1e-10)
    assert_allclose(far.test([1, 2.0**42]).p, expected["Intercept"].p, rtol=1e-9)
    tiny = expected.estimate("1e-200 * x")["se"][0]
    assert_allclose(tiny * 1e200, expected["x"].se)


def test_estimates_without_errors_say_why(d):
    nested = lineal.fit(d, "y ~ x + factor(firm)", cluster="firm").estimate("x, factor(firm)[3]")
    assert nested["p"].is_nan().to_list() == [False, True] and "nested" in nested["note"][1]
    model = lineal.fit(d, "y ~ x + z", penalty=lineal.Ridge(0.1))
    row = model.estimate("x + z").row(0, named=True)
    assert row["estimate"] == pytest.approx(model.coef[1:].sum())
    assert np.isnan(row["se"]) and "penalised" in row["note"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *((text, "not a linear") for text in ("x * z", "1 / x", "(x", "x)", "x +", "", "(" * 999)),
        ("x = 1", r"test\(\)"),
        ("(xx + z)", "mean 'x'"),
        ([1, 2], "beginning with the intercept"),
        *((bad, "finite numbers") for bad in ([], None, [0, 1, np.nan], [[1], [1, 2]], ["x", 1])),
        ({"w": 1}, "no term 'w'"),
    ],
)
def test_bad_combinations_are_refused(d, given, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(d, "y ~ x + z").estimate(given)


def test_bad_matrices_of_restrictions_are_refused(d):
    model = lineal.fit(d, "y ~ x")
    for arguments, message in [
        (("x", 1), "with a matrix"),
        (([0, 1], [1, 2]), "one for each row"),
        (([[0, 1], [0, 0]],), "Row 1"),
        (([[0, 1], [0, 2]],), "repeats"),
    ]:
        with pytest.raises(lineal.LinealError, match=message):
            model.test(*arguments)
