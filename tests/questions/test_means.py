"""Adjusted means and contrasts. The long numbers are those of emmeans."""

import numpy as np
import polars as pl
import pytest
from margin_data import agree, same, table
from numpy.testing import assert_allclose
from scipy import stats

import lineal
from lineal.questions import studentized_range

D = table()
MIXED = "y ~ g * h + d * g + log(x) + poly(z, 2) + factor(k)"


def test_means_weigh_levels_and_two_valued_numbers_equally():
    model = lineal.fit(D, MIXED)
    found = model.means(D, "g", by="h")
    assert found.columns[:3] == ["g", "h", "estimate"]
    assert found.select("g", "h").rows() == [(g, h) for h in "uv" for g in "abc"]
    agree(
        found,
        estimate=[4.13749782, 4.73686398, 5.24782303, 3.76767205, 4.00326429, 4.57787428],
        se=[0.115258323, 0.133628925, 0.18694066, 0.155909446, 0.221603298, 0.24395307],
    )
    agree(model.means(D, "d"), estimate=[4.15772696, 4.66593818], se=[0.0884946484, 0.12929617])
    same(model.means(D, ["g", "h"]), found)
    same(model.means(D, "k"), model.means(D, "factor(k)"))


@pytest.mark.parametrize(
    ("adjust", "p", "lower"),
    [
        (
            "tukey",
            [0.00119594381, 1.2732725e-06, 0.061008816, 0.648949306],
            [-0.993764531, -1.61316746],
        ),
        (
            "holm",
            [0.000824859515, 1.27797585e-06, 0.0236741902, 0.375923651],
            [-1.00256978, -1.6243938],
        ),
        (
            "none",
            [0.000412429758, 4.25991951e-07, 0.0236741902, 0.375923651],
            [-0.928778083, -1.53031232],
        ),
    ],
)
def test_contrasts_adjust_p_and_limits_within_each_group(adjust, p, lower):
    found = lineal.fit(D, MIXED).contrasts(D, "g", "h", adjust=adjust)
    assert found["contrast"].to_list() == ["a - b", "a - c", "b - c"] * 2
    agree(found[:4], 1e-5, p=p)
    agree(found[:2], 1e-6, lower=lower)


def test_a_logged_target_with_weights_and_an_offset():
    model = lineal.fit(D, "log(y) ~ g * h + offset(log(x)) + z", weights="w")
    factor = np.exp(model.correction)
    agree(
        model.means(D, "g"),
        estimate=factor * np.array([4.10936206, 4.41201805, 4.64399266]),
        se=factor * np.array([0.160162142, 0.23050958, 0.26503151]),
    )
    found, logs = model.contrasts(D, "g"), model.contrasts(D, "g", scale="formula")
    agree(found, se=factor * np.array([0.280486144, 0.309609197, 0.350872869]))
    agree(found, 1e-6, p=[0.528023968, 0.197367044, 0.786222946])
    agree(
        found, percent=100 * np.expm1(logs["estimate"]), percent_upper=100 * np.expm1(logs["upper"])
    )


def test_an_empty_cell_is_nan_with_its_reason():
    d = D.filter((pl.col("g") != "c") | (pl.col("h") != "v"))
    model = lineal.fit(d, "y ~ g * h + x")
    for found, lost in (model.means(d, "g"), [2]), (model.contrasts(d, "g"), [1, 2]):
        assert found["estimate"].is_nan().arg_true().to_list() == lost
        assert "does not identify" in found["note"][2]


@pytest.mark.parametrize("target", ["y", "log(y)"])
def test_absorbed_effects_give_what_dummies_do(target):
    absorbed = lineal.fit(D, f"{target} ~ g * h + x | firm")
    dummies = lineal.fit(D, f"{target} ~ g * h + x + factor(firm)")
    found = absorbed.means(D, "g")
    agree(found, estimate=dummies.means(D, "g")["estimate"])
    assert found["se"].is_nan().all() and "absorbed" in found["note"][0]
    same(*(m.contrasts(D, "g", scale="formula") for m in (absorbed, dummies)))
    same(*(m.contrasts(D, "g") for m in (absorbed, dummies)), rtol=0.05)


def test_counts_a_condition_and_a_file_in_pieces(tmp_path, tune):
    tune(piece_bytes=2000)
    D.write_csv(path := tmp_path / "d.csv")
    formula = "y ~ g * d + I(x^2)"
    rows = D.filter(pl.col("z") > -1).with_columns(pl.col("k").repeat_by("k")).explode("k")
    found = lineal.fit(D, formula, counts="k", where="z > -1").means(path, "g")
    same(found, lineal.fit(rows, formula).means(rows, "g"))


def test_steps_and_imputed_numbers():
    d = D.with_columns(pl.when(pl.col("k") > 1).then("z"))
    model = lineal.fit(d, 'y ~ I(x > 3) + I(h == "v") + z + g', missing="impute")
    assert_allclose(model.contrasts(d, "I(x > 3)")["estimate"], -model.coef[1])
    assert_allclose(model.contrasts(d, "h")["estimate"], -model.coef[2])
    rows = {"x": [d["x"].mean()] * 2, "z": [d["z"].mean()] * 2, "h": ["u", "v"], "g": ["a"] * 2}
    assert_allclose(model.means(d, "g")["estimate"][0], model.predict(rows).mean())


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("x", {}, "more than two values"),
        ("gg", {}, "Did you mean 'g'"),
        ("g", {"by": "g"}, "twice"),
        ("firm", {}, "absorbed"),
        ("g", {"adjust": "sidak"}, "tukey"),
    ],
)
def test_bad_questions(column, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(D, "y ~ g + x | firm").contrasts(D, column, **options)


@pytest.mark.parametrize("df", [1, 3, 40, 5000, 10**9])
@pytest.mark.parametrize("count", [8, 300])
def test_the_range_of_two_means_is_students_t_far_into_the_tail(df, count):
    t = np.linspace(0, 30, count)
    assert_allclose(studentized_range.tail(t * 2**0.5, 2, df), 2 * stats.t.sf(t, df), rtol=1e-8)


@pytest.mark.parametrize(("means", "df"), [(3, 2), (10, 30), (200, 5), (200, 1000)])
def test_the_range_of_many_means(means, df):
    q = np.array([1.0, 4.5, 7.0])
    wanted = stats.studentized_range.sf(q, means, df)
    assert_allclose(studentized_range.tail(q, means, df), wanted, rtol=1e-6)
    assert_allclose(studentized_range.tail(q.repeat(100), means, df)[::100], wanted, rtol=1e-6)
    critical = studentized_range.critical_value(0.9, means, df)
    assert stats.studentized_range.sf(critical, means, df) == pytest.approx(0.1, rel=1e-7)
