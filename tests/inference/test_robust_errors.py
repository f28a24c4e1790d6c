"""HC0 to HC3 and clustered errors, against statsmodels."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import statsmodels.api as sm
from click.testing import CliRunner
from exact import with_ones
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal.cli.commands import app

FORMULA = "y ~ a + b + kind"
KINDS = ["hc0", "hc1", "hc2", "hc3", "cluster"]


def make(n=240, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    firm = rng.integers(0, 40, n)
    y = 1 + a + 0.1 * b + rng.normal(size=40)[firm] + rng.normal(size=n) * np.exp(a / 2)
    kind, w = rng.choice(list("pqr"), n), rng.uniform(0.2, 3, n)
    return pd.DataFrame({"y": y, "a": a, "b": b, "kind": kind, "firm": firm, "w": w})


def matrix(d):
    return np.column_stack([d.a, d.b, d.kind == "q", d.kind == "r"])


def options(kind, firm="firm"):
    return {"cluster": firm} if kind == "cluster" else {"se": kind}


def reference(d, kind, weights=1.0, X=None):
    model = sm.WLS(d.y.to_numpy(), with_ones(matrix(d) if X is None else X), weights)
    more = {"cov_kwds": {"groups": d.firm.to_numpy()}} if kind == "cluster" else {}
    return model.fit(cov_type=kind, use_t=True, **more)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("source", ["array", "pandas", "file"])
@pytest.mark.parametrize("weighted", [False, True])
def test_errors_carry_through(kind, source, weighted, tmp_path, tune):
    d = make()
    d.loc[::17, "w"] = 0
    used = d[d.w > 0] if weighted else d
    expected = reference(used, kind, used.w.to_numpy() if weighted else 1.0)
    if source == "array":
        new, weights = matrix(used), d.w if weighted else None
        model = lineal.fit(matrix(d), d.y, weights=weights, **options(kind, d.firm))
    else:
        tune(piece_bytes=2000)
        d.to_csv(tmp_path / "d.csv", index=False)
        new, data = used, d if source == "pandas" else tmp_path / "d.csv"
        model = lineal.fit(data, FORMULA, weights="w" if weighted else None, **options(kind))
    assert_allclose(model.se, expected.bse, rtol=1e-10)
    assert_allclose(model.p_values, expected.pvalues, rtol=1e-8)
    assert_allclose(np.transpose(model.limits(0.9)), expected.conf_int(0.1), rtol=1e-9)
    assert_allclose([model.f_statistic, model.f_p_value], [expected.fvalue, expected.f_pvalue])
    X = with_ones(matrix(used))
    limits = model.intervals(new).select("mean_lower", "mean_upper").to_numpy()
    assert_allclose(limits, expected.t_test(X).conf_int(), atol=1e-10)


@pytest.mark.parametrize("label", [lambda f: f"firm {f}", lambda f: f / 8 + 1e6, lambda f: -f])
@pytest.mark.parametrize("source", ["column", "array", "file"])
def test_any_labels_are_clusters_and_missing_ones_are_dropped(label, source, tmp_path):
    d = make()
    d["label"] = [None if i % 30 == 0 else label(f) for i, f in enumerate(d.firm)]
    if source == "array":
        model = lineal.fit(matrix(d), d.y, cluster=d.label.to_numpy())
    else:
        d.to_csv(tmp_path / "d.csv", index=False)
        model = lineal.fit(
            d if source == "column" else tmp_path / "d.csv", FORMULA, cluster="label"
        )
    assert model.n == 232
    assert "8 " in model.notes[0]
    assert_allclose(model.se, reference(d.dropna(), "cluster").bse, rtol=1e-10)


def test_long_whole_numbers_stay_different_clusters(tmp_path):
    d = make()
    expected = reference(d, "cluster").bse
    d["firm"] += 2**60
    d.to_csv(tmp_path / "d.csv", index=False)
    for data, cluster in [(d, "firm"), (d, d.firm.to_numpy()), (tmp_path / "d.csv", "firm")]:
        assert_allclose(lineal.fit(data, FORMULA, cluster=cluster).se, expected, rtol=1e-10)


def test_a_cluster_column_may_also_be_a_predictor_and_is_not_in_the_dot():
    d = make()
    expected = reference(d, "cluster", X=d[["a", "firm"]])
    assert_allclose(lineal.fit(d, "y ~ a + firm", cluster="firm").se, expected.bse, rtol=1e-10)
    assert lineal.fit(d[["y", "a", "firm"]], "y", cluster="firm").terms == ["Intercept", "a"]


@pytest.mark.parametrize("kind", ["hc1", "hc3", "cluster"])
def test_aliased_terms_offsets_and_units(kind):
    d = make().round(0).assign(y=make().y)
    expected = reference(d, kind)
    model = lineal.fit(d, "y ~ a + I(2 * a) + b + kind", **options(kind))
    assert_allclose(model.se, np.insert(expected.bse, 2, np.nan), rtol=1e-10)
    assert_allclose(model.f_statistic, expected.fvalue, rtol=1e-10)
    for unit in (1e-140, 1e140):
        far = d.assign(a=d.a + 1e12, b=d.b * unit, y=d.y * unit)
        model = lineal.fit(far, FORMULA, **options(kind))
        assert_allclose(model.se[1:] / [unit, 1, unit, unit], expected.bse[1:], rtol=1e-9)
        assert_allclose(model.f_statistic, expected.fvalue, rtol=1e-9)


@pytest.mark.parametrize("kind", ["hc2", "hc3"])
def test_leverage_one_spoils_only_what_depends_on_it(kind, tmp_path, tune):
    tune(piece_bytes=2000)
    d = make()
    d.loc[200, "kind"], d.loc[195, "a"] = "z", np.nan
    d.to_csv(tmp_path / "d.csv", index=False)
    with pytest.warns(lineal.LinealWarning) as caught:
        model = lineal.fit(tmp_path / "d.csv", FORMULA, se=kind)
    note = str(caught[-1].message)
    assert "line 202" in note
    assert "undefined for kind[z]" in note
    expected = reference(d.drop([195, 200]), kind)
    assert_allclose(model.se, [*expected.bse, np.nan], rtol=1e-9)
    assert model.term_tests()["f"].is_nan().to_list() == [False, False, True]
    assert "leverage 1" in model.f_test.note
    assert model.intervals(d[199:202])["mean_lower"].is_nan().to_list() == [False, True, False]


def test_one_cluster_is_refused_and_few_get_a_note():
    d = make()
    with pytest.raises(lineal.LinealError, match="one cluster"):
        lineal.fit(d.assign(firm=7), FORMULA, cluster="firm")
    d["firm"] %= 3
    model = lineal.fit(d, FORMULA, cluster="firm")
    assert_allclose(model.se, reference(d, "cluster").bse, rtol=1e-9)
    assert np.isnan(model.f_statistic)
    assert "only 3 clusters" in model.notes[0]
    assert "singular" in model.notes[-1]
    assert model.test("a = 0, b = 0").f > 0
    assert not lineal.fit(make(), FORMULA, cluster="firm").notes


def test_a_nested_factor_keeps_its_errors_but_gets_no_p_values():
    d = make()
    d["firm"] %= 6
    model = lineal.fit(d, "y ~ a + factor(firm)", cluster="firm")
    expected = reference(d, "cluster", X=np.column_stack([d.a, np.eye(6)[d.firm][:, 1:]]))
    assert_allclose(model.se, expected.bse, rtol=1e-8)
    assert_allclose(model.p_values, [np.nan, expected.pvalues[1], *[np.nan] * 5], rtol=1e-8)
    assert model.table()["lower"].is_nan().sum() == 6
    assert model.term_tests()["p"].is_nan().to_list() == [False, True]
    assert model.intervals(d)["mean_lower"].is_nan().all()
    assert any("nested in the clusters" in note for note in model.notes)


def test_a_level_in_only_one_cluster_is_warned_of():
    d = make()
    d.loc[d.firm == 3, "kind"] = "z"
    model = lineal.fit(d, FORMULA, cluster="firm")
    expected = reference(d, "cluster", X=np.column_stack([matrix(d), d.kind == "z"]))
    assert_allclose(model.se, expected.bse, rtol=1e-9)
    assert "p-values of kind[z]:" in model.notes[0]
    d.loc[d.firm == 3, "kind"] = "A"  # as the baseline, it is in every contrast
    note = lineal.fit(d, FORMULA, cluster="firm").notes[0]
    assert all(f"kind[{level}]" in note for level in "pqr")


@pytest.mark.parametrize("kind", ["hc3", "cluster"])
def test_an_exact_fit_has_errors_of_zero_and_no_tests(kind):
    d = make().round(0)
    model = lineal.fit(d.assign(y=1 + 2 * d.a - d.b), "y ~ a + b", **options(kind))
    assert_array_equal(model.se, 0)
    assert np.isnan([*model.p_values, model.f_statistic]).all()


@pytest.mark.parametrize("kind", ["hc3", "cluster"])
def test_threads_and_saving_change_no_bit(kind, tmp_path, monkeypatch, tune):
    tune(piece_bytes=2000)
    d = make(600)
    d.loc[5, "kind"] = "z"
    d.assign(firm=d.firm.map("f{}".format)).to_csv(tmp_path / "d.csv", index=False)
    models = []
    for threads in ("1", "4"):
        monkeypatch.setenv("LINEAL_THREADS", threads)
        models.append(lineal.fit(tmp_path / "d.csv", FORMULA, **options(kind)))
    models[0].save(tmp_path / "m.json")
    first, new = models[0], pl.from_pandas(d.drop(columns="firm"))
    for other in (models[1], lineal.load(tmp_path / "m.json")):
        assert other.table().equals(first.table())
        assert other.intervals(new).equals(first.intervals(new))
        assert other.term_tests().equals(first.term_tests())
        assert str(other) == str(first)


@pytest.mark.parametrize(("flag", "value"), [("--se", "hc2"), ("--cluster", "firm")])
def test_command_line(flag, value, tmp_path):
    make().to_csv(tmp_path / "d.csv", index=False)
    result = CliRunner().invoke(
        app, ["fit", str(tmp_path / "d.csv"), FORMULA, flag, value, "--json"]
    )
    expected = reference(make(), value if flag == "--se" else "cluster")
    assert_allclose(json.loads(result.stdout)["se"], expected.bse, rtol=1e-10)


def test_an_error_lost_in_rounding_is_noted():
    table = {"g": list("aaabbb"), "y": [1.0, 1.0, 1.0, 2.0, 3.0, 7.0]}
    model = lineal.fit(table, "y ~ 0 + g", se="hc1")
    assert model.se[0] == 0 and np.isnan(model.p_values[0])
    assert any("g[a]" in note and "rounding" in note for note in model.notes)


@pytest.mark.parametrize("build", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("order", ["firm", "a"])
def test_dummies_as_numbers_are_nested_as_their_factor_is(build, order, tune):
    tune(block_rows=100)
    d = make(2000).assign(firm=lambda d: d.firm % 12).sort_values(order)
    factor = lineal.fit(d, "y ~ a + factor(firm)", cluster="firm")
    X = np.column_stack([d.a, np.eye(12)[d.firm][:, 1:]])
    model = lineal.fit(build(X), d.y.to_numpy(), cluster=d.firm.to_numpy())
    assert_allclose(model.p_values, factor.p_values, rtol=1e-8)
    assert np.isnan(model.p_values).sum() == 12
    assert any("are nested in the clusters" in note for note in model.notes)


@pytest.mark.parametrize("inside", [1, 0])
def test_a_dummy_for_one_cluster_is_warned_of(inside, tmp_path, tune):
    tune(piece_bytes=2000)
    d = make().assign(treated=lambda d: np.where(d.firm == 3, inside, 1 - inside))
    d.assign(two=(d.firm < 2) * 1).to_csv(tmp_path / "d.csv", index=False)
    model = lineal.fit(tmp_path / "d.csv", "y ~ a + treated", cluster="firm")
    assert "p-values of treated:" in model.notes[0]
    assert not lineal.fit(tmp_path / "d.csv", "y ~ a + two", cluster="firm").notes


@pytest.mark.parametrize("doses", [(0, 1), (2.5, 4.0), (-1, 1), (1e9, 1e9 + 1)])
@pytest.mark.parametrize("weights", [None, "w"])
def test_two_clusters_cannot_test_what_is_constant_in_each(doses, weights):
    d = make().assign(firm=lambda d: d.firm % 2)
    d["dose"] = np.array(doses)[d.firm]
    model = lineal.fit(d, "y ~ dose + a", cluster="firm", weights=weights)
    assert np.isnan(model.p_values).tolist() == [True, True, False]
    assert any("dose is nested in the clusters" in note for note in model.notes)
    assert np.isnan(lineal.fit(d, "y ~ dose * a", cluster="firm", weights=weights).p_values).all()


@pytest.mark.parametrize(
    "formula", ["y ~ a + poly(firm, 3)", "y ~ a + g * h", "y ~ 0 + a + bs(firm) + I(0 * a + 2)"]
)
def test_any_columns_that_span_the_clusters_are_nested(formula):
    d = make().assign(firm=lambda d: d.firm % 4)
    d = d.assign(g=d.firm < 2, h=d.firm % 2 == 0)
    model = lineal.fit(d, formula, cluster="firm")
    assert np.array(model.terms)[~np.isnan(model.p_values)].tolist() == ["a"]


def test_a_combination_that_singles_out_one_cluster_is_warned_of():
    d = make().assign(c=lambda d: d.b + 2.5 * (d.firm == 3) + 7)
    assert "p-values of b and c:" in lineal.fit(d, "y ~ a + b + c", cluster="firm").notes[0]
