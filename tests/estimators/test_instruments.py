"""Two-stage least squares, against fixest 0.14, exact fractions and the textbook formulas."""

import math
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from exact import assert_digits
from numpy.testing import assert_allclose
from scipy import stats

import lineal

PLAIN = "y ~ x | d1 + d2 ~ z1 + z2 + z3"
EFFECTS = "y ~ x | firm + year | d1 + d2 ~ z1 + z2 + z3"
CATEGORIES = "y ~ x + g | e ~ h + z2"
CLUSTERED = {"cluster": "firm", "weights": "w"}
CASES = {
    "classical": (PLAIN, {}),
    "hc1": (PLAIN, {"se": "hc1"}),
    "clustered": (PLAIN, CLUSTERED),
    "categories": (CATEGORIES, {"se": "hc1"}),
    "effects": (EFFECTS, {}),
    "effects, clustered": (EFFECTS, CLUSTERED),
}
CORRELATED = [
    {"cluster": ["firm", "period"]},
    {"se": "hac", "lags": 2},
    {"se": "hac", "time": "period", "panel": "firm"},
    {"se": "driscoll-kraay", "time": "period"},
]
# Coefficients, their errors, and the Wald F of the instruments in each first stage.
FIXEST = {
    "classical": (
        [1.2908890802, 2.0006627079, 0.9795544221, -1.0034213035],
        [0.095855921723, 0.10023807926, 0.08979172917, 0.081019717083],
        [74.063487443, 150.13061425],
    ),
    "hc1": (
        [1.2908890802, 2.0006627079, 0.9795544221, -1.0034213035],
        [0.097136028494, 0.10397336857, 0.096768646581, 0.082010604578],
        [73.624185954, 150.58665716],
    ),
    "clustered": (
        [1.2857773035, 1.9973943534, 1.0270731768, -1.014688533],
        [0.18351779171, 0.10246434338, 0.073031484645, 0.081574937667],
        [197.514911, 192.05072636],
    ),
    "categories": (
        [-1.5381367298, 1.9104765097, -0.032657631038, -0.16618041295, 2.2413504098, 5.7112259998],
        [0.70569558371, 0.16377009939, 0.36617920817, 0.37551602142, 1.3621632035, 0.7862772703],
        [5.4705633465, 28.376911848],
    ),
    "effects": (
        [2.0078254109, 0.9329121376, -1.0319322948],
        [0.086969522925, 0.082149001702, 0.073462022306],
        [70.647147886, 142.28368243],
    ),
    "effects, clustered": (
        [2.0254462029, 0.98093074925, -1.0397862988],
        [0.1045225537, 0.082234398332, 0.056623530092],
        [128.0987857, 198.06729382],
    ),
}


