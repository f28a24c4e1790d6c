"""One absorbed effect streams from files and Dask, and gives what a frame in memory does."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from small_panels import UNITS, by_dummies, panel

import lineal
from lineal.data.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


@pytest.fixture(scope="module")
def frame():
    """Shuffled, with gaps, a run of singletons, and categories whose baseline comes last."""
    d, rng = panel(150, firms=12), np.random.default_rng(1)
    alone = d.head(70).assign(worker=np.arange(70) * 2 + 1000, firm=np.arange(70) + 50, group=9)
    d = pd.concat([d[:300], alone, d[300:]], ignore_index=True)
    d["name"], d["team"] = "w" + d.worker.astype(str), d.worker // 4
    d["kind"] = np.sort(rng.choice(list("abcd"), len(d)))[::-1]
    d["shade"], d["n"] = rng.choice(["dark", "pale"], len(d)), rng.integers(1, 4, len(d))
    d["u"], d["v"] = rng.normal(size=(2, len(d)))
    d = d.eval("d = u + v + z").eval("price = exp(y / 3)").eval("fixed = 0.1 * worker + 1e6")
    d["almost"] = d.team.where(d.index != 650, 0)
    d.loc[20:25, "x"] = np.nan
    return d


@pytest.fixture(scope="module")
def files(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("panel")
    frame.to_csv(folder / "panel.csv", index=False)
    (folder / "parts").mkdir()
    for start in range(0, len(frame), 60):
        frame[start : start + 60].to_parquet(folder / "parts" / f"{start:03}.parquet", index=False)
    return {"csv": folder / "panel.csv", "parquet": folder / "parts"}


@pytest.fixture
def passes(monkeypatch, tune):
    tune(piece_bytes=4000, kept_bytes=0, absorb_piece_cells=200)
    found, original = [], Table.map

    def counted(self, *arguments, **options):
        found.append(arguments)
        return original(self, *arguments, **options)

    monkeypatch.setattr(Table, "map", counted)
    return found


def assert_same(model, held):
    assert (model.terms, model.notes) == (held.terms, held.notes)
    for name in ("coef", "se", "n", "rows_read", "df_resid", "df_tests", "sigma", "correction"):
        assert_allclose(getattr(model, name), getattr(held, name), rtol=1e-10, err_msg=name)
    ours, theirs = model.estimated, held.estimated
    assert_allclose([model.r2, ours.within_r2], [held.r2, theirs.within_r2], atol=1e-12)
    assert_allclose(ours.solution.log_weights, theirs.solution.log_weights, atol=1e-10)
    if theirs.instruments:
        tests = [
            [each.first_stages["d"].f, each.overidentification[1]]
            for each in (ours.instruments, theirs.instruments)
        ]
        assert_allclose(*tests, rtol=1e-9)
    ours, theirs = model.design.effects, held.design.effects
    assert_allclose(ours.null, theirs.null, rtol=1e-9, atol=1e-12)
    assert_allclose(ours.slack, theirs.slack, rtol=0.01)  # it includes each route's own rounding
    (ours,), (theirs,) = ours.each, theirs.each
    for levels in zip(ours.levels, theirs.levels, strict=True):
        assert_array_equal(*map(np.asarray, levels))
    assert_allclose(ours.estimates, theirs.estimates, atol=1e-10)
    assert_allclose(ours.null, theirs.null, rtol=1e-9, atol=1e-9)


CASES = [
    ("y ~ x + z | worker", {}, 1),
    ("y ~ x + z | name", {"weights": "w"}, 1),
    ("y ~ x | worker", {"weights": "w", "counts": "n"}, 1),
    ("y ~ 1 | worker", {}, 1),
    ("y ~ x | firm:year", {}, 1),
    ("y ~ x | shade:firm:year", {"cluster": "firm"}, 2),
    ("y ~ z + x * kind + kind * shade + factor(year) | name", {"weights": "w"}, 1),
    ("y ~ x + fixed + z | worker", {}, 1),
    ("y ~ fixed | worker", {}, 2),
    ("fixed ~ x | worker", {}, 2),
    ("y ~ d + u + v + z | worker", {}, 2),
    ("y ~ x + kind | worker", {"se": "hc1"}, 2),
    ("y ~ x + fixed | name", {"cluster": "name"}, 2),
    ("y ~ x | worker", {"cluster": "team"}, 2),
    ("y ~ x | worker", {"cluster": "almost"}, 2),
    ("y ~ x | worker", {"cluster": "group", "where": "year > 0"}, 2),
    ("y ~ x | worker", {"cluster": ["team", "year"]}, None),
    ("y ~ x | worker", {"se": "hac", "time": "year", "panel": "worker"}, None),
    ("y ~ lag(x) | worker", {"se": "driscoll-kraay", "time": "year", "panel": "worker"}, None),
    ("y ~ x | worker", {"missing": "impute"}, None),
    ("log(price) ~ x + offset(z) | worker", {"weights": "w"}, 2),
    ("y ~ x + kind | worker | d ~ u + v", {}, 1),
    ("y ~ x | worker | d ~ u + v", {"cluster": "team"}, None),
    ("y ~ x | worker | d ~ u + shade", {"se": "hc1"}, None),
]


@pytest.mark.parametrize("source", ["csv", "parquet"])
@pytest.mark.parametrize(("formula", "options", "count"), CASES, ids=str)
def test_a_file_gives_what_a_frame_does(frame, files, source, formula, options, count, passes):
    model = lineal.fit(files[source], formula, **options)
    assert count in (None, len(passes))
    assert_same(model, lineal.fit(frame, formula, **options))


def test_one_pass_serves_the_clustered_tests_of_instruments(frame, files, passes, tune):
    tune(compiled_cells=0)
    model = lineal.fit(files["csv"], formula := "y ~ x | worker | d ~ u + v", cluster="team")
    assert len(passes) == 3
    assert_same(model, lineal.fit(frame, formula, cluster="team"))


def test_on_dask(frame, files, passes, tune):
    tune(share_bytes=40_000)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for formula, options, count in (CASES[i] for i in (5, 6, 10, 11, 13, 20, 22)):
            held = lineal.fit(frame, formula, **options)
            for data in (files["csv"], dd.from_pandas(frame, npartitions=11)):
                passes.clear()
                assert_same(lineal.fit(data, formula, client=client, **options), held)
                assert count in (None, len(passes))


@pytest.mark.parametrize("units", [*UNITS, "huge"])
@pytest.mark.parametrize("effect", ["worker", "firm:year"])
def test_ten_digits_in_any_units(units, effect, tmp_path, passes):
    d, scale = panel(firms=3), 2.0**600 if units == "huge" else 1.0
    d["effect"] = np.sin(d.groupby(effect.split(":")).ngroup())
    d = d.assign(**{name: UNITS.get(units, UNITS["plain"])(d, d[name]) for name in "xzy"})
    coef, se, df = by_dummies(d, [effect], d.w)
    d.assign(**{name: d[name] * scale for name in "xzy"}).to_csv(path := tmp_path / "a.csv")
    model = lineal.fit(path, f"y ~ x + z | {effect}", weights="w", cluster="group", as_is=True)
    assert model.df_resid == df
    assert_allclose([model.coef, model.se], [coef, se], rtol=1e-12)


def test_a_far_row_of_little_weight_costs_no_digits(tmp_path, passes):
    d = panel(firms=3).reset_index(drop=True)
    d.loc[:40, "w"], d.loc[:40, ["x", "y"]] = 1e-24, d.loc[:40, ["x", "y"]] * 1e12
    d.to_csv(path := tmp_path / "a.csv")
    model = lineal.fit(path, "y ~ x + z | firm", weights="w", cluster="group", as_is=True)
    assert_allclose([model.coef, model.se], by_dummies(d, ["firm"], d.w)[:2], rtol=1e-12)


def test_nearly_dependent_columns_take_one_precise_pass(tmp_path, passes):
    d = panel().eval("z = x + 1e-4 * z + worker")
    d.to_csv(path := tmp_path / "a.csv")
    model = lineal.fit(path, "y ~ x + z | worker")
    assert len(passes) == 2
    assert_allclose(model.coef, by_dummies(d, ["worker"], np.ones(len(d)))[0], rtol=1e-10)


def test_a_row_is_named_by_its_line_after_singletons_are_dropped(frame, tmp_path, passes):
    d = frame.assign(price=frame.price.where(frame.index != 372, 1e6))
    d.to_csv(path := tmp_path / "a.csv", index=False)
    notes = lineal.fit(path, "log(price) ~ z | worker", as_is=True).notes
    assert any("line 374" in note for note in notes)


def test_nothing_but_singletons_is_an_error(files):
    with pytest.raises(lineal.LinealError, match="fit every row exactly"):
        lineal.fit(files["csv"], "y ~ x | worker:year")
