"""Autocorrelation is sought in the order of time, within panels, and errors answer it."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import lineal

SERIES = {"time": "year", "panel": "firm"}


def panel(firms, years, rho):
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(firms * years), years)
    x, noise = rng.normal(size=len(firm)), lfilter([1], [1, -rho], rng.normal(size=(firms, years)))
    firm = [f"f{each}" for each in firm]
    return pd.DataFrame({"firm": firm, "year": year, "x": x, "y": x + noise.ravel()})


def said(data, formula="y ~ x", **options):
    found = lineal.fit(data, formula, **options).check(data).findings
    return " ".join(text for text in found if "neighbouring" in text)


@pytest.mark.parametrize("years", [40, 300])
def test_a_shuffled_series_is_tested_as_the_sorted_one_is(years, tmp_path, tune):
    tune(piece_bytes=1000)
    data = panel(1, years, 0.7)
    data.sample(frac=1, random_state=0).to_csv(path := tmp_path / "d.csv", index=False)
    expected = lineal.fit(data, "y ~ x").check(data).tests.row(2, named=True)
    found = lineal.fit(path, "y ~ x", time="year").check(path).tests.row(2, named=True)
    assert found["note"] == "by year"
    for name in ("statistic", "p"):
        assert found[name] == pytest.approx(expected[name], rel=1e-8, abs=0)
    assert 'se="hac"' in said(path, time="year")
    assert not said(path, time="year", se="hac")


def test_a_panel_is_offered_errors_that_end_the_complaint():
    data = panel(60, 25, 0.6).sample(frac=1, random_state=0)
    assert not said(data)
    text = said(data, **SERIES)
    assert all(each in text for each in ('cluster="firm"', 'se="hac"', 'se="driscoll-kraay"'))
    for errors in ({"cluster": "firm"}, {"se": "hac"}, {"se": "driscoll-kraay"}):
        assert not said(data, **SERIES, **errors)
    assert "only within a cluster" in said(data, **SERIES, cluster="year")


def test_clusters_answer_for_neighbouring_rows_within_them():
    data = panel(60, 25, 0.6)
    assert "--cluster" in said(data)
    assert not said(data, cluster="firm")


@pytest.mark.parametrize("years", [2, 3, 8])
def test_an_effect_for_each_series_raises_no_alarm(years):
    data = panel(200, years, 0.0)
    tests = lineal.fit(data, "y ~ x + firm", **SERIES).check(data).tests
    assert tests["p"][2] > 0.005 and tests["statistic"][2] == pytest.approx(2, abs=0.25)