def sample(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x, z1, z2, z3, u, v1, v2 = rng.normal(size=(7, n))
    firm, year = np.arange(n) % 40, rng.integers(0, 5, n)
    u = u * (1 + 0.5 * np.abs(z1)) + rng.normal(size=40)[firm]
    d1 = z1 + 0.5 * z2 + 0.3 * x + v1 + 0.5 * u
    d2 = z3 - 0.5 * z2 + v2 - 0.3 * u + 0.1 * year
    columns = {"x": x, "z1": z1, "z2": z2, "z3": z3, "d1": d1, "d2": d2, "firm": firm, "year": year}
    columns |= {"w": rng.uniform(0.5, 2, n), "g": rng.choice(list("abc"), n)}
    columns |= {"h": np.array(list("pqrs"))[np.digitize(z1, [-0.7, 0, 0.7])]}
    columns |= {"e": np.array(list("klm"))[np.digitize(d1, [-1, 1])]}
    return pd.DataFrame({"y": 1 + 2 * x + d1 - d2 + u + 0.2 * year, **columns})


D = sample()
weak = pytest.mark.filterwarnings("ignore:The instruments are weak")


@pytest.fixture(params=["extended", "plain"])
def either_pass(request, tune):
    if request.param == "plain":
        tune(compiled_cells=0)


def matrices(d):
    ones = np.ones(len(d))
    return np.c_[ones, d.x, d.d1, d.d2], np.c_[ones, d.x, d.z1, d.z2, d.z3], d.y.to_numpy()


def numbers(model):
    test = model.overidentification().statistic
    return [*model.coef, *model.se, *model.first_stage()["f"], test, model.r2, model.f_statistic]


def exact_two_stage(X, Z, y, w):
    """The coefficients, with their classical and their HC0 errors."""
    X, Z, y, w = (np.vectorize(Fraction, [object])(np.asarray(a, float)) for a in (X, Z, y, w))

    def inverse(matrix):
        work = np.hstack([matrix, np.eye(len(matrix), dtype=int).astype(object)])
        for i in range(len(work)):
            work[i] /= work[i, i]
            for k in set(range(len(work))) - {i}:
                work[k] -= work[k, i] * work[i]
        return work[:, len(work) :]

    weighted = Z * w[:, None]
    slopes = inverse(weighted.T @ Z) @ (weighted.T @ X)
    bread = inverse((X.T @ weighted) @ slopes)
    coef = bread @ slopes.T @ (y @ weighted)
    residuals = y - X @ coef
    variances = bread.diagonal() * ((w * residuals) @ residuals / (len(y) - len(coef)))
    scores = (weighted @ (slopes @ bread) * residuals[:, None]).astype(float)
    roots = [math.sqrt(v / Fraction(s) ** 2) * s for v, s in zip(variances, scores[0], strict=True)]
    return coef.astype(float), np.abs(roots), np.hypot.reduce(scores, axis=0)


@weak
@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_fixest(name, either_pass):
    model = lineal.fit(D, CASES[name][0], **CASES[name][1])
    found = model.coef, model.se, model.first_stage()["f"]
    for ours, theirs in zip(found, FIXEST[name], strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)


HARD = {
    "plain": lambda d: d,
    "units": lambda d: d.assign(y=d.y * 1e-100, z1=d.z1 * 1e170, d1=d.d1 * 1e-40, x=d.x * 1e30),
    "offsets": lambda d: d.assign(x=d.x + 1e9, z2=d.z2 - 1e9, d2=d.d2 + 1e5, y=d.y + 1e5),
    "collinear instruments": lambda d: d.assign(z2=d.z1 + 1e-9 * d.z2),
    "collinear endogenous": lambda d: d.assign(d2=d.d1 + 1e-5 * d.d2),
    "weak": lambda d: d.assign(d1=unmoved(d, "d1") + 1e-5 * d.z1),
    "close": lambda d: d.assign(y=1 + d.x + d.d1 + 1e-5 * d.y),
    "weights": lambda d: d.assign(w=d.w**10 * 1e-20),
}


def unmoved(d, column):
    Z, root = matrices(d)[1], np.sqrt(d.w.to_numpy())
    return d[column] - Z @ np.linalg.lstsq(Z * root[:, None], d[column] * root)[0]


@weak
@pytest.mark.parametrize("name", HARD)
def test_ten_digits(name, either_pass):
    d = HARD[name](sample(50))
    coef, classical, robust = exact_two_stage(*matrices(d), d.w)
    assert_digits(lineal.fit(d, PLAIN, weights="w"), (coef, classical))
    assert_digits(lineal.fit(d, PLAIN, weights="w", se="hc0"), (coef, robust))


def test_robust_errors_say_when_rounding_shows():
    d = sample(50).eval("d1 = d1 + 1e11")
    coef, classical, robust = exact_two_stage(*matrices(d), d.w)
    assert_digits(lineal.fit(d, PLAIN, weights="w"), (coef, classical))
    with pytest.warns(lineal.LinealWarning, match="trust about 5 digits of the robust errors"):
        assert_digits(lineal.fit(d, PLAIN, weights="w", se="hc0"), (coef, robust), 5)


@pytest.mark.parametrize("se", ["classical", "hc0", "hc3"])
def test_the_first_stage_is_the_test_in_its_own_regression(se):
    table = lineal.fit(D, "y ~ x + g | d1 ~ h + z2", se=se, weights="w").first_stage()
    first = lineal.fit(D, "d1 ~ x + g + h + z2", se=se, weights="w")
    test = lineal.compare(lineal.fit(D, "d1 ~ x + g", weights="w"), first)
    assert table.columns == ["term", "f", "p"]
    assert table.rows() == [("d1", pytest.approx(test.f), pytest.approx(test.p, rel=1e-6, abs=0))]


@pytest.mark.parametrize("options", [{}, {"se": "hc1"}, {"cluster": "firm"}])
def test_overidentification_is_that_of_efficient_gmm(options, either_pass):
    model, (X, Z, y) = lineal.fit(D, PLAIN, weights="w", **options), matrices(D)
    weighted, residuals = Z * D.w.to_numpy()[:, None], y - X @ model.coef
    scores = pd.DataFrame(weighted * residuals[:, None])
    scores = (scores.groupby(D.firm).sum() if "cluster" in options else scores).to_numpy()
    meat = scores.T @ scores if options else weighted.T @ Z * np.mean(D.w * residuals**2)
    whitened = np.linalg.solve(np.linalg.cholesky(meat), weighted.T)
    expected = np.linalg.lstsq(whitened @ X, whitened @ y)[1].item()
    test = model.overidentification()
    assert (test.name, test.df) == ("Hansen's J" if options else "Sargan", 1)
    assert_allclose([test.statistic, test.p], [expected, stats.chi2.sf(expected, 1)], rtol=1e-8)
    assert f"Over-identified {test.name} " in str(model)


@pytest.mark.parametrize("options", CORRELATED)
@pytest.mark.parametrize("effects", ["", "| firm"])
def test_correlated_errors_are_those_of_the_stages_by_hand(options, effects):
    d = sample(2000).assign(period=np.arange(2000) // 40)
    model = lineal.fit(d, f"y ~ x {effects} | d1 ~ z1 + z2", **options)
    first = lineal.fit(d, f"d1 ~ x + z1 + z2 {effects}", **options)
    assert_allclose(model.first_stage()["f"], first.test("z1 = 0, z2 = 0").f, rtol=1e-9)
    dummies = "+ factor(firm)" if effects else ""
    d["fit"] = lineal.fit(d, f"d1 ~ x + z1 + z2 {dummies}").predict(d)
    d["rest"] = d.y - model.coef[-1] * (d.d1 - d.fit)
    second = lineal.fit(d, f"rest ~ x + fit {effects}", **options)
    assert_allclose([model.coef, model.se], [second.coef, second.se], rtol=1e-9)
    spare = lineal.fit(d, f"rest ~ x + fit + z2 {effects}", **options).t_values[-1] ** 2
    assert model.overidentification()[:3] == ("Wald", pytest.approx(spare), 1)


@pytest.mark.parametrize("formula", [PLAIN, EFFECTS, "y ~ 0 + x | d1 + I(d1 + w) ~ z1 + z2 + z3"])
def test_a_large_clustered_job_gives_the_same_tests(formula, tune, recwarn):
    d = pd.concat([D, D[:1].assign(firm=99)])  # a singleton, which takes its cluster with it
    expected = lineal.fit(d, formula, **CLUSTERED)
    tune(compiled_cells=0)
    model = lineal.fit(d, formula, **CLUSTERED)
    assert_allclose(numbers(model), numbers(expected), rtol=1e-9)
    assert_allclose(model.first_stage()["p"], expected.first_stage()["p"], rtol=1e-7)
    assert model.notes == expected.notes


def test_effects_are_their_dummies():
    model = lineal.fit(D, "y ~ x + g | firm | d1 ~ h + z2", weights="w")
    dummies = lineal.fit(D, "y ~ factor(firm) + x + g | d1 ~ h + z2", weights="w")
    assert model.terms == dummies.terms[40:]
    assert_allclose([model.coef, model.se], [dummies.coef[40:], dummies.se[40:]], rtol=1e-10)
    assert_allclose([model.r2, model.adj_r2], [dummies.r2, dummies.adj_r2])
    assert_allclose(model.first_stage()["f"], dummies.first_stage()["f"])
    sargan = [each.overidentification().statistic for each in (model, dummies)]
    assert_allclose(sargan[0], sargan[1] * 360 / 400)


def test_what_the_effects_absorb_is_named_once():
    with pytest.warns(lineal.LinealWarning):
        idle = lineal.fit(D, "y ~ x | firm | d1 ~ z1 + sqrt(firm)")
        aliased = lineal.fit(D, "y ~ x | firm | d1 + sqrt(firm) ~ z1", cluster="firm")
    assert [note.code for note in idle.coded_notes] == ["idle-instruments"]
    assert [note.code for note in aliased.coded_notes] == ["aliased"]
    assert_allclose(aliased.coef, [*idle.coef, np.nan])


def test_without_spare_instruments_or_any_there_is_a_reason():
    test = lineal.fit(D, "y ~ x | d1 ~ z1").overidentification()
    assert math.isnan(test.p) and "needs more instruments" in repr(test)
    with pytest.raises(lineal.LinealError, match="has no instruments"):
        lineal.fit(D, "y ~ x").first_stage()


def test_weak_instruments_are_warned_of():
    with pytest.warns(lineal.LinealWarning, match="weak: the first-stage F is .* for d1"):
        lineal.fit(D, "y ~ x | d1 ~ z3")


def test_terms_that_move_together_are_weakly_identified():
    d = D.eval("d2 = d1 + 2 * (w - 1.25)")
    with pytest.warns(lineal.LinealWarning, match="Sanderson-Windmeijer") as caught:
        model = lineal.fit(d, PLAIN)
    assert model.first_stage()["f"].min() > 10
    rest = lineal.fit(d, "d1 ~ x | d2 ~ z1 + z2 + z3").coef[-1]
    d["rest"] = d.d1 - rest * d.d2
    f = lineal.fit(d, "rest ~ x + z1 + z2 + z3").test("z1 = 0, z2 = 0, z3 = 0").f * 3 / 2
    assert f"{f:#.3g} for d1" in str(caught[0].message)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | d1 + d2 ~ z1", r"2 endogenous columns \(d1 and d2\) and 1 instrument \(z1\)"),
        ("y ~ x | e ~ z1", r"\(e\[l\] and e\[m\]\) and 1 instrument"),
        ("y ~ x | d1 ~ I(2 * x)", r"no instrument, since I\(2 \* x\) adds nothing"),
        ("y ~ x | firm | d1 ~ I(firm / 3)", "adds nothing to the absorbed effects"),
        ("y ~ x | d1 + I(d1 + odd) ~ z1 + z2 + z3", r"do not move I\(d1 \+ odd\) apart"),
        ("y ~ x | factor(0 * d1) ~ z1", "has only one level"),
        ("y ~ 0 + x | e ~ h", "Keep the intercept"),
        ("y ~ x + x:d1 | d1 ~ z1", "'d1' is endogenous, so x:d1 is too"),
        ("y ~ I(d1^2) | asinh(d1) ~ z1", r"'d1' is endogenous, so I\(d1\^2\) is too"),
    ],
)
def test_what_is_not_identified_is_refused(formula, message, either_pass):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(D.assign(odd=unmoved(D.assign(w=1.0), "d2")), formula)


