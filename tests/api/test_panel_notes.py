"""What a fit says when a panel's options or terms do not do what they seem to."""

import numpy as np
import pytest

import lineal

FIRMS = "examples/firms.csv"
ORDER = {"time": "year", "panel": "firm"}


def codes(result):
    return {note.code for note in result.coded_notes}


@pytest.mark.parametrize("options", [{"panel": "firm"}, ORDER, {**ORDER, "se": "hc1"}])
def test_a_panel_that_nothing_uses_gets_the_remedies(options):
    with pytest.warns(lineal.LinealWarning, match=r'write \| firm after .* cluster="firm"'):
        lineal.fit(FIRMS, "output ~ training", **options)
    assert "idle-panel" in codes(lineal.fit_each(FIRMS, "output ~ training", by="year", **options))


def test_a_panel_in_use_gets_no_note():
    for result in (
        lineal.fit(FIRMS, "output ~ lag(training)", **ORDER),
        lineal.fit(FIRMS, "output ~ training", se="hac", **ORDER),
        lineal.fit(FIRMS, "output ~ training | firm", **ORDER),
        lineal.rolling(FIRMS, "output ~ training", window=4, **ORDER),
    ):
        assert not codes(result) & {"idle-panel", "tied-times", "nickell"}


@pytest.mark.parametrize(
    ("formula", "periods", "biased"),
    [
        ("y ~ lag(y) | firm", 8, True),
        ("log(y) ~ log(lag(y)) | year + firm", 8, True),
        ("y ~ lag(y) | firm", 40, False),
        ("y ~ lag(y) | year", 8, False),
    ],
)
def test_nickells_bias(formula, periods, biased):
    firm, year = np.divmod(np.arange(10 * periods), periods)
    data = {"firm": firm, "year": year, "y": np.random.default_rng(0).uniform(1, 2, len(firm))}
    assert ("nickell" in codes(lineal.fit(data, formula, **ORDER))) == biased


def test_tied_times_that_enlarge_a_window():
    with pytest.warns(lineal.LinealWarning, match='hold up to 120.*window="3i"'):
        lineal.rolling(FIRMS, "output ~ training", window=3, time="year")
    assert not lineal.rolling(FIRMS, "output ~ training", window=240, time="year").notes
    assert not lineal.rolling(FIRMS, "output ~ training", window="3i", time="year").notes
