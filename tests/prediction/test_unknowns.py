"""Rows with an unseen level or an imputed value: their predictions, intervals and notes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import lineal


def houses(seed, n=4000):
    """Each seed has its own 200 districts. The two sizes go together."""
    rng = np.random.default_rng(seed)
    district, area = rng.integers(0, 200, n), rng.normal(5, 1, n)
    rooms, renovated = area + rng.normal(0, 0.5, n), (rng.random(n) < 0.3) * 2000
    y = rng.normal(size=200)[district] + area + rooms + renovated / 2000 + rng.normal(0, 0.3, n)
    g = [f"{seed}-{each}" for each in district]
    return pd.DataFrame({"y": y, "area": area, "rooms": rooms, "renovated": renovated, "g": g})


ROWS = houses(0, 8000)
TRAINING, LATER = ROWS[:4000], ROWS[4000:]
FORMULA = "y ~ area + rooms + I(renovated > 0) + g"
NEW = {
    "unseen": houses(1),
    "no level": LATER.assign(g=None),
    "no area": LATER.assign(area=np.nan),
    "no sizes": LATER.assign(area=np.nan, rooms=np.nan),
    "no condition": LATER.assign(renovated=np.nan),
    "both": houses(1).assign(area=np.nan),
}


@pytest.mark.parametrize("options", [{}, {"spread": "~ area"}, {"se": "hc1"}])
def test_coverage(options):
    model = lineal.fit(TRAINING, FORMULA, missing="impute", **options)
    for name, rows in NEW.items():
        lower, upper = model.intervals(rows).select("lower", "upper").to_numpy().T
        covered = rows.y.between(lower, upper).mean()
        assert 0.92 < covered < 0.995, name
        assert model.score(rows).coverage == pytest.approx(covered), name


def widening(model, unknown, same):
    """How much the square of the half-width grows, in both intervals, between two rows."""
    a, b = (model.intervals(row).row(0, named=True) for row in (unknown, same))
    assert a["prediction"] == pytest.approx(b["prediction"])
    ends = ("upper", "mean_upper")
    return [(a[end] - a["prediction"]) ** 2 - (b[end] - b["prediction"]) ** 2 for end in ends]


def test_a_number_adds_its_error_given_the_other_terms():
    model = lineal.fit(TRAINING, "y ~ area + rooms", missing="impute")
    given, mean = smf.ols("area ~ rooms", TRAINING).fit(), TRAINING.area.mean()
    whole = smf.ols("y ~ area + rooms", TRAINING).fit()
    leverage = [1, mean, 7.0] @ whole.normalized_cov_params @ [1, mean, 7.0]
    error = given.scale * (1 + leverage) + (given.params @ [1, 7.0] - mean) ** 2
    expected = (stats.t.ppf(0.975, given.df_resid) * model.coef[1]) ** 2 * error
    found = widening(model, {"area": None, "rooms": 7.0}, {"area": mean, "rooms": 7.0})
    assert_allclose(found, expected)


def test_levels_add_their_variance_at_the_rows_own_values():
    rows = TRAINING.assign(g=np.array(list("aabbbcdeee"))[TRAINING.index % 10])
    rows = rows.assign(h=rows.renovated > 0, y=rows.y + (rows.g == "b") * rows.area)
    model = lineal.fit(rows, "y ~ h * g + g * area", missing="impute")
    by_hand, shares = smf.ols("y ~ h * g + g * area", rows).fit(), np.array([2, 3, 1, 1, 3]) / 10
    draw = (1 + shares @ shares) / (1 - shares @ shares) * stats.t.ppf(0.975, 4) ** 2
    new = pd.DataFrame({"g": ["new", None], "area": [3.0, 8.0], "h": [True, False]})
    found = model.intervals(new)
    for row, factor in enumerate([draw, stats.t.ppf(0.975, len(rows) - 1) ** 2]):
        every = new.iloc[[row] * 5].assign(g=list("abcde"))
        variance = np.cov(by_hand.predict(every), aweights=shares, ddof=0)
        reach = found["mean_upper"][row] - found["prediction"][row]
        assert reach**2 == pytest.approx(factor * variance, rel=2e-3)  # the fit's error is small


def test_one_level_says_nothing_of_another():
    found = lineal.fit(TRAINING.assign(g="a"), "y ~ 0 + area + g", missing="impute").intervals(
        {"area": 5.0, "g": ["a", "b"]}
    )
    assert found["upper"].is_nan().to_list() == [False, True]
    assert "no interval: the training rows had one level of g" in found["note"][1]


def test_a_penalised_fit_adds_the_scatter_of_the_inputs_part():
    model = lineal.fit(TRAINING, "y ~ area + rooms", penalty=lineal.Ridge(), missing="impute")
    same = {"area": TRAINING.area.mean(), "rooms": 7.0}
    a, b = (model.intervals(row)["upper"][0] for row in (same | {"area": None}, same))
    centre, t = model.predict(same)[0], stats.t.ppf(0.975, len(TRAINING) - 1)
    expected = (t * model.coef[1]) ** 2 * TRAINING.area.var(ddof=0)
    assert (a - centre) ** 2 - (b - centre) ** 2 == pytest.approx(expected)


def test_a_gap_in_an_endogenous_column_gives_no_interval():
    rows = TRAINING.assign(z=TRAINING.area + TRAINING.index % 2)
    model = lineal.fit(rows, "y ~ rooms | area ~ z", missing="impute")
    found = model.intervals({"rooms": [5, None, 5], "area": [5, 5, None]})
    assert found["prediction"].is_finite().all()
    assert found["upper"].is_nan().to_list() == [False, False, True]
    assert "no interval: this kind of fit needs a value of 'area'" in found["note"][2]


def gappy_rows(seed, n):
    """Two columns that matter much, each blank in one row of twenty."""
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.normal(size=n), rng.integers(0, 6, n)
    rows = pd.DataFrame({"x": x, "z": z, "g": np.array(list("abcdef"))[g]})
    rows["y"] = 2 * x + z + g + rng.normal(0, 0.5, n)
    return rows.assign(x=rows.x.mask(rng.random(n) < 0.05), g=rows.g.mask(rng.random(n) < 0.05))


@pytest.mark.parametrize("options", [{}, {"spread": "~ z"}, {"penalty": lineal.Lasso()}, "search"])
def test_coverage_where_the_training_rows_had_gaps_too(options, tmp_path):
    rows, new = gappy_rows(0, 3000), gappy_rows(1, 20_000)
    if options == "search":
        model = lineal.search(rows, "y")
    else:
        model = lineal.fit(rows, "y ~ x + z + g", missing="impute", **options)
    found = model.intervals(new)
    covered = new.y.between(found["lower"].to_numpy(), found["upper"].to_numpy())
    for name in ("x", "g"):
        assert covered[new[name].isna()].mean() > 0.93, name
    assert covered[new.x.isna()].mean() < 0.995
    model.save(tmp_path / "m.json")
    assert lineal.load(tmp_path / "m.json").intervals(new).equals(found)


def test_a_condition_that_a_gap_leaves_undecided_counts_as_its_share(tmp_path):
    both = "renovated > 0 & area > 5"
    formula = f"y ~ I(renovated > 0) + I({both}) + I(g == '0-7')"
    lineal.fit(TRAINING, formula, missing="impute").save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    one, two, label = (TRAINING.eval(each).mean() for each in ("renovated > 0", both, "g == '0-7'"))
    new = {"renovated": [None, None, 0], "area": [6, 4, None], "g": ["0-7", "0-1", None]}
    terms = np.array([[1, one, two, 1], [1, one, 0, 0], [1, 0, 0, label]])
    assert_allclose(model.predict(new), terms @ model.coef)


def test_the_note_gives_the_values_that_were_used():
    rows = {
        "y": [1, 3, 2, 5, 4, 7],
        "x": [0, 0, 0, 0, 3, 6],
        "day": [f"2020-01-0{day}" for day in (1, 3, 2, 2, 1, 3)],
    }
    model = lineal.fit(rows, "y ~ x + I(x > 0) + day", missing="impute")
    assert model.intervals({"x": [None, 3], "day": ["2020-01-01", None]})["note"].to_list() == [
        "imputed a missing value in 'x' (took 1.5, and took 0.333 for x > 0)",
        "imputed a missing value in 'day' (took 2020-01-02)",
    ]


def related_rows(seed, n):
    """A number and two labels that all go together."""
    rng = np.random.default_rng(seed)
    g, letters = rng.integers(0, 6, n), np.array(list("abcdef"))
    h = np.where(rng.random(n) < 0.9, g, rng.integers(0, 6, n))
    x = 50 + g + rng.normal(0, 0.8, n)
    y = x + g + h + rng.normal(0, 0.5, n)
    return pd.DataFrame({"x": x, "g": letters[g], "h": letters[h], "y": y})


@pytest.mark.parametrize("penalty", [None, lineal.Ridge()])
@pytest.mark.parametrize("share", [0, 0.01])
def test_coverage_with_gaps_in_related_columns(penalty, share):
    rows, new = related_rows(0, 3000), related_rows(1, 3000)
    blank = np.random.default_rng(2).random(rows.shape) < [share, share, share, 0]
    model = lineal.fit(rows.mask(blank), "y ~ x + g + h", missing="impute", penalty=penalty)
    for gone in ("xg", "gh", "xgh"):
        found = model.intervals(new.assign(**dict.fromkeys(gone)))
        assert new.y.between(*found.select("lower", "upper").to_numpy().T).mean() > 0.94, gone


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + x + g"])
def test_a_row_that_lacks_everything_has_the_scatter_of_the_target(formula):
    rows = related_rows(0, 3000)
    found = lineal.fit(rows, formula, missing="impute").intervals({"x": None, "g": None})
    assert found["prediction"][0] == pytest.approx(rows.y.mean())
    assert found["upper"][0] - rows.y.mean() == pytest.approx(1.96 * rows.y.std(), rel=5e-3)


def test_the_allowance_does_not_depend_on_how_a_formula_is_written():
    rows, new = related_rows(0, 3000), {"x": None, "g": None, "h": ["a", "c"]}
    first, *others = (
        lineal.fit(rows, f"y ~ {cells} + x", missing="impute").intervals(new)["upper"]
        for cells in ("g * h", "g / h", "g:h", "0 + g:h")
    )
    assert first.is_finite().all()
    assert_allclose(others, [first] * 3)