def test_repeats_are_left_out_and_named(either_pass):
    formula = "y ~ x + I(3 * x) | d1 + d2 + I(d1 - x) ~ z1 + z2 + z3 + I(z1 + z2)"
    with pytest.warns(lineal.LinealWarning) as caught:
        model = lineal.fit(D, formula, se="hc1")
    assert "I(d1 - x) is a combination of x and d1" in str(caught[0].message)
    assert "I(z1 + z2) adds nothing" in str(caught[1].message)
    found = np.array(numbers(model))
    assert_allclose(found[~np.isnan(found)], numbers(lineal.fit(D, PLAIN, se="hc1")), rtol=1e-9)


@weak
@pytest.mark.parametrize("options", [{}, {"se": "hc3"}, {"cluster": "year"}])
@pytest.mark.filterwarnings("ignore:With only")
def test_interactions_and_many_levels_are_their_dummies(options):
    model = lineal.fit(D, "y ~ g * x + factor(firm) | d1 + d1:g ~ z1 + z1:g + h", **options)
    d = pd.get_dummies(D, columns=["g", "h", "firm"], drop_first=True, dtype=float)
    firms = " + ".join(f"firm_{i}" for i in range(1, 40))
    by_hand = (
        f"y ~ g_b + g_c + x + {firms} + I(g_b * x) + I(g_c * x) | d1 + I(d1 * g_b) + I(d1 * g_c) "
        "~ z1 + I(z1 * g_b) + I(z1 * g_c) + h_q + h_r + h_s"
    )
    assert_allclose(numbers(model), numbers(lineal.fit(d, by_hand, **options)), rtol=1e-8)


