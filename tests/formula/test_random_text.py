"""Random formulas, conditions and restrictions against their own values, and then damaged."""

import io
import itertools
import random
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_text import (
    ATOM,
    CROSS,
    POWER,
    PRODUCT,
    SIGN,
    SUM,
    Expressions,
    Written,
    answer_or_refusal,
    damaged,
    joined,
    untyped,
)

import lineal

N, RNG = 40, np.random.default_rng(0)
WHOLE = pl.DataFrame(
    {
        "y": RNG.uniform(1, 2, N),
        **{name: RNG.choice([-2, -1, 0, 0.5, 1, 2, 4], N) for name in ("x", "z", "a b")},
        "g": RNG.choice(["p", "q r", "it's"], N),
        "h": RNG.choice(["p", "s"], N),
        "b": RNG.random(N) < 0.5,
        "t": np.datetime64("2020-01-01") + np.arange(N),
        **{name: RNG.uniform(1, 2, N) for name in "uvw"},
    }
)
GAPPY = WHOLE.with_columns(
    pl.when(pl.int_range(N) % 13 != i).then(name) for i, name in enumerate("xzghb")
)


def reloaded(model):
    model.save(file := io.BytesIO())
    return lineal.load(io.BytesIO(file.getvalue()))


def exported(model, frame):
    """Returns the predictions of the generated Python and SQL."""
    frame = frame.with_columns(pl.col("t").cast(pl.String))
    exec(model.to_python(), module := {})
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"create table t ({', '.join(f'[{name}]' for name in frame.columns)})")
        database.executemany(f"insert into t values ({','.join('?' * frame.width)})", frame.rows())
        rows = database.execute(f"select {model.to_sql('sqlite')} from t").fetchall()
    return list(map(module["predict"], frame.to_dicts())), np.array(rows, float).ravel()


def arithmetic(rng):
    found = Expressions(rng, GAPPY).number(rng.randint(1, 4), constant=False)
    complete = GAPPY.select(pl.all_horizontal(pl.col(found.columns).is_not_null())).to_numpy()
    values = np.where(complete.ravel() & np.isfinite(found.value), found.value, np.nan)
    usable = GAPPY.filter(moderate := np.abs(values) < 1e9)
    if not (np.abs(values[moderate]) > 1e-9).any() or len(usable) < 30:
        return
    model = lineal.fit(usable, f"y ~ 0 + I({found.text})", as_is=True)
    expected = values * model.coef[0]
    for predicted in (model.predict(GAPPY), reloaded(model).predict(GAPPY)):
        assert_allclose(predicted, expected, rtol=1e-12, err_msg=found.text)
    for predicted in exported(model, GAPPY):
        assert_allclose(predicted, expected, rtol=1e-9, atol=1e-12, err_msg=found.text)


def condition(rng):
    found = Expressions(rng, GAPPY).condition(rng.randint(0, 4))
    if (met := found.value == 1).sum() < 3:
        return
    model = lineal.fit(GAPPY, "y ~ 1", where=found.text)
    assert model.n == met.sum(), found.text
    assert_allclose(model.coef, GAPPY["y"].filter(met).mean(), err_msg=found.text)
    residuals = reloaded(model).diagnostics(GAPPY)["residual"].to_numpy()
    assert_array_equal(np.isfinite(residuals), met, found.text)


def crossed(left, right):
    return {a | b for a in left for b in right}


def terms(rng, names, depth):
    """Returns a right side that has each name at most once in a product, and its terms."""
    if depth == 0 or len(names) == 1:
        return Written(name := rng.choice(names), ATOM, {frozenset([name])})
    symbol, cut = rng.choice("++-:*/^"), rng.randrange(1, len(names))
    if symbol in "+-":
        left, right = terms(rng, names, depth - 1), terms(rng, names, depth - 1)
        return joined(rng, left, symbol, right, SUM, set.union if symbol == "+" else set.difference)
    left, right = terms(rng, names[:cut], depth - 1), terms(rng, names[cut:], depth - 1)
    if not (left.value and right.value):  # R has no one rule for an empty operand
        return left
    if symbol == ":":
        return joined(rng, left, ":", right, CROSS, crossed)
    if symbol == "*":
        return joined(rng, left, "*", right, PRODUCT, lambda a, b: a | b | crossed(a, b))
    if symbol == "/":
        outer = [frozenset().union(*left.value)]
        return joined(rng, left, "/", right, PRODUCT, lambda a, b: a | crossed(outer, b))
    both, two = joined(rng, left, "+", right, SUM, set.union), Written("2", ATOM, None)
    return joined(rng, both, "^", two, POWER, lambda a, _: crossed(a, a))


def expansion(rng):
    names = rng.sample(["h", "b", "factor(u > 1.5)", "factor(v > 1.5)", "factor(w > 1.5)"], 5)
    found, (ending, intercept) = terms(rng, names, 3), rng.choice([("", 1), ("-1", 0), ("+0", 0)])
    if not found.value:
        return
    model = lineal.fit(WHOLE, f"y ~ {found.text}{ending}")
    assert ("Intercept" in model.terms) == intercept, found.text
    parts = (name.split(":") for name in model.terms[intercept:])
    assert {frozenset(p.partition("[")[0] for p in term) for term in parts} == found.value


NAMES = ["u", "a b", "g[q r]", "I(v - 1)", "u:g[p]", "log(w, 3)"]


@pytest.fixture(scope="module")
def model():
    return lineal.fit(WHOLE, "y ~ u * g + `a b` + I(v - 1) + log(w, 3)")


