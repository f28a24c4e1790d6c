"""Row measures, collinearity and the noise's tests against statsmodels; findings by design."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson, jarque_bera

import lineal


def table(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(1, 5, rows), rng.normal(100, 2, rows)
    g, e = rng.choice(list("pqrs"), rows), rng.normal(size=rows)
    mean = 20 + 3 * a + 0.1 * b + (g == "q")
    w = rng.uniform(0.2, 4, rows)
    return pd.DataFrame({"a": a, "b": b, "g": g, "w": w, "e": e, "mean": mean, "y": mean + e})


def expected_tests(residuals, X):
    bp, jb = het_breuschpagan(residuals, X, robust=True), jarque_bera(residuals)
    return [bp[0], jb[0], durbin_watson(residuals)], [bp[1], jb[1]]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("formula", ["y ~ a + b + g", "y ~ a * g + b", "y ~ 0 + a + b"])
def test_against_statsmodels(formula, weighted):
    data = table()
    model = lineal.fit(data, formula, weights="w" if weighted else None)
    theirs = smf.wls(formula, data, weights=data.w if weighted else 1.0).fit()
    influence = sm.OLS(theirs.model.wendog, theirs.model.wexog).fit().get_influence()
    with warnings.catch_warnings(action="error"):
        rows, checks = model.diagnostics(data), model.check(data)
    assert_allclose(rows["fitted"], theirs.fittedvalues, rtol=1e-10)
    assert_allclose(rows["residual"], theirs.resid, atol=1e-9)
    assert_allclose(rows["leverage"], influence.hat_matrix_diag, rtol=1e-9)
    assert_allclose(rows["studentized"], influence.resid_studentized_external, atol=1e-9)
    assert_allclose(rows["cooks_distance"], influence.cooks_distance[0], atol=1e-10)
    statistics, p = expected_tests(theirs.wresid, sm.add_constant(theirs.model.exog))
    assert_allclose(checks.tests["statistic"], statistics, rtol=1e-8)
    assert_allclose(checks.tests["p"][:2], p, rtol=1e-8)
    X = theirs.model.wexog
    assert model.condition_number == pytest.approx(np.linalg.cond(X / np.linalg.norm(X, axis=0)))


def test_every_source_and_many_blocks_agree(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(150_000, 3))
    y = X @ [1, 2, 3] + rng.standard_t(9, len(X))
    frame = pd.DataFrame(X, columns=["x1", "x2", "x3"]).assign(y=y)
    frame.to_parquet(tmp_path / "rows.parquet")
    model = lineal.fit(X, y)
    expected, _ = expected_tests(y - model.predict(X), sm.add_constant(X))
    sources = [(X, y), (sparse.csr_array(X), y), (frame, None), (tmp_path / "rows.parquet", None)]
    for data, target in sources:
        assert_allclose(model.check(data, target).tests["statistic"], expected, rtol=1e-8)
        assert model.diagnostics(data, target)["leverage"].sum() == pytest.approx(4)
    drawn = []
    for threads in "13":
        monkeypatch.setenv("LINEAL_THREADS", threads)
        drawn.append(lineal.plot_residuals(model, X, y).axes[0].collections[0].get_offsets())
    assert np.array_equal(*drawn)


def test_unusable_rows_are_nan_and_the_rest_unchanged():
    data = table(60)
    data.loc[3, "a"], data.loc[7, "y"], data.loc[9, "w"] = np.nan, np.nan, 0
    model = lineal.fit(data, "log(y) ~ a + g", weights="w")
    rows = model.diagnostics(data).to_numpy()
    assert np.isnan(rows[[3, 7, 9]]).all()
    rest = data.drop(index=[3, 7, 9])
    given = model.diagnostics(rest[["a", "g"]], rest.y.to_numpy(), weights=rest.w.to_numpy())
    assert_allclose(np.delete(rows, [3, 7, 9], axis=0), given.to_numpy(), equal_nan=False)


def test_undefined_values_are_nan():
    data = table(40)
    data.loc[5, "g"] = "alone"
    row = lineal.fit(data, "y ~ a + g").diagnostics(data).row(5, named=True)
    assert row["leverage"] == 1
    assert np.isnan([row["studentized"], row["cooks_distance"]]).all()

    exact = lineal.fit(data, "mean ~ a + b + I(a + b) + I(y - e - 3 * a)")
    checks = exact.check(data)
    assert checks.tests["note"].to_list() == ["the fit is exact"] * 3
    assert exact.diagnostics(data)["studentized"].is_nan().all()
    assert exact.vif()["vif"].is_nan().to_list() == [False, False, True, False]


def test_sgd_has_tests_but_no_leverage():
    data = table()
    model = lineal.fit(data, "y ~ a + b + g", solver=lineal.SGD())
    rows, checks = model.diagnostics(data), model.check(data)
    assert rows["leverage"].is_nan().all()
    assert model.vif()["vif"].is_nan().all()
    expected, _ = expected_tests(rows["residual"].to_numpy(), smf.ols("y~a+b+g", data).exog)
    assert_allclose(checks.tests["statistic"], expected, rtol=1e-8)
    assert checks.notes == [
        "Influence and collinearity went unchecked: a fit by SGD has no leverage."
    ]


def test_other_data_is_warned_of():
    model = lineal.fit(table(), "y ~ a")
    with pytest.warns(lineal.LinealWarning, match="100 usable rows, and the fit had 300"):
        model.diagnostics(table(100))
    noisier = table(seed=1).eval("y = mean + 4 * e")
    checks = model.check(noisier)
    assert "times those on the rows" in checks.findings[0] and "residuals differ" in checks.notes[0]


def test_refusals():
    data = table(30)
    model, X = lineal.fit(data, "y ~ a"), data[["a"]].to_numpy()
    for call, message in [
        (lambda: model.check(data[["a"]]), "no column 'y'"),
        (lambda: model.check(data, weights="w"), "without weights"),
        (lambda: model.check(data.assign(a=np.nan)), "nothing to check"),
        (lambda: model.check(data[:0]), "nothing to check"),
        (lambda: model.diagnostics(data, data.y[:5]), "one value for each row"),
        (lambda: lineal.fit(X, data.y).diagnostics(X), "need the target"),
        (lambda: lineal.fit(X, data.y, weights=data.w).check(X, data.y), "with weights"),
        (lambda: lineal.fit(data, "y ~ a", weights=data.w).check(data), "with weights"),
        (lambda: lineal.fit(data, "I(y / b) ~ a").check(data, data.y), "several columns"),
    ]:
        with pytest.raises(lineal.LinealError, match=message):
            call()


def test_variance_inflation():
    data = table().eval("c = a + 0.1 * e")
    X = smf.ols("y ~ g + a + b + c", data).exog
    found = lineal.fit(data, "y ~ g + a + b + c").vif()
    assert found["term"].to_list() == ["g[q]", "g[r]", "g[s]", "a", "b", "c"]
    assert_allclose(found["vif"], [variance_inflation_factor(X, j) for j in range(1, 7)])
    far = lineal.fit(data.eval("b = (b + 1e8) * 1e100"), "y ~ g + a + b + c").vif()
    assert_allclose(far["vif"], found["vif"], rtol=1e-6)
    assert lineal.fit(data, "y ~ 1").vif().is_empty()


def faulty(fault):
    data, rng = table(1500), np.random.default_rng(5)
    noise = {
        "funnel": data.e * data.a,
        "level": data.e * np.where(data.g == "r", 3, 1),
        "curve": data.e + 0.5 * (data.a - 3) ** 2,
        "tails": rng.standard_t(3, 1500),
        "skew": rng.exponential(size=1500),
        "groups": 0.2 * data.e + rng.choice([-1, 1], 1500),
        "serial": data.e.rolling(3, min_periods=1).sum(),
    }[fault]
    return data.assign(y=data["mean"] + noise)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("funnel", ["spread grows with the prediction", "log(y)", "hc3"]),
        ("level", ["spread differs with 'g'", "as large in 'r'"]),
        ("curve", ["curve along 'a'", "ns(a, df=4)"]),
        ("tails", ["Large errors are more common", "huber"]),
        ("skew", ["skewed", "above"]),
        ("groups", ["two groups"]),
        ("serial", ["neighbouring rows are correlated (0.6", "--cluster"]),
    ],
)
def test_each_fault_is_found_first(fault, words):
    data = faulty(fault)
    checks = lineal.fit(data, "y ~ a + b + g").check(data)
    assert all(word in checks.findings[0] for word in words), checks
    assert words[0] in " ".join(repr(checks).split())


def test_a_remedy_in_use_is_not_offered():
    def said(fault, formula="y ~ a + b + g", **options):
        data = faulty(fault)
        return " ".join(lineal.fit(data, formula, **options).check(data).findings)

    assert "already allow" in said("funnel", se="hc3")
    assert "hc3" not in said("funnel", se="hc3")
    assert "log(" not in said("funnel", "log(y) ~ a + b + g")
    assert "huber" not in said("tails", noise="huber")
    clustered = said("serial", cluster=np.arange(1500) // 10)
    assert "--cluster" not in clustered.replace("in place of cluster= (--cluster)", "")
    assert said("curve", "y ~ ns(a, df=4) + b + g") == ""


def test_an_influential_row_is_named_by_its_line(tmp_path):
    data = table(200)
    data.loc[10, "y"], data.loc[50, "a"] = np.nan, 60
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    findings = lineal.fit(path, "y ~ a + b").check(path).findings
    assert any("One row moves" in text and "rows.csv, line 52." in text for text in findings)


def test_collinearity_is_found_unless_it_is_structure():
    data = table().assign(c=lambda d: d.a + 0.02 * d.w)
    (finding,) = lineal.fit(data, "y ~ a + b + c + g").check(data).findings
    assert "nearly repeat a and c" in finding or "nearly repeat c and a" in finding
    model = lineal.fit(data, "y ~ a * b + I(b^2) + g * b")
    assert model.vif()["vif"].max() > 1000
    assert model.check(data).findings == []


@pytest.mark.parametrize("rows", [25, 100, 1000])
def test_clean_data_rarely_has_a_finding(rows):
    tables = [table(rows, seed) for seed in range(50)]
    tables = [t for t in tables if t.g.value_counts().min() > 1]  # or a row has leverage 1
    assert sum(bool(lineal.fit(t, "y ~ a + b + g").check(t).findings) for t in tables) <= 2


def test_trivial_faults_in_a_million_rows_are_not_findings(monkeypatch):
    monkeypatch.setenv("LINEAL_THREADS", "2")
    rng = np.random.default_rng(2)
    X, noise = rng.normal(size=(1_000_000, 2)), rng.standard_t(30, 1_000_000)
    noise = (noise + 0.02 * np.roll(noise, 1)) * (1 + 0.02 * X[:, 0])
    y = X @ [1, 2] + 0.02 * X[:, 1] ** 2 + noise
    checks = lineal.fit(X, y).check(X, y)
    assert checks.tests["p"].max() < 1e-10
    assert checks.findings == []


def test_a_chance_contrast_among_many_levels_is_not_a_finding():
    rng = np.random.default_rng(4)
    x, k = rng.normal(size=200_000), rng.integers(80, size=200_000)
    data = {"x": x, "k": k, "y": x + rng.normal(size=200_000) * (1 + 0.05 * x)}
    checks = lineal.fit(data, "y ~ x + factor(k)").check(data)
    assert checks.tests["p"][0] < 1e-10
    assert checks.findings == []


def test_memory_does_not_grow_with_the_rows(monkeypatch, tune):
    monkeypatch.setenv("LINEAL_THREADS", "1")
    tune(block_rows=10_000)
    X, y = lineal.synthetic_data([1, 2], 3, n=1_000_000, noise=1, seed=0)
    model = lineal.fit(X, y)
    model.check(X[:100], y[:100])  # imports
    tracemalloc.start()
    model.check(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes


@pytest.mark.parametrize("target", ["y", "log(y)"])
def test_intervals_cover_what_they_promise(target):
    rng, single, mean = np.random.default_rng(3), [], []
    undo = np.exp if target == "log(y)" else np.asarray
    for _ in range(600):
        x = rng.uniform(0, 2, 70)
        y = undo(1 + x + 0.3 * rng.normal(size=70))
        limits = lineal.fit({"x": x[:30], "y": y[:30]}, f"{target} ~ x").intervals({"x": x[30:]})
        lower, upper, low, high = limits.select("lower", "upper", "^mean_.*$").to_numpy().T
        truth = undo(1 + x[30:] + (0.3**2 / 2 if target == "log(y)" else 0))
        single.append((lower <= y[30:]) & (y[30:] <= upper))
        mean.append((low <= truth) & (truth <= high))
    assert np.mean(single) == pytest.approx(0.95, abs=0.007)
    assert np.mean(mean) == pytest.approx(0.95, abs=0.02)


def findings_of(data, formula, **options):
    return " ".join(lineal.fit(data, formula, **options).check(data).findings)


def test_a_target_that_stops_at_a_limit():
    data = table(1000)
    capped = data.assign(y=data.y.clip(upper=44))
    assert "highest value, 44." in findings_of(capped, "log(y) ~ a + b + g")
    assert "lowest value, 0." in findings_of(data.assign(y=(data.y - 36).clip(0)), "y ~ a")
    counts = np.random.default_rng(0).geometric(0.05, 1000)
    for target in (data.y, data.y.round(), counts):
        assert "a limit" not in findings_of(data.assign(y=target), "y ~ a + b + g")


def test_a_curve_replaces_its_column_and_codes_need_a_factor():
    data = table(1000).assign(zone=98000 + np.arange(1000) % 20)
    said = findings_of(data.assign(y=data.e + (data.zone - 98010) ** 2), "y ~ zone")
    assert "in place of zone" in said and "factor(zone)" in said
    said = findings_of(data.assign(y=data.e + (data.a - 3) ** 2), "y ~ log(a)")
    assert "in place of log(a)" in said and "factor" not in said


def test_advice_names_the_option_that_it_excludes():
    data = table(1000).assign(y=np.random.default_rng(0).laplace(size=1000))
    assert "in place of se= (--se)" in findings_of(data, "y ~ a", se="hc3")


def test_an_influential_row_of_a_frame_is_named_plainly():
    data = table()
    data.loc[7, ["a", "y"]] = 30, 0
    assert "): row 7 (counting from 0)." in findings_of(data, "y ~ a")
