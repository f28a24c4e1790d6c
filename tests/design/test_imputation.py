"""missing="impute", against designs that are imputed by hand, and the dot on raw tables."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal import File, LinealError
from lineal.data.opening import open_table


def with_gaps(rng, values, share=0.15):
    return pd.Series(values).mask(rng.random(len(values)) < share)


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 200
    x, z, g = rng.uniform(1, 9, n), rng.normal(size=n), rng.choice(list("abc"), n)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    return pd.DataFrame(
        {
            "y": with_gaps(rng, 2 * x + z + (g == "b") + rng.normal(size=n), 0.05),
            "x": with_gaps(rng, x),
            "z": z,
            "g": with_gaps(rng, g),
            "k": with_gaps(rng, rng.integers(1, 4, n)),
            "flag": with_gaps(rng, pd.array(rng.random(n) < 0.5)),
            "day": with_gaps(rng, days),
            "w": rng.integers(0, 4, n).astype(float),
        }
    )


def by_hand(rows, training):
    """Each term's values, by name."""
    terms = {"Intercept": np.ones(len(rows))}
    for name, column in rows.items():
        if column.dtype.kind == "M":
            column, known = ((c - pd.Timestamp(0)).dt.days for c in (column, training[name]))
        else:
            known = training[name]
        if column.dtype.kind in "if":
            terms |= {name: column.fillna(known.mean()), f"missing({name})": column.isna()}
        else:
            terms |= {f"{name}[{v}]": column.astype(str) == str(v) for v in known.dropna().unique()}
            terms[f"{name}[(missing)]"] = column.isna()
    return pd.DataFrame(terms).astype(float)


def columns_of(model, terms):
    return np.column_stack([terms[name.split(":")].prod(axis=1) for name in model.terms])


@pytest.fixture(scope="module")
def raw():
    """80 columns, and no complete row."""
    rng, n = np.random.default_rng(1), 700
    columns = {f"n{i}": with_gaps(rng, rng.normal(i, 2, n).round(3)) for i in range(40)}
    columns |= {f"t{i}": with_gaps(rng, rng.choice(["Gd", "None", "TA"], n)) for i in range(38)}
    frame = pd.DataFrame(columns)
    frame["price"] = frame.iloc[:, :9].sum(axis=1) + rng.normal(size=n)
    frame["address"] = [f"{i} Elm Street" for i in range(n)]
    assert frame.shape[1] == 80 and frame.dropna().empty
    return frame


def test_a_raw_table_points_to_imputation(raw, tmp_path):
    raw.to_csv(tmp_path / "d.csv", index=False)
    with pytest.raises(LinealError, match=r"each of its 700 rows misses.*--missing impute"):
        lineal.fit(tmp_path / "d.csv", "price ~ .")


def test_a_raw_table_is_fitted_and_every_new_row_predicted(raw, tmp_path):
    training, new = raw[:600], raw[600:].drop(columns="price")
    training.to_csv(tmp_path / "d.csv", index=False)
    new.to_csv(tmp_path / "new.csv", index=False)
    lineal.fit(tmp_path / "d.csv", "price ~ .", missing="impute").save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    assert (model.n, len(model.terms)) == (600, 1 + 2 * 40 + 3 * 38)
    assert any("'address' is text that is nearly unique" in note for note in model.notes)
    old, fresh = (columns_of(model, by_hand(r.iloc[:, :78], training)) for r in (training, new))
    expected = sm.OLS(training.price.to_numpy(), old).fit()
    assert_allclose(model.coef, expected.params, atol=1e-8)
    assert_allclose(model.se, expected.bse)
    found = model.intervals(tmp_path / "new.csv")
    assert_allclose(found["prediction"], expected.predict(fresh))
    assert found["note"].str.starts_with("imputed a missing value").all()
    upper = expected.get_prediction(fresh).conf_int(obs=True)[:, 1]
    assert (found["upper"].to_numpy() > upper).all()  # each row's gaps widen its interval
    complete = new.ffill().bfill()
    filled = columns_of(model, by_hand(complete.iloc[:, :78], training))
    upper = expected.get_prediction(filled).conf_int(obs=True)[:, 1]
    assert_allclose(model.intervals(complete)["upper"], upper)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("right", ["x + z + g", "x * g", "x * z", "g * flag", "flag + day"])
def test_against_statsmodels(data, right, weights, tmp_path):
    used = data[data.y.notna() & ((data.w > 0) | (weights is None))]
    model = lineal.fit(data, f"y ~ {right}", weights=weights, missing="impute")
    X = columns_of(model, by_hand(used, used))
    expected = sm.WLS(used.y.to_numpy(), X, used.w.to_numpy() if weights else 1.0).fit()
    assert (model.n, model.rank) == (len(used), np.linalg.matrix_rank(X))
    assert_allclose(model.coef, expected.params, rtol=1e-6)
    assert_allclose(model.se, expected.bse, rtol=1e-6)
    model.save(tmp_path / "m.json")
    data.to_csv(tmp_path / "d.csv", index=False)
    assert_allclose(
        lineal.load(tmp_path / "m.json").predict(tmp_path / "d.csv"),
        columns_of(model, by_hand(data, used)) @ expected.params,
        rtol=1e-6,
    )