def linear(rng, model, depth, constant=False):
    """Its value has a number for each term, and then a constant."""
    units, kind = np.eye(len(model.terms) + 1), rng.random()
    if constant and (depth == 0 or kind < 0.7):
        return Written(text := rng.choice(["2", ".5", "1e1", "3."]), ATOM, units[-1] * float(text))
    if depth == 0:
        name = rng.choice(NAMES)
        return Written(rng.choice([name, f"`{name}`"]), ATOM, units[model.terms.index(name)])
    inner, number = linear(rng, model, depth - 1, constant), linear(rng, model, depth - 1, True)
    if kind < 0.15:
        return Written("-" + inner.within(SIGN), SIGN, -inner.value)
    if kind < 0.3:
        return joined(rng, number, "*", inner, PRODUCT, lambda a, b: a[-1] * b)
    if kind < 0.5 and number.value[-1]:
        return joined(rng, inner, "/", number, PRODUCT, lambda a, b: a / b[-1])
    other = number if constant or rng.random() < 0.3 else linear(rng, model, depth - 1)
    symbol, function = rng.choice([("+", np.add), ("-", np.subtract)])
    return joined(rng, inner, symbol, other, SUM, function)


def restriction(rng, model):
    a, b = (linear(rng, model, rng.randint(0, 3)) for _ in "ab")
    found = model.estimate(f"{a.text}{rng.choice(',;')}{b.text}")["estimate"]
    expected = np.array([a.value, b.value]) @ [*model.coef, 1]
    assert_allclose(found, expected, atol=1e-10, err_msg=f"{a.text}, {b.text}")
    if np.abs((row := a.value - b.value)[:-1]).max() > 1e-6:
        test = model.test(text := f"{a.text} = {b.text}")
        assert_allclose(test.f, model.test(row[:-1], -row[-1]).f, rtol=1e-8, err_msg=text)


FORMULAS = [
    "log(y) ~ (u + v + g)^2 - u:v + offset(w / 2)",
    "y ~ u + poly(v, 2) | g + h:b | w ~ x + I(z^2)",
    'y ~ 0 + g/u + C(h, ref = "s") + ns(v, knots = c(1.4, 1.6), Boundary.knots = c(1, 2))',
    "diff(y) ~ lag(u, 2) + diff(log(v)) + weekday(t)",
    'y ~ I(t >= "2020-01-20" & !b) + clip(`a b`, 0, 1) + scale(u) + factor(x)',
    "cbind(y, log(u), v > 1.5) ~ . - t - g",
    "sqrt(y) ~ np.power(u, 2) + poly(v, 2, raw = TRUE) + Q('a b') + bs(w, df = 4)",
]
SPREADS = ["~ u + g", ".fitted + log(v)", "~ ns(.fitted, df = 2) + h:u - 1", "~ . - t"]
WORDS = [*WHOLE.columns, "+ u", "+ g", ":h", "* b", "| g", "- 1", "+ .fitted", ", 3"]


def damaged_formula(rng):
    options = {"missing": rng.choice(["drop", "impute"]), "time": "t"}
    if (kind := rng.random()) < 0.15:
        text = rng.choice([damaged(rng, rng.choice(SPREADS), WORDS), untyped(rng, 2)])
        formula, options = "y ~ u", {"spread": text}
    elif kind < 0.4:
        formula = text = damaged(rng, rng.choice(FORMULAS), WORDS)
    else:
        forms = [*["y ~ {}", "y ~ {} + {}"] * 3, "{} ~ {}", "y ~ {} | g", "y ~ u | {} ~ {}"]
        form = rng.choice([*forms, "cbind(y, {}) ~ {}"])
        formula = text = form.format(untyped(rng, rng.randint(1, 3)), untyped(rng, 2))
    fit = lineal.fit_each if "cbind" in formula else lineal.fit
    options = {} if fit is lineal.fit_each else options
    if (model := answer_or_refusal(lambda: fit(GAPPY, formula, **options), text)) is None:
        return
    assert_array_equal(reloaded(model).predict(GAPPY), expected := model.predict(GAPPY), text)
    if fit is lineal.fit:
        for predicted in answer_or_refusal(lambda: exported(model, GAPPY), text) or ():
            assert_allclose(predicted, expected, rtol=1e-6, atol=1e-9, err_msg=text)


def damaged_condition(rng):
    others = ['t - 3 < "2020-01-20" | missing(g)', "lag(x) > 0 & month(t) %in% c(1, 2)"]
    text = damaged(rng, rng.choice([Expressions(rng, GAPPY).condition(2).text, *others]), WORDS)
    text = rng.choice([text, untyped(rng, rng.randint(1, 3))])
    if model := answer_or_refusal(lambda: lineal.fit(GAPPY, "y ~ 1", where=text, time="t"), text):
        assert reloaded(model).diagnostics(GAPPY).equals(model.diagnostics(GAPPY)), text


def damaged_restriction(rng, model):
    sides = (linear(rng, model, 2).text for _ in range(rng.randint(1, 3)))
    text = damaged(rng, rng.choice("=,").join(sides), [*NAMES, "g[it's]", "*1e308", "/1e308"])
    answer_or_refusal(lambda: model.test(text), text)
    if (table := answer_or_refusal(lambda: model.estimate(text), text)) is not None:
        assert model.estimate(table["combination"]).equals(table), text


@pytest.mark.parametrize(
    "check", [arithmetic, expansion, condition, damaged_formula, damaged_condition]
)
def test_random_formulas_and_conditions(check):
    for seed in range(50):
        check(random.Random(seed))


def test_random_restrictions(model):
    for check, seed in itertools.product([restriction, damaged_restriction], range(100)):
        check(random.Random(seed), model)
