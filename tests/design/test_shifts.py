"""lag and diff, against columns that pandas makes by a join on the time."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lineal

ORDER = {"time": "t", "panel": "firm"}


def panel(share=0.8, times=12):
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([[f"f{i}" for i in range(30)], range(times)])
    d = cells.to_frame(index=False, name=["firm", "t"]).sample(frac=share, random_state=0)
    d["x"], d["y"] = rng.uniform(1, 2, (2, len(d)))
    return d.reset_index(drop=True)


def lag(d, values, k=1):
    known = pd.Series(np.asarray(values), pd.MultiIndex.from_arrays([d.firm, d.t + k]))
    return known.reindex(pd.MultiIndex.from_arrays([d.firm, d.t])).to_numpy()


def assert_same(ours, theirs):
    assert ours.n == theirs.n
    assert_allclose([ours.coef, ours.se], [theirs.coef, theirs.se], rtol=1e-8)


@pytest.mark.parametrize(("share", "times"), [(0.8, 12), (0.1, 1000)])
def test_lags_and_differences(share, times):
    d = panel(share, times)
    d.loc[::17, "x"] = np.nan
    d["a"], d["b"] = lag(d, d.x), np.log(d.y) - lag(d, np.log(d.y))
    d["c"] = lag(d, d.x - d.a, 2)
    for formula, by_hand in [
        ("y ~ lag(x)", "y ~ a"),
        ("diff(log(y)) ~ ns(lag(x), 2)", "b ~ ns(a, 2)"),
    ]:
        assert_same(lineal.fit(d, formula, **ORDER), lineal.fit(d, by_hand))
    if share > 0.5:
        assert_same(lineal.fit(d, "y ~ lag(diff(x), 2)", **ORDER), lineal.fit(d, "y ~ c"))


def test_many_panels_with_any_kind_of_id():
    rng = np.random.default_rng(0)
    firm, t = np.divmod(rng.permutation(60_000)[:50_000], 3)
    d = pd.DataFrame({"firm": firm, "t": t, "x": rng.random(50_000), "y": rng.random(50_000)})
    by_hand = lineal.fit(d.assign(a=lag(d, d.x)), "y ~ a")
    for ids in (d.firm, d.firm * 1_000_003, d.firm + 2**60, "f" + d.firm.astype(str)):
        assert_same(lineal.fit(d.assign(firm=ids), "y ~ lag(x)", **ORDER), by_hand)


def test_files_in_pieces_and_streams(tmp_path, tune):
    tune(piece_bytes=1000, kept_bytes=0)
    d = panel()
    d[:100].to_csv(tmp_path / "a.csv", index=False)
    d[100:].to_csv(tmp_path / "b.csv", index=False)
    by_hand = lineal.fit(d.assign(a=lag(d, d.x)), "log(y) ~ a")
    for data in (lambda: str(tmp_path / "*.csv"), lambda: pa.table(d).to_reader(50)):
        assert_same(model := lineal.fit(data(), "log(y) ~ lag(x)", **ORDER), by_hand)
        assert_allclose(model.predict(data()), by_hand.predict({"a": lag(d, d.x)}))


def test_dates_and_fractions_step_to_the_previous_time_in_the_table():
    d = panel()
    by_hand = lineal.fit(d.assign(a=lag(d, d.x)), "y ~ a")
    dates = pd.Timestamp("2020-01-31") + pd.to_timedelta(d.t**2, "D")
    for times in (dates, dates.dt.strftime("%Y-%m-%d"), d.t / 4):
        assert_same(lineal.fit(d.assign(t=times), "y ~ lag(x)", **ORDER), by_hand)
        assert_same(lineal.fit(d, "y ~ lag(x)", time=times.to_numpy(), panel=d.firm), by_hand)


def test_times_that_do_not_step_by_one():
    d = panel(1)
    with pytest.raises(lineal.LinealError, match=r"jumps from 0 to 5.*lag\(x, 5\)"):
        lineal.fit(d.assign(t=5 * d.t), "y ~ lag(x)", **ORDER)
    fifth = lineal.fit(d.assign(t=5 * d.t), "y ~ lag(x, 5)", **ORDER)
    assert_same(fifth, lineal.fit(d, "y ~ lag(x)", **ORDER))
    assert fifth.notes == ["Dropped 30 rows with no earlier row for a lag or a diff."]
    months = d.assign(t=np.where(d.t < 6, 202007, 202095) + d.t)
    with pytest.warns(lineal.LinealWarning, match=r"from 202012 to 202101.*30 rows"):
        lineal.fit(months, "y ~ lag(x)", **ORDER)


def test_first_rows_are_not_missing_values():
    d = panel(1)
    assert lineal.fit(d, "y ~ lag(x)", missing="error", **ORDER).n == 330
    d.loc[d.t == 11, "x"] = np.nan  # which no row needs
    assert lineal.fit(d, "y ~ lag(x)", missing="error", **ORDER).n == 330
    assert lineal.fit(d, "y ~ lag(x)", missing="impute", **ORDER).terms == ["Intercept", "lag(x)"]
    d.loc[(d.t == 3) & (d.firm == "f0"), "x"] = np.nan
    assert "'lag(x)' in 1" in lineal.fit(d, "y ~ lag(x)", **ORDER).notes[0]
    with pytest.raises(lineal.LinealError, match=r"lag\(x\) needs a value.*missing"):
        lineal.fit(d, "y ~ lag(x)", missing="error", **ORDER)


def test_undefined_values():
    d = {"t": [1, 2, 3, 4, 5], "x": [1, -2, 3, 4, 7], "y": [1, 3, 2, 5, 4]}
    with pytest.raises(lineal.LinealError, match=r"row 2 .*lag\(log\(x\)\) needs a value"):
        lineal.fit(d, "y ~ lag(log(x))", time="t")
    with pytest.raises(lineal.LinealError, match=r"row 2 .*positive number.*lag\(x\).* is -2"):
        lineal.fit(d, "y ~ log(lag(x))", time="t")


def test_where_acts_after_the_lag():
    d = panel()
    d["a"] = lag(d, d.x)
    ours = lineal.fit(d, "y ~ lag(x)", where="t > 5 & lag(x) > 1.2", **ORDER)
    assert_same(ours, lineal.fit(d[(d.t > 5) & (d.a > 1.2)], "y ~ a"))
    assert ours.check(d).notes == []


@pytest.mark.parametrize("times", [12, 1000])
def test_a_repeated_time_names_both_rows(tmp_path, times):
    d = panel(10 / times, times)
    d.loc[200, ["firm", "t"]] = d.loc[7, ["firm", "t"]]
    d.to_csv(path := tmp_path / "d.csv", index=False)
    for formula in ("y ~ x", "y ~ lag(x)"):
        with pytest.raises(lineal.LinealError, match=r"one 'firm': .*d.csv, line 9 and line 202"):
            lineal.fit(path, formula, **ORDER)
    with pytest.raises(lineal.LinealError, match=r"several series.*panel="):
        lineal.fit(path, "y ~ lag(x)", time="t")
    assert lineal.fit(path, "y ~ x", time="t").n == 300
    assert lineal.fit(d.assign(i=d.index), "y ~ x", where="i != 7", **ORDER).n == 299


def test_refusals():
    d = panel()
    with pytest.raises(lineal.LinealError, match="time="):
        lineal.fit(d, "y ~ lag(x)")
    with pytest.raises(lineal.LinealError, match="A time must be a number or a date"):
        lineal.fit(d, "y ~ lag(x)", time="firm")
    quarters = d.assign(t=[f"{2020 + t // 4}Q{t % 4 + 1}" for t in d.t])
    with pytest.raises(lineal.LinealError, match="t is a date"):
        lineal.fit(quarters, "y ~ lag(x)", where="t != '2020Q3'", **ORDER)
    with pytest.raises(lineal.LinealError, match="does not go with counts="):
        lineal.fit(d, "y ~ lag(x)", counts="t", **ORDER)
    with pytest.raises(lineal.LinealError, match=r"scale\("):
        lineal.fit(d, "y ~ lag(scale(x))", **ORDER)
    with pytest.raises(lineal.LinealError, match="has an earlier row"):
        lineal.fit(d, "y ~ lag(x, 20)", **ORDER)
    with pytest.raises(lineal.LinealError, match=r"names 4 columns.*at most 3"):
        lineal.fit(d, "y ~ x", cluster=["firm", "t", "x", "y"])


def test_forecasting_with_a_saved_model(tmp_path):
    d = panel(1)
    d.loc[d.t == 11, "y"] = np.nan
    d.loc[d.t == 10, "x"] = np.nan
    lineal.fit(d, "y ~ lag(y) + lag(x, 2)", **ORDER).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    new = d[d.t >= 9]
    table = model.intervals(new, keep="t").to_pandas()
    expected = model.coef[0] + model.coef[1] * lag(new, new.y) + model.coef[2] * lag(new, new.x, 2)
    assert_allclose(table.prediction, expected)
    assert table.prediction[table.t == 11].notna().all()
    assert set(table.note[table.t == 9]) == {"no earlier row in this table for lag(y)"}
    with pytest.raises(lineal.LinealError, match="no column 't' and 'firm'"):
        model.predict({"y": 1.0, "x": 1.0})
    assert model.check(d).notes == []
    model.report(d, tmp_path / "r.html")


def test_a_column_that_only_the_first_period_has(tmp_path):
    d = panel(1, 2)
    d.loc[d.t == 1, "x"] = np.nan
    lineal.fit(d, "y ~ lag(x)", **ORDER).save(tmp_path / "m.json")
    by_hand = lineal.fit(d := d.assign(a=lag(d, d.x)), "y ~ a")
    assert_allclose(lineal.load(tmp_path / "m.json").predict(d), by_hand.predict(d))


def test_panels_whose_codes_turn_into_words_and_lags_of_labels(tmp_path):
    d = panel(1, 50).sort_values("firm")
    d["firm"] = d.firm.where(d.firm == "f9", d.firm.str[1:])
    d["g"] = np.where(d.x > 1.5, "high", "low")
    d.to_csv(tmp_path / "d.csv", index=False)
    ours = lineal.fit(tmp_path / "d.csv", "y ~ lag(g == 'high')", **ORDER)
    assert_same(ours, lineal.fit(d.assign(a=lag(d, 1.0 * (d.x > 1.5))), "y ~ a"))


def test_a_differenced_target_is_predicted_as_a_difference():
    d = panel()
    d["b"], d["a"] = d.y - lag(d, d.y), lag(d, d.y)
    ours, theirs = lineal.fit(d, "diff(y) ~ x", **ORDER), lineal.fit(d, "b ~ x")
    assert_allclose(ours.predict({"x": 1.5}), theirs.predict({"x": 1.5}))
    assert_allclose(ours.diagnostics(d), theirs.diagnostics(d), atol=1e-12)
    assert_allclose(ours.diagnostics(d.drop(columns="y"), d.y), theirs.diagnostics(d), atol=1e-12)
    ours, theirs = lineal.fit(d, "diff(y) ~ lag(y)", **ORDER), lineal.fit(d, "b ~ a")
    assert_allclose(ours.predict(d), theirs.predict(d))


def test_folds_come_after_lags():
    d = panel()
    for ours, theirs in [("lag(x)", "a"), ("scale(lag(x))", "scale(a)")]:
        found = lineal.cross_validate(d, f"y ~ {ours}", 3, **ORDER)
        expected = lineal.cross_validate(d.assign(a=lag(d, d.x)), f"y ~ {theirs}", 3, **ORDER)
        assert (found.n, found.rmse) == (expected.n, pytest.approx(expected.rmse))


def test_an_array_with_times_and_panels():
    d = panel()
    X, y = d[["x"]].to_numpy(), d.y.to_numpy()
    assert_same(lineal.fit(X, y, time=d.t.to_numpy(), panel=d.firm.to_numpy()), lineal.fit(X, y))


def test_dask(tmp_path):
    dd, distributed = pytest.importorskip("dask.dataframe"), pytest.importorskip("distributed")
    d = panel()
    d.to_csv(tmp_path / "d.csv", index=False)
    by_hand = lineal.fit(d.assign(a=lag(d, d.x))[d.t > 3], "y ~ a")
    counted = lineal.fit(d.loc[d.index.repeat(d.t)], "y ~ ns(x, 3)")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        for data in (dd.from_pandas(d, npartitions=3), tmp_path / "d.csv"):
            model = lineal.fit(data, "y ~ lag(x)", where="t > 3", client=client, **ORDER)
            assert_same(model, by_hand)
            assert_allclose(model.predict(data, client=client), by_hand.predict({"a": lag(d, d.x)}))
            assert_same(lineal.fit(data, "y ~ ns(x, 3)", counts="t", client=client), counted)
        with pytest.raises(lineal.LinealError, match="is repeated: partition 0"):
            lineal.fit(dd.from_pandas(d, npartitions=3), "y ~ lag(x)", time="t", client=client)


def by_year_end():
    d = panel(1.0)
    return d.assign(t=pd.to_datetime((2010 + d.t).astype(str) + "-12-31"))


def gap_notes(d):
    with warnings.catch_warnings(action="ignore"):
        model = lineal.fit(d, "y ~ lag(x)", **ORDER)
    return [note.text for note in model.coded_notes if note.code == "time-gap"]


def test_dates_that_leap_over_periods_are_told():
    d = by_year_end()
    assert not gap_notes(d)
    kept = d[d.t.dt.year != 2015]
    (note,) = gap_notes(kept)
    assert "spans the 731 days from 2014-12-31 to 2016-12-31, where the usual step is 365" in note
    assert not gap_notes(pd.concat([kept, pd.DataFrame({"t": [pd.Timestamp("2015-12-31")]})]))
    working_days = pd.bdate_range("2020-01-01", periods=12)
    assert not gap_notes(d.assign(t=working_days[d.t.dt.year - 2010]))


def test_a_date_that_few_series_have_is_told():
    d = by_year_end()
    june = d.t - pd.Timedelta(days=184)
    (note,) = gap_notes(d.assign(t=d.t.mask((d.firm == "f0") & (d.t.dt.year == 2015), june)))
    assert "2015-06-30 is in only 1 row. So at least 28 rows after it can have no lag(x)" in note
    with pytest.raises(lineal.LinealError, match="give them one time, such as the year"):
        gap_notes(d.assign(t=d.t.mask(d.firm == "f0", june)))
