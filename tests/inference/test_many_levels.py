"""Robust errors with many levels or many clusters, which take ways of their own."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from exact import exact_robust_errors, with_ones
from numpy.testing import assert_allclose

import lineal
from lineal.inference import sandwich

KINDS = ["hc0", "hc1", "hc2", "hc3", "cluster"]


def options(kind):
    return {"cluster": "firm"} if kind == "cluster" else {"se": kind}


def make(rows, levels, firms=12, seed=0):
    rng = np.random.default_rng(seed)
    g, (a, b) = rng.permutation(rows) % levels, rng.normal(size=(2, rows))
    d = pd.DataFrame({"a": a + g % 7, "b": b, "g": [f"g{i:03}" for i in g]})
    d = d.assign(h=rng.choice(["p", "q"], rows), firm=rng.integers(0, firms, rows))
    noise = rng.normal(size=rows) * np.exp(b / 2)
    return d.assign(y=a + np.sin(g) + noise, w=rng.uniform(0.2, 3, rows))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("close", [False, True])  # a close fit takes the precise passes
@pytest.mark.parametrize("formula", ["g", "0 + g + a", "0 + h + g", "g * b + a", "0 + g:h + a"])
def test_any_coding_of_the_largest_category_keeps_its_digits(formula, close, kind, tmp_path, tune):
    tune(least_levels=2, piece_bytes=1500)
    d = make(64, 4)
    d["y"] += 1e9 * close * (d.g == "g002")
    d.to_csv(tmp_path / "d.csv", index=False)
    model = lineal.fit(tmp_path / "d.csv", f"y ~ {formula}", weights="w", **options(kind))
    known = {"Intercept": np.ones(64), "a": d.a, "b": d.b}
    known |= {f"{name}[{level}]": d[name] == level for name in "gh" for level in set(d[name])}
    X = np.array([np.prod([known[p] for p in term.split(":")], axis=0) for term in model.terms]).T
    assert_allclose(model.se, exact_robust_errors(X, d.y, kind, d.w, d.firm), rtol=1e-12)


@pytest.mark.parametrize("kind", ["hc0", "hc3", "cluster"])
@pytest.mark.parametrize("gap", [1.0, 1e-2, 1e-9])
def test_near_copies_aliases_and_high_leverage_beside_levels(gap, kind, tune):
    tune(least_levels=2)
    d = make(64, 6).assign(region=lambda d: d.g < "g002")
    d = d.assign(a=d.a + 100, b=d.a + 100 + gap * d.b, y=d.y + 1e8 * d.region)
    d.loc[3, "w"] = 1e5
    model = lineal.fit(d, "y ~ a + b + region + g", weights="w", **options(kind))
    X = with_ones(np.column_stack([d.a, d.b, pd.get_dummies(d.g, drop_first=True)]))
    exact = exact_robust_errors(X, d.y, kind, d.w, d.firm)
    assert_allclose(model.se, np.insert(exact, 3, np.nan), rtol=1e-10)


@pytest.mark.parametrize("kind", ["hc1", "hc3", "cluster"])
def test_hundreds_of_levels_agree_with_statsmodels(kind, tmp_path):
    d = make(3000, 420, firms=900)
    more = {"cov_kwds": {"groups": d.firm}} if kind == "cluster" else {}
    expected = smf.ols("y ~ g + a + b", d).fit(cov_type=kind, **more)
    model = lineal.fit(d, "y ~ g + a + I(2 * a) + b", **options(kind))
    assert_allclose(np.delete(model.se, -2), expected.bse, rtol=1e-10)
    assert_allclose(model.f_statistic, expected.fvalue, rtol=1e-9)
    assert_allclose(model.term_tests()["f"][0], expected.f_test(np.eye(422)[1:420]).fvalue)
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert loaded.table().equals(model.table()) and loaded.f_test == model.f_test


@pytest.mark.parametrize("kind", ["hc0", "hc3"])
@pytest.mark.parametrize("name", ["z", "A"])  # the latter makes a lone row the baseline
def test_levels_of_one_row_take_no_precise_pass(name, kind, monkeypatch):
    monkeypatch.delattr(sandwich, "PreciseScores")
    d = make(2450, 40)
    d.loc[2000:, "g"] = [f"{name}{i}" for i in range(450)]
    model = lineal.fit(d, "y ~ a + b + g", se=kind)
    expected = smf.ols("y ~ a + b + g", d[:2000]).fit(cov_type=kind).bse
    assert_allclose(model.se[1:3], expected[["a", "b"]], rtol=1e-10)
    assert np.isnan(model.se).sum() == {"hc0": 0, "hc3": 450 if name == "z" else 490}[kind]
    assert ("singular" if kind == "hc0" else "leverage 1") in model.f_test.note
    assert "450 rows of leverage 1" in model.notes[0]


def test_a_large_singular_covariance_has_no_f():
    d = make(1500, 420, firms=900)
    d.loc[d.g.isin(["g005", "g006"]), "firm"] = 0
    assert "singular" in lineal.fit(d, "y ~ a + g", cluster="firm").f_test.note


def clustered_by_hand(x, y, firm):
    X, count = with_ones(x), firm.max() + 1
    pulls = X @ np.linalg.inv(X.T @ X)
    scores = pulls * (y - X @ (y @ pulls))[:, None]
    squares = [np.sum(np.bincount(firm, column) ** 2) for column in scores.T]
    return np.sqrt(np.multiply(squares, count / (count - 1) * (len(y) - 1) / (len(y) - 2)))


@pytest.mark.parametrize("label", [lambda f: f, lambda f: f * 1009, lambda f: f / 4, "f{}".format])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("source", ["array", "categorical", "file"])
def test_more_clusters_than_a_block_has_rows(source, shuffled, label, tmp_path, tune):
    tune(block_rows=100, piece_bytes=3000, compiled_cells=1000 if shuffled else 10**9)
    rng = np.random.default_rng(1)
    firm = (rng.permutation(3000) if shuffled else np.arange(3000)) // 3
    x, y = rng.normal(size=(2, 3000)) + rng.normal(size=1000)[firm]
    d = pd.DataFrame({"x": x, "y": y, "firm": [label(f) for f in firm]})
    if source == "array":
        model = lineal.fit(x[:, None], y, cluster=d.firm.to_numpy())
    else:
        d.to_csv(tmp_path / "d.csv", index=False)
        data = tmp_path / "d.csv" if source == "file" else d.astype({"firm": "category"})
        model = lineal.fit(data, "y ~ x", cluster="firm")
    assert model.df_tests == 999
    assert_allclose(model.se, clustered_by_hand(x, y, firm), rtol=1e-11)


def test_clusters_have_no_limit_of_a_million():
    rng = np.random.default_rng(2)
    firm = rng.permutation(1_300_000) % 1_200_000
    x, y = rng.normal(size=(2, len(firm)))
    model = lineal.fit(pl.DataFrame({"x": x, "y": y, "firm": firm}), "y ~ x", cluster="firm")
    assert_allclose(model.se, clustered_by_hand(x, y, firm), rtol=1e-11)


def test_unused_categories_and_gaps_are_no_clusters():
    d = make(300, 5, firms=40)
    names = [f"f{i}" for i in range(60_000)]
    firms = pd.Categorical.from_codes(np.where(d.index % 50, d.firm * 1400, -1), names)
    model = lineal.fit(d.assign(firm=firms), "y ~ a", cluster="firm")
    expected = lineal.fit(d[d.index % 50 > 0], "y ~ a", cluster="firm")
    assert model.df_tests == 39
    assert_allclose(model.se, expected.se, rtol=1e-12)