@pytest.mark.parametrize("term", ["log(x)", "poly(x, 2)", "scale(x)"])
def test_the_mean_is_filled_in_before_a_function(data, term):
    used = data[data.y.notna()]
    filled = used.assign(x=used.x.fillna(used.x.mean()), gap=used.x.isna() * 1.0)
    model = lineal.fit(used, f"y ~ {term}", missing="impute")
    assert model.terms[-1] == "missing(x)"
    assert_allclose(model.predict(used), lineal.fit(filled, f"y ~ {term} + gap").predict(filled))


@pytest.mark.parametrize("term", ["bs(x, df=5)", "ns(x, df=3)"])
def test_knots_come_from_the_observed_values(data, term):
    """The indicator fits the other rows, so the curve is that of the complete ones."""
    used, new = data[data.y.notna()], {"x": [2.0, 4.5, 8.0]}
    model = lineal.fit(used, f"y ~ {term}", missing="impute")
    assert_allclose(model.predict(new), lineal.fit(used, f"y ~ {term}").predict(new))
    assert_allclose(model.predict({"x": [None]}), used.y[used.x.isna()].mean())


def test_a_gap_under_factor_is_a_level(data):
    model = lineal.fit(data, "y ~ factor(k)", missing="impute")
    assert model.terms == ["Intercept", "factor(k)[2]", "factor(k)[3]", "factor(k)[(missing)]"]
    assert_allclose(model.predict({"k": [1, 2, 3, None]}), data.y.groupby(data.k.fillna(9)).mean())


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ 0 + g", "y ~ z * g"])
def test_an_unseen_level_takes_the_weighted_average(data, formula):
    model = lineal.fit(data, formula, weights="w", missing="impute")
    shares = data.w[data.y.notna()].groupby(data.g.fillna("none")).sum()
    found = model.intervals({"g": ["a", "b", "c", None, "new"], "z": [0.7] * 5, "w": [1] * 5})
    assert_allclose(found["prediction"][4], np.average(found["prediction"][:4], weights=shares))
    assert "unseen level 'new'" in found["note"][4]
    assert found["lower"][4] < found["prediction"][4] < found["upper"][4]


def test_gaps_that_training_never_had():
    rows = {"x": [1, 2, 3, 6], "g": list("aaab"), "y": [1, 3, 2, 9]}
    model = lineal.fit(rows, "y ~ x + g", missing="impute")
    assert model.terms == ["Intercept", "x", "g[b]"]
    assert_allclose(model.predict({"x": [None], "g": [None]}), [3.75])


def test_every_row_is_predicted_where_gaps_came_together(data):
    """Their indicators are aliased, and a new row may miss only one of the two."""
    both = data.assign(z=data.z.mask(data.x.isna()), empty=np.nan)
    model = lineal.fit(both, "y ~ x + z + empty", missing="impute")
    new = {"x": [None, 2.0, 2.0], "z": [1.0, None, 1.0], "empty": [None, None, 5.0]}
    assert np.isfinite(model.predict(new)).all()


def test_arrays(data):
    used = data[data.y.notna()]
    X = used[["x", "z"]].to_numpy()
    model = lineal.fit(X, used.y.to_numpy(), missing="impute")
    expected = sm.OLS(used.y, by_hand(used, used)[["Intercept", "x", "z", "missing(x)"]]).fit()
    assert model.terms == ["Intercept", "x1", "x2", "missing(x1)"]
    assert_allclose(model.coef, expected.params)
    assert_allclose(model.predict(X), expected.fittedvalues)
    with pytest.raises(LinealError, match="column"):
        model.predict(np.ones((2, 1)))


def test_sgd(data):
    exact, descended = (
        lineal.fit(data, "y ~ x + g", weights="w", missing="impute", solver=solver)
        for solver in (None, lineal.SGD())
    )
    new = {"x": [None, 3.0], "g": ["a", "new"]}
    assert descended.terms == exact.terms
    assert_allclose(descended.predict(new), exact.predict(new), atol=0.01)


def test_the_notes_count_what_was_done(data):
    notes = " ".join(lineal.fit(data, "y ~ x", missing="impute").notes)
    assert f"Dropped {data.y.isna().sum()} rows" in notes
    assert f"Imputed missing values: 'x' in {(data.x.isna() & data.y.notna()).sum()}." in notes


def test_the_dot_leaves_out_identifiers_unless_they_are_named():
    rows = {"name": list("abcdef"), "x": [1, 2, 3, 4, 5, 7], "y": [1, 3, 2, 5, 4, 6]}
    assert lineal.fit(rows, "y ~ .").terms == ["Intercept", "x"]
    assert "name[b]" in lineal.fit(rows, "y ~ . + name").terms


def test_the_dot_keeps_a_category_that_begins_without_repeats():
    rows = {"g": [f"g{i}" for i in range(1200)] * 3, "y": np.arange(3600.0)}
    with open_table(rows) as table:
        assert not table.is_identifier("g")


def test_merged_labels_take_the_commonest_spelling(tmp_path):
    (path := tmp_path / "d.csv").write_text("g,y\nOAK,1\noak,2\noak,3\nElm,5\nelm,6\nElm,7\n")
    model = lineal.fit(File(path, case="merge"), "y ~ 0 + g")
    assert model.terms == ["g[Elm]", "g[oak]"]
    assert_array_equal(model.predict({"g": ["ELM", "Oak"]}).round(9), [6, 2])
