"""The estimator that the architecture page adds works everywhere, with no other change."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.api.fit import fit_input
from lineal.estimators import choice
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job

ROOT = Path(__file__).parents[2]
HOUSES, FORMULA = ROOT / "examples/houses.csv", "log(price) ~ log(area) + district"


@pytest.fixture(autouse=True)
def known_sigma(monkeypatch):
    page = (ROOT / "docs/internals/architecture.md").read_text(encoding="utf-8")
    monkeypatch.setitem(sys.modules, "added", module := ModuleType("added"))
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], vars(module))
    monkeypatch.setattr(choice, "ESTIMATORS", [*choice.ESTIMATORS, module.KnownSigma])


def fit(**options):
    return with_input(HOUSES, FORMULA, Job.of(**options), fit_input)


def test_it_prints_predicts_reports_and_saves(tmp_path):
    plain = lineal.fit(HOUSES, FORMULA)
    model = fit(sigma=2 * plain.sigma)
    assert_allclose(model.se, 2 * plain.se)
    assert "Least squares with sigma" in str(model) and "Log-likelihood" not in str(model)
    assert model.check(HOUSES).rows == 240
    model.report(HOUSES, tmp_path / "report.html")
    model.save(tmp_path / "m.json")
    assert lineal.load(tmp_path / "m.json").intervals(HOUSES).equals(model.intervals(HOUSES))


@pytest.mark.parametrize("option", [{"se": "hc3"}, {"cluster": "district"}])
def test_what_it_does_not_support_is_refused(option):
    with pytest.raises(lineal.LinealError, match="its errors come from the given sigma"):
        fit(sigma=1, **option)
