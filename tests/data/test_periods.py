"""Months, quarters and pandas periods are dates."""

import json
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import lineal

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")

MONTHS = pd.period_range("2020-11", periods=14, freq="M")
QUARTERS = pd.period_range("2020Q3", periods=14, freq="Q")


def days(periods):
    return ((periods.start_time - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()


def assert_is_days(data, expected):
    """The target is the first day itself, so the fit is the identity."""
    model = lineal.fit(data, "y ~ t")
    assert model.terms == ["Intercept", "t"]
    assert_allclose(model.coef, [0, 1], atol=1e-6)
    assert_allclose(model.predict(data), expected)


@pytest.mark.parametrize(
    "form",
    ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%Y %b", "%YM%m", "%YQ%q", "Q%q %Y"],
)
def test_text(form, tmp_path):
    periods = QUARTERS if "q" in form else MONTHS
    frame = pd.DataFrame({"t": periods.strftime(form), "y": days(periods)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert_is_days(frame, days(periods))
    assert_is_days(tmp_path / "t.csv", days(periods))


@pytest.mark.parametrize(
    "frequency", ["M", "2M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "D", "h", "min"]
)
def test_pandas_periods(frequency, tmp_path):
    periods = pd.period_range("1968-12-30", periods=40, freq=frequency).insert(3, pd.NaT)
    frame = pd.DataFrame({"t": periods, "y": days(periods)})
    frame.to_parquet(path := tmp_path / "t.parquet")
    for data in (frame, path, pa.table(frame), pl.read_parquet(path), pl.scan_parquet(path)):
        assert_is_days(data, days(periods))


def test_saved_periods_where_pandas_is_not_loaded(tmp_path):
    pd.DataFrame({"t": MONTHS, "y": days(MONTHS)}).to_parquet(path := tmp_path / "t.parquet")
    code = "import sys, lineal; print(lineal.fit(sys.argv[1], 'y ~ t').coef[1])"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(1)


@pytest.mark.parametrize(
    "cells",
    [["2009-10", "2010-11", "2011-12"], ["2021-01", "2021-02", "2021-15"], ["Jan", "Feb", "Mar"]],
)
def test_seasons_and_codes_are_labels(cells):
    assert lineal.fit({"t": cells * 3, "y": np.arange(9.0)}, "y ~ t").rank == 3


@pytest.mark.parametrize("frequency", ["M", "Q", "Y", "W"])
def test_a_model_saved_with_labels_keeps_them(frequency, tmp_path):
    periods = pd.period_range("2021-01", periods=3, freq=frequency).repeat(2)
    frame = pd.DataFrame({"t": periods, "y": [1, 3, 8, 10, 4, 6]})
    labels = frame.assign(t=frame.t.astype(str).astype("category"))
    lineal.fit(labels, "y ~ t").save(path := tmp_path / "model.json")
    assert '"label"' in json.dumps(json.loads(path.read_text()))
    for model in (lineal.load(path), lineal.fit(frame, "y ~ C(t)")):
        for data in (frame, frame.astype({"t": str})):
            assert_allclose(model.predict(data), [2, 2, 9, 9, 5, 5])


@pytest.mark.parametrize("repeats", [1, 700])
def test_months_with_a_point(repeats, tmp_path):
    months = MONTHS.repeat(repeats)
    frame = pd.DataFrame({"t": months.strftime("%m.%Y"), "y": days(months)})
    frame.to_csv(path := tmp_path / "d.csv", sep=";", decimal=",", index=False)
    for data in (frame, path):
        model = lineal.fit(data, "y ~ t")
        assert_allclose(model.coef, [0, 1], atol=1e-6)
        assert_allclose(model.predict({"t": ["10.2020", "01.2021"]}), [18536, 18628])
        assert len(lineal.fit(data, "y ~ factor(t)").terms) == len(MONTHS)


def test_decimals_that_look_like_months_by_chance():
    rows = {"t": ["11.2034", "11.1987", "11.2001"], "y": [11.2034, 11.1987, 11.2001]}
    assert_allclose(lineal.fit(rows, "y ~ t").coef, [0, 1], atol=1e-6)


def test_months_with_a_point_settle_no_decimal_mark(tmp_path):
    (path := tmp_path / "d.csv").write_text("t;y\n01.2021;1.200\n02.2021;1.450\n03.2021;950\n")
    assert lineal.fit(path, "y ~ 1").coef == pytest.approx(1200)


def test_months_with_a_point_that_come_in_parts(tmp_path):
    months = pd.period_range("2020-10", periods=6, freq="M").repeat(2)
    frame = pd.DataFrame({"t": months.strftime("%m.%Y"), "y": days(months)})
    for part in range(6):
        frame[2 * part : 2 * part + 2].to_csv(tmp_path / f"{part}.csv", index=False)
    for data in (str(tmp_path / "*.csv"), dd.from_pandas(frame, npartitions=6)):
        assert_allclose(lineal.fit(data, "y ~ t").coef, [0, 1], atol=1e-6)
        assert lineal.fit(data, "y ~ factor(t)", where="t >= '2020-12-01'").n == 8
    accumulator = lineal.Accumulator("y ~ t")
    accumulator.add(tmp_path / "0.csv")
    with pytest.raises(lineal.LinealError, match=r"holds dates.*passed for numbers"):
        accumulator.add(tmp_path / "3.csv")


def test_a_mistyped_month_with_a_point_is_named(tmp_path):
    (path := tmp_path / "d.csv").write_text("t,y\n12.2020,1\n13.2020,2\n02.2021,4\n03.2021,5\n")
    with pytest.raises(lineal.LinealError, match=r"line 3.*'13.2020' is not a date"):
        lineal.fit(path, "y ~ t")


def test_what_may_be_months_or_decimals_is_refused_until_an_option_says(tmp_path):
    (path := tmp_path / "d.csv").write_text("t,y\n3.1990,0\n4.1990,31\n5.1990,61\n5.1990,61\n")
    for formula, where in (("y ~ t", None), ("y ~ factor(t)", "t > 4")):
        with pytest.raises(lineal.LinealError, match=r"line 2.*a month or as a decimal"):
            lineal.fit(path, formula, where=where)
    assert len(lineal.fit(path, "y ~ factor(t)").terms) == 3
    assert lineal.fit(lineal.File(path, dates="dmy"), "y ~ t").coef[1] == pytest.approx(1)
    assert lineal.fit(lineal.File(path, decimal="."), "t ~ 1").coef == pytest.approx(4.449)


def test_months_with_a_point_answer_to_their_spelling_as_a_category():
    rows = {"t": ["10.2020", "10.2020", "01.2021", "01.2021"], "y": [1, 3, 4, 6]}
    assert_allclose(lineal.fit(rows, 'y ~ factor(t, ref = "10.2020")').coef, [2, 3])
    assert lineal.fit_each(rows, "y ~ 1", by="t")["01.2021"].coef == pytest.approx(5)


def test_decimals_of_which_many_cannot_be_months(tmp_path):
    rates = [f"{whole}.{part}" for whole in (1, 4, 10) for part in range(2150, 2240, 10)]
    (path := tmp_path / "d.csv").write_text("\n".join(["rate", *rates]))
    for data in (path, lineal.File(path, dates="dmy", stray="missing")):
        assert lineal.fit(data, "rate ~ 1").coef == pytest.approx(5.219)
