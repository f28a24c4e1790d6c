"""Formulas, conditions and restrictions that are unusual, very deep or very long."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal import LinealError

N, RNG = 40, np.random.default_rng(0)
DATA = {name: RNG.uniform(1, 2, N) for name in ("y", "u", "v", "w")}
DATA |= {"k": np.arange(N) % 4, "g": np.array(["p", "q"])[np.arange(N) % 2], "t": np.arange(N)}
DATA |= {"day": np.datetime64("2020-01-01") + np.arange(N)}


def nested(form, depth, text):
    for _ in range(depth):
        text = form.format(text)
    return text


def refusal(formula, fit=lineal.fit, **options):
    with pytest.raises(LinealError) as caught:
        fit(DATA, formula, **options)
    return str(caught.value).split("\n")


def test_a_line_break_stays_in_a_name_and_in_a_label():
    labels = np.array(["p\nq", "p q"])[np.arange(N) % 2]
    data = {"y": DATA["y"], "a\nb": DATA["u"], "a b": DATA["v"], "g": labels}
    model = lineal.fit(data, "y ~ `a\nb` +\nI(g == 'p\nq')")
    assert_allclose(model.coef, lineal.fit(DATA, "y ~ u + I(g == 'p')").coef)
    assert model.formula == "y ~ `a\nb` + I(g == 'p\nq')"
    assert "`a\\nb`" in str(model.summary())
    assert_allclose(lineal.fit(data, "a\nb").predict(data).mean(), DATA["u"].mean())


@pytest.mark.parametrize("where", ["not 1 < k", "not !(k <= 1)", "not '2' <= k"])
def test_not_stands_before_any_operand(where):
    assert_allclose(lineal.fit(DATA, "y ~ 1", where=where).coef, DATA["y"][DATA["k"] <= 1].mean())


@pytest.mark.parametrize(
    ("written", "advised"),
    [
        ("y ~ np.log(u) | g", "y ~ log(u) | g"),
        ("y ~ u | g | v ~ ln(w)", "y ~ u | g | v ~ log(w)"),
        ("ln(y) ~ u | v ~ w", "log(y) ~ u | v ~ w"),
        ("cbind(y, ln(w)) ~ u", "cbind(y, log(w)) ~ u"),
    ],
)
def test_a_respelled_formula_keeps_all_its_parts(written, advised):
    fit = lineal.fit_each if "cbind" in written else lineal.fit
    assert refusal(written, fit)[0].endswith(f"Write the same model as: {advised}")


@pytest.mark.parametrize(("spread", "at"), [("~ u +", 5), ("u ) v", 2), ("~ v + u^2", 6)])
def test_an_error_in_a_spread_shows_it_as_it_was_written(spread, at):
    assert refusal("y ~ u", spread=spread)[1:] == [f"  {spread}", f"  {' ' * at}^"]


def test_a_spread_is_respelled_without_a_left_side():
    assert refusal("y ~ u", spread="~ np.log(u)")[0].endswith("as: ~ log(u)")


def test_the_caret_allows_for_wide_and_combining_characters():
    assert refusal("y ~ `价格` + `e\u0301` + )")[2] == " " * 21 + "^"


@pytest.mark.parametrize(
    ("right", "problem"),
    [
        pytest.param("-u * v", "arithmetic inside I()", id="sign"),
        pytest.param("I(k %in% 1 %in% u)", "List the values", id="in"),
        pytest.param(f"I({nested('(u | u & u < u + u * {})', 37, 'u')})", "too deeply", id="ranks"),
        pytest.param(nested("np.square({} + 1)", 30, "u"), "is not available", id="respelled"),
        pytest.param(":".join(f"factor(u > {-i})" for i in range(70)), "at most 31", id="crossed"),
        pytest.param("`\\" * 50_000, "never closed", id="quotes"),
        pytest.param("year(day + 1e300 * u)", "not a finite number", id="year"),
    ],
)
def test_what_has_no_meaning_or_is_past_a_limit_is_refused(right, problem):
    assert problem in refusal(f"y ~ {right}")[0]


def test_nested_lists_and_options_take_linear_time():
    model = lineal.fit(DATA, f"y ~ I({nested('({} %in% c(1, 3))', 30, 'k')})")
    assert_allclose(model.coef, lineal.fit(DATA, "y ~ g").coef)
    model = lineal.fit(DATA, f"y ~ log(u, {nested('log(4, {})', 30, '2')})")
    assert_allclose(model.coef, lineal.fit(DATA, "y ~ log2(u)").coef)


def test_a_condition_that_grows_past_the_limit_when_it_is_saved_still_opens():
    model = lineal.fit(DATA, "y ~ u", where=f"k %in% c(1{',1e15' * 12_000})")
    model.save(file := io.BytesIO())
    residuals = lineal.load(io.BytesIO(file.getvalue())).diagnostics(DATA)["residual"]
    assert_array_equal(np.isfinite(residuals.to_numpy()), DATA["k"] == 1)


@pytest.mark.parametrize(
    ("right", "problem"),
    [(f"I(u{' * v / v' * 1000})", "more than 90 operations"), ("missing(lag(u))", "earlier rows")],
    ids=["product", "lag"],
)
def test_what_has_no_exported_form_is_refused(right, problem):
    model = lineal.fit(DATA, f"y ~ {right}", time="t")
    for export in (model.to_python, model.to_sql):
        with pytest.raises(LinealError, match=problem):
            export()


def test_a_restriction_does_not_guess_between_a_number_and_a_term():
    model = lineal.fit(DATA | {"0": DATA["v"], "2020": DATA["w"]}, "y ~ u + `0` + `2020`")
    for text in ("u = 0", "2020 = 0"):
        with pytest.raises(LinealError, match=r"both a term and a number. Write `\d+` for"):
            model.test(text)
    assert_allclose(model.test("u = 0.0, 2020 = 1").f, model.test(np.eye(4)[[1, 3]], [0, 1]).f)
    assert_allclose(model.test("u = `0`").f, model.test([0, 1, -1, 0]).f)


@pytest.mark.parametrize("text", ["u + v / 1e999", "[" * 100_000], ids=["infinite", "brackets"])
def test_an_odd_restriction_is_refused(text):
    with pytest.raises(LinealError, match=r"linear restrictions|no term"):
        lineal.fit(DATA, "y ~ u + v").test(text)
