"""Rolling fits. The reference for a window is a single fit of its rows."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal import LinealError
from lineal.cli.commands import app


def series(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "e"])
    d["y"] = 1 + 2 * d.a - d.b + d.e
    d["w"] = rng.uniform(0.1, 3, rows)
    d["step"] = np.arange(rows)
    d["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1, 4, rows).cumsum(), "D")
    return d


def assert_same(windows, row, model):
    assert_array_equal(np.isnan(windows.coef[row]), np.isnan(model.coef))
    gaps = np.abs(windows.coef[row] - model.coef)
    assert not (gaps > 1e-10 * np.fmax(np.abs(model.coef), model.se)).any(), (row, gaps)
    assert_allclose(windows.se[row], model.se, rtol=1e-10)
    assert_allclose(windows.sigma[row], model.sigma, rtol=1e-10)
    assert_allclose(windows.r2[row], model.r2, rtol=1e-9, atol=1e-13)
    assert (windows.n[row], windows.df_resid[row]) == (model.n, model.df_resid)


def wild(d, rows, *columns):
    d.loc[rows, list(columns)] = 1e9
    return d


HARD = {
    "plain": lambda d: d,
    "wild value": lambda d: wild(d, [69, 139], "a"),
    "wild target": lambda d: wild(d, [69, 150], "y"),
    "wild row": lambda d: wild(d, [69], "y", "b"),
    "far from zero": lambda d: d.assign(a=d.a + 1e4, b=d.b + 1e9, y=d.y + 1e9),
    "trend": lambda d: d.assign(a=1.7e9 + 60.0 * d.step, y=d.y + d.step),
    "nearly exact": lambda d: d.assign(y=1 + 2 * d.a - d.b + 1e-9 * d.e),
    "exact": lambda d: d.assign(a=d.step % 7, y=3.0 + 2 * (d.step % 7)),
    "nearly dependent": lambda d: d.assign(b=d.a + 1e-7 * d.b),
    "dependent": lambda d: d.assign(b=0.1 * d.a + 3),
    "constant stretch": lambda d: d.assign(a=d.a.where((d.step < 100) | (d.step > 300), 0.1)),
    "units": lambda d: d.assign(a=d.a * 1e-170, b=d.b * 1e90, y=d.y * 1e-80, w=d.w * 1e100),
    "float32": lambda d: d.assign(a=d.a.astype("f4"), b=(d.a * 0.3).astype("f4")),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize(("window", "weights"), [(70, None), (150, "w"), (9, None), (None, "w")])
def test_each_window_has_the_digits_of_a_single_fit(case, window, weights):
    d, least = HARD[case](series()), window or 70
    options = {"weights": weights, "as_is": True}
    windows = lineal.rolling(d, "y ~ a + b", window=window, min_rows=least, **options)
    assert np.isnan(windows.coef[: least - 1]).all() and np.isnan(windows.forecast[:least]).all()
    for end in (least, 151, 209, 210, 220, 290, 301, 399):
        model = lineal.fit(d[end - window if window else 0 : end], "y ~ a + b", **options)
        assert_same(windows, end - 1, model)
        expected = model.predict(d[end : end + 1])[0]
        assert_allclose(windows.forecast[end], expected, rtol=1e-9, atol=1e-6 * model.sigma)


@pytest.mark.parametrize("width", [0, 1, 6, 7, 8, 19])
@pytest.mark.parametrize("noise", [1, 1e-8])
def test_arrays_of_any_width(width, noise, tune):
    tune(least_run=50)
    rng = np.random.default_rng(width)
    X = rng.normal(size=(900, width))
    y = X.sum(axis=1) + noise * rng.normal(size=900)
    for intercept in (True, False)[: 1 + bool(width)]:
        windows = lineal.rolling(X, y, window=200, intercept=intercept)
        for end in range(200, 901, 50):
            rows = slice(end - 200, end)
            assert_same(windows, end - 1, lineal.fit(X[rows], y[rows], intercept=intercept))


def test_a_long_series_of_repeated_values():
    x = np.tile([0.1, 0.7, 0.3], 70_000)
    y = 30 * x + np.tile([0.1, -0.2, 0.3, 0.0, 0.1], 42_000)
    for window in (None, 150_000):
        windows, rows = lineal.rolling(x[:, None], y, window=window), slice(-(window or 0), None)
        assert_same(windows, -1, lineal.fit(x[rows, None], y[rows]))


@pytest.mark.parametrize("window", [25, None])
def test_later_rows_change_nothing(window):
    d = series()
    other = d.assign(a=d.a.where(d.step < 200, 1e12 * d.w), y=d.y.where(d.step < 199, 1e7 * d.e))
    one, two = (lineal.rolling(each, "y ~ a + b", window=window) for each in (d, other))
    assert_array_equal(one.coef[:199], two.coef[:199])
    assert_array_equal(one.forecast[:200], two.forecast[:200])


@pytest.mark.parametrize("window", [20, "45d", datetime.timedelta(45), "1080h", None])
def test_shuffled_panels_with_a_lag_and_an_offset(window):
    d = pd.concat([series(60, seed).assign(firm=name) for seed, name in enumerate("cab")])
    d = d.assign(date=pd.Timestamp("2020-01-01") + pd.to_timedelta(2 * d.step, "D"))
    d = d.assign(before=d.groupby("firm").y.shift()).sample(frac=1, random_state=0)
    d = d.reset_index(drop=True)
    options = {"window": window, "min_rows": 10, "time": "date", "panel": "firm"}
    windows = lineal.rolling(d, "y ~ a + lag(y) + offset(b)", **options)
    assert np.isnan(windows.forecast[d.step <= 10]).all()
    for row in np.flatnonzero(d.step.between(10, 58))[:12]:
        own, step = d[d.firm == d.firm[row]], d.step[row]
        reach = {20: 20, None: 99}.get(window, 23)
        held = own[own.step.between(step - reach + 1, step)]
        assert_same(windows, row, model := lineal.fit(held, "y ~ a + before + offset(b)"))
        following = own[own.step == step + 1]
        assert_allclose(windows.forecast[following.index], model.predict(following))


@pytest.mark.parametrize(("window", "times"), [(10, 3), ("5i", 5)])
def test_tied_times_share_a_window_and_are_not_in_their_own_forecast(window, times):
    d = series(120).assign(t=lambda d: d.step // 4).sample(frac=1, random_state=1)
    windows = lineal.rolling(d, "y ~ a", window=window, time="t")
    model = lineal.fit(d[d.t.between(21 - times, 20)], "y ~ a")
    for row in np.flatnonzero(d.t == 20):
        assert_same(windows, row, model)
    assert_allclose(windows.forecast[d.t == 21], model.predict(d[d.t == 21]))
    assert windows.table().columns[:3] == ["row", "t_", "term"]


@pytest.mark.parametrize(
    ("times", "window", "rows"),
    [
        (pd.date_range("2019-01-31", periods=60, freq="ME"), "1y", 12),
        (pd.date_range("2019-01-31", periods=60, freq="ME"), "5mo", 5),
        (pd.date_range("2019-01-01", periods=60, freq="MS"), "2q", 6),
        (pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Oslo"), "12h", 12),
        (pd.date_range("1700-01-01", periods=60, freq="7s"), np.timedelta64(70, "s"), 10),
        (1990 + np.arange(60) / 12, "1i", 12),
        (np.arange(60) / 10, "0.7i", 7),
    ],
)
def test_a_window_of_time_leaves_out_its_far_edge(times, window, rows):
    d = series(60).assign(when=times)
    windows = lineal.rolling(d, "y ~ a", window=window, time="when")
    assert_array_equal(windows.n, np.minimum(np.arange(1, 61), rows))
    assert windows.table()["when"].to_pandas()[::2].tolist() == d.when.tolist()


def test_a_missing_value_keeps_its_place_and_a_missing_target_is_forecast():
    d = series(100)
    d.loc[50, "y"], d.loc[55, "a"], d.loc[57, "w"] = np.nan, np.nan, 0
    full = lineal.rolling(d, "y ~ a", window=20, weights="w")
    assert np.isnan(full.coef[50:77]).all() and np.isfinite(full.coef[77:]).all()
    assert any("27 windows with fewer than 20" in note for note in full.notes)
    assert_allclose(full.forecast[50], full.coef[49] @ [1, d.a[50]])
    for data in ((d, "y ~ a"), (d[["a"]].to_numpy(), d.y.to_numpy())):
        windows = lineal.rolling(*data, window=20, min_rows=10, weights=d.w.to_numpy())
        assert_same(windows, 60, lineal.fit(d[41:61], "y ~ a", weights="w"))
        assert np.isnan(windows.forecast[55]) and np.isfinite(windows.coef[55]).all()
    with pytest.raises(LinealError, match="missing"):
        lineal.rolling(d, "y ~ a", window=20, missing="error")


def test_rows_outside_the_condition_or_without_a_time_take_no_place():
    d = series(100)
    d.loc[70, "date"] = pd.NaT
    kept = (d.e > -1) & d.date.notna()
    windows = lineal.rolling(d, "y ~ a", window=20, where="e > -1", time="date")
    alone = lineal.rolling(d[kept], "y ~ a", window=20)
    assert_allclose(windows.coef[kept], alone.coef)
    assert_allclose(windows.forecast[kept], alone.forecast)
    assert np.isnan(windows.coef[~kept]).all() and not windows.n[~kept].any()
    assert windows.table()["date"].null_count() == 2


def test_no_level_changes_its_meaning():
    d = series(160).assign(g=list("pqr" * 14)[:40] + list("qr" * 20 + "pq" * 20 + "r" * 40))
    windows = lineal.rolling(d, "y ~ a + g", window=30)
    assert windows.terms == ["Intercept", "a", "g[q]", "g[r]"]
    assert_same(windows, 35, lineal.fit(d[6:36], "y ~ a + g"))
    for row, told in {79: [1], 119: [0, 1, 2], 159: [1]}.items():
        model = lineal.fit(d[row - 29 : row + 1], "y ~ a + g" if row < 159 else "y ~ a")
        assert np.flatnonzero(~np.isnan(windows.coef[row])).tolist() == told
        assert_allclose(windows.coef[row, told], model.coef[told])
        assert_allclose(windows.se[row, told], model.se[told])
    assert np.isnan(windows.forecast[[80, 120]]).all()
    assert_allclose(windows.forecast[79], lineal.fit(d[49:79], "y ~ a + g").predict(d[79:80])[0])
    assert sum("a level is absent" in note for note in windows.notes) == 1
    crossed = lineal.rolling(d, "y ~ a * g", window=30)
    assert np.isnan(crossed.coef[79]).all() and np.isfinite(crossed.sigma[79])


def test_a_value_too_large_to_square_spoils_only_its_own_windows():
    d = series(100)
    d.loc[40, "a"] = 1e200
    windows = lineal.rolling(d, "y ~ a", window=20)
    assert np.isnan(windows.coef[40:60]).all() and "20 windows" in windows.notes[0]
    assert_same(windows, 60, lineal.fit(d[41:61], "y ~ a"))


def test_forecasts_are_on_the_formulas_scale():
    formula = "log(w) ~ ns(a, knots=c(0), Boundary.knots=c(-2, 2))"
    windows = lineal.rolling(d := series(), formula, window=50)
    model = lineal.fit(d[50:100].assign(z=np.log(d.w)), formula.replace("log(w)", "z"))
    assert_allclose(windows.forecast[100], model.predict(d[100:101])[0])
    assert windows.notes == ["The forecasts are of log(w)."]


def test_every_source_gives_the_same(tmp_path, tune):
    import dask.dataframe as dd

    tune(piece_bytes=3000)
    d = series(200).assign(firm=["x", "z"] * 100, g=list("pqrrq" * 40))
    d.loc[150, "y"] = np.nan
    d.to_csv(tmp_path / "d.csv", index=False)
    d.to_parquet(tmp_path / "d.parquet")
    frame, options = pl.from_pandas(d), {"window": "90d", "time": "date", "panel": "firm"}
    expected = lineal.rolling(d, "y ~ a + g", **options).table()
    assert (expected["date"].dtype, expected["firm"][4]) == (pl.Date, "z")
    sources = frame, frame.lazy(), frame.to_arrow(), d.to_dict("list"), dd.from_pandas(d, 3)
    for source in (*sources, tmp_path / "d.csv", tmp_path / "d.parquet"):
        table = lineal.rolling(source, "y ~ a + g", **options).table()
        assert table[:, :4].equals(expected[:, :4])
        assert_allclose(table[:, 4:].to_numpy(), expected[:, 4:].to_numpy(), rtol=1e-9)
    beside = {"time": d.date.to_numpy(), "panel": d.firm.to_numpy(), "window": "90d"}
    table = lineal.rolling(d[["a"]].to_numpy(), d.y.to_numpy(), **beside).table()
    named = lineal.rolling(d, "y ~ a", **options).table()
    assert table.drop("term").row(-1) == named.drop("term").row(-1)


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ lag(a)"])
@pytest.mark.parametrize("zone", ["America/New_York", "+05:30"])
def test_the_table_keeps_huge_ids_and_the_zone_of_its_times(formula, zone):
    days = pd.date_range("2024-03-01", periods=20, tz=zone).repeat(2)
    d = series(40).assign(firm=2**60 + np.arange(40) % 2, when=days)
    for time in ("when", d.when):
        table = lineal.rolling(d, formula, window=5, time=time, panel="firm").table()[::2]
        assert table["firm"].to_list() == d.firm.tolist()
        assert table[:, 2].to_list() == d.when.tolist()
        assert table[:, 2].dtype.time_zone == zone.replace("+05:30", "UTC")  # which Polars lacks


def test_the_table_has_the_lines_of_a_single_fit():
    windows = lineal.rolling(d := series(), "y ~ a + b", window=30)
    expected = lineal.fit(d[70:100], "y ~ a + b").table(0.9)
    lines = windows.table(0.9).filter(row=99).select(expected.columns)
    assert_allclose(lines[:, 1:].to_numpy(), expected[:, 1:].to_numpy(), rtol=1e-8)
    assert "30 rows, fitted at 371 of 400 rows" in repr(windows)
    assert "Every result is NaN" in lineal.rolling(d, "y ~ a", window=500).notes[0]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ scale(a)", {}, "fix its centre"),
        ("y ~ poly(a, 2)", {}, "Write the powers"),
        ("y ~ ns(a, knots=c(0))", {}, "Boundary.knots"),
        ("y ~ a", {"where": "scale(b) > 0"}, "scale"),
        ("y ~ a", {"missing": "impute"}, "later rows"),
        ("y ~ a | step", {}, "absorb"),
        ("y ~ 1 | a ~ b", {}, "instruments"),
        ("y ~ a", {"se": "hc1"}, "residuals"),
        ("y ~ a", {"min_periods": 5}, "min_rows"),
        ("y ~ a", {"min_rows": 31}, "more than"),
        ("y ~ a", {"window": 1}, "cannot tell 2 terms"),
        ("y ~ a", {"window": 2.5}, "whole number"),
        ("y ~ a", {"window": "3m", "time": "date"}, "min, h"),
        ("y ~ a", {"window": "0d", "time": "date"}, "longer than 0"),
        ("y ~ a", {"window": "90d"}, "time="),
        ("y ~ a", {"window": "90d", "time": "step"}, "10i"),
        ("y ~ a", {"window": "9i", "time": "date"}, "90d"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(LinealError, match=message):
        lineal.rolling(series(), formula, **{"window": 30} | options)


def test_the_plot_draws_a_panel_in_order_of_time():
    d = series(200).assign(firm=[1, 2] * 100)[::-1]
    windows = lineal.rolling(d, "y ~ a + b", window=30, time="date", panel="firm")
    assert len(lineal.plot_windows(windows).axes) == 3
    (axes,) = lineal.plot_windows(windows, terms="a", panel=2).axes
    assert_array_equal(axes.lines[0].get_ydata(), windows.coef[d.firm == 2, 1][::-1])
    for options in ({"terms": "c"}, {"panel": 3}):
        with pytest.raises(LinealError, match=r"no (term|panel)"):
            lineal.plot_windows(windows, **options)


@pytest.mark.parametrize(("flag", "window"), [("30", 30), ("60d", "60d"), ("expanding", None)])
def test_the_command(flag, window, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (d := series(80)).to_csv("d.csv", index=False)
    arguments = ["rolling", "d.csv", "y ~ a", "--window", flag, "--time", "date", "-o", "o.parquet"]
    arguments += [] if window else ["--plot", "p.png"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    expected = lineal.rolling(d, "y ~ a", window=window, time="date").table()
    assert_allclose(pl.read_parquet("o.parquet")["coef"].to_numpy(), expected["coef"].to_numpy())
    assert (tmp_path / "p.png").exists() == (window is None)


def test_the_summary_shows_each_coefficient():
    d = series().sample(frac=1, random_state=0)
    windows = lineal.rolling(d, "y ~ a", window=30, time="step")
    slopes, latest = windows.coef[:, 1], lineal.fit(d[d.step >= 370], "y ~ a").coef[1]
    expected = [*np.nanquantile(slopes, [0, 0.5, 1]), latest]
    name, *cells = str(windows).splitlines()[-1].split()
    assert name == "a" and cells[-1] in windows._repr_html_()
    assert_allclose(list(map(float, cells)), expected, rtol=1e-3)
