"""Conditions, dates, given knots and nesting, against R's lm and columns made by hand."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

i = np.arange(1, 41)
x, z, y = i * 37 % 41 / 4, i * 11 % 17 + 1, i * i * 7 % 53 / 5 + i / 10 + 1
g = np.array(["CA", "NY", "TX"])[i % 3]
day = pd.Timestamp("2019-12-20") + pd.to_timedelta(i * 11, "D")
DATA = pd.DataFrame({"x": x, "z": z, "g": g, "y": y, "day": day, "flag": i % 4 == 0})
DATA["to"], DATA["code"] = np.array(["NY", "CA"])[i % 2], np.array(["01", "02", "10"])[i % 3]
DATA["at"] = day + pd.to_timedelta(i * 7 % 24, "h")

# From R: coefficients, sigma, and the prediction for NEW.
NEW = {"x": 11, "z": 2, "g": "NY", "day": "2020-06-01"}
FROM_R = {
    'y ~ I(x > 5) + I(g == "CA" | z <= 3) + I(!g %in% c("NY", "TX") & z != 4)': (
        [8.71554559043, -1.02264573991, 2.61621823617, -2.43669656203],
        3.68023909762,
        10.3091180867,
    ),
    "y ~ x + offset(log(z)) + offset(-x/z)": (
        [6.94125882504, 0.143221548593],
        4.65925303775,
        3.70984304012,
    ),
    "y ~ g/x": (
        [
            12.6166382979,
            -4.69333910129,
            -5.1145106383,
            -0.835498817967,
            0.155732560946,
            0.251063829787,
        ],
        3.61619640527,
        9.63635736699,
    ),
    "y ~ sin(2 * pi * x/12) + cos(x) + asinh(z - 9) + log(z, 3)": (
        [8.48717066227, 0.507282970252, -0.109075627786, -0.42129996347, 0.0905900868653],
        3.75562762451,
        9.40417040258,
    ),
    "y ~ ns(x, knots = c(1, 5))": (
        [8.54026257142, -2.44324409723, 1.42779143403, -0.563430082081],
        3.76972023108,
        9.59632708189,
    ),
    "y ~ bs(x, knots = 4)": (
        [8.43702921017, 1.95049858047, -0.214612602567, -1.64434102105, 1.20447713609],
        3.8111421181,
        11.3926093203,
    ),
    "y ~ ns(x, df = 3, Boundary.knots = c(2, 8))": (
        [9.24341520763, -1.80799924292, -1.32184389032, -1.0168619522],
        3.78215058689,
        9.3823070606,
    ),
    "y ~ bs(x, knots = c(3, 5), Boundary.knots = c(1, 9))": (
        [
            9.8827663667,
            0.967987458986,
            -2.18909855061,
            -0.250789797475,
            -3.28729774019,
            -1.65972196188,
        ],
        3.84041630327,
        14.1092909286,
    ),
    'y ~ I(day >= "2020-06-01")': ([6.33571428571, 3.56813186813], 3.28626230751, 9.90384615385),
}


@pytest.fixture(params=["pandas", "polars", "csv"])
def data(request, tmp_path):
    if request.param == "csv":
        DATA.to_csv(tmp_path / "d.csv", index=False)
        return tmp_path / "d.csv"
    return DATA if request.param == "pandas" else pl.from_pandas(DATA)


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.json")
    return lineal.load(tmp_path / "m.json")


def by_hand(*columns, target=y):
    matrix = np.column_stack([np.ones(len(target)), *columns])
    coef = np.linalg.lstsq(matrix, target)[0]
    return coef, matrix @ coef


@pytest.mark.parametrize("formula", FROM_R)
def test_as_r(formula, data, tmp_path):
    coef, sigma, prediction = FROM_R[formula]
    model = lineal.fit(data, formula)
    assert_allclose([*model.coef, model.sigma], [*coef, sigma], rtol=1e-9)
    for each in (model, reloaded(model, tmp_path)):
        assert_allclose(each.predict(NEW), prediction, rtol=1e-9)


BY_HAND = {
    "I(g != 'CA')": g != "CA",
    "I(' NY ' == g)": g == "NY",
    "I(g == to)": g == DATA.to,
    "I(code == '01')": DATA.code == "01",
    "I(code > 1)": DATA.code != "01",
    "I(z %in% c(1, 2, 2 + 1))": z <= 3,
    "I(flag == TRUE)": DATA.flag,
    "I(flag != False)": DATA.flag,
    "I(!flag)": ~DATA.flag,
    "I(!x > 5 & z > 4)": (x <= 5) & (z > 4),
    "I(x < 2 | x > 5 & z > 9)": (x < 2) | ((x > 5) & (z > 9)),
    "I((x < 2 || x > 5) && z > 9)": ((x < 2) | (x > 5)) & (z > 9),
    "I(x < 2 or not z > 9 and flag)": (x < 2) | ((z <= 9) & DATA.flag),
    "I(x-9<-z + 3)": x - 9 < -z + 3,
    "I((x > 5) * (x - 5))": (x - 5).clip(0),
    "log(1 + (g == 'TX') * z)": np.log(1 + (g == "TX") * z),
    "factor(g == 'TX')": g == "TX",
    "I(day == '2019-12-31')": i == 1,
    "I(at - 11 < '2020-03-01 12:00')": DATA["at"] < "2020-03-12 12:00",
    "clip(x, 2, 7)": x.clip(2, 7),
    "clip(x, hi = 2 * pi)": x.clip(None, 2 * np.pi),
    "clip(x, -Inf, 4)": x.clip(None, 4),
    "log(z, base = 10)": np.log10(z),
    "year(day)": day.year,
    "month(day)": day.month,
    "weekday(at)": day.day_of_week + 1,
    "hour(at)": i * 7 % 24,
}


@pytest.mark.parametrize("term", BY_HAND)
def test_a_term_is_its_column(term, data, tmp_path):
    coef, fitted = by_hand(BY_HAND[term])
    model = lineal.fit(data, f"y ~ {term}")
    assert_allclose(model.coef, coef, rtol=1e-9)
    loaded = reloaded(model, tmp_path)
    assert loaded.terms == model.terms
    assert_allclose(loaded.predict(data), fitted, rtol=1e-9)
    assert_allclose(loaded.predict(DATA.iloc[2].to_dict()), fitted[2], rtol=1e-9)


def test_the_parts_of_dates_at_their_edges():
    texts = ["1969-12-31 23:59:59.999999", "1904-02-29 07:00", "2024-12-31 23:59:59.999999"]
    texts += [f"2031-01-01 {hour:02}:00" for hour in range(24)]
    moments = pd.to_datetime(texts, format="ISO8601")
    parts = moments.year, moments.month, moments.day_of_week + 1, moments.hour
    for name, expected in zip(("year", "month", "weekday", "hour"), parts, strict=True):
        model = lineal.fit(pd.DataFrame({"t": moments, "y": expected}), f"y ~ 0 + {name}(t)")
        assert_allclose([model.coef[0], model.sigma], [1, 0], atol=1e-12)


def test_pi_is_a_column_if_there_is_one(tmp_path):
    model = reloaded(lineal.fit(DATA.assign(pi=z), "y ~ I(pi * x)"), tmp_path)
    assert_allclose(model.predict(DATA.assign(pi=z)), by_hand(z * x)[1])
    model = reloaded(lineal.fit(DATA, "y ~ I(pi * x)"), tmp_path)
    assert_allclose(model.predict(DATA.assign(pi=z)), by_hand(x)[1])


def test_a_target_to_base_ten_is_undone():
    written, named = (lineal.fit(DATA, f"{t} ~ x") for t in ("log(y, 10)", "log10(y)"))
    assert_allclose(written.predict(DATA), named.predict(DATA))


def test_a_comparison_can_be_the_target(data):
    model = lineal.fit(data, "I(g == 'CA') ~ x")
    assert_allclose(model.diagnostics(data)["fitted"], by_hand(x, target=1.0 * (g == "CA"))[1])
    model.check(data)


def test_a_comparison_leaves_a_category_one():
    data = DATA.assign(k=pd.Categorical(z % 3))
    model = lineal.fit(data, "y ~ k + I(k > 1):x")
    assert_allclose(model.coef, by_hand(z % 3 == 1, z % 3 == 2, (z % 3 > 1) * x)[0])


GAPPY = DATA.assign(x=DATA.x.mask(i % 7 == 0), g=DATA.g.mask(i % 5 == 0))


def test_a_gap_in_a_comparison_is_a_gap():
    kept = (i % 7 > 0) & (i % 5 > 0)
    with pytest.warns(UserWarning, match="Dropped 12 rows"):
        model = lineal.fit(GAPPY, "y ~ I(x > 5) + I(g != 'CA')")
    assert_allclose(model.coef, by_hand((x > 5)[kept], (g != "CA")[kept], target=y[kept])[0])
    assert (np.isnan(model.intervals(GAPPY)["prediction"].to_numpy()) == ~kept).all()


def test_imputed_rows_get_a_level_of_their_own(tmp_path):
    with pytest.warns(UserWarning, match="Imputed"):
        model = lineal.fit(GAPPY, "y ~ I(x > 5) + I(g == 'CA')", missing="impute")
    fitted = by_hand(GAPPY.x > 5, GAPPY.g == "CA", i % 7 == 0, i % 5 == 0)[1]
    assert_allclose(reloaded(model, tmp_path).predict(GAPPY), fitted)


def test_an_absent_label_is_named_with_the_nearest(data):
    with pytest.raises(lineal.LinealError, match=r"the label 'NYC'\. Did you mean 'NY'"):
        lineal.fit(data, "y ~ I(g == 'NYC')")
    with pytest.warns(UserWarning, match="the label 'NYC'"):
        model = lineal.fit(data, "y ~ I(g %in% c('CA', 'NYC'))")
    assert_allclose(model.coef, by_hand(g == "CA")[0])


def test_letter_case(tmp_path):
    mixed, path = DATA.assign(g=DATA.g.mask(i == 30, "ca")), tmp_path / "d.csv"
    mixed.to_csv(path, index=False)
    with pytest.raises(lineal.LinealError, match=r"line 31.*differ only in letter case"):
        lineal.fit(path, "y ~ I(g == 'CA')")
    for case, column in (("merge", g == "CA"), ("keep", mixed.g == "CA")):
        model = lineal.fit(lineal.File(path, case=case), "y ~ I(g == 'CA')")
        assert_allclose(reloaded(model, tmp_path).predict(mixed), by_hand(column)[1])
    found = reloaded(lineal.fit(DATA, "y ~ I(g == 'CA')"), tmp_path).intervals(mixed)
    assert (np.isnan(found["prediction"].to_numpy()) == (i == 30)).all()
    assert "differ only in letter case" in found["note"][29]


def test_a_code_that_lost_its_zero_still_matches():
    model = lineal.fit(DATA, "y ~ I(code == '01')")
    assert_allclose(model.predict({"code": [1, 2]}), model.predict({"code": ["01", "02"]}))


def test_a_bounded_term_is_not_extrapolated():
    model = lineal.fit(DATA, "y ~ sin(x) + month(day) + z")
    notes = model.intervals({"x": [500, 1], "day": ["2040-01-01"] * 2, "z": [3, 60]})["note"]
    assert notes[0] is None
    assert "'z' is far outside" in notes[1]


def test_an_accumulator_takes_what_learns_nothing():
    formula = "y ~ ns(x, knots=5, Boundary.knots=c(0, 10)) + I(g == 'TX') + offset(pi * z)"
    running = lineal.Accumulator(formula).add(DATA[:1]).add(DATA[1:])
    assert_allclose(running.fit().predict(DATA), lineal.fit(DATA, formula).predict(DATA))


@pytest.mark.parametrize(
    ("right", "words"),
    [("x | g", "neither effects"), ("x | z ~ day", "nor instruments"), ("lag(x)", "earlier rows")],
)
def test_an_accumulator_refuses(right, words):
    with pytest.raises(lineal.LinealError, match=words):
        lineal.Accumulator(f"y ~ {right}")


REFUSED = {
    "x > 5": "inside I()",
    "I(g = 'CA')": 'I(g == "CA")',
    "I(x > 1 & z = 2)": "write ==",
    "I(g == CA)": 'g == "CA"',
    "I(x == NA)": "missing(x)",
    "I(1 < x < 5)": "1 < x & x < 5",
    "I(z == 1 | 2)": "%in% c(1, 2)",
    "I(z %in% 1:3)": "List the values",
    "I(g in ['CA'])": "%in%",
    "I('g' == 'CA')": "needs a column",
    "I(g > 'CA')": "no order",
    "I(x == 'CA')": "x is a number",
    "I(day > 2020)": "year(day)",
    "I(day > '31/01/2020')": '"2020-01-31"',
    "I(flag == 'maybe')": "TRUE or FALSE",
    "year(z)": "needs a date",
    "month(day - day)": "needs a date",
    "clip(x, 7, 2)": "lower bound comes first",
    "clip(x, z, 9)": "lo must be a number",
    "ns(x, knots = c(1, 50))": "inside its values",
    "ns(x, knots = c(2, 2))": "must all differ",
    "ns(x, df = 3, knots = 4)": "one or the other",
    "ns(x, df = 3, Boundary.knots = c(20, 30))": "No value lies inside",
    "g/x/z": "For a ratio",
    "lag(g)": "holds labels",
    "lag(scale(x))": "scale(lag(x))",
    "diff(factor(z))": "factor(diff(z))",
    "lag(x, 0)": "whole number",
    "lag(x, -1)": "whole number",
    "x * offset(z)": "on its own",
    "x - offset(z)": "offset(-2 * x)",
    "log(offset(z))": "on its own",
    "I(log(x - 5) > 0 & g == 'CA' | sqrt(-z) > 1)": "needs a",
}


@pytest.mark.parametrize("right", REFUSED)
def test_refused(right):
    with pytest.raises(lineal.LinealError) as caught:
        lineal.fit(DATA, f"y ~ {right}")
    assert REFUSED[right] in str(caught.value)


@pytest.mark.parametrize(
    "change",
    [
        {"offsets": ["z"]},
        {"offsets": ["offset(g)"]},
        {"offsets": ["offset(nothing)"]},
        {"offsets": ["offset(z)", "offset(z)"]},
        {"absorbed": [[]]},
        {"absorbed": [["nothing"]]},
        {"endogenous": [["z"]]},
        {"clusters": ["nothing"]},
        {"time": "nothing"},
        {"panel": "nothing"},
        {"counts": "g"},
        {"where": "nothing > 1"},
        {"where": "x >"},
        {"where": "scale(x) > 1"},
        {"one_case": ["x"]},
        {"terms": [["year(x)"], ["I(g == 'CA')"]]},
        {"terms": [["lag(g)"], ["I(g == 'CA')"]]},
    ],
    ids=str,
)
def test_a_tampered_file_is_refused(change, tmp_path):
    path = tmp_path / "m.json"
    lineal.fit(DATA, "y ~ x + I(g == 'CA') + offset(z)").save(path)
    saved = json.loads(path.read_text())
    saved["design"] |= change
    path.write_text(json.dumps(saved))
    with pytest.raises(lineal.LinealError, match=r"m\.json"):
        lineal.load(path)


def test_a_saved_model_keeps_its_clusters(tmp_path):
    model = lineal.fit(DATA, "y ~ x + offset(z)", cluster="z")
    design = reloaded(model, tmp_path).design
    assert (design.clusters, design.offsets) == (("z",), model.design.offsets)


def test_too_many_dummies_point_to_absorbing():
    firms = np.arange(300_000.0)
    with pytest.raises(lineal.LinealError, match=r"Absorb it, as in y ~ x \| firm"):
        lineal.fit({"y": firms % 7, "firm": firms}, "y ~ factor(firm)")


def test_an_absorbed_effect_is_plotted_by_its_levels():
    from lineal.report.plots import plot_effects

    model = lineal.fit(DATA.assign(k=z % 4), "y ~ x | k")
    assert len(plot_effects(model, DATA.assign(k=z % 4)).axes) == 2


def test_effects_follow_a_comparison():
    from lineal.report.plots import plot_effects

    model = lineal.fit(DATA, "y ~ I(g == 'CA') + factor(year(day)) + I(!flag) + offset(z)")
    assert len(plot_effects(model, DATA).axes) == 4
