"""Durbin-Watson against lmtest; the findings of a shift, of leverage 1 and of a leak."""

import numpy as np
import pytest
from test_diagnostics import findings_of, table

import lineal

# dwtest(formula, alternative="two.sided", iterations=200) on `series(rows)`; exact below 100 rows.
LMTEST = [
    (8, "y ~ a + t + g", 0.3354117368),
    (8, "y ~ 0 + b", 0.2549452308),
    (30, "y ~ a + t + g", 0.0156699126),
    (30, "y ~ 0 + b", 0.7629419816),
    (99, "y ~ a + t + g", 0.006129058896),
    (99, "y ~ 0 + b", 0.3637006812),
    (100, "y ~ a + t + g", 0.01581482609),
    (100, "y ~ 0 + b", 0.8562174551),
    (400, "y ~ a + t + g", 3.040625322e-18),
    (400, "y ~ 0 + b", 0.3506119175),
]


def series(rows):
    data = table(rows)
    return data.assign(t=range(rows), y=data.y + 0.6 * data.e.shift(1, fill_value=0))


def durbin_watson_p(data, formula, **options):
    return lineal.fit(data, formula, **options).check(data).tests["p"][2]


@pytest.mark.parametrize(("rows", "formula", "p"), LMTEST)
def test_durbin_watson_is_that_of_lmtest(rows, formula, p, tmp_path):
    data = series(rows)
    found = durbin_watson_p(data, formula)
    # The series that lmtest sums for an exact p stops at about five digits.
    assert found == pytest.approx(p, rel=1e-4 if rows < 100 else 1e-8, abs=0)
    paths = [tmp_path / f"{part}.parquet" for part in range(5)]
    for path, rows in zip(paths, np.split(np.arange(len(data)), [1, 2, 4, 7]), strict=True):
        data.iloc[rows].to_parquet(path)
    assert durbin_watson_p(paths, formula) == pytest.approx(found, rel=1e-9, abs=0)


@pytest.mark.parametrize("rows", [30, 200])
def test_durbin_watson_with_weights_aliases_and_a_far_origin(rows):
    data = series(rows).eval("r = w ** 0.5")
    scaled = durbin_watson_p(data, "I(r * y) ~ 0 + r + I(r * a) + I(r * t)")
    found = durbin_watson_p(data.eval("t = t + 1e9"), "y ~ a + I(2 * a) + t", weights="w")
    assert found == pytest.approx(scaled, rel=1e-7, abs=0)


def test_durbin_watson_needs_two_residual_degrees_of_freedom():
    assert np.isnan(durbin_watson_p(series(3), "y ~ a"))
    assert 0 < durbin_watson_p(series(4), "y ~ a") <= 1


@pytest.mark.parametrize("target", ["y", "log(y)", "log10(y)", "sqrt(y)"])
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"noise": "huber"}, {"penalty": lineal.Ridge()}]
)
def test_a_shift_is_named_and_nothing_else_is_blamed(target, options):
    model, new = lineal.fit(table(), f"{target} ~ a + b + g", **options), table(400, 1)
    for factor, side, way in ((1.2, "too low", "higher"), (0.8, "too high", "lower")):
        shifted = new.assign(y=new.y * factor).sort_values("a")
        first, *rest = model.check(shifted).findings
        assert side in first and way in first and "20%" in first
        assert not any("neighbour" in text for text in rest)
    assert not any(
        "too low for" in text or "too high for" in text for text in model.check(new).findings
    )


def test_a_shift_hides_no_related_neighbours_and_shows_after_an_exact_fit():
    new = series(300).eval("y = y - 100")
    said = " ".join(lineal.fit(table(seed=1), "y ~ a + b + g").check(new).findings)
    assert "about 100 lower" in said and "neighbouring rows are correlated (0.4" in said
    exact = lineal.fit(table(), "mean ~ a + b + g")
    assert exact.check(table(50, 1)).findings == []
    assert "about 3 (" in exact.check(table(50, 1).eval("mean = mean + 3")).findings[0]


def test_rows_of_leverage_one_are_named(tmp_path):
    data = table(60)
    data.loc[5, "g"] = "alone"
    assert "One row has leverage 1: row 5 (counting from 0)." in findings_of(data, "y ~ a + g")
    data.loc[[9, 20, 30], "g"] = ["x", "y", "z"]
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    model = lineal.fit(path, "y ~ a + g")
    model.report(path, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "4 rows have leverage 1: rows.csv, line 7, line 11 and line 22 and others" in page
    assert "leverage 1" not in " ".join(model.check(data[:40]).findings)


@pytest.mark.parametrize(
    ("target", "options"),
    [("y", {}), ("log(y)", {}), ("y", {"penalty": lineal.Ridge(0.1)}), ("y", {"noise": "huber"})],
)
def test_a_target_that_is_a_sum_of_its_predictors(target, options):
    data = table().eval("y = b + 2 * a")
    for leaky in (data, data.assign(y=data.y.round(4))):
        said = findings_of(leaky, f"{target} ~ b + a + w + g", **options)
        assert "exact sum of its predictors, to within rounding: y = b + 2 × a. " in said


def test_a_leak_is_in_the_report_and_a_good_fit_is_none(tmp_path):
    data = table()
    lineal.fit(data, "mean ~ a + b + g").report(data, tmp_path / "report.html")
    assert "exact sum of its terms" in (tmp_path / "report.html").read_text(encoding="utf-8")
    wild = data.copy()
    wild.loc[0, ["a", "y"]] = 1e9, 3e9
    for honest in (data.eval("y = 3 * a + 0.01 * e"), wild, data.assign(y=7.0), data[:3]):
        assert "leak" not in findings_of(honest, "y ~ a + b")
