"""Clusters in several ways, Newey-West and Driscoll-Kraay, against their definitions and fixest."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from exact import with_ones
from numpy.testing import assert_allclose
from test_robust_accuracy import close_fit, far_target, near_copies, quiet_group, raw_powers

import lineal
from lineal.inference import group_sums, sandwich
from lineal.inference.clusters import _cells

FORMULA = "y ~ a + b"
SERIES = {"time": "year", "panel": "firm"}
KINDS = {
    "one": {"cluster": "firm"},
    "two": {"cluster": ["firm", "year"]},
    "three": {"cluster": ["firm", "year", "trade"]},
    "dense": {"cluster": ["size", "trade"]},
    "rows": {"se": "hac", "lags": 3},
    "panel": {"se": "hac", "lags": 3, **SERIES},
    "no time": {"se": "hac", "lags": 2, "panel": "firm"},
    "driscoll-kraay": {"se": "driscoll-kraay", "lags": 2, "time": "year"},
}


def make(firms=31, years=22, seed=0):
    """A shuffled panel with holes, and with a year that no firm has."""
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(rng.permutation(firms * years)[: firms * years * 9 // 10], years)
    trade, size = rng.integers(0, 9, (2, len(firm)))

    def noise():
        shared = (rng.normal(size=key.max() + 1)[key] for key in (firm, year, trade, size))
        return sum(shared) + rng.normal(size=len(firm))

    d = pd.DataFrame({"a": noise(), "b": noise(), "w": rng.uniform(0.2, 3, len(firm))})
    d = d.assign(firm=firm, year=1990 + year + (year > 9), trade=trade, size=size)
    return d.assign(y=d.a + noise())


def pair_weights(d, cluster=None, se=None, lags=0, time=None, panel=None):
    """Whole weights for each pair of rows, their divisor, and the number of clusters or periods."""

    def same(name):
        return np.equal.outer(d[name].to_numpy(), d[name].to_numpy())

    if cluster:
        names = [cluster] if isinstance(cluster, str) else cluster
        return np.any([*map(same, names)], axis=0) * 1, 1, d[names].nunique().min()
    rows = d.groupby(panel).cumcount() if panel else np.arange(len(d))
    times = np.asarray(d[time] if time else rows)
    weights = (lags + 1 - np.abs(np.subtract.outer(times, times))).clip(0)
    return weights * (same(panel) if panel and se == "hac" else 1), lags + 1, len(set(times))


def defined(d, options, X=None, weights=None):
    X = with_ones(d[["a", "b"]]) if X is None else X
    weighted = X if weights is None else X * d[weights].to_numpy()[:, None]
    pulls = weighted @ np.linalg.inv(weighted.T @ X)
    scores = pulls * (d.y - X @ (d.y @ pulls)).to_numpy()[:, None]
    pairs, divisor, count = pair_weights(d, **options)
    factor = count / (count - 1) * (len(d) - 1) / (len(d) - X.shape[1])
    return scores.T @ pairs @ scores * factor / divisor, count - 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("source", ["frame", "kernels", "files"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_errors_follow_their_definition(kind, source, weights, tmp_path, tune):
    data = d = make()
    tune(compiled_cells=10**9 if source == "frame" else 0, piece_bytes=3000, kept_bytes=0)
    if source == "files":
        data = [tmp_path / "1.csv", tmp_path / "2.csv"]
        for path, part in zip(data, (d[:201], d[201:]), strict=True):
            part.assign(firm=part.firm.map("f{}".format)).to_csv(path, index=False)
    model = lineal.fit(data, FORMULA, weights=weights, **KINDS[kind])
    expected, df = defined(d, KINDS[kind], weights=weights)
    assert_allclose(model.vcov(), expected, rtol=1e-9)
    assert model.f_test.df_resid == df
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert loaded.table().equals(model.table()) and str(loaded) == str(model)


@pytest.mark.parametrize("kind", ["two", "panel", "driscoll-kraay"])
@pytest.mark.parametrize("least_levels", [2, 100])
def test_categories_and_aliases(kind, least_levels, tune):
    tune(least_levels=least_levels)
    d = make().assign(g=lambda d: np.arange(len(d)) % 3)
    d["y"] += (d.g - 1) ** 2 * (d.firm % 5) + d.g * (d.year % 4)
    model = lineal.fit(d, "y ~ a + I(2 * a) + factor(g)", **KINDS[kind])
    expected = defined(d, KINDS[kind], with_ones(np.column_stack([d.a, d.g == 1, d.g == 2])))[0]
    assert_allclose(model.se, np.insert(expected.diagonal() ** 0.5, 2, np.nan), rtol=1e-9)


@pytest.mark.parametrize("build", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("width", "intercept"), [(1, False), (1, True), (9, False), (19, True)])
@pytest.mark.parametrize("clusters", [31, 400])
def test_the_fused_kernel_on_arrays(build, width, intercept, clusters, tune, monkeypatch):
    tune(compiled_cells=0, block_rows=333)
    monkeypatch.delattr(group_sums._Adder, "__call__")
    d = make().assign(firm=lambda d: np.arange(len(d)) % clusters)
    X = np.random.default_rng(1).normal(1, size=(len(d), width))
    model = lineal.fit(build(X), d.y.to_numpy(), intercept=intercept, cluster=d.firm.to_numpy())
    expected = defined(d, KINDS["one"], with_ones(X) if intercept else X)[0]
    assert_allclose(model.se, expected.diagonal() ** 0.5, rtol=1e-10)
    assert f"errors clustered in {clusters} groups" in str(model)


@pytest.mark.parametrize("kind", ["two", "three", "rows", "panel", "driscoll-kraay"])
@pytest.mark.parametrize("case", [close_fit, far_target, near_copies, raw_powers, quiet_group])
def test_hard_cases_keep_ten_digits(kind, case):
    X, y = case(np.random.default_rng(0))
    rows, names = np.arange(len(y)), [f"x{i}" for i in range(X.shape[1])]
    d = pd.DataFrame(X, columns=names).assign(y=y, firm=rows // 4, year=rows * 5 % 23)
    d = d.assign(trade=rows // 2 % 13)
    model = lineal.fit(d, "y ~ " + " + ".join(names), as_is=True, **KINDS[kind])
    fractions = np.vectorize(Fraction, [object])
    X, y, size = fractions(with_ones(X)), fractions(y), len(names) + 1
    work = np.hstack([X.T @ X, fractions(np.eye(size))])
    for i in range(size):
        work[i] /= work[i, i]
        for k in set(range(size)) - {i}:
            work[k] -= work[k, i] * work[i]
    pulls = X @ work[:, size:]
    scores = (pulls * (y - X @ (y @ pulls))[:, None]).astype(float)
    pairs, divisor, count = pair_weights(d, **KINDS[kind])
    variances = (scores * (pairs @ scores)).sum(axis=0) / divisor
    variances *= count / (count - 1) * (len(d) - 1) / (len(d) - size)
    if any("semi-definite" in note for note in model.notes):  # which can only add to a variance
        assert "cluster" in KINDS[kind] and (model.se**2 >= variances * (1 - 1e-10)).all()
    else:
        assert_allclose(model.se, variances**0.5, rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_units_and_a_far_origin_change_nothing(kind):
    d = make().assign(y=lambda d: (d.y * 64).round() / 64)
    expected = defined(d, KINDS[kind])[0].diagonal() ** 0.5
    far = d.assign(a=d.a * 1e-120, b=d.b * 1e120, y=d.y + 2.0**40)
    found = lineal.fit(far, FORMULA, as_is=True, **KINDS[kind]).se
    assert_allclose(found * [1, 1e-120, 1e120], expected, rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_ordinary_data_takes_no_precise_pass(kind, monkeypatch):
    monkeypatch.delattr(sandwich, "PreciseScores")
    assert (lineal.fit(make(300, 40), "y ~ a + b + year", **KINDS[kind]).se > 0).all()


@pytest.mark.parametrize("origin", [0, 2.0**40])
def test_a_repair_is_noted_and_does_not_depend_on_units(origin):
    rng, options = np.random.default_rng(5), KINDS["two"]
    d = pd.DataFrame(rng.normal(size=(36, 3)), columns=["y", "a", "b"]).mul(64).round()
    d["firm"], d["year"] = np.divmod(np.arange(36), 6)
    X, raw = with_ones(d[["a", "b"]]), defined(d, options)[0]
    values, vectors = scipy.linalg.eigh(raw, classical := np.linalg.inv(X.T @ X))
    assert values[0] < 0 < values[-1]
    expected = (np.square(classical @ vectors) @ values.clip(0)) ** 0.5
    with pytest.warns(lineal.LinealWarning) as caught:
        model = lineal.fit(d.assign(a=d.a * 1e6, y=d.y + origin), FORMULA, as_is=True, **options)
    assert any("not positive semi-definite" in str(each.message) for each in caught)
    assert_allclose(model.se * [1, 1e6, 1], expected, rtol=1e-10)


def test_a_way_that_is_nested_in_another_adds_nothing():
    d = make().assign(state=lambda d: d.firm // 11)
    model = lineal.fit(d, FORMULA, cluster=["firm", "state"])
    assert_allclose(model.se, lineal.fit(d, FORMULA, cluster="state").se, rtol=1e-10)
    assert "3 clusters of 'state'" in model.notes[0]
    assert not any("semi-definite" in note for note in model.notes)


@pytest.mark.parametrize(("kind", "groups"), [("two", "clusters"), ("driscoll-kraay", "periods")])
def test_dummies_for_the_years_get_no_p_values(kind, groups):
    model = lineal.fit(make(), "y ~ a + factor(year)", **KINDS[kind])
    assert np.flatnonzero(~np.isnan(model.p_values)).tolist() == [1]
    assert any(f"nested in the {groups}" in note for note in model.notes)


@pytest.mark.parametrize("kind", ["panel", "driscoll-kraay"])
def test_dates_and_fractions_step_to_the_previous_time(kind):
    d = make()
    ranked = d.assign(year=d.year.rank(method="dense").astype(int))
    expected = defined(ranked, KINDS[kind])[0]
    for year in (pd.to_datetime(d.year.astype(str), format="%Y"), d.year / 4):
        model = lineal.fit(d.assign(year=year), FORMULA, **KINDS[kind])
        assert_allclose(model.vcov(), expected, rtol=1e-9)


@pytest.mark.parametrize("lags", [0, 1, 70, 500])
@pytest.mark.parametrize("order", ["rows", "sorted", "shuffled"])
def test_a_series_with_any_lags_across_blocks(lags, order, tmp_path, tune):
    tune(piece_bytes=1500)
    d = make().assign(t=lambda d: np.random.default_rng(2).permutation(2 * len(d))[: len(d)])
    d = d.sort_values("t") if order == "sorted" else d
    d.to_csv(tmp_path / "d.csv", index=False)
    options = {"se": "hac", "lags": lags} | ({} if order == "rows" else {"time": "t"})
    model = lineal.fit(tmp_path / "d.csv", FORMULA, **options)
    assert_allclose(model.vcov(), defined(d, options)[0], rtol=1e-9)


def test_the_summary_names_clusters_and_lags():
    d = make()
    for options, text in [
        (KINDS["one"], "errors clustered by firm (31)"),
        (KINDS["three"], "errors clustered by firm (31), year (22) and trade (9)"),
        ({"se": "hac"}, "Newey-West errors with 4 lags"),
        ({"se": "hac", **SERIES}, "Newey-West errors with 2 lags"),
        ({"se": "driscoll-kraay", "lags": 1, **SERIES}, "Driscoll-Kraay errors with 1 lag"),
    ]:
        model = lineal.fit(d, FORMULA, **options)
        assert text in " ".join(str(model).split())
        assert model.se_type == options.get("se", "cluster")


def test_times_that_are_further_apart_than_the_lags_and_rows_that_fit_themselves():
    d = make().assign(year=lambda d: d.year * 5, once=lambda d: 1 * (d.index == 7))
    notes = " ".join(lineal.fit(d, "y ~ a + once", **KINDS["panel"]).notes)
    assert "allow for no correlation over time" in notes
    assert "1 row of leverage 1 (row 7" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 2}, "is for se="),
        ({"lags": 2, "cluster": "firm"}, "is for se="),
        ({"se": "hac", "lags": -1}, "whole number from 0"),
        ({"se": "hac", "lags": 1.5}, "whole number from 0"),
        ({"se": "hac", "lags": 10**12, **SERIES}, "at most"),
        ({"se": "hac", "lags": 1000}, "spans 613 periods"),
        ({"se": "driscoll-kraay", "lags": 23, "time": "year"}, "spans 23 periods"),
        ({"se": "driscoll-kraay", "panel": "firm"}, "--time"),
        ({"se": "driscoll-kraay", "time": "one"}, "only one period"),
        ({"se": "hac", "counts": "one"}, "does not go with counts"),
        ({"se": "hac", "cluster": "firm"}, "without se"),
        ({"cluster": ["firm", "one"]}, "one cluster of 'one'"),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(make().assign(one=1), FORMULA, **options)


def test_a_repeated_time_in_a_series_is_named(tmp_path, tune):
    tune(piece_bytes=2000)
    d = make().assign(t=lambda d: np.arange(len(d)))
    d.loc[400, "t"] = 3
    d.to_csv(tmp_path / "d.csv", index=False)
    with pytest.raises(lineal.LinealError, match=r"time 3 in 't'.*line 5 and line 402.*--panel"):
        lineal.fit(tmp_path / "d.csv", FORMULA, se="hac", time="t")


@pytest.mark.parametrize(
    ("options", "weights", "least_levels"),
    list(
        itertools.product(
            [{"se": f"hc{i}"} for i in range(4)] + [KINDS["one"], KINDS["two"]],
            [None, "w"],
            [2, 100],
        )
    ),
)
def test_counts_give_the_errors_of_the_expanded_table(options, weights, least_levels, tune):
    tune(least_levels=least_levels)
    d = make().assign(n=lambda d: 1 + np.arange(len(d)) % 4, g=lambda d: np.arange(len(d)) % 3)
    d.loc[1, "g"] = 7  # a level of one row, which stands for two
    formula, options = "y ~ a + factor(g)", options | {"weights": weights}
    whole = lineal.fit(d.loc[d.index.repeat(d.n)], formula, **options)
    assert_allclose(lineal.fit(d, formula, counts="n", **options).se, whole.se, rtol=1e-9)


def test_three_ways_whose_cells_outnumber_the_integers():
    keys = {
        "a": np.array([0, 2**40, 0, 5]),
        "b": np.array([1, 1, 1, 1]),
        "c": np.array([2, 2, 2, 0]),
    }
    cells = _cells(group_sums.Grouping(("a", "b", "c"), (2**41, 2**20, 2**60)), keys)
    assert cells.owners.tolist() == [0, 1, 0, 1] and cells.shared == 1


@pytest.mark.parametrize("kind", ["panel", "driscoll-kraay"])
def test_absorbed_effects_count_as_their_dummies_do(kind):
    d = make()
    X = np.column_stack([d.a, d.b, pd.get_dummies(d.firm)]).astype(float)
    model = lineal.fit(d, "y ~ a + b | firm", **KINDS[kind])
    assert_allclose(model.vcov(), defined(d, KINDS[kind], X)[0][:2, :2], rtol=1e-9)


def test_workers_give_the_same_errors():
    dd, distributed = pytest.importorskip("dask.dataframe"), pytest.importorskip("distributed")
    d, where = make(), {"host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=1, processes=True, **where) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        for kind in ("three", "rows", "panel", "driscoll-kraay"):
            model = lineal.fit(
                dd.from_pandas(d, 3, sort=False), FORMULA, client=client, **KINDS[kind]
            )
            assert_allclose(model.vcov(), defined(d, KINDS[kind])[0], rtol=1e-9)
