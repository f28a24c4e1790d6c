"""Checks of models with absorbed effects or instruments: real faults, and no false alarms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import lineal


def panel(firms=300, years=4, rho=0.0):
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(firms * years), years)
    x, z, u = rng.normal(size=(3, len(firm)))
    w = rng.uniform(0.2, 5, len(firm))
    noise = lfilter([1], [1, -rho], rng.normal(size=(firms, years))).ravel()
    data = pd.DataFrame({"firm": firm, "state": firm // 2, "year": year, "x": x, "z": z, "w": w})
    y = x + rng.normal(size=firms)[firm]
    return data.assign(d=z + u, u=u, noise=noise, y=y + noise, uneven=y + noise / w**0.5)


@pytest.mark.parametrize("years", [2, 3, 6])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | firm", {}),
        ("y ~ x | firm + state:year", {}),
        ("uneven ~ x | firm", {"weights": "w"}),
        ("y ~ x | firm + year", {"time": "year", "panel": "firm"}),
        ("y ~ x | firm", {"cluster": "year"}),
    ],
)
def test_a_short_panel_raises_no_alarm(years, formula, options):
    checks = lineal.fit(data := panel(years=years), formula, **options).check(data)
    assert checks.findings == []
    assert checks.tests["p"].min() > 0.005


def test_real_faults_within_effects_are_found():
    def said(data, formula="y ~ x | firm"):
        return " ".join(lineal.fit(data, formula).check(data).findings)

    assert "neighbouring rows" in said(panel(years=8, rho=0.7))
    assert "curve along 'x'" in said(panel().eval("y = y + x * x"))
    uneven = said(panel(years=8).eval("y = x + noise * exp(x / 2)"))
    assert "spread grows" in uneven and "curve" not in uneven
    assert "nearly repeat" in said(panel().eval("z = x + firm + z / 50"), "y ~ x + z | firm")
    for formula in ("y ~ x | firm", "y ~ x | d ~ z"):
        text = said(panel(years=8).eval("y = x + noise ** 3"), formula)
        assert "Check the largest residuals for mistakes." in text and "huber" not in text


def test_inflation_is_within_the_effects():
    data = panel().eval("z = x + z + firm")
    model = lineal.fit(data, "y ~ x + z + state | firm")
    within = data[["x", "z"]] - data.groupby("firm")[["x", "z"]].transform("mean")
    factor = 1 / (1 - within.x.corr(within.z) ** 2)
    assert_allclose(model.vif()["vif"], [factor, factor, np.nan])
    assert model.condition_number == pytest.approx(np.linalg.cond(within / within.std()))


def test_what_does_not_hold_with_instruments_is_withheld():
    data = panel().eval("y = x + d + 2 * u + noise / 3").eval("d = z + u * u * u")
    model = lineal.fit(data, "y ~ x | d ~ z")
    checks = model.check(data)
    assert np.isnan(checks.tests["p"][0]) and "endogenous" in checks.tests["note"][0]
    assert "curve" not in " ".join(checks.findings) and "Curves along" in " ".join(checks.notes)
    for ask in (model.vif, lambda: model.condition_number):
        with pytest.warns(lineal.LinealWarning, match="first_stage"):
            ask()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | d ~ z", {}),
        ("y ~ x | firm | d ~ lag(z) + z", {"time": "year", "panel": "firm"}),
        ("diff(y) ~ lag(x) | d ~ lag(d, 2)", {"time": "year", "panel": "firm"}),
        ("y ~ x", {"cluster": "state"}),
        ("y ~ 1 | firm", {}),
        ("y ~ state | firm", {}),
    ],
)
def test_rows_that_the_fit_dropped_are_left_out(formula, options, tmp_path):
    data = panel(40)
    data.loc[[5, 6, 7], "z"] = data.loc[[20, 21, 22, 23], "state"] = np.nan
    lineal.fit(data, formula, **options).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    assert "not the data" not in str(model.check(data))
    assert model.diagnostics(data)["residual"].is_not_nan().sum() == model.n
    assert len(model.vif()) == len(model.term_tests())


@pytest.mark.parametrize(
    "formula", ["y ~ x + state | firm + year", "y ~ 1 | firm", "y ~ x | d ~ z"]
)
def test_the_report(formula, tmp_path):
    lineal.fit(data := panel(100).eval("y = x + noise"), formula).report(data, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "No fault large enough" in page and "not the data" not in page
    assert ("Bands are 95%" in page) == ("d ~ z" in formula) != ("no bands" in page)


def test_one_copy_of_a_counted_row_may_sway_the_mean():
    data = panel(10).eval("y = exp(y / 5)").assign(k=2)
    data.loc[0, "k"] = 50
    assert "would change" not in str(lineal.fit(data, "log(y) ~ x", counts="k"))
    data.loc[3, "y"] = 1000
    short, long = lineal.fit(data, "log(y) ~ x", counts="k"), data.loc[data.index.repeat(data.k)]
    (ours,), (theirs,) = (
        [note.partition(" without")[0] for note in model.notes if "would change" in note]
        for model in (short, lineal.fit(long, "log(y) ~ x"))
    )
    assert ours == theirs
