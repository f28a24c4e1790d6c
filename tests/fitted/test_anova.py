"""The three types of ANOVA table, against comparisons of models that patsy builds."""

import json
import re

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import lineal
from lineal.cli.commands import app


@pytest.fixture(scope="module")
def d():
    rng = np.random.default_rng(0)
    levels = {"a": list("pqrr"), "b": list("uvw"), "c": list("mn")}
    columns = {name: rng.choice(each, 200) for name, each in levels.items()}
    x, y = rng.normal(1, size=(2, 200))
    return pd.DataFrame(columns | {"x": x, "y": y, "w": rng.uniform(0.5, 2, 200)})


def summed(terms):
    return re.sub(r"\b([abc])\b", r"C(\1, Sum)", terms)


def compared(d, terms, names, kind):
    """Yields the rank and the sum of squares that each term adds."""
    coded = summed if kind == 3 else str
    matrix, root = patsy.dmatrix(coded(terms), d), np.sqrt(d.w.to_numpy())
    slices = matrix.design_info.term_name_slices
    spans = {frozenset(name.split(":")): np.r_[span] for name, span in slices.items()}

    def fit(chosen):
        X, y = matrix[:, [i for key in chosen for i in spans[key]]] * root[:, None], d.y * root
        coef, _, rank, _ = np.linalg.lstsq(X, y, rcond=1e-10)
        return np.array([rank, -((y - X @ coef) ** 2).sum()])

    keys = [frozenset(coded(name).split(":")) for name in names]
    for place, key in enumerate(keys):
        left_out = [keys[place:], [other for other in keys if key <= other], [key]][kind - 1]
        others = [other for other in spans if other not in left_out]
        yield fit([*others, key]) - fit(others)


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize("empty", [False, True])
@pytest.mark.parametrize("terms", ["a * b", "a * b * c", "a * b * x", "0 + a * b", "a / b + x"])
def test_unbalanced_weighted_tables(d, terms, empty, kind):
    data = d[(d.a != "p") | (d.b != "u")] if empty else d
    model = lineal.fit(data, f"y ~ {terms}", weights="w")
    table = model.term_tests(type=kind)
    df, sums = np.transpose(list(compared(data, terms, table["term"], kind)))
    assert table["df"].to_list() == df.tolist()
    assert_allclose(table["sum_sq"], sums, rtol=1e-8, atol=1e-10)
    assert_allclose(table["f"], sums / np.where(df, df, np.nan) / model.sigma**2, rtol=1e-8)
    if empty and kind == 3 and terms == "a * b":
        assert "1 of its 2 contrasts" in table["note"][0]


def test_robust_tests_ignore_baselines_and_have_no_sums(d):
    expected = anova_lm(smf.ols(summed("y ~ a * b"), d).fit(), typ=3, robust="hc3").F[1:-1]
    for level in "pr":
        table = lineal.fit(d, f"y ~ factor(a, ref='{level}') * b", se="hc3").term_tests(3)
        assert_allclose(table["f"], expected, rtol=1e-9)
        assert table["sum_sq"].is_nan().all() and "HC3" in table["note"][0]


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_absorbed_effects_come_first(d, kind):
    within, whole = (lineal.fit(d, f).term_tests(kind) for f in ("y ~ a * b | c", "y ~ c + a * b"))
    assert_allclose(within.select("sum_sq", "f"), whole.select("sum_sq", "f")[1:], rtol=1e-9)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_a_saturated_fit_has_sums_and_no_tests(kind):
    data = {"a": list("ppqq"), "b": list("uvuv"), "y": [1, 2, 4, 9]}
    table = lineal.fit(data, "y ~ a * b").term_tests(kind)
    assert_allclose(table["sum_sq"], [25, 9, 4])
    assert table["f"].is_nan().all()


@pytest.mark.parametrize("kind", [0, 4, "III", True, None])
def test_other_types_are_refused(d, kind):
    with pytest.raises(lineal.LinealError, match="1, 2 or 3"):
        lineal.fit(d, "y ~ a").term_tests(kind)


def test_the_commands_table_ends_with_the_residuals(d, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["test", path, *arguments], catch_exceptions=False).stdout

    lineal.fit(d, "y ~ a * b").save(path := str(tmp_path / "m.json"))
    expected = anova_lm(smf.ols("y ~ a * b", d).fit())
    rows = [line.split() for line in run("--type", "1").splitlines()[2:]]
    assert [row[0] for row in rows] == ["a", "b", "a:b", "Residuals"]
    assert_allclose(np.double([row[1:3] for row in rows]), expected[["df", "sum_sq"]], rtol=1e-3)
    found = json.loads(run("--type", "1", "--json"))
    assert_allclose([*found["sum_sq"], found["residuals"]["sum_sq"]], expected.sum_sq)
    assert json.loads(run("a[q] = 0", "--json"))["p"] == pytest.approx(lineal.load(path)["a[q]"].p)
    with pytest.raises(lineal.LinealError, match="--type"):
        run("a[q] = 0", "--type", "3")
    lineal.fit(d, "y ~ a * b", cluster=np.arange(200) % 40).save(path)
    text = run()
    assert "Sum sq" not in text and text.count("Wald") == 1 and "39 degrees" in text
