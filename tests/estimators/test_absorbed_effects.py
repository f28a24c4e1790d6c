"""Absorbed effects, against dummies in exact arithmetic and against fits with known answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_panels import UNITS, by_dummies, dummies, panel

import lineal

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize(
    ("effects", "weighted"),
    [("firm + worker", True), ("worker + firm + year", False), ("firm:year + worker", False)],
)
def test_ten_digits_in_any_units(units, effects, weighted):
    d = panel(firms=3)
    d = d.assign(**{name: UNITS[units](d, d[name]) for name in "xzy"})
    coef, se, df = by_dummies(d, effects.split(" + "), d.w if weighted else np.ones(len(d)))
    options = {"cluster": "group", "weights": "w" if weighted else None, "as_is": True}
    model = lineal.fit(d, f"y ~ x + z | {effects}", **options)
    assert (model.terms, model.df_resid) == (["x", "z"], df)
    assert_allclose([model.coef, model.se], [coef, se], rtol=1e-12)


def hard_graph(kind, rng, pairs):
    """The factors of each pair of rows."""
    index = np.arange(pairs)
    if kind == "chain":
        return {"a": (index + 1) // 2, "b": index // 2}
    if kind == "chain beside the largest":
        return {"a": rng.permutation(pairs) // 4, "b": (index + 10) // 20, "c": index // 20}
    worker = index // 4
    if kind == "grid":
        return {"a": worker, "b": (worker + np.array([0, 1, 100, 101])[index % 4]) // 2}
    moves = (rng.random(pairs) < 0.03) * rng.integers(-3, 4, pairs)
    return {"a": worker, "b": worker // 10 + moves, "c": index % 4, "d": rng.integers(0, 9, pairs)}


@pytest.mark.parametrize("kind", ["chain", "chain beside the largest", "grid", "few movers"])
@pytest.mark.parametrize("scale", [1, 2**20])
def test_poorly_connected_levels_keep_ten_digits(kind, scale):
    """Two rows of the same levels and opposite values are their own demeaned columns."""
    rng, pairs = np.random.default_rng(1), 40_000
    d = pd.DataFrame(hard_graph(kind, rng, pairs))
    effects = list(d)
    d["w"] = 2.0 ** rng.integers(-6, 7, pairs)
    d = d.loc[d.index.repeat(2)].reset_index(drop=True)
    left = rng.integers(-999, 999, (pairs, 3)).repeat(2, axis=0) * (-1.0) ** d.index.values[:, None]
    d[["x", "z", "y"]], d["group"] = left, rng.integers(0, 50, len(d))
    X, y, w = left[:, :2], left[:, 2], d.w.to_numpy()
    for name in "xzy":
        for codes in (d[effect] - d[effect].min() for effect in effects):
            d[name] += scale * rng.integers(-99, 99, codes.max() + 1).cumsum()[codes]
    model = lineal.fit(d, f"y ~ x + z | {' + '.join(effects)}", weights="w", cluster="group")
    bread = np.linalg.inv((X.T * w) @ X)
    coef = bread @ (X.T * w) @ y
    sums = pd.DataFrame(X * (w * (y - X @ coef))[:, None]).groupby(d.group).sum().to_numpy() @ bread
    se = np.sqrt((sums**2).sum(axis=0) * 50 / 49 * (len(d) - 1) / model.df_resid)
    assert_allclose([model.coef, model.se], [coef, se], rtol=1e-10)


def test_nearly_dependent_columns_keep_their_digits_or_say_so():
    d = panel(firms=3)
    near = d.eval("z = x + 1e-4 * z + effect")
    coef, se, _ = by_dummies(near, ["worker", "firm"], np.ones(len(d)))
    model = lineal.fit(near, "y ~ x + z | worker + firm", cluster="group")
    assert_allclose([model.coef, model.se], [coef, se], rtol=1e-10)
    assert "digits" not in [note.code for note in model.coded_notes]
    model = lineal.fit(d.eval("z = x + 1e-9 * z"), "y ~ x + z | worker + firm")
    assert "digits" in [note.code for note in model.coded_notes]


def test_not_converging_is_an_error(tune):
    tune(absorb_steps=2)
    with pytest.raises(lineal.LinealError, match="did not converge"):
        lineal.fit(panel(), "y ~ x | worker + firm")


def test_threads_change_no_bit(monkeypatch, tune):
    tune(compiled_cells=0, absorb_chunk_rows=500)
    d, found = panel(1000, firms=30), []
    for threads in "13":
        monkeypatch.setenv("LINEAL_THREADS", threads)
        model = lineal.fit(d, "y ~ x + z + factor(group) | worker + firm + year", cluster="firm")
        found.append([*model.coef, *model.se, *model.design.effects.each[0].estimates])
    assert_array_equal(*found)


def sums(model, d, field):
    """Each row's sum of its levels' estimates or null entries, and of its terms'."""
    effects = model.design.effects
    total = d[model.terms] @ (effects.null if field == "null" else np.nan_to_num(model.coef))
    for names, effect in zip(model.design.absorbed, effects.each, strict=True):
        by_level = dict(zip(zip(*effect.levels, strict=True), getattr(effect, field), strict=True))
        total += [by_level[row] for row in d[list(names)].itertuples(index=False, name=None)]
    return total.to_numpy()


