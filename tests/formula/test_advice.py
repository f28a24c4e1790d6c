"""Advice on a formula from R, patsy or Stata gives the model that was meant, or none."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal

RNG = np.random.default_rng(3)
x, z, y = RNG.uniform(1, 9, (3, 60))
g, k = np.resize(["a", "b", "c"], 60), RNG.integers(1, 4, 60)
DATA = pd.DataFrame({"x": x, "z": z, "y": y, "g": g, "k": k, "floor area": z})


def refusal(formula):
    with pytest.raises(lineal.LinealError) as caught:
        lineal.fit(DATA, formula)
    return str(caught.value).split("\n")[0]


def advised(formula):
    return refusal(formula).split("Write the same model as: ")[1]


def assert_fits(formula, columns, target=y):
    expected = np.linalg.lstsq(np.column_stack([np.ones(60), *columns]), target)[0]
    assert_allclose(lineal.fit(DATA, formula).coef, expected, rtol=1e-8)


SAME = {
    "np.sin(2 * np.arcsinh(x))": [np.sin(2 * np.arcsinh(x))],
    "np.clip(x, 2, None)": [x.clip(2)],
    "np.clip(x, 2, 7)": [x.clip(2, 7)],
    "math.log(x, 2)": [np.log2(x)],
    "np.log(x) + np.sqrt(ln(z))": [np.log(x), np.sqrt(np.log(z))],
    "I(np.abs(x - 5)**2)": [(x - 5) ** 2],
    "np.power(x + 1, -2)": [(x + 1) ** -2],
    "np.square(-x)": [x**2],
    "poly(x, 2, raw=TRUE)": [x, x**2],
    "poly(x - z, degree=3, raw=T)": [x - z, (x - z) ** 2, (x - z) ** 3],
    "z:poly(x, 2, raw=TRUE)": [z * x, z * x**2],
    "scale(x, center=TRUE, scale=TRUE)": [(x - x.mean()) / x.std(ddof=1)],
    "as.factor(k)": [k == 2, k == 3],
    "i(k)": [k == 2, k == 3],
    "relevel(g, ref='b')": [g == "a", g == "c"],
    "relevel(as.factor(k), '3')": [k == 1, k == 2],
    "C(g, Treatment('b'))": [g == "a", g == "c"],
    "C(g, Treatment(reference='c'))": [g == "a", g == "b"],
    "C(k, Treatment)": [k == 2, k == 3],
    "np.log(Q('floor area'))": [np.log(z)],
}


@pytest.mark.parametrize("right", SAME)
def test_the_advised_formula_has_the_columns_that_were_meant(right):
    assert_fits(advised(f"y ~ {right}"), SAME[right])


def test_both_sides_are_rewritten_at_once():
    assert_fits(advised("np.log10(y) ~ ln(x)"), [np.log(x)], np.log10(y))


@pytest.mark.parametrize(
    ("written", "same"),
    [
        ("poly(x, 2, raw=FALSE)", "poly(x, 2)"),
        ("bs(x, df=5, degree=3, include_intercept=False)", "bs(x, df = 5)"),
        ("bs(x, knots=c(2, 5), degree=3)", "bs(x, knots = c(2, 5))"),
        ("ns(x, 3, intercept=FALSE)", "ns(x, df = 3)"),
    ],
)
def test_only_defaults_are_dropped(written, same):
    assert advised(f"y ~ {written}") == f"y ~ {same}"


NO_EQUAL = """
lead(x) tan(x) diff(x,differences=2) logit(x) sqr(x) expm1(x) sign(x) is.na(x) c(x)
center(x) standardize(x) as.numeric(g) cut(x,3) cr(x,df=4) s(x) ordered(g)
scale(x,scale=FALSE) scale(x,FALSE) np.log(x,2) poly(x,z,degree=2)
bs(x,df=5,degree=2) ns(x,df=3,intercept=TRUE) bs(x,4,3)
C(g,Sum) C(g,contr.sum) C(k,Treatment(1)) relevel(g,2) factor(g,levels=c('b'))
(poly(x,2,raw=TRUE)+z)^2 log(poly(x,2,raw=TRUE)) ln(x)+tan(z) i(g,x)
(1|g) x+(x|g) F.x
"""


@pytest.mark.parametrize("right", NO_EQUAL.split())
def test_what_has_no_equal_is_offered_none(right):
    message = refusal(f"y ~ {right}")
    assert re.search("not available|no function", message)
    assert not re.search("Did you mean|same model|[Ww]rite ", message)


@pytest.mark.parametrize(
    ("right", "pattern", "columns"),
    [
        ("x**2", r"write (.*)\.$", [x**2]),
        ("x/z", r"ratio, write (.*?)\. ", [x / z]),
        ("k/x", r"x in k, write (.*?) or", [k == 2, k == 3, *(x * (k == v) for v in (1, 2, 3))]),
        ("k/x", r"reads it, (.*)\.$", [k, k * x]),
        ("i.k", r"write (.*?)\. ", [k == 2, k == 3]),
        ("ib2.k", r"write (.*?)\. ", [k == 1, k == 3]),
        ("c.x", r"write (.*?)\. ", [x]),
        ("c.x#c.x", r"c.x#c.x is (.*)\.$", [x**2]),
    ],
)
def test_advice_on_operators(right, pattern, columns):
    assert_fits(f"y ~ {re.search(pattern, refusal(f'y ~ {right}'))[1]}", columns)


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("g + x %in% g", "b:a for b %in% a"),
        ("L.x", "write lag(x)."),
        ("L2D.x", "write lag(diff(x), 2)."),
        ("D2.x", "write diff(diff(x))."),
        ("S2.x", "write diff(x, 2)."),
        ("log(x, z)", "base must be a number"),
        ("pmax(x, 0)", "clip(x, 0, 10)"),
        ("splines::ns(x, 3)", "without its package"),
        ("x | g^k", "write : where fixest has ^"),
        ("x | g[z]", "factor(firm):x"),
        ("x | 0 | z ~ k", "leave it out with its |"),
        ("LOG(x)", "base 10 is log10"),
        ("sqtr(x)", "Did you mean 'sqrt'"),
        ("factr(g)", "Did you mean 'factor'"),
    ],
)
def test_hints(right, words):
    assert words in refusal(f"y ~ {right}")
