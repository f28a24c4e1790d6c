"""A term that a finer category absorbs is the aliased one, and tests do not depend on names."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lineal


@pytest.fixture(scope="module")
def d():
    rng = np.random.default_rng(0)
    person, year = np.repeat(np.arange(12), 6), np.tile(np.arange(6), 12)
    d = pd.DataFrame({"person": person, "year": year, "x": rng.normal(size=72)})
    d["height"] = rng.normal(170, 9, 12)[person]
    d["exper"] = rng.integers(0, 9, 12)[person] + year
    d["town"], d["region"] = np.array(list("abcdef"))[person // 2], np.where(person < 4, "N", "S")
    d["late"], d["firm"] = np.where(year < 3, "no", "yes"), rng.integers(0, 30, 72)
    d["cell"] = rng.normal(size=(6, 2))[person // 2, year // 3]
    d["y"] = d.x + 0.1 * d.height + rng.normal(size=72) * (1 + (person < 4))
    return d.iloc[rng.permutation(72)[:66]]


CASES = [
    (["height", "x", "factor(person)"], "height", "never varies within factor(person)"),
    (["region", "x", "town"], "region", "never varies within town"),
    (["cell", "x", "town * late"], "cell", "never varies within town:late"),
    (["exper", "factor(person)", "factor(year)"], "exper", "is a sum of effects of factor("),
    (["x", "region:x", "town:x"], "region:x", "is a combination of"),
]


@pytest.mark.parametrize(("terms", "absorbed", "reason"), CASES)
@pytest.mark.parametrize("options", [{}, {"se": "hc3"}, {"cluster": "firm"}, {"noise": "huber"}])
def test_the_fit_is_that_without_the_absorbed_term(d, terms, absorbed, reason, options):
    for order in itertools.permutations(terms):
        model = lineal.fit(d, "y ~ " + " + ".join(order), **options)
        without = lineal.fit(d, "y ~ " + " + ".join(t for t in order if t != absorbed), **options)
        kept = ~np.isnan(model.coef)
        assert kept.sum() == len(without.coef)
        assert absorbed.split(":")[0] in model.terms[np.argmin(kept)]
        assert_allclose(model.coef[kept], without.coef, rtol=1e-8)
        assert_allclose(model.se[kept], without.se, rtol=1e-8)
        assert reason in model.notes[0]
        for name in ("mean_lower", "mean_upper"):
            assert_allclose(model.intervals(d)[name], without.intervals(d)[name], rtol=1e-8)


def test_it_holds_in_an_accumulator_and_a_saved_model(d, tmp_path):
    formula = "y ~ height + region + x + factor(person)"
    expected = smf.ols("y ~ x + C(person)", d).fit()
    lineal.Accumulator(formula).add(d[:30]).add(d[30:]).fit().save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    order = ["Intercept", "x", *expected.params.index[1:-1]]
    assert_allclose(model.coef, np.insert(expected.params[order], [1, 1], np.nan), rtol=1e-10)
    assert_allclose(model.se, np.insert(expected.bse[order], [1, 1], np.nan), rtol=1e-10)
    assert_allclose(model.predict(d), expected.fittedvalues, rtol=1e-10)
    assert_allclose(model.vif()["vif"][2:], lineal.fit(d, "y ~ x + factor(person)").vif()["vif"])
    assert np.isnan(model.predict(d.assign(height=d.height + 1))).all()


def test_plain_numbers_and_empty_cells_stay_in_formula_order(d):
    def aliased(data, formula):
        model = lineal.fit(data, formula)
        return np.array(model.terms)[np.isnan(model.coef)].tolist()

    total = d.assign(total=d.x + d.exper, rest=d.height - d.x)
    assert aliased(total, "y ~ x + exper + total * town") == ["total"]
    assert aliased(total, "y ~ x + rest + factor(person)") == ["rest"]
    gap = d[(d.region == "N") | (d.late == "yes")]
    assert aliased(gap, "y ~ region * late") == ["region[S]:late[yes]"]


def dropping(d, formula):
    """Type II tests by comparing fits to parts of the design matrix, as car::Anova does."""
    whole = smf.ols(formula, d)
    slices = {}
    for i, name in enumerate(whole.exog_names):
        slices.setdefault(frozenset(part.split("[")[0] for part in name.split(":")), []).append(i)

    def fit(terms):
        X = np.hstack([whole.exog[:, slices[term]] for term in terms])
        coef, _, rank, _ = np.linalg.lstsq(X, whole.endog, rcond=1e-10)
        return ((whole.endog - X @ coef) ** 2).sum(), rank

    rss, rank = fit(slices)
    for term in list(slices)[1:]:
        others = [other for other in slices if not term <= other]
        (before, low), (after, high) = fit(others), fit([*others, term])
        f = (before - after) / (high - low) / (rss / (len(d) - rank)) if high > low else np.nan
        yield term, (high - low, f)


@pytest.mark.parametrize(
    "formula", ["y ~ region + town + x", "y ~ town * late + x", "y ~ height + region * late + town"]
)
def test_term_tests_beside_aliases_ignore_names(d, formula):
    d = d[~(d.town.isin(["a", "d"]) & (d.late == "no"))]
    expected, robust = dict(dropping(d, formula)), []
    for data in (d, d.replace({"a": "z", "N": "W"}), d.replace({"e": "Z", "no": "zero"})):
        for row in lineal.fit(data, formula).term_tests().iter_rows(named=True):
            wanted = expected[frozenset(row["term"].split(":"))]
            assert_allclose([row["df"], row["f"]], wanted, rtol=1e-8)
        robust.append(lineal.fit(data, formula, se="hc1").term_tests()["f"])
    assert_allclose(robust[1:], [robust[0]] * 2, rtol=1e-8)


def test_compare_counts_what_the_finer_category_adds(d):
    small, large = "y ~ height + x", "y ~ height + x + C(person)"
    full = smf.ols("y ~ x + C(person)", d).fit()
    f, _, df = full.compare_f_test(smf.ols(small, d).fit())
    found = lineal.compare(lineal.fit(d, small), lineal.fit(d, large))
    assert_allclose([found.f, found.df], [f, df], rtol=1e-9)


def test_a_note_names_the_absorbed_effects_that_take_part(d):
    note = lineal.fit(d, "y ~ x + factor(year) + exper | person").notes[0]
    assert "exper is a sum of effects of factor(year) and person" in note
    note = lineal.fit(d, "y ~ year + exper | person").notes[0]
    assert "exper is a combination of year once the effects are absorbed" in note
