"""One row of 1e17 that a fit passes through must not hide the residuals of the others.

The reference is the same table with a mild value there, whose row a dummy takes out alike.
"""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


def table(value, noise=1.0):
    x, z, e, v = np.random.default_rng(0).normal(size=(4, 200))
    d = z + v + e
    y = 1 + 2 * x + d + noise * e
    y[3] = value
    row = np.arange(200)
    columns = {"x": x + 50, "z": z, "v": v, "d": d, "y": y}
    return pl.DataFrame(columns | {"own": 1.0 * (row == 3), "g": row % 2, "firm": row % 40})


def assert_same_but_for_the_dummy(found, expected):
    others = [i for i, term in enumerate(expected.terms) if term != "own"]
    assert_allclose(found.sigma, expected.sigma, rtol=1e-10)
    assert_allclose(found.coef[others], expected.coef[others], rtol=1e-10)
    assert_allclose(found.se[others], expected.se[others], rtol=1e-10)


@pytest.mark.parametrize("huge", [1e17, 1e60])
@pytest.mark.parametrize("formula", ["y ~ x + own", "y ~ 0 + x + own", "y ~ x + own | d ~ z + v"])
def test_one_fit(formula, huge, tmp_path):
    table(huge).write_csv(path := tmp_path / "d.csv")
    expected = lineal.fit(table(5.0), formula)
    for source in (table(huge), path):
        found = lineal.fit(source, formula)
        assert_same_but_for_the_dummy(found, expected)
        assert_allclose(found.predict(table(0)[4:]), expected.predict(table(0)[4:]), atol=1e-10)


@pytest.mark.parametrize("errors", [{}, {"se": "hc1"}, {"cluster": "firm"}])
def test_robust_errors_and_the_tests_of_instruments(errors):
    for formula in ("y ~ x + own", "y ~ x + own | d ~ z + v"):
        found, expected = (lineal.fit(table(y), formula, **errors) for y in (1e17, 5.0))
        assert_same_but_for_the_dummy(found, expected)
    assert_allclose(found.overidentification().p, expected.overidentification().p, rtol=1e-9)


@pytest.mark.parametrize("huge", [1e17, 1e60])
@pytest.mark.parametrize("se", ["classical", "hc1", "hc3"])
@pytest.mark.parametrize("formula", ["y ~ x + own", "y ~ 0 + x + own"])
def test_a_fit_for_each_group(formula, se, huge):
    found, expected = (lineal.fit_each(table(y), formula, by="g", se=se) for y in (huge, 5.0))
    for group in (0, 1):
        assert_same_but_for_the_dummy(found[group], expected[group])
    assert_allclose(found.se[:, :-1], expected.se[:, :-1], rtol=1e-10)
    assert_allclose(found.predict(table(0)[4:]), expected.predict(table(0)[4:]), atol=1e-10)


def test_an_exact_group_stays_exact():
    found = lineal.fit_each(table(1e60, noise=0), "y ~ x + d + own", by="g")
    assert found[1].sigma == 0
    assert_allclose(found[1].coef, [-99, 2, 1, 1e60], rtol=1e-12)


def test_windows_that_cannot_tell_are_withheld():
    found, expected = (lineal.rolling(table(y), "y ~ x + own", window=20) for y in (1e17, 5.0))
    assert np.isnan(found.sigma[19:23]).all() and np.isnan(found.forecast[20:24]).all()
    assert_allclose(found.sigma[23:], expected.sigma[23:], rtol=1e-10)
    assert_allclose(found.forecast[24:], expected.forecast[24:], rtol=1e-10)
    assert any("In 4 windows, a row is so large" in note for note in found.notes)
    exact = lineal.rolling(table(1e17, noise=0), "y ~ x + d + own", window=20)
    assert not exact.sigma[19:].any()


def test_an_exact_window_of_unequal_values_is_kept():
    x = np.exp(np.random.default_rng(0).uniform(0, 18, 300))
    found = lineal.rolling(x[:, None], 0.1 * x, window=20)
    assert not found.sigma[19:].any()
    assert_allclose(found.coef[19:, 1], 0.1, rtol=1e-12)
