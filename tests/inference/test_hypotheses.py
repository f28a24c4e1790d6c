"""Tests of terms, restrictions and nested models, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import lineal
from lineal.cli.commands import app


@pytest.fixture(scope="module")
def d():
    rng = np.random.default_rng(0)
    x, z, e = rng.normal(size=(3, 150))
    g, h = rng.choice(list("abc"), 150), rng.choice(["u-v", "w, x"], 150)
    y = 5 + x + 0.2 * x**2 + 0.2 * z + 0.4 * (g == "b") + e
    k, w = rng.integers(0, 4, 150), rng.uniform(0.5, 2, 150)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "h": h, "k": k, "w": w})


@pytest.mark.parametrize("formula", ["y ~ x + g + h", "y ~ x * g + z", "y ~ g * h * x"])
def test_terms_get_type_two_tests(d, formula):
    expected = anova_lm(smf.wls(formula, d, weights=d.w).fit(), typ=2)
    for row in lineal.fit(d, formula, weights="w").term_tests().iter_rows(named=True):
        wanted = expected.loc[row["term"], ["df", "F", "PR(>F)"]]
        assert_allclose([row["df"], row["f"], row["p"]], wanted, rtol=1e-8)


def test_terms_use_robust_errors_and_ignore_baselines(d):
    expected = anova_lm(smf.ols("y ~ g + x", d).fit(), typ=2, robust="hc3")
    assert_allclose(lineal.fit(d, "y ~ g + x", se="hc3").term_tests()["f"], expected.F[:-1])
    first, second = (
        lineal.fit(d, f"y ~ x * factor(g, ref='{ref}')", se="hc3").term_tests() for ref in "ac"
    )
    assert_allclose(first["f"], second["f"], rtol=1e-9)


def test_an_aliased_term_has_no_test(d):
    table = lineal.fit(d, "y ~ x + I(2 * x)").term_tests()
    assert table["df"].to_list() == [0, 0]
    assert table["note"][1] == "it adds nothing to the other terms"


@pytest.mark.parametrize("se", ["classical", "hc3"])
@pytest.mark.parametrize(
    ("text", "rows", "values"),
    [
        ("z", [[0, 0, 1, 0]], [0]),
        ("x = 2 * z + 0.5", [[0, 1, -2, 0]], [0.5]),
        ("-x / 2 = -z * 3 - -1e-1", [[0, -0.5, 3, 0]], [0.1]),
        ("h[w, x] = 0; Intercept = 5", [[0, 0, 0, 1], [1, 0, 0, 0]], [0, 5]),
        ("x = z = 1", [[0, 1, 0, 0], [0, 0, 1, 0]], [1, 1]),
        (["x = 1", "z = 0"], [[0, 1, 0, 0], [0, 0, 1, 0]], [1, 0]),
    ],
)
def test_restrictions(d, se, text, rows, values):
    fitted = smf.ols("y ~ x + z + I(1 * (h > 'v'))", d).fit(
        cov_type="nonrobust" if se == "classical" else se
    )
    expected = fitted.f_test((rows, values))
    found = lineal.fit(d, "y ~ x + z + h", se=se).test(text)
    assert_allclose([found.f, found.p], [expected.fvalue, expected.pvalue], rtol=1e-9)
    assert (found.df, found.df_resid) == (len(rows), 146)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g[d] = 0", "no term"),
        ("x * z = 0", "not a set"),
        ("x / 0", "not a set"),
        ("1 = 1", "not a set"),
        ("x =", "not a set"),
        ("", "not a set"),
        ("x = 0, 2 * x = 1", "repeats or contradicts"),
        ("g[a] = 0", "only baseline"),
        ("g[a] = 1", "cannot hold"),
    ],
)
def test_bad_restrictions_are_refused(d, text, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(d, "y ~ x + z + g + I(2 * x)").test(text)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("1", "x + g"),
        ("g * x", "x * g + z"),
        ("0 + x", "x + z"),
        ("0 + g", "g + x"),
        ("x", "poly(x, 3)"),
        ("poly(x, 2)", "poly(x, 3)"),
        ("x", "bs(x, df=5)"),
        ("k", "C(k)"),
    ],
)
def test_compare_matches_anova(d, small, large):
    def spelled(terms):
        cubic = terms.replace("poly(x, 3)", "poly(x, 2) + I(x**3)")
        return "y ~ " + cubic.replace("poly(x, 2)", "x + I(x**2)")

    expected = anova_lm(*(smf.ols(spelled(terms), d).fit() for terms in (small, large))).iloc[1]
    for unit in (1, 1e-170, 1e140):
        models = [lineal.fit(d.assign(y=d.y * unit), f"y ~ {t}") for t in (small, large)]
        found = lineal.compare(*models)
        assert_allclose([found.df, found.f, found.p], expected[["df_diff", "F", "Pr(>F)"]])
        assert lineal.compare(*models[::-1]) == found


def test_compare_uses_the_larger_models_errors(d):
    small, large = lineal.fit(d, "y ~ x"), lineal.fit(d, "y ~ x + g", se="hc3")
    assert lineal.compare(small, large) == large.test("g[b] = 0, g[c] = 0")


@pytest.mark.parametrize(
    ("small", "large", "message"),
    [
        ("y ~ x", "y ~ z", "same rank"),
        ("y ~ z", "y ~ x + g", "not nested"),
        ("y ~ bs(x, df=4)", "y ~ bs(x, df=5)", "not nested"),
        ("y ~ z", "y ~ x + poly(z, 2):log(w)", "not nested"),
        ("x ~ 0 + w", "x ~ 0 + poly(w, 2) + y", "not nested"),
        ("log(y) ~ x", "y ~ x + z", "targets or weights"),
        ("y ~ 0 + g", "log(y) ~ g + x", "targets or weights"),
    ],
)
def test_compare_refuses_models_that_are_not_nested(d, small, large, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.compare(lineal.fit(d, small), lineal.fit(d, large))


def test_compare_refuses_other_rows_and_other_losses(d):
    large = lineal.fit(d[1:], "y ~ x + z")
    for data, options, message in [
        (d, {}, "one used 150"),
        (d[:-1], {}, "same rows"),
        (d[1:], {"weights": "w"}, "weights differ"),
        (d[1:].assign(x=d.w), {}, "columns differ"),
        (d[1:], {"noise": "huber"}, "least-squares"),
    ]:
        with pytest.raises(lineal.LinealError, match=message):
            lineal.compare(lineal.fit(data, "y ~ x", **options), large)


def test_exact_fits_have_no_comparison(d):
    exact = d.assign(y=0.1 + 0.3 * d.x)
    found = lineal.compare(lineal.fit(exact, "y ~ x"), lineal.fit(exact, "y ~ x + z"))
    assert np.isnan(found.f)
    assert "standard errors are 0" in found.note


def test_command_line(d, tmp_path, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(app, ["test", *arguments], catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    large = lineal.fit(d, "y ~ x + g", se="hc1")
    large.save("large.json")
    lineal.fit(d, "y ~ x").save("small.json")
    expected = large.test("g[b], g[c]")
    assert run("large.json", "g[b] = 0, g[c] = 0") == f"{expected}\n"
    assert run("small.json", "--against", "large.json") == f"{expected}\n"
    name, df, f, *_ = run("large.json").splitlines()[3].split()
    assert (name, df) == ("g", "2")
    assert float(f) == pytest.approx(expected.f, rel=1e-2)


def test_mistakes_get_their_remedy(d):
    model = lineal.fit(d, "y ~ x + g")
    with pytest.raises(lineal.LinealError, match="target_rmse"):
        lineal.compare(lineal.fit(d, "log(y) ~ x"), model)
    with pytest.raises(lineal.LinealError, match="where a model belongs"):
        lineal.compare(smf.ols("y ~ x", d).fit(), model)
    with pytest.raises(lineal.LinealError, match="term_tests"):
        model.test("g = 0")


def test_a_p_value_never_prints_as_zero(d):
    assert repr(lineal.fit(d, "y ~ x").test("x = 1e6")).endswith("p < 1e-300")


@pytest.mark.parametrize("se", ["classical", "hc3"])
def test_the_covariance_matrix(d, se):
    theirs = smf.ols("y ~ x + z", d).fit(cov_type="HC3" if se == "hc3" else "nonrobust")
    found = lineal.fit(d, "y ~ x + z + I(2 * x)", se=se).vcov()
    assert_allclose(found[:3, :3], theirs.cov_params(), rtol=1e-9)
    assert np.isnan(found[3]).all() and np.isnan(found[:, 3]).all()
    with pytest.raises(lineal.LinealError, match="penalised"):
        lineal.fit(d, "y ~ x", penalty=lineal.Ridge(1)).vcov()


@pytest.mark.parametrize("name", ["floor area", "a:b", "m, 2)["])
@pytest.mark.parametrize("large", ["poly({}, 2)", "ns({}, 3)", "z * {}"])
def test_compare_takes_any_name(d, name, large):
    def compared(data, x):
        return lineal.compare(*(lineal.fit(data, "y ~ " + t.format(x)) for t in ("{}", large)))

    assert compared(d.rename(columns={"x": name}), f"`{name}`") == compared(d, "x")


def test_robust_term_tests_condition_on_interactions_as_car_does(d):
    fitted = smf.ols("y ~ g * x", d).fit(cov_type="HC3")

    def wald(terms):
        return fitted.wald_test(np.eye(6)[terms], use_f=False, scalar=True).statistic

    expected = [(wald([1, 2, 4, 5]) - wald([4, 5])) / 2, wald([3, 4, 5]) - wald([4, 5])]
    found = lineal.fit(d, "y ~ g * x", se="hc3").term_tests()["f"]
    assert_allclose(found, [*expected, wald([4, 5]) / 2], rtol=1e-9)


def test_models_with_different_offsets_are_not_compared():
    data = dict(zip("xyz", np.random.default_rng(0).normal(size=(3, 30)), strict=True))
    models = [lineal.fit(data, f) for f in ("y ~ 0 + x + offset(z)", "y ~ poly(x, 2)")]
    with pytest.raises(lineal.LinealError, match="different offsets"):
        lineal.compare(*models)