def test_without_an_intercept():
    model = lineal.fit(D, "y ~ 0 | d1 ~ z1")
    assert_allclose(model.coef, [D.z1 @ D.y / (D.z1 @ D.d1)], rtol=1e-12)


def test_exact_stages(tmp_path):
    model = lineal.fit(D.eval("d1 = z1 - 2 * z2"), "y ~ x | d1 ~ z1 + z2", se="hc1")
    plain = lineal.fit(D.eval("d1 = z1 - 2 * z2"), "y ~ x + d1", se="hc1")
    assert_allclose([model.coef, model.se], [plain.coef, plain.se], rtol=1e-10)
    model.save(tmp_path / "m.json")
    assert lineal.load(tmp_path / "m.json").first_stage().rows() == [("d1", math.inf, 0.0)]
    exact = lineal.fit(D.eval("y = 1 + 2 * d1"), "y ~ x | d1 ~ z1 + z2", cluster="firm")
    assert (exact.sigma, exact.r2) == (0, 1) and "exact" in exact.overidentification().note


@weak
@pytest.mark.parametrize("formula", [CATEGORIES, EFFECTS])
@pytest.mark.parametrize("options", [{}, {"se": "hc1"}, CLUSTERED])
def test_every_source_gives_one_answer(formula, options, tmp_path, tune):
    expected = numbers(lineal.fit(D, formula, **options))
    tune(piece_bytes=8000, kept_bytes=0)
    D.to_csv(tmp_path / "d.csv", index=False)
    for data in (tmp_path / "d.csv", dd.from_pandas(D, 3)):
        assert_allclose(numbers(lineal.fit(data, formula, **options)), expected, rtol=1e-9)


