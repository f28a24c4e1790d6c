"""Average effects, interactions and the ranking of terms, in the report, plots and summary."""

import base64
import html
import re
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.notes import Unavailable
from lineal.report.page import write_report
from lineal.report.plots import plot_importance


def wages(rows=400):
    rng = np.random.default_rng(0)
    female, married = rng.integers(2, size=(2, rows))
    exper, educ, kids = (
        rng.uniform(0, 40, rows),
        rng.integers(5, 21, rows),
        rng.integers(4, size=rows),
    )
    log = 0.08 * educ + 0.04 * exper - 0.0006 * exper**2 + 0.25 * married - 0.35 * female * married
    wage = np.exp(log + rng.normal(0, 0.1, rows))
    names = ["wage", "female", "married", "exper", "educ", "kids"]
    return pl.DataFrame(dict(zip(names, (wage, female, married, exper, educ, kids), strict=True)))


def wide(rows=300, columns=250):
    """The last column matters most, and has the smallest coefficient."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns))
    y = X[:, :60] @ np.linspace(1, 0.5, 60) + 9 * X[:, -1] + rng.normal(size=rows)
    X[:, -1] *= 1000
    return X, y


def text_of(path):
    body = path.read_text(encoding="utf-8").partition("<body>")[2]
    return html.unescape(re.sub(r"(\s*<[^>]*>\s*)+", "|", body))


def report(tmp_path, formula, data=None, **options):
    data = wages() if data is None else data
    (model := lineal.fit(data, formula, **options)).report(data, tmp_path / "r.html")
    return model, text_of(tmp_path / "r.html")


def percent(text, words):
    return float(re.search(rf"{words}(\|[^|]*){{3}}\|([^|%]*)%", text)[2].replace("−", "-"))


def test_an_interaction_is_given_for_each_group(tmp_path):
    model, text = report(tmp_path, "log(wage) ~ educ + exper + I(exper^2) + female * married")
    coef = dict(zip(model.terms, model.coef, strict=True))
    men, women = coef["married"], coef["married"] + coef["female:married"]
    for female, size in enumerate([men, women]):
        found = percent(text, rf"\|married\|[^|]*where female is {female}")
        assert found == pytest.approx(100 * np.expm1(size), rel=5e-3)
    tangled = "exper, I(exper^2), female, married and female:married"
    assert f"The coefficients of {tangled} work together" in text
    assert "Each other coefficient is how much" in text
    assert f"educ = {int(wages()['educ'].median())}" in text


def test_the_effects_are_of_the_rows_that_the_fit_used(tmp_path):
    data = wages().with_columns(k=1 + 3 * (pl.col("exper") > 20))
    model, text = report(tmp_path, "wage ~ exper + I(exper^2)", data, counts="k", where="kids > 0")
    used = data.filter(pl.col("kids") > 0)
    slope = model.coef[1] + 2 * model.coef[2] * np.average(used["exper"], weights=used["k"])
    assert f"|exper|per unit|+{slope:#.3g}|" in text


@pytest.mark.parametrize("as_array", [False, True])
def test_the_average_is_weighted_as_the_fit_was(as_array, tmp_path):
    data = wages().with_columns(w=1 + pl.col("exper"))
    weights = data["w"].to_numpy() if as_array else None
    model = lineal.fit(data, "wage ~ exper + I(exper^2)", weights=weights if as_array else "w")
    model.report(data, tmp_path / "r.html", weights=weights)
    slope = model.coef[1] + 2 * model.coef[2] * np.average(data["exper"], weights=data["w"])
    assert f"|exper|per unit|{slope:+#.3g}|".replace("-", "−") in text_of(tmp_path / "r.html")


def test_a_square_has_its_average_slope_and_no_reading_by_the_unit(tmp_path):
    model, text = report(tmp_path, "wage ~ exper + I(exper^2)")
    slope = model.coef[1] + 2 * model.coef[2] * wages()["exper"].mean()
    assert f"|exper|per unit|+{slope:#.3g}|" in text
    assert "stay put" not in text


def test_a_slope_is_given_at_three_values_of_a_number(tmp_path):
    model, text = report(tmp_path, "wage ~ exper * educ")
    found = re.findall(r"\|exper\|per unit, with educ set to (\d+)\|\+([\d.]+)", text)
    educ, slopes = np.array(found, float).T
    assert len(educ) == 3
    assert_allclose(slopes, model.coef[1] + model.coef[3] * educ, rtol=5e-3)


@pytest.mark.parametrize(("by", "lines"), [("female", 2), ("educ", 3)])
def test_a_line_for_each_level_of_what_interacts(by, lines):
    data = wages()
    model = lineal.fit(data, f"log(wage) ~ exper * {by} + kids")
    figure = lineal.plot_effects(model, data, columns="exper")
    (axes,) = figure.axes
    labels = [label.get_text() for label in axes.get_legend().get_texts()]
    assert len(labels) == lines and axes.get_legend().get_title().get_text() == by
    kids = int(re.fullmatch(r"Held fixed, .*: kids = (\d)\.", figure.get_supxlabel())[1])
    for line, label in zip(axes.lines, labels, strict=False):
        x, y = line.get_data()
        rows = {"exper": x, by: np.full(len(x), float(label)), "kids": np.full(len(x), kids)}
        assert_allclose(y, model.predict(rows))


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("married", "married"),
        ("I(kids > 1)", "kids"),
        ("factor(kids)", "kids"),
        ("factor(kids > 1)", "kids"),
        ("I(educ == 12)", "educ"),
    ],
)
def test_no_curve_passes_between_values_that_have_nothing_between_them(term, column):
    data = wages()
    (axes,) = lineal.plot_effects(lineal.fit(data, f"wage ~ {term}"), data).axes
    assert {line.get_linestyle() for line in axes.lines} == {"None"}
    assert len(axes.lines[0].get_xdata()) == data[column].n_unique()


def listed_terms(model):
    return re.findall(r"^(\S+)  ", str(model).split("\n\n")[1], re.MULTILINE)[1:]


@pytest.mark.parametrize(
    "options", [{}, {"penalty": lineal.Lasso(0.2)}, {"solver": lineal.SGD()}, {"noise": "huber"}]
)
@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
def test_a_long_summary_starts_with_the_strongest_term_whatever_its_units(options):
    model = lineal.fit(*wide(600), **options)
    assert listed_terms(model)[:2] == ["Intercept", "x250"]
    assert len(listed_terms(model)) <= 43
    assert model.summary(all_levels=True).count("\nx") == 250
    assert lineal.plot_coefficients(model).axes[0].get_yticklabels()[0].get_text() == "x250"


def test_the_ranking_is_by_the_spread_of_each_terms_part():
    X, y = wide()
    model = lineal.fit(X + 50, y)
    order = np.argsort(-np.abs(model.coef[1:]) * X.std(axis=0))[:40]
    assert listed_terms(model)[1:41] == [f"x{j + 1}" for j in order]


def test_a_lasso_ranks_computed_terms_unless_it_is_short():
    data = wages().with_columns(y=pl.col("exper") / 40 + 5 * pl.col("educ").log())
    formula, lasso = "y ~ kids + I(exper / 1e6) + log(educ)", lineal.Lasso(0.05)
    short = lineal.fit(data, formula, penalty=lasso)
    assert listed_terms(short) == short.terms and "all_levels" not in str(short)
    noise = {f"n{j}": x for j, x in enumerate(np.random.default_rng(2).normal(size=(18, 400)))}
    model = lineal.fit(data.with_columns(**noise), " + ".join([formula, *noise]), penalty=lasso)
    assert listed_terms(model) == ["Intercept", "log(educ)", "I(exper/1000000)", "..."]
    assert "19 terms at 0" in str(model)


def test_a_wide_lasso_folds_its_zeros_and_leads_with_a_plot(tmp_path):
    X, y = wide()
    (model := lineal.fit(X, y, penalty=lineal.Lasso(0.2))).report(X, tmp_path / "r.html", y)
    source, text = (tmp_path / "r.html").read_text(encoding="utf-8"), text_of(tmp_path / "r.html")
    zeros = int(np.sum(model.coef == 0))
    assert source.index('alt="What matters"') < source.index("<h2>")
    assert f"|{zeros} terms at 0|" in text and "|0|" not in text
    assert re.search(r"\|Intercept\|[^|]*\|x250\|", text)
    assert re.sub("<details>.*?</details>", "", source).count("<tr>") < 60
    axes, table = plot_importance(model, X).axes[0], model.importance(X)[:20]
    assert [label.get_text() for label in axes.get_yticklabels()] == table["column"].to_list()
    assert_allclose([bar.get_width() for bar in axes.patches], table["importance"])
    assert f"{zeros} columns at 0" in axes.get_title("right")


def test_held_out_scores_stand_side_by_side_or_say_why_there_are_none(tmp_path):
    def scores(method, size, forward=None):
        numbers = dict.fromkeys(["rmse", "target_rmse", "target_mae"], size)
        return SimpleNamespace(
            method=method, n=400, r2=0.5, target_r2=0.5, notes=(), forward=forward, **numbers
        )

    data, path = wages(), tmp_path / "r.html"
    model = lineal.fit(data, "wage ~ 1")
    write_report(model, data, path, scores=scores("Shuffled", 77, scores("Forward", 127)))
    assert "|Shuffled|Forward|Root mean square error|77.00|127.0|" in text_of(path)
    write_report(model, data, path, scores=Unavailable("the data can be read only once"))
    assert "no held-out scores: the data can be read only once." in text_of(path)


def test_each_column_comes_once_before_any_group_and_a_narrow_one_has_a_smaller_step(tmp_path):
    data = wages().with_columns(lat=47 + pl.col("exper") / 100)
    model, text = report(tmp_path, "log(wage) ~ lat * female + educ", data)
    first, _, groups = text.partition("|Where columns interact|")
    assert "|educ|per unit|" in first and "where female is" not in first
    assert "|lat|per 0.1, where female is 1|" in groups
    slope = model.effects(data, "lat")["estimate"][0]
    assert f"|lat|per 0.1, over all rows|+{slope / 10:#.3g}|" in first
    share = slope / 10 / model.predict(data).mean()
    assert percent(first, "per 0.1, over all rows") == pytest.approx(100 * share, rel=5e-3)


def test_a_column_is_drawn_although_its_partner_is_absorbed_and_the_partner_is_named():
    data = wages().with_row_index().with_columns(nr=pl.col("index") // 4)
    data = data.with_columns(educ=pl.col("educ").first().over("nr"))
    model = lineal.fit(data, "wage ~ married * educ + exper | nr")
    figure = lineal.plot_effects(model, data)
    panels = {axes.get_title("left"): axes for axes in figure.axes}
    footnote = " ".join(figure.get_supxlabel().split())
    assert set(panels) == {"married", "exper"} and "tied to other columns: nr and educ" in footnote
    educ = int(re.search(r"educ = (\d+)", footnote)[1])
    gap = model["married"].coef + educ * model["married:educ"].coef
    assert_allclose(np.diff(panels["married"].lines[0].get_xdata()), gap)


def test_a_logged_models_headline_error_is_in_the_targets_units(tmp_path):
    data, formula = wages().with_columns(w=1 + pl.col("kids")), "log(wage) ~ educ + exper"
    model, text = report(tmp_path, formula, data, weights="w")
    error = lineal.cross_validate(data, formula, weights="w").target_rmse
    assert f"|Typical error|{error:#.3g}|held out, in wage|" in text
    model.report(data[:99], path := tmp_path / "other.html")
    assert f"|{model.score(data[:99]).rmse:#.3g}|on these rows, in wage|" in text_of(path)
    picture = re.search(r'base64,([^"]*)" alt="Predicted against actual"', path.read_text("utf-8"))
    assert b">Actual wage<" in base64.b64decode(picture[1])


def test_a_pooled_summary_gives_its_held_out_error():
    model = lineal.fit(wages(), "wage ~ educ + factor(kids)", penalty=lineal.Pooling())
    error = float(re.search(r"Held-out RMSE +(\S+)", str(model))[1])
    assert 1 < error / model.score(wages()).rmse < 1.05
