"""Absorbing some effects leaves the same terms in doubt as fitting them by dummies does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from small_panels import panel

import lineal

D = panel(workers=40, years=6).iloc[10:].eval("d = z + effect")
D["one"], D["half"] = ((D.worker == 3) & (D.year > 2)) * 1, ((D.worker < 20) & (D.year > 2)) * 1


@pytest.fixture(params=["frame", "file"])
def data(request, tmp_path):
    D.to_csv(path := tmp_path / "panel.csv", index=False)
    return D if request.param == "frame" else path


@pytest.mark.parametrize("instruments", ["", " | d ~ z"])
@pytest.mark.parametrize(
    "errors",
    [
        {"cluster": "year"},
        {"cluster": ["worker", "year"]},
        {"se": "driscoll-kraay", "time": "year"},
    ],
)
def test_a_nested_factor_gets_no_p_values(data, errors, instruments):
    model = lineal.fit(data, f"y ~ x + factor(year) | worker{instruments}", **errors)
    years = np.char.startswith(model.terms, "factor(year)")
    assert years.sum() == 5
    assert (np.isnan(model.p_values) == years).all()
    assert any("factor(year) is nested" in note for note in model.notes)


@pytest.mark.parametrize("term", ["one", "I(worker == 3 & year > 2)"])
def test_a_treatment_of_one_cluster_is_named(data, term):
    model = lineal.fit(data, f"y ~ x + {term} | worker + year", cluster="worker")
    assert any(f"p-values of {term}: they rest on" in note for note in model.notes)


@pytest.mark.parametrize(
    "formula", ["y ~ x + half + factor(year) | worker", "y ~ x + factor(worker) | worker + year"]
)
def test_terms_that_are_spread_or_aliased_raise_no_doubt(data, formula):
    model = lineal.fit(data, formula, cluster="worker")
    assert not any("too small" in note for note in model.notes)
    assert_allclose(np.isnan(model.p_values), np.isnan(model.coef))