@pytest.mark.parametrize("formula", [PLAIN, EFFECTS])
@pytest.mark.parametrize("options", [{}, {"se": "hc1", "weights": "w"}, CLUSTERED])
def test_counts_stand_for_rows(formula, options):
    d = D.assign(count=1 + D.index % 3)
    whole = lineal.fit(d.loc[d.index.repeat(d["count"])], formula, **options)
    short = lineal.fit(d, formula, counts="count", **options)
    assert_allclose(numbers(short), numbers(whole), rtol=1e-9)


def test_only_exogenous_columns_are_imputed(tmp_path):
    gaps = D.index % 10 == 0
    for column in ("d1", "z1", "h"):
        with pytest.raises(lineal.LinealError, match=f"missing in '{column}'.*cannot be imputed"):
            d = D.assign(**{column: D[column].mask(gaps)})
            lineal.fit(d, "y ~ x | d1 ~ z1 + h", missing="impute")
    d = D.assign(x=D.x.mask(gaps), gap=1.0 * gaps)
    with pytest.warns(lineal.LinealWarning, match="Imputed"):
        model = lineal.fit(d, "y ~ x + x:w | d1 ~ z1 + h", missing="impute", se="hc1")
    by_hand = lineal.fit(d.fillna({"x": d.x.mean()}), "y ~ x + gap + x:w | d1 ~ z1 + h", se="hc1")
    assert model.terms == ["Intercept", "x", "d1", "missing(x)", "x:w"]
    assert_allclose(model.se, by_hand.se[[0, 1, 4, 2, 3]], rtol=1e-9)
    model.save(tmp_path / "m.json")
    assert_allclose(lineal.load(tmp_path / "m.json").predict(D), by_hand.predict(D.assign(gap=0)))