@pytest.mark.parametrize("effects", ["firm", "year + worker", "firm:year + worker + group"])
def test_the_fit_is_that_of_dummies(effects):
    d = panel(60).assign(firm=lambda d: "f" + d.firm.astype(str))
    model = lineal.fit(d, f"y ~ x + z | {effects}", weights="w")
    X = np.hstack([d[["x", "z"]], dummies(d, effects.split(" + "))])
    whole = lineal.fit(X, d.y, weights=d.w)
    for name in ("n", "df_resid", "sigma", "r2", "loglik"):
        assert_allclose(getattr(model, name), getattr(whole, name), rtol=1e-11)
    assert_allclose([model.coef, model.se], [whole.coef[1:3], whole.se[1:3]], rtol=1e-11)
    assert_allclose(sums(model, d, "estimates"), whole.predict(X), atol=1e-11)
    alone = lineal.fit(d, f"y ~ 1 | {effects}", weights="w")
    assert_allclose(model.estimated.within_r2, 1 - model.loss / alone.loss, rtol=1e-11)
    assert not (model.estimated.leverage or model.estimated.intervals)


def test_categories_keep_their_baselines_and_a_logarithm_its_total():
    d = panel().eval("price = exp(y / 3)")
    model = lineal.fit(d, "log(price) ~ x * factor(firm) | worker")
    whole = lineal.fit(d, "log(price) ~ x * factor(firm) + factor(worker)")
    places = list(map(whole.terms.index, model.terms))
    assert len(places) == 9
    assert_allclose([model.coef, model.se], [whole.coef[places], whole.se[places]], rtol=1e-11)
    assert_allclose(model.correction, whole.correction, rtol=1e-10)


def test_components_count_and_each_has_a_reference():
    d = panel(36, firms=3).eval("firm = firm + 3 * (worker % 3)")
    model = lineal.fit(d, "y ~ x | worker + firm")
    assert model.df_resid == len(d) - 1 - (36 + 9 - 3)
    assert np.flatnonzero(model.design.effects.each[1].estimates == 0).tolist() == [0, 3, 6]
    assert np.abs(sums(model, d, "null")).max() < model.design.effects.slack
    assert np.abs(sums(model, d.eval("firm = (firm + 3) % 9"), "null")).min() > 1e-3


def test_age_period_and_cohort_identify_only_rows_that_add_up():
    d = panel(40).eval("cohort = worker % 6").eval("age = year - cohort")
    model = lineal.fit(d, "y ~ x | age + year + cohort")
    assert any("degrees of freedom" in note for note in model.notes)
    assert np.abs(sums(model, d, "null")).max() < model.design.effects.slack
    assert np.abs(sums(model, d.query("age < 0").eval("age = age + 1"), "null")).min() > 1e-4


