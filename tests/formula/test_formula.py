"""The formula language, against R 4.2 and against designs built by hand."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal

i = np.arange(60)
x, z = i * 37 % 61 / 4 + 1, i * 17 % 23 / 2
y = i * i * 13 % 47 / 8 + x / 2 + 1
a, b = np.array(["p", "q", "r"])[i % 3], np.array(["u", "v"])[i // 3 % 2]
DATA = {"y": y, "x": x, "z": z, "a": a, "b": b, "c": np.array(["m", "n"])[i // 7 % 2]}

# From R's lm: the terms, with ! after an aliased one, and sum(coef * seq_along(coef)).
R_TERMS = [
    ("a*b", "Intercept a[q] a[r] b[v] a[q]:b[v] a[r]:b[v]", 21.1375),
    ("0+a*b", "a[p] a[q] a[r] b[v] a[q]:b[v] a[r]:b[v]", 64.075),
    ("a:b", "Intercept a[p]:b[u] a[q]:b[u] a[r]:b[u] a[p]:b[v] a[q]:b[v] a[r]:b[v]!", -7.5),
    ("0+a:b", "a[p]:b[u] a[q]:b[u] a[r]:b[u] a[p]:b[v] a[q]:b[v] a[r]:b[v]", 184.8875),
    ("x:a", "Intercept x:a[p] x:a[q] x:a[r]", 8.914994145234),
    ("0+x:a", "x:a[p] x:a[q] x:a[r]", 5.482294761352),
    ("0+x+x:a", "x x:a[p] x:a[q] x:a[r]!", 1.097851027286),
    ("0+x*a", "x a[p] a[q] a[r] x:a[q] x:a[r]", 36.62166522792),
    ("a+a:b", "Intercept a[q] a[r] a[p]:b[v] a[q]:b[v] a[r]:b[v]", 16.1875),
    ("b:a+a", "Intercept a[q] a[r] b[v]:a[p] b[v]:a[q] b[v]:a[r]", 16.1875),
    ("x+x:a+b", "Intercept x b[v] x:a[q] x:a[r]", 5.894311015578),
    ("(x+z+a)^2", "Intercept x z a[q] a[r] x:z x:a[q] x:a[r] z:a[q] z:a[r]", 17.29118441341),
    (
        "(a+b+c)^3-a:b",
        "Intercept a[q] a[r] b[v] c[n] a[q]:c[n] a[r]:c[n] b[v]:c[n] a[q]:b[v]:c[m] "
        "a[r]:b[v]:c[m] a[q]:b[v]:c[n] a[r]:b[v]:c[n]",
        72.55,
    ),
    ("x*z*b-x:z", "Intercept x z b[v] x:b[v] z:b[v] x:z:b[u] x:z:b[v]", 8.151660069464),
    (
        "(x+z):(a+b)",
        "Intercept x:a[p] x:a[q] x:a[r] x:b[v] z:a[p] z:a[q] z:a[r] z:b[v]",
        9.258213705618,
    ),
    ("0+x:a+b", "b[u] b[v] x:a[p] x:a[q] x:a[r]", 18.70259449006),
    ("x:z+x:z:b", "Intercept x:z x:z:b[v]", 6.900738697132),
    (
        "a:b+a:c",
        "Intercept a[p]:b[u] a[q]:b[u] a[r]:b[u] a[p]:b[v] a[q]:b[v] a[r]:b[v]! a[p]:c[n] "
        "a[q]:c[n] a[r]:c[n]",
        27.77219387755,
    ),
    ("0+x:z+x:b", "x:z x:b[u] x:b[v]", 4.416144375512),
    (
        "0+a:b+a:c",
        "a[p]:b[u] a[q]:b[u] a[r]:b[u] a[p]:b[v] a[q]:b[v] a[r]:b[v] a[p]:c[n] a[q]:c[n] a[r]:c[n]",
        199.5895408163,
    ),
    (
        "poly(x,2):b",
        "Intercept poly(x,2)[1]:b[u] poly(x,2)[2]:b[u] poly(x,2)[1]:b[v] poly(x,2)[2]:b[v]",
        109.1330276015,
    ),
    (
        "b*poly(x,2)",
        "Intercept b[v] poly(x,2)[1] poly(x,2)[2] b[v]:poly(x,2)[1] b[v]:poly(x,2)[2]",
        59.52545702339,
    ),
    (
        "poly(x,2):b:poly(z,2)",
        "Intercept poly(x,2)[1]:b[u]:poly(z,2)[1] poly(x,2)[2]:b[u]:poly(z,2)[1] "
        "poly(x,2)[1]:b[v]:poly(z,2)[1] poly(x,2)[2]:b[v]:poly(z,2)[1] "
        "poly(x,2)[1]:b[u]:poly(z,2)[2] poly(x,2)[2]:b[u]:poly(z,2)[2] "
        "poly(x,2)[1]:b[v]:poly(z,2)[2] poly(x,2)[2]:b[v]:poly(z,2)[2]",
        -346.82075945,
    ),
    ("-1+b+a", "b[u] b[v] a[q] a[r]", 28.4125),
    ("x-1+1", "Intercept x", 5.088096871788),
    ("x-0", "Intercept x", 5.088096871788),
    ("z:x+x", "Intercept x z:x", 5.052116350185),
    ("x+a-a", "Intercept x", 5.088096871788),
    ("(x+z)*b-1", "x z b[u] b[v] x:b[v] z:b[v]", 27.36330891765),
    ("x*(z-1)", "x z x:z", 1.857261025684),
    (
        "(a+b+x+z)^3",
        "Intercept a[q] a[r] b[v] x z a[q]:b[v] a[r]:b[v] a[q]:x a[r]:x a[q]:z a[r]:z b[v]:x "
        "b[v]:z x:z a[q]:b[v]:x a[r]:b[v]:x a[q]:b[v]:z a[r]:b[v]:z a[q]:x:z a[r]:x:z "
        "b[v]:x:z",
        55.36030053866,
    ),
    (
        "x:a:b+x:a",
        "Intercept x:a[p] x:a[q] x:a[r] x:a[p]:b[v] x:a[q]:b[v] x:a[r]:b[v]",
        9.201204109573,
    ),
    ("x*z+b:z:x", "Intercept x z x:z x:z:b[v]", 4.993706222248),
    ("x+(z-x)", "Intercept x z", 4.991216730224),
    ("(1+x):a", "Intercept x:a[p] x:a[q] x:a[r]", 8.914994145234),
    ("(1+x)*b", "Intercept x b[v] x:b[v]", 6.858310925918),
]

# From R's lm: the coefficients, and the predictions at x = -3, 7.3 and 21 (the data spans 1 to 16).
R_BASES = [
    (
        "poly(x, 3)",
        [8.66875, 18.84719899925, -1.513625605568, 0.6830067855645],
        [-0.3985272717968, 8.257331375551, 15.95472902888],
    ),
    (
        "bs(x, df=5)",
        [
            2.720275270038,
            4.443953540045,
            3.811255095387,
            7.51485073969,
            9.705329000039,
            9.11351833376,
        ],
        [-20.5214762664, 7.81483103993, 3.207421551226],
    ),
    (
        "bs(x)",
        [3.917265697009, 4.471902740698, 5.877118148211, 8.647661690408],
        [-0.3985272717968, 8.257331375551, 15.95472902888],
    ),
    (
        "ns(x, df=4)",
        [3.404192681183, 3.893714677545, 7.286951177296, 12.55065762032, 5.768066808467],
        [-1.671038231117, 7.847855822921, 11.62621753338],
    ),
    (
        "ns(x, df=1)",
        [4.539337771679, 10.26634270241],
        [2.344301371242, 7.996520102366, 15.51451977386],
    ),
    ("scale(x)", [8.66875, 2.453696312751], [2.344301371242, 7.996520102366, 15.51451977386]),
]


def by_hand(*columns, target=y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(target)), *columns]), target)[0]


@pytest.mark.parametrize(("right", "terms", "total"), R_TERMS, ids=[row[0] for row in R_TERMS])
def test_terms_and_contrasts_are_rs(right, terms, total):
    model = lineal.fit(DATA, f"y ~ {right}")
    found = [
        t.replace(" ", "") + "!" * int(np.isnan(c))
        for t, c in zip(model.terms, model.coef, strict=True)
    ]
    assert found == terms.split()
    assert np.nansum(model.coef * np.arange(1, len(found) + 1)) == pytest.approx(total, rel=1e-10)
    residuals = y - model.predict(DATA)
    assert np.mean(residuals**2) / 2 == pytest.approx(model.loss, rel=1e-11)


@pytest.mark.parametrize(("right", "coef", "predictions"), R_BASES, ids=[row[0] for row in R_BASES])
def test_bases_and_their_extrapolation_are_rs(right, coef, predictions):
    model = lineal.fit(DATA, f"y ~ {right}")
    assert_allclose(model.coef, coef, rtol=1e-11)
    assert_allclose(model.predict({"x": [-3, 7.3, 21]}), predictions, rtol=1e-11)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("log(x)", np.log(x)),
        ("log1p(z)", np.log1p(z)),
        ("log2(x)", np.log2(x)),
        ("log10(x)", np.log10(x)),
        ("sqrt(z)", np.sqrt(z)),
        ("exp(z/10)", np.exp(z / 10)),
        ("abs(x - 8)", np.abs(x - 8)),
        ("I(x^2)", x**2),
        ("I(-x^2)", -(x**2)),
        ("I(x^-1)", 1 / x),
        ("I(x^0.5^2)", x**0.25),
        ("I(x - z - 1)", x - z - 1),
        ("I(z/x/2)", z / x / 2),
        ("I(x + 2 * z)", x + 2 * z),
        ("I((x + 2) * z)", (x + 2) * z),
        ("I(scale(x)^2)", ((x - x.mean()) / x.std(ddof=1)) ** 2),
        ("scale(scale(x)^2)", ((s := (x - x.mean()) ** 2) - s.mean()) / s.std(ddof=1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_functions_and_arithmetic(term, column):
    model = lineal.fit(DATA, f"y ~ {term}")
    assert model.terms == ["Intercept", term]
    assert_allclose(model.coef, by_hand(column), rtol=1e-11)


def test_one_term_for_every_spelling():
    assert lineal.fit(DATA, "y~I( x**2 )+\nI(x^2.0)+I(`x`^2)").terms == ["Intercept", "I(x^2)"]


def test_integers_do_not_overflow():
    big = (i * 10**17 // 60).astype(np.int64)
    model = lineal.fit({"y": y, "k": big}, "y ~ I(k * k)")
    assert_allclose(model.coef * [1, 1e34], by_hand((big / 1e17) ** 2), rtol=1e-11)


def test_a_polynomial_of_many_values_is_orthonormal():
    rng = np.random.default_rng(0)
    u, target = rng.exponential(size=20_000), rng.normal(size=20_000)
    q, r = np.linalg.qr(np.vander(u, 4, increasing=True))
    model = lineal.fit({"y": target, "u": u}, "y ~ poly(u, degree = 3)")
    assert_allclose(model.coef[1:], (target @ q * np.sign(r.diagonal()))[1:], rtol=1e-9)


@pytest.mark.parametrize("term", ["bs(t, df = 6)", "ns(t, df = 3)"])
def test_knots_tied_with_the_boundary_alias_nothing(term):
    model = lineal.fit({"y": y, "t": np.maximum(0, i * 7 % 20 - 8)}, f"y ~ {term}")
    assert model.rank == len(model.terms)


def test_the_dot_leaves_out_target_and_weights():
    data = {"x": x, "y": y, "w": i + 1, "z": z, "b": b}
    assert lineal.fit(data, "y", weights="w").terms == ["Intercept", "x", "z", "b[v]"]
    assert lineal.fit(data, "log(y) ~ . - z - w").terms == ["Intercept", "x", "b[v]"]
    assert lineal.fit(data, "y ~ (. - w - b)^2").terms == ["Intercept", "x", "z", "x:z"]
    assert lineal.fit({"x": x, "y": y}, "y", intercept=False).terms == ["x"]


def test_a_removed_column_drops_no_rows():
    assert lineal.fit({"y": y, "x": x, "z": np.where(i < 9, np.nan, z)}, "y ~ . - z").n == 60


def test_backticks():
    data = {"sale price": y, "area (m²)": x, "a`b": z, "Intercept": x * z}
    model = lineal.fit(data, r"`sale price` ~ log(`area (m²)`) + `a\`b` + Intercept")
    assert model.terms == ["Intercept", "log(`area (m²)`)", "a`b", "`Intercept`"]
    assert_allclose(model.coef, by_hand(np.log(x), z, x * z), rtol=1e-10)


@pytest.mark.parametrize(
    ("term", "values", "names", "others"),
    [
        ("g", ["b", "Z", "é"], "g[b] g[é]", (0, 2)),
        ("g", [True, False, False], "g[True]", (0,)),
        ("factor(g)", [10, 9, -2.5], "factor(g)[9] factor(g)[10]", (1, 0)),
        ("C(g, ref = 10)", [10, 9, -2], "C(g)[-2] C(g)[9]", (2, 1)),
        ("C(g, ref = -2)", [10, -9, -2], "C(g)[-9] C(g)[10]", (1, 0)),
        ("factor(g, ref = 'q')", ["p", "q", "r"], "factor(g)[p] factor(g)[r]", (0, 2)),
        ("factor(abs(g))", [-3, 1, 2], "factor(abs(g))[2] factor(abs(g))[3]", (2, 0)),
    ],
)
def test_baselines(term, values, names, others):
    model = lineal.fit({"y": y, "g": values * 20}, f"y ~ {term}")
    assert model.terms[1:] == names.split()
    assert_allclose(model.coef, by_hand(*(i % 3 == k for k in others)), rtol=1e-11)


def test_a_categorical_keeps_its_order_and_loses_unused_levels():
    frame = pd.DataFrame({"y": y, "a": pd.Categorical(a, ["unused", "r", "p", "q"])})
    model = lineal.fit(frame, "y ~ a")
    assert model.terms == ["Intercept", "a[p]", "a[q]"]
    assert_allclose(model.coef, by_hand(a == "p", a == "q"), rtol=1e-11)


def test_a_date_is_days():
    model = lineal.fit({"y": y, "day": np.datetime64("1970-01-11") + i}, "y ~ day")
    assert_allclose(model.coef, by_hand(i + 10), rtol=1e-11)


@pytest.mark.parametrize(
    ("formula", "message", "place"),
    [
        ("y ~ x +", "needs a column here, not the end", 7),
        ("y ~ (x + z", r"needs '\)'", 10),
        ("y ~ x z", "between backticks", 6),
        ("y ~ `x", "never closed", 4),
        ("y ~ x ~ z", "an operator", 6),
        ("~ x", "needs a column", 0),
        ("1 ~ x", "target needs a column", 0),
        ("y ~ x + x^2", r"I\(x\^2\)", 8),
        ("y ~ x^3", r"I\(x\^3\)", 4),
        ("y ~ x^0.5", "whole number", 6),
        ("y ~ x / z", r"I\(x/z\)", 8),
        ("y ~ 2 * x", "constant is not a term", 4),
        ("y ~ lgo(x)", "Did you mean 'log'", 4),
        ("y ~ np.log(x)", r"as: y ~ log\(x\)", 4),
        ("y ~ __import__('os')", "no function", 4),
        ("y ~ area (m2)", "goes between backticks", 4),
        ("y ~ log(x, 1)", "other than 1", 11),
        ("y ~ poly(x, 0)", "1 to 30", 12),
        ("y ~ bs(x, df = 2)", "3 to 200", 15),
        ("y ~ log(poly(x, 2))", "only be a term", 8),
        ("y ~ C(a, ref = q)", "in quotes", 15),
        ("y ~ I(x * 1e999)", "too large", 10),
        ("y ~ x + y", "target cannot also be a term", 8),
    ],
)
def test_errors_point_at_the_place(formula, message, place):
    with pytest.raises(lineal.LinealError, match=message) as caught:
        lineal.fit(DATA, formula)
    assert str(caught.value).split("\n")[1:] == ["  " + formula, " " * (place + 2) + "^"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(" * 5000 + "x" + ")" * 5000, "nests deeper"),
        ("x + " * 60_000 + "x", "longer than"),
        ("*".join(f"I(x + {k})" for k in range(40)), "too many terms"),
        ("poly(x, 30):poly(z, 20):bs(x, 200)", "at least 120,000 terms"),
    ],
    ids=["deep", "long", "crossed", "wide"],
)
def test_huge_formulas_are_refused(right, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(DATA, f"y ~ {right}")


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.25:
        return rng.choice([*"xxxzzaabk01.2", "flag", "one", "1e300", "'p'"])
    inner = random_expression(rng, depth - 1)
    if rng.random() < 0.55:
        return inner + rng.choice("+++-::**^/") + random_expression(rng, depth - 1)
    forms = "(#) -# I(#) log(#) sqrt(#) exp(#) scale(#) poly(#,2) bs(#) ns(#,2) C(#) C(#,ref=1)"
    return rng.choice(forms.split()).replace("#", inner)


def test_any_formula_gives_a_sound_model_or_a_lineal_error(tmp_path):
    rng, fitted = random.Random(0), 0
    data = {
        "y": y,
        "x": x,
        "z": z,
        "a": a,
        "b": b,
        "k": i % 4,
        "flag": i % 5 == 0,
        "one": i * 0 + 1,
    }
    for _ in range(700):
        formula = f"{rng.choice(['y', 'y', 'scale(y)'])} ~ {random_expression(rng, 3)}"
        if rng.random() < 0.3:
            at = rng.randrange(len(formula))
            formula = formula[:at] + rng.choice("()`'\"~,=\\\0é٣² \ud800") + formula[at + 1 :]
        try:
            model = lineal.fit(data, formula)
        except lineal.LinealError:
            continue
        fitted += 1
        predictions = model.predict(data)
        assert np.isfinite(predictions).all(), formula
        model.save(tmp_path / "m.json")
        loaded = lineal.load(tmp_path / "m.json")
        assert loaded.predict(data).tobytes() == predictions.tobytes(), formula
        assert loaded.summary() == model.summary(), formula
    assert fitted > 100


@pytest.mark.parametrize(
    ("first", "second", "columns"),
    [
        ("x:z", "x:b", [x * z, x * (b == "u"), x * (b == "v")]),
        ("a:x", "a:b", [v * (a == level) for level in "pqr" for v in (x, b == "u", b == "v")]),
    ],
)
def test_the_order_of_terms_does_not_change_the_model(first, second, columns):
    expected = np.column_stack([np.ones(60), *columns]) @ by_hand(*columns)
    for right in (f"{first} + {second}", f"{second} + {first}"):
        assert_allclose(lineal.fit(DATA, f"y ~ {right}").predict(DATA), expected, rtol=1e-10)


def test_a_saved_model_keeps_the_baselines_that_it_was_fitted_with(tmp_path):
    path = tmp_path / "m.json"
    (model := lineal.fit(DATA, "y ~ x:z + x:b")).save(path)
    assert lineal.load(path).terms == model.terms
    # Written when R's rule held, which gives the baseline no slope here.
    old = lineal.load(Path(__file__).parents[1] / "saved" / "loose-baselines-v1.json")
    old.save(path)
    columns = x * z, x * (b == "v")
    for each in (old, lineal.load(path)):
        assert each.terms == ["Intercept", "x:z", "x:b[v]"]
        assert_allclose(
            each.predict(DATA), np.column_stack([i * 0 + 1, *columns]) @ by_hand(*columns)
        )


@pytest.mark.parametrize("right", ["x * x", "x:x", "x:z:x", "x * (z + x)", "log(x) * a * log(x)"])
def test_a_number_crossed_with_itself_is_refused(right):
    with pytest.raises(lineal.LinealError, match=r"I\((x|log\(x\))\^2\)"):
        lineal.fit(DATA, f"y ~ {right}")


def test_crossing_that_means_no_square_is_allowed():
    numbers = {"y": y, "x": x, "z": z}
    for right in ("x * .", "(x + z) * (x + z)", "x * (. - x)"):
        assert lineal.fit(numbers, f"y ~ {right}").terms == ["Intercept", "x", "z", "x:z"]
    assert lineal.fit(DATA, "y ~ b * b").terms == ["Intercept", "b[v]"]