def test_the_model_needs_no_instruments_and_says_what_it_lacks(tmp_path):
    model, (X, _, y) = lineal.fit(D, PLAIN, cluster="firm"), matrices(D)
    model.save(tmp_path / "m.json")
    loaded, new = lineal.load(tmp_path / "m.json"), D[["x", "d1", "d2"]]
    assert (str(loaded), numbers(loaded)) == (str(model), numbers(model))
    assert "Instruments     z1, z2 and z3, for d1 and d2" in str(model)
    assert_allclose(loaded.predict(new), X @ model.coef)
    spread = np.sqrt(np.sum(X @ model.vcov() * X, axis=1)) * stats.t.ppf(0.975, 39)
    assert_allclose(loaded.intervals(new)["mean_upper"], X @ model.coef + spread)
    assert_allclose(model.r2, 1 - np.sum((y - X @ model.coef) ** 2) / np.var(y) / len(y))
    assert_allclose(model.term_tests()["f"], model.t_values[1:] ** 2)
    assert_allclose(model.f_statistic, model.test("x = 0, d1 = 0, d2 = 0").f)
    assert np.isnan([model.loglik, model.aic, model.condition_number]).all()
    assert_allclose(model.diagnostics(D)["residual"], y - X @ model.coef)
    assert "has no leverage" in model.check(D).notes[0]
    with pytest.raises(lineal.LinealError, match="does not minimise the residuals"):
        lineal.compare(model, lineal.fit(D, "y ~ x"))
    model.report(D, tmp_path / "r.html")
    assert "First-stage F" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_r2_may_be_negative():
    d = D.eval("y = d1 - 1.5 * z1 - 0.75 * z2")
    model = lineal.fit(d, "y ~ 1 | d1 ~ z1 + z2")
    assert model.r2 < 0
    assert_allclose(model.r2, 1 - np.var(d.y - model.predict(d)) / np.var(d.y))


def test_a_logged_target_keeps_its_total():
    d = D.assign(y=np.exp(D.y / 20))
    assert_allclose(lineal.fit(d, "log(y) ~ x | d1 ~ z1").predict(d).sum(), d.y.sum())


def test_cross_validation_refits_both_stages():
    folds, errors = lineal.fold_numbers(len(D), 3), []
    for held in (folds == fold for fold in range(3)):
        errors += [*(D.y[held] - lineal.fit(D[~held], PLAIN).predict(D[held]))]
    assert_allclose(lineal.cross_validate(D, PLAIN, 3).rmse, np.sqrt(np.mean(np.square(errors))))


def test_other_estimators_do_not_go_with_instruments():
    for options in ({"noise": "huber"}, {"penalty": lineal.Ridge(1)}, {"solver": lineal.SGD()}):
        with pytest.raises(lineal.LinealError, match="for instruments"):
            lineal.fit(D, PLAIN, **options)


def test_a_lag_is_endogenous_in_its_own_right():
    x, z, u = np.random.default_rng(0).normal(size=(3, 4000))
    y = x + np.roll(z + 2 * u, 1) * (1 + x)
    rows = {"x": x, "z": z, "d": z + u, "y": y, "t": np.arange(4000)}
    model = lineal.fit(rows, "y ~ x | lag(d) + x:lag(d) ~ lag(z) + x:lag(z)", time="t")
    assert_allclose(model.coef, [0, 1, 1, 1], atol=0.1)
    with pytest.raises(lineal.LinealError, match=r"'lag\(d\)' is endogenous, so x:lag\(d\) is"):
        lineal.fit(rows, "y ~ x + x:lag(d) | lag(d) ~ lag(z)", time="t")
