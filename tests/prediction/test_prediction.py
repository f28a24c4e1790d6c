"""Predictions and intervals, against statsmodels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.regression.linear_model import WLS

import lineal

rng = np.random.default_rng(2)
x, w, g = rng.uniform(1, 5, 45), rng.uniform(0.5, 4, 45), np.array(["a", "b", "c"] * 15)
y = 3 + 2 * x + (g == "b") + rng.normal(size=45)
DATA = {"y": y, "x": x, "g": g, "w": w}
NEW = {"g": np.array(["c", "a", "b"]), "w": np.array([2, 0.5, 1]), "x": np.array([0.5, 3, 8])}
LIMITS = ["prediction", "lower", "upper", "mean_lower", "mean_upper"]


def matrix(data):
    u, b, c = data["x"], data["g"] == "b", data["g"] == "c"
    return np.column_stack([u * 0 + 1, u, b, c, u * b, u * c])


def expected(target, weighted=False, level=0.95):
    fit = WLS(target, matrix(DATA), w if weighted else 1.0).fit()
    found = fit.get_prediction(matrix(NEW), weights=NEW["w"] if weighted else 1.0)
    limits = [found.conf_int(obs=obs, alpha=1 - level) for obs in (True, False)]
    return np.column_stack([found.predicted_mean, *limits]), fit.ssr / 45


def numbers(table):
    return table.select(LIMITS).to_numpy()


@pytest.mark.parametrize("weights", [None, "w"])
def test_intervals_match_statsmodels(weights):
    model = lineal.fit(DATA, "y ~ x * g", weights=weights)
    table = model.intervals(NEW, 0.9)
    assert table.columns == [*LIMITS, "note"]
    assert table["note"].to_list() == [None] * 3
    assert_allclose(numbers(table), expected(y, bool(weights), 0.9)[0], rtol=1e-11)
    assert_array_equal(model.predict(NEW), table["prediction"])


def test_arrays_match_statsmodels():
    model, new = lineal.fit(matrix(DATA)[:, 1:], y, weights=w), matrix(NEW)[:, 1:]
    named = {f"x{j + 1}": new[:, j] for j in reversed(range(5))}
    for data in (new, new.astype(np.float32), named):
        table = model.intervals(data, weights=NEW["w"])
        assert_allclose(numbers(table), expected(y, True)[0], rtol=1e-11)


@pytest.mark.parametrize("own", ["w", w], ids=["column", "array"])
def test_a_new_row_needs_its_weight(own):
    model, full = lineal.fit(DATA, "y ~ x * g", weights=own), expected(y, True)[0]
    new = {"x": NEW["x"], "g": NEW["g"], "other": NEW["w"]}
    for weights in ("other", NEW["w"]):
        assert_allclose(numbers(model.intervals(new, weights=weights)), full, rtol=1e-11)
    full[:, 1:3] = np.nan
    for table in (model.intervals(new), model.intervals(new, weights=[0, np.nan, np.inf])):
        assert_allclose(numbers(table), full, rtol=1e-11)
        assert table["note"].str.contains("without its weight").to_list() == [True] * 3


@pytest.mark.parametrize(
    ("name", "base", "offset"),
    [("log", np.e, 0), ("log2", 2, 0), ("log10", 10, 0), ("log1p", np.e, 1)],
)
def test_every_logarithm_gives_the_training_total(name, base, offset):
    model = lineal.fit(DATA, f"{name}(y) ~ x * g")
    logs, fitted = expected(np.log(y + offset))[0], WLS(np.log(y + offset), matrix(DATA)).fit()
    table, factor = model.intervals(NEW), (y + offset).sum() / np.exp(fitted.fittedvalues).sum()
    assert_allclose(numbers(table), np.exp(logs) * [factor, 1, 1, factor, factor] - offset, 1e-11)
    assert_allclose(table["median"], np.exp(logs[:, 0]) - offset, rtol=1e-11)
    assert_array_equal(model.predict(NEW), table["prediction"])
    plain = model.intervals(NEW, scale="formula")
    assert "median" not in plain
    assert_array_equal(model.predict(NEW, scale="formula"), plain["prediction"])
    assert_allclose(numbers(plain), logs / np.log(base), rtol=1e-11)


def test_a_square_root_is_squared_and_never_folds_over():
    model = lineal.fit(DATA, "sqrt(y) ~ x * g")
    roots, variance = expected(np.sqrt(y))
    added = np.array([1, 0, 0, 1, 1]) * variance
    assert_allclose(numbers(model.intervals(NEW)), roots**2 + added, rtol=1e-11)
    far = model.intervals({"x": [-100], "g": ["a"]})
    assert far.select("median", "lower", "upper").row(0) == (0, 0, 0)


def test_other_targets_stay_on_their_scale_and_say_so():
    model = lineal.fit(DATA, "I(1/y) ~ x * g")
    assert_allclose(numbers(model.intervals(NEW)), expected(1 / y)[0], rtol=1e-10)
    assert model.notes == ["Predictions stay on the formula's scale, I(1/y)."]


def test_a_logarithm_of_an_expression_says_what_is_predicted():
    model = lineal.fit(DATA, "log(y + 1) ~ x * g")
    assert_allclose(model.intervals(NEW)["median"], np.exp(expected(np.log1p(y))[0][:, 0]), 1e-11)
    assert model.notes == ["Predictions are of y + 1: only the log is undone."]


def test_rows_that_cannot_be_predicted_say_why():
    model = lineal.fit(DATA, "y ~ log(x) + g")
    new = {"x": [None, 2, 2, -1, np.inf, 1], "g": ["a", "new", None, "a", "a", "a"]}
    table = model.intervals(new)
    assert table["note"].to_list() == [
        "missing value in 'x'",
        "unseen level 'new' of g",
        "missing value in 'g'",
        "undefined value of log(x)",
        "infinite value in 'x'",
        None,
    ]
    assert np.isnan(numbers(table)[:5]).all()
    with pytest.warns(lineal.LinealWarning, match="^5 rows could not be predicted") as caught:
        assert_allclose(model.predict(new), [np.nan] * 5 + [model.coef[0]], rtol=1e-13)
    assert len(caught) == 1


@pytest.mark.parametrize("term", ["bs(x, 4)", "ns(x, 2)", "poly(x, 2)", "factor(I(x * 0))", "x:g"])
def test_no_row_has_a_value(term):
    table = lineal.fit(DATA, f"y ~ {term}").intervals({"x": [None, None], "g": [None, None]})
    assert table["note"].to_list() == ["missing value in 'x'"] * 2


def test_bad_rows_of_an_array():
    model = lineal.fit(x[:, None], y)
    with pytest.warns(lineal.LinealWarning, match="^3 rows"):
        found = model.predict([[np.nan], [0], [np.inf], [1.7e308]])
    assert_allclose(found, [np.nan, model.coef[0], np.nan, np.nan], rtol=1e-13)


def test_a_prediction_that_overflows_is_noted():
    model, new = lineal.fit(DATA, "log(y) ~ x"), {"x": [1e6]}
    with pytest.warns(lineal.LinealWarning, match="too large"):
        assert np.isnan(model.predict(new)).all()
    table = model.intervals(new)
    assert np.isnan(numbers(table)).all()
    assert "too large" in table["note"][0]
    assert model.intervals(new, scale="formula")["note"][0].startswith("'x' is far outside")


@pytest.mark.parametrize("offset", [0, 1e6])
def test_only_rows_that_keep_an_alias_are_predicted(offset):
    u = x + offset
    model = lineal.fit({"y": y, "u": u, "k": 0.3 * u + 1}, "y ~ u + k")
    new = np.array([2, 500, 2]) + offset
    table = model.intervals({"u": new, "k": 0.3 * new + [1, 1, 1.001]})
    plain = lineal.fit({"y": y, "u": u}, "y ~ u").intervals({"u": new[:2]})
    assert_allclose(numbers(table)[:2], numbers(plain), rtol=1e-10)
    assert np.isnan(numbers(table)[2]).all()
    assert "outside what the fit identifies" in table["note"][2]


def test_an_empty_cell_of_an_interaction_is_not_predicted():
    data = {"y": [1, 3, 4, 6, 7, 9], "p": list("aaaabb"), "q": list("uuvvuu")}
    found = lineal.fit(data, "y ~ p * q").predict({"p": list("aabb"), "q": list("uvuv")})
    assert_allclose(found, [2, 5, 8, np.nan], rtol=1e-13)


@pytest.mark.parametrize("formula", ["y ~ 1", "log(y) ~ ns(x, 2) * g", "y ~ x + I(2 * x) + C(w)"])
def test_no_rows_in_gives_no_rows_out(formula, tmp_path):
    model = lineal.fit(DATA, formula)
    (tmp_path / "empty.csv").write_text("x,g,w\n")
    for data in (pl.DataFrame(NEW).clear(), {"x": [], "g": [], "w": []}, tmp_path / "empty.csv"):
        assert model.predict(data).shape == (0,)
        assert model.intervals(data).equals(model.intervals(NEW).clear())


def test_an_empty_array():
    model = lineal.fit(x[:, None], y)
    assert model.predict(np.empty((0, 1))).shape == (0,)
    assert model.intervals(np.empty((0, 1))).shape == (0, 6)


def test_the_mean_alone_predicts_every_row(tmp_path):
    pl.DataFrame(NEW).write_csv(tmp_path / "new.csv")
    for data in (NEW, tmp_path / "new.csv"):
        assert_allclose(lineal.fit(DATA, "y ~ 1").predict(data), [y.mean()] * 3, rtol=1e-14)


def test_limits_of_exact_and_saturated_fits():
    exact = lineal.fit([[0], [1], [2]], [1, 3, 5]).intervals([[4]])
    assert_allclose(numbers(exact), [[9] * 5], rtol=1e-14)
    saturated = lineal.fit([[0], [1]], [1, 3])
    assert_allclose(numbers(table := saturated.intervals([[2]])), [[5] + [np.nan] * 4], rtol=1e-14)
    assert table["note"][0] is None and "no residual degrees of freedom" in saturated.notes[0]


def test_columns_are_read_with_the_saved_types(tmp_path):
    model = lineal.fit({"y": [1, 3, 5, 7, 9, 9], "k": ["01", "01", "1", "1", "A", "A"]}, "y ~ C(k)")
    (tmp_path / "new.csv").write_text("k\n1\n01\n")
    assert_allclose(model.predict(tmp_path / "new.csv"), [6, 2], rtol=1e-14)


def test_many_rows_keep_their_order():
    many = np.random.default_rng(3).normal(size=300_000)
    model = lineal.fit(DATA, "y ~ x")
    assert_allclose(model.predict({"x": many}), model.coef[0] + model.coef[1] * many, atol=1e-13)


def test_kept_columns_never_clash():
    new = {"x": [1.0], "note": ["mine"], "input_note": ["also"]}
    table = lineal.fit(DATA, "y ~ x").intervals(new, keep=["input_note", "note"])
    assert table.row(0)[:2] == ("also", "mine")
    assert table.columns == ["input_note", "input_input_note", *LIMITS, "note"]


@pytest.mark.parametrize("width", [1, 2, 7, 34])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_limits_of_large_arrays_equal_those_of_small_ones(width, intercept, offset, tune):
    rng = np.random.default_rng(width)
    X = rng.normal(size=(301, width)) + offset * intercept
    y = X.sum(axis=1) + rng.normal(size=301)
    model = lineal.fit(X, y, intercept=intercept)
    X[5, 0], X[200, -1] = np.nan, np.inf
    expected = model.intervals(X).drop("note").to_numpy() - model.predict(X)[:, None]
    tune(compiled_cells=0)
    found = model.intervals(X).drop("note").to_numpy() - model.predict(X)[:, None]
    np.testing.assert_allclose(found, expected, atol=1e-8 if offset else 1e-13)
    assert np.isnan(found).any(axis=1).sum() == 2


ROW = {"x": 3, "g": "b", "other": "abc"}


@pytest.mark.parametrize(
    "row",
    [
        ROW,
        [ROW],
        {"x": np.float32(3), "g": np.str_("b")},
        {"x": [3], "g": "b"},
        pd.Series(ROW),
        pd.Series(ROW, name="x"),
        next(pd.DataFrame([ROW]).itertuples()),
    ],
)
def test_one_row_by_name(row):
    model = lineal.fit(DATA, "y ~ x * g")
    assert_array_equal(model.predict(row), model.predict({"x": [3], "g": ["b"]}), strict=True)


def test_each_row_of_a_frame_predicts_as_the_frame_does():
    frame = pd.DataFrame(DATA).assign(
        day=pd.date_range("2020-01-01", periods=45), flag=x > 3, code=np.arange(45) // 15
    )
    model = lineal.fit(frame, "y ~ x + g + day + flag + factor(code)")
    frame.loc[1, "g"], frame.loc[2, "x"], frame.loc[3, "day"] = None, np.nan, pd.NaT
    whole = model.intervals(frame.head())
    for i, named in enumerate(frame.head().itertuples()):
        for row in (frame.iloc[i], frame.iloc[i].to_dict(), named):
            found = model.intervals(row)
            assert_allclose(numbers(found), numbers(whole[i]))
            assert found["note"][0] == whole["note"][i]


def test_single_values_repeat_and_records_may_have_gaps():
    model = lineal.fit(DATA, "y ~ x + g")
    both = model.predict({"x": [1, 2], "g": ["b", "b"]})
    assert_array_equal(model.predict({"x": [1, 2], "g": "b"}), both)
    notes = model.intervals([ROW, {"x": 1}, {"x": 1, "g": "z"}])["note"]
    assert notes.to_list() == [None, "missing value in 'g'", "unseen level 'z' of g"]
    with pytest.raises(lineal.LinealError, match="same length"):
        model.predict(ROW | {"tags": ["u", "v"]})


def test_a_series_may_be_the_one_column():
    model = lineal.fit(DATA, "y ~ x")
    assert_array_equal(model.predict(pd.DataFrame(DATA).x), model.predict(DATA))


def test_a_model_of_an_array_says_why_a_frame_will_not_do():
    with pytest.raises(lineal.LinealError, match=r"fitted on an array.*to_numpy"):
        lineal.fit(x[:, None], y).predict({"area": [1]})