@pytest.mark.parametrize("large", [False, True])
def test_what_the_effects_absorb_is_aliased_and_named(large, tune):
    tune(compiled_cells=0 if large else 10**6)
    d = panel(200, firms=20).eval("far = effect + 1e8").eval("both = x - z + 1e3 * effect")
    model = lineal.fit(d, "y ~ effect + x + far + z + both | worker + firm")
    plain = lineal.fit(d, "y ~ x + z | worker + firm")
    assert np.isnan(model.coef[[0, 2, 4]]).all()
    assert_allclose([model.coef[[1, 3]], model.se[[1, 3]]], [plain.coef, plain.se], rtol=1e-10)
    assert "effect and far are absorbed by the effects of worker and firm" in model.notes[0]
    assert "both is a combination of x and z" in model.notes[1]
    assert np.abs(sums(model, d, "null")).max() < model.design.effects.slack < 1e-4
    assert np.abs(sums(model, d.eval("effect = effect + 1"), "null")).min() > 1e-2


def test_a_target_that_the_effects_absorb_is_an_exact_fit():
    model = lineal.fit(panel(), "effect ~ x | worker + firm")
    assert (model.coef[0], model.sigma, model.r2) == (0, 0, 1)
    assert "fit is exact" in model.notes[0]


def test_singletons_are_dropped_until_none_is_left():
    d = panel()
    tail = d.head(5).assign(worker=[0, 50, 50, 51, 51], firm=[7, 7, 8, 8, 9], group=99)
    model = lineal.fit(pd.concat([tail, d]), "y ~ x | worker + firm", cluster="group")
    plain = lineal.fit(d, "y ~ x | worker + firm", cluster="group")
    assert (model.n, model.df_tests, model.rows_read) == (len(d), 6, len(d) + 5)
    assert_allclose([model.coef, model.se], [plain.coef, plain.se], rtol=1e-12)
    assert model.notes[0].startswith("Dropped 5 singletons") and model.notes[1:] == plain.notes
    assert_array_equal(model.design.effects.each[1].levels[0], range(5))
    with pytest.raises(lineal.LinealError, match="fit every row exactly"):
        lineal.fit(tail, "y ~ x | worker + firm")


def test_a_row_that_counts_twice_is_no_singleton():
    d = panel().assign(n=lambda d: 1 + d.group % 3)
    d = pd.concat([d, d.head(2).assign(worker=[50, 51], n=[1, 2])], ignore_index=True)
    short = lineal.fit(d, "y ~ x | worker + firm", counts="n", cluster="group")
    whole = lineal.fit(d.loc[d.index.repeat(d.n)], "y ~ x | worker + firm", cluster="group")
    assert (short.n, short.df_resid) == (d.n.sum() - 1, whole.df_resid)
    assert_allclose([short.coef, short.se], [whole.coef, whole.se], rtol=1e-11)


@pytest.mark.parametrize(("effects", "counted"), [("worker", 1), ("worker + firm + year", 8)])
def test_effects_nested_in_the_clusters_do_not_count_in_their_factor(effects, counted):
    d = panel().eval("team = worker // 2")
    model = lineal.fit(d, f"y ~ x | {effects}", cluster="team")
    whole = lineal.fit(np.c_[d.x, dummies(d, effects.split(" + "))], d.y, cluster=d.team)
    factor = whole.df_resid / (len(d) - 1 - counted)
    assert_allclose(model.se[0], whole.se[1] * factor**0.5, rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"se": "hc2"}, "leverage"),
        ({"se": "hc3"}, "leverage"),
        ({"penalty": lineal.Ridge(1.0)}, "only by least squares"),
        ({"solver": lineal.SGD()}, "only by least squares"),
        ({"noise": "huber"}, "only by least squares"),
    ],
)
def test_what_does_not_go_with_effects_is_refused(options, reason):
    with pytest.raises(lineal.LinealError, match=reason):
        lineal.fit(panel(), "y ~ x | worker", **options)
