"""counts= against the fit of the expanded table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lineal


@pytest.fixture
def short():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=300), "z": rng.uniform(1, 5, 300)})
    d["g"], d["w"] = rng.choice(["a", "b", "c"], 300), rng.uniform(0.5, 2, 300)
    d["y"], d["k"] = np.exp(d.x / 2 + rng.normal(size=300) * d.z / 6), rng.integers(0, 9, 300)
    d.loc[d.k == 0, ["g", "z"]] = "never", -np.inf
    return d


def expanded(d):
    return d.loc[d.index.repeat(d.k)].reset_index(drop=True)


def assert_same(ours, theirs, new):
    assert (ours.terms, ours.n, ours.df_resid) == (theirs.terms, theirs.n, theirs.df_resid)
    for name in ("coef", "se", "sigma", "loglik", "bic", "r2", "adj_r2", "f_statistic"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9, err_msg=name)
    assert_allclose(*(m.intervals(new).drop("note") for m in (ours, theirs)), rtol=1e-9)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula",
    [
        "log(y) ~ x + g",
        "y ~ scale(x) + poly(z, 3)",
        "y ~ ns(x, 4) + bs(z, 6)",
        "y ~ x + I(2 * x)",
        "y ~ x + k",
    ],
)
def test_it_equals_the_expanded_fit(short, formula, weights):
    ours = lineal.fit(short, formula, counts="k", weights=weights)
    assert_same(ours, lineal.fit(expanded(short), formula, weights=weights), short[short.k > 0])


def test_a_file_in_pieces_and_a_saved_model(short, tmp_path, tune):
    tune(piece_bytes=2000, sketch_capacity=16)
    short.to_csv(tmp_path / "d.csv", index=False)
    formula = "log(y) ~ ns(x, 5) + poly(z, 2) + g"
    lineal.fit(tmp_path / "d.csv", formula, counts="k").save(tmp_path / "m.json")
    new = short[short.k > 0].drop(columns="k")
    assert_same(lineal.load(tmp_path / "m.json"), lineal.fit(expanded(short), formula), new)


@pytest.mark.parametrize("errors", [{"se": "hc1"}, {"se": "hc3"}, {"cluster": "g"}])
def test_robust_errors(short, errors):
    ours = lineal.fit(short, "y ~ x", counts="k", weights="w", **errors)
    assert_same(ours, lineal.fit(expanded(short), "y ~ x", weights="w", **errors), short)


def test_imputed_means(short):
    short.loc[::7, "x"] = np.nan
    ours = lineal.fit(short, "y ~ x + g", counts="k", missing="impute")
    assert_same(ours, lineal.fit(expanded(short), "y ~ x + g", missing="impute"), short)


def test_arrays_and_wide_ones(short):
    X, k = np.random.default_rng(1).normal(size=(5, 12)), np.array([3, 1, 2, 1, 4])
    ours = lineal.fit(X, np.arange(5.0), counts=k)
    assert (ours.n, ours.rank, ours.df_resid) == (11, 5, 6)
    X, y, k = short[["x", "w"]].to_numpy(), short.y.to_numpy(), short.k.to_numpy()
    assert_same(lineal.fit(X, y, counts=k), lineal.fit(X.repeat(k, 0), y.repeat(k)), X)
    with pytest.raises(lineal.LinealError, match="counts= needs a dense array"):
        lineal.fit(sparse.csr_matrix(X), y, counts=k)


def test_huge_counts_are_not_expanded():
    d = {"x": [0, 0, 1, 1], "y": [0, 2, 1, 3], "k": [10**12] * 4}
    model = lineal.fit(d, "y ~ ns(x, 1)", counts="k", as_is=True)
    assert model.n == 4 * 10**12
    assert model.sigma == pytest.approx(1)
    assert model.check(d).rows == model.n


def test_compare(short):
    ours = [lineal.fit(short, f, counts="k") for f in ("y ~ x", "y ~ x + g")]
    theirs = [lineal.fit(expanded(short), f) for f in ("y ~ x", "y ~ x + g")]
    assert lineal.compare(*ours).f == pytest.approx(lineal.compare(*theirs).f, rel=1e-9)


@pytest.mark.parametrize("weights", [None, "w"])
def test_diagnostics_and_checks(short, weights, tmp_path):
    long = expanded(short)
    ours = lineal.fit(short, "y ~ x + z + g", counts="k", weights=weights)
    theirs = lineal.fit(long, "y ~ x + z + g", weights=weights)
    rows = ours.diagnostics(short).to_numpy()
    assert np.isnan(rows[short.k == 0]).all()
    assert_allclose(rows.repeat(short.k, 0), theirs.diagnostics(long), rtol=1e-8)
    found, expected = ours.check(short), theirs.check(long.sample(frac=1, random_state=0))
    assert (found.rows, found.notes) == (expected.rows, [])
    # The search takes no counts, so it is no remedy here.
    search = 'lineal.search(data, "y") (lineal search DATA y), '
    search += "which looks for interactions and curves"
    by_hand = "interactions (a*b), or curves in the main predictors"
    assert found.findings == [text.replace(search, by_hand) for text in expected.findings] != []
    assert_allclose(found.tests["statistic"], [*expected.tests["statistic"][:2], np.nan], rtol=1e-8)
    assert "by the counts in a column 'k'" in ours.check(short.drop(columns="k")).notes[0]


@pytest.mark.parametrize("count", [-1, 2.5, np.inf])
def test_what_is_no_count_is_named(count):
    with pytest.raises(lineal.LinealError, match=r"row 2 .*column 'k'.*not a count"):
        lineal.fit({"x": [1, 2, 3], "y": [1, 3, 2], "k": [1, 1, count]}, "y ~ x", counts="k")


def test_zero_and_missing_counts():
    d = {"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 4, None], "k": [2, 1, 3, None, 0]}
    notes = " ".join(lineal.fit(d, "y ~ .", counts="k").notes)
    assert "Dropped 1 row with missing values: 'k' in 1" in notes
    assert "1 row of count 0" in notes
    assert "3 rows of the data count as 6" in notes
    with pytest.raises(lineal.LinealError, match="every count is 0"):
        lineal.fit(d, "y ~ x", counts=[0] * 5)


@pytest.mark.parametrize(
    "options", [{"penalty": lineal.Ridge()}, {"noise": "huber"}, {"solver": lineal.SGD()}]
)
def test_what_cannot_be_equal_is_refused_before_reading(options):
    with pytest.raises(lineal.LinealError, match="does not go with counts="):
        lineal.fit("absent.csv", "y ~ x", counts="k", **options)
    with pytest.raises(lineal.LinealError, match="folds would have to divide"):
        lineal.cross_validate("absent.csv", "y ~ x", counts="k")


def test_weights_give_a_penalty_the_coefficients_as_its_refusal_says(short):
    fit = {"target": "y ~ x + z", "penalty": lineal.Lasso(0.05)}
    ours, theirs = lineal.fit(short, weights="k", **fit), lineal.fit(expanded(short), **fit)
    assert_allclose(ours.coef, theirs.coef, rtol=1e-6)
